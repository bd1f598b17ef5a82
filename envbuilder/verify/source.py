"""A Python file, parsed without its functions' bodies. They are most of it, and few are ever needed."""

import ast
import re
import warnings
from functools import cached_property, lru_cache

from envbuilder.wheels.distribution import Unreadable

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef

_STRING = (
    r'"""[^"\\]*(?:(?:\\[\s\S]|"(?!""))[^"\\]*)*"""' r"|'''[^'\\]*(?:(?:\\[\s\S]|'(?!''))[^'\\]*)*'''"
    r'|"[^"\\\n]*(?:\\[\s\S][^"\\\n]*)*"' r"|'[^'\\\n]*(?:\\[\s\S][^'\\\n]*)*'"
)  # fmt: skip
_UP_TO_A_FUNCTION = re.compile(rf"""(?:[^\n"'#]+|{_STRING}|#.*|\n(?![ \t]*(?:async )?def ))*""")
_FUNCTION = re.compile(
    rf"""\n(?P<indent>[ \t]*)(?:async )?def (?:[^\n"'#:]+|:(?![ \t]*(?:#.*)?\n)|{_STRING}|#.*|\n(?=(?P=indent)[ \t)\]]))*"""
    rf"""(?::[ \t]*(?:#.*)?\n(?P<body>(?:[^\n"'#]+|{_STRING}|#.*|\n(?=(?P=indent)[ \t]|[ \t]*[\n#]))*))?"""
)
_WIDE = re.compile(r"[^\x00-\xff\w]")  # one emoji makes every character of a text take four bytes
_BRACKETS = r"\[(?:[^\[\]]|\[(?:[^\[\]]|\[(?:[^\[\]]|\[[^\[\]]*\])*\])*\])*\]"
_BINDS_UNSEEN = re.compile(
    r"\b(?:globals|locals|vars)\(\)|\bexec\(|sys\.modules\[__name__\](?! *=)|\bglobal_enum\b|\._convert_\("
)


def _parse(text: str) -> ast.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of escapes in strings
        try:
            return ast.parse(text)
        except SyntaxError:  # the target's Python may be newer than ours, and have type parameters
            plain = re.sub(
                rf"\b((?:def|class|type) \w+){_BRACKETS}",
                lambda found: found[1] + "\\\n" * found[0].count("\n"),
                text,
            )
            return ast.parse(re.sub(r"(?m)^([ \t]*)type (\w+[ \\\n]*)=", r"\1\2= lambda:", plain))


class Source:
    def __init__(self, path: str, content: bytes) -> None:
        self.path = path
        text = content.decode("utf-8-sig", "replace").replace("\r\n", "\n")
        self.text = text if text.isascii() else _WIDE.sub("?", text)
        self._spans: dict[int, tuple[int, int]] = {}  # of each body in the text, by its first line
        self._kept: list[ast.stmt] = []
        self._uses = 0

    @property
    def statements(self) -> list[ast.stmt]:
        """A tree is fifty times the size of its text, so it is kept only once it has been needed twice."""
        statements, self._uses = self._kept or self._pruned(self._parsed()), self._uses + 1
        self._kept = statements if self._uses > 1 else []
        return statements

    def _pruned(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        """Without the parameters' annotations that cannot fail, to save memory."""
        deferred = "\nfrom __future__ import annotations" in f"\n{self.text}"
        plain = () if "import *" in self.text else (ast.Name, ast.Constant)
        for outer in statements:
            for node in outer.body if isinstance(outer, ast.ClassDef) else [outer]:
                if isinstance(node, ast.FunctionDef):
                    for item in (*node.args.args, *node.args.kwonlyargs):
                        if deferred or isinstance(item.annotation, plain):
                            item.annotation = None
                    node.returns = None if deferred else node.returns
        return statements

    def _parsed(self) -> list[ast.stmt]:
        try:
            try:
                return _parse(self._outline()).body
            except SyntaxError:  # a layout that the patterns mistake
                self._spans = {}
                return _parse(self.text).body
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            raise Unreadable(f"{self.path} cannot be parsed ({str(error)[:80] or 'too deep'})") from None

    def _outline(self) -> str:
        text, pieces, start, line = f"\n{self.text}\n", [], 0, 0
        position = 0
        while (kept := _UP_TO_A_FUNCTION.match(text, position)) and (
            found := _FUNCTION.match(text, kept.end())
        ):
            position = found.end()
            if found["body"]:
                head = text[start : found.start("body")]
                line += head.count("\n")
                self._spans[line] = found.start("body") - 1, position - 1
                breaks = found["body"].count("\n")
                pieces += [head, f"{found['indent']} pass", "\n" * breaks]
                start, line = position, line + breaks
        return "".join([*pieces, text[start:]])[1:]

    def body_text(self, function: FunctionNode) -> str:
        return self.cut_text(function.body[0].lineno if _is_cut(function) else 0) or ast.unparse(function)

    def cut_text(self, line: int) -> str:
        start, end = self._spans.get(line, (0, 0))
        return self.text[start:end]

    def body(self, function: FunctionNode) -> list[ast.stmt]:
        line = function.body[0].lineno
        if line not in self._spans or not _is_cut(function):
            return function.body
        return _parsed_body(self, line)

    @cached_property
    def binds_unseen(self) -> bool:
        """Whether it may make names that no statement shows."""
        hints = ("globals()", "locals()", "vars()", "exec(", "sys.modules[", "global_enum", "_convert_")
        return any(hint in self.text for hint in hints) and bool(_BINDS_UNSEEN.search(self.text))

    @cached_property
    def rebound(self) -> frozenset[str]:
        """The names that its functions declare global, whose values are therefore never known."""
        lists = re.findall(r"global ([\w, ]+)(?:#.*)?\n", self.text)
        return frozenset(name.strip() for names in lists for name in names.split(","))

    @cached_property
    def assigned(self) -> dict[str, set[str]]:
        """What each attribute of `self` is set to, as far as the first bracket."""
        found: dict[str, set[str]] = {}
        for name, text in re.findall(r"self\.(\w+) = ([^(\n]*)", self.text):
            found.setdefault(name, set()).add(text.strip())
        return found

    @cached_property
    def words(self) -> frozenset[str]:
        return frozenset(re.findall(r"\w+", self.text))


@lru_cache(maxsize=256)  # most are followed once, and all together would be a quarter of a proof's memory
def _parsed_body(source: Source, line: int) -> list[ast.stmt]:
    try:
        (parsed,) = _parse("\n" * (line - 2) + f"async def _():\n{source.cut_text(line)}\n").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return _parse("return unknown").body
    assert isinstance(parsed, ast.AsyncFunctionDef)
    return parsed.body


def _is_cut(function: FunctionNode) -> bool:
    return len(function.body) == 1 and isinstance(function.body[0], ast.Pass)

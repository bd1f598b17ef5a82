"""A Python file, of which only the outline is parsed until a function is needed."""

import ast
import re
import symtable
import sys
import warnings
from collections import Counter
from functools import cached_property, lru_cache

from envbuilder.verify.outline import Cut, leaves_a_string_open, outline
from envbuilder.wheels.distribution import Unreadable

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef

_WIDE = re.compile(r"[^\x00-\xff\w]")  # one emoji makes every character of a text take four bytes
_ADDS = re.compile(r"\n[ \t]+(\w+)(?:\[.*\] *\+?= |\.(?:append|extend|insert|add|update|setdefault)\()")
_FROM_IMPORT = re.compile(r"\nfrom [\w.]+ import (?:\(([^)]+)|([\w, ]+))")
_INSIDE_A_WORD = re.compile(r"(?<=\w)\w")
_GATHERED = re.compile(r"from (?![\w.]*dumm(y|ies)_)[\w.]+ import \*")
_BRACKETS = r"\[(?:[^\[\]]|\[(?:[^\[\]]|\[(?:[^\[\]]|\[[^\[\]]*\])*\])*\])*\]"
# Each starts with plain text, which is searched for many times faster than a choice is.
_BINDS_UNSEEN = [
    *(
        re.compile(rf"{call}(?<!\w{call})")
        for call in (r"globals\(\)", r"locals\(\)", r"vars\(\)", r"exec\(")
    ),
    *map(re.compile, (r"sys\.modules\[__name__\](?! *=)", r"global_enum\b", r"\._convert_\(")),
]


def imported_names(content: bytes) -> set[str]:
    return {name.decode() for name in set(re.findall(rb"\n *(?:from|import) (\w+)", b"\n" + content))}


def _parse(text: str) -> ast.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of escapes in strings
        if sys.version_info < (3, 11) and max(map(len, text.split("\n"))) > 10_000:
            symtable.symtable(text, "", "exec")  # raises RecursionError where 3.10's ast.parse would crash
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
        text = content.replace(b"\r\n", b"\n").decode("utf-8-sig", "replace")
        self.text = text if text.isascii() else _WIDE.sub("?", text)
        self._cuts: dict[int, Cut] = {}
        self._kept: list[ast.stmt] = []
        self._uses = 0
        self._spelled: dict[str, bool] = {}

    @property
    def statements(self) -> list[ast.stmt]:
        """A tree is fifty times the size of its text, so it is kept only once it has been needed twice."""
        statements, self._uses = self._kept or self._parsed(), self._uses + 1
        self._kept = statements if self._uses > 1 else []
        return statements

    def _parsed(self) -> list[ast.stmt]:
        try:
            try:
                text, self._cuts = outline(self.text)
                return _parse(text).body
            except SyntaxError:  # a layout that the patterns mistake
                self._cuts = {}
                return _parse(self.text).body
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            raise Unreadable(f"{self.path} cannot be parsed ({str(error)[:80] or 'too deep'})") from None

    def _cut(self, function: FunctionNode) -> Cut | None:
        first = function.body[0]
        stand_in = isinstance(first, ast.Pass) and first.lineno > function.lineno
        return self._cuts.get(first.lineno) if stand_in else None

    def body_text(self, function: FunctionNode) -> str:
        return self.text[cut.body] if (cut := self._cut(function)) else ast.unparse(function)

    def body(self, function: FunctionNode) -> list[ast.stmt]:
        if not self._cut(function):
            return function.body
        return _parsed_function("():\n" + self.body_text(function), function.body[0].lineno - 1).body

    def signature(self, function: FunctionNode) -> ast.arguments:
        if not ((cut := self._cut(function)) and cut.signature):
            return function.args
        return _parsed_function.__wrapped__(f"{self.text[cut.signature]}: pass", function.lineno).args

    @cached_property
    def binds_unseen(self) -> bool:
        """Whether it may make names that no statement shows."""
        return any(pattern.search(self.text) for pattern in _BINDS_UNSEEN)

    @cached_property
    def has_stars(self) -> bool:
        return "import *" in self.text

    @cached_property
    def gathers(self) -> bool:
        """Whether it imports all of a module that is not one of stand-ins, which repeat what is listed."""
        return self.has_stars and bool(_GATHERED.search(self.text))

    @cached_property
    def rebound(self) -> frozenset[str]:
        """The names that its functions declare global, whose values are therefore never known."""
        lists = re.findall(r"global ([\w, ]+)(?:#.*)?\n", self.text)
        return frozenset(name.strip() for names in lists for name in names.split(","))

    def others_fill(self, name: str, function: FunctionNode) -> bool:
        """Whether code outside that function adds to the container."""
        return name in self._filled and self._filled[name] > _ADDS.findall(
            f"\n{self.body_text(function)}"
        ).count(name)

    @cached_property
    def _filled(self) -> Counter[str]:
        return Counter(_ADDS.findall(self.text))

    @cached_property
    def assigned(self) -> dict[str, set[str]]:
        """What each attribute of `self` is set to, as far as the first bracket."""
        found: dict[str, set[str]] = {}
        for name, text in re.findall(r"self\.(\w+) = ([^(\n]*)", self.text):
            found.setdefault(name, set()).add(text.strip())
        return found

    @property
    def imports(self) -> set[str]:
        """The top-level modules that it names in an import, wherever that is."""
        return imported_names(self.text.encode())

    def plainly_binds(self, name: str) -> bool:
        """Whether a line at the margin, so under no condition, defines or imports it. That takes no parsing."""
        text = self.text
        starts = (f"\ndef {name}(", f"\nclass {name}(", f"\nclass {name}:", f"\n{name} = ")
        at = self._imported_at.get(name, -1)
        at = max(map(text.rfind, starts)) if at < 0 else at
        return at >= 0 and not leaves_a_string_open(text, 0, at)

    @cached_property
    def _imported_at(self) -> dict[str, int]:
        return {
            name: found.start()
            for found in _FROM_IMPORT.finditer(self.text)
            for name in re.findall(r"(\w+)\s*,", re.sub("#.*", "", found[1] or found[2]) + ",")
        }

    def spells(self, word: str) -> bool:
        if word not in self._spelled:
            text, at = self.text, self.text.find(word)
            while at >= 0 and (_INSIDE_A_WORD.match(text, at) or _INSIDE_A_WORD.match(text, at + len(word))):
                at = text.find(word, at + 1)  # compiling a pattern for each word takes longer
            self._spelled[word] = at >= 0
        return self._spelled[word]


@lru_cache(maxsize=512)  # most are followed once, and all together would be a quarter of a proof's memory
def _parsed_function(text: str, line: int) -> ast.AsyncFunctionDef:
    """`text` is all that follows its name."""
    try:
        (parsed,) = _parse("\n" * (line - 1) + f"async def _{text}\n").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        (parsed,) = _parse("async def _(*arguments, **keywords): return unknown").body
    assert isinstance(parsed, ast.AsyncFunctionDef)
    return parsed

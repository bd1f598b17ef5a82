"""A Python file as syntax trees.

A tree takes fifty times the memory of its text. So the whole file is parsed once, and the bodies of its functions are
then dropped. A body is parsed again, from the lines that the first tree gave, when it is needed.
"""

import ast
import io
import symtable
import sys
import tokenize
import warnings
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from importlib.util import decode_source
from itertools import islice
from typing import NamedTuple

from envbuilder.core.value import Value
from envbuilder.verify.effects import Effects, FunctionNode, statements_in, writes_own_globals
from envbuilder.wheels.distribution import Unreadable

MAX_TOKENS = 600_000  # parsing takes up to a kilobyte of memory for each


class Body(NamedTuple):
    statements: list[ast.stmt]
    suspends: bool  # a call makes a generator or a coroutine, and runs none of the statements


class Summary(Value, frozen=True, kw_only=True):
    """What parsing a whole file has told. It is several times quicker to load than the file, so it is cached."""

    skeleton: str  # the file with `pass` for the body of each function; lines keep their numbers
    effects: Effects
    newer_syntax: bool = False  # its type parameters had to be taken out


class SourceFile:
    def __init__(self, path: str, content: bytes, summary: Summary | None = None) -> None:
        """`summary` is that of an earlier reading of the same bytes. Raises `Unreadable`."""
        self.path, self._content = path, content
        try:
            self.statements, self.summary = (_parse(summary.skeleton), summary) if summary else self._read()
        except (SyntaxError, ValueError, RecursionError, MemoryError, tokenize.TokenError) as error:
            raise Unreadable(
                f"{path} cannot be parsed ({str(error)[:80] or 'it nests too deeply'})"
            ) from None
        self.effects = self.summary.effects
        for node in _outer_statements(self.statements):
            if isinstance(node, FunctionNode):
                node.body = []

    def _read(self) -> tuple[list[ast.stmt], Summary]:
        text, newer_syntax = decode_source(self._content), False
        if len(text) > MAX_TOKENS and _has_too_many_tokens(text):
            raise Unreadable(f"{self.path} has more than {MAX_TOKENS:,} tokens")
        try:
            if sys.version_info < (3, 11) and max(map(len, text.split("\n"))) > 10_000:
                symtable.symtable(
                    text, "", "exec"
                )  # raises RecursionError where 3.10's ast.parse would crash
            statements = _parse(text)
        except SyntaxError:  # the target's Python may have type parameters, and ours may not
            text, newer_syntax = _without_type_parameters(text), True
            statements = _parse(text)
        effects, lines = Effects(), text.split("\n")
        for node in _outer_statements(statements):
            if isinstance(node, ast.Import | ast.ImportFrom):
                effects.note_import(node)
            elif isinstance(node, FunctionNode):
                effects.note_function(node)
                # A module's own hooks are followed for each name that is looked up.
                if node.name not in ("__getattr__", "__dir__") and _mentions_namespace(node, lines):
                    effects.adds_globals = effects.adds_globals or writes_own_globals(node)
                _blank_body(node, lines)
        return statements, Summary(skeleton="\n".join(lines), effects=effects, newer_syntax=newer_syntax)

    def body(self, function: FunctionNode) -> Body:
        return _body(self, function)

    def whole(self, function: FunctionNode) -> FunctionNode:
        """Return a function's node with its body."""
        if function.body:
            return function
        lines = self.lines_of(function)
        indented = lines[0].lstrip("\f")[:1].isspace()
        before = "\n" * (function.lineno - 2) + "if 1:\n" if indented else "\n" * (function.lineno - 1)
        parsed = _parse(before + "\n".join(lines) + "\n\n")
        return next(node for node in statements_in(parsed) if isinstance(node, FunctionNode))

    def lines_of(self, function: FunctionNode) -> list[str]:
        return self._lines[function.lineno - 1 : function.end_lineno]

    @cached_property
    def _lines(self) -> list[str]:
        text = decode_source(self._content)
        return (_without_type_parameters(text) if self.summary.newer_syntax else text).split("\n")


def _outer_statements(block: Sequence[ast.stmt]) -> Iterator[ast.AST]:
    """Yield the statements of a module and of its classes, without those inside functions."""
    for node in statements_in(block, nested=False):
        yield node
        if isinstance(node, ast.ClassDef):
            yield from _outer_statements(node.body)


def _mentions_namespace(function: FunctionNode, lines: Sequence[str]) -> bool:
    """Spare the walk of a tree that cannot hold the names which `writes_own_globals` looks for."""
    text = "".join(lines[function.lineno - 1 : function.end_lineno])
    return "globals" in text or "__name__" in text


def _blank_body(function: FunctionNode, lines: list[str]) -> None:
    """Put `pass` in the place of a function's body, if that has lines of its own."""
    first, end = function.body[0], function.end_lineno or 0
    start = min(node.lineno for node in (first, *getattr(first, "decorator_list", ())))
    line = lines[start - 1]
    indent = line[: len(line) - len(line.lstrip())]
    if (
        len(indent) == first.col_offset
        and not lines[start - 2].endswith("\\")
        and not lines[end - 1].endswith("\\")
    ):
        if start == first.lineno or line.lstrip().startswith("@"):
            lines[start - 1 : end] = [*[""] * (end - start), f"{indent}pass"]


@lru_cache(maxsize=2048)
def _body(source: SourceFile, function: FunctionNode) -> Body:
    statements = source.whole(function).body
    may_yield = any("yield" in line for line in source.lines_of(function))  # this spares most bodies a walk
    return Body(statements, isinstance(function, ast.AsyncFunctionDef) or (may_yield and _yields(statements)))


def _yields(block: Sequence[ast.AST]) -> bool:
    waiting = list(block)
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.Yield | ast.YieldFrom):
            return True
        if not isinstance(node, FunctionNode | ast.Lambda):
            waiting += ast.iter_child_nodes(node)
    return False


def _parse(text: str) -> list[ast.stmt]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of escapes in strings
        return ast.parse(text).body


def _has_too_many_tokens(text: str) -> bool:
    count = 0
    for token in tokenize.generate_tokens(io.StringIO(text).readline):
        # Before Python 3.12 an f-string is one token, however many expressions it holds.
        formatted = token.type == tokenize.STRING and "f" in token.string[:2].lower()
        count += len(token.string) if formatted else 1
        if count > MAX_TOKENS:
            return True
    return False


def _without_type_parameters(text: str) -> str:
    """Rewrite Python 3.12's `def f[T]`, `class C[T]` and `type X = …` for an older parser. Lines keep their numbers."""
    tokens = list(tokenize.generate_tokens(io.StringIO(text).readline))
    lines = [list(line) for line in text.split("\n")]

    def replace(token: tokenize.TokenInfo, new: str) -> None:
        for column in range(token.start[1], token.end[1]):
            lines[token.start[0] - 1][column] = ""
        lines[token.start[0] - 1][token.start[1]] = new

    for at, (keyword, name, after) in enumerate(zip(tokens, tokens[1:], tokens[2:], strict=False)):
        if keyword.string not in ("def", "class", "type") or name.type != tokenize.NAME:
            continue
        if after.string not in ("[", "=") or name.string in ("in", "if", "else", "or", "and", "is"):
            continue
        depth = 0
        for token in islice(tokens, at + 2, None):
            if depth == 0 and token.string != "[":
                if keyword.string == "type":
                    replace(keyword, "")
                    lines[name.start[0] - 1][name.start[1] - 1] = ""
                    replace(token, "= lambda:")
                break
            depth += {"[": 1, "]": -1}.get(token.string, 0)
            if token.type == tokenize.NL:
                lines[token.start[0] - 1].append("\\")
            else:
                replace(token, "")
    return "\n".join(map("".join, lines))

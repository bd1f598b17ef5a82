"""A Python file as syntax trees.

A tree takes fifty times the memory of its text. So the whole file is parsed once, and the bodies of its functions are
then dropped. A body is parsed again, from the lines that the first tree gave, when it is needed.
"""

import ast
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from importlib.util import decode_source
from typing import NamedTuple

from envbuilder.core.value import Value
from envbuilder.verify.effects import Effects, FunctionNode, statements_in, writes_own_globals
from envbuilder.wheels.syntax import parse, parse_file, parsing, without_type_parameters


class Body(NamedTuple):
    statements: list[ast.stmt]
    suspends: bool  # a call makes a generator or a coroutine, and runs none of the statements


class Summary(Value, frozen=True, kw_only=True):
    """The cached result of parsing a file: its source without function bodies, and what those bodies may change."""

    skeleton: str  # the file with `pass` for the body of each function; lines keep their numbers
    effects: Effects
    newer_syntax: bool = False  # the file parses only after its type parameters are removed


class SourceFile:
    def __init__(self, path: str, content: bytes, summary: Summary | None = None) -> None:
        """Parse a file, or load it from the `summary` of an earlier parse of the same bytes. Raises `Unreadable`."""
        self.path, self._content = path, content
        with parsing(path):
            self.statements, self.summary = (parse(summary.skeleton), summary) if summary else self._read()
        self.effects = self.summary.effects
        for node in _outer_statements(self.statements):
            if isinstance(node, FunctionNode):
                node.body = []

    def _read(self) -> tuple[list[ast.stmt], Summary]:
        written = decode_source(self._content)
        statements, text = parse_file(self.path, written)
        effects, lines = Effects(), text.split("\n")
        for node in _outer_statements(statements):
            if isinstance(node, ast.Import | ast.ImportFrom):
                effects.note_import(node)
            elif isinstance(node, FunctionNode):
                effects.note_function(node)
                # A module's `__getattr__` and `__dir__` are interpreted at each lookup, so they are left out here.
                if node.name not in ("__getattr__", "__dir__") and _mentions_namespace(node, lines):
                    effects.adds_globals = effects.adds_globals or writes_own_globals(node)
                _blank_body(node, lines)
        return statements, Summary(skeleton="\n".join(lines), effects=effects, newer_syntax=text != written)

    def body(self, function: FunctionNode) -> Body:
        return _body(self, function)

    def whole(self, function: FunctionNode) -> FunctionNode:
        """Return a function's node with its body."""
        if function.body:
            return function
        lines = self.lines_of(function)
        indented = lines[0].lstrip("\f")[:1].isspace()
        before = "\n" * (function.lineno - 2) + "if 1:\n" if indented else "\n" * (function.lineno - 1)
        parsed = parse(before + "\n".join(lines) + "\n\n")
        return next(node for node in statements_in(parsed) if isinstance(node, FunctionNode))

    def lines_of(self, function: FunctionNode) -> list[str]:
        return self._lines[function.lineno - 1 : function.end_lineno]

    @cached_property
    def _lines(self) -> list[str]:
        text = decode_source(self._content)
        return (without_type_parameters(text) if self.summary.newer_syntax else text).split("\n")


def _outer_statements(block: Sequence[ast.stmt]) -> Iterator[ast.AST]:
    """Yield the statements of a module and of its classes, without those inside functions."""
    for node in statements_in(block, nested=False):
        yield node
        if isinstance(node, ast.ClassDef):
            yield from _outer_statements(node.body)


def _mentions_namespace(function: FunctionNode, lines: Sequence[str]) -> bool:
    """Return whether a function's text mentions `globals` or `__name__`. If not, `writes_own_globals` can skip it."""
    text = "".join(lines[function.lineno - 1 : function.end_lineno])
    return "globals" in text or "__name__" in text


def _blank_body(function: FunctionNode, lines: list[str]) -> None:
    """Replace a function's body in `lines` with `pass`, unless the body shares a line with other code."""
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
    # A quick test that avoids most tree walks.
    may_yield = any("yield" in line for line in source.lines_of(function))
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

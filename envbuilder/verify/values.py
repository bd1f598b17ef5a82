"""What a name may stand for while a module is followed. Plain data stands for itself."""

import ast
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import Enum, IntEnum
from functools import cached_property
from typing import Any, Literal

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envbuilder.core.value import Value
from envbuilder.verify.package import Package
from envbuilder.verify.source import FunctionNode, Source

Scope = dict[str, Any]
Code = Literal[
    "missing-module", "missing-name", "missing-attribute", "bad-call", "bad-override", "version-gate"
]

MAX_LENGTH = 20_000  # of a text or a list that is computed
_MAX_PLAIN = 2000
_ATOMS = frozenset({str, int, bool, float, bytes, type(None), Version, SpecifierSet, Requirement, re.Match})
CONTAINERS = (list, tuple, set, frozenset, dict)


class Opaque(Enum):
    UNKNOWN = 1  # it cannot be told
    INPUT = 2  # it depends only on what a caller passes
    MISSING = 3  # of a lookup: the module has no such name
    UNLISTED = 4  # of a lookup: the module makes names as it runs, and nothing in its files spells this one


UNKNOWN, INPUT, MISSING, UNLISTED = Opaque


class Doubt(IntEnum):
    """Whether a statement is reached."""

    NONE = 0
    INPUT = 1  # for some arguments
    UNKNOWN = 2


class Unit(Value, frozen=True):
    """What is followed as a whole: a module's top level, or one of its functions or classes."""

    module: str
    name: str = ""
    method: str = ""


class Fault(Value, frozen=True, kw_only=True):
    code: Code
    user: str  # the package whose code fails
    provider: str | None  # the one that lacks something; None for a module that none has
    name: str
    detail: str  # words that follow the user's name
    file: str
    line: int
    unit: Unit
    under_way: int = 0  # the line of the unit's own statement that led to it
    sure: bool = True  # else it counts only if another release of the provider clears it
    guarded: bool = False  # a check for the missing module passed, by way of `provider`
    # Packages hold such a file for each generation of the provider, and load one.
    one_of_several: bool = False


class Raised(Exception):
    """What the code would raise. `kinds` names the exception's classes."""

    def __init__(self, kinds: Iterable[str], faults: Iterable[Fault] = ()) -> None:
        self.kinds, self.faults = frozenset(kinds), tuple(dict.fromkeys(faults))
        self.line = 0  # of the `raise`, where there is one


def raised(kind: type[BaseException], *faults: Fault) -> Raised:
    return Raised((base.__name__ for base in kind.__mro__), faults)


@dataclass(eq=False)
class Module:
    name: str
    package: Package
    path: str
    scope: Scope = field(default_factory=dict)
    state: Literal["new", "running", "done"] = "new"
    failure: Raised | None = None
    suspects: dict[Fault, None] = field(default_factory=dict)  # its own, and those of what it imports
    libraries: dict["Module", None] = field(default_factory=dict)  # the compiled modules that it loads
    tables: list[dict[Any, Any]] = field(default_factory=list)  # each dict that it has named
    stars: list["Module"] = field(default_factory=list)
    opaque: bool = False  # it may have any name
    replaced: bool = False  # it put a lazy object in its own place

    @cached_property
    def source(self) -> Source | None:
        return self.package.source(self.path) if self.path.endswith(".py") else None

    @property
    def is_folder(self) -> bool:
        return not self.path or "/__init__." in self.path


@dataclass(frozen=True)
class Standard:
    """Something of the standard library, by its dotted name."""

    path: str


@dataclass(eq=False)
class Function:
    node: FunctionNode
    module: Module
    scopes: tuple[Scope, ...]  # the enclosing ones, innermost first
    owner: "Class | None" = None

    @cached_property
    def decorators(self) -> list[str]:
        calls = (node.func if isinstance(node, ast.Call) else node for node in self.node.decorator_list)
        return list(map(last_name, calls))

    @property
    def text(self) -> str:
        source = self.module.source
        return source.body_text(self.node) if source else ""

    @cached_property
    def lines(self) -> int:
        return self.text.count("\n")

    @cached_property
    def suspends(self) -> bool:
        """Whether calling it only makes a generator or a coroutine."""
        return "yield" in self.text or isinstance(self.node, ast.AsyncFunctionDef)

    @property
    def body(self) -> list[ast.stmt]:
        source = self.module.source
        return source.body(self.node) if source else []

    @cached_property
    def signature(self) -> ast.arguments:
        source = self.module.source
        return source.signature(self.node) if source else self.node.args

    @cached_property
    def calls_on_self(self) -> dict[str, list[ast.Call]]:
        calls: dict[str, list[ast.Call]] = {}
        for node in (node for statement in self.body for node in ast.walk(statement)):
            match node:
                case ast.Call(func=ast.Attribute(value=ast.Name(id="self"), attr=name)):
                    calls.setdefault(name, []).append(node)
        return calls

    @cached_property
    def returns_its_argument(self) -> bool:
        if len(self.signature.args) != 1 or self.decorators:
            return False
        name, body = self.signature.args[0].arg, self.body
        for node in (node for statement in body for node in ast.walk(statement)):
            match node:
                case ast.Return(value=ast.Name(id=returned)) if returned == name:
                    pass
                case ast.Return():
                    return False
                case ast.Name(id=bound, ctx=ast.Store()) if bound == name:
                    return False
        return bool(body) and type(body[-1]) is ast.Return

    @property
    def label(self) -> str:
        return f"{self.owner.node.name}.{self.node.name}" if self.owner else self.node.name


_PLAIN_BASES: tuple[Any, ...] = (object, Standard("abc.ABC"), Standard("typing.Generic"))


@dataclass(eq=False)
class Class:
    node: ast.ClassDef
    module: Module
    scope: Scope
    bases: list[Any]
    _lineage: list[Any] = field(default_factory=list)

    def lineage(self) -> list[Any]:
        """Itself and its bases, nearly in Python's order. One that is not a `Class` may have any attribute."""
        self._lineage = self._lineage or self._ancestry(0)
        return self._lineage

    def _ancestry(self, depth: int) -> list[Any]:
        found: list[Any] = [self]
        for base in map(force, self.bases):
            found += base._ancestry(depth + 1) if isinstance(base, Class) and depth < 12 else [base]
        last = {
            id(base): base
            for base in reversed(found[:200])
            if type(base) is Class or base not in _PLAIN_BASES
        }
        return list(reversed(last.values()))

    def member(self, name: str, after: "Class | None" = None) -> Any:
        """MISSING only if every base is known."""
        for base in self.lineage():
            if after:
                after = None if base is after else after
            elif not isinstance(base, Class):
                return UNKNOWN
            elif name in base.scope:
                return force(base.scope[name])
        return MISSING


@dataclass(eq=False)
class Instance:
    kind: Class
    attributes: Scope = field(default_factory=dict)
    default: Opaque = UNKNOWN  # for the attributes that were not seen to be set


@dataclass(eq=False)
class Bound:
    function: Function
    first: Any


@dataclass(eq=False)
class Super:
    owner: Class
    instance: Instance


@dataclass(eq=False)
class Method:
    """Of plain data."""

    value: Any
    name: str


class Deferred:
    """A value that is worked out only if someone uses it."""

    def __init__(self, compute: Callable[[], Any]) -> None:
        self._compute: Callable[[], Any] | None = compute
        self._value: Any = UNKNOWN

    def get(self) -> Any:
        compute, self._compute = self._compute, None  # so that a circle ends
        if compute:
            try:
                self._value = force(compute())
            except Raised:
                self._value = UNKNOWN
        return UNKNOWN if self._value is MISSING or self._value is UNLISTED else self._value


def last_name(node: ast.expr) -> str:
    """Of `a.b.c` or `c`, the `c`."""
    return getattr(node, "attr", "") or getattr(node, "id", "")


def force(value: Any) -> Any:
    return value.get() if type(value) is Deferred else value


def is_plain(value: Any) -> bool:
    """Whether it is data through and through, and small enough to compare or hash."""
    waiting, count = [value], 0
    while waiting:
        item = waiting.pop()
        if type(item) in _ATOMS:
            continue
        if not isinstance(item, CONTAINERS) or (count := count + len(item)) > _MAX_PLAIN:
            return False
        waiting += (*item, *item.values()) if isinstance(item, dict) else item
    return True


def blend(*values: Any) -> Opaque:
    """The result of an operation that cannot be worked out."""
    given = any(value is INPUT or (type(value) is Instance and value.default is INPUT) for value in values)
    return INPUT if given and not any(value is UNKNOWN for value in values) else UNKNOWN

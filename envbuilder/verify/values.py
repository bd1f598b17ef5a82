"""The values that the interpreter works with. Strings, numbers, tuples and versions are plain Python objects."""

import ast
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import Enum, IntEnum
from typing import Any, Literal, Protocol

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envbuilder.verify.effects import FunctionNode
from envbuilder.verify.faults import Consulted, Raised
from envbuilder.verify.package import PackageFiles
from envbuilder.verify.source import SourceFile

Scope = dict[str, Any]

MAX_LENGTH = 20_000  # of a string or a container that is computed; a longer one is unknown


class Opaque(Enum):
    UNKNOWN = 1  # the value cannot be worked out from the packages' files
    INPUT = 2  # it depends only on the arguments that a caller passes
    MISSING = 3  # the result of looking up a name that is certainly not there


UNKNOWN, INPUT, MISSING = Opaque


class Doubt(IntEnum):
    """Whether a statement is sure to be reached. A higher value means more doubt."""

    NONE = 0
    INPUT = 1  # it is reached only for some arguments
    UNKNOWN = 2


class Extent(IntEnum):
    """How a container's real items relate to the items that the proof has seen."""

    EXACT = 0
    AT_MOST = 1  # some of those that were seen may be absent
    OPEN = 2  # it may hold anything


class Mutable:
    """A value that can be changed. `born` is its creation time on `World.clock`: see `Frame.is_certain_for`."""

    born = 0
    extent = Extent.EXACT


class List(Mutable, list[Any]): ...


class Set(Mutable, set[Any]): ...


class Dict(Mutable, dict[Any, Any]): ...


@dataclass(slots=True, eq=False)
class Maybe:
    """A binding that may not exist, because it was made in a branch whose condition is unknown."""

    value: Any


@dataclass(slots=True, eq=False)
class Derived:
    """A binding whose value follows from a package's version or absence."""

    value: Any
    cause: Consulted


@dataclass(slots=True, eq=False)
class Decorated:
    """A binding of a function or class whose decorators are applied when the name is first used."""

    apply: Callable[[], Any] | None
    plain: Any  # the function or class without its decorators
    value: Any = UNKNOWN


class LazyNames(Protocol):
    """The names of a module that imports its parts on first use."""

    def lookup(self, frame: Any, name: str) -> Any: ...

    def names(self) -> Iterable[str]: ...


@dataclass(eq=False)
class Module:
    name: str
    package: PackageFiles
    path: str  # "" for a folder with no __init__.py
    scope: Scope = field(default_factory=dict)  # its global variables
    # The same dict as `scope`, unless the module replaced itself in sys.modules.
    attributes: Scope = field(init=False)
    source: SourceFile | None = None
    state: Literal["new", "running", "done"] = "new"
    failure: Raised | None = None
    born: int = 0
    open: bool = False  # it may have names besides those that were seen
    open_path: bool = False  # it may have submodules that are no files of its folder
    postpones_annotations: bool = False
    may_fail: bool = False  # its import may raise for a reason that no package is blamed for
    star_sources: list["Module"] = field(default_factory=list)  # it has every public name that these have
    lazy: LazyNames | None = None
    computed: Scope = field(default_factory=dict)  # the answers of its __getattr__
    # The names that the module would define with another version of a package, or if an absent package were installed.
    skipped_names: dict[str, Consulted] = field(default_factory=dict)
    refused: set[str] = field(
        default_factory=set
    )  # the names for which its __getattr__ raises AttributeError

    def __post_init__(self) -> None:
        self.attributes = self.scope

    @property
    def is_folder(self) -> bool:
        return not self.path or "/__init__." in self.path


@dataclass(slots=True, eq=False)
class Function:
    node: FunctionNode | ast.Lambda
    module: Module
    closure: tuple[Scope, ...]
    defaults: dict[str, Any]
    owner: "Class | None" = None

    @property
    def name(self) -> str:
        return getattr(self.node, "name", "<lambda>")

    @property
    def label(self) -> str:
        return f"{self.owner.name}.{self.name}" if self.owner else self.name


@dataclass(eq=False)
class Class:
    node: ast.ClassDef
    module: Module
    born: int
    scope: Scope = field(default_factory=dict)
    lineage: list[Any] = field(default_factory=list)  # itself and its bases, in the order of lookup
    metaclass: Any = None
    open: bool = False  # code that was not interpreted may have changed the class
    fields: dict[str, bool] | None = None  # of a dataclass: whether each has a default

    @property
    def name(self) -> str:
        return self.node.name


@dataclass(slots=True, eq=False)
class Instance:
    kind: Class
    born: int
    scope: Scope = field(default_factory=dict)
    open: bool = False  # its attributes may have any value
    default: Opaque = UNKNOWN  # the value of an attribute that is not known


@dataclass(slots=True, eq=False)
class Partial:
    """A callable with some arguments filled in: a bound method, or what `functools.partial` makes."""

    callee: Any
    arguments: tuple[Any, ...]
    keywords: dict[str, Any] | None = None


@dataclass(slots=True, eq=False)
class MethodDescriptor:
    kind: str  # "property", "classmethod" or "staticmethod"
    function: Any


@dataclass(slots=True, eq=False)
class Super:
    after: Class
    receiver: Any


@dataclass(slots=True, eq=False)
class Namespace:
    """A module's namespace, as `globals()` returns it."""

    module: Module


@dataclass(slots=True, eq=False)
class Method:
    """A method of a string, a container or a namespace."""

    value: Any
    name: str


@dataclass(slots=True, frozen=True)
class Standard:
    """Something of the standard library by its dotted name: "os.path.join", "len", or "open()" for a call's result."""

    path: str


class VersionText(str):
    """A version string that compares as a version, as `torch.__version__` does."""


SCALARS = frozenset({
    str, int, bool, float, bytes, type(None), type(...), frozenset, VersionText, Version, SpecifierSet, Requirement,
    re.Match, re.Pattern,
})  # fmt: skip


def is_plain(value: Any, depth: int = 0) -> bool:
    """Return whether a value is data of which every part is known, so that Python itself can compute with it."""
    kind = type(value)
    if kind in SCALARS:
        return True
    if depth > 4 or not (kind is tuple or (isinstance(value, Mutable) and not value.extent)):
        return False
    parts = (*value, *value.values()) if kind is Dict else value
    return all(type(part) in SCALARS or is_plain(part, depth + 1) for part in parts)


def opaque_of(*values: Any) -> Opaque:
    """Return the result of an operation that cannot be computed: INPUT if it depends only on arguments, else UNKNOWN."""
    if any(
        value is UNKNOWN or (type(value) is Standard and value.path.startswith("sys.")) for value in values
    ):
        return UNKNOWN
    return INPUT if any(map(depends_on_input, values)) else UNKNOWN


def depends_on_input(value: Any) -> bool:
    if type(value) is Instance:
        return value.default is INPUT
    if type(value) in (tuple, List):
        return any(part is INPUT for part in value)
    return value is INPUT or (type(value) is Dict and any(part is INPUT for part in value.values()))


def unwrapped(stored: Any) -> Any:
    """Return the value of a binding, without applying decorators or noting that it was read."""
    while type(stored) in (Maybe, Derived):
        stored = stored.value
    return stored.plain if type(stored) is Decorated else stored

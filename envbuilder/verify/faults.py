"""Faults, and the simulated exceptions that carry them up through the interpreted code."""

import builtins
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal, NamedTuple

from envbuilder.core.value import Value

Code = Literal[
    "missing-module", "missing-name", "missing-attribute", "bad-call", "bad-override", "version-gate",
    "import-raises", "numpy-abi", "missing-library", "undefined-symbol", "glibc-too-old", "no-gpu-code",
]  # fmt: skip
PYTHON = "python"  # the provider of the standard library


class Fault(Value, frozen=True, kw_only=True):
    """One place where a package's code needs something that the installed packages do not provide.

    A fault is only the cause. A `Break` adds the import or call that fails as a result, and a `Problem` groups breaks
    under the one `Finding` that the user sees.
    """

    code: Code
    user: str  # the package whose code fails
    provider: str | None  # the package that lacks something; None for a module that no package has
    name: str  # what is lacking
    detail: str  # the part of the message that comes after the name of the `user` package
    file: str
    line: int = 0
    module: str = ""  # the module whose import or whose function was being interpreted
    defined_in: str = ""  # for a call: the provider's file that has the function
    needs_extra: bool = False  # the provider defines the name only if some absent package is installed
    probe: str | None = None  # a Python statement that reproduces the failure without the `user` package


class Consulted(NamedTuple):
    """A fact about the environment that the interpreted code has read. A later `raise` is blamed on that fact."""

    # "state" is an environment variable, or a global object that can change.
    kind: Literal["version", "absent", "state"]
    name: str = ""
    by: str = ""  # the package whose code looked for an absent module


class Raised(Exception):
    """An exception in the interpreted code. `kinds` names its class and that class's bases, or is None if unknown."""

    def __init__(self, kinds: frozenset[object] | None, faults: Iterable[Fault] = (), text: str = "") -> None:
        self.kinds, self.faults, self.text = kinds, tuple(dict.fromkeys(faults)), text
        self.site: tuple[str, int] | None = (
            None  # the `raise` statement that made it, if nothing else caused it
        )

    def copy(self, faults: Iterable[Fault] | None = None) -> "Raised":
        """Copy the exception without its traceback, so that storing it keeps no frame alive."""
        return Raised(self.kinds, self.faults if faults is None else faults, self.text)

    def is_a(self, kind: type[BaseException]) -> bool:
        return self.kinds is not None and kind.__name__ in self.kinds


class TooLong(Exception):
    """Interpreting one call or one statement has taken more steps than are allowed, so its result is unknown."""


@lru_cache(maxsize=4096)
def builtin_kinds(name: str) -> frozenset[object] | None:
    """Return the names of a standard exception and of its bases, or None if the name is of no such class."""
    if name in ("importlib.metadata.PackageNotFoundError", "PackageNotFoundError"):
        return frozenset({"PackageNotFoundError", *(base.__name__ for base in ModuleNotFoundError.__mro__)})
    kind = getattr(builtins, name, None)
    if isinstance(kind, type) and issubclass(kind, BaseException):
        return frozenset(base.__name__ for base in kind.__mro__)
    return None


def raised(name: str, *faults: Fault) -> Raised:
    return Raised(builtin_kinds(name), faults)

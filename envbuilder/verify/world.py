"""The modules of a set of packages: which exist, and which names each has."""

import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, Protocol

from packaging.utils import canonicalize_name

from envbuilder.core.hardware import Target
from envbuilder.core.value import Dotted
from envbuilder.core.versions import allows
from envbuilder.verify.package import Package
from envbuilder.verify.source import Source
from envbuilder.verify.values import (
    MISSING,
    UNKNOWN,
    UNLISTED,
    Class,
    Function,
    Module,
    Opaque,
    Raised,
    Standard,
    Unit,
    force,
)
from envbuilder.wheels.distribution import Unreadable

# By each release's "What's new", at docs.python.org.
_STANDARD_BY_RANGE = {
    "<3.12": "distutils imp asyncore asynchat smtpd",
    "<3.13": "aifc audioop cgi cgitb chunk crypt imghdr mailcap nntplib pipes sndhdr sunau telnetlib uu xdrlib lib2to3",
    ">=3.9": "zoneinfo graphlib",
    ">=3.11": "tomllib",
    ">=3.14": "annotationlib compression",
}
_STANDARD_IN = {name: spec for spec, names in _STANDARD_BY_RANGE.items() for name in names.split()}
# Any Python may come, and what this reader trips over is not judged.
TRIPPED = (TypeError, ValueError, LookupError, AttributeError, ArithmeticError)
_ALIASES = re.compile(
    r"sys\.modules(?!\[__name__\] *=[^=])(\[.*\] *=[^=]|\.setdefault|\.update)|sys\.meta_path|__path__ *[=+.]"
)


@dataclass(frozen=True)
class Setting:
    python: Dotted
    target: Target
    complete: bool = True  # else a package that is not in the set may still be installed
    known_modules: dict[str, str] = field(default_factory=dict)  # the package of a module with another name


class Caller(Protocol):
    """The code on whose behalf a name is looked up."""

    def load(self, module: Module) -> None: ...

    def run(self, function: Function, arguments: list[Any], keywords: dict[str, Any]) -> Any: ...


class World:
    """A module is `walked` if all that it imports is followed too. The others only lend their names."""

    def __init__(
        self,
        packages: Iterable[Package],
        setting: Setting,
        execute: Callable[["World", Module], None],
        walked: Callable[[Module], bool],
    ) -> None:
        self.packages = {package.name: package for package in packages}
        self.setting, self.walked, self._execute = setting, walked, execute
        self._owners: dict[str, list[Package]] = defaultdict(list)
        for package in self.packages.values():
            for name in package.modules:
                if "." not in name:
                    self._owners[name].append(package)
        self.complete = setting.complete and not any(
            "" in package.unread for package in self.packages.values()
        )
        self._modules: dict[str, Module | None] = {}
        self._hooks: dict[str, str] = {}
        self.steps = 0
        self.unsure = 0  # counts what was passed over and might have raised
        self.changed: dict[int, object] = {}  # lists and dicts that may hold more than was seen
        self.versions: dict[str, str] = {}  # each version that some code has asked for, and whose it is
        self.consulted: list[str] = []  # the packages whose versions were read or compared, in order
        self.last_absence = -1  # how many had been consulted when some code last found a package absent
        self.sought: dict[str, str] = {}  # modules that code looked for in vain, and the package of that code
        self.extends_path: set[str] = set()
        self.focus: dict[Unit, list[int]] = {}  # where only some lines of a unit matter
        self.watched: dict[tuple[str, int], set[bool]] = {}  # by file and line: was each call's callee known?

    def executed(self) -> list[Module]:
        return [module for module in self._modules.values() if module and module.state == "done"]

    def module(self, name: str) -> Module | None:
        if name not in self._modules:
            owners = [
                package for package in self._owners.get(name.partition(".")[0], ()) if name in package.modules
            ]
            owner = max(owners, key=lambda package: bool(package.modules[name]), default=None)
            self._modules[name] = Module(name, owner, owner.modules[name]) if owner else None
        return self._modules[name]

    def tops(self, package: Package) -> list[Module]:
        return list(filter(None, map(self.module, package.main_modules)))

    def find(self, name: str, user: Package) -> Module | Standard | Opaque:
        """MISSING only where nothing could supply it."""
        top, parent = name.partition(".")[0], name.rpartition(".")[0]
        if self._is_standard(top):
            return Standard(name)
        if module := self.module(name):
            return module
        if not parent:
            return UNKNOWN if self._may_come_otherwise(name, user) else MISSING
        above = self.find(parent, user)
        if not isinstance(above, Module):
            return above
        if not (above.is_folder and above.package.distribution.built) or (
            not above.path and not self.complete
        ):
            return UNKNOWN
        if self._is_redirected(name):
            return UNKNOWN
        while above:
            if (source := above.source) and ("sys.m" in source.text or "__path__" in source.text):
                if _ALIASES.search(source.text):
                    return UNLISTED
            above = self.module(above.name.rpartition(".")[0])  # type: ignore[assignment]
        return MISSING

    def _is_redirected(self, name: str) -> bool:
        """Whether its package, as it is imported, calls a module that sets up an import hook and spells this name."""
        top = name.partition(".")[0]
        if top not in self._hooks:
            source = (module := self.module(top)) and module.source
            text = source.text if source else ""
            places = (
                self.module(top + place if place.startswith(".") else place)
                for called in re.findall(r"(?m)^(\w+)\(\)", text)
                for place in re.findall(rf"(?m)^from ([\w.]+) import .*\b{called}\b", text)
            )
            texts = (place.source.text for place in places if place and place.source)
            self._hooks[top] = "".join(text for text in texts if "sys.meta_path" in text)
        return any(f"{quote}{name}{quote}" in self._hooks[top] for quote in "\"'")

    def installed(self, name: str) -> Package | Opaque:
        name = canonicalize_name(name)
        return self.packages.get(name) or (MISSING if self.complete or self._only_optional(name) else UNKNOWN)

    def _is_standard(self, top: str) -> bool:
        spec = _STANDARD_IN.get(top) if top not in self._owners else None
        if spec and not (top == "distutils" and "setuptools" in self.packages):
            return allows(spec, str(self.setting.python))
        return top in sys.stdlib_module_names or top in ("__main__", "distutils")

    def _only_optional(self, name: str) -> bool:
        """In a part of a set, what is only ever an extra is taken to be absent. Nobody trains without these two."""
        naming = [
            package for package in self.packages.values()
            if any(canonicalize_name(line.name) == name for line in package.requirements)
        ]  # fmt: skip
        return (
            name not in ("torch", "numpy")
            and bool(naming)
            and all(name in package.optional for package in naming)
        )

    def _may_come_otherwise(self, top: str, user: Package) -> bool:
        if self.installed(self.setting.known_modules.get(top, top)) is UNKNOWN:
            return True
        if not user.distribution.built and (
            top.startswith(tuple(user.main_modules)) or "_" in top.replace("pkg_", "")
        ):
            return True  # its build may make it
        return user.holds(top, "(vendor|third_?party).*") or any(
            package.holds(top)
            for package in self.packages.values()
            if package.name in self.extends_path or package.has_path_file
        )

    def execute(self, module: Module) -> None:
        if module.state == "new":
            module.state, unsure = "running", self.unsure
            try:
                self._execute(self, module)
            except Unreadable as error:
                module.package.unread[module.path], module.opaque = error, True
            except RecursionError:
                module.package.unread[module.path] = Unreadable(f"{module.path} nests too deeply")
                module.opaque = True
            except TRIPPED:
                module.package.unread[module.path] = Unreadable(
                    f"{module.path} has code that could not be followed"
                )
                module.opaque = True
            finally:
                module.state, self.unsure = "done", unsure

    def lends(self, module: Any, name: str) -> bool:
        """Whether that is a module which is not walked, and plainly has the name."""
        if type(module) is not Module or self.walked(module):
            return False
        if self._shows(module, name):
            return True
        self.execute(module)
        if module.replaced and name not in module.scope and (home := self._listed(module, name)):
            return not self.walked(home)
        return name in module.scope

    def _shows(self, module: Module, name: str) -> bool:
        """Whether it is known to have the name, without following any more of it."""
        source = module.source if module.state == "new" else None
        return source.plainly_binds(name) if source else name in module.scope

    def lookup(self, module: Module, name: str, caller: Caller, seen: frozenset[Module] = frozenset()) -> Any:
        """The value, or MISSING or UNLISTED. It raises where a lazy module's import would."""
        self.execute(module)
        source = module.source
        if source and name in source.rebound:
            return UNKNOWN
        if name in module.scope:
            return force(module.scope[name])
        inner = self.module(f"{module.name}.{name}")
        outcome: Any = MISSING
        for star in self._likeliest_stars(module, name) if module.stars else ():
            if star not in seen and len(seen) < 12:
                found = self.lookup(star, name, caller, seen | {module})
                if type(found) is not Opaque and not (inner and type(found) is Module):
                    return found
                outcome = found if outcome is MISSING or found is UNKNOWN else outcome
        if inner:
            return inner
        if outcome is UNKNOWN or module.opaque or module.state == "running" or name.startswith("__"):
            return UNKNOWN
        if module.replaced:
            return self._lazy(module, name, caller)
        if "__getattr__" in module.scope:
            found = self._computed(module, name, caller)
            if not isinstance(found, Raised):
                return found
            # A refusal that other names do not get says that this one was removed, as numpy's does.
            usual = self._computed(module, f"{name}_but_unheard_of", caller)
            if isinstance(usual, Raised) and usual.line != found.line:
                return MISSING
        package = module.package
        if (
            not module.path
            or any(stub.spells(name) for stub in package.stubs(module.name))
            or self._is_redirected(f"{module.name}.{name}")
        ):
            return UNKNOWN
        if source and not source.binds_unseen and package.distribution.built:
            return outcome
        spellers = [*filter(None, [source]), *package.stubs(module.name, below=True)]
        spelled = any(file.spells(name) for file in chain(spellers, self._copied_from(module)))
        return UNLISTED if spellers and not spelled else UNKNOWN

    def _likeliest_stars(self, module: Module, name: str) -> Iterator[Module]:
        """The last one wins, but following one that shows the name often spares the others."""
        stars = list(dict.fromkeys(reversed(module.stars)))
        if waiting := [star.path for star in stars if star.state == "new" and star.path.endswith(".py")]:
            module.package.prefetch_files(waiting)
        others = []
        for star in stars:
            if self._shows(star, name):
                yield star
            else:
                others.append(star)
        yield from others

    def _copied_from(self, module: Module) -> Iterator[Source]:
        """Its submodules that a line with `globals()` takes names from, as multiprocess does from `context`."""
        for line in re.findall(r"globals\(\).*", module.source.text) if module.source else ():
            for name in re.findall(r"getattr\((\w+)", line):
                if (inner := self.module(f"{module.name}.{name}")) and inner.source:
                    yield inner.source

    def _computed(self, module: Module, name: str, caller: Caller) -> Any:
        """What the module's `__getattr__` gives, or its AttributeError."""
        hook = force(module.scope["__getattr__"])
        try:
            return caller.run(hook, [name], {}) if isinstance(hook, Function) else UNKNOWN
        except Raised as error:
            if error.faults or "AttributeError" not in error.kinds:
                raise
            return error

    def _listed(self, module: Module, name: str) -> Module | None:
        places = (
            self.module(f"{module.name}.{place}")
            for table in module.tables
            for place, names in table.items()
            if isinstance(names, list | set | tuple) and name in names
        )
        return next(filter(None, places), None)

    def _lazy(self, module: Module, name: str, caller: Caller) -> Any:
        """A module that put an object in its own place keeps a table from its submodules to their names."""
        source = module.source
        assert source is not None
        tables, inner = module.tables, self._listed(module, name)
        listed = inner is not None
        if not inner and source.gathers:
            inner = self.module(module.package.exporter(module.name, name))
        if not inner:
            return (
                UNKNOWN
                if source.spells(name) or self._derived(module, name)
                else MISSING
                if tables or source.has_stars
                else UNKNOWN
            )
        try:
            caller.load(inner)
        except Raised as error:
            # One that gathers its names gives a stand-in for what lacks an optional package.
            if (listed and not source.has_stars) or any(
                fault.provider or fault.unit.module != inner.name for fault in error.faults
            ):
                raise
            return UNKNOWN
        found = self.lookup(inner, name, caller)
        return UNKNOWN if type(found) is Opaque else found

    def _derived(self, module: Module, name: str) -> bool:
        """Whether the lazy object may make this name from another, by its ending."""
        kind = module.scope.get("__class__")
        hook = kind.member("__getattr__") if isinstance(kind, Class) else None
        if not isinstance(hook, Function):
            return True
        return name.endswith(tuple(re.findall(r'endswith\("(\w+)"\)', hook.text)))

"""Follow a package from where its users start: `import package`, its main classes, and then its other modules."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import cache, partial
from typing import Any

from packaging.utils import canonicalize_name

from envbuilder.verify.frame import Record
from envbuilder.verify.package import Package
from envbuilder.verify.signatures import MAIN_METHODS, override_faults, parameters
from envbuilder.verify.statements import MAX_UNIT_STEPS, Statements
from envbuilder.verify.units import study
from envbuilder.verify.values import INPUT, Class, Fault, Function, Instance, Module, Raised, Unit
from envbuilder.verify.world import World
from envbuilder.wheels.distribution import Unreadable

_EXAMPLE = re.compile(r"(?m)^(?:>>> )?(?:from ([\w.]+) import (\([^)]*\)|.+)|import ([\w.]+))")
_MOST_EXAMPLES = 12


def described_entries(package: Package) -> list[str]:
    """What the examples in its own description import from it."""
    try:
        text = package.distribution.info("METADATA") or package.distribution.info("PKG-INFO")
    except Unreadable:
        return []
    found = []
    for module, names, whole in _EXAMPLE.findall(text):
        listed = re.findall(r"(?:^|[(,])\s*(\w+)", names.partition("#")[0])
        found += [whole] if whole else [f"{module}.{name}" for name in listed]
    tops = tuple(f"{name}." for name in package.main_modules)
    return [name for name in dict.fromkeys(found) if name.startswith(tops)][:_MOST_EXAMPLES]


def extra_entries(package: Package, extras: Collection[str]) -> list[str]:
    """Whoever asks for `ray[train]` is going to import `ray.train`."""
    names = {f"{top}.{extra.lower().replace('-', '_')}" for top in package.main_modules for extra in extras}
    return sorted(names.intersection(package.public_modules())) if names else []


class Follower:
    """Each fault is kept with what it breaks first."""

    def __init__(self, world: World) -> None:
        self.world = world
        self.fatal: dict[Fault, str] = {}
        self.partial: dict[Fault, str] = {}  # a feature fails whenever it is used
        self.rare: dict[Fault, str] = {}  # or for some arguments, or in a class that few use
        self.libraries: dict[Module, None] = {}
        self.main: list[Class | Function] = []
        self.stopped: dict[str, str] = {}
        self._studied: set[object] = set()

    def reach(self, dotted: str) -> tuple[Any, list[Fault], Record | None]:
        """What a module or a name in one stands for, and the faults of importing it."""
        path, _, name = dotted.rpartition(".")
        module = self.world.module(dotted) or self.world.module(path)
        if module is None:
            return None, [], None
        record = Record(Unit(module.name), module)
        frame = Statements(self.world, module, record, walked=True)
        frame.deadline = self.world.steps + MAX_UNIT_STEPS
        try:
            frame.load(module)
            value = module if module.name == dotted else self.world.lookup(module, name, frame)
        except Raised as error:
            self.world.execute(module)  # though a folder above it has failed
            if not error.faults:
                self.stopped[module.package.name] = (
                    f"importing {dotted} raises an error whose cause was not understood"
                )
            own = module.failure.faults if module.failure else ()
            return None, [*error.faults, *own, *record.suspects, *module.suspects], record
        except (Unreadable, RecursionError):
            return None, [], None
        return value, list(record.suspects), record

    def entry(self, package: Package, dotted: str, *, described: bool = False) -> None:
        stopped = dict(self.stopped)
        value, faults, record = self.reach(dotted)
        self.stopped = stopped if described else self.stopped
        self.libraries.update(record.libraries if record else {})
        path, _, name = dotted.rpartition(".")
        what = f"`import {dotted}`" if self.world.module(dotted) else f"`from {path} import {name}`"
        # An example that reaches below the top is often of a back end that few install, as einops' for tensorflow.
        main = path in package.main_modules and not self.world.module(dotted)
        for fault in faults:
            if fault.provider or not described or (main and self._is_undeclared(package, fault)):
                self.fatal.setdefault(fault, what)
        if faults and value is None:  # what else is wrong with it is worth knowing at once
            own = (module for module in self.world.executed() if module.package is package)
            value = next(
                (module.scope[name] for module in own if isinstance(module.scope.get(name), Class)), None
            )
        self.main += [value] if isinstance(value, Class | Function) else []

    def study_entries(self, asked: Collection[Package]) -> None:
        """A lesser method's faults are said only of what was asked for, so the others' are not looked for."""
        modules = {name.partition(".")[0] for package in asked for name in package.main_modules}
        for value in self.main:
            if isinstance(value, Class):
                sources = (base.module.source for base in _own_lineage(value))
                uses = any(source and not modules.isdisjoint(source.imports) for source in sources)
                self.members(value, main=True, lesser=uses or value.module.package in asked)
            else:
                self.function(value, Unit(value.module.name, value.node.name), main=True)

    def _is_undeclared(self, package: Package, fault: Fault) -> bool:
        """Whether no extra offers an absent module."""
        owner = self.world.setting.known_modules.get(fault.name, canonicalize_name(fault.name))
        return owner not in package.optional | self.world.packages[fault.user].optional

    def features(self, package: Package, budget: int) -> None:
        """Its other modules, and then their functions, for as many bytes of source as the budget allows."""
        modules, stopped = [], dict(self.stopped)
        # One that refuses to be imported but by its parent program would otherwise hide all that is below it.
        for top in self.world.tops(package):
            if top.failure and not top.failure.faults:
                top.failure = None
        for name in [*package.main_modules, *package.public_modules()]:
            if (budget := budget - package.size(name)) < 0:
                break
            _, faults, _ = self.reach(name)
            self._note(self.partial, faults, f"`import {name}`")
            modules.append(self.world.module(name))
        self.stopped = stopped  # a feature may well ask for its extra
        for module in filter(None, modules):
            for name in list(module.scope) if not module.failure else ():
                self.unit(Unit(module.name, name))

    def gates(self, package: Package) -> None:
        """The functions that take nothing and may refuse a version."""
        for module in self.world.executed():
            for name, value in list(module.scope.items()) if module.package is package else ():
                if isinstance(value, Function) and value.module is module:
                    if "raise " in value.text and "version" in value.text and not parameters(value):
                        self.function(value, Unit(module.name, name), only="version-gate", main=True)

    def unit(self, unit: Unit) -> None:
        module = self.world.module(unit.module)
        value = module.scope.get(unit.name) if module else None
        if isinstance(value, Class) and value.module is module:
            self.members(value, only=unit.method)
        elif isinstance(value, Function) and value.module is module:
            self.function(value, unit)

    def function(self, function: Function, unit: Unit, only: str = "", *, main: bool = False) -> None:
        if function not in self._studied:
            self._studied.add(function)
            record = study(self.world, function, unit)
            for kept, faults in (
                (self.partial if main else self.rare, record.suspects),
                (self.rare, record.optional),
            ):
                self._note(
                    kept, (fault for fault in faults if fault.code == only or not only), f"{function.label}()"
                )

    def members(self, kind: Class, *, main: bool = False, only: str = "", lesser: bool = True) -> None:
        if kind in self._studied:
            return
        self._studied.update([] if only else [kind])
        instance, records = Instance(kind, default=INPUT), {}
        for base in reversed(_own_lineage(kind) if main else [kind]):
            for fault in override_faults(base):
                self._tier_of_override(fault, kind, main=main).setdefault(fault, kind.node.name)
            for name, method in base.scope.items():
                if isinstance(method, Function) and only in ("", name):
                    unit = Unit(base.module.name, base.node.name, name)
                    records[name] = cache(partial(study, self.world, method, unit, instance))
        always = set(_always_used(records)) if main else set()
        for name in records if lesser else sorted(always):
            record, what = records[name](), f"{kind.node.name}.{name}()"
            self._note(
                self.fatal if name in always else self.partial if main else self.rare, record.suspects, what
            )
            self._note(self.rare, record.optional, what)

    def _tier_of_override(self, fault: Fault, kind: Class, *, main: bool) -> dict[Fault, str]:
        """A class that the top of its package offers is not one that few use."""
        if main:
            return self.fatal if fault.sure else self.partial
        tops = self.world.tops(kind.module.package)
        return self.partial if fault.sure and any(kind.node.name in top.scope for top in tops) else self.rare

    def _note(self, kept: dict[Fault, str], faults: Iterable[Fault], what: str) -> None:
        """A feature may need a package that nobody asked for."""
        for fault in faults:
            if fault.provider and not (fault.one_of_several or (fault.guarded and kept is self.rare)):
                kept.setdefault(fault, what)


def _own_lineage(kind: Class) -> list[Class]:
    package = kind.module.package
    return [base for base in kind.lineage() if isinstance(base, Class) and base.module.package is package]


def _always_used(records: Mapping[str, Callable[[], Record]]) -> Iterator[str]:
    waiting, seen = list(MAIN_METHODS), set()
    while waiting:
        if (name := waiting.pop()) in records and name not in seen:
            seen.add(name)
            waiting += sorted(records[name]().methods)
            yield name

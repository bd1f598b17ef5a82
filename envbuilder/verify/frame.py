"""Where the code being followed stands: its names, how sure it is to get there, and what it has met."""

import ast
import builtins
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from envbuilder.verify.values import (
    UNKNOWN,
    Code,
    Doubt,
    Fault,
    Function,
    Module,
    Opaque,
    Raised,
    Scope,
    Standard,
    Unit,
    force,
)
from envbuilder.verify.world import World

_BUILT_IN: Scope = {
    name: value
    if (isinstance(value, type) and issubclass(value, BaseException)) or value is object
    else Standard(name)
    for name, value in vars(builtins).items()
    if not name.startswith("__") or name == "__import__"
}


class TooLong(Exception):
    """A call took more steps than any test of what is installed does."""


@dataclass
class Record:
    """What following one unit has shown."""

    unit: Unit
    module: Module
    focus: Sequence[int] = ()  # where only these lines matter, the others only lend their names
    line: int = 0  # of the statement that is under way
    consulted: int = 0  # how many versions had been consulted before that statement
    suspects: dict[Fault, None] = field(default_factory=dict)
    libraries: dict[Module, None] = field(default_factory=dict)
    optional: dict[Fault, None] = field(default_factory=dict)  # on paths that only some arguments take
    methods: set[str] = field(default_factory=set)  # those of `self` that it uses whatever the arguments


class Frame:
    def __init__(self, world: World, module: Module, record: Record, *, walked: bool) -> None:
        self.world, self.module, self.record, self.walked = world, module, record, walked
        self.package = module.package
        self.scopes: tuple[Scope, ...] = (module.scope,)
        self.function: Function | None = None
        self.doubt = self.outer_doubt = Doubt.NONE  # within this frame, and of the call that made it
        self.guarded = False  # an exception here would be caught
        self.checked = False  # inside an `if` that what is installed decides
        self.handling: Raised | None = None
        self.depth = 0
        self.deadline = 0
        self.results: list[Any] = []
        # For each deferred value, what the names that were bound since stood for.
        self.put_off: list[Scope] = []
        self.annotated = True  # annotations are evaluated

    @property
    def reach(self) -> Doubt:
        return max(self.doubt, self.outer_doubt)

    @property
    def lending(self) -> bool:
        """Whether only the names that this statement binds are wanted, and not its faults."""
        return not (self.walked or self.depth)

    def bind(self, name: str, value: Any) -> None:
        scope = self.scopes[0]
        if type(value) is dict and scope is self.module.scope:
            self.module.tables.append(value)
        for earlier in self.put_off if name in scope else ():
            earlier.setdefault(name, scope[name])
        if self.doubt and name in scope and scope[name] is not value:
            value = (
                Opaque.INPUT if self.doubt is Doubt.INPUT and UNKNOWN not in (value, scope[name]) else UNKNOWN
            )
        scope[name] = value

    def named(self, name: str) -> Any:
        """MISSING leaves the module's star imports to be asked."""
        for scope in self.scopes:
            if name in scope:
                source = self.module.source if scope is self.module.scope else None
                value = UNKNOWN if source and name in source.rebound else force(scope[name])
                # A registry is filled by calls that were not all followed.
                if source and self.function and type(value) in (dict, list, set):
                    if source.others_fill(name, self.function.node):
                        self.world.changed[id(value)] = value
                return value
        return _BUILT_IN.get(name, Opaque.MISSING)

    def fault(
        self, code: Code, node: ast.AST, provider: str | None, name: str, detail: str, **more: bool
    ) -> Fault:
        return Fault(
            code=code,
            user=self.package.name,
            provider=provider,
            name=name,
            detail=detail,
            file=self.module.path,
            line=getattr(node, "lineno", 0),
            unit=self.record.unit,
            under_way=self.record.line,
            **more,
        )

    def suspect(self, fault: Fault) -> None:
        self.world.unsure += 1
        if not self.guarded and self.reach < Doubt.UNKNOWN:
            (self.record.optional if self.reach else self.record.suspects)[fault] = None

    def load(self, module: Module) -> None:
        """As an import does, with the folders above it first."""
        if parent := self.world.module(module.name.rpartition(".")[0]):
            self.load(parent)
        if not self.world.walked(module):
            return
        self.world.execute(module)
        if module.failure:
            raise Raised(module.failure.kinds, module.failure.faults)
        if not (self.guarded or self.reach) and module.suspects is not self.record.suspects:
            self.record.suspects.update(module.suspects)
            self.record.libraries.update(module.libraries)

"""The interpreter's state for one module or function: its variables, and whether the current statement surely runs.

The classes in imports.py, attributes.py, calls.py, expressions.py and statements.py each add one part of Python's
semantics to `Frame`, in that order.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from enum import Enum
from typing import Any

from envbuilder.verify.faults import Code, Consulted, Fault, Raised, TooLong
from envbuilder.verify.values import (
    INPUT,
    MISSING,
    SCALARS,
    UNKNOWN,
    Class,
    Decorated,
    Derived,
    Dict,
    Doubt,
    Extent,
    Function,
    Instance,
    Maybe,
    Method,
    Module,
    Mutable,
    Namespace,
    Partial,
    Scope,
    Standard,
    unwrapped,
)
from envbuilder.verify.world import World

ANY_EXCEPTION = "Exception"


class Jump(Enum):
    """The ways in which a block can end early without raising: `return`, `break` and `continue`."""

    RETURN = 1
    BREAK = 2
    CONTINUE = 3


Path = Callable[[], Jump | None]
# A callback for each call that a function under study makes (see study.py). It gets the called function, the first
# argument, and the doubt that the call is reached.
Study = Callable[[Function, Any, Doubt], None]


class Frame(ABC):
    def __init__(
        self,
        world: World,
        module: Module,
        scope: Scope,
        *,
        closure: tuple[Scope, ...] = (),
        function: Function | None = None,
        caller: "Frame | None" = None,
    ) -> None:
        self.world, self.module, self.scope, self.closure = world, module, scope, closure
        self.function, self.caller = function, caller
        self.doubt: Doubt = caller.doubt if caller else Doubt.NONE
        self.study: Study | None = caller.study if caller else None
        self.handling: Raised | None = (
            caller.handling if caller else None
        )  # what an `except` block is handling
        self.depth: int = caller.depth + 1 if caller else 0
        self.line = 0
        self.guard_depth = 0  # the number of enclosing `if` bodies whose condition is known to be true
        # Earlier entries of `world.causes` did not affect this frame's variables.
        self.first_cause = len(world.causes)
        # The index in `world.causes` at which the current statement started.
        self.statement_cause = self.first_cause
        self.journal: Scope | None = None  # the old value of each variable that the current branch has set
        self.returned: list[Any] = []
        self.may_have_returned = Doubt.NONE  # an earlier branch may have left the function
        self.may_have_left_loop = Doubt.NONE
        self.building: Class | None = None  # the class whose body this is

    @abstractmethod
    def call(
        self, callee: Any, arguments: Sequence[Any], keywords: dict[str, Any], *, whole: bool = True
    ) -> Any:
        """Return a call's result. `whole` is false if a `*` or `**` adds arguments that are not known."""

    @abstractmethod
    def attribute(self, value: Any, name: str) -> Any:
        """Return an attribute's value, or MISSING."""

    @abstractmethod
    def required_attribute(self, value: Any, name: str) -> Any:
        """Return an attribute's value, or raise as Python would."""

    @abstractmethod
    def set_attribute(self, owner: Any, name: Any, value: Any) -> None: ...

    @abstractmethod
    def find_module(self, name: str) -> Any:
        """Return what an import of this dotted name would find, or MISSING, without running it."""

    @abstractmethod
    def import_module(self, name: str) -> Any: ...

    @abstractmethod
    def run_module(self, module: Module) -> None:
        """Interpret the top-level statements of a module."""

    @abstractmethod
    def run_function(self, function: Function, variables: Scope) -> Any:
        """Interpret a function's body, and return its result."""

    def step(self) -> None:
        self.world.steps += 1
        if self.world.steps > self.world.deadline:
            raise TooLong

    # Variables

    def read(self, stored: Any, if_absent: str = "NameError") -> Any:
        """Return the value of a binding. `if_absent` is the exception that reading an unbound one raises."""
        kind = type(stored)
        if kind is Maybe:
            self.risk(if_absent)
            return self.read(stored.value)
        if kind is Derived:
            self.world.causes.append(stored.cause)
            return stored.value
        if kind is Decorated:
            if stored.apply:
                apply, stored.apply = stored.apply, None
                stored.value = apply()
            return stored.value
        return stored

    def bind(self, name: str, value: Any) -> None:
        """Set a variable of this frame. A value of MISSING deletes it."""
        source = self.module.source
        if source and not self.function:
            if name in source.effects.rebound and not self.building:
                self.escape(unwrapped(value))
                value = UNKNOWN
            elif name in source.effects.mutated and isinstance(unwrapped(value), Mutable):
                self.escape(unwrapped(value))
        causes = self.world.causes
        if len(causes) > self.first_cause and (type(value) in SCALARS or type(value) is tuple):
            value = Derived(value, decisive_cause(causes[self.first_cause :]))
        self._store(name, value)

    def _store(self, name: str, stored: Any) -> None:
        if self.journal is not None and name not in self.journal:
            self.journal[name] = self.scope.get(name, MISSING)
        if stored is MISSING:
            self.scope.pop(name, None)
        else:
            self.scope[name] = stored

    def join(self, options: Sequence[Any], doubt: Doubt = Doubt.UNKNOWN) -> Any:
        """Merge the bindings that a variable may have after a branch. If they differ, the merged value is unknown."""
        present = [option for option in options if option is not MISSING]
        if not present:
            return MISSING
        if len(present) < len(options) or any(type(option) is Maybe for option in present):
            return Maybe(self.join([item.value if type(item) is Maybe else item for item in present], doubt))
        first = present[0]
        if all(_same(option, first) for option in present[1:]):
            return first
        values = [unwrapped(option) for option in present]
        for value in values:
            if isinstance(value, Mutable | Instance | Namespace):
                self.escape(value)
        return INPUT if doubt is Doubt.INPUT and not any(value is UNKNOWN for value in values) else UNKNOWN

    # Objects

    def is_certain_for(self, target: Any) -> bool:
        """Return whether the current write to `target` happens in every run in which `target` was created."""
        self.world.writes += target.born < self.world.clock
        return bool(target.born >= self.world.doubtful_since)

    def is_read_only(self, target: Any) -> bool:
        """Return whether writes to an object must be ignored.

        study.py interprets functions that the program may never call, so they must not change objects that already
        existed.
        """
        return bool(target.born < self.world.read_only_before)

    def new(self, kind: type[Mutable], items: Any = (), extent: Extent = Extent.EXACT) -> Any:
        made: Mutable = kind(items)  # type: ignore[call-arg]
        made.born = self.world.clock
        if extent is Extent.OPEN:
            self.escape(made)
        made.extent = extent
        return made

    def escape(self, value: Any, depth: int = 0) -> None:
        """Mark a value and its contents as open to any change, because code that is not interpreted can reach it."""
        kind = type(value)
        if kind in SCALARS or depth > 8:
            return
        parts: Any = ()
        if isinstance(value, Mutable):
            if value.extent is not Extent.OPEN and not self.is_read_only(value):
                value.extent = Extent.OPEN
                parts = value.values() if type(value) is Dict else value
        elif kind is tuple:
            parts = value
        elif kind is Instance or kind is Class:
            if not value.open and not self.is_read_only(value):
                value.open = True
                parts = [part for part in value.scope.values() if isinstance(part, Mutable)]
        elif kind is Partial:
            parts = value.arguments
        elif kind is Method or kind is Maybe:
            parts = (value.value,)
        elif kind is Namespace and not self.is_read_only(value.module):
            value.module.open = True
        for part in parts:
            self.escape(part, depth + 1)

    # Uncertainty

    def risk(self, *kinds: str) -> None:
        """Record that the current operation may raise one of `kinds`, so that a matching `except` block may run."""
        world = self.world
        world.risks.update(kinds or (ANY_EXCEPTION,))
        if world.open_tries:
            world.doubtful_since = world.tick()

    @contextmanager
    def in_doubt(self, doubt: Doubt) -> Iterator[None]:
        """Interpret code that may not run. An exception from that code is recorded as possible, and does not propagate."""
        world = self.world
        before, since, suspects = self.doubt, world.doubtful_since, len(world.suspects)
        self.doubt, world.doubtful_since = max(before, doubt), world.tick()
        try:
            yield
        except Raised as error:
            self.may_raise(error, doubt)
        finally:
            self.doubt, world.doubtful_since = before, since
            if doubt is Doubt.UNKNOWN:
                del world.suspects[suspects:]

    def may_raise(self, error: Raised, doubt: Doubt) -> None:
        self.risk(*(kind for kind in error.kinds or () if isinstance(kind, str)))
        if error.faults and self.study and max(doubt, self.doubt) is Doubt.INPUT:
            self.world.suspects.append(error.copy())

    def branch(self, doubt: Doubt, *paths: Path, first_leads: bool = False) -> Jump | None:
        """Interpret several alternative paths, of which exactly one runs, and merge their changes to the variables.

        If every path raises, this method raises too. With `first_leads`, it then uses the first path's exception and
        faults even if the other paths raise something else.
        """
        outer, ends, jumps, errors = self.journal, [], [], []
        for path in paths:
            journal: Scope = {}
            self.journal = journal
            try:
                with self.in_doubt(doubt):
                    try:
                        jump = path()
                    except Raised as error:
                        errors.append(error.copy())
                        continue
                    jumps.append(jump)
                    if jump is not Jump.RETURN:
                        ends.append({name: self.scope.get(name, MISSING) for name in journal})
            finally:
                self.journal = None
                for name, old in journal.items():
                    self._store(name, old)
                self.journal = outer
                for name, old in journal.items():
                    self._store(name, old)  # an enclosing `try` must know that the variable may have changed
        if not jumps:
            caused = first_leads or all(error.faults for error in errors)
            alike = all(error.kinds == errors[0].kinds for error in errors) or first_leads
            raise Raised(errors[0].kinds if alike else None, errors[0].faults if caused else ())
        for raised in errors:
            self.may_raise(raised, doubt)
        for name in dict.fromkeys(name for end in ends for name in end):
            self._store(
                name, self.join([end.get(name, self.scope.get(name, MISSING)) for end in ends], doubt)
            )
        if len(set(jumps)) == 1:
            return jumps[0]
        return self._after_mixed_jumps(jumps, doubt)

    def _after_mixed_jumps(self, jumps: Sequence[Jump | None], doubt: Doubt) -> Jump | None:
        """Record that some paths have left the function or the loop, so that what follows may not run."""
        if Jump.RETURN in jumps:
            self.may_have_returned = max(self.may_have_returned, doubt)
        if Jump.BREAK in jumps or Jump.CONTINUE in jumps:
            self.may_have_left_loop = max(self.may_have_left_loop, doubt)
        if doubt is Doubt.UNKNOWN:
            self.doubt = doubt
        self.world.doubtful_since = self.world.tick()
        return None if None in jumps else Jump.CONTINUE

    # Faults

    @property
    def is_wrapper(self) -> bool:
        """Whether the running function is a decorator's inner function, which passes on whatever arguments it gets."""
        return bool(self.function and self.closure and self.function.node.args.kwarg)

    def fault(
        self,
        code: Code,
        provider: str | None,
        name: str,
        detail: str,
        probe: str | None = None,
        owner: Module | None = None,
    ) -> Fault:
        """Build a fault, located at the innermost line of the call stack that is outside the provider and any decorator."""
        frame, outermost = self, self
        while frame.caller and (frame.module.package.name == provider or frame.is_wrapper):
            frame = frame.caller
        while outermost.caller:
            outermost = outermost.caller
        if frame.module.package.name == provider:
            frame = self
        return Fault(
            needs_extra=bool(
                owner and name in owner.skipped_names and owner.skipped_names[name].kind == "absent"
            ),
            code=code,
            user=frame.module.package.name,
            provider=provider,
            name=name,
            detail=detail,
            file=frame.module.path,
            line=frame.line,
            module=outermost.module.name,
            probe=probe,
        )


def decisive_cause(causes: Sequence[Consulted]) -> Consulted:
    """Choose the cause to blame: the last check of a package's version or absence, or else the last cause of any kind."""
    return next((cause for cause in reversed(causes) if cause.kind != "state"), causes[-1])


def _same(first: Any, second: Any) -> bool:
    first, second = (item.value if type(item) is Derived else item for item in (first, second))
    if first is second:
        return True
    comparable = type(first) is type(second) and (type(first) in SCALARS or type(first) is Standard)
    return comparable and bool(first == second)

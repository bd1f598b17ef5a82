"""Interpret one of the user's scripts as Python would run it, with unknown command-line arguments.

A package's code is interpreted only where it is sure to run. The user's code is interpreted in every branch and past
every fault, and each fault records whether every run of the script reaches it.
"""

import ast
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from typing import Any, NamedTuple

from envbuilder.verify.faults import Fault, Raised, TooLong, raised
from envbuilder.verify.frame import Jump, Path
from envbuilder.verify.overrides import override_faults
from envbuilder.verify.package import PackageFiles
from envbuilder.verify.raising import catches
from envbuilder.verify.statements import MAX_STATEMENT_STEPS, Handler, Statements
from envbuilder.verify.values import (
    INPUT,
    UNKNOWN,
    Class,
    Doubt,
    Function,
    Instance,
    MethodDescriptor,
    Module,
    Partial,
    Scope,
    Standard,
    unwrapped,
)
from envbuilder.verify.world import World
from envbuilder.wheels.code import Program

_MAX_DEPTH = 40  # the deepest nesting of the user's own calls and imports
_MAX_VISITS = 3  # how often one of the user's functions is interpreted, for each level of `Doubt`


class Hit(NamedTuple):
    """A fault, and the line of the user's code that leads to it."""

    fault: Fault
    file: str
    line: int
    certain: bool  # every run that does not fail earlier reaches this fault
    use: str = ""  # the user's class, if the fault shows only when a package calls its methods


class ScriptRun:
    """The state of the interpreter for one script."""

    def __init__(self, world: World, code: PackageFiles, program: Program) -> None:
        self.world, self.code, self.program = world, code, program
        self.hits: list[Hit] = []
        # Each class and function that the code mentions, in order.
        self.used: dict[Class | Function, None] = {}
        self.frames: list[ScriptFrame] = []
        # The exception classes that the enclosing `try` blocks of the user catch.
        self.handlers: list[Any] = []
        self.visits: Counter[tuple[ast.AST, Doubt]] = Counter()
        self.wrapped: set[Function] = set()  # decorated functions, whose arguments are therefore unknown
        self.imported_in: dict[Module, Doubt] = {}
        # Two scripts may each have a `utils`, so the user's modules get a prefix that no other module has.
        self.prefix = f"{world.tick()}:"
        tops = {name for name in program.modules if "." not in name}
        self.tops = {name for name in tops if not (name in program.elsewhere and world.module(name))}
        for name, path in program.modules.items():
            world.add_module(Module(self.prefix + name, code, path, open=True, open_path=True))

    @property
    def doubt(self) -> Doubt:
        """The doubt that the current statement is reached: the highest doubt in any frame of the user's call stack."""
        doubts = (
            max(frame.doubt, frame.may_have_returned, frame.may_have_left_loop) for frame in self.frames
        )
        return max(doubts, default=Doubt.NONE)

    def follow(self) -> None:
        """Interpret the script, then the callbacks and methods that the script gives to packages to call."""
        main = Module(self.prefix + self.program.module, self.code, self.program.script, state="running")
        main.source, main.born = self.code.source(main.path), self.world.tick()
        frame = ScriptFrame(self, main, main.scope)
        self.world.on_absent_field = self._note_absent_field
        try:
            frame.run_module(main)
        finally:
            self.world.on_absent_field = None
        with self.world.importing(main), frame.entered():
            frame.doubt, done = Doubt.INPUT, 0
            while waiting := list(self.used)[done:]:
                done += len(waiting)
                for value in waiting:
                    if value.module.package is self.code:
                        self._follow_unseen_calls(frame, value)

    def _follow_unseen_calls(self, frame: "ScriptFrame", value: Class | Function) -> None:
        if isinstance(value, Function):
            calls: list[tuple[Function, list[Any]]] = [(value, [])]
        else:
            faults = override_faults(self.world, value, main=True)
            self.hits += (Hit(fault, fault.file, fault.line, True, value.name) for fault in faults)
            instance = Instance(value, self.world.clock, open=True)
            calls = [(method, [instance]) for method in _called_by_packages(value)]
        for function, arguments in calls:
            if not any(self.visits[function.node, doubt] for doubt in (Doubt.NONE, Doubt.INPUT)):
                with suppress(Raised):
                    frame.visit(function, arguments, {}, known=False)

    def note(self, fault: Fault, *, certain: bool = True) -> None:
        if self.doubt is not Doubt.UNKNOWN and self._is_of_the_packages(fault):
            frame, own = self.frames[-1], fault.user == self.code.name
            place = (fault.file, fault.line) if own else (frame.module.path, frame.line)
            self.hits.append(Hit(fault, *place, certain and self.doubt is Doubt.NONE))

    def _note_absent_field(self, fault: Fault) -> None:
        """Record a missing attribute as a possible fault only, since code that was not interpreted may have set it."""
        sources = (module.source for module in (*self.imported_in, self.frames[0].module))
        if not any(source and fault.name in source.effects.stored for source in sources):
            self.note(fault, certain=False)

    def _is_of_the_packages(self, fault: Fault) -> bool:
        """Return whether to report a fault: a change of packages could fix it, and it is not in an optional feature."""
        if fault.provider == self.code.name or (fault.code, fault.user) == ("import-raises", self.code.name):
            return False
        if fault.code == "bad-call" and not fault.probe and fault.provider != "protobuf":
            return False  # the package rejects a value, perhaps because of state that we cannot see
        optional = fault.provider is None or fault.needs_extra or fault.code == "version-gate"
        return self.doubt is Doubt.NONE or not optional


def _called_by_packages(kind: Class) -> Iterator[Function]:
    """Yield the methods of a class of the user's that may run without a call in the user's code."""
    own = [
        base for base in kind.lineage if type(base) is Class and base.module.package is kind.module.package
    ]
    for base in own:
        for name, stored in base.scope.items():
            method = unwrapped(stored.function if type(stored) is MethodDescriptor else stored)
            if type(method) is Function and (len(own) < len(kind.lineage) or name.startswith("__")):
                yield method


class ScriptFrame(Statements):
    """The interpreter's state for one module or function of the user's own code."""

    def __init__(
        self, run: ScriptRun, module: Module, scope: Scope, function: Function | None = None
    ) -> None:
        super().__init__(
            run.world, module, scope, closure=function.closure if function else (), function=function
        )
        self.script, self.loops = run, 0

    @contextmanager
    def entered(self) -> Iterator[None]:
        self.script.frames.append(self)
        try:
            yield
        finally:
            self.script.frames.pop()

    def doubt_of(self, undecided: Any) -> Doubt:
        """Return the doubt under an unknown condition: INPUT, or UNKNOWN if the condition checked what is installed."""
        consulted = self.world.causes[self.statement_cause :]
        return Doubt.UNKNOWN if any(cause.kind != "state" for cause in consulted) else Doubt.INPUT

    def run(self, block: Sequence[ast.stmt]) -> Jump | None:
        for node in block:
            if not self.loops:
                self.world.deadline = self.world.steps + MAX_STATEMENT_STEPS
            try:
                if jump := super().run([node]):
                    return jump
            except TooLong:
                if self.loops:
                    raise
                self._forget([node])
            except Raised as error:
                if any(catches(kinds, error) is not False for kinds in self.script.handlers):
                    raise
                self.may_raise(error, Doubt.NONE)
                if isinstance(node, ast.Raise) or error.is_a(SystemExit):
                    raise raised("SystemExit") from None
                self._forget([node])
        return None

    def may_raise(self, error: Raised, doubt: Doubt) -> None:
        if doubt is not Doubt.NONE:
            super().may_raise(error, doubt)
        if all(catches(kinds, error) is False for kinds in self.script.handlers):
            before, self.doubt = self.doubt, max(self.doubt, doubt)
            for fault in error.faults:
                self.script.note(fault)
            self.doubt = before

    def _guarded(self, body: Path, handlers: Sequence[Handler], otherwise: Path) -> Jump | None:
        def inside() -> Jump | None:
            first = len(self.script.handlers)
            self.script.handlers += (kinds for kinds, _ in handlers)
            try:
                return body()
            finally:
                del self.script.handlers[first:]

        return super()._guarded(inside, handlers, otherwise)

    def _swallowed_by(self, manager: Any) -> Any:
        """Return the exceptions that a context manager suppresses.

        In a script, only `contextlib.suppress` is assumed to suppress any.
        """
        return super()._swallowed_by(manager) if type(manager) is Partial else None

    def _loop(
        self, node: ast.For | ast.While, turns: Sequence[Path], doubt: Doubt, certain_turns: int | None = None
    ) -> Jump | None:
        self.loops += 1
        try:
            return super()._loop(node, turns, doubt, certain_turns)
        finally:
            self.loops -= 1

    def evaluate(self, node: ast.expr) -> Any:
        value = super().evaluate(node)
        if type(callee := value.callee if type(value) is Partial else value) in (Class, Function):
            self.script.used[callee] = None
        return value

    # The user's modules

    def import_module(self, name: str) -> Any:
        script = self.script
        name = script.prefix + name if name.partition(".")[0] in script.tops else name
        module = self.world.module(name)
        if module and module.state == "done" and script.imported_in.get(module, Doubt.NONE) > script.doubt:
            module.state = "new"  # interpret it again, because this import is more sure to run
            self.world.imported.pop(name, None)
        return super().import_module(name)

    def run_module(self, module: Module) -> None:
        if module.package is self.script.code:
            self.script.imported_in[module] = self.script.doubt
        super().run_module(module)

    def frame_for(self, module: Module) -> Statements:
        own = module.package is self.script.code
        return (
            ScriptFrame(self.script, module, module.scope)
            if own
            else Statements(self.world, module, module.scope)
        )

    def _run_top_level(self, block: Sequence[ast.stmt]) -> None:
        if self.module.name.endswith("__main__"):
            self.scope["__name__"] = "__main__"
        with self.entered():
            super()._run_top_level(block)

    # The user's functions

    def _decorated(self, value: Function | Class, decorators: list[Any]) -> Any:
        """Apply decorators. A package's decorator is assumed to call the function, unless the decorator is a compiler."""
        if all(type(getattr(decorator, "callee", decorator)) is Standard for decorator in decorators):
            return super()._decorated(value, decorators)
        if isinstance(value, Class) or any(
            "jit" in ast.unparse(node) for node in getattr(value.node, "decorator_list", ())
        ):
            return super()._decorated(value, decorators) if isinstance(value, Class) else UNKNOWN
        self.script.wrapped.add(value)
        return super()._decorated(value, [item for item in decorators if type(item) is Standard])

    def call(
        self, callee: Any, arguments: Sequence[Any], keywords: dict[str, Any], *, whole: bool = True
    ) -> Any:
        if type(callee) is Function and callee.module.package is self.script.code:
            known = whole and callee not in self.script.wrapped
            return self.visit(callee, arguments, keywords, known=known)
        launched = arguments[0] if arguments and self._is_launching() else None
        if type(launched) is Function and launched.module.package is self.script.code:
            return self.visit(launched, [], {}, known=False)
        return super().call(callee, arguments, keywords, whole=whole)

    def _is_launching(self) -> bool:
        """Return whether this is the script's last statement, where `Fire(main)` or `spawn(main)` runs its argument."""
        source = self.module.source
        if self.function or self.scope.get("__name__") != "__main__" or not source:
            return False
        last = source.statements[-1]
        last = last.body[-1] if isinstance(last, ast.If) else last
        return isinstance(last, ast.Expr) and self.line == last.lineno

    def visit(
        self, function: Function, arguments: Sequence[Any], keywords: dict[str, Any], *, known: bool
    ) -> Any:
        """Interpret a call of one of the user's functions, and return its result.

        If `known` is false, the real arguments may differ from those given, so every parameter but `self` is unknown.
        """
        script, source, node = self.script, function.module.source, function.node
        script.visits[node, script.doubt] += 1
        if script.visits[node, script.doubt] > _MAX_VISITS or len(script.frames) > _MAX_DEPTH or not source:
            return self._unfollowed(*arguments, *keywords.values())
        spec = node.args
        parameters = (*spec.posonlyargs, *spec.args, spec.vararg, *spec.kwonlyargs, spec.kwarg)
        variables: Scope = {parameter.arg: UNKNOWN for parameter in parameters if parameter}
        if known:
            variables |= self._parameters(function, arguments, keywords)
        else:
            receivers = [value for value in arguments[:1] if function.owner and type(value) is Instance]
            self.escape((*arguments[len(receivers) :], *keywords.values()))
            variables |= dict(zip([parameter.arg for parameter in spec.args], receivers, strict=False))
        frame = ScriptFrame(script, function.module, variables, function)
        lazy = not isinstance(node, ast.Lambda) and source.body(node).suspends
        result: Any = UNKNOWN
        with frame.entered(), frame.in_doubt(Doubt.INPUT) if lazy else nullcontext(), suppress(TooLong):
            result = frame.run_body()
        return result if known and not lazy and result is not INPUT else UNKNOWN

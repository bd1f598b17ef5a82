"""Interpret each kind of Python statement."""

import ast
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from envbuilder.verify.attributes import lineage_of
from envbuilder.verify.calls import MAX_CALL_STEPS, exception_kinds
from envbuilder.verify.containers import add_items, items_of, update_dict
from envbuilder.verify.effects import Effects, FunctionNode, assigned_names, statements_in
from envbuilder.verify.expressions import Expressions
from envbuilder.verify.faults import Raised, TooLong, builtin_kinds
from envbuilder.verify.frame import Jump, Path, decisive_cause
from envbuilder.verify.raising import catches, explain, may_catch
from envbuilder.verify.values import (
    INPUT,
    MISSING,
    UNKNOWN,
    Class,
    Decorated,
    Dict,
    Doubt,
    Extent,
    Function,
    Instance,
    List,
    Maybe,
    Module,
    Mutable,
    Partial,
    Scope,
    Set,
    Standard,
    opaque_of,
    unwrapped,
)

MAX_STATEMENT_STEPS = 200_000  # for one statement at the top of a module
_OWN_FOLDER = Standard("os.path.abspath()")
_IGNORED = (ast.Pass, ast.Global, ast.Nonlocal)


class Statements(Expressions):
    def run(self, block: Sequence[ast.stmt]) -> Jump | None:
        for node in block:
            self.line, self.statement_cause = node.lineno, len(self.world.causes)
            self.step()
            if method := _METHODS.get(type(node)):
                if jump := method(self, node):
                    return jump
            elif not isinstance(node, _IGNORED):
                self._forget([node])
        return None

    def _forget(self, block: Sequence[ast.stmt]) -> None:
        """Make unknown every variable that a block may set."""
        for name in sorted(assigned_names(block)):
            old = self.scope.get(name, MISSING)
            self.escape(unwrapped(old) if isinstance(unwrapped(old), Mutable) else None)
            unknown = INPUT if self.study and old is not UNKNOWN else UNKNOWN
            self.bind(name, Maybe(unknown) if old is MISSING or type(old) is Maybe else unknown)

    # Modules and functions

    def run_module(self, module: Module) -> None:
        world, source = self.world, module.source
        assert source is not None
        folder = module.name if module.is_folder else module.name.rpartition(".")[0]
        module.scope |= dict.fromkeys(sorted(source.effects.rebound), Maybe(UNKNOWN))
        module.scope |= dict.fromkeys(("__doc__", "__spec__", "__loader__"), UNKNOWN)
        module.scope |= {"__name__": module.name, "__package__": folder, "__file__": _OWN_FOLDER}
        if path := self.new(List, [_OWN_FOLDER]) if module.is_folder else None:
            module.scope["__path__"] = path
        world.patched |= source.effects.patched
        if any(changed == "sys.path" for _, changed in source.effects.import_state):
            world.extends_path.add(module.package.name)
        with world.importing(module):
            self.frame_for(module)._run_top_level(source.statements)
        module.open_path |= module.scope.get("__path__") is not path or (path is not None and len(path) > 1)
        for stored in module.scope.values():  # an empty container is there for other code to fill
            if isinstance(stored, Mutable) and not stored:
                stored.extent = Extent.OPEN

    def frame_for(self, module: Module) -> "Statements":
        return Statements(self.world, module, module.scope)

    def _run_top_level(self, block: Sequence[ast.stmt]) -> None:
        world, module = self.world, self.module
        futures = (node for node in block if isinstance(node, ast.ImportFrom) and node.module == "__future__")
        module.postpones_annotations = world.setting.python.minor >= 14 or any(
            alias.name == "annotations" for node in futures for alias in node.names
        )
        for node in block:
            world.deadline, self.first_cause = world.steps + MAX_STATEMENT_STEPS, len(world.causes)
            try:
                self.run([node])
                continue
            except TooLong:
                pass
            except Raised as error:
                if not error.faults:  # an exception with no fault is most likely a mistake of this analysis
                    module.may_fail = True
                else:
                    earlier = module.failure or error
                    module.failure = earlier.copy((*earlier.faults, *error.faults))
            module.open = True
            if module.failure and not world.goes_on:
                return
            self._forget([node])

    def run_function(self, function: Function, variables: Scope) -> Any:
        frame = Statements(
            self.world, function.module, variables, closure=function.closure, function=function, caller=self
        )
        return frame.run_body()

    def run_body(self) -> Any:
        """Interpret the body of this frame's function, and return its result."""
        function, source, world = self.function, self.module.source, self.world
        assert function is not None and source is not None
        self.line, since = function.node.lineno, world.doubtful_since
        try:
            if isinstance(function.node, ast.Lambda):
                return self.evaluate(function.node.body)
            for node in source.body(function.node).statements:
                if not self.caller:  # in a studied function, a `raise` is blamed only on its own statement
                    self.first_cause = len(world.causes)
                if self.run([node]):
                    break
                if self.may_have_returned is Doubt.UNKNOWN:  # the rest of the body may never run, so give up
                    raise TooLong
            else:
                self.returned.append(None)
        except Raised as error:
            if not self.may_have_returned or (self.may_have_returned is Doubt.INPUT and error.faults):
                raise
            self.may_raise(error, Doubt.UNKNOWN)
        finally:
            if not world.open_tries:
                world.doubtful_since = since
        return self.join(self.returned, self.may_have_returned or Doubt.UNKNOWN)

    def do_FunctionDef(self, node: FunctionNode) -> None:
        decorators = [self.evaluate(decorator) for decorator in node.decorator_list]
        function = self.make_function(node)
        spec = node.args
        for argument in (*spec.posonlyargs, *spec.args, spec.vararg, *spec.kwonlyargs, spec.kwarg):
            self._annotate(argument.annotation if argument else None)
        self._annotate(node.returns)
        if node.body and self.function:  # an inner function may change the variables around it at any time
            effects = Effects()
            effects.note_function(node)
            for name in sorted((effects.mutated | effects.rebound) & self.scope.keys()):
                self.escape(unwrapped(self.scope[name]))
                if name in effects.rebound:
                    self.bind(name, UNKNOWN)
        self.bind(node.name, self._decorated(function, decorators))

    do_AsyncFunctionDef = do_FunctionDef

    def _annotate(self, annotation: ast.expr | None) -> None:
        if not annotation or self.module.postpones_annotations or isinstance(annotation, ast.Constant):
            return
        if not isinstance(annotation, ast.Name) or annotation.id in self.module.skipped_names:
            self.evaluate(annotation)

    def _decorated(self, value: Function | Class, decorators: list[Any]) -> Any:
        """Apply decorators lazily, on the name's first use, since most decorated names are not used during an import."""
        if not decorators:
            return value
        if all(type(getattr(decorator, "callee", decorator)) is Standard for decorator in decorators):
            for decorator in reversed(decorators):
                value = self.call(decorator, [value], {})
            return value
        for decorator in decorators:  # `@registry.register` changes the registry
            self.escape(decorator)
        return Decorated(partial(self._apply_decorators, value, decorators), value)

    def _apply_decorators(self, value: Any, decorators: list[Any]) -> Any:
        with self.world.aside(MAX_CALL_STEPS), suppress(Raised, TooLong):
            frame = Statements(self.world, self.module, {})
            for decorator in reversed(decorators):
                value = frame.call(decorator, [value], {})
            return value
        return UNKNOWN

    def do_ClassDef(self, node: ast.ClassDef) -> None:
        decorators = [self.evaluate(decorator) for decorator in node.decorator_list]
        bases = [self.evaluate(base) for base in node.bases]
        keywords = {keyword.arg: self.evaluate(keyword.value) for keyword in node.keywords}
        kind = Class(node, self.module, self.world.clock)
        kind.lineage = lineage_of(kind, bases)
        inherited = (base.metaclass for base in kind.lineage[1:] if type(base) is Class and base.metaclass)
        kind.metaclass = keywords.get("metaclass") or next(inherited, None)
        outer, closure, journal, building = self.scope, self.closure, self.journal, self.building
        local = outer is not self.module.scope and not building
        self.scope, self.closure = kind.scope, (outer, *closure) if local else closure
        self.journal, self.building = None, kind
        try:
            self.run(node.body)
        finally:
            self.scope, self.closure, self.journal, self.building = outer, closure, journal, building
        self.bind(node.name, self._decorated(kind, decorators))

    def do_Return(self, node: ast.Return) -> Jump:
        self.returned.append(self.evaluate(node.value) if node.value else None)
        return Jump.RETURN

    # Assignments

    def do_Expr(self, node: ast.Expr) -> None:
        self.evaluate(node.value)

    def do_Assign(self, node: ast.Assign) -> None:
        value = self.evaluate(node.value)
        for target in node.targets:
            self.assign(target, value)

    def do_AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value:
            self.assign(node.target, self.evaluate(node.value))
        if self.building or not self.function:
            self._annotate(node.annotation)

    def do_AugAssign(self, node: ast.AugAssign) -> None:
        old, other = self.evaluate(node.target), self.evaluate(node.value)
        if (type(old), type(node.op)) in ((List, ast.Add), (Set, ast.BitOr)):
            add_items(self, old, *items_of(other))
        elif type(old) is Dict:
            update_dict(self, old, other)
        else:
            if isinstance(old, Mutable):
                self.escape(old)
            self.assign(node.target, self.operate(node.op, old, other))

    def do_Delete(self, node: ast.Delete) -> None:
        for target in node.targets:
            self.assign(target, MISSING)

    # Branches and loops

    def do_If(self, node: ast.If) -> Jump | None:
        first_cause = len(self.world.causes)
        if type(found := self.test(node.test)) is bool:
            causes = self.world.causes[first_cause:]
            if (
                causes
                and self.scope is self.module.scope
                and (cause := decisive_cause(causes)).kind != "state"
            ):
                skipped = assigned_names(node.orelse if found else node.body)
                self.module.skipped_names |= dict.fromkeys(sorted(skipped), cause)
            self.guard_depth += found
            try:
                return self.run(node.body if found else node.orelse)
            finally:
                self.guard_depth -= found
        return self.branch(self.doubt_of(found), partial(self.run, node.body), partial(self.run, node.orelse))

    def do_Match(self, node: ast.Match) -> Jump | None:
        subject = self.evaluate(node.subject)
        for pattern in (part for case in node.cases for part in ast.walk(case.pattern)):
            if name := getattr(pattern, "name", None) or getattr(pattern, "rest", None):
                self.bind(name, Maybe(opaque_of(subject)))
        paths = [partial(self.run, case.body) for case in node.cases]
        return self.branch(self.doubt_of(subject), *paths, lambda: None)

    def do_For(self, node: ast.For) -> Jump | None:
        source = self.evaluate(node.iter)
        items, extent = items_of(source)

        def turn(item: Any) -> Jump | None:
            self.assign(node.target, item)
            return self.run(node.body)

        if extent is Extent.OPEN:
            return self._loop(node, [partial(turn, opaque_of(source))], self.doubt_of(opaque_of(source)))
        return self._loop(
            node, [partial(turn, item) for item in items], Doubt.UNKNOWN if extent else Doubt.NONE
        )

    def do_While(self, node: ast.While) -> Jump | None:
        found = self.test(node.test)
        if found is False:
            return self.run(node.orelse)
        # If the loop is sure to start, interpret its first iteration exactly. One more pass represents all later
        # iterations.
        turn = partial(self.run, node.body)
        if found is True:
            return self._loop(node, [turn, turn], Doubt.NONE, certain_turns=1)
        return self._loop(node, [turn], self.doubt_of(found))

    do_AsyncFor = do_For

    def _loop(
        self, node: ast.For | ast.While, turns: Sequence[Path], doubt: Doubt, certain_turns: int | None = None
    ) -> Jump | None:
        """Interpret the iterations (`turns`) of a loop.

        Only the first `certain_turns` are sure to run, if that is given. From the first iteration that may not run, the
        variables that the loop sets are unknown.
        """
        outer, before, forgotten = self.may_have_left_loop, self.doubt, False
        self.may_have_left_loop = Doubt.NONE
        try:
            for at, turn in enumerate(turns):
                self.step()
                if at == certain_turns:
                    doubt = max(doubt, Doubt.UNKNOWN)
                if doubt := max(doubt, self.may_have_left_loop):
                    if not forgotten:
                        self._forget(node.body)
                    forgotten = True
                    if self.branch(doubt, partial(_one_turn, turn), lambda: None) is Jump.RETURN:
                        return Jump.RETURN
                    continue
                try:
                    jump = turn()
                except Raised as error:
                    if not self.may_have_left_loop:
                        raise
                    self.may_raise(error, self.may_have_left_loop)
                    continue
                if jump is Jump.RETURN and self.may_have_left_loop:
                    self.may_have_returned = max(self.may_have_returned, self.may_have_left_loop)
                elif jump in (Jump.RETURN, Jump.BREAK) and not self.may_have_left_loop:
                    return None if jump is Jump.BREAK else jump
            if (doubt := max(doubt, self.may_have_left_loop)) and not forgotten:
                self._forget(node.body)
        finally:
            self.may_have_left_loop = outer
            self.doubt = Doubt.UNKNOWN if self.may_have_returned is Doubt.UNKNOWN else before
        if doubt and any(isinstance(part, ast.Break) for part in statements_in(node.body, nested=False)):
            return self.branch(doubt, partial(self.run, node.orelse), lambda: None) if node.orelse else None
        return self.run(node.orelse)

    def do_Break(self, node: ast.Break) -> Jump:
        return Jump.BREAK

    def do_Continue(self, node: ast.Continue) -> Jump:
        return Jump.CONTINUE

    # Exceptions

    def do_Raise(self, node: ast.Raise) -> None:
        if not node.exc:
            raise self.handling.copy() if self.handling else Raised(None)
        value = self.evaluate(node.exc)
        if isinstance(value, Raised) and value is self.handling:
            raise value.copy()
        error = value if isinstance(value, Raised) else Raised(exception_kinds(value))
        if (
            not error.text
            and isinstance(node.exc, ast.Call)
            and node.exc.args
            and self.doubt is not Doubt.UNKNOWN
        ):
            error.text = self._known_words(node.exc.args[0])
        raise explain(self, error)

    def _known_words(self, message: ast.expr) -> str:
        """Return an exception's message, with … for the parts that are not known."""
        parts = message.values if isinstance(message, ast.JoinedStr) else [message]
        causes = len(self.world.causes)
        values = [self.evaluate_in_doubt(part, Doubt.UNKNOWN) for part in parts]
        del self.world.causes[causes:]
        return "".join(value if type(value) is str else "…" for value in values)

    def do_Assert(self, node: ast.Assert) -> None:
        if (found := self.test(node.test)) is False:
            text = self._known_words(node.msg) if node.msg else ""
            raise explain(self, Raised(builtin_kinds("AssertionError"), text=text))
        if found is not True:
            self.risk("AssertionError")

    def do_Try(self, node: ast.Try) -> Jump | None:
        try:
            jump = self._try(node) if node.handlers else self.run(node.body)
        except Raised:
            if jump := self.run(node.finalbody):
                return jump
            raise
        return self.run(node.finalbody) or jump

    def _try(self, node: ast.Try) -> Jump | None:
        handlers: list[Handler] = [
            (self._handled_kinds(handler), partial(self._handle, handler)) for handler in node.handlers
        ]
        return self._guarded(partial(self.run, node.body), handlers, partial(self.run, node.orelse))

    def _handled_kinds(self, handler: ast.ExceptHandler) -> Any:
        if not handler.type:
            return Standard("BaseException")
        with (
            self.world.aside(MAX_CALL_STEPS),
            suppress(Raised),
        ):  # Python evaluates it only after an exception
            return self.evaluate(handler.type)
        return UNKNOWN

    def _handle(self, handler: ast.ExceptHandler, error: Raised) -> Jump | None:
        outer, self.handling = self.handling, error
        try:
            if handler.name:
                self.bind(handler.name, error)
            return self.run(handler.body)
        finally:
            self.handling = outer

    def _guarded(self, body: Path, handlers: Sequence["Handler"], otherwise: Path) -> Jump | None:
        """Interpret a block whose exceptions may be handled: by `except` clauses, or by a context manager."""
        world, error, jump = self.world, None, None
        outer_risks, outer_journal, since = world.risks, self.journal, world.doubtful_since
        first_suspect, exits = len(world.suspects), (self.may_have_returned, self.may_have_left_loop)
        risks: set[str] = set()
        journal: Scope = {}
        world.risks, self.journal = risks, journal
        world.open_tries += 1
        try:
            jump = body()
        except Raised as raised:
            error = raised.with_traceback(None)
        finally:
            world.open_tries -= 1
            world.risks, self.journal = outer_risks, outer_journal
            if outer_journal is not None:
                outer_journal |= journal | outer_journal
        if not world.open_tries and exits == (self.may_have_returned, self.may_have_left_loop):
            world.doubtful_since = since
        world.suspects[first_suspect:] = [
            suspect
            for suspect in world.suspects[first_suspect:]
            if all(catches(kinds, suspect) is False for kinds, _ in handlers)
        ]
        if risks and not any(catches(kinds, Raised(None)) for kinds, _ in handlers):
            self.risk(*risks)

        def after_any_exception(handle: Callable[[Raised], Jump | None]) -> Jump | None:
            for name, old in journal.items():
                self.bind(
                    name, Maybe(unwrapped(self.scope.get(name, UNKNOWN))) if old is MISSING else UNKNOWN
                )
            return handle(Raised(None))

        seen: list[Path] = self._paths_of(error, handlers) if error else [lambda: jump or otherwise()]
        taken = next(
            (handle for kinds, handle in handlers if error and catches(kinds, error) is not False), None
        )
        others = [
            partial(after_any_exception, handle)
            for kinds, handle in handlers
            if may_catch(kinds, risks) and (handle is not taken or journal)
        ]
        if len(seen) == 1 and not others:
            return seen[0]()
        return self.branch(Doubt.UNKNOWN, *seen, *others, first_leads=True)

    def _paths_of(self, error: Raised, handlers: Sequence["Handler"]) -> list[Path]:
        """Return the ways in which execution may continue after `error` is raised inside a `try` or `with` block.

        There is one path for each handler that may catch the error. Unless some handler is sure to catch the error,
        there is also a path on which the error leaves the block uncaught.
        """
        paths: list[Path] = []
        for kinds, handle in handlers:
            if (caught := catches(kinds, error)) is not False:
                paths.append(partial(handle, error))
            if caught:
                return paths

        def propagate() -> None:
            raise error

        return [propagate, *paths]

    def do_With(self, node: ast.With) -> Jump | None:
        handlers: list[Handler] = []
        for item in node.items:
            manager = self.evaluate(item.context_expr)
            if (swallowed := self._swallowed_by(manager)) is not None:
                handlers.append((swallowed, lambda error: None))
            self.escape(manager)
            if item.optional_vars:
                self.assign(item.optional_vars, opaque_of(manager))
        body = partial(self.run, node.body)
        return self._guarded(body, handlers, lambda: None) if handlers else body()

    do_AsyncWith = do_With

    def _swallowed_by(self, manager: Any) -> Any:
        """Return the exceptions that a context manager suppresses: None if none, UNKNOWN if it may suppress any."""
        if type(manager) is Partial and manager.callee == Standard("contextlib.suppress"):
            groups = (kind if type(kind) is tuple else (kind,) for kind in manager.arguments)
            return tuple(kind for group in groups for kind in group)
        if (type(manager) is Standard and manager.path.endswith("()")) or manager is INPUT:
            return None
        leave = self.attribute(manager, "__exit__") if type(manager) is Instance else None
        function = leave.callee if type(leave) is Partial else None
        if (
            type(function) is not Function
            or isinstance(function.node, ast.Lambda)
            or not function.module.source
        ):
            return UNKNOWN
        nodes = statements_in(function.module.source.body(function.node).statements, nested=False)
        results = [node.value for node in nodes if isinstance(node, ast.Return) and node.value]
        return (
            None if all(isinstance(value, ast.Constant) and not value.value for value in results) else UNKNOWN
        )


Handler = tuple[Any, Callable[[Raised], Jump | None]]  # the classes that it catches, and what it then does


def _one_turn(turn: Path) -> Jump | None:
    return Jump.RETURN if turn() is Jump.RETURN else None


_METHODS: dict[type, Callable[[Statements, Any], Jump | None]] = {
    getattr(ast, name.removeprefix("do_")): getattr(Statements, name)
    for name in dir(Statements)
    if name.startswith("do_")
}

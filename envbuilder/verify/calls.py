"""Simulate calls: check the arguments, and interpret the called function's body if the call is sure to happen."""

import ast
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from envbuilder.verify import quirks
from envbuilder.verify.attributes import Attributes, class_binding, is_ordinary
from envbuilder.verify.containers import call_method, items_of, pairs_of
from envbuilder.verify.effects import dotted_name
from envbuilder.verify.faults import Raised, TooLong, builtin_kinds, raised
from envbuilder.verify.signatures import Misfit, field_misfit, misfit
from envbuilder.verify.standard import call_standard, open_paths, unknown_standard_call
from envbuilder.verify.values import (
    INPUT,
    MISSING,
    SCALARS,
    UNKNOWN,
    Class,
    Dict,
    Doubt,
    Extent,
    Function,
    Instance,
    List,
    Maybe,
    Method,
    Module,
    Namespace,
    Partial,
    Scope,
    Standard,
    depends_on_input,
    is_plain,
    opaque_of,
)
from envbuilder.wheels.code import YOUR_CODE

MAX_CALL_DEPTH = 16
MAX_CALL_STEPS = 5000  # statements and loop iterations; a nested call gets half of the remaining steps
MAX_IDLE_STEPS = 1000  # the steps that one module may spend in a function that never checks what is installed


def exception_kinds(kind: Any) -> frozenset[object] | None:
    """Return an exception class and its bases, or None if they are not all known."""
    if type(kind) is Standard:
        return builtin_kinds(kind.path)
    if type(kind) is not Class:
        return None
    kinds: set[object] = set()
    for base in kind.lineage:
        if (found := {base} if type(base) is Class else exception_kinds(base)) is None:
            return None
        kinds |= found
    return frozenset(kinds) if "BaseException" in kinds else None


class Calls(Attributes):
    def call(
        self, callee: Any, arguments: Sequence[Any], keywords: dict[str, Any], *, whole: bool = True
    ) -> Any:
        kind = type(callee)
        if kind is Function:
            return self._call_function(callee, arguments, keywords, whole)
        if kind is Partial:
            merged = (callee.keywords or {}) | keywords
            return self.call(callee.callee, [*callee.arguments, *arguments], merged, whole=whole)
        if kind is Class:
            return self._construct(callee, arguments, keywords, whole)
        if kind is Standard:
            if callee.path == "contextlib.manager":
                return self._enter_generator(arguments, keywords, whole)
            if whole:
                return call_standard(self, callee.path, arguments, keywords)
            return unknown_standard_call(self, callee.path, (*arguments, *keywords.values()))
        if kind is Method and whole:
            if type(callee.value) is Namespace:
                return self._call_namespace_method(callee.value.module, callee.name, arguments, keywords)
            return call_method(self, callee.value, callee.name, arguments, keywords)
        if kind is Instance and type(method := self.attribute(callee, "__call__")) is Partial:
            return self.call(method, arguments, keywords, whole=whole)
        return self._unfollowed(callee, *arguments, *keywords.values())

    def _unfollowed(self, *given: Any) -> Any:
        """Return an unknown result for a call whose body is not interpreted.

        The call may raise any exception, and may change any of the `given` values, so both are recorded.
        """
        self.risk()
        running = self.world.running[-1]
        for value in given:
            self.escape(value)
            if type(value) is Module and value.package is self.module.package:
                self.escape(Namespace(value))
            elif type(value) is str and value == running.name:  # as in `populate(__name__)`
                self.escape(Namespace(running))
        return INPUT if any(map(depends_on_input, given)) else UNKNOWN

    def _call_function(
        self, function: Function, arguments: Sequence[Any], keywords: dict[str, Any], whole: bool
    ) -> Any:
        given = (*arguments, *keywords.values())
        if (answer := quirks.answer_call(self, function, arguments, keywords)) is not MISSING:
            return answer
        if wrong := misfit(function.node.args, len(arguments), keywords, whole=whole):
            if not _is_abstract(function):
                self._refuse_call(function.module, function.label, wrong, len(arguments), keywords)
            return self._unfollowed(*given)
        if function.module.package is not self.module.package:
            self.world.sound_calls.add((self.module.path, self.line))
        if self.doubt is not Doubt.UNKNOWN:
            if self.study and any(map(depends_on_input, given)):
                self.study(function, arguments[0] if arguments else None, self.doubt)
            elif whole and self.depth < MAX_CALL_DEPTH and not _suspends(function):
                if (result := self._follow(function, arguments, keywords)) is not MISSING:
                    return result
        self._note_import_effects(function)
        return self._unfollowed(*given)

    def _follow(self, function: Function, arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
        """Interpret a function's body and return its result, or MISSING if that takes more steps than are allowed."""
        world = self.world
        constant = all(type(value) in SCALARS for value in (*arguments, *keywords.values()))
        key = (function, repr(arguments), repr(keywords)) if constant and not function.closure else None
        if known := world.remembered.get(key):
            result, risks, causes = known
            world.causes += causes
            if risks:
                self.risk(*risks)
            return result
        spender, first_step = (self.module, function.node), world.steps
        if world.idle_steps[spender] > MAX_IDLE_STEPS and function.name != "__getattr__":
            return MISSING
        deadline, outer, writes, first_cause = world.deadline, world.risks, world.writes, len(world.causes)
        world.deadline, world.risks = world.steps + min((deadline - world.steps) // 2, MAX_CALL_STEPS), set()
        try:
            result = self.run_function(function, self._parameters(function, arguments, keywords))
        except TooLong:
            return MISSING
        finally:
            risks, world.risks, world.deadline = world.risks, outer, deadline
            outer |= risks
            if not self.function and all(cause.kind == "state" for cause in world.causes[first_cause:]):
                world.idle_steps[spender] += world.steps - first_step
        lasting = result is UNKNOWN or (type(result) in (*SCALARS, tuple) and is_plain(result))
        if key and lasting and writes == world.writes and function.module.state == "done":
            world.remembered[key] = result, risks, world.causes[first_cause:][-4:]
        return result

    def _parameters(self, function: Function, arguments: Sequence[Any], keywords: dict[str, Any]) -> Scope:
        spec = function.node.args
        names = [argument.arg for argument in (*spec.posonlyargs, *spec.args)]
        named = {argument.arg for argument in (*spec.args, *spec.kwonlyargs)}
        variables = function.defaults | dict(zip(names, arguments, strict=False))
        variables |= {name: value for name, value in keywords.items() if name in named}
        if spec.vararg:
            variables[spec.vararg.arg] = tuple(arguments[len(names) :])
        if spec.kwarg:
            variables[spec.kwarg.arg] = self.new(
                Dict, (pair for pair in keywords.items() if pair[0] not in named)
            )
        return variables

    def _note_import_effects(self, function: Function) -> None:
        """Record any change to sys.modules or sys.meta_path in the body of a function that is not interpreted."""
        source, node = function.module.source, function.node
        for line, changed in source.effects.import_state if source and not self.study else ():
            if changed != "sys.path" and node.lineno <= line <= (node.end_lineno or 0):
                open_paths(self)

    def _refuse_call(
        self, module: Module, label: str, wrong: Misfit, positional: int, keywords: dict[str, Any]
    ) -> None:
        """Raise the TypeError for a call into another package whose arguments do not fit.

        A bad call within one package is ignored, because it is more likely a mistake of this analysis.
        """
        package, label = module.package, label.removesuffix(".__init__")
        if package is self.module.package and not self.is_wrapper:
            return
        first, _, rest = label.partition(".")
        given = ", ".join([*["0"] * positional, *(f"{keyword}=0" for keyword in keywords)])
        callee = label if rest or not positional or first.islower() else f"{label}.__init__"
        probe = (
            f"import inspect; from {module.name} import {first}; inspect.signature({callee}).bind({given})"
        )
        detail = f"calls {label}() {wrong.how}, which {package} {wrong.verb}"
        fault = self.fault("bad-call", package.name, wrong.name or label, detail, probe)
        if fault.user != package.name:
            raise raised("TypeError", replace(fault, defined_in=module.path))

    def _construct(self, kind: Class, arguments: Sequence[Any], keywords: dict[str, Any], whole: bool) -> Any:
        given = (*arguments, *keywords.values())
        if (answer := quirks.answer_construction(self, kind, arguments, keywords)) is not MISSING:
            return answer
        if (kinds := exception_kinds(kind)) is not None:
            return Raised(kinds, text=arguments[0] if arguments and type(arguments[0]) is str else "")
        known = [base for base in kind.lineage if type(base) is Class]
        if any("__new__" in base.scope or _takes_over_calls(base.metaclass) for base in known):
            return self._unfollowed(*given)
        default = INPUT if self.study and any(map(depends_on_input, given)) else UNKNOWN
        instance = Instance(
            kind, self.world.clock, open=default is INPUT or not is_ordinary(kind), default=default
        )
        if kind.fields is not None and "__init__" not in kind.scope:
            if wrong := field_misfit(kind.fields, keywords):
                # For a user's subclass, blame the package's dataclass: that base class is what lacks the field.
                lost = (base for base in known if base.module.package.name != YOUR_CODE and base.fields)
                owner = next(lost, kind)
                self._refuse_call(owner.module, owner.name, wrong, 0, keywords)
            self.world.sound_calls.add((self.module.path, self.line))
            self._start_dataclass(instance, arguments, keywords, whole)
        elif (stored := class_binding(kind, "__init__")) is not MISSING:
            self.call(self.read(stored), [instance, *arguments], keywords, whole=whole)
        return instance

    def _start_dataclass(
        self, instance: Instance, arguments: Sequence[Any], keywords: dict[str, Any], whole: bool
    ) -> None:
        """Set the fields of a new dataclass instance.

        Only the fields passed by keyword get known values, because a default may be computed by `field()`.
        """
        self.escape(tuple(arguments))
        unnamed = [name for name in instance.kind.fields or () if name not in keywords]
        instance.scope |= dict.fromkeys(unnamed, instance.default) | keywords
        if class_binding(instance.kind, "__post_init__") is not MISSING:
            self._unfollowed(instance, *keywords.values())

    def _enter_generator(self, arguments: Sequence[Any], keywords: dict[str, Any], whole: bool) -> Any:
        """Model a call of a @contextmanager function. Return UNKNOWN if the manager may suppress an exception."""
        function = arguments[0]
        self._call_function(function, arguments[1:], keywords, whole)
        body = function.module.source.body(function.node).statements if _suspends(function) else []
        nodes = (node for statement in body for node in ast.walk(statement))
        swallows = not body or any(isinstance(node, ast.ExceptHandler | ast.With) for node in nodes)
        return UNKNOWN if swallows else Standard("contextlib.nullcontext()")

    def _call_namespace_method(
        self, module: Module, name: str, arguments: Sequence[Any], keywords: dict[str, Any]
    ) -> Any:
        if name in ("keys", "copy", "items", "values"):
            names, extent = items_of(self.call(Standard("dir"), [module], {}))
            items = names if name == "keys" else [(key, UNKNOWN) for key in names]
            return self.new(List, items, extent) if name in ("keys", "items") else UNKNOWN
        if name == "update":
            for other in (*arguments, self.new(Dict, keywords)):
                pairs, extent = pairs_of(other)
                for key, value in [*pairs, *([(UNKNOWN, UNKNOWN)] if extent is Extent.OPEN else [])]:
                    doubtful = (
                        extent and type(key) is str and (type(value) is Maybe or type(other) is not Dict)
                    )
                    self.set_attribute(
                        module,
                        key,
                        self.join([module.scope.get(str(key), MISSING), value]) if doubtful else value,
                    )
        elif name in ("setdefault", "pop") and arguments:
            self.set_attribute(module, arguments[0], Maybe(UNKNOWN))
        elif name != "get":
            self.escape(Namespace(module))
        return opaque_of(*arguments)


def _is_abstract(function: Function) -> bool:
    """Return whether a method only raises NotImplementedError, so that a subclass's method runs in its place."""
    source, node = function.module.source, function.node
    if not (function.owner and source) or isinstance(node, ast.Lambda):
        return False
    body = [
        part
        for part in source.body(node).statements
        if not isinstance(getattr(part, "value", None), ast.Constant)
    ]
    error = body[0].exc if len(body) == 1 and isinstance(body[0], ast.Raise) else None
    return error is not None and dotted_name(getattr(error, "func", error)) == "NotImplementedError"


def _suspends(function: Function) -> bool:
    source, node = function.module.source, function.node
    return not isinstance(node, ast.Lambda) and (source is None or source.body(node).suspends)


def _takes_over_calls(metaclass: Any) -> bool:
    """Return whether a metaclass may define `__call__`, so that calling the class may not run `__init__`."""
    if type(metaclass) is Class:
        return any(type(base) is Class and "__call__" in base.scope for base in metaclass.lineage)
    return metaclass not in (None, Standard("abc.ABCMeta"))

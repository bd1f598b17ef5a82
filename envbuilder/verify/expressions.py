"""Evaluate each kind of Python expression."""

import ast
import builtins
import operator
from collections.abc import Callable, Sequence
from typing import Any

from packaging.version import InvalidVersion, Version

from envbuilder.verify.calls import Calls
from envbuilder.verify.containers import (
    add_items,
    compute,
    contains,
    get_item,
    is_known_object,
    is_wide_format,
    items_of,
    set_item,
    truth,
    update_dict,
)
from envbuilder.verify.faults import Consulted, Fault, Raised, raised
from envbuilder.verify.standard import as_data, get_standard_item, set_standard_item, standard_contains
from envbuilder.verify.values import (
    INPUT,
    MAX_LENGTH,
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
    Module,
    Mutable,
    Namespace,
    Opaque,
    Set,
    Standard,
    VersionText,
    is_plain,
    opaque_of,
    unwrapped,
)

_BUILTINS = {
    name: Standard(name) for name in dir(builtins) if not name.startswith("__") or name == "__import__"
}
# These built-in names exist only on some Python versions or systems, so the running Python may lack them.
_OTHER_BUILTINS = (
    "ExceptionGroup",
    "BaseExceptionGroup",
    "aiter",
    "anext",
    "EncodingWarning",
    "WindowsError",
    "__builtins__",
    "__debug__",
    "__cached__",
    "__annotations__",
)
_COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}  # fmt: skip
_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mod: operator.mod, ast.BitOr: operator.or_,
    ast.BitAnd: operator.and_, ast.Mult: operator.mul, ast.FloorDiv: operator.floordiv,
}  # fmt: skip


class Expressions(Calls):
    def doubt_of(self, undecided: Any) -> Doubt:
        """Return the `Doubt` for the code under a condition, given the condition's unknown value."""
        return Doubt.INPUT if undecided is INPUT else Doubt.UNKNOWN

    def evaluate(self, node: ast.expr) -> Any:
        method = _METHODS.get(type(node))
        return method(self, node) if method else self._evaluate_parts(node)

    def _evaluate_parts(self, node: ast.expr) -> Any:
        parts = [self.evaluate(part) for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr)]
        return opaque_of(*parts)

    def evaluate_in_doubt(self, node: ast.expr, doubt: Doubt) -> Any:
        """Return the value of an expression that may not be evaluated at all."""
        with self.in_doubt(doubt):
            return self.evaluate(node)
        return UNKNOWN

    def on_Constant(self, node: ast.Constant) -> Any:
        return UNKNOWN if type(node.value) is complex else node.value

    def on_Name(self, node: ast.Name) -> Any:
        name, module = node.id, self.module
        stored = self.scope.get(name, MISSING)
        if stored is MISSING and self.closure:
            stored = next((scope[name] for scope in self.closure if name in scope), MISSING)
        if stored is MISSING:
            stored = module.scope.get(name, MISSING)
            if self.function and isinstance(unwrapped(stored), Mutable | Instance):
                self.world.causes.append(Consulted("state"))
        if stored is MISSING:
            return self._builtin(name)
        if type(stored) is Maybe and (
            name in _BUILTINS or (self.scope is not module.scope and name in module.scope)
        ):
            return (
                self.read(stored) if module.scope.get(name) is stored and name not in _BUILTINS else UNKNOWN
            )
        return self.read(stored)

    def _builtin(self, name: str) -> Any:
        module = self.module
        if name in _BUILTINS and name not in _OTHER_BUILTINS:
            return _BUILTINS[name]
        unseen = module.open or module.star_sources or (module.source and module.source.effects.adds_globals)
        if not (unseen or name in _OTHER_BUILTINS or name in self.world.patched):
            if cause := module.skipped_names.get(name):
                raise raised("NameError", self._skipped_name(name, cause))
            # Code may use `try` to test for a name that only some builds define.
            if self.world.open_tries and not self.function:
                raise raised("NameError")
        elif not (name in _OTHER_BUILTINS or name in self.world.patched) and (
            fault := self._not_starred(name)
        ):
            raise raised("NameError", fault)
        self.risk("NameError")
        return UNKNOWN

    def _not_starred(self, name: str) -> Fault | None:
        """Return the fault for a name that only a star import from another package could have defined, and did not."""
        module, sources = self.module, self.module.star_sources
        if self.function or module.open or (module.source and module.source.effects.adds_globals):
            return None
        foreign = [source for source in sources if source.package is not module.package]
        if not foreign or any(name in item.scope or self.may_have_unseen(item, name) for item in sources):
            return None
        source = foreign[-1]
        detail = f"expects {name} from `from {source.name} import *`, which {source.package} does not have"
        return self.fault(
            "missing-name", source.package.name, name, detail, f"from {source.name} import {name}"
        )

    def _skipped_name(self, name: str, cause: Consulted) -> Fault:
        if cause.kind == "version" and (provider := self.world.packages.get(cause.name)):
            return self.fault(
                "missing-name",
                provider.name,
                name,
                f"uses {name}, which it does not define when {provider} is installed",
            )
        detail = f"uses {name}, which it defines only if {cause.name} is installed"
        return self.fault("missing-module", None, cause.name, detail)

    def on_Attribute(self, node: ast.Attribute) -> Any:
        if node.attr == "get" and isinstance(node.value, ast.Attribute) and node.value.attr == "f_globals":
            self.evaluate(node.value.value)
            return UNKNOWN  # reading one of the caller's globals, as a warning does, adds no name to them
        owner = self.evaluate(node.value)
        line, self.line = self.line, node.lineno
        try:
            return self.required_attribute(owner, node.attr)
        finally:
            self.line = line

    def on_Call(self, node: ast.Call) -> Any:
        callee = self.evaluate(node.func)
        arguments: list[Any] = []
        keywords: dict[str, Any] = {}
        whole = True
        for argument in node.args:
            starred = isinstance(argument, ast.Starred)
            value = self.evaluate(argument.value if isinstance(argument, ast.Starred) else argument)
            items, extent = items_of(value) if starred else ([value], Extent.EXACT)
            whole = whole and not extent
            if whole:
                arguments += items
            else:  # the positions of the rest are not known
                self.escape(value)
        for keyword in node.keywords:
            value = self.evaluate(keyword.value)
            if keyword.arg:
                keywords[keyword.arg] = value
            elif type(value) is Dict and not value.extent and all(type(key) is str for key in value):
                keywords |= value
            else:
                whole = False
                self.escape(value)
        line, self.line = self.line, node.lineno
        try:
            result = self.call(callee, arguments, keywords, whole=whole)
        finally:
            self.line = line
        return INPUT if result is UNKNOWN and not whole and self.study else result

    def on_Subscript(self, node: ast.Subscript) -> Any:
        container, key = as_data(self, self.evaluate(node.value)), self.evaluate(node.slice)
        kind = type(container)
        if kind is Standard:
            return get_standard_item(self, container, key)
        if kind is Class and not container.metaclass and "__class_getitem__" not in container.scope:
            return container if all(type(base) is Class for base in container.lineage) else UNKNOWN
        if kind is Namespace and type(key) is str and key in container.module.scope:
            return self.read(container.module.scope[key], "KeyError")
        return get_item(self, container, key)

    def on_Slice(self, node: ast.Slice) -> Any:
        bounds = [self.evaluate(part) if part else None for part in (node.lower, node.upper, node.step)]
        return (
            slice(*bounds)
            if all(type(bound) in (int, type(None)) for bound in bounds)
            else opaque_of(*bounds)
        )

    def _fill(self, container: List | Set, nodes: Sequence[ast.expr]) -> Any:
        if not any(isinstance(node, ast.Starred) for node in nodes):
            add_items(self, container, [self.evaluate(node) for node in nodes], Extent.EXACT)
            return container
        for node in nodes:
            if isinstance(node, ast.Starred):
                add_items(self, container, *items_of(self.evaluate(node.value)))
            else:
                add_items(self, container, [self.evaluate(node)], Extent.EXACT)
        return container

    def on_List(self, node: ast.List) -> Any:
        return self._fill(self.new(List), node.elts)

    def on_Set(self, node: ast.Set) -> Any:
        return self._fill(self.new(Set), node.elts)

    def on_Tuple(self, node: ast.Tuple) -> Any:
        if not any(isinstance(part, ast.Starred) for part in node.elts):
            return tuple([self.evaluate(part) for part in node.elts])
        items = self._fill(self.new(List), node.elts)
        return items if items.extent else tuple(items)

    def on_Dict(self, node: ast.Dict) -> Any:
        pairs = [
            (key and self.evaluate(key), self.evaluate(value))
            for key, value in zip(node.keys, node.values, strict=True)
        ]
        made = self.new(Dict)
        for written, (key, value) in zip(node.keys, pairs, strict=True):
            if written:
                set_item(self, made, key, value)
            else:
                update_dict(self, made, value)
        return made

    def on_JoinedStr(self, node: ast.JoinedStr) -> Any:
        parts = [self.evaluate(part) for part in node.values]
        known = all(type(part) is str for part in parts) and sum(map(len, parts)) <= MAX_LENGTH
        return "".join(parts) if known else opaque_of(*parts)

    def on_FormattedValue(self, node: ast.FormattedValue) -> Any:
        value = self.evaluate(node.value)
        if type(value) not in SCALARS or node.format_spec or node.conversion not in (-1, ord("r"), ord("s")):
            return opaque_of(value)
        return repr(value) if node.conversion == ord("r") else str(value)

    def on_Lambda(self, node: ast.Lambda) -> Any:
        return self.make_function(node)

    def make_function(self, node: ast.Lambda | ast.FunctionDef | ast.AsyncFunctionDef) -> Function:
        spec = node.args
        positional = [*spec.posonlyargs, *spec.args]
        pairs = [
            *zip(positional[len(positional) - len(spec.defaults) :], spec.defaults, strict=True),
            *zip(spec.kwonlyargs, spec.kw_defaults, strict=True),
        ]
        defaults = {argument.arg: self.evaluate(default) for argument, default in pairs if default}
        self.escape(tuple(value for value in defaults.values() if isinstance(value, Mutable)))
        local = self.scope is not self.module.scope and not self.building
        return Function(
            node, self.module, (self.scope, *self.closure) if local else self.closure, defaults, self.building
        )

    def on_NamedExpr(self, node: ast.NamedExpr) -> Any:
        value = self.evaluate(node.value)
        self.bind(node.target.id, value if self.doubt is Doubt.NONE else opaque_of(value))
        return value

    def on_IfExp(self, node: ast.IfExp) -> Any:
        test = truth(self.evaluate(node.test))
        if type(test) is bool:
            return self.evaluate(node.body if test else node.orelse)
        options = [self.evaluate_in_doubt(part, self.doubt_of(test)) for part in (node.body, node.orelse)]
        return self.join(options, self.doubt_of(test))

    def on_BoolOp(self, node: ast.BoolOp) -> Any:
        decisive = isinstance(node.op, ast.Or)
        undecided: list[Opaque] = []
        for part in node.values:
            doubt = self.doubt_of(opaque_of(*undecided)) if undecided else None
            value = self.evaluate(part) if doubt is None else self.evaluate_in_doubt(part, doubt)
            found = truth(value)
            if found is decisive or part is node.values[-1]:
                break
            if type(found) is Opaque:
                undecided.append(found)
                self.escape(value if isinstance(value, Mutable) else None)
        if not undecided:
            return value
        if type(value) is bool and value is decisive and self.testing is node:
            return value  # `unknown and False` is false, whichever false value it is
        self.escape(value if isinstance(value, Mutable) else None)
        return opaque_of(*undecided, value if type(value) is Opaque else None)

    testing: ast.expr | None = None  # the expression being evaluated as a condition: only its truth matters

    def test(self, node: ast.expr) -> bool | Opaque:
        """Return whether a condition is true, or an `Opaque` value if that is not known."""
        self.testing = node
        return truth(self.evaluate(node))

    def on_UnaryOp(self, node: ast.UnaryOp) -> Any:
        if isinstance(node.op, ast.Not):
            found = self.test(node.operand)
            return not found if type(found) is bool else found
        value = self.evaluate(node.operand)
        return -value if isinstance(node.op, ast.USub) and type(value) in (int, float) else opaque_of(value)

    def on_BinOp(self, node: ast.BinOp) -> Any:
        return self.operate(node.op, self.evaluate(node.left), self.evaluate(node.right))

    def operate(self, op: ast.operator, left: Any, right: Any) -> Any:
        kind = type(op)
        if kind is ast.Add and (List in (type(left), type(right)) or type(left) is type(right) is tuple):
            made = self.new(List)
            for side in (left, right):
                add_items(self, made, *items_of(side))
            return tuple(made) if type(left) is tuple and not made.extent else made
        numbers = type(left) in (int, bool) and type(right) in (int, bool)
        too_large = (kind is ast.Mult and not numbers) or (
            kind is ast.Mod and type(left) is str and is_wide_format(left)
        )
        if (
            kind in _OPERATORS
            and not too_large
            and type(left) is not bytes
            and is_plain(left)
            and is_plain(right)
        ):
            return compute(self, _OPERATORS[kind], (left, right), {})
        self.escape(tuple(side for side in (left, right) if type(side) is Dict))
        self.risk("TypeError")
        return opaque_of(left, right)

    def on_Compare(self, node: ast.Compare) -> Any:
        left = as_data(self, self.evaluate(node.left))
        undecided: list[Any] = []
        for op, part in zip(node.ops, node.comparators, strict=True):
            right = as_data(
                self, self.evaluate_in_doubt(part, Doubt.UNKNOWN) if undecided else self.evaluate(part)
            )
            if (found := self._compare(op, left, right)) is False:
                return False
            undecided += [found] if found is not True else []
            left = right
        return opaque_of(*undecided) if undecided else True

    def _compare(self, op: ast.cmpop, left: Any, right: Any) -> bool | Opaque:
        if isinstance(op, ast.In | ast.NotIn):
            found = standard_contains(self, right, left) if type(right) is Standard else contains(right, left)
        elif isinstance(op, ast.Is | ast.IsNot):
            found = _is_identical(left, right)
        else:
            if VersionText in (type(left), type(right)):
                left, right = _as_versions(left, right)
            if not (is_plain(left) and is_plain(right)):
                return opaque_of(left, right)
            return truth(compute(self, _COMPARISONS[type(op)], (left, right), {}))
        return not found if type(found) is bool and isinstance(op, ast.NotIn | ast.IsNot) else found

    # Comprehensions

    def on_ListComp(self, node: ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp) -> Any:
        source = self.evaluate(node.generators[0].iter)
        made = self.new({ast.SetComp: Set, ast.DictComp: Dict}.get(type(node), List))  # type: ignore[arg-type]
        outer, closure, journal, building = self.scope, self.closure, self.journal, self.building
        local = outer is not self.module.scope and not building
        self.scope, self.closure = {}, (outer, *closure) if local else closure
        self.journal = self.building = None
        try:
            if isinstance(node, ast.GeneratorExp):
                self._generate(node, source, made)
            else:
                self._comprehend(node, 0, source, made)
        finally:
            self.scope, self.closure, self.journal, self.building = outer, closure, journal, building
        return source if type(source) is Opaque else made

    on_SetComp = on_DictComp = on_GeneratorExp = on_ListComp

    def _generate(self, node: ast.GeneratorExp, source: Any, made: List) -> None:
        """Evaluate a generator expression immediately, as if it were a list.

        An exception is recorded as possible and is not raised, because the program may never request that item.
        """
        try:
            self._comprehend(node, 0, source, made)
        except Raised:
            self.risk()
            self.escape(made)

    def _comprehend(self, node: Any, level: int, source: Any, made: Any) -> None:
        generator: ast.comprehension = node.generators[level]
        items, extent = items_of(source)
        if extent is Extent.OPEN:
            items = [opaque_of(source)]
            self.escape(made)
        for item in items:
            self.step()
            self.assign(generator.target, item)
            if extent:
                with self.in_doubt(self.doubt_of(item)):
                    self._filter(node, level, generator.ifs, made)
            else:
                self._filter(node, level, generator.ifs, made)

    def _filter(self, node: Any, level: int, tests: Sequence[ast.expr], made: Any) -> None:
        if tests:
            if (found := self.test(tests[0])) is True:
                self._filter(node, level, tests[1:], made)
            elif found is not False:
                with self.in_doubt(self.doubt_of(found)):
                    self._filter(node, level, tests[1:], made)
        elif level + 1 < len(node.generators):
            self._comprehend(node, level + 1, self.evaluate(node.generators[level + 1].iter), made)
        elif type(made) is Dict:
            set_item(self, made, self.evaluate(node.key), self.evaluate(node.value))
        else:
            add_items(self, made, [self.evaluate(node.elt)], Extent.EXACT)

    # Targets

    def assign(self, target: ast.expr, value: Any) -> None:
        """Do `target = value`, or `del target` for MISSING."""
        if isinstance(target, ast.Name):
            self.bind(target.id, value)
        elif isinstance(target, ast.Attribute):
            self.set_attribute(self.evaluate(target.value), target.attr, value)
        elif isinstance(target, ast.Subscript):
            container, key = self.evaluate(target.value), self.evaluate(target.slice)
            if type(container) is Standard:
                set_standard_item(self, container, key, value)
            elif type(container) is Namespace:
                self.set_attribute(container.module, key, value)
            else:
                set_item(self, container, key, value)
        elif isinstance(target, ast.Tuple | ast.List):
            self._unpack(target.elts, value)
        elif isinstance(target, ast.Starred):
            self.assign(target.value, value)

    def _unpack(self, targets: Sequence[ast.expr], value: Any) -> None:
        items, extent = items_of(as_data(self, value))
        star = next((at for at, target in enumerate(targets) if isinstance(target, ast.Starred)), None)
        if star is not None and len(items) >= len(targets) - 1:
            end = len(items) - (len(targets) - 1 - star)
            items[star:end] = [self.new(List, items[star:end])]
        if extent or len(items) != len(targets):
            self.escape(value)
            self.risk("ValueError", "TypeError")
            items = [MISSING if value is MISSING else opaque_of(value)] * len(targets)
        for target, item in zip(targets, items, strict=True):
            self.assign(target, item)


def _is_identical(left: Any, right: Any) -> bool | Opaque:
    if any(
        type(side) is Opaque or (type(side) is Standard and not is_known_object(side))
        for side in (left, right)
    ):
        return opaque_of(left, right)
    if any(side is None or type(side) in (bool, Module, Class, Function) for side in (left, right)):
        return left is right
    return True if left is right else UNKNOWN


def _as_versions(left: Any, right: Any) -> tuple[Any, Any]:
    try:
        texts = (".".join(map(str, side)) if type(side) is tuple else str(side) for side in (left, right))
        first, second = map(Version, texts)
    except InvalidVersion:
        return UNKNOWN, UNKNOWN
    return first, second


_METHODS: dict[type, Callable[[Expressions, Any], Any]] = {
    getattr(ast, name.removeprefix("on_")): method
    for name, method in vars(Expressions).items()
    if name.startswith("on_")
}

"""Names, attributes and calls: the places where one package leans on another."""

import ast
from typing import Any

from envbuilder.verify.compiled import known_answer, refuses_descriptor
from envbuilder.verify.expressions import Expressions
from envbuilder.verify.signatures import is_wrapped, misfit, unknown_field
from envbuilder.verify.standard import (
    TYPES,
    call_method,
    call_standard,
    data_attribute,
    stand_in,
    standard_attribute,
    version_of,
)
from envbuilder.verify.values import (
    CONTAINERS,
    INPUT,
    MISSING,
    UNKNOWN,
    UNLISTED,
    Bound,
    Class,
    Code,
    Doubt,
    Function,
    Instance,
    Method,
    Module,
    Opaque,
    Standard,
    Super,
    blend,
    is_plain,
    last_name,
    raised,
)

_MAX_LINES = 150  # a longer function does more than test what is installed
_IMPORTERS = ("importlib.import_module", "__import__")
_LOGGING = {"debug", "info", "warning", "warn", "warning_once", "error", "print"}


class Calls(Expressions):
    def run(self, function: Function, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        raise NotImplementedError

    def on_Name(self, node: ast.Name) -> Any:
        found = self.named(node.id)
        if found is not MISSING:
            return found
        outcomes = {star: self.world.lookup(star, node.id, self) for star in reversed(self.module.stars)}
        if all(outcome is MISSING for outcome in outcomes.values()) and not (
            self.module.opaque or self.function
        ):
            for star in outcomes:
                self.lacks("missing-name", node, star, node.id, UNLISTED)
        return next((outcome for outcome in outcomes.values() if type(outcome) is not Opaque), UNKNOWN)

    def on_Attribute(self, node: ast.Attribute) -> Any:
        owner = self.value(node.value)
        found = self.attribute(owner, node.attr)
        if found is MISSING or found is UNLISTED:
            source = self.module.source
            # It may look before it leaps, or put the name there itself.
            forms = (f'"{node.attr}"', f"'{node.attr}'", f".{node.attr} = ")
            tested = source and any(form in source.text for form in forms)
            return UNKNOWN if tested else self.lacks("missing-attribute", node, owner, node.attr, found)
        return found

    def mention(self, node: ast.AST | None) -> None:
        """For an expression whose value is not needed: its names must exist, but need not be traced to their homes."""
        match node:
            case None | ast.Constant():
                pass
            case ast.Name() if not self.module.stars:
                pass
            case ast.Attribute() if not self.guarded and self.world.lends(self.value(node.value), node.attr):
                pass
            case ast.Subscript() | ast.Tuple() | ast.List() | ast.BinOp():
                for part in ast.iter_child_nodes(node):
                    self.mention(part)
            case ast.expr():
                self.value(node)

    def attribute(self, owner: Any, name: str) -> Any:
        """MISSING and UNLISTED are only ever said of a module."""
        kind = type(owner)
        if kind is Opaque:
            self.world.unsure += 1
            return owner
        if kind is Module:
            found = self.world.lookup(owner, name, self)
            if name == "__version__" and owner.name in owner.package.main_modules and found is not MISSING:
                return version_of(self.world, owner.package)
            self.world.unsure += found is UNKNOWN
            return (stand_in(found.name) or found) if type(found) is Module else found
        if kind is Standard:
            if (owner.path, name) == ("sys", "path"):
                self.world.extends_path.add(self.package.name)
            if owner.path == "importlib.spec":
                return Standard("importlib.spec") if name in ("loader", "origin") else UNKNOWN
            return standard_attribute(self.world, owner, name)
        if kind is Instance or kind is Super or kind is Class:
            return self._member(owner, name)
        return data_attribute(owner, name) if isinstance(owner, CONTAINERS) or is_plain(owner) else UNKNOWN

    def _member(self, owner: Instance | Super | Class, name: str) -> Any:
        if isinstance(owner, Class):
            found = owner.member(name)
            if isinstance(found, Function):
                return Bound(found, owner) if "classmethod" in found.decorators else found
            return found if type(found) is Class else UNKNOWN
        instance, after = (owner.instance, owner.owner) if isinstance(owner, Super) else (owner, None)
        if name in instance.attributes and not after:
            return instance.attributes[name]
        found = instance.kind.member(name, after)
        if not isinstance(found, Function):
            return (
                self._assigned(instance, name)
                if instance.default is INPUT and not after
                else instance.default
            )
        if {"property", "cached_property", "setter"} & set(found.decorators):
            return instance.default
        if instance is self.scopes[0].get("self") and not self.reach:
            self.record.methods.add(name)
        return found if "staticmethod" in found.decorators else Bound(found, instance)

    def _assigned(self, instance: Instance, name: str) -> Any:
        """An attribute that the class's methods only ever make by calling one class is of that class."""
        made = {
            (base.module, text)
            for base in instance.kind.lineage()
            if isinstance(base, Class) and base.module.source
            for text in base.module.source.assigned.get(name, ())
        }
        made = {(module, text) for module, text in made if text != "None"}
        kind = (
            self.world.lookup(*made.pop(), self)
            if len(made) == 1 and next(iter(made))[1].isidentifier()
            else None
        )
        instance.attributes[name] = Instance(kind, default=INPUT) if isinstance(kind, Class) else INPUT
        return instance.attributes[name]

    def lacks(self, code: Code, node: ast.AST, module: Module, name: str, outcome: Opaque) -> Any:
        """A package's own modules are taken to fit each other."""
        self.world.unsure += 1
        if module.package is not self.package:
            use = (
                f"imports {name} from {module.name}"
                if code == "missing-name"
                else f"uses {module.name}.{name}"
            )
            detail = f"{use}, which {{provider}} does not have"
            fault = self.fault(code, node, module.package.name, name, detail, sure=outcome is MISSING)
            if fault.sure:
                raise raised(ImportError if code == "missing-name" else AttributeError, fault)
            self.suspect(fault)
        return UNKNOWN

    def imported(self, name: str, node: ast.AST) -> Any:
        found = self.world.find(name, self.package)
        if type(found) is Module:
            if standard := stand_in(name):
                return standard
            if self.walked and self.reach < Doubt.UNKNOWN:
                self.load(found)
            return found
        if type(found) is Standard:
            return found
        parts = name.split(".")
        count = next(
            (end for end in range(len(parts) - 1, 0, -1) if self.world.module(".".join(parts[:end]))), 0
        )
        above, lacking = self.world.module(".".join(parts[:count])), ".".join(parts[: count + 1])
        self.world.unsure += found is not MISSING
        if found is UNKNOWN or (above and above.package is self.package):
            self.world.unsure += 1
            return stand_in(name) or UNKNOWN
        owner = self.world.packages.get(self.world.setting.known_modules.get(lacking, ""))
        provider = above.package.name if above and above.path else owner and owner.name
        helper = self.world.sought.get(lacking) if self.checked and not provider else None
        detail = f"imports {lacking}, which " + (
            "{provider} does not have" if provider else "no package here has"
        )
        if helper:
            detail += ", since its test for that goes wrong with {provider}"
        fault = self.fault(
            "missing-module",
            node,
            provider or helper,
            lacking,
            detail,
            sure=found is MISSING,
            guarded=bool(helper),
        )
        if fault.sure:
            raise raised(ModuleNotFoundError, fault)
        self.suspect(fault)
        return UNKNOWN

    def on_Call(self, node: ast.Call) -> Any:
        unsure = self.world.unsure
        callee = self.value(node.func)
        if type(callee) in (Opaque, Standard) and last_name(node.func) in _LOGGING:
            self.world.unsure = unsure  # a message cannot be why a `try` fails, though its parts can
            return blend(callee, *map(self.value, (*node.args, *(item.value for item in node.keywords))))
        if type(callee) is Standard and callee.path == "isinstance" and len(node.args) == 2:
            return self._is_instance(*node.args)
        arguments = [self.value(item) for item in node.args if type(item) is not ast.Starred]
        keywords = {item.arg: self.value(item.value) for item in node.keywords if item.arg}
        whole = len(arguments) == len(node.args) and len(keywords) == len(node.keywords)
        kind = type(callee)
        if kind is Bound:
            callee, arguments, kind = callee.function, [callee.first, *arguments], Function
        if (known := self.world.watched.get((self.module.path, node.lineno))) is not None:
            known.add(kind in (Function, Class) and callee.module.package is not self.package)
        if kind is Function:
            return self._call(node, callee, arguments, keywords, whole)
        if kind is Class:
            return self._construct(node, callee, arguments, keywords, whole)
        if kind is Method and (whole or isinstance(callee.value, CONTAINERS)):
            return call_method(self.world, callee, arguments if whole else [], keywords, not self.reach)
        if kind is Standard and whole:
            return self._standard(node, callee.path, arguments, keywords)
        return self._passed_over([callee, *arguments, *keywords.values()])

    def _is_instance(self, subject: ast.expr, classes: ast.expr) -> bool | Opaque:
        if not is_plain(value := self.value(subject)):
            self.mention(classes)
            return blend(value)
        named = self.value(classes)
        kinds = [
            TYPES.get(getattr(kind, "path", "")) for kind in (named if type(named) is tuple else (named,))
        ]
        return UNKNOWN if None in kinds else isinstance(value, tuple(filter(None, kinds)))

    def _passed_over(self, values: list[Any]) -> Opaque:
        self.world.unsure += 1
        for value in values:
            if isinstance(value, list | dict | set):
                self.world.changed[id(value)] = value
        return blend(*values)

    def _call(
        self, node: ast.Call, function: Function, arguments: list[Any], keywords: dict[str, Any], whole: bool
    ) -> Any:
        provider = function.module.package
        if (answer := known_answer(self.world, function)) is not None:
            return answer
        if provider is not self.package and "overload" not in function.decorators:
            if wrong := misfit(function, len(arguments), list(keywords), whole=whole):
                label = function.label.removesuffix(".__init__")
                self._refused(
                    node, provider.name, wrong[0], f"{label}() {wrong[1]}", sure=not is_wrapped(function)
                )
                return UNKNOWN
            if (
                arguments
                and type(arguments[0]) is str
                and self.world.find(arguments[0], self.package) is MISSING
            ):
                self.world.sought[arguments[0]] = provider.name
        given = [*arguments, *keywords.values()]
        data = all(
            type(value) is Module or (type(value) is Instance and value.default is UNKNOWN)
            or type(value) is dict or is_plain(value)
            for value in given
        )  # fmt: skip
        short = data and function.lines < _MAX_LINES
        if whole and short and self.reach < Doubt.UNKNOWN and not is_wrapped(function):
            return self.run(function, arguments, keywords)
        return self._passed_over(given)

    def _refused(self, node: ast.Call, provider: str, name: str, call: str, **more: bool) -> None:
        detail = f"calls {call}, which {{provider}} does not accept"
        fault = self.fault("bad-call", node, provider, name, detail, **more)
        if fault.sure:
            raise raised(TypeError, fault)
        self.suspect(fault)

    def _construct(
        self, node: ast.Call, kind: Class, arguments: list[Any], keywords: dict[str, Any], whole: bool
    ) -> Any:
        if refuses_descriptor(self.world, kind, self.package):
            call = f"{kind.node.name}() as protoc did before 3.19"
            self._refused(
                node, kind.module.package.name, kind.node.name, call, sure=True, one_of_several=True
            )
        given = [*arguments, *keywords.values()]
        if kind.member("__new__") is not MISSING and kind.member("__new__") is not UNKNOWN:
            return self._passed_over(given)
        instance = Instance(kind, default=INPUT if blend(*given) is INPUT else UNKNOWN)
        decorated = any(
            isinstance(base, Class) and base.node.decorator_list and "__init__" not in base.scope
            for base in kind.lineage()
        )
        start = kind.member("__init__")
        if isinstance(start, Function) and not decorated and not kind.node.keywords:
            self._call(node, start, [instance, *arguments], keywords, whole)
            return instance
        if (
            start is MISSING
            and kind.module.package is not self.package
            and (field := unknown_field(kind, list(keywords)))
        ):
            self._refused(
                node,
                kind.module.package.name,
                field,
                f"{kind.node.name}() with the keyword {field}",
                sure=True,
            )
        self._passed_over(given)
        return instance

    def _standard(self, node: ast.Call, path: str, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        padded: list[Any] = [*arguments, UNKNOWN, UNKNOWN]
        first, second = padded[:2]
        if path == "super" and self.function and self.function.owner:
            names = [argument.arg for argument in self.function.signature.args]
            instance = self.scopes[0].get(names[0]) if names else None
            owner = first if arguments else self.function.owner
            return Super(owner, instance) if type(instance) is Instance and type(owner) is Class else UNKNOWN
        if path in _IMPORTERS and type(first) is str and (len(arguments) == 1 or path != "__import__"):
            name = absolute(
                first.lstrip("."), len(first) - len(first.lstrip(".")), keywords.get("package", second)
            )
            found = self.imported(name, node) if name else UNKNOWN
            return found if path != "__import__" or "." not in first else UNKNOWN
        if path in ("getattr", "hasattr") and type(first) is Module and type(second) is str:
            found = self.attribute(first, second)
            if found is MISSING and path == "getattr" and len(arguments) == 2:
                return self.lacks("missing-attribute", node, first, second, found)
            if found is MISSING:
                return path == "getattr" and arguments[2]
            bound = second in first.scope or type(found) is not Opaque
            return (bound or UNKNOWN) if path == "hasattr" else UNKNOWN if found is UNLISTED else found
        if path == "setattr" and type(first) is Module:
            if type(second) is str:
                first.scope[second] = UNKNOWN
            else:
                first.opaque = True
        if (
            path in ("any", "all", "bool")
            and (items := [first] if path == "bool" else self.items(first)) is not None
        ):
            verdicts, decisive = list(map(self.truth, items)), path == "any"
            undecided = [verdict for verdict in verdicts if type(verdict) is Opaque]
            return decisive if decisive in verdicts else blend(*undecided) if undecided else not decisive
        if path == "map" and first == Standard("int") and (items := self.items(second)) is not None:
            return [call_standard(self.world, self.package, "int", [item], {}) for item in items]
        if path in ("hasattr", "getattr") and blend(first) is not INPUT:
            return UNKNOWN
        if path == "hasattr" or (path.startswith("inspect.") and type(first) is not Opaque):
            return UNKNOWN  # a test for what a release has
        return call_standard(self.world, self.package, path, arguments, keywords)


def absolute(name: str, level: int, package: Any) -> str | None:
    """The module that `level` leading dots and a name mean inside `package`."""
    if not level:
        return name
    parts = package.split(".") if type(package) is str else []
    return ".".join([*parts[: len(parts) - level + 1], name]).rstrip(".") if len(parts) >= level else None

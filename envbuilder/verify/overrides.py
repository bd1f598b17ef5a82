"""Check that an overriding method accepts the arguments that its base class, from another package, passes to it."""

import ast
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache

from envbuilder.verify.attributes import class_binding
from envbuilder.verify.effects import dotted_name
from envbuilder.verify.faults import Fault
from envbuilder.verify.signatures import misfit
from envbuilder.verify.values import MISSING, Class, Function, MethodDescriptor, unwrapped
from envbuilder.verify.world import World

_MAIN_METHODS = ("__init__", "__post_init__", "train", "fit", "forward", "__call__")


def override_faults(world: World, kind: Class, *, main: bool) -> Iterator[Fault]:
    """Yield a fault for each overriding method that does not accept the arguments that its base class passes.

    `main` marks a class that is a main entry point, and adds two checks: an override whose parameters are all named
    differently from the base's, and an attribute that is read before it is set.
    """
    yield from _set_too_late(kind) if main else ()
    for name, method in kind.scope.items():
        if type(method) is not Function or name.startswith("__"):
            continue
        inherited = class_binding(kind, name, after=kind)
        if type(inherited) is not Function or not (base := inherited.owner):
            continue
        if base.module.package is kind.module.package:
            continue
        calls = [
            call for caller, call in _calls_on_self(base).get(name, ()) if _still_runs(kind, base, caller)
        ]
        if fault := next(filter(None, (_fault(kind, method, inherited, call, main) for call in calls)), None):
            yield fault
        else:
            world.sound_calls.add((kind.module.path, method.node.lineno))


def _fault(kind: Class, method: Function, inherited: Function, call: ast.Call, main: bool) -> Fault | None:
    keywords = [keyword.arg for keyword in call.keywords if keyword.arg]
    count = sum(not isinstance(argument, ast.Starred) for argument in call.args) + 1
    whole = len(keywords) == len(call.keywords) and count == len(call.args) + 1
    if misfit(inherited.node.args, count, keywords, whole=whole):
        return None
    ours, theirs = (
        {argument.arg for argument in side.node.args.args[1:count]} for side in (method, inherited)
    )
    probe = None
    if wrong := misfit(method.node.args, count, keywords, whole=whole):
        how, given = wrong.how, ", ".join([*["0"] * count, *(f"{keyword}=0" for keyword in keywords)])
        probe = f"import inspect; from {kind.module.name} import {kind.name}; "
        probe += f"inspect.signature({kind.name}.{method.name}).bind({given})"
    elif main and len(ours) > 1 and ours.isdisjoint(theirs):
        how = f"with {', '.join(sorted(theirs))} in place of {', '.join(sorted(ours))}"
    else:
        return None
    provider = inherited.module.package
    return Fault(
        code="bad-override",
        user=kind.module.package.name,
        provider=provider.name,
        name=method.name,
        detail=f"overrides {inherited.label}() in {kind.name}, and {provider} calls it {how}",
        file=kind.module.path,
        line=method.node.lineno,
        module=kind.module.name,
        probe=probe,
    )


def _set_too_late(kind: Class) -> Iterator[Fault]:
    """Yield a fault if the base's `__init__` calls an override that reads what the subclass sets only afterwards."""
    own, inherited = kind.scope.get("__init__"), unwrapped(class_binding(kind, "__init__", after=kind))
    if type(own) is not Function or type(inherited) is not Function:
        return
    provider, body = inherited.module.package, _body(own)
    start = next((at for at, node in enumerate(body) if _calls_super_init(node)), None)
    if start is None or provider is kind.module.package:
        return
    before = _attributes_of_self(body[: start + 1])
    if any(type(unwrapped(class_binding(kind, name))) is Function for name in before):
        return  # a method may have set anything
    late = _attributes_of_self(body[start + 1 :], ast.Store).keys() - before.keys()
    late = {name for name in late if class_binding(kind, name) is MISSING}
    methods = [inherited]
    for method in methods:
        late -= _attributes_of_self(_body(method), ast.Store).keys()
        unconditional = [node for node in _body(method) if not hasattr(node, "body")]
        for name, line in _attributes_of_self(unconditional, ast.Load).items():
            if name in late and method.module.package is kind.module.package:
                yield Fault(
                    code="bad-override",
                    user=kind.module.package.name,
                    provider=provider.name,
                    name=name,
                    detail=f"sets {name} only after super().__init__() in {kind.name}, and the __init__ of {provider} "
                    f"calls {method.name}(), which reads it",
                    file=method.module.path,
                    line=line,
                    module=kind.module.name,
                )
                return
            found = unwrapped(class_binding(kind, name))
            found = unwrapped(found.function) if type(found) is MethodDescriptor else found
            methods += [found] if type(found) is Function and found not in methods else []


def _calls_super_init(statement: ast.stmt) -> bool:
    callee = getattr(statement.value, "func", None) if isinstance(statement, ast.Expr) else None
    return (
        isinstance(callee, ast.Attribute)
        and callee.attr == "__init__"
        and dotted_name(getattr(callee.value, "func", callee)) == "super"
    )


def _attributes_of_self(block: Sequence[ast.stmt], use: type[ast.AST] = ast.expr_context) -> dict[str, int]:
    """Return the line of each `self.name` in a block that is read (`ast.Load`), set (`ast.Store`) or either."""
    return {
        node.attr: node.lineno
        for statement in block
        for node in ast.walk(statement)
        if isinstance(node, ast.Attribute) and dotted_name(node.value) == "self" and isinstance(node.ctx, use)
    }


def _still_runs(kind: Class, base: Class, caller: str) -> bool:
    """Return whether a base's method runs for a subclass: there is no override, or the override calls the base's."""
    own = unwrapped(class_binding(kind, caller))
    if type(own) is not Function or own.owner is base:
        return True
    return any(isinstance(node, ast.Attribute) and node.attr == caller for node in _nodes(own))


@lru_cache(maxsize=256)
def _calls_on_self(kind: Class) -> dict[str, list[tuple[str, ast.Call]]]:
    """Map each method name to the `self.name(…)` calls of it in a class, each with the calling method's name.

    Two kinds of call are left out. A caller such as `to_empty`, which the class never uses itself, may never run. A
    caller that inspects the override's signature adapts its arguments.
    """
    calls: dict[str, list[tuple[str, ast.Call]]] = defaultdict(list)
    mentioned = set(_MAIN_METHODS)
    for caller, stored in kind.scope.items():
        nodes = list(_nodes(method)) if type(method := unwrapped(stored)) is Function else []
        mentioned |= {
            node.attr
            for node in nodes
            if dotted_name(getattr(node, "value", node)) == "self" and isinstance(node, ast.Attribute)
        }
        made = [node for node in nodes if isinstance(node, ast.Call)]
        inspected = {dotted_name(argument) for call in made for argument in call.args}
        for call in made:
            if (callee := dotted_name(call.func)).startswith("self.") and callee not in inspected:
                calls[callee.removeprefix("self.")].append((caller, call))
    return {name: [pair for pair in pairs if pair[0] in mentioned] for name, pairs in calls.items()}


def _nodes(function: Function) -> Iterator[ast.AST]:
    return (node for statement in _body(function) for node in ast.walk(statement))


def _body(function: Function) -> list[ast.stmt]:
    source = function.module.source
    return (
        source.body(function.node).statements if source and not isinstance(function.node, ast.Lambda) else []
    )

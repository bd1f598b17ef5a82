"""Does a method still take the arguments with which its base class, from another package, calls it?"""

import ast
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache

from envbuilder.verify.attributes import class_binding
from envbuilder.verify.effects import dotted_name
from envbuilder.verify.faults import Fault
from envbuilder.verify.signatures import misfit
from envbuilder.verify.values import Class, Function, unwrapped
from envbuilder.verify.world import World

_MAIN_METHODS = ("__init__", "__post_init__", "train", "fit", "forward", "__call__")


def override_faults(world: World, kind: Class, *, main: bool) -> Iterator[Fault]:
    """Of a `main` class, an override whose parameters all have other names than its base's is a fault too."""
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


def _still_runs(kind: Class, base: Class, caller: str) -> bool:
    """Return whether a base's method runs for a subclass: it is not overridden, or the override calls it."""
    own = unwrapped(class_binding(kind, caller))
    if type(own) is not Function or own.owner is base:
        return True
    return any(isinstance(node, ast.Attribute) and node.attr == caller for node in _nodes(own))


@lru_cache(maxsize=256)
def _calls_on_self(kind: Class) -> dict[str, list[tuple[str, ast.Call]]]:
    """Return by method name each `self.name(…)` and its caller, in the methods that the class itself goes through.

    A method such as `to_empty` runs only for whoever asks for it. One that inspects an override's signature chooses its
    call by what it finds.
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
    source = function.module.source
    if source and not isinstance(function.node, ast.Lambda):
        for statement in source.body(function.node).statements:
            yield from ast.walk(statement)

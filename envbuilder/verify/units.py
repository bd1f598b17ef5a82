"""Follow a whole module, or a function for any arguments."""

import ast
from contextlib import suppress
from typing import Any

from envbuilder.verify.frame import Record, TooLong
from envbuilder.verify.signatures import parameters
from envbuilder.verify.statements import MAX_UNIT_STEPS, Statements
from envbuilder.verify.values import (
    INPUT,
    UNKNOWN,
    Doubt,
    Function,
    Instance,
    Module,
    Raised,
    Unit,
)
from envbuilder.verify.world import TRIPPED, World
from envbuilder.wheels.distribution import Unreadable


def execute(world: World, module: Module) -> None:
    """It goes on after a statement that fails, so that one pass finds every fault."""
    if module.path and not module.path.endswith(".py"):
        module.libraries[module] = None
        return
    source = module.source
    if source is None:
        module.opaque = bool(module.path)
        return
    # A package that is made around one compiled module may load it by hand, as cv2 does.
    if (core := world.module(f"{module.name}.{module.name}")) and core.path in core.package.extensions:
        module.libraries[core] = None
    unit, walked = Unit(module.name), world.walked(module)
    record = Record(
        unit, module, world.focus.get(unit, ()), suspects=module.suspects, libraries=module.libraries
    )
    frame = Statements(world, module, record, walked=walked)
    folder = module.name if module.is_folder else module.name.rpartition(".")[0]
    # One that hands itself to a function may get any name from it.
    module.opaque = "(sys.modules[__name__])" in source.text
    module.scope |= {"__name__": module.name, "__package__": folder}
    steps, world.steps, frame.deadline = world.steps, 0, MAX_UNIT_STEPS
    failures = []
    try:
        for statement in source.statements:
            record.consulted = len(world.consulted)
            try:
                frame.block([statement])
            except Raised as error:
                failures += [error] * bool(error.faults or "ImportError" in error.kinds)
                for name in _bound_by(statement):
                    module.scope.setdefault(name, UNKNOWN)
            frame.lingering = frame.doubt = Doubt.NONE
    except TooLong:
        raise Unreadable(f"{module.path} takes too many steps to follow") from None
    finally:
        world.steps = steps
    if failures and walked:
        module.failure = Raised(failures[0].kinds, (fault for error in failures for fault in error.faults))


def _bound_by(statement: ast.stmt) -> list[str]:
    names = (
        node.id if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
        else getattr(node, "asname", None) or getattr(node, "name", None)
        for node in ast.walk(statement)
    )  # fmt: skip
    return [name.partition(".")[0] for name in names if isinstance(name, str)]


def study(world: World, function: Function, unit: Unit, instance: Instance | None = None) -> Record:
    """Follow a function for any arguments. What fails whatever they are is among the record's suspects."""
    record = Record(unit, function.module, world.focus.get(unit, ()), consulted=len(world.consulted))
    frame = Statements(world, function.module, record, walked=True)
    scope: dict[str, Any] = dict.fromkeys(names := parameters(function), INPUT)
    if instance and names and not {"staticmethod", "classmethod"} & set(function.decorators):
        scope[names[0]] = instance
    frame.enter(function, scope)
    frame.deadline = world.steps + MAX_UNIT_STEPS
    with suppress(TooLong, RecursionError, *TRIPPED):
        for statement in function.body:
            if record.focus and statement.lineno > max(record.focus):
                break
            record.consulted = len(world.consulted)
            try:
                if frame.block([statement]):
                    break
            except Raised as error:
                if not error.faults or frame.doubt:
                    break
                record.suspects.update(dict.fromkeys(error.faults))
    return record

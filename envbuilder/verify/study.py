"""Find out whether a function or a class would fail when it is used, by interpreting it with unknown arguments."""

import ast
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from envbuilder.verify.calls import MAX_CALL_STEPS
from envbuilder.verify.effects import dotted_name, statements_in
from envbuilder.verify.entries import Rank, is_public
from envbuilder.verify.faults import PYTHON, Fault, Raised, TooLong
from envbuilder.verify.overrides import override_faults
from envbuilder.verify.statements import Statements
from envbuilder.verify.values import INPUT, Class, Doubt, Function, Instance, MethodDescriptor, unwrapped
from envbuilder.verify.world import World

_ALWAYS_PUBLIC = ("__init__", "__post_init__", "__call__")


class Use(NamedTuple):
    fault: Fault
    label: str  # what fails: "Trainer.train()"
    always: bool  # False if it fails only for some arguments
    function: Function | None = None  # the function whose body was being interpreted


class Studier:
    """Interprets functions with unknown arguments, to find the calls that would fail.

    If several entry points lead to the same `Fault`, only the first entry point reports that fault.
    """

    def __init__(self, world: World, named: Collection[str]) -> None:
        """`named` are the packages that the user asked for."""
        self.world, self._named = world, named
        # The value: whether the call was sure to happen.
        self._studied: dict[tuple[Function, Class | None], bool] = {}
        self._instances: dict[Class, Instance] = {}

    def uses(self, value: Class | Function, rank: Rank) -> Iterator[Use]:
        """Yield each mismatch between two packages that could make a call of this function or class fail."""
        main = rank in ("required", "main")
        for use in self._all_uses(value, main=main):
            fault = use.fault
            if fault.provider in (None, fault.user) or fault.needs_extra:
                continue
            if fault.code == "version-gate" and not self._refusal_matters(use, value, rank):
                continue
            if use.always or (main and fault.provider != PYTHON):
                yield use

    def _refusal_matters(self, use: Use, entry: Class | Function, rank: Rank) -> bool:
        """Return whether to report code that deliberately rejects the version of another package.

        It is not reported if it disables only one optional feature, such as a single method of a class.
        """
        fault, function = use.fault, use.function
        if function and function.owner and not function.name.startswith("__"):
            lines = range(function.node.lineno, (function.node.end_lineno or 0) + 1)
            if fault.file == function.module.path and fault.line in lines:
                return False  # the rest of that method's class still works
        takes_nothing = isinstance(entry, Function) and not (entry.node.args.args or entry.node.args.vararg)
        return rank != "public" or fault.provider in self._named or takes_nothing

    def _all_uses(self, value: Any, *, main: bool) -> Iterator[Use]:
        """Yield every fault of using a function or a class. Of a `main` class, the private methods are studied too."""
        if type(value) is Function:
            yield from self._reached_from(value, None, True)
        elif type(value) is Class and (main or value not in self._instances):
            instance = self._instance(value)
            yield from (
                Use(fault, value.name, True) for fault in override_faults(self.world, value, main=main)
            )
            for name, method in _own_methods(value, inherited=main).items():
                public = name in _ALWAYS_PUBLIC or is_public(name, self.world.setting.target)
                if public or (main and is_public(name.lstrip("_"), self.world.setting.target)):
                    yield from self._reached_from(method, instance, True)

    def _reached_from(self, start: Function, receiver: Instance | None, always: bool) -> Iterator[Use]:
        """Yield the faults of `start`, and of the functions in the same package that it calls.

        `always` says whether every use of the entry point calls `start`.
        """
        waiting, label = [(start, receiver, always)], f"{start.label.removesuffix('.__init__')}()"
        while waiting:
            function, receiver, always = waiting.pop()
            key = function, function.owner
            if key in self._studied and self._studied[key] >= always:
                continue
            self._studied[key] = always
            faults, callees = self._study(function, receiver)
            yield from (Use(fault, label, always and certain, function) for fault, certain in faults)
            for callee, first, doubt in callees:
                own = callee.module.package is start.module.package and not callee.closure
                if own and is_public(callee.name.strip("_") or "_", self.world.setting.target):
                    waiting.append((callee, first if type(first) is Instance else None, always and not doubt))

    def _study(
        self, function: Function, receiver: Instance | None
    ) -> tuple[list[tuple[Fault, bool]], list[tuple[Function, Any, Doubt]]]:
        world, spec = self.world, function.node.args
        parameters = (*spec.posonlyargs, *spec.args, spec.vararg, *spec.kwonlyargs, spec.kwarg)
        variables: dict[str, Any] = {parameter.arg: INPUT for parameter in parameters if parameter}
        if receiver and function.owner and next(iter(variables), "") == "self":
            variables["self"] = receiver
        frame = Statements(world, function.module, variables, closure=function.closure, function=function)
        callees: list[tuple[Function, Any, Doubt]] = []
        frame.study = lambda *call: callees.append(call)
        faults: list[tuple[Fault, bool]] = []
        world.read_only_before, first = world.tick(), len(world.suspects)
        try:
            with world.aside(MAX_CALL_STEPS):
                try:
                    with suppress(TooLong, RecursionError):
                        frame.run_body()
                except Raised as error:
                    faults += ((fault, True) for fault in error.faults)
                suspected = (fault for error in world.suspects[first:] for fault in error.faults)
                faults += ((fault, False) for fault in suspected if fault.code != "version-gate")
        finally:
            world.read_only_before = 0
        # Keep only faults that can be reproduced, and rejected versions. Another exception may depend on state that we
        # cannot see.
        return [pair for pair in faults if pair[0].probe or pair[0].code == "version-gate"], callees

    def _instance(self, kind: Class) -> Instance:
        """Return a placeholder instance of a class, to use as `self`.

        Its attributes are unknown, except those that are always set to an instance of one class from another package.
        """
        if kind not in self._instances:
            instance = self._instances[kind] = Instance(kind, 0, open=True, default=INPUT)
            for name, (method, callee) in _constructed_attributes(kind).items():
                with self.world.aside(MAX_CALL_STEPS), suppress(Raised, TooLong):
                    made = Statements(self.world, method.module, {}).evaluate(callee)
                    if type(made) is Class and made.module.package is not kind.module.package:
                        instance.scope[name] = Instance(made, 0, open=True, default=INPUT)
        return self._instances[kind]


def _own_methods(kind: Class, *, inherited: bool) -> dict[str, Function]:
    """Return a class's methods. With `inherited`, those of its bases in the same package too."""
    bases = [
        base for base in kind.lineage if type(base) is Class and base.module.package is kind.module.package
    ]
    members = {
        name: unwrapped(stored)
        for base in reversed(bases if inherited else [kind])
        for name, stored in base.scope.items()
    }
    functions = {
        name: unwrapped(value.function) if type(value) is MethodDescriptor else value
        for name, value in members.items()
    }
    return {
        name: value for name, value in functions.items() if type(value) is Function and value.owner in bases
    }


def _constructed_attributes(kind: Class) -> dict[str, tuple[Function, ast.expr]]:
    """Return each attribute that the class only ever sets by calling one name, as in `self.accelerator = Accelerator()`."""
    callees: dict[str, dict[str, tuple[Function, ast.expr]]] = {}
    for method in _own_methods(kind, inherited=False).values():
        if isinstance(method.node, ast.Lambda) or not method.module.source:
            continue
        for node in statements_in(method.module.source.body(method.node).statements):
            if isinstance(node, ast.Assign) and (target := dotted_name(node.targets[0])).startswith("self."):
                if not (isinstance(node.value, ast.Constant) and node.value.value is None):
                    callee = node.value.func if isinstance(node.value, ast.Call) else ast.Constant(None)
                    callees.setdefault(target.removeprefix("self."), {})[dotted_name(callee)] = method, callee
    return {
        name: next(iter(found.values()))
        for name, found in callees.items()
        if len(found) == 1 and not next(iter(found)).startswith("self.") and "" not in found
    }

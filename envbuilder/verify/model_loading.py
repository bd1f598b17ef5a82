"""Simulate a config class's constructor with a model's settings, on the proof's abstract interpreter. Nothing is run."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from envbuilder.core.hardware import Target
from envbuilder.core.value import Dotted
from envbuilder.hub.config import Config
from envbuilder.verify.attributes import class_binding
from envbuilder.verify.faults import Raised, TooLong
from envbuilder.verify.package import PackageFiles
from envbuilder.verify.statements import MAX_STATEMENT_STEPS, Statements
from envbuilder.verify.values import (
    MISSING,
    UNKNOWN,
    Class,
    Dict,
    Function,
    Instance,
    List,
    MethodDescriptor,
    Module,
    Scope,
    unwrapped,
)
from envbuilder.verify.world import Setting, World
from envbuilder.wheels.distribution import Texts

BASE_CONFIG = "transformers/configuration_utils.py"
_MAX_NESTING = 8  # settings that lie deeper are unknown
_MAX_MESSAGE = 200


def construct_config(sources: Mapping[str, str], path: str, class_name: str, config: Config) -> str | None:
    """Return the message of the exception that `ConfigClass(**config)` is sure to raise, or None.

    `sources` has the text of each file to interpret, and the class is in `path`. Anything imported from other files is
    treated as unknown.
    """
    package = PackageFiles(Texts("transformers", sources))
    world = World([package], Setting(Dotted("3.12"), Target(), complete=False))
    program = Module("__main__", package, "", state="running")
    frame = _ConfigFrame(world, program, program.scope)
    world.running = [program]
    with world.or_unreadable(package, path), world.aside(MAX_STATEMENT_STEPS), suppress(TooLong, Raised):
        module = frame.import_module(path.removesuffix(".py").replace("/", "."))
        kind = frame.read(frame.import_name(module, class_name))
        # A class with its own `from_dict` may change the settings before its constructor gets them.
        if type(kind) is Class and "from_dict" not in kind.scope:
            try:
                frame.call(kind, [], {key: frame.value_of(item) for key, item in config.items()})
            except Raised as error:
                return None if error.faults else _one_line(error.text)
    return None


def _one_line(message: str) -> str:
    text = "".join(filter(str.isprintable, " ".join(message.split())))
    return text if len(text) <= _MAX_MESSAGE else f"{text[:_MAX_MESSAGE]}…"


class _ConfigFrame(Statements):
    """An interpreter that tracks the values of a config object's attributes.

    The ordinary interpreter treats them as unknown, because the base class of all configs defines `__setattr__`. That
    method only renames the attributes in the class's `attribute_map`, so all other attributes can be tracked.
    """

    def value_of(self, data: Any, depth: int = 0) -> Any:
        """Return JSON data as a value of the interpreter."""
        if depth > _MAX_NESTING:
            return UNKNOWN
        if isinstance(data, dict):
            return self.new(Dict, {key: self.value_of(item, depth + 1) for key, item in data.items()})
        if isinstance(data, list):
            return self.new(List, [self.value_of(item, depth + 1) for item in data])
        return data

    def call(
        self, callee: Any, arguments: Sequence[Any], keywords: dict[str, Any], *, whole: bool = True
    ) -> Any:
        if _is_base_constructor(callee) and arguments and _is_config(arguments[0]):
            self._skip_base_constructor(arguments[0], keywords, whole=whole)
            return None
        if not (_is_config_class(callee) and type(constructor := callee.scope.get("__init__")) is Function):
            return super().call(callee, arguments, keywords, whole=whole)
        instance = Instance(callee, self.world.clock)
        super().call(constructor, [instance, *arguments], keywords, whole=whole)
        return instance

    def run_function(self, function: Function, variables: Scope) -> Any:
        frame = _ConfigFrame(
            self.world, function.module, variables, closure=function.closure, function=function, caller=self
        )
        return frame.run_body()

    def _skip_base_constructor(self, config: Instance, keywords: dict[str, Any], *, whole: bool) -> None:
        """Replace the call of the base config's `__init__`, which is not interpreted, by its possible effects.

        That call may overwrite any attribute, so those set so far and those in `keywords` become unknown. Attributes
        assigned later are tracked again. If `whole` is false, the call has unknown arguments too, and all tracking
        stops.
        """
        self.risk()
        self.escape((*map(unwrapped, config.scope.values()), *keywords.values(), None if whole else config))
        config.scope |= dict.fromkeys((*config.scope, *keywords), UNKNOWN)

    def attribute(self, value: Any, name: str) -> Any:
        if _is_plain_attribute(value, name) and name in value.scope:
            return self.read(value.scope[name], "AttributeError")
        if _is_config(value) and name in _renamed(value.kind):
            self.risk("AttributeError")
            return UNKNOWN
        return super().attribute(value, name)

    def set_attribute(self, owner: Any, name: Any, value: Any) -> None:
        if not _is_plain_attribute(owner, name) or value is MISSING:
            super().set_attribute(owner, name, value)
        elif self.is_certain_for(owner):
            owner.scope[name] = value
        else:
            owner.scope[name] = self.join([owner.scope.get(name, MISSING), value])


def _is_base_constructor(value: Any) -> bool:
    return type(value) is Function and value.name == "__init__" and value.module.path == BASE_CONFIG


def _is_config_class(value: Any) -> bool:
    return type(value) is Class and "model_type" in value.scope


def _is_config(value: Any) -> bool:
    return type(value) is Instance and _is_config_class(value.kind)


def _renamed(kind: Class) -> Any:
    renames = unwrapped(class_binding(kind, "attribute_map"))
    return renames if type(renames) is Dict else ()


def _is_plain_attribute(owner: Any, name: Any) -> bool:
    """Return whether `owner` is a config whose attribute `name` is stored as assigned, with no renaming or property."""
    if not _is_config(owner) or owner.open or type(name) is not str or name.startswith("__"):
        return False
    return (
        name not in _renamed(owner.kind)
        and type(unwrapped(class_binding(owner.kind, name))) is not MethodDescriptor
    )

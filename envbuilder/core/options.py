"""Helpers for defining click commands and the options that they share."""

from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from importlib import import_module
from typing import Any

import click
import msgspec

Command = Callable[..., Any]


class LazyGroup(click.Group):
    """A command group that imports a subcommand only when it is used. `modules` maps names to their modules."""

    def __init__(self, *args: Any, modules: Mapping[str, str], **options: Any) -> None:
        super().__init__(*args, **options)
        self.modules = modules

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.modules)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(self.modules[cmd_name]).command if cmd_name in self.modules else None


def option_group(
    name: str, options: Sequence[Command], gather: Callable[[dict[str, Any]], object]
) -> Callable[[Command], Command]:
    """Return a decorator that adds `options` to a command and passes their values as the one argument `name`.

    `gather` pops those values from the command's keyword arguments and builds that argument.
    """

    def decorate(function: Command) -> Command:
        @wraps(function)
        def gathered(*args: Any, **given: Any) -> Any:
            value = gather(given)
            return function(*args, **given, **{name: value})

        for option in reversed(options):
            option(gathered)
        return gathered

    return decorate


def fields_of(kind: type[msgspec.Struct]) -> Callable[[dict[str, Any]], Any]:
    """Return a `gather` function for `option_group` that builds a `kind` from the options named like its fields."""
    return lambda given: kind(**{name: given.pop(name) for name in kind.__struct_fields__})

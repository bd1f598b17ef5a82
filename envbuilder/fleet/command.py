"""The `envbuilder fleet` group of commands."""

import click

from envbuilder.core.options import LazyGroup

_MODULES = {"probe": "probe", "plan": "plan_command", "check": "check", "build": "build", "smoke": "smoke"}


@click.group(
    "fleet", cls=LazyGroup, modules={name: f"{__package__}.{file}" for name, file in _MODULES.items()}
)
def command() -> None:
    """Plan, build and test the fewest images for a cluster.

    Start with `envbuilder fleet plan FILE`, or with `envbuilder fleet probe` if you have no list of nodes.
    """

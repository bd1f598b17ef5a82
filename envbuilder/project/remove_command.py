"""The `envbuilder remove` command."""

from typing import Any

import click

from envbuilder.project.change import removed
from envbuilder.project.edit import apply, edit_options


@click.command("remove")
@click.argument("names", metavar="NAME...", nargs=-1, required=True)
@edit_options
def command(names: tuple[str, ...], **options: Any) -> None:
    """Remove packages, and dependencies that nothing else needs, from envbuilder.yaml, the lock and its environment."""
    apply(removed(names), **options)

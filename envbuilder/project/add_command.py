"""envbuilder add"""

from typing import Any

import click

from envbuilder.project.change import added
from envbuilder.project.edit import apply, edit_options


@click.command("add")
@click.argument("requirements", metavar="REQ...", nargs=-1, required=True)
@edit_options
def command(requirements: tuple[str, ...], **options: Any) -> None:
    """Add packages to envbuilder.yaml, the lock and its environment. Other pins move only if they must."""
    apply(added(requirements), **options)

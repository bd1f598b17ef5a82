"""The `envbuilder add` command."""

from typing import Any

import click

from envbuilder.layer.place import find_layer
from envbuilder.project.change import added
from envbuilder.project.edit import apply, edit_options


@click.command("add")
@click.argument("requirements", metavar="REQ...", nargs=-1)
@edit_options
def command(requirements: tuple[str, ...], **options: Any) -> None:
    """Add packages to envbuilder.yaml, the lock and its environment. Other pins move only if they must.

    After `module load envbuilder`, and outside a project, they go into gpu-layer/, your own layer over the
    site's image. With no REQ, that layer is updated for the image that is loaded.
    """
    if not requirements and not find_layer(options["folder"]):
        raise click.UsageError("Missing argument 'REQ...'.")
    apply(added(requirements), **options)

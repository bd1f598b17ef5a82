"""The `envbuilder render` command."""

from pathlib import Path

import click

from envbuilder.core.lock import DEFAULT_FOLDER
from envbuilder.core.output import json_option, print_json, progress
from envbuilder.core.sources import Sources
from envbuilder.lock.options import pylock_option, source_options
from envbuilder.lock.run import render_folder


@click.command("render")
@click.argument("place", metavar="[DIR]", default=DEFAULT_FOLDER, type=click.Path(path_type=Path))
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="The folder to write into.  [default: the lock's]",
)
@click.option("--force", is_flag=True, help="Overwrite files that envbuilder did not write.")
@pylock_option
@source_options
@json_option
def command(
    place: Path, output: Path | None, force: bool, pylock: bool | None, sources: Sources, as_json: bool
) -> None:
    """Write the output files again from the lock in DIR (default gpu-env). Only --pylock needs the network."""
    written = render_folder(
        place, output=output, force=force, pylock=pylock, sources=sources, progress=progress
    )
    files = [str(path) for path in written]
    if as_json:
        print_json({"files": files})
    else:
        click.echo(f"Rendered {', '.join(files)}")

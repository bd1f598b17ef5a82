"""The command-line options that the project commands share."""

from pathlib import Path

import click

from envbuilder.core.lock import DEFAULT_FOLDER

folder_option = click.option(
    "-o",
    "--output",
    "--lock",
    "folder",
    type=click.Path(path_type=Path),
    default=DEFAULT_FOLDER,
    show_default=True,
    metavar="DIR",
    help="The lock's folder.",
)

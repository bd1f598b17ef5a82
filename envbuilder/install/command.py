"""The `envbuilder install` command."""

import sys
from pathlib import Path

import click

from envbuilder.core.errors import Refused
from envbuilder.core.finding import errors
from envbuilder.core.lock import DEFAULT_FOLDER
from envbuilder.core.output import json_option, print_findings, print_json, progress
from envbuilder.core.shell import command_line
from envbuilder.core.sources import Sources
from envbuilder.install.run import install_folder
from envbuilder.lock.options import source_options
from envbuilder.lock.place import lock_place, target_option


@click.command("install")
@click.argument("place", metavar="[DIR]", default=DEFAULT_FOLDER, type=click.Path(path_type=Path))
@click.option(
    "--venv", type=click.Path(path_type=Path), help="The folder of the new environment.  [default: DIR/.venv]"
)
@click.option(
    "--python", metavar="PATH", help="The Python to use, if uv cannot find or download the lock's version."
)
@click.option(
    "--force", is_flag=True, help="Replace the packages of an environment that envbuilder did not make."
)
@target_option
@source_options
@json_option
def command(
    place: Path,
    venv: Path | None,
    python: str | None,
    force: bool,
    target_name: str | None,
    sources: Sources,
    as_json: bool,
) -> None:
    """Make a virtual environment with exactly the packages of the lock in DIR (default gpu-env), checking hashes."""
    installed = install_folder(
        lock_place(place, target_name), sources, venv=venv, python=python, force=force, progress=progress
    )
    if as_json:
        print_json(installed.as_json())
    else:
        print_findings(installed.findings)
    if errors(installed.findings):
        sys.exit(Refused.exit_status)
    if as_json:
        return
    system = installed.lock.target.os
    where = [*([str(place)] if place != DEFAULT_FOLDER else []), *(["--venv", str(venv)] if venv else [])]
    where += ["--target", target_name] if target_name else []
    script = installed.python.absolute().with_name("Activate.ps1" if system == "windows" else "activate")
    click.echo(f"Installed {installed.lock.stack.name} in {installed.venv}")
    click.echo(
        f"Next: `{command_line(['envbuilder', 'smoke', *where], system)}` tests it, "
        f"and `{command_line(['.', str(script)], system)}` activates it."
    )

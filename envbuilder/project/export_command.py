"""The `envbuilder export` command."""

from pathlib import Path

import click

from envbuilder.core.folder import stale_files, write_folder
from envbuilder.core.output import json_option, print_findings, print_json, progress
from envbuilder.core.turns import taking_turns
from envbuilder.host.options import matrix_option
from envbuilder.lock.lockfile import read_lock
from envbuilder.lock.pin import with_overlays
from envbuilder.lock.place import lock_place, target_option
from envbuilder.matrix.store import Matrix
from envbuilder.project.export import exported
from envbuilder.project.options import folder_option


@click.command("export")
@click.argument("path", metavar="[PYPROJECT]", default="pyproject.toml", type=click.Path(path_type=Path))
@folder_option
@target_option
@matrix_option
@json_option
def command(path: Path, folder: Path, target_name: str | None, matrix: Matrix, as_json: bool) -> None:
    """Write the lock's pins, index and sources into a uv project, so that plain `uv lock` gives the same stack.

    The rest of the file stays as it is, and a second export replaces the first.
    """
    path = (path / "pyproject.toml" if path.is_dir() else path).resolve()
    place = lock_place(folder, target_name)
    lock, place = read_lock(place), place.parent if place.is_file() else place
    with taking_turns(path.parent, progress):
        data, findings = exported(path, lock, place.resolve(), with_overlays(matrix, lock, place))
        changed = bool(stale_files({path.name: data}, path.parent))
        write_folder({path.name: data}, path.parent, owned=(path.name,))
    if as_json:
        said = [finding.as_json() for finding in findings]
        print_json({"stack": lock.stack.name, "file": str(path), "changed": changed, "findings": said})
        return
    print_findings(findings)
    click.echo(
        f"{path.name} {'now' if changed else 'already'} has {lock.stack.name}, for {lock.target.label}."
    )
    click.echo(f"Next: `uv sync --python {lock.stack.python}`")

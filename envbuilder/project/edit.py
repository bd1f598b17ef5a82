"""`add` and `remove`: change the stored request, and relock. A refusal, or an install that fails, changes no file."""

import os
from contextlib import nullcontext
from pathlib import Path

import click
from msgspec.structs import replace

from envbuilder.core.errors import BadInput
from envbuilder.core.options import Command
from envbuilder.core.output import json_option, print_json, progress
from envbuilder.core.sources import Sources
from envbuilder.host.options import matrix_option
from envbuilder.layer.place import IMAGE_LOCK_VARIABLE, LAYER_VARIABLE, find_layer
from envbuilder.lock.command import report
from envbuilder.lock.options import source_options
from envbuilder.lock.request import RequestFlags
from envbuilder.lock.run import LockOptions
from envbuilder.lock.settings import SETTINGS_NAME, Settings, find_settings, read_settings
from envbuilder.lock.settings_edit import edited_settings
from envbuilder.lock.targets import draft_locks
from envbuilder.lock.writing import project_turn, write_drafts
from envbuilder.matrix.store import Matrix
from envbuilder.project.change import Change
from envbuilder.project.options import folder_option
from envbuilder.project.sync import installing


def edit_options(function: Command) -> Command:
    """Add to a command the options that `apply` takes."""
    for option in (
        json_option,
        matrix_option,
        source_options,
        click.option("--no-proof", is_flag=True, help="Do not check that the packages work together."),
        click.option("--no-sync", is_flag=True, help="Leave the environment as it is."),
        click.option("--dry-run", is_flag=True, help="Show which versions would change, and write nothing."),
        folder_option,
    ):
        function = option(function)
    return function


def apply(
    change: Change,
    *,
    folder: Path,
    sources: Sources,
    matrix: Matrix,
    dry_run: bool,
    no_sync: bool,
    no_proof: bool,
    as_json: bool,
) -> None:
    if layer := find_layer(folder):
        from envbuilder.layer.update import print_layer, update_layer

        flags = Settings(sources=sources, request=RequestFlags(proof=False if no_proof else None))
        updated = update_layer(layer, flags, matrix, change, dry_run=dry_run, install=not no_sync)
        if as_json:
            print_json({**updated.as_json(), "dry_run": dry_run})
        else:
            print_layer(updated, dry_run=dry_run)
        return
    with nullcontext() if dry_run else project_turn(folder, progress):
        path = find_settings(folder)
        if path is None:
            raise BadInput(
                f"there is no {SETTINGS_NAME} here or in {folder}",
                "Run `envbuilder lock` first, or name the lock's folder with -o.",
            )
        stored = read_settings(path)
        request = replace(stored.request, packages=tuple(change(stored, path)))
        data = edited_settings(path, replace(stored, request=request))
        settings = replace(stored, request=replace(request, proof=False) if no_proof else request)
        settings = Settings(sources=sources).over(settings)
        drafts = draft_locks(folder, settings, matrix, LockOptions(merged=True, save=False), progress)
        results = {name: draft.locked for name, draft in drafts.items()}
        if not dry_run:
            # Update only environments that exist: on a login node, users often want just the lock.
            present = [one for one in results.values() if (one.folder / ".venv" / "pyvenv.cfg").is_file()]
            with installing([] if no_sync else present, folder, settings, matrix):
                write_drafts(drafts, folder, {path: data})
    report(results, matrix, as_json, dry_run=dry_run)
    if os.environ.get(IMAGE_LOCK_VARIABLE):
        progress(
            f"This was the project in {folder}, which `envbuilder run` uses and the loaded module's python does not. "
            f"To add to the module's image, set {LAYER_VARIABLE}=gpu-layer."
        )

"""The `envbuilder lock` command."""

import sys
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path

import click
from msgspec.structs import replace

from envbuilder.core.errors import BadInput, Refused
from envbuilder.core.help import SectionedCommand
from envbuilder.core.lock import DEFAULT_FOLDER, EVIDENCE_WORDS, Lock
from envbuilder.core.output import json_option, print_findings, print_json, progress
from envbuilder.core.shell import command_line
from envbuilder.core.urls import without_credentials
from envbuilder.core.versions import requirement_name
from envbuilder.lock.lockfile import read_lock
from envbuilder.lock.options import lock_options, pylock_option, upgrade_package_option
from envbuilder.lock.run import Locked, LockOptions, check_folder
from envbuilder.lock.settings import Settings
from envbuilder.lock.targets import differences, draft_locks, lock_folders, settings_by_target
from envbuilder.lock.writing import lock_folder, project_turn, write_drafts
from envbuilder.matrix.store import Matrix

_MOST_PINS = 12  # in the summary


@click.command("lock", cls=SectionedCommand)
@lock_options
@click.option(
    "-o",
    "--output",
    "folder",
    type=click.Path(path_type=Path),
    default=DEFAULT_FOLDER,
    show_default=True,
    metavar="DIR",
    help="The folder to write the lock and its files into.",
)
@click.option(
    "--check",
    is_flag=True,
    help="Write nothing, and exit with status 1 if the lock or its files are out of date.",
)
@click.option(
    "--upgrade", is_flag=True, help="Upgrade every package as far as possible, and show what changed."
)
@upgrade_package_option
@click.option("--dry-run", is_flag=True, help="Show which versions would change, and write nothing.")
@click.option("--fresh", is_flag=True, help="Ignore envbuilder.yaml and the last lock.")
@click.option(
    "--force", is_flag=True, help="Overwrite a damaged lock, and files that envbuilder did not write."
)
@pylock_option
@click.option(
    "--conda-lock/--no-conda-lock",
    default=None,
    help="Also write conda-explicit.txt, with a hash for each conda package.",
)
@json_option
def command(
    flags: Settings,
    matrix: Matrix,
    folder: Path,
    check: bool,
    upgrade: bool,
    upgrade_packages: tuple[str, ...],
    dry_run: bool,
    fresh: bool,
    force: bool,
    pylock: bool | None,
    conda_lock: bool | None,
    as_json: bool,
) -> None:
    """Choose versions that fit a GPU and driver, and write a lock, requirements.txt, environment.yml and Dockerfile.

    The lock is for this machine, unless --host, --gpu or --cpu describes another.
    """
    if check:
        if upgrade or fresh or upgrade_packages:
            raise BadInput("--check cannot be used with --upgrade or --fresh", "Give one of them.")
        targets = settings_by_target(flags.over_stored(folder)).items()
        results = [check_folder(folder / name, own, matrix, progress, merged=True) for name, own in targets]
        results = results or [check_folder(folder, flags, matrix, progress)]
        findings = tuple(finding for result in results for finding in result.findings)
        sys.exit(_report_check(replace(results[0], folder=folder, findings=findings), as_json))
    options = LockOptions(
        upgrade=upgrade,
        upgrade_packages=upgrade_packages,
        fresh=fresh,
        force=force,
        pylock=pylock,
        conda_lock=conda_lock,
    )
    with nullcontext() if dry_run else project_turn(folder, progress):
        stored = flags if fresh else flags.over_stored(folder)
        if upgrade_packages:
            from envbuilder.lock.upgrade import upgrade_names

            upgrade_names(
                upgrade_packages, [read_lock(place) for place in lock_folders(folder, stored) or [folder]]
            )
        drafts = draft_locks(folder, stored if stored.targets else flags, matrix, options, progress)
        if not dry_run:
            write_drafts(drafts, folder)
    report({name: draft.locked for name, draft in drafts.items()}, matrix, as_json, dry_run=dry_run)
    if not (as_json or dry_run):
        click.echo(_next_steps(replace(next(iter(drafts.values())).locked, folder=folder), flags))


def report(results: Mapping[str, Locked], matrix: Matrix, as_json: bool, *, dry_run: bool = False) -> None:
    """Print the locks that were made. `results` is keyed by target, or by "" for a project with one lock."""
    differing = differences({name: locked.lock for name, locked in results.items()})
    if as_json:
        several = {
            "targets": {name: locked.as_json() for name, locked in results.items()},
            "differences": differing,
        }
        print_json({**(results[""].as_json() if "" in results else several), "dry_run": dry_run})
        return
    for name, locked in results.items():
        if name:
            click.secho(f"\n{name}", bold=True)
        print_locked(locked, matrix, dry_run=dry_run)
    if len(results) > 1:
        click.echo("\nWhere the targets differ:" if differing else "\nThe targets have the same versions.")
    for package, versions in differing.items():
        click.echo(f"  {package}: {', '.join(f'{pin} on {name}' for name, pin in versions.items())}")


def lock_and_report(folder: Path, flags: Settings, matrix: Matrix) -> Locked:
    """Make a lock on behalf of another command, and print its summary to stderr."""
    locked = lock_folder(folder, flags, matrix, LockOptions(), progress)
    print_locked(locked, matrix, err=True)
    return locked


def print_locked(locked: Locked, matrix: Matrix, *, err: bool = False, dry_run: bool = False) -> None:
    lock = locked.lock
    stack, profile = lock.stack, matrix.profile(lock.request.profile)
    asked = (
        requirement_name(line.requirement) or "" for line in lock.request.requirements if not line.constraint
    )
    shown = [
        name for name in dict.fromkeys((*profile.packages, *profile.optional, *asked)) if name != "torch"
    ]
    listed = [f"{name} {lock.pins[name]}" for name in shown if lock.pins.get(name)]
    more = [f"and {len(listed) - _MOST_PINS} more"] if len(listed) > _MOST_PINS else []
    pins = ", ".join([*listed[:_MOST_PINS], *more])
    build = f"CUDA {stack.cuda}" if stack.cuda else stack.variant if not lock.target.cpu else "the CPU"
    lines = [
        f"Target    {lock.target.label}",
        f"Stack     {click.style(stack.name, bold=True)}: torch {stack.torch} for {build}, Python {stack.python}",
        f"          {pins}",
        f"Why       {locked.why}",
        f"Evidence  {_evidence(lock)}",
        f"Proof     {lock.coverage}",
    ]
    click.echo("\n".join(lines), err=err)
    print_findings(locked.news, err=err)
    for move in locked.moved or ():
        click.echo(f"  {move}", err=err)
    if locked.moved == ():
        click.echo("No pin moved.", err=err)
    written = f"Locked {len(lock.packages)} packages in {locked.folder}: {', '.join(locked.files)}"
    click.echo("Nothing was written." if dry_run else written, err=err)


def _evidence(lock: Lock) -> str:
    detail = {
        "derived": "the compatibility rules allow it, but exactly these files have not been installed and tested",
        "cpu": "exactly these files were installed and trained, but not on a GPU",
        "gpu": "exactly these files passed the whole smoke test",
    }
    return f"{EVIDENCE_WORDS[lock.stack.evidence]}: {detail[lock.stack.evidence]}"


def _next_steps(locked: Locked, flags: Settings) -> str:
    arguments = [] if locked.folder == DEFAULT_FOLDER else [str(locked.folder)]
    given = {
        "mirror": flags.mirror,
        "index-url": flags.sources.index_url,
        "torch-index-url": flags.sources.torch_index_url,
    }
    for key, value in given.items():
        if value:
            arguments += [f"--{key}", without_credentials(value)]
    target = locked.lock.target
    install, build = (
        f"`{command_line(['envbuilder', *name.split(), *arguments], target.os)}`"
        for name in ("install", "docker build")
    )
    if target.os != "linux":
        return f"Next: {install}"
    return f"Next: {build}" if target.container else f"Next: {build}, or {install}"


def _report_check(checked: Locked, as_json: bool) -> int:
    if as_json:
        print_json({**checked.as_json(), "current": not checked.findings})
    else:
        print_findings(checked.findings)
        click.echo(f"The files in {checked.folder} are {'not ' if checked.findings else ''}current.")
    return Refused.exit_status if checked.findings else 0

"""Print what `run` shows before the command starts. It is only a few lines, to keep a job's log short."""

import shutil
import sys

import click

from envbuilder.core.output import print_findings, progress
from envbuilder.core.urls import without_credentials
from envbuilder.lock.run import Locked

_LASTING = ("Installing ", "Compiling ", "Replacing ", "Removing ", "Waiting ")
_NOTES = (
    *("discovered", "freeze", "dated", "import-added", "left-out", "git-to-release"),
    *("python-steered", "newer-than-date", "capped", "missing-module"),
)
_MAIN_PACKAGES = ("transformers", "diffusers", "peft", "trl", "bitsandbytes", "accelerate")


def brief_progress(line: str) -> None:
    """Print the steps that change the environment. On a terminal, each other step overwrites the one before it."""
    clear_progress()
    if line.startswith(_LASTING):
        progress(line)
    elif sys.stderr.isatty():
        click.echo(without_credentials(line)[: shutil.get_terminal_size().columns - 1], err=True, nl=False)


def clear_progress() -> None:
    if sys.stderr.isatty():
        click.echo("\r\x1b[K", err=True, nl=False)


def print_briefly(locked: Locked) -> None:
    lock = locked.lock
    pins = "".join(f", {name} {lock.pins[name]}" for name in _MAIN_PACKAGES if lock.pins.get(name))
    clear_progress()
    progress(
        f"Locked for {lock.target.label}: Python {lock.stack.python}, torch {lock.stack.torch}+{lock.stack.variant}{pins}"
    )
    # The repository's own project is always installed without a hash.
    own = {project.name for project in lock.request.projects}
    print_findings(
        (
            finding
            for finding in locked.news
            if finding.severity != "note" or finding.code in _NOTES
            if not (finding.code == "unhashed" and own.issuperset(finding.packages))
        ),
        err=True,
    )
    if locked.moved:
        more = f", and {len(locked.moved) - 8} more" if len(locked.moved) > 8 else ""
        progress(f"Moved {', '.join(map(str, locked.moved[:8]))}{more}")

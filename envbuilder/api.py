"""The public Python API, which runs the same steps as the commands. See docs/api.md.

On failure each function raises an `EnvbuilderError`, whose class matches the command's exit status. Imports
are inside the functions, so that a caller loads only what it uses.
"""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from envbuilder.core.errors import BadInput, EnvbuilderError, Refused, Unavailable
from envbuilder.core.finding import Finding
from envbuilder.core.hardware import Host
from envbuilder.core.lock import DEFAULT_FOLDER
from envbuilder.core.sources import Sources, offline_by_variable
from envbuilder.core.value import Progress, silent
from envbuilder.host.target import TargetFlags
from envbuilder.lock.request import RequestFlags, parse_python
from envbuilder.matrix.store import Matrix

if TYPE_CHECKING:
    from envbuilder.check.run import Checked
    from envbuilder.fleet.planfile import Plan
    from envbuilder.lock.run import Locked

__all__ = [
    "BadInput", "EnvbuilderError", "Finding", "Matrix", "Refused", "RequestFlags", "Sources", "TargetFlags",
    "Unavailable", "check", "detect", "lock", "plan",
]  # fmt: skip

StrPath = str | os.PathLike[str]


def detect(host: StrPath | None = None, *, matrix: Matrix | None = None) -> Host:
    """Return this machine's GPUs, driver and system, or those in the saved listing `host`."""
    from envbuilder.host.detect import detect_host, read_host

    matrix = matrix or Matrix()
    return detect_host(matrix) if host is None else read_host(Path(host), matrix)


def lock(
    target: TargetFlags | None = None,
    request: RequestFlags | None = None,
    folder: StrPath = DEFAULT_FOLDER,
    *,
    container: bool | None = None,
    mirror: str | None = None,
    sources: Sources | None = None,
    upgrade: bool = False,
    fresh: bool = False,
    force: bool = False,
    pylock: bool | None = None,
    matrix: Matrix | None = None,
    progress: Progress = silent,
) -> Locked:
    """Choose a stack, and write its files into `folder`. Raises `Refused`, and writes nothing, if none fits."""
    from envbuilder.lock.run import LockOptions
    from envbuilder.lock.settings import Settings
    from envbuilder.lock.writing import lock_folder

    flags = Settings(
        target=target or TargetFlags(),
        request=request or RequestFlags(),
        container=container,
        mirror=mirror,
        sources=sources or Sources(),
    )
    options = LockOptions(upgrade=upgrade, fresh=fresh, force=force, pylock=pylock)
    return lock_folder(Path(folder), flags, matrix or Matrix(), options, progress)


def check(
    files: StrPath | Sequence[StrPath],
    target: TargetFlags | None = None,
    *,
    python: str | None = None,
    container: bool = False,
    strict_driver: bool = False,
    ignore: Collection[str] = (),
    offline: bool = False,
    sources: Sources | None = None,
    matrix: Matrix | None = None,
) -> Checked:
    """Check each file against the target. Problems are returned in `findings` and `exit_status`, not raised."""
    from envbuilder.check.run import check_files

    return check_files(
        _paths(files),
        target or TargetFlags(),
        matrix or Matrix(),
        python=None if python is None else parse_python(python),
        container=container,
        strict_driver=strict_driver,
        ignore=ignore,
        sources=None if offline or offline_by_variable() else sources or Sources(),
    )


def plan(
    inventories: StrPath | Sequence[StrPath],
    request: RequestFlags | None = None,
    folder: StrPath | None = None,
    *,
    driver: str | None = None,
    fewest: bool | None = None,
    sources: Sources | None = None,
    upgrade: bool = False,
    force: bool = False,
    matrix: Matrix | None = None,
    progress: Progress = silent,
) -> Plan:
    """Plan the fewest images that serve a cluster. Their locks are written only if a `folder` is given."""
    from envbuilder.fleet.plan import plan_fleet

    return plan_fleet(
        _paths(inventories),
        None if folder is None else Path(folder),
        request or RequestFlags(),
        matrix or Matrix(),
        sources or Sources(),
        driver=driver,
        fewest=fewest,
        upgrade=upgrade,
        force=force,
        progress=progress,
    )


def _paths(given: StrPath | Sequence[StrPath]) -> list[Path]:
    return [Path(given)] if isinstance(given, str | os.PathLike) else [Path(path) for path in given]

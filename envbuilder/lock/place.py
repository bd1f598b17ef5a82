"""Choose which of a project's locks to use on this machine."""

from pathlib import Path

import click

from envbuilder.core.errors import BadInput, EnvbuilderError, Refused
from envbuilder.core.lock import DEFAULT_FOLDER, LOCK_NAME, Lock

target_option = click.option(
    "--target",
    "target_name",
    metavar="NAME",
    help="One of the `targets` in envbuilder.yaml.  [default: the one for this machine]",
)


def lock_place(place: Path, target: str | None = None) -> Path:
    """Return the folder of the lock to use, which is `place` unless the project has `targets`.

    With `targets`, it is the subfolder of `target`, or else of the target that best fits this machine.
    """
    # .venv holds a copy of the lock.
    if target is None and (not place.is_dir() or not any(place.glob(f"[!.]*/{LOCK_NAME}"))):
        return place
    from envbuilder.lock.settings import Settings

    names = list(Settings().over_stored(place).targets)
    if target is not None and target not in names:
        raise BadInput(
            f"envbuilder.yaml has no target {target!r}", f"Its targets are: {', '.join(names) or 'none'}."
        )
    return place / (target or _fitting(place, names)) if names else place


def _fitting(place: Path, names: list[str]) -> str:
    """Pick the target for this machine: one made for this very GPU, else any that runs on it, else one for the CPU."""
    from envbuilder.host.system import this_system
    from envbuilder.host.target import TargetFlags
    from envbuilder.lock.lockfile import read_lock
    from envbuilder.matrix.store import Matrix
    from envbuilder.rules.select import Selector

    matrix, system = Matrix(), this_system()
    here, _ = TargetFlags().resolve(matrix, partial=True)
    cards = {gpu.architecture for gpu in here.gpus}

    def rank(lock: Lock) -> int | None:
        if (lock.target.os, lock.target.machine) != (system.os, system.machine):
            return None
        if lock.target.cpu or not cards:
            return 2 if lock.target.cpu else None
        verdict = Selector(here, lock.request, matrix).locked(lock)
        return (
            None
            if not verdict or verdict.blockers
            else int(not cards <= {gpu.architecture for gpu in lock.target.gpus})
        )

    ranks = {name: rank(read_lock(place / name)) for name in names if (place / name / LOCK_NAME).exists()}
    fitting = {name: found for name, found in ranks.items() if found is not None}
    if not fitting:
        raise Refused(
            f"none of the project's targets ({', '.join(names)}) is for this machine: "
            f"{here.label if cards else 'no GPU'}, {system.os} {system.machine}",
            "Name one with --target, or add this machine to `targets` in envbuilder.yaml and lock again.",
            code="wrong-platform",
        )
    return min(fitting, key=fitting.__getitem__)


def project_python() -> str | None:
    try:
        venv = lock_place(DEFAULT_FOLDER) / ".venv"
    except EnvbuilderError:
        return None
    return str(venv) if (venv / "pyvenv.cfg").is_file() else None

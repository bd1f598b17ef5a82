"""One project on several machines: a lock for each, with the same versions wherever the hardware allows."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from envbuilder.core.errors import BadInput, EnvbuilderError
from envbuilder.core.lock import LOCK_NAME, Lock
from envbuilder.core.value import Progress, silent
from envbuilder.core.versions import version
from envbuilder.lock.lockfile import read_lock
from envbuilder.lock.run import Draft, LockOptions, draft_lock, read_inputs
from envbuilder.lock.settings import Settings
from envbuilder.lock.writing import written_targets
from envbuilder.matrix.store import Matrix
from envbuilder.rules.select import select


def settings_by_target(settings: Settings) -> dict[str, Settings]:
    """Return each target's full settings. A target's keys override the project's, but its packages are added."""
    shared = replace(settings, targets={})
    found = {}
    for name, own in settings.targets.items():
        if not own.target.given:
            raise BadInput(
                f"the target {name} describes no machine",
                "Give it `gpu` and `driver`, `host`, `cpu` or `os: macos`.",
            )
        merged = own.over(replace(shared, target=own.target))
        packages = tuple(dict.fromkeys((*shared.request.packages, *own.request.packages)))
        found[name] = replace(merged, request=replace(merged.request, packages=packages))
    return found


def draft_locks(
    folder: Path, settings: Settings, matrix: Matrix, options: LockOptions, progress: Progress = silent
) -> dict[str, Draft]:
    """Make each target's lock, starting with the most limited machine. A project with no targets has the key ""."""
    last = _pins_before(folder, list(settings.targets) or [""], options)
    options = replace(options, is_edit=options.merged)
    if not settings.targets:
        options = replace(options, preferred=tuple(last.items()))
        return {"": draft_lock(folder, settings, matrix, options, progress)}
    targets = settings_by_target(settings)

    def freedom(name: str) -> object:
        inputs = read_inputs(targets[name], None, matrix, fresh=True)
        verdict = select(inputs.target, inputs.request, matrix)
        return inputs.target.cpu, version(verdict.stack.build.version if verdict else "0")

    drafts: dict[str, Draft] = {}
    preferred: dict[str, str] = {}
    for name in sorted(targets, key=freedom):  # type: ignore[arg-type]
        progress(f"Locking for {name}")
        try:
            own = replace(options, preferred=tuple((last | preferred).items()), merged=True, save=False)
            drafts[name] = draft_lock(folder / name, targets[name], matrix, own, progress)
        except EnvbuilderError as error:
            error.message = f"for {name}, {error.message}"
            raise
        preferred = _shared_versions(drafts[name].locked.lock) | preferred
    return {name: drafts[name] for name in targets}


def _pins_before(folder: Path, names: list[str], options: LockOptions) -> dict[str, str]:
    """Return the versions of a lock that is about to be replaced because the project's targets have changed."""
    if options.fresh or options.upgrade or all((folder / name / LOCK_NAME).exists() for name in names):
        return {}
    for name in ("", *written_targets(folder)):
        if name not in names and (folder / name / LOCK_NAME).exists():
            with suppress(BadInput):
                return _shared_versions(read_lock(folder / name))
    return {}


def _shared_versions(lock: Lock) -> dict[str, str]:
    """Return the lock's versions that the project's other targets should prefer.

    A lock with a torch below 2.6 gives none, so that one old GPU does not keep every target on old versions.
    """
    if version(lock.stack.torch).release < (2, 6):
        return {}
    pins = {package: pin.partition("+")[0] for package, pin in lock.pins.items() if pin}
    return {"python": str(lock.stack.python), **pins}


def differences(locks: Mapping[str, Lock]) -> dict[str, dict[str, str]]:
    """Return the packages, and Python, whose versions differ between targets."""
    pins = {name: {"python": str(lock.stack.python), **lock.pins} for name, lock in locks.items()}
    found = {
        package: {name: pin for name in pins if (pin := pins[name].get(package))}
        for package in sorted({package for own in pins.values() for package in own})
    }
    return {package: versions for package, versions in found.items() if len(set(versions.values())) > 1}


def lock_folders(folder: Path, settings: Settings) -> list[Path]:
    """List the folders of a project's locks, leaving out those that have no lock yet."""
    return [
        place
        for place in [folder / name for name in settings.targets] or [folder]
        if (place / LOCK_NAME).exists()
    ]

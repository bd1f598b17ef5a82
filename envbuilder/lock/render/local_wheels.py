"""The wheels that are kept beside a lock: copies of local wheels, and wheels that were built from source."""

import hashlib
from pathlib import Path

from envbuilder.core.lock import BuiltWheel, Lock, Package

# Not "wheels", which the usual .gitignore for Python leaves out.
LOCKED_WHEELS = "locked-wheels"


def kept_name(file: str | None) -> str:
    """Return a kept wheel's path, relative to the lock."""
    return f"{LOCKED_WHEELS}/{file}"


def local_source(package: Package, folder: Path) -> Path:
    """Return the current path of a local package. For a wheel, the copy beside the lock is preferred."""
    copy = folder / kept_name(package.file)
    return (copy if package.is_local_wheel and copy.is_file() else folder / str(package.path)).resolve()


def wheel_copies(lock: Lock, folder: Path) -> dict[str, bytes]:
    """Return the contents of the lock's local wheels, keyed by the paths at which to copy them into the lock's folder.

    The copies make that folder complete on any machine. A wheel that is missing or has changed is left out here, and is
    reported later by the install or the image build.
    """
    copies = {}
    for package in lock.packages:
        name = kept_name(package.file)
        for path in (folder / name, folder / str(package.path)) if package.is_local_wheel else ():
            if path.is_file() and hashlib.sha256(content := path.read_bytes()).hexdigest() == package.sha256:
                copies[name] = content
                break
    return copies


def still_built(previous: Lock | None, lock: Lock) -> tuple[BuiltWheel, ...]:
    """Return the wheels that were built for the previous lock from sources that both locks have."""
    if previous is None:
        return ()
    shared = {package.source_id for package in previous.packages} & {one.source_id for one in lock.packages}
    return tuple(wheel for wheel in previous.built_wheels if wheel.source in shared)

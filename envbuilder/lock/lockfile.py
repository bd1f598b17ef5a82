"""Read and write envbuilder.lock."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import get_args

from msgspec.structs import replace

from envbuilder.core.errors import BadInput
from envbuilder.core.files import dump_yaml, from_plain, parse_yaml, read_bytes, require_version
from envbuilder.core.jinja import MARK
from envbuilder.core.lock import LOCK_NAME, LOCK_VERSION, Evidence, Lock
from envbuilder.core.variables import note_secret_names
from envbuilder.core.versions import allows
from envbuilder.matrix.evidence import digest
from envbuilder.matrix.store import Matrix

_RESTORE = "Restore it from version control, or replace it with `envbuilder lock --force`."


def read_lock(place: Path) -> Lock:
    """Read a lock. `place` is the lock's file, or the folder that holds it."""
    return vouched(read_as_written(place), place if place.is_dir() else place.parent)


def vouched(lock: Lock, folder: Path) -> Lock:
    """Return the lock without its record of being tested or proved, if its packages have been edited since then."""
    if lock.proved and lock.proved != digest(lock.packages):
        lock = replace(lock, proved=None, proof=None)
    if lock.stack.evidence == "derived":
        return lock
    matrix = Matrix([folder / name for name in lock.overlays if (folder / name).is_dir()])
    found = min(
        lock.stack.evidence, matrix.evidence(lock.packages, lock.stack.python), key=get_args(Evidence).index
    )
    return replace(lock, stack=replace(lock.stack, evidence=found))


def read_as_written(place: Path) -> Lock:
    path = place / LOCK_NAME if place.is_dir() else place
    if not path.exists():
        raise BadInput(
            f"there is no lock at {path}", "Run `envbuilder lock` first, or name the lock's folder."
        )
    return parse_lock(read_bytes(path), path)


def parse_lock(data: bytes | str, name: str | Path) -> Lock:
    try:
        plain = parse_yaml(data, name)
    except BadInput as error:
        raise BadInput(error.message, _RESTORE) from None
    require_version(plain, "lock-version", LOCK_VERSION, name, _RESTORE)
    lock = from_plain(plain, Lock, name, _RESTORE)
    note_secret_names(data if isinstance(data, str) else data.decode(errors="replace"))
    if lock.pins.get("torch") is None:
        raise BadInput(f"{name} is damaged: it does not pin torch", _RESTORE)
    for package in lock.packages:
        if not (package.url or package.path or (package.version and package.file and package.sha256)):
            raise BadInput(f"{name} is damaged: {package.name} lacks its version, file or sha256", _RESTORE)
    if contradiction := next(_contradictions(lock), None):
        remedy = f"Change a version with `envbuilder add NAME==VERSION`, not by hand. {_RESTORE}"
        raise BadInput(f"{name} contradicts itself: {contradiction}", remedy)
    return lock


def _contradictions(lock: Lock) -> Iterator[str]:
    if len(lock.pins) < len(lock.packages):
        names = [package.name for package in lock.packages]
        yield f"it has {max(names, key=names.count)} twice"
    if str(lock.pins["torch"]).partition("+")[0] != lock.stack.torch:
        yield f"its stack has torch {lock.stack.torch}, and its packages {lock.pins['torch']}"
    for package in lock.packages:
        parts = (package.file or "").split("-")
        if parts[-1].endswith(".whl") and len(parts) > 4 and package.version:
            # A prebuilt wheel's name may have a local part that its metadata lacks.
            named, stated = (text.partition("+")[0] for text in (parts[1], package.version))
            if re.sub(r"[_.]+", "-", parts[0].lower()) != package.name or (
                named != stated and not allows(f"=={named}", stated)
            ):
                yield f"it has {package.name} {package.version}, but the file {package.file}"


def dump_lock(lock: Lock) -> str:
    return dump_yaml(lock)


def lock_file(lock: Lock) -> bytes:
    return f"# {MARK}. The other files here are rendered from this one.\n{dump_lock(lock)}".encode()

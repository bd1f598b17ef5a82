"""Find the images whose latest build, or whose default release, does not match the current plan."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from envbuilder.core.errors import EnvbuilderError
from envbuilder.core.files import to_plain
from envbuilder.core.finding import Finding
from envbuilder.core.lock import Lock
from envbuilder.fleet.record import Made, read_record, sif_path
from envbuilder.image.local import local_files


def image_inputs(lock: Lock, folder: Path, named_base: str | None = None) -> str:
    """Hash everything that decides an image's contents. Mirrors are left out, since each wheel has its own hash."""
    pinned = lock.base_pin and named_base in (None, lock.base_pin.partition("@")[0])
    contents = (
        (lock.base_pin if pinned else named_base) or lock.base_image,
        lock.stack.python,
        lock.packages,
        lock.preload,
        lock.toolkit_image,
        lock.target.capabilities if lock.compiled else (),
    )
    digest = hashlib.sha256(json.dumps(to_plain(contents)).encode())
    digest.update("".join(wheel.sha256 for wheel in lock.built_wheels).encode())
    for file, path in sorted(local_files(lock, folder).items()):
        digest.update(file.encode(errors="replace") + b"\n" + (path.read_bytes() if path.is_file() else b""))
    return digest.hexdigest()


def stale_builds(locks: Mapping[str, Lock], folder: Path) -> Iterator[Finding]:
    """Yield a warning for each image whose latest build or default release does not match the plan in `folder`.

    There are no warnings if no image has been built yet.
    """
    record = read_record(folder)
    for name, lock in locks.items() if record.images else ():
        last, plain = record.images.get(name), sif_path(folder, name)
        # Version 1 of built.json does not record the default release, so read it from the .sif link.
        promoted = record.promoted.get(name) or (plain.readlink().stem if plain.is_symlink() else "")
        given = record.releases.get(promoted)
        remedy = "Run `envbuilder fleet build`."
        if last is None:
            message = f"{name} is in the plan and has not been built, so users still get an earlier image"
        elif not _is_current(last, lock, folder / name):
            message = f"{last.release or name} was built from an earlier plan, and the lock of {name} has changed since"
        elif given and not _is_current(given, lock, folder / name):
            message = f"the plain name {name} still gives {promoted}, which is older than the plan"
            remedy = f"Once {last.release} has passed, run `envbuilder fleet build` without --canary."
        else:
            continue
        yield Finding(code="stale-build", severity="warning", message=message, remedy=remedy)


def _is_current(made: Made, lock: Lock, folder: Path) -> bool:
    with suppress(EnvbuilderError):  # raised if a local package is missing or has changed
        return (made.planned or made.inputs) == image_inputs(lock, folder)
    return False

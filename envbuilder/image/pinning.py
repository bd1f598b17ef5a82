"""Choose an image's base, and record its digest in the lock on first use."""

from pathlib import Path

from msgspec.structs import replace

from envbuilder.core.finding import Finding
from envbuilder.core.folder import stale_files, write_folder
from envbuilder.core.lock import LOCK_NAME, Lock
from envbuilder.core.turns import taking_turns
from envbuilder.image.bundle_manifest import is_bundle
from envbuilder.lock.render.image import describe
from envbuilder.lock.render.outputs import render
from envbuilder.matrix.store import Matrix


def base_reference(lock: Lock, named: str | None, *, assembled: bool) -> str:
    """Return the base image to use. `named` is the value of --base-image, if it was given.

    `assembled` means that the image is made without an engine. No compiler can be installed then, so the default is a
    base that already has one, if the lock needs it.
    """
    if lock.base_pin and named in (None, lock.base_pin.partition("@")[0]):
        return lock.base_pin
    usual, full = (
        Matrix().images[name].image.format(python=lock.stack.python) for name in ("base", "offline")
    )
    default = (
        full if assembled and lock.base_image == usual and describe(lock).needs_compiler else lock.base_image
    )
    return named or lock.request.base_image or default


def pin_base(lock: Lock, folder: Path, reference: str, digest: str) -> tuple[Lock, list[Finding]]:
    """Return the lock with the base's digest, and findings that say whether the lock file was updated.

    The file is left alone if it names another base or belongs to a bundle: the digest then applies to this build
    only.
    """
    if (lock.base_pin or "").endswith(f"@{digest}"):
        return lock, []
    name = reference.partition("@")[0]
    pinned = replace(lock, base_pin=f"{name}@{digest}")
    if (
        lock.base_pin
        or lock.request.base_image not in (None, reference, name)
        or is_bundle(folder)
        or not (folder / LOCK_NAME).is_file()
    ):
        message = f"this image is built on {pinned.base_pin}, which the lock does not record"
        return pinned, [
            Finding(
                code="base-unpinned",
                severity="note",
                message=message,
                remedy="To record a base image, run `envbuilder lock --base-image IMAGE`.",
            )
        ]
    try:
        update_lock(lock, pinned, folder)
    except OSError as error:
        message = f"the base's digest could not be recorded in the lock: {error.strerror}"
        return pinned, [Finding(code="base-unpinned", severity="warning", message=message)]
    message = f"the lock now has the base's digest, {digest}, until `lock --upgrade`"
    return pinned, [Finding(code="base-pinned", severity="note", message=message)]


def update_lock(lock: Lock, changed: Lock, folder: Path) -> None:
    """Write `changed` over the lock in `folder`, with its outputs. An output that the user has edited is left alone."""
    edited = set(stale_files(render(lock), folder)) - {LOCK_NAME}
    files = {file: data for file, data in render(changed).items() if file not in edited}
    with taking_turns(folder):
        write_folder(files, folder, owned=files)

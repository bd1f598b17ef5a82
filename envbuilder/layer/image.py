"""Read and write the lock of the image under a layer. The site's Lmod module gives that lock's path."""

import os
from pathlib import Path

from msgspec.structs import replace

from envbuilder.core.lock import Lock
from envbuilder.layer.place import IMAGE_LOCK_VARIABLE
from envbuilder.lock.lockfile import lock_file, read_as_written
from envbuilder.lock.render.local_wheels import local_source
from envbuilder.matrix.evidence import digest

IMAGE_LOCK_NAME = "image.lock"


def image_key(lock: Lock) -> str:
    """Return a key for the image's Python and packages. A new release that changes only the base image keeps the key."""
    return f"on-py{lock.stack.python}-{digest(lock.packages)[:10]}"


def image_lock_file(lock: Lock, folder: Path) -> bytes:
    """Return the lock file for a module's scripts. Its paths, which were relative to `folder`, are made absolute."""
    packages = tuple(
        replace(package, path=str(local_source(package, folder))) if package.path else package
        for package in lock.packages
    )
    overlays = tuple(str((folder / name).resolve()) for name in lock.overlays)
    return lock_file(replace(lock, packages=packages, overlays=overlays))


def loaded_image_lock() -> Lock:
    return read_as_written(Path(os.environ[IMAGE_LOCK_VARIABLE]))


def module_scripts() -> Path:
    """Return the folder of the loaded module's scripts, such as envbuilder-exec."""
    return Path(os.environ[IMAGE_LOCK_VARIABLE]).parent

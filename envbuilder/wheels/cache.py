"""The cache of what was read from wheels. Any of it may be deleted at any time."""

import hashlib
import os
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

import msgspec

T = TypeVar("T")


def cache_folder() -> Path:
    """Return the cache's folder, or a temporary one if the user's cannot be written, as on some compute nodes."""
    env = os.environ
    home = env.get("XDG_CACHE_HOME") or env.get("LOCALAPPDATA") or "~/.cache"
    return _writable(os.path.expanduser(env.get("ENVBUILDER_CACHE") or f"{home}/envbuilder"))  # noqa: PTH111 (it never raises)


@cache
def _writable(name: str) -> Path:
    with suppress(OSError):
        # "~" is left if there is no home folder.
        folder = Path(name) if not name.startswith("~") else scratch_folder()
        folder.mkdir(parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            return folder
    return scratch_folder()


def scratch_folder() -> Path:
    """Return a folder that is deleted when this process ends."""
    return Path(_scratch().name)


@cache
def _scratch() -> "tempfile.TemporaryDirectory[str]":
    return tempfile.TemporaryDirectory(prefix="envbuilder-")


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def write_whole(path: Path, content: bytes) -> bool:
    """Write a file atomically. Return False if it cannot be written, as on a full disk."""
    draft = path.with_name(f".{os.urandom(8).hex()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(content)
        draft.replace(path)
    except OSError:
        return False
    finally:
        with suppress(OSError):
            draft.unlink()
    return True


def recall(key: str | None, topic: str, kind: type[T]) -> T | None:
    """Load the value that `remember` cached, or return None.

    Put a version number in `topic`, and increase that number whenever the meaning of the value changes.
    """
    if key is None:
        return None
    try:
        return msgspec.msgpack.decode((cache_folder() / key / topic).read_bytes(), type=kind)
    except (OSError, msgspec.DecodeError):
        return None


def remember(key: str | None, topic: str, value: object) -> None:
    if key is not None:
        write_whole(cache_folder() / key / topic, msgspec.msgpack.encode(value))

"""Write a folder's files together or not at all, and never over someone else's."""

import os
import shutil
import signal
import threading
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

from envbuilder.core.errors import BadInput
from envbuilder.core.jinja import MARK
from envbuilder.core.scratch import clear_leftovers, scratch_folder

_HEAD = 400  # the mark is within a file's first bytes


def stale_files(files: Mapping[str, bytes], folder: Path) -> list[str]:
    """Those that are missing or differ. A checkout's line ends are no difference."""

    def current(path: Path, data: bytes) -> bool:
        return path.is_file() and data in (found := path.read_bytes(), found.replace(b"\r\n", b"\n"))

    return [name for name, data in files.items() if not current(folder / name, data)]


def write_folder(
    files: Mapping[str, bytes],
    folder: Path,
    force: bool = False,
    *,
    owned: Collection[str] = (),
    optional: Collection[str] = (),
) -> None:
    """`owned` files are ours even without the mark. Our `optional` files that are not in `files` are removed."""
    if folder.exists() and not folder.is_dir():
        raise BadInput(f"{folder} is not a folder", "Name a folder with -o.")
    changed = stale_files(files, folder)
    present = [name for name in changed if os.path.lexists(folder / name)]
    if blocking := [name for name in present if (folder / name).is_dir()]:
        raise BadInput(
            f"{folder / blocking[0]} is a folder, where a file must go", "Move it, or use another -o."
        )
    foreign = [str(folder / name) for name in present if name not in owned and not is_ours(folder / name)]
    if foreign and not force:
        raise BadInput(
            f"{', '.join(foreign)}: not written by envbuilder, so nothing was changed",
            "Choose another folder with -o, or overwrite with --force.",
            code="foreign-file",
        )
    obsolete = [name for name in optional if name not in files and is_ours(folder / name)]

    def destination(name: str) -> Path:
        """A link to one of our files stays a link. A link to anything else is replaced, not written through."""
        path = (folder / name).absolute()
        return path.resolve() if path.is_file() and (name in owned or is_ours(path)) else path

    if changed or obsolete:
        removed: dict[Path, bytes | None] = dict.fromkeys((folder / name).absolute() for name in obsolete)
        _replace({**{destination(name): files[name] for name in changed}, **removed}, folder)
    else:
        clear_leftovers(folder)


def is_ours(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return MARK.encode() in stream.read(_HEAD)


def _replace(files: Mapping[Path, bytes | None], folder: Path) -> None:
    """In order, and each by one rename, so that a killed run leaves every file whole. `None` removes a file."""
    new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    with _signals_held() as arrived, ExitStack() as cleanup:
        if new:
            cleanup.callback(_remove_if_empty, folder)
        # A link may lead to another file system, which a rename cannot cross.
        scratch = cache(lambda parent: cleanup.enter_context(scratch_folder(parent)))
        steps: list[tuple[Path, Path | None, Path | None]] = []
        for index, (path, data) in enumerate(files.items()):
            staged = scratch(next(filter(Path.is_dir, path.parents))) / str(index)
            old = _backup(path, staged.with_suffix(".old"))
            if data is not None:
                staged.write_bytes(data)
                _copy_access(path, staged)
            steps.append((path, None if data is None else staged, old))
        done: list[tuple[Path, Path | None]] = []
        try:
            for path, replacement, old in [] if arrived else steps:
                _put(replacement, path)
                done.append((path, old))
        except BaseException:
            for path, old in reversed(done):
                _put(old, path)
            raise


def _backup(path: Path, copy: Path) -> Path | None:
    if not os.path.lexists(path):
        return None
    shutil.copyfile(path, copy, follow_symlinks=False)
    _copy_access(path, copy)
    return copy


def _copy_access(old: Path, new: Path) -> None:
    """The mode, and the owner and group as far as this user may set them."""
    if old.is_file() and not old.is_symlink():
        status = old.stat()
        for owner in (status.st_uid, -1) if hasattr(os, "chown") else ():
            with suppress(OSError):
                os.chown(new, owner, status.st_gid)
        with suppress(PermissionError):  # some mounts have no modes
            shutil.copymode(old, new)


def _put(source: Path | None, path: Path) -> None:
    if source is None:
        path.unlink()
    else:
        path.parent.mkdir(parents=True, exist_ok=True)
        source.replace(path)


def _remove_if_empty(folder: Path) -> None:
    if not any(folder.iterdir()):
        folder.rmdir()


@contextmanager
def _signals_held() -> Iterator[list[int]]:
    """Ctrl-C and SIGTERM take effect after the block."""
    arrived: list[int] = []
    held = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, lambda number, frame: arrived.append(number)) for number in held}
    try:
        yield arrived
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        if arrived:
            signal.raise_signal(arrived[0])

"""Let one command at a time change a folder."""

import errno
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from envbuilder.core.errors import BadInput
from envbuilder.core.value import Progress, silent

_NAME = ".envbuilder-busy"
_held: set[tuple[int, Path]] = set()  # by thread, so that nested calls do not wait for themselves


@contextmanager
def taking_turns(folder: Path, progress: Progress = silent) -> Iterator[None]:
    """Wait until no other envbuilder command is changing `folder`, and hold it until the block or process ends."""
    key = threading.get_ident(), folder.resolve()
    if key in _held:
        yield
        return
    if folder.exists() and not folder.is_dir():
        raise BadInput(f"{folder} is not a folder", "Name a folder with -o.")
    from filelock import FileLock, Timeout

    lock = FileLock(key[1] / _NAME)
    with ExitStack() as stack:
        # A refusal leaves no empty folder behind.
        for made in reversed([path for path in (key[1], *key[1].parents) if not path.exists()]):
            stack.callback(_remove_if_empty, made)
        try:
            try:
                lock.acquire(blocking=False)
            except Timeout:
                progress(f"Waiting for another envbuilder that is changing {folder}")
                lock.acquire()
        except OSError as error:
            # A folder that cannot be written needs no lock, and some network file systems have none.
            if error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOLCK, errno.EOPNOTSUPP):
                raise
        else:
            stack.callback(lock.release)
            # filelock notices the removal, and a waiting process makes the file again.
            stack.callback(_remove, key[1] / _NAME)
        _held.add(key)
        stack.callback(_held.discard, key)
        yield


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()

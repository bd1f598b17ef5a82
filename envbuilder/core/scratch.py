"""Temporary folders that are named after their process, so that a later run can delete those of a killed one."""

import os
import platform
import re
import shutil
import tempfile
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_NAME = re.compile(r"\.?envbuilder-(?P<machine>[0-9a-f]{8})-(?P<pid>[0-9]{1,9})-\w{8}")
# The age at which to delete another machine's folder, since its processes cannot be seen from here.
_ABANDONED_S = 7 * 86400


@contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """Make a private temporary folder: a hidden one in `parent`, or else one among the system's temporary files."""
    clear_leftovers(parent or Path(tempfile.gettempdir()))
    prefix = f"{'.' if parent else ''}envbuilder-{_machine()}-{os.getpid()}-"
    with tempfile.TemporaryDirectory(prefix=prefix, dir=parent, ignore_cleanup_errors=True) as name:
        yield Path(name)


def clear_leftovers(parent: Path) -> None:
    for path in parent.glob("*envbuilder-*"):
        if name := _NAME.fullmatch(path.name):
            with suppress(OSError):  # another run may be clearing it too
                if _is_abandoned(path, name["machine"], int(name["pid"])):
                    shutil.rmtree(path)


def _is_abandoned(path: Path, machine: str, pid: int) -> bool:
    status = path.lstat()
    if pid == os.getpid() or (hasattr(os, "getuid") and status.st_uid != os.getuid()):
        return False
    if machine != _machine():
        return time.time() - status.st_mtime > _ABANDONED_S
    import psutil

    return not psutil.pid_exists(pid)


def _machine() -> str:
    """Identify this host and PID namespace. Containers may share a host name and /tmp, but not process ids."""
    namespace = os.path.realpath("/proc/self/ns/pid").rpartition("/")[2]
    return f"{zlib.crc32(f'{platform.node()} {namespace}'.encode()):08x}"

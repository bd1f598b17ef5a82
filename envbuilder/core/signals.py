"""Shut down cleanly on a signal: `finally` blocks run, and no child process is left behind."""

import signal
import subprocess
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

# Schedulers and CI cancel with SIGTERM. SIGHUP is a login that dropped, and Windows has none.
_ENDINGS = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]
_GRACE_S = 3

_children: set["subprocess.Popen[Any]"] = set()


@contextmanager
def interruptible() -> Iterator[None]:
    """Treat SIGTERM and SIGHUP as Ctrl-C. A signal that is being ignored, as under nohup, stays ignored."""
    main = threading.current_thread() is threading.main_thread()
    numbers = [number for number in _ENDINGS if main and signal.getsignal(number) is not signal.SIG_IGN]
    before = {number: signal.signal(number, _unwind) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _unwind(number: int, frame: object) -> None:
    # The exception reaches only the main thread, and other threads may be waiting for a child process.
    for process in list(_children):
        stop(process)
    raise KeyboardInterrupt


@contextmanager
def child(command: Sequence[str | Path], **options: Any) -> Iterator["subprocess.Popen[Any]"]:
    """Start a process, and stop it and its descendants when the block ends."""
    with subprocess.Popen(command, **options) as process:
        _children.add(process)
        try:
            yield process
        finally:
            stop(process)
            _children.discard(process)


def stop(process: "subprocess.Popen[Any]") -> None:
    """Stop a process and all its descendants. uv, for example, would leave its compilers running."""
    if process.poll() is not None:
        return
    import psutil

    with suppress(psutil.Error):
        root = psutil.Process(process.pid)
        family = [root, *root.children(recursive=True)]
        for member in family:
            with suppress(psutil.Error):
                member.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(_GRACE_S)
        for member in family:
            with suppress(psutil.Error):
                member.kill()

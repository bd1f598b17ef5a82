"""Run a program and pass each line of its output to a callback as it is printed."""

import queue
import subprocess
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from envbuilder.core.value import Progress

T = TypeVar("T")

_GRACE = 10


class Silent(Exception):
    """A program printed nothing within the time limit."""


class Tail:
    """A callback that passes each line on, and keeps the last few to explain a failure."""

    def __init__(self, on_line: Progress) -> None:
        self.lines: deque[str] = deque(maxlen=200)
        self._on_line = on_line

    def __call__(self, line: str) -> None:
        self.lines.append(line)
        self._on_line(line)


def last_reason(lines: Sequence[str]) -> str:
    return lines[-1].removeprefix("Error: ").strip() if lines else "it gave no reason"


def within(items: Iterable[T], silence: float | None) -> Iterator[T]:
    """Yield the items, and raise `Silent` if the next one takes longer than `silence` seconds."""
    arrived: queue.Queue[tuple[T] | Exception | None] = queue.Queue()

    def read() -> None:
        try:
            for item in items:
                arrived.put((item,))
            arrived.put(None)
        except Exception as error:
            arrived.put(error)

    threading.Thread(target=read, daemon=True).start()
    while True:
        try:
            next_item = arrived.get(timeout=silence)
        except queue.Empty:
            raise Silent from None
        if next_item is None:
            return
        if isinstance(next_item, Exception):
            raise next_item
        yield next_item[0]


def stream(
    command: Sequence[str | Path],
    on_line: Progress,
    *,
    silence: float | None = None,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    wind_down: "Callable[[subprocess.Popen[str]], None] | None" = None,
) -> int | None:
    """Run a program. Return its exit status, or None if it was stopped after `silence` seconds with no output.

    The program never outlives this call. Give `wind_down` for a program that does not clean up after a signal: that
    function is called to stop it, and the program does not receive Ctrl-C.
    """
    process = subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=env,
        cwd=cwd,
        encoding="utf-8",
        errors="replace",
        start_new_session=wind_down is not None,
    )
    try:
        for line in within(_lines(process), silence):
            on_line(line.rstrip("\n"))
        return process.wait(silence)
    except (Silent, subprocess.TimeoutExpired):
        return None
    finally:
        if wind_down:
            with suppress(KeyboardInterrupt):  # a second Ctrl-C skips the clean-up
                wind_down(process)
        process.terminate()  # before kill(), so that it can clean up after itself
        with suppress(subprocess.TimeoutExpired):
            process.wait(_GRACE)
        process.kill()


def _lines(process: "subprocess.Popen[str]") -> Iterator[str]:
    assert process.stdout is not None
    with process.stdout:
        yield from process.stdout

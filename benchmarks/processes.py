"""Time whole processes side by side."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

ENVBUILDER = str(Path(sys.executable).with_name("envbuilder"))
TARGET = ["--gpu", "H100", "--driver", "595"]
# Nothing listens there, so any use of the network fails.
OFFLINE = {"HTTPS_PROXY": "http://127.0.0.1:9", "HTTP_PROXY": "http://127.0.0.1:9", "UV_OFFLINE": "1"}
RUNS = 11

Sample = tuple[float, float]  # seconds, and peak MB


def run(command: Sequence[str], worst_status: int = 0, /, **env: str) -> Sample:
    start = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(command, env=os.environ | env, **quiet)
    _, status, usage = os.wait4(process.pid, 0)
    if not 0 <= os.waitstatus_to_exitcode(status) <= worst_status:
        sys.exit(f"failed: {' '.join(command)}")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def compare(
    name: str,
    ours: Callable[[], Sample],
    bare: Callable[[], Sample],
    goal: float,
    mb: float = 0,
    runs: int = RUNS,
) -> bool:
    """They take turns, so that a change in the machine's load falls on both. The first turn warms the caches."""
    pairs = [(ours(), bare()) for _ in range(runs + 1)][1:]
    mine, theirs = (statistics.median(pair[side][0] for pair in pairs) for side in (0, 1))
    peak = max(pair[0][1] for pair in pairs)
    met = mine / theirs <= goal and not (mb and peak >= mb)
    memory = f"; {peak:.0f} MB (goal {mb})" if mb else ""
    ratio = f"{mine:.3f} s against {theirs:.3f} s, {mine / theirs:.2f} (goal {goal})"
    print(f"{name}: {ratio}{memory}: {'met' if met else 'MISSED'}")
    return met


def new_lock(*flags: str, **env: str) -> Sample:
    shutil.rmtree("gpu-env", ignore_errors=True)
    return run([ENVBUILDER, "lock", *TARGET, *flags], **env)


@contextmanager
def in_scratch() -> Iterator[None]:
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        # With bytecode, as after `pip install`.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = f"{folder}/bytecode"
        yield

"""Run checks in a worker process, which may crash or hang without losing the report."""

from __future__ import annotations

import contextlib
import json
import os
import queue
import signal
import site
import subprocess
import sys
import threading
import time
from collections import deque
from pathlib import Path
from typing import Any, Mapping, Optional  # noqa: UP035 (evaluated by Python 3.8)

from .protocol import parse

# Prefixes of variables that are removed: inside a distributed job, they would make Trainer wait for other ranks.
_RANKS = (
    "RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "MASTER_", "PMI_", "OMPI_COMM_", "MV2_COMM_",
    "MPI_LOCAL", "ACCELERATE_", "FSDP_", "TORCHELASTIC_",
)  # fmt: skip
_HOME_FOLDERS = ("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "VLLM_CACHE_ROOT")
_LOG_LINES = 60

Variables = Mapping[str, Optional[str]]  # noqa: UP045 (None unsets one)


def environment(scratch: Path, visible: Variables) -> dict[str, str]:
    """Return a worker's environment variables: the user's own, as a real job has them, but offline and with no cache."""
    variables = {
        "OMP_NUM_THREADS": "2",  # a login node has many cores, but limits each user's threads
        **{name: value for name, value in os.environ.items() if not name.startswith(_RANKS)},
        **dict.fromkeys(("HF_HUB_OFFLINE", "HF_DATASETS_OFFLINE", "TRANSFORMERS_OFFLINE"), "1"),
        # vllm and others write below the home folder, which a container may lack or have read-only.
        "HOME": str(scratch),
        "PYTHONUSERBASE": site.getuserbase(),
        **dict.fromkeys(_HOME_FOLDERS),
        "DO_NOT_TRACK": "1",  # or vllm would report its use
        "HF_HOME": str(scratch / "huggingface"),
        "TRITON_CACHE_DIR": str(scratch / "triton"),
        "TORCHINDUCTOR_CACHE_DIR": str(scratch / "inductor"),
        # Before driver 550, accelerate refuses a host with two RTX 40s without these, even to use one.
        **dict.fromkeys(("NCCL_P2P_DISABLE", "NCCL_IB_DISABLE"), "1"),
        "TOKENIZERS_PARALLELISM": "false",
        "PYTHONUNBUFFERED": "1",
        "PYTHONIOENCODING": "utf-8:replace",
        **visible,
    }
    return {name: value for name, value in variables.items() if value is not None}


class Worker:
    def __init__(self, arguments: list[str], scratch: Path, visible: Variables) -> None:
        self._process = subprocess.Popen(
            [sys.executable, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd=scratch,
            env=environment(scratch, visible),
            encoding="utf-8",
            errors="replace",
        )
        self._outcomes: queue.Queue[dict[str, Any] | None] = queue.Queue()
        self._log: deque[str] = deque(maxlen=_LOG_LINES)
        self.alive = True
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self) -> None:
        for line in self._process.stdout or ():
            event = parse(line)
            if event:
                self._outcomes.put(event)
            elif line.strip():
                self._log.append(line.rstrip()[:500])
        self._outcomes.put(None)

    def run(self, check: str, limit: float) -> dict[str, Any]:
        self._log.clear()
        began = time.monotonic()
        with contextlib.suppress(OSError):  # a dead worker is reported below
            print(json.dumps(check), file=self._process.stdin, flush=True)
        try:
            outcome = self._outcomes.get(timeout=limit) or self._death()
        except queue.Empty:
            self.stop()
            outcome = {
                "status": "failed",
                "detail": f"it did not finish within {limit:g} s",
                "remedy": "Raise --timeout on a slow file system. If a GPU hangs, look at `nvidia-smi`.",
            }
        outcome.pop("event", None)
        if outcome["status"] == "failed":
            outcome["log"] = "\n".join(list(self._log))
        return {**outcome, "seconds": round(time.monotonic() - began, 2)}

    def _death(self) -> dict[str, Any]:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(5)
        self.stop()
        status = self._process.returncode or 0
        names = {-number.value: number.name for number in signal.Signals}
        how = f"was killed by {names[status]}" if status in names else f"ended with status {status}"
        last = f": {self._log[-1]}" if self._log else ""
        remedy = "It may have run out of memory." if names.get(status) == "SIGKILL" else ""
        return {"status": "failed", "detail": f"the process {how}{last}", "remedy": remedy}

    def stop(self) -> None:
        self.alive = False
        self._process.kill()
        # A process stuck in the driver cannot be killed, and must not hold up the report.
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(5)

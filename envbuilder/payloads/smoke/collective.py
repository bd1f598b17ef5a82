# mypy: disable-error-code="import-not-found"
"""Test an all-reduce and a DDP step between processes: with NCCL on GPUs, and with gloo on the CPU."""

from __future__ import annotations

import ctypes
import datetime
import json
import os
import subprocess
import sys
import time
from pathlib import Path

from .check import Context, Failed, Skipped
from .devices import count

_FLOATS = 2**20  # some faults show only from 512 KiB on
_WAIT_S = 120
_AGREED = "an all-reduce and a DDP step agree"
_DEBUG = "Run again with NCCL_DEBUG=INFO."


def take_part(rank: int, size: int, meeting: str, gpu: int | None) -> str:
    """Run one rank of the collective test. `meeting` is a file:// or tcp:// address for `init_process_group`."""
    import torch
    import torch.distributed as distributed

    device, backend = ("cpu", "gloo") if gpu is None else (f"cuda:{gpu}", "nccl")
    if gpu is not None:
        count(torch)
        torch.cuda.set_device(gpu)
    wait = datetime.timedelta(seconds=_WAIT_S)
    distributed.init_process_group(backend, init_method=meeting, rank=rank, world_size=size, timeout=wait)
    total = torch.full((_FLOATS,), rank + 1.0, device=device)
    distributed.all_reduce(total)
    if not bool((total == size * (size + 1) / 2).all()):
        raise Failed(f"an all-reduce over {size} ranks gave a wrong sum on rank {rank}")
    layer = torch.nn.Linear(4, 1, bias=False).to(device)
    model = torch.nn.parallel.DistributedDataParallel(layer)
    model(torch.full((1, 4), rank + 1.0, device=device)).sum().backward()
    if not torch.allclose(layer.weight.grad.cpu(), torch.full((1, 4), (size + 1) / 2)):
        raise Failed(f"DDP did not average the gradients of {size} ranks")
    distributed.barrier()
    distributed.destroy_process_group()
    return f"{_AGREED} over {size} ranks, by {backend}"


def across_gpus(context: Context) -> str:
    import torch

    size = count(torch)
    if size < 2 or not torch.distributed.is_nccl_available():
        raise Skipped("it needs two GPUs, and NCCL")
    return run_ranks(list(range(size)), context.folder)


def run_ranks(gpus: list[int] | list[None], folder: Path) -> str:
    """Run the collective test with one process for each of `gpus`. `sys.argv[0]` must be the smoke test's zip file."""
    orders = [[rank, len(gpus), (folder / "meeting").as_uri(), gpu] for rank, gpu in enumerate(gpus)]
    logs = [folder / f"{rank}.log" for rank in range(len(gpus))]
    processes = []
    try:
        for rank, order in enumerate(orders):
            with logs[rank].open("w") as log:
                command = [sys.executable, sys.argv[0], "--rank", json.dumps(order)]
                processes.append(subprocess.Popen(command, stdout=log, stderr=log))
        culprit = _first_to_fail(processes)
    finally:
        for process in processes:
            process.kill()
    said = logs[culprit or 0].read_text(errors="replace").strip()
    if culprit is None:
        return next(line for line in said.splitlines() if line.startswith(_AGREED))
    print(said[-4000:], file=sys.stderr)
    last = said.rpartition("\n")[2][:300]
    raise Failed(f"rank {culprit} ended with status {processes[culprit].returncode}: {last}", _DEBUG)


def _first_to_fail(processes: list[subprocess.Popen[bytes]]) -> int | None:
    """Return the first rank that fails, or None. The other ranks would only wait for it and report a timeout."""
    deadline = time.monotonic() + _WAIT_S + 60
    while time.monotonic() < deadline:
        statuses = [process.poll() for process in processes]
        if any(statuses) or None not in statuses:
            return next((rank for rank, status in enumerate(statuses) if status), None)
        time.sleep(0.1)
    raise Failed(f"the ranks did not finish within {_WAIT_S + 60} s", _DEBUG)


def across_nodes(context: Context) -> str:
    """Run this node's rank of the collective test in a Slurm job. ENVBUILDER_MEETING names the first node."""
    import torch

    rank, size = int(os.environ["ENVBUILDER_RANK"]), int(os.environ["ENVBUILDER_RANKS"])
    said = take_part(rank, size, os.environ["ENVBUILDER_MEETING"], 0 if torch.cuda.is_available() else None)
    return "; ".join(filter(None, (said, unusable_infiniband())))


def unusable_infiniband(root: Path = Path("/"), library: str = "libibverbs.so.1") -> str:
    cards = sorted(path.name for path in (root / "sys/class/infiniband").glob("*"))
    if not cards:
        return ""
    try:
        ctypes.CDLL(library)
        cause = "" if any((root / "dev/infiniband").glob("uverbs*")) else "/dev/infiniband is not visible"
    except OSError:
        cause = "libibverbs is not installed"
    return cause and f"this node has InfiniBand ({', '.join(cards)}) that NCCL cannot use, since {cause}"


def infiniband(context: Context) -> str:
    if cause := unusable_infiniband():
        raise Skipped(f"{cause}: traffic between nodes falls back on sockets")
    return "its library and devices are there"

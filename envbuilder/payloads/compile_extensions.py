"""Compile extensions against the installed torch, for the lock's GPUs alone, within this machine's memory.

    python compile-extensions.py FOLDER [pip's options]

It leaves a wheel of each in FOLDER, and passes over those that are there already. MAX_JOBS overrides the
number of jobs. It needs Python 3.8, and nvcc on PATH or under CUDA_HOME.
"""

from __future__ import annotations

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

_CODES = "ENVBUILDER_GPU_CODES"
_GIB = 2**30
_JOB_GIB = 9  # for each compiler that runs, by flash-attn's setup.py


def free_memory(root: Path = Path("/")) -> int:
    """Return the free memory in bytes, capped by the cgroup's limit in a container or a Slurm job."""
    available = re.search(r"MemAvailable:\s*(\d+)", (root / "proc/meminfo").read_text())
    limits = [int(available.group(1)) * 1024 if available else 0]
    for line in (root / "proc/self/cgroup").read_text().splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers in ("", "memory"):
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            for folder in (Path(group), *Path(group).parents):
                limit = root / "sys/fs/cgroup" / controllers / folder.relative_to("/") / name
                if limit.is_file() and limit.read_text().strip().isdigit():
                    limits.append(int(limit.read_text()))
    return min(limits)


def job_count(job_gib: int, memory: int, cores: int) -> int:
    return max(1, min(cores, memory // (job_gib * _GIB)))


def prepare(step: dict[str, Any], scratch: Path) -> tuple[str, dict[str, str]]:
    """Return the notice to print before compiling a package, and the environment variables for the build."""
    memory, chosen = free_memory(), os.environ.get("MAX_JOBS", "")
    jobs = job_count(_JOB_GIB, memory, len(os.sched_getaffinity(0)))
    jobs = max(int(chosen), 1) if chosen.isdigit() else jobs
    needed = jobs * _JOB_GIB
    notice = (
        f"Compiling {step['package']} for {', '.join(step['codes']) or 'its own list of GPUs'}: "
        + "that takes from minutes to hours,"
        + f" with {jobs} job{'s' if jobs > 1 else ''}, and up to {needed} GiB of the {memory / _GIB:.0f} that are free"
        + (". That may not be enough." if needed * _GIB > memory else ".")
    )
    variables = {"MAX_JOBS": str(jobs), _CODES: json.dumps(step["codes"])}
    if step["codes"]:
        variables["TORCH_CUDA_ARCH_LIST"] = ";".join(step["codes"])
    # Most setup scripts write out their own list of GPUs, so the flags are filtered on their way to nvcc.
    nvcc = shlex.split(os.environ.get("PYTORCH_NVCC", "")) or [find_nvcc() or "nvcc"]
    wrapper = scratch / "nvcc"
    wrapper.write_text(
        f'#!/bin/sh\nexec {shlex.join([sys.executable, "-I", __file__, "--nvcc", *nvcc])} "$@"\n'
    )
    wrapper.chmod(0o700)
    return notice, {**variables, "PYTORCH_NVCC": shlex.quote(str(wrapper))}


def find_nvcc() -> str | None:
    """Find the nvcc that torch's extension builder would use."""
    home = os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH")
    if home:
        return shutil.which("nvcc", path=str(Path(home, "bin")))
    return shutil.which("nvcc") or shutil.which("nvcc", path="/usr/local/cuda/bin")


def only_needed(arguments: list[str], codes: dict[str, list[str]]) -> list[str]:
    """Drop nvcc's `-gencode` flags for other GPUs. If that would leave one of ours without code, drop none.

    `codes` maps each of our GPUs to the compiled code that it can run, best first.
    """
    flags: dict[int, str] = {}
    for index, argument in enumerate(arguments):
        found = re.fullmatch(r"(?:-gencode=)?arch=compute_\w+,code=(sm_\w+)", argument)
        if found:
            flags[index] = found.group(1)
    kept = {next((code for code in runs if code in flags.values()), None) for runs in codes.values()}
    if not kept or None in kept:
        return arguments
    dropped = {index for index, code in flags.items() if code not in kept}
    dropped |= {index - 1 for index in dropped if arguments[index - 1] == "-gencode"}
    return [argument for index, argument in enumerate(arguments) if index not in dropped]


def kept_wheel(folder: Path, package: str) -> Path | None:
    prefix = package.replace("-", "_") + "-"
    return next((path for path in folder.glob("*.whl") if path.name.lower().startswith(prefix)), None)


def main(steps: list[dict[str, Any]]) -> int:
    if sys.argv[1:2] == ["--nvcc"]:
        os.execvp(sys.argv[2], only_needed(sys.argv[2:], json.loads(os.environ[_CODES])))
    if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
        print(__doc__, file=sys.stderr)
        return 2
    folder = Path(sys.argv[1])
    for step in steps:
        if kept_wheel(folder, step["package"]):
            print(f"{step['package']} is in {folder} already.", flush=True)
            continue
        with tempfile.TemporaryDirectory(prefix="envbuilder-") as scratch:
            notice, variables = prepare(step, Path(scratch))
            print(notice, flush=True)
            listed = Path(scratch, "requirements.txt")
            listed.write_text(step["line"] + "\n", encoding="utf-8")
            # pip's cache would give back a wheel that was compiled for another torch.
            command = ["wheel", "--verbose", "--no-cache-dir", "--no-deps", "--no-build-isolation"]
            command += ["--wheel-dir", str(folder), *sys.argv[2:]]
            if wrapper := os.environ.get("ENVBUILDER_PIP"):
                # The Dockerfile's, which keeps credentials from the script.
                command = [wrapper, str(listed), *command]
            else:
                command = [sys.executable, "-m", "pip", *command, "-r", str(listed)]
            status = subprocess.call(command, env={**os.environ, **variables})
        if status:
            return status
    return 0


if __name__ == "__main__":
    sys.exit(main(steps=[]))

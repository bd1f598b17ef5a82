"""Check this machine's nvcc against the lock's torch, before anything is downloaded or compiled."""

import os
import re
import subprocess

from envbuilder.core.errors import Unavailable
from envbuilder.core.finding import Finding
from envbuilder.core.lock import Lock
from envbuilder.core.value import Dotted
from envbuilder.matrix.store import Matrix
from envbuilder.payloads.compile_extensions import find_nvcc


def require_toolkit(lock: Lock) -> list[Finding]:
    """Raise `Unavailable` if the lock's packages cannot be compiled with this machine's nvcc.

    If nvcc is the wrong version but the packages compile only on first use, return a warning instead.
    """
    cuda, nvcc = lock.stack.cuda, find_nvcc()
    if not lock.compiled:
        return []
    if not (nvcc or os.environ.get("CUDA_HOME")):
        raise Unavailable(
            f"{', '.join(lock.compiled)} must be compiled, and there is no nvcc on PATH and no CUDA_HOME",
            _how_to_get(cuda),
            code="no-toolkit",
        )
    found = _version_of(nvcc) if nvcc else None
    # torch.utils.cpp_extension refuses another major version, and only warns of another minor one.
    if not (cuda and found) or found.major == cuda.major:
        return []
    later = {row.package for row in Matrix().needs if row.nvcc_at_run_time}
    mismatch = f"{nvcc} is of CUDA {found}, and torch {lock.stack.torch} was built with CUDA {cuda}"
    if now := [name for name in lock.compiled if name not in later]:
        raise Unavailable(
            f"{', '.join(now)} cannot be compiled: {mismatch}",
            f"{_how_to_get(cuda)} A wheel that `lock --prebuilt` or `lock --find-links` finds needs no compiler.",
            code="wrong-toolkit",
        )
    message = f"{', '.join(lock.compiled)} will fail if it compiles its kernels on first use: {mismatch}"
    return [
        Finding(
            code="wrong-toolkit",
            severity="warning",
            message=message,
            remedy=_how_to_get(cuda),
            packages=lock.compiled,
        )
    ]


def _version_of(nvcc: str) -> Dotted | None:
    try:
        said = subprocess.run(
            [nvcc, "--version"], capture_output=True, text=True, timeout=60, check=False
        ).stdout
    except (OSError, subprocess.TimeoutExpired):
        return None
    found = re.search(r"release (\d+\.\d+)", said)
    return Dotted(found[1]) if found else None


def _how_to_get(cuda: Dotted | None) -> str:
    conda = f" or `conda install -c conda-forge cuda-toolkit={cuda}`" if cuda and cuda.major >= 12 else ""
    return (
        f"Get the CUDA {cuda} toolkit, as with `module load cuda/{cuda}`{conda}, and set CUDA_HOME to its folder. "
        "Or run `envbuilder docker build`, which brings its own."
    )

"""Decide which compiled code runs on which GPU. envbuilder's rules import this too, so it imports nothing slow.

Code is named "sm_80", "sm_90a", "compute_90" or "gfx1100", and a GPU "8.6" or "gfx1100".
Source: DEVICE_REQUIREMENT in torch/cuda/__init__.py of torch 2.16.0.
"""

from __future__ import annotations

_THOR = {101, 110}  # one chip, renamed in CUDA 13


def level(name: str) -> int:
    """Return a compute capability as an integer: 86 for "sm_86", "compute_86" and "8.6"."""
    return int(name.rpartition("_")[2].rstrip("af").replace(".", ""))


def in_family(code: str, gpu: str) -> bool:
    """Return whether native `code` is built for this GPU, or for an earlier one with the same major version.

    Code with the suffix "a", such as "sm_90a", is only for its exact GPU.
    """
    if gpu.startswith("gfx") or not code.startswith("sm_"):
        return code == gpu
    built, chip = level(code), level(gpu)
    return built == chip or (not code.endswith("a") and built < chip and built // 10 == chip // 10)


def runs_natively(code: str, gpu: str, cuda: str | None) -> bool:
    """Return whether native `code` runs on a GPU, given the CUDA version that it was built with.

    A Jetson needs code built for exactly its chip, except Xavier and Orin from CUDA 13.2 on.
    """
    if gpu.startswith("gfx") or not code.startswith("sm_"):
        return code == gpu
    levels = {level(code), level(gpu)}
    if len(levels) == 1 or levels == _THOR:
        return True
    recent = cuda and tuple(map(int, cuda.split(".")[:2])) >= (13, 2)
    jetsons = {53, 62} if recent else {53, 62, 72, 87}
    return in_family(code, gpu) and not levels & (jetsons | _THOR)


def compiles_for(code: str, gpu: str, cuda: str | None = None) -> bool:
    """Return whether `code` is PTX that the driver could compile for this GPU on first use."""
    if gpu.startswith("gfx") or not code.startswith("compute_"):
        return False
    if code[-1].isdigit():
        return level(code) <= level(gpu)
    return runs_natively(code.replace("compute", "sm"), gpu, cuda)


def uncovered(gpus: list[str], codes: list[str], cuda: str | None) -> list[str]:
    return [
        gpu
        for gpu in gpus
        if not any(runs_natively(code, gpu, cuda) or compiles_for(code, gpu, cuda) for code in codes)
    ]

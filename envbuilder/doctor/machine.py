"""Find what is wrong with the machine itself: the driver, variables that hide GPUs, the compilers, and WSL."""

import re
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from envbuilder.core.finding import Finding
from envbuilder.core.hardware import Gpu, Target
from envbuilder.core.pins import Pins
from envbuilder.doctor.environment import Environment
from envbuilder.host.faults import FAULTS
from envbuilder.matrix.store import Matrix
from envbuilder.payloads.doctor import GPU_KERNELS
from envbuilder.rules.compiler import compiler_finding
from envbuilder.rules.rules import need_of

# The codes of driver faults: those from detecting the machine, and those of torch's messages about the same faults.
DRIVER_CODES = (*FAULTS, "no-driver-reached", "driver-version-mismatch", "insufficient-driver")

_WSL_GUIDE = "https://docs.nvidia.com/cuda/archive/12.2.2/wsl-user-guide/index.html"
_NEVER_INSIDE = "Never install a driver inside WSL"
_SELECTORS = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")
_ABSENT = ("no-driver", "no-gpu")  # as on a login node, where nothing is wrong
_NEEDS_NEWER_DRIVER = ("driver-too-old", "driver-older-than-gpu", "driver-dropped-gpu", "triton-driver")


def host_findings(found: Iterable[Finding], environment: Environment) -> Iterator[Finding]:
    """Adapt the findings from detecting the machine. A failing driver is an error here, where `check` only warns."""
    for finding in found:
        if finding.code in _ABSENT:
            remedy = "Run this where the job runs, or describe that machine with --gpu and --driver."
            yield replace(finding, message=f"{finding.message}, so no GPU was judged", remedy=remedy)
        elif finding.code in FAULTS:
            # A container may be given CUDA without the library that nvidia-smi uses.
            yield replace(finding, severity="warning" if environment.passed(GPU_KERNELS) else "error")
        elif finding.code != "assumed-platform":  # the environment shows the real platform
            yield finding


def driver_fails(found: Iterable[Finding]) -> bool:
    return any(finding.code in FAULTS and finding.code not in _ABSENT for finding in found)


def for_wsl(finding: Finding) -> Finding:
    """Reword a driver finding for WSL, where the driver must be changed in Windows and never inside Linux."""
    if finding.code in DRIVER_CODES:
        return replace(
            finding,
            severity="warning" if finding.severity == "note" else finding.severity,
            remedy="Install or update the NVIDIA driver in Windows, then run `wsl --shutdown` there. "
            f"{_NEVER_INSIDE}: it hides the driver that Windows provides.",
        )
    if finding.code in _NEEDS_NEWER_DRIVER:
        return replace(finding, remedy=f"{finding.remedy} {_NEVER_INSIDE}: change it in Windows.")
    return finding


def wsl_findings(environment: Environment) -> Iterator[Finding]:
    drivers = [library for library in environment.libraries if re.match(r"libcuda\.so\.\d{3}", library.name)]
    if environment.wsl and (
        inside := next((library for library in drivers if library.origin == "system"), None)
    ):
        yield Finding(
            code="driver-inside-wsl",
            severity="warning" if environment.passed(GPU_KERNELS) else "error",
            message=f"a Linux driver is installed inside WSL ({inside.path}), where it can hide the Windows driver",
            remedy=f"Remove the package that owns it (`dpkg -S {inside.name}` names it), then run "
            f"`wsl --shutdown` in Windows. {_NEVER_INSIDE}.",
            found=inside.path,
            source=_WSL_GUIDE,
        )


def hiding_variables(environment: Environment, target: Target, cards: tuple[Gpu, ...]) -> list[str]:
    """List the variables that hide every GPU from CUDA.

    `cards` are this machine's GPUs. It is empty if the target is another machine.
    """

    def hides(value: str) -> bool:
        # The runtime stops at the first entry that names no device.
        first = value.split(",")[0].strip()
        if index := re.match(r"\+?([0-9]{1,9})", first):
            return bool(cards) and not any(gpu.mig_profiles for gpu in cards) and int(index[1]) >= len(cards)
        return not first.startswith(("GPU-", "MIG-"))

    if target.cpu or environment.passed(GPU_KERNELS):
        return []
    names = _SELECTORS if target.amd else _SELECTORS[:1]
    return [name for name in names if name in environment.variables and hides(environment.variables[name])]


def visibility_findings(
    environment: Environment, target: Target, cards: tuple[Gpu, ...]
) -> Iterator[Finding]:
    for name in hiding_variables(environment, target, cards):
        value = environment.variables[name]
        count = f": this machine has {len(cards)}, numbered from 0" if cards else ""
        yield Finding(
            code="gpus-hidden",
            severity="error" if target.gpus else "warning",
            message=f"{name}={value!r} hides every GPU{count}",
            remedy="Ask the scheduler for a GPU (--gres=gpu:1), and let the scheduler set the variable."
            if "SLURM_JOB_ID" in environment.variables
            else f"Unset {name}, or give it a GPU's number.",
            found=value,
        )


def compiler_findings(environment: Environment, pins: Pins, matrix: Matrix) -> Iterator[Finding]:
    needs = [need for name in pins.versions if (need := need_of(name, pins, matrix))]
    if "triton" in pins and not environment.windows and not (environment.compiler and environment.headers):
        yield compiler_finding(
            pins.versions.get("torch"),
            compiler=environment.compiler,
            chosen=environment.variables.get("CC"),
            users=[need.package for need in needs if need.triton],
        )
    cuda, toolkit = pins.build and pins.build.cuda, environment.toolkit
    for need in needs:
        if need.nvcc_at_run_time and cuda and (not toolkit or toolkit.major != cuda.major):
            yield Finding(
                code="toolkit-mismatch",
                severity="warning",
                message=f"{need.package} compiles at first use and needs an nvcc of CUDA {cuda.major}, "
                + (f"not {toolkit}" if toolkit else "and there is none"),
                remedy=f"Install or load a CUDA {cuda.major} toolkit, and point CUDA_HOME at it.",
                needed=f"nvcc {cuda.major}.x",
                found=f"nvcc {toolkit}" if toolkit else None,
                source=need.source,
            )

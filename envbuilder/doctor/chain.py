"""Summarize a diagnosis as a chain of layers, from the driver up to the Hugging Face packages, each with its status."""

from collections.abc import Sequence
from typing import Literal

from envbuilder.core.finding import Finding
from envbuilder.core.value import Value
from envbuilder.doctor.diagnose import Case
from envbuilder.doctor.environment import FAMILY, pins_of
from envbuilder.doctor.libraries import bnb_library
from envbuilder.doctor.machine import DRIVER_CODES
from envbuilder.matrix.store import Matrix
from envbuilder.payloads.doctor import GPU_KERNELS

Status = Literal["ok", "warning", "broken", "absent", "untried"]

_HUGGING_FACE = ("transformers", "peft", "accelerate", "datasets", "trl", "diffusers")
_WITH_TORCH = (*FAMILY, "flash-attn", "numpy", "triton", "python", "setuptools", "mkl", "libcurand")
_BY_CODE = {
    **dict.fromkeys((*DRIVER_CODES, "driver-older-than-gpu", "driver-dropped-gpu"), "driver"),
    **dict.fromkeys(("driver-inside-wsl", "windows-driver", "linux-driver"), "driver"),
    **dict.fromkeys(("no-gpu", "gpu-unreachable", "gpu-faulty", "gpu-lost", "gpus-hidden"), "gpu"),
    **dict.fromkeys(("no-gpu-visible", "out-of-memory", "unknown-gpu", "ambiguous-gpu"), "gpu"),
    "jetson": "torch",
    "shadowed-library": "toolkit",
}


class ChainLink(Value, frozen=True, kw_only=True):
    name: str
    status: Status
    detail: str


def link_of(finding: Finding) -> str:
    if finding.code in _BY_CODE:
        return _BY_CODE[finding.code]
    if not finding.packages:
        return "toolkit"
    if "bitsandbytes" in finding.packages:
        return "bitsandbytes"
    # A missing dependency belongs to the package that needs it.
    packages = finding.packages[-1:] if finding.code == "missing-dependency" else finding.packages
    low = all(name in _WITH_TORCH or name.startswith(("nvidia-", "cuda-")) for name in packages)
    return "torch" if low else "huggingface"


def chain(case: Case, findings: Sequence[Finding], matrix: Matrix) -> list[ChainLink]:
    def status(link: ChainLink) -> Status:
        severities = {finding.severity for finding in findings if link_of(finding) == link.name}
        return "broken" if "error" in severities else "warning" if "warning" in severities else link.status

    return [
        ChainLink(name=link.name, status=status(link), detail=link.detail) for link in _links(case, matrix)
    ]


def _links(case: Case, matrix: Matrix) -> list[ChainLink]:
    environment, target = case.environment, case.target
    pins = pins_of(environment, target, matrix)

    def link(name: str, detail: str, lacking: str, trials: Sequence[str] = ()) -> ChainLink:
        untried = any(environment.has(trial) and trial not in environment.trials for trial in trials)
        status: Status = "absent" if not detail else "untried" if untried else "ok"
        return ChainLink(name=name, status=status, detail=detail or lacking)

    def listed(names: Sequence[str]) -> list[str]:
        return [f"{name} {pins.versions.get(name, '(unknown version)')}" for name in names if name in pins]

    driver = f"{target.driver}{' in Windows, through WSL' if target.wsl else ''}" if target.driver else ""
    gpus = " + ".join(dict.fromkeys(gpu.label for gpu in target.gpus))
    ran = environment.passed(GPU_KERNELS)
    nvcc = f"nvcc {environment.toolkit}; torch does not use it" if environment.toolkit else ""
    torch = [pins.build.label] if pins.build else listed(["torch"])
    library = bnb_library(environment, pins, target)
    bnb = listed(["bitsandbytes"]) + ([library.name] if library else [])
    return [
        link(
            "driver", driver or ("amdgpu" if target.amd else ""), "not wanted" if target.cpu else "none known"
        ),
        link(
            "gpu",
            gpus and gpus + (", ran a kernel" if ran else ", judged by the rules only: no kernel ran"),
            "not wanted" if target.cpu else "none known",
        ),
        link("toolkit", nvcc, "no nvcc; torch needs none"),
        link(
            "torch", ", ".join(torch and torch + listed([*FAMILY[1:], "numpy"])), "not installed", ["torch"]
        ),
        link("bitsandbytes", ", ".join(bnb), "not installed", ["bitsandbytes"]),
        link("huggingface", ", ".join(listed(_HUGGING_FACE)), "not installed", _HUGGING_FACE),
    ]

# mypy: disable-error-code="import-not-found"
"""Check that the installed packages match the lock, and that torch has code for the target's GPUs."""

from __future__ import annotations

import json
import re
import sys
from importlib import metadata
from pathlib import Path
from urllib.parse import unquote

from .architectures import uncovered
from .check import Context, Expected, Failed, Skipped, installed_version

REINSTALL = "Install from the lock again, with `envbuilder install` or `envbuilder docker build`."
RELOCK = "Lock again for this GPU, and install that lock."
_TORCH_OWN = re.compile(r"nvidia-|cuda-|triton$|pytorch-triton")
_VARIANT = re.compile(r"cpu|cu\d+|rocm[\d.]+")
_LISTED = 8


def versions(context: Context) -> str:
    expected = context.expected
    if expected is None:
        raise Skipped("there is no lock to compare with")
    pins = expected.pins
    if _torch_from_conda(expected):
        pins = {name: pin and pin.split("+")[0] for name, pin in pins.items() if not _TORCH_OWN.match(name)}
        # Conda may have installed other releases of torch's dependencies, so only check that those are present.
        brought = {
            path.name.rsplit("-", 2)[0].replace("_", "-")
            for path in Path(sys.prefix, "conda-meta").glob("*.json")
        }
        pins = {name: None if name in brought else pin for name, pin in pins.items()}
    python = ".".join(map(str, sys.version_info[:3]))
    wrong = []
    if python.split(".")[:2] != expected.python.split(".")[:2]:
        wrong.append(f"Python is {python}, not {expected.python}")
    missing = []
    for name, pin in pins.items():
        found = installed_version(name)
        if found is None:
            missing.append(f"{name} is missing")
        elif pin is not None and _normal(found := _with_label(name, found, pin)) != _normal(pin):
            wrong.append(f"{name} is {found}, not {pin}")
    wrong += missing
    if wrong:
        more = f"; and {len(wrong) - _LISTED} more" if len(wrong) > _LISTED else ""
        raise Failed("; ".join(wrong[:_LISTED]) + more, REINSTALL)
    return f"Python {python} and {len(pins)} packages equal the lock"


def _with_label(name: str, found: str, pin: str) -> str:
    """Return the installed version `found`, adding its local part (after "+") if only the wheel's file name had it.

    flash-attn, mamba-ssm and causal-conv1d rename each wheel after its build, to 2.8.3+cu12torch2.8cxx11abiTRUE,
    while its METADATA says 2.8.3.
    """
    label = pin.partition("+")[2]
    if "+" in found or not label:
        return found
    origin = json.loads(metadata.distribution(name).read_text("direct_url.json") or "{}").get("url", "")
    if origin.endswith(".whl"):
        return unquote(origin).rpartition("/")[2].split("-")[1]
    return found if _VARIANT.fullmatch(label) else f"{found}+{label}"


def _normal(version: str) -> str:
    """Normalize a version for comparison, so that 2025.01.0 equals 2025.1."""
    version = re.sub(r"\d+", lambda number: str(int(number.group())), version.lower())
    return re.sub(r"(\.0)+(?=$|[+a-z]|\.[a-z])", "", version)


def _torch_from_conda(expected: Expected) -> bool:
    """Return whether torch came from conda, which brings CUDA as conda packages in place of the lock's wheels."""
    return expected.native_conda and any(Path(sys.prefix, "conda-meta").glob("pytorch-[0-9]*.json"))


def torch_build(context: Context) -> str:
    import torch

    if torch.version.cuda:
        build, variant = f"CUDA {torch.version.cuda}", "cu" + "".join(torch.version.cuda.split(".")[:2])
    elif getattr(torch.version, "hip", None):
        build, variant = f"ROCm {torch.version.hip}", "rocm"  # HIP's version may differ from ROCm's
    else:
        build, variant = "the CPU only", "cpu"
    found = f"torch {torch.__version__} for {build}"
    expected = context.expected
    if expected is not None and not expected.cpu:
        locked = "rocm" if expected.variant.startswith("rocm") else expected.variant
        same = variant[:2] == locked[:2] if _torch_from_conda(expected) else variant == locked
        if not same:
            raise Failed(f"the lock has the {expected.variant} build, and this is {found}", REINSTALL)
    if torch.arange(4.0).sum().item() != 6:
        raise Failed(f"{found} cannot add")
    return found


def numpy_bridge(context: Context) -> str:
    import numpy
    import torch

    try:
        back = torch.from_numpy(torch.arange(4).numpy() + 1).tolist()
    except (RuntimeError, TypeError) as error:
        old_torch = not numpy.__version__.startswith("1.")
        raise Failed(
            f"torch {torch.__version__} cannot exchange arrays with NumPy {numpy.__version__}: {error}",
            "This torch was built for NumPy 1: install `numpy<2`." if old_torch else REINSTALL,
        ) from error
    if back != [1, 2, 3, 4]:
        raise Failed(f"[1, 2, 3, 4] came back from NumPy as {back}", REINSTALL)
    return f"torch exchanges arrays with NumPy {numpy.__version__}"


def target_architectures(context: Context) -> list[str]:
    if context.expected is None:
        raise Skipped("there is no lock to name a target")
    if not context.expected.architectures:
        raise Skipped("the lock is for the CPU")
    return context.expected.architectures


def torch_code(context: Context) -> str:
    import torch

    target = target_architectures(context)
    # `torch.cuda.get_arch_list()` is empty on a host without a GPU.
    flags = getattr(torch._C, "_cuda_getArchFlags", lambda: None)() or ""
    code = re.findall(r"(?:sm_|compute_|gfx)[0-9a-z-]+", flags)
    if not code and getattr(torch.version, "hip", None):
        raise Skipped("this ROCm build does not list its targets")
    left = uncovered(target, code, torch.version.cuda)
    if left:
        raise Failed(
            f"torch has no code for {', '.join(left)}: it has {' '.join(code) or 'none for any GPU'}",
            RELOCK,
        )
    return f"torch has code for {', '.join(target)}"

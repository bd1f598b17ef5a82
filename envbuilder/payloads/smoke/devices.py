# mypy: disable-error-code="import-not-found"
"""Find the GPUs. Distinguish a host that has no GPU from a host whose GPU this torch cannot use."""

from __future__ import annotations

import ctypes
import os
import sys
from pathlib import Path
from typing import Any

from .check import Context, Failed, Skipped

_VISIBLE = ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")  # HIP reads the first that is set
_NO_DEVICE, _STUB_LIBRARY = 100, 34  # CUresult, from cuda.h
_WINDOWS = sys.platform == "win32"


def only(index: int | None, *, rocm: bool = False) -> dict[str, str]:
    """Return the environment variables that limit a child process to the GPU `index`, or to no GPU for None."""
    if index is None:
        # Use "" for CUDA, since vllm passes the value to NVML, which refuses -1. But Windows treats "" as unset.
        return {"HIP_VISIBLE_DEVICES": "-1", "CUDA_VISIBLE_DEVICES": "-1" if _WINDOWS else ""}
    names = _VISIBLE if rocm else _VISIBLE[1:]
    # A scheduler may have set the variable already, to UUIDs or to a list such as "2,5". Index 1 then means GPU 5.
    granted = next((os.environ[name] for name in names if name in os.environ), None)
    return dict.fromkeys(names, granted.split(",")[index].strip() if granted is not None else str(index))


def architecture(card: Any) -> str | None:
    """Return a GPU's architecture, such as 8.6 or gfx1100, from torch's device properties."""
    import torch

    if getattr(torch.version, "hip", None):
        return getattr(card, "gcnArchName", "").split(":")[0] or None
    return f"{card.major}.{card.minor}"


def count(torch: Any) -> int:
    """Return CUDA's own count of GPUs, and make torch report the same.

    torch parses CUDA_VISIBLE_DEVICES itself: 1.13 finds no device in a UUID or a MIG name (pytorch#90543),
    and later releases count MIG slices wrongly until CUDA has started (pytorch#131667).
    """
    exact = getattr(torch._C, "_cuda_getDeviceCount", None)
    if exact and exact():
        torch.cuda.device_count = exact
        torch.cuda.init()
    return int(torch.cuda.device_count())


def gpus(context: Context) -> str:
    import torch

    rocm = bool(getattr(torch.version, "hip", None))
    driver = _amd_driver() if rocm else _nvidia_driver()
    context.facts["driver"] = driver
    if not torch.cuda.is_available():
        _explain_absence(torch, driver, rocm)
    found = []
    for index in range(count(torch)):
        card = torch.cuda.get_device_properties(index)
        found.append({"index": index, "name": card.name, "capability": architecture(card)})
    if not found:
        raise Failed("torch reports a working driver, and no GPU", "Check CUDA_VISIBLE_DEVICES.")
    context.facts.update(gpus=found, rocm=rocm)
    listed = ", ".join(f"{gpu['name']} ({gpu['capability']})" for gpu in found)
    return f"{listed} on driver {driver}" if driver else listed


def _explain_absence(torch: Any, driver: str | None, rocm: bool) -> None:
    hidden = [name for name in _VISIBLE[0 if rocm else 1 :] if os.environ.get(name) in ("", "-1")]
    if hidden:
        raise Skipped(f"{hidden[0]} hides every GPU")
    if rocm:
        if not Path("/dev/kfd").exists():
            raise Skipped("no AMD GPU is visible: there is no /dev/kfd")
        if not os.access("/dev/kfd", os.R_OK | os.W_OK):
            raise Failed("this user cannot open /dev/kfd", "Join the group that owns it: render or video.")
    else:
        _require_nvidia_gpu()
    if not (rocm or torch.version.cuda):
        raise Failed(
            f"this host has a GPU, and torch {torch.__version__} is for the CPU only",
            "Run `envbuilder lock` on this host, and install that lock.",
        )
    try:
        torch.cuda.init()
        cause = "it gives no reason"
    except (RuntimeError, AssertionError) as error:
        cause = str(error).splitlines()[0]
    raise Failed(
        f"torch {torch.__version__} cannot use this host's GPU (driver {driver or 'unknown'}): {cause}",
        "Run `envbuilder doctor` on this host.",
    )


def _require_nvidia_gpu() -> None:
    try:
        cuda = ctypes.CDLL("nvcuda.dll" if _WINDOWS else "libcuda.so.1")
    except OSError:
        raise Skipped("no NVIDIA driver is visible") from None
    status = cuda.cuInit(0)
    # Login nodes often have the driver's libraries and no card.
    no_card = status != 0 and not _WINDOWS and not any(map(os.path.exists, ("/dev/nvidiactl", "/dev/dxg")))
    if no_card or status in (_NO_DEVICE, _STUB_LIBRARY):
        raise Skipped("the NVIDIA driver finds no GPU")


def _nvidia_driver() -> str | None:
    try:
        nvml = ctypes.CDLL("nvml.dll" if _WINDOWS else "libnvidia-ml.so.1")
        if nvml.nvmlInit_v2() != 0:
            return None
        version = ctypes.create_string_buffer(80)
        nvml.nvmlSystemGetDriverVersion(version, len(version))
        nvml.nvmlShutdown()
    except (OSError, AttributeError):
        return None
    return version.value.decode() or None


def _amd_driver() -> str | None:
    version = Path("/sys/module/amdgpu/version")  # absent with the kernel's own module
    return version.read_text().strip() if version.exists() else None

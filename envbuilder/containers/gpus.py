"""Find the GPUs, devices and groups that this host must pass to a container."""

import os
from pathlib import Path

from envbuilder.containers.protocol import Vendor
from envbuilder.core.errors import Unavailable
from envbuilder.core.hardware import Host
from envbuilder.core.lock import LockedStack

AMD_DEVICES = ("/dev/kfd", "/dev/dri")
CDI_DEVICE = "nvidia.com/gpu=all"
# NCCL's ranks communicate through /dev/shm, and an engine's default of 64 MB is too little (NVIDIA/nccl#290). This size
# is only a limit: no memory is reserved.
SHARED_MEMORY = "8g"
# Hides all GPUs. If NVIDIA's runtime is the default, the image's own value of this variable could expose them.
NO_GPUS = {"NVIDIA_VISIBLE_DEVICES": "void"}

_SELECTORS = ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")


def host_has_gpu(vendor: Vendor) -> bool:
    if vendor == "amd":
        return all(Path(device).exists() for device in AMD_DEVICES)
    return any(not gpu.gfx for gpu in _this_host().gpus)


def why_not_served(stack: LockedStack) -> str | None:
    """Return why the stack cannot run on this host's GPUs or driver, or None if it can."""
    host = _this_host()
    for gpu in host.gpus:
        if gpu.architecture and stack.architectures and gpu.architecture not in stack.architectures:
            return f"it has no code for this host's {gpu.label}"
    if host.driver and stack.min_driver and not host.driver.reaches(stack.min_driver):
        return f"it needs driver {stack.min_driver}, and this host has {host.driver}"
    return None


def _this_host() -> Host:
    from envbuilder.host.detect import detect_host
    from envbuilder.matrix.store import Matrix

    try:
        return detect_host(Matrix())
    except Unavailable:
        return Host()


def amd_groups() -> list[str]:
    """Return the ids of the groups that own AMD's devices. In an image, `render` and `video` may have other ids."""
    kfd, dri = map(Path, AMD_DEVICES)
    devices = [device for device in (kfd, *dri.glob("renderD*"), *dri.glob("card*")) if device.exists()]
    return [str(group) for group in sorted({device.stat().st_gid for device in devices} - {0})]


def granted_gpus() -> dict[str, str]:
    """Return the environment variables by which a scheduler or the user limits this job to certain GPUs."""
    return {name: os.environ[name] for name in _SELECTORS if name in os.environ}

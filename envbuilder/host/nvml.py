"""Ask the driver through NVML. This is the only importer of pynvml."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import pynvml

from envbuilder.core.hardware import Gpu, Host
from envbuilder.core.value import Dotted
from envbuilder.host.faults import fault
from envbuilder.host.fields import driver_in
from envbuilder.host.names import mig_profile

_INIT_FAULTS = {
    pynvml.NVML_ERROR_DRIVER_NOT_LOADED: "driver-not-loaded",
    pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH: "driver-library-mismatch",
    pynvml.NVML_ERROR_NO_PERMISSION: "driver-no-permission",
}
_LOST = (pynvml.NVML_ERROR_GPU_IS_LOST, pynvml.NVML_ERROR_RESET_REQUIRED, pynvml.NVML_ERROR_UNKNOWN)


def ask_nvml() -> Host | None:
    """Detect the GPUs through NVML. Return None if NVML cannot answer, so that nvidia-smi is tried next."""
    try:
        pynvml.nvmlInit()
        try:
            return _host()
        finally:
            _optional(pynvml.nvmlShutdown)
    except pynvml.NVMLError as error:
        if error.value in _INIT_FAULTS:
            raise fault(_INIT_FAULTS[error.value]) from None
        return None


def _optional(call: Callable[..., Any], *args: object) -> Any:
    # An old driver lacks some calls, and under WSL driver 555 gives names that are not text.
    with suppress(pynvml.NVMLError, UnicodeDecodeError):
        return call(*args)
    return None


def _host() -> Host:
    cuda = _optional(pynvml.nvmlSystemGetCudaDriverVersion)  # 11070 is 11.7
    gpus = (_gpu(index) for index in range(pynvml.nvmlDeviceGetCount()))
    return Host(
        driver=driver_in(pynvml.nvmlSystemGetDriverVersion()),
        cuda=Dotted(f"{cuda // 1000}.{cuda % 1000 // 10}") if cuda else None,
        gpus=tuple(gpu for gpu in gpus if gpu),
    )


def _gpu(index: int) -> Gpu | None:
    try:
        handle = pynvml.nvmlDeviceGetHandleByIndex(index)
    except pynvml.NVMLError as error:
        # The count includes the GPUs that a scheduler keeps for other jobs.
        return None if error.value == pynvml.NVML_ERROR_NO_PERMISSION else Gpu(faulty=True)
    capability, faulty = None, False
    try:
        capability = Dotted("{}.{}".format(*pynvml.nvmlDeviceGetCudaComputeCapability(handle)))
    except pynvml.NVMLError as error:
        faulty = error.value in _LOST
    slices = _slices(handle)
    names = [_optional(pynvml.nvmlDeviceGetName, part) or "" for part in slices]
    slice_mib = min(filter(None, map(_memory_mib, slices)), default=None)
    return Gpu(
        name=_optional(pynvml.nvmlDeviceGetName, handle),
        capability=capability,
        memory_mib=_memory_mib(handle) or slice_mib,  # in a container only the slice answers
        mig_profiles=tuple(filter(None, map(mig_profile, names))),
        slice_mib=slice_mib,
        faulty=faulty,
    )


def _slices(handle: object) -> list[object]:
    current, _pending = _optional(pynvml.nvmlDeviceGetMigMode, handle) or (0, 0)
    slots = _optional(pynvml.nvmlDeviceGetMaxMigDeviceCount, handle) if current else 0
    found = (_optional(pynvml.nvmlDeviceGetMigDeviceHandleByIndex, handle, at) for at in range(slots or 0))
    return [part for part in found if part is not None]


def _memory_mib(handle: object) -> int | None:
    memory = _optional(pynvml.nvmlDeviceGetMemoryInfo, handle)
    return None if memory is None else memory.total // 2**20 or None

"""The ways in which a driver fails to answer. Their codes are stable, and `doctor` reports them too."""

from envbuilder.core.errors import Unavailable

_DESCRIBE = "To describe another machine, give --gpu and --driver, or --host FILE. To use no GPU, give --cpu."
FAULTS = {
    "no-driver": ("no NVIDIA driver and no AMD GPU was found", _DESCRIBE),
    "no-gpu": (
        "the NVIDIA driver shows no GPU that this process may use",
        f"On a cluster, request a GPU for the job. {_DESCRIBE}",
    ),
    "driver-not-loaded": (
        "the NVIDIA driver is not loaded",
        f"Install or load the driver (under WSL, install it in Windows, never in Linux). {_DESCRIBE}",
    ),
    "driver-library-missing": (
        "the NVIDIA kernel module is loaded, but neither its library nor nvidia-smi is here",
        "Start a container with --gpus all (Docker) or --nv (Apptainer). "
        f"Outside a container, install the driver's tools. {_DESCRIBE}",
    ),
    "driver-library-mismatch": (
        "the NVIDIA driver's library and its kernel module have different versions",
        "The driver was upgraded while it was loaded: reboot.",
    ),
    "gpu-unreachable": (
        "the NVIDIA driver cannot reach any GPU",
        "Look for Xid errors in `dmesg`, then reset the GPU or reboot. Changing packages will not fix this.",
    ),
    "driver-no-permission": (
        "this user has no permission to use the NVIDIA driver",
        "Check the permissions of /dev/nvidia*, or run inside a job that has a GPU.",
    ),
    "driver-failed": (
        "the NVIDIA driver does not answer",
        f"Run nvidia-smi and fix what it reports. {_DESCRIBE}",
    ),
    "compute-cap-unsupported": (
        "this nvidia-smi is too old to have the field compute_cap",
        "Save `nvidia-smi --query-gpu=name,driver_version,memory.total --format=csv` instead.",
    ),
}
_SIGNS = {
    "driver/library version mismatch": "driver-library-mismatch",
    "communicate with the nvidia driver": "driver-not-loaded",
    "driver not loaded": "driver-not-loaded",
    "unable to determine the device handle": "gpu-unreachable",
    "no devices were found": "no-gpu",
    "no devices found": "no-gpu",
    'field "compute_cap" is not a valid field': "compute-cap-unsupported",
    "nvml: insufficient permissions": "driver-no-permission",
    "failed to initialize nvml": "driver-failed",
    "couldn't find libnvidia-ml": "driver-failed",
    "nvidia-smi: command not found": "no-driver",
    "nvidia-smi: not found": "no-driver",
    "'nvidia-smi' not found": "no-driver",
    "'nvidia-smi' is not recognized": "no-driver",
}


def fault(code: str, detail: str = "") -> Unavailable:
    message, remedy = FAULTS[code]
    return Unavailable(f"{message} ({detail})" if detail else message, remedy, code=code)


def fault_in(text: str) -> str | None:
    """Return the code of the driver failure that nvidia-smi's output shows, or None."""
    said = " ".join(text.lower().split())
    return next((code for sign, code in _SIGNS.items() if sign in said), None)

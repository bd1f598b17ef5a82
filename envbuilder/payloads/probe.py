"""Print this node's GPUs and driver as one line of JSON, which `envbuilder fleet plan` reads.

It runs on a node's system Python, from 3.6 on, with the standard library alone.
"""

import ctypes
import json
import os
import platform
import re
import subprocess
import sys
from pathlib import Path

MARK = '{"host_version": 1, "probe": 1'

_NO_PERMISSION = 4
_LOST = (15, 16, 999)
_INIT_FAULTS = {4: "driver-no-permission", 9: "driver-not-loaded", 18: "driver-library-mismatch"}
_BUFFER = 96


class Nvml:
    def __init__(self) -> None:
        self.library = ctypes.CDLL("libnvidia-ml.so.1")

    def call(self, name: str, *arguments: object) -> int:
        """Call an NVML function and return its status, or -1 if an old driver lacks that function."""
        function = getattr(self.library, "nvml" + name, None)
        return int(function(*arguments)) if function else -1

    def text(self, name: str, *arguments: object) -> "str | None":
        buffer = ctypes.create_string_buffer(_BUFFER)
        return (
            None if self.call(name, *arguments, buffer, _BUFFER) else buffer.value.decode("utf-8", "replace")
        )

    def number(self, name: str, *arguments: object) -> int:
        found = ctypes.c_int()
        return 0 if self.call(name, *arguments, ctypes.byref(found)) else found.value

    def mib(self, handle: object) -> "int | None":
        memory = (ctypes.c_ulonglong * 3)()  # total, free, used
        return None if self.call("DeviceGetMemoryInfo", handle, memory) else memory[0] // 2**20 or None

    def gpu(self, index: int) -> "dict[str, object] | None":
        handle, major, minor = ctypes.c_void_p(), ctypes.c_int(), ctypes.c_int()
        status = self.call("DeviceGetHandleByIndex_v2", index, ctypes.byref(handle))
        if status:
            # NVML also counts the GPUs that a scheduler reserves for other jobs. Leave those out.
            return None if status == _NO_PERMISSION else {"faulty": True}
        status = self.call("DeviceGetCudaComputeCapability", handle, ctypes.byref(major), ctypes.byref(minor))
        return {
            "name": self.text("DeviceGetName", handle),
            "capability": None if status else f"{major.value}.{minor.value}",
            "memory_mib": self.mib(handle),
            "faulty": status in _LOST,
        }


def ask_nvml() -> "dict[str, object] | None":
    try:
        nvml = Nvml()
    except OSError:
        return None
    status = nvml.call("InitWithFlags", 0)
    status = nvml.call("Init_v2") if status == -1 else status
    if status:
        return {"error": _INIT_FAULTS[status]} if status in _INIT_FAULTS else None
    cuda = nvml.number("SystemGetCudaDriverVersion")  # 11070 is 11.7
    gpus = [nvml.gpu(index) for index in range(nvml.number("DeviceGetCount_v2"))]
    found = {
        "driver": nvml.text("SystemGetDriverVersion"),
        "cuda": f"{cuda // 1000}.{cuda % 1000 // 10}" if cuda else None,
        "gpus": [gpu for gpu in gpus if gpu],
    }
    nvml.call("Shutdown")
    return dict(found) if found["gpus"] else {"error": "no-gpu"}


def ask_smi() -> "dict[str, object] | None":
    """Detect the GPUs with nvidia-smi, asking only for fields that every version has. None if it is not installed."""
    command = ["nvidia-smi", "--query-gpu=name,driver_version,memory.total", "--format=csv,noheader,nounits"]
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
    except OSError:
        return None
    said = done.stdout.decode("utf-8", "replace")
    rows = re.findall(r"(?m)^([^,\n]+), ([0-9.]+), ([^,\n]+)$", said)
    if not rows:
        return {"error": "driver-failed", "said": said[:1000]}
    gpus = [{"name": name, "memory_mib": memory if memory.isdigit() else None} for name, _, memory in rows]
    return {"driver": rows[0][1], "gpus": gpus}


def read(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip(" \n\0")
    except OSError:  # absent, or kept by a scheduler for another job
        return ""


def nvidia_module_version(root: Path) -> str:
    return read(root / "module/nvidia/version")


def has_nvidia_card(root: Path) -> bool:
    return any(
        read(device / "vendor") == "0x10de" and read(device / "class").startswith("0x03")
        for device in root.glob("bus/pci/devices/*")
    )


def gfx_name(version: int) -> str:
    """Convert AMD's numeric target version to its name: 90010 gives "gfx90a"."""
    return f"gfx{version // 10000}{version // 100 % 100:x}{version % 100:x}"


def ask_sysfs(root: Path) -> "dict[str, object]":
    if nvidia_module_version(root):
        return {"error": "driver-library-missing"}
    if has_nvidia_card(root):
        return {"error": "driver-not-loaded"}
    gpus = []
    for path in sorted(root.glob("class/kfd/kfd/topology/nodes/*/properties")):
        found = re.search(r"(?m)^gfx_target_version ([0-9]+)$", read(path))
        if found and int(found.group(1)):  # a CPU has 0
            gpus.append({"gfx": gfx_name(int(found.group(1)))})
    return {"gpus": gpus} if gpus else {"error": "no-driver"}


def main() -> None:
    try:
        glibc = os.confstr("CS_GNU_LIBC_VERSION")
    except (ValueError, OSError):
        glibc = None
    host = {
        "os": sys.platform,
        "machine": platform.machine(),
        "glibc": glibc,
        "wsl": "microsoft" in platform.release().lower(),
        **(ask_nvml() or ask_smi() or ask_sysfs(Path("/sys"))),
    }
    print(f"{MARK}, {json.dumps(host)[1:]}")


if __name__ == "__main__":
    main()

"""Detect from /sys what no driver reports: AMD GPUs and a Jetson's model."""

import re
from pathlib import Path

from envbuilder.core.hardware import Gpu
from envbuilder.host.names import GpuNames
from envbuilder.payloads.probe import gfx_name, read

ROOT = Path("/sys")


def _numbers(path: Path) -> dict[str, int]:
    return {key: int(value) for key, value in re.findall(r"(?m)^(\w+) ([0-9]+)$", read(path))}


def amd_gpus(names: GpuNames) -> tuple[Gpu, ...]:
    gpus = []
    nodes = (ROOT / "class/kfd/kfd/topology/nodes").glob("[0-9]*")
    for node in sorted(nodes, key=lambda path: path.name.zfill(6)):
        properties = _numbers(node / "properties")
        if version := properties.get("gfx_target_version"):  # a CPU has 0
            gfx = gfx_name(version)
            banks = [_numbers(bank) for bank in node.glob("mem_banks/*/properties")]
            vram = sum(bank.get("size_in_bytes", 0) for bank in banks if bank.get("heap_type") in (1, 2))
            device = ROOT / f"class/drm/renderD{properties.get('drm_render_minor')}/device"
            gpus.append(
                Gpu(
                    name=read(device / "product_name") or None,
                    gfx=gfx,
                    memory_mib=vram // 2**20 or None,
                    integrated=names.integrated(Gpu(gfx=gfx)),
                )
            )
    return tuple(gpus)


def jetson_gpu(names: GpuNames) -> Gpu | None:
    """Identify a Jetson from the device tree, since older ones have neither NVML nor nvidia-smi."""
    model = read(ROOT / "firmware/devicetree/base/model")
    chip = re.search(r"Jetson.*?\b(Orin|Xavier|Thor|Nano|TX[12])\b", model)
    return Gpu(name=model, capability=names.match(chip[0]).gpu.capability) if chip else None

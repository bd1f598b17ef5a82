"""Read Kubernetes nodes by the labels of NVIDIA's GPU Feature Discovery and AMD's node labeller."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

from msgspec.structs import replace

from envbuilder.core.errors import BadInput
from envbuilder.core.fleet import Node
from envbuilder.core.hardware import Gpu
from envbuilder.fleet.inventory.nodes import Counted, bad_row, parse_count, with_gpus
from envbuilder.host.document import host_from_plain, scalar
from envbuilder.host.fields import printable
from envbuilder.host.names import GpuNames

SAVE = "Save `kubectl get nodes -o json`."
_KEPT = (
    "nvidia.com/gpu",
    "nvidia.com/cuda",
    "nvidia.com/mig",
    "amd.com/gpu",
    "kubernetes.io/arch",
    "kubernetes.io/os",
    "cloud.google.com/gke-accelerator",
    "feature.node.kubernetes.io/pci-10de",
    "feature.node.kubernetes.io/pci-0302_10de",
)
_RESOURCES = ("nvidia.com/gpu", "nvidia.com/mig-", "amd.com/gpu")

Pairs = tuple[tuple[str, str], ...]


def _describe(labels: Pairs, capacity: Pairs, names: GpuNames) -> Node:
    label = dict(labels)

    def dotted(prefix: str, *parts: str) -> str:
        # Joined as text, which keeps the zero of 470.57.02.
        return ".".join(filter(None, (label.get(f"nvidia.com/{prefix}.{part}") for part in parts)))

    product = (
        label.get("nvidia.com/gpu.product")
        or label.get("amd.com/gpu.product-name")
        or label.get("cloud.google.com/gke-accelerator")
    )
    capability = dotted("gpu.compute", "major", "minor")
    gpu = {"name": product, "capability": capability, "memory_mib": label.get("nvidia.com/gpu.memory")}
    plain = {
        "driver": dotted("cuda.driver-version", "full")
        or dotted("cuda.driver-version", "major", "minor", "revision")
        or dotted("cuda.driver", "major", "minor", "rev"),
        "cuda": dotted("cuda.runtime-version", "full") or dotted("cuda.runtime", "major", "minor"),
        "os": label.get("kubernetes.io/os"),
        "machine": label.get("kubernetes.io/arch"),
        "gpus": [gpu],
    }
    try:
        host = host_from_plain(plain, names)
        offered = sum(parse_count(value) or 0 for _, value in capacity)
        count = parse_count(label.get("nvidia.com/gpu.count", "")) or offered or None
    except BadInput as error:
        return replace(bad_row(error), scheduler="kubernetes", labels=labels)
    present = any(key.endswith(".present") and value == "true" for key, value in labels)
    counted: Counted = [(host.gpus[0], count)] if host.gpus[0] != Gpu() or count or present else []
    return replace(with_gpus(host, counted), scheduler="kubernetes", labels=labels)


def _maker(source: str, names: GpuNames) -> Callable[..., Node]:
    describe = cache(lambda labels, capacity: _describe(labels, capacity, names))

    def make(
        name: str, labels: dict[str, Any], capacity: dict[str, Any], state: str | None, line: int | None
    ) -> Node:
        kind: Node = describe(_pairs(labels, _KEPT), _pairs(capacity, _RESOURCES))
        hostname = _text(labels.get("kubernetes.io/hostname", "")) or None
        return replace(kind, name=name, hostname=hostname, state=state, file=source, line=line)

    return make


def _pairs(plain: dict[str, Any], prefixes: tuple[str, ...]) -> Pairs:
    return tuple(sorted((key, _text(value)) for key, value in plain.items() if str(key).startswith(prefixes)))


def _text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return printable(str(value)) if isinstance(value, str | int) else ""


def _part(plain: object, *keys: str) -> dict[str, Any]:
    for key in keys:
        plain = plain.get(key) if isinstance(plain, dict) else None
    return plain if isinstance(plain, dict) else {}


def gpu_resources(item: object) -> list[str]:
    """List the GPU resources that a pod may request on this node. A whole GPU sorts before a MIG slice."""
    offered = _part(item, "status", "allocatable") or _part(item, "status", "capacity")
    return [key for key, value in _pairs(offered, _RESOURCES) if value != "0"]


def read_objects(document: dict[str, Any], source: str, names: GpuNames) -> Iterator[Node]:
    """Yield the nodes of a Kubernetes Node or List object."""
    make = _maker(source, names)
    items = document.get("items", [document])
    for number, item in enumerate(items if isinstance(items, list) else [items], 1):
        name = _part(item, "metadata").get("name")
        if not isinstance(name, str) or not name or item.get("kind", "Node") != "Node":
            raise BadInput(f"{source}: item {number} is not a named Node", SAVE)
        conditions = _part(item, "status").get("conditions")
        unready = isinstance(conditions, list) and any(
            _part(condition).get("type") == "Ready" and condition.get("status") not in ("True", True)
            for condition in conditions
        )
        state = "not-ready" if unready else "cordoned" if _part(item, "spec").get("unschedulable") else None
        labels = _part(item, "metadata", "labels")
        yield make(scalar(item["metadata"], "name"), labels, _part(item, "status", "capacity"), state, None)


def read_describe(lines: Sequence[str], source: str, names: GpuNames) -> Iterator[Node]:
    make = _maker(source, names)
    starts = [index for index, line in enumerate(lines) if re.match(r"\s*Name:\s+\S+\s*$", line)]
    for start, end in zip(starts, [*starts[1:], len(lines)], strict=False):
        sections: dict[str, dict[str, str]] = {}
        section: dict[str, str] = {}
        for line in lines[start:end]:
            line = line.strip()
            if title := re.match(r"([A-Z][\w -]*):", line):
                section = sections.setdefault(title[1], {})
                line = line[title.end() :].strip()
            key, *value = re.split(r"=|:?\s+", line, maxsplit=2)
            section[key] = value[0] if value else ""
        unready = sections.get("Conditions", {}).get("Ready", "True") != "True"
        state = (
            "not-ready" if unready else "cordoned" if "true" in sections.get("Unschedulable", {}) else None
        )
        name = printable(lines[start].split()[1])
        yield make(name, sections.get("Labels", {}), sections.get("Capacity", {}), state, start + 1)

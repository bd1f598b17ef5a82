"""Group a fleet's nodes into classes, each with the same GPUs, driver and CPU architecture."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from envbuilder.core.finding import Finding
from envbuilder.core.fleet import Node
from envbuilder.core.hardware import Gpu, Target
from envbuilder.core.value import Dotted
from envbuilder.host.target import target_from_host
from envbuilder.matrix.tables import Tables

_COLUMNS = "If that is wrong, give the columns os, machine and glibc, or run `envbuilder fleet probe`."
_REMEDIES = {
    "gpu-integrated": "",
    **dict.fromkeys(("assumed-platform", "machine-implied", "windows-driver", "linux-driver"), _COLUMNS),
}


class NodeClass(NamedTuple):
    target: Target
    nodes: list[Node]  # sorted by name


class Fleet(NamedTuple):
    """A cluster's nodes. Each is in exactly one of `classes`, `unclear` and `without_gpu`."""

    classes: list[NodeClass]
    unclear: list[Node]  # the nodes that have a `problem`, and so cannot be checked
    without_gpu: list[Node]
    # Each finding about an assumption or an ignored GPU, with the names of the nodes that it applies to.
    remarks: dict[Finding, list[str]]


def sort_nodes(nodes: Iterable[Node], matrix: Tables, *, container: bool = True) -> Fleet:
    fleet = Fleet([], [], [], {})
    by_target: dict[Target, list[Node]] = {}
    by_host: dict[int, tuple[list[Node], list[list[str]]]] = {}
    for node in sorted(nodes, key=lambda node: node.name):
        if node.problem:
            fleet.unclear.append(node)
        elif not node.host.gpus:
            fleet.without_gpu.append(node)
        else:
            if id(node.host) not in by_host:
                target, findings = target_from_host(node.host, matrix, container=container)
                by_host[id(node.host)] = (
                    by_target.setdefault(joined([target], target.driver), []),
                    [fleet.remarks.setdefault(_reworded(finding), []) for finding in findings],
                )
            members, remarked = by_host[id(node.host)]
            members.append(node)
            for names in remarked:
                names.append(node.name)
    fleet.classes.extend(NodeClass(target, by_target[target]) for target in sorted(by_target, key=_order))
    return fleet


def _reworded(finding: Finding) -> Finding:
    """Reword a finding's remedy to name an inventory's columns, in place of the flags of `envbuilder lock`."""
    return replace(finding, remedy=_REMEDIES.get(finding.code, finding.remedy))


def joined(targets: list[Target], driver: Dotted | None) -> Target:
    """Merge targets into one that has each of their GPU models once. Memory is dropped, since no rule reads it."""
    models = {(gpu.name, gpu.capability, gpu.gfx) for target in targets for gpu in target.gpus}
    gpus = (Gpu(name=name, capability=capability, gfx=gfx) for name, capability, gfx in models)
    first = targets[0]
    return Target(
        gpus=tuple(sorted(gpus, key=_gpu_order)),
        driver=driver,
        os=first.os,
        machine=first.machine,
        glibc=first.glibc,
        wsl=all(target.wsl for target in targets),
        container=first.container,
    )


def class_label(target: Target) -> str:
    systems = (["WSL"] if target.wsl else []) + (["Windows"] if target.os == "windows" else [])
    glibc = [f"glibc {target.glibc}"] if target.glibc else []
    return ", ".join(
        [target.label, *systems, *([target.machine] if target.machine != "x86_64" else []), *glibc]
    )


def _gpu_order(gpu: Gpu) -> tuple[str, tuple[int, ...], str]:
    return gpu.gfx or "", gpu.capability.parts if gpu.capability else (), gpu.name or ""


def _order(target: Target) -> tuple[object, ...]:
    numbers = [number.parts if number else () for number in (target.driver, target.glibc)]
    return (
        target.machine != "x86_64",
        [_gpu_order(gpu) for gpu in target.gpus],
        numbers,
        target.os,
        target.wsl,
    )

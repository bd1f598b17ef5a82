"""Merge what several rows and files say about one node, and decide whether that is enough to choose its stack."""

from typing import Any

from msgspec.structs import replace

from envbuilder.core.errors import BadInput, EnvbuilderError
from envbuilder.core.finding import Finding
from envbuilder.core.fleet import Node
from envbuilder.core.hardware import Host
from envbuilder.core.value import Dotted
from envbuilder.host.target import target_from_host
from envbuilder.matrix.tables import Tables

_NAME_IT = "Run `envbuilder fleet probe`, or add a CSV with the columns node and gpu."
_REMEDIES = {
    "driver-unknown": "Give --driver, or run `envbuilder fleet probe`.",
    "ambiguous-gpu": _NAME_IT,
    "unknown-gpu": _NAME_IT,
    "gpu-unreachable": "Reset its GPUs or reboot it, and probe it again.",
    "mixed-vendors": "List it with only one vendor's GPUs.",
}
_UNLISTED = Finding(
    code="gpus-unlisted",
    severity="error",
    message="no inventory file lists this node's GPUs",
    remedy=_NAME_IT,
)

Counts = tuple[int | None, ...]


class Merger:
    """Merges the descriptions of each node.

    A fleet has many nodes but few kinds of them, so results are cached and equal hosts share one object.
    """

    def __init__(self, matrix: Tables, driver: Dotted | None, replace_driver: bool) -> None:
        self._matrix, self._driver, self._replace_driver = matrix, driver, replace_driver
        self._shared: dict[Host, Host] = {}
        # Keyed by id(), since hashing a host is slow. Each value refers to its hosts, so that their ids are not reused.
        self._joined: dict[object, tuple[Host, Counts, str | None, object]] = {}
        self._judged: dict[int, tuple[Host, Finding | None, Host]] = {}

    def merge(self, first: Node, second: Node) -> Node:
        same_file = first.file == second.file
        key = (id(first.host), id(second.host), first.counts, second.counts, same_file)
        if key not in self._joined:
            self._joined[key] = (*_join(first, second, same_file), (first.host, second.host))
        host, counts, conflict, _ = self._joined[key]
        if second.problem and not first.problem:
            first = replace(first, problem=second.problem, file=second.file, line=second.line)
        elif conflict and not first.problem:
            message = f"it has {conflict} in {second.where}"
            error = BadInput(
                message, "Fix or leave out the file or row that is out of date.", code="conflict"
            )
            first = replace(first, problem=error.as_finding())
        return replace(
            first,
            host=host,
            counts=counts,
            gpus_listed=first.gpus_listed or second.gpus_listed,
            inferred_from=first.inferred_from if host.gpus is first.host.gpus else second.inferred_from,
            scheduler=first.scheduler or second.scheduler,
            gres_types=_union(first.gres_types, second.gres_types),
            features=_union(first.features, second.features),
            partitions=_union(first.partitions, second.partitions),
            state=first.state or second.state,
            labels=first.labels or second.labels,
            hostname=first.hostname or second.hostname,
            error=first.error or second.error,
        )

    def finish(self, node: Node) -> Node:
        if id(node.host) not in self._judged:
            self._judged[id(node.host)] = (*self._judge(node.host), node.host)
        host, problem, _ = self._judged[id(node.host)]
        if not node.gpus_listed:
            problem = _UNLISTED
        return replace(node, host=host, problem=node.problem or (problem and (node.error or problem)))

    def _judge(self, host: Host) -> tuple[Host, Finding | None]:
        nvidia = any(not gpu.gfx for gpu in host.gpus)
        if self._driver and nvidia and (self._replace_driver or not host.driver):
            host = replace(host, driver=self._driver, cuda=None)
        host = self._shared.setdefault(host, host)
        try:
            if host.gpus:
                target_from_host(host, self._matrix, container=True)
        except EnvbuilderError as error:
            return host, replace(error.as_finding(), remedy=_REMEDIES.get(error.code, error.remedy))
        return host, None


def _union(first: tuple[str, ...], second: tuple[str, ...]) -> tuple[str, ...]:
    return first if first == second or not second else tuple(dict.fromkeys(first + second))


def _join(first: Node, second: Node, same_file: bool) -> tuple[Host, Counts, str | None]:
    """Merge two descriptions of a node. Return the host, its GPU counts, and any conflict between them."""
    conflict = None
    fields: dict[str, Any] = {}
    for field in ("driver", "os", "machine", "glibc"):
        ours, theirs = getattr(first.host, field), getattr(second.host, field)
        fields[field] = ours or theirs
        if ours and theirs and ours != theirs:
            short, full = sorted([str(ours), str(theirs)], key=len)
            if full.startswith(f"{short}."):  # the branch 535 agrees with 535.104.05
                fields[field] = Dotted(full)
            else:
                conflict = f"{field} {ours} here, but {theirs}"
    if same_file:  # a row for each kind of GPU, or a row for each partition
        kinds = dict(zip(second.host.gpus + first.host.gpus, second.counts + first.counts, strict=True))
        gpus = tuple(dict.fromkeys(first.host.gpus + second.host.gpus))
        gpus, counts = first.host.gpus if gpus == first.host.gpus else gpus, tuple(kinds[gpu] for gpu in gpus)
    else:
        best, other = sorted([first, second], key=_detail, reverse=True)
        gpus, counts = best.host.gpus, best.counts
        if not _architectures(other) <= _architectures(best):
            conflict = f"{_gpus(first)} here, but {_gpus(second)}"
        elif sum(not gpu.mig_profiles for gpu in other.host.gpus) > len(gpus) and not _clear(other):
            gpus, counts = other.host.gpus, other.counts  # the more detailed list misses a kind of GPU
    wsl, cuda = first.host.wsl or second.host.wsl, first.host.cuda or second.host.cuda
    return Host(**fields, cuda=cuda, wsl=wsl, gpus=gpus), counts, conflict


def _architectures(node: Node) -> set[str]:
    return {gpu.architecture for gpu in node.host.gpus if gpu.architecture}


def _detail(node: Node) -> tuple[object, ...]:
    """Sort key for how much a description says about a node's GPUs. A job may have seen only some of them."""
    gpus = node.host.gpus
    return len(_architectures(node)), bool(gpus), _clear(node), any(gpu.memory_mib for gpu in gpus)


def _clear(node: Node) -> bool:
    return all(gpu.architecture or gpu.faulty for gpu in node.host.gpus)


def _gpus(node: Node) -> str:
    return " + ".join(gpu.label for gpu in node.host.gpus)

"""A node of a cluster, as its inventories describe it."""

from typing import Literal

from envbuilder.core.finding import Finding
from envbuilder.core.hardware import Host
from envbuilder.core.value import Value

Scheduler = Literal["slurm", "kubernetes"]


class Node(Value, frozen=True, kw_only=True, gc=False):
    """One node of a cluster.

    Either it has a `problem`, or it has no GPU, or `target_from_host` accepts its `host`. Nodes with equal hosts share
    one `Host` object, so `id(node.host)` is a cheap key for grouping them.
    """

    name: str
    host: Host = Host()  # `host.gpus` holds each kind of GPU once
    counts: tuple[int | None, ...] = ()  # how many of each kind
    gpus_listed: bool = True  # False when no file says whether it has GPUs
    inferred_from: tuple[str, ...] = ()  # the Slurm features from which the GPU model was inferred

    scheduler: Scheduler | None = None
    gres_types: tuple[str, ...] = ()
    features: tuple[str, ...] = ()
    partitions: tuple[str, ...] = ()
    state: str | None = None  # Slurm's, in lower case; for Kubernetes "not-ready" or "cordoned"
    labels: tuple[tuple[str, str], ...] = ()  # Kubernetes' labels for the GPU, the OS and the CPU
    hostname: str | None = None  # the label kubernetes.io/hostname, which may differ from `name`

    file: str = ""
    line: int | None = None
    error: Finding | None = None  # why a probe got no answer, even if another file describes the node
    problem: Finding | None = None  # why the node cannot be checked against the rules

    @property
    def where(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file

    @property
    def reason(self) -> str | None:
        """The node's problem and its remedy in one line, with the file and line that it was read from."""
        return (
            f"{self.where}: {self.problem.message}. {self.problem.remedy}".strip() if self.problem else None
        )

"""Test communication between two nodes of each image, with an all-reduce and a DDP step under Slurm."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from envbuilder.fleet.jobs.run import NodeJob
from envbuilder.fleet.jobs.slurm import Slurm
from envbuilder.fleet.planfile import Plan
from envbuilder.smoke.report import parse_report


class NodePair(NamedTuple):
    image: str
    nodes: tuple[str, str]


class Collective(NamedTuple):
    pair: NodePair
    status: Literal["passed", "failed", "not-run"]
    detail: str

    def as_json(self) -> dict[str, object]:
        return {
            "image": self.pair.image,
            "nodes": self.pair.nodes,
            "status": self.status,
            "detail": self.detail,
        }


def choose_pairs(plan: Plan, runner: Slurm, named: Sequence[str]) -> Iterator[NodePair]:
    """Yield two nodes of each image that can run one job together: in the same partition, and idle if possible.

    If `named` is not empty, only those nodes are considered.
    """
    listed = runner.nodes or {}
    for image in plan.images:
        usable = [name for name in image.nodes if (not named or name in named) and not runner.why_not(name)]
        partitions: dict[str, list[str]] = {}
        for name in sorted(usable, key=lambda name: name in listed and listed[name].state != "idle"):
            for partition in (listed[name].partitions if name in listed else ()) or ("",):
                partitions.setdefault(partition, []).append(name)
        if found := next((names for names in partitions.values() if len(names) > 1), None):
            yield NodePair(image.name, (found[0], found[1]))


def run_pair(runner: Slurm, pair: NodePair, job: NodeJob) -> Collective:
    outcomes = runner.run_together(job, pair.nodes[1])
    if not any(outcome.started for outcome in outcomes):
        return Collective(pair, "not-run", f"the job never ran: {outcomes[0].cause}")
    reports = [parse_report(outcome.output, outcome.cause) for outcome in outcomes]
    # Report the rank that failed first: the other rank only reports that it waited.
    if failures := sorted(
        (check for report in reports for check in report.failures), key=lambda check: check.seconds
    ):
        return Collective(pair, "failed", failures[0].detail)
    passed = all(check.status == "passed" for report in reports for check in report.checks)
    details = dict.fromkeys(check.detail for report in reports for check in report.checks)
    return Collective(pair, "passed" if passed else "not-run", "; ".join(details))

"""`fleet check`: check a plan or a lock against other nodes, or another driver."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple, get_args

import click
from msgspec.structs import replace

from envbuilder.core.errors import BadInput, Refused
from envbuilder.core.finding import Finding
from envbuilder.core.fleet import Node
from envbuilder.core.hardware import Host, Target
from envbuilder.core.lock import LOCK_NAME
from envbuilder.core.output import json_option, print_findings, print_json
from envbuilder.fleet import wording
from envbuilder.fleet.account import inventory_findings
from envbuilder.fleet.classes import Fleet, class_label, sort_nodes
from envbuilder.fleet.inventory.read import read_inventory
from envbuilder.fleet.planfile import DEFAULT_FOLDER, Plan, holds_plan, plan_path, read_locks, read_plan
from envbuilder.fleet.previous import Previous, assign_keeping
from envbuilder.fleet.soundness import LockJudge, failure_codes, faults
from envbuilder.fleet.staleness import stale_builds
from envbuilder.host.fields import parse_driver
from envbuilder.host.options import matrix_option
from envbuilder.lock.lockfile import read_lock
from envbuilder.lock.pin import with_overlays
from envbuilder.matrix.store import Matrix

Status = Literal["breaks", "unknown", "unserved", "new", "unplaced", "missing", "ok"]


class Standing(NamedTuple):
    """The result of `fleet check` for a group of nodes that share a status and a reason."""

    status: Status
    nodes: list[str]
    image: str | None = None  # the image that the plan gives these nodes
    label: str | None = None
    reason: str = ""
    served_by: tuple[str, ...] = ()  # the plan's other images that a new plan would give these nodes
    findings: tuple[Finding, ...] = ()

    @property
    def fails(self) -> bool:
        return self.status in ("breaks", "unknown", "unserved")


class CheckedFleet(NamedTuple):
    standings: list[Standing]  # worst first
    findings: list[Finding]

    @property
    def passed(self) -> bool:
        return not any(standing.fails for standing in self.standings)

    def as_json(self) -> dict[str, object]:
        groups = [
            {
                "status": standing.status,
                "class": standing.label,
                "image": standing.image,
                "reason": standing.reason or None,
                "served_by": list(standing.served_by),
                "findings": [finding.as_json() for finding in standing.findings],
                "nodes": standing.nodes,
            }
            for standing in self.standings
        ]
        broken = [
            {"node": name, "image": standing.image, "reason": standing.reason}
            for standing in self.standings
            if standing.status == "breaks"
            for name in standing.nodes
        ]
        findings = [finding.as_json() for finding in self.findings]
        return {"passed": self.passed, "broken": broken, "groups": groups, "findings": findings}


def is_subject(path: Path) -> bool:
    """Return whether a path is a plan or a lock, or the folder of one, as opposed to an inventory."""
    return holds_plan(path) or path.suffix == ".lock" or (path / LOCK_NAME).is_file()


def check_fleet(
    subject: Path, inventories: Sequence[Path], matrix: Matrix, driver: str | None, container: bool
) -> CheckedFleet:
    """Check a plan or a lock against the nodes in `inventories`, or against the plan's own nodes if none is given.

    `driver` replaces the driver of every NVIDIA node. `container` means that a single lock runs in its image, so the
    nodes' glibc does not matter.
    """
    nodes = read_inventory(inventories, matrix, driver=driver, replace_driver=True)
    if holds_plan(subject) or not is_subject(subject):
        plan = read_plan(subject)
        previous = Previous(plan, read_locks(plan, subject))
        name, lock = next(iter(previous.locks.items()))
        matrix = with_overlays(matrix, lock, plan_path(subject).parent / name)
        judges = {name: LockJudge(lock, matrix) for name, lock in previous.locks.items()}
        given = {
            name: (group.image, failure_codes(group.findings))
            for group in plan.classes
            for name in group.nodes
        }
        given |= {node.node: (None, frozenset()) for node in plan.unplaced}
        nodes = nodes or list(_planned(plan, driver))
        fleet = sort_nodes(nodes, matrix)
        stale = list(stale_builds(previous.locks, plan_path(subject).parent))

        @cache
        def replanned() -> dict[Target, str]:
            groups = assign_keeping(
                fleet, lock.request, matrix, previous, fewest=plan.fewest, floors=plan.floors
            ).groups
            return {fleet.classes[at].target: group.stack.name for group in groups for at in group.classes}

    else:
        if not inventories:
            raise BadInput(
                f"{subject} is a lock, which lists no nodes", "Add an inventory file as the next argument."
            )
        lock = read_lock(subject)
        judges = {lock.stack.name: (judge := LockJudge(lock, matrix))}
        fleet = sort_nodes(nodes, matrix, container=container or lock.target.container)
        has = (lock.stack.name, failure_codes(judge.own.findings))
        given = {node.name: has for node in nodes if node.host.gpus or node.problem}
        replanned, stale = cache(dict), []
    standings = [*_judged(fleet, given, judges, replanned), *_unjudged(fleet, given)]
    listed = {node.name for node in nodes}
    if missing := sorted(name for name, (image, _) in given.items() if image and name not in listed):
        standings.append(Standing("missing", missing, reason="in the plan, and not in this inventory"))
    standings.sort(key=lambda standing: get_args(Status).index(standing.status))
    return CheckedFleet(standings, [*stale, *(inventory_findings(fleet) if inventories else ())])


_Given = dict[str, tuple[str | None, frozenset[str]]]
"""For each node of the plan: its image, and the codes of the known failures that the plan accepts on that node."""


def _planned(plan: Plan, driver: str | None) -> Iterator[Node]:
    proposed = None if driver is None else parse_driver(driver)
    for group in plan.classes:
        target = group.target
        host = Host(gpus=target.gpus, os=target.os, machine=target.machine, wsl=target.wsl)
        host = replace(host, driver=proposed or target.driver)
        if target.driver or target.amd:
            yield from (Node(name=name, host=host) for name in group.nodes)


def _judged(
    fleet: Fleet, given: _Given, judges: dict[str, LockJudge], replanned: Callable[[], dict[Target, str]]
) -> Iterator[Standing]:
    for group in fleet.classes:
        alike: dict[tuple[str | None, frozenset[str]] | None, list[str]] = {}
        for node in group.nodes:
            alike.setdefault(given.get(node.name), []).append(node.name)
        for has, names in alike.items():
            yield _standing(group.target, names, has, judges, replanned)


def _standing(
    target: Target,
    names: list[str],
    has: tuple[str | None, frozenset[str]] | None,
    judges: dict[str, LockJudge],
    replanned: Callable[[], dict[Target, str]],
) -> Standing:
    """Check the nodes `names`, which are of one class, against the image that the plan gives them.

    `has` is that image with its accepted failure codes, or None for nodes that are not in the plan. `replanned`
    returns the stack that a new `fleet plan` would choose for each class.
    """
    image, accepted = has or (None, frozenset())
    standing = Standing("ok", names, image, class_label(target))
    found = faults(judges[image](target), accepted) if image else []
    if image and not found:
        return standing
    chosen = replanned().get(target)
    others = tuple(
        name for name, judge in judges.items() if name != image and judge.lock.stack.name == chosen
    )
    standing = standing._replace(served_by=others, findings=tuple(found))
    if image:
        return standing._replace(status="breaks", reason=found[0].message)
    if others:
        return standing._replace(status="new", reason="the plan gives it no image yet")
    more = f": `envbuilder fleet plan` would make it one with {chosen}" if chosen else ""
    if has:
        return standing._replace(status="unplaced", reason=f"no image serves it, as in the plan{more}")
    return standing._replace(status="unserved", reason=f"it is new, and no image serves it{more}")


def _unjudged(fleet: Fleet, given: _Given) -> Iterator[Standing]:
    was_unplaced = {name for name, (image, _) in given.items() if image is None}
    status: Status
    for status in ("unknown", "unplaced"):
        nodes = [node for node in fleet.unclear if (node.name in was_unplaced) == (status == "unplaced")]
        for names, reason in wording.causes(map(wording.as_unplaced, nodes)):
            yield Standing(status, names, reason=reason)
    emptied: dict[str, list[str]] = {}
    for node in fleet.without_gpu:
        if image := given.get(node.name, (None,))[0]:
            emptied.setdefault(image, []).append(node.name)
    for image, names in emptied.items():
        yield Standing("breaks", names, image, reason="it had a GPU, and now lists none")


_WIDEST = 400  # the characters shown of a list of nodes; --json lists every node


@click.command("check")
@click.argument("paths", metavar="[DIR] [FILE]...", nargs=-1, type=click.Path(path_type=Path))
@click.option("--driver", metavar="VERSION", help="Check as if every NVIDIA node had this driver.")
@click.option("--container", is_flag=True, help="The lock runs in its image, so ignore the nodes' glibc.")
@matrix_option
@json_option
def command(
    paths: tuple[Path, ...], driver: str | None, container: bool, matrix: Matrix, as_json: bool
) -> None:
    """List the nodes on which a plan or a lock would not work.

    DIR holds the plan (default gpu-fleet) or the lock. The FILEs are inventories, as for `fleet plan`. With
    none, the plan's own nodes are checked.

    Exit status 1 means that a node would break, cannot be checked, or is new and has no image that suits it.
    """
    subject, *files = paths if paths and is_subject(paths[0]) else (DEFAULT_FOLDER, *paths)
    checked = check_fleet(subject, files, matrix, driver, container)
    if as_json:
        print_json(checked.as_json())
    else:
        _print_checked(checked)
    sys.exit(0 if checked.passed else Refused.exit_status)


def _print_checked(checked: CheckedFleet) -> None:
    totals: Counter[str] = Counter()
    for standing in checked.standings:
        totals[standing.status] += len(standing.nodes)
        if standing.status != "ok":
            _print_standing(standing)
    print_findings(checked.findings)
    counts = ", ".join(f"{count:,} {status}" for status, count in totals.items()) or "no node has a GPU"
    click.echo(f"Check {'passed' if checked.passed else 'failed'}: {counts}.")
    if any(finding.code == "stale-build" for finding in checked.findings):
        click.echo("That result is for the plan. The images that users get now are older than the plan.")


def _print_standing(standing: Standing) -> None:
    status = click.style(f"{standing.status:8}", fg="red" if standing.fails else "yellow")
    what = " with ".join(filter(None, (standing.label, standing.image)))
    click.echo(f"{status}  {wording.brief(standing.nodes, _WIDEST)}{f': {what}' if what else ''}")
    lines = [standing.reason]
    if standing.served_by:
        lines.append(f"{' or '.join(standing.served_by)} would serve it: run `envbuilder fleet plan` again.")
    elif standing.findings:
        lines.append(standing.findings[0].remedy)
    for line in filter(None, lines):
        click.echo(f"{'':10}{line}")

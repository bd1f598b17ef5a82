"""The sentences about a plan that the terminal and the report share."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from envbuilder.core.finding import Finding
from envbuilder.core.fleet import Node
from envbuilder.fleet.placement import fold
from envbuilder.fleet.planfile import DriverLimit, DriverUpgrade, Plan, Unplaced

_MOST_PLACES = 5
_MOST_FOLDED = 2000


class UnplacedCause(NamedTuple):
    nodes: list[str]
    reason: str  # starts with the inventory's files and lines, if they are known


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' if number != 1 else ''}"


def brief(names: Sequence[str], width: int = 70) -> str:
    """Fold node names into a host range, cut to about `width` characters."""
    count = min(len(names), _MOST_FOLDED)
    while len(shown := fold(names[:count])) > width and count > 1:
        count //= 2
    return shown + (f" and {len(names) - count:,} more" if len(names) > count else "")


def headline(plan: Plan) -> str:
    placed = sum(len(image.nodes) for image in plan.images)
    nodes = counted(placed + len(plan.unplaced), "GPU node")
    if not plan.images:
        return f"No image serves any of {nodes}" if plan.unplaced else "No node has a GPU"
    share = f"{placed:,} of " if plan.unplaced else ("all " if placed > 1 else "")
    return f"{counted(len(plan.images), 'image')} serve{'s' if len(plan.images) == 1 else ''} {share}{nodes}"


def as_unplaced(node: Node) -> Unplaced:
    """Convert a node that has a `problem` into the plan's entry for an unplaced node."""
    code = node.problem.code if node.problem else ""
    return Unplaced(node=node.name, reason=node.reason or "", code=code, where=node.where)


def causes(unplaced: Iterable[Unplaced]) -> Iterator[UnplacedCause]:
    """Group the unplaced nodes that share a reason, so that each reason is shown once."""
    alike: dict[str, list[Unplaced]] = {}
    for node in unplaced:
        alike.setdefault(node.reason.removeprefix(f"{node.where}: "), []).append(node)
    for reason, members in alike.items():
        places = list(dict.fromkeys(node.where for node in members if node.where))
        more = len(places) - _MOST_PLACES
        shown = ", ".join(places[:_MOST_PLACES]) + (f" and {more:,} more" if more > 0 else "")
        yield UnplacedCause([node.node for node in members], f"{shown}: {reason}" if shown else reason)


def upgrade_advice(upgrade: DriverUpgrade) -> str:
    instead = f", with {' and '.join(upgrade.adds)} instead" if upgrade.adds else ""
    return (
        f"Driver {upgrade.driver} or newer on {brief(upgrade.nodes)} saves {counted(upgrade.saves, 'image')}: "
        f"it removes {' and '.join(upgrade.removes)}{instead}."
    )


def limit_advice(limit: DriverLimit) -> str:
    return (
        f"A driver after the {limit.last_driver} branch no longer supports the {limit.architecture} cards "
        f"of {brief(limit.nodes)}."
    )


def remarks(plan: Plan) -> list[Finding]:
    """Gather the findings to show: nodes that --fewest downgrades, each image's warnings, and the plan's own."""
    torch = {image.name: image.pins["torch"] for image in plan.images}
    nodes: dict[Finding, list[str]] = {}
    for group in plan.classes:
        found = [finding for finding in group.findings if group.image and finding.severity == "warning"]
        if group.pays and group.image:
            message = f"--fewest gives torch {torch[group.image]} where `lock` would give {group.own_torch}"
            found.insert(0, Finding(code="generation-lost", severity="warning", message=message))
        for finding in found:
            nodes.setdefault(finding, []).extend(group.nodes)
    said = [
        replace(finding, message=f"{brief(sorted(names))}: {finding.message}")
        for finding, names in nodes.items()
    ]
    return sorted([*said, *plan.findings], key=lambda finding: finding.severity == "note")

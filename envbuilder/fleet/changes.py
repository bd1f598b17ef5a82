"""Compare two plans, by grouping the nodes by their image in the old plan and their image in the new one."""

from typing import NamedTuple

from envbuilder.fleet.planfile import Plan, PlannedImage
from envbuilder.lock.changes import VersionChange, moves_between


class Succession(NamedTuple):
    before: PlannedImage | None
    after: PlannedImage | None
    nodes: list[str]

    @property
    def moved(self) -> list[VersionChange]:
        return moves_between(_states(self.before), _states(self.after)) if self.before and self.after else []


def successions(old: Plan, new: Plan) -> list[Succession]:
    before, after = (
        {node: image.name for image in plan.images for node in image.nodes} for plan in (old, new)
    )
    groups: dict[tuple[str, str], list[str]] = {}
    for node in sorted(before.keys() | after.keys()):
        groups.setdefault((before.get(node, ""), after.get(node, "")), []).append(node)
    was, now = ({image.name: image for image in plan.images} for plan in (old, new))
    return [Succession(was.get(first), now.get(last), nodes) for (first, last), nodes in groups.items()]


def _states(image: PlannedImage) -> dict[str, str]:
    pins = {name: pin or "unversioned" for name, pin in image.pins.items()}
    return pins | {"torch": f"{pins.get('torch', '').partition('+')[0]}+{image.variant}"}

"""Plan with a minimum version (a floor) of torch, such as -P 'torch>=2.11', which some nodes may be unable to run."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from msgspec.structs import replace

from envbuilder.core.finding import Finding
from envbuilder.core.lock import Lock
from envbuilder.core.request import Request, UserRequirement
from envbuilder.core.versions import allows, parse_requirement
from envbuilder.fleet.classes import Fleet, NodeClass
from envbuilder.fleet.planner import Assignment
from envbuilder.fleet.wording import brief


def meets(torch: str, floor: str) -> bool:
    line = parse_requirement(floor)
    return line is None or allows(str(line.specifier), torch)


def assign_under_floor(
    classes: Sequence[NodeClass],
    request: Request,
    floor: str,
    assign: Callable[[Sequence[NodeClass], Request], Assignment],
) -> Assignment:
    """Assign each class of node a stack whose torch satisfies `floor`. If a class can run none, ignore the floor for it."""
    limit = UserRequirement(requirement=floor, constraint=True, file="--upgrade-package")
    above = assign(classes, replace(request, requirements=(*request.requirements, limit)))
    rest = [position for position in range(len(classes)) if position not in above.own]
    below = assign([classes[position] for position in rest], request)
    return Assignment(
        [
            *above.groups,
            *(group._replace(classes=[rest[at] for at in group.classes]) for group in below.groups),
        ],
        above.own | {rest[at]: own for at, own in below.own.items()},
        above.upgrades,
    )


def below_floor(
    fleet: Fleet, assignment: Assignment, locks: Mapping[str, Lock], floor: str
) -> Iterator[Finding]:
    """Yield a warning for each image whose nodes cannot run a torch that satisfies the requirement `floor`."""
    for (name, lock), group in zip(locks.items(), assignment.groups, strict=True):
        if not meets(lock.stack.torch, floor):
            nodes = sorted(node.name for at in group.classes for node in fleet.classes[at].nodes)
            yield Finding(
                code="floor-not-met",
                severity="warning",
                message=f"{brief(nodes, 400)}: no stack with {floor} fits, so they stay on {name}",
                remedy=f"`envbuilder explain --gpu GPU --driver DRIVER --with '{floor}'` says why.",
                packages=("torch",),
            )

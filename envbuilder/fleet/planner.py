"""Decide which stack each class of node gets, and which driver upgrades would save an image. No I/O."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from envbuilder.core.hardware import Os, Target
from envbuilder.core.request import Request
from envbuilder.core.stack import Stack, Verdict
from envbuilder.core.value import Dotted
from envbuilder.fleet.chooser import Chooser
from envbuilder.fleet.classes import NodeClass
from envbuilder.fleet.cover import bits
from envbuilder.matrix.rows import CudaVersion
from envbuilder.matrix.store import Matrix
from envbuilder.rules.hardware import target_findings


class Group(NamedTuple):
    """The classes of nodes that share one image, given by their positions in the fleet's list of classes."""

    stack: Stack
    classes: list[int]


class DriverUpgrade(NamedTuple):
    driver: Dotted
    classes: list[int]
    saves: int
    removes: list[int]  # the positions of the groups whose images are no longer needed
    adds: list[str]  # the names of the stacks that replace them


class Assignment(NamedTuple):
    groups: list[Group]
    own: dict[int, Verdict]  # By position: what `envbuilder lock` would choose for each placed class alone.
    upgrades: list[DriverUpgrade]


def assign(
    classes: Sequence[NodeClass], request: Request, matrix: Matrix, *, fewest: bool = False
) -> Assignment:
    """Group the classes of nodes under the fewest stacks. A class for which no stack works is in no group.

    With `fewest`, a class may get a torch below 2.6 if that saves an image.
    """
    pools: dict[object, dict[int, NodeClass]] = {}
    for position, group in enumerate(classes):
        if group.target.os == "linux" and not any(target_findings(group.target, matrix)):
            pools.setdefault((group.target.machine, group.target.amd), {})[position] = group
    result = Assignment([], {}, [])
    for members in pools.values():
        pool = _Pool(members, request, matrix, fewest)
        groups = pool.groups()
        result.upgrades.extend(pool.upgrades(dict(enumerate(groups, len(result.groups)))))
        result.groups.extend(groups)
        result.own.update(pool.own())
    return result


class _Pool:
    """The classes of nodes that could share an image, since they have the same CPU architecture and GPU vendor.

    Classes that the rules treat alike are merged into one "kind", to make the search smaller. The rules read only a
    GPU's architecture, and which of the matrix's minimum versions a driver reaches.
    """

    def __init__(self, classes: dict[int, NodeClass], request: Request, matrix: Matrix, fewest: bool) -> None:
        self._classes, self._matrix, self._fewest = classes, matrix, fewest
        self._floor: Callable[[CudaVersion, Os], Dotted] = (
            CudaVersion.shipped_driver if request.strict_driver else CudaVersion.floor
        )
        self._steps = list({self._floor(row, "linux"): row for row in matrix.cuda_versions.values()}.values())
        self._kinds: dict[object, int] = {}
        self._targets: list[Target] = []
        self._members: dict[int, list[int]] = {}
        for position, group in classes.items():
            self._members.setdefault(self._kind(group.target), []).append(position)
        self._upgraded = [(row, dict(self._raised(row))) for row in self._steps]
        self._chooser = Chooser(self._targets, request, matrix)
        self._placed = sum(1 << kind for kind in self._members) & self._chooser.placeable
        # Sort the kinds by their number of nodes: if only some can avoid a downgrade, the largest come first.
        self._by_size = sorted(
            bits(self._placed),
            key=lambda kind: -sum(len(classes[position].nodes) for position in self._members[kind]),
        )

    def _kind(self, target: Target) -> int:
        driver = target.driver
        rows = self._matrix.cuda_versions.values()
        band = sum(driver.reaches(self._floor(row, target.driver_os)) for row in rows) if driver else 0
        key = (frozenset(gpu.architecture for gpu in target.gpus), band, target.wsl)
        if key not in self._kinds:
            self._kinds[key] = len(self._targets)
            self._targets.append(target)
        return self._kinds[key]

    def _raised(self, row: CudaVersion) -> Iterator[tuple[int, int]]:
        """Yield (kind before, kind after) for each kind of node that needs a driver upgrade for the CUDA version `row`."""
        for kind in self._members:
            target = self._targets[kind]
            floor = self._floor(row, target.driver_os)
            if target.driver and not target.driver.reaches(floor):
                after = replace(target, driver=floor)
                if not any(target_findings(after, self._matrix)):
                    yield kind, self._kind(after)

    def own(self) -> dict[int, Verdict]:
        verdicts = ((kind, self._chooser.own[kind]) for kind in self._members)
        return {position: own for kind, own in verdicts if own for position in self._members[kind]}

    def groups(self) -> list[Group]:
        may_downgrade = self._chooser.current if self._fewest else 0
        size = len(self._chooser.cover(self._placed, may_downgrade))
        for kind in self._by_size:
            spared = may_downgrade & ~(1 << kind)
            if spared != may_downgrade and len(self._chooser.cover(self._placed, spared)) == size:
                may_downgrade = spared
        groups = []
        for share in self._chooser.cover(self._placed, may_downgrade):
            positions = self._positions(share[1])
            drivers = (self._classes[position].target.driver for position in positions)
            groups.append(
                Group(self._chooser.best_for(share, min(filter(None, drivers), default=None)), positions)
            )
        return groups

    def upgrades(self, groups: dict[int, Group]) -> Iterator[DriverUpgrade]:
        """Yield each driver upgrade that saves more images than the previous one, naming only the classes that need it."""
        size = len(groups)
        for row, raised in self._upgraded:
            moves = {
                old: new
                for old, new in raised.items()
                if self._placed >> old & self._chooser.placeable >> new & 1
            }
            if size < 2 or not moves or (smaller := len(self._after(moves))) >= size:
                continue
            size = smaller
            for kind in self._by_size:
                fewer = {old: new for old, new in moves.items() if old != kind}
                if fewer != moves and len(self._after(fewer)) == size:
                    moves = fewer
            adds, removes = [stack.name for stack, _ in self._after(moves)], []
            for position, group in groups.items():
                if group.stack.name in adds:
                    adds.remove(group.stack.name)
                else:
                    removes.append(position)
            yield DriverUpgrade(
                driver=self._floor(row, "linux"),
                classes=self._positions(sum(1 << kind for kind in moves)),
                saves=len(groups) - size,
                removes=removes,
                adds=adds,
            )

    def _after(self, moves: dict[int, int]) -> list[tuple[Stack, int]]:
        needed = sum({1 << moves.get(kind, kind) for kind in bits(self._placed)})
        return self._chooser.cover(needed, self._chooser.current if self._fewest else 0)

    def _positions(self, mask: int) -> list[int]:
        return sorted(position for kind in bits(mask) for position in self._members[kind])

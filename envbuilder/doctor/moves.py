"""Propose package changes from the rules alone, as a starting point for the repair loop, and give each a cost."""

import dataclasses
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from msgspec.structs import replace

from envbuilder.core.finding import Finding, errors
from envbuilder.core.hardware import Target
from envbuilder.core.pins import Pins
from envbuilder.core.versions import allows, parse_requirement
from envbuilder.core.wheels import Release, TorchBuild
from envbuilder.doctor.environment import FAMILY
from envbuilder.doctor.fixes import range_for
from envbuilder.doctor.nearest import nearest_builds, release_distances
from envbuilder.matrix.store import Matrix
from envbuilder.repair.loop import Candidate, Loop, Move
from envbuilder.rules.companions import suiting
from envbuilder.rules.hardware import build_findings
from envbuilder.rules.pairs import paired_packages
from envbuilder.rules.ranking import triton_of
from envbuilder.rules.search import StackSearch

Judge = Callable[[Pins, frozenset[str]], list[Finding]]
"""Returns the findings left to fix, given new pins and the names of the changed packages."""
Displaces = Callable[[Pins, frozenset[str]], int]
"""Returns how many of the user's other packages have a requirement that the new pins break."""

_Moves = frozenset[tuple[str, str | None]]  # each package with its new range, or with None to remove it
_REMOVABLE = "xformers"  # no profile needs it, so removing it is better than changing torch for it
_REMOVAL = f"{_REMOVABLE}; sys_platform == 'none'"
_WARNING_LEFT, _ERROR_LEFT = 3, 100  # the cost of an unfixed finding; changing one package costs 1
_BUILDS = 12


class RepairPlan(NamedTuple):
    cost: int  # the cost of its changes, and of the findings that remain
    distance: int
    pins: Pins
    changed: frozenset[str]
    left: list[Finding]


@dataclass
class _Proposal(Candidate):
    """A candidate for the repair loop that is checked by the rules alone, using only releases in the matrix."""

    plan: Callable[[_Moves], RepairPlan]
    movable: Collection[str]
    moves: _Moves
    stuck: frozenset[str] = frozenset()  # the codes of errors that no change of version can fix

    def __post_init__(self) -> None:
        self.findings, self.proof = self.plan(self.moves).left, None

    @property
    def blockers(self) -> list[Finding]:
        """The errors, except those that no change of version can fix."""
        return [finding for finding in super().blockers if finding.code not in self.stuck]

    def may_move(self, name: str, finding: Finding) -> bool:
        return name in self.movable and (name, None) not in self.moves

    def ways_by_rule(self, finding: Finding) -> list[tuple[str, ...]]:
        """Return a requirement to try for each package that the finding blames, the cheapest first."""
        names = [name for name in finding.packages if self.may_move(name, finding)]
        ways = [f"{name}{range_for(finding, name) or ''}" for name in names]
        ways += [_REMOVAL] if _REMOVABLE in names else []
        ways = [way for way in ways if self._with([way]) != self.moves]
        return [(way,) for way in sorted(ways, key=lambda way: self.plan(self._with([way]))[:2])]

    def moved(self, moves: Sequence[Move]) -> "_Proposal | None":
        wider = self._with([text for move in moves for text in move.requirements])
        # Fix a warning only if the change costs less than leaving the warning.
        if not self.blockers and self.plan(wider).cost >= self.plan(self.moves).cost:
            return None
        return dataclasses.replace(self, moves=wider)

    def _with(self, requirements: Sequence[str]) -> _Moves:
        lines = filter(None, map(parse_requirement, requirements))
        moves = self.moves | {(line.name, str(line.specifier)) for line in lines}
        if _REMOVAL in requirements:
            return frozenset(move for move in moves if move[0] != _REMOVABLE) | {(_REMOVABLE, None)}
        return moves


class Planner:
    def __init__(self, installed: Pins, judge: Judge, displaces: Displaces, target: Target, matrix: Matrix):
        self.installed, self.judge, self.displaces = installed, judge, displaces
        self.target, self.matrix = target, matrix
        self._ruled = {*matrix.tracked, *paired_packages(matrix)}
        self._distances = cache(lambda name: release_distances(name, installed, matrix))
        self._options = cache(self._nearest_releases)

    def smallest(self, reinstall: frozenset[str]) -> RepairPlan:
        """Return the cheapest plan that fixes the errors and reinstalls the packages in `reinstall`.

        torch is changed only to fix an error, never for a warning.
        """
        best = None if "torch" in reinstall else self._best_for(None, 0, reinstall)
        if best and not any({"torch", *FAMILY} & set(finding.packages) for finding in errors(best.left)):
            return best
        family = reinstall | {name for name in FAMILY if name in self.installed}
        builds = (
            (cost, build)
            for cost, build in nearest_builds(self.installed, self.target, self.matrix)
            if not errors(build_findings(build, self.target, self.matrix, strict_driver=False))
            and (not build.pythons or self._python in build.pythons)
        )
        for cost, build in list(builds)[:_BUILDS]:
            if best and best.cost <= cost + len(family - {"torch"}):
                break
            plan = self._best_for(build, cost, family - {"torch"})
            best = plan if best is None or plan.cost < best.cost else best
        return best or self._best_for(None, 0, reinstall - {"torch"})

    @property
    def _python(self) -> str:
        return ".".join(str(self.installed.python).split(".")[:2])

    def _best_for(self, build: TorchBuild | None, cost: int, reinstall: frozenset[str]) -> RepairPlan:
        """Return the best plan with the torch `build`, or with the installed torch if that is None."""
        plan = cache(lambda moves: self._plan(moves, build, cost))
        # Wheels of torch's extensions do not work with conda's torch.
        fixed = FAMILY if build is None and "torch" in self.installed.conda else ("torch",)
        start = _Proposal(
            plan, self.matrix.tracked.keys() - set(fixed), frozenset((name, "") for name in reinstall)
        )
        stuck = frozenset(finding.code for finding in start.findings if not start.ways_by_rule(finding))
        best = Loop().repair(dataclasses.replace(start, stuck=stuck))
        return min(plan(start.moves), plan(best.moves), key=lambda plan: plan[:2])

    def _plan(self, moves: _Moves, build: TorchBuild | None, cost: int) -> RepairPlan:
        pins = self._with_torch(build) if build else self.installed
        moved = frozenset(dict(moves))
        kept = {name: number for name, number in pins.versions.items() if name not in moved}
        taken = {
            name: self.matrix.release(name, number) or Release(version=number)
            for name, number in kept.items()
            if name in self._ruled
        }
        options = {}
        for name in self.matrix.tracked:
            if name in moved and (name, None) not in moves:
                spec = ",".join(spec for mover, spec in moves if mover == name and spec)
                releases = self._options(name, pins.build)
                options[name] = [row for row in releases if allows(spec, row.version)] or releases
        found = StackSearch(taken, options, pins.python, self.target.os, self.matrix).run()
        picks = {name: found[name].version for name in options}
        pins = replace(
            pins,
            versions=kept | picks,
            unversioned=pins.unversioned - moved,
            conda=pins.conda - moved.intersection(FAMILY),
        )
        changed = moved | {"torch"} if build else moved
        left = self.judge(pins, changed)
        cost += len(moved) + len(moved - picks.keys()) + self.displaces(pins, changed)
        cost += sum(_ERROR_LEFT if finding.severity == "error" else _WARNING_LEFT for finding in left)
        distance = sum(self._distances(name)[number] for name, number in picks.items())
        return RepairPlan(cost, distance, pins, changed, left)

    def _with_torch(self, build: TorchBuild) -> Pins:
        versions = {name: number for name, number in self.installed.versions.items() if name != "triton"}
        if triton := triton_of(build, self.matrix):
            versions["triton"] = triton
        return replace(
            self.installed,
            versions=versions | {"torch": build.version},
            build=build,
            unversioned=self.installed.unversioned - {"torch"},
            conda=self.installed.conda - {"torch"},
        )

    def _nearest_releases(self, name: str, build: TorchBuild | None) -> list[Release]:
        """Sort a package's releases by preference.

        The installed release comes first, then those that the user's other packages allow, and then the nearest in
        date.
        """
        installed = self.matrix.release(name, self.installed.versions.get(name, "0"))

        def order(release: Release) -> tuple[bool, int, int]:
            pins = replace(self.installed, versions={name: release.version})
            displaced = self.displaces(pins, frozenset([name]))
            return release is not installed, displaced, self._distances(name)[release.version]

        releases = sorted(self.matrix.releases(name).values(), key=order)
        return suiting(name, releases, build, self.target, self.matrix)

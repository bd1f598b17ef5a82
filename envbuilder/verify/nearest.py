"""The nearest releases with which some faults are gone: each is read, and the failing code followed again."""

import gc
from collections.abc import Callable, Sequence
from functools import cache

from packaging.version import Version

from envbuilder.core.versions import version
from envbuilder.verify.entries import Follower
from envbuilder.verify.package import Package
from envbuilder.verify.prove import PROOF_VERSION
from envbuilder.verify.units import execute
from envbuilder.verify.values import Fault
from envbuilder.verify.world import World
from envbuilder.wheels.cache import digest, recall, remember
from envbuilder.wheels.index import Index

_SAMPLES = 4


class Nearest:
    """`faults` are all of one user and one provider."""

    def __init__(
        self, world: World, index: Index, faults: Sequence[Fault], *, thorough: bool = False
    ) -> None:
        self.thorough = thorough
        self.world, self.index, self.faults = world, index, faults
        self.user, self.provider = faults[0].user, faults[0].provider
        self._read: dict[str, list[str]] = {}  # the next release will most likely need the same files
        self.left = cache(self._left)

    def _left(self, name: str, number: str) -> frozenset[str]:
        """The names that are still at fault with this release. One that cannot be read clears nothing."""
        candidate = Package(self.index.release(name, number))
        pair = [
            {**self.world.packages, name: candidate}.get(side or "") for side in (self.user, self.provider)
        ]
        keys = [package and package.distribution.key for package in pair]
        key = (
            f"proofs/{digest(PROOF_VERSION, keys, self.faults, self.world.setting.python)}"
            if all(keys)
            else None
        )
        if (left := recall(key, "left", frozenset[str])) is None:
            gc.collect()
            candidate.prefetch_files(self._read.get(name, ()))
            left = self._follow(candidate)
            self._read[name] = candidate.files_read
            remember(None if candidate.unread else key, "left", left)
        return left

    def _follow(self, candidate: Package) -> frozenset[str]:
        name, number = candidate.name, candidate.version
        names = frozenset(fault.name for fault in self.faults)
        units = dict.fromkeys(fault.unit for fault in self.faults)
        walked = {unit.module for unit in units if not unit.name}
        packages = {**self.world.packages, name: candidate}
        world = World(packages.values(), self.world.setting, execute, lambda module: module.name in walked)
        if not candidate.modules or (
            name == self.user
            and not any(world.module(unit.module) for unit in units)
            and version(number) < self._current(name)
        ):
            return names
        follower, found = Follower(world), []
        for unit in units:
            if module := world.module(unit.module):
                world.execute(module)
                found += [*(module.failure.faults if module.failure else ()), *module.suspects]
                follower.unit(unit)
        found += [*follower.fatal, *follower.partial, *follower.rare]
        places = {(fault.file, fault.line): fault.name for fault in self.faults if name != self.user}
        left = {
            fault.name if fault.name in names else places.get((fault.file, fault.line))
            for fault in found
            if fault.user == self.user
        }
        return names if "" in candidate.unread else names & left

    def _current(self, name: str) -> Version:
        package = self.world.packages.get(name)
        return version(version(package.version).public) if package else Version("99999")

    def releases(self, name: str) -> list[Version]:
        return self.index.final_releases(name)

    def is_behind(self, name: str) -> bool:
        return any(number > self._current(name) for number in self.releases(name))

    def likely(self, name: str, other: str) -> list[Version]:
        """The release that was current when the other package came out, and the newest."""
        releases = self.releases(name)
        links = self.index.releases(other) if self.releases(other) else {}
        link = links.get(self._current(other))
        day = (link and link.upload_time) or ""
        then = [
            number for number in releases if "" < (self.index.releases(name)[number].upload_time or "") <= day
        ]
        found = dict.fromkeys([*then[-1:], *releases[-1:], *([] if day else releases[:1])])
        return [number for number in found if number != self._current(name)]

    def confirmed(self) -> list[Fault]:
        """A suspicion stands if another release of the provider lifts it."""
        unsure = {fault.name for fault in self.faults if not fault.sure}
        if unsure and self.provider:
            others = self.likely(self.provider, self.user)
            older = [
                number for number in self.releases(self.provider) if number < self._current(self.provider)
            ]
            if any(fault.code in ("bad-call", "bad-override") and not fault.sure for fault in self.faults):
                others += older[-1:]
            for number in others:
                unsure &= self.left(self.provider, str(number))
        return [fault for fault in self.faults if fault.sure or fault.name not in unsure]

    def bounds(self, name: str, other: str, *, both: bool = False) -> tuple[Version | None, Version | None]:
        """The nearest older and the nearest newer release of `name` that clear every fault."""

        def fits(number: Version) -> bool:
            return not self.left(name, str(number))

        current, releases, likely = self._current(name), self.releases(name), self.likely(name, other)
        older = [number for number in reversed(releases) if number < current]
        newer = [number for number in releases if number > current]
        sides = [
            nearest_fit(side, [number for number in likely if number in side], fits)
            for side in (older, newer)
        ]
        if self.thorough and (both or not any(sides)):
            sides = [
                found or nearest_fit(side, _spread(side), fits)
                for found, side in zip(sides, (older, newer), strict=True)
            ]
        return sides[0], sides[1]


def _spread(side: Sequence[Version]) -> list[Version]:
    return (
        [side[at] for at in sorted({min(4**power - 1, len(side) - 1) for power in range(_SAMPLES)})]
        if side
        else []
    )


def nearest_fit(
    side: Sequence[Version], anchors: Sequence[Version], fits: Callable[[Version], bool]
) -> Version | None:
    """By halving, between the current release and the first anchor that fits."""
    anchor = next(filter(fits, anchors), None)
    if anchor is None:
        return None
    low, high = 0, side.index(anchor)
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if fits(side[middle]) else (middle + 1, high)
    return side[high]

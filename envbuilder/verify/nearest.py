"""The nearest releases with which some faults are gone: each is read, and the failing code followed again."""

import gc
from collections.abc import Callable, Sequence

from packaging.version import Version

from envbuilder.core.versions import version
from envbuilder.verify.candidates import Candidates
from envbuilder.verify.entries import Follower
from envbuilder.verify.package import Package
from envbuilder.verify.prove import PROOF_VERSION
from envbuilder.verify.units import execute
from envbuilder.verify.values import Class, Fault, Unit
from envbuilder.verify.world import World
from envbuilder.wheels.cache import digest, recall, remember
from envbuilder.wheels.index import Index

_SAMPLES = 4


class Nearest:
    """`faults` are all of one user and one provider. They grow fewer as some turn out to be no matter of versions."""

    def __init__(self, world: World, candidates: Candidates, faults: Sequence[Fault]) -> None:
        self.world, self.candidates, self.index, self.faults = world, candidates, candidates.index, faults
        self.user, self.provider = faults[0].user, faults[0].provider or ""
        self._left: dict[tuple[str, Version], frozenset[str]] = {}
        self._wider: list[str] = []  # modules that are walked besides those at fault
        self._hidden: frozenset[str] = frozenset()  # no release can be seen to clear these

    @property
    def names(self) -> frozenset[str]:
        return frozenset(fault.name for fault in self.faults)

    @property
    def at_import(self) -> bool:
        tops = self.world.tops(self.world.packages[self.user])
        return any(top.failure and self.faults[0] in top.failure.faults for top in tops)

    def left(self, name: str, number: Version, upcoming: Sequence[Version] = ()) -> frozenset[str]:
        """The names that are still at fault with this release. One that cannot be read clears nothing."""
        if (name, number) in self._left:
            return self._left[name, number] & self.names
        release, packages = self.index.release(name, str(number)), self.world.packages
        pair = [
            (release if side == name else packages[side].distribution).key
            for side in (self.user, self.provider)
        ]
        parts = (PROOF_VERSION, pair, self.faults, self.at_import, self.world.setting.python, self._wider)
        key = f"proofs/{digest(*parts)}" if all(pair) else None
        if (left := recall(key, "left", frozenset[str])) is None:
            unread = [str(other) for other in upcoming if (name, other) not in self._left]
            candidate = self.candidates.take(name, str(number), unread)
            gc.collect()  # the last candidate
            gc.freeze()
            left = self._follow(candidate)
            self.candidates.learn(candidate)
            remember(None if candidate.unread else key, "left", left)
        self._left[name, number] = left | self._hidden
        return self._left[name, number] & self.names

    def _follow(self, candidate: Package) -> frozenset[str]:
        name, number, names = candidate.name, candidate.version, self.names
        units = dict.fromkeys(fault.unit for fault in self.faults)
        walked = {unit.module for unit in units if not unit.name}.union(self._wider)
        packages = {**self.world.packages, name: candidate}
        world = World(packages.values(), self.world.setting, execute, lambda module: module.name in walked)
        # An older release without the module lacks the feature, unless merely importing the package led there.
        gone = name == self.user and not any(world.module(unit.module) for unit in units)
        if not candidate.modules or (gone and version(number) < self._current(name) and not self.at_import):
            return names
        placed = self.faults if name != self.user else ()  # another release of the user has other lines
        places = {(fault.file, fault.line): fault.name for fault in placed}
        world.watched = {(fault.file, fault.line): set() for fault in placed if fault.code == "bad-call"}
        for fault in () if self._wider else placed:
            world.focus.setdefault(fault.unit, []).append(fault.under_way)
        follower, found = Follower(world), []
        for unit in units:
            if module := world.module(unit.module):
                world.execute(module)
                found += [*(module.failure.faults if module.failure else ()), *module.suspects]
                follower.unit(unit)
        found += [*follower.fatal, *follower.partial, *follower.rare]
        left = {
            fault.name if fault.name in names else places.get((fault.file, fault.line))
            for fault in found
            if fault.user == self.user
        }
        # A release without the function takes no wrong argument, and is no better.
        left |= {places[place] for place, known in world.watched.items() if known == {False}}
        # Nor is one that hides the base class, as transformers does beside a torch that it refuses.
        overrides = (fault for fault in placed if fault.code == "bad-override")
        left |= {fault.name for fault in overrides if not _inherits_from(candidate, world, fault.unit)}
        return names if "" in candidate.unread else names & left

    def _current(self, name: str) -> Version:
        package = self.world.packages.get(name)
        return version(version(package.version).public) if package else Version("99999")

    def releases(self, name: str) -> list[Version]:
        """Of a compiled package, those with a wheel: an sdist takes long to build, and seems to have any name."""
        package, numbers = self.world.packages.get(name), self.index.final_releases(name)
        if not (package and package.is_compiled):
            return numbers
        return [number for number in numbers if self.index.releases(name)[number].filename.endswith(".whl")]

    def is_behind(self, name: str) -> bool:
        return any(number > self._current(name) for number in self.releases(name))

    def _contemporary(self, name: str, other: str) -> Version | None:
        """The release that was current when the other package came out."""
        day = self.index.upload_time(other, self._current(other)) if self.releases(other) else ""
        then = (number for number in self.releases(name) if "" < self.index.upload_time(name, number) <= day)
        return max(then, default=None)

    def once_brought(self, name: str) -> bool:
        """Whether that package came with one of the user's dependencies, as they were when it came out."""
        others = sorted(self.world.packages[self.user].required & self.world.packages.keys())
        then = ((other, self._contemporary(other, self.user)) for other in others)
        return any(
            name in Package(self.index.release(other, str(number))).required
            for other, number in then
            if number
        )

    def predates(self, name: str, other: str) -> bool:
        return (then := self._contemporary(name, other)) is not None and self._current(name) < then

    def likely(self, name: str, other: str) -> list[Version]:
        """The other package's contemporary, or else the oldest release, and the newest."""
        releases, then = self.releases(name), self._contemporary(name, other)
        found = dict.fromkeys([then, *releases[-1:]] if then else [*releases[-1:], *releases[:1]])
        return [number for number in found if number != self._current(name)]

    def fetch_ahead(self) -> None:
        for number in self.likely(self.provider, self.user):
            self.candidates.expect(self.provider, str(number))

    def confirm(self) -> None:
        """A suspicion stands if another release of the provider lifts it."""
        unsure = {fault.name for fault in self.faults if not fault.sure}
        if unsure:
            others = self.likely(self.provider, self.user)
            older = [
                number for number in self.releases(self.provider) if number < self._current(self.provider)
            ]
            if any(fault.code in ("bad-call", "bad-override") and not fault.sure for fault in self.faults):
                others += older[-1:]
            for number in others:
                unsure = unsure and unsure & self.left(self.provider, number, others)
        self.faults = [fault for fault in self.faults if fault.sure or fault.name not in unsure]

    def narrow(self) -> bool:
        """To what the best release so far clears, since one dead corner would hide the rest. False for no change."""
        names, lefts = self.names, [left & self.names for left in self._left.values()]
        # The provider's come first: the user's own upgrade also clears what was always dead.
        helping = [
            left & names for (name, _), left in self._left.items() if name != self.user and names - left
        ]
        cleared = names - min(helping or lefts, key=len, default=frozenset())
        cleared -= self._out_of_sight(cleared)
        self.faults = [fault for fault in self.faults if fault.name in cleared]
        return cleared != names

    def widen(self) -> bool:
        """Start again with all that the proof read of both packages, if the search missed a fault. Else False."""
        if not (missed := self._out_of_sight(self.names)):
            return False
        sides = (self.user, self.provider)
        self._wider = sorted(module.name for module in self.world.executed() if module.package.name in sides)
        self._hidden, self._left = self._out_of_sight(missed), {}
        self.faults = [fault for fault in self.faults if fault.name not in self._hidden] or self.faults
        return True

    def _out_of_sight(self, names: frozenset[str]) -> frozenset[str]:
        """Code that is followed by itself may not get to a fault at all, and then every release seems to fit."""
        unseen = names.difference(*self._left.values()) if self._left else frozenset()
        return unseen and unseen - self._follow(self.world.packages[self.provider])

    def bounds(
        self, name: str, other: str, *, thorough: bool, both: bool = False
    ) -> tuple[Version | None, Version | None]:
        """The nearest older and the nearest newer release of `name` that clear every fault."""

        def fits(number: Version, upcoming: Sequence[Version]) -> bool:
            return not self.left(name, number, upcoming)

        current, releases, likely = self._current(name), self.releases(name), self.likely(name, other)
        older = [number for number in reversed(releases) if number < current]
        newer = [number for number in releases if number > current]
        sides = [
            nearest_fit(side, [number for number in likely if number in side], fits)
            for side in (older, newer)
        ]
        if thorough and (both or not any(sides)):
            sides = [
                found or nearest_fit(side, _spread(side), fits)
                for found, side in zip(sides, (older, newer), strict=True)
            ]
        return sides[0], sides[1]


def _inherits_from(package: Package, world: World, unit: Unit) -> bool:
    module = world.module(unit.module)
    kind = module.scope.get(unit.name) if module else None
    bases = kind.lineage() if isinstance(kind, Class) else ()
    return any(isinstance(base, Class) and base.module.package is package for base in bases)


def _spread(side: Sequence[Version]) -> list[Version]:
    return (
        [side[at] for at in sorted({min(4**power - 1, len(side) - 1) for power in range(_SAMPLES)})]
        if side
        else []
    )


def first_newer(package: Package, index: Index, fits: Callable[[Package], bool]) -> Version | None:
    """The release from which on it fits, if the newest does."""
    newer = [number for number in index.final_releases(package.name) if number > version(package.version)]
    return nearest_fit(
        newer, newer[-1:], lambda number, _: fits(Package(index.release(package.name, str(number))))
    )


def nearest_fit(
    side: Sequence[Version], anchors: Sequence[Version], fits: Callable[[Version, Sequence[Version]], bool]
) -> Version | None:
    """By halving, between the current release and the first anchor that fits. `fits` hears what may come next."""

    def middles(*spans: tuple[int, int]) -> list[Version]:
        return [side[(low + high) // 2] for low, high in spans if low < high]

    for at, anchor in enumerate(anchors):
        low, high = 0, side.index(anchor)
        if fits(anchor, [*middles((low, high)), *anchors[at + 1 : at + 2]]):
            break
    else:
        return None
    while low < high:
        middle = (low + high) // 2
        nearer, further = (low, middle), (middle + 1, high)
        low, high = nearer if fits(side[middle], middles(nearer, further)) else further
    return side[high]

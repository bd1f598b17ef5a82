"""Which of the faults that were met are worth saying."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from envbuilder.core.finding import Finding
from envbuilder.core.value import Progress
from envbuilder.verify.candidates import Candidates
from envbuilder.verify.entries import Follower
from envbuilder.verify.nearest import Nearest
from envbuilder.verify.prove import Question
from envbuilder.verify.values import Fault
from envbuilder.verify.wording import absent_module, mismatch

Pair = tuple[str, str]  # a user, and its provider or the module that nothing has


@dataclass
class Mismatches:
    follower: Follower
    question: Question
    candidates: Candidates
    progress: Progress

    def findings(self) -> Iterator[Finding]:
        """One for each two packages, at the worst severity that they have."""
        follower, world = self.follower, self.follower.world
        said: set[Pair] = set()
        tried: dict[Pair, set[str]] = defaultdict(set)
        tiers = [
            (faults, self._groups(faults)) for faults in (follower.fatal, follower.partial, follower.rare)
        ]
        for group in (group for _, groups in tiers for group in groups.values() if group[0].provider):
            Nearest(world, self.candidates, group).fetch_ahead()
        for faults, groups in tiers:
            for pair, group in groups.items():
                if pair in said or not (new := [fault for fault in group if fault.detail not in tried[pair]]):
                    continue
                if new[0].provider is None:
                    if world.complete and new[0].sure:
                        yield absent_module(Nearest(world, self.candidates, new), faults[new[0]])
                    continue
                tried[pair] |= {fault.detail for fault in new}
                self.progress(f"Looking for releases of {' and '.join(pair)} that fit each other")
                nearest = Nearest(world, self.candidates, new)
                finding = self._error(nearest) if faults is follower.fatal else self._warning(nearest, faults)
                if finding:
                    said.add(pair)
                    yield finding

    def _groups(self, faults: Mapping[Fault, str]) -> dict[Pair, list[Fault]]:
        fatal, asked = faults is self.follower.fatal, set(self.question.asked)
        groups = defaultdict(list)
        for fault in faults:
            if fatal or fault.user in asked or (fault.provider in asked and fault.user in self.question.used):
                groups[fault.user, fault.provider or fault.name].append(fault)
        # So that one change clears all the overrides of a main class.
        for fault in self.follower.partial if fatal else ():
            if fault.code == "bad-override" and (fault.user, fault.provider or "") in groups:
                groups[fault.user, fault.provider or ""].append(fault)
        return groups

    def _error(self, nearest: Nearest) -> Finding | None:
        finding = self._confirmed(nearest)
        return self._confirmed(nearest) if nearest.widen() else finding

    def _confirmed(self, nearest: Nearest) -> Finding | None:
        follower, user, provider, suspected = self.follower, nearest.user, nearest.provider, nearest.faults
        nearest.confirm()
        # No release shows such a name, and this one is older than the one that its user was made for.
        unseen = [
            fault for fault in suspected if fault not in nearest.faults and fault.code.startswith("missing")
        ]
        if unseen and nearest.predates(provider, user):
            follower.stopped[user] = (
                f"no file tells whether {follower.world.packages[provider]} has {unseen[0].name}"
            )
        if not nearest.faults:
            return None
        broken = (follower.partial | follower.fatal)[nearest.faults[0]]
        return mismatch(nearest, broken, "error", self.question.fixed, certain=True)

    def _warning(self, nearest: Nearest, faults: Mapping[Fault, str]) -> Finding | None:
        """A corner that no release ever fitted is dead code, and not a matter of versions."""
        nearest.confirm()
        certain = faults is self.follower.partial
        while nearest.faults:
            finding = mismatch(
                nearest, faults[nearest.faults[0]], "warning", self.question.fixed, certain=certain
            )
            if not nearest.narrow():
                return (
                    finding if finding.fixes or not nearest.likely(nearest.provider, nearest.user) else None
                )
        return None

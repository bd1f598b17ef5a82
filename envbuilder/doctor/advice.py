"""Test a proposed fix with the repair loop, so that doctor advises only versions that were checked together."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from envbuilder.core.errors import Unavailable
from envbuilder.core.finding import Finding, errors
from envbuilder.core.sources import Sources
from envbuilder.core.value import Progress
from envbuilder.core.versions import allows, parse_requirement, requirement_name, version
from envbuilder.core.wheels import TorchBuild
from envbuilder.doctor.environment import FAMILY, release_of
from envbuilder.doctor.reading import Reading
from envbuilder.doctor.remedy import Change, LogOutcome, Remedy, in_order
from envbuilder.doctor.subjects import Subject
from envbuilder.lock.pinned import Examiner, PinnedSet, advise, subject_of
from envbuilder.lock.torch_index import OFFICIAL, root_of
from envbuilder.matrix.store import Matrix
from envbuilder.repair.loop import Move
from envbuilder.verify.prove import needing_the_index
from envbuilder.verify.question import SCRIPTS
from envbuilder.wheels.distribution import Distribution

_WITH_TORCH = ("nvidia-", "cuda-", "triton", "pytorch-triton")  # an installer changes these with torch


def checked(
    proposal: Remedy,
    subject: Subject,
    reading: Reading | None,
    sources: Sources,
    matrix: Matrix,
    progress: Progress,
) -> Remedy:
    """Return the remedy that the repair loop finds, starting from the rules' proposal and a log's last error."""
    try:
        with needing_the_index():
            return _Repair(proposal, subject, reading, sources, matrix, progress).remedy()
    except Unavailable as error:
        return replace(proposal, unchecked=error.message)


def _nearest(requirement: str, start: PinnedSet) -> Distribution | None:
    """Return the release that meets a requirement and is nearest to the version in `start`, or else the newest."""
    name, line = requirement_name(requirement) or "", parse_requirement(requirement)
    index, now = start.examiner.index, start.versions.get(name)
    fitting = [item for item in index.final_releases(name) if line and allows(str(line.specifier), str(item))]
    later = [item for item in fitting if now and item >= version(version(now).public)]
    return index.release(name, str(later[0] if later else fitting[-1])) if fitting else None


class _SmallSteps(PinnedSet):
    """A repair candidate that changes an installed package to the nearest suitable release, and not to the newest."""

    def moved(self, moves: Sequence[Move]) -> "_SmallSteps | None":
        ranges = [text for move in moves for text in move.requirements]
        own = (_nearest(text, self) for text in ranges if requirement_name(text) in self.lines)
        pins = [f"{item.name}=={item.version}" for item in own if item]
        found = self.with_requirements([*ranges, *pins]) or (self.with_requirements(ranges) if pins else None)
        if found is None:
            return None
        # Later moves must respect the ranges, but may change the exact versions.
        return dataclasses.replace(_SmallSteps(**vars(found)), required=(*self.required, *ranges))


@dataclass
class _Repair:
    proposal: Remedy
    subject: Subject
    reading: Reading | None
    sources: Sources
    matrix: Matrix
    progress: Progress

    def remedy(self) -> Remedy:
        start, failure = self._reproduced(*self._start())
        demands = self.reading.requirements if self.reading else ()
        if (
            self.reading
            and self.reading.scripts
            and not (failure or self.subject.installed or self.proposal.changes)
        ):
            return Remedy(log="unseen")
        # The proof may reject the rules' proposal, so a second attempt keeps only the proposal's reinstalls.
        for changes in dict.fromkeys((self.proposal.changes, self._repairs_in_place())):
            proposed = self._proposed(start, changes, demands) if changes or demands else start
            if proposed and (remedy := self._finished(start, proposed, changes, failure)):
                return remedy
        if self.proposal.changes and start.resolved_with(()) is None:
            return replace(
                self.proposal, unchecked="uv cannot resolve even the installed packages from the index"
            )
        unfixed = (*self.proposal.unfixed, *self.proposal.fixed)
        return Remedy(variables=self.proposal.variables, unfixed=unfixed, log=self._outcome(failure, False))

    def _repairs_in_place(self) -> tuple[Change, ...]:
        return tuple(change for change in self.proposal.changes if change.is_reinstall)

    @cached_property
    def _examiner(self) -> Examiner:
        question, build = self.subject.question, self.proposal.build or self.subject.pins.build
        root = root_of(self.sources.torch_index_url or OFFICIAL)
        return Examiner(
            question.python, question.target, self.matrix, self.sources, self._rules,
            torch_index=f"{root}/{build.variant}" if build and build.index == "torch" else None,
            ignore=self.subject.ignore, progress=self.progress,
        )  # fmt: skip

    def _rules(self, versions: Mapping[str, str]) -> Sequence[Finding]:
        pins = self.subject.pins
        # `pins` has torch's version from its code, such as 2.5.1+cu121. Compare with the metadata's, which may lack the
        # suffix.
        before = {item.name: item.version for item in self.subject.installed} or pins.versions
        changed = frozenset(name for name, number in versions.items() if number != before.get(name))
        removed = {
            change.package for change in self.proposal.changes if change.spec is None
        } - versions.keys()
        build = self._build(versions) if "torch" in changed else pins.build
        kept = {name: number for name, number in pins.versions.items() if name not in removed}
        moved = replace(
            pins,
            versions=kept | {name: versions[name] for name in changed},
            build=build,
            unversioned=pins.unversioned - changed,
            conda=pins.conda - changed.intersection(FAMILY),
        )
        return self.subject.rules(moved, changed | removed)

    def _build(self, versions: Mapping[str, str]) -> TorchBuild | None:
        number, target, proposed = (
            version(versions["torch"]),
            self.subject.question.target,
            self.proposal.build,
        )
        if proposed and release_of(proposed.version) == release_of(number.public):
            return proposed
        return self.matrix.find_build(number.public, target.os, target.machine, number.local)

    def _start(self) -> tuple[dict[str, str], dict[str, Distribution]]:
        """Return each package's requirement and files, as the starting point of the repair.

        If the log blames a package and does not show its version, the newest release is used.
        """
        subject, examiner = self.subject, self._examiner
        found = {item.name: item for item in subject.installed} or examiner.releases(subject.pins.versions)
        lines = {
            name: f"{name} @ file:///" if name in subject.not_from_index else f"{name}=={item.version}"
            for name, item in found.items()
        }
        provider = self.reading and self.reading.provider
        if provider and provider not in found and not subject.installed:
            for newest in examiner.index.final_releases(provider)[-1:]:
                found[provider] = examiner.index.release(provider, str(newest))
        return lines, found

    def _reproduced(
        self, lines: Mapping[str, str], found: Mapping[str, Distribution]
    ) -> tuple[PinnedSet, Finding | None]:
        """Try to reproduce the log's error by running the proof on a small script.

        Return the checked packages, and the finding that matches the log's error, or None if none does.
        """
        reading = self.reading
        for distributions in self._suspects(lines, found):
            for script in reading.scripts if reading else ():
                question = replace(self.subject.question, scripts=(script,))
                tried = self._examiner.judge(lines, distributions, question)
                for problem in tried.proof.problems:
                    own = {item.fault.name for item in problem.breaks if item.entry.package == SCRIPTS}
                    if problem.finding.severity == "error" and reading and any(map(reading.is_about, own)):
                        return tried, problem.finding
        return self._examiner.judge(lines, found, self.subject.question), None

    def _suspects(
        self, lines: Mapping[str, str], found: Mapping[str, Distribution]
    ) -> Iterator[Mapping[str, Distribution]]:
        """Yield the sets of packages on which to try reproducing the error, starting with `found`.

        If the version of the package at fault is unknown, later sets have older releases of that package.
        """
        yield found
        name = self.reading and self.reading.provider
        if name and name in found and name not in lines:
            older = self._examiner.index.final_releases(name)[-2::-1]
            for at in sorted({min(4**power, len(older) - 1) for power in range(1, 4)}) if older else ():
                yield {**found, **self._examiner.releases({name: str(older[at])})}

    def _proposed(
        self, start: PinnedSet, changes: Sequence[Change], demands: Sequence[str]
    ) -> PinnedSet | None:
        """Apply the proposed changes and the version ranges that the log demands, then resolve and check the result.

        Return None if the packages do not resolve.
        """
        removed = {change.package for change in changes if change.spec is None}
        found = {name: item for name, item in start.distributions.items() if name not in removed}
        lines = {name: line for name, line in start.lines.items() if name not in removed}
        build, examiner = self.proposal.build, self._examiner
        requirements, kept, nearest_pins = [], [], []
        for change in changes:
            if change.package in FAMILY and change.spec and build:
                # A resolver cannot tell two builds of one release apart, so choose the build's files here.
                local = f"+{build.variant}" if build.index == "torch" else ""
                found |= examiner.releases({change.package: change.spec.removeprefix("==") + local})
                lines[change.package] = f"{change.package}{change.spec}"
                requirements += [] if local else [lines[change.package]]
            elif change.spec is not None:
                requirements.append(f"{change.package}{change.spec}")
        for demand in demands:
            name, nearest = requirement_name(demand) or "", _nearest(demand, start)
            if nearest and not examiner.is_wheel_of_the_index(nearest):
                found[name] = nearest  # uv builds nothing here: it only reads this sdist's requirements
            else:
                nearest_pins.append(f"{name}=={nearest.version}" if nearest and name in found else demand)
                kept.append(demand)
        if any(change.package == "torch" for change in changes):
            found = {name: item for name, item in found.items() if not name.startswith(_WITH_TORCH)}
            lines = {name: line for name, line in lines.items() if name in found}
        placed = dataclasses.replace(start, distributions=found, lines=lines)
        # The nearest release that a demand allows may conflict with other packages. If so, accept any in the range.
        resolved = placed.resolved_with([*requirements, *nearest_pins]) or placed.resolved_with(
            [*requirements, *kept]
        )
        if resolved is None:
            return None
        return dataclasses.replace(examiner.judge(lines, resolved, start.question), required=tuple(kept))

    def _finished(
        self, start: PinnedSet, proposed: PinnedSet, changes: Sequence[Change], failure: Finding | None
    ) -> Remedy | None:
        """Run the repair loop from the proposed packages. Return None if the result has a new error."""
        advice = advise(_SmallSteps(**vars(proposed)))
        cleared = advice.cleared if advice else ()
        left = {subject_of(finding) for finding in errors(proposed.findings) if finding not in cleared}
        if not left <= set(map(subject_of, errors(start.findings))):
            return None
        versions = advice.versions if advice else proposed.versions
        is_cleared = (
            subject_of(failure) not in left if failure else all(code != "conflict" for code, *_ in left)
        )
        all_changes = self._changes(
            start, versions, changes, advice.requirements if advice else (), is_cleared
        )
        gone = {subject_of(finding) for finding in errors(start.findings)} - left
        still = (finding for finding in self.proposal.fixed if subject_of(finding) in left)
        return replace(
            self.proposal,
            changes=all_changes,
            build=self._build(versions)
            if any(item.package == "torch" for item in all_changes)
            else self.proposal.build,
            displaced={name: need for name, need in self.proposal.displaced.items() if name not in versions},
            unfixed=(
                *(finding for finding in self.proposal.unfixed if subject_of(finding) not in gone),
                *still,
            ),
            unreadable=tuple(
                item.package for item in all_changes if item.package in proposed.proof.coverage.unreadable
            ),
            log=self._outcome(failure, is_cleared and bool(all_changes)),
        )

    def _changes(
        self,
        start: PinnedSet,
        versions: Mapping[str, str],
        proposed: Sequence[Change],
        requirements: Sequence[str],
        is_cleared: bool,
    ) -> tuple[Change, ...]:
        """Return the changes as exact versions, since a range could include the release that failed."""
        before, reading = self.subject.pins.versions, self.reading
        changes = {change.package: change for change in proposed}
        # A package of unknown version gets a range, since the user's release may already fit.
        for line in filter(None, map(parse_requirement, requirements)):
            changes.setdefault(line.name, Change(package=line.name, spec=str(line.specifier)))
        named: set[str | None] = {change.package for change in proposed}
        named |= set(map(requirement_name, reading.requirements)) if reading else set()
        named |= {reading.provider} if reading and is_cleared and requirements else set()
        moves_torch = release_of(versions.get("torch", "")) != release_of(before.get("torch", ""))
        for name, number in versions.items():
            moved = (
                name in before
                and name in start.versions
                and release_of(number) != release_of(start.versions[name])
            )
            if moves_torch and name.startswith(_WITH_TORCH) and name not in named:
                continue
            if moved or (name in named and name not in before):
                changes[name] = Change(
                    package=name, before=before.get(name), spec=f"=={version(number).public}"
                )
        return in_order(changes.values())

    def _outcome(self, failure: Finding | None, is_cleared: bool) -> LogOutcome:
        reading = self.reading
        if not (reading and reading.is_about_versions):
            return ""
        if reading.scripts and not failure:
            return "unseen"
        return "fixed" if is_cleared else "unfixed"

"""Adapt a user's own versions for the repair loop, which is how `check` and `doctor` judge them and find advice."""

import dataclasses
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from envbuilder.core.errors import BadInput, Refused
from envbuilder.core.finding import Finding
from envbuilder.core.hardware import Target
from envbuilder.core.sources import Sources
from envbuilder.core.value import Dotted, Progress, Value, silent
from envbuilder.core.versions import allows, disjoint, parse_requirement, requirement_name, version
from envbuilder.lock.resolve import Resolver, ResolverInput
from envbuilder.lock.uv import open_uv
from envbuilder.matrix.store import Matrix
from envbuilder.repair.judge import judged
from envbuilder.repair.loop import Candidate, Loop, Move
from envbuilder.rules.demands import follows_torch
from envbuilder.verify.metadata import requirements_for
from envbuilder.verify.prove import Proof, Prover, needing_the_index
from envbuilder.verify.question import Question
from envbuilder.wheels.distribution import Absent, Distribution
from envbuilder.wheels.index import Index

MAX_NAMED_FOR_LESSER_ADVICE = 8  # with more packages named by the user, no fix is sought for minor warnings
_WITH_TORCH = ("nvidia-", "cuda-", "triton", "pytorch-triton")  # each build of torch brings its own of these


@dataclass
class Examiner:
    """Resolves and judges sets of packages for one machine. `rules` returns the matrix's findings for such a set."""

    python: Dotted
    target: Target
    matrix: Matrix
    sources: Sources  # already filled in by `sources.complete`
    rules: Callable[[Mapping[str, str]], Sequence[Finding]]
    torch_index: str | None = None  # the URL of torch's variant, unless torch is the default index's
    find_links: Sequence[str] = ()
    ignore: Collection[str] = ()
    progress: Progress = silent

    @cached_property
    def index(self) -> Index:
        # The rules, and not the index, report a glibc that is too old.
        target = replace(self.target, glibc=None)
        return Index(
            self.sources, self.python, target, torch_index=self.torch_index, find_links=self.find_links
        )

    @cached_property
    def prover(self) -> Prover:
        return Prover(self.index, self.matrix, self.progress)

    def judge(
        self,
        lines: Mapping[str, str],
        distributions: Mapping[str, Distribution],
        question: Question,
        ruled: Sequence[Finding] | None = None,
    ) -> "PinnedSet":
        """Judge a set of packages by the rules and the proof. Raises `Unavailable` if the index fails.

        `lines` are the user's requirements, by name. `ruled` has the rules' findings, if the caller has them already.
        """
        proof = self.prover.prove(list(distributions.values()), question)
        ruled = self.rules(_versions(distributions)) if ruled is None else ruled
        return PinnedSet(
            self, lines, distributions, question, judged(ruled, proof.findings, self.ignore), proof
        )

    def releases(self, versions: Mapping[str, str]) -> dict[str, Distribution]:
        with ThreadPoolExecutor(8) as pool:
            return dict(zip(versions, pool.map(self.index.release, versions, versions.values()), strict=True))

    def resolve(
        self,
        lines: Mapping[str, str],
        known: Mapping[str, Distribution],
        question: Question,
        *,
        pinned: Collection[str] = (),
        limits: Sequence[str] = (),
        insist: bool = True,
    ) -> dict[str, Distribution] | None:
        """Return the packages in `known` with what an installer would add or change, or None if uv finds no solution.

        The packages named in `pinned` keep their versions, and the others keep theirs where possible. `limits` are
        extra constraints. With `insist`, pins that conflict with each other are kept too. Nothing is built: a pinned
        package with no wheel on the index stays as it is, and only its dependencies are resolved.
        """
        asked, left_out, pins, preferences = [], [], [], {}
        for name, text in lines.items():
            item, line = known.get(name), parse_requirement(text)
            if self._comes_with_torch(name):
                continue
            if not line or line.url or (item and name in pinned and not self.is_wheel_of_the_index(item)):
                left_out += [f"{name}; sys_platform == 'none'"] if line else []
                asked += self._needs_of(item, question) if item else []
                continue
            stated = f"{name}{_extras(line.extras)}"
            asked.append(stated if name in pinned else f"{stated}{line.specifier}")
            if item and item.version:
                preferences[name] = version(item.version).public
                pins += [f"{stated}=={preferences[name]}"] if name in pinned else []
        wheels_only = ResolverInput(
            asked, limits, preferences, only_binary=frozenset({":all:"}), overrides=left_out
        )
        problems = [dataclasses.replace(wheels_only, lines=[*asked, *pins])]
        problems += [dataclasses.replace(wheels_only, overrides=[*left_out, *pins])] if insist else []
        self.progress("Resolving what an installer would take")
        with open_uv(self.sources) as uv:
            resolver = Resolver(
                self.python, None, self.index.target, uv=uv, matrix=self.matrix, torch_root="",
                find_links=self.find_links, lock_folder=Path(), progress=self.progress,
            )  # fmt: skip
            for problem in problems:
                with suppress(Refused, BadInput):
                    found = resolver.solve(problem).pins.items()
                    new = {
                        name: pin
                        for name, pin in found
                        if preferences.get(name) != pin and name not in pinned
                    }
                    return {
                        **known,
                        **self.releases(
                            {name: new[name] for name in new if not self._comes_with_torch(name)}
                        ),
                    }
        return None

    def _needs_of(self, item: Distribution, question: Question) -> list[str]:
        with needing_the_index():
            (package,) = self.prover.files_of([item])
        needs = (need for need in requirements_for(package, question) if not need.url)
        return [f"{need.name}{_extras(need.extras)}{need.specifier}" for need in needs]

    def _comes_with_torch(self, name: str) -> bool:
        """Return whether a package is a library of the default index's torch, which another torch build does not use."""
        return bool(self.torch_index) and name.startswith(_WITH_TORCH)

    def is_wheel_of_the_index(self, item: Distribution) -> bool:
        if follows_torch(item.name, self.matrix) and item.version:
            return version(version(item.version).public) in self.index.final_releases(item.name)
        listed = item.version and not isinstance(item, Absent) and item.built
        link = self.index.releases(item.name).get(version(item.version)) if listed else None
        return bool(link and link.filename.endswith(".whl"))


@dataclass(frozen=True)
class PinnedSet(Candidate):
    examiner: Examiner
    lines: Mapping[str, str]
    distributions: Mapping[str, Distribution]
    question: Question
    findings: Sequence[Finding]
    proof: Proof
    required: tuple[str, ...] = ()  # the requirements that the repair loop has added so far
    # The errors that no change of versions can fix, as keys from `subject_of`.
    accepted: frozenset[tuple[object, ...]] = frozenset()

    @property
    def versions(self) -> dict[str, str]:
        return _versions(self.distributions)

    @property
    def blockers(self) -> list[Finding]:
        """The errors, except those that no change of version can fix."""
        return [finding for finding in super().blockers if subject_of(finding) not in self.accepted]

    def for_trials(self) -> "PinnedSet":
        """Return this set of packages in a form that is quick to judge, since the repair loop judges it after each change.

        If the user names many packages, this drops the warnings that come only from reading each package's whole public
        API, and turns that reading off. A smaller set is returned unchanged.
        """
        if len(self.question.named) <= MAX_NAMED_FOR_LESSER_ADVICE:
            return self
        lesser = {
            problem.finding
            for problem in self.proof.problems
            if problem.breaks and problem.breaks[0].entry.rank in ("exported", "public")
        }
        findings = [finding for finding in self.findings if finding not in lesser]
        return dataclasses.replace(self, findings=findings, question=replace(self.question, explore=False))

    def may_move(self, name: str, finding: Finding) -> bool:
        """Return whether a repair may change the version of package `name` to fix `finding`.

        torch may change only to fix an error. torch and its extensions may change only if they come from the default
        index.
        """
        line = parse_requirement(self.lines.get(name, name))
        if name == "python" or not line or line.url:
            return False
        if follows_torch(name, self.examiner.matrix) and self.examiner.torch_index:
            return False
        return name != "torch" or finding.severity == "error"

    def is_last_resort(self, move: Move) -> bool:
        """Return whether to try a move last, because it changes more of the user's own packages than another might."""
        brought = set(move.finding.packages) & (self.distributions.keys() - self.lines.keys())
        if brought and self.lines.keys() & set(map(requirement_name, move.requirements)):
            return True
        others = (self.proof.packages[name] for name in self.lines.keys() & self.proof.packages.keys())
        needs = [
            str(need)
            for package in others
            if package.name not in move.finding.packages
            for need in requirements_for(package, self.question)
        ]
        return super().is_last_resort(move) or any(
            _excludes(need, text) for need in needs for text in move.requirements
        )

    def moved(self, moves: Sequence[Move]) -> "PinnedSet | None":
        return self.with_requirements([text for move in moves for text in move.requirements])

    def with_requirements(self, requirements: Sequence[str]) -> "PinnedSet | None":
        """Resolve and judge the nearest set of packages that also meets `requirements`.

        Return None if there is no such set, or if no version would change.
        """
        required = tuple(dict.fromkeys((*self.required, *requirements)))
        self.examiner.progress(f"Trying {', '.join(requirements)}")
        found = self.resolved_with(required)
        if found is None or _versions(found) == self.versions:
            return None
        judged_again = self.examiner.judge(self.lines, found, self.question).for_trials()
        return dataclasses.replace(judged_again, required=required, accepted=self.accepted)

    def resolved_with(self, required: Sequence[str]) -> dict[str, Distribution] | None:
        """Return the nearest set of packages that meets `required`, not yet judged. Return None if there is none."""
        moving = {requirement_name(text) or "" for text in required}
        names = dict.fromkeys((*self.lines, *self.distributions, *sorted(moving)))
        lines = {name: _opened(self.lines.get(name, name)) for name in names}
        examiner = self.examiner
        with needing_the_index():
            stays = [
                name
                for name, item in self.distributions.items()
                if name not in moving and (name == "torch" or not examiner.is_wheel_of_the_index(item))
            ]
        return examiner.resolve(
            lines, self.distributions, self.question, pinned=stays, limits=required, insist=False
        )


class PinAdvice(Value, frozen=True, kw_only=True):
    """Changes to the user's requirements that were resolved and judged together, and the findings that they fix."""

    requirements: tuple[str, ...]
    versions: dict[str, str]  # of every package, after the changes
    cleared: tuple[Finding, ...]


def advise(start: PinnedSet, required: Sequence[str] = ()) -> PinAdvice | None:
    """Return the changes of versions that fix the most findings and add no error, or None if there are none.

    The changes always meet the requirements in `required`.
    """
    start = start.for_trials()
    stuck = frozenset(subject_of(finding) for finding in start.blockers if not _has_a_way(start, finding))
    first = dataclasses.replace(start, accepted=stuck)
    if required:
        if (changed := first.with_requirements(required)) is None:
            return None
        first = changed
    best = Loop().repair(first)
    left = {subject_of(finding): best.names_of(finding) for finding in best.findings}
    cleared = tuple(
        finding
        for finding in start.findings
        if subject_of(finding) not in left
        or (finding.severity != "error" and left[subject_of(finding)] < start.names_of(finding))
    )
    if not best.required or not set(map(subject_of, best.blockers)) <= set(map(subject_of, start.blockers)):
        return None
    versions, moved = best.versions, set(map(requirement_name, best.required))
    along = [
        f"{name}=={versions[name]}"
        for name, text in start.lines.items()
        if name not in moved and name in versions and versions[name] != start.versions.get(name)
        if (line := parse_requirement(text)) and not allows(str(line.specifier), versions[name])
    ]
    return PinAdvice(requirements=(*_merged(best.required), *along), versions=versions, cleared=cleared)


def subject_of(finding: Finding) -> tuple[object, ...]:
    """Return a key for what a finding is about. The key stays the same when the packages' versions change."""
    return finding.code, finding.severity, frozenset(finding.packages)


def _has_a_way(start: PinnedSet, finding: Finding) -> bool:
    """Return whether other versions of the packages could fix an error. They cannot fix an old driver, for example."""
    if (problem := start.problem_of(finding)) and (
        problem.breaks or problem.fits or finding.code == "missing-extra"
    ):
        return True
    ways = start.ways_by_rule(finding)
    return any(all(start.may_move(requirement_name(text) or "", finding) for text in way) for way in ways)


def _merged(requirements: Sequence[str]) -> list[str]:
    """Merge the requirements into one for each package. Of two upper or two lower bounds, the later one is kept."""
    clauses: dict[str, dict[str, str]] = {}
    for line in filter(None, map(parse_requirement, requirements)):
        own = clauses.setdefault(requirement_name(line.name) or "", {})
        own |= {
            str(clause) if clause.operator == "!=" else clause.operator[0]: str(clause)
            for clause in line.specifier
        }
    return [name + ",".join(own.values()) for name, own in clauses.items()]


def _opened(text: str) -> str:
    """Return a requirement without its version range, so that a repair may choose a version outside that range."""
    line = parse_requirement(text)
    return f"{line.name}{_extras(line.extras)}" if line and not line.url else text


def _extras(extras: Collection[str]) -> str:
    return f"[{','.join(sorted(extras))}]" if extras else ""


def _excludes(need: str, requirement: str) -> bool:
    first, second = parse_requirement(need), parse_requirement(requirement)
    same = requirement_name(need) == requirement_name(requirement)
    return bool(
        first and second and same and disjoint(str(first.specifier) or ">=0", str(second.specifier) or ">=0")
    )


def _versions(distributions: Mapping[str, Distribution]) -> dict[str, str]:
    return {name: item.version for name, item in distributions.items() if item.version}

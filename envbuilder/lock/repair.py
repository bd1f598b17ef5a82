"""Adapt `lock` to the repair loop: which resolutions the search starts from, and which versions it may change."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from envbuilder.core.errors import Refused
from envbuilder.core.finding import Finding
from envbuilder.core.hardware import Target
from envbuilder.core.lock import Cap, Package
from envbuilder.core.request import Request, UserRequirement
from envbuilder.core.stack import Stack, Verdict
from envbuilder.core.value import Progress
from envbuilder.core.versions import parse_requirement, requirement_name
from envbuilder.hub.files import ModelFiles, read_locked_model
from envbuilder.lock.proof import question_of, wanted_names
from envbuilder.lock.resolution import Resolution
from envbuilder.lock.resolve import Resolver, Solution
from envbuilder.lock.torch_index import TorchIndexUnreachable
from envbuilder.lock.uv import NoSolution
from envbuilder.matrix.store import Matrix
from envbuilder.repair.judge import judged
from envbuilder.repair.loop import Candidate, Loop, Move, rank
from envbuilder.rules.demands import name_of
from envbuilder.rules.select import Selector, select
from envbuilder.verify.prove import Proof, Prover
from envbuilder.wheels.index import Index


class Unsolved(Exception):
    """uv found no solution for any stack that was tried. `failure` is uv's explanation for the chosen stack."""

    def __init__(self, resolution: Resolution, failure: NoSolution) -> None:
        self.resolution, self.failure = resolution, failure


class Blocked(Exception):
    """The best attempt at a repair still has errors."""

    def __init__(self, attempt: "Attempt") -> None:
        self.attempt = attempt


@dataclass
class Search:
    """The state that all attempts at one lock share: the request, the resolvers and the provers."""

    request: Request  # as the user made it
    matrix: Matrix
    resolver_for: Callable[[Stack, Target], Resolver]
    progress: Progress
    folder: Path  # of the lock
    findings: list[Finding] = field(default_factory=list)  # about the search itself
    _provers: dict[Index, Prover] = field(default_factory=dict)
    _model: ModelFiles | None = None

    def best(
        self, stack: Stack, target: Target, request: Request, preferences: Mapping[str, str]
    ) -> "Attempt":
        """Resolve the request, change package versions to fix the errors found, and return the first error-free result.

        Up to two of uv's solutions are repaired in this way. One is for `stack`, or for the torch that uv picks if
        `stack` has no solution. The other is for the torch that the requested packages' newest releases need. Raises
        `Unsolved` if uv finds no solution, and `Blocked` if every result still has errors.
        """
        loop, tried = Loop(), []
        for start in self._starts(self.resolution(stack, target, request, preferences)):
            tried.append(loop.repair(start))
            if not tried[-1].blockers:
                return tried[-1]
        raise Blocked(min(reversed(tried), key=rank))

    def _starts(self, resolution: Resolution) -> Iterator["Attempt"]:
        """Yield the resolutions to start from, each made only when the one before has failed."""
        # Try the torch that the newest releases need first. Otherwise uv would search slowly through a package's old
        # releases for one that accepts the stack's torch.
        first_lock, newest = "torch" not in resolution.kept, None
        if first_lock and (newest := self._for_the_newest(resolution)):
            yield newest
        self.progress(f"Resolving {resolution.stack.name} for Python {resolution.stack.python} with uv")
        try:
            yield self.attempt(resolution)
        except NoSolution as failure:
            self.progress("That has no solution: looking for the cause")
            if steered := self.steered(resolution):
                yield steered
            elif not newest:
                raise Unsolved(resolution, failure) from None
            return
        if not first_lock and (newest := self._for_the_newest(resolution)):
            yield newest

    def resolution(
        self, stack: Stack, target: Target, request: Request, preferences: Mapping[str, str]
    ) -> Resolution:
        selector = Selector(target, request, self.matrix)
        return Resolution(
            replace(stack, packages=()), selector, self.resolver_for(stack, target), preferences
        )

    def attempt(self, resolution: Resolution) -> "Attempt":
        """Resolve one candidate stack and judge the result. Raises `NoSolution` if uv finds no solution."""
        solution = resolution.run()
        verdict = resolution.verdict(solution.packages)
        return Attempt(self, resolution, solution, *self.judge(verdict, solution.packages, resolution.target))

    def judge(
        self, verdict: Verdict, packages: Sequence[Package], target: Target
    ) -> tuple[Verdict, Proof | None]:
        """Add the proof's findings to the rules' verdict. If the rules already found an error, the proof is skipped."""
        verdict = replace(verdict, findings=tuple(judged(verdict.findings, (), self.request.ignore)))
        if verdict.blockers or not self.request.proof:
            return verdict, None
        index = self.resolver_for(verdict.stack, target).index
        prover = self._provers.setdefault(index, Prover(index, self.matrix, self.progress))
        question = question_of(self.request, packages, target, verdict.stack.python, self.matrix)
        question = replace(question, model=self._model_files(index))
        proof = prover.prove([index.locked(package, self.folder) for package in packages], question)
        return replace(
            verdict, findings=tuple(judged(verdict.findings, proof.findings, self.request.ignore))
        ), proof

    def _model_files(self, index: Index) -> ModelFiles | None:
        """Read the model's config, tokenizer and code, once for all attempts."""
        if (model := self.request.model) and self._model is None:
            source, endpoint = self.request.model_source, index.sources.hf_endpoint
            self._model = read_locked_model(
                model, source, self.matrix, endpoint=endpoint, progress=self.progress
            )
        return self._model

    def _for_the_newest(self, resolution: Resolution) -> "Attempt | None":
        try:
            return self._on_torch(resolution, resolution.torch_of_the_newest)
        except TorchIndexUnreachable as error:  # many sites mirror the default index alone
            message = f"the newest releases of your packages need another torch, and {error.message}"
            remedy = "Name a mirror of the torch index with --torch-index-url, and lock again with --upgrade."
            self.findings.append(
                Finding(code="torch-index-unreachable", severity="warning", message=message, remedy=remedy)
            )
            return None

    def steered(self, failed: Resolution) -> "Attempt | None":
        """Resolve again with the torch version that uv picks when torch is not pinned. Return None if that fails."""
        return self._on_torch(failed, lambda: (torch := failed.other_torch()) and f"=={torch}")

    def _on_torch(self, failed: Resolution, find: Callable[[], str | None]) -> "Attempt | None":
        """Resolve again on the best stack whose torch is in the version range that `find` returns.

        Return None if that fails, or if the user chose torch with --torch or --stack.
        """
        request = failed.request
        if request.torch or request.stack or not (spec := find()):
            return None
        line = UserRequirement(requirement=f"torch{spec}", constraint=True)
        other = select(
            failed.target, replace(request, requirements=(*request.requirements, line)), self.matrix
        )
        if other is None:
            return None
        self.progress(f"Resolving {other.stack.name} for Python {other.stack.python} with uv")
        with suppress(NoSolution):
            return self.attempt(self.resolution(other.stack, failed.target, request, failed.kept))
        return None


@dataclass(frozen=True)
class Attempt(Candidate):
    search: Search
    resolution: Resolution
    solution: Solution
    verdict: Verdict
    proof: Proof | None
    caps: tuple[Cap, ...] = ()
    moves: tuple[str, ...] = ()  # the requirements that the repair loop has added so far
    may_change_pins: bool = False  # the repair may change the user's own pins, to learn what to advise

    @property
    def findings(self) -> Sequence[Finding]:  # type: ignore[override]
        return self.verdict.findings

    @property
    def blockers(self) -> list[Finding]:
        return self.verdict.blockers

    def may_move(self, name: str, finding: Finding) -> bool:
        """Return whether a repair may change this package: torch only for a failed import, and not the user's
        exact pins.
        """
        if name == "torch" and not (self.problem_of(finding) and finding in self.blockers):
            return False
        mild = finding not in self.blockers and (finding.code == "hf-mismatch" or self.problem_of(finding))
        if self.search.request.as_of and mild and name in self.solution.pins and not finding.file:
            return False  # a dated lock takes other releases only for an error, or for the user's own code
        demands = self.resolution.demands
        own = self.may_change_pins and finding in self.blockers and name != "torch"
        return name not in demands.foreign and (own or not demands.exact(name))

    def is_last_resort(self, move: Move) -> bool:
        """Return whether to try a move last: it changes torch, or forces a change to another package that the
        user wants.
        """
        resolution = self.resolution
        others = set(wanted_names(resolution.request, resolution.matrix)) - set(move.finding.packages)
        return super().is_last_resort(move) or resolution.rules_out(self.solution, others, *move.requirements)

    def ways_by_rule(self, finding: Finding) -> list[tuple[str, ...]]:
        ways, picks = super().ways_by_rule(finding), self.resolution.stack.pins
        if self.problem_of(finding):
            return ways
        if finding not in self.blockers:
            return ways[:1]
        name = finding.packages[0] if finding.packages else ""
        # The version that the rules chose for this GPU.
        return ways or ([(f"{name}=={picks[name]}",)] if name in picks else [])

    def moved(self, moves: Sequence[Move]) -> "Attempt | None":
        old, pins, matrix = self.resolution, self.solution.pins, self.search.matrix
        texts = list(dict.fromkeys(text for move in moves for text in move.requirements))
        added = [
            UserRequirement(requirement=text, constraint=requirement_name(text) in pins) for text in texts
        ]
        if set(added) <= set(old.request.requirements):
            return None
        self.search.progress(f"Trying {', '.join(texts)}")
        own = self.search.request.requirements
        moving = set(map(requirement_name, texts))
        # First loosen only the user's pins on the packages that change. If that fails, loosen all of their pins.
        loosenings = (
            [[line for line in own if name_of(line) in moving], own] if self.may_change_pins else [[]]
        )
        for loosened in loosenings:
            lines = (without_range(line) if line in loosened else line for line in old.request.requirements)
            if found := self._resolved(replace(old.request, requirements=(*lines, *added))):
                break
        else:
            return None
        # Record why each version was limited. A rule's change to a package that the matrix tracks needs no record,
        # since the stack explains it.
        caps = [
            Cap(requirement=text, reason=move.finding.message, packages=move.finding.packages)
            for move in moves
            for text in move.requirements
            if self.problem_of(move.finding) or requirement_name(text) not in matrix.tracked
        ]
        return dataclasses.replace(
            found, caps=(*self.caps, *caps), moves=(*self.moves, *texts), may_change_pins=self.may_change_pins
        )

    def _resolved(self, request: Request) -> "Attempt | None":
        old, search = self.resolution, self.search
        worth_another_torch = bool(self.proof and self.blockers)
        adapted = Selector(old.target, request, search.matrix).adapted(
            old.stack.build, old.stack.pins, [old.stack.python]
        )
        stack = replace(adapted.stack, name=old.stack.name)
        if adapted.blockers:
            if not (other := select(old.target, request, search.matrix) if worth_another_torch else None):
                return None
            stack = other.stack
        resolution = search.resolution(stack, old.target, request, self.solution.pins)
        with suppress(Refused):
            try:
                return search.attempt(resolution)
            except NoSolution:  # the release that fits may be tied to another torch
                return search.steered(resolution) if worth_another_torch else None
        return None


def without_range(line: UserRequirement) -> UserRequirement:
    """Return a user's requirement without its version range. The range on torch is kept, since it decides the stack."""
    requirement = parse_requirement(line.requirement)
    if not requirement or requirement.url or name_of(line) == "torch":
        return line
    extras = f"[{','.join(sorted(requirement.extras))}]" if requirement.extras else ""
    marker = f" ; {requirement.marker}" if requirement.marker else ""
    return replace(line, requirement=f"{requirement.name}{extras}{marker}")

"""The repair loop: propose a change of versions, resolve it, judge the result, and repeat."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple, TypeVar

from envbuilder.core.finding import Finding, errors
from envbuilder.core.versions import requirement_name
from envbuilder.repair.releases import proposals
from envbuilder.verify.prove import Proof, needing_the_index
from envbuilder.verify.wording import Problem

MAX_ATTEMPTS = 24
MAX_ATTEMPTS_FOR_WARNINGS = 6
_MOST_WARNINGS = 6  # the most warnings that one step of the loop tries to fix

C = TypeVar("C", bound="Candidate")


class Move(NamedTuple):
    requirements: tuple[str, ...]  # the requirements to add, all together
    finding: Finding  # the finding that this change should fix


class Candidate(ABC):
    """A set of package versions that has been resolved and checked, which the repair loop tries to improve.

    Its subclasses differ in which changes of version they allow and prefer.
    """

    findings: Sequence[Finding]
    proof: Proof | None  # None if only the matrix's rules have checked these versions

    @property
    def blockers(self) -> list[Finding]:
        """The findings that must be fixed before these versions can be accepted. By default, these are the errors."""
        return errors(self.findings)

    @abstractmethod
    def moved(self: C, moves: Sequence[Move]) -> C | None:
        """Add the requirements of `moves`, then resolve and check again. Return the new versions, or None on a conflict."""

    @abstractmethod
    def may_move(self, name: str, finding: Finding) -> bool: ...

    def is_last_resort(self, move: Move) -> bool:
        return "torch" in map(requirement_name, move.requirements)

    def ways_by_rule(self, finding: Finding) -> list[tuple[str, ...]]:
        """Return the requirements that a finding itself proposes, the best first."""
        return [fix.require for fix in finding.fixes if fix.require]

    def names_of(self, finding: Finding) -> set[str | None]:
        """Return the names of everything that a finding reports as missing."""
        problem = self.problem_of(finding)
        return {finding.needed, *(found.fault.name for found in (problem.breaks if problem else ()))}

    def problem_of(self, finding: Finding) -> Problem | None:
        return (
            next((item for item in self.proof.problems if item.finding == finding), None)
            if self.proof
            else None
        )


def rank(candidate: Candidate) -> tuple[bool, int, int, int]:
    """Return a sort key that puts the best candidate first.

    It compares, in order: whether rule errors prevented the proof, the number of errors, the number of broken main
    entry points, and the number of names in findings that could be repaired.
    """
    problems = [candidate.problem_of(finding) for finding in candidate.findings if finding.known_failure]
    grave = sum(
        problem.breaks[0].entry.rank != "public" for problem in problems if problem and problem.breaks
    )
    lesser = sum(
        len(candidate.names_of(item)) for item in candidate.findings if _is_worth_repair(candidate, item)
    )
    return bool(candidate.blockers and not candidate.proof), len(candidate.blockers), grave, lesser


def _is_worth_repair(candidate: Candidate, finding: Finding) -> bool:
    return finding.known_failure if candidate.problem_of(finding) else bool(finding.fixes)


class Loop:
    """One run of the repair loop. The limits on attempts apply to all calls of `repair` on this object together."""

    def __init__(self) -> None:
        self._attempts = self._attempts_for_warnings = 0
        self._tried: set[tuple[str, ...]] = set()  # the requirements that failed to fix a warning
        self._hopeless: set[Finding] = set()  # the warnings for which no release was found

    def repair(self, current: C) -> C:
        """Return the best set of versions found, which may still have errors. Raises `Unavailable` if the index fails.

        The search is depth first and backtracks, because a change may cause a new error that nothing fixes.
        """
        best = current
        with needing_the_index():
            for moves in self._steps(current):
                if not self._may_go_on(current):
                    break
                changed = current.moved(moves)
                if changed is None or (
                    not current.blockers and changed.proof and rank(changed) >= rank(current)
                ):
                    self._tried |= {
                        move.requirements for move in moves if len(moves) == 1 and not current.blockers
                    }
                    continue
                best = min(best, self.repair(changed), key=rank)
                if best is not current and not best.blockers:
                    break
        return best

    def _may_go_on(self, current: Candidate) -> bool:
        if current.blockers:
            self._attempts += 1
            return self._attempts <= MAX_ATTEMPTS
        self._attempts_for_warnings += 1
        return self._attempts_for_warnings <= MAX_ATTEMPTS_FOR_WARNINGS

    def _steps(self, current: Candidate) -> Iterator[list[Move]]:
        """Yield the groups of changes to try: first the best change for every finding together, then single changes.

        If there are errors, every change for the first error is tried. For a warning from the rules, only its best
        change is tried.
        """
        if not (findings := current.blockers):
            worthwhile = (finding for finding in current.findings if _is_worth_repair(current, finding))
            findings = list(
                islice((item for item in worthwhile if item not in self._hopeless), _MOST_WARNINGS)
            )
            if self._attempts_for_warnings >= MAX_ATTEMPTS_FOR_WARNINGS:
                return
        ways = [
            (next(moves, None), moves) for moves in (self._moves(current, finding) for finding in findings)
        ]
        self._hopeless |= {
            finding for finding, (first, _) in zip(findings, ways, strict=True) if first is None
        }
        best = [(first, rest) for first, rest in ways if first]
        if len(best) > 1:
            yield [first for first, _ in best]
        for first, rest in best[:1] if current.blockers else best:
            yield [first]
            yield from (
                [move] for move in (rest if current.problem_of(first.finding) or current.blockers else ())
            )

    def _moves(self, current: Candidate, finding: Finding) -> Iterator[Move]:
        def may_move(name: str | None) -> bool:
            return current.may_move(name or "", finding)

        def ways() -> Iterator[tuple[str, ...]]:
            yield from (
                way for way in current.ways_by_rule(finding) if all(map(may_move, map(requirement_name, way)))
            )
            if current.proof and (problem := current.problem_of(finding)):
                yield from ((text,) for text in proposals(problem, current.proof, may_move))

        last_resorts = []
        for move in (Move(way, finding) for way in ways() if way not in self._tried):
            if current.is_last_resort(move):
                last_resorts.append(move)
            else:
                yield move
        yield from last_resorts

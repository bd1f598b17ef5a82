"""The loop: take the best candidate, resolve it, judge the result, apply the findings' fixes, and again."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from envbuilder.core.errors import Refused
from envbuilder.core.finding import Finding
from envbuilder.core.hardware import Target
from envbuilder.core.lock import Cap
from envbuilder.core.request import Request, UserRequirement
from envbuilder.core.stack import Stack, Verdict
from envbuilder.core.value import Progress
from envbuilder.core.versions import requirement_name
from envbuilder.lock.conflict import conflict
from envbuilder.lock.proof import prove_packages, wanted_names
from envbuilder.lock.resolution import Resolution
from envbuilder.lock.resolve import Resolver, Solution
from envbuilder.lock.torch_index import TorchIndexUnreachable
from envbuilder.lock.uv import NoSolution
from envbuilder.matrix.store import Matrix
from envbuilder.rules.select import Selector, select
from envbuilder.verify.prove import Proof, Prover

MAX_ATTEMPTS = 24


@dataclass(frozen=True)
class Attempt:
    resolution: Resolution
    solution: Solution
    verdict: Verdict
    proof: Proof | None = None
    caps: tuple[Cap, ...] = ()


@dataclass
class Loop:
    matrix: Matrix
    resolver_for: Callable[[Stack, Target], Resolver]
    progress: Progress
    folder: Path  # of the lock
    attempts: int = 0
    request: Request = field(default_factory=Request)  # as the user made it
    parsed: dict[str, object] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)  # about the search itself

    def run(self, stack: Stack, target: Target, request: Request, preferences: Mapping[str, str]) -> Attempt:
        """The best that was found, which may still have errors. Raises `Refused` if nothing resolves."""
        self.request = request
        resolution = self._resolution(stack, target, request, preferences)
        # To keep our torch, uv would go back through a package's releases, slowly, to one that leaves torch open.
        newest = cache(lambda: self._for_the_newest(resolution))
        if "torch" not in preferences and (steered := newest()) and not steered.verdict.blockers:
            return steered
        self.progress(f"Resolving {stack.name} for Python {stack.python} with uv")
        try:
            first = self._attempt(resolution)
        except NoSolution as failure:
            self.progress("That has no solution: looking for the cause")
            if steered := self._steered(resolution):
                return self._repaired(steered)
            raise conflict(resolution, failure) from None
        best = self._repaired(first)
        return min(best, newest() or best, key=_faults) if best.verdict.blockers else best

    def _resolution(
        self, stack: Stack, target: Target, request: Request, preferences: Mapping[str, str]
    ) -> Resolution:
        selector = Selector(target, request, self.matrix)
        return Resolution(
            replace(stack, packages=()), selector, self.resolver_for(stack, target), preferences
        )

    def _attempt(self, resolution: Resolution) -> Attempt:
        self.attempts += 1
        solution = resolution.run()
        verdict = resolution.verdict(solution.packages)
        if verdict.blockers or not self.request.proof:
            return Attempt(resolution, solution, verdict)
        prover = Prover(resolution.resolver.index, self.matrix, self.progress, self.parsed)
        proof = prove_packages(
            prover, solution.packages, self.request, resolution.target, resolution.stack.python, self.folder
        )
        proof = proof.beside(verdict.findings)
        return Attempt(
            resolution, solution, replace(verdict, findings=(*verdict.findings, *proof.findings)), proof
        )

    def _for_the_newest(self, resolution: Resolution) -> Attempt | None:
        try:
            steered = self._on_torch(resolution, resolution.torch_of_the_newest)
        except TorchIndexUnreachable as error:  # many sites mirror the default index alone
            message = f"the newest releases of your packages need another torch, and {error.message}"
            remedy = "Name a mirror of it with --torch-index-url, and lock again with --upgrade."
            self.findings.append(
                Finding(code="torch-index-unreachable", severity="warning", message=message, remedy=remedy)
            )
            return None
        return steered and self._repaired(steered)

    def _steered(self, failed: Resolution) -> Attempt | None:
        """On the torch that uv finds for the request."""
        return self._on_torch(failed, lambda: (torch := failed.other_torch()) and f"=={torch}")

    def _on_torch(self, failed: Resolution, find: Callable[[], str | None]) -> Attempt | None:
        """On the best stack whose torch meets the specifier that is found, unless the user has named one."""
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
            return self._attempt(self._resolution(other.stack, failed.target, request, failed.kept))
        return None

    def _repaired(self, current: Attempt) -> Attempt:
        """Depth first, since a fix may lead to an error that has none."""
        best = current
        for requirements in _steps(current):
            if self.attempts >= (MAX_ATTEMPTS if current.verdict.blockers else MAX_ATTEMPTS // 3):
                break
            if (changed := self._fixed(current, requirements)) is None:
                continue
            if not current.verdict.blockers and changed.proof and _faults(changed) >= _faults(current):
                continue  # a warning is not worth a search
            best = min(best, self._repaired(changed), key=_faults)
            if best is not current and not best.verdict.blockers:
                break
        return best

    def _fixed(self, current: Attempt, requirements: Sequence[str]) -> Attempt | None:
        old, pins = current.resolution, current.solution.pins
        lines = [
            UserRequirement(requirement=text, constraint=requirement_name(text) in pins)
            for text in requirements
        ]
        if set(lines) <= set(old.request.requirements):
            return None
        request = replace(old.request, requirements=(*old.request.requirements, *lines))
        adapted = Selector(old.target, request, self.matrix).adapted(
            old.stack.build, old.stack.pins, [old.stack.python]
        )
        stack = replace(adapted.stack, name=old.stack.name)
        if adapted.blockers:
            # Only a failure at import is worth another torch.
            other = (
                select(old.target, request, self.matrix)
                if current.proof and current.verdict.blockers
                else None
            )
            if other is None:
                return None
            stack = other.stack
        proved = current.proof.findings if current.proof else ()
        # The stack itself accounts for a tracked package that a rule moves.
        caps = [
            Cap(requirement=text, reason=finding.message, packages=finding.packages)
            for text in requirements
            for finding in current.verdict.findings
            if any(text in fix.require for fix in finding.fixes)
            if finding in proved or requirement_name(text) not in self.matrix.tracked
        ]
        self.progress(f"Trying {', '.join(requirements)}")
        resolution, found = self._resolution(stack, old.target, request, pins), None
        with suppress(Refused):
            try:
                found = self._attempt(resolution)
            except NoSolution:  # the release that fits may be tied to another torch
                found = self._steered(resolution) if current.proof and current.verdict.blockers else None
        return found and dataclasses.replace(found, caps=(*current.caps, *caps))


def _steps(attempt: Attempt) -> Iterator[tuple[str, ...]]:
    """Sets of requirements to try. An error has to go, by any of its fixes; a lesser finding gets only its best."""
    blockers = attempt.verdict.blockers
    ways = [found for finding in blockers or attempt.verdict.findings if (found := _fixes(finding, attempt))]
    if len(ways) > 1:
        yield tuple(dict.fromkeys(text for fixes in ways for text in fixes[0]))
    yield from ways[0] if blockers and ways else (fix for fixes in ways for fix in fixes)


def _fixes(finding: Finding, attempt: Attempt) -> list[tuple[str, ...]]:
    resolution = attempt.resolution
    fixes = [fix.require for fix in finding.fixes if fix.require]
    proved = bool(attempt.proof and finding in attempt.proof.findings)
    fatal = finding in attempt.verdict.blockers
    # The user's own pins are not ours to move.
    fixed = {
        *([] if proved and fatal else ["torch"]),
        *filter(resolution.demands.exact, resolution.demands.limits),
    }
    if not fatal:
        fixes = (fixes if finding.known_failure else []) if proved else fixes[:1]
    elif (
        not (fixes or proved) and finding.packages and (name := finding.packages[0]) in resolution.stack.pins
    ):
        fixes = [(f"{name}=={resolution.stack.pins[name]}",)]  # the pick that suited the GPU
    found = [fix for fix in fixes if fixed.isdisjoint(map(requirement_name, fix))]
    wanted = set(wanted_names(resolution.request, resolution.matrix))

    def cost(fix: tuple[str, ...]) -> tuple[bool, bool]:
        """Last come those that move torch, or a third package that the user wants."""
        others = wanted - set(finding.packages)
        return "torch" in map(requirement_name, fix), resolution.rules_out(attempt.solution, others, *fix)

    return sorted(found, key=cost) if len(found) > 1 else found


def _faults(attempt: Attempt) -> tuple[bool, int, int, int]:
    """One that the rules stopped has not come as far as one that the proof did."""
    verdict = attempt.verdict
    lesser = [finding for finding in verdict.findings if finding.fixes]
    proved = attempt.proof.findings if attempt.proof else ()
    return (
        bool(verdict.blockers and not attempt.proof),
        len(verdict.blockers),
        # That is a class which its package offers at the top, such as a trainer, and is worth a lesser warning.
        sum(finding.known_failure and finding.code == "bad-override" for finding in lesser),
        sum(finding.known_failure or finding not in proved for finding in lesser),
    )

"""The part of locking that needs the index: resolve, run the proof, repair, and report the result."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from msgspec.structs import replace

from envbuilder.core.coverage import not_judged
from envbuilder.core.errors import Refused
from envbuilder.core.finding import Finding
from envbuilder.core.hardware import Target
from envbuilder.core.lock import Cap, Lock
from envbuilder.core.network import Unreachable
from envbuilder.core.platforms import tag_glibc, wheel_rank
from envbuilder.core.request import Request, UserRequirement
from envbuilder.core.sources import Sources
from envbuilder.core.stack import Stack, Verdict
from envbuilder.core.urls import split_git_url, without_credentials
from envbuilder.core.value import Progress
from envbuilder.core.variables import with_login_variables
from envbuilder.lock.behind import held_back, reasons_for_moves
from envbuilder.lock.code_imports import import_findings, with_suppliers
from envbuilder.lock.conflict import changes_for, refusal_for
from envbuilder.lock.dates import at_commit_of
from envbuilder.lock.departures import Departures
from envbuilder.lock.outcome import Outcome
from envbuilder.lock.period import period_of
from envbuilder.lock.prebuilt import Prebuilt, glibc_raised
from envbuilder.lock.projects import without_projects
from envbuilder.lock.pythons import PythonChooser
from envbuilder.lock.repair import Blocked, Search, Unsolved
from envbuilder.lock.resolution import wheels_beside
from envbuilder.lock.resolve import Resolver
from envbuilder.lock.sources import complete, with_request
from envbuilder.lock.uv import open_uv
from envbuilder.matrix.store import Matrix
from envbuilder.rules.demands import follows_torch
from envbuilder.rules.relax import opened
from envbuilder.rules.select import select
from envbuilder.verify.prove import Proof
from envbuilder.wheels.index import Index


@dataclass
class Online:
    request: Request
    matrix: Matrix
    sources: Sources
    torch_index: str
    folder: Path
    previous: Lock | None
    progress: Progress
    stated: Request  # the request as the user made it, before --relax removed any version range

    def settle(self, verdict: Verdict, target: Target) -> Outcome:
        """Resolve and repair the chosen stack.

        If none works, raise `Refused` with the smallest change that was found.
        """
        lines = tuple(_at_locked_commit(line, self.previous) for line in self.request.requirements)
        request = self.request = replace(self.request, requirements=lines)
        sources = complete(replace(self.sources, index_url=self.sources.index_url or request.index_url))
        with open_uv(with_request(sources, request)) as uv:
            if request.as_of and not verdict.stack.packages:
                lines = tuple(at_commit_of(request.as_of, line, uv) for line in lines)
                request = self.request = replace(request, requirements=lines)
            resolver = partial(
                Resolver, uv=uv, matrix=self.matrix, torch_root=self.torch_index, find_links=request.find_links,
                lock_folder=self.folder, progress=self.progress, date=request.as_of,
                kept_files={package.file for package in self.previous.packages} if self.previous else (),
                open_index=cache(partial(Index, uv.sources, find_links=request.find_links)),
            )  # fmt: skip

            def resolver_for(stack: Stack, target: Target) -> Resolver:
                return resolver(stack.python, stack.build, target)

            self.resolver_for = resolver_for
            self.search = Search(request, self.matrix, resolver_for, self.progress, self.folder)
            if verdict.stack.packages and (standing := self._as_it_stands(verdict, target)):
                return standing
            if request.code:
                self.request = with_suppliers(request, resolver_for(verdict.stack, target).index, self.matrix)
            try:
                outcome = self._resolved(verdict.stack, target)
            except (Refused, Unsolved, Blocked) as failure:
                if _may_be_glibc(failure, request) and (raised := self._with_newer_glibc(target)):
                    return raised
                if request.relax and (moved := self._with_pins_moved(verdict.stack, target, failure)):
                    return moved
                raise refusal_for(self.search, failure) from None
            if target.glibc_assumed and self._compiles_for_glibc(outcome.verdict.stack, target):
                return self._with_newer_glibc(target) or outcome
            return outcome

    def _compiles_for_glibc(self, stack: Stack, target: Target) -> bool:
        """Return whether a package would be built from source only because its wheel needs a newer glibc."""
        index, with_image_glibc = self.resolver_for(stack, target).index, self._with_image_glibc(target)
        wheels = (file for package in stack.packages for file in wheels_beside(package, index))
        with suppress(Unreachable):  # the lock that is already made is good enough
            return any(wheel_rank(file, with_image_glibc, stack.python) is not None for file in wheels)
        return False

    def _with_image_glibc(self, target: Target) -> Target:
        return replace(target, glibc=self.matrix.images["base"].glibc, glibc_assumed=False)

    def _as_it_stands(self, verdict: Verdict, target: Target) -> Outcome | None:
        """Return the last lock unchanged, if it passes the proof."""
        verdict, proof = self.search.judge(
            verdict, without_projects(verdict.stack.packages, self.request), target
        )
        if verdict.blockers:
            return None
        verdict = replace(verdict, findings=(*verdict.findings, *_omissions(proof)))
        return Outcome(
            verdict, target, self.previous.caps if self.previous else (), proof.coverage if proof else None
        )

    def _with_pins_moved(self, stack: Stack, target: Target, failure: Exception) -> Outcome | None:
        """Resolve again after changing the user's requirements as the refusal would advise, for --relax.

        Return None if no such change works.
        """
        if not (changes := changes_for(self.search, failure)):
            return None
        old = self.request.requirements
        texts = (changes.get(line, line.requirement) for line in old)
        lines = (replace(line, requirement=text) for line, text in zip(old, texts, strict=True) if text)
        near_the_old = opened(self.request, changes.keys(), self.matrix).preferred
        self.request = replace(self.request, requirements=tuple(lines), preferred=near_the_old)
        verdict = select(target, self.request, self.matrix)
        with suppress(Unsolved, Blocked):
            return self._resolved(verdict.stack if verdict else stack, target)
        return None

    def _resolved(self, stack: Stack, target: Target) -> Outcome:
        kept = (
            {name: number for name, number in self.previous.pins.items() if number} if self.previous else {}
        )
        stack, request, notes = self._with_wheels(stack, target, self.request, kept)
        period = period_of(request, stack, target, self.matrix, self.resolver_for)
        if period.packages:
            request = replace(request, preferred=tuple((dict(request.preferred) | period.pins).items()))
        if period.packages and not kept:
            stack = again.stack if (again := select(target, request, self.matrix)) else stack
            index = self.resolver_for(stack, target).index
            if period.python != stack.python or any(
                wheels_beside(package, index) for package in period.packages
            ):
                stack, request, more = self._with_wheels(stack, target, request, kept, period.pins)
                notes = more or notes
        first = stack
        self.search.request = replace(request, preferred=self.request.preferred)
        prebuilt = Prebuilt(request, target, self.matrix, self.resolver_for, self.progress)
        stack, request = prebuilt.choose(stack, kept)
        target, self._prebuilt_glibc = prebuilt.target, prebuilt.glibc_floors
        attempt = self.search.best(stack, target, request, {**dict(request.preferred), **kept})
        resolver = attempt.resolution.resolver
        index, packages = resolver.index, tuple(resolver.finish(attempt.solution))
        verdict = replace(attempt.verdict, stack=replace(attempt.verdict.stack, packages=packages))
        caps = tuple(dict.fromkeys([*self._standing_caps(verdict.stack.pins), *attempt.caps]))
        departures = Departures(verdict.stack, self.stated, target, self.matrix, caps, index, self.folder)
        notes += [
            *(departures.from_pins() if request.relax else ()),
            *_omissions(attempt.proof),
            *prebuilt.findings,
            *self.search.findings,
            *import_findings(self.request, packages, index, self.folder, verdict.findings),
            *held_back(verdict.stack, self.request, target, caps, index, self.matrix, self.folder),
            *reasons_for_moves(verdict.stack, self.request, kept, index, self.folder),
            *period.findings,
            *departures.from_date(period.pins, kept, dict(period.stated)),
        ]
        if verdict.stack.build != first.build and verdict.stack.build != stack.build:
            message = f"your requirements exclude {first.build.label}, and so chose torch {verdict.stack.build.version}"
            notes.append(Finding(code="torch-steered", severity="note", message=message, packages=("torch",)))
        coverage = attempt.proof.coverage if attempt.proof else None
        return Outcome(replace(verdict, findings=(*verdict.findings, *notes)), target, caps, coverage)

    def _with_wheels(
        self,
        stack: Stack,
        target: Target,
        request: Request,
        kept: Mapping[str, str],
        period: Mapping[str, str] = {},
    ) -> tuple[Stack, Request, list[Finding]]:
        """Choose a Python for which the old releases that the request needs have wheels.

        Return the stack and the request for that Python, and a note if the Python changed. `kept` has the versions to
        keep from the last lock, and `period` has the versions of the request's date.
        """
        locked_before = self.previous and kept and self.previous.stack.python == stack.python
        if not request.requirements or locked_before or (request.python and not request.relax):
            return stack, request, []
        open_python = replace(request, python_range=self.request.python_range)
        chooser = PythonChooser(open_python, target, self.matrix, self.resolver_for(stack, target).index)
        own = {name: pin for name, pin in period.items() if not follows_torch(name, self.matrix)}
        wanted, notes = own | chooser.wanted(stack), []
        if better := chooser.better(stack, wanted):
            stack, request, note = better
            notes.append(note)
        elif period:
            request = replace(request, python_range=f"=={stack.python}.*")
        if request.relax and (lacking := chooser.lacking(wanted, stack.python)):
            request = chooser.with_pins_moved(request, lacking, stack.python)
            stack = again.stack if (again := select(target, request, self.matrix)) else stack
        return stack, request, notes

    def _standing_caps(self, pins: Mapping[str, str]) -> Iterator[Cap]:
        previous = self.previous
        for cap in previous.caps if previous else ():
            if previous and all(previous.pins.get(name) == pins.get(name) for name in cap.packages):
                yield cap

    def _with_newer_glibc(self, target: Target) -> Outcome | None:
        """Lock again with the image's newer glibc, if the target's glibc was only assumed.

        Return None if that fails too.
        """
        with_image_glibc = self._with_image_glibc(target)
        verdict = select(with_image_glibc, self.request, self.matrix) if target.glibc_assumed else None
        if verdict is None:
            return None
        self.progress(f"Trying again without the assumption of glibc {target.glibc}")
        with suppress(Refused, Unsolved, Blocked):
            outcome = self._resolved(replace(verdict.stack, packages=()), with_image_glibc)
            floors = [
                (self._prebuilt_glibc.get(package.name) or tag_glibc(package.file or ""), package)
                for package in outcome.verdict.stack.packages
            ]
            floor, package = max(
                ((floor, package) for floor, package in floors if floor),
                key=lambda pair: pair[0],
                default=(None, None),
            )
            if not (floor and package and target.glibc and floor > target.glibc):
                floor, package = with_image_glibc.glibc, None
            needed_by = f"{package.name} {package.version}" if package else "this request"
            findings = (*outcome.verdict.findings, glibc_raised(needed_by, floor, target.glibc))
            return outcome._replace(
                verdict=replace(outcome.verdict, findings=findings),
                target=replace(with_image_glibc, glibc=floor),
            )
        return None


def _may_be_glibc(failure: Exception, request: Request) -> bool:
    """Return whether a failure may be due to an old glibc, so that a second search with a newer one is worthwhile.

    A request for old releases usually fails for other reasons and is slow to search, so its error must point to glibc.
    """
    if not request.anchors:
        return True
    if isinstance(failure, Blocked):
        return any("glibc" in finding.message.lower() for finding in failure.attempt.blockers)
    return "linux" in str(failure.failure if isinstance(failure, Unsolved) else failure)


def _omissions(proof: Proof | None) -> list[Finding]:
    if proof is None:
        message = "--no-proof: it was not checked that the packages work together"
        return [Finding(code="not-judged", severity="note", message=message)]
    return [*not_judged(proof.coverage.unreadable, "unreadable"), *not_judged(proof.in_part, "read in part")]


def _at_locked_commit(line: UserRequirement, previous: Lock | None) -> UserRequirement:
    """Pin a git requirement to the commit of the last lock, for as long as the requirement's line is unchanged."""
    if previous is None or "git+" not in line.requirement:
        return line
    start = line.requirement.index("git+")
    url, space, marker = line.requirement[start:].partition(" ")
    repository, _, fragment = split_git_url(url)
    if without_credentials(line.requirement) in (old.requirement for old in previous.request.requirements):
        for package in previous.packages:
            locked, commit, _ = split_git_url(package.url or "")
            if locked == without_credentials(with_login_variables(repository)):
                text = f"{line.requirement[:start]}{repository}@{commit}{fragment}{space}{marker}"
                return replace(line, requirement=text)
    return line

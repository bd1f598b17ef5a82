"""The part of a lock that needs the index: resolve, prove and repair, and say what came of it."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from msgspec.structs import replace

from envbuilder.core.coverage import not_judged
from envbuilder.core.errors import BadInput, Refused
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
from envbuilder.core.versions import version
from envbuilder.lock.behind import held_back, reasons_for_moves
from envbuilder.lock.conflict import refusal_for
from envbuilder.lock.outcome import Outcome
from envbuilder.lock.prebuilt import Prebuilt, glibc_raised
from envbuilder.lock.repair import Blocked, Search, Unsolved
from envbuilder.lock.resolution import Resolution, wheels_beside
from envbuilder.lock.resolve import Resolver
from envbuilder.lock.sources import complete, with_request
from envbuilder.lock.uv import NoSolution, open_uv
from envbuilder.matrix.store import Matrix
from envbuilder.rules.select import Selector, select
from envbuilder.verify.prove import Proof
from envbuilder.wheels.distribution import Unreadable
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

    def settle(self, verdict: Verdict, target: Target) -> Outcome:
        """Raises `Refused` with the smallest change that was found."""
        lines = tuple(_at_locked_commit(line, self.previous) for line in self.request.requirements)
        request = self.request = replace(self.request, requirements=lines)
        sources = complete(replace(self.sources, index_url=self.sources.index_url or request.index_url))
        with open_uv(with_request(sources, request)) as uv:
            resolver = partial(
                Resolver, uv=uv, matrix=self.matrix, torch_root=self.torch_index, find_links=request.find_links,
                lock_folder=self.folder, progress=self.progress,
                kept_files={package.file for package in self.previous.packages} if self.previous else (),
                open_index=cache(partial(Index, uv.sources, find_links=request.find_links)),
            )  # fmt: skip

            def resolver_for(stack: Stack, target: Target) -> Resolver:
                return resolver(stack.python, stack.build, target)

            self.resolver_for = resolver_for
            self.search = Search(request, self.matrix, resolver_for, self.progress, self.folder)
            if verdict.stack.packages and (standing := self._as_it_stands(verdict, target)):
                return standing
            try:
                outcome = self._resolved(verdict.stack, target)
            except (Refused, Unsolved, Blocked) as failure:
                if raised := self._with_newer_glibc(target):
                    return raised
                raise refusal_for(self.search, failure) from None
            if target.glibc_assumed and self._compiles_for_glibc(outcome.verdict.stack, target):
                return self._with_newer_glibc(target) or outcome
            return outcome

    def _compiles_for_glibc(self, stack: Stack, target: Target) -> bool:
        """Whether a package comes as source only because its wheel needs a newer glibc."""
        index, with_image_glibc = self.resolver_for(stack, target).index, self._with_image_glibc(target)
        wheels = (file for package in stack.packages for file in wheels_beside(package, index))
        with suppress(Unreachable):  # the lock that is already made will do
            return any(wheel_rank(file, with_image_glibc, stack.python) is not None for file in wheels)
        return False

    def _with_image_glibc(self, target: Target) -> Target:
        return replace(target, glibc=self.matrix.images["base"].glibc, glibc_assumed=False)

    def _as_it_stands(self, verdict: Verdict, target: Target) -> Outcome | None:
        """Return the last lock unchanged, if it passes the proof."""
        verdict, proof = self.search.judge(verdict, verdict.stack.packages, target)
        if verdict.blockers:
            return None
        verdict = replace(verdict, findings=(*verdict.findings, *_omissions(proof)))
        return Outcome(
            verdict, target, self.previous.caps if self.previous else (), proof.coverage if proof else None
        )

    def _resolved(self, stack: Stack, target: Target) -> Outcome:
        request, first = self.request, stack
        kept = (
            {name: number for name, number in self.previous.pins.items() if number} if self.previous else {}
        )
        period = self._period(stack, target) if request.as_of else {}
        if period:
            request = replace(request, preferred=tuple((dict(request.preferred) | period).items()))
        if period and not kept:
            first = stack = again.stack if (again := select(target, request, self.matrix)) else stack
        prebuilt = Prebuilt(request, target, self.matrix, self.resolver_for, self.progress)
        stack, request = prebuilt.choose(stack, kept)
        target, self._prebuilt_glibc = prebuilt.target, prebuilt.glibc_floors
        attempt = self.search.best(stack, target, request, {**dict(request.preferred), **kept})
        resolver = attempt.resolution.resolver
        packages = tuple(resolver.finish(attempt.solution))
        verdict = replace(attempt.verdict, stack=replace(attempt.verdict.stack, packages=packages))
        caps = tuple(dict.fromkeys([*self._standing_caps(verdict.stack.pins), *attempt.caps]))
        notes = [
            *_omissions(attempt.proof),
            *prebuilt.findings,
            *self.search.findings,
            *held_back(verdict.stack, self.request, target, caps, resolver.index, self.matrix, self.folder),
            *reasons_for_moves(verdict.stack, self.request, kept, resolver.index, self.folder),
            *_newer_than(period, verdict.stack, request, kept),
        ]
        if verdict.stack.build != first.build and verdict.stack.build != stack.build:
            message = f"your requirements exclude {first.build.label}, and so chose torch {verdict.stack.build.version}"
            notes.append(Finding(code="torch-steered", severity="note", message=message, packages=("torch",)))
        coverage = attempt.proof.coverage if attempt.proof else None
        return Outcome(replace(verdict, findings=(*verdict.findings, *notes)), target, caps, coverage)

    def _standing_caps(self, pins: Mapping[str, str]) -> Iterator[Cap]:
        previous = self.previous
        for cap in previous.caps if previous else ():
            if previous and all(previous.pins.get(name) == pins.get(name) for name in cap.packages):
                yield cap

    def _period(self, stack: Stack, target: Target) -> dict[str, str]:
        resolver = self.resolver_for(stack, target)
        with suppress(Unreadable):  # uv says why, in a moment
            if (links := resolver.index.releases("transformers").values()) and not any(
                link.upload_time for link in links
            ):
                raise BadInput(
                    "--as-of needs the time at which each file was uploaded, and this index does not give it",
                    "Name another with --index-url, or leave out --as-of and UV_EXCLUDE_NEWER.",
                    code="no-upload-times",
                )
        self.progress(f"Resolving the request as of {self.request.as_of}")
        resolution = Resolution(stack, Selector(target, self.request, self.matrix), resolver, {})
        try:
            return resolution.of_the_period()
        except NoSolution as failure:
            raise Refused(
                f"this request had no solution on {str(self.request.as_of)[:10]}: {failure.message}",
                "Give a later date, or drop what came out after it.",
                code=failure.code,
            ) from None

    def _with_newer_glibc(self, target: Target) -> Outcome | None:
        """A glibc that we only assumed is no reason to refuse, or to compile."""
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


def _omissions(proof: Proof | None) -> list[Finding]:
    if proof is None:
        message = "--no-proof: whether the packages fit each other was not read"
        return [Finding(code="not-judged", severity="note", message=message)]
    return [*not_judged(proof.coverage.unreadable, "unreadable"), *not_judged(proof.in_part, "read in part")]


def _newer_than(
    period: Mapping[str, str], stack: Stack, request: Request, kept: Mapping[str, str]
) -> Iterator[Finding]:
    """Names the packages that are newer than those of the request's date."""
    if not period:
        return
    moved = [
        f"{name} {pin}" + (f" (then {period[name]})" if name in period else "")
        for name, pin in stack.pins.items()
        if (name not in period and not name.startswith(("nvidia-", "cuda-")))
        or version(pin.partition("+")[0]) > version(period.get(name, pin))
    ]  # fmt: skip
    if moved:
        cause = "this target, with what was locked before," if kept else "this target"
        message = f"{cause} needs other packages than those of {str(request.as_of)[:10]}: {', '.join(moved)}"
        yield Finding(code="newer-than-date", severity="note", message=message)


def _at_locked_commit(line: UserRequirement, previous: Lock | None) -> UserRequirement:
    """A branch stays at its locked commit for as long as its line is unchanged."""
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

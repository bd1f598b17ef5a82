"""Say why a package does not have the version of the request's date, or the version that the user pinned."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from envbuilder.core.finding import Finding
from envbuilder.core.hardware import Target
from envbuilder.core.lock import Cap
from envbuilder.core.request import Request, UserRequirement
from envbuilder.core.stack import Stack
from envbuilder.core.urls import without_credentials
from envbuilder.core.versions import allows, parse_requirement, pythons_in, requirement_name, version
from envbuilder.lock.behind import needs_of
from envbuilder.lock.dates import release_at
from envbuilder.matrix.store import Matrix
from envbuilder.rules.demands import applies, follows_torch, name_of
from envbuilder.rules.select import Selector
from envbuilder.wheels.index import Index

_MOST_EXPLAINED = 6
_MOST_NAMED = 12
_COMES_WITH_TORCH = ("nvidia-", "cuda-", "triton")


@dataclass
class Departures:
    stack: Stack  # with its resolved packages
    request: Request  # as the user made it
    target: Target
    matrix: Matrix
    caps: Sequence[Cap]
    index: Index
    folder: Path

    def from_date(
        self, period: Mapping[str, str], kept: Mapping[str, str], stated: Collection[str]
    ) -> Iterator[Finding]:
        """Yield a note for each version that is newer than on the request's date, unless the last lock had that version.

        `period` has the versions of that date, and `kept` those of the last lock. For the packages in `stated`, the
        version in `period` comes from the repository's files and not from the date.
        """
        pins, day = self.stack.pins, str(self.request.as_of)[:10]
        newer = [
            name
            for name in dict.fromkeys(
                [*self.matrix.tracked, *map(name_of, self.request.requirements), *period]
            )
            if name and name in period and name in pins and not name.startswith(_COMES_WITH_TORCH)
            if version(version(pins[name]).public) > version(period[name]) and kept.get(name) != pins[name]
            if name not in map(name_of, self.unmet_lines)
        ]
        for name in newer[:_MOST_EXPLAINED]:
            whose = "that the repository names" if name in stated else f"of {day}"
            message = (
                f"{name} is {pins[name]}, not the {period[name]} {whose}: {self.why_not(name, period[name])}"
            )
            yield Finding(code="newer-than-date", severity="note", message=message, packages=(name,))
        if rest := newer[_MOST_EXPLAINED:]:
            more = f" and {len(rest) - _MOST_NAMED} more" if len(rest) > _MOST_NAMED else ""
            message = f"also newer than on {day}: {', '.join(rest[:_MOST_NAMED])}{more}"
            yield Finding(code="newer-than-date", severity="note", message=message, packages=tuple(rest))

    def from_pins(self) -> Iterator[Finding]:
        """Yield a warning for each of the user's requirements that --relax has overridden."""
        request, stack = self.request, self.stack
        for line in self.unmet_lines:
            name, parsed = name_of(line) or "", parse_requirement(line.requirement)
            old = release_at(self.index, name, self._range(line), request.as_of) if parsed else None
            new = f"{name}=={version(stack.pins[name]).public}" if name in stack.pins else None
            reason = self.why_not(name, old) if old else "the index has no such release"
            change = f"{without_credentials(line.requirement)} -> {new or 'left out'}"
            yield _moved(f"{change}: {reason}", line, needed=new, packages=(name,))
        needs = f"{self.target.label} needs {stack.build.label}"
        if request.python_range and stack.python not in pythons_in(request.python_range):
            yield _moved(
                f"Python {request.python_range} -> {stack.python}: {needs}, which has no wheel for such a Python"
            )
        if request.variant and request.variant != stack.build.variant:
            yield _moved(f"torch's build {request.variant} -> {stack.build.variant}: {needs}")

    @cached_property
    def unmet_lines(self) -> list[UserRequirement]:
        pins, present = self.stack.pins, {package.name for package in self.stack.packages}
        return [
            line
            for line in self.request.requirements
            if (name := name_of(line)) and applies(line, self.target, self.stack.python)
            if (
                not allows(self._range(line), pins[name])
                if name in pins
                else not (line.constraint or line.added or line.prebuilt_only or name in present)
            )
        ]

    def _range(self, line: UserRequirement) -> str:
        parsed = parse_requirement(line.requirement)
        spec = str(parsed.specifier) if parsed else ""
        return spec.partition("+")[0] if follows_torch(name_of(line) or "", self.matrix) else spec

    def why_not(self, name: str, old: str) -> str:
        return next(self._reasons(name, old), "no working set of packages was found with that version")

    def _reasons(self, name: str, old: str) -> Iterator[str]:
        stack = self.stack
        for line in self.request.requirements:
            if name_of(line) == name and not allows(self._range(line), old):
                yield f"{line.origin} asks for {line.requirement}"
        if (
            (model := self.request.model)
            and name == "transformers"
            and not allows(f">={model.transformers or 0}", old)
        ):
            yield f"the model {model.name} needs transformers>={model.transformers}"
        yield from self._rules_against(name, old)
        for cap in self.caps:
            capped = parse_requirement(cap.requirement)
            if (
                capped
                and requirement_name(cap.requirement) == name
                and not allows(str(capped.specifier), old)
            ):
                yield cap.reason
        for holder, needs in self._needs.items():
            if not allows(needs.get(name, ""), old):
                yield f"{holder} {stack.pins[holder]} needs {name}{needs[name]}"
        link = self.index.releases(name).get(version(old))
        if not (link and link.filename.endswith(".whl")):
            yield f"{name} {old} has no wheel for Python {stack.python}"
        for other, spec in needs_of(self.index.release(name, old), self.index).items():
            if other in stack.pins and not allows(spec, stack.pins[other]):
                yield f"{name} {old} needs {other}{spec}, and the lock has {stack.pins[other]}"
        yield from self._rules_against(name, old, warnings=True)

    def _rules_against(self, name: str, old: str, *, warnings: bool = False) -> Iterator[str]:
        selector = Selector(self.target, Request(profile="code"), self.matrix)
        stack = replace(self.stack, packages=(), pins={**self.stack.pins, name: old})
        if name == "torch":
            builds = self.matrix.builds(self.target.os, self.target.machine)
            default_first = sorted(builds, key=lambda build: build.index != "default")
            if not (build := next((build for build in default_first if build.version == old), None)):
                return
            stack = replace(stack, build=build, pins={"torch": old})
        found = selector.judged(stack).findings
        yield from (
            finding.message
            for finding in found
            if (name == "torch" or name in finding.packages)
            and finding.severity == ("warning" if warnings else "error")
        )

    @cached_property
    def _needs(self) -> dict[str, dict[str, str]]:
        packages = [package for package in self.stack.packages if package.version]
        with ThreadPoolExecutor(8) as pool:
            found = pool.map(
                lambda package: needs_of(self.index.locked(package, self.folder), self.index), packages
            )
            return dict(zip((package.name for package in packages), found, strict=True))


def _moved(
    message: str,
    line: UserRequirement | None = None,
    needed: str | None = None,
    packages: tuple[str, ...] = (),
) -> Finding:
    return Finding(
        code="relaxed",
        severity="warning",
        message=message,
        needed=needed,
        found=without_credentials(line.requirement) if line else None,
        packages=packages,
        file=line.file if line else None,
        line=line.line if line else None,
    )

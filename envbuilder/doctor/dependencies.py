"""Check the requirements that installed packages declare, for packages that the matrix does not know."""

from collections.abc import Collection, Iterable, Iterator

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from envbuilder.core.finding import Finding, Fix
from envbuilder.core.hardware import Target
from envbuilder.core.pins import Pins
from envbuilder.core.platforms import marker_environment
from envbuilder.core.versions import allows, parse_requirement
from envbuilder.doctor.environment import Environment, InstalledPackage
from envbuilder.matrix.store import Matrix
from envbuilder.rules.additions import missing_finding, undeclared_findings
from envbuilder.rules.pairs import declared_needs

Needs = dict[str, str]
"""A version range for each package."""


class Dependencies:
    def __init__(self, environment: Environment, pins: Pins, target: Target, matrix: Matrix) -> None:
        self._environment, self._installed, self._target, self._matrix = environment, pins, target, matrix
        self._markers = marker_environment(target.os, target.machine, environment.python)
        self._markers["python_full_version"] = str(environment.python)
        self._stack: dict[str, Needs] = {}
        self._others: dict[str, Needs] = {}
        for distribution in reversed(environment.distributions):
            if distribution.name not in matrix.tracked:
                needs = self._needs(distribution.requires)
                self._others[distribution.name] = {
                    name: needs[name] for name in needs.keys() & matrix.tracked.keys()
                }
            # Skipped: conda's packages, whose requirements have other names, and records of copies that are not imported.
            elif distribution.name not in pins.conda and _is_imported(distribution, pins):
                self._stack[distribution.name] = self._needs(distribution.requires)
        self._others = {name: needs for name, needs in self._others.items() if any(needs.values())}
        self._unmet = {name: list(self._declared(name, pins)) for name in self._stack}

    def _needs(self, lines: Iterable[str], extras: Iterable[str] = ("",)) -> Needs:
        needs: Needs = {}
        for requirement in filter(None, map(parse_requirement, lines)):
            if any(self._applies(requirement, extra) for extra in extras):
                name = canonicalize_name(requirement.name)
                needs[name] = ",".join(filter(None, [needs.get(name), str(requirement.specifier)]))
                # From 2.11, torch names its CUDA libraries as extras of cuda-toolkit.
                if requirement.extras and "" in extras and (found := self._environment.distribution(name)):
                    needs = self._needs(found.requires, requirement.extras - {""}) | needs
        return needs

    def _applies(self, requirement: Requirement, extra: str) -> bool:
        try:
            return not requirement.marker or requirement.marker.evaluate({**self._markers, "extra": extra})
        except (ValueError, KeyError):  # a marker that compares invalid versions
            return False

    def findings(self, pins: Pins, changed: Collection[str] = ()) -> Iterator[Finding]:
        """Yield a finding for each requirement that is unmet once the `changed` packages have the versions in `pins`.

        A missing dependency of a changed package is reported too, so that the fix can pin its version.
        """
        for name in self._stack:
            if name not in changed:
                moved = any(other in self._stack[name] for other in changed)
                yield from self._declared(name, pins) if moved else self._unmet[name]
        for name in changed:
            release = self._matrix.release(name, pins.versions[name]) if name in pins.versions else None
            for other, spec in declared_needs(release, self._target.os).items() if release else ():
                if other not in pins and other not in ("python", "triton"):
                    yield missing_finding(other, spec, name, f"{name} {pins.versions[name]} requires it")
        yield from undeclared_findings(pins, self._target, self._matrix)

    def _declared(self, name: str, pins: Pins) -> Iterator[Finding]:
        number = self._installed.versions[name]
        release = self._matrix.release(name, number)
        for other, spec in self._stack[name].items():
            found = pins.versions.get(other)
            if other not in pins:
                if not self._environment.conda_package(other):
                    yield missing_finding(other, spec, name, f"{name} {number} requires it")
            elif found and not allows(spec, found) and not (release and other in release.requires):
                yield Finding(
                    code="conflict",
                    severity="warning",
                    message=f"{name} {number} needs {other}{spec}, not {found}",
                    remedy=f"Use {other}{spec}, or another release of {name}.",
                    needed=f"{other}{spec}",
                    found=f"{other} {found}",
                    source=f"the installed {name}'s metadata",
                    packages=(other, name),
                    fixes=(Fix(require=(f"{other}{spec}",)),),
                )

    def displaced(self, pins: Pins, changed: Collection[str]) -> dict[str, str]:
        """Find the user's other packages whose requirements the change would break. Map each to the broken requirement."""
        broken = {}
        for holder, needs in self._others.items():
            for name in needs.keys() & changed:
                old, new = self._installed.versions.get(name), pins.versions.get(name)
                breaks = old and new and allows(needs[name], old) and not allows(needs[name], new)
                # Skip a package that a changed package requires, since it changes too, as tokenizers does with
                # transformers.
                if breaks and not any(self._stack.get(mover, {}).get(holder) for mover in changed):
                    broken[holder] = f"{name}{needs[name]}"
        return broken


def _is_imported(distribution: InstalledPackage, pins: Pins) -> bool:
    number = pins.versions.get(distribution.name)
    return number is not None and number.partition("+")[0] == distribution.version.partition("+")[0]

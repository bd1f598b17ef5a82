"""Predict which release an installer would choose today, for each package that the matrix has a rule for.

For an unpinned package this is an estimate from the matrix: the newest release that the other packages' requirements
allow.
"""

import re
from collections import defaultdict

from msgspec.structs import replace

from envbuilder.check.variants import channel_of, installs_on, offers, variant_for
from envbuilder.core.hardware import Target
from envbuilder.core.value import Dotted, Value
from envbuilder.core.versions import allows, exact_version, parse_requirement, version
from envbuilder.core.wheels import Release
from envbuilder.matrix.store import Matrix
from envbuilder.requirements.conda_names import pypi_name
from envbuilder.requirements.entry import wheel_at
from envbuilder.requirements.listed import Listed, Place
from envbuilder.rules.demands import applies, name_of
from envbuilder.rules.pairs import declared_needs, paired_packages
from envbuilder.rules.search import StackSearch


class Pick(Value, frozen=True, kw_only=True):
    place: Place
    step: int
    version: str | None = None  # None if the version cannot be determined
    spec: str = ""  # the file's own range
    brought_by: str | None = None  # the package that requires it, if the file does not name it
    estimated: bool = False
    # Of torch or a torch extension, such as "cu121", if the file or its index shows it.
    variant: str | None = None
    channel: str | None = None  # the conda channel, if conda installs it
    displaced: "Pick | None" = None  # what an earlier step had installed


class Installer:
    def __init__(self, target: Target, python: Dotted, matrix: Matrix, *, complete: bool) -> None:
        """Start with nothing installed. With `complete`, the file lists what is installed, so add no dependencies."""
        self.target, self.python, self.matrix, self.complete = target, python, matrix, complete
        self.picks: dict[str, Pick] = {}
        self.named: set[str] = set()
        self._ruled = {*matrix.tracked, *paired_packages(matrix), *(row.package for row in matrix.needs)}

    def install(self, step: Listed, number: int) -> None:
        waiting, specs = self._asked(step, number)
        search = StackSearch({}, {}, None, self.target.os, self.matrix, declared_only=True)
        upgraded = set(waiting) if step.upgrade else set()
        done: set[str] = set()
        pinned: set[str] = set()  # those that another package pins exactly, so that no estimate is needed
        while waiting:
            name = min(waiting, key=lambda name: not exact_version(specs[name]))
            asked = replace(waiting.pop(name), spec=specs[name])
            for other in {name} if step.no_deps else {name, *waiting, *self._dependencies(name)} - done:
                if other not in search.options and (
                    found := self._options(other, specs[other], step, other in upgraded)
                ):
                    search.options[other] = found
            search.narrow()
            release = search.best(name) if name in search.options else None
            pick = self.picks[name] = self._pick(name, asked, release, step, name in pinned)
            done.add(name)
            search.options.pop(name, None)
            if not (release and pick.version) or step.no_deps:
                continue
            search.take(name, release)
            for other, spec in {} if self.complete else self._brings(release, pick):
                pinned |= {other} if exact_version(spec) else set()
                if other not in done:
                    waiting.setdefault(other, Pick(place=pick.place, step=pick.step, brought_by=name))

    def _asked(self, step: Listed, number: int) -> tuple[dict[str, Pick], dict[str, str]]:
        """Return the packages that an install step asks for, and the version range that it sets for each package."""
        specs: dict[str, str] = defaultdict(str)
        asked: dict[str, Pick] = {}
        for line in step.requirements:
            requirement, name = parse_requirement(line.requirement), name_of(line)
            if not (requirement and name and applies(line, self.target, self.python)):
                continue
            self.named |= set() if line.constraint else {name}
            if name in self._ruled:
                built = wheel_at(requirement.url or "")[1]
                stated = f"=={built}" if built else str(requirement.specifier)
                specs[name] = ",".join(filter(None, [specs[name], stated]))
                if not line.constraint and (name not in asked or stated):
                    asked[name] = Pick(place=Place(file=line.file, line=line.line), step=number)
                    if (requirement.url or step.preinstalled) and not stated:
                        self.picks[name] = asked.pop(name)
                    elif self.complete and not stated:  # a record installs nothing, so the version is unknown
                        self.picks.setdefault(name, asked.pop(name))
        for spec in step.conda:
            if spec.name in self._ruled and spec.name not in asked and not pypi_name(spec.name, spec.build):
                specs[spec.name], asked[spec.name] = spec.spec, Pick(place=spec.place, step=number)
        return asked, specs

    def _dependencies(self, name: str) -> set[str]:
        return {other for release in self.matrix.releases(name).values() for other in release.requires}

    def _options(self, name: str, spec: str, step: Listed, upgrade: bool) -> list[Release]:
        """List a package's releases in the order that an installer prefers: the installed one, then the newest first."""
        old, exact = self.picks.get(name), exact_version(spec)
        if exact:
            return [self._release(name, exact)] if parse_requirement(f"x=={exact}") else []
        if old and not old.version and not upgrade:
            return []
        kept = [self._release(name, old.version)] if old and old.version and not upgrade else []
        return [release for release in kept if allows(spec, release.version)] + [
            release
            for number, release in self.matrix.releases(name).items()
            if allows(spec, number)
            and installs_on(name, number, self.python, self.target, self.matrix)
            and offers(name, number, step, self.target, self.matrix)
        ]

    def _release(self, name: str, number: str) -> Release:
        """Return the matrix's release for a version. A nightly or a vendor's build counts as its base release."""
        return self.matrix.release(name, number) or Release(version=version(number).base_version)

    def _pick(self, name: str, asked: Pick, release: Release | None, step: Listed, pinned: bool) -> Pick:
        old, exact = self.picks.get(name), exact_version(asked.spec)
        if old and old.version:
            same = release == self._release(name, old.version)
            kept = same and (not exact or allows(asked.spec, old.version) or not version(exact).local)
        else:
            kept = not (release or exact)
        if old and kept:
            # A later listing of what is installed may add details about the same copy.
            old = replace(
                old, variant=(step.variant if self.complete and not step.conda else None) or old.variant
            )
            return replace(old, brought_by=None, place=asked.place) if old.brought_by and asked.spec else old
        series = re.fullmatch(r"==([\d.]+)\.\*", asked.spec)
        number = (exact or release.version) if release else series[1] if series else None
        return replace(
            asked,
            version=number,
            estimated=bool(release and not exact and not pinned),
            variant=variant_for(name, number, step, self.target, self.matrix) if number else None,
            channel=channel_of(name, step) if step.conda else None,
            displaced=old,
        )

    def _brings(self, release: Release, pick: Pick) -> list[tuple[str, str]]:
        needs = declared_needs(release, self.target.os)
        if "torch" not in self.picks and not exact_version(needs.get("torch", "")):
            needs.pop("torch", None)  # if the file has no torch, do not guess a version
        if pick.variant == "cpu" or pick.channel or self.target.amd:
            needs.pop("triton", None)
        return [(name, spec) for name, spec in needs.items() if name in self.matrix.tracked]

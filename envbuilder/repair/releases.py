"""Search the index for the nearest releases that fix a problem, by running the proof with other releases."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property

from packaging.utils import canonicalize_name
from packaging.version import Version

from envbuilder.core.versions import allows, version
from envbuilder.verify.entries import Entry
from envbuilder.verify.faults import PYTHON
from envbuilder.verify.link import Break, Linked
from envbuilder.verify.metadata import extra_range, extras_of
from envbuilder.verify.package import PackageFiles
from envbuilder.verify.prove import Proof
from envbuilder.verify.question import OWN_CODE
from envbuilder.verify.wording import Problem
from envbuilder.wheels.distribution import Absent

_ABOUT_BUILDS = ("missing-library", "undefined-symbol", "glibc-too-old", "no-gpu-code")
_MOST_BREAKS = 12  # of one problem: only these broken entry points are tested with each release
_MOST_EXTRA_RELEASES = 40
# The distances from the current release at which to test for one that works. The user's code has no release date to
# guide the search, so it gets more distances.
_STEPS = (0, 3, 15, 63)
_STEPS_WITHOUT_A_DATE = (0, 3, 15, 31, 47, 63, 95, 127, 159)


def proposals(problem: Problem, proof: Proof, may_move: Callable[[str], bool]) -> Iterator[str]:
    """Yield version requirements that may fix a finding of the proof, such as `peft>=0.12` or `numpy<2`.

    Upgrades come before upper limits, because limits become outdated. The index is searched only when the caller asks
    for the next requirement. `may_move` says whether a package's version may change. Raises `FilesUnreachable`.
    """
    finding, search = problem.finding, ReleaseSearch(problem, proof)
    if problem.fits and may_move(finding.packages[0]):
        yield from search.by_test(finding.packages[0], problem.fits)
    if finding.code in ("missing-extra", "outside-extra"):
        yield from search.by_metadata() if may_move(finding.packages[-1]) else ()
    if not problem.breaks or finding.code in _ABOUT_BUILDS:
        return
    first = problem.breaks[0]
    user, provider = first.fault.user, first.fault.provider
    if finding.code == "missing-module" and not (provider or finding.fixes):
        yield from search.once_brought()
    sides = [(provider, True), (user, True), (provider, False)]
    sides += (
        [(user, False)] if first.entry.rank != "public" else []
    )  # do not downgrade a package only to fix one of its own minor modules
    for name, newer in dict.fromkeys(sides):
        if name and name not in (PYTHON, *OWN_CODE) and may_move(name):
            if (finding.code, name) == ("numpy-abi", "numpy"):
                yield from () if newer else ["numpy<2"]
            elif number := search.nearest(name, newer=newer):
                yield f"{name}{'>=' if newer else '<='}{number}"


class ReleaseSearch:
    def __init__(self, problem: Problem, proof: Proof) -> None:
        self.problem, self.proof, self.prover, self.index = problem, proof, proof.prover, proof.prover.index
        self.breaks = problem.breaks[:_MOST_BREAKS]

    def _current(self, name: str) -> Version:
        return version(version(self.proof.packages[name].version).public)

    def _releases(self, name: str) -> list[Version]:
        """List the final releases of a package that could replace the current one.

        For a compiled package, only releases with a wheel count, since a source release cannot be checked.
        """
        package = self.proof.packages.get(name)
        return [
            number
            for number, link in self.index.releases(name).items()
            if not (link.yanked or number.is_prerelease or number.local)
            if link.filename.endswith(".whl") or not (package and package.extensions)
        ]

    def side(self, name: str, *, newer: bool) -> list[Version]:
        """Return a package's newer or older releases, the nearest first."""
        if name in OWN_CODE or not self.proof.packages[name].version:
            return []
        current, releases = self._current(name), self._releases(name)
        return (
            [n for n in releases if n > current] if newer else [n for n in reversed(releases) if n < current]
        )

    def files_of(self, name: str, number: Version) -> PackageFiles:
        return PackageFiles(self.index.release(name, str(number)))

    def _contemporary(self, name: str, other: str | None) -> Version | None:
        """Return the release of `name` that was the newest when the current release of `other` was published."""
        if other is None or other not in self.proof.packages or not self.proof.packages[other].version:
            return None
        day = self.index.upload_time(other, self._current(other))
        return max(
            (n for n in self._releases(name) if "" < self.index.upload_time(name, n) <= day), default=None
        )

    def nearest(self, name: str, *, newer: bool) -> Version | None:
        side, fault = self.side(name, newer=newer), self.breaks[0].fault
        if not side or self._scope is None:
            return None
        then = self._contemporary(name, fault.user if name != fault.user else fault.provider)
        # Test the most likely releases first, and then others at growing distances.
        likely = [*([then] if then in side else []), *(side[-1:] if newer else [])]
        steps = _STEPS_WITHOUT_A_DATE if fault.user in OWN_CODE and not newer else _STEPS
        spread = [side[at] for at in sorted({min(step, len(side) - 1) for step in steps})]
        # If a minor module failed even with the releases of its own time, do not search further back.
        anchors = likely if self.breaks[0].entry.rank == "public" and (then or newer) else [*likely, *spread]
        self.prover.progress(
            f"Looking for {'a newer' if newer else 'an older'} {name} that clears {fault.name}"
        )
        cleared = cache(lambda number: self._cleared(name, number, newer=newer))
        # To fix an error, a release must fix every name. For a warning, some names may be in dead code that no release
        # supports, so a partial fix is accepted.
        wanted = (
            self._names if self.breaks[0].is_error else next(filter(None, map(cleared, anchors)), self._names)
        )
        return nearest_fit(side, anchors, lambda number: wanted <= cleared(number))

    @cached_property
    def _names(self) -> frozenset[str]:
        return frozenset(found.fault.name for found in self.breaks)

    @cached_property
    def _entries(self) -> list[Entry]:
        """List the entry points to test: those that fail, and the modules in which the failures occur."""
        inner = [
            Entry(package=found.fault.user, module=found.fault.module, rank=found.entry.rank)
            for found in self.breaks
            if found.fault.module in self.proof.packages[found.fault.user].modules and not found.use
        ]
        return list(dict.fromkeys([*(found.entry for found in self.breaks), *inner]))

    @cached_property
    def _scope(self) -> frozenset[str] | None:
        """The packages that the test of a release can skip, to save time, while still reproducing the problem.

        None means that the problem is not reproduced even with every package, so any release would seem to fix it.
        """
        involved = {name for found in self.breaks for name in (found.fault.user, found.fault.provider)}
        involved |= {self.breaks[0].entry.package, "packaging", "importlib-metadata", "typing-extensions"}
        for skipped in (frozenset(self.proof.packages.keys() - involved), frozenset()):
            linked = self.prover.link(self.proof.packages, self.proof.setting, self._entries, skipped=skipped)
            if any(found.fault.name in self._names for found in self._of_the_pair(linked)):
                return skipped
        return None

    def _of_the_pair(self, linked: Linked) -> list[Break]:
        fault = self.breaks[0].fault
        return [
            found
            for found in linked.breaks
            if (found.fault.user, found.fault.provider) == (fault.user, fault.provider)
        ]

    def _new_dependencies(self, candidate: PackageFiles) -> dict[str, PackageFiles]:
        """Return placeholders of unknown version for the dependencies that `candidate` would add or change.

        Without them, the candidate's check of its dependencies would raise before the failing line, and hide that line.
        """
        fault, changed = self.breaks[0].fault, []
        for line in candidate.requirements:
            name = canonicalize_name(line.name)
            if line.marker or name in (fault.user, fault.provider):
                continue
            if present := self.proof.packages.get(name):
                if present.version and not allows(str(line.specifier), present.version):
                    changed.append(name)
            elif (
                fault.provider
            ):  # otherwise the fault is a missing package, which a placeholder would seem to supply
                changed.append(name)
        return {name: PackageFiles(Absent(name, "", "its version is not chosen yet")) for name in changed}

    def _cleared(self, name: str, number: Version, *, newer: bool) -> frozenset[str]:
        """Return the problem's missing names that are fixed when the package `name` is replaced by release `number`."""
        candidate = self.files_of(name, number)
        packages = {**self.proof.packages, **self._new_dependencies(candidate), name: candidate}
        linked = self.prover.link(packages, self.proof.setting, self._entries, skipped=self._scope or ())
        if not candidate.modules or name in linked.unreadable:
            return frozenset()
        left = self._of_the_pair(linked)
        # A different failing import between the two packages may hide the original faults, so that is no fix.
        if any(
            found.fault.provider and not found.use and found.fault.name not in self._names for found in left
        ):
            return frozenset()
        kept = {found.fault.name for found in left}
        kept |= {found.fault.name for found in self.breaks if _is_hidden(found, linked, name, newer=newer)}
        return self._names - kept

    def once_brought(self) -> Iterator[str]:
        """Yield the package named like the missing module, if an older release of a dependency used to require it.

        The releases tested are those that were the newest when the importing package was published.
        """
        fault = self.breaks[0].fault
        namesake, user = canonicalize_name(fault.name), self.proof.packages[fault.user]
        then = (
            (name, self._contemporary(name, user.name))
            for name in sorted(user.required & self.proof.packages.keys())
        )
        if any(namesake in self.files_of(name, number).required for name, number in then if number):
            yield namesake

    def by_test(self, name: str, fits: Callable[[PackageFiles], bool]) -> Iterator[str]:
        """Yield the nearest newer release that passes a problem's own test, and then the nearest older one."""
        passes = cache(lambda number: fits(self.files_of(name, number)))
        for newer in (True, False):
            if side := self.side(name, newer=newer):
                self.prover.progress(
                    f"Looking for {'a newer' if newer else 'an older'} {name} that loads the model"
                )
                steps = sorted({min(step, len(side) - 1) for step in _STEPS_WITHOUT_A_DATE})
                if found := nearest_fit(side, [side[step] for step in steps], passes):
                    yield f"{name}{'>=' if newer else '<='}{found}"

    def by_metadata(self) -> Iterator[str]:
        """Yield a requirement for a release that has the missing extra, or whose extra allows the engine's version."""
        finding = self.problem.finding
        name, engine = finding.packages[-1], self.proof.packages[finding.packages[0]]
        if finding.code == "missing-extra":
            side, extra = self.side(name, newer=True), canonicalize_name(finding.needed or "")
            if first := nearest_fit(
                side, side[-1:], lambda number: extra in extras_of(self.files_of(name, number))
            ):
                yield f"{name}>={first}"
            return
        for number in self._releases(name)[::-1][:_MOST_EXTRA_RELEASES]:
            if (spec := extra_range(self.files_of(name, number), engine.name)) and allows(
                spec, engine.version
            ):
                yield f"{name}{'<=' if number < self._current(name) else '>='}{number}"
                return


def _is_hidden(found: Break, linked: Linked, moved: str, *, newer: bool) -> bool:
    """Return whether the release being tried for the package `moved` only seems to fix the failure `found`.

    That happens when the release lacks the entry point, function or base class, so that the failing code was never
    checked. `linked` is the result for that release, and `newer` says whether the release is an upgrade.
    """
    fault = found.fault
    if moved == fault.user:  # in a newer release, a module that cannot be imported may have been replaced
        return found.entry in linked.absent and not (newer and not found.use)
    # If the called function or the base class cannot be found in this release, its arguments were never checked.
    by_signature = fault.code in ("bad-call", "bad-override") and fault.probe is not None
    return by_signature and (fault.file, fault.line) not in linked.sound_calls


def nearest_fit(
    side: Sequence[Version], anchors: Sequence[Version], fits: Callable[[Version], bool]
) -> Version | None:
    """Find the nearest release in `side` that passes `fits`, by binary search up to the first of `anchors` that passes."""
    if (anchor := next(filter(fits, anchors), None)) is None:
        return None
    low, high = 0, side.index(anchor)
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if fits(side[middle]) else (middle + 1, high)
    return side[high]

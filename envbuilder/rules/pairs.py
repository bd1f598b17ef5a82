"""Rules between two packages: what one declares about the other, and known bad pairs that it does not declare."""

from collections.abc import Iterator, Sequence

from envbuilder.core.finding import Finding, Fix
from envbuilder.core.hardware import Os
from envbuilder.core.pins import Pins
from envbuilder.core.versions import allows, allows_python, exact_version, specifier, version
from envbuilder.core.wheels import Release
from envbuilder.matrix.rows import OneRange, Pair
from envbuilder.matrix.store import Matrix


class Triple(Pair, frozen=True, kw_only=True):
    given: OneRange


def sides(pair: Pair) -> tuple[str, str, str, str]:
    """Unpack a pair into the package with the need, its range, the package that is needed, and the needed range."""
    ((first, when),) = pair.when.items()
    ((second, needs),) = pair.needs.items()
    return first, when, second, needs


def paired_packages(matrix: Matrix) -> set[str]:
    """Return the packages whose versions some rule between two packages reads."""
    paired = {name for pair in matrix.pairs for name in (*pair.when, *pair.needs)} - {"python"}
    return {"libcurand", *paired, *(row.package for row in matrix.gpu_faults)}


def applicable(matrix: Matrix, os: Os, conda: frozenset[str] = frozenset()) -> list[Pair]:
    return [
        row for row in matrix.pairs if row.os in (None, os) and (not row.conda or conda & row.when.keys())
    ]


def holding(pins: Pins, os: Os, matrix: Matrix) -> list[Pair]:
    """List the known bad pairs and triples that apply to these pins."""
    # The rules for conda apply only to the pytorch channel, whose torch does not cap its conda dependencies.
    pairs = applicable(matrix, os, pins.conda if pins.channel in (None, "pytorch") else frozenset())
    # The bnb-triton-ops rule infers Triton's version from torch's. Skip it for an older Triton, or for a CPU build.
    triton = pins.versions.get("triton")
    if allows("<3.2", triton) if triton else pins.build and pins.build.variant == "cpu":
        pairs = [row for row in pairs if row.code != "bnb-triton-ops"]
    return pairs + [
        row
        for row in matrix.table("triples", Triple)
        if all(
            name in pins.versions and allows(spec, pins.versions[name]) for name, spec in row.given.items()
        )
    ]


def pair_findings(pins: Pins, pairs: Sequence[Pair]) -> Iterator[Finding]:
    """Yield a finding for each rule in `pairs` that the pins violate: one at most per packages, code and severity."""
    broken: dict[tuple[str, str, str, str], Finding] = {}
    for pair in pairs:
        first, when, second, needs = sides(pair)
        has, other = pins.version_of(first), pins.version_of(second)
        if has and other and allows(when, has) and not _meets(needs, second, other):
            # torch pins its Triton, so the popular advice to change Triton's version would break torch.
            pinned = second == "triton"
            outside = _outside(pair, other, pairs) if when or pinned else None
            ways = [*([] if pinned else [f"{second}{needs}"]), *([outside] if outside else [])]
            vague = [f"a {first} outside {when}"] if when and not outside else []
            broken[first, "torch" if pinned else second, pair.code, pair.severity] = Finding(
                code=pair.code,
                severity=pair.severity,
                message=f"{first} {has} needs {second}{needs}, not {other}: {pair.symptom}",
                remedy=f"Use {', or '.join(ways + vague)}.",
                needed=f"{second}{needs}",
                found=f"{second} {other}",
                source=pair.source,
                packages=(first, second) if pinned else (second, first),
                known_failure=pair.severity == "warning",
                fixes=tuple(Fix(require=(way,)) for way in ways),
            )
    for (*key, severity), finding in broken.items():
        if severity != "note" or not any((*key, worse) in broken for worse in ("error", "warning")):
            yield finding


def _outside(pair: Pair, other: str, pairs: Sequence[Pair]) -> str | None:
    """Return a requirement that takes a pair's first package out of its bad range and the adjoining bad ranges.

    `other` is the version of the pair's second package, which stays as it is.
    """
    first, when, second, _ = sides(pair)
    failing = [
        _bounds(row.when[first])
        for row in pairs
        if first in row.when and second in row.needs and row.severity in ("error", pair.severity)
        if not _meets(row.needs[second], second, other)
    ]
    floor, cap = _bounds(when)
    if not floor:
        return f"{first}>={cap}" if cap else None
    for low, high in sorted(failing, key=lambda bounds: version(bounds[0] or "0"), reverse=True):
        if low and version(low) < version(floor) and (not high or version(high) >= version(floor)):
            floor = low
    return f"{first}<{floor}"


def _bounds(spec: str) -> tuple[str | None, str | None]:
    limits = {clause.operator: clause.version for clause in specifier(spec)}
    return limits.get(">="), limits.get("<")


def declared_needs(release: Release, os: Os) -> dict[str, str]:
    """Return a release's declared requirements on this OS, including Python. torch needs Triton only on Linux."""
    needs = {name: spec for name, spec in release.requires.items() if name != "triton" or os == "linux"}
    return {**needs, "python": release.python}


def declared_findings(pins: Pins, os: Os, matrix: Matrix) -> Iterator[Finding]:
    """Yield a finding for each declared requirement that the pins violate, as after --no-deps or several installs."""
    for name, number in pins.versions.items():
        release = matrix.release(name, number)
        for other, spec in declared_needs(release, os).items() if release else ():
            found = pins.version_of(other)
            if found is None or _meets(spec, other, found):
                continue
            if other == "python" and _python_settled(name, pins):
                continue
            extension = matrix.tracked[name].extension and other == "torch"
            code = (
                "python-unsupported" if other == "python" else f"{name}-mismatch" if extension else "conflict"
            )
            yield Finding(
                code=code,
                severity="error" if _fatal(name, other, spec, pins, extension=extension) else "warning",
                message=f"{name} {number} needs {other}{spec}, not {found}",
                remedy=f"Use {other}{spec}, or another release of {name}.",
                needed=f"{other}{spec}",
                found=f"{other} {found}",
                source=f"the {name} {number} wheel's metadata",
                packages=(name, other) if extension else (other, name),
                fixes=() if other == "python" else (Fix(require=(f"{other}{spec}",)),),
            )


def _python_settled(name: str, pins: Pins) -> bool:
    """Return whether to skip a package's Requires-Python, because it does not apply here or was already reported."""
    by_build = name == "torch" and bool(pins.build and pins.build.pythons)
    return by_build or name in pins.conda or pins.origin == "installed"


def _fatal(name: str, other: str, spec: str, pins: Pins, *, extension: bool) -> bool:
    if other == "python":  # NumPy can be compiled for a Python that it has no wheel for
        return not (name == "numpy" and pins.origin == "file" and _floors_met(spec, other, pins))
    if pins.origin != "installed":
        return True
    if extension:  # a series of torch keeps its binary interface
        pin = exact_version(spec)
        return not pin or version(pin).release[:2] != version(pins.versions[other]).release[:2]
    # transformers checks its own requirements at import. For other packages, an unmet lower bound means a missing API.
    return name == "transformers" or not _floors_met(spec, other, pins)


def _floors_met(spec: str, package: str, pins: Pins) -> bool:
    floors = ",".join(clause for clause in spec.split(",") if clause.startswith(">"))
    return _meets(floors, package, pins.version_of(package) or "0")


def _meets(spec: str, package: str, number: str) -> bool:
    if package == "python":
        return allows_python(spec, number)
    # Nightlies and other makers' builds (2.1.0a0+32f93b1, 2.5.1.post303) count as their release.
    return allows(spec, number) or allows(spec, version(number).base_version)

"""Rules about the dependencies that packages need but do not declare."""

from collections.abc import Iterator

from envbuilder.core.finding import Finding, Fix
from envbuilder.core.hardware import Os, Target
from envbuilder.core.pins import Pins
from envbuilder.core.versions import allows, parse_requirement
from envbuilder.matrix.rows import Addition
from envbuilder.matrix.store import Matrix
from envbuilder.rules.rules import need_of


def additions_for(pins: Pins, os: Os, matrix: Matrix) -> list[Addition]:
    build = pins.build

    def holds(name: str, spec: str) -> bool:
        return allows(spec, pins.versions[name]) if name in pins.versions else name in pins and not spec

    return [
        row
        for row in matrix.additions
        if row.os in (None, os)
        and all(holds(name, spec) for name, spec in row.when.items())
        and (not row.variants or (build is not None and build.variant in row.variants))
        and (not row.index or (build is not None and build.index == row.index))
    ]


def compiled_packages(pins: Pins, matrix: Matrix) -> dict[str, bool]:
    """Map each package that nvcc builds against the installed torch to whether it also needs nvcc at run time."""
    named = sorted({row.package for row in matrix.needs if row.package in pins})
    needs = filter(None, (need_of(name, pins, matrix) for name in named))
    return {need.package: need.nvcc_at_run_time for need in needs if need.nvcc}


def run_time_additions(pins: Pins, target: Target, matrix: Matrix) -> list[Addition]:
    """List the undeclared dependencies that apply, without those that are needed only to build a package."""
    compiled = compiled_packages(pins, matrix)
    return [row for row in additions_for(pins, target.os, matrix) if not compiled.keys() & row.when.keys()]


def undeclared_findings(
    pins: Pins, target: Target, matrix: Matrix, *, libraries: bool = False
) -> Iterator[Finding]:
    """Yield a finding for each missing undeclared dependency. CUDA libraries count only if `libraries` is set."""
    for row in run_time_additions(pins, target, matrix):
        for requirement in filter(
            None, map(parse_requirement, row.add if libraries or not row.preload else ())
        ):
            if requirement.name not in pins:
                holder, spec = [*row.when][-1], str(requirement.specifier)
                yield missing_finding(requirement.name, spec, holder, row.reason, row.source)


def missing_finding(name: str, spec: str, holder: str, reason: str, source: str | None = None) -> Finding:
    return Finding(
        code="missing-dependency",
        severity="warning",
        message=f"{name} is missing, and {reason}",
        remedy=f"Install {name}{spec}.",
        needed=f"{name}{spec}",
        source=source,
        packages=(name, holder),
        known_failure=True,
        fixes=(Fix(require=(f"{name}{spec}",)),),
    )

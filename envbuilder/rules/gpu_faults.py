"""Rules about libraries that are known to fail on one model of GPU, which cannot be read from a wheel."""

from collections.abc import Iterator

from envbuilder.core.finding import Finding
from envbuilder.core.hardware import Target
from envbuilder.core.pins import Pins
from envbuilder.core.versions import allows
from envbuilder.matrix.rows import GpuFault
from envbuilder.matrix.store import Matrix


def gpu_fault_findings(pins: Pins, target: Target, matrix: Matrix) -> Iterator[Finding]:
    for row in matrix.gpu_faults:
        gpu = next((gpu for gpu in target.gpus if gpu.name in row.gpus), None)
        if gpu and (found := _faulty_copy(row, pins)):
            yield Finding(
                code="gpu-fault",
                severity="warning",
                message=f"{found} is reported to fail on {gpu.label}: {row.symptom}",
                remedy=row.remedy,
                found=found,
                source=row.source,
                packages=(row.package, "torch"),
            )


def _faulty_copy(row: GpuFault, pins: Pins) -> str | None:
    """Return a description of the faulty library if the pins include it, or None.

    The library's own pin overrides the copy that comes with torch, since people replace that copy.
    """
    build = pins.build
    if build and not (build.variant in row.variants and allows(row.torch, build.version)):
        return None
    if number := pins.versions.get(row.package):
        return f"{row.package} {number}" if allows(row.versions, number) else None
    return f"the {row.package} of {build.label}" if build else None

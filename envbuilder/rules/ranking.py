"""The order in which torch builds are tried."""

from collections.abc import Iterable
from typing import NamedTuple

from envbuilder.core.hardware import Target
from envbuilder.core.value import Dotted
from envbuilder.core.versions import version
from envbuilder.core.wheels import TorchBuild
from envbuilder.matrix.rows import CuratedStack
from envbuilder.matrix.store import Matrix


class BuildCandidate(NamedTuple):
    build: TorchBuild
    row: CuratedStack | None = None

    @property
    def name(self) -> str:
        return self.row.id if self.row else f"torch{self.build.version}-{self.build.variant}"


def ranked(
    candidates: Iterable[BuildCandidate], target: Target, matrix: Matrix, *, proven: bool
) -> list[BuildCandidate]:
    """Sort torch builds: default index first, then built-in stacks, then newest.

    Without `proven`, newest comes first.
    """

    def origin(candidate: BuildCandidate) -> tuple[bool, bool]:
        return candidate.build.index != "default", candidate.row is None

    # Sorts are stable, so the last one is the first key.
    found = sorted(
        candidates, key=lambda candidate: (origin(candidate), variant_order(candidate.build, target, matrix))
    )
    found.sort(key=lambda candidate: version(candidate.build.version), reverse=True)
    return sorted(found, key=origin) if proven else found


def variant_order(build: TorchBuild, target: Target, matrix: Matrix) -> tuple[bool, bool, list[int]]:
    """Sort key for one release's builds: the CPU build for a CPU, else the newest CUDA that the driver fully
    supports.
    """
    cuda = matrix.cuda_version(build.cuda) if build.cuda else None
    stretched = bool(
        cuda and target.driver and not target.driver.reaches(cuda.shipped_driver(target.driver_os))
    )
    number = Dotted(build.variant.removeprefix("rocm")) if build.rocm else build.cuda
    return (
        (build.variant == "cpu") != target.cpu,
        stretched,
        [-part for part in number.parts] if number else [],
    )


def triton_of(build: TorchBuild, matrix: Matrix) -> str | None:
    """Return the version of Triton that this torch build installs, if any."""
    torch = matrix.release("torch", build.version) if build.cuda and build.os == "linux" else None
    spec = torch.requires.get("triton") if torch else None
    return spec.split(",")[0].lstrip("=~<>") if spec else None

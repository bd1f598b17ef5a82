"""Identify the torch build that a version and a variant refer to, on any index or conda channel."""

from msgspec.structs import replace

from envbuilder.core.hardware import Target
from envbuilder.core.value import Dotted
from envbuilder.core.versions import allows, version
from envbuilder.core.wheels import TorchBuild, variant_cuda
from envbuilder.matrix.rows import Range, Variant
from envbuilder.matrix.store import Matrix
from envbuilder.matrix.tables import Row


class OtherBuilds(Row, frozen=True, kw_only=True):
    variants: tuple[Variant, ...]
    torch: Range
    channel: str | None = None
    glibc: Dotted | None = None
    archs: str = ""
    caveat: str | None = None


def published(
    number: str, variant: str | None, target: Target, matrix: Matrix, channel: str | None = None
) -> TorchBuild | None:
    """Find a torch build that the matrix knows. With no `variant`, it is the one on the default index."""
    if version(number).is_prerelease:
        return None
    number = version(number).base_version
    build = None if channel else matrix.find_build(number, target.os, target.machine, variant)
    if build and (build.archs or not build.cuda):
        return build
    variant = build.variant if build else variant
    other = next(
        (other for other in _others(number, target, matrix, channel) if other.variant == variant), None
    )
    if build and other:  # the oldest wheels do not state their architectures
        return replace(build, archs=other.archs, source=other.source, caveat=other.caveat)
    return build or other


def gpu_builds(number: str, target: Target, matrix: Matrix, channel: str | None = None) -> list[TorchBuild]:
    """List a torch release's CUDA builds, or its ROCm builds for an AMD target, newest first."""
    release = version(version(number).base_version)
    wheels = [] if channel else matrix.builds(target.os, target.machine)
    variants = {wheel.variant for wheel in wheels if version(wheel.version) == release}
    variants |= {other.variant for other in _others(str(release), target, matrix, channel)}
    found = (
        published(str(release), other_variant, target, matrix, channel)
        for other_variant in variants - {"cpu"}
    )
    fitting = [build for build in found if build and build.rocm == target.amd]
    return sorted(fitting, key=lambda build: build.cuda or Dotted(build.variant[4:]), reverse=True)


def inferred(
    number: str, variant: str, target: Target, matrix: Matrix, channel: str | None = None
) -> TorchBuild:
    """Guess the facts of a nightly or unlisted torch build.

    The build is assumed to have code for the same GPUs as the releases just before and after it.
    """
    series = version(number).release[:2]
    wheels = [] if channel else matrix.builds(target.os, target.machine)
    known = {version(wheel.version).release[:2]: wheel for wheel in wheels if wheel.variant == variant}
    before = max((build for build in known if build < series), default=None)
    after = min((build for build in known if build >= series), default=None)
    sides = [known[side] for side in (before, after) if side]
    return TorchBuild(
        version=version(number).public,
        variant=variant,
        index="torch",
        os=target.os,
        machine=target.machine,
        cuda=variant_cuda(variant),
        archs=tuple(dict.fromkeys(arch for side in sides for arch in side.archs)),
        glibc=sides[0].glibc if sides and before else None,
        source=sides[-1].source if sides else "its version",
        caveat="its list of compiled code is inferred from neighbouring releases" if sides else None,
    )


def _others(number: str, target: Target, matrix: Matrix, channel: str | None) -> list[TorchBuild]:
    return [
        TorchBuild(
            version=number,
            variant=variant,
            index="torch",
            os=target.os,
            machine=target.machine,
            cuda=variant_cuda(variant),
            archs=tuple(row.archs.split()),
            glibc=row.glibc,
            source=row.source,
            caveat=row.caveat,
        )
        for row in matrix.table("torch-other", OtherBuilds)
        if row.channel == channel and target.machine == "x86_64" and allows(row.torch, number)
        for variant in row.variants
    ]

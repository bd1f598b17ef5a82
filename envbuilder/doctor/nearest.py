"""Order releases and torch builds by their distance from the installed ones."""

from collections.abc import Iterable
from datetime import date

from envbuilder.core.hardware import Gpu, Target
from envbuilder.core.pins import Pins
from envbuilder.core.versions import version
from envbuilder.core.wheels import Release, TorchBuild
from envbuilder.matrix.store import Matrix
from envbuilder.rules.code import capability_of, has_native_code
from envbuilder.rules.ranking import variant_order

# The cost of changing torch, where changing another package costs 1. torch is gigabytes in size, and extensions are
# compiled against it.
_OTHER_BUILD, _OTHER_TORCH = 10, 14


def release_distances(name: str, installed: Pins, matrix: Matrix) -> dict[str, int]:
    """Map each release of a package to its distance in days from the installed release.

    For a package that is not installed and whose versions track transformers, measure from the installed transformers.
    """
    releases = matrix.releases(name)
    series = {version(number).release[:2]: _day(release.released) for number, release in releases.items()}
    if matrix.tracked[name].follows and name not in installed.versions:
        start = _day(_installed_release("transformers", installed, matrix).released)
    else:
        start = series.get(version(_installed_release(name, installed, matrix).version).release[:2], 0)
    return {number: abs(series[version(number).release[:2]] - start) for number in releases}


def nearest_builds(installed: Pins, target: Target, matrix: Matrix) -> list[tuple[int, TorchBuild]]:
    """List the torch builds that could replace the installed one, nearest first, each with the cost of moving to it."""
    old, start = installed.build, _day(_installed_release("torch", installed, matrix).released)

    def cost(build: TorchBuild) -> int:
        if old is None:
            return _OTHER_TORCH
        # If the GPU or the driver is unknown, prefer builds that run wherever the old build runs.
        risks = int(not target.gpus and _loses_code(old.archs, build.archs))
        risks += bool(not target.driver and old.cuda and build.cuda and build.cuda.major > old.cuda.major)
        same = version(old.version).release == version(build.version).release
        return (_OTHER_BUILD if same else _OTHER_TORCH) + risks * _OTHER_BUILD

    def order(build: TorchBuild) -> tuple[object, ...]:
        days = abs(_day(build.released) - start) if cost(build) > _OTHER_BUILD else 0
        unfamiliar = (
            old is None or old.variant != build.variant,
            build.index != "default",
            bool(build.caveat),
        )
        return cost(build), days, unfamiliar, variant_order(build, target, matrix)

    builds = [build for build in matrix.builds(target.os, target.machine) if _same_kind(build, old, target)]
    return [(cost(build), build) for build in sorted(builds, key=order)]


def _installed_release(name: str, installed: Pins, matrix: Matrix) -> Release:
    """Return the matrix's row for the installed release, or else the nearest older row.

    If the package is not installed, return the newest row.
    """
    releases, number = list(matrix.releases(name).values()), installed.versions.get(name)
    limit = version(version(number).base_version) if number else None
    older = (release for release in releases if limit is None or version(release.version) <= limit)
    return next(older, releases[-1] if releases else Release(version="0"))


def _same_kind(build: TorchBuild, old: TorchBuild | None, target: Target) -> bool:
    if not (target.gpus or target.driver) and (old is None or old.variant == "cpu" or target.cpu):
        return build.index == "default" or build.variant == "cpu"
    rocm = target.amd if target.gpus or target.driver else bool(old and old.rocm)
    return bool(build.archs) and build.rocm == rocm


def _day(released: str | None) -> int:
    return date.fromisoformat(released).toordinal() if released else 0


def _loses_code(old: Iterable[str], new: tuple[str, ...]) -> bool:
    cards = (
        Gpu(gfx=arch) if arch.startswith("gfx") else Gpu(capability=capability_of(arch))
        for arch in old
        if not arch.startswith("compute_")
    )
    return not all(has_native_code(new, card) for card in cards)

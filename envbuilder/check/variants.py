"""Work out which build of torch, or of a torch extension, a version means on a given OS, index or channel."""

import re

from envbuilder.core.hardware import Target
from envbuilder.core.platforms import tag_glibc
from envbuilder.core.value import Dotted
from envbuilder.core.versions import allows, allows_python, version
from envbuilder.core.wheels import TorchBuild
from envbuilder.matrix.store import Matrix
from envbuilder.requirements.conda import conda_variant
from envbuilder.requirements.conda_names import pypi_name
from envbuilder.requirements.listed import VARIANT, CondaSpec, Listed
from envbuilder.rules.builds import inferred, published
from envbuilder.rules.conda import conda_build, conda_builds
from envbuilder.rules.demands import follows_torch
from envbuilder.rules.extensions import torch_of, variant_of
from envbuilder.rules.hardware import glibc_of

UNKNOWN = "unknown"
_LAST_ON_THE_CHANNEL = "<=2.5.1"  # pytorch/pytorch#138506
_PREVIEWS = re.compile(rf"/(?:nightly|test)/({VARIANT})")


def variant_for(name: str, number: str, listed: Listed, target: Target, matrix: Matrix) -> str | None:
    """Return the variant, such as "cu121", that an install step gets for a release.

    None means the build on the default index.
    """
    if not follows_torch(name, matrix):
        return None
    if version(number).local:
        return variant_of(number) or _routed(name, listed) or UNKNOWN
    if listed.conda:
        spec = _conda_spec(name, listed)
        if own := re.search(r"_(cpu|cu\d{3})\b", (spec and spec.build) or "") if name != "torch" else None:
            return own[1]
        return (conda_variant(listed.conda) if name == "torch" else None) or UNKNOWN
    if preview := _preview(listed):
        return preview
    if not (variant := _routed(name, listed)):
        # From a page that lists every variant, pip takes the last by name, which the matrix cannot predict.
        return UNKNOWN if listed.torch_index and not listed.variant else None
    torch = number if name == "torch" else torch_of(name, number, matrix)
    missing = torch and not published(torch, variant, target, matrix)
    return None if listed.variant_optional and missing else variant


def default_variant(name: str, number: str, target: Target, matrix: Matrix) -> str | None:
    """Return the variant of a torch extension on the default index.

    On that index, xformers is a CUDA build even on Windows.
    """
    torch = torch_of(name, number, matrix)
    build = torch and matrix.find_build(torch, "linux" if name == "xformers" else target.os, target.machine)
    return build.variant if build else None


def installs_on(name: str, number: str, python: Dotted, target: Target, matrix: Matrix) -> bool:
    """Return whether a release installs on this Python.

    For torch the wheels are checked too, since some releases declare a Python that they have no wheel for.
    """
    release = matrix.release(name, number)
    build = published(number, None, target, matrix) if name == "torch" else None
    declared = not release or allows_python(release.python, python)
    return declared and (not (build and build.pythons) or str(python) in build.pythons)


def offers(name: str, number: str, listed: Listed, target: Target, matrix: Matrix) -> bool:
    """Return whether an install step's index or channel has a file of this release that suits the target."""
    glibc = glibc_of(target, matrix)
    if name == "bitsandbytes" and not listed.conda:
        wheel = matrix.bnb_wheel(number, target.os, target.machine)
        return bool(wheel and not (glibc and wheel.glibc and glibc < wheel.glibc))
    if name != "torch":
        return True
    if _preview(listed):
        return False  # nightlies are not in the matrix
    if listed.conda:
        channel, variant = channel_of(name, listed), conda_variant(listed.conda)
        if channel != "pytorch":
            return False
        exists = variant in (None, "cpu") or published(number, variant, target, matrix, channel)
        return allows(_LAST_ON_THE_CHANNEL, number) and bool(exists)
    build = published(number, None if listed.variant_optional else _routed(name, listed), target, matrix)
    floor = build and (tag_glibc(build.platform or "") or build.glibc)
    return bool(build and not (glibc and floor and glibc < floor))


def torch_build(
    number: str, variant: str | None, channel: str | None, target: Target, matrix: Matrix
) -> TorchBuild | None:
    if variant == UNKNOWN:
        return None
    if channel == "conda-forge":
        rows = conda_builds(version(number).base_version, target, matrix)
        if build := next((build for build in map(conda_build, rows) if build.variant == variant), None):
            return build
    build = published(number, variant, target, matrix, channel)
    return build or (inferred(number, variant, target, matrix, channel) if variant else None)


def channel_of(name: str, listed: Listed) -> str:
    """Return a package's conda channel: as stated, or else as its build string or the order of channels implies."""
    spec = _conda_spec(name, listed)
    build = (spec.build if spec else None) or ""
    if spec and spec.channel:
        return spec.channel
    if re.match(r"py\d\.\d+_|.*cuda\d+\.\d", build) or "pytorch-cuda" in (spec.name for spec in listed.conda):
        return "pytorch"
    channels = [url.rstrip("/").rpartition("/")[2] for url in listed.channels]
    forge = "conda-forge" if re.match(r"cuda\d{3}", build) else "defaults"
    return next((channel for channel in channels if channel in ("pytorch", "conda-forge")), forge)


def _conda_spec(name: str, listed: Listed) -> CondaSpec | None:
    return next((spec for spec in listed.conda if pypi_name(spec.name, spec.build) == name), None)


def _routed(name: str, listed: Listed) -> str | None:
    return listed.variant if not listed.routed or name in listed.routed else None


def _preview(listed: Listed) -> str | None:
    urls = (listed.index_url or "", *listed.extra_indexes, *listed.find_links)
    return next((found[1] for url in urls if (found := _PREVIEWS.search(url))), None)

"""Rules on the packages that are compiled against one torch build."""

import re
from collections.abc import Iterator
from typing import Literal

from envbuilder.core.finding import Finding, Fix
from envbuilder.core.pins import Pins
from envbuilder.core.versions import allows, exact_version, version
from envbuilder.core.wheels import TorchBuild, variant_cuda
from envbuilder.matrix.rows import Name, Range
from envbuilder.matrix.store import Matrix
from envbuilder.matrix.tables import Row


class CudaMatch(Row, frozen=True, kw_only=True):
    package: Name
    versions: Range = ""
    shares: Literal["major", "minor"]
    gpu_operators: bool = False


def variant_of(number: str) -> str | None:
    """Return the variant in a local version: "cu121" for both 2.1.0+cu121 and 2.1.0+cu121.with.pypi.cudnn."""
    found = re.match(r"(cpu|cu[1-9]\d{1,2}|rocm\d{1,2}(\.\d{1,2}){1,2})(\.|\Z)", version(number).local or "")
    return found[1] if found else None


def torch_of(name: str, number: str, matrix: Matrix) -> str | None:
    """Return the torch version that a release was built against, or only its series if the release is not in
    the matrix.
    """
    if release := matrix.release(name, number):
        return exact_version(release.requires.get("torch", ""))
    series = version(number).release[:2]
    if version(number).is_prerelease or series == (0, 0):  # a nightly, or numbers that have no series
        return None
    siblings = [row for key, row in matrix.releases(name).items() if version(key).release[:2] == series]
    pins = [exact_version(row.requires.get("torch", "")) for row in siblings]
    return ".".join(pins[0].split(".")[:2]) if pins and pins[0] else None


def extension_findings(name: str, number: str, pins: Pins, matrix: Matrix) -> Iterator[Finding]:
    torch = pins.versions.get("torch")
    if torch and not version(torch).is_prerelease and not matrix.release(name, number):
        series = torch_of(name, number, matrix)
        if series and version(series).release != version(torch).release[:2]:
            yield Finding(
                code=f"{name}-mismatch",
                severity="error",
                message=f"{name} {number} was built for torch {series}, not {torch}",
                remedy=f"Use the release of {name} that goes with this torch.",
                needed=f"torch=={series}.*",
                found=f"torch {torch}",
                source=f"the metadata of the other {name} wheels of its series",
                packages=(name, "torch"),
                fixes=(Fix(require=(f"torch=={series}.*",)),),
            )
    variant = variant_of(number) or pins.variants.get(name)
    if pins.build and variant and variant != pins.build.variant:
        yield _other_build(name, number, variant, pins.build, matrix)


def _other_build(name: str, number: str, variant: str, build: TorchBuild, matrix: Matrix) -> Finding:
    rows = matrix.table("tied", CudaMatch)  # sites' overlays use this name
    rule = next((row for row in rows if row.package == name and allows(row.versions, number)), None)
    cuda, stated = variant_cuda(variant), variant_of(number) is not None
    near = bool(cuda and build.cuda and cuda.major == build.cuda.major) or variant[:5] == build.variant[:5]
    if near:
        fails = bool(cuda and rule and rule.shares == "minor" and stated)
    else:
        # A variant that is not in the version string is less reliable, so then only torchvision gets an error.
        fails = bool(rule and (rule.gpu_operators or variant != "cpu") and (stated or name == "torchvision"))
    return Finding(
        code=f"{name}-mismatch",
        severity="error" if fails else "warning",
        message=f"{name} {number} is a {variant} build, and torch {build.version} is a {build.variant} one",
        remedy=f"Install {name} from the index that torch came from.",
        needed=f"{name}+{build.variant}",
        found=f"{name} {version(number).public}+{variant}",
        source=rule.source if rule else build.source,
        packages=(name, "torch"),
        fixes=(Fix(require=(f"{name}=={version(number).public}+{build.variant}",)),),
    )

"""Check a Dockerfile's base images: whether the tag exists, and whether the host's driver can start it."""

import re
from collections.abc import Iterator, Mapping

from envbuilder.check.contents import BaseImageLine
from envbuilder.core.finding import Finding, Severity
from envbuilder.core.hardware import Gpu, Target
from envbuilder.core.value import Dotted
from envbuilder.matrix.store import Matrix
from envbuilder.matrix.tables import Row
from envbuilder.requirements.listed import Place, shown

_TAG = re.compile(
    r"(?P<cuda>\d{1,2}\.\d)(\.(?P<patch>\d{1,2}))?"
    r"(-((?P<cudnn>cudnn\d?)-)?(?P<flavour>base|runtime|devel))?(-(?P<system>[a-z]+[\d.]+))?"
)
_PUBLIC = ("nvidia/cuda", "docker.io/nvidia/cuda", "nvcr.io/nvidia/cuda")
_PLAIN = ("python", "ubuntu", "debian", "centos", "rockylinux", "almalinux", "scratch")
_REQUIREMENTS = "NVIDIA/cloud-native-docs container-toolkit/docker-specialized.md"
_PLAIN_BASE = "torch's wheels include CUDA, so a plain Python image is enough: `envbuilder lock` writes such a Dockerfile."


class CudaImages(Row, frozen=True, kw_only=True):
    current: tuple[int, ...] = ()
    end_of_life: tuple[int, ...] = ()
    deleted: tuple[int, ...] = ()
    complete: bool = True
    cudnn: str = "cudnn"
    ubuntu: tuple[str, ...] = ()
    older_branches: tuple[int, ...] | None = None
    geforce: bool = False


class System(Row, frozen=True, kw_only=True):
    names: tuple[str, ...]
    glibc: Dotted


def glibc_of_image(base: BaseImageLine, matrix: Matrix) -> Dotted | None:
    """Return an image's glibc version from the system in its tag, such as 12.1.1-devel-ubuntu22.04 or 3.10-bookworm."""
    names = {*base.tag.split("-"), base.name.rpartition("/")[2] + base.tag.partition("-")[0]}
    return next((row.glibc for row in matrix.table("systems", System) if names & set(row.names)), None)


def image_findings(
    base: BaseImageLine, variables: Mapping[str, tuple[str, Place]], target: Target, matrix: Matrix
) -> Iterator[Finding]:
    rows = {Dotted(row.id): row for row in matrix.table("cuda-images", CudaImages)}
    tag = _TAG.fullmatch(base.tag) if base.is_of("nvidia/cuda") else None
    if base.is_of("nvidia/cuda") and "@" not in base.reference:
        yield from _tag_findings(base, tag, rows)
    elif not any(map(base.is_of, _PLAIN)):
        message = f"whether {shown(base.reference)} exists, and which driver it asks for, is not known"
        yield base.place.not_judged(message, "Try it with `docker run --gpus all`.")
    if not base.final or target.cpu or target.amd:
        return
    stated, place = variables.get("NVIDIA_REQUIRE_CUDA", ("", base.place))
    if cuda := re.search(r"cuda>=(\d{1,2}\.\d)\b", stated):
        branches = tuple(map(int, re.findall(r"driver>=(\d{3})\b", stated)))
        row = CudaImages(
            id=cuda[1], older_branches=branches, geforce="geforce" in stated, source=_REQUIREMENTS
        )
    elif tag:
        row = rows.get(Dotted(tag["cuda"])) or CudaImages(id=tag["cuda"], source=_REQUIREMENTS)
    elif not stated and (cuda := re.match(r"\d{1,2}\.\d\b", variables.get("CUDA_VERSION", ("",))[0])):
        # NVIDIA's Container Toolkit treats the image's CUDA version as a requirement on the driver.
        row = CudaImages(id=cuda[0], older_branches=(), source=_REQUIREMENTS)
        place = variables["CUDA_VERSION"][1]
    else:
        return
    skipped = variables.get("NVIDIA_DISABLE_REQUIRE", ("",))[0].lower() in ("1", "true")
    yield from _driver_findings(row, place, target, matrix, skipped=skipped)


def _tag_findings(
    base: BaseImageLine, tag: re.Match[str] | None, rows: Mapping[Dotted, CudaImages]
) -> Iterator[Finding]:
    row = rows.get(Dotted(tag["cuda"])) if tag else None

    def say(code: str, why: str, *, sure: bool = True) -> Finding:
        # A private registry may still have a tag that NVIDIA deleted, so there it is only a warning.
        severity: Severity = "error" if sure and base.name in _PUBLIC else "warning"
        example = row if row and row.current else rows[min(cuda for cuda in rows if cuda.major == 12)]
        remedy = f"Use a tag such as {example.id}.{example.current[-1]}-runtime-ubuntu{example.ubuntu[-1]}."
        message = f"the image {shown(base.reference)} {why}"
        return base.place.finding(severity, code, message, remedy, source=example.source)

    patch = int(tag["patch"]) if tag and tag["patch"] else None
    if tag and (Dotted(tag["cuda"]) < min(rows) or (row and patch in row.deleted)):
        yield say("image-deleted", "was deleted by NVIDIA")
    elif not (tag and patch is not None and tag["flavour"] and tag["system"]):
        yield say(
            "image-missing",
            "does not exist: a tag has three numbers, a flavour (base, runtime or devel) and a system",
        )
    elif row is None:
        newer = Dotted(tag["cuda"]) > max(rows)
        yield say(
            "image-unconfirmed" if newer else "image-missing",
            "is not for any known CUDA release",
            sure=not newer,
        )
    elif why := _fault(tag, patch, row):
        if row.complete:
            yield say("image-missing", f"does not exist: {why}")
        else:
            yield say("image-unconfirmed", f"may not exist: {why}", sure=False)
    elif patch in row.end_of_life:
        yield say("image-end-of-life", "is past its end of life, and NVIDIA may delete it", sure=False)
    elif not tag["system"].startswith("ubuntu"):
        message = f"whether NVIDIA publishes {tag['cuda']} for {tag['system']} is not known"
        yield base.place.not_judged(message, "Try `docker pull`.")


def _fault(tag: re.Match[str], patch: int, row: CudaImages) -> str | None:
    if patch not in (*row.current, *row.end_of_life):
        return f"the last known release of {row.id} is {row.id}.{row.current[-1]}"
    if tag["cudnn"] and tag["flavour"] == "base":
        return "no base image has cuDNN"
    if tag["cudnn"] not in (None, row.cudnn):
        return f"the tags of CUDA {row.id} write cuDNN as {row.cudnn}"
    if tag["system"].startswith("ubuntu") and tag["system"].removeprefix("ubuntu") not in row.ubuntu:
        return f"CUDA {row.id} is published for Ubuntu {', '.join(row.ubuntu)}"
    return None


def _driver_findings(
    row: CudaImages, place: Place, target: Target, matrix: Matrix, *, skipped: bool
) -> Iterator[Finding]:
    cuda, driver = matrix.cuda_version(Dotted(row.id)), target.driver
    if not (cuda and driver) or driver.major >= cuda.branch:
        return
    kinds = set(map(_market, target.gpus)) or {None}
    listed = None if row.older_branches is None else driver.major in row.older_branches
    severity: Severity = "warning"
    if skipped:
        outcome = "NVIDIA_DISABLE_REQUIRE skips the driver check, but the driver is still too old"
    elif listed is False or ("geforce" in kinds and not row.geforce):
        severity, outcome = "error", "the container will not start"
    elif "geforce" in kinds:
        outcome = "the container may start, and on a GeForce then fail with CUDA error 804"
    elif listed and kinds == {"data-center"}:
        severity, outcome = "note", "it starts by forward compatibility, which only data-center GPUs have"
    else:
        outcome = "it starts only on a data-center GPU, and on some driver branches"
    message = f"the image requires CUDA {row.id}, which needs driver {cuda.branch}; on {driver} {outcome}"
    remedy = "" if severity == "note" else _PLAIN_BASE
    yield place.finding(severity, "image-driver-too-old", message, remedy, source=row.source)


def _market(gpu: Gpu) -> str | None:
    """Classify a GPU as "geforce" or "data-center" by its name. None for a workstation card or a bare capability."""
    if re.search(r"GeForce|TITAN", gpu.name or ""):
        return "geforce"
    return "data-center" if re.match(r"Tesla |G?[ABHL]\d", gpu.name or "") else None

"""Read a published wheel's facts into a row of the matrix."""

import re
import zipfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import requests
from packaging.metadata import parse_email
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.tags import Tag
from packaging.utils import canonicalize_name
from packaging.version import Version

from envbuilder.core.errors import Unavailable
from envbuilder.core.hardware import Machine, Os
from envbuilder.core.platforms import marker_environment, tag_glibc
from envbuilder.core.value import Dotted
from envbuilder.core.wheels import BnbLibrary, BnbWheel, Index, Release, TorchBuild, cuda_variant
from envbuilder.curate import binaries
from envbuilder.wheels.distribution import Unreadable
from envbuilder.wheels.remote import Client, RemoteFile, RemoteStream

# torch's manylinux1 and linux wheels were built on CentOS 7, whatever their tags say (pytorch/builder).
_OLDEST_GLIBC = Dotted("2.17")


@dataclass(frozen=True)
class PublishedWheel:
    file: str
    url: str
    version: Version
    tags: frozenset[Tag]
    platform: str
    os: Os
    machine: Machine
    released: str | None
    requires_python: str


class _RangeClient(Client):
    """A client that refuses whole downloads, which for all of torch's wheels would be hundreds of GB."""

    def chunks(self, response: requests.Response, limit: int) -> Iterator[bytes]:
        if response.status_code == 200:
            raise Unreadable("the server ignores range requests")
        return super().chunks(response, limit)


@contextmanager
def _opened(session: requests.Session, wheel: PublishedWheel) -> Iterator[zipfile.ZipFile]:
    remote = RemoteFile(_RangeClient(lambda: session), lambda: wheel.url, sha256=None)
    try:
        with zipfile.ZipFile(RemoteStream(remote)) as archive:
            yield archive
    except (Unreadable, zipfile.BadZipFile, KeyError) as error:
        raise Unavailable(
            f"cannot read {wheel.file}: {error}",
            "The index must serve undamaged wheels and answer range requests. Run the command again to continue.",
        ) from None
    finally:
        remote.fetch_verified()  # with no sha256 this only deletes the fetched parts, which would fill the disk


def read_torch(session: requests.Session, wheels: Sequence[PublishedWheel], index: Index) -> TorchBuild:
    """Describe a torch build. `wheels` are its wheels for each Python, and only one of them is opened."""
    wheel = wheels[-1]
    with _opened(session, wheel) as archive:
        stated = dict(
            re.findall(r"^(cuda|hip)\b.*= *['\"]([\d.]+)", archive.read("torch/version.py").decode(), re.M)
        )
        name = "torch/lib/torch_python.dll" if wheel.os == "windows" else "torch/lib/libtorch_python.so"
        library = archive.read(name) if stated else None
    cuda = Dotted(".".join(stated["cuda"].split(".")[:2])) if "cuda" in stated else None
    floors = [_OLDEST_GLIBC, tag_glibc(wheel.platform)]
    if library and wheel.os == "linux":
        floors.append(binaries.glibc_floor(library))
    return TorchBuild(
        version=wheel.version.public,
        variant=cuda_variant(cuda) if cuda else wheel.version.local or "cpu",
        index=index,
        os=wheel.os,
        machine=wheel.machine,
        cuda=cuda,
        archs=binaries.torch_archs(library) if library else (),
        glibc=max(filter(None, floors)) if wheel.os == "linux" else None,
        pythons=tuple(f"3.{minor}" for minor in _python_minors(wheels)),
        platform=wheel.platform,
        released=min(filter(None, (other.released for other in wheels)), default=None),
        source=wheel.file,
    )


def read_bitsandbytes(session: requests.Session, wheel: PublishedWheel) -> BnbWheel:
    libraries = {}
    machine = wheel.machine
    with _opened(session, wheel) as archive:
        for name in sorted(archive.namelist()):
            match = re.fullmatch(
                r"bitsandbytes/libbitsandbytes_((cuda|rocm)\d+(?:_nocublaslt)?)\.(so|dll)", name
            )
            if not match or (match[3] == "dll") != (wheel.os == "windows"):
                continue
            library = archive.read(name)
            glibc = None
            if wheel.os == "linux":
                glibc = binaries.glibc_floor(library)
                machine = "aarch64" if binaries.machine_of(library) == "aarch64" else "x86_64"
            archs = binaries.gpu_code(library)
            libraries[match[1]] = BnbLibrary(archs=archs, glibc=str(glibc) if glibc else None)
    return BnbWheel(
        version=str(wheel.version),
        platform=wheel.platform,
        os=wheel.os,
        machine=machine,
        glibc=tag_glibc(wheel.platform),
        libraries=libraries,
        source=wheel.file,
    )


def read_requirements(
    session: requests.Session, wheel: PublishedWheel, tracked: Collection[str]
) -> dict[str, str]:
    """Return a wheel's requirements on the tracked packages, as they apply on Linux with no extras."""
    with _opened(session, wheel) as archive:
        names = [name for name in archive.namelist() if re.fullmatch(r"[^/]+\.dist-info/METADATA", name)]
        metadata, _ = parse_email(archive.read(names[0] if names else "METADATA"))
    environment = marker_environment("linux", "x86_64", Dotted("3.11"))
    requires: dict[str, list[str]] = {}
    for line in metadata.get("requires_dist", []):
        try:
            requirement = Requirement(line)
        except InvalidRequirement:
            continue  # skip a malformed requirement
        name = canonicalize_name(requirement.name)
        if name in tracked and (not requirement.marker or requirement.marker.evaluate(environment)):
            requires.setdefault(name, []).extend(sorted(map(str, requirement.specifier)))
    return {name: ",".join(clauses) for name, clauses in sorted(requires.items())}


def as_release(wheels: Sequence[PublishedWheel], requires: dict[str, str]) -> Release:
    wheel = wheels[-1]
    try:
        clauses = sorted(map(str, SpecifierSet(wheel.requires_python)))
    except InvalidSpecifier:
        clauses = []
    if not any(tag.abi == "abi3" or tag.interpreter.startswith("py") for tag in _tags(wheels)):
        clauses += [f"<3.{minor + 1}" for minor in _python_minors(wheels)[-1:]]
    return Release(
        version=str(wheel.version), released=wheel.released, python=",".join(clauses), requires=requires
    )


def _tags(wheels: Sequence[PublishedWheel]) -> set[Tag]:
    return {tag for wheel in wheels for tag in wheel.tags}


def _python_minors(wheels: Sequence[PublishedWheel]) -> list[int]:
    return sorted({int(tag.interpreter[3:]) for tag in _tags(wheels) if tag.interpreter.startswith("cp3")})

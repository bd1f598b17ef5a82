"""Read and write built.json, which records what `fleet build` has made so that it can skip what is up to date."""

from pathlib import Path

import msgspec
from msgspec import Struct, field

from envbuilder.core.files import from_plain, read_text, require_version
from envbuilder.core.folder import write_folder
from envbuilder.host.document import parse_json

RECORD_NAME = "built.json"
RECORD_VERSION = 2

_FORGET = "Delete that file. Every image will then be built again."


class Made(Struct, frozen=True, kw_only=True):
    inputs: str  # the sha256 of all that went into the image
    id: str
    tag: str
    tested: bool
    pushed: bool = False
    sif_bytes: int | None = None  # the size of the .sif file, once it is made from this build
    release: str | None = None  # the image's name plus the first characters of `inputs`
    digest: str | None = None  # of its manifest, once it is pushed
    assembled: bool = False
    # Like `inputs`, but ignoring `fleet build --base-image`, so that it can be compared with the plan's lock.
    planned: str | None = None


class Record(Struct):
    images: dict[str, Made] = field(default_factory=dict)  # each image's latest build
    releases: dict[str, Made] = field(default_factory=dict)
    # Each image's default release, which its name without a hash refers to.
    promoted: dict[str, str] = field(default_factory=dict)


def read_record(folder: Path) -> Record:
    path = folder / RECORD_NAME
    if not path.exists():
        return Record()
    plain = parse_json(read_text(path), str(path))
    require_version(plain, "built_version", RECORD_VERSION, path, _FORGET)
    return from_plain(plain, Record, path, _FORGET)


def remember(folder: Path, name: str, made: Made, *, promoted: bool = False) -> Made:
    """Add an image to built.json.

    The file is read again first, since another machine may be building other images.
    """
    record = read_record(folder)
    record.images[name] = record.releases[made.release or name] = made
    if promoted:
        record.promoted[name] = made.release or name
    document = {"built_version": RECORD_VERSION, **msgspec.structs.asdict(record)}
    text = msgspec.json.format(msgspec.json.encode(document)) + b"\n"
    write_folder({RECORD_NAME: text}, folder, owned=(RECORD_NAME,))
    return made


def sif_path(folder: Path, name: str) -> Path:
    return folder / f"{name}.sif"

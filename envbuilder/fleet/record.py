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
    sif_bytes: int | None = None  # once this very image has been converted
    release: str | None = None  # the image's name, and the start of `inputs`
    digest: str | None = None  # of its manifest, once it is pushed
    assembled: bool = False
    planned: str | None = None  # as `inputs`, but with the lock's own base where --base-image named another


class Record(Struct):
    images: dict[str, Made] = field(default_factory=dict)  # the last that was built of each
    releases: dict[str, Made] = field(default_factory=dict)
    promoted: dict[str, str] = field(default_factory=dict)  # the release that each image's plain name gives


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

"""Store blobs by digest, in the cache and in OCI layouts: https://github.com/opencontainers/image-spec"""

import hashlib
import json
import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct

from envbuilder.core.download import file_sha256
from envbuilder.core.errors import BadInput
from envbuilder.core.files import from_plain, read_bytes, to_plain
from envbuilder.core.folder import write_folder
from envbuilder.core.scratch import scratch_folder
from envbuilder.core.turns import taking_turns
from envbuilder.host.document import parse_json
from envbuilder.wheels.cache import cache_folder

MANIFEST = "application/vnd.oci.image.manifest.v1+json"
INDEX = "application/vnd.oci.image.index.v1+json"
CONFIG = "application/vnd.oci.image.config.v1+json"
LAYER = "application/vnd.oci.image.layer.v1.tar+gzip"
REF_NAME = "org.opencontainers.image.ref.name"


class Descriptor(Struct, frozen=True, kw_only=True, rename="camel", omit_defaults=True):
    media_type: str
    digest: Annotated[str, Meta(pattern=r"^sha256:[0-9a-f]{64}\Z")]
    size: int
    annotations: dict[str, str] | None = None
    platform: dict[str, Any] | None = None

    @property
    def short(self) -> str:
        """The start of the digest, as engines show it."""
        return self.digest.removeprefix("sha256:")[:12]


class Document(Struct, frozen=True):
    """An image manifest, or an index of manifests."""

    config: Descriptor | None = None
    layers: tuple[Descriptor, ...] = ()
    manifests: tuple[Descriptor, ...] = ()


def canonical(document: object) -> bytes:
    return json.dumps(to_plain(document), sort_keys=True, separators=(",", ":")).encode()


def digest_of(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def parse_document(content: bytes, name: str) -> Document:
    return from_plain(
        parse_json(content.decode(errors="replace"), name), Document, name, "It is not an OCI image."
    )


class Store:
    """A folder of blobs in the OCI layout. By default it is envbuilder's cache, which has no index.json."""

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder or cache_folder() / "oci"

    def path(self, digest: str) -> Path:
        return self.folder / "blobs" / digest.replace(":", "/")

    def has(self, digest: str) -> bool:
        path = self.path(digest)
        return path.is_file() and f"sha256:{file_sha256(path)}" == digest

    def take(self, file: Path, digest: str) -> None:
        self.path(digest).parent.mkdir(parents=True, exist_ok=True)
        file.replace(self.path(digest))

    def put(self, content: bytes, media_type: str) -> Descriptor:
        self.folder.mkdir(parents=True, exist_ok=True)
        with scratch_folder(self.folder) as scratch:
            (scratch / "blob").write_bytes(content)
            self.take(scratch / "blob", digest := digest_of(content))
        return Descriptor(media_type=media_type, digest=digest, size=len(content))

    def read(self, digest: str) -> bytes:
        content = read_bytes(self.path(digest))
        if digest_of(content) != digest:
            raise BadInput(f"{self.path(digest)} is damaged", "Copy the image again.", code="hash-mismatch")
        return content

    def copy(self, source: "Store", digest: str) -> None:
        """Copy a blob from another store, by a hard link if both are on one file system."""
        if self.path(digest).is_file() and (
            self.path(digest).samefile(source.path(digest)) or self.has(digest)
        ):
            return
        self.folder.mkdir(parents=True, exist_ok=True)
        with scratch_folder(self.folder) as scratch:
            with suppress(OSError):
                os.link(source.path(digest), scratch / "blob")
            if not (scratch / "blob").exists():
                shutil.copyfile(source.path(digest), scratch / "blob")
            self.take(scratch / "blob", digest)

    def listed(self) -> tuple[Descriptor, ...]:
        index = self.folder / "index.json"
        return parse_document(read_bytes(index), str(index)).manifests if index.exists() else ()

    def name(self, manifest: Descriptor, tag: str, notes: dict[str, str] | None = None) -> None:
        """Tag a manifest in index.json. Call this after copying its blobs, so that no tag names an incomplete image."""
        entry = {**to_plain(manifest), "annotations": {REF_NAME: tag, **(notes or {})}}
        with taking_turns(self.folder):
            others = [entry for entry in self.listed() if (entry.annotations or {}).get(REF_NAME) != tag]
            index = {"schemaVersion": 2, "mediaType": INDEX, "manifests": [*others, entry]}
            files = {"oci-layout": canonical({"imageLayoutVersion": "1.0.0"}), "index.json": canonical(index)}
            write_folder(files, self.folder, owned=files)


def require_layout(folder: Path) -> None:
    ours = ("blobs", "oci-layout", ".envbuilder-")
    if folder.exists() and not (
        folder.is_dir()
        and ((folder / "oci-layout").exists() or all(path.name.startswith(ours) for path in folder.iterdir()))
    ):
        raise BadInput(f"{folder} exists, and is not an OCI layout", "Give --oci-dir a new or empty folder.")

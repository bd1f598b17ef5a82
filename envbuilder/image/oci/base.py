"""Find a base image by name or digest, fetch it, and list the Python and the compilers that it contains."""

import json
import posixpath
import re
import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import zstandard
from rich.filesize import decimal

from envbuilder.core.errors import BadInput, Refused
from envbuilder.core.hardware import Machine
from envbuilder.core.image_names import mirrored, require_name
from envbuilder.core.sources import Sources
from envbuilder.core.value import Progress, Value
from envbuilder.image.oci.store import REF_NAME, Descriptor, Document, Store, parse_document
from envbuilder.wheels.cache import recall, remember

ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
_NOTED = re.compile(r".*/(bin/(python3\.\d+|gcc|cc|clang|nvcc)|Python\.h)")
_ACCOUNTS = ("/etc/passwd", "/etc/group")


class BaseContents(Value, frozen=True, kw_only=True):
    paths: tuple[str, ...]  # of Python, compilers and headers
    accounts: dict[str, str]
    unpacked: int


class Base(NamedTuple):
    manifest: Descriptor
    layers: tuple[Descriptor, ...]
    config: dict[str, Any]
    blobs: tuple[str, ...]  # the digests of its manifests, config and layers


def split_layout(reference: str) -> tuple[Path, str]:
    """Split a reference of the form oci:PATH:TAG into its path and its tag, which may be empty."""
    path, _, tag = reference.removeprefix("oci:").partition("@")[0].partition(":")
    return Path(path), tag


def fetch_base(
    reference: str,
    machine: Machine,
    store: Store,
    sources: Sources,
    progress: Progress,
    near: Store | None = None,
) -> Base:
    """Fetch the base image into `store`. Blobs that are in `store`, or in a bundle's store `near`, are not downloaded."""
    digest, local = reference.partition("@")[2], reference.startswith("oci:")
    layouts = [layout for layout in (near, Store(split_layout(reference)[0]) if local else None) if layout]
    if not local:
        from envbuilder.image.oci.registry import RegistryRepository

        remote = RegistryRepository(
            require_name(mirrored(reference, sources.registry), "--registry", digest=True), sources, progress
        )

    def at_hand(blob: Descriptor) -> bool:
        """Copy a blob into the cache from a local layout if possible, and return whether the cache now has it."""
        if store.has(blob.digest):
            return True
        if source := next((layout for layout in layouts if layout.has(blob.digest)), None):
            store.copy(source, blob.digest)
        elif local:
            raise BadInput(
                f"{split_layout(reference)[0]} lacks {blob.digest}, or has it damaged",
                "Copy the base image again. To use another base, run `envbuilder lock --upgrade`.",
                code="no-base-image",
            )
        return source is not None

    def obtain(*blobs: Descriptor) -> None:
        if missing := [blob for blob in blobs if not at_hand(blob)]:
            progress(
                f"Pulling {decimal(sum(blob.size for blob in missing))} of {reference.partition('@')[0]}"
            )
            remote.fetch_blobs(missing, store)

    def document(entry: Descriptor) -> Document:
        if not at_hand(entry):
            remote.fetch_manifest(entry.digest, store)
        return parse_document(store.read(entry.digest), reference)

    if digest:
        top = Descriptor(media_type="", digest=digest, size=0)
    else:
        top = _tagged(reference, layouts[-1]) if local else remote.fetch_manifest(remote.tag, store)
    found, blobs = document(top), [top.digest]
    if found.manifests:
        platform = {"os": "linux", "architecture": ARCHITECTURES[machine]}
        entry = next(
            (entry for entry in found.manifests if platform.items() <= (entry.platform or platform).items()),
            found.manifests[0],
        )
        found, blobs = document(entry), [*blobs, entry.digest]
    if found.config is None:
        raise BadInput(
            f"{reference} is not an image", "Name another with --base-image.", code="no-base-image"
        )
    obtain(found.config)
    config = json.loads(store.read(found.config.digest))
    if config.get("architecture") != ARCHITECTURES[machine]:
        raise Refused(
            f"the lock is for {machine}, and {reference} is for {config.get('architecture')}",
            "Name another with --base-image.",
            code="other-machine",
        )
    obtain(*found.layers)
    kind = json.loads(content := store.read(top.digest)).get("mediaType") or top.media_type
    top = Descriptor(
        media_type=kind or "application/vnd.oci.image.manifest.v1+json", digest=top.digest, size=len(content)
    )
    return Base(top, found.layers, config, (*blobs, *(blob.digest for blob in (found.config, *found.layers))))


def _tagged(reference: str, layout: Store) -> Descriptor:
    tag = split_layout(reference)[1]
    entries = {(entry.annotations or {}).get(REF_NAME, ""): entry for entry in layout.listed()}
    if found := entries.get(tag) or (next(iter(entries.values())) if not tag and len(entries) == 1 else None):
        return found
    raise BadInput(
        f"{layout.folder} has no image {tag!r}" if entries else f"{layout.folder} is not an OCI layout",
        f"Give oci:PATH:TAG. Its tags are: {', '.join(entries) or 'none'}.",
        code="no-base-image",
    )


def contents_of(base: Base, store: Store) -> BaseContents:
    key = base.manifest.digest.partition(":")[2]
    if known := recall(key, f"base-2-{base.config['architecture']}", BaseContents):
        return known
    paths: dict[str, None] = {}
    accounts, unpacked = {}, 0
    for layer in base.layers:
        for path, member, archive in base_members(layer, store):
            unpacked += member.size
            paths.pop(path.replace("/.wh.", "/"), None)
            if _NOTED.fullmatch(path):
                paths[path] = None
            elif path in _ACCOUNTS and member.isfile() and (file := archive.extractfile(member)):
                accounts[path] = file.read(2**20).decode(errors="replace")
    found = BaseContents(paths=tuple(paths), accounts=accounts, unpacked=unpacked)
    remember(key, f"base-2-{base.config['architecture']}", found)
    return found


def base_members(layer: Descriptor, store: Store) -> Iterator[tuple[str, tarfile.TarInfo, tarfile.TarFile]]:
    """Yield each entry of a base's layer: its absolute path, its header, and the archive to read it from."""
    with store.path(layer.digest).open("rb") as raw:
        stream = zstandard.ZstdDecompressor().stream_reader(raw) if layer.media_type.endswith("zstd") else raw
        try:
            with tarfile.open(fileobj=stream, mode="r|" if stream is not raw else "r:*") as archive:
                for member in archive:
                    yield posixpath.normpath(f"/{member.name.lstrip('/')}"), member, archive
        except (tarfile.TarError, EOFError, zstandard.ZstdError) as error:
            raise BadInput(
                f"a layer of the base image cannot be read: {error}", "Name another with --base-image."
            ) from None

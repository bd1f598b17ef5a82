"""Read and write bundle.json. It lists a bundle's files, so that updating the bundle never deletes any other file."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from envbuilder.core.errors import BadInput
from envbuilder.core.files import from_plain, parse_yaml, read_bytes, require_version, to_plain
from envbuilder.core.lock import Locator, Sha256
from envbuilder.core.value import Value

MANIFEST = "bundle.json"
BUNDLE_VERSION = 1
WHEELS = "wheels"
SOURCES = "sources"
MODELS = "models"
BASE = "base"
SELF = "envbuilder"

# A path inside the bundle. Updating a bundle deletes files by these paths, so none may point outside its folder.
Inside = Annotated[str, Meta(pattern=r"^(?!(.*/)?\.\.(/|\Z))[^/\\:\x00-\x1f][^\\:\x00-\x1f]*\Z")]


class Manifest(Value, frozen=True, kw_only=True):
    bundle_version: int
    base_image: Locator | None = None
    models: Mapping[Inside, str | None] = {}  # each Hub id's revision
    files: Mapping[Inside, Sha256] = {}  # empty until `envbuilder bundle` first finishes


def is_bundle(folder: Path) -> bool:
    return (folder / MANIFEST).is_file()


def read_manifest(folder: Path) -> Manifest:
    path, remedy = folder / MANIFEST, "Bundle into a new folder."
    plain = parse_yaml(read_bytes(path), path)
    require_version(plain, "bundle-version", BUNDLE_VERSION, path, remedy)
    return from_plain(plain, Manifest, path, remedy)


def write_manifest(manifest: Manifest, folder: Path) -> None:
    part = folder / f"{MANIFEST}.part"
    part.write_text(json.dumps(to_plain(manifest), indent=1) + "\n", encoding="utf-8", newline="\n")
    part.replace(folder / MANIFEST)


def claim(folder: Path) -> Manifest:
    """Return the manifest of the bundle in `folder`, or start a new one. A folder with other contents is refused."""
    if is_bundle(folder):
        return read_manifest(folder)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise BadInput(f"{folder} exists, and is not a bundle", "Give -o a new or empty folder.")
    folder.mkdir(parents=True, exist_ok=True)
    manifest = Manifest(bundle_version=BUNDLE_VERSION)
    write_manifest(manifest, folder)
    return manifest


def build_files(folder: Path) -> dict[str, Path]:
    """Return the files that an engine needs to build a bundle's image, by their name in the build context."""
    names = [
        name for name in read_manifest(folder).files if name.partition("/")[0] not in (MODELS, BASE, SELF)
    ]
    missing = [name for name in names if not (folder / name).is_file()]
    if missing or not names:
        raise BadInput(
            f"the bundle in {folder} " + (f"lacks {missing[0]}" if missing else "was never finished"),
            "Copy it again, or run `envbuilder bundle` again where there is a network.",
            code="bundle-incomplete",
        )
    return {name: folder / name for name in names}

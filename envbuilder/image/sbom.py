"""Write an image's SBOM as CycloneDX 1.6. It has no time or serial number, so one lock always gives one file."""

import json
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import quote

from packaging.metadata import RawMetadata, parse_email
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from envbuilder.containers.engine import Engine
from envbuilder.core.lock import Lock, Package
from envbuilder.core.platforms import marker_environment, marker_holds
from envbuilder.lock.render.image import describe
from envbuilder.payloads.smoke.protocol import MARK, parse
from envbuilder.smoke.runner import Container

SBOM_NAME = "sbom.cdx.json"

Metadata = Mapping[str, str]
"""The text of each package's METADATA file, by the package's name."""

_LONGEST_NAME = 100  # a longer `License` field is the licence's whole text
_SILENCE_S = 60
_PRINT_METADATA = f"""
import importlib.metadata, json
for found in importlib.metadata.distributions():
    text = (found.read_text("METADATA") or "").partition("\\n\\n")[0]
    print({MARK!r} + json.dumps(dict(event="metadata", name=found.metadata["Name"], text=text)))
"""


def image_metadata(engine: Engine, image: str) -> Metadata:
    """Read the packages' metadata inside a built image, so that packages compiled from source are covered too."""
    lines: list[str] = []
    Container(engine, image).run(_PRINT_METADATA, [], lines.append, _SILENCE_S)
    events = filter(None, map(parse, lines))
    return {canonicalize_name(event["name"]): event["text"] for event in events if event["name"]}


def sbom(lock: Lock, metadata: Metadata) -> bytes:
    """Render the SBOM.

    A package with no metadata gets no licence and no `dependencies` entry, which means unknown.
    """
    image = describe(lock)
    name, _, digest = image.base.partition("@sha256:")
    base = {"type": "container", "bom-ref": "base", "name": name, **_hashes(digest)}
    properties = [
        {"name": key, "value": value} for key, value in image.labels.items() if key.startswith("envbuilder.")
    ]
    stated = {name: parse_email(metadata[name])[0] for name in lock.pins if name in metadata}
    graph = {"image": ["base", *map(_reference, lock.pins)]} | {
        _reference(name): sorted(map(_reference, needed))
        for name, needed in _dependencies(lock, stated).items()
    }
    itself = {"type": "container", "bom-ref": "image", "name": lock.stack.name, "properties": properties}
    document = {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": {"component": itself},
        "components": [
            base,
            *(_component(package, stated.get(package.name, {})) for package in lock.packages),
        ],
        "dependencies": [{"ref": reference, "dependsOn": needed} for reference, needed in graph.items()],
    }
    return json.dumps(document, indent=1).encode() + b"\n"


def _reference(name: str) -> str:
    return f"package:{name}"


def _hashes(sha256: str | None) -> dict[str, object]:
    return {"hashes": [{"alg": "SHA-256", "content": sha256}]} if sha256 else {}


def _component(package: Package, stated: RawMetadata) -> dict[str, object]:
    component: dict[str, object] = {
        "type": "library",
        "bom-ref": _reference(package.name),
        "name": package.name,
    }
    if package.version:
        component |= {"version": package.version, "purl": f"pkg:pypi/{package.name}@{quote(package.version)}"}
    if licences := _licences(stated):
        component["licenses"] = licences
    return component | _hashes(package.sha256)


def _licences(stated: RawMetadata) -> list[dict[str, object]]:
    """Return a package's licences in its own words. "BSD License" is not turned into a guessed SPDX identifier."""
    if expression := stated.get("license_expression"):
        return [{"expression": expression}]
    field = stated.get("license", "").strip()
    if field and field != "UNKNOWN" and len(field) <= _LONGEST_NAME and "\n" not in field:
        return [{"license": {"name": field}}]
    classifiers = [line for line in stated.get("classifiers", ()) if line.startswith("License ::")]
    names = dict.fromkeys(line.rpartition("::")[2].strip() for line in classifiers)
    if not names and field not in ("", "UNKNOWN"):
        return [{"license": {"name": "see the text", "text": {"content": field}}}]
    return [{"license": {"name": name}} for name in names]


def _dependencies(lock: Lock, stated: Mapping[str, RawMetadata]) -> dict[str, set[str]]:
    """Map each package to the locked packages that it requires on the target, counting the extras in use."""
    environment = marker_environment(lock.target.os, lock.target.machine, lock.stack.python)
    waiting = [(package.name, extra) for package in lock.packages for extra in ("", *package.extras)]
    for asked in _requirements([line.requirement for line in lock.request.requirements]):
        waiting += [(canonicalize_name(asked.name), extra) for extra in asked.extras]
    graph: dict[str, set[str]] = {name: set() for name in stated}
    seen = set()
    for name, extra in waiting:
        if name not in stated or (name, extra) in seen:
            continue
        seen.add((name, extra))
        for needed in _requirements(stated[name].get("requires_dist", [])):
            other, marker = canonicalize_name(needed.name), str(needed.marker or "")
            if marker_holds(marker, environment | {"extra": extra}):
                graph[name] |= {other} & (lock.pins.keys() - {name})
                waiting += [(other, each) for each in needed.extras]
    return graph


def _requirements(lines: list[str]) -> list[Requirement]:
    found = []
    for line in lines:
        with suppress(InvalidRequirement):  # such as a path
            found.append(Requirement(line))
    return found

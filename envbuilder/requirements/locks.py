"""Read other tools' locks: uv.lock, pylock.toml and poetry.lock."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from msgspec import Struct, field
from packaging.utils import canonicalize_name

from envbuilder.core.files import from_plain, parse_toml
from envbuilder.core.hardware import Target
from envbuilder.core.platforms import marker_environment, marker_holds
from envbuilder.core.value import Dotted
from envbuilder.core.versions import exact_version, parse_requirement, pythons_in, requirement_name
from envbuilder.requirements.listed import Listed, Place
from envbuilder.requirements.locked_files import locked_file
from envbuilder.requirements.poetry import specifier
from envbuilder.requirements.poetry_lock import installed_entries, with_every_extra


class _Edge(Struct, frozen=True):
    name: str
    version: str | None = None
    marker: str | None = None
    extra: tuple[str, ...] = ()


class _Entry(Struct, frozen=True, rename="kebab"):
    name: str
    version: str | None = None
    marker: str | None = None
    groups: tuple[str, ...] = ()
    markers: str | dict[str, str] | None = None  # Poetry's, which may differ by group
    source: dict[str, Any] = field(default_factory=dict)

    def holds(self, environment: Mapping[str, str], *, every_extra: bool = False) -> bool:
        by_group = self.markers if isinstance(self.markers, dict) else {"main": self.markers or self.marker}
        if set(self.groups) - by_group.keys() and isinstance(self.markers, dict):
            return True  # a group that has no marker installs the package everywhere
        markers = [marker or "" for marker in by_group.values()]
        if every_extra:
            markers = list(map(with_every_extra, markers))
        return any(marker_holds(marker, environment) for marker in markers)


class _UvEntry(_Entry, frozen=True, rename="kebab"):
    dependencies: tuple[_Edge, ...] = ()
    optional_dependencies: dict[str, tuple[_Edge, ...]] = field(default_factory=dict)


def read_toml_lock(
    text: str, file: str, target: Target, python: Dotted | None, usual: Dotted
) -> tuple[str, Listed]:
    """Read another tool's lock for one target, and return its kind and packages.

    Such a lock covers many Pythons. If `python` is None, the allowed one nearest to `usual` is taken.
    """
    document = parse_toml(text, file)
    stated = document.get("requires-python") or _poetrys_python(document)
    stated = stated if isinstance(stated, str) and parse_requirement(f"python{stated}") else None
    allowed = pythons_in(stated or "") or [usual]
    python = python or min(allowed, key=lambda python: abs(python.minor - usual.minor))
    markers = marker_environment(target.os, target.machine, python)
    lines = [at for at, line in enumerate(text.split("\n"), 1) if re.match(r"\s*\[\[packages?\]\]", line)]
    kind = "pylock.toml" if "packages" in document else "poetry.lock" if "metadata" in document else "uv.lock"
    plain = document.get("packages", document.get("package", []))
    entries: tuple[_Entry, ...]
    if kind == "uv.lock":
        entries = forked = from_plain(plain, tuple[_UvEntry, ...], file)
        taken = _reached(forked, markers)
    elif kind == "poetry.lock" and _is_before_markers(document):
        entries, taken = from_plain(plain, tuple[_Entry, ...], file), installed_entries(plain, markers, file)
    else:
        entries = from_plain(plain, tuple[_Entry, ...], file)
        taken = [at for at, entry in enumerate(entries) if entry.holds(markers)]
        plain_names = {entries[at].name for at in taken}
        taken += [
            at
            for at, entry in enumerate(entries)
            if entry.name not in plain_names and entry.holds(markers, every_extra=True)
        ]
    by_name = defaultdict(list)
    for at in taken:
        by_name[entries[at].name].append(at)
    listed = Listed()
    for name, found in by_name.items():
        # The name is on the line after the table's header.
        place = Place(file=file, line=lines[found[0]] + 1 if found[0] < len(lines) else None)
        versions = sorted({entries[at].version or "" for at in found})
        listed.pin(name, versions[0] if len(versions) == 1 else None, place)
        if len(versions) == 1 and (origin := locked_file(name, plain[found[0]], target, python, file)):
            listed.origins[canonicalize_name(name)] = origin
        if len(versions) > 1:
            message = f"{name} is {' or '.join(versions)}, and the platform and Python do not decide which"
            tool = "poetry" if kind == "poetry.lock" else "uv"
            listed.findings.append(place.not_judged(message, f"Check what `{tool} export` prints."))
    listed.python = stated
    listed.roots = tuple(
        dict.fromkeys(
            f"{edge.name}[{','.join(edge.extra)}]".removesuffix("[]")
            + (f" ; {edge.marker}" if edge.marker else "")
            for entry in entries
            if isinstance(entry, _UvEntry) and {"editable", "virtual"} & entry.source.keys()
            for edge in entry.dependencies
        )
    )
    listed.local = {
        entry.name
        for entry in entries
        if not entry.version or (entry.source.keys() - {"registry"} and entry.source.get("type") != "legacy")
    }
    return kind, listed


def _is_before_markers(document: Mapping[str, Any]) -> bool:
    """Return whether a poetry.lock is in a format whose entries have no markers."""
    metadata = document["metadata"]
    return isinstance(metadata, dict) and metadata.get("lock-version", "1.0") in ("1.0", "1.1", "2.0")


def _poetrys_python(document: Mapping[str, Any]) -> str | None:
    metadata = document.get("metadata")
    stated = metadata.get("python-versions") if isinstance(metadata, dict) else None
    return specifier(stated) if isinstance(stated, str) else None


def request_of_lock(text: str, path: Path) -> Listed:
    """Turn another tool's lock into a request. Its versions are only preferred, since the target may need others."""
    _, locked = read_toml_lock(text, str(path), Target(), None, Dotted("3.12"))
    listed = Listed(python=locked.python)
    lines = (parse_requirement(line.requirement) for line in locked.requirements)
    pins = {canonicalize_name(line.name): exact_version(str(line.specifier)) for line in lines if line}
    listed.preferred = {
        name: pin.partition("+")[0] for name, pin in pins.items() if pin and name not in locked.local
    }
    # torch brings the libraries that suit its build.
    flat = [
        name for name in listed.preferred if not re.match(r"nvidia-(?!ml-py)|cuda-|(pytorch-)?triton", name)
    ]
    for line in locked.roots or flat:
        if requirement_name(line) in locked.local:
            listed.note(
                "workspace-left-out",
                f"left out {line}, which is not from an index",
                Place(file=str(path)),
                "Name it with --with.",
            )
        else:
            listed.add(line, Place(file=str(path)))
    return listed


def _reached(entries: tuple[_UvEntry, ...], markers: Mapping[str, str]) -> list[int]:
    """Return the positions of the entries that `uv sync` installs on the platform, and of those that its extras add."""
    places = defaultdict(list)
    for at, entry in enumerate(entries):
        places[entry.name].append(at)

    def walk(edges: Iterable[_Edge]) -> set[int]:
        waiting, seen, found = list(edges), set(), set()
        while waiting:
            edge = waiting.pop()
            if edge in seen or not marker_holds(edge.marker, markers):
                continue
            seen.add(edge)
            for at in places.get(edge.name, ()):
                if edge.version in (None, entries[at].version):
                    found.add(at)
                    waiting += entries[at].dependencies
                    for extra in edge.extra:
                        waiting += entries[at].optional_dependencies.get(extra, ())
        return found

    roots = [entry for entry in entries if {"editable", "virtual"} & entry.source.keys()]
    if not roots:
        return list(range(len(entries)))
    plain = walk(edge for root in roots for edge in root.dependencies)
    extras = walk(edge for root in roots for edges in root.optional_dependencies.values() for edge in edges)
    names = {entries[at].name for at in plain}
    return sorted(plain | {at for at in extras if entries[at].name not in names})

"""Read pyproject.toml: the standard [project] table, and the sources that uv adds to it."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct, field
from packaging.utils import canonicalize_name

from envbuilder.core.errors import BadInput
from envbuilder.core.files import from_plain
from envbuilder.core.sources import only_binary
from envbuilder.core.versions import parse_requirement
from envbuilder.requirements.entry import MAX_BRACKETS, add_entry
from envbuilder.requirements.listed import Listed, Place, shown
from envbuilder.requirements.pip import include
from envbuilder.requirements.poetry import Poetry, Source, read_poetry
from envbuilder.requirements.toml import Toml
from envbuilder.requirements.uv_policy import uv_policy

EXPORT_MARK = "envbuilder export"


def exported_entries(text: str) -> set[str]:
    """Return the entries and keys that `envbuilder export` wrote into a pyproject.toml."""
    return {
        "".join(found)
        for found in re.findall(rf'^\s*(?:"(.*)",?|([\w.-]+) *=.*?) *# {EXPORT_MARK}\s*$', text, re.M)
    }


class _Table(Struct, frozen=True, rename="kebab"):
    """The base of the structs for pyproject.toml's tables. Unknown keys are ignored."""


class _Project(_Table, frozen=True):
    name: str = ""
    dependencies: tuple[str, ...] | None = None
    optional_dependencies: dict[str, Any] = field(default_factory=dict)
    requires_python: str | None = None
    dynamic: tuple[str, ...] = ()


class _Index(_Table, frozen=True):
    url: str
    name: str | None = None
    explicit: bool = False
    default: bool = False


class _Uv(_Table, frozen=True):
    sources: dict[str, Source | tuple[Source, ...]] = field(default_factory=dict)
    index: tuple[_Index, ...] = ()
    index_url: str | None = None
    extra_index_url: tuple[str, ...] = ()
    find_links: tuple[str, ...] = ()
    constraint_dependencies: tuple[str, ...] = ()
    override_dependencies: tuple[Any, ...] = ()

    def source_of(self, package: str) -> Source | None:
        """Return a package's uv source.

        Of several, for different platforms or extras, the one for plain Linux is taken.
        """
        by_name = {canonicalize_name(name): source for name, source in self.sources.items()}
        found = by_name.get(canonicalize_name(package), ())
        return next((one for one in (found if isinstance(found, tuple) else [found]) if one.on_linux), None)


class _Files(_Table, frozen=True):
    file: str | tuple[str, ...] = ()


class _Dynamic(_Table, frozen=True):
    dependencies: _Files = _Files()


class _Setuptools(_Table, frozen=True):
    dynamic: _Dynamic = _Dynamic()


class _Tools(_Table, frozen=True):
    uv: _Uv = field(default_factory=_Uv)
    poetry: Poetry | None = None
    setuptools: _Setuptools = _Setuptools()


class _Pyproject(_Table, frozen=True):
    project: _Project = field(default_factory=_Project)
    dependency_groups: dict[str, Any] = field(default_factory=dict)
    tool: _Tools = field(default_factory=_Tools)


def read_pyproject(listed: Listed, toml: Toml, optional: Sequence[str] = ()) -> None:
    """Read a pyproject.toml's dependencies into `listed`, with the extras and groups that `optional` names."""
    document = from_plain(toml.document, _Pyproject, toml.file)
    project, tools = document.project, document.tool
    files = tools.setuptools.dynamic.dependencies.file
    if project.dependencies is None and not files and not tools.poetry:
        dynamic = "dependencies" in project.dynamic
        why = "computes its dependencies when it is built" if dynamic else "lists no `dependencies`"
        raise BadInput(
            f"{toml.place('dynamic' if dynamic else 'project')}: the project {why}",
            "Give -r the requirements file that lists them.",
        )
    if project.requires_python is not None:
        if parse_requirement(f"python{project.requires_python}"):
            listed.python = project.requires_python
        else:
            listed.refuse(f"{shown(project.requires_python)} is not a range", toml.place("requires-python"))
    for text in project.dependencies or ():
        _add_from(listed, text, tools.uv, toml.place(text, "project"))
    for name in optional:
        for text in _optional(document, name, toml, ()):
            _add_from(listed, text, tools.uv, toml.place(text))
    for name in [files] if isinstance(files, str) else files:
        place = toml.place(name, "tool.setuptools")
        include(listed, place.folder / name, place)
    if tools.poetry:
        read_poetry(listed, tools.poetry, toml, constraints=project.dependencies is not None)
    _read_uv(listed, tools.uv, toml)
    policy = uv_policy(toml.document.get("tool", {}).get("uv", {}), toml.file)
    listed.only_binary = only_binary([*listed.only_binary, *policy.wheels_only])
    listed.exclude_newer = policy.date
    listed.findings += policy.left_out(toml.file)
    groups = [
        *project.optional_dependencies,
        *document.dependency_groups,
        *(tools.poetry.group if tools.poetry else ()),
    ]
    if groups := [name for name in groups if canonicalize_name(name) not in map(canonicalize_name, optional)]:
        message = f"left out the optional groups: {', '.join(groups)}"
        remedy = "Include one with --extra or --group, or add single packages with --with."
        listed.note("optional-left-out", message, toml.place(groups[0]), remedy)


def _optional(document: _Pyproject, name: str, toml: Toml, chain: tuple[str, ...]) -> Iterator[str]:
    """Yield the requirements of an extra or a group, following its references to other extras and groups (PEP 735)."""
    tables = {**document.dependency_groups, **document.project.optional_dependencies}
    tables = {canonicalize_name(key): entries for key, entries in tables.items()}
    if (key := canonicalize_name(name)) not in tables:
        raise BadInput(
            f"{toml.file} has no extra or group {shown(name)}", f"It has: {', '.join(tables) or 'none'}."
        )
    entries = (
        from_plain(tables[key], list[str | dict[str, str]], toml.file)
        if key not in chain and len(chain) < 8
        else []
    )
    for entry in entries:
        own = (
            parse_requirement(entry) if isinstance(entry, str) and entry.count("(") <= MAX_BRACKETS else None
        )
        if isinstance(entry, dict) or (
            own and canonicalize_name(own.name) == canonicalize_name(document.project.name)
        ):
            for inner in sorted(own.extras) if own else entry.values():  # type: ignore[union-attr]
                yield from _optional(document, inner, toml, (*chain, key))
        else:
            yield entry


def _add_from(listed: Listed, text: str, uv: _Uv, place: Place) -> None:
    requirement = parse_requirement(text) if text.count("(") <= MAX_BRACKETS else None
    if not (requirement and (source := uv.source_of(requirement.name))):
        return add_entry(listed, text, place)
    if source.location:
        extras = f"[{','.join(sorted(requirement.extras))}]" if requirement.extras else ""
        marker = f" ; {requirement.marker}" if requirement.marker else ""
        text = f"{requirement.name}{extras} @ {source.location}{marker}"
    elif source.workspace:
        return listed.note("workspace-left-out", f"left out {shown(text)}, a member of the workspace", place)
    for index in uv.index:
        if source.index and index.name == source.index:
            listed.add_index(index.url, binding=True)
            listed.routed += (canonicalize_name(requirement.name),) if index.explicit else ()
    return add_entry(listed, text, place, editable=source.editable)


def _read_uv(listed: Listed, uv: _Uv, toml: Toml) -> None:
    for index in uv.index:
        if not index.explicit:
            # uv takes a package from the first index that has it.
            listed.add_index(index.url, main=index.default, binding=not listed.variant)
    if uv.index_url:
        listed.add_index(uv.index_url, main=True)
    for url in uv.extra_index_url:
        listed.add_index(url, binding=not listed.variant)
    for url in uv.find_links:
        listed.add_links(url, toml.place(url))
    # Skip the constraints that `envbuilder export` wrote, or the last lock's versions would limit the next lock.
    exported = set() if listed.lenient else exported_entries(toml.text)
    for text in uv.constraint_dependencies:
        if text not in exported:
            add_entry(listed, text, toml.place(text, "tool.uv"), constraint=True)
    if uv.override_dependencies:
        place = toml.place("override-dependencies")
        listed.note("option-ignored", "override-dependencies was left out", place)

"""Parse one requirement in any form that pip accepts: PEP 508, a URL or a path."""

import os
import re
from pathlib import Path
from urllib.parse import parse_qsl, unquote

from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from envbuilder.core.versions import parse_requirement
from envbuilder.requirements.listed import Listed, Place, shown

MAX_LENGTH = 4096
MAX_BRACKETS = 32  # packaging's marker parser recurses on each

_URL = re.compile(r"[a-z][a-z0-9+]+://|file:", re.IGNORECASE)
_NAMED = re.compile(r"(?P<name>[A-Za-z0-9][\w.-]*\s*(\[[^\]]*\])?)\s*@\s*(?P<where>\S.*)")
_ARCHIVES = (".whl", ".tar.gz", ".tgz", ".zip", ".tar.bz2")
# What `pip freeze` prints for a package that conda installed: the folder that it was built in.
_CONDA_BUILD = re.compile(
    r"/(croot|conda-bld|feedstock_root|bld|ci|ci_\w+|tmp/build|b/abs_\w+)/|/work(/dist/|\Z)"
)


def add_entry(listed: Listed, text: str, place: Place, **flags: bool) -> None:
    """Parse one requirement and add it to `listed`. The `flags` are `constraint` and `editable`."""
    text = text.strip()
    if len(text) > MAX_LENGTH or text.count("(") > MAX_BRACKETS:
        limits = f"{MAX_LENGTH} characters and {MAX_BRACKETS} brackets"
        return listed.refuse(f"{shown(text)} is over the limits of {limits}", place)
    named = _NAMED.fullmatch(text)
    if named and _is_location(named["where"]):
        requirement = _located(listed, named["name"].strip(), named["where"], place)
    elif flags.get("editable") or _is_location(text):
        requirement = _located(listed, None, text, place)
    elif (parsed := parse_requirement(text)) and not parsed.url:
        requirement = text
    else:
        hint = "Write == for a version." if re.search(r"[\w\]] ?= ?\d", text) else "Write it in pip's syntax."
        return listed.refuse(f"{shown(text)} is not a requirement", place, f"{hint} Example: torch==2.1.2")
    if requirement:
        listed.add(requirement, place, **flags)
    return None


def _is_location(text: str) -> bool:
    head = re.split(r"[;\[]", text)[0].strip()
    return bool(
        _URL.match(text)
        or re.match(r"\.\.?([/\\\[;\s]|\Z)|[/~]|\$\{|[A-Za-z]:[/\\]|[\w.-]+[/\\]", text)
        or (head.lower().endswith(_ARCHIVES) and " " not in head)
    )


def _located(listed: Listed, name: str | None, where: str, place: Place) -> str | None:
    # A URL may hold a semicolon, so there the one before a marker needs a space beside it.
    where, *marker = re.split(r"\s;|;\s" if _URL.match(where) else ";", where, maxsplit=1)
    where, _, fragment = where.strip().partition("#")
    keys = dict(parse_qsl(fragment))
    name = name or re.sub(r"(==|-(?=\d+\.)).*", "", keys.pop("egg", "")) or wheel_at(where)[0]
    keys.pop("egg", None)
    extras = ""
    # An unset ${VARIABLE} may be a placeholder for a whole URL.
    if not (_URL.match(where) or (name and where.startswith("${"))) or where.startswith("file:"):
        where, bracket, extras = where.partition("[")
        extras = bracket + extras
        path = _local_path(where, place)
        if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises on a name that is too long)
            if name and _CONDA_BUILD.search(where):
                message = f"{name} points to the folder that conda built it in, so its version is not known"
                remedy = "`pip list --format=freeze` prints the version."
                listed.note("conda-build-path", message, place, remedy)
                return name if parse_requirement(name) else None
            if not listed.lenient:
                listed.refuse(f"{shown(str(path))} does not exist", place, "Check the path.")
        where = path.as_uri() if name else str(path)
    rest = "&".join(f"{key}={value}" for key, value in keys.items())
    where += f"#{rest}" if rest else ""
    condition = f" ; {marker[0].strip()}" if marker else ""
    if not parse_requirement(f"{name or 'unnamed'}{extras}{condition}") or (
        name and not parse_requirement(f"{name} @ {where}")
    ):
        listed.refuse(f"the name, extras, URL or marker of {shown(where)} is not valid", place)
        return None
    return f"{name}{extras} @ {where}{condition}" if name else f"{where}{extras}{condition}"


def wheel_at(where: str) -> tuple[str | None, str | None]:
    """Return the name and version of the wheel that a URL or path points to, or two Nones if it is no wheel."""
    file = re.split(r"[/\\]", unquote(re.split(r"[?#]", where)[0]))[-1]
    try:
        return file.partition("-")[0], str(parse_wheel_filename(file)[1])
    except InvalidWheelFilename:
        return None, None


def _local_path(where: str, place: Place) -> Path:
    """Resolve a requirement's path: relative to its file's folder, or failing that to the current folder, as in pip."""
    if where.startswith("file:"):
        where = re.sub(r"^/(?=[A-Za-z]:)", "", unquote(re.sub(r"^file:(//(localhost)?)?", "", where)))
    given = os.path.expanduser(where.replace("\0", ""))  # noqa: PTH111 (Path's raises on an unknown user)
    tried = [os.path.abspath(folder / given) for folder in (place.folder, Path())]  # noqa: PTH100
    return Path(next(filter(os.path.exists, tried), tried[0]))

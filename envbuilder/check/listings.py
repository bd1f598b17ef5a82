"""Read the output of `pip list` and `conda list`, as tables or as JSON."""

import json
import re
from typing import Any

from msgspec.structs import replace

from envbuilder.check.contents import Contents
from envbuilder.core.errors import BadInput
from envbuilder.requirements.conda import conda_listed, conda_spec
from envbuilder.requirements.listed import CondaSpec, Listed, Place

HEADER = re.compile(r"[#\s]*(package|name)[\s,;]+version\b([\s,;]+(?P<conda>build))?", re.IGNORECASE)
_ROW = re.compile(r"\s*(?P<name>\w[\w.+-]*)[\s,;]+(?P<version>\d[\w.+!]*)([\s,;]+(?P<rest>[^#]*))?\Z")
# `conda list --export`, and `--explicit`.
_EXPORTED = re.compile(r"(?P<name>\w[\w.+-]*)=(?P<version>[\w.+!]+)=(?P<rest>[\w.+]+)\s*\Z")
_ADDRESS = re.compile(
    r"\S*/(?P<channel>[^/\s]+)/[^/\s]+/(?P<name>[\w.+-]+)-(?P<version>[^-/\s]+)-(?P<rest>[^-/\s]+)\.(conda|tar\.bz2)"
)
_MAX_ROW = 1000


class Rows:
    """Collects the rows of a package listing, and separates pip's packages from conda's."""

    def __init__(self) -> None:
        self.pip = Listed(lenient=True)
        self.conda: list[CondaSpec] = []

    def add(self, name: str, number: str, place: Place, build: str = "", channel: str = "") -> None:
        if not build or build.startswith("pypi") or channel == "<pip>" or build in ("<pip>", "dev_0"):
            self.pip.pin(name, number, place)
        elif spec := conda_spec(f"{name}={number}={build}", place):
            # `conda list` leaves the default channel's name out.
            self.conda.append(replace(spec, channel=channel.rstrip("/").rpartition("/")[2] or None))

    def add_row(self, row: re.Match[str], place: Place, *, of_pip: bool = False) -> None:
        build, channel, *_ = [*re.split(r"[\s,;]+", (row["rest"] or "").strip()), ""]
        # pip's third column is a folder.
        build = "" if of_pip or re.search(r"[/\\]", build) else build
        self.add(row["name"], row["version"], place, build, row.groupdict().get("channel") or channel)

    def contents(self) -> Contents:
        conda, kind = conda_listed(self.conda), "conda list" if self.conda else "pip list"
        return Contents(kind=kind, steps=(conda, self.pip), nature="record", python=conda.python)


def row_of(line: str) -> re.Match[str] | None:
    line = line[:_MAX_ROW]
    return _ROW.match(line) or _EXPORTED.match(line) or _ADDRESS.match(line)


def read_json(text: str, file: str) -> Contents:
    """Read the output of `pip list --format json` or `conda list --json`."""
    try:
        entries: Any = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{file}: not valid JSON: {error}", "Save the list of packages again.") from None
    # Finding line numbers is slow in a longer text, and no real environment has a listing that large.
    names = re.finditer(r'"name":\s*"([^"]*)"', text[:1_000_000])
    lines = {name[1]: text.count("\n", 0, name.start()) + 1 for name in names}
    found = Rows()
    for entry in entries if isinstance(entries, list) else ():
        if isinstance(entry, dict) and _ROW.match(f"{entry.get('name')} {entry.get('version')}"[:_MAX_ROW]):
            name, number, build, channel = (
                str(entry.get(key) or "") for key in ("name", "version", "build_string", "channel")
            )
            found.add(name, number, Place(file=file, line=lines.get(name, 1)), build, channel)
    return found.contents()

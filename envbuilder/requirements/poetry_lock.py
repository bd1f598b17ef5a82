"""Find which entries of an old poetry.lock one platform installs.

Before format 2.1, an entry has no marker of its own. The markers are on the dependencies that lead to it.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct, field
from packaging.utils import canonicalize_name

from envbuilder.core.files import from_plain, parse_toml, read_text
from envbuilder.core.platforms import marker_holds
from envbuilder.core.versions import allows
from envbuilder.requirements.poetry import Dependency, Poetry, marker_of, specifier

_Table = dict[str, str | Dependency | tuple[Dependency, ...]]


class _Entry(Struct, frozen=True):
    name: str
    version: str | None = None
    dependencies: _Table = field(default_factory=dict)


class _Tools(Struct, frozen=True):
    poetry: Poetry = Poetry()


def with_every_extra(marker: str) -> str:
    """Return the marker with each test of an extra replaced by one that holds."""
    return re.sub(r"""extra *== *["'][\w.-]*["']""", "os_name != ''", marker)


def installed_entries(plain: Sequence[Any], environment: Mapping[str, str], file: str) -> list[int]:
    """Return the positions of the lock's entries that are installed in the marker environment.

    An entry is left out if only other platforms ask for it. An entry that nothing asks for is the project's own
    dependency, and stays.
    """
    entries = from_plain(plain, tuple[_Entry, ...], file)
    own = list(_dependencies(_declared(Path(file).with_name("pyproject.toml"))))
    asked = {name for entry in entries for name, _ in _dependencies(entry.dependencies)} | dict(own).keys()
    taken = list(range(len(entries)))
    while True:
        ranges = defaultdict(list)
        for name, dependency in [
            *own,
            *(pair for at in taken for pair in _dependencies(entries[at].dependencies)),
        ]:
            if marker_holds(with_every_extra(marker_of(dependency) or ""), environment):
                ranges[name].append(dependency.version)
        by_name = defaultdict(list)
        for at in taken:
            if (name := canonicalize_name(entries[at].name)) in ranges or name not in asked:
                by_name[name].append(at)
        kept = []
        for name, found in by_name.items():
            fitting = [at for at in found if all(_allows(text, entries[at].version) for text in ranges[name])]
            kept += fitting or found
        if len(kept) == len(taken):
            return taken
        taken = sorted(kept)


def _declared(pyproject: Path) -> _Table:
    if not pyproject.is_file():
        return {}
    tools = parse_toml(read_text(pyproject), str(pyproject)).get("tool", {})
    return from_plain(tools, _Tools, str(pyproject)).poetry.dependencies


def _dependencies(table: _Table) -> Iterator[tuple[str, Dependency]]:
    for name, stated in table.items():
        for option in stated if isinstance(stated, tuple) else [stated]:
            yield canonicalize_name(name), Dependency(version=option) if isinstance(option, str) else option


def _allows(text: str, number: str | None) -> bool:
    return not number or any(allows(specifier(part) or "", number) for part in text.split("||"))

"""The packages of an environment, read from its folders. Its interpreter is not started."""

import csv
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from email.parser import HeaderParser
from functools import cached_property
from pathlib import Path
from typing import IO

from envbuilder.wheels.distribution import MAX_FILES, Absent, Distribution, Unreadable, reading


class InstalledDistribution(Distribution):
    """A package that is installed in a folder. It has no cache key, since people edit installed files."""

    def __init__(self, name: str, version: str, info: Path) -> None:
        super().__init__(name, version)
        self.folder, self._info = info.parent, info

    def files(self) -> Mapping[str, int]:
        return self._sizes

    @contextmanager
    def open(self, path: str) -> Iterator[IO[bytes]]:
        with reading(path), (self.folder / path).open("rb") as stream:
            yield stream

    @cached_property
    def _sizes(self) -> dict[str, int]:
        with reading(self._info.name):
            paths = list(self._paths())
        if len(paths) > MAX_FILES:
            raise Unreadable(f"it lists more than {MAX_FILES} files")
        if any(path.startswith(("__editable__", "_editable_impl_")) for path in paths) or self._editable():
            raise Unreadable("it is an editable install")
        sizes = {}
        for path in paths:
            if not path.startswith(("..", "/")) and not path.endswith(".pyc"):
                with suppress(OSError, ValueError):
                    sizes[path] = os.stat(f"{self.folder}/{path}").st_size  # noqa: PTH116 (many thousands)
        return sizes

    def _editable(self) -> bool:
        with suppress(OSError):
            return b'"editable":true' in (self._info / "direct_url.json").read_bytes().replace(b" ", b"")
        return False

    def _paths(self) -> Iterator[str]:
        if (record := self._info / "RECORD").is_file():
            lines = record.read_text("utf-8", "replace").splitlines()
            try:
                yield from (row[0] for row in csv.reader(lines) if row)
            except csv.Error as error:
                raise ValueError(error) from None
            return
        # conda and Debian often keep no RECORD.
        if not (tops := self._info / "top_level.txt").is_file():
            raise Unreadable("its installer kept no list of its files")
        for top in (*tops.read_text("utf-8", "replace").split(), self._info.name):
            found = (*self.folder.glob(f"{top}.*"), *(self.folder / top).rglob("*"))
            yield from (path.relative_to(self.folder).as_posix() for path in found if path.is_file())


def installed_in(folders: Iterable[Path]) -> list[Distribution]:
    """List the packages in `folders`, which is an environment's `sys.path`. Only the first copy of a package is listed."""
    found: dict[str, Distribution] = {}
    for folder in folders:
        for info in sorted((*folder.glob("*.dist-info"), *folder.glob("*.egg-info"))):
            distribution = _installed(info)
            found.setdefault(distribution.name, distribution)
    return list(found.values())


def _installed(info: Path) -> Distribution:
    for path in (info / "METADATA", info / "PKG-INFO", info):
        with suppress(OSError), path.open(encoding="utf-8", errors="replace") as stream:
            headers = HeaderParser().parsestr(stream.read(4096))
            if headers["Name"] and headers["Version"]:
                return InstalledDistribution(headers["Name"], headers["Version"], info)
    name, _, version = info.stem.partition("-")
    return Absent(name, version, "its metadata is missing")

"""Tell uv what the source releases of torch's extensions require. uv cannot find out, since their builds need torch."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from envbuilder.core.lock import Package
from envbuilder.matrix.store import Matrix
from envbuilder.wheels.distribution import Unreadable
from envbuilder.wheels.index import Index


class SdistRequirements:
    """The requirements of source releases, as uv's `dependency-metadata`: first guessed from the matrix, then read."""

    def __init__(self, matrix: Matrix, index: Index) -> None:
        self._guesses = {row.package: list(row.requires) for row in matrix.needs if row.requires}
        self._index = index
        self._read: set[tuple[str, str]] = set()
        self.entries: list[dict[str, Any]] = [
            {"name": name, "requires-dist": lines} for name, lines in self._guesses.items()
        ]

    def learn(self, packages: Iterable[Package], lock_folder: Path) -> bool:
        """Read the real requirements of releases that were resolved on a guess.

        Return True if uv must resolve again.
        """
        before = len(self.entries)
        for package in packages:
            name, number = package.name, package.version
            if name in self._guesses and number and package.file and (name, number) not in self._read:
                self._read.add((name, number))
                with suppress(Unreadable):  # keep the guess; the proof reports the file as unread
                    release = self._index.locked(package, lock_folder)
                    lines = release.requirements()
                    if lines and sorted(lines) != sorted(self._guesses[name]):
                        extras = [str(each) for each in release.metadata().get_all("Provides-Extra", [])]
                        self.entries.append(
                            {
                                "name": name,
                                "version": number,
                                "requires-dist": lines,
                                "provides-extra": extras,
                            }
                        )
        return len(self.entries) > before

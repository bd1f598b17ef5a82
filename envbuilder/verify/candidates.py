"""Other releases of a set's packages, fetched ahead of a search that reads one after another."""

from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import Executor, Future

from envbuilder.verify.package import Package
from envbuilder.wheels.index import Index

_KEPT = 2  # the lesser faults of two packages are tried on the same two releases first
_MANY_FILES = 5000


class Candidates:
    def __init__(self, index: Index, pool: Executor, current: Iterable[Package]) -> None:
        self.index, self._pool = index, pool
        self._vast = {
            package.name
            for package in current
            if package.modules and len(package.distribution.files()) > _MANY_FILES
        }
        self._first: dict[tuple[str, str], Future[Package]] = {}
        self._ahead: dict[tuple[str, str], Future[Package]] = {}
        self._last: dict[tuple[str, str], Package] = {}
        # The next release will most likely need the same files.
        self._needed: dict[str, frozenset[str]] = defaultdict(frozenset)

    def expect(self, name: str, number: str) -> None:
        """A search that is yet to come will start with it."""
        if (name, number) not in self._first and self._is_cheap(name, number):
            self._first[name, number] = self._pool.submit(self._fetched, name, number)

    def take(self, name: str, number: str, upcoming: Iterable[str]) -> Package:
        """One of `upcoming` will be asked for next."""
        if (name, number) in self._last:
            return self._last[name, number]
        fetching = self._first.pop((name, number), None) or self._ahead.pop((name, number), None)
        self._ahead = {
            (name, other): self._ahead.get((name, other)) or self._pool.submit(self._fetched, name, other)
            for other in upcoming
            if other != number and (name, other) not in self._first and self._is_cheap(name, other)
        }
        if fetching is None:
            return self._fetched(name, number)
        candidate = fetching.result()
        candidate.prefetch_files(self._needed[name])  # more may be known by now
        return candidate

    def _is_cheap(self, name: str, number: str) -> bool:
        """A guess is not worth a whole download, or a listing as long as torch's."""
        index = self.index
        return name not in self._vast and index.client.has_ranges and index.release(name, number).built

    def learn(self, candidate: Package) -> None:
        self._needed[candidate.name] |= frozenset(candidate.files_read)
        self._last[candidate.name, candidate.version] = candidate
        self._last = dict(list(self._last.items())[-_KEPT:])

    def _fetched(self, name: str, number: str) -> Package:
        candidate = Package(self.index.release(name, number))
        candidate.prefetch_files(self._needed[name])
        return candidate

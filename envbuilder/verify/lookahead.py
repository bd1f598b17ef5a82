"""Which of a package's files to fetch before they are read: a request costs more than a small file does."""

import re
import threading
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress

from envbuilder.wheels.distribution import Distribution, Unreadable

# In bytes of source.
LARGE_PACKAGE, LARGE_FOLDER = 12_000_000, 2_500_000
REQUEST_BYTES = 1_000_000  # as much as is worth fetching to save one request
_DEPTH = 3  # of the folders that are fetched whole
TESTS = re.compile(r"/(tests|testing/_internal)/")  # over half of pandas and of numpy


class Lookahead:
    """A reader waits for what another thread is fetching, so that nothing is fetched twice."""

    def __init__(self, distribution: Distribution) -> None:
        self._distribution = distribution
        self._lock = threading.RLock()
        self._fetched: set[str] = set()
        self._sources: dict[str, int] | None = None
        self._misses: Counter[str] = Counter()

    def fetch(self, paths: Iterable[str]) -> None:
        with self._lock, suppress(Unreadable):
            new = (self._distribution.files().keys() & paths) - self._fetched
            self._fetched |= new  # even if it fails: reading them will say why
            self._distribution.prefetch(new)

    def fetch_likely(self) -> None:
        """Most large folders of a large package go unused, as torch's compiler does, so they wait until they are read."""
        with self._lock:
            waiting, sizes = self._waiting(), Counter[str]()
            for path, size in waiting.items():
                sizes[_folder_of(path)] += size
            large = {folder for folder, size in sizes.items() if "/" in folder and size > LARGE_FOLDER}
            unlikely = large if sizes.total() > LARGE_PACKAGE else ()
            self.fetch(path for path in waiting if _folder_of(path) not in unlikely)

    def fetch_if_small(self) -> None:
        with self._lock:
            self._fetch_within("", REQUEST_BYTES)

    def before_reading(self, *paths: str) -> None:
        """The rest of a folder is fetched once the requests for its single files would have cost as much."""
        with self._lock:
            missed = Counter(
                folder
                for path in paths
                if path not in self._fetched and not TESTS.search(path)
                for folder in [path[: slash.end()] for slash in re.finditer("/", path)][:_DEPTH]
            )
            self._misses += missed
            for folder in missed:
                self._fetch_within(folder, self._misses[folder] * REQUEST_BYTES)

    def _fetch_within(self, folder: str, limit: int) -> None:
        waiting = self._waiting(folder)
        if sum(waiting.values()) <= limit:
            self.fetch(waiting)

    def _waiting(self, folder: str = "") -> dict[str, int]:
        """Each one's size."""
        if self._sources is None:
            self._sources = {}
            with suppress(Unreadable):
                self._sources = {
                    path: size
                    for path, size in self._distribution.files().items()
                    if path.endswith((".py", ".pyi")) and not TESTS.search(path)
                }
        return {
            path: size
            for path, size in self._sources.items()
            if path.startswith(folder) and path not in self._fetched
        }


def _folder_of(path: str) -> str:
    """Just below the top one."""
    return "/".join(path.split("/")[:-1][:2])

"""Which of a package's files to fetch before they are read: a request costs more than a small file does."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress

from envbuilder.wheels.distribution import Distribution, Unreadable

LARGE_PACKAGE, LARGE_FOLDER = 12_000_000, 2_500_000  # bytes of source
MISSES = 32  # after which a large folder is fetched whole


class Lookahead:
    """Most large folders of a large package go unused, as torch's compiler does, so they wait until they are read."""

    def __init__(self, distribution: Distribution) -> None:
        self._distribution = distribution
        self._fetched: set[str] = set()
        self._waiting: dict[str, list[str]] = {}
        self._misses: Counter[str] = Counter()

    def fetch(self, paths: Iterable[str]) -> None:
        with suppress(Unreadable):
            new = (self._distribution.files().keys() & paths) - self._fetched
            self._distribution.prefetch(new)
            self._fetched |= new

    def fetch_likely(self, program: Collection[str]) -> None:
        sizes = self._distribution.files() if program else {}
        folders = defaultdict(list)
        for path in program if sum(sizes[path] for path in program) > LARGE_PACKAGE else ():
            folders[_folder_of(path)].append(path)
        self._waiting = {
            folder: paths
            for folder, paths in folders.items()
            if "/" in folder and sum(sizes[path] for path in paths) > LARGE_FOLDER
        }
        self.fetch(set(program).difference(*self._waiting.values()))

    def before_reading(self, path: str) -> None:
        if path not in self._fetched and (folder := _folder_of(path)) in self._waiting:
            self._misses[folder] += 1
            if self._misses[folder] == MISSES:
                self.fetch(self._waiting[folder])


def _folder_of(path: str) -> str:
    """Just below the top one."""
    return "/".join(path.split("/")[:-1][:2])

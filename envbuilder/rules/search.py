"""Search the matrix's releases for a set of versions that fit together, with no network.

Packages are chosen one at a time. Each gets the first release, in the caller's order of preference, that fits the
releases already chosen and leaves a release for every other package. If no release does, the package gets the least bad
one, so that `judge` can say what is wrong.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

from envbuilder.core.hardware import Os
from envbuilder.core.value import Dotted
from envbuilder.core.versions import allows, recent_patch
from envbuilder.core.wheels import Release
from envbuilder.matrix.store import Matrix
from envbuilder.rules.pairs import applicable, declared_needs, sides

FITS, DISCOURAGED, BROKEN = range(3)


class _Clashes:
    """Scores how badly two releases conflict. Scores are cached, since searches ask about the same few pairs."""

    def __init__(self, os: Os, matrix: Matrix, declared_only: bool) -> None:
        self.os = os
        self.pairs: dict[tuple[str, str], list[tuple[str, str, int]]] = defaultdict(list)
        for pair in () if declared_only else applicable(matrix, os):
            first, when, second, needs = sides(pair)
            self.pairs[first, second].append(
                (when, needs, BROKEN if pair.severity == "error" else DISCOURAGED)
            )
        self._known: dict[tuple[str, str, str, str], int] = {}

    def __call__(self, name: str, release: Release, other: str, with_release: Release) -> int:
        key = (name, release.version, other, with_release.version)
        if key not in self._known:
            self._known[key] = max(
                self._needs(name, release, other, with_release),
                self._needs(other, with_release, name, release),
            )
        return self._known[key]

    def _needs(self, first: str, has: Release, second: str, found: Release) -> int:
        declares = second == "python" or second in has.requires
        if declares and not allows(declared_needs(has, self.os).get(second, ""), found.version):
            return BROKEN
        broken = (
            cost
            for when, needs, cost in self.pairs.get((first, second), ())
            if allows(when, has.version) and not allows(needs, found.version)
        )
        return max(broken, default=FITS)


_clashes = lru_cache(4)(_Clashes)


class StackSearch:
    def __init__(
        self,
        taken: Mapping[str, Release],
        options: Mapping[str, Sequence[Release]],
        python: Dotted | None,
        os: Os,
        matrix: Matrix,
        *,
        optional: Sequence[str] = (),
        declared_only: bool = False,
    ) -> None:
        """Start a search from the releases already `taken`, with the `options` for each remaining package.

        `optional` packages do not limit the others. With `declared_only`, the matrix's known bad pairs are ignored.
        """
        self._clash = _clashes(os, matrix, declared_only)
        self._optional = optional
        interpreter = {"python": Release(version=recent_patch(python))} if python else {}
        self._taken = {**interpreter, **taken}
        self.options = {name: list(releases) for name, releases in options.items()}

    @property
    def taken(self) -> dict[str, Release]:
        return {name: release for name, release in self._taken.items() if name != "python"}

    def run(self) -> dict[str, Release]:
        """Choose a release of every remaining package, in the order of `options`, and return all the choices."""
        self.narrow()
        for name in list(self.options):
            self.take(name, self.best(name))
        return self.taken

    def narrow(self, tolerated: int = FITS) -> None:
        """Keep only the options that fit best with the releases chosen so far. A cost up to `tolerated` counts as a fit."""
        for name in self._taken:
            self._narrow_by(name, tolerated)

    def make_room_for(self, name: str) -> None:
        """Drop other packages' options that conflict with every option of this package, unless that leaves none."""
        for other, releases in self.options.items():
            if other != name:
                self.options[other] = [
                    release
                    for release in releases
                    if any(
                        self._clash(other, release, name, option) < BROKEN for option in self.options[name]
                    )
                ] or releases

    def take(self, name: str, release: Release, tolerated: int = FITS) -> None:
        self._taken[name] = release
        self.options.pop(name, None)
        self._narrow_by(name, tolerated)

    def best(
        self, name: str, order: Callable[[Release], Any] = lambda release: 0, tolerated: int = FITS
    ) -> Release:
        least: tuple[list[int], Release] | None = None
        for release in sorted(self.options[name], key=order):
            costs = sorted(self.costs(name, release), reverse=True)
            if all(cost <= tolerated for cost in costs):
                return release
            if least is None or costs < least[0]:
                least = costs, release
        assert least is not None, f"{name} has no options"
        return least[1]

    def costs(self, name: str, release: Release) -> Iterator[int]:
        """Yield, for each package not yet chosen, how badly its best option conflicts with this release."""
        for other, releases in self.options.items():
            if other != name and other not in self._optional:
                cost = BROKEN
                for option in releases:
                    if (cost := min(cost, self._clash(name, release, other, option))) == FITS:
                        break
                yield cost

    def fits(self, name: str, release: Release) -> bool:
        """Return whether a release fits with every release that has been chosen so far."""
        return not any(self._clash(name, release, other, taken) for other, taken in self._taken.items())

    def _narrow_by(self, taken: str, tolerated: int) -> None:
        for name, releases in self.options.items():
            costs = [
                max(tolerated, self._clash(name, release, taken, self._taken[taken])) for release in releases
            ]
            self.options[name] = cheapest(releases, costs)


def cheapest(releases: Sequence[Release], costs: Sequence[int]) -> list[Release]:
    least = min(costs, default=FITS)
    return [release for release, cost in zip(releases, costs, strict=True) if cost == least]

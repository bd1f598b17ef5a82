"""Choose a Python for which the wanted releases have wheels."""

from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from msgspec.structs import replace

from envbuilder.core.finding import Finding
from envbuilder.core.hardware import Target
from envbuilder.core.platforms import wheel_rank
from envbuilder.core.request import Request
from envbuilder.core.stack import Stack
from envbuilder.core.value import Dotted
from envbuilder.core.versions import allows, allows_python, pythons_in, version
from envbuilder.lock.behind import needs_of
from envbuilder.lock.dates import files_by_release, release_at, releases_of
from envbuilder.matrix.store import Matrix
from envbuilder.rules.demands import demands_of, follows_torch, name_of
from envbuilder.rules.relax import opened
from envbuilder.rules.select import OLDEST_PYTHON, select
from envbuilder.wheels.index import Index


@dataclass
class PythonChooser:
    request: Request
    target: Target
    matrix: Matrix
    index: Index

    def wanted(self, stack: Stack) -> dict[str, str]:
        """Return the old releases that the request's version ranges and date require, by package name.

        For an old transformers or datasets, the result also has the old releases that it depends on.
        """
        demands = demands_of(self.request, self.target, stack.python, self.matrix)
        anchors, date = self.request.anchors, self.request.as_of

        def held(name: str, spec: str) -> str | None:
            if name in anchors and allows(spec, anchors[name]):
                return anchors[name]
            if not (date or spec) or name in demands.foreign:
                return None
            number = release_at(self.index, name, spec, date)
            return number if date or number != release_at(self.index, name, "", None) else None

        def held_of(specs: Mapping[str, str]) -> dict[str, str]:
            names = [name for name in specs if not follows_torch(name, self.matrix)]
            with ThreadPoolExecutor(8) as pool:
                found = zip(names, pool.map(held, names, map(specs.get, names)), strict=True)
                return {name: number for name, number in found if number}

        wanted = held_of({name: demands.spec(name) for name in demands.packages})
        for name in wanted.keys() & {
            "transformers",
            "datasets",
        }:  # they bring tokenizers, numpy, pandas and pyarrow
            needs = needs_of(self.index.release(name, wanted[name]), self.index)
            wanted = held_of({other: spec for other, spec in needs.items() if other not in wanted}) | wanted
        return wanted

    def lacking(self, releases: Mapping[str, str], python: Dotted) -> list[str]:
        """Return the packages whose release has wheels, but none for this Python."""
        return [name for name, number in releases.items() if not self._serves(name, number, python)]

    def _serves(self, name: str, number: str, python: Dotted) -> bool:
        files = files_by_release(self.index, name).get(version(number), [])
        if files and not allows_python(files[0].requires_python or "", python):
            return False
        wheels = [link.filename for link in files if link.filename.endswith(".whl")]
        platform = replace(self.target, glibc=None)
        return not wheels or any(wheel_rank(file, platform, python) is not None for file in wheels)

    def with_pins_moved(self, request: Request, names: Collection[str], python: Dotted) -> Request:
        """Return the request without its version ranges on `names`, whose wanted releases do not support `python`.

        Each of these packages then prefers its first later release that supports `python`.
        """
        lines = [line for line in request.requirements if name_of(line) in names]
        request = opened(request, lines, self.matrix)
        anchors = request.anchors
        for name in anchors.keys() & set(names):
            later = releases_of(self.index, name, f">={anchors[name]}")
            anchors[name] = next(
                (number for number in later if self._serves(name, number, python)), anchors[name]
            )
        return replace(request, preferred=tuple(anchors.items()))

    def better(self, stack: Stack, releases: Mapping[str, str]) -> tuple[Stack, Request, Finding] | None:
        """Find the nearest Python for which more of `releases` have wheels than for the stack's own Python.

        Return the new stack and request with a note for the user, or None if no Python is better.
        """
        if self.request.python or not (lacking := self.lacking(releases, stack.python)):
            return None
        allowed = pythons_in(f">={OLDEST_PYTHON},{self.request.python_range or ''}")
        counts = {python: len(self.lacking(releases, python)) for python in allowed}
        for python in sorted(allowed, key=lambda each: (counts[each], abs(each.minor - stack.python.minor))):
            if counts[python] >= len(lacking):
                break
            request = replace(self.request, python_range=f"=={python}.*")
            if verdict := select(self.target, request, self.matrix):
                gained = [name for name in lacking if name not in self.lacking(releases, python)]
                names = ", ".join(f"{name} {releases[name]}" for name in gained[:3])
                more = f" and {len(gained) - 3} more" if len(gained) > 3 else ""
                message = f"took Python {python}, since there is no wheel of {names}{more} for Python {stack.python}"
                note = Finding(
                    code="python-steered", severity="note", message=message, packages=tuple(gained)
                )
                return verdict.stack, request, note
        return None

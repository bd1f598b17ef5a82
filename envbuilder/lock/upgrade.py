"""--upgrade-package: upgrade the named packages, and change other packages only where that is required."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from msgspec.structs import replace

from envbuilder.core.errors import BadInput, Refused
from envbuilder.core.lock import Lock
from envbuilder.core.request import Request, UserRequirement
from envbuilder.core.sources import Sources
from envbuilder.core.versions import allows, parse_requirement, requirement_name
from envbuilder.matrix.store import Matrix
from envbuilder.rules.demands import demands_of

T = TypeVar("T")


def upgrade_names(texts: Sequence[str], locks: Sequence[Lock]) -> list[str]:
    names = [requirement_name(text) or "" for text in texts]
    for text, name in zip(texts, names, strict=True):
        if not any(name in lock.pins for lock in locks):
            raise BadInput(
                f"--upgrade-package {text[:80]!r} names no package that is locked",
                "Give a locked package's name, or a range such as 'jinja2>=3.1.6'. For a new one, use `envbuilder add`.",
            )
    return names


def upgraded(
    texts: Sequence[str],
    request: Request,
    previous: Lock,
    sources: Sources,
    matrix: Matrix,
    lock: Callable[[Request, Lock], T],
) -> T:
    """Call `lock` with the named packages at their newest releases, or failing that at the newest that fit the rest."""
    ranges = {
        requirement_name(text) or "": str(line.specifier)
        for text in texts
        if (line := parse_requirement(text))
    }
    ranges = {name: spec for name, spec in ranges.items() if name in previous.pins}
    if not ranges:
        return lock(request, previous)
    loosened = replace(
        previous,
        packages=tuple(
            package for package in previous.packages if package.name not in ranges.keys() - {"torch"}
        ),
        proved=None,
    )
    *eager, last = dict.fromkeys(_floors(ranges, request, previous, sources, matrix))
    for floors in (*eager, last):
        lines = (
            UserRequirement(requirement=text, constraint=True, temporary=True, file="--upgrade-package")
            for text in floors
        )
        try:
            return lock(replace(request, requirements=(*request.requirements, *lines)), loosened)
        except Refused:
            if floors == last:
                raise
    raise AssertionError


def _floors(
    ranges: dict[str, str], request: Request, previous: Lock, sources: Sources, matrix: Matrix
) -> Iterator[tuple[str, ...]]:
    from envbuilder.lock.sources import complete
    from envbuilder.wheels.index import Index

    index = Index(complete(sources), previous.stack.python, previous.target)
    demands = demands_of(request, previous.target, previous.stack.python, matrix)
    newest, least = [], []
    for name, spec in ranges.items():
        pin = (previous.pins[name] or "0").partition("+")[0]
        allowed = [
            str(number)
            for number in index.final_releases(name)
            if allows(spec, str(number)) and allows(demands.spec(name), str(number))
            if not request.as_of or index.upload_time(name, number) <= request.as_of
        ]
        least.append(f"{name}{spec or f'>={pin}'}")
        # The newest torch may be for another driver: any later one that suits the target will do.
        newest.append(
            f"torch>{pin}" + (f",{spec}" if spec else "")
            if name == "torch"
            else f"{name}>={allowed[-1]}" + (f",{spec}" if spec else "")
            if allowed
            else least[-1]
        )
    yield tuple(newest)
    yield tuple(least)

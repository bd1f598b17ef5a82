"""Cached comparisons of package versions: selection makes the same few thousand many times over."""

from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import Version

from envbuilder.core.value import Dotted

if TYPE_CHECKING:
    from packaging.requirements import Requirement

version = cache(Version)
specifier = cache(SpecifierSet)


@cache
def allows(spec: str, candidate: str) -> bool:
    """Whether `candidate` is in the range. "" is any version."""
    return not spec or specifier(spec).contains(version(candidate), prereleases=True)


def recent_patch(python: Dotted | str) -> str:
    """What a Python such as 3.9 stands for, so that >=3.9.2 allows it."""
    return f"{python}.99" if str(python).count(".") == 1 else str(python)


def allows_python(spec: str, python: Dotted | str) -> bool:
    """Old releases have ranges that are not valid, and installers pass over those."""
    with suppress(InvalidSpecifier):
        return allows(spec, recent_patch(python))
    return True


def disjoint(*specs: str) -> bool:
    """Whether no version is in all of the ranges."""
    return specifier(",".join(specs)).is_unsatisfiable()


def exact_version(spec: str) -> str | None:
    """The one version that the range names, if it does."""
    pins = [clause.version for clause in specifier(spec) if clause.operator in ("==", "===")]
    return next((pin for pin in pins if "*" not in pin), None)


def pythons_in(spec: str) -> list[Dotted]:
    """The minor versions that a range admits. One that names a patch release admits its minor version."""
    minors = (f"3.{minor}" for minor in range(6, 17))
    return [
        Dotted(minor)
        for minor in minors
        if any(allows(spec, f"{minor}.{patch}") for patch in (99, *range(30)))
    ]


@cache
def parse_requirement(requirement: str) -> "Requirement | None":
    """None for a bare URL or path."""
    from packaging.requirements import InvalidRequirement, Requirement  # slow, and a built-in lock needs none

    try:
        return Requirement(requirement)
    except InvalidRequirement:
        return None


def requirement_name(requirement: str) -> str | None:
    """Normalized. None for a bare URL or path."""
    from packaging.utils import canonicalize_name

    parsed = parse_requirement(requirement)
    return canonicalize_name(parsed.name) if parsed else None

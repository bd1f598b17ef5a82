"""Compare package versions and ranges. Results are cached, since selection repeats the same comparisons."""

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
    """Return whether the version `candidate` is in the range `spec`. An empty range allows any version."""
    return not spec or specifier(spec).contains(version(candidate), prereleases=True)


def recent_patch(python: Dotted | str) -> str:
    """Turn a Python version such as 3.9 into 3.9.99, so that a range such as >=3.9.2 allows it."""
    return f"{python}.99" if str(python).count(".") == 1 else str(python)


def allows_python(spec: str, python: Dotted | str) -> bool:
    """Return whether a Requires-Python range allows `python`. An invalid range allows all, as in installers."""
    with suppress(InvalidSpecifier):
        return allows(spec, recent_patch(python))
    return True


def disjoint(*specs: str) -> bool:
    """Return whether no version satisfies all of the ranges at once."""
    return specifier(",".join(specs)).is_unsatisfiable()


def exact_version(spec: str) -> str | None:
    """Return the version that a range pins exactly, or None if it pins none."""
    pins = [clause.version for clause in specifier(spec) if clause.operator in ("==", "===")]
    return next((pin for pin in pins if "*" not in pin), None)


def pythons_in(spec: str) -> list[Dotted]:
    """List the minor versions of Python of which at least one patch release is in the range."""
    minors = (f"3.{minor}" for minor in range(6, 17))
    return [
        Dotted(minor)
        for minor in minors
        if any(allows(spec, f"{minor}.{patch}") for patch in (99, *range(30)))
    ]


@cache
def parse_requirement(requirement: str) -> "Requirement | None":
    """Parse a requirement, or return None if it is not one, such as a bare URL or path."""
    from packaging.requirements import InvalidRequirement, Requirement  # slow, and a built-in lock needs none

    try:
        return Requirement(requirement)
    except InvalidRequirement:
        return None


def requirement_name(requirement: str) -> str | None:
    """Return a requirement's normalized package name, or None for a bare URL or path."""
    from packaging.utils import canonicalize_name

    parsed = parse_requirement(requirement)
    return canonicalize_name(parsed.name) if parsed else None

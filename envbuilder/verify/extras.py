"""An extra that was asked for must exist, and the range that it gives holds whoever brought the package."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

from packaging.utils import canonicalize_name

from envbuilder.core.finding import Finding, Fix
from envbuilder.core.versions import allows, version
from envbuilder.matrix.store import Matrix
from envbuilder.verify.nearest import first_newer
from envbuilder.verify.package import Package
from envbuilder.verify.prove import Question
from envbuilder.wheels.distribution import Unreadable
from envbuilder.wheels.index import Index

_MOST_RELEASES = 40


def extra_findings(
    packages: Mapping[str, Package], question: Question, index: Index, matrix: Matrix
) -> Iterator[Finding]:
    for name, extras in question.extras.items():
        for extra in extras if name in packages and packages[name].modules else ():
            if canonicalize_name(extra) not in _extras(packages[name]):
                yield _missing(packages[name], extra, index)
    roots = [packages[name] for name in dict.fromkeys((*question.asked, *question.used)) if name in packages]
    for package in roots:
        # Elsewhere such ranges are mostly caution, but these follow an engine whose interface moves every month.
        for other in roots:
            engine = other.name in matrix.tracked and matrix.tracked[other.name].default_build_only
            if engine and not allows(spec := _range(package, other.name), other.version):
                yield _outside(package, other, spec, index)


def _extras(package: Package) -> set[str]:
    with suppress(Unreadable):
        stated = package.distribution.metadata().get_all("Provides-Extra", [])
        return {canonicalize_name(str(extra)) for extra in stated}
    return set()


def _range(package: Package, name: str) -> str:
    """What the extra of that name asks of its namesake."""
    lines = (
        line
        for line in package.requirements
        if canonicalize_name(line.name) == name and f'"{name}"' in str(line.marker)
    )
    return next((str(line.specifier) for line in lines), "")


def _missing(package: Package, extra: str, index: Index) -> Finding:
    first = first_newer(package, index, lambda other: canonicalize_name(extra) in _extras(other))
    known = ", ".join(sorted(_extras(package))) or "none"
    return Finding(
        code="missing-extra",
        severity="error",
        message=f"{package} has no extra {extra}, so nothing would be installed for it",
        remedy=f"Use {package.name}>={first}." if first else f"Its extras are: {known}.",
        needed=f"{package.name}[{extra}]",
        source=f"the metadata of {package}",
        packages=(package.name,),
        fixes=(Fix(require=(f"{package.name}>={first}",)),) if first else (),
    )


def _outside(package: Package, other: Package, spec: str, index: Index) -> Finding:
    releases = index.final_releases(package.name)[::-1][:_MOST_RELEASES]
    ranges = (
        (number, _range(Package(index.release(package.name, str(number))), other.name)) for number in releases
    )
    fitting = next((number for number, found in ranges if found and allows(found, other.version)), None)
    ways = [f"{other.name}{spec}"]
    if fitting:
        ways.append(f"{package.name}{'<=' if fitting < version(package.version) else '>='}{fitting}")
    return Finding(
        code="outside-extra",
        severity="error",
        message=f"{package} works with {other.name}{spec}, by its own extra, and not with {other.version}",
        remedy=f"Use {', or '.join(ways)}.",
        needed=f"{other.name}{spec}",
        found=str(other),
        source=f"the metadata of {package}",
        packages=(other.name, package.name),
        fixes=tuple(Fix(require=(way,)) for way in ways),
    )

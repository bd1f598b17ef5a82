"""Explain why a package is not at its newest release, and why an upgrade moved other packages too."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace
from packaging.utils import canonicalize_name

from envbuilder.core.finding import Finding
from envbuilder.core.hardware import Target
from envbuilder.core.lock import Cap
from envbuilder.core.platforms import marker_environment, marker_holds, tag_glibc, wheel_rank
from envbuilder.core.request import Request
from envbuilder.core.stack import Stack
from envbuilder.core.versions import allows, allows_python, parse_requirement, requirement_name, version
from envbuilder.lock.proof import asked_names
from envbuilder.matrix.store import Matrix
from envbuilder.rules.demands import demands_of, name_of
from envbuilder.wheels.distribution import Distribution, Unreadable
from envbuilder.wheels.index import Index

_FAR = 2  # minor versions that a package must be behind its newest release to get a note


def needs_of(distribution: Distribution, index: Index) -> dict[str, str]:
    markers = marker_environment(index.target.os, index.target.machine, index.python)
    with suppress(Unreadable):
        # Most lines are for extras alone, and parsing is slow.
        plain = (text for text in distribution.requirements() if "extra ==" not in text or " or " in text)
        lines = filter(None, map(parse_requirement, plain))
        return {
            canonicalize_name(line.name): str(line.specifier)
            for line in lines
            if marker_holds(str(line.marker) if line.marker else None, markers)
        }
    return {}


def held_back(
    stack: Stack,
    request: Request,
    target: Target,
    caps: Sequence[Cap],
    index: Index,
    matrix: Matrix,
    folder: Path,
) -> list[Finding]:
    """Return a note for each requested package that is older than its newest release, although the user set no limit."""
    demands, usual = demands_of(request, target, stack.python, matrix), matrix.profile("qlora").packages
    upgraded = [name_of(line) for line in request.requirements if line.temporary and line.constraint]
    names = [
        *asked_names(request),
        *(name for name in matrix.profile(request.profile).packages if name not in usual),
    ]
    capped = {requirement_name(cap.requirement) for cap in caps}
    direct = {package.name for package in stack.packages if package.url or package.path}

    def note(name: str) -> Finding | None:
        pin, newest = version(stack.pins[name]), index.all_releases(name)
        if not newest or len(
            {number.release[:2] for number in newest if number.release[:2] > pin.release[:2]}
        ) < _FAR - (name in upgraded):
            return None
        cause = _cause(name, str(newest[-1]), stack, target, index, folder)
        message = f"{name} is {pin}, and the newest is {newest[-1]}: {cause}"
        return Finding(code="held-back", severity="note", message=message, packages=(name,))

    names = [
        name for name in dict.fromkeys([*names, *filter(None, upgraded)])
        if name in stack.pins and name not in {*capped, *direct, "torch"}
        if all(limit.line and limit.line.temporary for limit in demands.limits.get(name, ()))
    ]  # fmt: skip
    with ThreadPoolExecutor(8) as pool:
        return list(filter(None, pool.map(note, [] if request.as_of else names)))


def _cause(name: str, newest: str, stack: Stack, target: Target, index: Index, folder: Path) -> str:
    files = index.files(name, newest)
    wheels = [link.filename for link in files if link.filename.endswith(".whl")]
    if not allows_python(files[0].requires_python or "", stack.python):
        return f"that needs Python {files[0].requires_python}, and the lock has {stack.python} (--python changes it)"
    if wheels and all(wheel_rank(file, index.target, stack.python) is None for file in wheels):
        any_glibc = replace(index.target, glibc=None)
        floors = [tag_glibc(file) for file in wheels if wheel_rank(file, any_glibc, stack.python) is not None]
        if floor := min(filter(None, floors), default=None):
            ours = "was assumed (give --glibc, or --container)" if target.glibc_assumed else "is the target's"
            return f"that needs glibc {floor}, and {index.target.glibc} {ours}"
        return f"that has no wheel for Python {stack.python} on {target.os} {target.machine}"
    needs = needs_of(index.release(name, newest), index)
    unmet = [
        other for other, spec in needs.items() if other in stack.pins and not allows(spec, stack.pins[other])
    ]
    if "torch" in unmet:
        return f"that needs torch{needs['torch']}, and {stack.build.label} is what ranks first for {target.label}"
    with ThreadPoolExecutor(8) as pool:
        limits = list(
            pool.map(
                lambda package: needs_of(index.locked(package, folder), index).get(name, ""), stack.packages
            )
        )
    for package, spec in zip(stack.packages, limits, strict=True):
        if not allows(spec, newest):
            return f"{package.name} {package.version} needs {name}{spec}"
    if unmet:
        return "that needs " + ", ".join(
            f"{other}{needs[other]} (not {stack.pins[other]})" for other in unmet[:3]
        )
    assumed = f", or with the glibc {target.glibc} that was assumed" if target.glibc_assumed else ""
    return (
        f"it was locked before, or the newest release's requirements do not fit this stack{assumed}; "
        f"`lock --upgrade-package {name}` tries it"
    )


def reasons_for_moves(
    stack: Stack, request: Request, before: Mapping[str, str], index: Index, folder: Path
) -> Iterator[Finding]:
    """Yield a note for each package that changed as a side effect of --upgrade-package, with the cause."""
    upgraded = {name_of(line) for line in request.requirements if line.temporary and line.constraint}
    moved = [
        package for package in stack.packages if upgraded and before.get(package.name) != package.version
    ]
    needs = {package.name: needs_of(index.locked(package, folder), index) for package in moved}
    for package in moved:
        name, old = package.name, before.get(package.name)
        for holder, specs in needs.items() if name not in upgraded else ():
            if name in specs and not (old and allows(specs[name], old)):
                message = (
                    f"{name} {'moves to' if old else 'comes in at'} {package.version}: "
                    f"{holder} {stack.pins.get(holder)} needs {name}{specs[name]}"
                )
                yield Finding(code="moved-with", severity="note", message=message, packages=(name, holder))
                break

"""Find the fewest of the user's pins that must change for some stack to fit the target."""

import re
from collections.abc import Collection

from msgspec.structs import replace

from envbuilder.core.hardware import Target
from envbuilder.core.request import Request, UserRequirement
from envbuilder.core.stack import Verdict
from envbuilder.core.versions import allows, exact_version, parse_requirement, version
from envbuilder.matrix.store import Matrix
from envbuilder.rules.demands import name_of
from envbuilder.rules.select import select


def relaxed(target: Target, request: Request, matrix: Matrix) -> tuple[Request, Verdict] | None:
    """Return the request without the version ranges that must change, and the verdict on its stack.

    Return None if no change to the user's pins gives a stack.
    """
    request = replace(request, relax=True)
    pinned = [line for line in request.requirements if _range(line) and not line.temporary]
    for base in dict.fromkeys((request, replace(request, python_range=None))):
        # The build that went with the old torch may not exist for the new one.
        for start in dict.fromkeys((base, replace(base, variant=None))):
            if verdict := select(target, opened(start, pinned, matrix), matrix):
                return _fewest(target, start, pinned, verdict, matrix)
    return None


def _fewest(
    target: Target, request: Request, pinned: list[UserRequirement], verdict: Verdict, matrix: Matrix
) -> tuple[Request, Verdict]:
    """Restore as many of the `pinned` requirements as possible, and return that request with its verdict.

    `verdict` is for the request with all of their ranges removed.
    """
    pins = verdict.stack.pins
    moving = [
        line
        for line in pinned
        if (name := name_of(line)) in pins and ("+" in _range(line) or not allows(_range(line), pins[name]))
    ]
    if not (found := select(target, opened(request, moving, matrix), matrix)):
        moving, found = pinned, verdict
    for line in [line for line in moving if name_of(line) in pins]:
        fewer = [other for other in moving if other != line]
        if also := select(target, opened(request, fewer, matrix), matrix):
            moving, found = fewer, also
    return opened(request, moving, matrix), found


def opened(request: Request, lines: Collection[UserRequirement], matrix: Matrix) -> Request:
    """Return the request with the version ranges removed from the requirements in `lines`.

    To keep the change small, each of these packages gets a preferred version: one that the removed range allowed.
    """
    anchors = {name_of(line) or "": anchor for line in lines if (anchor := _anchor(line, request, matrix))}
    requirements = (_without_range(line) if line in lines else line for line in request.requirements)
    return replace(
        request,
        requirements=tuple(requirements),
        preferred=tuple((dict(request.preferred) | anchors).items()),
    )


def _range(line: UserRequirement) -> str:
    parsed = parse_requirement(line.requirement)
    return str(parsed.specifier) if parsed else ""


def _anchor(line: UserRequirement, request: Request, matrix: Matrix) -> str | None:
    name, spec = name_of(line) or "", _range(line)
    if pin := exact_version(spec):
        return version(pin).public
    known = [*filter(None, [dict(request.preferred).get(name)]), *matrix.releases(name)]
    return next((number for number in known if allows(spec, number)), None)


def _without_range(line: UserRequirement) -> UserRequirement:
    return (
        replace(line, requirement=re.sub(r"\s*\(?[<>=!~][^;]*", " ", line.requirement, count=1).strip())
        if _range(line)
        else line
    )

"""Explain why no stack fits: the rules that the nearest one breaks, and the smallest changes that would work."""

from collections.abc import Iterator
from itertools import islice

from msgspec.structs import replace

from envbuilder.core.errors import Refused
from envbuilder.core.finding import Finding
from envbuilder.core.hardware import Target
from envbuilder.core.request import Request, UserRequirement
from envbuilder.core.stack import Stack, Verdict
from envbuilder.core.urls import without_credentials
from envbuilder.core.value import Dotted
from envbuilder.core.versions import exact_version, parse_requirement, version
from envbuilder.matrix.store import Matrix
from envbuilder.rules.demands import name_of
from envbuilder.rules.hardware import target_findings
from envbuilder.rules.select import ANY_STACK, Selector, select

_MOST_WAYS = 3
_FLAGS = {"stack": "--stack", "torch": "--torch", "variant": "--cuda", "python": "--python"}


def refusal(target: Target, request: Request, matrix: Matrix, *, advise_pins: bool = True) -> Refused:
    """Return the error that explains why no stack fits.

    With `advise_pins` off, its remedy suggests no change to the user's requirements, since the caller does that.
    """
    if faults := list(target_findings(target, matrix)):
        return Refused(f"no stack can run on {target.label}", code="no-stack", findings=faults)
    nearest = Selector(target, request, matrix).nearest()
    blockers = nearest.blockers if nearest else []
    message = f"no stack fits {target.label}"
    ways = list(islice(_ways_out(target, request, nearest if advise_pins else None, matrix), _MOST_WAYS))
    if apart := _apart(target, request, matrix):
        message = f"{' and '.join(apart)} have no build in common on driver {target.driver}"
        stacks = "; ".join(f"{gpu} gets {stack}" for gpu, stack in apart.items())
        ways.append(
            f"Make one lock for each GPU with --gpu, and choose GPUs with CUDA_VISIBLE_DEVICES: {stacks}."
        )
    elif blockers and all(finding.code == "conflict" for finding in blockers):
        message = "the required versions exclude each other"
    elif nearest and nearest.stack.name == ANY_STACK:
        message += ", with any torch"
    elif nearest and not any(
        finding.code == "not-requested" and finding.packages == ("torch",) for finding in blockers
    ):
        message += f"; the nearest is {nearest.stack.build.label}"
    else:
        message += f": no known build of torch for {target.os} {target.machine} matches the request"
    return Refused(
        message,
        "\n".join(ways) or "Run `envbuilder explain` with the same flags to see what rules out each stack.",
        code="no-stack",
        # Drop each rule's own remedy, which is written for someone who has not run `lock` yet.
        findings=[replace(finding, remedy="") for finding in blockers],
    )


def newer_drivers(target: Target, matrix: Matrix) -> list[Dotted]:
    """List one driver version from each branch that is newer than the target's."""
    rows = {row.branch: row for row in matrix.cuda_versions.values()}
    now = matrix.branch(target.driver) if target.driver else max(rows)
    return [row.shipped_driver(target.driver_os) for branch, row in sorted(rows.items()) if branch > now]


def _apart(target: Target, request: Request, matrix: Matrix) -> dict[str, str]:
    """Return a stack's name for each kind of GPU, if each kind has a stack by itself. Otherwise return nothing."""
    kinds = {gpu.architecture: gpu for gpu in target.gpus}.values()
    alone = {
        gpu.label: select(replace(target, gpus=(gpu,)), request, matrix) for gpu in kinds if len(kinds) > 1
    }
    return (
        {label: verdict.stack.name for label, verdict in alone.items() if verdict}
        if all(alone.values())
        else {}
    )


def _ways_out(target: Target, request: Request, nearest: Verdict | None, matrix: Matrix) -> Iterator[str]:
    blockers = nearest.blockers if nearest else []
    yield from _line_changes(target, request, blockers, matrix)
    for change, changed in _lesser_requests(request, matrix):
        if verdict := select(target, changed, matrix):
            yield f"{change}, which gives {_describe(verdict.stack)}."
    inside = replace(target, container=True, glibc=None)
    if target.glibc and not target.container and (verdict := select(inside, request, matrix)):
        yield f"Use an image, with --container or `envbuilder docker build`, which gives {verdict.stack.name}."
    # A newer driver helps only if it supports a new CUDA major version, except with --strict-driver or on Windows.
    floors = {row.floor(target.driver_os).major for row in matrix.cuda_versions.values()}
    for driver in newer_drivers(target, matrix):
        matters = request.strict_driver or matrix.branch(driver) in floors or target.driver_os == "windows"
        if matters and (verdict := select(replace(target, driver=driver), request, matrix)):
            yield f"Upgrade the driver to {driver.major} or newer, which gives {verdict.stack.name}."
            return


def _lesser_requests(request: Request, matrix: Matrix) -> Iterator[tuple[str, Request]]:
    given = [field for field in _FLAGS if getattr(request, field)]
    for field in given:
        yield f"Drop {_FLAGS[field]} {getattr(request, field)}", replace(request, **{field: None})
    if len(given) > 1:
        yield (
            f"Drop {' and '.join(_FLAGS[field] for field in given)}",
            replace(request, **dict.fromkeys(given)),
        )
    if request.python_range:
        yield f"Allow a Python outside {request.python_range}", replace(request, python_range=None)
    if request.strict_driver:
        yield "Drop --strict-driver", replace(request, strict_driver=False)
    if request.conda == "native":
        yield "Drop --conda native", replace(request, conda="pip")
    if request.profile not in ("lora", "code"):
        lighter = "lora" if request.profile == "qlora" else "qlora"
        yield f"Use --profile {lighter}", replace(request, profile=lighter)


def _line_changes(target: Target, request: Request, blockers: list[Finding], matrix: Matrix) -> Iterator[str]:
    """Yield changes to the user's pins that give a stack: to one line if that is enough, or else to several."""
    blamed = dict.fromkeys(name for finding in blockers for name in finding.packages)
    lines = [line for name in blamed for line in request.requirements if name_of(line) == name]
    fixed = False
    for asked in lines:
        if way := _changed([asked], target, request, matrix):
            fixed = True
            yield way
    if fixed or not lines:
        return
    tracked = [line for line in request.requirements if line in lines or name_of(line) in matrix.tracked]
    if _changed(tracked, target, request, matrix):
        # Restore each requirement that need not change.
        for asked in reversed(tracked.copy()):
            fewer = [line for line in tracked if line is not asked]
            if fewer and _changed(fewer, target, request, matrix):
                tracked = fewer
        yield _changed(tracked, target, request, matrix) or ""


def _changed(lines: list[UserRequirement], target: Target, request: Request, matrix: Matrix) -> str | None:
    others = tuple(line for line in request.requirements if line not in lines)
    loosened = tuple(replace(line, requirement=name_of(line) or "") for line in lines)
    verdict = select(target, replace(request, requirements=others + loosened), matrix)
    if verdict is None:
        if len(lines) == 1 and select(target, replace(request, requirements=others), matrix):
            return f"Drop {without_credentials(lines[0].requirement)} ({lines[0].origin})."
        return None
    pins = verdict.stack.pins
    if len(lines) == 1 and (
        near := _nearest_release(lines[0], verdict, target, replace(request, requirements=others), matrix)
    ):
        pins = {**pins, name_of(lines[0]) or "": near}
    changes = []
    for asked in lines:
        name = name_of(asked) or ""
        new = f"{name}=={pins[name]}" if name in pins else f"{name} with no version"
        changes.append(f"{without_credentials(asked.requirement)} ({asked.origin}) to {new}")
    return f"Change {', and '.join(changes)}."


def _nearest_release(
    asked: UserRequirement, loose: Verdict, target: Target, request: Request, matrix: Matrix
) -> str | None:
    """Bisect between the user's pin and a release that works, for the release nearest to the pin that works as well."""
    name, requirement = name_of(asked) or "", parse_requirement(asked.requirement)
    pin = exact_version(str(requirement.specifier)) if requirement else None
    if not pin or name not in loose.stack.pins:
        return None
    start, end = version(version(pin).public), version(loose.stack.pins[name])
    between = [
        number for number in matrix.releases(name) if min(start, end) <= version(number) <= max(start, end)
    ]
    between.sort(key=version, reverse=end < start)
    low, high = 0, len(between) - 1
    while low < high:
        middle = (low + high) // 2
        trial = (*request.requirements, replace(asked, requirement=f"{name}=={between[middle]}"))
        verdict = select(target, replace(request, requirements=trial), matrix)
        low, high = (
            (low, middle) if verdict and len(verdict.failures) <= len(loose.failures) else (middle + 1, high)
        )
    return between[high] if between else None


def _describe(stack: Stack) -> str:
    return stack.name + (" from the official torch index" if stack.build.index == "torch" else "")

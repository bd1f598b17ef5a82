"""Build the error for a request that cannot be locked, with a change to the user's requirements that was checked to work."""

import dataclasses
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from msgspec.structs import replace

from envbuilder.core.errors import Refused
from envbuilder.core.finding import Finding
from envbuilder.core.request import UserRequirement
from envbuilder.core.urls import without_credentials
from envbuilder.core.versions import allows, exact_version, parse_requirement, requirement_name
from envbuilder.lock.outcome import unworkable
from envbuilder.lock.repair import Attempt, Blocked, Search, Unsolved, without_range
from envbuilder.repair.loop import Loop
from envbuilder.rules.demands import applies, name_of

_MOST_TRIES = 6
_LONGEST_LINE = 400
RELAX = "--relax makes this change in the lock, and leaves your files as they are."

Changes = dict[UserRequirement, str | None]  # each line's new text, or None to drop it


def refusal_for(search: Search, failure: Refused | Unsolved | Blocked) -> Refused:
    if isinstance(failure, Unsolved):
        return _refusal_of_conflict(search, failure)
    return _refusal_of_errors(search, failure) if isinstance(failure, Blocked) else failure


def changes_for(search: Search, failure: Exception) -> Changes:
    """Return changes to the user's requirements with which the request resolves with no errors. Empty if none is found."""
    if isinstance(failure, Unsolved):
        named = [line for line in failure.resolution.lines if _mentions(failure.failure.message, line)]
        return next(_solutions(search, failure, named), {})
    if not isinstance(failure, Blocked) or not any(
        without_range(line) != line for line in search.request.requirements
    ):
        return {}
    search.progress("Your pinned versions do not work together: looking for the smallest change to them")
    repaired = Loop().repair(dataclasses.replace(failure.attempt, may_change_pins=True))
    return {} if repaired.blockers else _changes(repaired)


def _refusal_of_errors(search: Search, failure: Blocked) -> Refused:
    """Return the refusal of a request that resolves, but has errors that the repair loop could not fix."""
    attempt, changes = failure.attempt, changes_for(search, failure)
    steps = [
        f"{without_credentials(line.requirement)} ({line.origin}) to {text}" for line, text in changes.items()
    ]
    remedy = (
        f"Change {', and '.join(steps)}. {RELAX}"
        if steps
        else "No other versions of these packages were found to work."
    )
    if not steps and any(item.code == "missing-module" and not item.packages for item in attempt.blockers):
        remedy = "Name the package that has the module with --with PACKAGE."
    elif attempt.proof and (first := attempt.blockers[0]).packages:
        remedy += (
            f" If the error does not concern you, --ignore {first.code}:{first.packages[-1]} ignores it."
        )
    return unworkable(attempt.verdict, attempt.resolution.target, remedy)


def _refusal_of_conflict(search: Search, unsolved: Unsolved) -> Refused:
    """Return the refusal of a request for which uv finds no solution."""
    resolution, failure = unsolved.resolution, unsolved.failure
    account = re.sub(r"\A.*?No solution found[^\n]*\n\W*(cause: )?", "", failure.message, flags=re.S)
    named = [line for line in resolution.lines if _mentions(account, line)]
    changes = changes_for(search, unsolved)
    account = "\n".join(map(_shortened, account.splitlines()))
    request = resolution.request
    if torch := None if request.torch or request.stack else resolution.other_torch():
        account += f"\nIt resolves with torch {torch}, which cannot serve {resolution.target.label}."
    remedies = {line: f"Change it to {text}." if text else "Drop it." for line, text in changes.items()}
    together = "Make all of those changes." if len(changes) > 1 else "Make that change."
    return Refused(
        f"{resolution.stack.name} does not resolve with this request: {account}",
        f"{together} {RELAX}"
        if changes
        else "Loosen or remove the requirements that uv names above, or check that the index has them.",
        code=failure.code,
        findings=[unmet_line(line, remedies.get(line, "")) for line in changes or named],
    )


def _solutions(search: Search, unsolved: Unsolved, named: Sequence[UserRequirement]) -> Iterator[Changes]:
    """Yield changes to the user's requirements that resolve with no errors, the smallest first.

    `named` has the requirements that uv's error mentions. The tries are: loosen one of `named`, loosen all of the
    user's requirements, and remove one of `named`.
    """
    old = unsolved.resolution
    lines = old.request.requirements
    limited = [line for line in named if without_range(line) != line][:_MOST_TRIES]
    tries: list[tuple[Sequence[UserRequirement], UserRequirement | None]] = [
        ([line], None) for line in limited
    ]
    tries += [(lines, None), *(((), line) for line in named[:_MOST_TRIES])]
    stated = {name_of(line) or "": parse_requirement(line.requirement) for line in old.lines}
    pins = {
        name: pin for name, line in stated.items() if line and (pin := exact_version(str(line.specifier)))
    }
    for loosened, dropped in tries:
        changed = tuple(
            without_range(line) if line in loosened else line for line in lines if line != dropped
        )
        near = tuple((dict(old.request.preferred) | pins).items())
        request = replace(old.request, requirements=changed, preferred=near, relax=True)
        resolution = search.resolution(old.stack, old.target, request, {**old.kept, **pins})
        resolution.preferences |= pins
        with suppress(Refused):
            repaired = Loop().repair(dataclasses.replace(search.attempt(resolution), may_change_pins=True))
            if not repaired.blockers:
                yield {**({dropped: None} if dropped else {}), **_changes(repaired, dropped)}


def _changes(attempt: Attempt, dropped: UserRequirement | None = None) -> Changes:
    """Map each of the user's requirements that the attempt's versions break to a replacement that they meet."""
    pins, resolution = attempt.solution.pins, attempt.resolution
    moves = {requirement_name(text): text for text in attempt.moves}
    changes: Changes = {}
    for line in attempt.search.request.requirements:
        requirement, name = parse_requirement(line.requirement), name_of(line)
        if (
            requirement
            and name in pins
            and line != dropped
            and applies(line, resolution.target, resolution.stack.python)
        ):
            if name != "torch" and not allows(str(requirement.specifier), pins[name]):
                changes[line] = moves.get(name) or f"{name}=={pins[name]}"
    return changes


def _shortened(line: str) -> str:
    """Cut the middle out of a long line of uv's error, which may list every release of a package."""
    half = _LONGEST_LINE // 2
    return line if len(line) <= _LONGEST_LINE else f"{line[:half]} [...] {line[-half:]}"


def _mentions(account: str, line: UserRequirement) -> bool:
    name = name_of(line)
    return bool(name and re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", account))


def unmet_line(line: UserRequirement, remedy: str) -> Finding:
    asked = without_credentials(line.requirement)
    return Finding(
        code="conflict",
        severity="error",
        message=f"{'' if line.file else '--with '}{asked} cannot be met",
        remedy=remedy,
        needed=asked,
        packages=tuple(filter(None, [name_of(line)])),
        file=line.file,
        line=line.line,
    )

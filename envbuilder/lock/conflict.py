"""Refuse a request, with a change to the user's own lines that the repair loop has seen resolve and pass."""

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

Changes = dict[UserRequirement, str | None]  # each line's new text, or None to drop it


def refusal_for(search: Search, failure: Refused | Unsolved | Blocked) -> Refused:
    if isinstance(failure, Unsolved):
        return _refusal_of_conflict(search, failure)
    return _refusal_of_errors(failure.attempt) if isinstance(failure, Blocked) else failure


def _refusal_of_errors(attempt: Attempt) -> Refused:
    """Return the refusal of a request that resolves, and has errors that only the user's own pins keep there."""
    attempt.search.progress("Your own pins allow no set that works: looking for the smallest change to them")
    repaired = Loop().repair(dataclasses.replace(attempt, may_change_pins=True))
    changes = {} if repaired.blockers else _changes(repaired)
    steps = [
        f"{without_credentials(line.requirement)} ({line.origin}) to {text}" for line, text in changes.items()
    ]
    remedy = (
        f"Change {', and '.join(steps)}."
        if steps
        else "No other versions of these packages were found to work."
    )
    if attempt.proof and (first := attempt.blockers[0]).packages:
        remedy += f" If the error does not concern you, --ignore {first.code}:{first.packages[-1]} waives it."
    return unworkable(attempt.verdict, attempt.resolution.target, remedy)


def _refusal_of_conflict(search: Search, unsolved: Unsolved) -> Refused:
    """Return the refusal of a request for which uv finds no solution."""
    resolution, failure = unsolved.resolution, unsolved.failure
    account = re.sub(r"\A.*?No solution found[^\n]*\n\W*(cause: )?", "", failure.message, flags=re.S)
    named = [line for line in resolution.lines if _mentions(account, line)]
    changes = next(_solutions(search, unsolved, named), {})
    request = resolution.request
    if torch := None if request.torch or request.stack else resolution.other_torch():
        account += f"\nIt resolves with torch {torch}, which cannot serve {resolution.target.label}."
    remedies = {line: f"Change it to {text}." if text else "Drop it." for line, text in changes.items()}
    together = "Make all of those changes." if len(changes) > 1 else "Make that change."
    return Refused(
        f"{resolution.stack.name} does not resolve with this request: {account}",
        together if changes else "Loosen or drop what uv names, or check that the index has it.",
        code=failure.code,
        findings=[unmet_line(line, remedies.get(line, "")) for line in changes or named],
    )


def _solutions(search: Search, unsolved: Unsolved, named: Sequence[UserRequirement]) -> Iterator[Changes]:
    """Yield changes that work: of one line that uv names, then of any lines, and then without one of those named."""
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
        resolution = search.resolution(
            old.stack, old.target, replace(old.request, requirements=changed), {**old.kept, **pins}
        )
        resolution.preferences |= pins
        with suppress(Refused):
            repaired = Loop().repair(dataclasses.replace(search.attempt(resolution), may_change_pins=True))
            if not repaired.blockers:
                yield {**({dropped: None} if dropped else {}), **_changes(repaired, dropped)}


def _changes(attempt: Attempt, dropped: UserRequirement | None = None) -> Changes:
    """Return the user's lines that an attempt's versions do not meet, each with the text that they do meet."""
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

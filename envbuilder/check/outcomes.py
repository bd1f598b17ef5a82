"""Split a script into its possible installs, one for each environment and branch, so that each is checked separately."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from envbuilder.check.branches import decided
from envbuilder.check.contents import Contents
from envbuilder.check.environments import DRY_RUN
from envbuilder.core.finding import Finding
from envbuilder.requirements.listed import Listed, Place, shown

MAX_OUTCOMES = 16
# Findings about the machine, which another branch of the script may be there to avoid.
_OF_THE_MACHINE = re.compile(r"gpu|driver|cpu-build|ptx|vendor|glibc|platform|python|no-such-build|jetson")


class PossibleInstall(NamedTuple):
    contents: Contents
    environment: str = ""
    choices: Mapping[str, bool] = {}


def outcomes_of(contents: Contents, file: str) -> list[PossibleInstall]:
    """Split a script into one possible install for each environment and branch.

    The environment with the most packages comes first.
    """
    if not any(step.environment or step.conditions for step in contents.steps):
        return [PossibleInstall(contents)]
    by_environment: dict[str, list[Listed]] = {}
    for step in contents.steps:
        by_environment.setdefault(step.environment, []).append(step)
    notes = []
    if len(by_environment) > 1:
        notes = [
            _place(step, file).not_judged("a dry run, which installs nothing", "Nothing has to change.")
            for step in by_environment.pop(DRY_RUN, ())
        ]
    ranked = sorted(by_environment.items(), key=lambda item: -sum(len(step.requirements) for step in item[1]))
    for name, steps in ranked[1:]:
        if any(step.requirements for step in steps):
            where = shown(name) if name else "the environment that it starts in"
            message = f"the installs into {where} were judged separately from the file's other installs"
            notes.append(
                _place(steps[0], file).not_judged(
                    message, "If they are the same environment, use the same name for it throughout."
                )
            )
    every = ((name, *way) for name, steps in ranked for way in _ways(steps))
    found = list(islice(every, MAX_OUTCOMES + 1))
    if len(found) > MAX_OUTCOMES:
        message = f"the combinations of branches and environments past the first {MAX_OUTCOMES} outcomes"
        notes.append(Place(file=file, line=1).not_judged(message, "Split the file, and check each part."))
    return [
        PossibleInstall(
            replace(
                contents,
                steps=steps,
                python=next((step.python for step in reversed(steps) if step.python), contents.python),
                findings=(*contents.findings, *notes),
            ),
            name,
            choices,
        )
        for name, steps, choices in found[:MAX_OUTCOMES]
    ]


def _place(step: Listed, file: str) -> Place:
    return next((Place(file=line.file, line=line.line) for line in step.requirements), Place(file=file))


def _ways(steps: Sequence[Listed]) -> Iterator[tuple[tuple[Listed, ...], dict[str, bool]]]:
    """Yield the install steps that run, for each combination of outcomes of the script's conditions."""
    waiting: list[dict[str, bool]] = [{}]
    while waiting:
        choices, taken = waiting.pop(), []
        for step in steps:
            for test, holds in step.conditions:
                if decided(test) is None and test not in choices:
                    waiting.append({**choices, test: not holds})
                    choices = {**choices, test: holds}
                if choices.get(test, decided(test)) != holds:
                    break
            else:
                taken.append(step)
        yield tuple(taken), choices


def merged_findings(judged: Sequence[tuple[PossibleInstall, Sequence[Finding]]]) -> list[Finding]:
    """Merge the findings of a script's branches. A finding that only some branches have gets its condition appended.

    Such a finding stays an error only if a single condition is enough to cause it, and it is not about the machine.
    """
    merged: dict[tuple[object, ...], Finding] = {}
    for outcome, findings in judged:
        siblings = [
            (other.choices, set(map(_key, found)))
            for other, found in judged
            if other.environment == outcome.environment
        ]
        for finding in findings:
            spared = [choices for choices, keys in siblings if _key(finding) not in keys]
            merged.setdefault(
                _key(finding), _in_branch(finding, outcome.choices, spared) if spared else finding
            )
    return list(merged.values())


def _key(finding: Finding) -> tuple[object, ...]:
    return finding.code, finding.severity, finding.file, finding.line, finding.message


def _in_branch(
    finding: Finding, choices: Mapping[str, bool], spared: Sequence[Mapping[str, bool]]
) -> Finding:
    if finding.severity == "note":
        return finding
    enough = [test for test, holds in choices.items() if all(other.get(test) != holds for other in spared)]
    named = (f"{shown(test)} {'holds' if choices[test] else 'fails'}" for test in enough[-1:] or choices)
    certain = enough and not _OF_THE_MACHINE.search(finding.code)
    return replace(
        finding,
        message=f"{finding.message} (where {' and '.join(named)})",
        severity=finding.severity if certain else "warning",
    )

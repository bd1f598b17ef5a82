"""Describe an environment, or the versions that a log shows, for the repair loop."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from envbuilder.core.finding import Finding, errors
from envbuilder.core.hardware import Target
from envbuilder.core.pins import Pins
from envbuilder.core.value import Dotted
from envbuilder.core.versions import version
from envbuilder.doctor.diagnose import Case
from envbuilder.doctor.environment import Environment, minor_of, pins_of
from envbuilder.doctor.moves import Judge
from envbuilder.doctor.reading import Reading
from envbuilder.doctor.remedy import rules_for
from envbuilder.matrix.store import Matrix
from envbuilder.rules.rules import judge
from envbuilder.verify.question import Question, with_stack
from envbuilder.wheels.distribution import Distribution
from envbuilder.wheels.installed import installed_in


@dataclass(frozen=True)
class Subject:
    """The packages to repair: an environment's, or those that a log shows."""

    pins: Pins
    question: Question
    rules: Judge
    installed: Sequence[Distribution] = ()  # if empty, the index's wheels are read
    # Packages installed from a URL or a folder; a namesake on an index may be unrelated.
    not_from_index: frozenset[str] = frozenset()
    ignore: tuple[str, ...] = ()  # --ignore values, plus the proof's errors that a real import has disproved


def files_of(environment: Environment) -> list[Distribution]:
    return installed_in(
        dict.fromkeys(Path(distribution.folder) for distribution in environment.distributions)
    )


def subject_of_environment(
    case: Case, findings: Sequence[Finding], reading: Reading | None, matrix: Matrix, *, readable: bool
) -> Subject:
    """Describe an environment for the repair loop.

    `readable` is False for an image, whose files cannot be read here.
    """
    environment = case.environment
    pins = pins_of(environment, case.target, matrix)
    asked = _question(pins, reading, environment.python, case.target)
    question = case.question or with_stack(asked, pins.versions, matrix)
    question = replace(question, used=tuple(dict.fromkeys((*question.used, *asked.used))))
    softened = (replace(finding, severity="warning") for finding in errors(case.proved))
    return Subject(
        pins=pins,
        question=replace(question, complete=readable and not environment.conda_packages),
        rules=rules_for(case, findings, matrix),
        installed=files_of(environment) if readable else (),
        not_from_index=frozenset(item.name for item in environment.distributions if item.direct),
        ignore=case.ignore
        + tuple(f"{finding.code}:{finding.packages[0]}" for finding in softened if finding in findings),
    )


def subject_of_log(
    shown: Mapping[str, str], reading: Reading, python: Dotted, target: Target, matrix: Matrix
) -> Subject:
    # An installer's conflict is about the requested versions, so ignore the versions that were installed before.
    versions = dict(reading.versions) if reading.finding.code == "conflict" else {**shown, **reading.versions}
    torch = version(versions["torch"]) if "torch" in versions else None
    build = matrix.find_build(torch.public, target.os, target.machine, torch.local) if torch else None
    pins = Pins(versions=versions, python=python, build=build)
    return Subject(
        pins=pins,
        question=_question(pins, reading, python, target),
        rules=lambda pins, changed: errors(judge(pins, target, matrix)),
    )


def _question(pins: Pins, reading: Reading | None, python: Dotted, target: Target) -> Question:
    """Ask the proof only whether the packages in the log's error can be imported."""
    refused = bool(reading and reading.finding.code == "conflict")
    return Question(
        python=minor_of(python),
        target=target,
        named=(),
        used=tuple(name for name in (reading.finding.packages if reading else ()) if name in pins),
        complete=False,
        origin="request" if refused else "record",
    )

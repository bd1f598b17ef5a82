"""What settling a stack ends in: the makings of a lock, or a refusal."""

from typing import NamedTuple

from envbuilder.core.coverage import Coverage
from envbuilder.core.errors import Refused
from envbuilder.core.hardware import Target
from envbuilder.core.lock import Cap
from envbuilder.core.stack import Verdict


class Outcome(NamedTuple):
    verdict: Verdict
    target: Target  # with its glibc raised, where ours was a wrong guess
    caps: tuple[Cap, ...] = ()
    coverage: Coverage | None = None  # of the proof, if one was made


def unworkable(verdict: Verdict, target: Target, remedy: str = "") -> Refused:
    return Refused(
        f"what {verdict.stack.name} resolves to with this request would not work on {target.label}",
        remedy or "Loosen the pins that hold those packages there.",
        code="no-stack",
        findings=verdict.blockers,
    )

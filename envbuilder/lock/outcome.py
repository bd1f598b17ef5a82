"""The result of resolving a stack: what is needed to make a lock, or a refusal."""

from typing import NamedTuple

from envbuilder.core.coverage import Coverage
from envbuilder.core.errors import Refused
from envbuilder.core.hardware import Target
from envbuilder.core.lock import Cap
from envbuilder.core.stack import Verdict


class Outcome(NamedTuple):
    verdict: Verdict
    target: Target  # with a newer glibc, if the assumed one was too old for the packages
    caps: tuple[Cap, ...] = ()
    coverage: Coverage | None = None  # of the proof, if one was made


def unworkable(verdict: Verdict, target: Target, remedy: str = "") -> Refused:
    return Refused(
        f"the packages that this request adds to {verdict.stack.name} would not work on {target.label}",
        remedy or "Loosen your pins on the packages named above.",
        code="no-stack",
        findings=verdict.blockers,
    )

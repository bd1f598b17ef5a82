"""Findings: the errors, warnings and notes that checks report, and the fixes that they propose."""

from collections.abc import Iterable
from typing import Literal, get_args

from envbuilder.core.value import Dotted, Value

Severity = Literal["error", "warning", "note"]


class Fix(Value, frozen=True, kw_only=True):
    """A change that would fix a finding, in a form that code can apply. The finding's `remedy` is for people."""

    require: tuple[str, ...] = ()  # requirements to meet, all together: "numpy<2"
    drop: tuple[str, ...] = ()  # packages to leave out
    driver: Dotted | None = None  # the oldest driver version that fixes the finding
    glibc: Dotted | None = None


class Finding(Value, frozen=True, kw_only=True):
    """One error, warning or note that is shown to the user. Every command reports its results in this form.

    The matrix's rules make findings directly. The proof gets to one in steps: `Fault`, `Break`, `Problem` (see
    verify/).
    """

    code: str  # stable: scripts and --ignore name it
    severity: Severity
    message: str
    remedy: str = ""
    needed: str | None = None
    found: str | None = None
    source: str | None = None
    packages: tuple[str, ...] = ()  # the packages at fault, the one to change first
    known_failure: bool = False  # a warning that some part will fail, which lowers a stack's rank
    fixes: tuple[Fix, ...] = ()  # alternatives, the best first
    trigger: str | None = None  # a Python statement that raises if the finding is true
    file: str | None = None
    line: int | None = None

    def as_json(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in self.__struct_fields__ if name != "fixes"}


def errors(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.severity == "error"]


def by_severity(findings: Iterable[Finding]) -> list[Finding]:
    """Sort findings with errors first, and drop duplicates."""
    return sorted(dict.fromkeys(findings), key=lambda finding: get_args(Severity).index(finding.severity))

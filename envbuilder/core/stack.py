"""A stack (a torch build, a Python and matching package versions), and the rules' verdict on it."""

from envbuilder.core.finding import Finding
from envbuilder.core.lock import Evidence, Package
from envbuilder.core.value import Dotted, Value
from envbuilder.core.wheels import TorchBuild


class Stack(Value, frozen=True, kw_only=True):
    name: str
    build: TorchBuild
    python: Dotted
    pins: dict[str, str]  # the versions that the rules checked
    evidence: Evidence = "derived"
    # Every package's exact file, once resolved or if a shipped lock is used as it is.
    packages: tuple[Package, ...] = ()


class Verdict(Value, frozen=True, kw_only=True):
    stack: Stack
    findings: tuple[Finding, ...]

    @property
    def blockers(self) -> list[Finding]:
        """The findings that rule this stack out: all errors, and findings that a GPU may have no native code."""
        return [
            finding
            for finding in self.findings
            if finding.severity == "error" or finding.code in _UNPROVEN_CODE
        ]

    @property
    def failures(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.known_failure]


_UNPROVEN_CODE = ("ptx-only", "bnb-no-code", "code-unknown")

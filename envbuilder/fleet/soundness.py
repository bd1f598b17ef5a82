"""Check a finished lock against one class of node."""

from collections.abc import Iterable

from envbuilder.core.errors import BadInput
from envbuilder.core.finding import Finding
from envbuilder.core.hardware import Target
from envbuilder.core.lock import Lock
from envbuilder.core.platforms import tag_glibc
from envbuilder.core.stack import Verdict
from envbuilder.matrix.store import Matrix
from envbuilder.rules.hardware import glibc_findings, wrong_platform
from envbuilder.rules.select import Selector


def failure_codes(findings: Iterable[Finding]) -> frozenset[str]:
    return frozenset(finding.code for finding in findings if finding.known_failure)


def faults(verdict: Verdict, accepted: frozenset[str]) -> list[Finding]:
    """Return the findings that make a stack unusable on a target.

    Findings that rule out any stack, such as errors, are returned if there are any (`verdict.blockers`). Otherwise the
    result is the warnings that some feature will fail (`verdict.failures`), except those with a code in `accepted`.
    """
    return verdict.blockers or [failure for failure in verdict.failures if failure.code not in accepted]


class LockJudge:
    """Checks one lock against any number of targets. Call it with a target to get the verdict."""

    def __init__(self, lock: Lock, matrix: Matrix) -> None:
        self.lock, self._matrix = lock, matrix
        own = Selector(lock.target, lock.request, matrix).locked(lock)
        if own is None:
            raise BadInput(
                f"the matrix does not know torch {lock.stack.torch}+{lock.stack.variant}, which the lock has",
                "Give the --matrix folder that the lock was made with, or upgrade envbuilder.",
            )
        self.own = own

    def __call__(self, target: Target) -> Verdict:
        stack = self.own.stack
        if wrong := wrong_platform(self.lock.target, target):
            return Verdict(stack=stack, findings=(wrong,))
        verdict = Selector(target, self.lock.request, self._matrix).judged(stack, resolved=True)
        if target.container or any(finding.code == "glibc-too-old" for finding in verdict.findings):
            return verdict
        # Outside an image, every wheel must suit the node's glibc. The rules cover only the hardware-sensitive
        # packages, so check the tags of all wheels here.
        tagged = [
            (floor, package.name) for package in stack.packages if (floor := tag_glibc(package.file or ""))
        ]
        floor, name = max(tagged, default=(None, ""))
        old = glibc_findings(name, f"the locked wheel of {name}", floor, "its tag", target, self._matrix)
        return Verdict(stack=stack, findings=(*old, *verdict.findings))

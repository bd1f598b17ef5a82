"""`explain`: show the stack that a new `lock` would choose, and why each other stack lost."""

from pathlib import Path

from envbuilder.core.files import to_plain
from envbuilder.core.finding import Finding
from envbuilder.core.hardware import Target
from envbuilder.core.stack import Stack
from envbuilder.core.value import Progress, Value, silent
from envbuilder.lock.run import read_inputs
from envbuilder.lock.settings import Settings
from envbuilder.matrix.store import Matrix
from envbuilder.rules.explain import Loser, Upgrade, alternatives, losers, upgrades
from envbuilder.rules.refusal import refusal
from envbuilder.rules.select import select


class Explanation(Value, frozen=True, kw_only=True):
    target: Target
    winner: Stack | None
    findings: tuple[Finding, ...]  # about the winner, or about why no stack fits
    losers: tuple[Loser, ...]
    upgrades: tuple[Upgrade, ...]

    def as_json(self) -> dict[str, object]:
        winner = self.winner
        return {
            "stack": winner.name if winner else None,
            "python": str(winner.python) if winner else None,
            "cuda": to_plain(winner.build.cuda) if winner and not self.target.cpu else None,
            "evidence": winner.evidence if winner else None,
            "pins": winner.pins if winner else {},
            "findings": [finding.as_json() for finding in self.findings],
            "losers": [
                {"stack": loser.stack.name, "evidence": loser.stack.evidence,
                 "findings": [finding.as_json() for finding in loser.findings]}
                for loser in self.losers
            ],
            "upgrades": [
                {"driver": str(step.driver), "stack": step.stack,
                 "findings": [dropped.as_json() for dropped in step.drops]}
                for step in self.upgrades
            ],
        }  # fmt: skip


def explain(
    flags: Settings, matrix: Matrix, folder: Path | None = None, progress: Progress = silent
) -> Explanation:
    """Choose a stack without resolving or writing anything. `folder` may hold a stored request."""
    inputs = read_inputs(flags, folder, matrix, progress=progress)
    target, request = inputs.target, inputs.request
    verdict = select(target, request, matrix)
    if verdict:
        findings = [*verdict.findings, *alternatives(verdict, target, request, matrix)]
    else:
        refused = refusal(target, request, matrix)
        findings = [*refused.findings, refused.as_finding()]
    return Explanation(
        target=target,
        winner=verdict.stack if verdict else None,
        findings=(*findings, *inputs.findings),
        losers=tuple(losers(verdict, target, request, matrix)),
        upgrades=tuple(upgrades(verdict, target, request, matrix)),
    )

"""The `envbuilder explain` command."""

import sys
from pathlib import Path

import click

from envbuilder.core.errors import Refused
from envbuilder.core.help import SectionedCommand
from envbuilder.core.lock import DEFAULT_FOLDER, EVIDENCE_WORDS
from envbuilder.core.output import json_option, print_findings, print_json, progress
from envbuilder.lock.explain import Explanation, explain
from envbuilder.lock.options import lock_options
from envbuilder.lock.settings import Settings
from envbuilder.matrix.store import Matrix
from envbuilder.rules.explain import Upgrade


@click.command("explain", cls=SectionedCommand)
@click.argument("folder", metavar="[DIR]", required=False, type=click.Path(path_type=Path, exists=True))
@lock_options
@json_option
def command(folder: Path | None, flags: Settings, matrix: Matrix, as_json: bool) -> None:
    """Show which stack a new lock would use, why each other one lost, and what a newer driver would change.

    It takes the options of `lock`, which override the request stored in DIR (default gpu-env).
    """
    explanation = explain(flags, matrix, folder or DEFAULT_FOLDER, progress)
    if as_json:
        print_json(explanation.as_json())
    else:
        _print(explanation)
    sys.exit(0 if explanation.winner else Refused.exit_status)


def _print(explanation: Explanation) -> None:
    winner = explanation.winner
    click.echo(f"Target  {explanation.target.label}")
    chosen = f"{click.style(winner.name, bold=True)}, {EVIDENCE_WORDS[winner.evidence]}" if winner else "none"
    click.echo(f"Winner  {chosen}")
    print_findings(explanation.findings)
    click.echo("\nThe other stacks")
    for loser in explanation.losers:
        click.echo(f"  {loser.stack.name} ({EVIDENCE_WORDS[loser.stack.evidence]})")
        for finding in loser.findings:
            click.echo(f"      [{finding.code}] {finding.message}")
    if explanation.target.driver:
        click.echo("\nA newer driver")
        for line in [*map(_upgrade, explanation.upgrades)] or ["would give the same."]:
            click.echo(f"  {line}")


def _upgrade(step: Upgrade) -> str:
    if step.drops:
        cards = " and ".join(gpu.label for gpu in step.dropped)
        return f"from {step.driver} no longer supports a GPU, so do not upgrade that far: {cards}."
    return f"from {step.driver} gives {step.stack}."

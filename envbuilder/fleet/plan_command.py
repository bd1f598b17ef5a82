"""The `envbuilder fleet plan` command."""

import shlex
import sys
from contextlib import nullcontext
from itertools import groupby
from pathlib import Path
from typing import Any

import click

from envbuilder.core.errors import Refused
from envbuilder.core.help import SectionedCommand
from envbuilder.core.lock import EVIDENCE_WORDS
from envbuilder.core.output import json_option, print_findings, print_json, progress
from envbuilder.core.turns import taking_turns
from envbuilder.fleet import wording
from envbuilder.fleet.outputs import MAP_NAME, REPORT_NAME
from envbuilder.fleet.plan import plan_fleet
from envbuilder.fleet.planfile import DEFAULT_FOLDER, PLAN_NAME, Plan, PlannedImage
from envbuilder.host.options import matrix_option
from envbuilder.lock.changes import VersionChange
from envbuilder.lock.options import request_options, source_options, upgrade_package_option

_MOST_LINES = 20  # printed of each list; the plan's files have the whole list
_LONGEST_OPTION = 100


@click.command("plan", cls=SectionedCommand)
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option(
    "--driver", metavar="VERSION", help="The NVIDIA driver to assume for nodes whose driver is not listed."
)
@click.option(
    "--fewest/--no-fewest",
    default=None,
    help="Use fewer images even if that gives a node a torch older than 2.6.",
)
@click.option(
    "-o",
    "--output",
    "folder",
    type=click.Path(path_type=Path),
    default=DEFAULT_FOLDER,
    show_default=True,
    metavar="DIR",
    help="The folder to write the plan into.",
)
@request_options
@source_options
@matrix_option
@click.option(
    "--upgrade", is_flag=True, help="Upgrade the packages of the existing locks as far as possible."
)
@upgrade_package_option
@click.option("--dry-run", is_flag=True, help="Show which versions would change, and write nothing.")
@click.option("--fresh", is_flag=True, help="Ignore the last plan's request and pins.")
@click.option(
    "--force", is_flag=True, help="Overwrite a damaged lock, and files that envbuilder did not write."
)
@json_option
def command(files: tuple[Path, ...], folder: Path, as_json: bool, **options: Any) -> None:
    """Find the fewest images that serve every node, and lock each.

    A FILE is a CSV or YAML list of nodes, the output of sinfo, `scontrol show node`, `kubectl get nodes -o
    json` or `envbuilder fleet probe`, or a folder of `envbuilder detect --json` files. Several are merged by
    node name.

    If DIR already has a plan, its request, stacks and versions are kept.

    Exit status 1 means that a GPU node got no image. The other nodes' locks are still written.
    """
    with nullcontext() if options["dry_run"] else taking_turns(folder, progress):
        plan = plan_fleet(files, folder, progress=progress, **options)
    if as_json:
        print_json({**plan.as_json(), "folder": str(folder) if plan.images else None})
    else:
        _print_plan(plan, folder, options["dry_run"])
    sys.exit(Refused.exit_status if plan.unplaced else 0)


def _print_some(lines: list[str], where: str) -> None:
    for line in lines[:_MOST_LINES]:
        click.echo(f"  {line}")
    if len(lines) > _MOST_LINES:
        click.echo(f"  and {len(lines) - _MOST_LINES:,} more, {where}")


def _print_plan(plan: Plan, folder: Path, dry_run: bool) -> None:
    where = f"in {folder / REPORT_NAME}" if plan.images else "which --json lists"
    click.echo(f"{wording.headline(plan)}.")
    for image in plan.images:
        _print_image(plan, image, where)
    if plan.unplaced:
        click.echo(f"\n{click.style('Unplaced', fg='red', bold=True)}")
        _print_some([f"{wording.brief(nodes)}: {why}" for nodes, why in wording.causes(plan.unplaced)], where)
    if plan.no_gpu:
        click.echo(f"\nNo GPU: {wording.brief(plan.no_gpu)}")
    if advice := [
        *map(wording.upgrade_advice, plan.upgrades),
        *map(wording.limit_advice, plan.driver_limits),
    ]:
        click.echo(f"\n{click.style('Drivers', bold=True)}")
        _print_some(advice, where)
    click.echo()
    print_findings(wording.remarks(plan))
    for image, moves in groupby(plan.moved, key=lambda move: move["image"]):
        click.echo(f"Moved in {image}:")
        for move in moves:
            click.echo(
                f"  {VersionChange(package=str(move['package']), before=move['before'], after=move['after'])}"
            )
    if plan.images and not dry_run:
        click.echo(f"Wrote {folder}: {PLAN_NAME}, {MAP_NAME}, {REPORT_NAME}, and a folder for each image.")
        named = "" if folder == DEFAULT_FOLDER else f" {shlex.quote(str(folder))}"
        click.echo(f"Next: `envbuilder fleet build{named}`")
    else:
        click.echo("Nothing was written.")


def _print_image(plan: Plan, image: PlannedImage, where: str) -> None:
    name, nodes = click.style(image.name, bold=True), wording.counted(len(image.nodes), "node")
    click.echo(f"\n{name} for {nodes} (Python {image.python}; {EVIDENCE_WORDS[image.evidence]})")
    classes = [group for group in plan.classes if group.image == image.name]
    width = max(len(group.label) for group in classes[:_MOST_LINES])
    _print_some([f"{group.label:{width}}  {wording.brief(group.nodes, 50)}" for group in classes], where)
    if image.slurm.option:
        option = shlex.quote(image.slurm.option)
        click.echo(f"  Slurm: {option if len(option) <= _LONGEST_OPTION else f'see {PLAN_NAME}'}")

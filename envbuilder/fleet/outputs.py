"""Render the files of a plan's folder: the table of nodes and the HTML report."""

import csv
import io
from collections.abc import Mapping

from msgspec.structs import replace

from envbuilder.core.errors import BadInput
from envbuilder.core.files import dump_yaml
from envbuilder.core.image_names import default_name, require_name
from envbuilder.core.jinja import MARK, fill
from envbuilder.core.lock import EVIDENCE_WORDS, Lock
from envbuilder.core.sources import Sources
from envbuilder.fleet import wording
from envbuilder.fleet.classes import class_label
from envbuilder.fleet.planfile import PLAN_NAME, Plan, PlannedImage, dump_plan
from envbuilder.lock.render.apptainer import DEFINITION_NAME, definition
from envbuilder.lock.render.outputs import render

MAP_NAME = "node-images.csv"
REPORT_NAME = "report.html"

_SHOWN = ("bitsandbytes", "transformers", "peft", "accelerate", "trl", "unsloth", "llamafactory", "diffusers")
_LONGEST = 4000  # characters of one list on the page


def plan_files(plan: Plan, locks: Mapping[str, Lock], sources: Sources) -> dict[str, bytes]:
    files = {PLAN_NAME: dump_plan(plan), MAP_NAME: node_map(plan), REPORT_NAME: report_html(plan).encode()}
    for name, lock in locks.items():
        files |= {f"{name}/{file}": data for file, data in render(lock).items()}
        files[f"{name}/{DEFINITION_NAME}"] = definition(lock, sources, name, image_tag(name, lock))
    return files


def image_tag(name: str, lock: Lock, repository: str | None = None) -> str:
    return f"{repository or default_name(lock).partition(':')[0]}:{name}"


def require_repository(repository: str) -> None:
    if ":" in require_name(repository, "--repository").rpartition("/")[2]:
        raise BadInput(
            f"--repository {repository} has a tag",
            "Leave the tag out: each image is tagged with its own name.",
        )


def node_map(plan: Plan) -> bytes:
    """Render the CSV file that gives each node's status and image."""
    labels = {name: group.label for group in plan.classes if not group.image for name in group.nodes}
    rows = [
        (_as_text(name), "placed", group.image, group.label, "")
        for group in plan.classes
        if group.image
        for name in group.nodes
    ]
    rows += [
        (_as_text(node.node), "unplaced", "", labels.get(node.node, ""), _as_text(node.reason))
        for node in plan.unplaced
    ]
    rows += [(_as_text(name), "no-gpu", "", "", "") for name in plan.no_gpu]
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(("node", "status", "image", "class", "reason"))
    writer.writerows((*row[:3], _as_text(row[3]), row[4]) for row in sorted(rows))
    return text.getvalue().encode()


def _as_text(cell: str) -> str:
    """Escape a cell that a spreadsheet would otherwise run as a formula."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@")) else cell


def report_html(plan: Plan) -> str:
    """Render the plan as one HTML page, which loads nothing and runs no script."""
    return fill(
        "fleet/report.html",
        mark=f"{MARK} from plan.json.",
        plan=plan,
        wording=wording,
        gpus=lambda target: class_label(replace(target, driver=None)),
        nodes=lambda names: wording.brief(names, _LONGEST),
        pins=lambda image: {name: image.pins[name] for name in _SHOWN if image.pins.get(name)},
        option=lambda image: _unless_long(image.slurm.option or ""),
        selector=_selector,
        evidence=EVIDENCE_WORDS,
        warnings=lambda group: [finding for finding in group.findings if finding.severity == "warning"],
    )


def _unless_long(text: str) -> str | None:
    return text if len(text) <= _LONGEST else None


def _selector(image: PlannedImage) -> str | None:
    return _unless_long(dump_yaml(image.kubernetes)) if len(str(image.kubernetes)) <= _LONGEST else None

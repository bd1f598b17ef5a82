"""Recognise the format of each inventory file, and gather the nodes of all of them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from envbuilder.core.errors import BadInput
from envbuilder.core.files import parse_yaml, read_text
from envbuilder.core.fleet import Node
from envbuilder.fleet.inventory import documents, kubernetes, machines, sheets, slurm
from envbuilder.fleet.inventory.merge import Merger
from envbuilder.fleet.inventory.nodes import MAX_NODES, bad_row, too_many
from envbuilder.host.document import parse_json
from envbuilder.host.fields import parse_driver
from envbuilder.host.names import gpu_names
from envbuilder.matrix.tables import Tables

MAX_INVENTORY_BYTES = 256 * 2**20  # kubectl prints some 20 kB a node

_FENCE = re.compile(r"^[ \t]*(?:```|~~~)[^`\n]*$", re.M)
_RULE = re.compile(r"^(?!--- *$)(?=.*?[-=_\u2500-\u257f]{2})[-=_+:|,; \t\u2500-\u257f]+$|^\|[-:| ]+$", re.M)
_YAML_START = re.compile(
    r"(---( |$)(?![-=])|- \W?\w+\W?:|[\"']?(nodes|apiVersion|kind|items|inventory[-_]version)[\"']?:( |$))"
)
_KINDS = (
    'Give a CSV with the columns node, gpu and driver, `sinfo -N -o "%N %G %f"`, `scontrol show node`, '
    "`kubectl get nodes -o json`, YAML with `nodes:`, or a folder of `envbuilder detect --json` files."
)


def read_inventory(
    paths: Sequence[Path], matrix: Tables, *, driver: str | None = None, replace_driver: bool = False
) -> list[Node]:
    """Return every node that the files name, once, in the order of first mention.

    `driver` applies to nodes whose driver is unknown, or to all with `replace_driver`. A node whose description is
    incomplete or contradictory is returned with its `problem` set. Only a file that cannot be understood raises.
    """
    merger = Merger(matrix, None if driver is None else parse_driver(driver), replace_driver)
    nodes: dict[str, Node] = {}
    gaps: list[BadInput] = []
    for path in paths:
        node = None
        for node in _read_folder(path, matrix, gaps) if path.is_dir() else _read_file(path, matrix, gaps):
            known = nodes.get(node.name)
            nodes[node.name] = node if known is None else merger.merge(known, node)
            if len(nodes) > MAX_NODES:
                raise too_many(str(path))
        if node is None:
            raise BadInput(f"{path} lists no nodes", _KINDS)
    finished = [merger.finish(node) for node in nodes.values()]
    if gaps:
        codes = {node.problem and node.problem.code for node in finished if node.problem or node.host.gpus}
        if codes and codes <= {"gpus-unlisted", "driver-unknown"}:
            raise gaps[0]
    return finished


def _read_folder(folder: Path, matrix: Tables, gaps: list[BadInput]) -> Iterator[Node]:
    for path in sorted(folder.iterdir()):
        if path.name.startswith((".", "README")) or not path.is_file():
            continue
        try:
            yield from _read_file(path, matrix, gaps)
        except BadInput as error:  # such as the empty file of a failed ssh; the other nodes are still read
            if error.code == "unknown-columns" and path.suffix.lower() in (".csv", ".tsv", ".md"):
                raise
            yield machines.named_for(path, bad_row(error))


def _unfenced(text: str) -> str:
    """Keep only what is inside Markdown code fences, if the text has any. Line numbers are preserved."""
    parts = _FENCE.split(text) if "```" in text or "~~~" in text else [text]
    if len(parts) < 3:
        return "".join(parts)
    return "".join(part if index % 2 else "\n" * part.count("\n") for index, part in enumerate(parts))


def _read_file(path: Path, matrix: Tables, gaps: list[BadInput]) -> Iterable[Node]:
    """Read one inventory file.

    If a sheet lacks a required column and has unrecognised ones, its error is added to `gaps` and not raised, since
    another file may supply the missing values.
    """
    source, names = str(path), gpu_names(matrix)
    text = _unfenced(read_text(path, MAX_INVENTORY_BYTES))
    first = re.search(r"(?m)^[ \t]*(?=[^\s#])", text)
    start = text[first.end() : first.end() + 200].partition("\n")[0] if first else ""
    is_json = bool(re.match(r"\{|\[\s*(\{|\]|$)", start))
    if is_json or path.suffix.lower() in (".yaml", ".yml") or _YAML_START.match(start):
        document = parse_json(text, source) if is_json else parse_yaml(text, source)
        keys = document.keys() if isinstance(document, dict) else {}
        if "items" in keys or "metadata" in keys:
            return kubernetes.read_objects(document, source, names)
        if not is_json or not any(key in keys for key in ("gpus", "host_version", "error")):
            return documents.read_nodes(document, source, names)
        return [machines.named_for(path, machines.read_machine(text, source, matrix))]
    lines = text.split("\n")
    if any(line.lstrip()[:9].lower() == "nodename=" for line in lines[:100]):
        return slurm.read_scontrol(lines, source, names)
    if any(line.lstrip().startswith("Labels:") for line in lines[:100]):
        return kubernetes.read_describe(lines, source, names)
    rows = _RULE.sub("", text).split("\n")
    rows = ["" if row.strip() == "---" else row for row in rows] if "---" in text else rows
    sinfo = slurm.sinfo_layout(rows)
    if sinfo and "GRES" in sinfo[2]:
        return slurm.read_sinfo(rows, sinfo, source, names)
    # Do not guess columns from their cells in sinfo's output: a partition named after a GPU does not prove the model.
    if not re.search("NVIDIA-SMI [0-9]", text) and (
        sheet := sheets.find_sheet(rows, source, None if sinfo else names)
    ):
        gaps += filter(None, [sheet.lacks(source)])
        return sheets.read_sheet(sheet, source, names)
    if sinfo:
        return slurm.read_sinfo(rows, sinfo, source, names)
    if parts := machines.by_prefix(lines):
        nodes = list(machines.read_prefixed(parts, source, matrix))
        if any(node.host.gpus for node in nodes) and not parts.keys() & {"GPU", "gpu", "Name", "name"}:
            return nodes
    if machines.is_one_machine(text, source, names):
        try:
            return [machines.named_for(path, machines.read_machine(text, source, matrix))]
        except BadInput as error:
            if error.code != "unknown-listing":
                raise
    what = "is not an inventory that envbuilder reads" if text.strip() else "is empty"
    raise sheets.unknown_columns(rows, source) or BadInput(f"{path} {what}", _KINDS)

"""Read inventories made of machines' own listings: one machine to a file, or the output of pdsh or clush."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from envbuilder.core.errors import BadInput, Unavailable
from envbuilder.core.fleet import Node
from envbuilder.fleet.inventory.documents import unanswered
from envbuilder.fleet.inventory.nodes import bad_row, node_names, with_gpus
from envbuilder.host.columns import SEPARATORS, split_row
from envbuilder.host.detect import MAX_HOST_BYTES, parse_host
from envbuilder.host.faults import fault_in
from envbuilder.host.fields import printable
from envbuilder.host.names import GpuNames
from envbuilder.matrix.tables import Tables

_SUFFIXES = (".json", ".txt", ".xml", ".csv", ".out", ".log")  # other dots belong to the node's name
_PREFIXED = re.compile(r"([\w.,\[\]-]+):(?: (.*))?")
# Each of these patterns occurs once in a machine's listing, so counting them counts the listings.
_STARTS = (r"NVIDIA-SMI [0-9]", r"GPU 0: .*\(UUID", "=NVSMI LOG=", "<nvidia_smi_log>", "PyTorch version:")
_REPORT = re.compile(r"\bGPU [0-9]+: |Product Name +:|GPU models and configuration|\| +[0-9A-F]{4,8}:", re.I)
_QUERY_CELL = re.compile(
    r"|\[.*\]|N/A|ERR!|(GPU|MIG)-\S+|P[0-9]{1,2}|Enabled|Disabled|Default|Exclusive_\w+|(Not )?Active"
    r"|0x\w+|[0-9A-F]{4,8}:[0-9A-F:.]+|([0-9A-F]{2}\.){4}[0-9A-F]{2}|[0-9/]{10} [0-9:.]+"
    r"|[0-9]+([.,][0-9]+){0,2} ?(MiB|W|%|MHz)?"
)


def named_for(path: Path, node: Node) -> Node:
    name = path.stem if path.suffix.lower() in _SUFFIXES else path.name
    return replace(node, name=printable(name), file=str(path))


def read_machine(text: str, source: str, matrix: Tables) -> Node:
    """Parse one machine's listing into a node that has no name yet."""
    try:
        host = parse_host(text, source, matrix)
    except Unavailable as error:
        return unanswered(error)
    return with_gpus(host, ((gpu, 1) for gpu in host.gpus))


def is_one_machine(text: str, source: str, names: GpuNames) -> bool:
    """Return whether a file is the listing of a single machine, so that the node can be named after the file."""
    if len(text) > MAX_HOST_BYTES:
        return False
    starts = [len(re.findall(start, text)) for start in _STARTS]
    if max(starts) > 1:
        raise BadInput(
            f"{source} holds {max(starts)} listings, and does not say which node each is from",
            "Save each in its own file, named after its node, and give their folder. Or run `envbuilder fleet probe`.",
        )
    return bool(any(starts) or _REPORT.search(text) or fault_in(text)) or _is_query(text, names)


def _is_query(text: str, names: GpuNames) -> bool:
    """Return whether the text is the CSV of `nvidia-smi --query-gpu`, where a row's only free text is a GPU's name."""
    separator = max(SEPARATORS, key=text.count)
    rows = [split_row(line, separator) for line in text.split("\n") if "nvidia-smi" not in line]
    rows = [row for row in rows if any(row)]
    titles = rows[0] if rows else []
    headed = any(re.fullmatch(r"(gpu_)?name|compute_cap", title) for title in titles) and all(
        re.fullmatch(r"\w+[._].*|name|index|uuid|serial|timestamp|count|pstate|", title) for title in titles
    )
    texts = [
        [cell for cell in row if not _QUERY_CELL.fullmatch(cell)]
        for row in rows
        if not headed or row != titles
    ]
    return bool(texts) and all(
        len(cells) < 2
        and all(names.match(cell, strict=True).models or cell.startswith("NVIDIA ") for cell in cells)
        for cells in texts
    )


def by_prefix(lines: Sequence[str]) -> dict[str, list[str]]:
    """Group lines such as `gpu01: NVIDIA A100, 535.183.01` by node. Return {} if any line lacks a node's name."""
    parts: dict[str, list[str]] = {}
    for line in lines:
        if found := _PREFIXED.fullmatch(line.rstrip()):
            parts.setdefault(found[1], []).append(found[2] or "")
        elif line.strip() and not line.startswith(("pdsh@", "$ ", "#")):
            return {}
    parts.pop("clush", None)  # clush's own lines, which report the nodes' exit statuses
    return parts


def read_prefixed(parts: dict[str, list[str]], source: str, matrix: Tables) -> Iterator[Node]:
    kinds: dict[str, Node] = {}
    for pattern, lines in parts.items():
        if (text := "\n".join(lines)) not in kinds:
            try:
                kinds[text] = read_machine(text, f"the answer {text[:80]!r}", matrix)
            except BadInput as error:
                kinds[text] = bad_row(error)
        for name in node_names(pattern, source, None):
            yield replace(kinds[text], name=name, file=source)

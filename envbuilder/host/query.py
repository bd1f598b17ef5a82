"""Read the CSV of `nvidia-smi --query-gpu`, with or without its header."""

import re
from collections.abc import Sequence

from envbuilder.core.errors import BadInput
from envbuilder.core.hardware import Gpu
from envbuilder.core.value import Dotted
from envbuilder.host.columns import SEPARATORS, find_header, split_row
from envbuilder.host.fields import driver_in, memory_in, parse_capability
from envbuilder.host.names import GpuNames

_FORMS = {
    "computecap": r"[0-9]{1,2}[.,][0-9]",
    "driverversion": r"[3-9][0-9]{2}\.(?!00$)[0-9]{2,3}(\.[0-9]{2})?",  # 350.00 is a power limit
    "memorytotal": r"[0-9]{1,7} ?[Mm]i[Bb]|[0-9]{4,7}",
    "index": r"[0-9]{1,2}",
}
_FAILED = re.compile(r"ERR!|\[(unknown error|gpu is lost|gpu requires reset)\]", re.I)
_CAPABILITY = re.compile(r"[2-9]([.,][0-9]0?)?|1[0-9]([.,][0-9]0?)?")


def read_query(lines: Sequence[str], source: str, names: GpuNames) -> list[tuple[int, Gpu, Dotted | None]]:
    """Parse the CSV, and return each row's index, GPU and driver version."""
    rows = _by_header(lines, source)
    if rows is None:
        rows = _by_form(lines, source, names)
    found = []
    for position, row in enumerate(rows):
        index, name, capability = (row.get(key, "") for key in ("index", "name", "computecap"))
        gpu = Gpu(
            name=None if not name or name.startswith(("[", "ERR!", "N/A")) else name,
            capability=parse_capability(capability) if _CAPABILITY.fullmatch(capability) else None,
            memory_mib=memory_in(row.get("memorytotal")),
            faulty=any(_FAILED.fullmatch(row.get(key, "")) for key in ("name", "computecap", "memorytotal")),
        )
        number = int(index) if re.fullmatch(_FORMS["index"], index) else position
        found.append((number, gpu, driver_in(row.get("driverversion", "").replace(",", "."))))
    return found


def _by_header(lines: Sequence[str], source: str) -> list[dict[str, str]] | None:
    header = find_header(lines, lambda keys: bool({"name", "gpuname", "computecap"} & set(keys)))
    if header is None:
        return None
    at, separator, keys = header
    if {"node", "hostname", "host"} & set(keys):
        raise BadInput(
            f"{source} lists nodes, and this command takes one machine",
            "Run `envbuilder fleet plan` on that file.",
        )
    keys = ["name" if key == "gpuname" else key for key in keys]
    width = max(index for index, key in enumerate(keys) if key in ("name", *_FORMS)) + 1
    rows = []
    for number, line in enumerate(lines[at + 1 :], at + 2):
        cells = split_row(line, separator)
        if line == lines[at] or line.startswith(("GPU ", "#")) or sum(map(bool, cells)) < min(2, width):
            continue  # an empty row, or a message between the rows
        if len(cells) < width or any(cells[len(keys) :]):
            raise BadInput(
                f"{source}:{number}: the row has {len(cells)} cells, and the header {len(keys)}",
                "Fix that row.",
            )
        rows.append(dict(zip(keys, cells, strict=False)))
    return rows


def _by_form(lines: Sequence[str], source: str, names: GpuNames) -> list[dict[str, str]]:
    separator = max(SEPARATORS, key="".join(lines).count)
    table = [cells for line in lines if any(cells := split_row(line, separator))]
    rows = [_row_by_form(cells, source, names) for cells in table]
    # Keep the rows with as many cells as a row that surely describes a GPU. Other lines are prompts and titles.
    widths = {
        len(cells)
        for cells, row in zip(table, rows, strict=True)
        if names.match(row.get("name", ""), strict=True).models or {"driverversion", "computecap"} <= set(row)
    }
    return [
        row
        for cells, row in zip(table, rows, strict=True)
        if len(cells) in widths and (len(cells) == 1 or sum(map(bool, cells)) > 1)
    ]


def _row_by_form(cells: list[str], source: str, names: GpuNames) -> dict[str, str]:
    row = {}
    for key, form in _FORMS.items():
        values = [cell for cell in (cells[:1] if key == "index" else cells) if re.fullmatch(form, cell)]
        if key == "memorytotal":  # used and free memory look alike, and are smaller
            values = sorted(values, key=lambda cell: memory_in(cell) or 0)[-1:]
        if len(set(values)) > 1:
            raise BadInput(
                f"{source} has no header, and {' and '.join(values[:2])} cannot be told apart without column names",
                "Save it again with --format=csv, without noheader.",
            )
        if values:
            row[key] = values[0]
    texts = [cell for cell in cells if cell not in row.values() and re.search("[A-Za-z]", cell)]
    named = [cell for cell in texts if names.match(cell, strict=True).models] or texts
    return row | {"name": named[0]} if named else row

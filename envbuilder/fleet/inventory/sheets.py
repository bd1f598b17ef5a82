"""Read a spreadsheet's rows, finding the columns by name."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice
from operator import itemgetter
from typing import NamedTuple

from msgspec.structs import replace

from envbuilder.core.errors import BadInput
from envbuilder.core.fleet import Node
from envbuilder.core.hardware import Gpu, Host
from envbuilder.fleet.inventory.nodes import NOTHING, bad_row, gpus_in, node_names, parse_count, with_gpus
from envbuilder.fleet.inventory.slurm import gres_gpus
from envbuilder.fleet.inventory.titles import NEEDED, ambiguous, columns_of, holds, not_understood
from envbuilder.host import fields
from envbuilder.host.columns import MAX_TITLE_LINES, SEPARATORS, column_key, rows_below, split_row
from envbuilder.host.names import GpuNames

_SAMPLE = 200  # rows that are read to recognise a column with an unknown title
_TOTAL = re.compile(r"(?i)((grand |sub)?totals?|sum|[合总總小共][计計]):?")
_REMARK = re.compile(r"\(|.*:|.*\s.*\s")  # "(2 rows)", "Note: ..." or a sentence
_SPACES = (re.compile(r"\s{2,}|\t"), re.compile(r"\s+"))


class Sheet(NamedTuple):
    lines: Sequence[str]
    header: int
    separator: str
    titles: list[str]
    columns: dict[str, int]  # each field's column index

    def lacks(self, source: str) -> BadInput | None:
        """Return an error if a required column is missing and some other column was not recognised, else None.

        The caller raises the error only if no other file or flag supplies the missing values.
        """
        lacking = [field for field in NEEDED if field not in self.columns]
        unread = sum(map(bool, self.titles)) > len(self.columns)
        place = f"{source}:{self.header + 1}"
        return not_understood(place, self.titles, lacking) if lacking and unread else None


def _tables(lines: Sequence[str]) -> Iterator[tuple[Sequence[str], int, str, list[str]]]:
    """Yield each line that could be a table's header. Tables whose columns are separated by spaces come last."""
    top = [(index, line) for index, line in enumerate(lines[:MAX_TITLE_LINES]) if len(line) < 20_000]
    for index, line in top:
        for separator in sorted(filter(line.count, SEPARATORS), key=line.count, reverse=True):
            yield lines, index, separator, split_row(line, separator)
    for spaces in _SPACES:
        tabbed = [spaces.sub("\t", line.strip()) for line in lines]
        for index, _ in top:
            below = next(filter(None, tabbed[index + 1 : index + 4]), "")
            if 0 < tabbed[index].count("\t") <= below.count("\t"):
                yield tabbed, index, "\t", split_row(tabbed[index], "\t")


def find_sheet(lines: Sequence[str], source: str, names: GpuNames | None) -> Sheet | None:
    """Find the table of nodes in a file, or return None.

    If the GPU `names` are given, a column with an unknown title can also be recognised by the values in its cells.
    """
    found: Sheet | None = None
    for table, index, separator, titles in _tables(lines):
        if found and (table is not found.lines or index > found.header + 3):
            break
        keys = [column_key(title) for title in titles]
        try:
            columns = {field: keys.index(key) for field, key in columns_of(keys).items()}
            sheet = Sheet(table, index, separator, titles, columns)
            if names and "node" in columns:
                _infer(sheet, source, names)
        except BadInput as error:
            if error.code != "unknown-columns":
                raise
            raise BadInput(f"{source}:{index + 1}: {error.message}", error.remedy, code=error.code) from None
        # A column titled "name" lists GPUs, as in nvidia-smi's CSV, unless the table has a separate GPU column.
        enough = (
            {"gpu"}
            if "node" in columns and keys[columns["node"]] == "name"
            else {*NEEDED[1:], "capability", "glibc"}
        )
        # A caption such as "GPU nodes, by driver" may come before the real header, and look like one.
        if "node" in columns and enough & columns.keys() and (not found or _is_title(found, sheet)):
            found = sheet
    return found


def _is_title(above: Sheet, below: Sheet) -> bool:
    between = above.lines[above.header + 1 : below.header]
    has_rows = any(sum(map(bool, split_row(line, above.separator))) > 1 for line in between)
    return not has_rows and len(below.columns) > len(above.columns)


def _infer(sheet: Sheet, source: str, names: GpuNames) -> None:
    rows = [row for _, row in islice(rows_below(sheet.lines, sheet.header, sheet.separator, source), _SAMPLE)]
    for field in {"gpu", "driver"} - sheet.columns.keys():
        fitting = []
        for at in set(range(len(sheet.titles))) - set(sheet.columns.values()):
            cells = [
                cell for row in rows if at < len(row) and (cell := _plain(row[at])).lower() not in NOTHING
            ]
            if cells and holds(field, cells, names) and not holds(field, [sheet.titles[at]], names):
                fitting.append(at)
        if len(fitting) > 1:
            raise ambiguous(field, [sheet.titles[at] for at in sorted(fitting)])
        sheet.columns.update((field, at) for at in fitting)


def unknown_columns(lines: Sequence[str], source: str) -> BadInput | None:
    """Return the error for a table whose columns are not understood, or None if the text is not a table."""
    for table, index, separator, titles in _tables(lines):
        below = next((line for line in table[index + 1 : index + 4] if line.strip()), table[index])
        if sum(map(bool, titles)) > 1 and len(split_row(below, separator)) == len(titles):
            known = columns_of([column_key(title) for title in titles])
            lacking = [field for field in NEEDED if field not in known] or ["node"]
            return not_understood(f"{source}:{index + 1}", titles, lacking)
    return None


def _plain(cell: str) -> str:
    """Strip Markdown emphasis from a cell, and normalize its digits and spaces."""
    cell = (cell if cell.isascii() else unicodedata.normalize("NFKC", cell)).strip()
    return cell.strip("`*") if cell.startswith(("`", "**")) else cell


def read_sheet(sheet: Sheet, source: str, names: GpuNames) -> Iterator[Node]:
    keys, columns = [column_key(title) for title in sheet.titles], dict(sheet.columns)
    for key in filter(None, (keys[at] for at in columns.values())):
        if keys.count(key) > 1:
            raise BadInput(
                f"{source}:{sheet.header + 1}: two columns are called {key}", "Rename or remove one."
            )
    at, width = columns.pop("node"), len(keys)
    needed = max(columns.values()) + 1
    pick = itemgetter(*columns.values(), at)  # a tuple even for one column
    describe = cache(
        lambda cells: node_from_cells(dict(zip(columns, map(_plain, cells), strict=True)), names)
    )
    for line, row in rows_below(sheet.lines, sheet.header, sheet.separator, source):
        cut, spilled = len(row) < needed, len(row) > width and any(cell.strip() for cell in row[width:])
        if len(row) < width:
            row += [""] * (width - len(row))
        cells, name = pick(row)[:-1], _plain(row[at])
        kind = describe(cells)
        if not name and (kind.host.driver or any(gpu.name for gpu in kind.host.gpus) or kind.problem):
            if any(_TOTAL.fullmatch(_plain(cell)) for cell in row):
                continue
            raise BadInput(f"{source}:{line}: the row names no node", "Fill it in, and unmerge merged cells.")
        if not name or name[0] == "#" or _TOTAL.fullmatch(name):
            continue
        if not any(gpu.architecture for gpu in kind.host.gpus) and not kind.host.driver:
            if _REMARK.match(name) or (kind.problem and "node" in columns_of([column_key(name)])):
                continue  # a footnote, or the header again
        if name.isdigit() and keys[at].endswith("s"):
            message = f"{source}:{line}: {name} under {sheet.titles[at]!r} is a count, and not a node's name"
            raise BadInput(message, "Add a column node, with names or ranges such as gpu[01-08].")
        if spilled:
            remedy = f"Quote cells that hold {sheet.separator!r}."
            kind = bad_row(BadInput("the row has more cells than the header", remedy))
        elif cut and not any(cells):
            kind = bad_row(
                BadInput(
                    "the row has nothing but a name",
                    "Fill in its GPU and driver, or write none if it has no GPU.",
                )
            )
        for member in node_names(name.replace("\u3001", ","), source, line):
            yield replace(kind, name=member, file=source, line=line)


def node_from_cells(cells: dict[str, str], names: GpuNames) -> Node:
    """Build a node, with no name yet, from the cells of a spreadsheet's row."""
    given = {field: text.strip() for field, text in cells.items() if text.strip().lower() not in NOTHING}
    try:
        host = _host(given)
        count = parse_count(given.get("count", ""))
        text = given.get("gpu") or ("" if "capability" in given else cells.get("gpu", "").strip())
        counted = gres_gpus(text, names) if re.search(r"(?i)\bgpu:", text) else gpus_in(text, count, names)
        if not text and not counted and count is None and (host.driver or "capability" in given):
            counted = [(Gpu(), None)] if "gpu" in cells or "capability" in given else []
        if len(counted) == 1:
            counted = [(_with_details(counted[0][0], given), counted[0][1])]
    except BadInput as error:
        return bad_row(error)
    return replace(
        with_gpus(host, counted),
        gpus_listed=bool({"gpu", "capability", "count"} & cells.keys()),
        features=tuple(re.findall(r"[^\s,;]+", given.get("features", ""))),
        partitions=tuple(re.findall(r"[^\s,;*]+", given.get("partitions", ""))),
    )


def _with_details(gpu: Gpu, given: dict[str, str]) -> Gpu:
    if "capability" in given and not gpu.gfx:
        capability = fields.parse_capability(given["capability"])
        if gpu.capability and gpu.capability != capability:
            raise BadInput(
                f"{gpu.label} does not have the capability {capability}",
                "Correct the GPU's name or its capability.",
            )
        gpu = replace(gpu, capability=capability, candidates=())
    return replace(gpu, memory_mib=fields.memory_in(given.get("memory")))


def _host(given: dict[str, str]) -> Host:
    def number(field: str) -> str:
        # A spreadsheet treats 525.60 and 2.30 as decimals: it drops the last zero, and may use a decimal comma.
        text = given[field].lstrip("'").replace(",", ".")
        return text + "0" if re.fullmatch(r"[0-9]{3}\.[0-9]|2\.[1-9]", text) else text

    system, machine = given.get("os", "").lower(), given.get("machine", "").lower()
    windows = system.startswith(("win", "microsoft")) and "wsl" not in system
    # An "arch" column may name a GPU architecture such as Ampere, so use it only if it names a CPU.
    a_cpu = machine in fields.MACHINES or machine.startswith(("ppc", "power", "s390", "riscv"))
    known_driver = given.get("driver", "?").lower() not in ("?", "unknown", "tbd", "未知")
    return Host(
        driver=fields.parse_driver(number("driver")) if known_driver else None,
        glibc=fields.parse_glibc(number("glibc")) if "glibc" in given else None,
        os="windows" if windows else "linux" if system else None,
        wsl="wsl" in system,
        machine=fields.parse_machine(machine) if a_cpu else None,
    )

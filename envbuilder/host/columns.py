"""Find a table's header under any title rows, whichever separator it was saved with."""

import csv
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence

from envbuilder.core.errors import BadInput

SEPARATORS = ",;\t|\uff0c\uff1b\uff5c\u2502\u2503\u2551"  # also the full-width ones, and a drawn table's bars
MAX_TITLE_LINES = 100


def column_key(title: str) -> str:
    """Normalize a column's title to letters and digits, without its unit: "memory.total [MiB]" gives "memorytotal"."""
    plain = unicodedata.normalize("NFKC", title).lower()
    return re.sub(r"[\W_]", "", re.split(r"(?<=.)[\[(]", plain, maxsplit=1)[0])


def find_header(
    lines: Sequence[str], is_header: Callable[[list[str]], bool]
) -> tuple[int, str, list[str]] | None:
    """Find a table's header, and return its line index, its separator and its column keys."""
    for index, line in enumerate(lines[:MAX_TITLE_LINES]):
        if len(line) < 20_000:
            for separator in sorted(SEPARATORS, key=line.count, reverse=True)[:4]:
                keys = [column_key(cell) for cell in split_row(line, separator)]
                if is_header(keys):
                    return index, separator, keys
    return None


def split_row(line: str, separator: str) -> list[str]:
    try:
        return [
            cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
        ]
    except csv.Error:
        return []


def rows_below(
    lines: Sequence[str], header: int, separator: str, name: str
) -> Iterator[tuple[int, list[str]]]:
    """Yield each row below the header, with the number of its first line. A quoted cell may span lines."""
    body = (f"{line.rstrip(' ')}\n" for line in lines[header + 1 :])
    reader = csv.reader(body, delimiter=separator, skipinitialspace=True, strict=True)
    line = header + 2
    try:
        for row in reader:
            yield line, row
            line = header + 2 + reader.line_num
    except csv.Error as error:  # an open quote would otherwise swallow every row after it
        raise BadInput(f"{name}:{line}: not valid CSV: {error}", "Check that row's quotes.") from None

"""Read a Jupyter notebook as one Python file."""

import re
from dataclasses import dataclass, field

import msgspec

from envbuilder.wheels.distribution import Unreadable
from envbuilder.wheels.syntax import parse_file, parsing

_CELL_MAGICS_FOR_PYTHON = ("%%time", "%%capture", "%%prun", "%%px")
_MAGIC = re.compile(r"(\s*)(?:([\w, ]+=)\s*)?[!%](.*)")


class _Cell(msgspec.Struct):
    cell_type: str
    source: str | list[str] = ""


class _Document(msgspec.Struct):
    cells: list[_Cell]


@dataclass
class Notebook:
    # The Python lines, with `pass` in place of each IPython command.
    lines: list[str] = field(default_factory=list)
    places: list[tuple[int, int]] = field(default_factory=list)  # of each line: its cell, and its line there
    commands: list[str] = field(default_factory=list)  # what follows ! or %, as in "pip install trl"
    unparsed: list[int] = field(default_factory=list)  # the code cells that are not Python, and were left out


def read_notebook(path: str, content: bytes) -> Notebook:
    """Convert a notebook to Python. Cells are numbered from 1, Markdown cells included. Raises `Unreadable`."""
    try:
        cells = msgspec.json.decode(content.decode("utf-8-sig"), type=_Document).cells
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Unreadable(f"{path} is not a notebook of format 4 ({error})") from None
    notebook = Notebook()
    for number, cell in enumerate(cells, 1):
        if cell.cell_type != "code":
            continue
        text = "".join(cell.source).replace("\r\n", "\n")
        if text.lstrip().startswith("%%") and not text.lstrip().startswith(_CELL_MAGICS_FOR_PYTHON):
            notebook.commands += text.strip().split("\n")[1:] if re.match(r"\s*%%(ba)?sh", text) else []
            continue
        lines = text.split("\n")
        if not _is_python(lines):
            lines = _without_magics(lines, notebook.commands)
            if not _is_python(lines):
                notebook.unparsed.append(number)
                continue
        notebook.lines += lines
        notebook.places += ((number, line) for line in range(1, len(lines) + 1))
    return notebook


def _is_python(lines: list[str]) -> bool:
    try:
        with parsing(""):
            parse_file("", "\n".join(lines))
    except Unreadable:
        return False
    return True


def _without_magics(lines: list[str], commands: list[str]) -> list[str]:
    """Replace the `!` and `%` lines of a cell with valid Python, and append their commands to `commands`."""
    kept, continued = [], False
    for line in lines:
        magic = _MAGIC.fullmatch(line)
        if continued:
            commands[-1] = commands[-1].removesuffix("\\") + line
            kept.append("")
        elif magic:
            indent, target, command = magic.groups()
            commands.append(command.strip())
            kept.append(f"{indent}{target} get_ipython()" if target else f"{indent}pass")
        else:
            kept.append("" if re.fullmatch(r"\?{0,2}[\w.]+\?{1,2}|\?{1,2}[\w.]+", line) else line)
        continued = bool(continued or magic) and line.endswith("\\")
    return kept

"""A TOML document, and the lines that its keys and strings are on."""

import re
from collections import defaultdict

from envbuilder.core.files import parse_toml
from envbuilder.requirements.listed import Place

_STRING = re.compile(r"""\#.*|"((?:[^"\\]|\\.)*)"|'([^']*)'""")


class Toml:
    def __init__(self, text: str, file: str) -> None:
        self.document = parse_toml(text, file)
        self.text, self.file = text, file
        self._lines: dict[str, list[tuple[str, int]]] = defaultdict(list)
        table = ""
        for number, line in enumerate(text.split("\n"), 1):
            if header := re.match(r"\s*\[\[?([\w.-]+)\]", line):
                table = header[1]
                names = [table.rpartition(".")[2]]
            else:
                names = [found[1] or found[2] for found in _STRING.finditer(line[:4096])]
                names += re.findall(r"^\s*([\w.-]+)\s*=", line)
            for name in filter(None, names):
                self._lines[name.replace('\\"', '"')].append((table, number))

    def place(self, name: str, table: str = "") -> Place:
        """Return the line on which a key or a string first appears, preferring one inside `table`."""
        found = sorted(
            self._lines.get(name, []), key=lambda at: (at[0] != table, not at[0].startswith(table))
        )
        return Place(file=self.file, line=found[0][1] if found else None)

"""Collect the package versions that a log shows: installers' output, listings and environment reports."""

import re
from collections.abc import Collection, Iterator

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from envbuilder.core.value import Dotted

_MAX_LINE = 20_000  # "Successfully installed" lists a whole environment
_MAX_PACKAGES = 5000
_MAX_LINES_PER_BLOCK = 10_000
_NAME, _NUMBER = r"[A-Za-z0-9][\w.-]{0,80}", r"\d[\w.+!]{0,60}"
# What launchers, Docker and CI put before each line: "[rank0]: ", "#8 12.3 ", "2025-01-01T00:00:00Z ", "3: ".
LINE_PREFIX = r"(?:(?:\[[^]\n]{0,60}\]:?|#\d+|\d+\.\d+|\d{4}-\d\d-\d\dT\S+|\d+:) ){0,3}"
# Each starts with a literal, which `re` finds quickly. They only pick the lines to look at.
_MARKS = tuple(
    map(re.compile, (rb"==\d", rb"ersion: ?v?\d", rb"ly installed ", rb"dy satisfied: ", rb"Package {2,}V"))
)
_PINNED = re.compile(rf"{LINE_PREFIX} *(?:\+ )?({_NAME})==({_NUMBER})(?: \(from \S+\))?\s*")
_SATISFIED = re.compile(rf"Requirement already satisfied: ({_NAME}).* \(({_NUMBER})\)\s*\Z")
_FIELD = re.compile(rf"`?({_NAME})`? [Vv]ersion: ?v?({_NUMBER})")
_ROW = re.compile(rf"{LINE_PREFIX}({_NAME})(?: {{2,}}| (?=\d+\.))({_NUMBER})(?: .*)?\s*")
_RULE = re.compile(rf"{LINE_PREFIX}-+( -+)+\s*")


class LogVersions:
    """The package versions that a log shows. A later line replaces an earlier one, as a later install would."""

    def __init__(self, known: Collection[str]) -> None:
        self.found: dict[str, str] = {}
        self.python: Dotted | None = None
        self._known = known  # "CUDA version: 12.1" has the same form as "PEFT version: 0.14.0"

    def read(self, data: bytes, start: int, end: int) -> None:
        """Collect the versions from the lines of `data`, between `start` and `end`, that an installer or a report wrote."""
        places = sorted(found.start() for mark in _MARKS for found in mark.finditer(data, start, end + 20))
        done = 0
        for at in places[-_MAX_LINES_PER_BLOCK:]:
            if done <= at < end:
                before = re.split(rb"[\r\n]", data[max(at - 300, 0) : at])[-1]
                rest = re.split(rb"[\r\n]", data[at : at + _MAX_LINE], maxsplit=1)[0]
                done = at + len(rest)
                line = " ".join((before + rest).decode("utf-8-sig", "ignore").split())
                is_table = data.startswith(b"Package ", at)
                for name, number in _rows(data[done : done + 2**17]) if is_table else self._pins(line):
                    self._add(name, number)

    def _pins(self, line: str) -> Iterator[tuple[str, str]]:
        if listed := line.partition("Successfully installed ")[2]:
            yield from (word.rpartition("-")[::2] for word in listed.split())
        elif found := _PINNED.fullmatch(line) or _SATISFIED.search(line[:2000]):
            yield found[1], found[2]
        else:
            for name, number in _FIELD.findall(line[:2000]):
                package = "torch" if name.lower() == "pytorch" else canonicalize_name(name)
                if package == "python" and (minor := re.match(r"3\.\d{1,2}\b", number)):
                    self.python = Dotted(minor[0])
                elif package in self._known:
                    yield package, number.rstrip(".")

    def _add(self, name: str, number: str) -> None:
        if re.fullmatch(_NAME, name) and len(self.found) < _MAX_PACKAGES:
            try:
                self.found[canonicalize_name(name)] = str(Version(number))
            except InvalidVersion:
                return


def _rows(table: bytes) -> Iterator[tuple[str, str]]:
    """Yield the name and version in each row of `pip list`'s table, after its header."""
    for line in table.decode(errors="ignore").strip().splitlines():
        if row := _ROW.fullmatch(line):
            yield row[1], row[2]
        elif not _RULE.fullmatch(line):
            return

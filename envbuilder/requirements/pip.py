"""pip's requirements format: https://pip.pypa.io/en/stable/reference/requirements-file-format/

packaging, shlex and getopt do the parsing: pip-requirements-parser is too slow to import for a commit hook.
"""

import getopt
import os
import re
import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path

from envbuilder.core.errors import BadInput
from envbuilder.core.files import read_text
from envbuilder.core.sources import only_binary
from envbuilder.core.variables import VARIABLE, expanded
from envbuilder.requirements.entry import add_entry
from envbuilder.requirements.listed import Listed, Place, shown

MAX_DEPTH = 16
MAX_FILES = 200
MAX_LINES = 200_000

SHORT_OPTIONS = "r:c:e:i:f:C:"
LONG_OPTIONS = (
    "requirement=", "constraint=", "editable=", "index-url=", "pypi-url=", "extra-index-url=", "find-links=",
    "no-index", "pre", "prefer-binary", "require-hashes", "no-binary=", "only-binary=", "trusted-host=",
    "use-feature=", "hash=", "config-settings=", "global-option=", "install-option=", "no-build-isolation",
)  # fmt: skip
EDITABLE = re.compile(r"\s*(?:-e\s*|--editable[\s=]+)(\S.*)")
_WITHOUT_EFFECT = ("--hash", "--require-hashes", "--prefer-binary", "--use-feature")


def read_lines(
    listed: Listed, lines: Iterable[tuple[int, str]], file: str, *, constraint: bool = False
) -> None:
    for number, line in logical_lines(lines, file):
        place = Place(file=file, line=number)
        line = _expanded(listed, line, place)
        entry, *options = re.split(
            r"(?:^|\s)(?=--?[A-Za-z])", re.sub(r"\s--hash[= ]\S+", "", line), maxsplit=1
        )
        if entry.strip():
            add_entry(listed, entry, place, constraint=constraint)
        if options:
            _read_options(listed, options[0], place, constraint)


def read_text_of(listed: Listed, text: str, path: Path, *, constraint: bool = False) -> None:
    listed.includes.append(path.resolve())
    listed.files.append(path)
    read_lines(listed, enumerate(text.split("\n"), 1), str(path), constraint=constraint)
    listed.includes.pop()


def logical_lines(lines: Iterable[tuple[int, str]], file: str) -> Iterator[tuple[int, str]]:
    """Yield each line with its number, after joining continued lines and removing comments."""
    parts: list[str] = []
    first = 0
    for number, line in lines:
        if number > MAX_LINES:
            raise BadInput(f"{file} has over {MAX_LINES} lines", "Check that it is the right file.")
        first = first if parts else number
        line = re.split(r"(?:^|\s)#", line, maxsplit=1)[0].rstrip()
        parts.append(line.removesuffix("\\"))
        if not line.endswith("\\"):
            if whole := "".join(parts).strip():
                yield first, whole
            parts = []
    if whole := "".join(parts).strip():
        yield first, whole


def _expanded(listed: Listed, line: str, place: Place) -> str:
    if listed.lenient:  # a file that is only checked must not read secrets from variables
        return line
    line = expanded(line)
    for name in VARIABLE.findall(line):
        listed.findings.append(
            place.finding("warning", "variable-unset", f"${{{name}}} is not set", f"Set {name}.")
        )
    return line


def _read_options(listed: Listed, text: str, place: Place, constraint: bool) -> None:
    if editable := EDITABLE.match(text):
        # The rest may be a path with spaces, `name @ url`, or have a marker.
        entry = re.split(r"\s--", editable[1])[0].strip()
        quoted = len(entry) > 1 and entry[0] == entry[-1] in "'\""
        return add_entry(
            listed, entry[1:-1] if quoted else entry, place, constraint=constraint, editable=True
        )
    try:
        options, rest = getopt.gnu_getopt(shlex.split(text.replace("\\", "/")), SHORT_OPTIONS, LONG_OPTIONS)
    except (ValueError, getopt.GetoptError) as error:
        return listed.refuse(f"{shown(text)} is not valid in a requirements file: {shown(str(error))}", place)
    if rest:
        return listed.refuse(f"{shown(rest[0])} follows an option", place, "Put it on a line of its own.")
    for option, value in options:
        if not apply_option(listed, option, value, place, constraint) and option not in _WITHOUT_EFFECT:
            listed.note("option-ignored", f"the option {option} was left out", place)
    return None


def apply_option(listed: Listed, option: str, value: str, place: Place, constraint: bool = False) -> bool:
    """Apply one of pip's options to `listed`. Return False if it does not affect which packages come from where."""
    if option in ("-r", "--requirement", "-c", "--constraint"):
        if "://" in value:
            listed.refuse(f"{shown(value)} is not a local file", place, "Download it, and name the copy.")
        else:
            limits = constraint or option in ("-c", "--constraint")
            include(listed, place.folder / value, place, constraint=limits)
    elif option in ("-i", "--index-url", "--pypi-url", "--extra-index-url"):
        listed.add_index(value, main=option != "--extra-index-url")
    elif option in ("-f", "--find-links"):
        listed.add_links(value, place)
    elif option == "--only-binary":
        listed.only_binary = only_binary([*listed.only_binary, value])
    else:
        return False
    return True


def include(listed: Listed, path: Path, place: Place, *, constraint: bool = False) -> None:
    """Read into `listed` the requirements file that a `-r` or `-c` line at `place` includes."""
    name = os.path.normpath(path)
    listed.files_read += 1
    if len(listed.includes) >= MAX_DEPTH or listed.files_read > MAX_FILES:
        limits = f"{MAX_DEPTH} levels and {MAX_FILES} files"
        raise BadInput(
            f"{place}: the files included with -r or -c are over the limits of {limits}",
            "Merge some of the files.",
        )
    if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on a name that is too long)
        raise BadInput(
            f"{place}: there is no file {shown(name)}",
            "Check the path, which is relative to the file that names it.",
        )
    if path.resolve() in listed.includes:
        raise BadInput(f"{place}: {name} includes itself", "Remove that line.")
    read_text_of(listed, read_text(path), Path(name), constraint=constraint)

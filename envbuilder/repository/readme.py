"""The install commands in a README or a notebook."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from envbuilder.core.files import plain_spaces
from envbuilder.core.request import UserRequirement
from envbuilder.core.versions import parse_requirement, requirement_name
from envbuilder.requirements.conda import conda_listed, conda_spec
from envbuilder.requirements.listed import Place

# A command starts a line, a span in backticks or the next part of a shell line. Elsewhere it is prose.
_COMMAND = re.compile(
    r"(?:\A[\s$%!>*-]*|`|&&|;)\s*(?:\w+=\S+ +)*(?:python[\d.]* -m |uv )?"
    r"(?P<tool>pip3?|conda|mamba|micromamba) +(?:install|create) +(?P<words>(?:(?!&&| #)[^`;|])+)"
)
_PYTHON = re.compile(r"(?:create .*python ?==? ?|venv .*--python[ =])(3\.\d{1,2})")
_TAKE_A_VALUE = re.compile(
    r"-[cefinpt]|--(channel|constraint|editable|file|find-links|name|prefix|python|target|trusted-host|\S*index-url"
    r"|no-binary|only-binary|config-settings|torch-backend|upgrade-strategy)"
)
_NOT_PACKAGES = re.compile(r"pip|uv|wheel|requirements?|.*-(txt|ya?ml|py|whl|gz|zip)")
_MAX_LINE = 2000


@dataclass
class Instructions:
    """What the install commands ask for. URLs are ignored, since a URL in a README is often one of several options."""

    requirements: list[UserRequirement] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)  # given to -r
    python: str | None = None


def read_instructions(lines: Iterable[str], path: Path) -> Instructions:
    found = Instructions()
    for number, line in _joined(lines):
        place = Place(file=str(path), line=number)
        if python := _PYTHON.search(line):
            found.python = found.python or python[1]
        for command in _COMMAND.finditer(line):
            texts = list(_arguments(command["words"], path.parent, found.files))
            if not command["tool"].startswith("pip"):
                specs = list(filter(None, (conda_spec(text, place) for text in texts)))
                texts = [line.requirement for line in conda_listed(specs).requirements]
            found.requirements += [
                UserRequirement(requirement=text, file=place.file, line=number)
                for text in texts
                if (parsed := parse_requirement(text)) and not parsed.url
                if not _NOT_PACKAGES.fullmatch(requirement_name(text) or "")
            ]
    return found


def _joined(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    """Yield each line joined with its backslash continuations, and the number of its first line."""
    start, text = 1, ""
    for number, line in enumerate(lines, 1):
        text += plain_spaces(line).rstrip()
        if text.endswith("\\") and len(text) < _MAX_LINE:
            text = f"{text[:-1]} "
        else:
            yield start, text[:_MAX_LINE]
            start, text = number + 1, ""


def _arguments(text: str, folder: Path, files: list[Path]) -> Iterator[str]:
    """Yield a command's positional arguments, and add the files that it gives to -r to `files`."""
    try:
        words = iter(shlex.split(text))
    except ValueError:
        return
    for word in words:
        if word in ("-r", "--requirement"):
            path = Path(os.path.normpath(folder / next(words, "")))
            files += [path] if os.path.isfile(path) else []  # noqa: PTH113 (Path's raises for a long name)
        elif _TAKE_A_VALUE.fullmatch(word):
            next(words, None)
        elif not word.startswith("-") and word.count("(") < 8:
            yield word

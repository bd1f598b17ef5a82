"""Find and read the files in which a repository declares its packages."""

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from packaging.utils import canonicalize_name

from envbuilder.core.errors import BadInput
from envbuilder.core.files import parse_toml, read_text
from envbuilder.core.finding import Finding
from envbuilder.core.request import LocalProject, UserRequirement
from envbuilder.repository.readme import Instructions, read_instructions
from envbuilder.requirements import Listed, read_requirements
from envbuilder.requirements.setup_script import parse_setup

_MAIN_LIST = re.compile(r"require(ments?)?\.(txt|in)")
_OTHER_LIST = re.compile(r".*(require|\breqs?\b).*\.(txt|in)")
_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
_CONDA_FILE = re.compile(r"(.*[_-])?(environment|env|conda)([_.-].*)?\.ya?ml")
_README = re.compile(r"(readme|install(ation)?)([_.-]\w+)?(\.(md|rst|txt))?")


@dataclass
class Declarations:
    """What a repository says about its packages."""

    # The files whose packages are all installed, by path.
    taken: dict[str, Listed] = field(default_factory=dict)
    # Requirements from other files and from extras. Each is installed only if the code imports its package.
    offered: list[UserRequirement] = field(default_factory=list)
    instructions: list[Instructions] = field(default_factory=list)
    python: str | None = None  # of .python-version
    python_hint: str | None = None  # the Python that the authors used, according to a README or a conda file
    files: list[Path] = field(default_factory=list)  # every file that was read
    findings: list[Finding] = field(default_factory=list)

    def read_folders(self, folders: Sequence[Path], *, take: bool, topics: Iterable[str] = ()) -> None:
        """Read the declarations in `folders`, which go from a script's own folder up to the repository's root.

        With `take`, the packages of the nearest folder that lists any go into `taken`, with each extra whose name is in
        `topics`, such as "train". The packages of every file go into `offered`.
        """
        for folder in folders:
            files = {path.name.lower(): path for path in _files_in(folder)}
            readmes = [path for name, path in files.items() if _README.fullmatch(name)]
            instructions = list(map(self._read_readme, sorted(readmes, key=lambda path: len(path.name))))
            named = [path for each in instructions for path in each.files if path.parent == folder]
            main = [path for name, path in files.items() if _MAIN_LIST.fullmatch(name)][-1:]
            others = [path for name, path in files.items() if _OTHER_LIST.fullmatch(name)]
            others += [path for path in _files_in(folder / "requirements") if path.suffix == ".txt"]
            conda = [path for name, path in files.items() if _CONDA_FILE.fullmatch(name)]
            conda.sort(key=lambda path: path.stem != "environment")
            projects = [files[name] for name in _PROJECT_FILES if name in files]
            # The first group that lists any package is taken.
            groups = [[*(main or named[:1]), *projects], conda[:1], others if len(others) == 1 else []]
            for group in groups:
                if take and any([self.take(path, topics) for path in group]):  # noqa: C419 (each is read)
                    take = False
            for path in dict.fromkeys(
                [*main, *projects, *(p for each in instructions for p in each.files), *conda, *others]
            ):
                self._offer(path)
            if ".python-version" in files and not self.python:
                self.files.append(files[".python-version"])
                stated = re.search(r"(?m)^[^#\d]*(3\.\d{1,2})", read_text(files[".python-version"]))
                self.python = stated and stated[1]

    def take(self, path: Path, topics: Iterable[str] = ()) -> bool:
        """Add a file to `taken`, with its extras that are named in `topics`. Return whether it lists any package."""
        listed = self._read(path, [name for name in extras_of(path) if name.lower() in topics])
        if listed and listed.requirements:
            self.taken.setdefault(str(path), listed)
        return str(path) in self.taken

    def take_project(self, folder: Path, topics: Iterable[str] = ()) -> None:
        for path in filter(Path.is_file, (relative(folder / name) for name in _PROJECT_FILES)):
            self.take(path, topics)

    def _offer(self, path: Path) -> None:
        if listed := self._read(path, extras_of(path), quiet=True):
            self.offered += (line for line in listed.requirements if not line.constraint)

    def _read(self, path: Path, extras: Sequence[str], *, quiet: bool = False) -> Listed | None:
        self.files.append(path)
        try:
            listed = read_requirements(path, extras, lenient=True)
        except BadInput as error:
            # A pyproject.toml often holds nothing but the settings of tools.
            if not quiet and path.name != "pyproject.toml":
                message = f"{path} was left out: {error.message}"
                self.findings.append(Finding(code="not-understood", severity="warning", message=message))
            return None
        if _CONDA_FILE.fullmatch(path.name.lower()):
            used = re.match(r"==(3\.\d+)", listed.python or "")
            self.python_hint, listed.python = self.python_hint or (used and used[1]), None
        return listed

    def _read_readme(self, path: Path) -> Instructions:
        self.files.append(path)
        found = read_instructions(path.read_text("utf-8-sig", errors="replace").splitlines(), path)
        self.instructions.append(found)
        self.python_hint = self.python_hint or found.python
        return found


def extras_of(path: Path) -> list[str]:
    with suppress(BadInput, AttributeError, TypeError):
        if path.name == "pyproject.toml":
            return list(parse_toml(read_text(path), path).get("project", {}).get("optional-dependencies", ()))
        if path.name in _PROJECT_FILES:
            return list(parse_setup(path).extras)
    return []


def project_at(folder: Path) -> tuple[LocalProject, bool] | None:
    """Return the installable project in a folder, and whether it has extensions to compile."""
    name, compiled = None, False
    for path in filter(Path.is_file, (folder / file for file in _PROJECT_FILES)):
        with suppress(BadInput, AttributeError):
            if path.suffix == ".toml":
                tables = parse_toml(read_text(path), path)
                table = tables.get("project") or tables.get("tool", {}).get("poetry", {})
                name = table.get("name") if "build-system" in tables else None
            else:
                setup = parse_setup(path)
                name, compiled = name or setup.name, compiled or setup.has_extensions
    if not (isinstance(name, str) and re.fullmatch(r"[A-Za-z0-9][\w.-]*", name, re.ASCII)):
        return None
    return LocalProject(name=canonicalize_name(name), path=str(folder.absolute())), compiled


def relative(path: Path) -> Path:
    return Path(os.path.relpath(path))


def _files_in(folder: Path) -> list[Path]:
    return sorted(filter(Path.is_file, folder.iterdir())) if folder.is_dir() else []

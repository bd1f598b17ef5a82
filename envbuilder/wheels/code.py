"""Find the user's scripts and notebooks, and the user's modules that they import. The code is read, never run."""

import ast
import io
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cache
from importlib.util import decode_source
from itertools import islice, takewhile
from pathlib import Path
from typing import IO, NamedTuple

from envbuilder.core.errors import BadInput
from envbuilder.wheels.cache import digest
from envbuilder.wheels.code_imports import Import, imports_in, is_main_test, path_words
from envbuilder.wheels.distribution import MAX_MEMBER_BYTES, Distribution, Unreadable, reading
from envbuilder.wheels.notebook import Notebook, read_notebook
from envbuilder.wheels.standard_modules import STANDARD_IN_SOME_PYTHON
from envbuilder.wheels.syntax import parse_file, parsing

YOUR_CODE = "your code"  # the proof treats the user's code as a package with this name
MAX_CODE_FILES = 5000
MAX_NOTEBOOK_BYTES = 256 * 2**20  # with its outputs
_MAX_FOLDERS = 20_000
_NOT_SEARCHED = {"node_modules", "site-packages", "__pycache__", "build", "wandb"}
_NOT_SCRIPTS = {"tests", "test", "docs", "doc", "third_party", "setup.py", "conftest.py", "versioneer.py"}


class _File(NamedTuple):
    content: bytes
    imports: tuple[Import, ...] = ()
    has_main: bool = False  # it has `if __name__ == "__main__":`
    # If the file mentions sys.path: the folder names that its strings could refer to.
    path_words: frozenset[str] = frozenset()


@dataclass
class Program:
    """One script, and the user's modules that it can import."""

    script: str
    named: bool  # the user named the script itself, not only its folder
    module: str = "__main__"  # "pkg.__main__" for a script that needs `python -m`
    # Each module's file, or "" for a folder with no __init__.py.
    modules: dict[str, str] = field(default_factory=dict)
    # The folder of each top-level module that is not in the script's folder. Python finds such a module only if the
    # repository is installed or on sys.path, and prefers an installed package of the same name.
    elsewhere: dict[str, Path] = field(default_factory=dict)
    imports: list[Import] = field(default_factory=list)  # the imports of third-party modules


class Code(Distribution):
    """The user's own code, presented as a package. Its files are named by their paths from the working folder."""

    def __init__(self, paths: Iterable[str | Path]) -> None:
        """Read the code at each path: a script, a notebook or a folder. Raises `BadInput` if one cannot be read."""
        super().__init__(YOUR_CODE, "")
        self.notebooks: dict[str, Notebook] = {}
        self.unreadable: dict[str, str] = {}  # the reason, for each file that cannot be read
        self._files: dict[str, _File] = {}
        self._sources_under = cache(lambda top: list(_sources_under(top)))
        self._found, self._shown = cache(_found), cache(_shown)
        programs = [program for path in paths for program in self._programs_at(Path(path))]
        self.programs = list({item.script: item for item in sorted(programs, key=lambda p: p.named)}.values())
        layout = [(item.script, item.named, item.modules, sorted(item.elsewhere)) for item in self.programs]
        self.key = digest(layout, sorted((path, file.content) for path, file in self._files.items()))

    def files(self) -> Mapping[str, int]:
        return {path: len(file.content) for path, file in self._files.items()}

    def open(self, path: str) -> AbstractContextManager[IO[bytes]]:
        if path in self.unreadable:
            raise Unreadable(self.unreadable[path])
        return io.BytesIO(self._files[path].content)

    def requirements(self) -> list[str]:
        return []

    def imports(self) -> list[Import]:
        """Return the imports of third-party modules: required ones before optional ones, and top-level ones first."""
        found = dict.fromkeys(item for program in self.programs for item in program.imports)
        return sorted(found, key=lambda item: (item.optional, item.in_function))

    def place(self, path: str, line: int) -> str:
        """Return "train.py:12", or "train.ipynb, cell 3, line 2"."""
        if (notebook := self.notebooks.get(path)) and 0 < line <= len(notebook.places):
            return "{}, cell {}, line {}".format(path, *notebook.places[line - 1])
        return f"{path}:{line}"

    def _programs_at(self, path: Path) -> list[Program]:
        if path.is_file():
            program = self._program(path.absolute(), named=True)
            if why := self.unreadable.get(program.script):
                raise BadInput(why, "Give --code a Python script, a notebook or a folder.")
            return [program]
        if not path.is_dir():
            raise BadInput(
                f"there is no script, notebook or folder {path}", "Check the path given to --code."
            )
        folder = path.absolute()
        files = [
            file
            for file in self._sources_under(folder)
            if _NOT_SCRIPTS.isdisjoint(file.relative_to(folder).parts) and not file.name.startswith("test_")
        ]
        if not files:
            raise BadInput(
                f"the folder {path} has no Python script or notebook", "Check the path given to --code."
            )
        # A module that a script imports is not a program itself. Only the parts that the script uses are checked.
        programs, reached = [], set[str]()
        for file in sorted(files, key=lambda file: not self._read(file).has_main):
            if self._read(file).has_main or _shown(file) not in reached:
                programs.append(self._program(file, named=False))
                reached.update(programs[-1].modules.values())
        return programs

    def _program(self, script: Path, *, named: bool) -> Program:
        program, top = Program(_shown(script), named), repository_of(script)
        roots = [folder for folder in script.parents if folder.is_relative_to(top)] + [top / "src"]
        waiting = [(script, "", False, False)]  # file, its package, optional, in a function
        if any(item.module.startswith(".") for item in self._read(script).imports):
            inside = list(takewhile(lambda folder: (folder / "__init__.py").is_file(), script.parents))
            root = (inside or [script.parent])[-1].parent
            package = ".".join(script.parent.relative_to(root).parts)
            program.module, roots = f"{package}.__main__", [root, *roots]
            program.modules |= {name: _shown(file) for name, file in _modules_at(root, package).items()}
            waiting = [(script, package, False, False)]
            waiting += (
                (file, name, False, False) for name, file in _modules_at(root, package).items() if file
            )
        seen, homes = set(waiting), {program.module.partition(".")[0]: roots[0]}
        for file, package, optional, in_function in waiting:
            if words := self._read(file).path_words:
                folders = dict.fromkeys(other.parent for other in self._sources_under(top))
                added = (
                    folder for other in folders for folder in (other, other.parent) if folder.name in words
                )
                roots += (folder for folder in dict.fromkeys((file.parent, *added)) if folder not in roots)
            for written in self._read(file).imports:
                item = written.reached(package, optional, in_function)
                wanted = item.module, item.names
                if not item.top or (
                    item.top in STANDARD_IN_SOME_PYTHON and not self._found(roots[0], *wanted)
                ):
                    continue
                home = homes.get(item.top) or next(
                    (root for root in roots if self._found(root, *wanted)), None
                )
                if home is None:
                    program.imports.append(item)
                    continue
                homes[item.top] = home
                program.elsewhere |= {} if home == roots[0] else {item.top: home}
                for name, found in self._found(home, *wanted).items():
                    program.modules[name] = self._shown(found)
                    inner = name if found and found.name == "__init__.py" else name.rpartition(".")[0]
                    if found and (step := (found, inner, item.optional, item.in_function)) not in seen:
                        seen.add(step)
                        waiting.append(step)
        return program

    def _read(self, file: Path) -> _File:
        if (path := self._shown(file)) not in self._files:
            if len(self._files) >= MAX_CODE_FILES:
                raise BadInput(
                    f"the code has more than {MAX_CODE_FILES:,} Python files",
                    "Give --code the scripts that you run.",
                )
            try:
                self._files[path] = self._parse(file, path)
            except Unreadable as error:
                self._files[path], self.unreadable[path] = _File(b""), str(error)
        return self._files[path]

    def _parse(self, file: Path, path: str) -> _File:
        is_notebook = file.suffix.lower() == ".ipynb"
        limit = MAX_NOTEBOOK_BYTES if is_notebook else MAX_MEMBER_BYTES
        with reading(path):
            if file.stat().st_size > limit:
                raise Unreadable(f"{path} is larger than {limit // 2**20} MiB")
            content = file.read_bytes()
        with parsing(path):
            if is_notebook:
                self.notebooks[path] = read_notebook(path, content)
                content = "\n".join(self.notebooks[path].lines).encode()
            tree = ast.Module(parse_file(path, decode_source(content))[0], [])
            imports = tuple(imports_in(tree, path))
        return _File(content, imports, any(map(is_main_test, tree.body)), path_words(tree))


def repository_of(script: Path) -> Path:
    """Return the top folder of the code that a script belongs to: its git checkout, or else the working folder."""
    folders = script.absolute().parents
    checkout = next((folder for folder in folders if (folder / ".git").exists()), None)
    return checkout or (Path.cwd() if Path.cwd() in folders else folders[0])


def _shown(file: Path | None) -> str:
    return Path(os.path.relpath(file)).as_posix() if file else ""


def _sources_under(top: Path) -> Iterator[Path]:
    """Yield the Python files and notebooks in a folder, without hidden folders and installed environments."""
    for folder, folders, files in islice(os.walk(top), _MAX_FOLDERS):
        if "pyvenv.cfg" in files or "conda-meta" in folders:
            folders.clear()
            continue
        folders[:] = sorted(name for name in folders if name[0] != "." and name not in _NOT_SEARCHED)
        paths = (Path(folder, name) for name in sorted(files) if name.lower().endswith((".py", ".ipynb")))
        yield from filter(Path.is_file, paths)


def _modules_at(root: Path, dotted: str) -> dict[str, Path | None]:
    """Map a module and its parent packages to their files, as far as they exist. None is a folder with no __init__.py."""
    found: dict[str, Path | None] = {}
    parts = dotted.split(".")
    for count in range(1, len(parts) + 1):
        place = root.joinpath(*parts[:count])
        file = next(filter(os.path.isfile, (place / "__init__.py", Path(f"{place}.py"))), None)
        if not (parts[count - 1] and (file or os.path.isdir(place))):  # noqa: PTH112 (it never raises)
            break
        found[".".join(parts[:count])] = file
    return found


def _found(root: Path, module: str, names: tuple[str, ...]) -> dict[str, Path | None]:
    """Return the modules that an import loads from the folder `root`, or {} if it finds only folders and no Python file."""
    found = _modules_at(root, module)
    for name in names if module in found else ():
        found |= _modules_at(root, f"{module}.{name}")
    return found if any(found.values()) else {}

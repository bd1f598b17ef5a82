"""A distribution as Python's import system sees it: modules by name."""

import re
from collections.abc import Mapping
from functools import cached_property

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from envbuilder.core.versions import parse_requirement
from envbuilder.verify.source import SourceFile
from envbuilder.verify.summaries import Summaries
from envbuilder.wheels.code import Code
from envbuilder.wheels.distribution import Distribution, FilesUnreachable, Unreadable

NOT_FOR_IMPORT = frozenset({
    "tests", "test", "testing", "examples", "example", "docs", "scripts", "benchmarks", "benchmark", "setup",
    "conftest", "vendor", "third_party",
})  # fmt: skip
_EXTENSION_SUFFIX = re.compile(r"(\.(abi3|cpython-[^/.]+|cp\d+-[^/.]+))?\.(so|pyd)\Z")


class PackageFiles:
    """The files of one release of one package. Parsed files stay in memory, for reuse in later proofs."""

    def __init__(self, distribution: Distribution) -> None:
        """Read the package's list of files and its metadata. Raises `FilesUnreachable` if the site's own index fails."""
        self.distribution, self.name, self.version = distribution, distribution.name, distribution.version
        self.unreadable: str | None = None  # why none of it can be read
        self.files: Mapping[str, int] = {}
        self.requirements: list[Requirement] = []
        self._sources: dict[
            str, SourceFile | str
        ] = {}  # by path: the parsed file, or why it cannot be parsed
        self._fetched = False
        self._summaries = Summaries(self.name)
        try:
            self.files = distribution.files()
            self.requirements = list(filter(None, map(parse_requirement, distribution.requirements())))
        except Unreadable as error:
            if isinstance(error, FilesUnreachable) and distribution.on_index:
                raise
            self.files, self.unreadable = {}, str(error)

    def __str__(self) -> str:
        return str(self.distribution)

    @cached_property
    def modules(self) -> dict[str, str]:
        """Each module's file, by the module's name. A namespace package, which has no __init__.py, has ""."""
        found: dict[str, str] = {}
        for path in self.files:
            if path.endswith((".py", ".pyc")):
                stem = path.rpartition(".")[0].removesuffix("/__init__")
            elif path.endswith((".so", ".pyd")):
                stem = _EXTENSION_SUFFIX.sub("", path).removesuffix("/__init__")
            else:
                continue
            if "." not in stem:
                name = stem.replace("/", ".")
                found[name] = max(found.get(name, path), path, key=_import_priority)
        for folder in {path.rpartition("/")[0] for path in self.files}:
            while folder:
                if "." not in folder:
                    found.setdefault(folder.replace("/", "."), "")
                folder = folder.rpartition("/")[0]
        # torch/_C.so hides the folder torch/_C, which holds its stubs.
        hidden = tuple(f"{name}." for name, path in found.items() if path and "/__init__." not in path)
        hiding = {name.rpartition(".")[0] + "." for name in found}.intersection(hidden)
        return (
            {name: path for name, path in found.items() if not name.startswith(tuple(hiding))}
            if hiding
            else found
        )

    @cached_property
    def main_modules(self) -> list[str]:
        """The modules that a user imports from this package: `yaml` for pyyaml, or `pyannote.audio` in a namespace."""
        modules = self.modules
        outermost = [
            name
            for name, path in modules.items()
            if path and name.count(".") < 3 and not any(modules.get(parent) for parent in parents_of(name))
            if all(part.isidentifier() and part[0] != "_" for part in name.split("."))
        ]
        namesakes = [name for name in outermost if canonicalize_name(name) == self.name]
        namespaces = [name for name in modules if canonicalize_name(name) == self.name]
        others = [name for name in outermost if NOT_FOR_IMPORT.isdisjoint(name.split("."))]
        folders = [name for name in others if modules[name].endswith("/__init__.py")]
        return sorted(namesakes or namespaces or folders or others)

    @cached_property
    def required(self) -> frozenset[str]:
        """The packages that this one always requires, whichever extras are chosen."""
        return frozenset(
            canonicalize_name(line.name) for line in self.requirements if "extra" not in str(line.marker)
        )

    @cached_property
    def optional(self) -> frozenset[str]:
        """The packages that only this one's extras require."""
        return frozenset(canonicalize_name(line.name) for line in self.requirements) - self.required

    @cached_property
    def extensions(self) -> list[str]:
        """The paths of the package's compiled extension modules."""
        return sorted(path for path in self.modules.values() if path.endswith((".so", ".pyd")))

    @cached_property
    def has_path_file(self) -> bool:
        """Whether the package installs a .pth file, which can add folders to sys.path.

        The .pth file of setuptools is ignored, because it adds no folder.
        """
        return self.name != "setuptools" and any(
            path.endswith(".pth") and "/" not in path for path in self.files
        )

    @cached_property
    def nested_names(self) -> frozenset[str]:
        """The names of the package's nested files and folders, which a change to sys.path could make importable."""
        return frozenset(part.partition(".")[0] for path in self.files for part in path.split("/")[1:])

    def read(self, path: str) -> bytes:
        """Return a Python file's bytes. The first call fetches all such files together."""
        if not self._fetched:
            self.distribution.prefetch(file for file in self.files if file.endswith((".py", ".pyi")))
            self._fetched = True
        return self.distribution.read(path)

    def save_summaries(self) -> None:
        self._summaries.save()

    def source(self, path: str) -> SourceFile:
        """Parse one of the package's Python files, or return it from memory. Raises `Unreadable`."""
        if path not in self._sources:
            try:
                self._sources[path] = self._summaries.parse(path, self.read(path))
            except FilesUnreachable:
                raise
            except Unreadable as error:
                self._sources[path] = str(error)
        if isinstance(source := self._sources[path], str):
            raise Unreadable(source)
        return source


class CodeFiles(PackageFiles):
    """The user's own code. `modules` is empty, because the file that an import finds depends on which script runs."""

    def __init__(self, code: Code) -> None:
        super().__init__(code)
        self.code = code
        self.modules = {}

    def save_summaries(self) -> None:
        """Do nothing: the user's code is never written to the cache, which others may share."""


def _import_priority(path: str) -> tuple[bool, bool, bool]:
    """Sort key for a module's files, as Python prefers them: a folder, a compiled module, source, and then bytecode."""
    return "/__init__." in path, path.endswith((".so", ".pyd")), path.endswith(".py")


def parents_of(module: str) -> list[str]:
    """Return ["a", "a.b"] for "a.b.c"."""
    parts = module.split(".")
    return [".".join(parts[:end]) for end in range(1, len(parts))]

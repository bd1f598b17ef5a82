"""A distribution as Python's import system sees it: modules by name."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from envbuilder.core.versions import parse_requirement
from envbuilder.verify.lookahead import TESTS, Lookahead
from envbuilder.verify.source import Source, imported_names
from envbuilder.wheels.cache import recall, remember
from envbuilder.wheels.distribution import Distribution, Unreadable

_NOT_FOR_IMPORT = {
    "tests", "test", "testing", "examples", "example", "docs", "scripts", "benchmarks", "setup", "conftest",
    "vendor", "third_party",
}  # fmt: skip
_EXTENSION = re.compile(r"(\.(abi3|cpython-[^/.]+|cp\d+-[^/.]+))?\.(so|pyd)\Z")
_NOT_GATHERED = re.compile(r"\.(modular|convert)_\w+\Z")  # by transformers' create_import_structure_from_path
_ALL = re.compile(rb"\n__all__ *= *[\[(]([^\])]*)")


class Package:
    def __init__(self, distribution: Distribution) -> None:
        self.distribution, self.name, self.version = distribution, distribution.name, distribution.version
        self.unread: dict[str, Unreadable] = {}  # by path; "" stands for all of it
        self._ahead = Lookahead(distribution)
        self._sources: dict[str, Source | None] = {}
        self._stubs: dict[tuple[str, bool], list[Source]] = {}
        self._imports: set[str] = set()
        self._exports: dict[str, dict[str, str]] = {}

    def __str__(self) -> str:
        return str(self.distribution)

    def fetch_listing(self) -> None:
        """For threads: before Python 3.12, a cached property holds one lock for all packages."""
        with suppress(Unreadable):
            self.distribution.files()
            self.distribution.requirements()

    @cached_property
    def modules(self) -> dict[str, str]:
        """Each module's file. A folder with no __init__.py has ""."""
        try:
            files = self.distribution.files()
        except Unreadable as error:
            self.unread[""] = error
            return {}
        found: dict[str, str] = {}
        for path in files:
            if path.endswith(".py"):
                stem = path[:-3].removesuffix("/__init__")
            elif path.endswith((".so", ".pyd")):
                stem = _EXTENSION.sub("", path).removesuffix("/__init__")
            else:
                continue
            if "." not in stem and not (name := stem.replace("/", ".")).startswith("."):
                # Python takes a folder first, and then a compiled module.
                found[name] = max(
                    found.get(name, path), path, key=lambda file: ("/__init__." in file, file[-3:] != ".py")
                )
        for folder in {path.rpartition("/")[0] for path in files}:
            while folder and "." not in folder:
                found.setdefault(folder.replace("/", "."), "")
                folder = folder.rpartition("/")[0]
        return found

    @cached_property
    def main_modules(self) -> list[str]:
        """What `import` names to use this package: `yaml`, or `pyannote.audio` below a shared folder."""
        modules = self.modules
        outermost = [
            name
            for name, path in modules.items()
            if path and name.count(".") < 3 and not any(modules.get(parent) for parent in _parents(name))
            if all(part.isidentifier() and part[0] != "_" for part in name.split("."))
        ]
        named = [name for name in outermost if canonicalize_name(name) == self.name]
        others = [name for name in outermost if "." not in name and name not in _NOT_FOR_IMPORT]
        folders = [name for name in others if modules[name].endswith("/__init__.py")]
        shared = [name for name in modules if canonicalize_name(name) == self.name]  # it has no __init__.py
        return named or shared or sorted(folders or others)[:3]

    def public_modules(self) -> list[str]:
        """The nearest to the top first."""
        tops = tuple(f"{name}." for name in self.main_modules)
        found = (
            name
            for name, path in self.modules.items()
            if name.startswith(tops) and path.endswith(".py") and _NOT_FOR_IMPORT.isdisjoint(name.split("."))
            if "._" not in name and ".test_" not in name
        )
        return sorted(found, key=lambda name: (name.count("."), name))

    @cached_property
    def requirements(self) -> list[Requirement]:
        with suppress(Unreadable):
            return list(filter(None, map(parse_requirement, self.distribution.requirements())))
        return []

    @cached_property
    def required(self) -> frozenset[str]:
        return frozenset(
            canonicalize_name(line.name) for line in self.requirements if "extra" not in str(line.marker)
        )

    @cached_property
    def optional(self) -> frozenset[str]:
        """The packages that only its extras ask for."""
        return frozenset(canonicalize_name(line.name) for line in self.requirements) - self.required

    def size(self, module: str) -> int:
        return self.distribution.files().get(self.modules[module], 0)

    def prefetch(self) -> None:
        self._ahead.fetch_likely()

    def prefetch_if_small(self) -> None:
        self._ahead.fetch_if_small()

    @cached_property
    def _program(self) -> list[str]:
        """Its Python files without its tests."""
        return [path for path in self.modules.values() if path.endswith(".py") and not TESTS.search(path)]

    def expect(self, modules: Iterable[str]) -> None:
        """Those of them that it has are about to be read."""
        self._ahead.before_reading(*filter(None, map(self.modules.get, modules)))

    def prefetch_files(self, paths: Iterable[str]) -> None:
        self._ahead.fetch(paths)

    @property
    def files_read(self) -> list[str]:
        return list(self._sources)

    def source(self, path: str) -> Source | None:
        if path not in self._sources:
            self._ahead.before_reading(path)
            try:
                known = path in self.distribution.files()
                self._sources[path] = Source(path, self.distribution.read(path)) if known else None
            except Unreadable as error:
                self.unread[path], self._sources[path] = error, None
        return self._sources[path]

    @cached_property
    def has_path_file(self) -> bool:
        files = self.distribution.files() if self.modules and self.name != "setuptools" else ()
        return any(path.endswith(".pth") for path in files)

    def holds(self, top: str, below: str = "") -> bool:
        """Whether a module of that name lies deeper inside it, for sys.path to bring out. `below` is a pattern."""
        if f"/{top}" not in (listing := self._listing):
            return False
        nested = re.finditer(rf"(?m)/{re.escape(top)}(?:/|\.py$|\.[^/\n]*so$)", listing)
        folders = (listing[listing.rfind("\n", 0, found.start()) + 1 : found.start()] for found in nested)
        return any(re.search(below, folder) for folder in folders)

    @cached_property
    def _listing(self) -> str:
        return "\n".join(self.distribution.files() if self.modules else ())

    def stubs(self, module: str, *, below: bool = False) -> list[Source]:
        """A stub spells the names that a module makes as it runs. Those `below` it may be what it takes over."""
        if (module, below) not in self._stubs:
            stem = module.replace(".", "/")
            rest = r"(/_\w+)?(/\w+)?\.pyi" if below else r"(/__init__)?\.pyi"
            paths = [
                path
                for path in self._stub_paths
                if path.startswith(stem) and re.fullmatch(rest, path.removeprefix(stem))
            ]
            self.prefetch_files(paths)
            self._stubs[module, below] = list(filter(None, map(self.source, paths)))
        return self._stubs[module, below]

    @cached_property
    def _stub_paths(self) -> list[str]:
        """Not one that lists the names which are gone, as numpy has."""
        return [path for path in self.distribution.files() if path.endswith(".pyi") and "expired" not in path]

    def imports_any(self, modules: Iterable[str]) -> bool:
        """Whether any of its files names one of these top-level modules in an import."""
        wanted = set(modules)
        if wanted and wanted.isdisjoint(self._imports):
            for names in self._imports_by_file:
                self._imports |= names
                if not wanted.isdisjoint(names):
                    break
        return not wanted.isdisjoint(self._imports)

    @cached_property
    def _imports_by_file(self) -> Iterator[set[str]]:
        """Each question goes on from where the last one stopped."""
        if (known := recall(self.distribution.key, "imports-2", set[str])) is not None:
            yield known
            return
        self.prefetch_files(self._program)
        with suppress(Unreadable):
            for path in self._program:
                yield imported_names(self.distribution.read(path))
            remember(self.distribution.key, "imports-2", self._imports)

    def exporter(self, module: str, name: str) -> str:
        """Which module below another has the name in its `__all__`: what transformers gathers as it loads."""
        # T5Model is in a folder t5. Looking there first saves fetching the whole package.
        namesakes = [
            folder
            for folder, stem in self._folders.items()
            if name.lower().startswith(stem) and folder.startswith(f"{module}.")
        ]
        places = (self._exported(folder).get(name) for folder in (*sorted(namesakes, reverse=True), module))
        return next(filter(None, places), "")

    @cached_property
    def _folders(self) -> dict[str, str]:
        """Each one's last name, as a class's name would begin."""
        return {
            name: name.rpartition(".")[2].replace("_", "")
            for name, path in self.modules.items()
            if path.endswith("/__init__.py")
        }

    @cached_property
    def extensions(self) -> list[str]:
        """The files of its compiled modules."""
        return [path for path in self.modules.values() if path.endswith((".so", ".pyd"))]

    @property
    def is_compiled(self) -> bool:
        return bool(self.extensions)

    def _exported(self, module: str) -> dict[str, str]:
        if module not in self._exports:
            topic = f"exports-2-{module}"
            if (found := recall(self.distribution.key, topic, dict[str, str])) is None:
                found = self._scan(module)
                remember(self.distribution.key, topic, found)
            self._exports[module] = found
        return self._exports[module]

    def _scan(self, module: str) -> dict[str, str]:
        gathered = {
            name: path
            for name, path in self.modules.items()
            if name.startswith(f"{module}.") and path.endswith(".py") and not _NOT_GATHERED.search(name)
        }
        self.prefetch_files(gathered.values())
        places = defaultdict(list)
        for name, path in gathered.items():
            content = self.distribution.read(path)
            listed = _ALL.match(content, max(content.rfind(b"\n__all__"), 0))
            for export in re.findall(r"\w+", listed[1].decode(errors="replace") if listed else ""):
                places[export].append(name)
        # transformers keeps stand-ins for what it cannot load.
        return {
            export: min(names, key=lambda name: (".dummy_" in name, len(name)))
            for export, names in places.items()
        }


def _parents(name: str) -> list[str]:
    parts = name.split(".")
    return [".".join(parts[:end]) for end in range(1, len(parts))]

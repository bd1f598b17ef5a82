"""The state of one link: the modules of a set of packages, and what has been learned while interpreting them."""

import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from packaging.utils import canonicalize_name

from envbuilder.core.hardware import Target
from envbuilder.core.value import Dotted, Progress, silent
from envbuilder.core.versions import allows_python
from envbuilder.verify.faults import Consulted, Fault, Raised
from envbuilder.verify.package import PackageFiles
from envbuilder.verify.values import MISSING, UNKNOWN, Module, Opaque
from envbuilder.wheels.distribution import FilesUnreachable, Unreadable
from envbuilder.wheels.standard_modules import STANDARD_RANGE

_MODULES_PER_REPORT = 1000
_SYSTEM_MODULES = {
    "windows": "winreg msvcrt winsound nt _winapi _overlapped msilib",
    "posix": "fcntl pwd grp resource termios posix",
}


@dataclass(frozen=True)
class Setting:
    """Everything that the proof's verdict depends on, besides the packages' files and the entry points."""

    python: Dotted
    target: Target
    complete: bool = True  # False if packages outside the set may be installed too
    owners: Mapping[str, str] = field(default_factory=dict)  # the package of each well-known module
    cuda: Dotted | None = None  # the CUDA version of a torch whose libraries are not in the set


class World:
    def __init__(
        self,
        packages: Iterable[PackageFiles],
        setting: Setting,
        *,
        skipped: Collection[str] = (),
        load_fault: Callable[[Module], Fault | None] = lambda module: None,
        progress: Progress = silent,
    ) -> None:
        """Index the packages' modules.

        Modules of the `skipped` packages can be found, but are not interpreted. `load_fault` checks a compiled module.
        """
        self.packages = {package.name: package for package in sorted(packages, key=lambda item: item.name)}
        self.setting, self.skipped, self.load_fault, self.progress = setting, skipped, load_fault, progress
        self._suppliers: dict[str, list[PackageFiles]] = defaultdict(list)
        for package in self.packages.values():
            for name in package.modules:
                if "." not in name:
                    self._suppliers[name].append(package)
        self._declared = {name for item in self.packages.values() for name in item.required | item.optional}
        self._modules: dict[str, Module | None] = {}
        self.unreadable: dict[str, str] = {}  # by package: why a needed file could not be interpreted
        self.loaded: list[Module] = []
        self.running: list[Module] = []  # the modules whose imports are under way, the outermost first
        self.imported: dict[str, Any] = {}  # the result of each import that has finished without an error
        # Set while a script is interpreted. It is called for each read of an attribute that a dataclass does not
        # declare.
        self.on_absent_field: Callable[[Fault], None] | None = None
        self.goes_on = False  # whether to continue past a module's first fault, to find the others too

        # The changes that the interpreted code has made to the state of the Python process.
        self.aliases: dict[str, Any] = {}  # entries that it put into sys.modules
        self.finders: dict[str, list[Any]] = defaultdict(list)  # by package: what it put on sys.meta_path
        self.extends_path: set[str] = set()  # the packages that changed sys.path
        self.patched: set[str] = set()  # see Effects.patched
        self.environment: dict[str, Any] = {}  # the variables that it set

        # The state of the statement that is being interpreted: see `Frame`.
        self.clock = self.doubtful_since = self.read_only_before = 0
        self.steps = self.deadline = self.writes = self.open_tries = 0
        self.risks: set[str] = set()
        self.suspects: list[Raised] = []
        self.causes: list[Consulted] = []
        self.remembered: dict[Any, Any] = {}  # the results of calls that changed nothing
        self.idle_steps: Counter[object] = Counter()  # see MAX_IDLE_STEPS
        self.sound_calls: set[tuple[str, int]] = set()  # the places of calls into another package that fit

    def tick(self) -> int:
        self.clock += 1
        return self.clock

    @contextmanager
    def aside(self, steps: int) -> Iterator[None]:
        """Interpret code for at most `steps` steps, without affecting the risks and causes of the current statement."""
        saved = self.steps, self.deadline, self.risks, self.open_tries, self.doubtful_since
        causes, suspects = len(self.causes), len(self.suspects)
        self.deadline, self.risks, self.open_tries = self.steps + steps, set(), 0
        try:
            yield
        finally:
            self.steps, self.deadline, self.risks, self.open_tries, self.doubtful_since = saved
            del self.causes[causes:], self.suspects[suspects:]

    @contextmanager
    def or_unreadable(self, package: PackageFiles, what: str) -> Iterator[None]:
        """Mark a package as unreadable if one of its files cannot be read, or if its code crashes the interpreter."""
        try:
            yield
        except FilesUnreachable:
            raise
        except Unreadable as error:
            self.unreadable.setdefault(package.name, str(error))
        except RecursionError:
            self.unreadable.setdefault(package.name, f"{what} nests too deeply")
        except (TypeError, ValueError, LookupError, AttributeError, ArithmeticError, SyntaxError) as error:
            self.unreadable.setdefault(package.name, f"{what} could not be analysed ({type(error).__name__})")

    @contextmanager
    def importing(self, module: Module) -> Iterator[None]:
        """Set up the state for a module's top-level code, which must not depend on the code that imports the module."""
        saved = self.read_only_before, self.goes_on, self.writes
        self.read_only_before, self.goes_on = 0, self.goes_on and not self.open_tries
        self.running.append(module)
        if len(self.loaded) % _MODULES_PER_REPORT == 0:
            self.progress(f"Following imports: {len(self.loaded)} modules, now {module.name}")
        try:
            with self.aside(0):
                yield
        finally:
            self.running.pop()
            self.read_only_before, self.goes_on, self.writes = saved

    def module(self, name: str) -> Module | None:
        """Return the module that a file or a folder of the set supplies."""
        if name not in self._modules:
            suppliers = [
                item for item in self._suppliers.get(name.partition(".")[0], ()) if name in item.modules
            ]
            with_file = [package for package in suppliers if package.modules[name]]
            found = next((Module(name, item, item.modules[name]) for item in with_file or suppliers), None)
            if found and len({item.files[item.modules[name]] for item in with_file}) > 1:
                found.state, found.open = "done", True  # two wheels have this file, and either may win
            # An unreadable package is assumed to have its well-known module.
            package = self.packages.get(name)
            if not found and package and package.unreadable and self.setting.owners.get(name) == name:
                found = Module(name, package, f"{name}/__init__.py", state="done", open=True)
            self._modules[name] = found
        return self._modules[name]

    def add_module(self, module: Module) -> None:
        self._modules[module.name] = module

    def is_standard(self, top: str) -> bool:
        """Return whether the target's Python has this top-level module."""
        if spec := STANDARD_RANGE.get(top):
            return allows_python(spec, self.setting.python) or (
                top == "distutils" and "setuptools" in self.packages
            )
        system = "windows" if self.setting.target.os == "windows" else "posix"
        for name, modules in _SYSTEM_MODULES.items():
            if top in modules.split():
                return name == system
        return top in sys.stdlib_module_names or top == "__main__"

    @staticmethod
    def was_standard(name: str) -> bool:
        """Return whether some Pythons have this module and others do not."""
        return name in STANDARD_RANGE

    def installed(self, name: str) -> PackageFiles | Opaque:
        return self.packages.get(canonicalize_name(name)) or (MISSING if self.setting.complete else UNKNOWN)

    def may_be_supplied(self, top: str) -> bool:
        """Return whether a top-level module that no listed file supplies could still be imported."""
        owner = self.setting.owners.get(top, canonicalize_name(top))
        if not self.setting.complete or top.startswith("_sysconfig"):
            return True
        owner_is_known = top in self.setting.owners or (
            owner in self._declared and owner not in self.packages
        )
        for package in self.packages.values():
            foreign = owner_is_known and package.name != owner
            if package.unreadable and not foreign:
                return True
            if (
                not package.distribution.built
                and not foreign
                and (owner == package.name or _may_be_built(top, package))
            ):
                return True
            on_path = package.name in self.extends_path or package.has_path_file
            if on_path and top in package.nested_names:
                return True
        return False

    def is_patched(self, dotted: str) -> bool:
        """Return whether a function in any loaded module may create this dotted name by monkey-patching."""
        return dotted in self.patched or f"{dotted.rpartition('.')[0]}.*" in self.patched


def _may_be_built(top: str, sdist: PackageFiles) -> bool:
    """Return whether building a source release could make this module, as it makes `flash_attn_2_cuda`."""
    namesake = canonicalize_name(top) in sdist.name or top.startswith((*sdist.main_modules, sdist.name))
    return namesake or "_" in top or "cuda" in top

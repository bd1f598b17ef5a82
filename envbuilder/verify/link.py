"""Link a set of packages: interpret the imports of their entry points, and report what fails.

The result depends only on the packages' files, the entry points and the setting. Nothing here reads an index, a clock
or a cache.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import Any

from envbuilder.core.value import Progress, Value, silent
from envbuilder.verify import quirks
from envbuilder.verify.binaries import Binaries
from envbuilder.verify.containers import items_of
from envbuilder.verify.entries import Entry, is_public, public_modules
from envbuilder.verify.faults import Fault, Raised, TooLong
from envbuilder.verify.package import CodeFiles, PackageFiles
from envbuilder.verify.scripts import ScriptRun
from envbuilder.verify.statements import MAX_STATEMENT_STEPS, Statements
from envbuilder.verify.study import Studier
from envbuilder.verify.values import MISSING, Class, Decorated, Function, Module, unwrapped
from envbuilder.verify.world import Setting, World


class Break(Value, frozen=True, kw_only=True):
    """One consequence of a `Fault`: an entry point (a module or name that users import) fails on import or on use.

    One fault can cause several breaks. Related breaks are reported together, as one `Problem`.
    """

    fault: Fault
    entry: Entry
    use: str = ""  # what fails when it is used, such as "Trainer.train()"; "" if the entry cannot be imported
    always: bool = True  # False if it fails only for some arguments
    place: tuple[str, int] | None = None  # the file and line of the user's code that lead to it

    @property
    def is_error(self) -> bool:
        return self.entry.rank == "required" and self.always and not self.use


class Linked(Value, frozen=True, kw_only=True):
    breaks: tuple[Break, ...] = ()
    absent: frozenset[Entry] = frozenset()  # the entry points whose module or name these releases lack
    imported: frozenset[str] = frozenset()  # the packages of which some entry point loads a module
    unreadable: dict[str, str] = {}  # noqa: RUF012 (msgspec copies it); by package, why a file could not be followed
    in_part: dict[str, str] = {}  # noqa: RUF012 (by package, which of its libraries were too large to read)
    # The file and line of each call and override whose arguments were checked and fit.
    sound_calls: frozenset[tuple[str, int]] = frozenset()


def link(
    packages: Sequence[PackageFiles],
    setting: Setting,
    entries: Sequence[Entry],
    *,
    explored: Collection[str] = (),
    skipped: Collection[str] = (),
    progress: Progress = silent,
) -> Linked:
    """Interpret the import of each entry point, and return what fails.

    Every public module, class and function of the `explored` packages is an entry point too. The modules of `skipped`
    packages are not read: they are assumed to import without error, and to have every name.
    """
    binaries = Binaries(packages, setting, named=explored)
    world = World(packages, setting, skipped=skipped, load_fault=binaries.load_fault, progress=progress)
    linker = _Linker(world, explored)
    # Do all imports before studying any function. A study loads more modules, and errors must not depend on that.
    values = [
        (entry, linker.imported(entry))
        for entry in sorted(entries, key=lambda entry: entry.rank != "required")
    ]
    for entry, value in [*values, *linker.used_by_scripts.items()]:
        linker.study(entry, value)
    for name in sorted(set(explored) - set(quirks.JUDGED_BY_THE_MATRIX)):
        progress(f"Following the public modules and functions of {name}")
        linker.explore(world.packages[name])
    imported = {module.package.name for module in world.loaded}
    for name in sorted((imported | set(explored)) - set(skipped)):
        package = world.packages[name]
        entry = Entry(package=name, module=(*package.main_modules, name)[0], rank="exported")
        for fault in binaries.other_faults(package):
            linker.add(Break(fault=fault, entry=entry, use="code that loads that file", always=False))
    return Linked(
        breaks=tuple(linker.breaks.values()),
        absent=frozenset(linker.absent),
        imported=frozenset(imported),
        unreadable=binaries.unreadable | world.unreadable,
        in_part=binaries.in_part,
        sound_calls=frozenset(world.sound_calls),
    )


class _Linker:
    def __init__(self, world: World, named: Collection[str] = ()) -> None:
        self.world, self.studier = world, Studier(world, set(named) - set(quirks.JUDGED_BY_THE_MATRIX))
        self.breaks: dict[tuple[object, ...], Break] = {}  # each fault with the first entry that it breaks
        self.absent: set[Entry] = set()
        self.used_by_scripts: dict[Entry, Class] = {}  # the packages' classes that the user's code mentions

    def add(self, found: Break) -> None:
        fault = found.fault
        self.breaks.setdefault(
            (fault.code, fault.user, fault.name, fault.file, fault.line, found.always), found
        )

    def imported(self, entry: Entry) -> Any:
        """Interpret an entry point's import and record its faults. Return the imported value, or MISSING."""
        world, package = self.world, self.world.packages[entry.package]
        if isinstance(package, CodeFiles):
            self._follow_script(entry, package)
            return MISSING
        if not world.module(entry.module):
            self.absent.add(entry)
            return MISSING
        program = Module("__main__", package, "", state="running")
        frame = Statements(world, program, program.scope)
        world.running, world.goes_on = [program], entry.rank == "required"
        try:
            with (
                world.or_unreadable(package, entry.module),
                world.aside(MAX_STATEMENT_STEPS),
                suppress(TooLong),
            ):
                module = frame.import_module(entry.module)
                return unwrapped(frame.import_name(module, entry.name)) if entry.name else module
        except Raised as error:
            faults = [fault for fault in error.faults if fault.file]
            if not faults:
                self.absent.add(entry)
            for fault in faults if self._matters(entry, faults) else ():
                self.add(Break(fault=fault, entry=entry))
        finally:
            world.goes_on = False
        return MISSING

    def _follow_script(self, entry: Entry, files: CodeFiles) -> None:
        program = next(program for program in files.code.programs if program.script == entry.module)
        run = ScriptRun(self.world, files, program)
        self.world.running, self.world.goes_on = [Module("__main__", files, "", state="running")], True
        with self.world.or_unreadable(files, entry.module):
            run.follow()
        self.world.goes_on = False
        for fault, file, line, certain, use in run.hits:
            # Of the many scripts in a folder, some need packages that the user has no use for.
            always = certain and (program.named or fault.provider is not None)
            self.add(Break(fault=fault, entry=entry, use=use, always=always, place=(file, line)))
        bases = (base for kind in run.used if type(kind) is Class for base in kind.lineage)
        for kind in bases:
            if type(kind) is Class and kind.module.package.name not in (
                files.name,
                *quirks.JUDGED_BY_THE_MATRIX,
            ):
                if unwrapped(kind.module.scope.get(kind.name)) is kind:
                    used = Entry(
                        package=kind.module.package.name, module=kind.module.name, name=kind.name, rank="main"
                    )
                    self.used_by_scripts[used] = kind

    def _matters(self, entry: Entry, faults: Sequence[Fault]) -> bool:
        """Return whether an entry point's faults are worth reporting.

        For an optional entry point, a missing optional dependency is normal and is not reported.
        """
        if entry.rank == "required":
            return True
        return all(
            self._is_between_packages(fault, entry)
            or (fault.code == "missing-module" and not fault.provider and self._is_forgotten(fault, entry))
            for fault in faults
        )

    def _is_between_packages(self, fault: Fault, entry: Entry) -> bool:
        """Return whether a fault is a real mismatch of two packages.

        An optional module that deliberately rejects a version, or that needs an extra, does not count.
        """
        generated = fault.provider in quirks.GENERATES_CODE and not fault.probe
        deliberate = entry.rank == "public" and (fault.code == "version-gate" or generated)
        return fault.provider not in (None, fault.user) and not (deliberate or fault.needs_extra)

    def _is_forgotten(self, fault: Fault, entry: Entry) -> bool:
        """Return whether a missing module is a dependency that the package forgot to declare, even in an extra."""
        world = self.world
        owner = world.setting.owners.get(fault.name)
        if owner == "setuptools":  # it came with every environment until Python 3.12
            return True
        optional = world.packages[entry.package].optional | world.packages[fault.user].optional
        return entry.rank != "public" and owner is not None and owner not in optional

    def study(self, entry: Entry, value: Any) -> None:
        if type(value) not in (Class, Function) or value.module.package.name != entry.package:
            return
        with self.world.or_unreadable(value.module.package, value.module.path):
            for use in self.studier.uses(value, entry.rank):
                self.add(Break(fault=use.fault, entry=entry, use=use.label, always=use.always))

    def explore(self, package: PackageFiles) -> None:
        target = self.world.setting.target
        tops = [Entry(package=package.name, module=name, rank="exported") for name in package.main_modules]
        for entry in (*tops, *public_modules(package, target)):
            module = self.imported(entry)
            if type(module) is Module and not any(
                entry.module.count(".") > top.module.count(".") + 1 for top in tops
            ):
                for name in _exported_names(module, lazily=entry.rank == "exported"):
                    if is_public(name, target):
                        named = Entry(package=package.name, module=module.name, name=name, rank=entry.rank)
                        stored = module.attributes.get(name, MISSING)
                        if stored is MISSING:
                            self.study(named, self.imported(named))
                        elif not _is_wrapped_function(stored):
                            self.study(named, unwrapped(stored))


def _exported_names(module: Module, *, lazily: bool) -> Iterator[str]:
    """Yield the names that a module has. With `lazily`, also those that it would import on first use."""
    yield from list(module.attributes)
    if lazily and module.lazy:
        yield from module.lazy.names()
    elif lazily and "__getattr__" in module.attributes:
        yield from (name for name in items_of(unwrapped(module.scope.get("__all__")))[0] if type(name) is str)


def _is_wrapped_function(stored: Any) -> bool:
    """Return whether a binding is a decorated function. Its body may never run as Python: `triton.jit` compiles it."""
    return type(stored) is Decorated and type(stored.plain) is Function

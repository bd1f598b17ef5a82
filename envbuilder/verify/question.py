"""The inputs of a proof other than the packages themselves, and the entry points that those inputs select."""

from collections.abc import Collection, Iterator, Mapping
from typing import Literal

from msgspec.structs import replace

from envbuilder.core.hardware import Target
from envbuilder.core.value import Dotted, Value
from envbuilder.hub.files import ModelFiles
from envbuilder.matrix.rows import Profile
from envbuilder.matrix.store import Matrix
from envbuilder.verify.entries import Entry, described_entries, entry_at, own_entries
from envbuilder.verify.model_code import MODEL_CODE
from envbuilder.verify.package import CodeFiles, PackageFiles
from envbuilder.wheels.code import YOUR_CODE

SCRIPTS = YOUR_CODE  # the proof treats `scripts` and `code` as a package with this name
OWN_CODE = (SCRIPTS, MODEL_CODE)  # neither is installed, and neither has other releases


class Question(Value, frozen=True, kw_only=True):
    python: Dotted
    target: Target
    # The packages that the user named: they must import, and their public classes and functions are checked.
    named: tuple[str, ...]
    used: tuple[str, ...] = ()  # the packages of the user's profile: they must import
    classes: tuple[str, ...] = ()  # the profile's classes, such as "transformers.Trainer": they must import
    # Packages that are pinned, but perhaps only as a dependency: a failing import is only a warning.
    mentioned: tuple[str, ...] = ()
    scripts: tuple[str, ...] = ()  # Python sources that must run
    code: tuple[str, ...] = ()  # paths of the user's scripts, notebooks and folders
    model: ModelFiles | None = None  # it must load
    extras: dict[str, tuple[str, ...]] = {}  # noqa: RUF012 (msgspec copies it); those that were asked for, by package
    explore: bool = True  # whether to check every public name of the `named` packages, for warnings
    complete: bool = True  # False if packages outside the set may be installed too
    cuda: Dotted | None = None  # the CUDA version of a torch whose libraries are not in the set
    # Where the versions come from. "lock": installed exactly as listed. "request": resolved in one run of an installer.
    # "steps": resolved in several runs. "record": a list of what is installed already.
    origin: Literal["lock", "request", "steps", "record"] = "record"
    python_assumed: bool = False  # the Python is a guess, so a pin with no file for it is not an error


def with_stack(question: Question, present: Collection[str], matrix: Matrix) -> Question:
    """Fill in `used` and `classes` when the user names no profile, from the profiles whose packages are `present`."""
    stack = {name for name, row in matrix.tracked.items() if row.declares and not row.extension}
    usual = set(matrix.profile("qlora").packages)
    profiles = (
        row
        for row in matrix.table("profiles", Profile)
        if (stack & set(row.packages)) - usual <= set(present)
    )
    classes = (dotted for row in profiles for dotted in row.classes if dotted.partition(".")[0] in present)
    used = tuple(name for name, row in matrix.tracked.items() if row.declares and name in present)
    return replace(question, used=used, classes=tuple(dict.fromkeys(classes)))


def script_module(number: int) -> str:
    return f"script_{number + 1}"


def entries_of(question: Question, packages: Mapping[str, PackageFiles], matrix: Matrix) -> list[Entry]:
    """Return each entry point once, at the highest rank that it has."""
    found: dict[str, Entry] = {}
    for entry in _entries(question, packages, matrix):
        found.setdefault(entry.statement, entry)
    return list(found.values())


def _entries(question: Question, packages: Mapping[str, PackageFiles], matrix: Matrix) -> Iterator[Entry]:
    wanted = sorted({*question.named, *question.used} & packages.keys())
    if isinstance(files := packages.get(SCRIPTS), CodeFiles):
        yield from (Entry(package=SCRIPTS, module=program.script) for program in files.code.programs)
        # Packages import each other at run time, so a named package that the code does not import still gets warnings.
        for name in sorted(packages.keys() & question.named):
            yield from own_entries(packages[name], question.extras.get(name, ()), "main")
        return
    for name in wanted:
        yield from own_entries(packages[name], question.extras.get(name, ()))
    for dotted in question.classes:
        if package := next(
            (item for item in packages.values() if dotted.partition(".")[0] in item.main_modules), None
        ):
            yield entry_at(package, dotted, "required")
    for number in range(len(question.scripts)):
        yield Entry(package=SCRIPTS, module=script_module(number))
    for name in wanted:
        if (row := matrix.tracked.get(name)) and row.entries:
            yield from (entry_at(packages[name], dotted, "main") for dotted in row.entries)
        elif name in question.named:
            yield from described_entries(packages[name])
    for name in sorted(packages.keys() & question.mentioned):
        yield from own_entries(packages[name], (), "main")

"""Entry points: the modules and names that a user's program imports. They decide which faults matter."""

import re
from collections.abc import Collection, Iterator
from typing import Literal

from envbuilder.core.hardware import Target
from envbuilder.core.value import Value
from envbuilder.verify import quirks
from envbuilder.verify.package import NOT_FOR_IMPORT, PackageFiles

# How important an entry point is. required: a failing import is an error. main: the package's own description or the
# matrix names it. exported: the package's top module has it. public: any other module or name with no leading
# underscore.
Rank = Literal["required", "main", "exported", "public"]

MAX_PUBLIC_DEPTH = 2  # a deeper submodule is checked only if another module imports it
_EXAMPLE = re.compile(r"(?m)^(?:>>> )?(?:from ([\w.]+) import (\([^)]*\)|.+)|import ([\w.]+))")
_MOST_EXAMPLES = 12
_AMD_WORDS = {"rocm", "hip", "amd"}
_OTHER_VENDORS = {
    "xpu", "ipex", "hpu", "habana", "gaudi", "npu", "ascend", "mlu", "musa", "sdaa", "tpu", "xla", "neuron", "mps",
    "mlx", "ipu",
}  # fmt: skip


class Entry(Value, frozen=True, kw_only=True):
    package: str
    module: str
    name: str = ""  # a class or a function of the module
    rank: Rank = "required"

    @property
    def statement(self) -> str:
        return f"from {self.module} import {self.name}" if self.name else f"import {self.module}"


def entry_at(package: PackageFiles, dotted: str, rank: Rank) -> Entry:
    """Return the entry for a module such as "ray.train", or for a name such as "trl.SFTTrainer"."""
    module, _, name = (dotted, "", "") if dotted in package.modules else dotted.rpartition(".")
    return Entry(package=package.name, module=module or name, name=name if module else "", rank=rank)


def own_entries(package: PackageFiles, extras: Collection[str], rank: Rank = "required") -> list[Entry]:
    """Return the entries for a package's top modules, and for its `extras`: `import ray.train` for `ray[train]`."""
    of_extras = (
        f"{top}.{extra.lower().replace('-', '_')}" for top in package.main_modules for extra in extras
    )
    modules = [name for name in of_extras if package.modules.get(name) and not _is_test_code(name)]
    # Of several unrelated top modules, some may be tools that need more than the package requires.
    tops = [
        entry_at(package, name, rank if len(package.main_modules) == 1 else "main")
        for name in package.main_modules
    ]
    return [*tops, *(entry_at(package, name, rank) for name in sorted(modules))]


def described_entries(package: PackageFiles) -> list[Entry]:
    """Return an entry for each import from a package in the examples of that package's description."""
    if package.unreadable:
        return []
    text = package.distribution.info("METADATA") or package.distribution.info("PKG-INFO")
    found = []
    for module, names, whole in _EXAMPLE.findall(text):
        listed = re.findall(r"(?:^|[(,])\s*(\w+)", names.partition("#")[0])
        found += [whole] if whole else [f"{module}.{name}" for name in listed]
    tops = tuple(f"{name}." for name in package.main_modules)
    own = [name for name in dict.fromkeys(found) if name.startswith(tops)]
    return [entry_at(package, name, "main") for name in own[:_MOST_EXAMPLES]]


def public_modules(package: PackageFiles, target: Target) -> Iterator[Entry]:
    """Yield the submodules that a user might import, the nearest to the top first."""
    for name in sorted(package.modules, key=lambda name: (name.count("."), name)):
        below = next(
            (name.removeprefix(top) for top in package.main_modules if name.startswith(f"{top}.")), ""
        )
        parts = below.split(".")[1:]
        if 0 < len(parts) <= MAX_PUBLIC_DEPTH and package.modules[name].endswith(".py"):
            if all(is_public(part, target) for part in parts) and not name.startswith(quirks.CATALOGUES):
                yield Entry(package=package.name, module=name, rank="public")


def is_public(name: str, target: Target) -> bool:
    """Return whether a module or a function is neither private, nor test code, nor for another vendor's hardware."""
    words = {word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)}
    foreign = _OTHER_VENDORS if target.amd else _OTHER_VENDORS | _AMD_WORDS
    return name.isidentifier() and name[0] != "_" and not _is_test_code(name) and words.isdisjoint(foreign)


def _is_test_code(name: str) -> bool:
    last = name.rpartition(".")[2].lower()
    return last in NOT_FOR_IMPORT or not {"test", "tests", "testing", "pytest"}.isdisjoint(last.split("_"))

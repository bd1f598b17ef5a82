"""Find which package supplies a module, from the matrix or from the names of a repository's packages."""

import re
from collections.abc import Iterable

from packaging.utils import canonicalize_name

from envbuilder.matrix.rows import ModuleOwner, Name
from envbuilder.matrix.store import Matrix
from envbuilder.matrix.tables import Row


class KnownImports(Row, frozen=True, kw_only=True):
    modules: dict[str, Name] = {}  # noqa: RUF012 (msgspec copies it)
    namesakes: tuple[str, ...] = ()  # modules whose package has the module's name
    large: bool = False


class IndirectUse(Row, frozen=True, kw_only=True):
    id: Name
    through: str = "transformers"
    since: str = "0"
    pattern: str = ""


class KnownPackages:
    def __init__(self, matrix: Matrix) -> None:
        self.owners = {
            module: name
            for row in matrix.table("modules", ModuleOwner)
            for module, name in row.modules.items()
        }
        self.large: set[str] = set()
        for row in matrix.table("imports", KnownImports):
            owners = {module: str(canonicalize_name(module)) for module in row.namesakes} | row.modules
            self.owners |= owners
            self.large.update(owners.values() if row.large else ())
        self.indirect = matrix.table("indirect", IndirectUse)
        # Compiling one of these takes from minutes to hours, and needs nvcc.
        self.compiled = {row.package for row in matrix.needs if row.nvcc and not row.nvcc_at_run_time}

    def owner(self, module: str) -> str | None:
        """Return the package that supplies a module according to the matrix, or None.

        `module` may be dotted: "google.protobuf" has an owner, and "google" has none.
        """
        parts = module.split(".")
        return self.owners.get(".".join(parts[:2])) or self.owners.get(parts[0])

    def supplier(self, module: str, names: Iterable[str]) -> str | None:
        """Return the package in `names` that probably supplies the module, judging by names alone, or None."""
        exact = [self.owner(module), canonicalize_name(module.partition(".")[0])]
        names = list(names)
        alike = (name for name in names if _stem(name) in {_stem(each) for each in exact if each})
        return next((name for name in exact if name in names), None) or next(alike, None)


def _stem(name: str) -> str:
    """Return a name without the words that tell builds apart: opencv-python and opencv-contrib-python are alike."""
    return re.sub(r"\A(python-|py)|-(python|py|headless|contrib|gpu|cpu|binary|simd)\b|-", "", name)

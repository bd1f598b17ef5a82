"""The package versions that the rules check, which may come from a stack, a file or an installed environment."""

from typing import Literal

from envbuilder.core.value import Dotted, Value
from envbuilder.core.wheels import TorchBuild


class Pins(Value, frozen=True, kw_only=True):
    versions: dict[str, str]  # by normalized name; a version may have a local part
    python: Dotted | None = None
    build: TorchBuild | None = None  # the torch build that `versions["torch"]` refers to, if known
    unversioned: frozenset[str] = frozenset()  # present, in a version that is not known
    conda: frozenset[str] = frozenset()  # the packages that conda installed
    channel: str | None = None  # the conda channel that torch came from, where that is known
    variants: dict[str, str] = {}  # noqa: RUF012 (msgspec copies it); variants that the versions do not show
    # Pins from a "file" must satisfy an installer. "installed" packages may run even if their requirements are unmet.
    origin: Literal["stack", "file", "installed"] = "stack"
    other_ptxas: bool = False  # TRITON_PTXAS_PATH replaces the ptxas that comes with Triton

    def __contains__(self, package: str) -> bool:
        return package in self.versions or package in self.unversioned

    def version_of(self, package: str) -> str | None:
        """Return a package's version, or None if it is unknown. The name `python` gives the interpreter's version."""
        return str(self.python) if package == "python" and self.python else self.versions.get(package)

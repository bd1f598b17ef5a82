"""The locks that ship in matrices/locks/, and the recorded smoke tests that they passed."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Literal

from envbuilder.core.lock import Evidence, Package
from envbuilder.core.platforms import tag_glibc
from envbuilder.core.value import Dotted, Value

RUNS_FILE = "evidence.json"


class RecordedRun(Value, frozen=True, kw_only=True):
    """A record of one installed stack that passed the smoke test."""

    stack: str
    lock_sha256: str
    date: str
    level: Literal["cpu", "gpu"]
    python: Dotted
    gpus: tuple[str, ...] = ()
    driver: Dotted | None = None
    passed: tuple[str, ...]  # the checks that ran


class ShippedLock(Value, frozen=True, kw_only=True):
    """The exact packages of a built-in stack for Linux x86_64, with the recorded runs of those packages."""

    packages: tuple[Package, ...]
    runs: tuple[RecordedRun, ...]  # of exactly these packages

    @property
    def evidence(self) -> Evidence:
        return evidence_of(self.runs)

    @property
    def pins(self) -> dict[str, str]:
        return {package.name: package.version for package in self.packages if package.version}

    @property
    def glibc(self) -> Dotted:
        return max(
            filter(None, (tag_glibc(package.file or "") for package in self.packages)), default=Dotted("0")
        )


def evidence_of(runs: Iterable[RecordedRun]) -> Evidence:
    levels = {run.level for run in runs}
    return "gpu" if "gpu" in levels else "cpu" if levels else "derived"


def digest(packages: Sequence[Package]) -> str:
    """Hash the packages' names, versions and files, so that a run stays valid with other line ends or another mirror."""
    lines = (f"{package.name} {package.version} {package.file} {package.sha256}\n" for package in packages)
    return hashlib.sha256("".join(lines).encode()).hexdigest()

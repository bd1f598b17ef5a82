"""An installed environment as the doctor's payload reports it, and its conversion into pins for the rules."""

import re
from collections.abc import Iterable
from pathlib import PurePath, PurePosixPath, PureWindowsPath
from typing import Literal

from msgspec.structs import replace
from packaging.version import InvalidVersion

from envbuilder.core.hardware import Gpu, Os, Target
from envbuilder.core.pins import Pins
from envbuilder.core.value import Dotted, Value
from envbuilder.core.versions import version
from envbuilder.core.wheels import TorchBuild, cuda_variant
from envbuilder.matrix.store import Matrix
from envbuilder.rules.pairs import paired_packages

# These packages are compiled against each other, so they must come from one source and be changed together.
FAMILY = ("torch", "torchvision", "torchaudio", "xformers")


class InstalledPackage(Value, frozen=True, kw_only=True):
    name: str
    version: str
    folder: str
    installer: str = ""
    # Installed from a URL or a folder, so a package of that name on an index may be unrelated.
    direct: bool = False
    requires: tuple[str, ...] = ()
    damaged: tuple[str, ...] = ()  # libraries that are missing, or not of the size that was installed


class Copy(Value, frozen=True, kw_only=True):
    """One copy of a torch package on `sys.path`, as its own version.py describes it."""

    name: str
    version: str
    folder: str
    cuda: str | None = None
    hip: str | None = None


class CondaPackage(Value, frozen=True, kw_only=True):
    name: str
    version: str
    build: str = ""
    channel: str | None = None  # its name, never its URL

    @property
    def project(self) -> str:
        return "torch" if self.name == "pytorch" else self.name.replace("_", "-")


class LoadedLibrary(Value, frozen=True, kw_only=True):
    origin: Literal["wheel", "bitsandbytes", "LD_LIBRARY_PATH", "LD_PRELOAD", "system"]
    path: str
    real: str  # the path with symlinks resolved

    @property
    def name(self) -> str:
        return PureWindowsPath(self.path).name  # it accepts both / and \


class TrialResult(Value, frozen=True, kw_only=True):
    """The result of one trial. A trial is a real test inside the environment, such as an import or a GPU kernel."""

    error: str | None = None
    ending: Literal["returned", "crashed", "hung"] = "returned"
    output: str = ""
    archs: tuple[str, ...] = ()
    loaded: tuple[str, ...] = ()
    gpus: tuple[Gpu, ...] = ()


class Environment(Value, frozen=True, kw_only=True):
    """An installed environment. Its packages are in `sys.path` order, so the first of a name is the one imported."""

    python: Dotted
    executable: str
    prefix: str
    site: str
    user_site: str | None = None
    writable: bool = True
    externally_managed: bool = False
    platform: str = "linux"
    machine: str = "x86_64"
    glibc: Dotted | None = None
    wsl: bool = False
    pip: bool = True
    uv: str | None = None
    conda: str | None = None
    compiler: bool = True
    headers: bool = True
    toolkit: Dotted | None = None
    variables: dict[str, str] = {}  # noqa: RUF012 (msgspec copies it)
    python_path: dict[str, str] = {}  # noqa: RUF012 (each entry of PYTHONPATH, with links followed)
    distributions: tuple[InstalledPackage, ...] = ()
    copies: tuple[Copy, ...] = ()
    conda_packages: tuple[CondaPackage, ...] = ()
    libraries: tuple[LoadedLibrary, ...] = ()
    trials: dict[str, TrialResult] = {}  # noqa: RUF012
    # Torch's failure, if a retry without the system's CUDA libraries worked.
    shadowed: TrialResult | None = None

    @property
    def windows(self) -> bool:
        return self.platform == "win32"

    @property
    def os(self) -> Os:
        return "windows" if self.windows else "linux"

    def path(self, *parts: str) -> PurePath:
        return PureWindowsPath(*parts) if self.windows else PurePosixPath(*parts)

    def distribution(self, name: str) -> InstalledPackage | None:
        return next((distribution for distribution in self.distributions if distribution.name == name), None)

    def copy(self, name: str) -> Copy | None:
        return next((copy for copy in self.copies if copy.name == name), None)

    def conda_package(self, name: str) -> CondaPackage | None:
        return next((record for record in self.conda_packages if record.project == name), None)

    def has(self, name: str) -> bool:
        return bool(self.distribution(name) or self.copy(name))

    def passed(self, trial: str) -> bool:
        return trial in self.trials and not self.trials[trial].error

    def failed(self, trial: str) -> bool:
        return trial in self.trials and not self.passed(trial)

    def from_conda(self, name: str) -> bool:
        """Return whether the imported copy of a package was installed by conda.

        conda's own record is not enough, because the record remains when pip replaces the package.
        """
        record, found = self.conda_package(name), self.distribution(name)
        if not (record and found):
            return bool(record)
        imported = self.copy(name) or found
        same = release_of(imported.version) == release_of(record.version)
        mine = [
            distribution
            for distribution in self.distributions
            if (distribution.name, distribution.folder) == (name, imported.folder)
        ]
        return (
            same
            and imported.folder == self.site
            and any(distribution.installer != "uv" for distribution in mine)
            and (len(mine) > 1 or found.installer != "pip")
        )

    def without(self, folder: str) -> "Environment":
        """Return the environment as it would be without `folder` on `sys.path`. Its trial results are dropped."""
        return replace(
            self,
            distributions=tuple(
                distribution for distribution in self.distributions if distribution.folder != folder
            ),
            copies=tuple(copy for copy in self.copies if copy.folder != folder),
            trials={},
        )


def release_of(number: str) -> str:
    """Return a version's release numbers: "2.5.1" for "2.5.1.post303+cu124"."""
    return re.split(r"\.?[^\d.]", number)[0]


def minor_of(python: Dotted) -> Dotted:
    return Dotted(f"{python.major}.{python.minor}")


def pins_of(environment: Environment, target: Target, matrix: Matrix) -> Pins:
    named = paired_packages(matrix)
    found = {
        record.project: record.version for record in environment.conda_packages if record.project in named
    }
    found |= {distribution.name: distribution.version for distribution in reversed(environment.distributions)}
    found |= {copy.name: copy.version for copy in reversed(environment.copies)}
    versions = dict(_readable(found.items()))
    conda = frozenset(name for name in versions if environment.from_conda(name))
    for name in conda.intersection(FAMILY):
        # Use conda's recorded version, because its builds report versions such as 2.5.1.post303 or 0.20.1a0+9f8010e.
        record = environment.conda_package(name)
        versions |= _readable([(name, record.version)] if record else [])
    record = environment.conda_package("torch")
    return Pins(
        versions=versions,
        python=environment.python,
        build=_build(environment, versions["torch"], target, matrix) if "torch" in versions else None,
        unversioned=frozenset(found) - versions.keys(),
        conda=conda,
        channel=record.channel if record and "torch" in conda else None,
        origin="installed",
        other_ptxas=bool(environment.variables.get("TRITON_PTXAS_PATH")),
    )


def _readable(versions: Iterable[tuple[str, str]]) -> Iterable[tuple[str, str]]:
    for name, number in versions:
        try:
            yield name, str(version(number))
        except InvalidVersion:
            continue


def _build(environment: Environment, number: str, target: Target, matrix: Matrix) -> TorchBuild | None:
    """Return the `TorchBuild` of the installed torch, whose version is `number`, or None if its files were not found.

    The installed files give the CUDA or ROCm variant, and the import test gives the GPU architectures. All other facts
    come from the matrix.
    """
    copy, parsed = environment.copy("torch"), version(number)
    if copy is None:
        return None
    runtime = re.match(r"[0-9]{1,3}\.[0-9]{1,3}", copy.hip or copy.cuda or "")
    cuda = Dotted(runtime[0]) if runtime and not copy.hip else None
    variant = cuda_variant(cuda) if cuda else f"rocm{runtime[0]}" if runtime else "cpu"
    if copy.hip and re.fullmatch(r"rocm[0-9](\.[0-9]){1,2}", parsed.local or ""):
        variant = parsed.local or variant
    build = matrix.find_build(parsed.public, target.os, target.machine, variant) or TorchBuild(
        version=parsed.public,
        variant=variant,
        index="torch",
        os=target.os,
        machine=target.machine,
        cuda=cuda,
        source="the installed torch",
    )
    if environment.from_conda("torch"):
        build = replace(build, glibc=None)
    if archs := environment.trials.get("torch", TrialResult()).archs:
        build = replace(build, archs=archs, caveat=None, source="the installed torch")
    return replace(build, pythons=())  # no limit on the Python: it is installed already

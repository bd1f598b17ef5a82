"""The lock: the only input to rendering, installing, building and smoke-testing."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from envbuilder.core.coverage import Coverage
from envbuilder.core.hardware import Target
from envbuilder.core.request import Request
from envbuilder.core.value import Dotted, Value
from envbuilder.core.variables import VARIABLE

DEFAULT_FOLDER = Path("gpu-env")
LOCK_NAME = "envbuilder.lock"
LOCK_VERSION = 2

Evidence = Literal["derived", "cpu", "gpu"]
EVIDENCE_WORDS: dict[Evidence, str] = {
    "derived": "derived, not run",
    "cpu": "run on a CPU",
    "gpu": "run on a GPU",
}

# A lock may come from anyone, and these go into Dockerfiles and commands: none can hold a space or a quote.
Word = Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9._+!-]*\Z")]
Locator = Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9._+!~%@:/?=&#,-]*\Z")]
Address = Annotated[str, Meta(pattern=r"^(?=[A-Za-z0-9$])([A-Za-z0-9._+!~%@:/?=&#,-]|\$\{[A-Z0-9_]+\})+\Z")]
Sha256 = Annotated[str, Meta(pattern=r"^[0-9a-f]{64}\Z")]


class Package(Value, frozen=True, kw_only=True):
    name: Word
    version: Word | None = None  # a git checkout or a folder may not state one
    file: Word | None = None
    sha256: Sha256 | None = None
    url: Address | None = None  # absent for the default index; a git URL ends in its commit
    path: Annotated[str, Meta(pattern=r"^[^\x00-\x1f]+\Z")] | None = None  # relative to the lock
    editable: bool = False
    extras: tuple[Word, ...] = ()
    from_torch_index: bool = False

    @property
    def hashed(self) -> bool:
        return self.sha256 is not None and self.path is None

    @property
    def is_local_wheel(self) -> bool:
        """Whether it is a wheel on disk with a known hash, such as one from a --find-links folder."""
        return bool(self.path and self.sha256) and not self.needs_build

    @property
    def source_id(self) -> str | None:
        """What fixes the package's contents: its file's hash, or its git URL and commit. A folder has neither."""
        return self.sha256 or self.url

    @property
    def needs_build(self) -> bool:
        """Whether installing this package runs a build script, as for a source release, a git commit or a folder."""
        return not (self.file or "").endswith(".whl")

    @property
    def source_only(self) -> bool:
        return self.file is not None and not self.file.endswith(".whl")


class BuiltWheel(Value, frozen=True, kw_only=True):
    """A wheel that was built once from a package's source, and is kept beside the lock."""

    source: Address  # the package's `source_id`
    file: Word
    sha256: Sha256


class LockedStack(Value, frozen=True, kw_only=True):
    name: Word
    python: Dotted
    torch: Word  # with no local part: ==1.13.1 also matches 1.13.1+cu117
    variant: Word
    cuda: Dotted | None = None  # None for ROCm, and for a CPU target
    # The root of the index that torch came from; None for the default index.
    torch_index: Address | None = None
    evidence: Evidence
    min_driver: Dotted | None = None
    # The GPU architectures that both torch and bitsandbytes have code for.
    architectures: tuple[Word, ...] = ()


class Cap(Value, frozen=True, kw_only=True):
    """A version limit that the user did not give, and that the repair loop added to fix a finding."""

    requirement: str
    reason: str
    packages: tuple[Word, ...] = ()  # the cap is kept for as long as these packages' versions do not change


class ProofRecord(Value, frozen=True, kw_only=True):
    """The result of the proof, as stored in a lock. A lock whose exact files were installed and tested has none."""

    checked: int
    not_imported: tuple[Word, ...] = ()  # of those checked, the ones that no entry point imports
    unreadable: dict[Word, str] = {}  # noqa: RUF012 (msgspec copies it); why, by package

    @classmethod
    def of(cls, coverage: Coverage) -> "ProofRecord":
        return cls(
            checked=len(coverage.checked), not_imported=coverage.not_imported, unreadable=coverage.unreadable
        )


class Lock(Value, frozen=True, kw_only=True):
    lock_version: int
    request: Request
    target: Target
    stack: LockedStack
    toolkit_image: Locator | None = None  # gives nvcc to the packages in `compiled`
    toolkit_at_run_time: bool = False
    compiled: tuple[Word, ...] = ()  # built against the installed torch
    preload: tuple[Locator, ...] = ()  # libraries under site-packages that the loader would not find
    conda: tuple[Annotated[str, Meta(pattern=r"^[\w.*=<>,-]+\Z")], ...] = ()  # specs for --conda native
    conda_channel: Address | None = None
    checks: tuple[Word, ...] = ()  # the profile's own smoke checks
    base_pin: Locator | None = None  # the base image with its digest, once an image has been built from it
    overlays: tuple[str, ...] = ()  # the --matrix folders that the lock was made with
    proved: Sha256 | None = None  # the digest of the packages, if the proof found no error in them
    proof: ProofRecord | None = None  # a lock of version 1 has none, and its `proved` is not trusted
    caps: tuple[Cap, ...] = ()
    built_wheels: tuple[BuiltWheel, ...] = ()  # an assembled image has these in place of their sources
    packages: tuple[Package, ...]
    base_image: Locator  # required and last, so that a file cut short is refused

    @property
    def pins(self) -> dict[str, str | None]:
        return {package.name: package.version for package in self.packages}

    def built_wheel(self, package: Package) -> BuiltWheel | None:
        return next((wheel for wheel in self.built_wheels if wheel.source == package.source_id), None)

    @property
    def coverage(self) -> Coverage:
        if self.stack.evidence != "derived":
            why = f"exactly these files were {EVIDENCE_WORDS[self.stack.evidence]} together"
            return Coverage(assumed=dict.fromkeys(self.pins, why))
        if not (self.proved and self.proof):
            return Coverage(unreadable=dict.fromkeys(self.pins, "these files were not checked by the proof"))
        checked = tuple(name for name in self.pins if name not in self.proof.unreadable)
        return Coverage(
            checked=checked, not_imported=self.proof.not_imported, unreadable=self.proof.unreadable
        )

    @property
    def variables(self) -> list[str]:
        """The names of the environment variables that the lock's URLs contain as `${NAME}`. An install needs them set."""
        urls = (
            *self.request.extra_indexes,
            self.stack.torch_index,
            *(package.url for package in self.packages),
        )
        return sorted({name for url in urls for name in VARIABLE.findall(url or "")})

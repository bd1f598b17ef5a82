"""The row types of the curated tables. The comment at the top of each table's file explains its keys."""

from collections.abc import Iterable
from typing import Annotated

from msgspec import Meta, field

from envbuilder.core.finding import Severity
from envbuilder.core.hardware import Machine, Os
from envbuilder.core.lock import Locator, Word
from envbuilder.core.value import Dotted, Value
from envbuilder.core.wheels import Index
from envbuilder.matrix.tables import Row

_RELEASE = r"\d+(\.\d+)*((a|b|rc)\d+)?(\.post\d+)?(\.dev\d+)?"
_CLAUSE = rf"\s*(([<>]=?|[=!]=)\s*{_RELEASE}|[=!]=\s*\d+(\.\d+)*\.\*|~=\s*\d+(\.\d+)+)\s*"
Range = Annotated[str, Meta(pattern=rf"^({_CLAUSE}(,{_CLAUSE})*)?\Z")]
Exact = Annotated[str, Meta(pattern=rf"^{_RELEASE}\Z")]
Variant = Annotated[str, Meta(pattern=r"^(cpu|cu\d{2,3}|rocm\d+(\.\d+)+)\Z")]
Name = Annotated[str, Meta(pattern=r"^[a-z0-9]+(-[a-z0-9]+)*\Z")]  # as PEP 503 normalizes it
OneRange = Annotated[dict[Name, Range], Meta(min_length=1, max_length=1)]


class TrackedPackage(Row, frozen=True, kw_only=True):
    since: Exact
    declares: bool = False
    follows: bool = False
    extension: bool = field(default=False, name="tied")  # compiled against one torch build
    default_build_only: bool = False
    entries: tuple[str, ...] = ()


class ModuleOwner(Row, frozen=True, kw_only=True):
    modules: dict[str, Name]


class CudaVersion(Row, frozen=True, kw_only=True):
    branch: int
    linux: Dotted
    windows: Dotted
    linux_floor: Dotted
    windows_floor: Dotted

    def __post_init__(self) -> None:
        Dotted(self.id)

    def shipped_driver(self, os: Os) -> Dotted:
        return self.windows if os == "windows" else self.linux

    def floor(self, os: Os) -> Dotted:
        return self.windows_floor if os == "windows" else self.linux_floor


class GpuArchitecture(Row, frozen=True, kw_only=True):
    capabilities: tuple[Dotted, ...]
    first_driver: int | None = None
    last_driver: int | None = None
    jetson: bool = False


class TritonAssembler(Row, frozen=True, kw_only=True):
    triton: Range
    ptxas: Dotted
    from_capability: Dotted | None = None
    lacks: tuple[Dotted, ...] = ()


class TritonProbe(Value, frozen=True, kw_only=True):
    """The result of compiling the test kernels with one Triton release for one architecture. They were not run."""

    version: Exact
    capability: Dotted
    ptxas: Dotted | None = None  # the CUDA version of the ptxas that Triton used; None if nothing compiled
    fails: dict[str, str] = {}  # noqa: RUF012 (msgspec copies it); the compiler's complaint, by kernel


class GpuFault(Row, frozen=True, kw_only=True):
    gpus: tuple[str, ...]
    package: Name
    versions: Range
    variants: tuple[Variant, ...]
    torch: Range = ""
    symptom: str
    remedy: str


class Need(Row, frozen=True, kw_only=True):
    package: Name
    versions: Range = ""
    min_capability: Dotted | None = None
    reason: str = ""
    triton: bool = False
    nvcc: bool = False
    nvcc_at_run_time: bool = False
    requires: tuple[str, ...] = ()
    compiles_with: Range = ""  # the torch versions with which its source compiles


class WheelPage(Row, frozen=True, kw_only=True):
    group: str
    page: Annotated[str, Meta(pattern=r"^([^{}]|\{(name|version|variant)\})+\Z")]
    packages: tuple[Name, ...] = ()


class ImageRow(Row, frozen=True, kw_only=True):
    image: str
    glibc: Dotted | None = None


class CuratedStack(Row, frozen=True, kw_only=True):
    id: Word
    torch: Exact
    variant: Variant
    python: Dotted
    pins: dict[Name, Exact]
    purpose: str = ""
    cpu: bool = False


class Profile(Row, frozen=True, kw_only=True):
    packages: tuple[Name, ...]
    optional: tuple[Name, ...] = ()
    classes: tuple[str, ...] = ()  # the classes that this kind of training imports: "transformers.Trainer"
    checks: tuple[Word, ...] = ()


class Addition(Row, frozen=True, kw_only=True):
    when: dict[Name, Range]
    add: tuple[str, ...]
    reason: str
    variants: tuple[Variant, ...] = ()
    index: Index | None = None
    os: Os | None = None
    preload: tuple[Locator, ...] = ()


class Pair(Row, frozen=True, kw_only=True):
    when: OneRange
    needs: OneRange
    symptom: str
    code: str = "hf-mismatch"
    severity: Severity = "error"
    os: Os | None = None
    conda: bool = False  # only where conda installed the `when` package


class IndexBuilds(Row, frozen=True, kw_only=True):
    variant: Variant
    torch: Range
    os: Os = "linux"
    machine: Machine = "x86_64"
    glibc: Dotted | None = None
    archs: Annotated[str, Meta(pattern=r"^(((sm|compute)_\d{2,3}[af]?|gfx[0-9a-f]+) ?)*\Z")] = ""
    caveat: str | None = None


class CondaBuild(Row, frozen=True, kw_only=True):
    torch: Exact
    build: Annotated[str, Meta(pattern=r"^cuda\d{3}\Z")]
    pythons: tuple[Dotted, ...]
    archs: Annotated[str, Meta(pattern=r"^((sm|compute)_\d{2,3}[af]? ?)+\Z")]


def ids(rows: Iterable[Row]) -> str:
    return ", ".join(row.id for row in rows)

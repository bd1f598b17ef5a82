"""Values that describe published wheels: torch builds, bitsandbytes libraries, and releases."""

from typing import Literal

from envbuilder.core.hardware import Machine, Os
from envbuilder.core.value import Dotted, Value

Index = Literal["default", "torch"]


class TorchBuild(Value, frozen=True, kw_only=True):
    version: str  # with no local part
    variant: str  # "cu126", "rocm6.4" or "cpu"
    index: Index
    os: Os
    machine: Machine
    cuda: Dotted | None = None
    archs: tuple[str, ...] = ()  # "sm_86", "compute_120" or "gfx90a"
    glibc: Dotted | None = None
    pythons: tuple[str, ...] = ()
    platform: str | None = None
    released: str | None = None
    source: str  # the wheel that was read, or a public page
    caveat: str | None = None  # what the source leaves unconfirmed

    @property
    def label(self) -> str:
        return f"torch {self.version}+{self.variant}"

    @property
    def rocm(self) -> bool:
        return self.variant.startswith("rocm")


class BnbLibrary(Value, frozen=True, kw_only=True):
    archs: tuple[str, ...] = ()
    glibc: str | None = None  # the newest symbol version that it needs


class BnbWheel(Value, frozen=True, kw_only=True):
    version: str
    platform: str  # the tag, which may be "any"
    os: Os  # of the code inside
    machine: Machine
    glibc: Dotted | None = None  # by the tag
    libraries: dict[str, BnbLibrary]  # "cuda126", "cuda117_nocublaslt", "rocm64"
    source: str


class Release(Value, frozen=True, kw_only=True):
    version: str
    released: str | None = None
    python: str = ""  # the range that it declares, and that its wheels cover
    requires: dict[str, str] = {}  # noqa: RUF012 (msgspec copies it); on Linux, and only of tracked packages


def cuda_variant(cuda: Dotted) -> str:
    return f"cu{cuda.major}{cuda.minor}"


def variant_cuda(variant: str) -> Dotted | None:
    digits = variant.removeprefix("cu")
    return Dotted(f"{digits[:-1]}.{digits[-1]}") if digits.isdigit() and len(digits) > 1 else None

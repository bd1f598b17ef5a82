"""Values that describe a machine: `Host` is what was detected, and `Target` is what a stack must run on."""

from typing import Literal

from msgspec.structs import replace

from envbuilder.core.value import Dotted, Value

Os = Literal["linux", "windows", "macos"]
Machine = Literal["x86_64", "aarch64"]


class Gpu(Value, frozen=True, kw_only=True):
    name: str | None = None
    capability: Dotted | None = None
    gfx: str | None = None  # an AMD card has this ("gfx1100") in place of a capability
    memory_mib: int | None = None
    mig_profiles: tuple[str, ...] = ()
    slice_mib: int | None = None  # the memory of its smallest MIG slice
    integrated: bool = False  # part of the CPU, and left out of a target that also has a separate GPU
    truncated: bool = False  # the listing cut the name short
    faulty: bool = False
    candidates: tuple[str, ...] = ()  # what an ambiguous name could be

    @property
    def architecture(self) -> str | None:
        """The name that compiled GPU code must match: a compute capability such as "8.6", or AMD's "gfx1100"."""
        return self.gfx or (str(self.capability) if self.capability else None)

    @property
    def label(self) -> str:
        if self.name and self.architecture:
            return f"{self.name} ({self.architecture})"
        return self.name or (f"a {self.architecture} GPU" if self.architecture else "an unnamed GPU")


class Host(Value, frozen=True, kw_only=True):
    """A machine's GPUs, driver and system, as detected or as read from a listing. None means unknown."""

    driver: Dotted | None = None
    cuda: Dotted | None = None  # the newest CUDA that the driver supports, not an installed toolkit
    os: Os | None = None
    machine: Machine | None = None
    glibc: Dotted | None = None
    wsl: bool = False
    gpus: tuple[Gpu, ...] = ()


class Target(Value, frozen=True, kw_only=True):
    """The machine that a stack must run on. Each GPU's architecture is known; only `check` allows other unknowns."""

    gpus: tuple[Gpu, ...] = ()
    driver: Dotted | None = None
    os: Os = "linux"
    machine: Machine = "x86_64"
    glibc: Dotted | None = None
    wsl: bool = False  # Linux wheels on a Windows driver
    cpu: bool = False  # no GPU is wanted, which differs from none being known
    container: bool = False  # the lock is for an image, so the image's glibc applies
    glibc_assumed: bool = False  # `glibc` is a default, so locking may raise it; not stored in a lock

    def matches(self, locked: "Target") -> bool:
        """Return whether a lock that was made for the target `locked` is also a lock for this one."""
        raised = self.glibc_assumed and self.glibc and locked.glibc and locked.glibc > self.glibc
        return replace(self, glibc=locked.glibc if raised else self.glibc, glibc_assumed=False) == locked

    @property
    def capabilities(self) -> tuple[Dotted, ...]:
        return tuple(sorted({gpu.capability for gpu in self.gpus if gpu.capability}))

    @property
    def amd(self) -> bool:
        return any(gpu.gfx for gpu in self.gpus)

    @property
    def driver_os(self) -> Os:
        return "windows" if self.wsl else self.os

    @property
    def label(self) -> str:
        if self.cpu:
            return "the CPU"
        gpus = " + ".join(dict.fromkeys(gpu.label for gpu in self.gpus)) or "an unknown GPU"
        return f"{gpus} on driver {self.driver}" if self.driver else gpus

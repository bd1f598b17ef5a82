"""Which of its libraries bitsandbytes will load, and whether that one works on the target."""

from collections.abc import Iterator

from envbuilder.core.finding import Finding
from envbuilder.core.hardware import Gpu, Target
from envbuilder.core.value import Dotted
from envbuilder.core.versions import allows
from envbuilder.core.wheels import BnbWheel, TorchBuild
from envbuilder.matrix.store import Matrix
from envbuilder.rules import code
from envbuilder.rules.hardware import glibc_findings

_NAME = "bitsandbytes"
_CUBLASLT = Dotted("7.5")
_PICK = "Run `envbuilder lock` to get a release that fits."


def loaded_library(wheel: BnbWheel, build: TorchBuild, gpu: Gpu | None = None) -> str | None:
    """Name the library that bitsandbytes will load, following its cextension.py (cuda_setup/main.py before 0.43)."""
    kind = "rocm" if build.rocm else "cuda"
    runtime = Dotted(build.variant.removeprefix("rocm")) if build.rocm else build.cuda
    if runtime is None:
        return None
    prefix = f"{kind}{runtime.major}"
    name = f"{prefix}{runtime.minor}"
    if name not in wheel.libraries and allows(">=0.50", wheel.version):
        minors = sorted(int(name.removeprefix(prefix)) for name in wheel.libraries if name.startswith(prefix))
        nearest = [minor for minor in minors if minor < runtime.minor][-1:] or minors[:1]
        name = f"{prefix}{nearest[0]}" if nearest else name
    if gpu and gpu.capability and gpu.capability < _CUBLASLT and f"{name}_nocublaslt" in wheel.libraries:
        name += "_nocublaslt"
    return name if name in wheel.libraries else None


def bnb_findings(number: str, build: TorchBuild | None, target: Target, matrix: Matrix) -> Iterator[Finding]:
    # On macOS, uv checks which releases have a wheel.
    if not matrix.release(_NAME, number) or target.os == "macos":
        return
    wheel = matrix.bnb_wheel(number, target.os, target.machine)
    platform = f"{target.os} {target.machine}"
    if wheel is None or (wheel.os, wheel.machine) != (target.os, target.machine):
        held = f"holds only {wheel.os} {wheel.machine} code" if wheel else "has no wheel"
        yield _error(
            "bnb-platform", f"bitsandbytes {number} {held}, so it cannot run on {platform}", wheel, platform
        )
        return
    yield from glibc_findings(_NAME, f"bitsandbytes {number}", wheel.glibc, wheel.source, target, matrix)
    if target.cpu or build is None or build.variant == "cpu":
        return
    if loaded_library(wheel, build) is None:
        built = " ".join(name for name in wheel.libraries if "_" not in name)
        message = f"bitsandbytes {number} has no library for {build.label}"
        yield _error("bnb-no-binary", message, wheel, f"a library for {build.variant}", built)
        return
    for gpu in target.gpus or (None,):
        name = loaded_library(wheel, build, gpu) or ""
        library = wheel.libraries[name]
        what = f"the {name} library of bitsandbytes {number}"
        floor = Dotted(library.glibc) if library.glibc else None
        yield from glibc_findings(_NAME, what, floor, wheel.source, target, matrix)
        if gpu and library.archs and not code.has_native_code(library.archs, gpu):
            yield _no_code(what, library.archs, gpu, wheel)


def _no_code(what: str, archs: tuple[str, ...], gpu: Gpu, wheel: BnbWheel) -> Finding:
    # From 0.43 the library has PTX for its newest architecture, which the driver may or may not be able to use.
    beyond = bool(
        gpu.capability and not archs[0].startswith("gfx") and gpu.capability > code.capability_of(archs[-1])
    )
    perhaps = beyond and allows(">=0.43", wheel.version)
    return Finding(
        code="bnb-no-code",
        severity="warning" if perhaps else "error",
        message=f"{what} has no native code for {gpu.label}, only for {code.describe(archs)}",
        remedy=_PICK,
        needed=f"code for {gpu.architecture}",
        found=code.describe(archs),
        source=wheel.source,
        packages=(_NAME, "torch"),
        known_failure=perhaps,
    )


def _error(name: str, message: str, wheel: BnbWheel | None, needed: str, found: str | None = None) -> Finding:
    return Finding(
        code=name,
        severity="error",
        message=message,
        remedy=_PICK,
        needed=needed,
        found=found,
        source=wheel.source if wheel else None,
        packages=(_NAME, "torch"),
    )

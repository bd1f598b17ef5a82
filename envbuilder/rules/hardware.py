"""Rules about the target's GPU and driver, and about whether a torch build runs on them."""

from collections.abc import Iterator

from envbuilder.core.finding import Finding, Fix
from envbuilder.core.hardware import Gpu, Target
from envbuilder.core.value import Dotted
from envbuilder.core.wheels import TorchBuild
from envbuilder.matrix.store import Matrix
from envbuilder.rules import code

_MINOR_COMPATIBILITY = "https://docs.nvidia.com/deploy/cuda-compatibility/minor-version-compatibility.html"
_UV_LEVELS = [Dotted(f"2.{minor}") for minor in (17, 28, *range(31, 41))]


def glibc_of(target: Target, matrix: Matrix) -> Dotted | None:
    return matrix.images["base"].glibc if target.container else target.glibc


def wheel_glibc(target: Target, matrix: Matrix) -> Dotted:
    """Return the glibc to resolve for: the highest manylinux level that uv knows and both target and image meet."""
    limit = min(filter(None, (glibc_of(target, matrix), matrix.images["base"].glibc)), default=_UV_LEVELS[1])
    return max((level for level in _UV_LEVELS if level <= limit), default=_UV_LEVELS[0])


def target_findings(target: Target, matrix: Matrix) -> Iterator[Finding]:
    """Yield findings about the machine itself, which no choice of packages can fix."""
    for gpu in target.gpus:
        architecture = matrix.architectures.get(gpu.capability) if gpu.capability else None
        if architecture is None:
            continue
        first, last = architecture.first_driver, architecture.last_driver
        if architecture.jetson:
            yield Finding(
                code="jetson",
                severity="error",
                message=f"{gpu.label} is a Jetson, which needs builds made for its JetPack release",
                remedy="Use NVIDIA's own: https://docs.nvidia.com/deeplearning/frameworks/install-pytorch-jetson-platform/",
                source=architecture.source,
            )
        elif target.driver and first and target.driver.major < first:
            yield Finding(
                code="driver-older-than-gpu",
                severity="error",
                message=f"{gpu.label} needs driver {first} or newer, and the driver is {target.driver}",
                remedy=f"Check the driver's version, or upgrade it to {first} or newer.",
                needed=f"driver >={first}",
                fixes=(Fix(driver=Dotted(str(first))),),
                found=f"driver {target.driver}",
                source=architecture.source,
            )
        elif target.driver and last and matrix.branch(target.driver) > last:
            yield Finding(
                code="driver-dropped-gpu",
                severity="error",
                message=f"the last driver for {gpu.label} is {last}, and the driver is {target.driver}",
                remedy=f"Install a driver of the {last} branch, the last that supports {architecture.id}.",
                needed=f"driver branch <={last}",
                found=f"driver {target.driver}",
                source=architecture.source,
            )


def wrong_platform(made_for: Target, target: Target) -> Finding | None:
    needed, found = (f"{host.os} {host.machine}" for host in (target, made_for))
    if needed == found:
        return None
    return Finding(
        code="wrong-platform",
        severity="error",
        message=f"the lock's wheels are for {found}, not {needed}",
        remedy="Run `envbuilder lock` for that machine.",
        needed=needed,
        found=found,
    )


def build_findings(
    build: TorchBuild, target: Target, matrix: Matrix, *, strict_driver: bool = False
) -> Iterator[Finding]:
    yield from glibc_findings("torch", build.label, build.glibc, build.source, target, matrix)
    if target.cpu:
        return
    if build.variant == "cpu":
        if target.gpus or target.driver:
            yield Finding(
                code="cpu-build",
                severity="error",
                message=f"this torch {build.version} is a CPU build, so it cannot use the GPU",
                remedy="Install a GPU build: `envbuilder lock` picks one.",
                needed="a GPU build",
                found=build.label,
                source=build.source,
                packages=("torch",),
            )
        return
    if target.gpus and target.amd != build.rocm:
        needed = "a ROCm build" if target.amd else "a CUDA build"
        yield Finding(
            code="wrong-vendor",
            severity="error",
            message=f"{target.gpus[0].label} needs {needed}, not {build.label}",
            remedy="Run `envbuilder lock` to get a torch build for this GPU.",
            needed=needed,
            found=build.label,
            source=build.source,
            packages=("torch",),
        )
        return
    for gpu in target.gpus:
        yield from _code_findings(build, gpu, target, matrix)
    yield from _driver_findings(build, target, matrix, strict_driver)
    if build.caveat:
        yield Finding(
            code="build-unconfirmed",
            severity="note",
            message=f"the facts about {build.label} are not confirmed from its wheel: {build.caveat}",
            remedy="After installing, run `envbuilder smoke` to check that torch runs on your GPU.",
            source=build.source,
            packages=("torch",),
        )


def glibc_findings(
    package: str, what: str, floor: Dotted | None, source: str, target: Target, matrix: Matrix
) -> Iterator[Finding]:
    glibc = glibc_of(target, matrix)
    if floor and glibc and glibc < floor:
        yield Finding(
            code="glibc-too-old",
            severity="error",
            message=f"{what} needs glibc {floor}, and the system has {glibc}",
            remedy="Use an image, which has a glibc of its own: `envbuilder docker build`.",
            needed=f"glibc >={floor}",
            found=f"glibc {glibc}",
            source=source,
            packages=(package,),
        )


def _code_findings(build: TorchBuild, gpu: Gpu, target: Target, matrix: Matrix) -> Iterator[Finding]:
    if not build.archs:
        yield Finding(
            code="code-unknown",
            severity="note",
            message=f"it is not known which GPUs {build.label} has code for, so {gpu.label} was not checked",
            source=build.source,
            packages=("torch",),
        )
        return
    if code.has_native_code(build.archs, gpu):
        return
    listed = code.describe(build.archs)
    older = gpu.capability is not None and gpu.capability < min(map(code.capability_of, build.archs))
    cuda = matrix.cuda_version(build.cuda) if build.cuda else None
    compiles = code.has_ptx(build.archs, gpu) and bool(
        cuda and (not target.driver or target.driver.reaches(cuda.shipped_driver(target.driver_os)))
    )
    yield Finding(
        code="ptx-only"
        if compiles
        else "no-gpu-code"
        if gpu.gfx
        else "gpu-too-old"
        if older
        else "gpu-too-new",
        severity="warning" if compiles else "error",
        message=f"{build.label} has no native code for {gpu.label}, only for {listed}"
        + (": the driver must compile its PTX, and cuBLAS and cuDNN may still fail" if compiles else ""),
        remedy="Use a build for this GPU: `envbuilder lock` picks one.",
        needed=f"code for {gpu.architecture}",
        found=listed,
        source=build.source,
        packages=("torch",),
        known_failure=compiles,
    )


def _driver_findings(build: TorchBuild, target: Target, matrix: Matrix, strict: bool) -> Iterator[Finding]:
    cuda = matrix.cuda_version(build.cuda) if build.cuda else None
    if not (cuda and target.driver):
        return
    floor, shipped = cuda.floor(target.driver_os), cuda.shipped_driver(target.driver_os)
    if not target.driver.reaches(floor):
        yield Finding(
            code="driver-too-old",
            severity="error",
            message=f"{build.label} needs driver {floor} or newer, and the driver is {target.driver}",
            remedy="Use a build for an older CUDA, which `envbuilder lock` picks, or upgrade the driver.",
            needed=f"driver >={floor}",
            fixes=(Fix(driver=floor),),
            found=f"driver {target.driver}",
            source=cuda.source,
            packages=("torch",),
        )
    elif not target.driver.reaches(shipped):
        yield Finding(
            code="minor-version-compatibility",
            severity="error" if strict else "note",
            message=f"CUDA {build.cuda} shipped with driver {shipped}; on {target.driver} it runs by "
            "minor-version compatibility" + (", which --strict-driver forbids" if strict else ""),
            needed=f"driver >={shipped}",
            fixes=(Fix(driver=shipped),),
            found=f"driver {target.driver}",
            source=_MINOR_COMPATIBILITY,
            packages=("torch",),
        )
    if target.driver.reaches(floor) and target.driver < floor < shipped:
        yield Finding(
            code="driver-branch-only",
            severity="note",
            message=f"only the driver's major version is known, and {build.label} needs driver {floor} or newer",
            source=cuda.source,
        )

"""Put a resolved stack, its request and its target together as a lock."""

from msgspec.structs import replace

from envbuilder.core.errors import Refused
from envbuilder.core.finding import Finding, Severity
from envbuilder.core.hardware import Gpu, Target
from envbuilder.core.lock import LOCK_VERSION, Lock, LockedStack
from envbuilder.core.pins import Pins
from envbuilder.core.request import Request
from envbuilder.core.stack import Stack
from envbuilder.core.urls import without_credentials
from envbuilder.matrix.store import Matrix
from envbuilder.rules import code
from envbuilder.rules.additions import additions_for, compiled_packages
from envbuilder.rules.bitsandbytes import loaded_library
from envbuilder.rules.conda import conda_specs


def assemble(
    stack: Stack, target: Target, request: Request, matrix: Matrix, *, torch_index: str, channel: str | None
) -> Lock:
    """Build a lock from a resolved stack and its target. `request` must already be in its stored form."""
    build, named = stack.build, request.base_image
    present = frozenset(package.name for package in stack.packages)
    pins = Pins(versions=stack.pins, build=build, unversioned=present - stack.pins.keys())
    wheels = {package.name for package in stack.packages if package.file and not package.source_only}
    compiled = {name: later for name, later in compiled_packages(pins, matrix).items() if name not in wheels}
    cuda = matrix.cuda_version(build.cuda) if build.cuda and not target.cpu else None
    return Lock(
        lock_version=LOCK_VERSION,
        request=request,
        target=replace(target, glibc_assumed=False),
        stack=LockedStack(
            name=stack.name,
            python=stack.python,
            torch=build.version,
            variant=build.variant,
            cuda=build.cuda if cuda else None,
            torch_index=without_credentials(torch_index) if build.index == "torch" else None,
            evidence=stack.evidence,
            min_driver=cuda.floor(target.driver_os) if cuda else None,
            architectures=() if target.cpu else _architectures(stack, target, matrix),
        ),
        toolkit_image=_toolkit(stack, target, list(compiled), matrix) if compiled else None,
        toolkit_at_run_time=any(compiled.values()),
        compiled=tuple(compiled),
        preload=tuple(
            dict.fromkeys(
                library for row in additions_for(pins, target.os, matrix) for library in row.preload
            )
        ),
        conda=conda_specs(stack, target, matrix, request.strict_driver) if request.conda == "native" else (),
        conda_channel=without_credentials(channel) if channel else None,
        checks=matrix.profile(request.profile).checks,
        packages=stack.packages,
        base_image=named
        if named and not named.startswith("oci:")
        else matrix.images["base"].image.format(python=stack.python),
    )


def _architectures(stack: Stack, target: Target, matrix: Matrix) -> tuple[str, ...]:
    build = stack.build
    number = stack.pins.get("bitsandbytes")
    wheel = matrix.bnb_wheel(number, target.os, target.machine) if number else None
    if build.rocm:
        gpus = [Gpu(gfx=arch) for arch in build.archs]
    else:
        gpus = [
            Gpu(capability=capability)
            for capability, row in sorted(matrix.architectures.items())
            if not row.jetson
        ]

    def served(gpu: Gpu) -> bool:
        library = wheel.libraries.get(loaded_library(wheel, build, gpu) or "") if wheel else None
        in_bnb = wheel is None or (library is not None and code.has_native_code(library.archs, gpu))
        return in_bnb and code.has_native_code(build.archs, gpu)

    return tuple(gpu.architecture or "" for gpu in gpus if served(gpu))


def _toolkit(stack: Stack, target: Target, compiled: list[str], matrix: Matrix) -> str:
    image = matrix.images.get(stack.build.variant)
    if image is None or target.cpu or target.os == "windows":
        raise Refused(
            f"{compiled[0]} is compiled with nvcc, and no toolkit image is known for {stack.build.label} "
            f"on {target.label}, {target.os}",
            f"Leave {compiled[0]} out, or choose a CUDA build for Linux with --cuda.",
            code="no-toolkit",
        )
    return image.image


def package_notes(lock: Lock) -> list[Finding]:
    """Return findings for the packages that a hash does not fully cover: unhashed ones, and those built from source."""

    def say(
        severity: Severity, name: str, packages: list[str], message: str, remedy: str = ""
    ) -> list[Finding]:
        text = f"{', '.join(packages)}: {message}"
        found = Finding(code=name, severity=severity, message=text, remedy=remedy, packages=tuple(packages))
        return [found] if packages else []

    unhashed = [package.name for package in lock.packages if not (package.hashed or package.is_local_wheel)]
    source = [
        package.name for package in lock.packages if package.source_only and package.name not in lock.compiled
    ]
    return [
        *(Finding(code="capped", severity="note", message=f"took {cap.requirement}: {cap.reason}",
                  needed=cap.requirement, packages=cap.packages) for cap in lock.caps),
        *say("warning", "unhashed", unhashed, "no hash can be checked for a git commit or a local path",
             "They are in requirements-unhashed.txt; the rest stays hash-checked."),
        *say("note", "source-only", source, "built from source at install, with build tools that are not locked"),
        *say("note", "compiled", list(lock.compiled), f"built against this torch with the nvcc of CUDA {lock.stack.cuda}",
             "That takes from minutes to hours, and up to 9 GiB for each job: see --prebuilt and --find-links. "
 "A setup script may fetch a prebuilt wheel, which no hash covers."),
    ]  # fmt: skip

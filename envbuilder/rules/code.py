"""Decide whether compiled GPU code runs on a `Gpu`, by the same rule that the smoke test uses."""

from collections.abc import Iterable

from envbuilder.core.hardware import Gpu
from envbuilder.core.value import Dotted
from envbuilder.core.wheels import TorchBuild
from envbuilder.payloads.smoke.architectures import compiles_for, in_family, level, runs_natively


def capability_of(arch: str) -> Dotted:
    """Return compiled code's compute capability: 8.6 for "sm_86", 9.0 for "sm_90a", 12.0 for "compute_120"."""
    return Dotted("{}.{}".format(*divmod(level(arch), 10)))


def has_native_code(archs: Iterable[str], gpu: Gpu) -> bool:
    """Return whether any of `archs` is native code for the GPU.

    Jetsons are not special here: they have their own rule.
    """
    name = gpu.architecture
    return name is not None and any(in_family(arch, name) for arch in archs)


def runs_on_jetson(build: TorchBuild, gpu: Gpu) -> bool:
    name, cuda = gpu.architecture, str(build.cuda or "")
    return name is not None and any(runs_natively(arch, name, cuda) for arch in build.archs)


def has_ptx(archs: Iterable[str], gpu: Gpu) -> bool:
    name = gpu.architecture
    return name is not None and any(compiles_for(arch, name) for arch in archs)


def describe(archs: Iterable[str]) -> str:
    native = (arch for arch in archs if not arch.startswith("compute_"))
    return " ".join(
        dict.fromkeys(arch if arch.startswith("gfx") else str(capability_of(arch)) for arch in native)
    )

"""The list of all smoke checks, in groups. The checks of one group share a process."""

from __future__ import annotations

from functools import partial
from importlib import import_module
from importlib.util import find_spec

from . import collective, devices, imports, installed, kernels, quantizer, training
from .check import Check, Context, Expected, Failed

DEFAULT_PROFILES = ("lora",)

_BNB = ("bitsandbytes",)
_TRAINER = ("transformers", "peft", "accelerate")
_KERNEL = Check("kernel", kernels.kernel, on_gpu=True)

_GROUPS = {
    "installed": (
        Check("versions", installed.versions),
        Check("torch", installed.torch_build),
        Check("numpy", installed.numpy_bridge, uses=("numpy",), after=("torch",)),
        Check("torch-code", installed.torch_code, after=("torch",)),
        Check("bitsandbytes-code", quantizer.bitsandbytes_code, uses=_BNB, after=("torch",)),
        Check("bitsandbytes-library", quantizer.bitsandbytes_library, uses=_BNB, after=("torch",)),
    ),
    "devices": (Check("gpus", devices.gpus),),
    "quick": (_KERNEL,),
    "collective": (Check("collective", collective.across_gpus),),
    "infiniband": (Check("infiniband", collective.infiniband),),
    "nodes": (Check("nodes", collective.across_nodes),),
    "gpu": (
        _KERNEL,
        Check("cublas", kernels.cublas, after=("kernel",), on_gpu=True),
        Check("cudnn", kernels.cudnn, after=("kernel",), on_gpu=True),
        Check("nf4", kernels.nf4, uses=_BNB, after=("kernel",), on_gpu=True),
        Check("lora-steps", training.lora_steps, uses=_TRAINER, after=("cublas",), on_gpu=True),
        Check(
            "qlora-steps", training.qlora_steps, uses=_BNB + _TRAINER, after=("cublas", "nf4"), on_gpu=True
        ),
    ),
}


def group(name: str, expected: Expected | None = None) -> tuple[Check, ...]:
    """Return the checks of a group. `name` is a key of `_GROUPS`, "profiles.NAME" or "imports"."""
    if name in _GROUPS:
        return _GROUPS[name]
    if name == "imports":
        packages, modules = (expected.own, expected.modules) if expected else ([], [])
        return (
            *(Check(f"import-{each}", partial(imports.import_package, each)) for each in packages),
            *(Check(f"import-{each}", partial(imports.import_for_code, each)) for each in modules),
        )
    profile = name.partition(".")[2]
    module = profile.replace("-", "_")
    if module.isidentifier() and module[0] != "_" and find_spec(f"{__package__}.profiles.{module}"):
        checks: tuple[Check, ...] = import_module(f"{__package__}.profiles.{module}").CHECKS
        return checks

    def unknown(context: Context) -> str:
        raise Failed(
            f"the lock asks for the check {profile!r}, which this envbuilder does not have",
            "A newer release may have written the lock: upgrade envbuilder.",
        )

    return (Check(profile, unknown),)

# mypy: disable-error-code="import-not-found"
"""Check bitsandbytes' GPU library on a machine with no GPU, where importing it would load only the CPU library."""

from __future__ import annotations

import ctypes
import os
import re
import struct
import sys
from importlib.util import find_spec
from pathlib import Path

from .architectures import uncovered
from .check import Context, Failed, Skipped, installed_version, numbers
from .fatbin import compiled_code
from .installed import REINSTALL, RELOCK, target_architectures


def choose_library(folder: Path, release: str, kind: str, runtime: str, gpu: str | None) -> Path:
    """Return the library that bitsandbytes would load, following its cextension.py. `kind` is "cuda" or "rocm"."""
    suffix = ".dll" if sys.platform == "win32" else ".so"
    prefix = f"libbitsandbytes_{kind}"
    shipped = {}
    for path in folder.glob(f"{prefix}*{suffix}"):
        digits = path.stem[len(prefix) :]
        if digits.isdigit():  # cuda118 is 11.8, and rocm714 is 7.14
            cut = 1 if kind == "rocm" else 2
            shipped[int(digits[:cut]), int(digits[cut:])] = digits
    needed = numbers(runtime)
    digits = f"{needed[0]}{needed[1]}"
    lenient = numbers(release) >= (0, 50)
    variable = f"BNB_{kind.upper()}_VERSION"
    override = os.environ.get(variable)
    if override or (lenient and override is not None):
        digits = override
    elif lenient:
        same_major = sorted(version for version in shipped if version[0] == needed[0])
        nearest = [version for version in same_major if version <= needed][-1:] or same_major[:1]
        digits = shipped[nearest[0]] if nearest else digits
    if gpu and kind == "cuda" and numbers(gpu) < (7, 5) and numbers(release) < (0, 45):
        digits += "_nocublaslt"
    library = folder / f"{prefix}{digits}{suffix}"
    if not library.is_file():
        has = ", ".join(f"{major}.{minor}" for major, minor in sorted(shipped)) or "none"
        raise Failed(
            f"bitsandbytes {release} has no {library.name}; its {kind} libraries: {has}",
            RELOCK if override is None else f"{variable}={override} asks for that file: unset it.",
        )
    return library


def _library(gpu: str | None) -> Path:
    import torch

    spec, release = find_spec("bitsandbytes"), installed_version("bitsandbytes")
    if spec is None or spec.origin is None or release is None:
        raise Failed("bitsandbytes is not installed", REINSTALL)
    hip = getattr(torch.version, "hip", None)
    if not (hip or torch.version.cuda):
        raise Skipped("this torch is for the CPU only")
    kind = "rocm" if hip else "cuda"
    return choose_library(Path(spec.origin).parent, release, kind, hip or torch.version.cuda, gpu)


def bitsandbytes_code(context: Context) -> str:
    import torch

    target = target_architectures(context)
    for gpu in target:
        library = _library(gpu)
        try:
            code = compiled_code(library.read_bytes())
        except (struct.error, IndexError):
            raise Failed(f"{library} is damaged", REINSTALL) from None
        if not code and gpu.startswith("gfx"):
            raise Skipped(f"{library.name} keeps its list of targets compressed")
        if uncovered([gpu], code, torch.version.cuda):
            raise Failed(f"{library.name} has no code for {gpu}: it has {' '.join(code) or 'none'}", RELOCK)
    return f"bitsandbytes has code for {', '.join(target)}"


def bitsandbytes_library(context: Context) -> str:
    import torch  # noqa: F401, I001  # first, as in real use: it loads the libraries that this one links to
    import bitsandbytes  # noqa: F401

    expected = context.expected
    if expected is not None and expected.cpu:
        raise Skipped("bitsandbytes imports, and a lock for the CPU needs no GPU library")
    gpus: list[str | None] = [*expected.architectures] if expected and expected.architectures else [None]
    libraries = sorted({_library(gpu) for gpu in gpus})
    for library in libraries:
        try:
            loaded = ctypes.CDLL(str(library))
        except OSError as error:
            raise Failed(f"{library.name} does not load: {error}", _load_remedy(str(error))) from None
        if not hasattr(loaded, "cquantize_blockwise_fp16_nf4"):
            raise Failed(f"{library.name} has no 4-bit functions", "QLoRA needs bitsandbytes 0.39 or later.")
    return f"{' and '.join(library.name for library in libraries)} loaded"


def _load_remedy(error: str) -> str:
    if re.search(r"GLIBC(XX)?_", error):
        return "This system's C library is too old for it: lock again on this host, or use an image."
    if "libcusparse" in error:
        return "It needs cuSPARSE, which this torch does not install. envbuilder's locks add it. " + REINSTALL
    return REINSTALL

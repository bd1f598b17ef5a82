"""Check a prebuilt wheel of a torch extension by its libraries and metadata, or by its name if those are unreadable."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from envbuilder.core.hardware import Target
from envbuilder.core.platforms import tag_glibc
from envbuilder.core.value import Dotted
from envbuilder.core.versions import allows, parse_requirement, requirement_name, version
from envbuilder.core.wheels import TorchBuild
from envbuilder.rules import code
from envbuilder.wheels.distribution import Distribution, Unreadable
from envbuilder.wheels.elf import Library, is_library, read_library

# 2.8.3+cu12torch2.8cxx11abiTRUE, 2.6.3+cu124torch2.5 and 2.8.3+cu.12.8.torch.2.11
_LABEL = re.compile(r"cu\.?(1\d)[\d.]*?\.?torch\.?(\d+\.\d+)[\d.]*(?:cxx11\.?abi\.?(true|false))?")
_TORCH_SYMBOL = re.compile(r"_ZNK?(3c10|2at|5torch)")
_OLD_STRING = re.compile(r"(E|RK)Ss")  # std::string as a parameter, before the C++11 ABI
_MOST_LIBRARIES = 8


class Label(NamedTuple):
    """The CUDA, torch and C++ ABI that a wheel was built for, according to the local version in its file name."""

    cuda_major: int
    torch: tuple[int, ...]
    new_abi: bool | None

    def names(self, build: TorchBuild) -> bool:
        """Return whether the label matches this build's CUDA major version and torch minor version.

        The label's C++ ABI is ignored, because it is sometimes wrong.
        """
        return build.cuda is not None and (self.cuda_major, self.torch) == (
            build.cuda.major,
            series_of(build),
        )


class WheelFit(NamedTuple):
    fault: str | None
    glibc: Dotted | None  # the oldest glibc on which the wheel loads


def label_of(file: str) -> Label | None:
    found = _LABEL.search(file.lower())
    if found is None:
        return None
    return Label(int(found[1]), version(found[2]).release, found[3] == "true" if found[3] else None)


def series_of(build: TorchBuild) -> tuple[int, ...]:
    return version(build.version).release[:2]


def has_new_abi(build: TorchBuild) -> bool:
    """Return whether torch has the C++11 ABI, as from 2.7, and in 2.6 for CUDA 12.6 (pytorch/pytorch#123649)."""
    return allows(">=2.7", build.version) or (allows(">=2.6", build.version) and build.variant == "cu126")


def judge_wheel(wheel: Distribution, build: TorchBuild, triton: str | None, target: Target) -> WheelFit:
    """Check an extension's wheel against a torch build, the `triton` version that comes with it, and the target."""
    libraries: list[Library] = []
    requirements: list[str] = []
    with suppress(Unreadable):  # the wheel is then judged by its name, and the proof reports it as unread
        requirements = wheel.requirements()
        paths = sorted(filter(is_library, wheel.files()), key=lambda path: (path.count("/"), path))
        libraries = [found for path in paths[:_MOST_LIBRARIES] if (found := read_library(wheel, path))]
    floors = [tag_glibc(wheel.file or ""), *(Dotted(each) for found in libraries for each in found.glibc)]
    glibc = max(filter(None, floors), default=None)
    faults = [
        *_torch_faults(libraries, label_of(wheel.file or ""), build),
        *_requirement_faults(requirements, {"torch": build.version, "triton": triton}),
    ]
    if glibc and target.glibc and glibc > target.glibc:
        faults.append(f"needs glibc {glibc}, and the system has {target.glibc}")
    codes = tuple(each for found in libraries for each in found.code)
    if codes and all(found.whole for found in libraries):
        lacking = (
            gpu for gpu in target.gpus if not (code.has_native_code(codes, gpu) or code.has_ptx(codes, gpu))
        )
        faults += [f"has no code for {gpu.label}" for gpu in lacking]
    return WheelFit(faults[0] if faults else None, glibc)


def _torch_faults(libraries: Sequence[Library], label: Label | None, build: TorchBuild) -> Iterable[str]:
    """Yield how an extension's C++ ABI or CUDA runtime differs from torch's.

    Symbols override the label: flash-attn 2.8's wheels for torch 2.6 state the wrong ABI
    (flash-attention#1717).
    """
    symbols = [name for found in libraries for name in found.undefined if _TORCH_SYMBOL.match(name)]
    new_abi = label.new_abi if label else None
    if any("cxx11" in name for name in symbols):
        new_abi = True
    elif any(map(_OLD_STRING.search, symbols)):
        new_abi = False
    if new_abi not in (None, has_new_abi(build)):
        yield f"has the {'new' if new_abi else 'old'} C++ ABI, unlike {build.label}"
    runtimes = {name for found in libraries for name in found.needed if name.startswith("libcudart.so.")}
    if runtimes and build.cuda and all(name.split(".")[2] != str(build.cuda.major) for name in runtimes):
        yield f"links to {min(runtimes)}, and {build.label} brings CUDA {build.cuda}"


def _requirement_faults(lines: Sequence[str], pins: dict[str, str | None]) -> Iterable[str]:
    for requirement in filter(None, map(parse_requirement, lines)):
        pin = pins.get(requirement_name(requirement.name) or "")
        if pin and not requirement.marker and not allows(str(requirement.specifier), pin):
            yield f"requires {requirement}, and this torch comes with {pin}"

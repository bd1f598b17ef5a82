"""Read from a compiled library which GPUs it has code for, and which glibc it needs."""

import io
import re

import zstandard
from elftools.elf.elffile import ELFFile
from elftools.elf.gnuversions import GNUVerNeedSection

from envbuilder.core.value import Dotted
from envbuilder.payloads.smoke import fatbin

_BUNDLE_INDEX = 2**14  # bytes to decompress: a ROCm code bundle lists its GPU targets at its start
_MACHINES = {"EM_X86_64": "x86_64", "EM_AARCH64": "aarch64"}


def _elf(library: bytes) -> ELFFile:
    return ELFFile(io.BytesIO(library))


def machine_of(library: bytes) -> str | None:
    return _MACHINES.get(_elf(library)["e_machine"])


def glibc_floor(library: bytes) -> Dotted | None:
    section = _elf(library).get_section_by_name(".gnu.version_r")
    if not isinstance(section, GNUVerNeedSection):
        return None
    names = [need.name for _, needs in section.iter_versions() for need in needs]
    found = [Dotted(match[1]) for name in names if (match := re.match(r"GLIBC_(\d+\.\d+)", name))]
    return max(found, default=None)


def gpu_code(library: bytes) -> tuple[str, ...]:
    """List the GPU architectures that a library has code for, including those in ROCm's compressed bundles."""
    compressed = set()
    for header in re.finditer(rb"CCOB.{12,28}?(?=\x28\xb5\x2f\xfd)", library, re.S):
        bundle = zstandard.ZstdDecompressor().stream_reader(library[header.end() :]).read(_BUNDLE_INDEX)
        compressed.update(fatbin.amd_targets(bundle))
    plain = fatbin.compiled_code(library)
    return tuple(sorted(compressed.union(plain)) if compressed else plain)


def torch_archs(library: bytes) -> tuple[str, ...]:
    """Find torch's list of GPU architectures in its library, such as "sm_75 sm_80 compute_80"."""
    # The list need not follow a NUL byte: in torch 2.8 it comes straight after other text.
    one = rb"(?:sm_\d+[af]?|compute_\d+[af]?|gfx[0-9a-f]+)"
    lists = re.findall(rb"(%s(?:[ ;]%s)*)\0" % (one, one), library)
    return tuple(re.split("[ ;]", max(lists, key=len).decode())) if lists else ()

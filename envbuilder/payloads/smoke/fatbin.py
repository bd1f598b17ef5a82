"""List the GPU code in a shared library. ELF and PE are parsed here, since the tested environment has no parser."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator

MAGIC = struct.pack("<IH", 0xBA55ED50, 1)
_KINDS = {1: "compute", 2: "sm"}  # PTX, and native code
_ENTRY = struct.Struct("<H2xIQ12xI")  # kind, header size, payload size, architecture


def compiled_code(library: bytes) -> list[str]:
    """List a library's native GPU code, such as ["sm_80", "sm_86"] or ["gfx1100"]. Empty if none can be read."""
    amd = amd_targets(library)
    if amd:
        return amd
    # Only the linked section counts: __nv_relfatbin holds code that is never loaded as it is.
    section = (
        _pe_section(library, b".nv_fatb") if library[:2] == b"MZ" else _elf_section(library, b".nv_fatbin")
    )
    native = {code for codes in fat_binaries(section) for code in codes if code.startswith("sm_")}
    return sorted(native, key=lambda code: int(code[3:]))


def amd_targets(bundle: bytes) -> list[str]:
    names = re.findall(rb"amdgcn-amd-amdhsa--(gfx[0-9a-f]{3,4})(?![0-9a-f])", bundle)
    return sorted({name.decode() for name in names})


def fat_binaries(data: bytes) -> Iterator[list[str]]:
    """Yield the list of GPU code in each fat binary. nvcc makes one fat binary for each source file."""
    start = data.find(MAGIC)
    while 0 <= start <= len(data) - 16:
        header, size = struct.unpack_from("<HQ", data, start + len(MAGIC))
        entry, end = start + header, start + header + size
        if end > len(data):
            end = entry = start + 1  # truncated, or these bytes match the magic number by chance
        codes = []
        while entry + _ENTRY.size <= end:
            kind, entry_header, payload, architecture = _ENTRY.unpack_from(data, entry)
            if kind in _KINDS:
                codes.append(f"{_KINDS[kind]}_{architecture}")
            entry += max(entry_header + payload, _ENTRY.size)
        if codes:
            yield codes
        start = data.find(MAGIC, max(end, start + 1))


def _elf_section(data: bytes, name: bytes) -> bytes:
    table, width, count, names_index = struct.unpack_from("<Q10xHHH", data, 0x28)
    sections = [struct.unpack_from("<I20xQQ", data, table + index * width) for index in range(count)]
    for name_offset, offset, size in sections:
        if data.startswith(name + b"\0", sections[names_index][1] + name_offset):
            return data[offset : offset + size]
    return b""


def _pe_section(data: bytes, name: bytes) -> bytes:
    (header,) = struct.unpack_from("<I", data, 0x3C)
    count, optional = struct.unpack_from("<H12xH", data, header + 6)
    for index in range(count):
        found, size, offset = struct.unpack_from("<8s8xII", data, header + 24 + optional + index * 40)
        if found == name:
            return data[offset : offset + size]
    return b""

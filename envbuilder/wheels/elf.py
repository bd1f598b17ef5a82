"""Read which libraries and symbols a shared library needs and supplies."""

import io
import re
import struct
from contextlib import suppress

from elftools.common.exceptions import ELFError
from elftools.construct import ConstructError
from elftools.elf.elffile import ELFFile
from elftools.elf.gnuversions import GNUVerNeedSection
from msgspec.structs import replace

from envbuilder.core.value import Value
from envbuilder.payloads.smoke import fatbin
from envbuilder.wheels.cache import digest, recall, remember
from envbuilder.wheels.distribution import Distribution, Unreadable

WHOLE_BYTES = 12 * 2**20  # read a library up to this size in full; a larger one would be most of its wheel
HEAD_BYTES = 6 * 2**20
_SYMBOL = struct.Struct("<IBxH16x")  # name, binding, section
_SECTIONS = (".dynsym", ".dynstr", ".dynamic", ".gnu.version")
_GLOBAL = 1
_NEEDED = 1  # the tag of a library that another needs
# What the manylinux policy (PEP 599) leaves to the system, and what comes with a GPU's driver.
SYSTEM_LIBRARY = re.compile(
    r"(ld-linux.*|lib(c|m|dl|rt|util|nsl|anl|mvec|resolv|pthread|gcc_s|stdc\+\+|atomic|gomp|z|expat|python3.*|GL|X\w+|ICE|SM"
    r"|g(lib|object|thread)-2\.0|cuda|nvcuvid|nvidia-.*))\.so.*"
)
_GLIBC = re.compile(rb"\0GLIBC_(\d+\.\d+)[.\d]*(?=\0)")


class Library(Value, frozen=True, kw_only=True):
    needed: tuple[str, ...] = ()
    # Excludes the symbols that are marked as coming from a system library.
    undefined: frozenset[str] = frozenset()
    defined: frozenset[str] = frozenset()
    glibc: tuple[str, ...] = ()
    code: tuple[str, ...] = ()  # the GPU architectures that it has code for
    whole: bool = True  # False if only the tables at the start of the file were read


def is_library(path: str) -> bool:
    return ".so" in path and bool(re.search(r"\.so(\.\d+)*\Z", path))


def read_library(distribution: Distribution, path: str) -> Library | None:
    """Summarize a shared library. Return None if it is not ELF, or if its tables lie too far into the file."""
    topic = f"elf-3-{digest(path)[:16]}"
    if (known := recall(distribution.key, topic, list[Library])) is None:
        size, known = distribution.files()[path], []
        with distribution.open(path) as stream:
            content = stream.read(size if size <= WHOLE_BYTES else HEAD_BYTES)
        if content.startswith(b"\x7fELF\x02\x01"):
            try:
                known = [_whole(content)] if size <= WHOLE_BYTES else _head(content, path)
            except (
                ELFError,
                ConstructError,
                struct.error,
                ValueError,
                IndexError,
                OverflowError,
                AssertionError,
            ):
                raise Unreadable(f"{path} is a damaged library") from None
        remember(distribution.key, topic, known)
    return next(iter(known), None)


def _whole(content: bytes) -> Library:
    with io.BytesIO(content) as stream:  # close it, or ELFFile's reference cycles keep the bytes alive
        elf = ELFFile(stream)
        sections = {name: elf.get_section_by_name(name) for name in _SECTIONS}
        wanted = elf.get_section_by_name(".gnu.version_r")
        of_system = {
            entry["vna_other"]
            for library, entries in (wanted.iter_versions() if isinstance(wanted, GNUVerNeedSection) else ())
            if SYSTEM_LIBRARY.fullmatch(library.name or "")
            for entry in entries
        }
    symbols, names, dynamic, versions = (
        content[section["sh_offset"] : section["sh_offset"] + section["sh_size"]] if section else b""
        for section in sections.values()
    )
    needed = [_text(names, value) for tag, value in struct.iter_unpack("<qQ", dynamic) if tag == _NEEDED]
    code = {kind for kinds in fatbin.fat_binaries(content) for kind in kinds}
    library = _library(symbols, names, needed, code=tuple(sorted(code)))
    numbered = zip(_SYMBOL.iter_unpack(symbols), struct.iter_unpack("<H", versions), strict=False)
    from_system = {_text(names, symbol[0]) for symbol, (number,) in numbered if number in of_system}
    return replace(library, undefined=library.undefined - from_system)


def _head(content: bytes, path: str) -> list[Library]:
    """Search the first part of a large library for its symbol table.

    The section headers, which give the table's position, are at the end of the file and were not fetched.
    """
    start = re.search(rb"\0__gmon_start__\0", content)
    if start is None:
        return []
    end = re.compile(rb"\0\0").search(content, start.start())
    with suppress(struct.error, ValueError):  # an unexpected layout does not mean a damaged file
        # The string table starts at a multiple of 8, with an empty name. The symbol table ends just before it, and
        # starts with an all-zero entry.
        table = (content.rindex(b"\0\0", 0, start.start() + 1) + 1) // 8 * 8
        at = table
        while at > 0 and content[at - _SYMBOL.size : at] != bytes(_SYMBOL.size):
            at -= _SYMBOL.size
        if end and at > 0:
            names = content[table : end.start() + 1]
            needed = [name.decode() for name in re.findall(rb"\0(lib[\w.+-]+\.so[.\d]*)(?=\0)", names)]
            # The same table has the library's own name, which may be longer or shorter than its file's.
            own = path.rpartition("/")[2].partition(".")[0]
            others = [name for name in needed if name.partition(".")[0] not in (own, f"lib{own}")]
            return [_library(content[at:table], names, others, whole=False)]
    return []


def _text(names: bytes, start: int) -> str:
    return names[start : names.index(b"\0", start)].decode(errors="replace")


def _library(
    symbols: bytes, names: bytes, needed: list[str], code: tuple[str, ...] = (), whole: bool = True
) -> Library:
    entries = [entry for entry in _SYMBOL.iter_unpack(symbols) if entry[0]]
    return Library(
        needed=tuple(needed),
        undefined=frozenset(
            _text(names, name)
            for name, binding, section in entries
            if not section and binding >> 4 == _GLOBAL
        ),
        defined=frozenset(_text(names, name) for name, _, section in entries if section),
        glibc=tuple(sorted({number.decode() for number in _GLIBC.findall(names)})),
        code=code,
        whole=whole,
    )

"""Write image layers from wheels. Nothing is compressed here, so no library's version can change a digest.

A gzip file may have many members. Each file's deflate stream is copied from its wheel as one member, and the
tar headers between them are stored uncompressed.
"""

import hashlib
import io
import posixpath
import struct
import tarfile
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import IO, BinaryIO, Literal

from installer import install
from installer.destinations import WheelDestination
from installer.exceptions import InstallerError
from installer.records import Hash, InvalidRecordEntry, RecordEntry, parse_record_file
from installer.scripts import InvalidScript, Script
from installer.sources import WheelFile
from installer.utils import Scheme, construct_record_file, copyfileobj_with_hashing, fix_shebang

from envbuilder.core.errors import Refused
from envbuilder.core.scratch import scratch_folder
from envbuilder.core.value import Dotted, Value
from envbuilder.image.oci.store import LAYER, Descriptor, Store
from envbuilder.lock.render.image import VENV

_GZIP_HEADER = b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff"
_CHUNK, _STORED = 2**20, 2**16 - 1


class Layer(Value, frozen=True, kw_only=True):
    digest: str
    size: int
    diff_id: str  # the digest of the uncompressed tar
    unpacked: int
    metadata: Mapping[str, str] = {}  # the METADATA of its wheels, by package, for the SBOM
    # For each Python source file, where its gzip data starts and ends in the blob.
    modules: Mapping[str, tuple[int, int]] = {}

    @property
    def descriptor(self) -> Descriptor:
        return Descriptor(media_type=LAYER, digest=self.digest, size=self.size)


class LayerWriter:
    def __init__(self, output: BinaryIO) -> None:
        self._output, self._packed, self._plain = output, hashlib.sha256(), hashlib.sha256()
        self._pending, self._unpacked = bytearray(), 0
        self._folders = {""}
        self._modules: dict[str, tuple[int, int]] = {}

    def _emit(self, data: bytes) -> None:
        self._packed.update(data)
        self._output.write(data)

    def _flush(self) -> None:
        data, self._pending = bytes(self._pending), bytearray()
        self._plain.update(data)
        self._unpacked += len(data)
        for start in range(0, len(data), _STORED):
            block = data[start : start + _STORED]
            self._emit(
                _GZIP_HEADER
                + struct.pack("<BHH", 1, len(block), len(block) ^ 0xFFFF)
                + block
                + struct.pack("<II", zlib.crc32(block), len(block))
            )

    def entry(self, path: str, kind: bytes, mode: int, size: int = 0, link: str = "", owner: int = 0) -> None:
        path = path.strip("/")
        if (parent := posixpath.dirname(path)) not in self._folders:
            self.entry(parent, tarfile.DIRTYPE, 0o755)
        if kind == tarfile.DIRTYPE:
            self._folders.add(path)
        info = tarfile.TarInfo(path)
        info.type, info.mode, info.size, info.linkname, info.uid, info.gid = (
            kind,
            mode,
            size,
            link,
            owner,
            owner,
        )
        self._pending += info.tobuf(tarfile.GNU_FORMAT, "utf-8")

    def file(self, path: str, content: bytes, mode: int = 0o644) -> None:
        self.entry(path, tarfile.REGTYPE, mode, len(content))
        self._pending += content + bytes(-len(content) % tarfile.BLOCKSIZE)
        self._flush()

    def member(self, path: str, mode: int, info: zipfile.ZipInfo, plain: IO[bytes], wheel: BinaryIO) -> None:
        """Add one file of a wheel to the layer, copying its compressed bytes from `wheel`.

        `plain` is the same file uncompressed. It is read to its end, to compute the layer's diff_id and check the
        CRC.
        """
        self.entry(path, tarfile.REGTYPE, mode, info.file_size)
        self._flush()
        first = self._output.tell()
        deflated = info.compress_type == zipfile.ZIP_DEFLATED
        while chunk := plain.read(_CHUNK):
            if deflated:
                self._plain.update(chunk)
                self._unpacked += len(chunk)
            else:
                self._pending += chunk
                self._flush()
        if deflated and info.file_size:
            wheel.seek(info.header_offset + 26)
            wheel.seek(sum(struct.unpack("<HH", wheel.read(4))), 1)
            self._emit(_GZIP_HEADER)
            for start in range(0, info.compress_size, _CHUNK):
                self._emit(wheel.read(min(_CHUNK, info.compress_size - start)))
            self._emit(struct.pack("<II", info.CRC, info.file_size % 2**32))
        if path.endswith(".py") and "/site-packages/" in path:
            self._modules[path] = (first, self._output.tell())
        self._pending += bytes(-info.file_size % tarfile.BLOCKSIZE)

    def close(self, file: Path, store: Store) -> Layer:
        self._pending += bytes(2 * tarfile.BLOCKSIZE)
        self._flush()
        size = self._output.tell()
        self._output.close()
        store.take(file, digest := f"sha256:{self._packed.hexdigest()}")
        return Layer(
            digest=digest,
            size=size,
            diff_id=f"sha256:{self._plain.hexdigest()}",
            unpacked=self._unpacked,
            modules=self._modules,
        )


def write_layer(store: Store, fill: Callable[[LayerWriter], None]) -> Layer:
    """Create a layer in `store`. `fill` is called with a writer, to add the layer's files."""
    with scratch_folder(store.folder) as scratch, (scratch / "layer").open("wb") as output:
        fill(writer := LayerWriter(output))
        return writer.close(scratch / "layer", store)


class _Destination(WheelDestination):
    def __init__(
        self, writer: LayerWriter, archive: zipfile.ZipFile, raw: BinaryIO, source: WheelFile, python: Dotted
    ) -> None:
        self.writer, self.archive, self.raw = writer, archive, raw
        site = f"{VENV}/lib/python{python}/site-packages"
        headers = f"{VENV}/include/site/python{python}/{source.distribution}"
        self.folders: Mapping[str, str] = {
            "purelib": site,
            "platlib": site,
            "scripts": f"{VENV}/bin",
            "data": VENV,
            "headers": headers,
        }
        # The wheel's hash was checked against the lock, so the hashes in its RECORD can be reused without computing
        # them.
        rows = parse_record_file(source.read_dist_info("RECORD").splitlines())
        self.hashes = {path: Hash.parse(stated) for path, stated, _ in rows if stated.startswith("sha256=")}

    def _place(self, scheme: str, path: str) -> str:
        place = posixpath.normpath(posixpath.join(self.folders[scheme], path))
        if not place.startswith(f"{VENV}/") or "/.wh." in place:  # .wh. would delete a file of the base
            raise ValueError(f"{path!r} would land outside the environment")
        return place

    def _whole(self, scheme: str, path: str, content: bytes, mode: int) -> RecordEntry:
        self.writer.file(self._place(scheme, path), content, mode)
        stated, size = copyfileobj_with_hashing(io.BytesIO(content), io.BytesIO(), "sha256")
        return RecordEntry(path, Hash("sha256", stated), size)

    def write_script(
        self, name: str, module: str, attr: str, section: Literal["console", "gui"]
    ) -> RecordEntry:
        return self._whole(
            "scripts", *Script(name, module, attr, section).generate(f"{VENV}/bin/python", "posix"), 0o755
        )

    def write_file(
        self, scheme: Scheme, path: "str | object", stream: BinaryIO, is_executable: bool
    ) -> RecordEntry:
        path, name = str(path), getattr(stream, "name", "")
        mode = 0o755 if is_executable or scheme == "scripts" else 0o644
        if scheme == "scripts" and stream.read(8) == b"#!python":
            with fix_shebang(stream, f"{VENV}/bin/python") as fixed:
                return self._whole(scheme, path, fixed.read(), mode)
        stream.seek(0)
        if not name:
            return self._whole(scheme, path, stream.read(), mode)
        info = self.archive.getinfo(name)
        self.writer.member(self._place(scheme, path), mode, info, stream, self.raw)
        return RecordEntry(path, self.hashes.get(name), info.file_size)

    def finalize_installation(
        self, scheme: Scheme, record_file_path: str, records: Iterable[tuple[Scheme, RecordEntry]]
    ) -> None:
        def prefix(other: Scheme) -> str | None:
            same = self.folders[other] == self.folders[scheme]
            return None if same else posixpath.relpath(self.folders[other], self.folders[scheme]) + "/"

        with construct_record_file(records, prefix) as record:
            self.writer.file(self._place(scheme, record_file_path), record.read())


def add_wheel(writer: LayerWriter, wheel: Path, python: Dotted) -> str:
    """Install a wheel into the layer, and return the headers of its METADATA file."""
    # Some wheels, such as numpy's, hold stray bytecode. The installer leaves it out, and users need not hear of it.
    warnings.filterwarnings("ignore", "Skip installing .*__pycache__", RuntimeWarning)
    try:
        with zipfile.ZipFile(wheel) as archive, wheel.open("rb") as raw:
            source = WheelFile(archive)
            install(
                source, _Destination(writer, archive, raw, source, python), {"INSTALLER": b"envbuilder\n"}
            )
            metadata = archive.read(f"{source.dist_info_dir}/METADATA").decode(errors="replace")
            return metadata.replace("\r\n", "\n").partition("\n\n")[0]
    except (
        InstallerError,
        InvalidRecordEntry,
        InvalidScript,
        zipfile.BadZipFile,
        zlib.error,
        ValueError,
        KeyError,
        AssertionError,
    ) as error:
        raise Refused(
            f"{wheel.name} cannot be installed: {error}", "Lock another release of it.", code="bad-wheel"
        ) from None

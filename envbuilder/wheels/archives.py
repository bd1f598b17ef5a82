"""Read wheels and source releases, on a server or on disk."""

import io
import math
import os
import re
import tarfile
import threading
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, cast

from envbuilder.wheels.cache import cache_folder, digest, write_whole
from envbuilder.wheels.distribution import (
    MAX_FILES,
    MAX_MEMBER_BYTES,
    Absent,
    Distribution,
    FilesUnreachable,
    Unreadable,
    reading,
)
from envbuilder.wheels.remote import RemoteFile, RemoteStream

MAX_LISTING_BYTES = 32 * 2**20
MAX_SDIST_BYTES = 200 * 2**20
MAX_UNPACKED_BYTES = 2**30
SDIST_SUFFIXES = (".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".zip")
_TOO_MANY_FILES = f"it lists more than {MAX_FILES} files"
_DATA_FOLDER = re.compile(r"^[^/]+\.data/(?:purelib|platlib)/")
_HEADER_ROOM = 256  # a member's local header may be longer than the zip's file list says
_NOT_INSTALLED = {"setup.py", "conftest.py", "tests", "test", "docs", "examples", "benchmarks", "scripts"}


class Wheel(Distribution):
    def __init__(
        self, name: str, version: str, origin: Path | RemoteFile, *, key: str | None, file: str
    ) -> None:
        super().__init__(name, version, key=key, file=file)
        self._origin = origin
        self._lock = threading.Lock()
        self._archive: zipfile.ZipFile | Unreadable | None = None
        self._members: dict[str, zipfile.ZipInfo] = {}
        self._sizes: dict[str, int] = {}

    def files(self) -> Mapping[str, int]:
        self._opened()
        return self._sizes

    @contextmanager
    def open(self, path: str) -> Iterator[IO[bytes]]:
        archive = self._opened()
        with reading(path), self._blaming_the_server(), archive.open(self._members[path]) as stream:
            yield stream

    def prefetch(self, paths: Iterable[str]) -> None:
        self._opened()
        if isinstance(self._origin, RemoteFile) and self.built:
            members = (self._members[path] for path in paths if self._sizes[path] <= MAX_MEMBER_BYTES)
            with reading(str(self.file)), self._blaming_the_server():
                self._origin.prefetch(map(self._span, members))

    def _span(self, member: zipfile.ZipInfo) -> tuple[int, int]:
        length = len(member.filename) + min(member.compress_size, MAX_MEMBER_BYTES) + _HEADER_ROOM
        return member.header_offset, min(member.header_offset + length, self._size())

    def _size(self) -> int:
        return self._origin.size() if isinstance(self._origin, RemoteFile) else self._origin.stat().st_size

    def _stream(self) -> IO[bytes]:
        if isinstance(self._origin, RemoteFile):
            return cast(IO[bytes], RemoteStream(self._origin))
        return self._origin.open("rb")

    def _zip(self) -> zipfile.ZipFile:
        return _bounded_zip(self._stream())

    @contextmanager
    def _blaming_the_server(self) -> Iterator[None]:
        """Raise `FilesUnreachable` for a damaged download, unless its sha256 shows that the file itself is damaged."""
        try:
            try:
                yield
            except Unreadable:
                raise
            except Exception:
                if isinstance(self._origin, RemoteFile) and (copy := self._origin.fetch_verified()):
                    if self.built and _is_sound_zip(copy):
                        raise FilesUnreachable(f"its server sent a damaged part of {self.file}") from None
                raise
        except FilesUnreachable as error:
            self.failure = error
            raise

    def _opened(self) -> zipfile.ZipFile:
        with self._lock:
            if self._archive is None:
                try:
                    with reading(str(self.file)), self._blaming_the_server():
                        self._archive = self._zip()
                except Unreadable as error:
                    self._archive = error
                else:
                    members = (member for member in self._archive.infolist() if member.filename[-1:] != "/")
                    self._members = {_DATA_FOLDER.sub("", member.filename): member for member in members}
                    self._sizes = {path: member.file_size for path, member in self._members.items()}
        if isinstance(self._archive, Unreadable):
            raise self._archive
        return self._archive

    def __del__(self) -> None:
        if isinstance(self._archive, zipfile.ZipFile) and self._archive.fp:
            self._archive.fp.close()


class Sdist(Wheel):
    """A source release, with its Python files at the paths where a build would most likely install them."""

    built = False

    def _zip(self) -> zipfile.ZipFile:
        kept = cache_folder() / self.key / "sources-2.zip" if self.key else None
        if kept and zipfile.is_zipfile(kept):
            return zipfile.ZipFile(kept.open("rb"))
        if self._size() > MAX_SDIST_BYTES:
            raise Unreadable(f"{self.file} is larger than {MAX_SDIST_BYTES // 2**20} MiB")
        buffer = io.BytesIO()
        with self._stream() as stream, zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, True, 1) as archive:
            for path, content in _installed_layout(dict(self._sources(stream)), self.name).items():
                archive.writestr(path, content)
        if kept:
            write_whole(kept, buffer.getvalue())
        return zipfile.ZipFile(buffer)

    def _sources(self, stream: IO[bytes]) -> Iterator[tuple[str, bytes]]:
        unpacked = kept = 0
        for count, (name, size, content) in enumerate(_entries(stream, str(self.file))):
            wanted = name.endswith((".py", ".pyi", "PKG-INFO")) or ".egg-info/" in name
            unpacked, kept = unpacked + size, kept + size * wanted
            if count > MAX_FILES or unpacked > MAX_UNPACKED_BYTES or kept > MAX_UNPACKED_BYTES // 8:
                raise Unreadable(f"{self.file} is too large when unpacked")
            if wanted and content:
                yield name.removeprefix("./").partition("/")[2], content.read(MAX_MEMBER_BYTES + 1)


def _is_sound_zip(path: Path) -> bool:
    with suppress(Unreadable), reading(path.name), path.open("rb") as stream:
        archive = _bounded_zip(stream)
        return (
            sum(item.file_size for item in archive.infolist()) < 8 * MAX_UNPACKED_BYTES
            and not archive.testzip()
        )
    return False


class _LimitedReads:
    """A stream that refuses any single read of more than `limit` bytes."""

    def __init__(self, stream: IO[bytes], limit: float) -> None:
        self._stream, self.limit = stream, limit

    def read(self, size: int = -1) -> bytes:
        if size > self.limit:
            raise Unreadable(_TOO_MANY_FILES)
        return self._stream.read(size)

    def __getattr__(self, name: str) -> object:
        return getattr(self._stream, name)


def _bounded_zip(stream: IO[bytes]) -> zipfile.ZipFile:
    """Open a zip unless it lists too many files. Without this limit, zipfile would read a file list of any size."""
    limited = _LimitedReads(stream, MAX_LISTING_BYTES)
    archive = zipfile.ZipFile(cast(IO[bytes], limited))
    limited.limit = math.inf
    if len(archive.infolist()) > MAX_FILES:
        raise Unreadable(_TOO_MANY_FILES)
    return archive


def _entries(stream: IO[bytes], file: str) -> Iterator[tuple[str, int, IO[bytes] | None]]:
    if file.endswith(".zip"):
        archive = _bounded_zip(stream)
        yield from ((item.filename, item.file_size, archive.open(item)) for item in archive.infolist())
        return
    with tarfile.open(fileobj=stream, mode="r|*") as tar:
        yield from ((item.name, item.size, tar.extractfile(item) if item.isfile() else None) for item in tar)


def _installed_layout(sources: dict[str, bytes], name: str) -> dict[str, bytes]:
    infos = sorted((path for path in sources if path.endswith(".egg-info/top_level.txt")), key=len)
    stated = set(sources[infos[0]].decode(errors="replace").split()) if infos else set()
    roots = [infos[0].rpartition(".egg-info/")[0].rpartition("/")[0]] if infos else []
    module = name.replace("-", "_")

    def under(root: str) -> dict[str, bytes]:
        prefix = f"{root}/" if root else ""
        inside = {
            path.removeprefix(prefix): text for path, text in sources.items() if path.startswith(prefix)
        }
        tops = stated or {module, *(path[:-12] for path in inside if path.endswith("/__init__.py"))}
        tops = tops - _NOT_INSTALLED
        return {path: text for path, text in inside.items() if path.split("/")[0].removesuffix(".py") in tops}

    layout = next(filter(None, map(under, (*roots, "src", "", "python", "lib"))), {})
    info = f"{module}.egg-info"
    metadata = sources.get("PKG-INFO", b"")
    # Before metadata 2.2, the requirements are in setuptools' requires.txt.
    if b"\nRequires-Dist:" not in metadata:
        listed = next(
            (text for path, text in sources.items() if path.endswith(".egg-info/requires.txt")), b""
        )
        metadata = (
            b"".join(
                b"Requires-Dist: %s\n" % line
                for line in (b"\n" + listed).partition(b"\n[")[0].splitlines()
                if line
            )
            + metadata
        )
    return {**layout, f"{info}/PKG-INFO": metadata}


def archive(name: str, version: str, origin: Path | RemoteFile, key: str | None, file: str) -> Distribution:
    if file.endswith(".whl"):
        return Wheel(name, version, origin, key=key, file=file)
    if file.endswith(SDIST_SUFFIXES):
        return Sdist(name, version, origin, key=key, file=file)
    return Absent(name, version, f"{file} is neither a wheel nor an sdist")


def split_file_name(file: str) -> tuple[str, str] | None:
    """Return the package and the version in the file name of a wheel or a source release, or None."""
    if file.endswith(".whl"):
        parts = file.split("-")
        return (parts[0], parts[1]) if len(parts) in (5, 6) else None
    stem = next((file.removesuffix(suffix) for suffix in SDIST_SUFFIXES if file.endswith(suffix)), "")
    name, _, version = stem.rpartition("-")
    return (name, version) if name else None


def local_archive(path: Path, name: str | None = None, version: str | None = None) -> Distribution:
    stated_name, stated_version = split_file_name(path.name) or (path.stem, "")
    name, version = name or stated_name, version or stated_version
    try:
        # Normalize first, because the folder before a ".." may not exist yet.
        status = (path := Path(os.path.normpath(path))).stat()
    except OSError as error:
        return Absent(name, version, f"{path} cannot be read ({error.strerror})")
    return archive(
        name, version, path, digest(str(path.resolve()), status.st_size, status.st_mtime_ns), path.name
    )


def archives_in(folder: Path) -> list[Distribution]:
    """List the wheels and source releases in a folder, at any depth."""
    return [local_archive(path) for path in sorted(folder.rglob("*")) if split_file_name(path.name)]

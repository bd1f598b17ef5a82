"""The files of one release, with the paths that they would have in site-packages, wherever they are stored."""

import io
import lzma
import re
import struct
import tarfile
import zipfile
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from email.message import Message
from email.parser import HeaderParser
from typing import IO

from packaging.utils import canonicalize_name

from envbuilder.wheels.cache import digest, recall, remember

MAX_MEMBER_BYTES = 8 * 2**20
MAX_FILES = 200_000
_DAMAGE = (
    OSError, EOFError, ValueError, KeyError, RuntimeError, OverflowError,
    struct.error, zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError,
)  # fmt: skip


class Unreadable(Exception):
    """A package's files cannot be read. The message gives the reason, in words that can follow the package's name."""


class FilesUnreachable(Unreadable):
    """A package's files cannot be fetched because of the network, so another run may succeed."""


class NotInstallable(Unreadable):
    """The index has the package, and this release of it cannot be installed."""


class NoFileFits(NotInstallable):
    """The release has no file for the target's Python and platform."""


@contextmanager
def reading(what: str) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        cause = error.strerror if isinstance(error, OSError) and error.strerror else str(error)[:100]
        raise Unreadable(f"{what} is damaged or cannot be read ({cause})") from None


class Distribution(ABC):
    """One release's files, fetched on first use. Every method may raise `Unreadable`, and is safe in any thread."""

    built = True  # False for an sdist, whose build may add modules and libraries
    on_index = False  # it comes from the default index, whose failure stops the whole proof
    failure: FilesUnreachable | None = None  # why the last fetch of one of its files failed

    def __init__(self, name: str, version: str, *, key: str | None = None, file: str | None = None) -> None:
        self.name: str = canonicalize_name(name)
        self.version = version
        self.key = key  # the cache key for its contents: the sha256, if that is known
        self.file = file

    def __str__(self) -> str:
        return f"{self.name} {self.version}".strip()

    @abstractmethod
    def files(self) -> Mapping[str, int]:
        """Return each file's size, keyed by its path with forward slashes."""

    @abstractmethod
    def open(self, path: str) -> AbstractContextManager[IO[bytes]]:
        """Open a file, which is fetched only as far as it is read. Seeking back in a compressed file restarts it."""

    def prefetch(self, paths: Iterable[str]) -> None:  # noqa: B027 (only remote files gain by it)
        """Fetch the files that will be read next, together, so that it takes few requests."""

    def read(self, path: str, limit: int = MAX_MEMBER_BYTES) -> bytes:
        if self.files().get(path, 0) <= limit:
            with self.open(path) as stream:
                if len(content := stream.read(limit + 1)) <= limit:
                    return content
        raise Unreadable(f"{path} is larger than {limit // 2**20} MiB")

    def info(self, name: str) -> str:
        """Read a file of the dist-info folder, or return "" if there is no such file."""
        place = re.compile(rf"[^/]+\.(?:dist|egg)-info/{re.escape(name)}")
        paths = [path for path in self.files() if path.endswith(name) and place.fullmatch(path)]
        return self.read(paths[-1]).decode(errors="replace") if paths else ""

    def metadata(self) -> Message:
        """The headers of the package's METADATA, without the long description."""
        return HeaderParser().parsestr((self.info("METADATA") or self.info("PKG-INFO")).partition("\n\n")[0])

    def requirements(self) -> list[str]:
        if (lines := recall(self.key, "requirements-1", list[str])) is None:
            lines = [str(line) for line in self.metadata().get_all("Requires-Dist", [])]
            remember(self.key, "requirements-1", lines)
        return lines


class Absent(Distribution):
    """A package whose files cannot be fetched. Reading it raises the reason."""

    def __init__(self, name: str, version: str, reason: str | Unreadable, *, on_index: bool = False) -> None:
        super().__init__(name, version)
        self.error = Unreadable(reason) if isinstance(reason, str) else reason
        self.on_index = on_index

    def files(self) -> Mapping[str, int]:
        raise self.error

    def open(self, path: str) -> AbstractContextManager[IO[bytes]]:
        raise self.error


class Texts(Distribution):
    """Python sources that are held in memory, presented as a package."""

    def __init__(self, name: str, texts: Mapping[str, str]) -> None:
        super().__init__(name, "", key=digest(name, sorted(texts.items())))
        self._contents = {path: text.encode() for path, text in texts.items()}

    def files(self) -> Mapping[str, int]:
        return {path: len(content) for path, content in self._contents.items()}

    def open(self, path: str) -> AbstractContextManager[IO[bytes]]:
        return io.BytesIO(self._contents[path])

    def requirements(self) -> list[str]:
        return []

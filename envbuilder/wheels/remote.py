"""A file on a server, read in parts by range requests. The parts stay in the cache."""

import hashlib
import io
import os
import re
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from envbuilder.core.urls import without_login
from envbuilder.wheels.cache import cache_folder, scratch_folder, write_whole
from envbuilder.wheels.distribution import FilesUnreachable, Unreadable

if TYPE_CHECKING:
    import requests

TIMEOUT_S = (2, 30)  # to connect, and between bytes
# Shorter until a server's first answer, since a firewall may drop requests silently.
FIRST_TIMEOUT_S = (2, 10)
MAX_DOWNLOAD_BYTES = 2 * 2**30  # from a server with no range support
_BLOCK = 2**16
_TAIL = 2**15  # holds the listing and the metadata of most wheels
_KEPT_WINDOW = 2**18  # a longer sequential read is of a library, whose summary is cached and not its bytes
_MAX_PART = 2**22
_MAX_RUN = 2**20  # kept small: many threads fetch at once, and malloc does not return their memory
_GAP = 2**15  # files closer together than this are fetched in one request


class Client:
    """An HTTP session that counts the bytes it fetches, and stops trying a server that it cannot reach."""

    def __init__(self, connect: Callable[[], "requests.Session"], *, offline: bool = False) -> None:
        self.fetched_bytes = 0
        self._connect, self._offline = connect, offline
        self._session: requests.Session | None = None
        self._down: dict[str, str] = {}
        self._heard: set[str] = set()
        self._lock = threading.Lock()

    @contextmanager
    def get(self, url: str, headers: dict[str, str]) -> Iterator["requests.Response"]:
        if self._offline:
            raise FilesUnreachable("it is not in the cache, and --offline forbids reading the index")
        import requests

        from envbuilder.core.network import cause_of, server_of

        server = server_of(url)
        if server in self._down:
            raise FilesUnreachable(self._down[server])
        with self._lock:
            session = self._session = self._session or self._connect()
        try:
            ask = partial(session.get, without_login(url), headers=headers, stream=True)
            try:
                response = ask(timeout=TIMEOUT_S if server in self._heard else FIRST_TIMEOUT_S)
            except requests.ReadTimeout:
                if server not in self._heard:
                    raise
                response = ask(timeout=TIMEOUT_S)  # a mirror may be slow with one file that it must fetch
            self._heard.add(server)
            with response:
                yield response
        except requests.RequestException as error:
            reason = f"{server} cannot be read ({cause_of(error)})"
            if isinstance(error, requests.ConnectionError | requests.Timeout):
                self._down[server] = reason
            raise FilesUnreachable(reason) from None

    def chunks(self, response: "requests.Response", limit: int) -> Iterator[bytes]:
        response.raise_for_status()
        stated, total = response.headers.get("Content-Length", ""), 0
        too_large = Unreadable(f"it would take a download of more than {limit // 2**20} MiB")
        if stated.isdigit() and int(stated) > limit:
            raise too_large
        for chunk in response.iter_content(2**18):
            total += len(chunk)
            with self._lock:
                self.fetched_bytes += len(chunk)
            if total > limit:
                raise too_large
            yield chunk


class RemoteFile:
    """A file on a server, fetched in parts. `locate` returns its URL, and is called only if the cache cannot answer.

    A file with no known sha256 may be replaced on its server, so its parts are kept for this process only.
    """

    def __init__(self, client: Client, locate: Callable[[], str], sha256: str | None) -> None:
        self._client, self._locate, self._sha256 = client, locate, sha256
        self._folder = cache_folder() / sha256 / "parts" if sha256 else scratch_folder() / os.urandom(8).hex()
        self._parts: dict[tuple[int, int], Path] = {}
        self._size = 0
        with suppress(OSError):
            for path in self._folder.iterdir():
                if found := re.fullmatch(r"(\d+)-(\d+)-of-(\d+)", path.name):
                    start, end, self._size = map(int, found.groups())
                    self._parts[start, end] = path

    def size(self) -> int:
        if not self._size:
            self.fetch(None, _TAIL)
        return self._size

    def fetch_verified(self) -> Path | None:
        """Discard the cached parts, which cannot be verified, and download the whole file. None if no sha256 is known."""
        self._parts = {}
        shutil.rmtree(self._folder, ignore_errors=True)
        if not self._sha256:
            return None
        with self._client.get(self._locate(), {"Accept-Encoding": "identity"}) as response:
            self._download(response)
        return self._parts[0, self._size]

    def cached(self, start: int, length: int) -> bytes:
        """Return up to `length` bytes from `start`, as far as one cached part holds them."""
        if part := self._part(start, start + 1):
            with suppress(OSError), self._parts[part].open("rb") as stream:
                stream.seek(start - part[0])
                return stream.read(length)
        return b""

    def prefetch(self, spans: Iterable[tuple[int, int]]) -> None:
        runs: list[list[int]] = []
        for start, end in sorted(span for span in spans if not self._part(*span)):
            if runs and start - runs[-1][1] < _GAP and end - runs[-1][0] < _MAX_RUN:
                runs[-1][1] = end
            else:
                runs.append([start, end])
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda run: len(self.fetch(run[0], run[1] - run[0])), runs))

    def fetch(self, start: int | None, length: int, *, keep: bool = True) -> bytes:
        """Fetch `length` bytes from `start`, or the last `length` bytes of the file if `start` is None."""
        span = f"-{length}" if start is None else f"{start}-{min(start + length, self._size) - 1}"
        headers = {"Range": f"bytes={span}", "Accept-Encoding": "identity"}
        with self._client.get(self._locate(), headers) as response:
            if start is None and response.status_code in (400, 416, 501):  # the server rejects suffix ranges
                self._size = self._ask_size()
                return self.fetch(max(self._size - length, 0), length) if self._size else b""
            stated = re.fullmatch(r"bytes (\d+)-\d+/(\d+)", response.headers.get("Content-Range", ""))
            if response.status_code != 206 or not stated:
                self._download(response)
                return self.cached(start or 0, length)
            content = b"".join(self._client.chunks(response, length))
        first, self._size = int(stated[1]), int(stated[2])
        if start not in (None, first) or not content:
            raise FilesUnreachable("its server answers a range request with the wrong part of the file")
        path = self._path(first, first + len(content))
        if keep and write_whole(path, content):
            self._parts[first, first + len(content)] = path
        return content

    def _ask_size(self) -> int:
        with self._client.get(self._locate(), {"Range": "bytes=0-0"}) as response:
            if response.status_code != 416:  # 416 is the answer for an empty file
                response.raise_for_status()
            return int(response.headers.get("Content-Range", "/0").rpartition("/")[2])

    def _download(self, response: "requests.Response") -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self._folder, prefix=".") as folder:
            draft = Path(folder, "draft")
            hashed = hashlib.sha256()
            with draft.open("wb") as stream:
                for chunk in self._client.chunks(response, MAX_DOWNLOAD_BYTES):
                    stream.write(chunk)
                    hashed.update(chunk)
            if self._sha256 not in (None, hashed.hexdigest()):
                raise FilesUnreachable("its server sent a damaged file, or one with another sha256")
            self._size = draft.stat().st_size
            self._parts[0, self._size] = draft.replace(self._path(0, self._size))

    def _path(self, start: int, end: int) -> Path:
        return self._folder / f"{start}-{end}-of-{self._size}"

    def _part(self, start: int, end: int) -> tuple[int, int] | None:
        covering = [part for part in list(self._parts) if part[0] <= start and end <= part[1]]
        return max(covering, key=lambda part: part[1], default=None)


class RemoteStream(io.RawIOBase):
    """A seekable stream over a `RemoteFile`, which reads further ahead for as long as reading is sequential."""

    def __init__(self, file: RemoteFile) -> None:
        self._file = file
        self._position = self._window_start = 0
        self._window = b""

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._file.size())[whence]
        if position < 0:
            raise OSError("the file is too short")
        self._position = position
        return position

    def read(self, size: int | None = -1) -> bytes:
        left = self._file.size() - self._position
        wanted = left if size is None or size < 0 else min(size, left)
        pieces = []
        while wanted > 0 and (piece := self._piece(wanted)):
            pieces.append(piece)
            self._position += len(piece)
            wanted -= len(piece)
        return b"".join(pieces)

    def _piece(self, wanted: int) -> bytes:
        offset = self._position - self._window_start
        if not 0 <= offset < len(self._window):
            ahead = min(max(2 * offset, _BLOCK), _MAX_PART) if offset == len(self._window) else _BLOCK
            length = max(wanted, ahead)
            self._window = self._file.cached(self._position, max(wanted, _BLOCK)) or self._file.fetch(
                self._position, length, keep=ahead <= _KEPT_WINDOW
            )
            self._window_start, offset = self._position, 0
        return self._window[offset : offset + wanted]

"""Upload a blob in one streamed PUT, which is the only form that every registry accepts.

No chunk size works everywhere: GHCR takes 4 MiB at most, ECR 5 MB at least, and Artifact Registry no chunks.
"""

import re
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import suppress
from pathlib import Path
from urllib.parse import urljoin

import requests
from rich.filesize import decimal

from envbuilder.core.value import Progress
from envbuilder.image.oci.store import Descriptor
from envbuilder.image.oci.transport import RegistryError, Retries

TIMEOUT_S = (20, 300)
_UPLOAD_TIMEOUT_S = 600  # for each write, and for the registry to hash and store several GB
_CHUNK, _HEARTBEAT_S = 2**20, 5


class _Body:
    """A request body that streams a file from `start` on.

    It can be read again after a redirect or an expired token.
    """

    def __init__(self, path: Path, start: int, on_sent: Callable[[int], None]) -> None:
        self._path, self._start, self._on_sent = path, start, on_sent

    def __len__(self) -> int:
        return self._path.stat().st_size - self._start

    def __iter__(self) -> Iterator[bytes]:
        with self._path.open("rb") as stream:
            stream.seek(self._start)
            while chunk := stream.read(_CHUNK):
                yield chunk
                self._on_sent(stream.tell())


class Upload:
    """The upload of one blob to the repository at `url`."""

    def __init__(
        self, session: requests.Session, url: str, blob: Descriptor, path: Path, progress: Progress
    ) -> None:
        self._session, self._url, self._blob, self._path, self._progress = session, url, blob, path, progress
        self._location, self._cancelled, self._reported = "", False, 0.0

    def cancel(self) -> None:
        """Cancel the upload from another thread. `run` then raises within one chunk."""
        self._cancelled = True

    def run(self) -> None:
        """Upload the blob, resuming after failures. Nothing is sent if the registry already has it."""
        retries, furthest, resumable = Retries(self._progress), 0, True
        while not self._arrived():
            kept = self._kept() if resumable else 0
            if kept > furthest:
                retries, furthest = Retries(self._progress), kept
            if not kept:
                self._follow(self._session.post(f"{self._url}/blobs/uploads/", timeout=TIMEOUT_S))
            try:
                self._send(kept)
            except RegistryError as error:
                if kept and error.wait is None:
                    resumable = False
                    self._progress(f"Sending {self._blob.short} from its start, since {error.message}")
                else:
                    retries.wait_or_raise(error)
            else:
                self._progress(f"Pushed {self._blob.short} ({decimal(self._blob.size)})")
                return

    def _arrived(self) -> bool:
        try:
            self._session.head(
                f"{self._url}/blobs/{self._blob.digest}", allow_redirects=True, timeout=TIMEOUT_S
            )
        except RegistryError as error:
            if error.status is None or error.wait is not None:
                raise
            return False  # a HEAD response has no error text, so let the next request report it
        return True

    def _kept(self) -> int:
        """Return how many bytes of an interrupted upload the registry still has: 0 if it kept none or does not say."""
        if self._location:
            with suppress(RegistryError):
                response = self._session.get(self._location, timeout=TIMEOUT_S)
                # Ignore the range "0-0", which registries also report for an empty upload.
                if span := re.fullmatch(r"(?:bytes=)?0-([1-9]\d*)", response.headers.get("Range", "")):
                    self._follow(response)
                    return min(int(span[1]) + 1, self._blob.size)
        return 0

    def _send(self, start: int) -> None:
        self._reported = time.monotonic()
        body: _Body | bytes = _Body(self._path, start, self._on_sent)
        headers = {"Content-Type": "application/octet-stream"}
        if start:
            self._progress(f"Resuming {self._blob.short} at {decimal(start)}")
            if len(body):
                span = {"Content-Range": f"{start}-{self._blob.size - 1}"}
                self._follow(
                    self._session.patch(
                        self._location, body, headers=headers | span, timeout=_UPLOAD_TIMEOUT_S
                    )
                )
            body = b""
        digest = {"digest": self._blob.digest}
        self._session.put(self._location, body, params=digest, headers=headers, timeout=_UPLOAD_TIMEOUT_S)

    def _on_sent(self, count: int) -> None:
        if self._cancelled:
            raise CancelledError
        if time.monotonic() - self._reported > _HEARTBEAT_S:
            self._reported = time.monotonic()
            self._progress(f"    {self._blob.short}: {decimal(count)} of {decimal(self._blob.size)}")

    def _follow(self, response: requests.Response) -> None:
        self._location = urljoin(response.url, response.headers.get("Location", ""))

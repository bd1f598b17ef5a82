"""Download files in parallel. An interrupted download resumes, and each file is verified before getting its name."""

import hashlib
import threading
from collections.abc import Callable, Sequence
from pathlib import Path

import requests
from rich.filesize import decimal

from envbuilder.core.errors import EnvbuilderError, Refused, Unavailable
from envbuilder.core.finding import Finding
from envbuilder.core.network import RETRIES, TIMEOUT_S, cause_of, server_of
from envbuilder.core.value import Progress, Value

WORKERS = 8
PART = ".part"
_CHUNK = 2**16  # bytes per read, and so the most that a broken connection can lose
_HEARTBEAT_S = 5


class Download(Value, frozen=True, kw_only=True):
    path: Path
    # Returns the URL. It is called only for a download, so a complete bundle needs no network.
    locate: Callable[[], str]
    sha256: str | None  # without a hash, a copy from an earlier run is not trusted
    size: int | None = None
    remedy: str


class Fetched(Value, frozen=True, kw_only=True):
    sha256: dict[Path, str]
    received: int  # bytes that came over the network
    findings: tuple[Finding, ...]


def file_sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as stream:
        while chunk := stream.read(2**20):
            digest.update(chunk)
    return digest.hexdigest()


def fetch_all(downloads: Sequence[Download], session: requests.Session, progress: Progress) -> Fetched:
    """Download every file. A missing or damaged file does not stop the others, so one run reports them all."""
    batch = _Batch(session, progress, downloads)
    # Daemons, so that Ctrl-C does not wait for a server that has stalled.
    workers = [threading.Thread(target=batch.work, daemon=True) for _ in range(WORKERS)]
    try:
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join(_HEARTBEAT_S)
            while worker.is_alive():
                batch.heartbeat()
                worker.join(_HEARTBEAT_S)
    finally:
        batch.stop.set()
    if batch.crash:
        raise batch.crash
    if batch.failures:
        first, *others = sorted(batch.failures, key=lambda error: (error.exit_status, error.message))
        first.remedy += " Finished downloads are kept for the next run."
        first.findings = tuple(
            Finding(code=error.code, severity="error", message=error.message) for error in others
        )
        raise first
    findings = tuple(sorted(batch.findings, key=lambda finding: finding.message))
    return Fetched(sha256=batch.done, received=sum(batch.received.values()), findings=findings)


class _Batch:
    def __init__(self, session: requests.Session, progress: Progress, downloads: Sequence[Download]) -> None:
        self.session, self.progress, self.count = session, progress, len(downloads)
        self.waiting = iter(downloads)
        self.crash: Exception | None = None  # such as a full disk
        self.stop = threading.Event()
        self.done: dict[Path, str] = {}
        self.received: dict[Path, int] = {}
        self.under_way: dict[Path, tuple[int, int | None]] = {}
        self.findings: list[Finding] = []
        self.failures: list[EnvbuilderError] = []
        self._counting = threading.Lock()

    def heartbeat(self) -> None:
        for path, (have, size) in self.under_way.copy().items():
            self.progress(f"    {path.name}: {decimal(have)}" + (f" of {decimal(size)}" if size else ""))

    def work(self) -> None:
        try:
            while not self.stop.is_set() and (download := next(self.waiting, None)):
                self._fetch(download)
        except Exception as error:
            self.crash = error
            self.stop.set()

    def _fetch(self, download: Download) -> None:
        path = download.path
        try:
            sha256 = self._kept(download) or self._fetched(download)
        except EnvbuilderError as error:
            if not self.stop.is_set():
                self.failures.append(error)
            # A dead index or a wrong password would fail every other file too, each after its retries.
            if error.code not in ("file-missing", "hash-mismatch"):
                self.stop.set()
            return
        finally:
            self.under_way.pop(path, None)
        with self._counting:
            self.done[path] = sha256
            how = "fetched" if path in self.received else "checked"
            self.progress(
                f"[{len(self.done)}/{self.count}] {how} {path.name} ({decimal(path.stat().st_size)})"
            )

    def _kept(self, download: Download) -> str | None:
        if not (download.sha256 and download.path.is_file()):
            return None
        if file_sha256(download.path) == download.sha256:
            return download.sha256
        self._corrupt(download, "in the folder")
        return None

    def _fetched(self, download: Download) -> str:
        path, url = download.path, download.locate()
        path.parent.mkdir(parents=True, exist_ok=True)
        part = path.with_name(path.name + PART)
        if not download.sha256:
            part.unlink(missing_ok=True)  # with no hash, a part of another file would go unnoticed
        for last in (False, True):
            self._transfer(download, url, part)
            found = file_sha256(part)
            if download.sha256 in (None, found) and download.size in (None, part.stat().st_size):
                part.replace(path)
                return found
            part.unlink()
            if not last:
                self._corrupt(download, "as it arrived")
        expected = f"the sha256 {download.sha256}" if download.sha256 else f"{download.size} bytes"
        raise Refused(
            f"{path.name} should have {expected}, but {server_of(url)} twice sent "
            f"another file (sha256 {found})",
            f"That copy is damaged or was changed. {download.remedy}",
            code="hash-mismatch",
        )

    def _corrupt(self, download: Download, where: str) -> None:
        message = f"{download.path.name} was corrupt {where}"
        self.progress(f"{message}: fetching it again")
        finding = Finding(
            code="file-corrupt", severity="warning", message=f"{message}, and was fetched again"
        )
        self.findings.append(finding)

    def _transfer(self, download: Download, url: str, part: Path) -> None:
        """Download into `part`, and resume after a broken connection for as long as the attempts make progress."""
        furthest, fruitless = _size(part), 0
        while True:
            try:
                return self._request(download, url, part)
            except requests.RequestException as error:
                # Before the transfer begins, the session itself retries.
                began = download.path in self.under_way
                fruitless = 0 if _size(part) > furthest else fruitless + 1
                furthest = max(furthest, _size(part))
                if not began or fruitless >= RETRIES or self.stop.is_set():
                    raise Unavailable(
                        f"cannot fetch {download.path.name} from {server_of(url)} ({cause_of(error)})",
                        f"Check the network and the proxy. {download.remedy}",
                        code="download-failed",
                    ) from None

    def _request(self, download: Download, url: str, part: Path) -> None:
        path, have = download.path, _size(part)
        headers = {"Accept-Encoding": "identity"}
        if have:
            headers["Range"] = f"bytes={have}-"
        with self.session.get(url, headers=headers, stream=True, timeout=TIMEOUT_S) as response:
            status = response.status_code
            if status == 416 and have:
                return  # the partial file is complete or too long: the hash check decides which
            if status >= 400:
                raise Unavailable(
                    f"cannot fetch {path.name} from {server_of(url)} "
                    f"({cause_of(requests.HTTPError(response=response))})",
                    download.remedy,
                    code="file-missing" if status == 404 else "download-failed",
                )
            if status == 206:
                self.progress(f"Resuming {path.name} at {decimal(have)}")
            else:
                have = 0
            length = response.headers.get("Content-Length", "")
            size = have + int(length) if length.isdecimal() else None
            self.under_way[path] = have, size
            self.received.setdefault(path, 0)
            with part.open("ab" if have else "wb") as stream:
                for chunk in response.iter_content(_CHUNK):
                    if self.stop.is_set():
                        raise requests.ConnectionError
                    have += stream.write(chunk)
                    self.received[path] += len(chunk)
                    self.under_way[path] = have, size


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0

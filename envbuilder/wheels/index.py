"""Find the file of a release that suits a target, on the configured package indexes."""

import re
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote, urljoin, urlsplit

import msgspec
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from envbuilder.core.hardware import Target
from envbuilder.core.lock import Package
from envbuilder.core.platforms import wheel_rank
from envbuilder.core.sources import Sources
from envbuilder.core.value import Dotted
from envbuilder.core.variables import expanded
from envbuilder.core.versions import allows_python
from envbuilder.wheels.archives import archive, local_archive, split_file_name
from envbuilder.wheels.distribution import (
    Absent,
    Distribution,
    FilesUnreachable,
    NoFileFits,
    NotInstallable,
    Unreadable,
)
from envbuilder.wheels.remote import Client, RemoteFile

if TYPE_CHECKING:
    import requests

_WEB = ("http://", "https://")
_MAX_PAGE_BYTES = 64 * 2**20
_ANCHOR_KEYS = ("requires-python", "upload-time")  # upload-time is not standard, but torch's index has it
SOURCE_RANK = 10**6  # after every wheel


class Hashes(msgspec.Struct, frozen=True, gc=False):
    """A file's hashes. A struct is smaller than a dict, and the pages for one lock list 100,000 files."""

    sha256: str | None = None


class Link(msgspec.Struct, rename="kebab", gc=False):
    """A file on an index's page (PEP 691)."""

    filename: str
    url: str
    hashes: Hashes = Hashes()
    requires_python: str | None = None
    yanked: bool | str | None = False
    upload_time: str | None = None


class _Page(msgspec.Struct):
    files: list[Link]


class Index:
    """The configured package indexes, read on demand.

    `sources` must already be filled in by `lock.sources.complete`. `torch_index` is the URL for one torch variant, such
    as cu126.
    """

    def __init__(
        self,
        sources: Sources,
        python: Dotted,
        target: Target,
        *,
        torch_index: str | None = None,
        find_links: Sequence[str] = (),
        offline: bool = False,
    ) -> None:
        self.sources, self.python, self.target = sources, python, target
        self._torch_index, self._find_links = torch_index, find_links
        self.client = Client(self._connect, offline=offline)
        self._rank_of_tags = cache(partial(wheel_rank, target=target, python=python))
        self._runs_on_python = cache(partial(allows_python, python=python))
        self._releases: dict[str, dict[Version, Link]] = {}
        self._pages: dict[str, list[Link]] = {}
        self._locks: dict[str, threading.Lock] = defaultdict(threading.Lock)

    def releases(self, name: str) -> Mapping[Version, Link]:
        """Map each release, oldest first, to the file that an installer would take. Raises `Unreadable`."""
        name = canonicalize_name(name)
        if name not in self._releases:
            best: dict[Version, tuple[int, Link]] = {}
            for link in self._links(name, self._places(name, torch=name.startswith("torch"))):
                if (rank := self._rank(link)) is None:
                    continue
                version = version_of_file(link.filename, name)
                if version and (version not in best or rank < best[version][0]):
                    best[version] = rank, link
            self._releases[name] = {version: best[version][1] for version in sorted(best)}
        return self._releases[name]

    def links(self, name: str) -> list[Link]:
        """Return every file of a package, for every release and platform. Raises `Unreadable`."""
        return list(self._links(name, self._places(name, torch=False)))

    def files(self, name: str, version: str) -> list[Link]:
        """List one release's files, for every platform. Raises `Unreadable`."""
        return [link for link in self.links(name) if version_of_file(link.filename, name) == Version(version)]

    def all_releases(self, name: str) -> list[Version]:
        """List a package's final releases for any platform, oldest first."""
        with suppress(Unreadable):
            links = (link for link in self.links(name) if not link.yanked)
            found = {number for link in links if (number := version_of_file(link.filename, name))}
            return sorted(number for number in found if not (number.is_prerelease or number.local))
        return []

    def final_releases(self, name: str) -> list[Version]:
        """List the releases that an unpinned requirement could get, oldest first. Empty if the index cannot be read."""
        with suppress(Unreadable):
            releases = self.releases(name).items()
            return [
                number
                for number, link in releases
                if not (link.yanked or number.is_prerelease or number.local)
            ]
        return []

    def upload_time(self, name: str, number: Version) -> str:
        """Return when a release was uploaded, in ISO form, or "" if the index does not say or cannot be read."""
        with suppress(Unreadable):
            link = self.releases(name).get(number)
            return (link and link.upload_time) or ""
        return ""

    def release(self, name: str, version: str) -> Distribution:
        """Return the files of one release, or `Absent` if they are not available.

        Asking for "2.5.1" may give 2.5.1+cu121, but asking for "2.5.1+cu121" never gives 2.5.1.
        """
        try:
            wanted = Version(version)
        except InvalidVersion:
            return Absent(name, version, "that is not a version")
        try:
            releases = self.releases(name)
            same = (found for found in releases if not wanted.local and Version(found.public) == wanted)
            if (found := wanted if wanted in releases else next(same, None)) is None:
                return Absent(name, version, self._why_absent(name, wanted))
        except Unreadable as error:
            return Absent(name, version, error, on_index=not wanted.local)
        link = releases[found]
        distribution = self.at_url(name, str(found), link.url, link.hashes.sha256, link.filename)
        distribution.on_index = not found.local
        return distribution

    def _why_absent(self, name: str, wanted: Version) -> Unreadable:
        if wanted.local:
            if self._torch_index:
                self.page(f"{self._torch_index.rstrip('/')}/{name}/")  # raises if that index is out of reach
            return Unreadable(f"none of the configured indexes has its build +{wanted.local}")
        if not self.all_releases(name):
            return Unreadable("the index has no package of that name")
        if not self.files(name, str(wanted)):
            # A nightly release may be on a separate index.
            kind = Unreadable if wanted.is_prerelease else NotInstallable
            return kind("the index does not have that release")
        platform = f"Python {self.python} on {self.target.os} {self.target.machine}"
        return NoFileFits(f"the index has no file of it for {platform}")

    def at_url(
        self, name: str, version: str, url: str, sha256: str | None = None, file: str | None = None
    ) -> Distribution:
        url = expanded(url) if self.sources.trusted else url
        if url.startswith("file:"):
            return local_archive(_local_path(url), name, version)
        if not url.startswith(_WEB):
            return Absent(name, version, "it comes from a repository, and has no file to read")
        file = file or unquote(urlsplit(url).path.rpartition("/")[2])
        stated = re.fullmatch("[0-9a-f]{64}", sha256 or url.partition("#sha256=")[2])
        return self._remote(name, version, lambda: url, stated[0] if stated else None, file)

    def locked(self, package: Package, lock_folder: Path) -> Distribution:
        """Return the exact file that an envbuilder lock names."""
        name, version, file = package.name, package.version or "", package.file
        if package.path:
            if file:
                return local_archive(lock_folder / package.path, name, version)
            return Absent(name, version, "it is a folder of source, and has no file to read")
        if package.url and not (package.from_torch_index and self._torch_index):
            return self.at_url(name, version, package.url, package.sha256, file)
        if not file:
            return self.release(name, version)

        def locate() -> str:
            # uv's first resolution does not say which index a file is from, so try both.
            for torch in (True,) if package.from_torch_index else (False, True):
                links = self._links(name, self._places(name, torch=torch))
                if url := next((link.url for link in links if link.filename == file), package.url):
                    return url
            raise FilesUnreachable(f"the index does not list {file}")

        found: Distribution
        if not package.sha256 or any(not place.startswith(_WEB) for place in self._find_links):
            try:
                found = self.at_url(name, version, locate(), package.sha256, file)
            except Unreadable as error:
                found = Absent(name, version, error)
        else:
            found = self._remote(name, version, cache(locate), package.sha256, file)
        found.on_index = not package.from_torch_index
        return found

    def listed(self, package: Package) -> Distribution:
        """Return the file that another tool's lock names: from the configured indexes, or else from the lock's URL."""
        name, version, torch = package.name, package.version or "", "+" in (package.version or "")
        if not package.file:
            return Absent(
                name,
                version,
                f"it comes from {package.path}"
                if package.path
                else "the lock has no file of it for this platform",
            )
        try:
            links = [
                link
                for link in self._links(name, self._places(name, torch=torch))
                if link.filename == package.file
            ]
        except Unreadable as error:
            return Absent(name, version, error, on_index=not torch)
        # A mirror may give no sha256. The file name is then enough, because indexes do not allow a name to be reused.
        if link := next(
            (link for link in links if link.hashes.sha256 in (None, package.sha256) or not package.sha256),
            None,
        ):
            found = self.at_url(name, version, link.url, package.sha256 or link.hashes.sha256, package.file)
            found.on_index = not torch
            return found
        if package.url and not (torch and self._torch_index and "/whl/" in package.url):
            return self.at_url(name, version, package.url, package.sha256, package.file)
        return Absent(name, version, f"no index that could be read has {package.file}")

    def _remote(
        self, name: str, version: str, locate: Callable[[], str], sha256: str | None, file: str
    ) -> Distribution:
        return archive(name, version, RemoteFile(self.client, locate, sha256), sha256, file)

    def _connect(self) -> "requests.Session":
        from envbuilder.core.network import open_session

        return open_session(self._torch_index, *self._find_links, sources=self.sources, patient=False)

    def _places(self, name: str, *, torch: bool) -> Iterator[Callable[[], list[Link]]]:
        from envbuilder.core.network import default_index

        if torch and self._torch_index:
            root = self._torch_index.rstrip("/")
            yield lambda: self.page(f"{root}/{name}/") or self.page(f"{root}/")  # some mirrors are flat
        yield from (partial(self.page, place) for place in self._find_links)
        for index in (*self.sources.extra_indexes, self.sources.index_url or default_index()):
            yield partial(self.page, f"{index.rstrip('/')}/{name}/")

    def _links(self, name: str, places: Iterator[Callable[[], list[Link]]]) -> Iterator[Link]:
        """Yield a package's files from every index.

        An unreachable index is an error only if no other index has the package.
        """
        failure, listed = None, False
        for place in places:
            try:
                links = place()
            except Unreadable as error:
                failure = error
                continue
            listed = listed or any(version_of_file(link.filename, name) for link in links)
            yield from links
        if failure and not listed:
            raise failure

    def page(self, url: str) -> list[Link]:
        with self._locks[url]:
            if url not in self._pages:
                self._pages[url] = self._fetch(url) if url.startswith(_WEB) else _local_page(url)
            return self._pages[url]

    def _fetch(self, url: str) -> list[Link]:
        accept = "application/vnd.pypi.simple.v1+json, text/html;q=0.1"
        with self.client.get(url, {"Accept": accept}) as response:
            if response.status_code in (403, 404):  # torch's index answers 403 for what it lacks
                return []
            body = b"".join(self.client.chunks(response, _MAX_PAGE_BYTES))
        if "json" not in response.headers.get("Content-Type", ""):
            links = _html_links(body, response.url)
            files = any(split_file_name(link.filename) for link in links)
            if not (files or b"pypi:repository-version" in body or b"Links for" in body):
                raise FilesUnreachable("the index answers with a page that lists no files")
            return links
        try:
            links = msgspec.json.decode(body, type=_Page).files
        except msgspec.DecodeError:
            raise FilesUnreachable("the index's page for it is damaged") from None
        for link in links:
            if not link.url.startswith(_WEB):
                link.url = urljoin(response.url, link.url)
        return links

    def _rank(self, link: Link) -> int | None:
        """Rank a file for the target as an installer would, with the lowest preferred.

        Return None if it does not fit.
        """
        tags = link.filename.split("-", 2)[-1]
        rank = self._rank_of_tags(tags) if tags.endswith(".whl") else SOURCE_RANK
        return rank if rank is not None and self._runs_on_python(link.requires_python or "") else None


def version_of_file(file: str, name: str) -> Version | None:
    stated = split_file_name(file)
    return _parsed(*stated, name) if stated else None


@cache
def _parsed(stated_name: str, version: str, name: str) -> Version | None:
    with suppress(InvalidVersion):
        return Version(version) if canonicalize_name(stated_name) == name else None
    return None


def _html_links(page: bytes, url: str) -> list[Link]:
    from pypi_simple import parse_links_stream

    links = []
    for anchor in parse_links_stream([page], base_url=url):
        address, _, fragment = anchor.url.partition("#")
        hashes = Hashes(fragment[7:] if fragment.startswith("sha256=") else None)
        python, uploaded = (str(anchor.attrs.get(f"data-{key}") or "") for key in _ANCHOR_KEYS)
        file = unquote(urlsplit(address).path.rpartition("/")[2])
        links.append(Link(file, address, hashes, python, "data-yanked" in anchor.attrs, uploaded or None))
    return links


def _local_path(place: str) -> Path:
    from urllib.request import url2pathname

    return Path(url2pathname(urlsplit(place).path) if place.startswith("file:") else place)


def _local_page(place: str) -> list[Link]:
    path = _local_path(place).absolute()
    page = path / "index.html" if path.is_dir() else path
    with suppress(OSError):
        if page.is_file():
            return _html_links(page.read_bytes(), page.as_uri())
        return [Link(file.name, file.as_uri()) for file in sorted(path.iterdir())]
    return []

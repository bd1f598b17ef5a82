"""Find a locked file's URL on this site's indexes, since a lock stores no URLs for the default index."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import requests

from envbuilder.core.errors import Unavailable
from envbuilder.core.lock import Lock, Package
from envbuilder.core.network import default_index, list_files, open_session
from envbuilder.core.sources import Sources
from envbuilder.core.urls import without_any_login, without_credentials, without_login
from envbuilder.lock.sources import complete
from envbuilder.lock.torch_index import package_url

_WORKERS = 8


def locate(package: Package, lock: Lock, sources: Sources, session: requests.Session) -> str:
    if url := package_url(package, lock, sources):
        return url
    indexes = (sources.index_url or default_index(), *sources.extra_indexes, *lock.request.extra_indexes)
    for index in dict.fromkeys(map(without_login, indexes)):
        for file in list_files(session, index, package.name):
            if file.filename == package.file:
                return file.url
    remedy = "A mirror may be out of date, or lack some files: name another with --index-url."
    if lock.request.find_links:
        remedy += f" If it is from a --find-links folder, run `envbuilder lock -P {package.name}`."
    raise Unavailable(
        f"{without_credentials(sources.index_url or 'the default index')} does not list {package.file}",
        remedy,
        code="file-missing",
    )


def file_urls(packages: Sequence[Package], lock: Lock, sources: Sources) -> dict[str, str]:
    """Look up each package's URL, and return them by file name, without credentials."""
    sources = complete(sources)
    with open_session(sources=sources) as session, ThreadPoolExecutor(_WORKERS) as pool:
        urls = pool.map(lambda package: locate(package, lock, sources, session), packages)
        return {
            str(package.file): without_any_login(without_credentials(url))
            for package, url in zip(packages, urls, strict=True)
        }

"""The official torch index and its mirrors, which keep one folder for each variant."""

import re
from urllib.parse import quote

from envbuilder.core.errors import Unavailable
from envbuilder.core.lock import Lock, Package
from envbuilder.core.sources import Sources

OFFICIAL = "https://download.pytorch.org/whl"
_VARIANT = re.compile(r"/(cu\d+|cpu|rocm[\d.]+)(/(torch_stable\.html)?)?$|/torch_stable\.html$|/$")


class TorchIndexUnreachable(Unavailable):
    default_code = "index-unreachable"


def is_torch_index(url: str) -> bool:
    return url.startswith(OFFICIAL) or root_of(url) != url.rstrip("/")


def root_of(url: str) -> str:
    """Strip a variant such as /cu121 from a torch index's URL, since people paste either form."""
    return _VARIANT.sub("", url)


def is_flat(url: str, sources: Sources) -> bool:
    """Return whether a mirror lists all of a variant's files on one page, with no page for each project."""
    from envbuilder.core.network import Unreachable, list_files, open_session

    try:
        return not list_files(open_session(url, sources=sources), url, "torch")
    except Unreachable as error:
        raise TorchIndexUnreachable(error.message, error.remedy) from None


def package_url(package: Package, lock: Lock, sources: Sources) -> str | None:
    """Return the URL of a package that is not on the default index, at the site's torch mirror if there is one."""
    if not (package.from_torch_index and sources.torch_index_url and package.file):
        return package.url
    from envbuilder.core.network import list_files, open_session

    index = f"{root_of(sources.torch_index_url)}/{lock.stack.variant}"
    listed = list_files(open_session(index, sources=sources), index, package.name)
    found = (file.url for file in listed if file.filename == package.file)
    return next(found, f"{index}/{quote(package.file)}")

"""Convert a site's mirrors and certificates into the variables and files that an image build needs."""

import base64
import re
import ssl
from pathlib import Path
from urllib.parse import quote, urlsplit

import requests

from envbuilder.core.errors import BadInput
from envbuilder.core.files import read_bytes, read_text
from envbuilder.core.lock import Lock
from envbuilder.core.sources import Sources
from envbuilder.core.urls import has_login, without_credentials
from envbuilder.core.variables import usable, value_of
from envbuilder.lock.torch_index import root_of

_PEM = re.compile(r"-----BEGIN CERTIFICATE-----([A-Za-z0-9+/=\s]+)-----END CERTIFICATE-----")
_DER_START = b"\x30\x82"


def mirror_variables(lock: Lock, sources: Sources) -> dict[str, str]:
    """Return the values for the Dockerfile's ARG lines that name a site's mirrors. They may hold credentials."""
    index = _signed(sources.index_url)
    torch_index = _signed(root_of(sources.torch_index_url or usable(lock.stack.torch_index or "")))
    variables = {
        "PIP_INDEX_URL": index,
        "PIP_EXTRA_INDEX_URL": " ".join(_extra_indexes(lock, sources)),
        "PIP_TRUSTED_HOST": " ".join(sources.insecure_hosts),
        "PIP_PROXY": sources.proxy,
        "TORCH_INDEX": torch_index if lock.stack.torch_index else None,
        "DEBIAN_MIRROR": (_signed(sources.debian_mirror) or "").rstrip("/").replace("&", "%26"),  # for sed
    }
    for url in (
        *lock.request.extra_indexes,
        *(package.url for package in lock.packages if not package.from_torch_index),
    ):
        usable(url or "")  # raises if a variable is not set
    variables |= {name: value_of(name) for name in lock.variables}
    for value in variables.values():
        if value and value.startswith("file:"):
            raise BadInput(
                f"an image build cannot see the folder {value}, which is used as a package index",
                "Run `envbuilder bundle` with that index, and build from the bundle.",
            )
    return {name: value for name, value in variables.items() if value}


def secret_variables(lock: Lock, variables: dict[str, str]) -> dict[str, str]:
    """Return the variables that may hold secrets, which must not appear in the image's history."""
    return {
        name: value
        for name, value in variables.items()
        if "@" in value or name in lock.variables or without_credentials(value) != value
    }


def _signed(url: str | None) -> str | None:
    """Add the login from ~/.netrc to a URL, since pip cannot read that file inside a build."""
    login = url and not has_login(url) and requests.utils.get_netrc_auth(url)
    if not url or not login:
        return url
    return url.replace("://", f"://{':'.join(quote(part, safe='') for part in login)}@", 1)


def _extra_indexes(lock: Lock, sources: Sources) -> list[str]:
    """Return the URLs, with logins, of the extra indexes that the lock downloads from.

    The lock already names its indexes. These URLs are passed to pip only so that it has the logins.
    """
    needed = {urlsplit(url).netloc for url in lock.request.extra_indexes}
    needed |= {
        urlsplit(package.url).netloc
        for package in lock.packages
        if package.url and not package.from_torch_index
    }
    known = (_signed(url) or "" for url in (*sources.extra_indexes, *lock.request.extra_indexes))
    signed = [url for url in known if has_login(url) and urlsplit(without_credentials(url)).netloc in needed]
    # pip before 23.1 uses an index's login only for files below the index's own path.
    return list(dict.fromkeys((*signed, *("/".join(url.split("/")[:3]) for url in signed))))


def certificates(path: Path) -> str:
    """Return a file's certificates as PEM, and nothing else, since the file may also hold a private key."""
    data = read_bytes(path)
    try:
        der = data.startswith(_DER_START)
        found = [data] if der else [base64.b64decode(body) for body in _PEM.findall(read_text(path))]
        text = "".join(map(ssl.DER_cert_to_PEM_cert, found))
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=text)
    except (ValueError, ssl.SSLError, BadInput):
        raise BadInput(
            f"{path} holds no certificate, or a damaged one",
            "Give your site's certificate authority as a PEM or DER file.",
        ) from None
    return text

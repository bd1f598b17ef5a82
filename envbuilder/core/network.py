"""HTTP to package indexes, with bounded retries and no credential in any message."""

import hashlib
import ssl
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import requests
from requests.adapters import HTTPAdapter, Retry
from requests.utils import DEFAULT_CA_BUNDLE_PATH
from urllib3.exceptions import InsecureRequestWarning, ReadTimeoutError
from urllib3.util import create_urllib3_context

from envbuilder.core.errors import Unavailable
from envbuilder.core.sources import Sources
from envbuilder.core.urls import without_any_login, without_credentials, without_login
from envbuilder.core.variables import expanded, usable

if TYPE_CHECKING:
    from pypi_simple import DistributionPackage


class _NotAnIndex(requests.RequestException):
    pass


RETRIES = 3
TIMEOUT_S = 120
_LOADING = threading.Lock()
_CAUSES = (
    (requests.exceptions.SSLError, "TLS failed: if the site has its own certificate, set SSL_CERT_FILE"),
    (requests.exceptions.ProxyError, "the proxy refuses, or cannot be reached"),
    (requests.exceptions.RetryError, "the server keeps answering with an error"),
    (requests.exceptions.ChunkedEncodingError, "the connection keeps breaking"),
    (requests.exceptions.InvalidSchema, "only http:// and https:// can be read here"),
    (requests.Timeout, "no answer in time"),
    (requests.ConnectionError, "no connection"),
    (_NotAnIndex, "that is not a package index"),
)


class Unreachable(Unavailable):
    """An index or a file cannot be fetched. `status` is the HTTP status, if the server answered."""

    default_code = "index-unreachable"

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(
            message,
            "Check the network, the proxy, and the address and password of the index. Or give a mirror with "
            "--index-url or --torch-index-url.",
        )
        self.status = status


class _Adapter(HTTPAdapter):
    """An HTTP adapter whose connections share one TLS context, because loading the certificates is slow."""

    def build_connection_pool_key_attributes(
        self, request: requests.PreparedRequest, verify: bool | str, cert: Any = None
    ) -> Any:
        host, pool = super().build_connection_pool_key_attributes(request, verify, cert)
        if verify and host["scheme"] == "https":
            with _LOADING:
                pool["ssl_context"] = _tls_context(DEFAULT_CA_BUNDLE_PATH if verify is True else verify)
        return host, pool

    def cert_verify(self, conn: Any, url: str, verify: bool | str, cert: Any) -> None:
        super().cert_verify(conn, url, verify, cert)  # type: ignore[no-untyped-call]
        # An HTTPS proxy's connection still needs the files.
        if not (conn.proxy and conn.proxy.scheme == "https"):
            conn.ca_certs = conn.ca_cert_dir = None


@cache
def _tls_context(certificates: str) -> ssl.SSLContext:
    context = create_urllib3_context()
    try:
        context.load_verify_locations(**{"capath" if Path(certificates).is_dir() else "cafile": certificates})
    except OSError as error:
        raise requests.exceptions.SSLError(error) from None
    return context


class _ImpatientRetry(Retry):
    """A retry policy that does not repeat a request after a read timeout."""

    def increment(self, *arguments: Any, **keywords: Any) -> Any:
        if isinstance(error := keywords.get("error"), ReadTimeoutError):
            raise error
        return super().increment(*arguments, **keywords)


class _Session(requests.Session):
    """A session that applies the site's logins, proxy and certificates, in preference to the environment's."""

    def __init__(self, urls: Sequence[str], sources: Sources, *, patient: bool) -> None:
        super().__init__()
        self._sources = sources
        self._logins: dict[str, tuple[str, str]] = {}
        for url in urls:
            self._remember(expanded(url) if sources.trusted else url)
        self._merged: dict[tuple[str, str], Any] = {}
        self.auth = self._sign
        retry = (Retry if patient else _ImpatientRetry)(
            total=RETRIES, backoff_factor=0.3, status_forcelist=(429, 500, 502, 503, 504)
        )
        for scheme in ("http://", "https://"):
            self.mount(scheme, _Adapter(max_retries=retry, pool_maxsize=32))

    def _remember(self, url: str) -> None:
        if "${" not in url and any(login := requests.utils.get_auth_from_url(url)):
            self._logins = {**self._logins, without_login(url): login}  # a copy, as other threads read it

    def request(self, method: str | bytes, url: Any, *arguments: Any, **options: Any) -> requests.Response:
        """Send a request, after expanding any `${VARIABLE}` in its URL."""
        if "${" in url and self._sources.trusted:
            self._remember(url := usable(url))
            url = without_login(url)
        return super().request(method, url, *arguments, **options)

    def _sign(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        url = request.url or ""
        # One server may hold several indexes, each with its own login.
        known = [index for index in self._logins if server_of(index).lower() == server_of(url)]
        nearest = max(known, key=lambda index: _shared_length(index, url), default=None)
        login = self._logins[nearest] if nearest else requests.utils.get_netrc_auth(url)
        # As UTF-8, which uv sends too: requests' own Latin-1 cannot hold every password.
        return requests.auth.HTTPBasicAuth(*(part.encode() for part in login))(request) if login else request

    def merge_environment_settings(self, url: Any, *settings: Any) -> Any:
        """Cache the environment's settings for each server, since requests scans all variables on every call."""
        key = server_of(url), repr(settings)
        if key not in self._merged:
            self._merged[key] = super().merge_environment_settings(url, *settings)
        return self._merged[key]

    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        """Apply the site's certificates and proxy to a request. requests calls this again for each redirect."""
        sources, url = self._sources, urlsplit(request.url or "")
        trusted = {host.rpartition("://")[2].rstrip("/").lower() for host in sources.insecure_hosts}
        if trusted & {"*", url.hostname, f"{url.hostname}:{url.port or 443}"}:
            warnings.simplefilter("ignore", InsecureRequestWarning)
            options["verify"] = False
        else:
            options["verify"] = sources.ca_cert or options.get("verify") or True
        if proxy := sources.proxy or sources.uv_settings.get(f"{url.scheme}-proxy"):
            direct = ",".join(sources.uv_settings.get("no-proxy", ())) or None
            bypassed = requests.utils.should_bypass_proxies(url.geturl(), direct)
            options["proxies"] = {} if bypassed else {url.scheme: proxy}
        return super().send(request, **options)


def _shared_length(one: str, other: str) -> int:
    """Count the characters that two strings have in common at their start."""
    return next(
        (at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other))
    )


def default_index() -> str:
    """Return the address of the package index that is used when no mirror is set."""
    from pypi_simple import PYPI_SIMPLE_ENDPOINT  # slow to load

    return PYPI_SIMPLE_ENDPOINT


def open_session(*urls: str | None, sources: Sources | None = None, patient: bool = True) -> requests.Session:
    """Open an HTTP session that sends the login in each of `urls`, and in the indexes of `sources`, only to its own server.

    With `patient` off, a request is not retried after a read timeout.
    """
    sources = sources or Sources()
    every = (*urls, sources.index_url, sources.torch_index_url, *sources.extra_indexes)
    return _Session([url for url in every if url], sources, patient=patient)


def server_of(url: str) -> str:
    return "/".join(without_any_login(url).partition("?")[0].split("/")[:3])


def _status_of(error: Exception) -> int | None:
    response = error.response if isinstance(error, requests.HTTPError) else None
    return None if response is None else response.status_code


def cause_of(error: Exception) -> str:
    """Describe a request's failure in a few words. The exception's own text is not used, as it may hold a secret."""
    if status := _status_of(error):
        return f"HTTP {status}" + (": the login is missing or wrong" if status in (401, 407) else "")
    return next((cause for kind, cause in _CAUSES if isinstance(error, kind)), type(error).__name__)


@contextmanager
def reaching(what: str) -> Iterator[None]:
    try:
        yield
    except requests.RequestException as error:
        message = f"cannot fetch {without_credentials(what)} ({cause_of(error)})"
        raise Unreachable(message, _status_of(error)) from None


def list_files(session: requests.Session, index: str, project: str) -> list["DistributionPackage"]:
    """List every file that the index has for a project. The list is empty if the project is unknown there."""
    from pypi_simple import NoSuchProjectError, PyPISimple, UnsupportedContentTypeError  # slow to load

    with reaching(f"the page for {project} from {server_of(index)}"):
        try:
            client = PyPISimple(without_login(index), session=session)
            return client.get_project_page(project, timeout=TIMEOUT_S).packages
        except NoSuchProjectError:
            return []
        except UnsupportedContentTypeError:
            raise _NotAnIndex from None


def require_index(session: requests.Session, index: str, package: str) -> None:
    """Raise `Unreachable` if the index lists no common package, as happens with a wrong path or a login page."""
    for name in dict.fromkeys((package, "numpy", "transformers", "pip")):
        if any(file.filename.endswith((".whl", ".tar.gz")) for file in list_files(session, index, name)):
            return
    raise Unreachable(
        f"{without_credentials(index)} lists no package, not even numpy or pip: it answers 404, or with a page that is "
        "not a package list, such as a login page"
    )


def sha256_of(session: requests.Session, url: str) -> str:
    digest = hashlib.sha256()
    with reaching(url), session.get(url, stream=True, timeout=TIMEOUT_S) as response:
        response.raise_for_status()
        for chunk in response.iter_content(2**20):
            digest.update(chunk)
    return digest.hexdigest()

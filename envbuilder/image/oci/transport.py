"""Send HTTP requests to one repository of a registry: sign in, retry, and report the registry's error text."""

import re
import textwrap
import time
from collections.abc import Sequence
from contextlib import suppress
from http.cookiejar import DefaultCookiePolicy
from typing import Any
from urllib.request import parse_http_list, parse_keqv_list

import requests
from msgspec import DecodeError, Struct, json
from requests.adapters import BaseAdapter, Retry
from urllib3.exceptions import InvalidHeader

from envbuilder.core.errors import Unavailable
from envbuilder.core.network import cause_of, open_session, server_of
from envbuilder.core.sources import Sources
from envbuilder.core.value import Progress
from envbuilder.image.oci.login import Login

PAUSES_S = (0.5, 1, 2, 4, 8)
LONGEST_WAIT_S = 120  # a longer Retry-After ends the run
_TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)
_NETWORK_REMEDY = "Check the registry's name, the network and the proxy."


class RegistryError(Unavailable):
    """A failed request to a registry.

    `status` is the HTTP status, or None if no answer came. `wait` is the least number of seconds to wait before a
    retry, or None if a retry would not help.
    """

    def __init__(self, message: str, remedy: str, status: int | None = None, wait: float | None = None):
        super().__init__(message, remedy)
        self.status, self.wait = status, wait


class Retries:
    """Counts the failures of one operation, and waits longer before each retry."""

    def __init__(self, progress: Progress) -> None:
        self._progress, self._pauses = progress, iter(PAUSES_S)

    def wait_or_raise(self, error: RegistryError) -> None:
        pause = next(self._pauses, None)
        if pause is None or error.wait is None or error.wait > LONGEST_WAIT_S:
            raise error
        seconds = max(pause, error.wait)
        self._progress(f"{error.message}; trying again in {seconds:g} s")
        time.sleep(seconds)


def registry_session(
    registry: str, root: str, scope: str, logins: Sequence[Login], sources: Sources, progress: Progress
) -> requests.Session:
    """Open a session that signs in and raises `RegistryError` for every failure. `root` is the URL ending in /v2/."""
    session = _plain_session(sources)
    adapter = _RegistryAdapter(registry, root, scope, logins, _plain_session(sources), progress)
    for scheme in ("http://", "https://"):
        session.mount(scheme, adapter)
    return session


def _plain_session(sources: Sources) -> requests.Session:
    session = open_session(sources=sources)
    session.auth = lambda request: request  # send neither a package index's login nor one from ~/.netrc
    # Keep no cookies: Harbor treats a request with its session cookie as a browser's, and demands a CSRF token.
    session.cookies.set_policy(DefaultCookiePolicy(allowed_domains=[]))
    adapter: Any
    for adapter in session.adapters.values():
        # urllib3's retries print nothing and lose the error's text.
        adapter.max_retries = Retry(0, read=False)
    return session


class _Token(Struct):
    token: str = ""
    access_token: str = ""


class _RegistryAdapter(BaseAdapter):
    def __init__(
        self,
        registry: str,
        root: str,
        scope: str,
        logins: Sequence[Login],
        plain: requests.Session,
        progress: Progress,
    ) -> None:
        self._registry, self._root, self._scope, self._logins = registry, root, scope, logins
        self._plain, self._progress = plain, progress
        self._authorization: str | None = None
        self._answered = False

    def close(self) -> None:
        self._plain.close()

    def send(self, request: requests.PreparedRequest, *_: Any, **options: Any) -> requests.Response:
        """Send a request, with retries. A request with a streamed body is not retried here, since `Upload` resumes it."""
        retries = Retries(self._progress)
        while True:
            try:
                return self._send_once(request, options)
            except RegistryError as error:
                if not isinstance(request.body, bytes | None):
                    raise
                retries.wait_or_raise(error)

    def _send_once(self, request: requests.PreparedRequest, options: dict[str, Any]) -> requests.Response:
        server = server_of(request.url or "")
        try:
            # The storage that a registry redirects to gets no login.
            own = server.lower().removesuffix(":443") == server_of(self._root).lower().removesuffix(":443")
            response = self._signed_in(request, options) if own else self._transmit(request, None, options)
            # For a resumed download, status 416 means that the file was already complete.
            if response.ok or (response.status_code == 416 and "Range" in request.headers):
                if not options.get("stream"):
                    response.content  # noqa: B018 (read here, so that an answer that breaks off is retried)
                return response
            with response:
                raise self._refusal(response)
        except requests.RequestException as error:
            # A TLS error before any answer means a bad certificate. After an answer it is a broken connection, so
            # retry.
            final = isinstance(error, requests.exceptions.SSLError) and not self._answered
            message = f"no answer from {server}: {cause_of(error)}"
            raise RegistryError(message, _NETWORK_REMEDY, wait=None if final else 0) from None

    def _transmit(
        self, request: requests.PreparedRequest, authorization: str | None, options: dict[str, Any]
    ) -> requests.Response:
        request = request.copy()
        request.headers.pop("Authorization", None)
        if authorization:
            request.headers["Authorization"] = authorization
        response = self._plain.get_adapter(request.url or "").send(request, **options)
        self._answered = True
        return response

    def _signed_in(self, request: requests.PreparedRequest, options: dict[str, Any]) -> requests.Response:
        """Send a request, signing in if asked to. Return the registry's response, or the token service's if it refuses."""
        response = self._transmit(request, self._authorization, options)
        if response.status_code != 401:
            return response
        scheme, _, rest = response.headers.get("WWW-Authenticate", "").partition(" ")
        for login in self._logins:
            authorization = login.basic
            if scheme.lower() == "bearer":
                response.close()
                challenge = parse_keqv_list([part for part in parse_http_list(rest) if "=" in part[:-1]])
                response = self._ask_for_token(login, challenge, options["timeout"])
                authorization = _bearer(response) if response.ok else None
            if authorization:
                response.close()
                self._authorization = authorization
                response = self._transmit(request, authorization, options)
            if response.status_code not in (401, 403):
                break
        return response

    def _ask_for_token(self, login: Login, challenge: dict[str, str], timeout: Any) -> requests.Response:
        realm = challenge.get("realm") or ""
        if not realm.startswith(("https://", self._root.partition("//")[0])):
            raise RegistryError(
                f"{self._registry} names {realm[:200]!r} as its token service, which is not an HTTPS address",
                "No login was sent. Ask the registry's admin to set its external URL.",
            )
        others = [
            scope
            for scope in (challenge.get("scope") or "").split()
            if scope.rpartition(":")[0] != self._scope.rpartition(":")[0]
        ]
        request = login.token_request(realm, challenge.get("service"), [self._scope, *others])
        return self._plain.request(
            str(request.method), realm, request.params, request.data, request.headers, timeout=timeout
        )

    def _refusal(self, response: requests.Response) -> RegistryError:
        status, words = response.status_code, _words(response)
        message = f"{server_of(response.url)} answered {status} {response.reason}".rstrip()
        message += f": {words}" if words else ""
        wait = _retry_after(response) if status in _TRANSIENT_STATUSES else None
        log_in = f"`docker login {self._registry}`, or ORAS_USER and ORAS_PASS for a push"
        if status == 429:
            message = f"the registry's rate limit is reached ({message})"
            later = f"in {wait:.0f} s" if wait else "later"
            remedy = (
                f"Try again {later}. A login may raise the limit ({log_in}), and --registry names a mirror."
            )
        elif status in (401, 403) and not any(login != Login() for login in self._logins):
            remedy = f"No login for it was found: use {log_in}. Check the repository's name too."
        elif status in (401, 403):
            remedy = (
                f"Check that the repository exists, and that the login is right and may use it ({log_in})."
            )
        elif status == 404:
            remedy = "Check the name. Some registries need the repository to be made before the first push."
        elif status == 413:
            remedy = "The registry, or a proxy in front of it, limits the size of a request: ask its admin."
        else:
            remedy = "Run the command again later." if wait is not None else "Ask the registry's admin."
        return RegistryError(message, remedy, status, wait)


def _bearer(response: requests.Response) -> str:
    with suppress(DecodeError):
        answer = json.decode(response.content, type=_Token)
        if token := answer.token or answer.access_token:
            return f"Bearer {token}"
    raise RegistryError(f"the token service at {server_of(response.url)} sent no token", _NETWORK_REMEDY)


def _retry_after(response: requests.Response) -> float:
    try:
        return Retry().parse_retry_after(response.headers.get("Retry-After", "0"))
    except InvalidHeader:
        return 0


class _Complaint(Struct):
    code: str = ""
    message: str = ""


class _Complaints(Struct):
    errors: list[_Complaint]


def _words(response: requests.Response) -> str:
    """Extract the error text from a registry's JSON response, or from a proxy's HTML page."""
    body = next(response.iter_content(2**14), b"")
    try:
        errors = json.decode(body, type=_Complaints).errors
        text = "; ".join(f"{error.code}: {error.message}" for error in errors)
    except (DecodeError, UnicodeDecodeError):
        text = re.sub(r"<[^>]*>", " ", body.decode(errors="replace"))
    return textwrap.shorten(re.sub(r"[\x00-\x1f\x7f]", " ", text), 400, placeholder=" ...")

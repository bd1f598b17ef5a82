"""Send requests to the Hugging Face Hub or a mirror. Error messages never include a token or a password."""

import json
import os
import re
from pathlib import Path
from typing import Any
from urllib.parse import quote

import requests
from requests.adapters import HTTPAdapter, Retry

from envbuilder.core.errors import BadInput, Unavailable
from envbuilder.core.files import MAX_BYTES, read_bytes
from envbuilder.core.network import cause_of, open_session
from envbuilder.core.sources import Sources
from envbuilder.core.urls import has_login, require_url, without_credentials
from envbuilder.core.variables import name_token
from envbuilder.hub.names import is_repo

DEFAULT_ENDPOINT = "https://huggingface.co"
TIMEOUT_S = (10, 60)  # seconds to connect, and to get an answer
QUICK_TIMEOUT_S = (3, 10)
_OTHER_WAYS = "Or name a mirror with --hf-endpoint, or give --model the model's folder."


def auth_headers() -> dict[str, str]:
    """Return the header with the user's token: HF_TOKEN, or else the file that `hf auth login` wrote."""
    token = os.environ.get("HF_TOKEN") or os.environ.get("HUGGING_FACE_HUB_TOKEN")
    if not token:
        cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
        home = Path(os.environ.get("HF_HOME") or cache / "huggingface")
        path = Path(os.environ.get("HF_TOKEN_PATH") or home / "token").expanduser()
        # A shared HF_HOME often has someone else's token file, which we cannot read. Continue without a token.
        token = read_bytes(path).decode("latin-1") if os.access(path, os.R_OK) else ""
    token = token.strip()
    if not re.fullmatch(r"[!-~]*", token):  # requests would print the token in its error
        raise BadInput(
            "the Hugging Face token contains a space or a line break", "Set HF_TOKEN to the token."
        )
    return {"Authorization": f"Bearer {token}"} if token else {}


def _address(endpoint: str | None) -> str:
    return (endpoint or os.environ.get("HF_ENDPOINT") or DEFAULT_ENDPOINT).strip().rstrip("/")


def hub_session(endpoint: str | None) -> requests.Session:
    """Return a session that sends the mirror's password, or else the user's token. pip's settings are not used."""
    address = _address(endpoint)
    session = open_session(address, sources=Sources(ca_cert=os.environ.get("SSL_CERT_FILE")))
    if not has_login(address):
        session.headers.update(auth_headers())
    return session


class Repo:
    """One model's repository on the Hub or on a mirror."""

    def __init__(self, name: str, endpoint: str | None = None, *, quick: bool = False) -> None:
        """Prepare requests for the model `name`. With `quick`, use short timeouts and no retries."""
        if not is_repo(name):
            raise BadInput(f"{name} is not a Hub id", "Give --model an id such as Qwen/Qwen3-8B.")
        self.name = name
        self.endpoint = _address(endpoint)
        require_url(self.endpoint, "--hf-endpoint or HF_ENDPOINT")
        name_token(self.endpoint, "ENVBUILDER_HF_ENDPOINT_TOKEN")
        self.shown = without_credentials(self.endpoint)
        if os.environ.get("HF_HUB_OFFLINE", "").lower() in ("1", "true", "yes", "on"):
            raise Unavailable(
                f"{name} has to be looked up at {self.shown}, and HF_HUB_OFFLINE is set",
                "Unset it, or give --model the model's folder.",
            )
        self._session = hub_session(self.endpoint)
        self._timeout = QUICK_TIMEOUT_S if quick else TIMEOUT_S
        for adapter in self._session.adapters.values() if quick else ():
            if isinstance(adapter, HTTPAdapter):
                adapter.max_retries = Retry(0)

    def path(self, file: str, revision: str = "main") -> str:
        return f"/{self.name}/resolve/{revision}/{quote(file)}"

    def ask(self, method: str, path: str, *, follow: bool = True) -> requests.Response:
        try:
            return self._session.request(
                method,
                self.shown + path,
                # Uncompressed, so that Content-Length is the file's size.
                headers={"Accept-Encoding": "identity"},
                timeout=self._timeout,
                allow_redirects=follow,
                stream=True,
            )
        except requests.RequestException as error:
            raise self._unreachable(error) from None

    def _body(self, response: requests.Response, limit: int) -> bytes | None:
        """Return the body, or None if it is longer than `limit`."""
        data = bytearray()
        try:
            with response:
                for chunk in response.iter_content(2**16):
                    data += chunk
                    if len(data) > limit:
                        return None
        except requests.RequestException as error:
            raise self._unreachable(error) from None
        return bytes(data)

    def document(self, response: requests.Response) -> Any:
        """Return the JSON body, or None if the body is something else, such as a login page."""
        try:
            return json.loads(self._body(response, 4 * MAX_BYTES) or b"")
        except (ValueError, RecursionError):
            return None

    def has_file(self, file: str) -> bool:
        with self.ask("HEAD", self.path(file)) as response:
            return response.ok

    def read_file(self, file: str, limit: int) -> bytes | None:
        """Return an optional file of a model whose config was read, or None if the server has no such file."""
        response = self.ask("GET", self.path(file))
        if response.status_code in (403, 404):  # a mirror on an object store answers 403 for what it lacks
            return None
        self.require(response)
        if (data := self._body(response, limit)) is None:
            raise BadInput(
                f"the file {file} of {self.name} is over the limit of {limit // 2**20} MiB that envbuilder downloads",
                "Download the model's config.json into an empty folder, and give that folder to --model. "
                "The tokenizer and the model's own code are then not checked.",
            )
        return data

    def read_json(self, file: str, revision: str = "main") -> dict[str, Any] | None:
        """Return a JSON file of the model, or None if the server has no such file."""
        response = self.ask("GET", self.path(file, revision))
        if response.status_code == 404:
            return None
        self.require(response)
        document = self.document(response)
        if not isinstance(document, dict):
            raise Unavailable(
                f"{self.shown} answered the request for {file} of {self.name} with something other than its JSON",
                f"Check that this address is a Hugging Face Hub or mirror, and that no proxy wants a login. {_OTHER_WAYS}",
            )
        return document

    def require(self, response: requests.Response) -> None:
        status = response.status_code
        if status in (401, 403):  # the Hub answers 401 for a misspelt id too
            raise Unavailable(
                f"{self.shown} refuses {self.name} (HTTP {status}): it is misspelt, gated, private or not "
                "mirrored",
                f"For a gated model, accept its licence and set HF_TOKEN. {_OTHER_WAYS}",
                code="model-denied",
            )
        if status >= 400:
            raise Unavailable(
                f"{self.shown} answered HTTP {status} for {self.name}", f"Try again. {_OTHER_WAYS}"
            )

    def missing(self) -> BadInput:
        return BadInput(
            f"{self.shown} has no config.json for {self.name}",
            "Check the id, which is owner/name. For an adapter or a GGUF file, name the base model.",
            code="model-unknown",
        )

    def _unreachable(self, error: requests.RequestException) -> Unavailable:
        return Unavailable(
            f"cannot reach {self.shown} for {self.name} ({cause_of(error)})",
            f"Check the network and the proxy. {_OTHER_WAYS}",
        )

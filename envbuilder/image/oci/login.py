"""Find the user's login for a registry, and answer the registry's challenge with it.

https://distribution.github.io/distribution/spec/auth/token/ and .../oauth/
"""

import base64
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import requests
from docker.auth import load_config
from docker.errors import DockerException


@dataclass(frozen=True)
class Login:
    """Credentials for a registry. With no field set, access is anonymous."""

    user: str = ""
    password: str = field(default="", repr=False)
    identity_token: str = field(default="", repr=False)  # `az acr login` stores one in place of a password

    @property
    def basic(self) -> str | None:
        """The value of an Authorization header."""
        pair = f"{self.user}:{self.password}".encode()
        return f"Basic {base64.b64encode(pair).decode()}" if self.user else None

    def token_request(self, realm: str, service: str | None, scopes: Sequence[str]) -> requests.Request:
        if not self.identity_token:
            headers = {"Authorization": self.basic} if self.basic else {}
            return requests.Request("GET", realm, headers, params={"service": service, "scope": scopes})
        form = {
            "grant_type": "refresh_token",
            "refresh_token": self.identity_token,
            "client_id": "envbuilder",
            "service": service,
            "scope": " ".join(scopes),
        }
        return requests.Request("POST", realm, data=form)


def logins_for(registry: str, *, push: bool) -> list[Login]:
    """Return the logins to try for a registry, in order. `push` is true when the login is for a push.

    The variable ORAS_USER does not say which registry it is for, and is meant for pushes. So a pull tries it only
    after the stored login is refused, and never sends it to Docker Hub, which serves the default base image.
    """
    user = os.environ.get("ORAS_USER")
    given = [Login(user, os.environ.get("ORAS_PASS", ""))] if user else []
    if push:
        return given or [_stored(registry)]
    return [_stored(registry), *([] if registry == "docker.io" else given)]


def _stored(registry: str) -> Login:
    """Return the login stored for a registry by `docker login`, a credential helper or `podman login`."""
    env = os.environ
    podman = env.get("REGISTRY_AUTH_FILE") or f"{env.get('XDG_RUNTIME_DIR', '/run')}/containers/auth.json"
    for path in (None, podman):
        with suppress(DockerException):
            entry = load_config(path).resolve_authconfig(registry) or {}
            found = {key.lower(): value for key, value in entry.items()}
            if token := found.get("identitytoken"):
                return Login(identity_token=token)
            if found.get("username"):
                return Login(found["username"], found["password"])
    return Login()

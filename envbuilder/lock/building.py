"""Decide which packages may run their build scripts, and hide secrets from those scripts."""

import re
from collections.abc import Iterable, Mapping, Sequence

from envbuilder.core.errors import Refused
from envbuilder.core.lock import Package
from envbuilder.core.sources import Sources, forbids_building
from envbuilder.core.urls import SECRET_NAME, has_login, without_credentials
from envbuilder.core.variables import holds_token, secret_names

LIFT_BAN = "Pin a release that has a wheel, or allow that package to be built."
_SECRET_NAME = re.compile(
    rf"(?i){SECRET_NAME}|(\A|_)(key|auth|pass|passphrase|pat|jwt|pw|creds?)(_|\Z)|_pwd\Z"
)
_SECRET_VALUE = re.compile(
    r"(?i)authorization: |-----BEGIN [A-Z ]*PRIVATE KEY|\A[^\s/:@]+:[^\s/@]+@[\w.-]+:\d+/?\Z"
)
_NAMES_A_MIRROR = re.compile(r"(ENVBUILDER|PIP|UV|POETRY|PDM|CONDA|HF)_.*|.*(INDEX|MIRROR|WEBHOOK).*")
_NEEDED = ("SSH_AUTH_SOCK", "UV_CREDENTIALS_DIR")  # uv and git use these, and they hold only a path


def without_secret_variables(env: Mapping[str, str]) -> dict[str, str]:
    """Drop the variables that have a secret's name, hold a URL with a secret, or were expanded in a URL."""
    named = secret_names()
    secret = {
        name
        for name, value in env.items()
        if name not in _NEEDED
        if name in named
        or (_SECRET_NAME.search(name) and not name.startswith("GIT_CONFIG_KEY_"))
        or (_NAMES_A_MIRROR.fullmatch(name) and holds_token(value))
        or _SECRET_VALUE.search(value)
        or without_credentials(value) != value
    }
    if any(name.startswith(("GIT_CONFIG_KEY_", "GIT_CONFIG_VALUE_")) for name in secret):
        secret.add("GIT_CONFIG_COUNT")  # git refuses a list with a gap
    return {name: value for name, value in env.items() if name not in secret}


def signed_proxies(env: Mapping[str, str]) -> dict[str, object]:
    """Return the proxy variables in `env` as uv's settings if any proxy has a login, or else return nothing.

    Build scripts inherit uv's environment but not its settings, so this hides the login from them.
    """

    def stated(*names: str) -> str:
        return next((env[key] for name in names for key in (name, name.lower()) if env.get(key)), "")

    proxies = {scheme: stated(f"{scheme.upper()}_PROXY", "ALL_PROXY") for scheme in ("http", "https")}
    urls = {scheme: url if "://" in url else f"http://{url}" for scheme, url in proxies.items() if url}
    if not any(map(has_login, urls.values())):
        return {}
    direct = {"no-proxy": re.findall(r"[^,\s]+", stated("NO_PROXY"))} if stated("NO_PROXY") else {}
    return {**{f"{scheme}-proxy": url for scheme, url in urls.items()}, **direct}


def build_limits(date: str | None) -> list[str]:
    """Return constraints on the build tools, for a lock of the releases of `date`.

    Older source releases import pkg_resources, which setuptools 82 removed.
    """
    return ["setuptools<82"] if date and date < "2026-02" else []


def ban(only_binary: Sequence[str]) -> str:
    what = "every package" if ":all:" in only_binary else ", ".join(only_binary)
    return f"Building from source is forbidden for {what}, by --only-binary or by pip's or uv's settings."


def forbidden_builds(packages: Iterable[Package], sources: Sources) -> list[str]:
    """List the packages that would be built although --only-binary forbids it. As in uv, editable ones are exempt."""
    built = (package.name for package in packages if package.needs_build and not package.editable)
    return [name for name in built if forbids_building(sources.only_binary, name)]


def require_wheels(packages: Iterable[Package], sources: Sources) -> None:
    if names := forbidden_builds(packages, sources):
        raise Refused(
            f"{', '.join(names)} would be built from source. {ban(sources.only_binary)}",
            LIFT_BAN,
            code="needs-wheel",
        )

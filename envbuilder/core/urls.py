"""Keep credentials out of everything that is stored or shown."""

import re
from pathlib import Path
from urllib.parse import urlsplit

from envbuilder.core.errors import BadInput
from envbuilder.core.variables import VARIABLE, unexpanded

SECRET_NAME = r"token|secret|password|passwd|credentials?|api[_-]?key|access[_-]?key|authorization"
_USERINFO = re.compile(r"(?<=://)(?!git@)[^/\s]+@")
# ${USER}:${PASSWORD}@, oauth2:${TOKEN}@, ${TOKEN}@ or ${TOKEN}:x-oauth-basic@
_OF_VARIABLES = re.compile(r"(([\w.%-]+|\$\{\w+\}):)?\$\{\w+\}(:|:x-oauth-basic)?@", re.ASCII)
_URL = re.compile(r"(?<=://)[^\s'\"`<>]+")
_CONDA_TOKEN = re.compile(r"\A([^/]+(?:/conda)?)/t/(?!\$\{\w+\}(?![^/?#]))[^/?#]+")
_SECRET_KEY = re.compile(rf"(?i)[\w.-]*({SECRET_NAME}|signature)[\w.-]*=|(sig|key|auth|jwt|code|pass|pwd)=")
_TOKEN_STARTS = "hf_|gh[pousr]_|github_pat_|glpat-|sk-|xox[a-z]-|pypi-|wandb_v1_|AKIA|eyJ"
_IN_LOGS = (
    (r"(?i)\b(bearer|basic) +(?![a-z]+\b)[\w.~+/=-]{8,}|\b(Bearer) +[\w.~+/=-]{8,}", r"\1\2 <token>"),
    (rf"(?i)(({SECRET_NAME})[\"']? *[=:] *[\"']?|--[\w-]{{0,20}}(token|password) +)[^\s\"',]+", r"\1<token>"),
    (rf"\b({_TOKEN_STARTS})(?![a-z]+_)[\w.-]{{16,}}", "<token>"),
    (r"(?<=/t/)[\w-]{8,}(?=/)", "<token>"),
)


def without_login(text: str) -> str:
    """Remove the user and password from every URL in `text`. ssh's user `git` and a `${VARIABLE}` are kept."""
    return _USERINFO.sub(lambda login: login[0] if _OF_VARIABLES.fullmatch(login[0]) else "", text)


def without_any_login(text: str) -> str:
    """Remove every login from the URLs in `text`, even a `${VARIABLE}`, for a reader that expands no variables."""
    return _USERINFO.sub("", text)


def without_credentials(text: str) -> str:
    """Make `text` safe to store or show, by removing logins, tokens and signatures from its URLs.

    A part of a URL that was expanded from a variable is replaced with its `${NAME}` again.
    """

    def bare(found: re.Match[str]) -> str:
        url = found[0].rstrip(").,:;")
        address, mark, fragment = url.partition("#")
        address, _, query = address.partition("?")
        kept = "&".join(
            part
            for part in query.split("&")
            if not _SECRET_KEY.match(part) or VARIABLE.fullmatch(part.partition("=")[2])
        )
        query = f"?{kept}" if kept else ""
        return _CONDA_TOKEN.sub(r"\1", address) + query + mark + fragment + found[0][len(url) :]

    return _URL.sub(bare, without_login(unexpanded(text))) if "://" in text else text


def without_secrets(text: str) -> str:
    """Remove secrets from a log: credentials in URLs, and tokens or passwords anywhere else in the text."""
    text = without_credentials(text)
    for pattern, replacement in _IN_LOGS:
        text = re.sub(pattern, replacement, text)
    return text


def is_remote(place: str) -> bool:
    """Return whether `place` is a URL and not a path. An unexpanded variable counts as a URL."""
    return "://" in place or place.startswith("${")


def path_of(file_url: str) -> Path:
    from urllib.request import url2pathname  # slow to load

    return Path(url2pathname(urlsplit(file_url).path))


def has_login(url: str | None) -> bool:
    return url is not None and without_login(url) != url


def split_git_url(url: str) -> tuple[str, str, str]:
    """Split a git URL into the repository, the branch or commit, and the fragment with its `#`."""
    address, mark, fragment = url.partition("#")
    ref = re.search(r"://[^/]*/[^@]*@(.*)", address)
    return (address[: ref.start(1) - 1], ref[1], mark + fragment) if ref else (address, "", mark + fragment)


def require_url(url: str, where: str) -> None:
    try:
        parts = urlsplit(url)
        reachable = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
        # With a bare / ? or # in it, a password would be taken for a host, and be shown.
        sound = (reachable and "@" not in parts.query + parts.fragment) or parts.scheme == "file"
    except ValueError:
        sound = False
    if not sound or len(url.split()) != 1:
        raise BadInput(
            f"{where} needs a URL, and got {without_secrets(url.rpartition('@')[2])!r}",
            "Start it with https://, and percent-encode any special characters in the password (@ is %40).",
        )

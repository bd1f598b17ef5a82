"""Expand `${NAME}` in a URL where the URL is used, and restore it wherever the URL is stored or shown.

uv and the indexes answer with expanded URLs, so this process remembers each expansion in order to undo it.
"""

import os
import re
from urllib.parse import quote

from envbuilder.core.errors import BadInput

VARIABLE = re.compile(r"\$\{([A-Z0-9_]+)\}")  # pip's syntax
_LOGIN = re.compile(r"(?<=://)[^/\s]+@")
_NO_SECRET = re.compile(r"cpu|cu\d{2,3}|rocm[\d.]+")  # a variant of torch
_DISTINCTIVE = 8  # a shorter value is recognised only after the text that came before it
# One word of a path such as /artifactory/api/pypi/pypi-remote/simple or /api/v4/projects/17/whl/cu121.
_PLAIN_WORD = re.compile(
    r"[A-Z]?[a-z]{0,12}|PyPI|PyTorch|\d{1,9}|(v|cu|cuda|rocm|py|cp|python|torch|pip|el)\d{1,3}"
)

_written: dict[str, str] = {}  # maps each expanded piece of a URL to its text with `${NAME}`
_logins: dict[tuple[str, str], str] = {}  # how each login was written, by its server and its expanded form
_tokens: dict[str, str] = {}  # the values of the variables that `name_token` made up
_noted: set[str] = set()


def forget() -> None:
    _written.clear()
    _logins.clear()
    _tokens.clear()
    _noted.clear()


def value_of(name: str) -> str | None:
    return _tokens.get(name) or os.environ.get(name) or None


def expanded(text: str) -> str:
    """Expand each `${NAME}` in `text`. A variable that is not set is left as it is."""
    return re.sub(r"\S+", lambda word: _expanded_word(word[0]), text) if "${" in text else text


def usable(text: str) -> str:
    """Expand a URL for a request, and raise `BadInput` if it needs a variable that is not set.

    A login whose variable is not set is only dropped, since ~/.netrc may supply one.
    """
    text = _LOGIN.sub(lambda login: "" if VARIABLE.search(login[0]) else login[0], expanded(text))
    if unset := re.search(rf"(\S*://\S*?|(?<!\S)){VARIABLE.pattern}\S*", text):
        raise BadInput(
            f"{unset[0][:300]} needs the variable {unset[2]}, which is not set",
            f"Set {unset[2]}, and run the command again.",
            code="variable-unset",
        )
    return text


def _filled(text: str) -> str:
    def login(found: re.Match[str]) -> str:
        return VARIABLE.sub(lambda name: quote(value_of(name[1]) or "", safe="%:") or name[0], found[0])

    return VARIABLE.sub(lambda name: value_of(name[1]) or name[0], _LOGIN.sub(login, text))


def _expanded_word(word: str) -> str:
    if "://" not in _filled(word) or _filled(word).startswith("file:"):
        return _filled(word)
    # Without an option's name or a quote before the URL.
    url = re.sub(r"\A.*?(?=[a-z]+://)" if "://" in word else r"\A.*?(?=\$\{)", "", word, count=1)
    address = _LOGIN.sub("", url)
    if (login := _LOGIN.search(url)) and VARIABLE.search(login[0]):
        _logins[_server(_filled(address)), _filled(f"://{login[0]}")[3:]] = login[0]
    for found in VARIABLE.finditer(address):
        value, start = value_of(found[1]), address[: found.end()]
        if value and not _NO_SECRET.fullmatch(value):
            _written[_LOGIN.sub("", _filled(start))] = start
            if len(value) >= _DISTINCTIVE and "://" not in value:
                _written[value] = _written[quote(value, safe="")] = found[0]
    return _filled(word)


def name_token(url: str, name: str) -> None:
    """Register what looks like a token in the path of `url`, so that it is stored and shown as `${name}`."""
    parts = re.match(r"(https?://)(?:[^/\s]+@)?([^/?#]+/)([^?#]*)", url)
    if not parts or "${" in url or re.match(r"(conda/)?t/", parts[3]):  # conda's token is dropped altogether
        return
    if not (odd := [segment for segment in re.finditer(r"[^/]+", parts[3]) if not _is_plain(segment[0])]):
        return
    before = parts[1] + parts[2] + parts[3][: odd[0].start()]
    token = parts[3][odd[0].start() : odd[-1].end()]
    if token in unexpanded(before + token):  # otherwise the user's own variable already hides the token
        _tokens[name] = token
        _written[before + token] = f"{unexpanded(before)}${{{name}}}"
        if len(token) >= _DISTINCTIVE:
            _written[token] = f"${{{name}}}"


def holds_token(text: str) -> bool:
    """Return whether the path of a URL in `text` contains what looks like a token."""
    paths = re.findall(r"https?://[^/\s]+/([^?#\s]*)", text)
    return not all(_is_plain(segment) for path in paths for segment in path.split("/"))


def _is_plain(segment: str) -> bool:
    words = re.split(r"[-_.+@]", segment)
    return all(map(_PLAIN_WORD.fullmatch, words)) and not re.search(r"(?i)tok|secret|passw|key", segment)


def unexpanded(text: str) -> str:
    """Put each `${NAME}` back in place of its value, in every URL of `text`."""
    if not (_written or _logins):
        return text
    pieces = "|".join(map(re.escape, sorted(_written, key=len, reverse=True))) or "(?!)"
    known = re.compile(rf"(?<![A-Za-z0-9])(?:{pieces})")

    def restored(url: re.Match[str]) -> str:
        address = known.sub(lambda piece: _written[piece[0]], _LOGIN.sub("", url[0], count=1))
        if not (found := _LOGIN.search(url[0])):
            return address
        return address.replace("://", f"://{_logins.get((_server(url[0]), found[0]), found[0])}", 1)

    return re.sub(r"(?:https?|ssh)://\S+", restored, text)


def with_login_variables(url: str) -> str:
    """Add to `url` the `${NAME}` login that was used for its server. uv leaves logins out of its output."""
    login = next((login for (server, _), login in _logins.items() if server == _server(url)), None)
    return _LOGIN.sub("", url).replace("://", f"://{login}", 1) if login else url


def _server(url: str) -> str:
    return _LOGIN.sub("", url).partition("://")[2].partition("/")[0]


def note_secret_names(text: str) -> None:
    """Record that the variables named in `text` hold secrets, even if its URLs are never used."""
    _noted.update(VARIABLE.findall(text))


def secret_names() -> set[str]:
    """Return the names of the variables that were seen in a URL, and so may hold secrets."""
    return _noted | {
        name for text in (*_written.values(), *_logins.values()) for name in VARIABLE.findall(text)
    }

"""Remove user names, host names and secrets from text that will be posted in public."""

import getpass
import os
import re
import socket
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from envbuilder.core.urls import SECRET_NAME, without_secrets

_DOMAINS = "com|org|net|edu|gov|mil|io|ai|cn|de|uk|fr|jp|ch|ca|eu|local|lan|internal|cluster|corp"
# The order matters: a URL is removed before its parts can be mistaken for a path or a host.
_PATTERNS = (
    (r"\b[A-Za-z][\w+.-]{1,20}://\S+", "<url>"),
    (r"\b[0-9a-f]{32,}\b|\b((GPU|MIG)-)?[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b", "<id>"),
    (r"\b[\w.+-]{1,64}@[\w.-]+", "<user>@<host>"),
    (rf"(?i)\b([a-z0-9-]{{1,63}}\.){{1,8}}({_DOMAINS})(?![\w(]|\.\w)", "<host>"),
    (r"(?i)\b(host(name)?|node(name)?|addr|user(name)?)( *[=:] *[\"']?)[\w.-]+", r"\1\5<name>"),
    (r"(?<![\w./\\-])(?![\w.-]*\.(py|cpp|cu|cuh|cc|c|h|so)\b)[\w.-]{1,63}:[0-9]{4,7}\b", "<host>"),
    # A version such as cuDNN's 9.1.0.70 looks like an IP address, so only private ranges are removed.
    (r"(?<![\w.=])(10|172|192|100)(\.[0-9]{1,3}){3}\b", "<host>"),
)  # fmt: skip
_PATH = re.compile(
    r"""(?<=["'])(?:[A-Za-z]:\\|\\\\|~?/)[^"'\n:]+(?=["'])"""  # in quotes, it may have spaces
    r"""|(?:\b[A-Za-z]:|\\)\\(?:[^\\\n"':;]+\\)*[^\s"':;,)]*"""
    r"""|(?<![\w>.])(?:~|\.{1,2})?/[^\s"':;,)]+"""
)
_SYSTEM = re.compile(r"/(usr/(lib|local/(cuda|lib))|lib|proc|dev|opt/(conda/lib|rocm))[\w./+-]*")


def redactor(prefix: str) -> Callable[[str], str]:
    """Return a function that redacts text. `prefix` is the environment's folder, whose name may contain spaces."""
    secrets = [
        value for name, value in os.environ.items() if re.search(SECRET_NAME, name, re.I) and len(value) >= 8
    ]
    names = [("<host>", _alternatives(_hosts())), ("<user>", _alternatives(_users()))]

    def redact(text: str) -> str:
        for secret in secrets:
            text = text.replace(secret, "<token>")
        text = without_secrets(re.sub(*_PATTERNS[0], text))
        if len(prefix) > 1 and not prefix.startswith("/usr"):
            text = text.replace(prefix, "<env>")
        text = _PATH.sub(lambda found: _path(found[0]), text)
        for pattern, replacement in _PATTERNS[1:]:
            text = re.sub(pattern, replacement, text)
        for replacement, pattern in names:
            text = re.sub(pattern, replacement, text)
        return text

    return redact


def _path(path: str) -> str:
    """Redact a path, keeping only the parts that cannot identify anyone, since clusters put user names at any depth."""
    if _SYSTEM.fullmatch(path):
        return path
    if inside := re.search(r"[/\\](site|dist)-packages([/\\].*)?$|[/\\][^/\\]+\.(so[.0-9]*|dll)$", path):
        return f"<path>{inside[0]}"
    return "<path>"


def _alternatives(names: Iterable[str]) -> str:
    listed = "|".join(map(re.escape, sorted(filter(None, names), key=len, reverse=True))) or "(?!)"
    return rf"(?i)(?<![A-Za-z0-9<])({listed})(?![A-Za-z0-9])"


def _users() -> set[str]:
    names = {os.environ.get(name, "") for name in ("USER", "LOGNAME", "USERNAME", "SUDO_USER")}
    with suppress(KeyError, OSError, RuntimeError):  # a container's user may have no name and no home
        names |= {getpass.getuser()}
        names |= {Path.home().name}
    return names


def _hosts() -> set[str]:
    variables = ("HOSTNAME", "COMPUTERNAME", "SLURMD_NODENAME", "SLURM_SUBMIT_HOST", "MASTER_ADDR")
    names = {socket.gethostname(), *(os.environ.get(name, "") for name in variables)}
    return names | {name.partition(".")[0] for name in names if name[:1].isalpha()}

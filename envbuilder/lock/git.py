"""Give git a login through its environment, so that the login is on no command line and in no .git/config."""

import subprocess
from collections.abc import Iterable, Mapping
from pathlib import Path

from envbuilder.core.errors import Unavailable
from envbuilder.core.signals import child
from envbuilder.core.urls import has_login, without_credentials, without_login


def with_git_rewrites(env: Mapping[str, str], rewrites: Mapping[str, str]) -> dict[str, str]:
    """Return `env` with git settings that replace each key of `rewrites`, at the start of a URL, with its value."""
    env = {**env, "GIT_TERMINAL_PROMPT": "0"}
    for number, (old, new) in enumerate(rewrites.items(), int(env.get("GIT_CONFIG_COUNT") or 0)):
        env |= {
            f"GIT_CONFIG_KEY_{number}": f"url.{new}.insteadOf",
            f"GIT_CONFIG_VALUE_{number}": old,
            "GIT_CONFIG_COUNT": str(number + 1),
        }
    return env


def with_git_logins(env: Mapping[str, str], urls: Iterable[str]) -> dict[str, str]:
    """Return `env` with git settings that use each URL's login for that URL's whole server."""
    roots = ["/".join(url.split("/")[:3]) + "/" for url in urls if has_login(url)]
    return with_git_rewrites(env, {without_login(root): root for root in roots})


def clone(repository: str, folder: Path, env: Mapping[str, str]) -> None:
    """Make a bare clone of a repository, with every branch and tag."""
    command: list[str | Path] = ["git", "clone", "--quiet", "--mirror", "--", repository, folder]
    with child(
        command, env=env, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, encoding="utf-8", errors="replace"
    ) as process:
        _, said = process.communicate()
    if process.returncode:
        raise Unavailable(
            without_credentials(f"git cannot clone {repository}: {said.strip()}"),
            "Check the network, and git's credentials for that server.",
            code="index-unreachable",
        )

"""A site's mirrors and network settings. These are kept out of the lock, so that the lock installs at any site."""

import os
import re
from collections.abc import Collection, Iterable
from typing import Any

from envbuilder.core.value import Value


class Sources(Value, frozen=True, kw_only=True):
    """The indexes and mirrors to download from. None means the public default. Any URL may hold credentials."""

    index_url: str | None = None
    torch_index_url: str | None = None
    conda_channel: str | None = None
    hf_endpoint: str | None = None
    registry: str | None = None
    debian_mirror: str | None = None
    # From the user's pip and uv settings.
    extra_indexes: tuple[str, ...] = ()
    ca_cert: str | None = None
    proxy: str | None = None
    insecure_hosts: tuple[str, ...] = ()
    uv_settings: dict[str, Any] = {}  # noqa: RUF012 (msgspec copies it)
    only_binary: tuple[str, ...] = ()  # packages that may not be built from source, or ":all:"
    trusted: bool = True  # False for files that are only checked: variables in their URLs are not expanded


def only_binary(values: Iterable[str]) -> tuple[str, ...]:
    """Combine values of pip's --only-binary into a list of packages. ":none:" clears what came before it."""
    names: set[str] = set()
    for name in re.findall(r"[^,\s]+", ",".join(values).lower()):
        names = set() if name == ":none:" else names | {re.sub(r"[-_.]+", "-", name)}
    return (":all:",) if ":all:" in names else tuple(sorted(names))


def forbids_building(only_binary: Collection[str], package: str) -> bool:
    return ":all:" in only_binary or package in only_binary


def offline_by_variable() -> bool:
    """Return whether ENVBUILDER_OFFLINE is on, with the spellings that --offline accepts."""
    return os.environ.get("ENVBUILDER_OFFLINE", "").strip().lower() in ("1", "true", "t", "yes", "y", "on")

"""Render pylock.toml (PEP 751). It needs every file's URL, so it is written only on request."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs

import tomlkit
from packaging.pylock import Pylock, PylockValidationError

from envbuilder.core.errors import BadInput
from envbuilder.core.files import parse_toml, read_text
from envbuilder.core.jinja import fill
from envbuilder.core.lock import Lock, Package
from envbuilder.core.platforms import marker_environment
from envbuilder.core.urls import split_git_url, without_any_login
from envbuilder.lock.render.local_wheels import kept_name
from envbuilder.lock.render.preload import preload_package
from envbuilder.lock.render.requirements import COMPILED, title


def platform_marker(lock: Lock) -> str:
    environment = marker_environment(lock.target.os, lock.target.machine, lock.stack.python)
    return " and ".join(f"{key} == '{environment[key]}'" for key in ("sys_platform", "platform_machine"))


def pylock_toml(lock: Lock, urls: Mapping[str, str]) -> bytes:
    """Render pylock.toml. `urls` gives, by file name, the URLs that the lock itself does not have."""
    entries = [_entry(package, urls) for package in lock.packages if package.name not in lock.compiled]
    if lock.preload:
        preload = preload_package(lock)
        entries.append(_with_file(preload, {"path": preload.file}))
    document = {
        "lock-version": "1.0",
        "created-by": "envbuilder",
        "requires-python": f"=={lock.stack.python}.*",
        "environments": tomlkit.item([platform_marker(lock)]).multiline(True),
        "packages": sorted(entries, key=lambda entry: entry["name"]),
    }
    later = COMPILED if lock.compiled else None
    return fill("pylock.toml", title=title(lock), later=later, document=tomlkit.dumps(document)).encode()


def known_urls(path: Path) -> dict[str, str]:
    """Read the URLs in an earlier pylock.toml, so that rewriting it needs no network. A damaged file gives none."""
    try:
        packages = Pylock.from_dict(parse_toml(read_text(path), path)).packages
    except (BadInput, PylockValidationError):
        return {}
    files = [file for package in packages for file in (*(package.wheels or ()), package.sdist) if file]
    return {file.filename: file.url for file in files if file.url}


def _entry(package: Package, urls: Mapping[str, str]) -> dict[str, Any]:
    url, _, fragment = without_any_login(package.url or "").partition("#")
    inner = {key: values[0] for key, values in parse_qs(fragment).items() if key == "subdirectory"}
    if url.startswith("git+"):
        repository, commit, _ = split_git_url(url.removeprefix("git+"))
        return {"name": package.name, "vcs": {"type": "git", "url": repository, "commit-id": commit, **inner}}
    if not package.file:
        return {"name": package.name, "directory": {"path": package.path, "editable": package.editable}}
    path = kept_name(package.file) if package.is_local_wheel else package.path
    place = {"path": path} if path else {"url": url or urls.get(package.file, "")}
    if package.path or (url and not package.from_torch_index):
        hashes = {"sha256": package.sha256} if package.sha256 else {}
        return {
            "name": package.name,
            "version": package.version,
            "archive": {**place, **inner, "hashes": hashes},
        }
    return _with_file(package, place)


def _with_file(package: Package, place: Mapping[str, object]) -> dict[str, Any]:
    file = {"name": package.file, **place, "hashes": {"sha256": package.sha256}}
    kind = {"sdist": file} if package.source_only else {"wheels": [file]}
    return {"name": package.name, "version": package.version, **kind}

"""Complete the user's mirrors from presets and from pip's and uv's own settings."""

import configparser
import os
from pathlib import Path
from typing import Any
from urllib.parse import quote

import msgspec
from msgspec.structs import asdict, replace

from envbuilder.core.errors import BadInput
from envbuilder.core.files import from_plain, parse_toml, read_text, to_plain
from envbuilder.core.request import Request
from envbuilder.core.sources import Sources, only_binary
from envbuilder.core.urls import require_url, without_login
from envbuilder.core.variables import name_token, usable
from envbuilder.lock.torch_index import is_torch_index
from envbuilder.matrix.rows import ids
from envbuilder.matrix.tables import Row, Tables
from envbuilder.requirements.uv_policy import uv_policy

_TOKEN_NAMES = {
    "index_url": "ENVBUILDER_INDEX_TOKEN",
    "torch_index_url": "ENVBUILDER_TORCH_INDEX_TOKEN",
    "conda_channel": "ENVBUILDER_CONDA_TOKEN",
    "hf_endpoint": "ENVBUILDER_HF_ENDPOINT_TOKEN",
    "debian_mirror": "ENVBUILDER_DEBIAN_TOKEN",
}


class _UvIndex(msgspec.Struct):
    url: str
    name: str | None = None
    default: bool = False
    explicit: bool = False


class _UvIndexes(msgspec.Struct, rename="kebab"):
    index: tuple[_UvIndex, ...] = ()
    index_url: str | None = None
    extra_index_url: tuple[str, ...] = ()
    allow_insecure_host: tuple[str, ...] = ()


class _UvAccess(msgspec.Struct, rename="kebab", omit_defaults=True):
    """The settings of uv that say how to reach an index. Its other settings would change what is resolved."""

    cache_dir: str | None = None
    link_mode: str | None = None
    native_tls: bool | None = None
    system_certs: bool | None = None
    keyring_provider: str | None = None
    offline: bool | None = None
    http_proxy: str | None = None
    https_proxy: str | None = None
    no_proxy: list[str] | None = None
    python_install_mirror: str | None = None
    python_downloads: str | None = None


class Mirror(Row, frozen=True, kw_only=True):
    index_url: str | None = None
    torch_index_url: str | None = None
    conda_channel: str | None = None
    hf_endpoint: str | None = None
    registry: str | None = None
    debian_mirror: str | None = None


def with_preset(sources: Sources, name: str, matrix: Tables) -> Sources:
    presets = matrix.table("mirrors", Mirror)
    preset = next((row for row in presets if row.id == name.lower()), None)
    if preset is None:
        raise BadInput(f"there is no mirror {name!r}", f"Choose one of {ids(presets)}, or give --index-url.")
    offered = {key: url for key, url in asdict(preset).items() if key not in Row.__struct_fields__}
    return replace(sources, **{key: getattr(sources, key) or url for key, url in offered.items()})


def checked(sources: Sources) -> Sources:
    """Validate the mirrors' URLs and expand their variables. Tokens in their paths are registered as secrets."""
    for key, name in _TOKEN_NAMES.items():
        if url := getattr(sources, key):
            sources = replace(sources, **{key: usable(url)})
            name_token(getattr(sources, key), name)
    for key in ("index_url", "torch_index_url", "hf_endpoint", "debian_mirror"):
        if (url := getattr(sources, key)) is not None:
            require_url(url, f"--{key.replace('_', '-')}")
    return sources


def complete(sources: Sources) -> Sources:
    """Fill in the mirrors that no flag gave: from uv's and pip's environment variables, and then from their files."""
    env, pip, settings = os.environ, _pip_settings(), uv_settings()
    uv = from_plain(settings, _UvIndexes, "uv's settings")
    indexes = [index for index in uv.index if not index.explicit]
    defaults = [
        sources.index_url,
        env.get("UV_DEFAULT_INDEX") and _named(env["UV_DEFAULT_INDEX"]),
        env.get("UV_INDEX_URL"),
        env.get("PIP_INDEX_URL"),
        *(_signed(index.url, index.name) for index in indexes if index.default),
        uv.index_url,
        pip.get("index-url"),
    ]
    default = next((url for url in defaults if url), None)
    extras = [
        *sources.extra_indexes,
        *map(_named, env.get("UV_INDEX", "").split()),
        *env.get("UV_EXTRA_INDEX_URL", "").split(),
        *(_signed(index.url, index.name) for index in indexes if not index.default),
        *uv.extra_index_url,
        *pip.get("extra-index-url", "").split(),
    ]
    # Skip local folders, which the lock's other users lack, and torch indexes, which would hide the default index.
    shared = [url for url in extras if url.startswith("http") and not is_torch_index(url)]
    for url in (default, *shared):
        if url and "://" in url:
            require_url(url, "an index in pip's or uv's settings")
    name_token(default or "", _TOKEN_NAMES["index_url"])
    for number, url in enumerate(shared, 1):
        name_token(url, f"ENVBUILDER_INDEX_{number}_TOKEN")
    insecure = [
        *sources.insecure_hosts,
        *env.get("UV_INSECURE_HOST", "").split(),
        *uv.allow_insecure_host,
        *pip.get("trusted-host", "").split(),
    ]
    certificates = (sources.ca_cert, env.get("SSL_CERT_FILE"), pip.get("cert"), env.get("REQUESTS_CA_BUNDLE"))
    proxy = sources.proxy or pip.get("proxy") or None
    return replace(
        sources,
        index_url=default,
        extra_indexes=tuple(dict.fromkeys(shared)),
        ca_cert=next((os.path.expanduser(path) for path in certificates if path), None),  # noqa: PTH111
        proxy=f"http://{proxy}" if proxy and "://" not in proxy else proxy,
        insecure_hosts=tuple(dict.fromkeys(insecure)),
        uv_settings=to_plain(from_plain(settings, _UvAccess, "uv's settings")),
        only_binary=only_binary(
            [*only_binary([pip.get("only-binary", "")]), *_wheels_only(settings), *sources.only_binary]
        ),
    )


def with_request(sources: Sources, request: Request) -> Sources:
    """Add the request's own indexes, and its ban on building from source, to the site's settings."""
    return replace(
        sources,
        extra_indexes=(*request.extra_indexes, *sources.extra_indexes),
        only_binary=only_binary([*sources.only_binary, *request.only_binary]),
    )


def _wheels_only(settings: dict[str, Any]) -> list[str]:
    """List the packages that uv's settings forbid building from source. Its variables override its files."""
    if stated := os.environ.get("UV_NO_BUILD"):
        settings = {**settings, "no-build": stated.lower() not in ("0", "false", "no", "n", "off", "f")}
    return [*uv_policy(settings, "uv's settings").wheels_only, os.environ.get("UV_NO_BUILD_PACKAGE", "")]


def _named(index: str) -> str:
    name, equals, url = index.partition("=")
    return _signed(url, name) if equals and "/" not in name else index


def _signed(url: str, name: str | None) -> str:
    prefix = f"UV_INDEX_{(name or '').upper().replace('-', '_')}"
    login = [quote(os.environ.get(f"{prefix}_{part}", ""), safe="") for part in ("USERNAME", "PASSWORD")]
    return without_login(url).replace("://", f"://{':'.join(login)}@", 1) if any(login) else url


def _config_folders() -> list[Path]:
    """List the folders that may hold pip's or uv's settings: the system's first, then the user's, which
    override them.
    """
    env = os.environ
    if os.name == "nt":
        return [Path(env[name]) for name in ("PROGRAMDATA", "APPDATA") if name in env]
    system = env.get("XDG_CONFIG_DIRS", "/etc/xdg").split(":")
    return [*map(Path, system), Path("/etc"), Path(env.get("XDG_CONFIG_HOME") or Path.home() / ".config")]


def _pip_settings() -> dict[str, str]:
    """Read pip's settings from its files and variables: https://pip.pypa.io/en/stable/topics/configuration/"""
    name, named = "pip.ini" if os.name == "nt" else "pip.conf", os.environ.get("PIP_CONFIG_FILE")
    paths = [Path("/etc", name), *(folder / "pip" / name for folder in _config_folders())]
    paths.insert(-1, Path.home() / ("pip" if os.name == "nt" else ".pip") / name)
    paths += [Path(os.environ[key], name) for key in ("CONDA_PREFIX", "VIRTUAL_ENV") if key in os.environ]
    parser = configparser.RawConfigParser(strict=False)
    for path in [] if named == os.devnull else [*paths, *([Path(named)] if named else [])]:
        if os.access(path, os.R_OK):
            try:
                parser.read_string(read_text(path))
            except configparser.Error:
                # The parser's own words would quote the line, which may hold a password.
                raise BadInput(f"pip's settings in {path} are not valid", "Fix that file.") from None
    sections = [parser[section] for section in ("global", "install") if section in parser]
    stated = [*(item for section in sections for item in section.items())]
    stated += [(key[4:].lower(), value) for key, value in os.environ.items() if key.startswith("PIP_")]
    return {key.replace("_", "-").removeprefix("--"): value for key, value in stated}


def uv_settings() -> dict[str, Any]:
    """Read uv's settings from its files: https://docs.astral.sh/uv/concepts/configuration-files/"""
    if named := os.environ.get("UV_CONFIG_FILE"):
        tables = [_uv_table(Path(named))]
    elif os.environ.get("UV_NO_CONFIG", "0").lower() not in ("0", "false", ""):
        tables = []
    else:
        above = (Path.cwd(), *Path.cwd().parents)
        projects = (_uv_table(folder / name) for folder in above for name in ("uv.toml", "pyproject.toml"))
        tables = [_uv_table(folder / "uv" / "uv.toml") for folder in _config_folders()]
        tables.append(next(filter(None, projects), {}))
    settings: dict[str, Any] = {}
    for key, value in (item for table in tables for item in table.items()):
        both = isinstance(value, list) and isinstance(settings.get(key), list)
        settings[key] = value + settings[key] if both else value
    return settings


def _uv_table(path: Path) -> dict[str, Any]:
    if not os.access(path, os.R_OK):
        return {}
    text = read_text(path)
    # Do not report errors in a file with no uv settings.
    if path.name == "pyproject.toml" and "tool.uv" not in text:
        return {}
    table = parse_toml(text, path)
    if path.name == "pyproject.toml":
        table = table.get("tool", {}).get("uv", {})
    return table | from_plain(table.get("pip", {}), dict[str, Any], path)

"""The options of the commands that lock, or that reach a site's mirrors."""

import os
from typing import Any

import click
from msgspec.structs import replace

from envbuilder.core.options import Command, fields_of, option_group
from envbuilder.core.sources import Sources
from envbuilder.host.options import matrix_option, target_options
from envbuilder.lock.request import RequestFlags
from envbuilder.lock.settings import SOURCE_HELP, Settings, site_sources
from envbuilder.matrix.store import Matrix

_SOURCES = (
    click.option(
        "--mirror",
        metavar="NAME",
        envvar="ENVBUILDER_MIRROR",
        help="Use a known set of mirrors: tsinghua or aliyun.",
    ),
    *(
        click.option(
            f"--{key}", metavar="URL", envvar=f"ENVBUILDER_{key.upper().replace('-', '_')}", help=text
        )
        for key, text in SOURCE_HELP.items()
    ),
)
_CONTAINER = click.option(
    "--container/--no-container",
    default=None,
    help="Lock for use in envbuilder's image, so that the host's glibc does not limit the choice.",
)
upgrade_package_option = click.option(
    "-P",
    "--upgrade-package",
    "upgrade_packages",
    multiple=True,
    metavar="NAME",
    help="Upgrade this package, and only what must change with it. Accepts a range: 'jinja2>=3.1.6'. Repeatable.",
)
offline_option = click.option(
    "--offline",
    is_flag=True,
    envvar=["ENVBUILDER_OFFLINE", "UV_OFFLINE"],
    help="Do not contact any package index; also ENVBUILDER_OFFLINE.",
)
pylock_option = click.option(
    "--pylock/--no-pylock",
    default=None,
    help="Also write pylock.toml (PEP 751), with the URLs of your index. Later locks keep it up to date.",
)


def _mirrors(given: dict[str, Any]) -> Settings:
    names = [key.replace("-", "_") for key in SOURCE_HELP]
    return Settings(mirror=given.pop("mirror"), sources=Sources(**{name: given.pop(name) for name in names}))


def mirror_variables() -> Settings:
    """Read the mirror settings from environment variables, for a command that has no mirror options."""
    names = ["mirror", *(key.replace("-", "_") for key in SOURCE_HELP)]
    return _mirrors({name: os.environ.get(f"ENVBUILDER_{name.upper()}") or None for name in names})


def _sources(given: dict[str, Any]) -> Sources:
    """Build the mirror settings from the flags, and then from the project's envbuilder.yaml."""
    return site_sources(_mirrors(given).over_stored(None), given.get("matrix") or Matrix())


def _settings(given: dict[str, Any]) -> Settings:
    return replace(_mirrors(given), **{name: given.pop(name) for name in ("target", "request", "container")})


request_options = option_group(
    "request",
    [hint.__metadata__[0] for hint in RequestFlags.__annotations__.values()],
    fields_of(RequestFlags),
)
source_options = option_group("sources", _SOURCES, _sources)


def lock_options(function: Command) -> Command:
    """Add the options of `lock` to a command, and pass it `matrix` and `flags` (the target, request and mirrors)."""
    settings_options = option_group("flags", (_CONTAINER, *_SOURCES), _settings)
    return target_options(request_options(settings_options(matrix_option(function))))

"""Read and write envbuilder.yaml, which stores the flags of `lock` so that `lock` with no flags repeats them."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from msgspec.structs import asdict, fields, replace

from envbuilder.core.errors import BadInput
from envbuilder.core.files import (
    dump_yaml,
    from_plain,
    parse_yaml,
    plain_spaces,
    read_text,
    require_version,
    to_plain,
)
from envbuilder.core.sources import Sources
from envbuilder.core.urls import is_remote, path_of, without_credentials
from envbuilder.core.value import Value
from envbuilder.host.target import TargetFlags
from envbuilder.lock.request import RequestFlags
from envbuilder.matrix.store import Matrix

SETTINGS_NAME = "envbuilder.yaml"
SETTINGS_VERSION = 2
SOURCE_HELP = {
    "index-url": "A mirror of the default package index.",
    "torch-index-url": "A mirror of the official torch index.",
    "conda-channel": "For environment.yml.  [default: conda-forge]",
    "hf-endpoint": "A mirror of the Hub; also HF_ENDPOINT.",
    "registry": "A prefix for base images, such as mirror.example.org/hub.",
    "debian-mirror": "A Debian mirror, for the image's system packages.",
}

_HEAD = "# The request behind this lock, in the words of `envbuilder lock`'s flags. You may edit it.\n"
_LISTS = ("gpu", *(key.encode_name for key in fields(RequestFlags) if key.default == ()))
_LOCATED = re.compile(
    r"(?P<lead>(-e\s+|--editable[\s=]+)?([\w.-]+\s*(\[[^]]*\])?\s*@\s*)?)"
    r"(?P<path>[^;\[#]*[^;\[#\s])(?P<rest>\s*[;\[#].*)?"
)

V = TypeVar("V", bound=Value)


class Settings(Value, frozen=True, kw_only=True):
    target: TargetFlags = TargetFlags()
    request: RequestFlags = RequestFlags()
    container: bool | None = None
    mirror: str | None = None
    sources: Sources = Sources()
    targets: "dict[str, Settings]" = {}  # noqa: RUF012 (the settings that are specific to each machine of a project)

    def over(self, stored: "Settings") -> "Settings":
        """Fill in what these flags leave out from `stored`.

        Naming another machine discards the whole stored target.
        """
        named = self.target.host or self.target.gpus or self.target.cpu or self.target.os == "macos"
        return Settings(
            target=self.target
            if named or (stored.target.cpu and self.target.driver)
            else _over(self.target, stored.target),
            request=_over(self.request, stored.request),
            container=stored.container if self.container is None else self.container,
            mirror=self.mirror or stored.mirror,
            sources=self.sources if self.mirror else _over(self.sources, stored.sources),
            targets={} if named else stored.targets,
        )

    def over_stored(self, folder: Path | None) -> "Settings":
        path = find_settings(folder)
        return self.over(read_settings(path)) if path else self


def site_sources(settings: Settings, matrix: Matrix) -> Sources:
    if settings.sources == Sources() and not settings.mirror:
        return settings.sources
    from envbuilder.lock.sources import checked, with_preset

    return checked(
        with_preset(settings.sources, settings.mirror, matrix) if settings.mirror else settings.sources
    )


def _over(flags: V, stored: V) -> V:
    unset = asdict(type(flags)())
    return replace(stored, **{key: value for key, value in asdict(flags).items() if value != unset[key]})


def find_settings(folder: Path | None) -> Path | None:
    """Find envbuilder.yaml: the project's own in the current folder, or else the one that `lock` wrote in `folder`."""
    places = [Path(SETTINGS_NAME), *([folder / SETTINGS_NAME] if folder else [])]
    return next((path for path in places if path.is_file()), None)


def read_settings(path: Path) -> Settings:
    return settings_of(parse_yaml(plain_spaces(read_text(path)), path) or {}, path)


def settings_of(plain: object, path: Path) -> Settings:
    if not isinstance(plain, dict):
        raise BadInput(f"{path} is not a mapping of flags to values", "Write lines such as `gpu: RTX 3090`.")
    given = {str(key).lower().replace("_", "-"): value for key, value in plain.items() if value is not None}
    require_version(
        {"version": given.pop("version", SETTINGS_VERSION)}, "version", SETTINGS_VERSION, path, ""
    )
    targets = from_plain(given.pop("targets", {}), dict[str, dict[str, Any]], f"{path}: targets")
    for name, own in targets.items():
        if not re.fullmatch(r"\w[\w.-]*", name) or "targets" in own:
            raise BadInput(
                f"{path}: {name[:40]!r} is not a valid name for a target",
                "Use a name that is valid for a folder, and do not nest `targets`.",
            )
    given |= {key: [given[key]] for key in _LISTS if isinstance(given.get(key), str)}
    target_keys = ["gpu" if key == "gpus" else key for key in TargetFlags.__struct_encode_fields__]
    parts = {"target": target_keys, "request": RequestFlags.__struct_encode_fields__, "sources": SOURCE_HELP}
    nested: dict[str, Any] = {key: given.pop(key) for key in ("container", "mirror") if key in given}
    for part, keys in parts.items():
        nested[part] = {"gpus" if key == "gpu" else key: given.pop(key) for key in keys if key in given}
    if given:
        known = ", ".join(
            ("container", "mirror", "targets", *(key for keys in parts.values() for key in keys))
        )
        raise BadInput(f"{path}: there is no setting {next(iter(given))!r}", f"The settings are: {known}.")
    settings = from_plain(nested, Settings, path)
    settings = replace(settings, targets={name: settings_of(own, path) for name, own in targets.items()})
    return _with_paths(settings, lambda name: os.path.normpath(path.parent / name), path.parent)


def dump_settings(settings: Settings, folder: Path) -> str:
    return _HEAD + dump_yaml({"version": SETTINGS_VERSION, **stored_keys(settings, folder)})


def stored_keys(settings: Settings, folder: Path) -> dict[str, Any]:
    """Return the keys to store in `folder`'s envbuilder.yaml: no mirrors, which belong to a site, and no credentials."""

    def stored(value: object) -> object:
        if isinstance(value, list | tuple):
            return list(map(stored, value))
        return without_credentials(value) if isinstance(value, str) else value

    moved = _with_paths(settings, lambda name: Path(os.path.relpath(name, folder)).as_posix(), Path())
    target = {"gpu" if key == "gpus" else key: value for key, value in to_plain(moved.target).items()}
    container = {"container": True} if settings.container else {}
    plain = {**target, **container, **to_plain(replace(moved.request, proof=None))}
    return {key: stored(value) for key, value in plain.items()}


def _with_paths(settings: Settings, move: Callable[[str], str], base: Path) -> Settings:
    """Apply `move` to every path in the settings, since paths in envbuilder.yaml are relative to that file."""

    def requirement(text: str) -> str:
        if not (parts := _LOCATED.fullmatch(text.strip())):
            return text
        lead, path, rest = parts["lead"], parts["path"], parts["rest"] or ""
        path = str(path_of(path)) if path.startswith("file:") else path
        # NAME @ PATH, and a bare file name, may also start at the current folder.
        certain = path.startswith("/") or (path.startswith(".") and "@" not in lead)
        likely = "/" in path or "@" in lead or path.endswith((".whl", ".tar.gz", ".zip"))
        if not (certain or (likely and os.path.exists(base / path))):  # noqa: PTH110
            return text
        return lead + f"./{move(path)}".replace(".//", "/", 1) + rest

    target, request = settings.target, settings.request
    model = request.model
    if model and os.path.exists(base / model):  # noqa: PTH110 (pathlib's raises for a long name)
        model = requirement(model if model[0] == "/" else f"./{model}")
    return replace(
        settings,
        target=replace(target, host=target.host and move(target.host)),
        request=replace(
            request,
            requirements=tuple(map(move, request.requirements)),
            code=tuple(map(move, request.code)),
            packages=tuple(map(requirement, request.packages)),
            find_links=tuple(link if is_remote(link) else move(link) for link in request.find_links),
            model=model,
        ),
    )

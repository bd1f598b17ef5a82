"""Find which file an entry of uv.lock, pylock.toml or poetry.lock installs on a target."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote, urlsplit

from msgspec import Struct, field

from envbuilder.core.files import from_plain
from envbuilder.core.hardware import Target
from envbuilder.core.lock import Package
from envbuilder.core.platforms import wheel_rank
from envbuilder.core.value import Dotted

_ELSEWHERE = {
    "git": "a git repository", "vcs": "a git repository", "directory": "a folder", "editable": "a folder",
    "virtual": "the project's own folder",
}  # fmt: skip


class _File(Struct, frozen=True):
    url: str | None = None
    name: str | None = None
    file: str | None = None  # Poetry's word for `name`
    filename: str | None = None  # uv's, for a local wheel
    hash: str = ""
    hashes: dict[str, str] = field(default_factory=dict)

    @property
    def file_name(self) -> str:
        return (
            self.name
            or self.file
            or self.filename
            or unquote(urlsplit(self.url or "").path.rpartition("/")[2])
        )


class _Files(Struct, frozen=True):
    source: dict[str, Any] = field(default_factory=dict)
    wheels: tuple[_File, ...] = ()
    files: tuple[_File, ...] = ()
    sdist: _File | None = None
    archive: _File | None = None


def locked_file(
    name: str, entry: Mapping[str, Any], target: Target, python: Dotted, lock: str
) -> Package | None:
    """Return the file that an installer would take for a lock's entry, or None if the entry lists no file."""
    listed, version = from_plain(entry, _Files, lock), entry.get("version")
    kinds = (*listed.source, *entry, str(listed.source.get("type")))
    if place := next((_ELSEWHERE[kind] for kind in kinds if kind in _ELSEWHERE), None):
        return Package(name=name, version=version, path=place)
    files = [*listed.wheels, *listed.files, *filter(None, (listed.sdist, listed.archive))]
    names = dict(enumerate(file.file_name for file in files))
    ranks = {at: wheel_rank(file, target, python) for at, file in names.items() if file.endswith(".whl")}
    wheels = sorted((rank, at) for at, rank in ranks.items() if rank is not None)
    chosen = (
        files[wheels[0][1]]
        if wheels
        else next((file for at, file in enumerate(files) if at not in ranks), None)
    )
    if chosen is None:
        return Package(name=name, version=version) if files else None
    direct = listed.source.get("url") if listed.source.get("type", "url") == "url" else None
    url = chosen.url or (direct if isinstance(direct, str) else None)
    sha256 = chosen.hashes.get("sha256") or (chosen.hash[7:] if chosen.hash.startswith("sha256:") else None)
    return Package(
        name=name, version=version, file=chosen.file_name or _File(url).file_name, sha256=sha256, url=url
    )

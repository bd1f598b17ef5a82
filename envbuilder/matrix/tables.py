"""Find a table in matrices/ and in a site's overlays, and validate its rows."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Generic, TypeVar

from envbuilder.core.errors import BadInput
from envbuilder.core.files import data_folder, from_plain, parse_yaml, read_bytes, require_version
from envbuilder.core.value import Value

MATRIX_VERSION = 1


class Row(Value, frozen=True, kw_only=True):
    """A hand-written fact with its source. A site's row replaces the built-in row that has the same `id`."""

    id: str
    source: str


R = TypeVar("R", bound=Row)


class _Table(Value, Generic[R], frozen=True, kw_only=True):
    matrix_version: int
    rows: tuple[R, ...]


class Tables:
    """The built-in tables, with a site's own rows laid over them. Each table is read on first use."""

    def __init__(self, overlays: Sequence[Path] = ()) -> None:
        self.builtin = data_folder("matrices")
        self.overlays = tuple(overlays)
        self._loaded: dict[str, Any] = {}
        for overlay in self.overlays:
            self._check_overlay(overlay)

    def table(self, name: str, kind: type[R]) -> tuple[R, ...]:
        """Return the rows of `curated/<name>.yaml`, merged with the site's own."""
        if name not in self._loaded:
            rows: dict[str, R] = {}
            for path in self.paths("curated", f"{name}.yaml"):
                rows |= self._read(path, kind)
            self._loaded[name] = tuple(rows.values())
        loaded: tuple[R, ...] = self._loaded[name]
        return loaded

    def paths(self, folder: str, name: str) -> list[Path]:
        """List a table's files: the built-in one, then each overlay's.

        An overlay may leave out the `curated` folder.
        """
        places = [self.builtin / folder / name]
        for overlay in self.overlays:
            places += [overlay / folder / name, *([overlay / name] if folder == "curated" else [])]
        return [path for path in places if path.is_file()]

    def _read(self, path: Path, kind: type[R]) -> dict[str, R]:
        plain = parse_yaml(read_bytes(path), path)
        require_version(plain, "matrix-version", MATRIX_VERSION, path, "Start it with `matrix-version: 1`.")
        table: _Table[R] = from_plain(plain, _Table[kind], path)  # type: ignore[valid-type]
        rows: dict[str, R] = {}
        for row in table.rows:
            if row.id in rows:
                raise BadInput(f"{path}: two rows have the id {row.id!r}", "Give one of them another id.")
            rows[row.id] = row
        return rows

    def _check_overlay(self, overlay: Path) -> None:
        # A misnamed file would otherwise be ignored, and the site would rely on rows that were never read.
        if not overlay.is_dir():
            raise BadInput(
                f"--matrix {overlay} is not a folder",
                "Give a folder laid out like envbuilder's own matrices/ folder.",
            )
        known = sorted(path.name for path in (self.builtin / "curated").glob("*.yaml"))
        for path in [*overlay.glob("*.y*ml"), *overlay.glob("curated/*.y*ml")]:
            if path.name not in known:
                raise BadInput(f"{path} is not a table of the matrix", f"Name it one of: {', '.join(known)}.")

"""Read and write the JSON files in matrices/derived/ and matrices/locks/. One row a line keeps diffs readable."""

from collections.abc import Iterable
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from envbuilder.core.errors import BadInput
from envbuilder.core.files import from_plain, read_bytes, require_version, to_plain
from envbuilder.core.value import Value
from envbuilder.matrix.tables import MATRIX_VERSION

T = TypeVar("T")


class _File(Value, Generic[T], frozen=True, kw_only=True):
    matrix_version: int
    made_by: str
    rows: tuple[T, ...]


def read_rows(path: Path, kind: type[T]) -> tuple[T, ...]:
    remedy = "Restore the file, or write it again with `envbuilder matrix derive` or `matrix verify`."
    try:
        plain = msgspec.json.decode(read_bytes(path))
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{path}: {error}", remedy) from None
    require_version(plain, "matrix-version", MATRIX_VERSION, path, remedy)
    file: _File[T] = from_plain(plain, _File[kind], path, remedy)  # type: ignore[valid-type]
    return file.rows


def write_rows(path: Path, rows: Iterable[Value], made_by: str) -> None:
    import json

    lines = ",\n".join(json.dumps(to_plain(row)) for row in rows)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(".part")
    draft.write_text(
        f'{{"matrix-version": {MATRIX_VERSION}, "made-by": "{made_by}", "rows": [\n{lines}\n]}}\n'
    )
    draft.replace(path)

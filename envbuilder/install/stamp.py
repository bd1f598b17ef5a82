"""What a finished install was made from, so that `run` can tell at once that it is current."""

import hashlib
import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

_NAME = "envbuilder-installed.json"


def scripts_folder(venv: Path) -> Path:
    return venv / ("Scripts" if os.name == "nt" else "bin")


def site_packages(venv: Path) -> list[Path]:
    return [*venv.glob("lib/python*/site-packages"), *venv.glob("Lib/site-packages")]


def _state(venv: Path, files: Iterable[str]) -> dict[str, object]:
    paths = {name: venv / name for name in files}
    return {
        "files": {
            name: hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else None
            for name, path in paths.items()
        },
        "packages": sorted(path.name for site in site_packages(venv) for path in site.glob("*.dist-info")),
    }


def write_stamp(venv: Path, files: Iterable[Path]) -> None:
    """`files` are those whose change makes the environment stale."""
    names = [os.path.relpath(file.parent.resolve() / file.name, venv.resolve()) for file in files]
    (venv / _NAME).write_text(json.dumps(_state(venv, names)), encoding="utf-8")


def clear_stamp(venv: Path) -> None:
    (venv / _NAME).unlink(missing_ok=True)


def is_current(venv: Path) -> bool:
    with suppress(OSError, ValueError, KeyError, TypeError):
        stamp = json.loads((venv / _NAME).read_bytes())
        return bool(stamp == _state(venv, stamp["files"]))
    return False

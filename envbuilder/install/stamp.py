"""Record what an environment was installed from, so that `run` can tell quickly whether it is up to date."""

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


def write_stamp(venv: Path, files: Iterable[Path], code: Iterable[Path] = ()) -> None:
    """Record the state of `files`, so that a change to any of them marks the environment as out of date."""
    names = [os.path.relpath(file.parent.resolve() / file.name, venv.resolve()) for file in files]
    scripts = [os.path.relpath(path.resolve(), venv.resolve()) for path in code]
    (venv / _NAME).write_text(json.dumps({**_state(venv, names), "code": scripts}), encoding="utf-8")


def clear_stamp(venv: Path) -> None:
    (venv / _NAME).unlink(missing_ok=True)


def is_current(venv: Path, script: str | None = None) -> bool:
    """Return whether the environment's packages, and the files that it was installed from, are unchanged.

    An environment that was locked with --code is also out of date for a `script` outside that code.
    """
    with suppress(OSError, ValueError, KeyError, TypeError):
        stamp = json.loads((venv / _NAME).read_bytes())
        code = [(venv.resolve() / path).resolve() for path in stamp.pop("code", ())]
        if script and code and not any(map(Path(script).resolve().is_relative_to, code)):
            return False
        return bool(stamp == _state(venv, stamp["files"]))
    return False

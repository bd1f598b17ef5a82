"""Find the Python interpreter that a command-line option names."""

import shutil
from pathlib import Path

from envbuilder.core.errors import BadInput


def find_python(name: str | None) -> Path | None:
    """Find the Python in an environment's folder, or the program `name`. The default is the `python` on PATH."""
    if name is None:
        found = shutil.which("python") or shutil.which("python3")
        return Path(found) if found else None
    # Try `name` as a folder first, since `env` is also the name of a program.
    inside = (
        str(Path(name, script).absolute()) for script in ("bin/python", "Scripts/python.exe", "python.exe")
    )
    if found := next(filter(None, map(shutil.which, inside if Path(name).is_dir() else [name])), None):
        return Path(found)
    raise BadInput(
        f"{name} is neither a program that can be run nor an environment with a working Python",
        "Give the path of a Python, such as .venv/bin/python, or make one with `envbuilder install`.",
        code="no-python",
    )

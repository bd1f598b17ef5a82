"""When a repository's code was last changed."""

import subprocess
from collections.abc import Iterable
from datetime import datetime, timedelta, timezone
from pathlib import Path

STILL_AFTER = timedelta(days=90)
_MOST_PATHS = 500  # on one command line


def still_since(root: Path, files: Iterable[Path]) -> str | None:
    """Return the day of the last commit to any of the files. None if that is recent, or if git cannot tell."""
    paths = sorted({file.absolute() for file in files if file.absolute().is_relative_to(root)})
    if not (paths and (root / ".git").exists()):
        return None
    command: list[str | Path] = [
        "git",
        "--literal-pathspecs",
        "log",
        "-1",
        "--no-show-signature",
        "--format=%ct",
    ]
    command += ["--", *paths] if len(paths) <= _MOST_PATHS else []
    try:
        stamp = subprocess.run(command, cwd=root, capture_output=True, timeout=60, check=True).stdout
        changed = datetime.fromtimestamp(int(stamp), timezone.utc)
    except (OSError, ValueError, subprocess.SubprocessError):
        return None
    return f"{changed:%Y-%m-%d}" if datetime.now(timezone.utc) - changed > STILL_AFTER else None

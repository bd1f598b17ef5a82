"""Resolve the most downloaded packages with plain uv, as cases for `benchmarks.primer`.

    python -m benchmarks.primer_sets RANKING FOLDER

RANKING has one package name a line, the most downloaded first. The first 200 that resolve to wheels on the last date
are taken. For each date they go into as few projects as resolve, and each project names its packages directly.
"""

import json
import sys
import tempfile
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from benchmarks.primer_truth import run_uv

DATES = ("2024-03-01", "2025-06-01", "2026-12-01")
COUNT = 200
PYTHON = "3.11"
_LINUX = "sys_platform == 'linux' and platform_machine == 'x86_64'"


def lock(names: Sequence[str], day: str, folder: Path) -> bool:
    """Write a project and its uv.lock into the folder. False if uv finds no solution."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "pyproject.toml").write_text(
        f'[project]\nname = "primer-case"\nversion = "0"\nrequires-python = "=={PYTHON}.*"\n'
        f"dependencies = {json.dumps(list(names), indent=4)}\n\n"
        f'[tool.uv]\nenvironments = ["{_LINUX}"]\nrequired-environments = ["{_LINUX}"]\n'
    )
    options = ("--no-build", "--exclude-newer", day, "--python", PYTHON)
    return not run_uv("lock", "--project", folder, *options).returncode


def resolves(names: Sequence[str], day: str) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        return lock(names, day, Path(folder))


def extended(held: list[str], names: Sequence[str], day: str) -> list[str]:
    """`held`, and each of the names that still resolves with it, found by bisection."""
    if resolves([*held, *names], day):
        return [*held, *names]
    if len(names) == 1:
        return held
    middle = len(names) // 2
    return extended(extended(held, names[:middle], day), names[middle:], day)


def main(ranking: Path, folder: Path) -> None:
    available = (name for name in ranking.read_text().split() if resolves([name], DATES[-1]))
    chosen = list(islice(available, COUNT))
    for day in DATES:
        waiting, number = [name for name in chosen if resolves([name], day)], 0
        print(
            f"{day}: no wheels then for {', '.join(name for name in chosen if name not in waiting) or 'none'}"
        )
        while waiting:
            names, number = extended([], waiting, day), number + 1
            case = folder / f"{day}-{number}"
            if not (names and lock(names, day, case)):
                sys.exit(f"uv no longer resolves what it just resolved for {day}")
            (case / "case.json").write_text(json.dumps({"file": "uv.lock", "python": PYTHON}))
            print(f"{case.name}: {len(names)} packages named", flush=True)
            waiting = [name for name in waiting if name not in names]


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))

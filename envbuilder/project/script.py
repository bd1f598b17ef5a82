"""Find the user's script in a command line."""

import os
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

# Programs that start a script, and the package of each. torchrun comes with torch.
_LAUNCHERS = ("accelerate", "deepspeed")


def script_in(words: Sequence[str]) -> str | None:
    """Return the script of `train.py ...`, `torchrun --nproc-per-node 2 train.py ...` or `python -m pkg.train ...`."""
    for before, word in pairwise(("", *words)):
        module = word.replace(".", os.sep)
        inside = [f"{module}.py", f"{module}/__main__.py", f"src/{module}.py"] if before == "-m" else []
        if before == "-m" or word.endswith(".py"):
            return next(filter(os.path.isfile, inside or [word]), None) or (
                script_in(words[words.index(word) + 1 :]) if inside else None
            )
    return None


def launchers_in(words: Sequence[str]) -> list[str]:
    """Return the packages that the command needs in order to start."""
    return [
        name for name in _LAUNCHERS if name == words[0] or (name == "deepspeed" and "--deepspeed" in words)
    ]


def is_covered(script: str, paths: Sequence[str]) -> bool:
    """Return whether a script is one of these files, or is inside one of these folders."""
    return any(Path(script).resolve().is_relative_to(Path(path).resolve()) for path in paths)

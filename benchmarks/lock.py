"""The commands of a project as whole processes. Exits 1 on a missed goal.

python -m benchmarks.lock [lock] [extras] [stacks] [check] [add] [run] [install]
"""

import json
import shutil
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

from uv import find_uv_bin

from benchmarks.processes import ENVBUILDER, OFFLINE, TARGET, Sample, compare, in_scratch, new_lock, run
from envbuilder.lock.lockfile import read_lock
from envbuilder.matrix.store import Matrix

UV = find_uv_bin()
PROFILE = ["torch", "bitsandbytes", "transformers", "peft", "accelerate", "datasets"]
EXTRAS = ["wandb", "scipy", "sentencepiece"]
COMPILE = [UV, "pip", "compile", "wanted.txt", "--generate-hashes", "--python", sys.executable,
           "--python-version", "3.12", "--python-platform", "x86_64-manylinux_2_28"]  # fmt: skip


def built_in() -> bool:
    Path("wanted.txt").write_text("\n".join(PROFILE))
    return compare("built-in lock", lambda: new_lock(**OFFLINE), lambda: run(COMPILE), 0.4, mb=60)


def extras() -> bool:
    Path("wanted.txt").write_text("\n".join(PROFILE + EXTRAS))
    flags = [f"--with={name}" for name in EXTRAS]
    return compare("lock with extra packages", lambda: new_lock(*flags), lambda: run(COMPILE), 2)


def stacks() -> bool:
    """uv is given the packages that our lock was asked for, and the torch that it chose."""
    results = []
    for name in ("grpo", "unsloth", "llamafactory", "diffusion", "axolotl", "ms-swift"):
        own = name in ("axolotl", "ms-swift")
        flags = ["--with" if own else "--profile", name, "--prebuilt", "none", "--glibc", "2.36"]
        new_lock(*flags)
        lock = read_lock(Path("gpu-env"))
        names = [
            *Matrix().profile(lock.request.profile).packages,
            *[name] * own,
            f"torch=={lock.stack.torch}",
        ]
        Path("wanted.txt").write_text("\n".join(names))
        bare = [*COMPILE[:-3], str(lock.stack.python), "--python-platform", "x86_64-manylinux_2_36"]
        results.append(compare(name, partial(new_lock, *flags), partial(run, bare), 3, runs=2))
    return all(results)


def add() -> bool:
    """Neither has an environment to update."""
    new_lock()
    project = '[project]\nname = "a"\nversion = "1"\nrequires-python = "==3.12.*"\ndependencies = []\n'
    Path("pyproject.toml").write_text(project)
    run([ENVBUILDER, "export"])

    def both(tool: str, **env: str) -> Sample:
        added = run([tool, "add", "--no-sync", "einops"], **env)
        run([tool, "remove", "--no-sync", "einops"], **env)
        return added

    return compare("add", lambda: both(ENVBUILDER), lambda: both(UV, PYENV_VERSION="3.12:system"), 2)


def run_current() -> bool:
    new_lock()

    def overhead() -> Sample:
        return run([ENVBUILDER, "run", "true"])[0] - run([ENVBUILDER, "--version"])[0], 0

    return compare(
        "run, beyond start-up",
        overhead,
        lambda: run([ENVBUILDER, "lock", *TARGET, "-o", f"{time.time()}"]),
        0.3,
    )


def check() -> bool:
    pins = json.loads(subprocess.check_output([ENVBUILDER, "lock", *TARGET, "--json"]))["pins"]
    pins |= {f"package-{at}": f"1.{at}.0" for at in range(300 - len(pins))}
    Path("freeze.txt").write_text("".join(f"{name}=={pin}\n" for name, pin in pins.items()))
    command = [ENVBUILDER, "check", "freeze.txt", "--offline", *TARGET]
    return compare("check on 300 pins", lambda: run(command, **OFFLINE), lambda: new_lock(**OFFLINE), 1.5)


def install() -> bool:
    """From a full cache uv only makes links, so our start-up shows. From an empty one the download does."""

    def ours(cache: str) -> Sample:
        _clear(cache)
        return run([ENVBUILDER, "install", "--venv", "venv"], UV_CACHE_DIR=cache)

    def bare(cache: str) -> Sample:
        _clear(cache)
        made = run([UV, "venv", "--python", "3.12", "venv"], PYENV_VERSION="3.12:system", UV_CACHE_DIR=cache)
        sync = [UV, "pip", "sync", "--python", "venv", "--require-hashes", "gpu-env/requirements.txt"]
        seconds, peak = run(sync, UV_CACHE_DIR=cache)
        return made[0] + seconds, peak

    new_lock()
    again = compare("install from a full cache", lambda: ours("full"), lambda: bare("full"), 1.1)
    first = compare("first install", lambda: ours("empty"), lambda: bare("empty"), 1.1, runs=3)
    return again and first


def _clear(cache: str) -> None:
    shutil.rmtree("venv", ignore_errors=True)
    if cache == "empty":
        shutil.rmtree(cache, ignore_errors=True)


if __name__ == "__main__":
    parts = {
        "lock": built_in,
        "extras": extras,
        "stacks": stacks,
        "check": check,
        "add": add,
        "run": run_current,
        "install": install,
    }
    with in_scratch():
        results = [parts[name]() for name in sys.argv[1:] or parts]
    sys.exit(not all(results))

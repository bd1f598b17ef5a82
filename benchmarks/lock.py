"""The commands of a project as whole processes. Exits 1 on a missed goal.

python -m benchmarks.lock [lock] [check] [run] [install]
"""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

from uv import find_uv_bin

from benchmarks.processes import ENVBUILDER, OFFLINE, TARGET, Sample, compare, in_scratch, new_lock, run

UV = find_uv_bin()
PROFILE = ["torch", "bitsandbytes", "transformers", "peft", "accelerate", "datasets"]
COMPILE = [UV, "pip", "compile", "wanted.txt", "--generate-hashes", "--python", sys.executable,
           "--python-version", "3.12", "--python-platform", "x86_64-manylinux_2_28"]  # fmt: skip


def built_in() -> bool:
    Path("wanted.txt").write_text("\n".join(PROFILE))
    return compare("built-in lock", lambda: new_lock(**OFFLINE), lambda: run(COMPILE), 0.4, mb=60)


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
        "check": check,
        "run": run_current,
        "install": install,
    }
    with in_scratch():
        results = [parts[name]() for name in sys.argv[1:] or parts]
    sys.exit(not all(results))

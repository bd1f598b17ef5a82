"""Finish a new virtual environment: give it a working `pip`, and check its imports and compiler."""

import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from envbuilder.core.finding import Finding
from envbuilder.core.jinja import MARK
from envbuilder.core.lock import Lock
from envbuilder.core.value import Progress
from envbuilder.install.stamp import site_packages
from envbuilder.lock.render.image import describe
from envbuilder.rules.compiler import compiler_finding
from envbuilder.smoke.payload import own_packages
from envbuilder.smoke.run import SmokeOptions, smoke_interpreter

_HEADER = "import sysconfig; print(sysconfig.get_path('include'))"


def write_pip_wrappers(python: Path) -> None:
    """Write `pip` scripts into the environment. Without them, `pip` would be the system's, and install elsewhere."""
    command = [sys.executable, "-m", "pip", "--disable-pip-version-check", "--python", str(python.absolute())]
    for name in ("pip", "pip3"):
        if os.name == "nt":
            script, text = (
                python.with_name(f"{name}.bat"),
                f"@rem {MARK}\n@{subprocess.list2cmdline(command)} %*\n",
            )
        else:
            script, text = python.with_name(name), f'#!/bin/sh\n# {MARK}\nexec {shlex.join(command)} "$@"\n'
        script.write_bytes(os.fsencode(text))
        script.chmod(0o755)


def write_import_paths(venv: Path, folders: Sequence[Path]) -> None:
    """Put folders of the user's repository on the environment's import path, after the installed packages."""
    for site in site_packages(venv):
        listing = site / "envbuilder-code.pth"
        listing.unlink(missing_ok=True)
        if folders:
            listing.write_bytes(b"".join(os.fsencode(folder.resolve()) + b"\n" for folder in folders))


def compiler_findings(lock: Lock, python: Path) -> Iterator[Finding]:
    if not describe(lock).needs_compiler or lock.target.os != "linux":
        return
    chosen = os.environ.get("CC")
    compiler = any(map(shutil.which, [chosen] if chosen else ["gcc", "clang"]))  # as Triton looks
    include = subprocess.run([python, "-I", "-c", _HEADER], capture_output=True, check=False).stdout
    if not (compiler and Path(os.fsdecode(include).strip(), "Python.h").exists()):
        # A warning, since a login node may lack what the compute nodes have.
        yield replace(
            compiler_finding(lock.stack.torch, compiler=compiler, chosen=chosen), severity="warning"
        )


def import_findings(lock: Lock, python: Path, progress: Progress) -> Iterator[Finding]:
    if not (lock.request.imports if lock.request.code else own_packages(lock)):
        return
    for check in smoke_interpreter(python, lock, SmokeOptions(only="imports"), progress).checks:
        if check.status != "passed":
            yield Finding(
                code="import-failed" if check.status == "failed" else "not-judged",
                severity="error" if check.status == "failed" else "note",
                message=f"{check.name}: {check.detail}",
                remedy=check.remedy
                or ("Run `envbuilder doctor` to find the cause." if check.status == "failed" else ""),
            )

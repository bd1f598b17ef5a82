"""Render the files of a lock's folder."""

import json
from pathlib import Path

from envbuilder.core.folder import is_ours
from envbuilder.core.jinja import fill
from envbuilder.core.lock import LOCK_NAME, Lock
from envbuilder.core.sources import Sources
from envbuilder.core.value import Progress, silent
from envbuilder.lock.lockfile import lock_file
from envbuilder.lock.render.apptainer import DEFINITION_NAME, definition
from envbuilder.lock.render.dockerfile import dockerfile
from envbuilder.lock.render.local_wheels import wheel_copies
from envbuilder.lock.render.preload import PRELOAD_WHEEL, preload_wheel
from envbuilder.lock.render.requirements import (
    BESIDE_CONDA,
    COMPILED,
    HASHED,
    UNHASHED,
    install_steps,
    requirement_files,
)

PYLOCK, CONDA_LOCK = "pylock.toml", "conda-explicit.txt"
# Files to delete when a new lock does not need them, since one that is left behind would look current.
OPTIONAL = (
    UNHASHED,
    COMPILED,
    BESIDE_CONDA,
    PRELOAD_WHEEL,
    PYLOCK,
    "Dockerfile",
    "compile-extensions.py",
    DEFINITION_NAME,
    CONDA_LOCK,
)
OUTPUTS = (*OPTIONAL, HASHED, "environment.yml", LOCK_NAME)


def render(lock: Lock) -> dict[str, bytes]:
    files = {LOCK_NAME: lock_file(lock), **{name: text.encode() for name, text in text_files(lock).items()}}
    return {**files, PRELOAD_WHEEL: preload_wheel(lock)} if lock.preload else files


def text_files(lock: Lock) -> dict[str, str]:
    image = {"Dockerfile": dockerfile(lock)} if lock.target.os == "linux" else {}
    if image and lock.compiled:
        from envbuilder.lock.render.compiling import compile_script

        image["compile-extensions.py"] = compile_script(lock)
    return {**requirement_files(lock), "environment.yml": _environment(lock), **image}


def site_files(
    lock: Lock,
    folder: Path,
    sources: Sources,
    conda: bool | None,
    progress: Progress = silent,
    *,
    anew: bool = False,
) -> dict[str, bytes]:
    """Render the files that also depend on a site's mirrors.

    `conda` says whether to write the conda lock; None means only if it exists already. With `anew`, conda's packages
    are solved again even if their inputs have not changed.
    """
    files = {DEFINITION_NAME: definition(lock, sources)} if lock.target.os == "linux" else {}
    files |= wheel_copies(lock, folder)
    path = folder / CONDA_LOCK
    if is_ours(path) if conda is None else conda:
        from envbuilder.lock.render.conda_lock import conda_heading, conda_lock

        if (
            not anew
            and is_ours(path)
            and (kept := path.read_bytes()).startswith(conda_heading(lock).encode())
        ):
            return files | {CONDA_LOCK: kept}
        progress("Solving conda's packages")
        files[CONDA_LOCK] = conda_lock(lock, sources.conda_channel or lock.conda_channel)
    return files


def pylock_file(
    lock: Lock, folder: Path, asked: bool | None, sources: Sources | None, progress: Progress = silent
) -> dict[str, bytes]:
    """Render pylock.toml if it is `asked` for or already exists. Without `sources`, new files get no URL."""
    if not (is_ours(folder / PYLOCK) if asked is None else asked):
        return {}
    from envbuilder.lock.render.pylock import known_urls, pylock_toml

    urls = {} if asked else known_urls(folder / PYLOCK)
    missing = [
        package
        for package in lock.packages
        if not (package.url or package.path or package.file in urls or package.name in lock.compiled)
    ]
    if missing and sources is not None:
        from envbuilder.lock.addresses import file_urls

        progress(f"Looking up the addresses of {len(missing)} files for {PYLOCK}")
        urls |= file_urls(missing, lock, sources)
    return {PYLOCK: pylock_toml(lock, urls)}


def _environment(lock: Lock) -> str:
    later = install_steps(lock)[1:]
    remarks = ["Create it with PIP_NO_DEPS=1 set. Then, in the new environment:", *later] if later else []
    if lock.conda:
        remarks.append(
            "On a machine with no GPU, set CONDA_OVERRIDE_CUDA to the target driver's CUDA version."
        )
    return fill(
        "environment.yml",
        quoted=json.dumps,  # Jinja's tojson would escape "<", as for HTML
        name=lock.stack.name,
        remarks=remarks,
        channel=lock.conda_channel or "conda-forge",
        python=lock.stack.python,
        specs=lock.conda,
        requirements=BESIDE_CONDA if lock.conda else HASHED,
    )

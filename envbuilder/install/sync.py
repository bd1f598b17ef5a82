"""Run uv to make a virtual environment and install a lock's packages into it."""

import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from envbuilder.core.errors import EnvbuilderError, Unavailable
from envbuilder.core.lock import Lock, Package
from envbuilder.core.value import Dotted, Progress
from envbuilder.lock.render.local_wheels import local_source
from envbuilder.lock.torch_index import package_url
from envbuilder.lock.uv import HalfInstalled, Uv


def create_venv(uv: Uv, venv: Path, python: str, version: Dotted, progress: Progress) -> None:
    """Create a virtual environment. `python` is a path, or a version that uv finds or downloads."""
    try:
        # pyenv's shims answer only for the versions that are selected. Our own Python is the last resort.
        path = os.pathsep.join([*os.get_exec_path(), str(Path(sys.executable).resolve().parent)])
        uv.run(
            "venv", "--no-project", "--allow-existing", "--python", python, venv,
            env={"PYENV_VERSION": f"{version}:system", "PATH": path}, progress=progress,
        )  # fmt: skip
    except EnvbuilderError as error:
        raise Unavailable(
            f"the lock needs Python {version}, which uv could neither find nor fetch: "
            f"{error.message.partition(': ')[2].splitlines()[0]}",
            f"Install it (`conda create -p ./py python={version}`, pyenv or `module load`) and name it with "
            "--python PATH; or set UV_PYTHON_INSTALL_MIRROR; or lock for another with `envbuilder lock --python`.",
            code="no-python",
        ) from None


def reachable(packages: Sequence[Package], lock: Lock, uv: Uv, folder: Path) -> list[Package]:
    """Rewrite each package's location for this site: a URL through its mirror, or an absolute path."""
    return [
        replace(package, path=str(local_source(package, folder)))
        if package.path
        else replace(package, url=package_url(package, lock, uv.sources))
        for package in packages
    ]


def sync(uv: Uv, venv: Path, lines: Sequence[str], progress: Progress) -> None:
    """Install hashed requirements into `venv`, from the cache alone if possible.

    Wheels in uv's folder are used too.
    """
    command: tuple[str | Path, ...] = (
        "pip", "install", "--no-deps", "-r", uv.file("requirements.txt", lines), "--python", venv,
        "--require-hashes", "--find-links", uv.folder,
    )  # fmt: skip
    try:
        # Each file's hash is known, so an index has nothing to add about those in uv's cache.
        uv.run(*command, "--offline", "--no-build")
    except HalfInstalled:
        raise
    except EnvbuilderError:
        uv.run(*command, progress=progress)


def add(
    uv: Uv,
    venv: Path,
    lines: Sequence[str],
    progress: Progress,
    *,
    against: str | None = None,
    env: Mapping[str, str] = {},
) -> None:
    """Install requirements without hashes. With `against`, they are compiled against that installed torch."""
    # uv caches a built wheel by its settings, and must not reuse one that was compiled for another torch.
    options = ("--no-build-isolation", "--config-settings", f"torch={against}") if against else ()
    listed = uv.file("requirements.txt", lines)
    uv.run(
        "pip", "install", "--no-deps", "-r", listed, "--python", venv, *options, progress=progress, env=env
    )


def remove(uv: Uv, venv: Path, names: Sequence[str]) -> None:
    uv.run("pip", "uninstall", "--python", venv, "--", *names)

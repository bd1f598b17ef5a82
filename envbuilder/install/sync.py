"""Have uv make a virtual environment hold exactly a lock's packages."""

import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from envbuilder.core.errors import EnvbuilderError, Unavailable
from envbuilder.core.lock import Lock, Package
from envbuilder.core.value import Dotted, Progress
from envbuilder.lock.torch_index import package_url
from envbuilder.lock.uv import HalfInstalled, Uv


def create_venv(uv: Uv, venv: Path, python: str, version: Dotted, progress: Progress) -> None:
    """`python` is a version, which uv finds or fetches, or a path."""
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
            f"Install it (`conda create -p py python={version}`, pyenv or `module load`) and name it with "
            "--python PATH; or set UV_PYTHON_INSTALL_MIRROR; or lock for another with `envbuilder lock --python`.",
            code="no-python",
        ) from None


def reachable(packages: Sequence[Package], lock: Lock, uv: Uv, folder: Path) -> list[Package]:
    """Each package as this site reaches it: through its mirror, or by a path that holds from any folder."""
    return [
        replace(package, path=str((folder / package.path).resolve()))
        if package.path
        else replace(package, url=package_url(package, lock, uv.sources))
        for package in packages
    ]


def sync(uv: Uv, venv: Path, lines: Sequence[str], progress: Progress) -> None:
    """Wheels in uv's folder are found too."""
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
    """With `against`, which names the installed torch and the GPUs, they are compiled against it."""
    # uv caches a built wheel by its settings, and must not reuse one that was compiled for another torch.
    options = ("--no-build-isolation", "--config-settings", f"torch={against}") if against else ()
    listed = uv.file("requirements.txt", lines)
    uv.run(
        "pip", "install", "--no-deps", "-r", listed, "--python", venv, *options, progress=progress, env=env
    )


def remove(uv: Uv, venv: Path, names: Sequence[str]) -> None:
    uv.run("pip", "uninstall", "--python", venv, "--", *names)

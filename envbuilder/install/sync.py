"""Run uv to make a virtual environment and install a lock's packages into it."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from envbuilder.core.errors import EnvbuilderError
from envbuilder.core.lock import Lock, Package
from envbuilder.core.value import Progress
from envbuilder.lock.render.local_wheels import local_source
from envbuilder.lock.torch_index import package_url
from envbuilder.lock.uv import HalfInstalled, Uv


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
        # Every file's hash is known, so files in uv's cache can be installed without asking an index.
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

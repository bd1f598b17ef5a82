"""Find the files of a lock's packages on this machine: the user's own, and downloads in the cache."""

import os
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from envbuilder.core.download import Download, fetch_all, file_sha256
from envbuilder.core.errors import BadInput, Refused
from envbuilder.core.lock import LOCK_NAME, Lock, Package
from envbuilder.core.network import open_session
from envbuilder.core.sources import Sources
from envbuilder.core.value import Progress
from envbuilder.lock.addresses import locate
from envbuilder.lock.render.dockerfile import local_name
from envbuilder.lock.render.local_wheels import local_source
from envbuilder.wheels.cache import cache_folder

MAX_BYTES = 2 * 2**30
# A folder that contains one of these is not source.
_NOT_SOURCE = ("pyvenv.cfg", "conda-meta", LOCK_NAME, "CACHEDIR.TAG")


def local_files(lock: Lock, folder: Path) -> dict[str, Path]:
    """Return the files of the lock's local packages, by their name in the build context. `folder` holds the lock."""
    files: dict[str, Path] = {}
    for package in lock.packages:
        if package.path:
            files |= _files_of(package, local_path(package, folder))
    return files


def local_path(package: Package, folder: Path) -> Path:
    """Return the path of a local package. Raises if it is missing, or if its file has changed since it was locked."""
    path = local_source(replace(package, path=str(package.path).partition("#subdirectory=")[0]), folder)
    if not path.exists():
        raise BadInput(
            f"{package.name} was locked from {path}, which is not there",
            "Run this where the lock was made, or lock again.",
        )
    if package.sha256 and path.is_file() and file_sha256(path) != package.sha256:
        raise Refused(
            f"{path} has changed since it was locked", "Run `envbuilder lock` again.", code="hash-mismatch"
        )
    return path


def package_files(
    packages: Sequence[Package], lock: Lock, folder: Path, sources: Sources, progress: Progress
) -> dict[Package, Path]:
    """Return each package's file, checked against the lock: from its path, or else downloaded into the cache."""
    files = {
        package: local_path(package, folder) if package.path else cached(package) for package in packages
    }
    with open_session(sources=sources) as session:
        downloads = [
            Download(
                path=path,
                locate=partial(locate, package, lock, sources, session),
                sha256=package.sha256,
                remedy="Check the index, or name a mirror with --index-url.",
            )
            for package, path in files.items()
            if not package.path
        ]
        fetch_all(downloads, session, progress)
    return files


def cached(package: Package) -> Path:
    """Return the place of a package's file in the cache."""
    return cache_folder() / str(package.sha256) / str(package.file)


def _files_of(package: Package, path: Path) -> dict[str, Path]:
    if path.is_file():
        return {local_name(package): path}
    sizes = {file: file.stat().st_size for file in _sources(path)}
    if sum(sizes.values()) > MAX_BYTES:
        raise BadInput(
            f"the files of {package.name} add up to more than {MAX_BYTES // 2**30} GiB; "
            f"the largest is {max(sizes, key=sizes.__getitem__)}",
            "Add data and checkpoints to .gitignore, or move them out of the package's folder.",
        )
    return {f"{local_name(package)}/{file.relative_to(path).as_posix()}": file for file in sizes}


def _sources(root: Path) -> Iterator[Path]:
    """Yield a folder's source files. Skip git-ignored and hidden files, environments, and links out of the folder."""
    ignored = _ignored(root)
    for place, folders, names in os.walk(root):
        kept = [Path(place, name) for name in (*folders, *names) if not name.startswith(".")]
        kept = [path for path in kept if path not in ignored and path.name != "__pycache__"]
        folders[:] = [
            path.name
            for path in kept
            if path.is_dir() and not any(os.path.lexists(path / mark) for mark in _NOT_SOURCE)
        ]
        yield from (path for path in kept if path.is_file() and path.resolve().is_relative_to(root))


def _ignored(root: Path) -> set[Path]:
    if not shutil.which("git"):
        return set()
    command = ["git", "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"]
    # Empty outside a repository.
    listed = subprocess.run(command, cwd=root, capture_output=True, check=False).stdout
    return {root / os.fsdecode(name) for name in listed.split(b"\0") if name}

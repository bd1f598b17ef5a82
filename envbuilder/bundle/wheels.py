"""Get every package of a lock into a bundle as a file with a hash."""

import shutil
from functools import partial
from pathlib import Path

from msgspec.structs import replace
from packaging.utils import parse_wheel_filename

from envbuilder.core.download import Download, Fetched, fetch_all, file_sha256
from envbuilder.core.errors import BadInput, Refused
from envbuilder.core.finding import Finding
from envbuilder.core.lock import Lock, Package
from envbuilder.core.network import open_session
from envbuilder.core.sources import Sources
from envbuilder.core.value import Progress
from envbuilder.image.built_wheels import is_intact
from envbuilder.image.bundle_manifest import SOURCES, WHEELS
from envbuilder.image.local import local_path
from envbuilder.image.source import PREBUILT, build_wheel
from envbuilder.lock.addresses import locate
from envbuilder.lock.render.local_wheels import kept_name
from envbuilder.lock.render.preload import PRELOAD_WHEEL, preload_package, preload_wheel


def require_portable(lock: Lock, folder: Path) -> None:
    """Refuse a lock that cannot be bundled, before anything is downloaded."""
    for package in lock.packages:
        if package.name in lock.compiled and not (package.hashed and package.version):
            raise Refused(
                f"{package.name} is compiled with nvcc, so it can be bundled only as a released source archive with a hash",
                PREBUILT,
                code="needs-wheel",
            )
        if package.path:
            local_path(package, folder)
        elif not (package.hashed and package.file) and not (package.url or "").startswith("git+"):
            raise BadInput(
                f"the lock has no file and sha256 for {package.name}", "Run `envbuilder lock` again."
            )


def gather(
    lock: Lock, folder: Path, out: Path, sources: Sources, progress: Progress
) -> tuple[list[Package], Fetched]:
    """Download or build every package into `out`. Return the bundled packages and their files' hashes."""
    wheels = out / WHEELS
    wheels.mkdir(exist_ok=True)
    with open_session(sources=sources) as session:
        downloads = {
            package.name: Download(
                path=out / (WHEELS if _is_wheel(package) else SOURCES) / str(package.file),
                locate=partial(locate, package, lock, sources, session),
                sha256=package.sha256,
                remedy="Check the index's address and password, or name a mirror with "
                + ("--torch-index-url." if package.from_torch_index else "--index-url."),
            )
            for package in lock.packages
            if package.hashed
        }
        fetched = fetch_all(list(downloads.values()), session, progress)
    hashes, packages = dict(fetched.sha256), []
    for package in lock.packages:
        path = local_path(package, folder) if package.path else None
        path = downloads[package.name].path if package.hashed else path
        kept = lock.built_wheel(package)
        kept = kept if kept and is_intact(kept, folder) else None
        if kept:
            shutil.copyfile(folder / kept_name(kept.file), wheels / kept.file)
            hashes[wheels / kept.file] = kept.sha256
        if package.name in lock.compiled:
            packages.append(replace(package, url=None))
            continue
        if kept:
            path = wheels / kept.file
        elif path is None or not _is_wheel(package):
            path = build_wheel(package, path, wheels, lock.stack.python, sources, progress)
        elif package.path:
            path = Path(shutil.copyfile(path, wheels / path.name))
        hashes[path] = hashes.get(path) or file_sha256(path)
        # Take the version from the file's name, which includes a torch build's local part, such as +cu118.
        version = str(parse_wheel_filename(path.name)[1])
        packages.append(
            Package(
                name=package.name, version=version, extras=package.extras, file=path.name, sha256=hashes[path]
            )
        )
    if lock.preload:
        (wheels / PRELOAD_WHEEL).write_bytes(preload_wheel(lock))
        packages.append(preload_package(lock))
        hashes[wheels / PRELOAD_WHEEL] = str(packages[-1].sha256)
    return packages, replace(fetched, sha256=hashes)


def notes(lock: Lock) -> list[Finding]:
    """Return a note for each way in which installing the bundle differs from installing the lock."""
    built = [
        package.name
        for package in lock.packages
        if not _is_wheel(package) and package.name not in lock.compiled
    ]
    editable = [package.name for package in lock.packages if package.editable]
    findings = []
    if built:
        message = f"{', '.join(built)}: built into a wheel here, and installed by that wheel's hash"
        findings.append(Finding(code="built-here", severity="note", message=message, packages=tuple(built)))
    if editable:
        findings.append(
            Finding(
                code="not-editable",
                severity="warning",
                message=f"{', '.join(editable)}: bundled as a copy of its current files, and not as editable",
                remedy="To edit it on the other machine, copy its folder too, and put that on PYTHONPATH.",
                packages=tuple(editable),
            )
        )
    if lock.compiled:
        cuda = lock.stack.cuda
        compiler = "g++-11" if cuda and cuda.major < 12 else "g++"
        findings.append(
            Finding(
                code="compiled-there",
                severity="warning",
                message=f"{', '.join(lock.compiled)}: bundled as source, so the other machine needs "
                f"{compiler} and the nvcc of CUDA {cuda}; an image needs {lock.toolkit_image}, and "
                f"{compiler} in its base",
                remedy=PREBUILT,
                packages=lock.compiled,
            )
        )
    if lock.conda:
        message = "a bundle holds no conda packages, so its torch and CUDA are the lock's wheels"
        findings.append(Finding(code="conda-left-out", severity="note", message=message))
    return findings


def _is_wheel(package: Package) -> bool:
    return (package.file or "").endswith(".whl")

"""Build each source release once, keep its wheel beside the lock, and record the wheel's hash in the lock."""

import shutil
from pathlib import Path

from msgspec.structs import replace

from envbuilder.core.download import file_sha256
from envbuilder.core.errors import Refused
from envbuilder.core.finding import Finding
from envbuilder.core.lock import LOCK_NAME, BuiltWheel, Lock, Package
from envbuilder.core.scratch import scratch_folder
from envbuilder.core.sources import Sources
from envbuilder.core.turns import taking_turns
from envbuilder.core.value import Progress
from envbuilder.image.bundle_manifest import is_bundle
from envbuilder.image.local import package_files
from envbuilder.image.pinning import update_lock
from envbuilder.image.source import build_wheel
from envbuilder.lock.building import require_wheels
from envbuilder.lock.lockfile import read_lock
from envbuilder.lock.render.local_wheels import LOCKED_WHEELS, kept_name
from envbuilder.lock.sources import with_request
from envbuilder.matrix.store import Matrix


def needing_an_engine(lock: Lock) -> list[str]:
    """Name the packages that only Docker or Podman can build: folders of source, and those that nvcc compiles.

    A package that runs nvcc only at run time is not included, since its wheel can be built without nvcc.
    """
    if not any(package.needs_build for package in lock.packages):
        return []
    on_first_use = {row.package for row in Matrix().needs if row.nvcc_at_run_time}
    return [
        package.name
        for package in lock.packages
        if package.needs_build
        if package.source_id is None or (package.name in lock.compiled and package.name not in on_first_use)
    ]


def keep_wheels(lock: Lock, folder: Path, sources: Sources, progress: Progress) -> tuple[Lock, list[Finding]]:
    """Build a wheel for each source release and git commit in the lock, and store it in `folder`, beside the lock.

    A wheel that is already there is reused. Return the updated lock, and a note if any wheel is new.
    """
    excluded = needing_an_engine(lock)
    packages = [package for package in lock.packages if package.needs_build and package.name not in excluded]
    if not packages or is_bundle(folder):
        return lock, []
    sources = with_request(sources, lock.request)
    with taking_turns(folder, progress):
        if (folder / LOCK_NAME).is_file():  # another build may have recorded them while this one waited
            lock = replace(lock, built_wheels=read_lock(folder).built_wheels)
        wheels = tuple(_kept_wheel(package, lock, folder, sources, progress) for package in packages)
        if not (new := [wheel.file for wheel in wheels if wheel not in lock.built_wheels]):
            return lock, []
        update_lock(lock, changed := replace(lock, built_wheels=wheels), folder)
    note = Finding(
        code="wheel-kept",
        severity="note",
        message=f"built {', '.join(new)} from source into {folder / LOCKED_WHEELS}, and put the hash in the lock",
        remedy="Commit that folder with the lock, so that later builds of the image reuse these wheels.",
    )
    return changed, [note]


def _kept_wheel(
    package: Package, lock: Lock, folder: Path, sources: Sources, progress: Progress
) -> BuiltWheel:
    recorded = lock.built_wheel(package)
    if recorded and is_intact(recorded, folder):
        return recorded
    require_wheels([package], sources)
    with scratch_folder(folder) as scratch:
        archive = package_files([package], lock, folder, sources, progress)[package] if package.file else None
        built = build_wheel(package, archive, scratch, lock.stack.python, sources, progress)
        wheel = BuiltWheel(source=str(package.source_id), file=built.name, sha256=file_sha256(built))
        if recorded and recorded != wheel:
            raise Refused(
                f"{folder / kept_name(recorded.file)} is missing or has changed, "
                f"and building {package.name} again gives a different file",
                f"Restore it from version control, or accept a new build with `envbuilder lock -P {package.name}`.",
                code="hash-mismatch",
            )
        (folder / LOCKED_WHEELS).mkdir(exist_ok=True)
        shutil.move(built, folder / kept_name(wheel.file))
    return wheel


def is_intact(wheel: BuiltWheel, folder: Path) -> bool:
    path = folder / kept_name(wheel.file)
    return path.is_file() and file_sha256(path) == wheel.sha256


def as_wheels(lock: Lock) -> list[Package]:
    """Return the lock's packages, with each source replaced by the wheel that was built from it."""
    if unbuilt := [one.name for one in lock.packages if one.needs_build and not lock.built_wheel(one)]:
        raise Refused(
            f"{', '.join(unbuilt)} must be built from source, and this bundle has no wheel built from that source",
            "Make the bundle again with --base, or build with --engine docker or podman.",
            code="needs-wheel",
        )
    return [
        replace(package, file=wheel.file, sha256=wheel.sha256, url=None, path=kept_name(wheel.file))
        if (wheel := lock.built_wheel(package))
        else package
        for package in lock.packages
    ]

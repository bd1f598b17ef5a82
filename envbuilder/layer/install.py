"""Install a layer's wheels into a folder that the module's scripts mount into the image.

FOLDER/site-packages/   the packages
FOLDER/bin/             their programs, which start the image's Python
FOLDER/startup/         on PYTHONPATH; its sitecustomize.py adds site-packages after the image's own
FOLDER/envbuilder.yaml  the request that it was made for, written last
"""

import shutil
import zipfile
from collections.abc import Sequence
from pathlib import Path

from installer import install
from installer.destinations import SchemeDictionaryDestination
from installer.exceptions import InstallerError
from installer.sources import WheelFile

from envbuilder.core.errors import Refused
from envbuilder.core.lock import Lock, Package
from envbuilder.core.scratch import scratch_folder
from envbuilder.core.sources import Sources
from envbuilder.core.value import Progress
from envbuilder.image.local import local_path, package_files
from envbuilder.image.source import build_wheel
from envbuilder.layer.place import REQUEST_NAME
from envbuilder.lock.render.image import VENV

_INSTALLED = "installed.txt"
_STARTUP = """\
import os, site

site.addsitedir(os.path.join(os.path.dirname(os.path.dirname(__file__)), "site-packages"))
"""


def install_layer(
    packages: Sequence[Package], lock: Lock, layer: Path, place: Path, sources: Sources, progress: Progress
) -> None:
    """Make the folder `place` contain exactly `packages`.

    If packages are only added, the installed files stay in place, so running jobs are not disturbed. Any other change
    installs everything again.
    """
    wanted = {f"{package.name} {package.source_id}": package for package in packages}
    listing = place / _INSTALLED
    present = set(listing.read_text(encoding="utf-8").splitlines()) if listing.is_file() else set()
    # A folder of source has no hash, and may have changed.
    if not present <= wanted.keys() or not all(package.source_id for package in packages):
        present = set()
    missing = [package for line, package in wanted.items() if line not in present]
    with scratch_folder() as scratch:
        # Everything is fetched and built first, so that a failure leaves the layer as it was.
        files = package_files(
            [package for package in missing if package.file], lock, layer, sources, progress
        )
        wheels = []
        for package in missing:
            if package.needs_build:
                source = local_path(package, layer) if package.path else files.get(package)
                wheels.append(build_wheel(package, source, scratch, lock.stack.python, sources, progress))
            else:
                wheels.append(files[package])
        if not present and place.exists():
            shutil.rmtree(place)
        for name in (REQUEST_NAME, _INSTALLED):
            (place / name).unlink(missing_ok=True)
        (place / "startup").mkdir(parents=True, exist_ok=True)
        (place / "startup" / "sitecustomize.py").write_text(_STARTUP, encoding="utf-8")
        (place / ".gitignore").write_text("*\n", encoding="utf-8")
        for wheel in wheels:
            progress(f"Installing {wheel.name}")
            _unpack(wheel, place)
    listing.write_text("".join(f"{line}\n" for line in wanted), encoding="utf-8")


def _unpack(wheel: Path, place: Path) -> None:
    folders = {
        "purelib": "site-packages",
        "platlib": "site-packages",
        "scripts": "bin",
        "headers": "include",
        "data": "",
    }
    destination = SchemeDictionaryDestination(
        {scheme: str(place / folder) for scheme, folder in folders.items()},
        interpreter=f"{VENV}/bin/python",
        script_kind="posix",
        overwrite_existing=True,
    )
    try:
        with WheelFile.open(wheel) as source:
            install(source, destination, {"INSTALLER": b"envbuilder\n"})
    except (InstallerError, zipfile.BadZipFile, ValueError, KeyError) as error:
        raise Refused(
            f"{wheel.name} cannot be installed: {error}", "Add another release of it.", code="bad-wheel"
        ) from None

"""Refuse an assembly that cannot fit on this machine's disks, before anything large is downloaded."""

import shutil
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import requests
from rich.filesize import decimal

from envbuilder.core.errors import EnvbuilderError, Unavailable
from envbuilder.core.lock import Lock, Package
from envbuilder.core.network import open_session
from envbuilder.core.sources import Sources
from envbuilder.lock.addresses import locate
from envbuilder.wheels.cache import recall

# An image unpacks to about twice its wheels and base layers. A .sif file is about as large as those.
UNPACKED = 2


class SpaceNeeded(NamedTuple):
    folder: Path
    size: int
    purpose: str
    remedy: str


def wheel_sizes(lock: Lock, folder: Path, sources: Sources, carried: Path | None) -> tuple[int, int]:
    """Return the total size of the lock's files, and the size of those not downloaded before. An unknown size is 0.

    `carried` is a bundle's folder of wheels, to measure in place of asking the index.
    """
    known = {package: recall(package.sha256, "size", int) for package in lock.packages}
    with open_session(sources=sources) as session, ThreadPoolExecutor(8) as pool:

        def size(package: Package) -> int:
            with suppress(
                EnvbuilderError, requests.RequestException, OSError, ValueError
            ):  # the download will report the error
                if carried or package.path:
                    return (
                        (carried / str(package.file) if carried else folder / str(package.path))
                        .stat()
                        .st_size
                    )
                answer = session.head(
                    locate(package, lock, sources, session), allow_redirects=True, timeout=30
                )
                return int(answer.headers.get("Content-Length", 0)) if answer.ok else 0
            return 0

        new = sum(
            pool.map(size, [package for package in lock.packages if package.file and not known[package]])
        )
    return new + sum(filter(None, known.values())), new


def require_room(needs: Sequence[SpaceNeeded]) -> None:
    """Raise unless each file system has enough free space for the `needs` on it. Disk quotas are not detected."""
    devices: dict[int, list[SpaceNeeded]] = {}
    for need in needs:
        devices.setdefault(need.folder.stat().st_dev, []).append(need)
    for sharing in devices.values():
        total, free = sum(need.size for need in sharing), shutil.disk_usage(sharing[0].folder).free
        if total > free:
            parts = "; ".join(
                f"{decimal(need.size)} in {need.folder} {need.purpose}" for need in sharing if need.size
            )
            raise Unavailable(
                f"this command needs about {decimal(total)} on a disk that has {decimal(free)} free: {parts}",
                f"Free some room, or {', or '.join(need.remedy for need in sharing if need.size)}.",
                code="no-space",
            )

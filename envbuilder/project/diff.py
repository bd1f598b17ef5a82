"""Compare two locks or two plans: the versions that changed, and the effect on GPUs, drivers and downloads."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import requests
from msgspec.structs import replace

from envbuilder.core.errors import BadInput, EnvbuilderError
from envbuilder.core.files import to_plain
from envbuilder.core.lock import LOCK_NAME, Lock, Package
from envbuilder.core.network import open_session
from envbuilder.core.sources import Sources
from envbuilder.core.value import Value
from envbuilder.fleet.changes import successions
from envbuilder.fleet.planfile import PlannedImage, holds_plan, plan_path, read_plan
from envbuilder.lock.addresses import locate
from envbuilder.lock.changes import VersionChange, moves
from envbuilder.lock.lockfile import read_lock
from envbuilder.lock.sources import complete

_TIMEOUT_S = 10


class Difference(Value, frozen=True, kw_only=True):
    """The differences between two versions of one lock or image. Each pair holds the value before and after."""

    stack: tuple[str | None, str | None]
    python: tuple[str | None, str | None] = (None, None)
    min_driver: tuple[str | None, str | None] = (None, None)
    moved: Sequence[VersionChange] = ()
    gained: Sequence[str] | None = None  # GPU architectures; None if a lock is not available
    lost: Sequence[str] | None = None
    download: int | None = None  # bytes; None if a file's size could not be found
    target: str | None = None
    nodes: Sequence[str] = ()

    def as_json(self) -> dict[str, object]:
        pairs = {"stack": self.stack, "python": self.python, "min_driver": self.min_driver}
        return {
            **{key: {"before": before, "after": after} for key, (before, after) in pairs.items()},
            "moved": [move.as_json() for move in self.moved],
            "gpus_gained": self.gained,
            "gpus_lost": self.lost,
            "download_bytes": self.download,
            **({"target": self.target} if self.target else {}),
            **({"nodes": self.nodes} if self.nodes else {}),
        }


def compare(old: Path, new: Path, sources: Sources | None) -> list[Difference]:
    """Compare two locks or two fleet plans. Without `sources`, the index is not asked for download sizes."""
    if holds_plan(old) != holds_plan(new):
        plan, other = (old, new) if holds_plan(old) else (new, old)
        raise BadInput(f"{plan} is a fleet plan, and {other} is not", "Give two locks, or two plans.")
    if holds_plan(old):
        return list(_of_plans(old, new, sources))
    before, after = _locks(old), _locks(new)
    if ("" in before) != ("" in after):
        raise BadInput(
            "one argument has a lock for each of several targets, and the other is one lock",
            "Name one target's folder, such as gpu-env/NAME.",
        )
    return [
        _of_locks(before.get(name), after.get(name), sources, name or None)
        for name in dict.fromkeys([*after, *before])
    ]


def _locks(place: Path) -> dict[str, Lock]:
    """Read the locks at `place`, keyed by target, or by "" if there is just one lock."""
    inner = [] if (place / LOCK_NAME).exists() else sorted(place.glob(f"[!.]*/{LOCK_NAME}"))
    return {path.parent.name: read_lock(path) for path in inner} or {"": read_lock(place)}


def _of_locks(
    old: Lock | None, new: Lock | None, sources: Sources | None, target: str | None = None
) -> Difference:
    def both(key: str) -> tuple[str | None, str | None]:
        before, after = (to_plain(getattr(lock.stack, key)) if lock else None for lock in (old, new))
        return before, after

    before, after = (lock.stack.architectures if lock else () for lock in (old, new))
    return Difference(
        stack=both("name"),
        python=both("python"),
        min_driver=both("min_driver"),
        moved=moves(old, new) if old and new else (),
        gained=[name for name in after if name not in before],
        lost=[name for name in before if name not in after],
        download=_download(old, new, sources) if new else 0,
        target=target,
    )


def _of_plans(old: Path, new: Path, sources: Sources | None) -> Iterator[Difference]:
    for step in successions(read_plan(old), read_plan(new)):
        before, after = step.before, step.after
        first, last = _lock_of(before, old), _lock_of(after, new)
        whole = bool(first) == bool(before) and bool(last) == bool(after)
        known = _of_locks(first, last, sources) if whole else Difference(stack=(None, None))
        yield replace(
            known,
            stack=(before.name if before else None, after.name if after else None),
            python=(before.python if before else None, after.python if after else None),
            min_driver=(before.min_driver if before else None, after.min_driver if after else None),
            moved=step.moved,
            nodes=step.nodes,
        )


def _lock_of(image: PlannedImage | None, place: Path) -> Lock | None:
    """Return a planned image's lock, or None if it is missing or belongs to a later plan in the same folder."""
    with suppress(BadInput):
        if image and (lock := read_lock(plan_path(place).parent / image.name)).pins == image.pins:
            return lock
    return None


def _download(old: Lock | None, new: Lock, sources: Sources | None) -> int | None:
    held = {package.sha256 for package in old.packages} if old else set()
    needed = [package for package in new.packages if package.hashed and package.sha256 not in held]
    if not needed or sources is None:
        return None if needed else 0
    site = replace(complete(sources), trusted=False)

    def size(package: Package) -> int:
        answer = session.head(locate(package, new, site, session), allow_redirects=True, timeout=_TIMEOUT_S)
        answer.raise_for_status()
        return int(answer.headers["Content-Length"])

    untold = (EnvbuilderError, requests.RequestException, KeyError, ValueError)
    with suppress(*untold), open_session(sources=site) as session, ThreadPoolExecutor(8) as pool:
        return sum(pool.map(size, needed))
    return None

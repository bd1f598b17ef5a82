"""Update matrices/derived/ from a package index, reading only the wheels that are not recorded yet."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import requests
from packaging.specifiers import SpecifierSet
from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import Version

from envbuilder.core.errors import Refused
from envbuilder.core.hardware import Machine, Os
from envbuilder.core.network import default_index, list_files, open_session
from envbuilder.core.sources import Sources
from envbuilder.core.value import Progress, Value
from envbuilder.core.wheels import BnbWheel, Index, Release, TorchBuild
from envbuilder.curate import wheel_rows as reader
from envbuilder.curate.wheel_rows import PublishedWheel
from envbuilder.matrix.derived import read_rows, write_rows
from envbuilder.matrix.rows import TrackedPackage

_WORKERS = 4
_PLATFORMS: dict[str, tuple[Os, Machine]] = {
    "x86_64": ("linux", "x86_64"),
    "aarch64": ("linux", "aarch64"),
    "win_amd64": ("windows", "x86_64"),
    "any": ("linux", "x86_64"),
}

V = TypeVar("V", bound=Value)


@dataclass(frozen=True)
class Derivation:
    folder: Path
    tracked: Sequence[TrackedPackage]
    progress: Progress
    sources: Sources
    # One index for each torch variant. If any is given, only torch is read.
    torch_indexes: Sequence[str] = ()
    only: Sequence[str] = ()

    def run(self) -> dict[str, int]:
        """Update the files, and return how many rows each one gained."""
        session = open_session(*self.torch_indexes, sources=self.sources)
        added: dict[str, int] = defaultdict(int)
        for package in self.tracked:
            if self.only and package.id not in self.only:
                continue
            if package.id == "torch":
                for url in self.torch_indexes:
                    added["torch.json"] += self._torch(session, _wheels(session, url, package), "torch")
            if self.torch_indexes:
                continue
            found = _wheels(session, self.sources.index_url or default_index(), package)
            added[f"releases/{package.id}.json"] = self._releases(session, package, found)
            if package.id == "torch":
                added["torch.json"] += self._torch(session, found, "default")
            if package.id == "bitsandbytes":
                added["bitsandbytes.json"] = self._bitsandbytes(session, found)
        return dict(added)

    def _torch(self, session: requests.Session, found: Sequence[PublishedWheel], index: Index) -> int:
        builds: dict[Hashable, list[PublishedWheel]] = defaultdict(list)
        for wheel in found:
            # On the torch index, a build has a local version. Skip repackaged ones, such as "+cu121.with.pypi.cudnn".
            local = wheel.version.local or ""
            if index == "default" or (local and "pypi" not in local and "cxx11" not in local):
                builds[index, str(wheel.version), wheel.os, wheel.machine].append(wheel)

        def key(row: TorchBuild) -> Hashable:
            version = row.version if row.index == "default" else f"{row.version}+{row.variant}"
            return row.index, version, row.os, row.machine

        jobs = {name: partial(reader.read_torch, session, group, index) for name, group in builds.items()}
        variants = {wheel.version.local for wheel in found}
        return self._update(
            "torch.json", TorchBuild, key, jobs,
            expected=lambda row: row.index == index and (index == "default" or row.variant in variants),
        )  # fmt: skip

    def _bitsandbytes(self, session: requests.Session, found: Sequence[PublishedWheel]) -> int:
        jobs = {wheel.file: partial(reader.read_bitsandbytes, session, wheel) for wheel in found}
        return self._update("bitsandbytes.json", BnbWheel, lambda row: row.source, jobs)

    def _releases(
        self, session: requests.Session, package: TrackedPackage, found: Sequence[PublishedWheel]
    ) -> int:
        names = {row.id for row in self.tracked}

        def read(wheels: Sequence[PublishedWheel]) -> Release:
            requires = reader.read_requirements(session, wheels[-1], names) if package.declares else {}
            return reader.as_release(wheels, requires)

        releases: dict[str, list[PublishedWheel]] = defaultdict(list)
        for wheel in found:
            if (wheel.os, wheel.machine) == ("linux", "x86_64"):
                releases[str(wheel.version)].append(wheel)
        jobs = {number: partial(read, wheels) for number, wheels in releases.items()}
        return self._update(f"releases/{package.id}.json", Release, lambda row: row.version, jobs)

    def _update(
        self,
        name: str,
        kind: type[V],
        key: Callable[[V], Hashable],
        jobs: Mapping[Any, Callable[[], V]],
        expected: Callable[[V], bool] = lambda row: True,
    ) -> int:
        path = self.folder / name
        rows = {key(row): row for row in read_rows(path, kind)} if path.exists() else {}
        before = sum(map(expected, rows.values()))
        if not jobs or len(jobs) < before / 2:
            raise Refused(
                f"the index lists {len(jobs)} wheels for {name}, which already has {before} rows: that is too few to trust",
                "Check the address of the index: it must be a complete mirror. The existing rows were not changed.",
            )
        missing = [job for job_key, job in jobs.items() if job_key not in rows]
        pool = ThreadPoolExecutor(_WORKERS)
        try:
            for count, done in enumerate(as_completed([pool.submit(job) for job in missing]), 1):
                row = done.result()
                rows[key(row)] = row
                if count % 10 == 0 or count == len(missing):
                    self.progress(f"{name}: read {count} of {len(missing)}")
        finally:
            # Write the rows that were read even after a failure, so that the next run continues from there.
            pool.shutdown(cancel_futures=True)
            if missing and rows:
                write_rows(path, sorted(rows.values(), key=_order), "envbuilder matrix derive")
        return len(missing)


def _order(row: Any) -> tuple[Version, str]:
    return Version(row.version), " ".join(
        getattr(row, key, "") for key in ("index", "variant", "os", "machine")
    )


def _wheels(session: requests.Session, index: str, package: TrackedPackage) -> list[PublishedWheel]:
    tracked = SpecifierSet(f">={package.since}")
    found = []
    for file in list_files(session, index, package.id):
        try:
            _, version, _, tags = parse_wheel_filename(file.filename)
        except InvalidWheelFilename:
            continue
        platform = ".".join(sorted({tag.platform for tag in tags}))
        system = next((value for ending, value in _PLATFORMS.items() if platform.endswith(ending)), None)
        foreign = platform.startswith(("macosx", "musllinux"))
        if system and not foreign and not file.is_yanked and not version.is_prerelease and version in tracked:
            found.append(
                PublishedWheel(
                    file=file.filename,
                    url=file.url,
                    version=version,
                    tags=tags,
                    platform=platform,
                    os=system[0],
                    machine=system[1],
                    released=file.upload_time.date().isoformat() if file.upload_time else None,
                    requires_python=file.requires_python or "",
                )
            )
    return sorted(
        found, key=lambda wheel: (wheel.version, max(len(tag.interpreter) for tag in wheel.tags), wheel.file)
    )

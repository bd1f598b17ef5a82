"""The matrix: every fact that the rules read, each table loaded on first use."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from envbuilder.core.errors import BadInput
from envbuilder.core.hardware import Machine, Os
from envbuilder.core.lock import Evidence, Package
from envbuilder.core.value import Dotted
from envbuilder.core.versions import allows, version
from envbuilder.core.wheels import BnbWheel, Release, TorchBuild, variant_cuda
from envbuilder.matrix import rows
from envbuilder.matrix.derived import read_rows
from envbuilder.matrix.evidence import RUNS_FILE, RecordedRun, ShippedLock, digest, evidence_of
from envbuilder.matrix.tables import Tables

T = TypeVar("T")


class Matrix(Tables):
    def __init__(self, overlays: Sequence[Path] = ()) -> None:
        super().__init__(overlays)
        self._releases: dict[str, dict[str, Release]] = {}
        self._builds: dict[tuple[Os, Machine], list[TorchBuild]] = {}
        self._shipped: dict[str, ShippedLock | None] = {}

    @cached_property
    def tracked(self) -> dict[str, rows.TrackedPackage]:
        return {row.id: row for row in self.table("packages", rows.TrackedPackage)}

    @cached_property
    def cuda_versions(self) -> dict[Dotted, rows.CudaVersion]:
        return dict(sorted((Dotted(row.id), row) for row in self.table("drivers", rows.CudaVersion)))

    @cached_property
    def architectures(self) -> dict[Dotted, rows.GpuArchitecture]:
        return {
            capability: row
            for row in self.table("architectures", rows.GpuArchitecture)
            for capability in row.capabilities
        }

    @cached_property
    def images(self) -> dict[str, rows.ImageRow]:
        return {row.id: row for row in self.table("images", rows.ImageRow)}

    @cached_property
    def stacks(self) -> list[rows.CuratedStack]:
        """The built-in stacks, newest first."""
        return sorted(
            self.table("stacks", rows.CuratedStack),
            key=lambda row: (version(row.torch), version(row.pins.get("transformers", "0"))),
            reverse=True,
        )

    @cached_property
    def pairs(self) -> tuple[rows.Pair, ...]:
        return self.table("pairs", rows.Pair) + self.table("tool-pairs", rows.Pair)

    @property
    def needs(self) -> tuple[rows.Need, ...]:
        return self.table("needs", rows.Need)

    @property
    def gpu_faults(self) -> tuple[rows.GpuFault, ...]:
        return self.table("gpu-faults", rows.GpuFault)

    @property
    def additions(self) -> tuple[rows.Addition, ...]:
        return self.table("additions", rows.Addition)

    @property
    def triton_assemblers(self) -> tuple[rows.TritonAssembler, ...]:
        return self.table("triton", rows.TritonAssembler)

    @cached_property
    def triton_probes(self) -> dict[tuple[int, ...], dict[Dotted, rows.TritonProbe]]:
        """The results of Triton's test kernels, by release and then by compute capability in ascending order."""
        found: dict[tuple[int, ...], dict[Dotted, rows.TritonProbe]] = {}
        for row in sorted(
            self._derived("triton.json", rows.TritonProbe), key=lambda row: row.capability.parts
        ):
            found.setdefault(version(row.version).release, {})[row.capability] = row
        return found

    def profile(self, name: str) -> rows.Profile:
        profiles = self.table("profiles", rows.Profile)
        for profile in profiles:
            if profile.id == name.lower():
                return profile
        raise BadInput(f"there is no profile {name!r}", f"Choose one of: {rows.ids(profiles)}.")

    def stack(self, name: str) -> rows.CuratedStack:
        for stack in self.stacks:
            if stack.id == name:
                return stack
        raise BadInput(f"there is no stack {name!r}", f"Choose one of: {rows.ids(self.stacks)}.")

    def cuda_version(self, cuda: Dotted) -> rows.CudaVersion | None:
        """Return the row of a CUDA version, or of the nearest older minor version, which has the same minimum driver."""
        known = self.cuda_versions
        if cuda in known:
            return known[cuda]
        older = [row for number, row in known.items() if number.major == cuda.major and number <= cuda]
        return older[-1] if older else None

    def branch(self, driver: Dotted) -> int:
        """Return a driver's release branch. On Windows the number can be above the branch: 528.33 belongs to 525."""
        branches = [row.branch for row in self.cuda_versions.values() if row.branch <= driver.major]
        return max(branches, default=driver.major)

    def releases(self, package: str) -> dict[str, Release]:
        """Return a package's releases by version, newest first. An untracked package has none."""
        if package not in self._releases:
            found = self._derived(f"releases/{package}.json", Release) if package in self.tracked else []
            found.sort(key=lambda release: version(release.version), reverse=True)
            self._releases[package] = {release.version: release for release in found}
        return self._releases[package]

    def newest(self, package: str) -> str:
        return next(iter(self.releases(package)))

    def release(self, package: str, number: str) -> Release | None:
        """Find one release of a package. `number` may have a local part, or lack trailing zeros."""
        releases, public = self.releases(package), version(version(number).public)
        return releases.get(number) or next(
            (row for key, row in releases.items() if version(key) == public), None
        )

    def builds(self, os: Os, machine: Machine) -> list[TorchBuild]:
        """List every torch build for a platform.

        If a build has both facts that were read from its wheel and a hand-written row, the wheel's facts are used.
        """
        if (os, machine) not in self._builds:
            known = [*self._index_builds(os, machine), *self._read_builds]
            self._builds[os, machine] = list(
                {
                    (build.version, build.variant, build.index): build
                    for build in known
                    if (build.os, build.machine) == (os, machine)
                }.values()
            )
        return self._builds[os, machine]

    def find_build(
        self, torch: str, os: Os, machine: Machine, variant: str | None = None, *, default: bool = False
    ) -> TorchBuild | None:
        """Find a build of one torch version.

        With `default`, or with no `variant`, only the default index is searched.
        """
        default = default or not variant

        def among(builds: Sequence[TorchBuild]) -> TorchBuild | None:
            matches = [
                build
                for build in builds
                if version(build.version) == version(torch)
                and (build.os, build.machine) == (os, machine)
                and (build.variant == variant or not variant)
                and (build.index == "default" or not default)
            ]
            return min(matches, key=lambda build: build.index != "default", default=None)

        return among(self._read_builds) or (None if default else among(self.builds(os, machine)))

    def bnb_wheel(self, number: str, os: Os, machine: Machine) -> BnbWheel | None:
        """Return the bitsandbytes wheel that an installer would take.

        A wheel that is tagged `any` may contain code for another platform.
        """
        wheels = self._bnb_wheels.get(str(version(version(number).public)), [])
        fitting = [
            wheel for wheel in wheels if (wheel.os, wheel.machine) == (os, machine) or wheel.platform == "any"
        ]
        return min(fitting, key=lambda wheel: wheel.platform == "any", default=None)

    def shipped(self, stack: rows.CuratedStack) -> ShippedLock | None:
        """Return a stack's shipped lock, or None if it has none, was never run, or no longer matches the
        stack's pins.
        """
        if stack.id not in self._shipped:
            self._shipped[stack.id] = self._read_shipped(stack)
        return self._shipped[stack.id]

    def evidence(self, packages: Sequence[Package], python: Dotted) -> Evidence:
        """Return how exactly these files were tested with this Python: on a GPU, on a CPU, or not at all."""
        key = (python, digest(packages))
        return evidence_of(run for run in self._runs if (run.python, run.lock_sha256) == key)

    def _read_shipped(self, stack: rows.CuratedStack) -> ShippedLock | None:
        paths = self.paths("locks", f"{stack.id}.json")
        if not paths:
            return None
        packages = read_rows(paths[-1], Package)
        key = (stack.id, stack.python, digest(packages))
        runs = tuple(run for run in self._runs if (run.stack, run.python, run.lock_sha256) == key)
        lock = ShippedLock(packages=packages, runs=runs)
        pins = lock.pins
        stated = {"torch": stack.torch, **stack.pins}
        current = all(name in pins and allows(f"=={pin}", pins[name]) for name, pin in stated.items())
        return lock if current and runs else None

    @cached_property
    def _runs(self) -> list[RecordedRun]:
        return [run for path in self.paths("locks", RUNS_FILE) for run in read_rows(path, RecordedRun)]

    @cached_property
    def _read_builds(self) -> list[TorchBuild]:
        found = self._derived("torch.json", TorchBuild)
        # Each release has a wheel for Apple silicon too, which has no GPU code to read. uv checks that it exists.
        found += [
            replace(
                build,
                os="macos",
                machine="aarch64",
                variant="cpu",
                cuda=None,
                archs=(),
                glibc=None,
                platform=None,
            )
            for build in found
            if (build.os, build.machine, build.index) == ("linux", "x86_64", "default")
            and allows(">=2", build.version)
        ]
        return list(
            {
                (build.version, build.variant, build.index, build.os, build.machine): build for build in found
            }.values()
        )

    @cached_property
    def _bnb_wheels(self) -> dict[str, list[BnbWheel]]:
        wheels: dict[str, list[BnbWheel]] = {}
        for wheel in reversed(self._derived("bitsandbytes.json", BnbWheel)):
            wheels.setdefault(wheel.version, []).append(wheel)
        return wheels

    def _index_builds(self, os: Os, machine: Machine) -> list[TorchBuild]:
        defaults = [
            build
            for build in self._read_builds
            if (build.index, build.os, build.machine) == ("default", os, machine)
        ]
        return [
            TorchBuild(
                version=default.version,
                variant=row.variant,
                index="torch",
                os=os,
                machine=machine,
                cuda=variant_cuda(row.variant),
                archs=tuple(row.archs.split()),
                glibc=row.glibc,
                pythons=default.pythons,
                released=default.released,
                source=row.source,
                caveat=row.caveat,
            )
            for row in self.table("torch-index", rows.IndexBuilds)
            if (row.os, row.machine) == (os, machine)
            for default in defaults
            if allows(row.torch, default.version)
        ]

    def _derived(self, name: str, kind: type[T]) -> list[T]:
        return [row for path in self.paths("derived", name) for row in read_rows(path, kind)]

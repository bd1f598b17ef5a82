"""One proof: what to fetch and to follow."""

import gc
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from datetime import date, timedelta
from functools import cache
from typing import cast

from envbuilder.core.finding import Finding, by_severity
from envbuilder.matrix.rows import ModuleOwner
from envbuilder.verify.binaries import Binaries
from envbuilder.verify.candidates import Candidates
from envbuilder.verify.entries import Follower, described_entries, extra_entries
from envbuilder.verify.extras import extra_findings
from envbuilder.verify.mismatches import Mismatches
from envbuilder.verify.numpy_abi import numpy_findings
from envbuilder.verify.package import Package
from envbuilder.verify.prove import Proof, Prover, Question
from envbuilder.verify.units import execute
from envbuilder.verify.values import Module
from envbuilder.verify.world import Setting, World
from envbuilder.wheels.distribution import Distribution, Unreachable

FEATURE_BYTES = 1_500_000  # of source for each package that was asked for
ALL_FEATURE_BYTES = 6_000_000
_MAINTAINED = timedelta(days=365)
_WORKERS = 8
_HEARTBEAT_S = 3


@contextmanager
def _fetchers() -> Iterator[Executor]:
    """What was fetched on a guess, and has not begun by the end or at an interrupt, is dropped."""
    pool = ThreadPoolExecutor(_WORKERS)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


class Inquiry:
    def __init__(self, prover: Prover, distributions: Sequence[Distribution], question: Question) -> None:
        self.prover, self.question, self.matrix = prover, question, prover.matrix
        self.packages = {found.name: self._package(found) for found in distributions}
        self.roots = [
            self.packages[name]
            for name in dict.fromkeys((*question.asked, *question.used))
            if name in self.packages
        ]
        self.asked = [package for package in self.roots if package.name in question.asked]
        self.shipped = [lock.pins for row in self.matrix.stacks if (lock := self.matrix.shipped(row))]
        self.is_settled = cache(self._is_settled)
        self.only: set[Package] | None = None  # those still walked, once the entries have been
        self._said = time.monotonic()

    def _package(self, distribution: Distribution) -> Package:
        key = distribution.key
        known = self.prover.parsed.setdefault(key, Package(distribution)) if key else Package(distribution)
        return cast(Package, known)

    @property
    def repeatable(self) -> bool:
        errors = (error for package in self.packages.values() for error in package.unread.values())
        return not (
            self.prover.index.client.failed or any(isinstance(error, Unreachable) for error in errors)
        )

    def run(self) -> Proof:
        self.prover.progress(f"Reading the files of {len(self.packages)} packages")
        owners = {
            name: package
            for row in self.matrix.table("modules", ModuleOwner)
            for name, package in row.modules.items()
        }
        question = self.question
        with _fetchers() as pool:
            sdists_first = sorted(self.packages.values(), key=lambda package: package.distribution.built)
            list(pool.map(Package.fetch_listing, sdists_first))  # those are read whole
            world = World(
                self.packages.values(),
                Setting(question.python, question.target, question.complete, owners),
                self._execute,
                self._walked,
            )
            self._fetch_ahead(pool)
            self.prover.index.forget_pages()
            follower = self._follow_entries(world)
        binaries = Binaries(self.packages, question.target, complete=world.complete, cuda=question.cuda)
        of_binaries = list(self._binaries(binaries, follower))  # before the features add to the memory in use
        self._follow_features(follower)
        gc.freeze()  # so that each release which is read can be collected quickly
        with _fetchers() as pool:
            candidates = Candidates(self.prover.index, pool, self.packages.values())
            mismatches = list(Mismatches(follower, question, candidates, self._say).findings())
        findings = [
            *mismatches,
            *of_binaries,
            *extra_findings(self.packages, question, self.prover.index, self.matrix),
        ]
        unread = {package.name: package.unread for package in self.packages.values() if package.unread}
        # Its first file is as good as all of it.
        lost = {
            name: str(errors[path])
            for name, errors in unread.items()
            for path in (
                "",
                *(self.packages[name].modules[module] for module in self.packages[name].main_modules),
            )
            if path in errors
        }
        partly = {name: str(next(iter(errors.values()))) for name, errors in unread.items()}
        for package in self.roots:
            if not package.distribution.built and package.name in {
                row.package for row in self.matrix.needs if row.nvcc
            }:
                partly[package.name] = "what it compiles to, or fetches as it builds, is not on the index"
        in_part = {
            name: why
            for name, why in (binaries.unjudged | follower.stopped | partly).items()
            if name not in lost
        }
        return Proof(findings=tuple(by_severity(findings)), not_judged=lost, in_part=in_part)

    def _fetch_ahead(self, pool: Executor) -> None:
        """Those that will be walked, and what they lean on, while the first are followed."""
        walked = [package for package in self.packages.values() if not self.is_settled(package)]
        wanted = {name for package in walked for name in package.required}
        for package in dict.fromkeys((*self.roots, *self.packages.values())):
            if package in self.roots or package.name in wanted:
                much_read = package in self.roots or package in walked or package.name in self.matrix.tracked
                pool.submit(package.prefetch if much_read else package.prefetch_if_small)

    def _execute(self, world: World, module: Module) -> None:
        if time.monotonic() - self._said > _HEARTBEAT_S:
            self._say(f"Following imports: {module.name}")
        execute(world, module)

    def _say(self, line: str) -> None:
        self._said = time.monotonic()
        self.prover.progress(line)

    def _walked(self, module: Module) -> bool:
        if not module.path.endswith(".py"):
            return True
        if self.only is not None:
            return module.package in self.only
        # `import torch` leaves out those of its tools that need other packages, so no lock has run them.
        return not self.is_settled(module.package) or module.name.rpartition(".")[0] == "torch.utils"

    def _locks_with(self, package: Package) -> list[Mapping[str, str]]:
        """The pins of each shipped lock that has this very release."""
        return [pins for pins in self.shipped if pins.get(package.name) == package.version]

    def _is_settled(self, package: Package) -> bool:
        """Whether it can be taken to import, since it was run in a shipped lock beside such releases as are here."""
        present = package.required & self.packages.keys()
        if package.name == "torch":  # a thousand modules, on the steadiest of libraries
            return not any(name in present or "triton" in name for name in self.question.asked)
        locks = self._locks_with(package)
        row = self.matrix.tracked.get(package.name)
        if not (row and row.declares):
            shipped = {name for name in present if self._locks_with(self.packages[name])}
            if (locks or row) and shipped == present:
                return True
            kept_up = package not in self.roots and self._is_newest(package, recent=True)
            return kept_up and all(self._is_newest(self.packages[name]) for name in present - shipped)

        def unlike(pins: Mapping[str, str]) -> bool:
            others = [other for other in self.packages.values() if pins.get(other.name) != other.version]
            # These use whatever they find installed.
            return any(other.name in present for other in others) or package.imports_any(
                module for other in others for module in other.main_modules
            )

        return not all(map(unlike, locks))

    def _is_newest(self, package: Package, *, recent: bool = False) -> bool:
        """A maintained package's newest release goes with the newest of what it needs: its own tests see to that."""
        index = self.prover.index
        releases = index.final_releases(package.name) if package.distribution.key else []
        if not releases or str(releases[-1]) != package.version:
            return False
        uploaded = index.upload_time(package.name, releases[-1])
        return not recent or uploaded > (date.today() - _MAINTAINED).isoformat()

    def _follow_entries(self, world: World) -> Follower:
        follower = Follower(world)
        for package in self.roots:
            if self.is_settled(package):
                continue
            row = self.matrix.tracked.get(package.name)
            of_extras = extra_entries(package, self.question.extras.get(package.name, ()))
            for name in (*package.main_modules, *(row.entries if row else ()), *of_extras):
                follower.entry(package, name)
            for name in (
                described_entries(package) if package in self.asked and not (row and row.entries) else ()
            ):
                follower.entry(package, name, described=True)
        required = {name for package in self.asked for name in package.required}
        for name in sorted(required & self.packages.keys()):
            for module in world.tops(self.packages[name])[:1]:
                self._follow_dependency(follower, module)
        return follower

    def _follow_dependency(self, follower: Follower, top: Module) -> None:
        """What a package requires and imports only later must load too."""
        sound = top.state == "done" and not (top.failure or top.suspects)
        if not self._walked(top) or (sound and top.libraries.keys() <= follower.libraries.keys()):
            return
        if any(package.imports_any([top.name.partition(".")[0]]) for package in self.asked):
            _, faults, record = follower.reach(top.name)
            follower.libraries.update(record.libraries if record else {})
            for fault in faults:
                if fault.provider:
                    follower.fatal.setdefault(fault, f"`import {top.name}`")

    def _follow_features(self, follower: Follower) -> None:
        self.only = {
            package for package in self.asked if package.name != "torch" and not self.is_settled(package)
        }
        follower.study_entries(self.asked)
        budget = min(FEATURE_BYTES, ALL_FEATURE_BYTES // max(len(self.asked), 1))
        for package in self.roots:
            if not self.is_settled(package) and package.name != "torch":
                follower.gates(package)
                if package in self.asked:
                    follower.features(package, budget)

    def _binaries(self, binaries: Binaries, follower: Follower) -> Iterator[Finding]:
        yield from binaries.overwritten()
        for package in self.packages.values():
            # The matrix has read these, which hold a library for each CUDA version or are the measure of the rest.
            if package.name in ("torch", "bitsandbytes", "triton"):
                continue
            loaded = [module.path for module in follower.libraries if module.package is package]
            if (numpy := self.packages.get("numpy")) and self._may_use_old_numpy(package, loaded):
                yield from numpy_findings(package, numpy, loaded, self.prover.index)
            unaudited = "-linux_" in (package.distribution.file or "")
            on_torch = "torch" in package.required or package.name.startswith("torch")
            own = package in self.asked and package.name not in self.matrix.tracked
            linux = self.question.target.os == "linux"
            if linux and (unaudited or on_torch or own) and not self.is_settled(package):
                yield from binaries.findings(package, loaded)

    def _may_use_old_numpy(self, package: Package, loaded: Sequence[str]) -> bool:
        """A tracked one, such as pyarrow, is in use though its imports are not followed."""
        if package.name == "numpy" or not package.is_compiled:
            return False
        used = "numpy" in package.required and (loaded or package.name in self.matrix.tracked)
        return bool(used or package in self.asked) and not self._locks_with(package)

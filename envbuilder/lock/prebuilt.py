"""Find wheels of the packages that would otherwise be compiled, and a torch that has them."""

import re
from collections.abc import Callable, Iterator, Mapping
from itertools import islice

from msgspec.structs import replace

from envbuilder.core.errors import BadInput, Refused
from envbuilder.core.finding import Finding
from envbuilder.core.hardware import Target
from envbuilder.core.pins import Pins
from envbuilder.core.platforms import wheel_rank
from envbuilder.core.request import Request, UserRequirement
from envbuilder.core.stack import Stack
from envbuilder.core.urls import require_url
from envbuilder.core.value import Progress
from envbuilder.core.versions import allows, version
from envbuilder.core.wheels import TorchBuild
from envbuilder.lock.resolve import Resolver
from envbuilder.matrix.rows import WheelPage
from envbuilder.matrix.store import Matrix
from envbuilder.rules.demands import demands_of
from envbuilder.rules.hardware import glibc_of
from envbuilder.rules.rules import need_of
from envbuilder.rules.select import Selector, select
from envbuilder.wheels.distribution import Unreadable
from envbuilder.wheels.index import Link, version_of_file

# 2.8.3+cu12torch2.8cxx11abiTRUE, 2.6.3+cu124torch2.5 and 2.8.3+cu.12.8.torch.2.11
_BUILT_FOR = re.compile(r"cu\.?(1\d)[\d.]*?\.?torch\.?(\d+\.\d+)[\d.]*(?:cxx11\.?abi\.?(true|false))?")
_RELEASES, _STACKS = 4, 40


def built_for(local: str, build: TorchBuild) -> bool:
    """torch's wheels changed their C++ ABI in 2.7, and in 2.6 for CUDA 12.6 (pytorch/pytorch#123649)."""
    found = _BUILT_FOR.search(local)
    if not (found and build.cuda):
        return False
    new_abi = allows(">=2.7", build.version) or (allows(">=2.6", build.version) and build.variant == "cu126")
    same = (int(found[1]), version(found[2]).release) == (
        build.cuda.major,
        version(build.version).release[:2],
    )
    return same and found[3] in (None, str(new_abi).lower())


class Prebuilt:
    def __init__(
        self,
        request: Request,
        target: Target,
        matrix: Matrix,
        resolver_for: Callable[[Stack, Target], Resolver],
        progress: Progress,
    ) -> None:
        self.request, self.target, self.matrix = request, target, matrix
        self.resolver_for, self.progress = resolver_for, progress
        self.findings: list[Finding] = []
        self._lost: dict[str, None] = {}

    def choose(self, stack: Stack, kept: Mapping[str, str]) -> tuple[Stack, Request]:
        """The request gains the wheels' addresses. A stack that is `kept` from the last lock stays."""
        self.demands = demands_of(self.request, self.target, stack.python, self.matrix)
        compiled = {row.package for row in self.matrix.needs if row.nvcc}
        names = [name for name in self.demands.packages if name in compiled - self.demands.foreign]
        if not names or not stack.build.cuda or self.target.cpu:
            return stack, self.request
        self.index = self.resolver_for(stack, self.target).index
        best, wheels = stack, self._wheels(names, stack, kept)
        if len(wheels) < len(names) and kept.get("torch", "").partition("+")[0] != stack.build.version:
            if (
                any(
                    _BUILT_FOR.search(link.filename.lower())
                    for name in names
                    for link in self._links(name, stack.build)
                )
                or self.request.prebuilt
            ):
                for verdict in islice(
                    Selector(self.target, self.request, self.matrix).verdicts(), _STACKS * 4
                ):
                    if not verdict.blockers and len(found := self._wheels(names, verdict.stack, kept)) > len(
                        wheels
                    ):
                        best, wheels = verdict.stack, found
        lines = [
            UserRequirement(requirement=f"{name} @ {_address(link)}", passing=True)
            for name, link in wheels.items()
        ]
        request = replace(self.request, requirements=(*self.request.requirements, *lines))
        for name in (name for name in names if name not in wheels):
            best, request = self._compilable(name, best, request)
            request = replace(request, requirements=(*request.requirements, *self._not_those(name, best)))
        for name, link in wheels.items():
            self._say(
                "note", "prebuilt", f"{name} comes prebuilt for {best.build.label}, as {link.filename}", name
            )
        for reason in self._lost:
            self._say(
                "warning", "prebuilt-unreachable", f"a source of prebuilt wheels was passed over: {reason}"
            )
        return replace(best, packages=()), request

    def _not_those(self, name: str, stack: Stack) -> Iterator[UserRequirement]:
        """uv sees a site's wheels too, and would take one that was built for another torch."""
        for number in dict.fromkeys(
            version_of_file(link.filename, name) for link in self._links(name, stack.build)
        ):
            if number and number.local and self.request.find_links:
                yield UserRequirement(requirement=f"{name}!={number}", constraint=True, passing=True)

    def _say(self, severity: str, code: str, message: str, *packages: str) -> None:
        self.findings.append(
            Finding(
                code=code,
                severity="note" if severity == "note" else "warning",
                message=message,
                packages=packages,
            )
        )

    def _compilable(self, name: str, stack: Stack, request: Request) -> tuple[Stack, Request]:
        releases = self._releases(name)
        need = need_of(name, Pins(versions={name: releases[0]} if releases else {}), self.matrix)
        if not need or allows(need.compiles_with, stack.build.version):
            return stack, request
        line = UserRequirement(
            requirement=f"torch{need.compiles_with}", constraint=True, passing=True, file=name
        )
        request = replace(request, requirements=(*request.requirements, line))
        why = f"{name} has no prebuilt wheel for {stack.build.label}, and compiles only with torch{need.compiles_with}"
        if (verdict := select(self.target, request, self.matrix)) is None:
            raise Refused(
                why,
                "Allow an older torch, or name wheels with --prebuilt or --find-links.",
                code="cannot-compile",
            )
        self._say(
            "note", "torch-steered", f"{why}, so the lock has torch {verdict.stack.build.version}", "torch"
        )
        return verdict.stack, request

    def _releases(self, name: str) -> list[str]:
        return [
            str(number)
            for number in self.index.final_releases(name)[::-1]
            if allows(self.demands.spec(name), str(number))
        ]

    def _pages(self, name: str, build: TorchBuild) -> Iterator[str]:
        yield from self.request.find_links
        rows, asked = self.matrix.table("prebuilt", WheelPage), self.request.prebuilt
        if asked and "://" in asked:
            require_url(asked, "--prebuilt")
            yield f"{asked.rstrip('/')}/{build.variant}/{name}/"
        elif asked not in (None, "none", *(row.group for row in rows)):
            known = ", ".join(dict.fromkeys(row.group for row in rows))
            raise BadInput(f"--prebuilt {asked!r} is not a source", f"Give {known}, none, or an index's URL.")
        # A site behind a mirror has not asked us to call anyone else.
        group = asked or (None if self.index.sources.index_url else "releases")
        for row in rows:
            if row.group == group and name in (row.packages or (name,)):
                for number in self._releases(name)[:_RELEASES] if "{version}" in row.page else [""]:
                    yield row.page.format(name=name, version=number, variant=build.variant)

    def _links(self, name: str, build: TorchBuild) -> Iterator[Link]:
        for page in self._pages(name, build):
            try:
                yield from (
                    link
                    for link in self.index.page(page)
                    if link.filename.endswith(".whl") and version_of_file(link.filename, name)
                )
            except Unreadable as error:
                self._lost[str(error)] = None

    def _wheels(self, names: list[str], stack: Stack, kept: Mapping[str, str]) -> dict[str, Link]:
        found = {}
        for name in names:
            fitting = [
                (number.public == kept.get(name, "").partition("+")[0], number, link)
                for link in self._links(name, stack.build)
                if (number := version_of_file(link.filename, name)) and built_for(number.local or "", stack.build)
                if allows(self.demands.spec(name), number.public)
                and wheel_rank(link.filename, self.index.target, stack.python) is not None
            ]  # fmt: skip
            for _, number, link in sorted(fitting, key=lambda choice: choice[:2], reverse=True):
                if self._suits(name, str(number), link):
                    found[name] = link
                    break
        return found

    def _suits(self, name: str, number: str, link: Link) -> bool:
        """Its tag says nothing of glibc or of GPUs, so its libraries are read."""
        from envbuilder.verify.binaries import Binaries
        from envbuilder.verify.package import PackageFiles
        from envbuilder.verify.world import Setting

        package = PackageFiles(self.index.at_url(name, number, link.url, link.hashes.sha256, link.filename))
        target = replace(self.target, glibc=glibc_of(self.target, self.matrix))
        faults = Binaries(
            [package], Setting(self.index.python, target, complete=False), named=()
        ).library_faults(package)
        for fault in faults:
            if not any(fault.detail in finding.message for finding in self.findings):
                self._say("note", "prebuilt-unfit", f"a prebuilt wheel was passed over: {fault.detail}", name)
        return not faults


def _address(link: Link) -> str:
    return link.url + (f"#sha256={link.hashes.sha256}" if link.hashes.sha256 else "")

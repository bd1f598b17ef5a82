"""Find prebuilt wheels of the packages that would otherwise be compiled, and a torch version for which they exist."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from envbuilder.core.errors import BadInput, Refused
from envbuilder.core.finding import Finding
from envbuilder.core.hardware import Target
from envbuilder.core.pins import Pins
from envbuilder.core.platforms import wheel_rank
from envbuilder.core.request import Request, UserRequirement
from envbuilder.core.stack import Stack
from envbuilder.core.urls import require_url
from envbuilder.core.value import Dotted, Progress
from envbuilder.core.versions import allows, disjoint, version
from envbuilder.core.wheels import TorchBuild
from envbuilder.lock.extension_wheels import has_new_abi, judge_wheel, label_of, series_of
from envbuilder.lock.resolve import Resolver
from envbuilder.matrix.rows import WheelPage
from envbuilder.matrix.store import Matrix
from envbuilder.rules.demands import demands_of, name_of
from envbuilder.rules.hardware import glibc_of
from envbuilder.rules.ranking import triton_of
from envbuilder.rules.rules import need_of
from envbuilder.rules.select import Selector, select
from envbuilder.wheels.distribution import Unreadable
from envbuilder.wheels.index import Link, version_of_file

_PAGES_AT_ONCE = 8  # how many release pages of a project are fetched together
_MOST_STACKS = 160


class _Choice(NamedTuple):
    link: Link
    glibc: Dotted | None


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
        self.glibc_floors: dict[str, Dotted] = {}  # of the chosen wheels, by package
        self._failed: set[str] = set()  # the pages that could not be fetched
        self._lost: dict[str, None] = {}  # the error messages for those pages
        self._unfit: dict[str, dict[str, str]] = {}  # why each wheel was passed over, by package and file
        # If the target's glibc is only assumed, accept wheels that need a newer one, up to that of the base image.
        limit = matrix.images["base"].glibc if target.glibc_assumed else glibc_of(target, matrix)
        self._platform = replace(target, glibc=limit)

    def choose(self, stack: Stack, kept: Mapping[str, str]) -> tuple[Stack, Request]:
        """Choose prebuilt wheels and a torch that they fit. Return the stack, and the request with the wheels' URLs.

        An assumed glibc in `self.target` is raised to what the wheels need. `kept` has the last lock's versions: if the
        stack's torch is among them, no other torch is searched for wheels.
        """
        self.demands = demands_of(self.request, self.target, stack.python, self.matrix)
        compiled = {row.package for row in self.matrix.needs if row.nvcc}
        names = [name for name in self.demands.packages if name in compiled - self.demands.foreign]
        if not names or not stack.build.cuda or self.target.cpu:
            return stack, self._without_optional(self.request, names)
        self.index = self.resolver_for(stack, self.target).index
        best, wheels = stack, self._wheels(names, stack, kept)
        movable = kept.get("torch", "").partition("+")[0] != stack.build.version
        if len(wheels) < len(names) and movable and self._any_published(names, stack.build):
            selector, anchors = Selector(self.target, self.request, self.matrix), self.request.anchors
            verdicts = selector.nearest_first(anchors) if "torch" in anchors else selector.verdicts()
            for verdict in islice(verdicts, _MOST_STACKS):
                found = {} if verdict.blockers else self._wheels(names, verdict.stack, kept)
                if len(found) > len(wheels):
                    best, wheels = verdict.stack, found
                if len(wheels) == len(names):
                    break
        lines = [
            UserRequirement(requirement=f"{name} @ {_address(choice.link)}", temporary=True)
            for name, choice in wheels.items()
        ]
        request = replace(self.request, requirements=(*self.request.requirements, *lines))
        request = self._without_optional(request, [name for name in names if name not in wheels])
        asked = demands_of(request, self.target, best.python, self.matrix).packages
        for name in (name for name in names if name in asked and name not in wheels):
            best, request = self._compilable(name, best, request)
            request = replace(request, requirements=(*request.requirements, *self._not_those(name)))
        self.glibc_floors = {name: choice.glibc for name, choice in wheels.items() if choice.glibc}
        self._raise_glibc()
        self._report(wheels, best.build)
        return replace(best, packages=()), request

    def _without_optional(self, request: Request, unbuilt: Sequence[str]) -> Request:
        """Leave out each of the `unbuilt` packages that is wanted only as a prebuilt wheel."""
        for name in unbuilt:
            own = [line for line in request.requirements if name_of(line) == name and not line.constraint]
            if own and all(line.prebuilt_only for line in own):
                request = replace(
                    request, requirements=tuple(line for line in request.requirements if line not in own)
                )
                message = f"left out {name}: no prebuilt wheel was found, and the code names it without importing it"
                remedy = f"If your run needs it, `envbuilder add {name}` compiles it."
                self.findings.append(
                    Finding(
                        code="left-out",
                        severity="warning",
                        message=message,
                        remedy=remedy,
                        file=own[0].file,
                        line=own[0].line,
                    )
                )
        return request

    def _any_published(self, names: Sequence[str], build: TorchBuild) -> bool:
        links = (link for name in names for batch in self._batches(name, build, "") for link in batch)
        return bool(self.request.prebuilt) or any(label_of(link.filename) for link in links)

    def _raise_glibc(self) -> None:
        name = max(self.glibc_floors, key=self.glibc_floors.__getitem__, default=None)
        assumed = self.target.glibc if self.target.glibc_assumed else None
        if name and assumed and (floor := self.glibc_floors[name]) > assumed:
            self.findings.append(glibc_raised(f"the prebuilt {name}", floor, assumed))
            self.target = replace(self.target, glibc=floor, glibc_assumed=False)

    def _report(self, wheels: Mapping[str, _Choice], build: TorchBuild) -> None:
        for name, choice in wheels.items():
            self._say(
                "note",
                "prebuilt",
                f"{name} comes prebuilt for {build.label}, as {choice.link.filename}",
                name,
            )
        for name, faults in self._unfit.items():
            (file, fault), *others = faults.items()
            more = f"; so were {len(others)} more" if others else ""
            self._say("note", "prebuilt-unfit", f"{file} was passed over, since it {fault}{more}", name)
        for reason in self._lost:
            self._say(
                "warning", "prebuilt-unreachable", f"a source of prebuilt wheels was passed over: {reason}"
            )

    def _not_those(self, name: str) -> Iterator[UserRequirement]:
        """Yield constraints that exclude a site's wheels for other torch builds, which uv would otherwise take."""
        links = self._links(name, self.request.find_links)
        for number in dict.fromkeys(version_of_file(link.filename, name) for link in links):
            if number and number.local:
                yield UserRequirement(requirement=f"{name}!={number}", constraint=True, temporary=True)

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
        """Make sure that package `name` can be compiled with the stack's torch, and return the stack and the request.

        Releases that cannot be compiled with that torch are excluded. If that is not enough, another torch is chosen.
        """
        releases = self._releases(name)
        needs = {number: need_of(name, Pins(versions={name: number}), self.matrix) for number in releases}
        unsuited = [
            number
            for number, need in needs.items()
            if need and not allows(need.compiles_with, stack.build.version)
        ]
        wanted = self.request.anchors.get(name)
        need = needs.get(wanted or "") or need_of(
            name, Pins(versions={name: releases[0]} if releases else {}), self.matrix
        )
        if not need:
            return stack, request
        # An older release can serve an old torch. For a torch that is too new, no older release would do better.
        torch_is_old = not allows(need.compiles_with, stack.build.version) and not disjoint(
            need.compiles_with, f">{stack.build.version}"
        )
        if allows(need.compiles_with, stack.build.version) or (
            torch_is_old and len(unsuited) < len(releases)
        ):
            lines = (
                UserRequirement(requirement=f"{name}!={number}", constraint=True, temporary=True)
                for number in unsuited
            )
            return stack, replace(request, requirements=(*request.requirements, *lines))
        line = UserRequirement(
            requirement=f"torch{need.compiles_with}", constraint=True, temporary=True, file=name
        )
        request = replace(request, requirements=(*request.requirements, line))
        why = f"{name} has no prebuilt wheel for {stack.build.label}, and compiles only with torch{need.compiles_with}"
        if (verdict := select(self.target, request, self.matrix)) is None:
            raise Refused(
                why,
                "Allow another torch, or name wheels with --prebuilt or --find-links.",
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

    def _pages(self, name: str, build: TorchBuild, releases: Sequence[str]) -> tuple[list[str], list[str]]:
        """Return the pages to search for wheels: those that list every release, and those for each of `releases`."""
        general = list(self.request.find_links)
        rows, asked = self.matrix.table("prebuilt", WheelPage), self.request.prebuilt
        if asked and "://" in asked:
            require_url(asked, "--prebuilt")
            general.append(f"{asked.rstrip('/')}/{build.variant}/{name}/")
        elif asked not in (None, "none", *(row.group for row in rows)):
            known = ", ".join(dict.fromkeys(row.group for row in rows))
            raise BadInput(
                f"--prebuilt {asked!r} is not a known source of wheels",
                f"Give {known}, none, or an index's URL.",
            )
        # A site that uses a mirror may not want other servers contacted, so do that only on request.
        group = asked or (None if self.index.sources.index_url else "releases")
        pages = [row.page for row in rows if row.group == group and name in (row.packages or (name,))]
        general += [
            page.format(name=name, variant=build.variant) for page in pages if "{version}" not in page
        ]
        by_release = [
            page.format(name=name, version=number, variant=build.variant)
            for number in releases
            for page in pages
            if "{version}" in page
        ]
        return general, by_release

    def _batches(self, name: str, build: TorchBuild, kept: str) -> Iterator[list[Link]]:
        """Yield the published wheels a few releases at a time, and stop once a batch is all for an older torch.

        The release `kept`, which was locked before, comes first.
        """
        releases = sorted(self._releases(name), key=lambda number: number != kept)
        general, by_release = self._pages(name, build, releases)
        for start in range(0, len(by_release) or 1, _PAGES_AT_ONCE):
            pages = by_release[start : start + _PAGES_AT_ONCE]
            links = self._links(name, pages)
            yield links if start else self._links(name, general) + links
            series = [label.torch for link in links if (label := label_of(link.filename))]
            if (series and max(series) < series_of(build)) or self._failed.issuperset(pages):
                return

    def _links(self, name: str, pages: Sequence[str]) -> list[Link]:
        def read(page: str) -> list[Link]:
            try:
                return [] if page in self._failed else self.index.page(page)
            except Unreadable as error:
                self._failed.add(page)
                self._lost[str(error)] = None
                return []

        with ThreadPoolExecutor(_PAGES_AT_ONCE) as pool:
            listed = [link for links in pool.map(read, pages) for link in links]
        return [
            link for link in listed if link.filename.endswith(".whl") and version_of_file(link.filename, name)
        ]

    def _wheels(self, names: list[str], stack: Stack, kept: Mapping[str, str]) -> dict[str, _Choice]:
        kept = {**self.request.anchors, **kept}
        choices = {name: self._wheel(name, stack, kept.get(name, "").partition("+")[0]) for name in names}
        return {name: choice for name, choice in choices.items() if choice}

    def _wheel(self, name: str, stack: Stack, kept: str) -> _Choice | None:
        """Find a prebuilt wheel that fits the stack: of the release that was locked before, or else of the newest."""
        build = stack.build
        for links in self._batches(name, build, kept):
            named = [
                ((number.public == kept, version(number.public), label.new_abi == has_new_abi(build)), number, link)
                for link in links
                if (number := version_of_file(link.filename, name)) and allows(self.demands.spec(name), number.public)
                if (label := label_of(link.filename)) and label.names(build)
                if wheel_rank(link.filename, self._platform, stack.python) is not None
            ]  # fmt: skip
            for _, number, link in sorted(named, key=lambda entry: entry[:2], reverse=True):
                wheel = self.index.at_url(name, str(number), link.url, link.hashes.sha256, link.filename)
                fit = judge_wheel(wheel, build, triton_of(build, self.matrix), self._platform)
                if fit.fault is None:
                    return _Choice(link, fit.glibc)
                self._unfit.setdefault(name, {}).setdefault(link.filename, fit.fault)
        return None


def glibc_raised(needed_by: str, floor: Dotted | None, assumed: Dotted | None) -> Finding:
    return Finding(
        code="glibc-raised",
        severity="warning",
        message=f"{needed_by} needs glibc {floor}, so the lock is for that glibc, not for the {assumed} that was assumed",
        remedy="Run `ldd --version` on the machine. If its glibc is older, use an image, or give --glibc.",
        needed=f"glibc >={floor}",
    )


def _address(link: Link) -> str:
    return link.url + (f"#sha256={link.hashes.sha256}" if link.hashes.sha256 else "")

"""Put a file's packages to the proof, together with what an installer would add to them today."""

import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from envbuilder.check.contents import Contents
from envbuilder.check.packages import Packages
from envbuilder.core.errors import EnvbuilderError
from envbuilder.core.finding import Finding
from envbuilder.core.sources import Sources
from envbuilder.core.value import Progress
from envbuilder.core.versions import allows, exact_version, parse_requirement, version
from envbuilder.lock.sources import complete
from envbuilder.lock.uv import open_uv
from envbuilder.rules.demands import name_of
from envbuilder.verify.package import Package
from envbuilder.verify.prove import Proof, Prover, Question
from envbuilder.wheels.archives import local_archive, split_file_name
from envbuilder.wheels.distribution import Absent, Distribution, Unreadable
from envbuilder.wheels.index import Index

MAX_PACKAGES = 1000
_FEW = 12  # in a longer list, most packages are others' dependencies


class FileProof:
    def __init__(self, contents: Contents, packages: Packages, sources: Sources, progress: Progress) -> None:
        self.contents, self.packages, self.progress = contents, packages, progress
        self.target, self.python, self.matrix = packages.target, packages.installer.python, packages.matrix
        steps = contents.steps
        own = next((step.index_url for step in steps if step.index_url), None)
        sources = complete(replace(sources, index_url=sources.index_url or own))
        extra = (url for step in steps for url in step.extra_indexes)
        self.sources = replace(sources, extra_indexes=tuple(dict.fromkeys((*extra, *sources.extra_indexes))))
        self.links = [link for step in steps for link in step.find_links]
        self.index = Index(self.sources, self.python, replace(self.target, glibc=None), find_links=self.links)
        self.lines = packages.lines
        self.guessed: dict[str, str] = {}
        self.unresolved = False

    def run(self) -> tuple[Proof, dict[str, str]]:
        """The proof, and the versions that were read."""
        if len(self.lines) > MAX_PACKAGES:
            return Proof(
                not_judged=dict.fromkeys(self.lines, f"the file has over {MAX_PACKAGES} packages")
            ), {}
        with ThreadPoolExecutor(8) as pool:
            found = dict(zip(self.lines, pool.map(self._distribution, self.lines), strict=True))
        whole = self.contents.nature == "record" and not self.packages.pins.conda
        if self.contents.nature == "request" and not self.index.client.failed:
            if (resolved := self._resolved(found)) is not None:
                with ThreadPoolExecutor(8) as pool:
                    found |= dict(
                        zip(resolved, pool.map(self.index.release, resolved, resolved.values()), strict=True)
                    )
                self.guessed |= resolved
                whole = not any(step.conda for step in self.contents.steps)
        build = self.packages.pins.build
        other_build = bool(build and build.index != "default")
        if other_build:  # the default build's libraries would not come with this one
            found = {
                name: item
                for name, item in found.items()
                if name in self.lines or not name.startswith(("nvidia-", "cuda-"))
            }
        asked = self._asked(found)
        # pip freeze leaves it out.
        if (
            "setuptools" not in found
            and self.contents.nature == "record"
            and self.contents.kind != "envbuilder.lock"
        ):
            whole = False
        question = Question(
            python=self.python,
            target=self.target,
            asked=asked,
            used=tuple(name for name in self.matrix.tracked if name in self.lines and name not in asked),
            complete=whole,
            cuda=build.cuda if build and other_build else None,
            extras={
                name: tuple(sorted(parsed.extras))
                for name, line in self.lines.items()
                if (parsed := parse_requirement(line.requirement)) and parsed.extras
            },
        )
        proof = Prover(self.index, self.matrix, self.progress).prove(list(found.values()), question)
        if self.unresolved and not proof.not_judged.keys() >= self.lines.keys():
            why = "uv could not tell what an installer would add, so only the file's own packages were read"
            proof = replace(
                proof,
                in_part={name: why for name in self.lines if name not in proof.not_judged} | proof.in_part,
            )
        return proof, {name: item.version for name, item in found.items() if name not in proof.not_judged}

    def _asked(self, found: dict[str, Distribution]) -> tuple[str, ...]:
        if len(self.lines) <= _FEW:
            return tuple(self.lines)
        packages = [Package(item) for item in found.values()]
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(Package.fetch_listing, packages))
        needed = {name for package in packages for name in package.required}
        return tuple(
            name
            for name in self.lines
            if name not in needed and name not in self.matrix.profile("qlora").packages
        )

    def _distribution(self, name: str) -> Distribution:
        text = self.lines[name].requirement
        line, pick = parse_requirement(text), self.packages.picks.get(name)
        if line and line.url:
            stated = split_file_name(line.url.partition("#")[0].rpartition("/")[2].replace("%2B", "+"))
            return self.index.at_url(name, stated[1] if stated else "", line.url)
        if not line:
            return local_archive(Path(text))
        number = pick.version if pick and pick.version else exact_version(str(line.specifier))
        if not number and (self.contents.nature != "request" or (pick and pick.channel)):
            return Absent(name, "", "its version is not known")
        try:
            releases = [str(release) for release in self.index.releases(name)]
        except Unreadable as error:
            return Absent(name, number or "", error)
        if (
            number
            and version(number).is_devrelease
            and not any(version(release) == version(number) for release in releases)
        ):
            later = [
                release for release in releases if version(release) >= version(version(number).base_version)
            ]
            number = next(iter(later or releases[-1:]), number)  # its nearest release
        if not number or (pick and pick.estimated):
            fitting = [
                str(release)
                for release in self.index.final_releases(name)
                if allows(str(line.specifier), str(release))
            ]
            number = self.guessed[name] = number or (fitting[-1] if fitting else "")
        return (
            self.index.release(name, number)
            if number
            else Absent(name, "", "the index has no release in its range")
        )

    def _resolved(self, found: dict[str, Distribution]) -> dict[str, str] | None:
        """The open ranges and the dependencies. The file's pins win over what packages declare, and nothing is built."""
        lines, pins = [], []
        for name, item in found.items():
            stated = parse_requirement(self.lines[name].requirement)
            if isinstance(item, Absent) or not stated:
                return None
            if item.built and not stated.url:
                stated.marker = None
                exact = name not in self.guessed
                extras = f"[{','.join(stated.extras)}]" * bool(stated.extras)
                lines.append(f"{name}{extras}" if exact else str(stated))
                pins += [f"{name}{extras}=={version(item.version).public}"] * exact
            else:
                pins.append(f"{name}; sys_platform == 'none'")  # or uv looks for its wheel, for what needs it
                lines += [
                    str(line)
                    for line in Package(item).requirements
                    if not line.url and "extra" not in str(line.marker)
                ]
        self.progress("Resolving what an installer would add")
        # Left alone, uv would go back years in these to keep the newest fsspec.
        picks = self.packages.picks.items()
        floors = [
            f"{name}>={version(pick.version).major}"
            for name, pick in picks
            if pick.estimated and pick.version
        ]
        for limits in dict.fromkeys((tuple(floors), ())):
            with suppress(EnvbuilderError):
                return {
                    name: number
                    for name, number in self._compile(lines, pins, limits).items()
                    if number and (name not in found or (name in self.guessed and found[name].built))
                }
        self.unresolved = True
        return None

    def _compile(self, lines: Sequence[str], pins: Sequence[str], floors: Sequence[str]) -> dict[str, str]:
        systems = {"linux": "manylinux_2_36", "windows": "pc-windows-msvc", "macos": "apple-darwin"}
        with open_uv(self.sources) as uv:
            uv.configure(find_links=self.links)
            output = uv.folder / "resolved.txt"
            uv.run(
                "pip", "compile", uv.file("requirements.txt", lines), "--overrides", uv.file("pins.txt", pins),
                "--constraints", uv.file("floors.txt", floors), "--no-build", "--no-header", "--no-annotate",
                "--output-file", output, "--python", sys.executable, "--python-version", str(self.python),
                "--python-platform", f"{self.target.machine}-{systems[self.target.os]}", progress=self.progress,
            )  # fmt: skip
            return dict(line.partition("==")[::2] for line in output.read_text("utf-8").split())

    def placed(self, proof: Proof, ruled: Sequence[Finding]) -> Iterator[Finding]:
        """At the file's own lines. The reader may have another copy of what the file does not name."""
        settled = {frozenset(finding.packages) for finding in ruled if finding.severity == "error"}
        for finding in proof.beside(ruled).findings:
            own = [self.lines[name] for name in finding.packages if name in self.lines]
            guesses = [name for name in finding.packages if name in self.guessed]
            unnamed = [name for name in guesses if name not in self.lines]
            named = any(finding.needed and finding.needed in other.message for other in ruled)
            if (unnamed and finding.severity != "error") or (
                named and frozenset(finding.packages) in settled
            ):
                continue
            line = min(
                own, key=lambda line: name_of(line) in self.guessed, default=next(iter(self.lines.values()))
            )
            today = ", ".join(f"{name} {self.guessed[name]}" for name in guesses)
            lenient = (
                unnamed
                or finding.code == "outside-extra"
                or (len(own) < len(finding.packages) and finding.code == "missing-module")
            )
            yield replace(
                finding,
                severity="warning" if lenient else finding.severity,
                message=finding.message + f" (an installer would take {today} today)" * bool(today),
                file=line.file,
                line=line.line,
            )

"""Run one resolution in uv for the target's platform, and read back its packages with one file each."""

import dataclasses
import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import tomlkit
from msgspec.structs import replace
from packaging.utils import canonicalize_name, parse_wheel_filename

from envbuilder.core.errors import Refused, Unavailable
from envbuilder.core.files import parse_toml
from envbuilder.core.hardware import Target
from envbuilder.core.lock import Package
from envbuilder.core.network import default_index, open_session, sha256_of
from envbuilder.core.platforms import MACOS, wheel_rank
from envbuilder.core.urls import path_of, without_any_login, without_credentials
from envbuilder.core.value import Dotted, Progress
from envbuilder.core.variables import expanded, with_login_variables
from envbuilder.core.wheels import TorchBuild
from envbuilder.lock.building import build_limits, require_wheels
from envbuilder.lock.sdists import SdistRequirements
from envbuilder.lock.torch_index import is_flat
from envbuilder.lock.uv import NoSolution, Uv
from envbuilder.matrix.store import Matrix
from envbuilder.rules.hardware import wheel_glibc
from envbuilder.wheels.index import Index


@dataclass(frozen=True)
class ResolverInput:
    lines: Sequence[str]  # as in a requirements file
    constraints: Sequence[str] = ()
    preferences: Mapping[str, str] = field(default_factory=dict)
    # The packages to take from the torch index, with ranges.
    routed: Mapping[str, str] = field(default_factory=dict)
    only_binary: frozenset[str] = frozenset()
    before: str | None = None  # use only the files that were uploaded by this time
    overrides: Sequence[str] = ()  # each replaces every other requirement on the same package
    lowest: bool = False  # each of `lines` that has no preference gets its oldest allowed release

    def limited(self, *constraints: str) -> "ResolverInput":
        return dataclasses.replace(self, constraints=[*self.constraints, *constraints])


@dataclass(frozen=True)
class Solution:
    problem: ResolverInput
    packages: list[Package]
    entries: list[dict[str, Any]]  # as uv wrote them

    @property
    def pins(self) -> dict[str, str]:
        return {package.name: package.version for package in self.packages if package.version}


class Resolver:
    def __init__(
        self,
        python: Dotted,
        build: TorchBuild | None,
        target: Target,
        *,
        uv: Uv,
        matrix: Matrix,
        torch_root: str,
        find_links: Sequence[str],
        lock_folder: Path,
        progress: Progress,
        kept_files: Collection[str | None] = (),
        open_index: Callable[..., Index] | None = None,
        date: str | None = None,
    ) -> None:
        """Prepare to resolve for one target.

        Attempts that share `open_index` list each package's releases only once.
        """
        self.kept_files = kept_files
        self.uv, self.target, self.python, self.glibc = uv, target, python, wheel_glibc(target, matrix)
        self.find_links, self.lock_folder, self.progress = find_links, lock_folder, progress
        self.torch_index = f"{torch_root}/{build.variant}" if build and build.index == "torch" else None
        open_index = open_index or partial(Index, uv.sources, find_links=find_links)
        self.index = open_index(self.python, replace(target, glibc=self.glibc), torch_index=self.torch_index)
        self._index: dict[str, Any] = {"name": "torch", "url": self.torch_index, "explicit": True}
        if self.torch_index and is_flat(self.torch_index, uv.sources):
            self._index |= {"format": "flat", "url": f"{self.torch_index}/"}
        self._sdists = SdistRequirements(matrix, self.index)
        self._settings: dict[str, Any] = {
            "find_links": list(find_links),
            "dependency_metadata": self._sdists.entries,
            "build_constraint_dependencies": build_limits(date),
        }
        if build and build.rocm:
            # A ROCm build needs packages that only its own index has. uv searches the default index last, so as the
            # default it hides no other index's packages. It answers 403 for a package that it lacks.
            self._index |= {"explicit": False, "default": True, "ignore-error-codes": [403]}
            others = (*uv.sources.extra_indexes, uv.sources.index_url or default_index())
            self._settings["index"] = [*({"url": url} for url in others), self._index]

    def solve(self, problem: ResolverInput) -> Solution:
        entries = self._pylock(problem)
        packages = [self._package(entry, (), "") for entry in entries]
        if self._sdists.learn(packages, self.lock_folder):
            return self.solve(problem)
        # uv lets a source release pass if its metadata needs no build.
        require_wheels(packages, self.uv.sources)
        return Solution(problem, packages, entries)

    def finish(self, solution: Solution) -> list[Package]:
        """Return a solution's packages with their hashes, extras and index, which takes a second run of uv.

        The extras matter because pip before 23.3 refuses a hashed requirements file that leaves them out.
        """
        problem, entries, output = solution.problem, solution.entries, self.uv.folder / "resolved.txt"
        output.write_text("".join(f"{name}=={pin}\n" for name, pin in solution.pins.items()))
        options = ("--no-strip-extras", "--emit-index-annotation", "--no-annotate")
        try:
            self._compile(problem, output, "--offline", *options)
        except (Unavailable, NoSolution):  # a mirror may forbid caching
            self._compile(problem, output, *options)
        pattern = r"^([\w.-]+)(?:\[(.*?)\])?(?:==| @ ).*(?:\n\s+# from (\S+))?"
        said = {
            canonicalize_name(name): (tuple(extras.replace(" ", "").split(",")) if extras else (), index)
            for name, extras, index in re.findall(pattern, output.read_text("utf-8"), re.M)
        }
        return [
            self._hashed(self._package(entry, *said.get(entry["name"], ((), ""))), entry) for entry in entries
        ]

    def _pylock(self, problem: ResolverInput) -> list[dict[str, Any]]:
        output = self.uv.folder / "pylock.toml"
        # uv keeps the versions that it finds in its output file.
        preferred = [{"name": name, "version": pin} for name, pin in sorted(problem.preferences.items())]
        output.write_text(tomlkit.dumps({"lock-version": "1.0", "created-by": "uv", "packages": preferred}))
        self._compile(problem, output)
        entries: list[dict[str, Any]] = parse_toml(output.read_text("utf-8"), "uv's output")["packages"]
        return entries

    def _compile(self, problem: ResolverInput, output: Path, *options: str) -> None:
        self.uv.configure(**self._settings)
        inputs = [self.uv.file("requirements.txt", problem.lines)]
        if problem.routed:
            needs = [f"{name}{spec}" for name, spec in problem.routed.items()]
            routes = {
                "index": [self._index],
                "sources": {name: {"index": "torch"} for name in problem.routed},
            }
            project = {
                "project": {"name": "the-stack", "version": "0", "dependencies": needs},
                "tool": {"uv": routes},
            }
            inputs.append(self.uv.file("pyproject.toml", [tomlkit.dumps(project)]))
        systems = {
            "windows": "pc-windows-msvc",
            "macos": "apple-darwin",
            "linux": f"manylinux_2_{self.glibc.minor}",
        }
        self.uv.run_for(
            self.python, "pip", "compile", *inputs, "--constraints", self.uv.file("constraints.txt", problem.constraints),
            "--output-file", output,
            "--python-version", str(self.python),
            "--python-platform", f"{self.target.machine}-{systems[self.target.os]}", "--no-header",
            *(f"--only-binary={name}" for name in sorted(problem.only_binary)), *options,
            *(["--overrides", str(self.uv.file("overrides.txt", problem.overrides))] if problem.overrides else []),
            *([f"--exclude-newer={problem.before}"] if problem.before else []),
            *(["--resolution=lowest-direct"] if problem.lowest else []),
            progress=self.progress, env={"MACOSX_DEPLOYMENT_TARGET": f"{MACOS}.0"},
        )  # fmt: skip

    def _package(self, entry: dict[str, Any], extras: tuple[str, ...], index: str) -> Package:
        known = {"name": entry["name"], "version": entry.get("version"), "extras": extras}
        if vcs := entry.get("vcs"):
            inner = f"#subdirectory={vcs['subdirectory']}" if vcs.get("subdirectory") else ""
            return Package(**known, url=_stored(f"git+{vcs['url']}@{vcs['commit-id']}{inner}"))
        if directory := entry.get("directory"):
            return Package(
                **known, path=self._relative(directory["path"]), editable=directory.get("editable", False)
            )
        file = self._chosen_file(entry)
        place = file.get("url") or file["path"]
        known |= {"file": _file_name(file), "sha256": file.get("hashes", {}).get("sha256")}
        if "url" not in file:
            return Package(**known, path=self._relative(place))
        routed = bool(self.torch_index) and _same_place(index, self.torch_index or "")
        linked = any(_same_place(index, link) for link in self.find_links)
        if place.startswith("file:") and (
            "archive" in entry or _is_in_folders(path_of(place), self.find_links)
        ):
            return Package(**known, path=self._relative(str(path_of(place))))
        inner = f"#subdirectory={file['subdirectory']}" if file.get("subdirectory") else ""
        url = _stored(place).partition("#")[0] + inner
        return Package(
            **known, url=url if routed or linked or "archive" in entry else None, from_torch_index=routed
        )

    def _hashed(self, package: Package, entry: dict[str, Any]) -> Package:
        """Give a package its sha256, by downloading its file if the index states none."""
        if package.sha256 or not package.file or package.path:
            return package
        self.progress(f"Downloading {package.file} to hash it, since its index gives no sha256")
        sources = self.uv.sources
        session = open_session(self.torch_index, *self.find_links, sources=sources)
        return replace(package, sha256=sha256_of(session, self._chosen_file(entry)["url"]))

    def _chosen_file(self, entry: dict[str, Any]) -> dict[str, Any]:
        """Choose among the wheels that uv lists: the one that was locked before, or else the one an installer
        prefers.
        """
        platform = replace(self.target, glibc=None)
        ranks = {
            _file_name(wheel): rank
            for wheel in entry.get("wheels", [])
            if (rank := wheel_rank(_file_name(wheel), platform, self.python)) is not None
        }
        file: dict[str, Any] | None = max(
            (wheel for wheel in entry.get("wheels", []) if _file_name(wheel) in ranks),
            key=lambda wheel: (
                _file_name(wheel) in self.kept_files,
                -ranks[_file_name(wheel)],
                parse_wheel_filename(_file_name(wheel))[2],
            ),
            default=entry.get("archive") or entry.get("sdist"),
        )
        if file is None:
            raise Refused(
                f"{entry['name']} has no file for the target's Python and platform",
                "Pin another release of it.",
            )
        return file

    def _relative(self, path: str) -> str:
        return Path(os.path.relpath(self.uv.folder / path, self.lock_folder.absolute())).as_posix()


def _is_in_folders(file: Path, find_links: Sequence[str]) -> bool:
    """Whether a --find-links folder holds the file, or a --find-links page on disk may link to it."""
    places = (path_of(link) if link.startswith("file:") else Path(link) for link in find_links)
    return any(os.path.isfile(place) or place.resolve() == file.parent.resolve() for place in places)  # noqa: PTH113


def _stored(url: str) -> str:
    return without_credentials(with_login_variables(url))


def _same_place(first: str, second: str) -> bool:
    return (
        len({without_any_login(without_credentials(expanded(url))).rstrip("/") for url in (first, second)})
        == 1
    )


def _file_name(file: dict[str, Any]) -> str:
    name: str = file.get("name") or unquote(urlsplit(file.get("url") or file["path"]).path.rpartition("/")[2])
    return name

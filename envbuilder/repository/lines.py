"""Turn what a repository declares, and what its code imports, into the requirements of a request."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace
from packaging.utils import canonicalize_name

from envbuilder.core.finding import Finding
from envbuilder.core.request import UserRequirement
from envbuilder.core.urls import split_git_url
from envbuilder.core.versions import exact_version, parse_requirement, version
from envbuilder.matrix.store import Matrix
from envbuilder.repository.known import KnownPackages
from envbuilder.rules.demands import follows_torch, name_of
from envbuilder.wheels.code_imports import Import

FREEZE_LINES = 30  # a file with this many exact pins, and little else, is taken for `pip freeze` output
_COMES_WITH_TORCH = ("nvidia-", "cuda-", "triton", "pytorch-triton")


@dataclass
class RequestLines:
    """Collects the requirements of a request.

    If two files name the same package, the first that limits its version is used.
    """

    matrix: Matrix
    known: KnownPackages
    imports: Sequence[Import]
    text: str  # all of the code, without its comments
    date: str | None
    lines: list[UserRequirement] = field(default_factory=list)
    preferred: dict[str, str] = field(default_factory=dict)  # versions that are kept where they fit
    offered: list[UserRequirement] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)

    @property
    def names(self) -> set[str]:
        return {name for line in self.lines if not line.constraint and (name := name_of(line))}

    def add_file(self, lines: Sequence[UserRequirement]) -> None:
        lines = [self._for_any_build(self._as_release(line)) for line in lines]
        if _is_freeze(lines):
            lines = self._needed_of_freeze(lines)
        earlier = {name_of(line) for line in self.lines if _is_limited(line)} - {None}
        for line in lines:
            name = name_of(line)
            if not name and canonicalize_name(_git_source(line)[0].rpartition("/")[2]) in earlier:
                continue  # a git URL with no name is taken for the package that its repository is named after
            if name in self.known.compiled and not (line.constraint or self._is_imported(name or "")):
                line = replace(line, prebuilt_only=True, constraint=not self._is_used_indirectly(name or ""))
                if line.constraint and name not in self.names:
                    message = f"left out {name}, which must be compiled, and which the code does not use"
                    self._note("left-out", message, line, f"`envbuilder add {name}` adds it.")
            if line.constraint or name not in earlier or name not in self.names:
                self.lines.append(line)

    def add_suggestions(self, lines: Iterable[UserRequirement]) -> None:
        """Add a README's requirements. The target decides torch, so a version of torch there is only a preference."""
        for line in lines:
            name = name_of(line) or ""
            if name not in self.names:
                self.add_file([self._as_preference(line) if follows_torch(name, self.matrix) else line])

    def add_imported(self) -> None:
        """Add a package for each import that no requirement supplies, if the repository or the matrix names one."""
        offers: dict[str, UserRequirement] = {}
        for line in self.offered:
            if (name := name_of(line)) and not _has_url(line) and not _is_limited(offers.get(name)):
                offers[name] = line if name not in offers or _is_limited(line) else offers[name]
        for item in self.imports:
            module, certain = module_of(item, self.known), not (item.optional or item.in_function)
            if self.known.supplier(module, self.names):
                continue
            name = self.known.supplier(module, offers)
            if not (name or item.optional):
                name = self.known.owner(module)
            if name and (certain or name not in self.known.compiled | self.known.large):
                self._add_for(name, offers.get(name), item.file, item.line, module)
        for row in self.known.indirect:
            through = next((item for item in self.imports if item.top == row.through), None)
            if (
                through
                and row.id not in self.names | self.known.compiled
                and self._is_used_indirectly(row.id)
            ):
                pins = (_pin(line) for line in self.lines if name_of(line) == row.through)
                if self._existed(row.id) and all(version(pin) >= version(row.since) for pin in pins if pin):
                    self._add_for(row.id, offers.get(row.id), through.file, through.line, None)
        # If the requirements do not limit a package, prefer the version in the README, which the authors used.
        for name in self.names & offers.keys():
            if not any(_is_limited(line) for line in self.lines if name_of(line) == name):
                self._as_preference(offers[name])

    def _add_for(
        self, name: str, offer: UserRequirement | None, file: str, line: int, module: str | None
    ) -> None:
        offer = offer or UserRequirement(requirement=name, file=file, line=line)
        offer = self._as_preference(offer) if follows_torch(name, self.matrix) else offer
        self.lines.append(replace(offer, added=True, module=module))

    def _as_preference(self, line: UserRequirement) -> UserRequirement:
        """Return the line without its exact version, which becomes the preferred one."""
        if not (pin := _pin(line)):
            return line
        self.preferred.setdefault(name_of(line) or "", version(pin).public)
        return replace(line, requirement=re.sub(r"\s*===?\s*[^\s;]+", "", line.requirement, count=1))

    def _needed_of_freeze(self, lines: Sequence[UserRequirement]) -> list[UserRequirement]:
        """Return the lines of a `pip freeze` listing that the code needs. The other lines' versions become preferences."""
        names = [name for line in lines if (name := name_of(line))]
        imported = {self.known.supplier(module_of(item, self.known), names) for item in self.imports}
        indirect = {row.id for row in self.known.indirect}
        needed = []
        for line in lines:
            name = name_of(line)
            if not name or name in imported:
                needed.append(line)
            elif name in indirect:
                needed.append(self._as_preference(line))
            elif not name.startswith(_COMES_WITH_TORCH):
                self.offered.append(self._as_preference(line))
        message = (
            f"this file lists a whole environment: took the {len(needed)} of its {len(lines)} packages "
            "that the code needs, and used its versions for their dependencies"
        )
        self._note(
            "freeze", message, replace(lines[0], line=None), f"To take them all, give -r {lines[0].file}."
        )
        return needed

    def _as_release(self, line: UserRequirement) -> UserRequirement:
        """Replace a git requirement on the main branch of a package that the matrix tracks with a release.

        The first release after the request's date is preferred, since it contains the main branch's code of that date.
        """
        place, commit = _git_source(line)
        name = next((row.id for row in self.matrix.tracked.values() if row.source.lower() == place), None)
        if not (name and self.date) or commit not in ("", None, "main", "master"):
            return line
        later = [
            row.version
            for row in self.matrix.releases(name).values()
            if (row.released or "") > self.date[:10]
        ]
        if not later:
            return line
        message = f"took a release of {name} for its main branch, from {later[-1]}, the first after {self.date[:10]}"
        self._note("git-to-release", message, line)
        self.preferred[name] = later[-1]
        extras = re.search(r"\[.*?\]", line.requirement)
        return replace(line, requirement=name + (extras[0] if extras else ""), editable=False)

    def _for_any_build(self, line: UserRequirement) -> UserRequirement:
        """Turn torch==1.13.1+cu116 into torch==1.13.1: the authors chose that build for their own machine."""
        if _has_url(line) or not follows_torch(name_of(line) or "", self.matrix):
            return line
        return replace(line, requirement=re.sub(r"\+[\w.]+", "", line.requirement))

    def _is_imported(self, name: str) -> bool:
        """Return whether the code imports package `name`. An import under a `try` or an `if` does not count."""
        modules = (module_of(item, self.known) for item in self.imports if not item.optional)
        return any(self.known.supplier(module, [name]) for module in modules)

    def _is_used_indirectly(self, name: str) -> bool:
        return any(
            row.pattern and re.search(row.pattern, self.text) for row in self.known.indirect if row.id == name
        )

    def _existed(self, name: str) -> bool:
        days = [row.released or "" for row in self.matrix.releases(name).values()]
        return not (self.date and days) or min(days) <= self.date[:10]

    def _note(self, code: str, message: str, line: UserRequirement, remedy: str = "") -> None:
        note = Finding(
            code=code, severity="note", message=message, remedy=remedy, file=line.file, line=line.line
        )
        self.findings += [] if note in self.findings else [note]


def module_of(item: Import, known: KnownPackages) -> str:
    """Return the module that tells which package is needed: `yaml`, or `google.protobuf` for a shared top folder."""
    inner = (".".join(f"{item.module}.{name}".split(".")[:2]) for name in item.names or ("",))
    return next((name for name in inner if name in known.owners), item.top)


def _git_source(line: UserRequirement) -> tuple[str, str]:
    """Return the repository's address, in lower case, and the branch or commit. Both are "" if it is no git line."""
    url = re.search(r"git\+(\S+)", line.requirement)
    repository, commit, _ = split_git_url(url[0]) if url else ("", "", "")
    return repository.removeprefix("git+").lower().rstrip("/").removesuffix(".git"), commit


def _pin(line: UserRequirement) -> str | None:
    parsed = parse_requirement(line.requirement)
    return exact_version(str(parsed.specifier)) if parsed and "===" not in line.requirement else None


def _has_url(line: UserRequirement) -> bool:
    parsed = parse_requirement(line.requirement)
    return not parsed or bool(parsed.url)


def _is_limited(line: UserRequirement | None) -> bool:
    parsed = parse_requirement(line.requirement) if line else None
    return bool(parsed and (parsed.specifier or parsed.url))


def _is_freeze(lines: Sequence[UserRequirement]) -> bool:
    """Return whether the lines look like the output of `pip freeze`.

    Such output is long, has almost no ranges, and lists indirect dependencies that nobody writes by hand.
    """
    ranges = sum(_is_limited(line) and not (_pin(line) or _has_url(line)) for line in lines)
    along = {"certifi", "idna", "urllib3", "charset-normalizer", "six", "markupsafe"} & set(
        map(name_of, lines)
    )
    return len(lines) >= FREEZE_LINES and ranges <= len(lines) // 10 and len(along) > 1

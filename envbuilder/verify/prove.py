"""Check that a set of packages can be imported together, by reading their code. This check is called the proof.

This module fetches the packages' files, simulates their imports without running any of their code, and records which
packages could be checked.
"""

import gc
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

from msgspec.structs import replace

from envbuilder.core.coverage import Coverage
from envbuilder.core.errors import Unavailable
from envbuilder.core.files import to_plain
from envbuilder.core.finding import Finding
from envbuilder.core.value import Progress, silent
from envbuilder.matrix.rows import ModuleOwner
from envbuilder.matrix.store import Matrix
from envbuilder.rules.hardware import glibc_of
from envbuilder.verify.entries import Entry
from envbuilder.verify.link import Linked, link
from envbuilder.verify.metadata import metadata_findings
from envbuilder.verify.model import ModelJudge
from envbuilder.verify.model_code import code_of
from envbuilder.verify.package import CodeFiles, PackageFiles
from envbuilder.verify.question import OWN_CODE, SCRIPTS, Question, entries_of, script_module
from envbuilder.verify.summaries import analyser_digest
from envbuilder.verify.wording import Problem, problems_of
from envbuilder.verify.world import Setting
from envbuilder.wheels.cache import digest, recall, remember
from envbuilder.wheels.code import Code
from envbuilder.wheels.distribution import Absent, Distribution, FilesUnreachable, Texts
from envbuilder.wheels.index import Index

_RECURSION = 8000  # a chain of imports is a few hundred modules long
_WORKERS = 8


@dataclass(frozen=True)
class Proof:
    problems: tuple[Problem, ...]
    coverage: Coverage
    in_part: Mapping[str, str]  # for each package that was checked only in part: what was skipped
    # What the search for other releases needs, to link again with one package replaced.
    packages: Mapping[str, PackageFiles]
    setting: Setting
    prover: "Prover"

    @property
    def findings(self) -> list[Finding]:
        return [problem.finding for problem in self.problems]


@contextmanager
def needing_the_index() -> Iterator[None]:
    """Turn a failure of the package index into exit status 3, so that no verdict is based on incomplete files."""
    try:
        yield
    except FilesUnreachable as error:
        raise Unavailable(
            f"the packages cannot be checked without their files, and {error}",
            "Try again, or name a mirror with --index-url. "
            "`check --offline` and `lock --no-proof` use only envbuilder's built-in rules.",
            code="index-unreachable",
        ) from None


class Prover:
    """Runs the proof on sets of packages, and keeps the files that it has parsed for the next set."""

    def __init__(self, index: Index, matrix: Matrix, progress: Progress = silent) -> None:
        self.index, self.matrix, self.progress = index, matrix, progress
        self._owners = {
            name: package
            for row in matrix.table("modules", ModuleOwner)
            for name, package in row.modules.items()
        }
        self._kept: dict[object, PackageFiles] = {}

    def files_of(self, distributions: Sequence[Distribution]) -> list[PackageFiles]:
        """Fetch the lists of files together. Raises `FilesUnreachable` if the site's index fails."""
        keys = [distribution.key or distribution for distribution in distributions]
        new = {key: item for key, item in zip(keys, distributions, strict=True) if key not in self._kept}
        with ThreadPoolExecutor(_WORKERS) as pool:
            self._kept |= zip(new, pool.map(PackageFiles, new.values()), strict=True)
        return [self._kept[key] for key in keys]

    def prove(self, distributions: Sequence[Distribution], question: Question) -> Proof:
        """Run the proof on one set of packages. Raises `Unavailable` if the site's index fails."""
        self.progress(f"Reading the files of {len(distributions)} packages")
        target = replace(question.target, glibc=glibc_of(question.target, self.matrix))
        setting = Setting(question.python, target, question.complete, self._owners, question.cuda)
        scripts = {f"{script_module(at)}.py": text for at, text in enumerate(question.scripts)}
        with needing_the_index():
            listed = self.files_of([*distributions, *([Texts(SCRIPTS, scripts)] if scripts else [])])
            listed += [self._code(question.code)] if question.code and not scripts else []
            if question.model and (model_code := code_of(question.model)):
                listed += self.files_of([model_code])
            packages = {package.name: package for package in sorted(listed, key=lambda item: item.name)}
            while True:
                try:
                    return self._prove(packages, setting, question)
                except FilesUnreachable:
                    if not (lost := _lost_from_other_sources(packages)):
                        raise
                    packages |= lost

    def _code(self, paths: tuple[str, ...]) -> PackageFiles:
        if paths not in self._kept:
            self._kept[paths] = CodeFiles(Code(paths))
        return self._kept[paths]

    def _prove(self, packages: Mapping[str, PackageFiles], setting: Setting, question: Question) -> Proof:
        model = ModelJudge(question.model, packages, setting, self.matrix) if question.model else None
        entries = [*entries_of(question, packages, self.matrix), *(model.entries if model else ())]
        # If the user's code is given, it shows which parts of a package matter, so the rest is not explored.
        explore = question.explore and not isinstance(packages.get(SCRIPTS), CodeFiles)
        explored = packages.keys() & question.named if explore else ()
        linked = self.link(packages, setting, entries, explored=explored)
        installed = {name: package for name, package in packages.items() if name not in OWN_CODE}
        problems = [
            *map(Problem, metadata_findings(installed, question, self.matrix)),
            *problems_of(linked.breaks, packages, self._owners),
            *(model.problems() if model else ()),
        ]
        unreadable = linked.unreadable | {
            name: why for name, item in packages.items() if (why := item.unreadable)
        }
        for row in self.matrix.needs:
            if row.nvcc and row.package in packages and not packages[row.package].distribution.built:
                unreadable.setdefault(
                    row.package, "the files that its build compiles or downloads are not on the index"
                )
        checked = tuple(name for name in packages if name not in unreadable and name not in OWN_CODE)
        coverage = Coverage(
            checked=checked,
            not_imported=tuple(name for name in checked if name not in linked.imported),
            unreadable=dict(sorted(unreadable.items())),
        )
        return Proof(tuple(problems), coverage, linked.in_part, packages, setting, self)

    def link(
        self,
        packages: Mapping[str, PackageFiles],
        setting: Setting,
        entries: Sequence[Entry],
        *,
        explored: Collection[str] = (),
        skipped: Collection[str] = (),
    ) -> Linked:
        """Run `link` on the entry points, or return the cached result for the same inputs.

        Nothing is cached after a network failure.
        """
        # The reason why a package is unreadable does not affect the result, so it is not part of the cache key.
        contents = {
            name: (item.version, bool(item.unreadable) or item.distribution.key, item.distribution.file)
            for name, item in sorted(packages.items())
        }
        parts = (
            contents,
            setting.python,
            to_plain(setting.target),
            setting.complete,
            setting.cuda,
            self._owners,
        )
        asked = (entries, sorted(explored), sorted(skipped))
        known = all(key for _, key, _ in contents.values())
        key, topic = f"links/{analyser_digest()}" if known else None, digest(*parts, *asked)
        if (linked := recall(key, topic, Linked)) is None:
            with _room_for_syntax_trees():
                linked = link(
                    list(packages.values()),
                    setting,
                    entries,
                    explored=explored,
                    skipped=skipped,
                    progress=self.progress,
                )
            remember(key, topic, linked)
            for package in packages.values():
                package.save_summaries()
        return linked


def _lost_from_other_sources(packages: Mapping[str, PackageFiles]) -> dict[str, PackageFiles]:
    """Return an unreadable placeholder for each package whose server has failed, unless that is the default index."""
    distributions = (package.distribution for package in packages.values())
    return {
        item.name: PackageFiles(Absent(item.name, item.version, item.failure))
        for item in distributions
        if item.failure and not item.on_index
    }


@contextmanager
def _room_for_syntax_trees() -> Iterator[None]:
    """Raise the recursion limit and pause the garbage collector, since syntax trees are deep and make no garbage."""
    sys.setrecursionlimit(max(sys.getrecursionlimit(), _RECURSION))
    gc.disable()
    try:
        yield
    finally:
        gc.collect()  # free the modules that the link created
        gc.freeze()  # the trees are reused by the next link, so later collections can skip them
        gc.enable()

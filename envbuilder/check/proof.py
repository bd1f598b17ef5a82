"""Run the proof on a file's packages, together with the dependencies that an installer would add today."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from msgspec.structs import replace

from envbuilder.check.contents import Contents
from envbuilder.check.packages import Packages
from envbuilder.check.variants import UNKNOWN, torch_build
from envbuilder.core.errors import BadInput
from envbuilder.core.finding import Finding
from envbuilder.core.sources import Sources
from envbuilder.core.value import Progress
from envbuilder.core.versions import allows, exact_version, parse_requirement, requirement_name, version
from envbuilder.lock.pinned import Examiner, PinAdvice, PinnedSet, advise, subject_of
from envbuilder.lock.proof import question_of
from envbuilder.lock.sources import complete
from envbuilder.lock.torch_index import OFFICIAL, root_of
from envbuilder.repair.history import history_of
from envbuilder.rules.demands import follows_torch, name_of
from envbuilder.rules.rules import judge
from envbuilder.verify.metadata import dependencies_in
from envbuilder.verify.prove import needing_the_index
from envbuilder.verify.question import Question, with_stack
from envbuilder.wheels.archives import local_archive, split_file_name
from envbuilder.wheels.code import YOUR_CODE
from envbuilder.wheels.distribution import Absent, Distribution, Unreadable

MAX_PACKAGES = 1000


class FileProof:
    def __init__(
        self,
        contents: Contents,
        packages: Packages,
        sources: Sources,
        ignore: Collection[str],
        progress: Progress,
    ) -> None:
        self.contents, self.packages, self.matrix = contents, packages, packages.matrix
        steps = contents.steps
        self.origins = {name: package for step in steps for name, package in step.origins.items()}
        self.lines = packages.lines
        own = next((step.index_url for step in steps if step.index_url), None)
        sources = complete(replace(sources, index_url=sources.index_url or own))
        extra = (url for step in steps for url in step.extra_indexes)
        sources = replace(sources, extra_indexes=tuple(dict.fromkeys((*extra, *sources.extra_indexes))))
        root = root_of(
            sources.torch_index_url or next((s.torch_index for s in steps if s.torch_index), OFFICIAL)
        )
        self.examiner = Examiner(
            packages.installer.python, packages.target, self.matrix, sources, self._rules,
            torch_index=f"{root}/{variant}" if (variant := self._variant("torch")) else None,
            find_links=[link for step in steps for link in step.find_links], ignore=ignore, progress=progress,
        )  # fmt: skip
        self.index = self.examiner.index
        # The versions that unpinned packages and dependencies would get today.
        self.guessed: dict[str, str] = {}
        self.notes: list[Finding] = []

    def judge(self, ruled: Sequence[Finding]) -> PinnedSet:
        """Run the proof, and merge its findings with `ruled`, the rules' findings on the file.

        Raises `Unavailable` if the index fails.
        """
        if len(self.lines) > MAX_PACKAGES:
            raise BadInput(
                f"the file has more than {MAX_PACKAGES} packages, which is too many to read from the index",
                "Split it into smaller files, or add --offline to check it by envbuilder's rules alone.",
            )
        with ThreadPoolExecutor(8) as pool:
            found = dict(zip(self.lines, pool.map(self._distribution, self.lines), strict=True))
        with needing_the_index():
            self.examiner.prover.files_of(list(found.values()))
        contents, texts = self.contents, {name: line.requirement for name, line in self.lines.items()}
        question = self._question(found)
        question = replace(question, code=contents.code or question.code, model=contents.model)
        whole = contents.nature == "record" and not self.packages.pins.conda
        if contents.nature == "request" and (resolved := self._resolved(texts, found, question)):
            self.guessed |= {
                name: item.version for name, item in resolved.items() if item is not found.get(name)
            }
            found, whole = resolved, not any(step.conda for step in contents.steps)
        if (
            contents.nature == "record" and "setuptools" not in found and not self.origins
        ):  # pip freeze leaves it out
            whole = False
        return self.examiner.judge(texts, found, replace(question, complete=whole), ruled)

    def _rules(self, versions: Mapping[str, str]) -> list[Finding]:
        """Return the rules' findings for the file's packages and machine, with `versions` replacing the file's versions."""
        pins, target = self.packages.pins, self.packages.target
        torch = versions.get("torch") if "torch" in pins.versions else None
        moved = torch and version(torch).public != version(pins.versions["torch"]).public
        build = torch_build(torch, None, None, target, self.matrix) if torch and moved else pins.build
        known = {
            name: number for name, number in versions.items() if name in pins or name in self.matrix.tracked
        }
        variants = {} if moved else pins.variants
        pins = replace(pins, versions=pins.versions | known, build=build, variants=variants)
        return judge(replace(pins, unversioned=pins.unversioned - known.keys()), target, self.matrix)

    def _variant(self, name: str) -> str | None:
        """Return the variant, such as "cu121", that the file selects for torch or an extension. None for the default."""
        pick = self.packages.picks.get(name)
        named = (
            pick
            and pick.variant not in (None, UNKNOWN)
            and not pick.channel
            and follows_torch(name, self.matrix)
        )
        return pick.variant if pick and named else None

    def _question(self, found: Mapping[str, Distribution]) -> Question:
        contents, python, target = self.contents, self.examiner.python, self.examiner.target
        if lock := contents.lock:
            return question_of(lock.request, lock.packages, target, python, self.matrix)
        roots = [root for step in contents.steps for root in step.roots]
        stated = [(name, parse_requirement(line.requirement)) for name, line in self.lines.items()]
        stated += [(requirement_name(root) or "", parse_requirement(root)) for root in roots]
        build = self.packages.pins.build
        question = Question(
            python=python,
            target=target,
            named=(),
            extras={name: tuple(sorted(line.extras)) for name, line in stated if line and line.extras},
            cuda=build.cuda if build and self.examiner.torch_index else None,
            origin="request"
            if self._is_one_install()
            else "steps"
            if contents.nature == "request"
            else "record",
            python_assumed=not self.packages.known,
        )
        if roots:
            named = [
                name for name in dict.fromkeys(filter(None, map(requirement_name, roots))) if name in found
            ]
            return with_stack(replace(question, named=tuple(named)), named, self.matrix)
        # A line that another package requires may be there only for that package.
        packages = {item.name: item for item in self.examiner.prover.files_of(list(found.values()))}
        needed = dependencies_in(packages, question)
        question = replace(
            question,
            named=tuple(name for name in self.lines if name not in needed),
            mentioned=tuple(name for name in self.lines if name in needed and contents.nature != "record"),
        )
        return with_stack(question, self.lines, self.matrix)

    def _is_one_install(self) -> bool:
        """Return whether the whole file is installed by one run of pip or uv, which rejects pins that conflict."""
        steps = self.contents.steps
        return (
            self.contents.nature == "request" and len(steps) == 1 and not (steps[0].no_deps or steps[0].conda)
        )

    def _distribution(self, name: str) -> Distribution:
        """Return the exact wheel or source release that the file would install for a package, or `Absent`."""
        if origin := self.origins.get(name):
            if self.contents.lock:
                return self.index.locked(origin, Path(self.lines[name].file or "").parent)
            return self.index.listed(origin)
        text = self.lines[name].requirement
        line, pick = parse_requirement(text), self.packages.picks.get(name)
        if line and line.url:
            stated = split_file_name(line.url.partition("#")[0].rpartition("/")[2].replace("%2B", "+"))
            return self.index.at_url(name, stated[1] if stated else "", line.url)
        if not line:
            return self.index.at_url(name, "", text) if "://" in text else local_archive(Path(text), name)
        number = pick.version if pick and pick.version else exact_version(str(line.specifier))
        if pick and pick.channel:
            return Absent(name, number or "", "conda installs it, and its files are not a wheel's")
        if not number and self.contents.nature != "request":
            return Absent(name, "", "its version is not known")
        try:
            releases = list(self.index.releases(name))
        except Unreadable as error:
            return Absent(name, number or "", error, on_index=True)
        if number and version(number).is_devrelease and version(number) not in releases:
            return Absent(name, number, "it is a development build, which the index does not have")
        if not number or (pick and pick.estimated):
            fitting = [
                str(item)
                for item in self.index.final_releases(name)
                if allows(str(line.specifier), str(item))
            ]
            number = self.guessed[name] = number or (fitting[-1] if fitting else "")
        if not number:
            return Absent(name, "", "the index has no release in its range")
        variant = self._variant(name) if not version(number).local else None
        return self.index.release(name, f"{number}+{variant}" if variant else number)

    def _resolved(
        self, texts: Mapping[str, str], found: Mapping[str, Distribution], question: Question
    ) -> dict[str, Distribution] | None:
        """Resolve the unpinned packages and the dependencies. The file's pins override the packages' own requirements."""
        with needing_the_index():
            pinned = [
                name for name, item in found.items()
                if name not in self.guessed or not self.examiner.is_wheel_of_the_index(item)
            ]  # fmt: skip
        # Without these lower limits, uv would choose releases that are years old in order to keep the newest fsspec.
        picks = self.packages.picks.items()
        floors = [
            f"{name}>={version(pick.version).major}"
            for name, pick in picks
            if pick.estimated and pick.version
        ]
        for limits in dict.fromkeys((tuple(floors), ())):
            if resolved := self.examiner.resolve(texts, found, question, pinned=pinned, limits=limits):
                return resolved
        self.notes.append(
            Finding(
                code="not-judged",
                severity="note",
                message="uv could not resolve the file's dependencies, so only the file's own packages were read",
                remedy="Check the output of `pip freeze`, or lock the file with `envbuilder lock -r`.",
            )
        )
        return None

    def placed(self, judged: PinnedSet) -> tuple[list[Finding], PinAdvice | None]:
        """Return the findings with their lines in the file, and the changes of version that were tested to fix them."""
        own = set(judged.proof.findings)
        findings = {
            finding: placed
            for finding in judged.findings
            for placed in (self._placed(finding, judged) if finding in own else [finding])
        }
        worthwhile = any(
            finding.severity == "error" or (finding in own and finding.known_failure) for finding in findings
        )
        advice = advise(judged) if worthwhile and not self.contents.lock else None
        cleared = set(map(subject_of, advice.cleared)) if advice else set()
        results = []
        for finding, placed in findings.items():
            helpful = advice if subject_of(finding) in cleared else None
            remedy = f"{_history(finding, judged, helpful)} {_remedy(finding, helpful)}".strip()
            results.append(replace(placed, remedy=remedy, fixes=()) if finding in own else placed)
        return results, advice

    def _placed(self, finding: Finding, judged: PinnedSet) -> Iterator[Finding]:
        """Attach a finding to its line in the file. An error in a dependency whose version was guessed becomes a warning."""
        own = [self.lines[name] for name in finding.packages if name in self.lines]
        guesses = [name for name in finding.packages if name in self.guessed]
        unnamed = [name for name in guesses if name not in self.lines]
        problem = judged.problem_of(finding)
        main = (
            problem and problem.breaks and problem.breaks[0].entry.rank != "public" and finding.known_failure
        )
        if unnamed and finding.severity != "error" and not ((own and main) or finding.file):
            return
        line = min(
            own, key=lambda line: name_of(line) in self.guessed, default=next(iter(self.lines.values()))
        )
        today = ", ".join(f"{name} {self.guessed[name]}" for name in guesses)
        may_be_there = (
            finding.code == "missing-module"
            and len(own) < len(finding.packages)
            and self.contents.nature == "request"
        )
        on_another_python = "python" in finding.packages and not self.packages.known
        # A model's problem stays an error, because even the newest release that the pins allow has it.
        may_differ = unnamed and not (problem and problem.fits)
        lenient = may_differ or finding.code == "outside-extra" or may_be_there or on_another_python
        yield replace(
            finding,
            severity="warning" if lenient else finding.severity,
            message=finding.message + (f" (an installer would take {today} today)" if today else ""),
            file=finding.file or line.file,
            line=finding.line if finding.file else line.line,
        )


def _history(finding: Finding, judged: PinnedSet, advice: PinAdvice | None) -> str:
    """Say which release removed a name that the user's code needs, if the advice is to downgrade. Otherwise return ""."""
    problem = judged.problem_of(finding)
    if not (advice and problem and problem.breaks and problem.breaks[0].fault.user == YOUR_CODE):
        return ""
    if not any(text.startswith(f"{problem.breaks[0].fault.provider}<") for text in advice.requirements):
        return ""
    with needing_the_index():
        return history_of(problem, judged.proof)


def _remedy(finding: Finding, advice: PinAdvice | None) -> str:
    if advice:
        own = [text for text in advice.requirements if requirement_name(text) in finding.packages]
        new = [text for text in advice.requirements if text == requirement_name(text)]
        if finding.code == "missing-module" and new and set(own) <= set(new):
            return f"Add {' and '.join(own or new)}."
        rest = ", with the other changes below" if own and len(own) < len(advice.requirements) else ""
        return f"Use {' and '.join(own or advice.requirements)}{rest}."
    unfixed = "No other release was found to fit. " if finding.severity == "error" and finding.found else ""
    return f"{unfixed}{finding.remedy}" or "No other release was found to fit."

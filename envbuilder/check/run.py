"""`check`: check each file separately, without installing anything and without a GPU."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from envbuilder.check.contents import Contents
from envbuilder.check.images import glibc_of_image, image_findings
from envbuilder.check.outcomes import merged_findings, outcomes_of
from envbuilder.check.packages import Packages
from envbuilder.check.read import read_contents
from envbuilder.core.coverage import Coverage, not_judged
from envbuilder.core.errors import BadInput, EnvbuilderError, Refused, Unavailable
from envbuilder.core.files import read_text
from envbuilder.core.finding import Finding, Severity, by_severity, errors
from envbuilder.core.hardware import Host, Target
from envbuilder.core.lock import Lock
from envbuilder.core.shell import command_line
from envbuilder.core.sources import Sources
from envbuilder.core.value import Dotted, Progress, Value, silent
from envbuilder.host.target import TargetFlags
from envbuilder.hub.files import ModelFiles, read_locked_model, read_model
from envbuilder.hub.names import is_repo
from envbuilder.matrix.store import Matrix
from envbuilder.repair.judge import is_waived, judged, parse_waivers
from envbuilder.requirements.listed import Place
from envbuilder.rules.hardware import wrong_platform

_IN_A_FOLDER = ("envbuilder.lock", "requirements*.txt", "environment.y*ml", "pyproject.toml", "uv.lock",
                "pylock*.toml", "poetry.lock", "Dockerfile*")  # fmt: skip
_UNREAD = ("bad-input", "nothing-understood")
_OF_LOCKING = ("conda-only", "option-ignored")
_KINDS = (
    "requirements, pip list, conda list, environment.yml, pyproject.toml, a lock, a Dockerfile or collect_env"
)


class CheckedFile(Value, frozen=True, kw_only=True):
    file: str
    kind: str | None = None  # None for a file that could not be read
    target: str | None = None
    pins: dict[str, str] = {}  # noqa: RUF012 (msgspec copies it); the versions that were judged
    estimated: tuple[str, ...] = ()  # the unpinned packages among `pins`, whose versions are today's
    unjudged: tuple[str, ...] = ()  # the packages that neither a rule nor the proof has looked at
    coverage: Coverage = Coverage()
    advice: tuple[str, ...] = ()  # changed requirements that were resolved and checked together
    findings: tuple[Finding, ...] = ()


class Checked(Value, frozen=True, kw_only=True):
    files: tuple[CheckedFile, ...]
    findings: tuple[Finding, ...]

    @property
    def exit_status(self) -> int:
        codes = {finding.code for finding in errors(self.findings)}
        return BadInput.exit_status if codes & set(_UNREAD) else Refused.exit_status if codes else 0

    def as_json(self) -> dict[str, object]:
        keys = ("file", "kind", "target", "pins", "estimated", "unjudged", "advice")
        return {
            "findings": [finding.as_json() for finding in self.findings],
            "not_judged": [finding.message for finding in self.findings if finding.code == "not-judged"],
            "files": [
                {key: getattr(file, key) for key in keys} | {"proof": file.coverage.as_json()}
                for file in self.files
            ],
        }


def check_files(
    paths: Sequence[Path],
    flags: TargetFlags,
    matrix: Matrix,
    *,
    python: Dotted | None = None,
    code: Sequence[str] = (),
    model: str | None = None,
    container: bool = False,
    strict_driver: bool = False,
    ignore: Collection[str] = (),
    sources: Sources | None = None,
    progress: Progress = silent,
) -> Checked:
    """Check each file. An unreadable file becomes a finding. With no `sources` (--offline), only the rules are used."""
    if sources is None and (code or model is not None):
        flag = "--code" if code else "--model"
        raise BadInput(
            f"{flag} needs the packages' files from the index, and --offline forbids that",
            f"Leave out --offline, or run `envbuilder doctor {flag}` where the packages are installed.",
        )
    model_files = None
    if sources and model is not None:
        model_files = read_model(model, matrix, endpoint=sources.hf_endpoint, progress=progress)
    sources = sources and replace(sources, trusted=False)
    checker = _Checker(
        flags,
        matrix,
        python,
        tuple(code),
        model_files,
        container,
        strict_driver,
        parse_waivers(ignore),
        sources,
        progress,
    )
    files = [checker.check(path) for path in dict.fromkeys(_files(paths))]
    found = dict.fromkeys(
        finding for file in files for finding in file.findings if not is_waived(finding, checker.ignore)
    )
    return Checked(
        files=tuple(files),
        findings=tuple(
            finding if finding.remedy else replace(finding, remedy="Nothing has to change.")
            for finding in found
        ),
    )


def _files(paths: Sequence[Path]) -> Iterator[Path]:
    for path in paths:
        inside = (
            [file for name in _IN_A_FOLDER for file in sorted(path.glob(name))] if path.is_dir() else [path]
        )
        if not inside:
            raise BadInput(
                f"the folder {path} holds no file that `check` can read", f"Name a file: {_KINDS}."
            )
        yield from inside


@dataclass
class _Checker:
    flags: TargetFlags
    matrix: Matrix
    python: Dotted | None
    code: tuple[str, ...]
    model: ModelFiles | None
    container: bool
    strict_driver: bool
    ignore: Collection[str]
    sources: Sources | None
    progress: Progress

    def __post_init__(self) -> None:
        self.target, self.notes = self.flags.resolve(self.matrix, container=self.container, partial=True)

    def check(self, path: Path) -> CheckedFile:
        try:
            if path.name == "envbuilder.yaml":
                return self._request(path)
            # A wheel's file name states its package and version.
            text = (
                str(path.resolve(strict=False))
                if path.suffix == ".whl" and path.is_file()
                else read_text(path)
            )
            contents = read_contents(text, path, self.target, self.python, self.matrix)
            return self._every_outcome(contents, str(path))
        except Unavailable:
            raise
        except EnvbuilderError as error:
            unread = replace(error.as_finding(), code="bad-input", file=str(path))
            return CheckedFile(file=str(path), findings=(unread,))

    def _every_outcome(self, contents: Contents, file: str) -> CheckedFile:
        """Check every environment and branch of a file, and merge the findings.

        The reported versions are those of the first environment and branch that has any.
        """
        outcomes = enumerate(outcomes_of(contents, file))
        judged = [(outcome, self._judged(outcome.contents, file, aside=at > 0)) for at, outcome in outcomes]
        first = next((one for _, one in judged if one.pins), judged[0][1])
        if len(judged) == 1 or not first.pins:
            return first
        findings = merged_findings(
            [
                (
                    outcome,
                    [found for found in one.findings if one.pins or not found.code.startswith("nothing-")],
                )
                for outcome, one in judged
            ]
        )
        unjudged = dict.fromkeys(name for _, one in judged for name in one.unjudged)
        return replace(first, findings=tuple(by_severity(findings)), unjudged=tuple(unjudged))

    def _judged(self, contents: Contents, file: str, *, aside: bool) -> CheckedFile:
        top = Place(file=file, line=1)
        target, notes = self._target_of(contents)
        packages = Packages(contents, target, self.python, self.matrix)
        # Findings that only say what `lock` would leave out do not apply to `check`.
        read = [
            finding for step in contents.steps for finding in step.findings if finding.code not in _OF_LOCKING
        ]
        findings = [*contents.findings, *read]
        for base in contents.bases:
            findings += image_findings(base, contents.variables, target, self.matrix)
        if isinstance(contents.machine, Target) and (wrong := wrong_platform(contents.machine, target)):
            findings.append(replace(wrong, file=file, line=1))
        ruled = packages.findings(strict_driver=self.strict_driver) if packages.picks else []
        garbled = not packages.picks and any(finding.code == "not-understood" for finding in read)
        merged, versions, coverage, advice = self._with_proof(contents, packages, ruled, garbled=garbled)
        unread = coverage.unreadable
        # A release that the matrix lacks needs no note if its wheel has been read.
        merged = [
            found
            for found in merged
            if not (found in ruled and found.code == "not-judged" and versions.keys() & found.packages)
        ]
        unjudged = {name: why for name, why in unread.items() if name not in packages.pins.versions}
        findings += _unread(unread, packages)
        if packages.picks or versions or errors(merged):
            findings += [*merged, *notes, *_unknowns(target, contents)]
        elif not contents.bases or aside:
            said = (*_nothing(packages, read, top), *(() if garbled else _unread(unread, packages)))
            return CheckedFile(
                file=file,
                kind=contents.kind,
                unjudged=() if garbled else tuple(unjudged),
                coverage=coverage,
                findings=said,
            )
        else:
            findings.append(
                top.not_judged(
                    "the file installs no package that envbuilder has a rule for",
                    "Check the requirements files that it copies.",
                )
            )
        return CheckedFile(
            file=file,
            kind=contents.kind,
            target=target.label,
            pins={name: versions[name] for name in packages.lines if name in versions}
            | packages.pins.versions,
            unjudged=tuple(unjudged),
            coverage=coverage,
            advice=advice,
            estimated=tuple(name for name, pick in packages.picks.items() if pick.estimated),
            findings=tuple(by_severity(_with_command(finding, contents.kind) for finding in findings)),
        )

    def _with_proof(
        self, contents: Contents, packages: Packages, ruled: Sequence[Finding], *, garbled: bool
    ) -> tuple[list[Finding], dict[str, str], Coverage, tuple[str, ...]]:
        """Return all findings, the versions that were read, the state of each package, and the changes to advise."""
        ignore = (*self.ignore, *(contents.lock.request.ignore if contents.lock else ()))
        if contents.lock and contents.lock.coverage.assumed and not (self.code or self.model):
            return judged(ruled, (), ignore), {}, contents.lock.coverage, ()
        if self.sources is None or garbled or not packages.lines:
            why = "--offline" if self.sources is None else "the file was not understood"
            return judged(ruled, (), ignore), {}, Coverage(unreadable=dict.fromkeys(packages.lines, why)), ()
        from envbuilder.check.proof import FileProof

        contents = replace(contents, code=self.code, model=self.model or self._model_of(contents.lock))
        file_proof = FileProof(contents, packages, self.sources, ignore, self.progress)
        pinned = file_proof.judge(ruled)
        findings, advice = file_proof.placed(pinned)
        coverage, first = pinned.proof.coverage, next(iter(packages.lines.values()))
        notes = [*file_proof.notes, *not_judged(pinned.proof.in_part, "read in part")]
        findings += (replace(note, file=first.file, line=first.line) for note in notes)
        if coverage.checked:
            message = (
                "what shows only when code runs: changed behaviour, and the choice of kernels on this GPU"
            )
            findings.append(
                Place().not_judged(message, "After installing, run `envbuilder smoke` to test that.")
            )
        versions = {name: number for name, number in pinned.versions.items() if name in coverage.checked}
        return findings, versions, coverage, advice.requirements if advice else ()

    def _model_of(self, lock: Lock | None) -> ModelFiles | None:
        """Read the model that a lock was made for, if it is a Hub id. A local path may mean other files on this machine."""
        model = lock.request.model if lock else None
        if not (model and self.sources and is_repo(model.name)) or model.name.endswith(".json"):
            return None
        return read_locked_model(
            model, None, self.matrix, endpoint=self.sources.hf_endpoint, progress=self.progress
        )

    def _target_of(self, contents: Contents) -> tuple[Target, list[Finding]]:
        """Return the target for a file: the machine that the file describes, completed or replaced by the flags."""
        flags, own = self.flags, contents.machine
        target, notes = self.target, self.notes
        if isinstance(own, Target) and not (flags.host or flags.gpus or flags.cpu):
            target = replace(own, driver=target.driver if flags.driver else own.driver)
            target, notes = replace(target, glibc=self.target.glibc) if flags.glibc else target, []
        elif isinstance(own, Host) and not flags.host:
            target, notes = flags.resolve(self.matrix, container=self.container, partial=True, listing=own)
        elif isinstance(own, Target) and own.container:
            target = replace(target, container=True)
        if base := next((base for base in contents.bases if base.final), None):
            wsl = target.wsl or target.os == "windows"
            target = replace(
                target, os="linux", wsl=wsl, container=False, glibc=glibc_of_image(base, self.matrix)
            )
        return target, [note for note in notes if note.code != "no-driver"]

    def _request(self, path: Path) -> CheckedFile:
        """Check an envbuilder.yaml. It passes if some stack satisfies its request on the target."""
        from envbuilder.lock.settings import Settings, read_settings
        from envbuilder.rules.refusal import refusal
        from envbuilder.rules.select import select

        settings = Settings(target=self.flags).over(read_settings(path))
        target, _ = settings.target.resolve(self.matrix, container=bool(settings.container), partial=True)
        # The model is left out, since looking it up may need the Hub.
        request = replace(settings.request, model=None).resolve(self.matrix, path.parent)
        verdict = select(target, request, self.matrix)
        findings = verdict.findings if verdict else (refusal(target, request, self.matrix).as_finding(),)
        if self.code or self.model:
            message = f"--code and --model need exact versions, which {path.name} does not have"
            findings += (Place().not_judged(message, "Use those options when you check envbuilder.lock."),)
        placed = tuple(
            replace(finding, file=finding.file or str(path), line=finding.line or 1) for finding in findings
        )
        pins = {"torch": verdict.stack.build.version} if verdict else {}
        return CheckedFile(file=str(path), kind=path.name, target=target.label, pins=pins, findings=placed)


def _unread(causes: Mapping[str, str], packages: Packages) -> Iterator[Finding]:
    names = defaultdict(list)
    for name, why in causes.items():
        names[why, name in packages.pins.versions].append(name)
    for (why, ruled), group in names.items():
        line = packages.lines.get(group[0]) or next(iter(packages.lines.values()))
        remedy = "Check again with access to the index, or run `envbuilder doctor` where they are installed."
        what = (
            "judged only by envbuilder's rules, as the package's files were not read" if ruled else "not read"
        )
        yield Place(file=line.file, line=line.line).not_judged(
            f"{', '.join(group)}: {what} ({why})", remedy, *group
        )


def _with_command(finding: Finding, kind: str) -> Finding:
    requirements = next((fix.require for fix in finding.fixes if fix.require), ())
    if kind != "uv.lock" or not requirements or finding.severity == "note":
        return finding
    return replace(finding, remedy=f"{finding.remedy} Run: {command_line(['uv', 'add', *requirements])}")


def _unknowns(target: Target, contents: Contents) -> Iterator[Finding]:
    facts = {
        "--gpu": ("the GPU", target.gpus or target.cpu),
        "--driver": ("the driver", target.driver or target.cpu or target.amd),
        "--glibc": ("glibc", target.glibc or target.container or target.os != "linux" or contents.bases),
    }
    if unknown := {flag: what for flag, (what, known) in facts.items() if not known}:
        message = f"problems that depend on {' and '.join(unknown.values())}, of which nothing is known"
        yield Place().not_judged(message, f"Give {' and '.join(unknown)}.")


def _nothing(packages: Packages, read: Sequence[Finding], place: Place) -> tuple[Finding, ...]:
    """Return the findings for a file in which no package could be checked.

    They say whether the file's format was not understood, or no rule covers its packages.
    """
    count = len(packages.installer.named)
    listed = any(step.requirements or step.conda for step in packages.contents.steps)
    if listed and not any(finding.code == "not-understood" for finding in read):
        code, message = (
            "nothing-judged",
            f"envbuilder has no rule for any of the file's {count} package{'s' if count != 1 else ''}",
        )
        remedy = "Check the file that names torch or transformers."
    else:
        code, message, remedy = (
            "nothing-understood",
            "the file lists no package in a known format",
            f"Give {_KINDS}.",
        )
    severity: Severity = "error" if code in _UNREAD else "warning"
    return (place.finding(severity, code, message, remedy), *packages.contents.findings, *read[:3])

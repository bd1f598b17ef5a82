"""Examine an environment, and an error log if one is given. Say what is wrong, and how to fix it."""

import sys
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from envbuilder.containers.engine import Vendor, open_engine
from envbuilder.core.errors import BadInput, EnvbuilderError, Unavailable
from envbuilder.core.finding import Finding, errors
from envbuilder.core.hardware import Target
from envbuilder.core.sources import Sources
from envbuilder.core.value import Dotted, Progress, Value, silent
from envbuilder.doctor.advice import checked
from envbuilder.doctor.chain import chain
from envbuilder.doctor.commands import remedy_command
from envbuilder.doctor.diagnose import Case, diagnose
from envbuilder.doctor.environment import Environment, TrialResult, minor_of, pins_of
from envbuilder.doctor.examine import survey, with_trials
from envbuilder.doctor.log import (
    Log,
    borne_out,
    case_evidence,
    log_findings,
    python_in,
    read_log,
    target_evidence,
    why_not_the_writer,
    with_outcome,
)
from envbuilder.doctor.machine import driver_fails, for_wsl
from envbuilder.doctor.origins import Origins, known_packages
from envbuilder.doctor.proof import prove_installed
from envbuilder.doctor.reading import Reading
from envbuilder.doctor.remedy import prescribe
from envbuilder.doctor.result import Diagnosis
from envbuilder.doctor.scan import Scan, scan
from envbuilder.doctor.signatures import phrases
from envbuilder.doctor.subjects import Subject, files_of, subject_of_environment, subject_of_log
from envbuilder.host.detect import detect_host
from envbuilder.host.fields import MACHINES
from envbuilder.host.python import find_python
from envbuilder.host.target import TargetFlags
from envbuilder.hub.files import ModelFiles
from envbuilder.lock.sources import complete
from envbuilder.matrix.store import Matrix
from envbuilder.payloads.doctor import GPU_START
from envbuilder.repair.judge import is_waived
from envbuilder.smoke.runner import Container, Interpreter
from envbuilder.wheels.index import Index

DEFAULT_TIMEOUT = 120
_USUAL_PYTHON = Dotted("3.11")  # the default when a log names no Python: most releases have a wheel for it
_IN_IMAGE = Finding(
    code="not-judged",
    severity="note",
    message="the image's files were not read, so only torch and the common training packages were imported",
    remedy="Give the image's `pip freeze` to `envbuilder check`.",
    packages=("python",),
)


class DoctorOptions(Value, frozen=True, kw_only=True):
    python: str | None = None  # the active one by default; with an image, a path inside the image
    code: tuple[str, ...] = ()  # paths of the user's scripts, notebooks and folders
    model: ModelFiles | None = None
    image: str | None = None
    engine: str | None = None
    log: Path | None = None  # - is standard input
    timeout: float = DEFAULT_TIMEOUT  # seconds for each trial
    torch_index_url: str | None = None
    sources: Sources | None = None  # None for --offline: no other release is then looked up
    ignore: tuple[str, ...] = ()  # CODE or CODE:PACKAGE
    in_project: bool = False  # an envbuilder.yaml exists, and `python`, if set, is that project's

    @property
    def names_a_workload(self) -> bool:
        """Whether --code or --model was given. If so, the whole environment is examined, even with a log."""
        return bool(self.code or self.model)

    def index(self, python: Dotted, target: Target) -> Index:
        sources = complete(self.sources) if self.sources else Sources()
        return Index(sources, minor_of(python), target, offline=self.sources is None)


class _Found(NamedTuple):
    """An environment whose packages have been listed, but not yet imported."""

    case: Case
    runner: Interpreter | Container
    here: bool  # the target is this machine
    on_gpu: bool


def doctor(
    options: DoctorOptions, flags: TargetFlags, matrix: Matrix, progress: Progress = silent
) -> Diagnosis:
    """Diagnose an environment, a log, or both.

    If the log shows a version mismatch between packages, the slow import tests are skipped.
    """
    if str(options.log) == flags.host == "-":
        raise BadInput("--log and --host both name standard input", "Give a file for one of them.")
    if options.log is None:
        return _diagnosis(examine(options, flags, matrix, progress), options, matrix, progress)
    log_name = "standard input" if str(options.log) == "-" else str(options.log)
    scanned = _scan(options.log, log_name, matrix, progress)
    found = _survey(options, flags, matrix, progress)
    if isinstance(found, Target):
        return _of_log_alone(
            log_name, scanned, found, None, "no Python for this target is on PATH", options, matrix, progress
        )
    case = found.case
    origins = _origins(case, scanned, options, matrix)
    if not (options.python or options.image or options.names_a_workload) and (
        why := why_not_the_writer(origins, scanned, case.environment)
    ):
        return _of_log_alone(
            log_name, scanned, case.target, case.environment.python, why, options, matrix, progress
        )
    log = read_log(log_name, scanned, origins)
    if log.reading and log.reading.is_of_other_packages(
        pins_of(case.environment, case.target, matrix).versions
    ):
        why = "the installer was asked for other versions than are installed"
        return _of_log_alone(
            log_name, scanned, case.target, case.environment.python, why, options, matrix, progress
        )
    if options.names_a_workload or not log.reading or log.reading.needs_trials:
        case = _examine(found, options, matrix, progress)
    return _diagnosis(case, options, matrix, progress, log)


def examine(options: DoctorOptions, flags: TargetFlags, matrix: Matrix, progress: Progress = silent) -> Case:
    found = _survey(options, flags, matrix, progress)
    assert isinstance(found, _Found)
    return _examine(found, options, matrix, progress)


def _diagnosis(
    case: Case, options: DoctorOptions, matrix: Matrix, progress: Progress, log: Log | None = None
) -> Diagnosis:
    diagnosis = replace(judge_case(case, matrix, log, options.torch_index_url), image=options.image)
    reading, remedy = log.reading if log and errors(diagnosis.log) else None, diagnosis.remedy
    worthwhile = any(finding.severity == "error" or finding.known_failure for finding in case.proved)
    if not (worthwhile or remedy.changes or (reading and reading.is_about_versions)):
        return diagnosis
    subject = subject_of_environment(case, diagnosis.findings, reading, matrix, readable=not options.image)
    return _advised(diagnosis, subject, reading, options, matrix, progress)


def _advised(
    diagnosis: Diagnosis,
    subject: Subject,
    reading: Reading | None,
    options: DoctorOptions,
    matrix: Matrix,
    progress: Progress,
) -> Diagnosis:
    """Check a diagnosis's remedy with the repair loop, and add the command that applies it."""
    if options.sources:
        remedy = checked(diagnosis.remedy, subject, reading, complete(options.sources), matrix, progress)
    else:
        remedy = replace(diagnosis.remedy, unchecked="--offline")
    if not diagnosis.environment and remedy.log != "fixed":
        # Without the environment, advise only changes that fix the log's error.
        remedy = replace(remedy, changes=())
    # If the project has no environment yet, the active one is unrelated, and `envbuilder add` would not change it.
    by_add = options.in_project and bool(options.python or not diagnosis.environment)
    command = remedy_command(remedy, diagnosis.environment, options.torch_index_url, by_add=by_add)
    return replace(diagnosis, remedy=remedy, command=command, log=with_outcome(diagnosis.log, remedy.log))


def _origins(case: Case, scanned: Scan, options: DoctorOptions, matrix: Matrix) -> Origins:
    environment = case.environment
    return Origins(
        matrix,
        versions=pins_of(environment, case.target, matrix).versions | scanned.versions,
        installed=() if options.image else files_of(environment),
        index=options.index(environment.python, case.target) if options.sources else None,
        python=environment.python,
    )


def _of_log_alone(
    name: str,
    scanned: Scan,
    target: Target,
    python: Dotted | None,
    why: str,
    options: DoctorOptions,
    matrix: Matrix,
    progress: Progress,
) -> Diagnosis:
    """Diagnose a log without its environment. `why` says why the environment of the active `python` is not used."""
    python = python_in(scanned) or python
    index = options.index(python or _USUAL_PYTHON, target) if options.sources else None
    log = read_log(name, scanned, Origins(matrix, scanned.versions, index=index, python=python))
    found = log_findings(log, target_evidence(target), matrix)
    found = [finding for finding in found if not is_waived(finding, options.ignore)]
    diagnosis = Diagnosis(
        target=target, log=tuple(map(for_wsl, found) if target.wsl else found), left_out=why
    )
    if not (errors(found) and log.reading and log.reading.is_about_versions):
        return diagnosis
    subject = subject_of_log(scanned.versions, log.reading, python or _USUAL_PYTHON, target, matrix)
    return _advised(diagnosis, subject, log.reading, options, matrix, progress)


def judge_case(
    case: Case, matrix: Matrix, log: Log | None = None, torch_index_url: str | None = None
) -> Diagnosis:
    """Diagnose an environment that has already been examined. This does no I/O, so tests can replay a recording."""
    findings = diagnose(case, matrix)
    of_log = []
    if log:
        evidence = case_evidence(case, findings, matrix)
        of_log = log_findings(log, evidence, matrix)
        findings = borne_out(findings, log.scan, evidence, matrix)
        of_log = [finding for finding in of_log if not is_waived(finding, case.ignore)]
    remedy = prescribe(case, findings, matrix)
    return Diagnosis(
        target=case.target,
        environment=case.environment,
        chain=tuple(chain(case, findings, matrix)),
        findings=tuple(findings),
        coverage=case.coverage,
        log=tuple(map(for_wsl, of_log) if case.target.wsl else of_log),
        remedy=remedy,
        command=remedy_command(remedy, case.environment, torch_index_url),
    )


def _scan(path: Path, name: str, matrix: Matrix, progress: Progress) -> Scan:
    try:
        with sys.stdin.buffer if str(path) == "-" else path.open("rb") as stream:
            scanned = scan(stream, phrases(matrix), known_packages(matrix), progress)
    except OSError as error:
        raise BadInput(f"cannot read {name}: {error.strerror}", "Check the path.") from None
    if scanned.empty:
        raise BadInput(f"{name} is empty", "Errors go to standard error: capture it too, with 2>&1.")
    return scanned


def _survey(
    options: DoctorOptions, flags: TargetFlags, matrix: Matrix, progress: Progress
) -> _Found | Target:
    """List what the environment has installed. Return only the target if a log is read where there is no Python."""
    target, found = flags.resolve(matrix, partial=True)
    here = not (flags.host or flags.gpus or flags.driver or flags.cpu)
    on_gpu = here and (bool(target.gpus) or driver_fails(found))
    runner: Interpreter | Container
    if options.image:
        engine = open_engine(options.engine or ("apptainer" if options.image.endswith(".sif") else "docker"))
        engine.require_image(options.image)
        vendors: tuple[Vendor, ...] = ("nvidia", "amd") if here else ()
        vendor = next(filter(engine.has_gpu, vendors), None)
        name, on_gpu = options.image, vendor is not None
        runner = Container(engine, options.image, vendor, options.python or "python3")
        if here and not engine.local:
            target, found, here = Target(), [], False
    elif python := find_python(options.python):
        name, runner = str(python), Interpreter(python)
    elif options.log:
        return target
    else:
        raise BadInput(
            "no Python is on PATH", "Activate the environment, or give --python.", code="no-python"
        )
    progress(f"Examining {name}")
    environment = survey(runner, name, options.timeout, progress)
    try:
        target = _with_platform(target, environment, flags, in_image=bool(options.image))
    except EnvbuilderError:
        # A cluster's log may be read on a laptop.
        if options.log and not (options.python or options.image):
            return target
        raise
    return _Found(
        Case(environment=environment, target=target, host_findings=tuple(found), ignore=options.ignore),
        runner,
        here,
        on_gpu,
    )


def _examine(found: _Found, options: DoctorOptions, matrix: Matrix, progress: Progress) -> Case:
    """Read the installed files, and import the packages."""
    environment, target = found.case.environment, found.case.target
    proved: list[Finding] = [_IN_IMAGE]
    own: dict[str, str] = {}
    coverage = question = None
    if not options.image:
        proved, coverage, question, own = prove_installed(
            environment,
            target,
            options.index(environment.python, target),
            matrix,
            progress,
            code=options.code,
            model=options.model,
        )
    environment = with_trials(
        found.runner,
        environment,
        target,
        matrix,
        on_gpu=found.on_gpu,
        own=own,
        limit=options.timeout,
        progress=progress,
    )
    cards = detect_host(matrix).gpus if found.here and target.gpus else ()
    target = replace(target, gpus=target.gpus or environment.trials.get(GPU_START, TrialResult()).gpus)
    return replace(
        found.case,
        environment=environment,
        target=target,
        proved=tuple(proved),
        coverage=coverage,
        question=question,
        cards=cards,
    )


def _with_platform(target: Target, environment: Environment, flags: TargetFlags, *, in_image: bool) -> Target:
    """Set the target's OS and CPU to the environment's, and its glibc too unless a flag or a saved host states one."""
    machine = MACHINES.get(environment.machine.lower())
    if machine is None or environment.platform not in ("linux", "win32"):
        raise Unavailable(
            f"this Python is for {environment.platform} on {environment.machine}, which envbuilder does not support",
            "envbuilder knows Linux and Windows, on x86_64 and aarch64.",
            code="unsupported-platform",
        )
    if (flags.os and target.os != environment.os) or (flags.machine and target.machine != machine):
        raise BadInput(
            f"the environment is for {environment.os} on {machine}, but --os or --machine names another platform",
            "Leave out --os and --machine, or check its `pip freeze` with `envbuilder check`.",
        )
    stated = target.glibc if (flags.glibc or flags.host) and not in_image else None
    wsl = target.wsl and not environment.windows
    return replace(target, os=environment.os, machine=machine, glibc=stated or environment.glibc, wsl=wsl)

"""Interpret a log's messages, using what is known about the environment that wrote it."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from envbuilder.core.finding import Finding, errors
from envbuilder.core.hardware import Target
from envbuilder.core.value import Dotted, Value
from envbuilder.doctor.diagnose import Case
from envbuilder.doctor.environment import Environment, pins_of, release_of
from envbuilder.doctor.failures import explain_failure, unknown_error
from envbuilder.doctor.fixes import asks_other_build
from envbuilder.doctor.forms import read_failure
from envbuilder.doctor.installers import explain_installer
from envbuilder.doctor.origins import Origins
from envbuilder.doctor.reading import Reading
from envbuilder.doctor.remedy import LogOutcome
from envbuilder.doctor.scan import Match, Scan
from envbuilder.doctor.signatures import evidence_of, explain
from envbuilder.doctor.tracebacks import python_of, read_frames
from envbuilder.doctor.trials import NO_CODE
from envbuilder.matrix.store import Matrix
from envbuilder.payloads.doctor import NUMPY_EXCHANGE

_OUTCOMES = {
    "fixed": "The command below changes the packages so that this goes away.",
    "unfixed": "No other release was found that fixes this and fits the other packages: change the code that fails.",
}


class Log(Value, frozen=True, kw_only=True):
    name: str
    scan: Scan
    reading: Reading | None = None  # the meaning of its last error


def read_log(name: str, scan: Scan, origins: Origins) -> Log:
    last = scan.last or scan.echo
    return Log(name=name, scan=scan, reading=_reading(last, origins) if last else None)


def _reading(error: Match, origins: Origins) -> Reading:
    if reading := explain_installer(error, origins):
        return reading
    # transformers' "Failed to import … because of the following error" has that error on the next line.
    wrapped = "because of the following error" in error.quote
    failure = read_failure(" ".join(error.after.splitlines()[:2]) if wrapped else error.around, error.before)
    if failure and (reading := explain_failure(failure, origins)):
        return reading
    return unknown_error(read_frames(error.before), origins)


def python_in(scan: Scan) -> Dotted | None:
    """Return the Python version that wrote a log: from the paths in its last error, or as the log states it."""
    return (python_of(scan.last.before + scan.last.quote) if scan.last else None) or scan.python


def why_not_the_writer(origins: Origins, scan: Scan, environment: Environment) -> str | None:
    """Return why this environment cannot be the one that wrote the log, or None if it can."""
    python = python_in(scan)
    if python and not f"{environment.python}.".startswith(f"{python}."):
        return f"the log is from Python {python}, and the active one is {environment.python}"
    for name, number in scan.versions.items():
        found = environment.distribution(name)
        if found and release_of(found.version) != release_of(number):
            return f"the log shows {name} {number}, and the active Python has {found.version}"
    frames = read_frames(scan.last.before) if scan.last else ()
    modules = dict.fromkeys(frame.module for frame in frames if frame.file)
    for package in map(origins.package_of, modules):
        if not environment.has(package):
            return f"the traceback goes through {package}, which the active Python does not have"
    return None if modules or environment.has("torch") else "the active Python has no torch"


def log_findings(log: Log, evidence: Iterable[str], matrix: Matrix) -> list[Finding]:
    scan, name = log.scan, log.name
    findings = [message.finding(name) for message in explain(scan.matches, evidence, matrix)]
    # A log that ends in an error gets an error finding, even if every message that was recognised is harmless.
    if last := scan.unknown or (None if errors(findings) else scan.echo):
        read = log.reading if last is (scan.last or scan.echo) else None
        finding = (read or _reading(last, Origins(matrix))).finding
        findings.append(replace(finding, found=last.quote, file=name, line=last.line))
    elif not findings:
        findings.append(
            Finding(
                code="no-error-found",
                severity="note",
                message="the log has no message that envbuilder recognises, and nothing that looks like an error",
                remedy="Errors go to standard error: capture it too, with 2>&1.",
                file=name,
            )
        )
    return findings


def with_outcome(findings: Sequence[Finding], outcome: LogOutcome) -> tuple[Finding, ...]:
    """Replace the usual remedy for the log's last error with what the repair loop found out."""
    remedy = _OUTCOMES.get(outcome)
    last = max(errors(findings), key=lambda finding: finding.line or 0, default=None)
    return tuple(
        replace(finding, remedy=remedy) if remedy and finding is last else finding for finding in findings
    )


def borne_out(findings: Sequence[Finding], scan: Scan, evidence: set[str], matrix: Matrix) -> list[Finding]:
    """Turn a warning into an error if the log shows the failure that it warns of."""
    messages = explain(scan.matches, evidence, matrix)
    return [
        replace(finding, severity="error")
        if (finding.severity == "warning" or finding.code == "library-shadowing")
        and any(message.rests_on(finding) for message in messages)
        else finding
        for finding in findings
    ]


def target_evidence(target: Target) -> set[str]:
    facts = {
        "wsl": target.wsl,
        "mig": any(gpu.mig_profiles for gpu in target.gpus),
        "below-ampere": any(capability.major < 8 for capability in target.capabilities),
        "below-volta": any(capability.major < 7 for capability in target.capabilities),
    }
    return {name for name, holds in facts.items() if holds}


def case_evidence(case: Case, findings: Sequence[Finding], matrix: Matrix) -> set[str]:
    """Return labels for what is true of this environment, such as "cpu-build" or the code of a finding.

    A known error message can have several causes. Each cause lists in `seen` the labels that are evidence for that
    cause.
    """
    environment, target = case.environment, case.target
    pins = pins_of(environment, target, matrix)
    faults = [finding for finding in findings if finding.severity != "note"]
    cited = {name for finding in faults for name in evidence_of(finding)}
    noted = {finding.code for finding in findings}
    cpu = pins.build is not None and pins.build.variant == "cpu"
    judged = bool(target.gpus and pins.build and pins.build.archs)
    lacks = any(finding.code in NO_CODE and finding.packages[:1] in ((), ("torch",)) for finding in faults)
    vision = [asks_other_build(finding) for finding in faults if finding.code == "torchvision-mismatch"]
    facts = {
        "cpu-build": cpu,
        "conda-cpu-build": cpu and "torch" in pins.conda,
        "windows-cpu-build": cpu and environment.windows,
        "torch-covers-gpu": judged and not lacks,
        "torch-takes-numpy": environment.passed(NUMPY_EXCHANGE),
        "trainer-in-step": "accelerate" in pins and "hf-mismatch:accelerate" not in cited,
        "triton-fits-driver": bool(target.driver) and "triton" in pins and "triton-driver" not in noted,
        "compat-on-path": "/compat" in environment.variables.get("LD_LIBRARY_PATH", ""),
        "torchvision-other-build": any(vision),
        "torchvision-other-release": not all(vision),
        **{code: code in noted for code in ("library-shadowing", "no-driver", "no-gpu")},
    }
    return cited | target_evidence(target) | {name for name, holds in facts.items() if holds}

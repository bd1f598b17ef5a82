"""Combine the rules' findings with the results of trials, which are real imports and GPU kernels.

If a trial contradicts a rule, the trial's result is used.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from envbuilder.core.finding import Finding
from envbuilder.doctor.environment import Environment, TrialResult
from envbuilder.doctor.fixes import asks_other_build
from envbuilder.doctor.forms import read_failure
from envbuilder.doctor.scan import scan_text
from envbuilder.doctor.signatures import evidence_of, explain, phrases
from envbuilder.host.faults import FAULTS
from envbuilder.matrix.store import Matrix
from envbuilder.payloads.doctor import BNB_LIBRARY, GPU_KERNELS, GPU_START, NUMPY_EXCHANGE

NO_CODE = ("gpu-too-old", "gpu-too-new", "no-gpu-code", "ptx-only", "wrong-vendor", "jetson")

_ON_GPU = ("driver-too-old", "driver-older-than-gpu", "driver-dropped-gpu", *NO_CODE)
_KEEP_GPU_FROM_STARTING = (*_ON_GPU, *FAULTS, "cpu-build", "gpus-hidden", "driver-inside-wsl")
_AT_LOAD = ("glibc-too-old", "mkl", "python-unsupported", "bnb-no-binary", "bnb-platform")
# The finding code and the message for the failure of each trial that is not a plain import.
_TRIALS = {
    NUMPY_EXCHANGE: ("import-failed", "torch cannot exchange arrays with NumPy"),
    GPU_START: ("gpu-unusable", "torch cannot start the GPU"),
    GPU_KERNELS: ("gpu-unusable", "torch cannot run a kernel"),
    BNB_LIBRARY: ("bnb-unloadable", "bitsandbytes' GPU library does not load"),
}


def package_of(trial: str) -> str:
    return trial.partition(":")[0]


def refuted(finding: Finding, environment: Environment) -> bool:
    """Return whether a passed trial disproves a finding, as can happen with builds that the rules do not know."""
    first = next(iter(finding.packages), "torch")
    if finding.code in _ON_GPU:
        return first == "torch" and environment.passed(GPU_KERNELS)
    if finding.severity != "error":
        return False
    if finding.code in _AT_LOAD:
        loaded = [name for name in finding.packages if name not in ("python", "mkl")][:1]
        return any(environment.passed(BNB_LIBRARY if name == "bitsandbytes" else name) for name in loaded)
    if finding.code == "numpy2-old-torch":
        return environment.passed(NUMPY_EXCHANGE)
    # Import trials run on the CPU, so they cannot show whether a build has its GPU operators.
    return finding.code == f"{first}-mismatch" and not asks_other_build(finding) and environment.passed(first)


def weighed(finding: Finding, environment: Environment) -> Finding:
    if refuted(finding, environment):
        message = f"{finding.message}; however, it worked when it was tried here"
        return replace(finding, severity="note", message=message, remedy="", known_failure=False)
    # A package often works outside the version range that it declares.
    if finding.code == "conflict" and environment.passed(finding.packages[-1]):
        return replace(finding, severity="warning")
    return finding


def with_failures(findings: list[Finding], environment: Environment, matrix: Matrix) -> list[Finding]:
    """Apply the failed trials: each turns the findings that explain it into errors, or becomes a finding itself."""
    findings, errors_seen = list(findings), set()
    for trial, outcome in environment.trials.items():
        if not outcome.error or outcome.error in errors_seen:
            continue
        errors_seen.add(outcome.error)
        reasons = list(_reasons(trial, outcome, findings, environment, matrix))
        findings = [
            replace(finding, severity="error") if finding in reasons else finding for finding in findings
        ]
        if not reasons:
            findings.append(_failure(trial, outcome, findings, matrix))
    return findings


def _reasons(
    trial: str, outcome: TrialResult, findings: list[Finding], environment: Environment, matrix: Matrix
) -> Iterator[Finding]:
    package, error = package_of(trial), outcome.error or ""
    cited = {
        name
        for message in explain(scan_text(error, phrases(matrix)).matches, (), matrix)
        for cause in message.causes
        for name in cause.seen
    }
    failure = read_failure(error)
    lacking = failure is not None and failure.form == "missing-module" and "." not in failure.module
    missing = (failure.name or failure.module) if failure else ""
    # The cause may be in the package itself, or in a package whose trial failed earlier and that it may import.
    below = {
        package,
        *filter(environment.failed, list(environment.trials)[: list(environment.trials).index(trial)]),
    }
    for finding in findings:
        name = next(iter(finding.packages), "")
        if finding.code in ("missing-dependency", "conflict") and finding.severity == "warning":
            module = "pkg_resources" if name == "setuptools" else name.replace("-", "_")
            library = name.startswith(("nvidia-", "cuda-")) and package in finding.packages
            if library or module in error.lower().replace("-", "_"):
                yield finding
        elif finding.severity != "note" and (evidence_of(finding) & cited or finding.needed == missing):
            yield finding
        elif finding.severity == "error" and not lacking and outcome.ending != "hung":
            on_gpu = finding.code in _KEEP_GPU_FROM_STARTING
            if (trial in (GPU_START, GPU_KERNELS)) if on_gpu else _concerns(finding, package, below):
                yield finding


def _concerns(finding: Finding, package: str, below: set[str]) -> bool:
    """Return whether a finding can explain why `package` fails to import.

    `below` has the packages whose trials failed earlier. Most findings about torch concern the GPU, and not its import.
    """
    if finding.code == "numpy2-old-torch":
        return package == "numpy"
    if finding.code == "stale-bnb-cuda-version":
        return package == "bitsandbytes"
    if package == "torch":
        at_load = (*_AT_LOAD, "two-torches", "conda-pip-mix")
        return finding.code == "damaged-install" or (
            finding.code in at_load and "bitsandbytes" not in finding.packages
        )
    return bool(below.intersection(finding.packages) - {"numpy"}) or package in finding.packages


def _failure(trial: str, outcome: TrialResult, findings: list[Finding], matrix: Matrix) -> Finding:
    package = package_of(trial)
    code, what = _TRIALS.get(trial, ("import-failed", f"{trial} does not load"))
    failure = Finding(
        code=code,
        severity="error",
        message=f"{what}: {outcome.error}",
        remedy="Its cause is not known. `envbuilder doctor --json` has the traceback; "
        "`envbuilder lock` makes a new environment.",
        found=outcome.error,
        packages=(package,),
    )
    if outcome.ending == "hung":
        remedy = "Raise --timeout on a slow file system. If nvidia-smi hangs too, the driver needs a reboot."
        return replace(failure, code="hang", remedy=remedy)
    matches = scan_text(outcome.error or "", phrases(matrix)).matches
    evidence = [name for finding in findings for name in evidence_of(finding)]
    if message := next(iter(explain(matches, evidence, matrix)), None):
        known = message.finding()
        return replace(
            failure,
            code=known.code,
            severity="warning" if known.code == "out-of-memory" else "error",  # someone is using the GPU
            message=f"{failure.message}; {known.message}",
            remedy=known.remedy,
            source=known.source,
        )
    if outcome.ending == "crashed":
        return replace(failure, code="crash")
    if (missing := read_failure(outcome.error or "")) and missing.form in (
        "missing-module",
        "missing-library",
    ):
        return replace(failure, remedy=f"Install what provides {missing.name or missing.module}.")
    return failure

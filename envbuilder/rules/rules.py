"""Apply all of the compatibility rules. `lock`, `explain`, `check`, `doctor` and `fleet` all call `judge`."""

from collections.abc import Iterator

from msgspec.structs import replace

from envbuilder.core.finding import Finding, Fix, by_severity
from envbuilder.core.hardware import Target
from envbuilder.core.pins import Pins
from envbuilder.core.value import Dotted
from envbuilder.core.versions import allows, version
from envbuilder.matrix.rows import Need
from envbuilder.matrix.store import Matrix
from envbuilder.rules.bitsandbytes import bnb_findings
from envbuilder.rules.code import runs_on_jetson
from envbuilder.rules.extensions import extension_findings
from envbuilder.rules.gpu_faults import gpu_fault_findings
from envbuilder.rules.hardware import build_findings, glibc_findings, target_findings
from envbuilder.rules.pairs import declared_findings, holding, pair_findings
from envbuilder.rules.triton import triton_findings

_OLD_CURAND = "<10.3.9"


def judge(
    pins: Pins, target: Target, matrix: Matrix, *, strict_driver: bool = False, resolved: bool = False
) -> list[Finding]:
    """Apply every rule to the pins, and return the findings with errors first.

    A rule is skipped if a fact that it needs is unknown. Pass `resolved` if a resolver has already checked the pins'
    declared requirements. `strict_driver` is the value of --strict-driver.
    """
    findings = [_jetson_judged(finding, pins, target) for finding in target_findings(target, matrix)]
    if pins.build:
        findings += build_findings(pins.build, target, matrix, strict_driver=strict_driver)
        findings += _python_findings(pins)
    for name in (*pins.versions, *sorted(pins.unversioned)):
        findings += package_findings(name, pins, target, matrix)
    findings += _triton_findings(pins, target, matrix)
    findings += gpu_fault_findings(pins, target, matrix)
    findings += _conda_findings(pins, target, matrix)
    findings += (
        _in_image(finding, target) for finding in pair_findings(pins, holding(pins, target.os, matrix))
    )
    if not resolved:
        findings += declared_findings(pins, target.os, matrix)
    findings += _security_findings(pins)
    return by_severity(findings)


def package_findings(name: str, pins: Pins, target: Target, matrix: Matrix) -> Iterator[Finding]:
    """Apply the rules about one package to the target and the torch build."""
    number = pins.versions.get(name)
    if name == "bitsandbytes" and number:
        yield from bnb_findings(number, pins.build, target, matrix)
    if number and name in matrix.tracked and matrix.tracked[name].extension:
        yield from extension_findings(name, number, pins, matrix)
    need = need_of(name, pins, matrix)
    if need and need.min_capability:
        for gpu in target.gpus:
            if gpu.capability and gpu.capability < need.min_capability:
                yield Finding(
                    code="gpu-too-old",
                    severity="error",
                    message=f"{name} needs compute capability {need.min_capability}, "
                    f"which {gpu.label} lacks: {need.reason}",
                    remedy=f"Remove {name} from the requirements for this GPU.",
                    needed=f"capability >={need.min_capability}",
                    found=f"capability {gpu.capability}",
                    source=need.source,
                    packages=(name,),
                    fixes=(Fix(drop=(name,)),),
                )


def need_of(name: str, pins: Pins, matrix: Matrix) -> Need | None:
    """Return the matrix's row on what a package needs. For an unknown version, the row for new releases is used."""
    number = pins.versions.get(name)
    rows = (
        row for row in matrix.needs if row.package == name and (not number or allows(row.versions, number))
    )
    return next(rows, None)


def _python_findings(pins: Pins) -> Iterator[Finding]:
    build = pins.build
    if (
        build
        and pins.python
        and build.pythons
        and f"{pins.python.major}.{pins.python.minor}" not in build.pythons
    ):
        covered = f"{build.pythons[0]} to {build.pythons[-1]}"
        yield Finding(
            code="python-unsupported",
            severity="error",
            message=f"{build.label} has wheels for Python {covered}, not {pins.python}",
            remedy=f"Use Python {covered}, or another torch.",
            needed=f"Python {covered}",
            found=f"Python {pins.python}",
            source=build.source,
            packages=("python", "torch"),
        )


def _jetson_judged(finding: Finding, pins: Pins, target: Target) -> Finding:
    """Turn the Jetson error into a note if the user's own torch may run there.

    No stack is ever locked for a Jetson.
    """
    if finding.code != "jetson" or pins.origin == "stack":
        return finding
    if pins.build is None:
        return replace(finding, severity="note")
    served = all(runs_on_jetson(pins.build, gpu) for gpu in target.gpus)
    return replace(finding, severity="note") if served else finding


def _in_image(finding: Finding, target: Target) -> Finding:
    """Turn the finding that an old bitsandbytes needs a CUDA toolkit into an error in an image, which has none."""
    fatal = finding.code == "bnb-system-cuda" and target.container and not target.cpu
    return replace(finding, severity="error", known_failure=False) if fatal else finding


def _conda_findings(pins: Pins, target: Target, matrix: Matrix) -> Iterator[Finding]:
    """Check the glibc that conda's libcurand needs.

    From torch 1.13 the pytorch channel puts no cap on that library.
    """
    torch, curand = pins.versions.get("torch"), pins.versions.get("libcurand")
    if not (torch and "torch" in pins.conda and pins.channel == "pytorch" and allows(">=1.13", torch)):
        return
    if (pins.build and not pins.build.cuda) or (curand and allows(_OLD_CURAND, curand)):
        return
    what = f"libcurand {curand}" if curand else "the libcurand that conda brings with this torch"
    source = "pytorch/pytorch#150724; the tags of the nvidia-curand-cu12 wheels"
    for finding in glibc_findings("torch", what, Dotted("2.27"), source, target, matrix):
        remedy = f"Pin libcurand{_OLD_CURAND}, or install torch with pip, whose wheels suit this glibc."
        yield replace(
            finding,
            remedy=remedy,
            packages=("libcurand", "torch"),
            fixes=(Fix(require=(f"libcurand{_OLD_CURAND}",)),),
        )


def _triton_findings(pins: Pins, target: Target, matrix: Matrix) -> Iterator[Finding]:
    if triton := pins.versions.get("triton"):
        users = [row.package for row in matrix.needs if row.triton and row.package in pins]
        needed_by = users[0] if users else None if "torch" in pins else "it"
        if users or needed_by or not (pins.build and pins.build.variant == "cpu"):
            yield from triton_findings(triton, needed_by, target, matrix, other_ptxas=pins.other_ptxas)


def _security_findings(pins: Pins) -> Iterator[Finding]:
    torch = pins.versions.get("torch")
    if torch and version(torch).release < (2, 6):
        yield Finding(
            code="torch-cve",
            severity="warning",
            message=f"torch {torch} can run code hidden in a checkpoint, even with weights_only (CVE-2025-32434)",
            remedy="Load only safetensors, or checkpoints that you trust.",
            needed="torch>=2.6",
            found=f"torch {torch}",
            source="https://github.com/pytorch/pytorch/security/advisories/GHSA-53q9-r3pm-6pq6",
            packages=("torch",),
            fixes=(Fix(require=("torch>=2.6",)),),
        )

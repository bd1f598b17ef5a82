"""Find everything that is wrong with an environment, from the rules and from examining it."""

from msgspec.structs import replace

from envbuilder.core.coverage import Coverage
from envbuilder.core.finding import Finding, by_severity, errors
from envbuilder.core.hardware import Gpu, Target
from envbuilder.core.value import Value
from envbuilder.doctor import libraries, machine
from envbuilder.doctor.dependencies import Dependencies
from envbuilder.doctor.environment import FAMILY, Environment, pins_of
from envbuilder.doctor.installs import install_findings
from envbuilder.doctor.trials import weighed, with_failures
from envbuilder.matrix.store import Matrix
from envbuilder.repair.judge import is_waived, judged
from envbuilder.rules.rules import judge
from envbuilder.verify.question import Question

# Errors that a library on the system may prevent, which the proof cannot see.
_OF_BINARIES = (
    "missing-library",
    "undefined-symbol",
    "glibc-too-old",
)


class Case(Value, frozen=True, kw_only=True):
    """All the inputs of a diagnosis: an environment, and the machine that it is to run on."""

    environment: Environment
    target: Target
    host_findings: tuple[Finding, ...] = ()  # the findings from detecting the machine
    proved: tuple[Finding, ...] = ()  # the proof's findings on the installed files
    question: Question | None = None  # the entry points and settings of that proof
    coverage: Coverage | None = None
    ignore: tuple[str, ...] = ()  # CODE or CODE:PACKAGE
    cards: tuple[Gpu, ...] = ()  # each GPU, where the target is this machine


def diagnose(case: Case, matrix: Matrix) -> list[Finding]:
    """Return all findings about an environment, with errors first."""
    environment, target = case.environment, case.target
    pins = pins_of(environment, target, matrix)
    ruled = [*judge(pins, target, matrix), *Dependencies(environment, pins, target, matrix).findings(pins)]
    if libraries.override_serves(environment, pins):
        ruled = [finding for finding in ruled if finding.code != "bnb-no-binary"]
    ruled = [weighed(finding, environment) for finding in ruled]
    torch_broken = any(map(environment.failed, FAMILY)) or any(
        finding.packages and set(finding.packages) <= set(FAMILY) for finding in errors(ruled)
    )
    findings = [
        *machine.host_findings(case.host_findings, environment),
        *machine.wsl_findings(environment),
        *machine.visibility_findings(environment, target, case.cards),
        *libraries.shadow_findings(environment),
        *libraries.link_findings(environment),
        *machine.compiler_findings(environment, pins, matrix),
        *install_findings(environment, torch_broken=torch_broken),
        *judged(ruled, (_weighed_proof(finding, environment) for finding in case.proved)),
        *libraries.override_findings(environment, pins),
    ]
    findings = with_failures(findings, environment, matrix)
    if target.wsl:
        findings = [machine.for_wsl(finding) for finding in findings]
    return by_severity(
        _said_of_installed(finding) for finding in findings if not is_waived(finding, case.ignore)
    )


def _weighed_proof(finding: Finding, environment: Environment) -> Finding:
    """Lower the proof's error about a compiled library to a warning, if a real import of the package succeeded."""
    spared = (
        finding.severity == "error"
        and finding.code in _OF_BINARIES
        and environment.passed(finding.packages[0])
    )
    return replace(finding, severity="warning") if spared else finding


def _said_of_installed(finding: Finding) -> Finding:
    """Drop the remedy from a note about a version range, because a note is no reason to change a working environment."""
    return replace(finding, remedy="") if finding.severity == "note" and finding.fixes else finding

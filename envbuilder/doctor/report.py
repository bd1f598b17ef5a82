"""Render a diagnosis as Markdown for a bug report."""

import re
from collections.abc import Iterable

from envbuilder import __version__
from envbuilder.core.finding import Finding
from envbuilder.core.jinja import fill
from envbuilder.doctor.redact import redactor
from envbuilder.doctor.result import Diagnosis
from envbuilder.doctor.scan import squash
from envbuilder.doctor.signatures import signatures
from envbuilder.host.fields import printable
from envbuilder.matrix.store import Matrix

_TRACEBACK_LINES = 12


def markdown(diagnosis: Diagnosis, matrix: Matrix) -> str:
    environment = diagnosis.environment
    redact = redactor(environment.prefix if environment else "")
    sections: dict[str, Iterable[str]] = {
        "Log": [line for finding in diagnosis.log for line in _lines(finding, _quote(finding, matrix))],
        "Chain": diagnosis.chain_lines(),
        "Findings": [line for finding in diagnosis.findings for line in _lines(finding)],
    }
    if environment:
        # List only well-known packages, since other names could reveal a company's private packages.
        known = {*matrix.tracked, *(row.package for row in matrix.needs), "tokenizers", "safetensors", "mkl"}
        wheels = [distribution for distribution in environment.distributions if distribution.name in known]
        conda = [record for record in environment.conda_packages if record.project in known]
        glibc = f", glibc {environment.glibc}" if environment.glibc else ""
        sections |= {
            "Remedy": diagnosis.closing_lines(),
            "Environment": [
                f"Python {environment.python} on {environment.platform} {environment.machine}{glibc}",
                *(
                    f"{distribution.name}=={distribution.version}  ({distribution.installer or 'unknown installer'})"
                    for distribution in wheels
                ),
                *(f"{record.name}={record.version}={record.build}  (conda's record)" for record in conda),
                *(f"{name}={value}" for name, value in environment.variables.items() if "SLURM" not in name),
            ],
        }
        for name, outcome in environment.trials.items():
            if outcome.error:
                sections[f"Failed trial: {name}"] = outcome.output.splitlines()[-_TRACEBACK_LINES:]
    cleaned = {title: [_clean(redact(line)) for line in lines] for title, lines in sections.items()}
    return fill("doctor-report.md", version=__version__, sections=cleaned)


def _clean(line: str) -> str:
    return " " * (len(line) - len(line.lstrip(" "))) + printable(line)


def _lines(finding: Finding, quote: str = "") -> list[str]:
    lines = [f"{finding.severity} [{finding.code}] {finding.message}"]
    return lines + [f"    {line.strip()}" for line in (quote, *finding.remedy.splitlines()) if line]


def _quote(finding: Finding, matrix: Matrix) -> str:
    """Quote only the error from a log's line, since the line may start with a host name that cannot be redacted."""
    line = finding.found or ""
    phrases = [phrase for row in signatures(matrix) if row.id == finding.code for phrase in row.phrases]
    if phrases:
        return "> " + next((phrase for phrase in phrases if squash(phrase) in squash(line)), phrases[0])
    error = re.search(r"[\w.]{0,80}(Error|Exception)\b.*|Segmentation fault|core dumped|Killed", line)
    return f"> {error[0]}" if error else ""

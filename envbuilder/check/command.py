"""The `envbuilder check` command."""

import sys
from collections import Counter
from pathlib import Path

import click

from envbuilder.check.run import Checked, check_files
from envbuilder.core.finding import Finding
from envbuilder.core.help import SectionedCommand
from envbuilder.core.output import json_option, print_findings, print_json, progress
from envbuilder.core.shell import command_line
from envbuilder.core.sources import Sources
from envbuilder.core.urls import without_credentials
from envbuilder.host.options import TargetFlags, matrix_option, target_options
from envbuilder.hub.options import code_option, model_option
from envbuilder.lock.options import offline_option, source_options
from envbuilder.lock.request import parse_python
from envbuilder.matrix.store import Matrix


@click.command("check", cls=SectionedCommand)
@click.argument(
    "files", nargs=-1, required=True, metavar="FILE...", type=click.Path(path_type=Path, readable=False)
)
@code_option
@model_option
@target_options
@click.option("--python", metavar="VERSION", help="The Python version, if the files do not state one.")
@click.option(
    "--container", is_flag=True, help="Check against the glibc of envbuilder's image, and not the host's."
)
@click.option(
    "--strict-driver",
    is_flag=True,
    help="Require the driver that CUDA shipped with, not an older one of the same major version.",
)
@click.option(
    "--ignore",
    multiple=True,
    metavar="CODE[:PACKAGE]",
    help="Ignore findings with this code, or only those about one package. Repeatable.",
)
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "json", "github"]),
    default="text",
    help="The output format. github prints annotations for GitHub Actions.",
)
@offline_option
@source_options
@matrix_option
@json_option
def command(
    files: tuple[Path, ...],
    code: tuple[str, ...],
    model: str | None,
    target: TargetFlags,
    python: str | None,
    container: bool,
    strict_driver: bool,
    ignore: tuple[str, ...],
    form: str,
    offline: bool,
    sources: Sources,
    matrix: Matrix,
    as_json: bool,
) -> None:
    """Check requirements, package lists, locks and Dockerfiles, without installing anything or needing a GPU.

    The packages' own files are read from the index, to check that they work together.

    A FILE may be a requirements file, the output of `pip freeze`, `pip list` or `conda list`,
    environment.yml, pyproject.toml, uv.lock, poetry.lock, pylock.toml, pixi.toml, a Dockerfile, a shell
    script, a notebook, a terminal transcript, an environment report of torch or transformers, or
    envbuilder.lock. Each file is checked by itself. Use - for standard input.

    The check is for this machine, unless the options or the file describe another.
    """
    click.get_current_context().meta["json"] = as_json = as_json or form == "json"
    checked = check_files(
        [Path(file) for file in files],
        target,
        matrix,
        python=None if python is None else parse_python(python),
        code=code,
        model=model,
        container=container,
        strict_driver=strict_driver,
        ignore=ignore,
        sources=None if offline else sources,
        progress=progress,
    )
    if as_json:
        print_json(checked.as_json())
    elif form == "github":
        click.echo("".join(map(annotation, checked.findings)), nl=False)
    else:
        _print_text(checked)
    sys.exit(checked.exit_status)


def _print_text(checked: Checked) -> None:
    print_findings(finding for finding in checked.findings if finding.code != "not-judged")
    if unjudged := [finding for finding in checked.findings if finding.code == "not-judged"]:
        click.echo("Not judged:")
    for finding in unjudged:
        place = f"{finding.file}:{finding.line}: " if finding.file else ""
        click.echo(without_credentials(f"  {place}{finding.message}. {finding.remedy}"))
    shown = set(checked.findings)
    for file in checked.files:
        counts = Counter(finding.severity for finding in file.findings if finding in shown)
        verdict = ", ".join(
            f"{counts[kind] or 'no'} {kind}{'s' if counts[kind] != 1 else ''}"
            for kind in ("error", "warning")
        )
        judged = f"{verdict} for {file.target}" if file.target else "nothing was judged"
        noted = {
            name for finding in file.findings if finding.code == "not-judged" for name in finding.packages
        }
        if count := len(noted - set(file.unjudged)):
            judged += f"; {count} package{'s' if count != 1 else ''} judged in part"
        if count := len(file.unjudged):
            judged += f"; {count} package{'s' if count != 1 else ''} not judged"
        if file.advice:
            words = ["uv", "add", *file.advice] if file.kind == "uv.lock" else file.advice
            click.echo(f"{file.file}: these changes were checked to work together: {command_line(words)}")
        if file.coverage.checked or file.coverage.assumed:
            click.echo(f"{file.file}: packages: {file.coverage}")
        click.echo(f"{file.file}{f' ({file.kind})' if file.kind else ''}: {judged}")


def annotation(finding: Finding) -> str:
    """Format a finding for GitHub Actions:
    https://docs.github.com/actions/reference/workflows-and-actions/workflow-commands
    """

    def escaped(text: object, special: str = "") -> str:
        return "".join(
            f"%{ord(char):02X}" if char in f"%\r\n{special}" else char
            for char in without_credentials(str(text))
        )

    stated = {"file": finding.file, "line": finding.line, "title": finding.code}
    properties = ",".join(f"{key}={escaped(value, ':,')}" for key, value in stated.items() if value)
    level = "notice" if finding.severity == "note" else finding.severity
    return f"::{level} {properties}::{escaped(finding.message + chr(10) + finding.remedy)}\n"

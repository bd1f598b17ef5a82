"""The `envbuilder doctor` command."""

import os
import sys
from pathlib import Path

import click
from msgspec.structs import replace

from envbuilder.containers.engine import ENGINES
from envbuilder.core.errors import BadInput, Refused
from envbuilder.core.help import SectionedCommand
from envbuilder.core.lock import DEFAULT_FOLDER
from envbuilder.core.output import json_option, print_findings, print_json, progress
from envbuilder.core.sources import Sources
from envbuilder.doctor.result import Diagnosis
from envbuilder.doctor.run import DEFAULT_TIMEOUT, DoctorOptions, doctor
from envbuilder.host.options import TargetFlags, matrix_option, target_options
from envbuilder.hub.files import read_model
from envbuilder.hub.options import code_option, model_option
from envbuilder.lock.options import offline_option, source_options
from envbuilder.lock.place import project_python
from envbuilder.lock.settings import find_settings
from envbuilder.matrix.store import Matrix
from envbuilder.repair.judge import parse_waivers

_COLOURS = {"ok": "green", "warning": "yellow", "broken": "red"}
_FILE_OR_STREAM = click.Path(path_type=Path, dir_okay=False, readable=False, allow_dash=True)


@click.command("doctor", cls=SectionedCommand)
@click.option(
    "--python",
    metavar="PATH",
    help="The Python interpreter or environment to examine.  [default: the project's, else the active one]",
)
@code_option
@model_option
@click.option("--image", metavar="IMAGE", help="Examine this image, or this .sif file.")
@click.option(
    "--engine",
    type=click.Choice(ENGINES),
    help="The container engine for --image.  [default: docker; apptainer for a .sif]",
)
@click.option(
    "--log",
    type=_FILE_OR_STREAM,
    is_flag=False,
    flag_value="-",
    metavar="[FILE]",
    help="Explain the errors in a training log; with no FILE, in standard input.",
)
@click.option(
    "--report",
    type=_FILE_OR_STREAM,
    is_flag=False,
    flag_value="-",
    metavar="[FILE]",
    help="Write Markdown for a bug report, without names or tokens; with no FILE, print it.",
)
@click.option(
    "--timeout",
    type=click.IntRange(1, 86400),
    default=DEFAULT_TIMEOUT,
    show_default=True,
    metavar="S",
    help="The time limit for each import or kernel, in seconds.",
)
@click.option(
    "--ignore",
    multiple=True,
    metavar="CODE[:PACKAGE]",
    help="Ignore findings with this code, or only those about one package. Repeatable.",
)
@offline_option
@source_options
@target_options
@matrix_option
@json_option
def command(
    python: str | None,
    code: tuple[str, ...],
    model: str | None,
    image: str | None,
    engine: str | None,
    log: Path | None,
    report: Path | None,
    timeout: int,
    ignore: tuple[str, ...],
    offline: bool,
    sources: Sources,
    target: TargetFlags,
    matrix: Matrix,
    as_json: bool,
) -> None:
    """Say why an installed environment or a training run fails, and print the command that fixes it.

    Nothing is changed. The diagnosis is for this machine, unless --host, --gpu or --cpu describes another.
    """
    if "" in (python, image):
        raise BadInput(
            "--python or --image is empty", "If its value comes from a shell variable, set that variable."
        )
    if engine and not image:
        raise BadInput("--engine says how to run an image, but no image was given", "Add --image IMAGE.")
    if image and (code or model is not None):
        flag = "--code" if code else "--model"
        raise BadInput(
            f"{flag} needs the installed packages' files, and doctor cannot read those of an image",
            f"Save the image's `pip freeze` to a file, and run `envbuilder check` on it with {flag}.",
        )
    if report:
        _require_writable(report, log, as_json)
    if str(log) == "-" and sys.stdin.isatty():
        progress("Paste the log, then press Ctrl-D (on Windows, Ctrl-Z and Enter).")
    model_files = None
    if model is not None:
        model_files = read_model(
            model, matrix, endpoint=sources.hf_endpoint, offline=offline, progress=progress
        )
    options = DoctorOptions(
        python=python or (None if image else project_python()),
        code=code,
        model=model_files,
        image=image,
        engine=engine,
        log=log,
        timeout=timeout,
        torch_index_url=sources.torch_index_url,
        sources=None if offline else sources,
        ignore=parse_waivers(ignore),
        in_project=not (python or image) and find_settings(DEFAULT_FOLDER) is not None,
    )
    diagnosis = doctor(options, target, matrix, progress)
    if report:
        _write_report(report, diagnosis, matrix)
    if as_json:
        print_json(diagnosis.as_json())
    elif str(report) != "-":
        print_diagnosis(diagnosis)
    sys.exit(Refused.exit_status if diagnosis.broken else 0)


def _require_writable(report: Path, log: Path | None, as_json: bool) -> None:
    if str(report) == "-":
        if as_json:
            raise BadInput("--report and --json would both print to standard output", "Give --report a FILE.")
    elif not os.access(report.parent, os.W_OK):
        raise BadInput(f"cannot write {report}", f"Make the folder {report.parent}, or choose another.")
    elif log and log.resolve() == report.resolve():
        raise BadInput(f"--report would overwrite the log {log}", "Give --report another file name.")
    elif report.is_file() and report.stat().st_size and not _is_report(report):
        # It is easy to type `doctor --report train.log` when `--report --log train.log` is meant.
        raise BadInput(
            f"{report} exists, and is not a report", "Give --report another file name, or delete that file."
        )


def _is_report(path: Path) -> bool:
    with path.open("rb") as stream:
        return stream.read(19) == b"# envbuilder doctor"


def _write_report(report: Path, diagnosis: Diagnosis, matrix: Matrix) -> None:
    from envbuilder.doctor.report import markdown

    text = markdown(diagnosis, matrix)
    if str(report) == "-":
        click.echo(text, nl=False)
    else:
        report.write_text(text, encoding="utf-8")
    progress(f"Read {'the report' if str(report) == '-' else report} before you post it.")


def print_diagnosis(diagnosis: Diagnosis) -> None:
    for finding in diagnosis.log:
        quote = f"\n    > {finding.found}" if finding.found else ""
        print_findings([replace(finding, message=finding.message + quote)])
    if diagnosis.log:
        click.echo()
    if environment := diagnosis.environment:
        inside = f" in {diagnosis.image}" if diagnosis.image else ""
        click.echo(f"Python {environment.python} at {environment.executable}{inside}\n")
        for link, line in zip(diagnosis.chain, diagnosis.chain_lines(), strict=True):
            click.secho(line, fg=_COLOURS.get(link.status))
        if diagnosis.coverage:
            click.echo(f"\nInstalled packages whose files were read: {diagnosis.coverage}")
        click.echo()
        print_findings(diagnosis.findings)
        if diagnosis.findings:
            click.echo()
    click.echo("\n".join(diagnosis.closing_lines()))

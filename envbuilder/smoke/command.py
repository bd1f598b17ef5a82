"""The `envbuilder smoke` command."""

import math
import os
import sys
from pathlib import Path

import click
from click.core import ParameterSource

from envbuilder.advise.options import JOB_FLAGS, job_options
from envbuilder.advise.recipe import Job
from envbuilder.containers.engine import ENGINES, open_engine
from envbuilder.core.errors import BadInput, Refused, Unavailable
from envbuilder.core.lock import DEFAULT_FOLDER, LOCK_NAME
from envbuilder.core.output import json_option, print_findings, print_json, progress
from envbuilder.host.python import find_python
from envbuilder.lock.lockfile import read_lock
from envbuilder.lock.place import lock_place, target_option
from envbuilder.matrix.store import Matrix
from envbuilder.smoke.junit import junit_xml
from envbuilder.smoke.payload import SmokeOptions, payload_arguments
from envbuilder.smoke.report import SmokeReport
from envbuilder.smoke.run import open_image, run_checks
from envbuilder.smoke.runner import Interpreter, Runner

_COLOURS = {"passed": "green", "failed": "red", "skipped": "yellow"}
_DAY = 86400


def _seconds(ctx: click.Context, param: click.Parameter, value: float | None) -> float | None:
    if value is not None and math.isnan(value):  # click's range check lets NaN through
        raise click.BadParameter("give a number of seconds")
    return value


timeout_option = click.option(
    "--timeout",
    type=click.FloatRange(0, _DAY, min_open=True),
    callback=_seconds,
    metavar="S",
    help="The time limit for each check, in seconds.  [default: 300; 60 for a quick test]",
)
require_gpu_option = click.option("--require-gpu", is_flag=True, help="Fail unless the checks ran on a GPU.")


@click.command("smoke")
@click.argument("folder", metavar="[DIR]", required=False, type=click.Path(path_type=Path))
@click.option("--python", metavar="PATH", help="Test this interpreter.")
@click.option("--venv", type=click.Path(path_type=Path), help="Test this virtual or conda environment.")
@click.option("--image", metavar="IMAGE", help="Test this image, or this .sif file.")
@click.option(
    "--engine",
    type=click.Choice(ENGINES),
    help="The container engine for --image.  [default: docker; apptainer for a .sif]",
)
@click.option("--junit", type=click.Path(path_type=Path, dir_okay=False), help="Also write JUnit XML here.")
@target_option
@require_gpu_option
@click.option("--quick", is_flag=True, help="Only launch a kernel on each GPU, and fail if there is none.")
@click.option(
    "--find-batch",
    is_flag=True,
    help="Skip the checks, and measure the largest batch of --model on the first GPU.",
)
@job_options
@timeout_option
@json_option
def command(
    folder: Path | None,
    python: str | None,
    venv: Path | None,
    image: str | None,
    engine: str | None,
    junit: Path | None,
    target_name: str | None,
    require_gpu: bool,
    quick: bool,
    find_batch: bool,
    job: Job,
    model: str | None,
    hf_endpoint: str | None,
    timeout: float | None,
    as_json: bool,
) -> None:
    """Test that an environment or an image can really train a model.

    It tests DIR/.venv, or else the active environment, against the lock in DIR (default gpu-env). An image is
    checked against the lock inside it, unless DIR is given.
    """
    source = click.get_current_context().get_parameter_source
    for name in (*JOB_FLAGS, "model", "hf_endpoint"):
        if source(name) == ParameterSource.COMMANDLINE and not find_batch:
            flag = name.replace("_", "-")
            raise BadInput(
                f"--{flag} applies only to --find-batch", f"Add --find-batch, or leave out --{flag}."
            )
    if find_batch and (quick or junit):
        raise BadInput(
            "--find-batch only measures the batch size, and runs none of the checks",
            "Leave out --quick and --junit.",
        )
    if [python, venv, image].count(None) < 2:
        raise BadInput("--python, --venv and --image each name what to test", "Give one of them.")
    if "" in (python, image):
        raise BadInput(
            "--python or --image is empty", "If its value comes from a shell variable, set that variable."
        )
    if engine and not image:
        raise BadInput("--engine says how to run an image, but no image was given", "Add --image IMAGE.")
    if junit and not os.access(junit.parent, os.W_OK):
        raise BadInput(f"cannot write {junit}", f"Make the folder {junit.parent}, or choose another.")
    options = SmokeOptions(quick=quick, require_gpu=require_gpu, timeout=timeout)
    runner: Runner
    if image:
        lock = read_lock(lock_place(folder or DEFAULT_FOLDER, target_name)) if folder or target_name else None
        opened = open_engine(engine or ("apptainer" if image.endswith(".sif") else "docker"))
        runner, lock = open_image(opened, image, lock, options)
        progress(f"Testing {image} with {opened.name}")
    else:
        place = lock_place(folder or DEFAULT_FOLDER, target_name)
        # A folder that was named must hold a lock; the default one need not.
        lock = read_lock(place) if folder or (place / LOCK_NAME).exists() else None
        runner = Interpreter(_interpreter(python, venv, place.parent if place.is_file() else place))
        progress(f"Testing {runner.python} " + (f"against the lock in {place}" if lock else "with no lock"))
    if find_batch:
        from envbuilder.smoke import batch

        measured = batch.find_batch(
            runner, model, job, Matrix(), lock=lock, endpoint=hf_endpoint, timeout=timeout, progress=progress
        )
        if as_json:
            print_json(measured.as_json())
        else:
            click.echo(measured.summary)
            print_findings(measured.findings)
        sys.exit(0 if measured.largest else Refused.exit_status)
    report = run_checks(runner, payload_arguments(lock, options), options.check_limit, progress)
    if as_json:
        print_json(report.as_json())
    else:
        print_report(report)
    if junit:
        junit.write_text(junit_xml({"smoke": report}), encoding="utf-8")
    sys.exit(exit_status(report))


def exit_status(report: SmokeReport) -> int:
    if report.passed:
        return 0
    return Unavailable.exit_status if report.lacks_gpu else Refused.exit_status


def print_report(report: SmokeReport) -> None:
    width = max(len(check.label) for check in report.checks)
    for check in report.checks:
        status = click.style(f"{check.status:7}", fg=_COLOURS[check.status])
        click.echo(f"{status}  {check.label:{width}}  {check.detail}")
        if check.remedy:
            click.echo(f"{'':{width + 11}}{check.remedy}")
    if any(check.log for check in report.failures):
        click.echo("Add --json to see what the failed checks printed.")
    click.echo(f"Smoke test {report.verdict}.")


def _interpreter(python: str | None, venv: Path | None, folder: Path) -> Path:
    own = folder / ".venv"
    named = python or venv or (own if own.is_dir() else None)
    if not named and (folder / LOCK_NAME).exists():
        progress(f"There is no {own} (`envbuilder install` makes it), so the active Python is tested")
    if found := find_python(str(named) if named else None):
        return found
    raise BadInput(
        f"there is no {own} and no active environment",
        "Run `envbuilder install`, or give --python, --venv or --image.",
    )

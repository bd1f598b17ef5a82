"""The options that say how to reach the nodes, shared by `fleet probe` and `fleet smoke`."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from envbuilder.core.errors import BadInput
from envbuilder.core.options import Command, option_group
from envbuilder.core.output import print_json, progress
from envbuilder.fleet.jobs.kubernetes import Kubernetes, toleration
from envbuilder.fleet.jobs.run import JobRunner, Limits, NodeJob
from envbuilder.fleet.jobs.shell import Ssh
from envbuilder.fleet.jobs.slurm import Slurm
from envbuilder.host.options import matrix_option

_RUNNERS: dict[str, type[JobRunner]] = {"slurm": Slurm, "kubernetes": Kubernetes, "ssh": Ssh}
_SECONDS = click.IntRange(1, 7 * 86400)


def runner_options(*, wait: int, seconds: int) -> Callable[[Command], Command]:
    """Return a decorator that adds the scheduler's options to a command, and passes it `runner` and `dry_run`."""
    shown: dict[str, Any] = {"show_default": True}
    options = (
        click.option("--via", type=click.Choice(list(_RUNNERS)), default="slurm", **shown),
        click.option(
            "--option",
            "extra",
            multiple=True,
            metavar="WORD",
            help="An extra argument for srun, kubectl or ssh, such as --option=--account=ops. Repeatable.",
        ),
        click.option(
            "--jobs",
            type=click.IntRange(1, 256),
            default=16,
            metavar="N",
            help="How many nodes to run on at once.",
            **shown,
        ),
        click.option(
            "--wait",
            type=_SECONDS,
            default=wait,
            metavar="S",
            help="How many seconds a job may wait in the queue.",
            **shown,
        ),
        click.option(
            "--timeout",
            type=_SECONDS,
            default=seconds,
            metavar="S",
            help="How many seconds a job may run.",
            **shown,
        ),
        click.option("--runtime-class", metavar="NAME", help="For Kubernetes: the pods' runtimeClassName."),
        click.option(
            "--toleration",
            "tolerations",
            multiple=True,
            metavar="KEY[=VALUE][:EFFECT]",
            help="For Kubernetes: one more taint to tolerate. Repeatable.",
        ),
        click.option("--dry-run", is_flag=True, help="Print the scripts or manifests, and contact nothing."),
        matrix_option,
    )
    return option_group("runner", options, _runner)


def _runner(given: dict[str, Any]) -> JobRunner:
    limits = Limits(given.pop("jobs"), given.pop("wait"), given.pop("timeout"))
    runner = _RUNNERS[given.pop("via")](given.pop("matrix"), limits, given.pop("extra"))
    runtime_class, tolerations = given.pop("runtime_class"), given.pop("tolerations")
    if isinstance(runner, Kubernetes):
        runner.runtime_class, runner.tolerations = runtime_class, [toleration(text) for text in tolerations]
    elif runtime_class or tolerations:
        raise BadInput("--runtime-class and --toleration are for Kubernetes", "Add --via kubernetes.")
    if given["dry_run"]:
        runner.nodes = None  # a dry run contacts nothing
    return runner


def print_jobs(runner: JobRunner, jobs: Sequence[NodeJob], as_json: bool) -> None:
    """Print each job's script or manifest for `--dry-run`. Jobs that would not be submitted are named on stderr."""
    shown = {}
    for job in jobs:
        if reason := runner.why_not(job.node):
            progress(f"{job.node} gets no job: {reason}")
        else:
            shown[job.node] = runner.show(job)
    if as_json:
        print_json({"jobs": [{"node": node, "text": text} for node, text in shown.items()]})
    else:
        click.echo("".join(shown.values()), nl=False)


def require_writable(path: Path) -> None:
    """Raise `BadInput` if `path` cannot be written. Call it before running jobs, so that their results are not lost."""
    if not os.access(path if path.exists() else path.parent, os.W_OK) or not path.parent.is_dir():
        raise BadInput(f"cannot write {path}", f"Make the folder {path.parent}, or choose another.")

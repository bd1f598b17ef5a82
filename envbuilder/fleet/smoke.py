"""`fleet smoke`: run the smoke test in each node's image, on that node."""

import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import click

from envbuilder.core.errors import BadInput, Refused
from envbuilder.core.lock import Lock
from envbuilder.core.output import json_option, print_findings, print_json, print_table, progress
from envbuilder.fleet import wording
from envbuilder.fleet.collective import choose_pairs, run_pair
from envbuilder.fleet.inventory.nodes import node_names
from envbuilder.fleet.jobs.options import print_jobs, require_writable, runner_options
from envbuilder.fleet.jobs.run import JobResult, JobRunner, NodeJob, run_jobs
from envbuilder.fleet.jobs.slurm import Slurm
from envbuilder.fleet.outputs import MAP_NAME, require_repository
from envbuilder.fleet.planfile import DEFAULT_FOLDER, Plan, plan_path, read_locks, read_plan
from envbuilder.fleet.record import read_record, sif_path
from envbuilder.fleet.staleness import stale_builds
from envbuilder.smoke.junit import junit_xml
from envbuilder.smoke.payload import SmokeOptions, payload_arguments, payload_source
from envbuilder.smoke.report import CheckResult, SmokeReport, parse_report


class Trial(NamedTuple):
    node: str
    node_class: str
    image: str


class NodeResult(NamedTuple):
    trial: Trial
    started: bool
    report: SmokeReport

    @property
    def status(self) -> Literal["passed", "failed", "not-run"]:
        return "not-run" if not self.started else "passed" if self.report.passed else "failed"

    @property
    def detail(self) -> str:
        failures = self.report.failures
        if failures and failures[0].name == "run":
            return failures[0].detail
        if self.report.lacks_gpu:
            ran = sum(check.status == "passed" for check in self.report.checks)
            return "the job saw no GPU" + (f"; {ran} checks passed on the CPU" if ran else "")
        return f"{self.report.verdict} ({failures[0].detail})" if failures else self.report.verdict

    def as_json(self) -> dict[str, object]:
        return {
            "node": self.trial.node,
            "class": self.trial.node_class,
            "image": self.trial.image,
            "status": self.status,
            "detail": self.detail,
            "smoke": self.report.as_json() if self.started else None,
        }


def choose_trials(plan: Plan, runner: JobRunner, *, every: bool, patterns: Sequence[str] = ()) -> list[Trial]:
    """Choose the nodes to test: by default, the node of each class that is most likely to be free.

    `patterns` names the nodes to test instead. With `every`, all nodes that have an image are tested.
    """
    named = {name for pattern in patterns for name in node_names(pattern, "--node", None)}
    placed = [(group, group.image) for group in plan.classes if group.image]
    if unknown := named.difference(*(group.nodes for group, _ in placed)):
        raise BadInput(
            f"the plan gives no image to {min(unknown)}", f"Name nodes that {MAP_NAME} lists as placed."
        )
    listed = runner.nodes or {}

    def likelihood(name: str) -> tuple[bool, bool]:
        state = listed[name].state if name in listed else None
        return runner.why_not(name) is not None, state not in (None, "idle")

    trials = []
    for group, image in placed:
        nodes = [name for name in group.nodes if name in named] if named else group.nodes
        nodes = nodes if named or every else [min(nodes, key=likelihood)]
        trials += [Trial(name, group.label, image) for name in nodes]
    return trials


def smoke_jobs(
    plan: Plan,
    place: Path,
    trials: Sequence[Trial],
    runner: JobRunner,
    repository: str | None,
    options: SmokeOptions,
) -> list[NodeJob]:
    used = {trial.image for trial in trials}
    locks = {name: lock for name, lock in read_locks(plan, place).items() if name in used}
    places = _places(locks, plan_path(place).parent, runner, repository)
    source = payload_source()
    arguments = {name: payload_arguments(lock, options) for name, lock in locks.items()}
    return [
        NodeJob(node, source, arguments[image], places[image], "amd" if locks[image].target.amd else "nvidia")
        for node, _, image in trials
    ]


def _places(
    locks: dict[str, Lock], folder: Path, runner: JobRunner, repository: str | None
) -> dict[str, str]:
    """Locate the newest release of each image: its .sif file, or for Kubernetes its digest in a registry."""
    record = read_record(folder).images
    if not runner.pulls_images:
        if repository is not None:
            raise BadInput(
                "--repository applies only to jobs on Kubernetes", "Leave it out, or add --via kubernetes."
            )
        files = {
            name: sif_path(folder.absolute(), made.release) for name, made in record.items() if made.release
        }
        return {name: str(files.get(name) or sif_path(folder.absolute(), name)) for name in locks}
    digests = {name: f"@{made.digest}" for name, made in record.items() if made.digest}
    if repository is not None:
        require_repository(repository)
        return {name: repository + digests.get(name, f":{name}") for name in locks}
    pushed = {
        name: made.tag.rpartition(":")[0] + digests[name] if name in digests else made.tag
        for name, made in record.items()
        if made.pushed
    }
    if missing := sorted(locks.keys() - pushed.keys()):
        raise BadInput(
            f"Kubernetes pulls images from a registry, and {missing[0]} has not been pushed from here",
            "Run `envbuilder fleet build --repository REPO --push`, or give --repository if the images are there already.",
        )
    return pushed


def smoke_fleet(runner: JobRunner, trials: Sequence[Trial], jobs: Sequence[NodeJob]) -> list[NodeResult]:
    """Run the smoke jobs and return each node's result. A job whose .sif file is missing is reported as not run."""
    by_node = {trial.node: trial for trial in trials}
    results: dict[str, NodeResult] = {}

    def on_end(name: str, outcome: JobResult) -> None:
        if outcome.started:
            report = parse_report(outcome.output, outcome.cause)
        else:
            detail = f"the job never ran: {outcome.cause}"
            report = SmokeReport(checks=(CheckResult(name="run", status="failed", detail=detail),))
        result = results[name] = NodeResult(by_node[name], outcome.started, report)
        progress(f"[{len(results)}/{len(trials)}] {name}: {result.status}")

    ready = []
    for job in jobs:
        if not runner.pulls_images and not Path(job.image or "").exists():
            on_end(job.node, JobResult(False, f"there is no {job.image}; run `envbuilder fleet build`"))
        else:
            ready.append(job)
    run_jobs(runner, ready, on_end)
    return [results[trial.node] for trial in trials]


@click.command("smoke")
@click.argument("folder", metavar="[DIR]", default=DEFAULT_FOLDER, type=click.Path(path_type=Path))
@click.option(
    "--all", "every", is_flag=True, help="Test every node that has an image, and not just one of each class."
)
@click.option(
    "--node",
    "nodes",
    multiple=True,
    metavar="NODE",
    help="Test only this node or range of nodes. Repeatable.",
)
@click.option("--quick", is_flag=True, help="Only launch a kernel on each GPU.")
@click.option("--no-collective", is_flag=True, help="Under Slurm, skip the all-reduce between two nodes.")
@click.option(
    "--repository",
    metavar="REPO",
    help="For Kubernetes: where to pull the images from.  [default: where `fleet build` pushed to]",
)
@click.option("--junit", type=click.Path(path_type=Path, dir_okay=False), help="Also write JUnit XML here.")
@runner_options(wait=600, seconds=1800)
@json_option
def command(
    folder: Path,
    every: bool,
    nodes: tuple[str, ...],
    quick: bool,
    no_collective: bool,
    repository: str | None,
    junit: Path | None,
    runner: JobRunner,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Run the smoke test on one node of each class, in the image that the plan in DIR gives it.

    DIR (default gpu-fleet) must have the same path on the nodes, unless the jobs go through Kubernetes.
    A node passes only if its job ran, saw a GPU and failed no check. Ctrl-C cancels the jobs.
    """
    if every and nodes:
        raise BadInput("--all cannot be used with --node", "Give one of them.")
    if junit:
        require_writable(junit)
    plan = read_plan(folder)
    trials = choose_trials(plan, runner, every=every, patterns=nodes)
    jobs = smoke_jobs(plan, folder, trials, runner, repository, SmokeOptions(quick=quick, require_gpu=True))
    stale = list(stale_builds(read_locks(plan, folder), plan_path(folder).parent))
    print_findings(stale, err=True)  # before the jobs, which may wait for minutes
    if dry_run:
        print_jobs(runner, jobs, as_json)
        return
    results = smoke_fleet(runner, trials, jobs)
    collectives = []
    if isinstance(runner, Slurm) and not (quick or no_collective):
        started = {result.trial.image for result in results if result.started}
        for pair in choose_pairs(plan, runner, [trial.node for trial in trials if nodes]):
            if pair.image in started:
                progress(f"Testing communication between {' and '.join(pair.nodes)}")
                first = [Trial(pair.nodes[0], "", pair.image)]
                (job,) = smoke_jobs(plan, folder, first, runner, None, SmokeOptions(only="nodes"))
                collectives.append(run_pair(runner, pair, job))
    passed = all(result.status == "passed" for result in results)
    passed &= all(collective.status != "failed" for collective in collectives)
    if as_json:
        print_json(
            {
                "passed": passed,
                "nodes": [result.as_json() for result in results],
                "collectives": [collective.as_json() for collective in collectives],
                "unplaced": [node.node for node in plan.unplaced],
                "findings": [finding.as_json() for finding in stale],
            }
        )
    else:
        _print_results(results, plan)
        for pair, status, detail in collectives:
            click.echo(f"Between {' and '.join(pair.nodes)}: {status}: {detail}")
        if not collectives:
            click.echo("No collective ran between nodes.")
        print_findings(stale)
    if junit:
        junit.write_text(
            junit_xml({result.trial.node: result.report for result in results}), encoding="utf-8"
        )
    sys.exit(0 if passed else Refused.exit_status)


def _print_results(results: list[NodeResult], plan: Plan) -> None:
    rows = [(*result.trial, result.status, result.detail) for result in results]
    print_table(("Node", "Class", "Image", "Result", "Detail"), rows)
    counts = Counter(result.status for result in results)
    placed = sum(len(image.nodes) for image in plan.images)
    click.echo(
        f"{counts['passed']:,} passed, {counts['failed']:,} failed and {counts['not-run']:,} did not run, "
        f"of the plan's {wording.counted(placed, 'placed node')}."
    )
    if plan.unplaced:
        click.echo(f"Unplaced, and so not tested: {wording.brief([node.node for node in plan.unplaced])}")
    if counts["failed"]:
        click.echo("Add --json to see each check, and what the failed ones printed.")

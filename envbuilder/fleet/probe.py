"""`fleet probe`: ask each node for its GPUs and driver."""

import json
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

import click
from msgspec.structs import replace

from envbuilder.core.errors import BadInput, EnvbuilderError, Refused, Unavailable
from envbuilder.core.files import read_bytes
from envbuilder.core.folder import write_folder
from envbuilder.core.hardware import Host
from envbuilder.core.image_names import require_name
from envbuilder.core.output import json_option, print_json, print_table, progress
from envbuilder.fleet import wording
from envbuilder.fleet.inventory.documents import inventory_as_json
from envbuilder.fleet.inventory.nodes import node_names
from envbuilder.fleet.inventory.read import MAX_INVENTORY_BYTES
from envbuilder.fleet.jobs.options import print_jobs, require_writable, runner_options
from envbuilder.fleet.jobs.run import JobResult, JobRunner, NodeJob, run_jobs
from envbuilder.host.detect import host_from_document
from envbuilder.host.document import parse_json
from envbuilder.host.faults import fault, fault_in
from envbuilder.host.fields import printable
from envbuilder.host.names import GpuNames
from envbuilder.payloads import probe as payload

Answers = dict[str, Host | EnvbuilderError]

_AGAIN = "Probe it again once it is fixed, or describe it in a CSV."


def _image(runner: JobRunner, image: str | None) -> str | None:
    """Return the image for a probe on Kubernetes, or None for other schedulers, which use the node's own Python."""
    if runner.pulls_images:
        base = runner.matrix.images["base"].image.format(python=runner.matrix.stacks[0].python)
        return base if image is None else require_name(image, "--image", digest=True)
    if image is not None:
        raise BadInput("--image applies only to jobs on Kubernetes", "Leave it out, or add --via kubernetes.")
    return None


def probe_jobs(runner: JobRunner, patterns: Sequence[str], image: str | None) -> list[NodeJob]:
    """Build a probe job for each node in `patterns`. With no patterns, use every node that the scheduler lists with GPUs."""
    names = [name for pattern in patterns for name in node_names(pattern, "the command line", None)]
    if not names:
        if runner.nodes is None:
            raise BadInput("there is no scheduler to list the nodes", "Name the nodes, such as 'gpu[01-16]'.")
        # If the scheduler declares no GPU on any node, probe all nodes: they may still have GPUs.
        names = [name for name, node in runner.nodes.items() if node.host.gpus or node.problem] or [
            *runner.nodes
        ]
    if not names:
        raise Unavailable(
            "the scheduler lists no nodes", "Check that it is the right cluster.", code="no-scheduler"
        )
    source = Path(payload.__file__).read_text(encoding="ascii")
    return [NodeJob(name, source, image=image) for name in dict.fromkeys(names)]


def probe(runner: JobRunner, jobs: Sequence[NodeJob], *, whole: bool) -> Answers:
    """Run the probe jobs and return each node's answer.

    `whole` means that the whole cluster is being probed: the scheduler's other nodes are then added, with no GPU.
    """
    listed = runner.nodes or {}
    answers: Answers = {}

    def on_end(name: str, outcome: JobResult) -> None:
        answer = _answer(outcome, runner.names)
        declared = name in listed and listed[name].host.gpus
        if isinstance(answer, Host) and jobs[0].image:
            answer = replace(answer, glibc=None)  # the probe saw the container's glibc, not the node's
        elif isinstance(answer, EnvbuilderError) and answer.code == "no-driver" and declared:
            answer = fault("driver-not-loaded", "the scheduler lists GPUs on it")
        answers[name] = answer
        progress(f"[{len(answers)}/{len(jobs)}] {name}: {describe(answer)}")

    run_jobs(runner, jobs, on_end)
    return {**{name: Host() for name in listed if whole}, **answers}


def answered(answer: Host | EnvbuilderError) -> bool:
    return isinstance(answer, Host) or answer.code == "no-driver"


def describe(answer: Host | EnvbuilderError) -> str:
    if not isinstance(answer, Host):
        return "no GPU" if answered(answer) else answer.message
    gpus = " + ".join(dict.fromkeys(gpu.label for gpu in answer.gpus)) or "no GPU"
    return f"{gpus} on driver {answer.driver}" if answer.driver else gpus


def _answer(outcome: JobResult, names: GpuNames) -> Host | EnvbuilderError:
    # A login script may print anything, and without a line end.
    _, mark, rest = outcome.output.rpartition(payload.MARK)
    if not mark:
        last = [printable(line)[:400] for line in outcome.output.splitlines() if line.strip()][-1:]
        cause = ": ".join([outcome.cause, *last]) if outcome.started else outcome.cause
        what = "failed" if outcome.started else "did not run"
        return Unavailable(f"the probe {what}: {cause}", _AGAIN, code="no-answer")
    try:
        plain = parse_json(mark + rest.partition("\n")[0], "its answer")
        if "error" in plain:
            said = str(plain.get("said", ""))
            code = fault_in(said)
            return fault(code or plain["error"], "" if code else " ".join(printable(said).split())[:200])
        host = host_from_document(plain, "its answer", names)
    except BadInput as error:
        return error
    gpus = (replace(gpu, integrated=True) if gpu.gfx and names.integrated(gpu) else gpu for gpu in host.gpus)
    return replace(host, gpus=tuple(gpus))


@click.command("probe")
@click.argument("nodes", metavar="[NODE]...", nargs=-1)
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path, dir_okay=False),
    default="inventory.json",
    show_default=True,
    metavar="FILE",
    help="The file to write the inventory to.",
)
@click.option(
    "--image", metavar="IMAGE", help="For Kubernetes: any image with python3.  [default: the base image]"
)
@runner_options(wait=60, seconds=60)
@json_option
def command(
    nodes: tuple[str, ...],
    output: Path,
    image: str | None,
    runner: JobRunner,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Ask each node for its GPUs and driver, and save the answers for `fleet plan`.

    NODE may be a range, such as 'gpu[01-16]'. With none, every node to which the scheduler gives GPUs is asked.
    A node needs nothing but its own Python, 3.6 or later.

    Exit status 1 means that a node gave no answer. It is saved too, with the reason.
    """
    # A dry run cannot ask for the nodes, so it shows the job that each would get.
    jobs = probe_jobs(runner, nodes or (("NODE",) if dry_run else ()), _image(runner, image))
    if dry_run:
        print_jobs(runner, jobs, as_json)
        return
    require_writable(output)
    found = read_bytes(output, MAX_INVENTORY_BYTES) if output.exists() else b""
    if found and b'"inventory_version"' not in found[:100]:
        raise BadInput(
            f"{output} exists, and is not an earlier probe's file",
            "Choose another with -o.",
            code="foreign-file",
        )
    answers = probe(runner, jobs, whole=not nodes)
    document = inventory_as_json(answers, runner.nodes)
    silent = [job.node for job in jobs if not answered(answers[job.node])]
    saved = len(silent) < len(jobs)  # if no node answered, keep the file of an earlier probe
    if saved:
        text = json.dumps(document, indent=2) + "\n"
        write_folder({output.name: text.encode()}, output.parent, owned=(output.name,))
    if as_json:
        print_json(document)
    else:
        _print_answers(answers)
        click.echo(f"{len(jobs) - len(silent):,} of {wording.counted(len(jobs), 'node')} answered.")
        next_step = f"Wrote {output}.\nNext: `envbuilder fleet plan {shlex.quote(str(output))}`"
        click.echo(next_step if saved else "Nothing was written.")
    sys.exit(Unavailable.exit_status if not saved else Refused.exit_status if silent else 0)


def _print_answers(answers: Answers) -> None:
    alike: dict[str, list[str]] = {}
    for name, answer in sorted(answers.items()):
        alike.setdefault(describe(answer), []).append(name)
    print_table(("Nodes", "Answer"), [(wording.brief(names, 50), said) for said, names in alike.items()])

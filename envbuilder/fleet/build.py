"""`fleet build`: an image, a .sif file and a module for each lock of a plan."""

import shlex
import sys
from pathlib import Path

import click
from msgspec.structs import replace

from envbuilder.core.errors import BadInput
from envbuilder.core.output import json_option, print_findings, print_json, print_table
from envbuilder.core.sources import Sources
from envbuilder.fleet.bases import base_for
from envbuilder.fleet.modules import default_module
from envbuilder.fleet.outputs import require_repository
from envbuilder.fleet.planfile import DEFAULT_FOLDER, plan_path, read_locks, read_plan
from envbuilder.fleet.record import Record, read_record
from envbuilder.fleet.release import ImageResult, Maker
from envbuilder.image.command import engine_option
from envbuilder.image.options import ImageOptions, check_options
from envbuilder.lock.options import source_options
from envbuilder.smoke.command import timeout_option
from envbuilder.smoke.payload import SmokeOptions


@click.command("build")
@click.argument("folder", metavar="[DIR]", default=DEFAULT_FOLDER, type=click.Path(path_type=Path))
@engine_option
@click.option(
    "--image", "only", multiple=True, metavar="NAME", help="Only this image of the plan. Repeatable."
)
@click.option(
    "--repository", metavar="REPO", help="Images are named REPO:NAME.  [default: envbuilder-PROFILE]"
)
@click.option("--push", is_flag=True, help="Push each image that passes. Needs --repository.")
@click.option("--no-sif", is_flag=True, help="Make no Apptainer file and no module.")
@click.option("--canary", is_flag=True, help="Build the new releases, but do not make them the default.")
@click.option("--rebuild", is_flag=True, help="Also build the images that are up to date.")
@click.option(
    "--base-image",
    metavar="IMAGE",
    help="A Debian or Ubuntu image that has Python; {python} stands for its version.",
)
@click.option(
    "--ca-cert", type=click.Path(path_type=Path), metavar="FILE", help="A certificate authority to trust."
)
@click.option("--network", metavar="NAME", help="The network of the build's steps, such as host.")
@click.option("--no-smoke", is_flag=True, help="Skip the images' smoke test.")
@timeout_option
@source_options
@json_option
def command(
    folder: Path,
    engine: str | None,
    only: tuple[str, ...],
    repository: str | None,
    push: bool,
    no_sif: bool,
    canary: bool,
    rebuild: bool,
    base_image: str | None,
    ca_cert: Path | None,
    network: str | None,
    no_smoke: bool,
    timeout: float | None,
    sources: Sources,
    as_json: bool,
) -> None:
    """Build each image of the plan in DIR (default gpu-fleet), with its .sif file and its Lmod module.

    Images that are up to date are skipped. An image that fails does not stop the others.
    """
    options = ImageOptions(
        engine=engine,
        base_image=base_image,
        ca_cert=ca_cert,
        network=network,
        push=push,
        smoke=None if no_smoke else SmokeOptions(timeout=timeout),
    )
    plan, root = read_plan(folder), plan_path(folder).parent
    locks = read_locks(plan, folder)
    if unknown := set(only) - locks.keys():
        raise BadInput(f"the plan has no image {min(unknown)!r}", f"Choose from: {', '.join(locks)}.")
    if repository is not None:
        require_repository(repository)
    elif push:
        raise BadInput("--push needs a repository to push to", "Add --repository REGISTRY/NAME.")
    for name in only or locks:
        check_options(replace(options, push=False, base_image=base_for(base_image, locks[name].stack.python)))
    maker = Maker(
        plan,
        root,
        options,
        sources,
        repository,
        not no_sif,
        canary,
        Record() if rebuild else read_record(root),
    )
    results = maker.make_all([image for image in plan.images if not only or image.name in only], locks)
    status = min((result.error.exit_status for result in results if result.error), default=0)
    if as_json:
        print_json({"passed": not status, "images": [result.as_json() for result in results]})
    else:
        _print_results(results, folder, None if canary else default_module(plan, root))
    sys.exit(status)


def _print_results(results: list[ImageResult], folder: Path, default: str | None) -> None:
    rows = [
        (
            result.release or result.name,
            result.status,
            (result.tag or "") + (" (pushed)" if result.pushed else ""),
            str(result.sif or ""),
            result.smoke.verdict if result.smoke else "",
        )
        for result in results
    ]
    print_table(("Release", "Status", "Tag", "Apptainer", "Smoke test here"), rows)
    print_findings(dict.fromkeys(finding for result in results for finding in result.findings))
    for result in results:
        if result.error:
            click.echo(f"\n{result.name}:")
            print_findings([*result.error.findings, result.error.as_finding()])
            for check in result.smoke.failures if result.smoke else ():
                click.echo(f"    {check.label}: {check.detail}")
    if module := next((result.module for result in results if result.module), None):
        tree = shlex.quote(str(module.absolute().parents[1]))
        click.echo(f"Users run `module use {tree}` and `module load envbuilder/{module.stem}`.")
        if default:
            click.echo(f"A bare `module load envbuilder` gives envbuilder/{default}.")
    if any(result.sif or result.pushed for result in results):
        given = [] if folder == DEFAULT_FOLDER else [str(folder)]
        given += [] if module else ["--via", "kubernetes"]
        click.echo(f"Next: `{shlex.join(['envbuilder', 'fleet', 'smoke', *given])}`")

"""The `envbuilder docker build` command."""

import sys
from pathlib import Path

import click
from msgspec.structs import replace

from envbuilder.containers.engine import BUILDERS
from envbuilder.containers.gpus import AMD_DEVICES, CDI_DEVICE, SHARED_MEMORY
from envbuilder.core.errors import BadInput
from envbuilder.core.help import SectionedCommand
from envbuilder.core.lock import DEFAULT_FOLDER, LOCK_NAME, Lock
from envbuilder.core.output import json_option, print_findings, print_json, progress
from envbuilder.image.build import (
    build_image,
    require_same_request,
)
from envbuilder.image.options import BuiltImage, ImageOptions, check_options
from envbuilder.lock.command import lock_and_report
from envbuilder.lock.lockfile import read_lock
from envbuilder.lock.options import lock_options
from envbuilder.lock.place import lock_place, target_option
from envbuilder.lock.settings import Settings, find_settings, read_settings, site_sources
from envbuilder.matrix.store import Matrix
from envbuilder.smoke.command import exit_status, print_report, require_gpu_option, timeout_option
from envbuilder.smoke.run import SmokeOptions

engine_option = click.option(
    "--engine",
    type=click.Choice((*BUILDERS, "none")),
    help="With none, the image is assembled from the wheels, reproducibly.  [default: docker, else none]",
)


@click.group("docker")
def command() -> None:
    """Build the image, and smoke-test it."""


@command.command("build", cls=SectionedCommand)
@click.argument("folder", metavar="[DIR]", default=DEFAULT_FOLDER, type=click.Path(path_type=Path))
@click.option("-t", "--tag", metavar="NAME", help="[default: envbuilder-PROFILE:STACK]")
@engine_option
@click.option(
    "--oci-dir",
    type=click.Path(path_type=Path),
    metavar="OUT",
    help="Assemble the image with no engine, into this OCI layout.",
)
@click.option("--sif", type=click.Path(path_type=Path), metavar="FILE", help="Also make an Apptainer file.")
@click.option("--load", is_flag=True, help="With --engine none, load the image into Docker or Podman.")
@click.option(
    "--ca-cert", type=click.Path(path_type=Path), metavar="FILE", help="A certificate authority to trust."
)
@click.option("--network", metavar="NAME", help="The network of the build's steps, such as host.")
@click.option("--push", is_flag=True, help="Push the image, unless it fails its smoke test. Needs --tag.")
@click.option("--no-smoke", is_flag=True, help="Skip the image's smoke test.")
@target_option
@require_gpu_option
@timeout_option
@lock_options
@json_option
def build(
    folder: Path,
    tag: str | None,
    engine: str | None,
    oci_dir: Path | None,
    sif: Path | None,
    load: bool,
    ca_cert: Path | None,
    network: str | None,
    push: bool,
    no_smoke: bool,
    target_name: str | None,
    require_gpu: bool,
    timeout: float | None,
    flags: Settings,
    matrix: Matrix,
    as_json: bool,
) -> None:
    """Build the image of the lock or bundle in DIR (default gpu-env), and smoke-test it.

    If DIR has no lock, one is made first, with the same options as `envbuilder lock`. The image is tagged
    only after it has passed the test.
    """
    if no_smoke and require_gpu:
        raise BadInput("--require-gpu is for the smoke test, and --no-smoke skips it", "Give one of them.")
    base_image = flags.request.base_image
    options = ImageOptions(
        engine=engine,
        oci_dir=oci_dir,
        sif=sif,
        load=load,
        tag=tag,
        base_image=base_image,
        ca_cert=ca_cert,
        network=network,
        push=push,
        smoke=None if no_smoke else SmokeOptions(require_gpu=require_gpu, timeout=timeout),
    )
    check_options(options)
    stored = find_settings(folder)
    sources = site_sources(flags.over(read_settings(stored)) if stored else flags, matrix)
    folder = lock_place(folder, target_name)
    if folder.is_file() or (folder / LOCK_NAME).exists():
        lock = read_lock(folder)
        typed = replace(flags, request=replace(flags.request, base_image=None))
        require_same_request(folder if folder.is_dir() else folder.parent, lock, typed, matrix)
    else:
        lock = lock_and_report(folder, replace(flags, container=flags.container is not False), matrix).lock
    built = build_image(folder, options, sources, progress)
    if as_json:
        print_json({"stack": lock.stack.name, **built.as_json()})
    else:
        _print_built(built, lock)
    sys.exit(exit_status(built.smoke) if built.smoke else 0)


def _print_built(built: BuiltImage, lock: Lock) -> None:
    engine = built.engine
    if built.smoke:
        print_report(built.smoke)
    print_findings(built.findings)
    size = f"{built.size / 1e9:.1f} GB"
    if built.tag is None:
        short = built.id.removeprefix("sha256:")[:12]
        click.echo(f"The image ({size}) was neither named nor pushed.")
        if engine:
            click.echo(
                f"Look inside with `{engine} run --rm -it {short} bash`, or delete it with `{engine} rmi {short}`."
            )
        return
    untested = "" if built.smoke else ", with no smoke test"
    click.echo(f"Built{' and pushed' if built.pushed else ''} {built.tag} ({size}){untested}.")
    for what, value in (
        ("Digest", built.digest),
        ("Layout", built.oci_dir),
        ("SIF", built.sif),
        ("SBOM", built.sbom),
    ):
        if value:
            click.echo(f"{what:7} {value}")
    if not engine:
        return
    run = [engine, "run", "--rm", "-it", *_gpu_flags(engine, lock), f"--shm-size={SHARED_MEMORY}"]
    click.echo(f'Next: {" ".join(run)} -v "$PWD":/workspace {built.tag} bash')


def _gpu_flags(engine: str, lock: Lock) -> list[str]:
    if lock.target.cpu:
        return []
    if lock.target.amd:
        # Give the group by its number, since the image has no group of that name.
        group = "$(stat -c %g /dev/kfd)" if engine == "docker" else "keep-groups"
        return [*(f"--device {device}" for device in AMD_DEVICES), f"--group-add {group}"]
    return ["--gpus all" if engine == "docker" else f"--device {CDI_DEVICE}"]

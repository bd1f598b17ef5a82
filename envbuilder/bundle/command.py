"""The `envbuilder bundle` command."""

from pathlib import Path
from typing import Any

import click
from rich.filesize import decimal

from envbuilder.bundle.run import bundle, bundle_plan
from envbuilder.core.output import json_option, print_findings, print_json, progress
from envbuilder.core.sources import Sources
from envbuilder.fleet.planfile import holds_plan
from envbuilder.host.options import matrix_option
from envbuilder.lock.options import source_options
from envbuilder.lock.place import lock_place, target_option
from envbuilder.matrix.store import Matrix


@click.command("bundle")
@click.argument("folder", metavar="[DIR]", default="gpu-env", type=click.Path(path_type=Path))
@click.option(
    "-o",
    "--output",
    default="gpu-bundle",
    show_default=True,
    metavar="OUT",
    type=click.Path(path_type=Path),
    help="A new folder, or a bundle to resume, fix or update.",
)
@click.option("--weights", is_flag=True, help="Also include the files of the lock's model, or of --model.")
@click.option(
    "--model", metavar="M", help="Include this model's files: a Hugging Face id, or a name such as qwen3-8b."
)
@click.option(
    "--base", is_flag=True, help="Also include the base image, so that the other machine needs no registry."
)
@click.option("--self", "itself", is_flag=True, help="Also include envbuilder itself, for the lock's Python.")
@target_option
@source_options
@matrix_option
@json_option
def command(
    folder: Path,
    output: Path,
    weights: bool,
    model: str | None,
    base: bool,
    itself: bool,
    target_name: str | None,
    sources: Sources,
    matrix: Matrix,
    as_json: bool,
) -> None:
    """Download the wheels of a lock or a fleet plan, for a machine with no network.

    The new folder can be installed with pip alone. It can also build the image, if the base image is there.
    DIR holds the lock, and is gpu-env by default.
    """
    options: dict[str, Any] = {
        "weights": weights,
        "model": model,
        "base": base,
        "itself": itself,
        "progress": progress,
    }
    if holds_plan(folder):
        bundles = bundle_plan(folder, output, sources, matrix, **options)
        if as_json:
            print_json({"folder": str(output), "images": [made.as_json() for made in bundles]})
            return
        print_findings(dict.fromkeys(finding for made in bundles for finding in made.findings))
        click.echo(
            f"Bundled {len(bundles)} images in {output} ({decimal(sum(made.received for made in bundles))} downloaded now)."
        )
        click.echo(
            "Copy it with `tar` or `rsync -H`, which keep hard links, and run `envbuilder fleet build` on it."
        )
        return
    made = bundle(lock_place(folder, target_name), output, sources, matrix, **options)
    if as_json:
        print_json(made.as_json())
        return
    click.echo(
        f"Bundled {made.stack} in {output}: {made.packages} packages, {decimal(made.size)} "
        f"({decimal(made.received)} downloaded now)."
    )
    print_findings(made.findings)
    click.echo("Copy that folder to the machine, and run beside it:")
    for line in made.install:
        click.echo(f"    {line}")
    if base:
        click.echo("Or build the image with `envbuilder docker build --engine none`: see its README.txt.")
    elif made.base_image:
        click.echo(f"Or build the image from its Dockerfile, once {made.base_image} is there.")
    for name, path in made.models.items():
        click.echo(f"To load {name}, give from_pretrained the folder {path}")

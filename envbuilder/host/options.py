"""The options that describe the target machine and name the matrix, which many commands share."""

from pathlib import Path

import click

from envbuilder.core.options import fields_of, option_group
from envbuilder.host.target import TargetFlags
from envbuilder.matrix.store import Matrix

__all__ = ["TargetFlags", "host_option", "matrix_option", "target_options"]

host_option = click.option(
    "--host",
    type=click.Path(allow_dash=True, readable=False),
    metavar="FILE",
    help="Describe the machine by the saved output of `envbuilder detect --json`, nvidia-smi or collect_env. "
    "Use - for standard input.",
)
_OPTIONS = (
    host_option,
    click.option(
        "--gpu",
        "gpus",
        multiple=True,
        metavar="NAME",
        help="The GPU's name or compute capability, such as 3090, a100 or 8.6. Repeatable.",
    ),
    click.option(
        "--driver", metavar="VERSION", help="The NVIDIA driver's version, such as 535.104.05 or 535."
    ),
    click.option("--glibc", metavar="VERSION", help="The machine's glibc.  [default with --gpu: 2.28]"),
    click.option(
        "--os", metavar="linux|windows|wsl|macos", help="The operating system.  [default with --gpu: linux]"
    ),
    click.option(
        "--machine", metavar="x86_64|aarch64", help="The CPU architecture.  [default with --gpu: x86_64]"
    ),
    click.option("--cpu", is_flag=True, help="Use no GPU."),
)


target_options = option_group("target", _OPTIONS, fields_of(TargetFlags))

matrix_option = click.option(
    "--matrix",
    multiple=True,
    metavar="DIR",
    envvar="ENVBUILDER_MATRIX",
    type=click.Path(path_type=Path),
    callback=lambda ctx, param, overlays: Matrix(overlays),
    help="A folder with your site's own additions to the built-in facts. Repeatable; also ENVBUILDER_MATRIX.",
)

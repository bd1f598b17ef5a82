"""The `envbuilder advise` command."""

import math
import sys
from pathlib import Path

import click
from msgspec.structs import replace

from envbuilder.advise.architecture import parameters
from envbuilder.advise.diffusion import DiffusionAdvice
from envbuilder.advise.language import Fit, LanguageAdvice
from envbuilder.advise.memory import MAX_BATCH, trainable_parameters
from envbuilder.advise.options import DEFAULT, job_options
from envbuilder.advise.recipe import METHODS, Card, Job
from envbuilder.advise.run import advise
from envbuilder.core.errors import Refused
from envbuilder.core.files import to_plain
from envbuilder.core.finding import errors
from envbuilder.core.lock import DEFAULT_FOLDER, LOCK_NAME
from envbuilder.core.output import json_option, print_findings, print_json, print_table, progress
from envbuilder.host.options import TargetFlags, matrix_option, target_options
from envbuilder.matrix.store import Matrix

_BAR = 48
_LETTERS = {
    "weights": "W", "adapters": "D", "gradients": "G", "optimizer": "O",
    "activations": "A", "logits": "L", "workspace": "T", "reserve": "R",
}  # fmt: skip


def _gigabytes(ctx: click.Context, param: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    try:
        size = float(text.lower().rstrip("gib "))
    except ValueError:
        size = math.nan
    if not 1 <= size <= 1024:
        raise click.BadParameter("give one card's memory in GB, from 1 to 1024, such as 24")
    return size


@click.command("advise")
@target_options
@job_options
@click.option(
    "--batch",
    type=click.IntRange(1, MAX_BATCH),
    metavar="N",
    help="Examples in one forward pass.  [default: the most that fit and divide --total-batch]",
)
@click.option(
    "--total-batch",
    type=click.IntRange(1, 2**20),
    default=DEFAULT.total_batch,
    show_default=True,
    metavar="N",
    help="Examples for each GPU in one optimizer step.",
)
@click.option(
    "--memory", callback=_gigabytes, metavar="GB", help="The GPU's memory, if its name does not decide it."
)
@click.option(
    "--lock",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Advise for this lock's versions.  [default: gpu-env, unless a target is given]",
)
@matrix_option
@json_option
def command(
    target: TargetFlags,
    model: str | None,
    job: Job,
    hf_endpoint: str | None,
    batch: int | None,
    total_batch: int,
    memory: float | None,
    lock: Path | None,
    matrix: Matrix,
    as_json: bool,
) -> None:
    """Say whether a model fits in the GPU's memory, and with which settings.

    The figures are estimates. `envbuilder smoke --find-batch` measures the real limit on a GPU.
    """
    if lock is None and not target.given and (DEFAULT_FOLDER / LOCK_NAME).exists():
        lock = DEFAULT_FOLDER
    job = replace(job, batch=batch, total_batch=total_batch)
    advice = advise(
        model, job, target, matrix, lock=lock, memory_gb=memory, endpoint=hf_endpoint, progress=progress
    )
    if as_json:
        print_json(advice.as_json())
    else:
        pins = ", ".join(f"{name} {version}" for name, version in to_plain(advice.versions).items())
        click.echo(f"{advice.model} on {advice.card.label} with {_gib(advice.card.memory)} GiB")
        click.echo(f"For {f'the lock in {lock}' if lock else 'the stack that `lock` would choose'}: {pins}\n")
        if isinstance(advice.training, LanguageAdvice):
            _print_language(advice.training, advice.card)
        else:
            _print_diffusion(advice.training)
        print_findings(advice.findings)
    sys.exit(Refused.exit_status if errors(advice.findings) else 0)


def _print_language(advice: LanguageAdvice, card: Card) -> None:
    recipe, fits, plan = advice.recipe, advice.methods.values(), advice.plan
    click.echo(
        f"{parameters(recipe.shape):,} parameters; batch {advice.job.batch or 1} of {recipe.seq_len} tokens, "
        f"rank {recipe.rank}, {recipe.precision}, {recipe.attention} attention, "
        f"checkpointing {'on' if recipe.checkpointing else 'off'}\n"
    )
    rows = [
        [f"{letter} {part}", *(_gib(fit.estimate.parts[part], 2) for fit in fits)]
        for part, letter in _LETTERS.items()
    ]
    rows.append(["total", *(_gib(fit.estimate.total, 2) for fit in fits)])
    rows.append(["trained parameters", *(f"{trainable_parameters(fit.recipe):,}" for fit in fits)])
    rows.append(["largest batch", *(str(fit.largest_batch or "none") for fit in fits)])
    print_table(["Estimate, GiB", *METHODS.values()], rows)
    click.echo()
    for method, fit in advice.methods.items():
        verdict = fit.obstacle or ("fits" if fit.fits else "does not fit")
        share = fit.estimate.total / card.memory
        verdict = click.style(verdict, fg="green" if fit.fits else "red")
        click.echo(f"{method:6}{_bar(fit, card)} {share:4.0%}  {verdict}")
    click.echo()
    if plan:
        click.echo(
            f"# {METHODS[advice.method]}: batch {plan.batch} x accumulation {plan.accumulation} = "
            f"{plan.batch * plan.accumulation} for each GPU, in about {_gib(plan.total_bytes)} GiB.\n"
            "# With several GPUs, start it with torchrun or `accelerate launch`, or set CUDA_VISIBLE_DEVICES."
        )
        click.echo(plan.script)


def _bar(fit: Fit, card: Card) -> str:
    """Draw the GPU's memory as a bar, with a letter for each use. The bar ends in `>` if the uses do not fit."""
    bar, used = "", 0
    for part, size in fit.estimate.parts.items():
        used += size
        bar = bar.ljust(min(_BAR, round(used / card.memory * _BAR)), _LETTERS[part])
    return f"[{bar:.<{_BAR}}{'>' if used > card.memory else ']'}"


def _print_diffusion(advice: DiffusionAdvice) -> None:
    if row := advice.row:
        click.echo(
            f"{METHODS[advice.method]} of the U-Net at {row.resolution} px: {advice.precision}, "
            f"checkpointing {'on' if row.checkpointing else 'off'}, {advice.optimizer}\n"
            f"Reported to fit {row.memory_gb} GB by {row.source}\n\n"
            f"For sd-scripts:\n{' '.join(advice.flags)}\n"
        )


def _gib(size: int, digits: int = 1) -> str:
    return f"{size / 2**30:.{digits}f}"

"""Advice for Stable Diffusion: pick the published training settings that fit in the GPU's memory."""

from collections.abc import Sequence
from typing import Literal

from envbuilder.advise.recipe import METHODS, Card, Job, Precision, Versions
from envbuilder.core.errors import BadInput
from envbuilder.core.finding import Finding
from envbuilder.core.value import Value
from envbuilder.matrix.tables import Row

_SOLD_AS = 1.07  # advertised memory divided by reported memory: a "16 GB" T4 reports 15360 MiB


class DiffusionRow(Row, frozen=True, kw_only=True):
    family: str
    method: Literal["lora", "full"]
    memory_gb: int
    resolution: int
    checkpointing: bool
    optimizer: Literal["AdamW", "AdamW8bit", "Adafactor"]
    max_rank: int | None = None


class DiffusionAdvice(Value, frozen=True, kw_only=True):
    method: Literal["lora", "full"]
    precision: Precision
    row: DiffusionRow | None = None  # None where the card is too small
    optimizer: str | None = None
    flags: tuple[str, ...] = ()  # for sd-scripts
    findings: tuple[Finding, ...] = ()

    def as_json(self) -> dict[str, object]:
        return {
            "method": self.method,
            "fits": self.row is not None,
            "precision": self.precision,
            "checkpointing": self.row and self.row.checkpointing,
            "optimizer": self.optimizer,
            "resolution": self.row and self.row.resolution,
            "flags": self.flags,
            "source": self.row and self.row.source,
        }


def advise_diffusion(
    family: str, rows: Sequence[DiffusionRow], versions: Versions, card: Card, job: Job
) -> DiffusionAdvice:
    method = job.method or "lora"
    if method == "qlora":
        raise BadInput("QLoRA is not advised for Stable Diffusion", "Give --method lora or --method full.")
    precision: Precision = "bf16" if card.bf16 else "fp16"
    rows = [row for row in rows if (row.family, row.method) == (family, method)]
    if not rows:
        raise BadInput(f"no settings are known for {family} with {method}", "Add a row to diffusion.yaml.")
    allowed = [row for row in rows if row.memory_gb <= card.memory_mib / 1024 * _SOLD_AS]
    if not allowed:
        least = min(rows, key=lambda row: row.memory_gb)
        finding = Finding(
            code="does-not-fit",
            severity="error",
            message=f"{METHODS[method]} is reported to need {least.memory_gb} GB, "
            f"and the card has {card.memory_mib / 1024:.1f} GiB",
            remedy="Try --method lora." if method == "full" else "Choose a smaller model or a larger card.",
            source=least.source,
        )
        return DiffusionAdvice(method=method, precision=precision, findings=(finding,))
    row = max(allowed, key=lambda row: row.memory_gb)
    optimizer = "Adafactor" if row.optimizer == "AdamW8bit" and not versions.bitsandbytes else row.optimizer
    flags = _flags(row, precision, optimizer, versions, job.rank)
    return DiffusionAdvice(method=method, precision=precision, row=row, optimizer=optimizer, flags=flags)


def _flags(
    row: DiffusionRow, precision: Precision, optimizer: str, versions: Versions, rank: int
) -> tuple[str, ...]:
    lora, sdxl = row.method == "lora", row.family == "sdxl"
    attention = (
        "sdpa" if versions.reach("torch", "2.0") else "xformers" if versions.xformers else "mem_eff_attn"
    )
    flags = {
        f"--resolution={row.resolution}": True,
        "--train_batch_size=1": True,
        f"--mixed_precision={precision}": True,
        "--no_half_vae": sdxl and precision == "fp16",  # SDXL's VAE gives NaN in fp16
        "--gradient_checkpointing": row.checkpointing,
        f"--optimizer_type={optimizer}": True,
        "--optimizer_args scale_parameter=False relative_step=False warmup_init=False": optimizer
        == "Adafactor",
        f"--{attention}": True,
        "--cache_latents": True,
        "--cache_text_encoder_outputs": sdxl,
        f"--network_module=networks.lora --network_dim={min(rank, row.max_rank or rank)}": lora,
        "--network_train_unet_only": lora,
    }
    return tuple(flag for flag, applies in flags.items() if applies)

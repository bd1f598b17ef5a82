"""Gather the GPU, the package versions and the model's shape, and produce the advice."""

from pathlib import Path

from envbuilder.advise.architecture import shape_from_config
from envbuilder.advise.diffusion import DiffusionAdvice, DiffusionRow, advise_diffusion
from envbuilder.advise.language import LanguageAdvice, advise_language
from envbuilder.advise.recipe import Card, Job, Versions, usable_mib, weakest_card
from envbuilder.core.errors import BadInput, Refused
from envbuilder.core.files import to_plain
from envbuilder.core.finding import Finding
from envbuilder.core.hardware import Target
from envbuilder.core.request import Model, Request
from envbuilder.core.value import Progress, Value, silent
from envbuilder.host.target import TargetFlags
from envbuilder.hub.models import Found, from_hub, look_up, model_name, require_floor, sizes_of
from envbuilder.hub.rows import Shape
from envbuilder.lock.lockfile import read_lock
from envbuilder.matrix.store import Matrix
from envbuilder.rules.select import select


class Advice(Value, frozen=True, kw_only=True):
    model: str
    card: Card
    stack: str
    locked: bool  # False if there is no lock, and the stack is the one that `lock` would choose
    versions: Versions
    training: LanguageAdvice | DiffusionAdvice
    findings: tuple[Finding, ...]

    def as_json(self) -> dict[str, object]:
        return {
            "model": self.model,
            "gpu": self.card.label,
            "memory_mib": self.card.memory_mib,
            "stack": self.stack,
            "locked": self.locked,
            "pins": to_plain(self.versions),
            **self.training.as_json(),
            "findings": [finding.as_json() for finding in self.findings],
        }


def advise(
    model: str | None,
    job: Job,
    flags: TargetFlags,
    matrix: Matrix,
    *,
    lock: Path | None = None,
    memory_gb: float | None = None,
    endpoint: str | None = None,
    progress: Progress = silent,
) -> Advice:
    """Estimate the memory for training `model`, and suggest settings.

    `lock` is the path of a lock. It supplies the package versions, and also the target and the model if `flags` and
    `model` do not give them. `memory_gb` overrides the GPU's memory.
    """
    locked = read_lock(lock) if lock else None
    model = model_name(model, locked)
    if locked and not flags.given:
        target, findings = locked.target, list[Finding]()
    else:
        target, findings = flags.resolve(matrix, partial=locked is not None)
    card = _card(target, memory_gb, findings)
    found = look_up(model, matrix, endpoint=endpoint, progress=progress)
    diffusion = found.family if found.family and found.family.kind == "diffusion" else None
    if locked:
        stack, versions = locked.stack.name, Versions.from_pins(locked.pins, f"the lock in {lock}")
        require_floor(found.model, versions.transformers)
    else:
        stack, versions = _selected(target, found.model, "diffusion" if diffusion else "qlora", matrix)
    training: LanguageAdvice | DiffusionAdvice
    if diffusion:
        training = advise_diffusion(
            diffusion.id, matrix.table("diffusion", DiffusionRow), versions, card, job
        )
    else:
        found, shape = with_shape(found, matrix, endpoint, progress)
        training = advise_language(
            shape, versions, card, job, location=found.location, quantized=_quantized(found)
        )
    return Advice(
        model=found.model.name,
        card=card,
        stack=stack,
        locked=locked is not None,
        versions=versions,
        training=training,
        findings=(*findings, *training.findings),
    )


def with_shape(found: Found, matrix: Matrix, endpoint: str | None, progress: Progress) -> tuple[Found, Shape]:
    """Return the model with its layer sizes. The name of a model family is accepted if the family has only one size."""
    if found.shape:
        return found, found.shape
    if found.config is None and found.location:  # the matrix has the family, but not this size
        found = from_hub(found.location, matrix, endpoint, progress)
    if found.config is not None:
        if "_diffusers_version" in found.config:
            raise BadInput(
                f"{found.model.name} is a diffusion pipeline, and envbuilder has advice for only two diffusion models",
                "Give --model sd-1.5 or --model sdxl.",
            )
        return found, shape_from_config(found.config, found.model.name)
    sizes = [row.id for row in sizes_of(found.family, matrix)] if found.family else []
    if found.family and len(sizes) == 1 and found.model.name == found.family.id:
        return with_shape(look_up(sizes[0], matrix), matrix, endpoint, progress)
    choices = f"one of {', '.join(sizes)}; or " if sizes else ""
    raise BadInput(
        f"the size and shape of {found.model.name} are not known",
        f"Give --model {choices}a Hub id or a config.json.",
        code="model-shape-unknown",
    )


def _quantized(found: Found) -> bool:
    stored = (found.config or {}).get("quantization_config")
    if stored and not (isinstance(stored, dict) and stored.get("load_in_4bit")):
        raise BadInput(
            f"{found.model.name} is already quantized, and only bitsandbytes' 4-bit format has a memory estimate",
            "Give --model the original model, from before it was quantized.",
            code="model-shape-unknown",
        )
    return bool(stored)


def _card(target: Target, memory_gb: float | None, findings: list[Finding]) -> Card:
    if not target.gpus:
        raise BadInput(
            "memory advice needs a GPU, and the target machine has none",
            "Give --gpu NAME and --driver VERSION.",
        )
    unknown = [gpu.label for gpu in target.gpus if not gpu.memory_mib]
    if unknown and memory_gb is None:
        raise BadInput(
            f"the memory of {unknown[0]} is not known, or it comes in several sizes",
            "Add --memory GB, such as --memory 40.",
            code="memory-unknown",
        )
    if len(target.gpus) > 1:
        message = (
            "the GPUs differ, so this advice is for the least memory and the oldest architecture among them"
        )
        findings.append(
            Finding(code="weakest-gpu", severity="note", message=message, remedy="Name one with --gpu.")
        )
    sizes = [round(memory_gb * 1024) if memory_gb else gpu.memory_mib or 0 for gpu in target.gpus]
    return weakest_card(target.gpus, min(map(usable_mib, target.gpus, sizes)))


def _selected(target: Target, model: Model, profile: str, matrix: Matrix) -> tuple[str, Versions]:
    # If bitsandbytes does not support the GPU, fall back to the profile lora, which does not need it.
    for name in (profile, "lora"):
        if verdict := select(target, Request(profile=name, model=model), matrix):
            return verdict.stack.name, Versions.from_pins(verdict.stack.pins, verdict.stack.name)
    raise Refused(
        f"no stack runs {model.name} on {target.label}",
        "Run `envbuilder explain` with the same target and --model to see why.",
        code="no-stack",
    )

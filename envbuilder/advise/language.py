"""Advice for a language model: estimate each training method's memory, and give settings for one of them."""

import math

from msgspec.structs import replace

from envbuilder.advise.architecture import parameters
from envbuilder.advise.memory import Estimate, estimate, largest_batch, trainable_parameters
from envbuilder.advise.recipe import METHODS, Card, Job, Method, Recipe, Versions, make_recipe
from envbuilder.advise.script import Settings, make_settings, render_script
from envbuilder.core.finding import Finding
from envbuilder.core.value import Value
from envbuilder.hub.rows import Shape

_SHORTEST = 128


class Fit(Value, frozen=True, kw_only=True):
    """Whether one training method fits on the GPU, at the requested batch size (1 if none was requested)."""

    recipe: Recipe
    estimate: Estimate
    fits: bool
    largest_batch: int
    # Why the stack or the checkpoint makes this method unusable, however much memory there is.
    obstacle: str | None

    def as_json(self) -> dict[str, object]:
        return {
            "fits": self.fits,
            "obstacle": self.obstacle,
            "trainable_parameters": trainable_parameters(self.recipe),
            "largest_batch": self.largest_batch,
            "bytes": self.estimate.parts,
            "total_bytes": self.estimate.total,
        }


class TrainingPlan(Value, frozen=True, kw_only=True):
    batch: int
    accumulation: int
    total_bytes: int
    settings: Settings
    script: str


class LanguageAdvice(Value, frozen=True, kw_only=True):
    job: Job
    method: Method
    methods: dict[Method, Fit]
    plan: TrainingPlan | None  # None where `method` does not fit
    findings: tuple[Finding, ...]

    @property
    def recipe(self) -> Recipe:
        return self.methods[self.method].recipe

    def as_json(self) -> dict[str, object]:
        plan, recipe = self.plan, self.recipe
        return {
            "method": self.method,
            "fits": plan is not None,
            "precision": recipe.precision,
            "attention": recipe.attention,
            "checkpointing": recipe.checkpointing,
            "optimizer": recipe.optimizer,
            "parameters": parameters(recipe.shape),
            "seq_len": recipe.seq_len,
            "rank": recipe.rank,
            "estimated_batch": self.job.batch or 1,
            "methods": {method: fit.as_json() for method, fit in self.methods.items()},
            "batch": plan and plan.batch,
            "gradient_accumulation": plan and plan.accumulation,
            "settings": plan and plan.settings,
            "script": plan and plan.script,
        }


def advise_language(
    shape: Shape, versions: Versions, card: Card, job: Job, *, location: str | None, quantized: bool = False
) -> LanguageAdvice:
    """Estimate every training method and choose one. Pass `quantized` if the checkpoint is stored in 4 bits."""
    methods = {}
    for method in METHODS:
        recipe = make_recipe(shape, versions, card, job, method)
        obstacle = obstacle_to(method, versions, quantized=quantized)
        step = estimate(recipe, job.batch or 1)
        methods[method] = Fit(
            recipe=recipe,
            estimate=step,
            fits=not obstacle and step.total <= card.memory,
            largest_batch=0 if obstacle else largest_batch(recipe, card.memory),
            obstacle=obstacle,
        )
    # Choose the first method that fits. That is not always QLoRA: its float32 activations can make a very small model
    # take more memory.
    method = job.method or min(
        METHODS, key=lambda name: (not methods[name].fits, bool(methods[name].obstacle))
    )
    fit = methods[method]
    plan = _plan(fit, job, location) if fit.fits else None
    findings = _cautions(fit.recipe, card, plan) if plan else [_why_not(fit, methods, card)]
    return LanguageAdvice(job=job, method=method, methods=methods, plan=plan, findings=tuple(findings))


def obstacle_to(method: Method, versions: Versions, *, quantized: bool = False) -> str | None:
    if method == "qlora" and not versions.bitsandbytes:
        return "the stack has no bitsandbytes"
    if method != "full" and not versions.peft:
        return "the stack has no peft"
    return "the checkpoint is quantized" if quantized and method != "qlora" else None


def _plan(fit: Fit, job: Job, location: str | None) -> TrainingPlan:
    # Choose a divisor of the total batch, so that gradient accumulation reaches the total exactly.
    batch = job.batch or max(size for size in range(1, fit.largest_batch + 1) if job.total_batch % size == 0)
    accumulation = math.ceil(job.total_batch / batch)
    settings = make_settings(fit.recipe, batch, accumulation)
    return TrainingPlan(
        batch=batch,
        accumulation=accumulation,
        total_bytes=estimate(fit.recipe, batch).total,
        settings=settings,
        script=render_script(fit.recipe, settings, location),
    )


def _why_not(fit: Fit, methods: dict[Method, Fit], card: Card) -> Finding:
    recipe, name = fit.recipe, METHODS[fit.recipe.method]
    ways = [f"--method {method}" for method, other in methods.items() if other.fits]
    if fit.obstacle:
        remedy = (
            f"Try {' or '.join(ways)}."
            if ways
            else "Lock with --profile qlora, and name a model that is not quantized."
        )
        message = f"{name} cannot be used: {fit.obstacle}"
        return Finding(code="method-unavailable", severity="error", message=message, remedy=remedy)
    if fit.largest_batch:
        ways.insert(0, f"--batch {fit.largest_batch}")
    elif not recipe.checkpointing and largest_batch(replace(recipe, checkpointing=True), card.memory):
        ways.insert(0, "--checkpointing")
    else:
        lengths = (
            2**power for power in reversed(range(recipe.seq_len.bit_length())) if 2**power >= _SHORTEST
        )
        shorter = (size for size in lengths if largest_batch(replace(recipe, seq_len=size), card.memory))
        if length := next(shorter, None):
            ways.append(f"--seq-len {length}")
    needed, found = f"{fit.estimate.total / 2**30:.1f} GiB", f"{card.memory / 2**30:.1f} GiB"
    return Finding(
        code="does-not-fit",
        severity="error",
        message=f"{name} needs about {needed}, and the card has {found}",
        remedy=f"It fits with {' or '.join(ways)}." if ways else "Choose a smaller model or a larger card.",
        needed=needed,
        found=found,
    )


def _cautions(recipe: Recipe, card: Card, plan: TrainingPlan) -> list[Finding]:
    versions, findings = recipe.versions, []
    if recipe.precision == "fp32":
        findings.append(
            Finding(
                code="fp16-overflow",
                severity="warning",
                message="this model's activations overflow fp16, so on this card it trains in slow fp32",
                remedy="Use a GPU that has bf16 (Ampere or newer) to train it faster.",
                source="https://github.com/unslothai/unsloth/pull/4014",
            )
        )
    if recipe.shape.vision_config and versions.reach("transformers", "5") > versions.reach(
        "transformers", "5.6"
    ):
        findings.append(
            Finding(
                code="token-types-needed",
                severity="warning",
                message=f"transformers {versions.transformers} will not train Gemma 3 without token_type_ids",
                remedy="Add them to each example, as zeros for text.",
                source="transformers 5.0 to 5.5, models/gemma3/modeling_gemma3.py",
            )
        )
    if (
        recipe.checkpointing
        and largest_batch(replace(recipe, checkpointing=False), card.memory) >= plan.batch
    ):
        message = "this batch also fits without checkpointing, which is faster"
        findings.append(
            Finding(code="room-to-spare", severity="note", message=message, remedy="Add --no-checkpointing.")
        )
    return findings

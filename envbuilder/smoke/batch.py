"""Measure the largest batch size at which a model trains on this GPU, starting the search from the estimate."""

from envbuilder.advise.language import obstacle_to
from envbuilder.advise.memory import largest_batch
from envbuilder.advise.recipe import METHODS, Card, Job, Recipe, make_recipe, weakest_card
from envbuilder.advise.run import with_shape
from envbuilder.core.errors import Refused
from envbuilder.core.files import to_plain
from envbuilder.core.finding import Finding
from envbuilder.core.lock import Lock
from envbuilder.core.value import Progress, Value, silent
from envbuilder.hub.models import look_up, model_name, require_floor
from envbuilder.matrix.store import Matrix
from envbuilder.smoke.runner import Runner
from envbuilder.smoke.trials import SILENCE, BatchTrial, describe, search, trial_settings, try_batch


class BatchReport(Value, frozen=True, kw_only=True):
    model: str
    card: Card
    recipe: Recipe
    estimated: int
    trials: tuple[BatchTrial, ...]

    @property
    def largest(self) -> int:
        return max((trial.batch for trial in self.trials if trial.fits), default=0)

    @property
    def findings(self) -> list[Finding]:
        findings = []
        if any(trial.killed for trial in self.trials):
            message = "a training run was killed, so the host's memory may be the limit, and not the card's"
            remedy = "Give the job or the container more memory, and measure again."
            findings.append(Finding(code="trial-killed", severity="warning", message=message, remedy=remedy))
        if not self.largest:
            message = f"not even one example of {self.recipe.seq_len} tokens fits"
            remedy = "Check that `nvidia-smi` shows an idle GPU, and run `envbuilder advise` to see what would fit."
            findings.append(Finding(code="does-not-fit", severity="error", message=message, remedy=remedy))
        return findings

    @property
    def summary(self) -> str:
        return (
            f"{METHODS[self.recipe.method]} of {self.model} at {self.recipe.seq_len} tokens, on {self.card.label}\n"
            f"Largest batch: {self.largest or 'none'} measured, {self.estimated or 'none'} estimated"
        )

    def as_json(self) -> dict[str, object]:
        recipe = self.recipe
        return {
            "model": self.model,
            "gpu": self.card.label,
            "memory_mib": self.card.memory_mib,
            "pins": to_plain(recipe.versions),
            **{key: getattr(recipe, key) for key in ("method", "seq_len", "rank", "checkpointing")},
            "largest_batch": self.largest,
            "estimated_largest_batch": self.estimated,
            "trials": [
                {"batch": trial.batch, "fits": trial.fits, "killed": trial.killed, "peak_bytes": trial.peak}
                for trial in self.trials
            ],
            "findings": [finding.as_json() for finding in self.findings],
        }


def find_batch(
    runner: Runner,
    model: str | None,
    job: Job,
    matrix: Matrix,
    *,
    lock: Lock | None = None,
    endpoint: str | None = None,
    timeout: float | None = None,
    progress: Progress = silent,
) -> BatchReport:
    """Measure the largest batch size that trains without running out of memory.

    `lock` only supplies the default model. The package versions are those installed in the environment.
    """
    found = look_up(model_name(model, lock), matrix, endpoint=endpoint, progress=progress)
    found, shape = with_shape(found, matrix, endpoint, progress)
    silence = timeout or SILENCE
    versions, gpu = describe(runner, silence)
    require_floor(found.model, versions.transformers)
    method = job.method or next(method for method in METHODS if not obstacle_to(method, versions))
    if obstacle := obstacle_to(method, versions):
        raise Refused(
            f"{METHODS[method]} cannot be used: {obstacle}",
            "Give another --method, or lock with --profile qlora.",
            code="method-unavailable",
        )
    card = weakest_card((gpu,), gpu.memory_mib or 0)
    recipe = make_recipe(shape, versions, card, job, method)
    estimated = largest_batch(recipe, card.memory)
    progress(f"Measuring {METHODS[method]} of {found.model.name} on {card.label}")

    def attempt(batch: int) -> BatchTrial:
        progress(f"Trying batch {batch}")
        trial = try_batch(runner, recipe, trial_settings(recipe, batch), silence)
        progress(f"Batch {batch}: {trial.outcome}")
        return trial

    trials = tuple(search(attempt, estimated))
    return BatchReport(model=found.model.name, card=card, recipe=recipe, estimated=estimated, trials=trials)

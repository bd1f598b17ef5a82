"""Find the largest batch size that trains. Each trial is a short training run at one size, in a new process."""

import json
from collections.abc import Callable
from typing import Any

from envbuilder.advise.architecture import config_from_shape
from envbuilder.advise.memory import MAX_BATCH
from envbuilder.advise.recipe import Recipe, Versions
from envbuilder.advise.script import Expression, Settings, make_settings, render_script
from envbuilder.core.errors import Refused, Unavailable
from envbuilder.core.files import from_plain
from envbuilder.core.hardware import Gpu
from envbuilder.core.value import Value
from envbuilder.payloads.smoke.batch import OUT_OF_MEMORY
from envbuilder.payloads.smoke.protocol import parse
from envbuilder.smoke.payload import payload_source
from envbuilder.smoke.runner import Runner

SILENCE = 900  # seconds allowed with no output: a large model loads and takes a step silently
_KILLED = (-9, 137)  # SIGKILL, as a process and as a container report it


class BatchTrial(Value, frozen=True, kw_only=True):
    batch: int
    fits: bool
    peak: int | None = None  # bytes that torch's allocator held on the GPU
    killed: bool = False  # by the kernel or a scheduler, as happens when the host's memory runs out

    @property
    def outcome(self) -> str:
        if self.fits:
            return f"fits, in {self.peak / 2**30:.1f} GiB" if self.peak else "fits"
        return "killed" if self.killed else "out of memory"


def describe(runner: Runner, silence: float) -> tuple[Versions, Gpu]:
    """Ask the environment for its installed versions and the first GPU that it sees."""
    answer = _ask(runner, {"pins": Versions.__struct_fields__}, "starting torch", silence)
    if "gpu" not in answer:
        raise Unavailable(
            "--find-batch measures on a GPU, and this environment's torch sees none",
            "Run it on a GPU node. `envbuilder smoke` says why a GPU is not seen; `envbuilder advise` "
            "estimates without one.",
            code="no-gpu",
        )
    return Versions.from_pins(answer["pins"], "this environment"), from_plain(answer["gpu"], Gpu, "torch")


def trial_settings(recipe: Recipe, batch: int) -> Settings:
    """Return the training settings for trying one batch size.

    They run two optimizer steps of two passes each, so that gradients and optimizer state are in memory together.
    """
    settings = make_settings(recipe, batch, 2)
    settings["TrainingArguments"] |= {
        "output_dir": Expression("FOLDER"), "max_steps": 2, "save_strategy": "no", "report_to": [],
    }  # fmt: skip
    return settings


def try_batch(runner: Runner, recipe: Recipe, settings: Settings, silence: float = SILENCE) -> BatchTrial:
    batch = settings["TrainingArguments"]["per_device_train_batch_size"]
    order = {
        "config": config_from_shape(recipe.shape),
        "script": render_script(recipe, settings, Expression("FOLDER"), tokenizer=False),
        "seq_len": recipe.seq_len,
    }
    return BatchTrial(batch=batch, **_ask(runner, order, f"training at batch {batch}", silence))


def search(attempt: Callable[[int], BatchTrial], guess: int) -> list[BatchTrial]:
    """Find the largest batch size that fits: move away from `guess` in growing steps, then bisect. Return every trial."""
    trials: list[BatchTrial] = []
    fits, fails = 0, MAX_BATCH + 1
    batch, stride = min(max(guess, 1), MAX_BATCH), max(1, guess // 4)
    while fails - fits > 1:
        trials.append(attempt(batch))
        fits, fails = (batch, fails) if trials[-1].fits else (fits, batch)
        if fails > MAX_BATCH:
            batch = min(fits + stride, MAX_BATCH)
        elif not fits:
            batch = max(fails - stride, 1)
        else:
            batch = (fits + fails) // 2
        stride *= 2
    return trials


def _ask(runner: Runner, order: dict[str, Any], doing: str, silence: float) -> dict[str, Any]:
    lines: list[str] = []
    status = runner.run(payload_source(), ["--batch", json.dumps(order)], lines.append, silence)
    answer = next(filter(None, map(parse, lines)), None)
    if answer and "error" not in answer:
        return {key: value for key, value in answer.items() if key != "event"}
    if not answer and status is None:
        raise Refused(f"{doing} did not respond in time", "Give a larger --timeout.", code="trial-failed")
    last = next((line for line in reversed(lines) if line.strip()), "")
    if not answer and "script" in order:
        if status in _KILLED:
            return {"fits": False, "killed": True}
        if OUT_OF_MEMORY.search(last):  # bitsandbytes' C code exits instead of raising
            return {"fits": False}
    cause = answer["error"] if answer else f"exit status {status}: {last[:400]}"
    raise Refused(
        f"{doing} failed, and not for lack of memory: {cause}",
        "Run `envbuilder smoke` without --find-batch to see what is wrong.",
        code="trial-failed",
    )

# mypy: disable-error-code="import-not-found"
"""TRL's GRPO on a tiny Llama: with transformers' own generation on the CPU, and with vllm's on a GPU."""

from __future__ import annotations

import dataclasses
import math
import os
from collections.abc import Collection
from typing import Any

from .. import tiny
from ..check import Check, Context, Failed, Skipped, first_line

_USES = ("trl", "transformers", "peft", "datasets")
# trl warms vllm up with 4096 tokens. Before 0.35, that crashes unless one batch can hold them all (trl#8601).
_CONTEXT_LENGTH = 4096
_LEAST_MEMORY = 3 * 2**30  # the least GPU memory for vllm: 20% of a small MIG slice is too little


def _length(completions: list[str], **rest: Any) -> list[float]:
    return [float(len(text)) for text in completions]


def vllm_settings(options: Collection[str], memory: int) -> dict[str, object]:
    """Return the vllm settings for a GRPOConfig that accepts `options`, on a GPU with `memory` bytes."""
    if "vllm_mode" not in options:
        raise Skipped("this trl needs a second GPU or a server for vllm")
    share = min(max(0.2, _LEAST_MEMORY / memory), 0.7)
    settings = {"use_vllm": True, "vllm_mode": "colocate", "vllm_gpu_memory_utilization": share}
    # An older trl computes the model's maximum length from max_prompt_length.
    return (
        {**settings, "max_prompt_length": _CONTEXT_LENGTH // 2}
        if "max_prompt_length" in options
        else settings
    )


def require_device_that_vllm_knows(card: str) -> None:
    """Skip the check if vllm cannot find its GPU in NVML (vllm#41848).

    That happens on a MIG slice, and often when CUDA_VISIBLE_DEVICES names the GPU by its UUID.
    """
    named = os.environ.get("CUDA_VISIBLE_DEVICES", "0")
    try:
        from vllm.platforms import current_platform

        current_platform.get_device_capability()
    except (ImportError, OSError):
        raise
    except Exception as error:
        if named.isdigit() and " MIG " not in card:
            raise
        raise Skipped(
            f"this vllm cannot find its GPU from CUDA_VISIBLE_DEVICES={named}, in a job either: {first_line(error)}"
        ) from None


def train(context: Context) -> str:
    import torch

    on_gpu = context.device != "cpu"
    if on_gpu:
        os.environ.setdefault("VLLM_ENABLE_V1_MULTIPROCESSING", "0")
        os.environ.setdefault("VLLM_HOST_IP", "127.0.0.1")  # the container has no other address
        require_device_that_vllm_knows(torch.cuda.get_device_name(0))
    from datasets import Dataset
    from transformers import AutoModelForCausalLM
    from trl import GRPOConfig, GRPOTrainer

    settings: dict[str, object] = {"max_steps": 3, "num_generations": 4, "max_completion_length": 6}
    if on_gpu:
        options = [field.name for field in dataclasses.fields(GRPOConfig)]
        settings.update(vllm_settings(options, torch.cuda.get_device_properties(0).total_memory))
    settings["bf16"] = "bf16" in tiny.precision(context.device)  # some releases default to bf16
    trainer = GRPOTrainer(
        model=AutoModelForCausalLM.from_pretrained(tiny.save_llama(context.folder, _CONTEXT_LENGTH)),
        reward_funcs=_length,
        args=GRPOConfig(**tiny.arguments(context.folder / "run", context.device, **settings)),
        train_dataset=Dataset.from_list([{"prompt": text.split()[0]} for text in tiny.TEXTS]),
        processing_class=tiny.tokenizer(),
        peft_config=tiny.lora_config(),
    )
    trainer.train()
    moved = sum(
        weight.abs().sum().item() for name, weight in trainer.model.named_parameters() if "lora_B" in name
    )
    if not (math.isfinite(moved) and moved > 0):
        raise Failed("three steps of GRPO did not change the adapter, or made its weights NaN")
    return "three steps of GRPOTrainer moved the adapter" + (", with vllm generating" if on_gpu else "")


def engine(context: Context) -> str:
    from vllm import LLM, SamplingParams

    return f"vllm has {LLM.__name__}, and takes {SamplingParams(n=2).n} samples"


CHECKS = (
    Check("grpo", train, uses=_USES, after=("torch",)),
    Check("vllm", engine, uses=("vllm",), after=("torch",)),
    Check("grpo-steps", train, uses=(*_USES, "vllm"), after=("cublas", "vllm"), on_gpu=True),
)

# mypy: disable-error-code="import-not-found"
"""On the CPU: TRL's supervised and preference trainers, each with LoRA on a tiny Llama."""

from __future__ import annotations

import inspect
from typing import Any

from .. import tiny
from ..check import Check, Context

_USES = ("trl", "transformers", "peft", "datasets")


def supervised(context: Context) -> str:
    rows = [{"text": text} for text in tiny.TEXTS]
    options = {"dataset_text_field": "text", "max_seq_length": 32, "max_length": 32}
    trainer = _trainer("SFT", rows, options, context)
    trainer.train()
    fall = tiny.require_fall(tiny.losses(trainer))
    tiny.require_generation(trainer.model, context.device)
    return f"{fall} of SFTTrainer, and the model generates"


def preference(context: Context) -> str:
    pairs = [text.split(" ", 1) for text in tiny.TEXTS]
    rows = [{"prompt": first, "chosen": f" {rest}", "rejected": " long day"} for first, rest in pairs]
    options: dict[str, object] = {"max_length": 32, "max_prompt_length": 8}
    trainer = _trainer("DPO", rows, options, context, max_steps=8, remove_unused_columns=False)
    trainer.train()
    return f"{tiny.require_fall(tiny.losses(trainer))} of DPOTrainer"


def _trainer(
    kind: str, rows: list[dict[str, str]], options: dict[str, object], context: Context, **settings: object
) -> Any:
    """Build a TRL trainer, passing each option to its config or to the trainer, wherever this release takes it."""
    import trl
    from datasets import Dataset
    from transformers import AutoModelForCausalLM, TrainingArguments

    trainer = getattr(trl, f"{kind}Trainer")
    config = getattr(trl, f"{kind}Config") if hasattr(trl, f"{kind}Config") else TrainingArguments
    in_config, in_trainer = (inspect.signature(made.__init__).parameters for made in (config, trainer))
    # Newer releases of trl default to bfloat16, which most CPUs do not support.
    arguments = tiny.arguments(context.folder / "run", context.device, bf16=False, **settings)
    return trainer(
        model=AutoModelForCausalLM.from_pretrained(tiny.save_llama(context.folder)),
        args=config(**arguments, **{key: value for key, value in options.items() if key in in_config}),
        train_dataset=Dataset.from_list(rows),
        peft_config=tiny.lora_config(),
        **{"processing_class" if "processing_class" in in_trainer else "tokenizer": tiny.tokenizer()},
        **{key: value for key, value in options.items() if key in in_trainer and key not in in_config},
    )


CHECKS = (
    Check("trl-sft", supervised, uses=_USES, after=("torch",)),
    Check("trl-dpo", preference, uses=_USES, after=("torch",)),
)

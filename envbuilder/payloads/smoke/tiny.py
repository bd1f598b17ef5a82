# mypy: disable-error-code="import-not-found"
"""A tiny Llama, its tokenizer and its training, with arguments that transformers 4.31 to 5 all accept."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

from .check import Failed, numbers

# Their lengths differ, so that the one batch they make is padded.
TEXTS = (
    "the cat sat on the mat",
    "one dog ran in the park all day long",
    "birds sing",
    "we train a tiny model with four short lines of text",  # shares no word, so it is learnt early
)
STEPS = 30  # twice the steps needed, since float16 training skips its first few steps
_PROJECTIONS = ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"]


def tokenizer() -> Any:
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    special = {"pad_token": "<pad>", "bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"}
    vocabulary = [*special.values(), *sorted(set(" ".join(TEXTS).split()))]
    core = Tokenizer(
        models.WordLevel({word: index for index, word in enumerate(vocabulary)}, unk_token="<unk>")
    )
    core.pre_tokenizer = pre_tokenizers.Whitespace()
    return PreTrainedTokenizerFast(
        tokenizer_object=core, model_input_names=["input_ids", "attention_mask"], **special
    )


def save_llama(folder: Path, context_length: int = 64) -> str:
    """Write a random model and its tokenizer, and return the path for `from_pretrained`."""
    import torch
    from transformers import LlamaConfig, LlamaForCausalLM

    torch.manual_seed(0)
    config = LlamaConfig(
        vocab_size=64,
        hidden_size=128,  # a multiple of every 4-bit block size
        intermediate_size=256,
        num_hidden_layers=2,
        num_attention_heads=2,
        num_key_value_heads=2,
        max_position_embeddings=context_length,
        pad_token_id=0,
        bos_token_id=1,
        eos_token_id=2,
    )
    path = str(folder / "llama")
    LlamaForCausalLM(config).save_pretrained(path)
    tokenizer().save_pretrained(path)
    return path


def lora_config() -> Any:
    from peft import LoraConfig

    # At rank 32 each matrix has at least 4096 elements. For smaller ones, an 8-bit optimizer would use 32 bits.
    return LoraConfig(r=32, lora_alpha=32, target_modules=_PROJECTIONS, task_type="CAUSAL_LM")


def with_lora(model: Any) -> Any:
    import torch
    from peft import get_peft_model

    torch.manual_seed(0)
    return get_peft_model(model, lora_config())


def precision(device: str) -> dict[str, bool]:
    """Return the `TrainingArguments` for the mixed precision that is usual on this device."""
    import torch

    if device == "cpu":
        return {}
    # Turing claims bfloat16 and then fails in a kernel, and torch before 2.1 has no bfloat16 `triu`.
    native = not getattr(torch.version, "hip", None) and torch.cuda.get_device_capability(device)[0] >= 8
    return {"bf16": True} if native and numbers(torch.__version__) >= (2, 1) else {"fp16": True}


def arguments(folder: Path, device: str, **settings: object) -> dict[str, Any]:
    """Return the keyword arguments of a short training run, for `TrainingArguments` and its subclasses."""
    return {
        "output_dir": str(folder),
        "max_steps": STEPS,
        "per_device_train_batch_size": len(TEXTS),
        "learning_rate": 2e-3,
        "optim": "adamw_torch",
        "logging_steps": 1,
        "logging_nan_inf_filter": False,  # or Trainer hides a NaN loss behind the earlier ones
        "save_strategy": "no",
        "report_to": [],
        "disable_tqdm": True,
        "dataloader_pin_memory": False,
        **precision(device),
        **settings,
    }


def trainer(model: Any, folder: Path, device: str, **settings: object) -> Any:
    from transformers import DataCollatorForLanguageModeling, Trainer, TrainingArguments

    encode = tokenizer()
    return Trainer(
        model=model,
        args=TrainingArguments(**arguments(folder, device, **settings)),
        train_dataset=[dict(encode(text)) for text in TEXTS],
        data_collator=DataCollatorForLanguageModeling(encode, mlm=False),
    )


def losses(trained: Any) -> list[float]:
    return [float(entry["loss"]) for entry in trained.state.log_history if "loss" in entry]


def require_fall(history: list[float]) -> str:
    if len(history) < 2 or not all(map(math.isfinite, history)):
        raise Failed(f"the loss is not a number at every step: {history}")
    change = f"from {history[0]:.2f} to {history[-1]:.2f} in {len(history)} steps"
    if not 0 < history[-1] < 0.9 * history[0]:
        raise Failed(f"the loss did not fall as it should: it went {change}")
    return f"the loss fell {change}"


def require_generation(model: Any, device: str) -> None:
    """Check that the trained model generates the text that it was taught. Generation has its own 4-bit kernels."""
    import torch

    model.eval()
    prompt = tokenizer()("we train", return_tensors="pt").to(device)
    with torch.no_grad():
        tokens = model.generate(**prompt, min_new_tokens=4, max_new_tokens=4, do_sample=False, pad_token_id=0)
    text = tokenizer().decode(tokens[0])
    if not text.startswith("we train a tiny"):
        raise Failed(f"the trained model wrote {text!r}, and it was taught {TEXTS[-1]!r}")

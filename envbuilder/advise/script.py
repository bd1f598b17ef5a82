"""Turn a training recipe into keyword arguments for the locked versions, and into Python code to paste."""

import json
from typing import Any

from envbuilder.advise.architecture import linears
from envbuilder.advise.recipe import Recipe

Settings = dict[str, dict[str, Any]]
"""The keyword arguments of each call in the training script, by the name of the class or function."""

PLACEHOLDER = "path/to/model"
_DTYPES = {"bf16": "torch.bfloat16", "fp16": "torch.float16", "fp32": "torch.float32"}


class Expression(str):
    """An argument that is written into the script as a Python expression, without quotes."""


def make_settings(recipe: Recipe, batch: int, accumulation: int) -> Settings:
    versions, dtype = recipe.versions, Expression(_DTYPES[recipe.precision])
    settings: Settings = {}
    # Half-precision weights cannot be trained under autocast, so full fine-tuning loads float32.
    load: dict[str, Any] = {
        "dtype" if versions.reach("transformers", "4.56") else "torch_dtype": (
            Expression(_DTYPES["fp32"]) if recipe.method == "full" else dtype
        ),
        # "auto" would spread layers over GPUs or spill them to the CPU, and break distributed training.
        "device_map": Expression('{"": int(os.environ.get("LOCAL_RANK", 0))}'),
    }
    if versions.reach("transformers", "4.36"):
        load["attn_implementation"] = recipe.attention
    if recipe.method == "qlora":
        settings["BitsAndBytesConfig"] = {
            "load_in_4bit": True,
            "bnb_4bit_quant_type": "nf4",
            "bnb_4bit_use_double_quant": True,
            "bnb_4bit_compute_dtype": dtype,
        }
        load["quantization_config"] = Expression("quantization")
    settings["from_pretrained"] = load
    if recipe.method != "full":
        settings["LoraConfig"] = {
            "r": recipe.rank,
            "lora_alpha": 2 * recipe.rank,
            "lora_dropout": 0.0,
            "target_modules": _targets(recipe),
            "task_type": "CAUSAL_LM",
        }
    settings["TrainingArguments"] = _training_arguments(recipe, batch, accumulation)
    return settings


def _targets(recipe: Recipe) -> list[str] | str:
    names = [linear.name for linear in linears(recipe.shape)]
    # Match only the language model, since the vision tower has modules with the same names.
    return f".*language_model.*[.]({'|'.join(names)})" if recipe.shape.vision_config else names


def _training_arguments(recipe: Recipe, batch: int, accumulation: int) -> dict[str, Any]:
    versions = recipe.versions
    arguments: dict[str, Any] = {
        "output_dir": "out",
        "per_device_train_batch_size": batch,
        "gradient_accumulation_steps": accumulation,
    }
    if recipe.precision != "fp32":
        arguments[recipe.precision] = True
    if recipe.tf32:
        arguments["tf32"] = True
    if recipe.checkpointing:
        prefix = "activation" if versions.reach("transformers", "5.23") else "gradient"
        arguments[f"{prefix}_checkpointing"] = True
        if not _reentrant(recipe):
            arguments[f"{prefix}_checkpointing_kwargs"] = {"use_reentrant": False}
    return arguments | {"optim": recipe.optimizer, "ddp_find_unused_parameters": False}


def _reentrant(recipe: Recipe) -> bool:
    return not (recipe.versions.reach("transformers", "4.35") and recipe.versions.reach("torch", "2.1"))


def render_script(recipe: Recipe, settings: Settings, location: str | None, *, tokenizer: bool = True) -> str:
    from envbuilder.core.jinja import fill

    return fill(
        "advice.py",
        python=_python,
        settings=settings,
        location=location or PLACEHOLDER,
        tokenizer=tokenizer,
        input_grads=recipe.checkpointing and _reentrant(recipe),
        cast_adapters=recipe.method == "lora" and not recipe.versions.reach("peft", "0.12"),
    )


def _python(value: object) -> str:
    if isinstance(value, Expression):
        return str(value)
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_python(key)}: {_python(item)}" for key, item in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str | list) else repr(value)

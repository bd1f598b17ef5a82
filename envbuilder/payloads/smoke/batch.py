# mypy: disable-error-code="import-not-found"
"""One step of `smoke --find-batch`: describe the environment under test, or train in it at one batch size.

Each batch size is tried in a new process, so that memory left over from a failed attempt does not affect the next.
"""

from __future__ import annotations

import json
import os
import re
import tempfile
import traceback
from pathlib import Path
from typing import Any

from . import devices
from .check import first_line, installed_version
from .process import environment
from .protocol import emit

# The out-of-memory errors of torch, bitsandbytes, and libraries such as cuBLAS that allocate memory themselves.
OUT_OF_MEMORY = re.compile(r"out of memory|_STATUS_ALLOC_FAILED|can't allocate memory|bad_alloc", re.I)
SHARD = 2**31


def describe(order: dict[str, Any]) -> dict[str, Any]:
    import torch

    installed = {name: installed_version(name) for name in order["pins"]}
    facts: dict[str, Any] = {"pins": {name: version for name, version in installed.items() if version}}
    if torch.cuda.is_available():
        card = torch.cuda.get_device_properties(0)
        kind = "gfx" if getattr(torch.version, "hip", None) else "capability"
        facts["gpu"] = {
            "name": card.name,
            "memory-mib": card.total_memory // 2**20,
            kind: devices.architecture(card),
        }
    return facts


def save_zeros(config: dict[str, Any], folder: Path) -> None:
    """Save an all-zero checkpoint for `config` as sparse files. Memory use does not depend on the weights' values."""
    from accelerate import init_empty_weights
    from transformers import AutoConfig, AutoModelForCausalLM

    with init_empty_weights():
        model = AutoModelForCausalLM.from_config(AutoConfig.for_model(**config))
    model.tie_weights()
    model.config.save_pretrained(folder)
    shards: list[dict[str, Any]] = [{}]
    end = 0
    for name, parameter in model.named_parameters():
        if end > SHARD:
            shards.append({})
            end = 0
        start, end = end, end + 2 * parameter.numel()
        shards[-1][name] = {"dtype": "BF16", "shape": list(parameter.shape), "data_offsets": [start, end]}
    places = {}
    for number, tensors in enumerate(shards):
        file = f"model-{number}.safetensors"
        header = json.dumps({"__metadata__": {"format": "pt"}, **tensors}).encode()
        header += b" " * (-len(header) % 8)
        with (folder / file).open("wb") as stream:
            stream.write(len(header).to_bytes(8, "little") + header)
            stream.truncate(stream.tell() + max(tensor["data_offsets"][1] for tensor in tensors.values()))
        places.update(dict.fromkeys(tensors, file))
    (folder / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": places}))


def train(order: dict[str, Any]) -> dict[str, Any]:
    import torch
    from transformers import Trainer

    on_gpu = torch.cuda.is_available()
    if on_gpu:
        torch.cuda.set_per_process_memory_fraction(1.0)  # or Windows would spill into the host's memory
    with tempfile.TemporaryDirectory(prefix="envbuilder-batch-") as folder:
        save_zeros(order["config"], Path(folder))
        names: dict[str, Any] = {"FOLDER": folder}
        exec(order["script"], names)
        model, args = names["model"], names["args"]
        ids = torch.ones(order["seq_len"], dtype=torch.long)
        mask = ids.clone()
        mask[-1] = 0  # add padding, since a mask may force an attention kernel that needs more memory
        row = {"input_ids": ids, "attention_mask": mask, "labels": ids}
        if "vision_config" in order["config"]:
            row["token_type_ids"] = ids * 0
        rows = [row] * args.per_device_train_batch_size * args.gradient_accumulation_steps
        Trainer(model=model, args=args, train_dataset=rows).train()
    return {"fits": True, "peak": torch.cuda.max_memory_reserved() if on_gpu else None}


def is_out_of_memory(error: BaseException | None) -> bool:
    while error:
        if isinstance(error, MemoryError) or OUT_OF_MEMORY.search(str(error)):
            return True
        error = error.__cause__ or error.__context__
    return False


def answer(order: dict[str, Any], scratch: Path) -> None:
    # Show only one GPU, or Trainer would spread the batch over all of them.
    variables = environment(scratch, devices.only(0, rocm="HIP_VISIBLE_DEVICES" in os.environ))
    os.environ.clear()
    os.environ.update(variables)
    try:
        facts = train(order) if "script" in order else describe(order)
    except Exception as error:
        traceback.print_exc()
        too_large = "script" in order and is_out_of_memory(error)
        facts = {"fits": False} if too_large else {"error": first_line(error)}
    emit("answer", **facts)

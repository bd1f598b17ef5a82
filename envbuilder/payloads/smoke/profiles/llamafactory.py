"""On the CPU: `llamafactory-cli train` fine-tunes a tiny Llama with LoRA, and `export` merges the adapter."""

from __future__ import annotations

import json
import os
import sys
from importlib import import_module, metadata
from pathlib import Path

from .. import tiny
from ..check import Check, Context, Failed


def train(context: Context) -> str:
    folder = context.folder
    run, merged = folder / "run", folder / "merged"
    pairs = [text.split(" ", 1) for text in tiny.TEXTS]
    _write(
        folder / "rows.json", [{"instruction": first, "input": "", "output": rest} for first, rest in pairs]
    )
    _write(folder / "dataset_info.json", {"tiny": {"file_name": "rows.json"}})
    model = {
        "model_name_or_path": tiny.save_llama(folder),
        "template": "default",
        "finetuning_type": "lora",
    }
    job = {"stage": "sft", "do_train": True, "dataset": "tiny", "dataset_dir": str(folder), "cutoff_len": 48}
    adapter = {"lora_target": "all", "lora_rank": 32}
    _command("train", folder, {**model, **job, **adapter, **tiny.arguments(run, context.device)})
    history = json.loads((run / "trainer_state.json").read_text())["log_history"]
    fall = tiny.require_fall([float(entry["loss"]) for entry in history if "loss" in entry])

    _command("export", folder, {**model, "adapter_name_or_path": str(run), "export_dir": str(merged)})
    if not list(merged.glob("*.safetensors")):
        raise Failed("`llamafactory-cli export` succeeded but wrote no weights")
    return f"{fall} of `llamafactory-cli train`, and `export` merges the adapter"


def _command(verb: str, folder: Path, settings: dict[str, object]) -> None:
    """Run a `llamafactory-cli` command in this process, so that the check's time limit can stop it."""
    points = metadata.distribution("llamafactory").entry_points
    main = next(point for point in points if point.name == "llamafactory-cli").load()
    # JSON is YAML too, and 0.9.5 fails on a file that is named .json.
    sys.argv = ["llamafactory-cli", verb, str(_write(folder / f"{verb}.yaml", settings))]
    main()


def _write(path: Path, content: object) -> Path:
    path.write_text(json.dumps(content))
    return path


def web_ui(context: Context) -> str:
    """Check that LLaMA-Factory's web page can be built. It is not served."""
    os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"
    page = import_module("llamafactory.webui.interface").create_ui()
    return f"its web page builds, with {len(page.blocks)} parts"


CHECKS = (
    Check("llamafactory", train, uses=("llamafactory",), after=("torch",)),
    Check("llamafactory-webui", web_ui, uses=("llamafactory", "gradio"), after=("torch",)),
)

"""The error of `advise`'s estimate, against real transformers and peft on the CPU.

python -m benchmarks.memory_estimate                           # from the recordings
python -m benchmarks.memory_estimate --record STACK PYTHON     # measure again, in an installed stack
"""

import argparse
import json
import os
import subprocess
from itertools import product
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from envbuilder.advise.architecture import ARCHITECTURES, config_from_shape
from envbuilder.advise.memory import estimate
from envbuilder.advise.recipe import METHODS, Card, Job, Recipe, Versions, make_recipe
from envbuilder.advise.script import make_settings, render_script
from envbuilder.core.files import to_plain
from envbuilder.core.value import Dotted
from envbuilder.hub.rows import Family, ModelRow, ModelTypes, Shape, VisionShape
from envbuilder.matrix.tables import Tables

TESTS = Path(__file__).parents[1] / "tests"
STACKS = {
    "oldest": Versions(torch="1.13.1", transformers="4.31.0", peft="0.4.0", bitsandbytes="0.42.0"),
    "legacy": Versions(torch="1.13.1", transformers="4.47.1", peft="0.14.0", bitsandbytes="0.45.0"),
    "newest": Versions(torch="2.16.0", transformers="5.27.1", peft="0.22.0", bitsandbytes="0.50.2"),
}
CARD = Card(label="A100", memory_mib=40960, bf16=True, tf32=True, capability=Dotted("8.0"))
ACTIVATIONS_GOAL = 0.15
RANK = 4
BATCH = 2
# An 8B model's proportions, at a width that a CPU trains in a second.
SMALL = Shape(
    model_type="llama", vocab_size=1000, hidden_size=64, intermediate_size=224, num_hidden_layers=4,
    num_attention_heads=4, num_key_value_heads=2, head_dim=16,
)  # fmt: skip
VISION = VisionShape(hidden_size=16, intermediate_size=32, num_hidden_layers=1, image_size=28, patch_size=14)


def recording_path(stack: str) -> Path:
    return TESTS / "data" / "models" / f"measured-{stack}.json"


def counted_rows(versions: Versions) -> list[ModelRow]:
    """Every model of the table that this transformers can build."""
    matrix = Tables()
    floors = {family.id: str(family.transformers) for family in matrix.table("families", Family)}
    return [
        row for row in matrix.table("models", ModelRow) if versions.reach("transformers", floors[row.family])
    ]


def trained_recipes(versions: Versions) -> dict[str, Recipe]:
    known = {
        kind
        for row in Tables().table("model-types", ModelTypes)
        if not row.feature and versions.reach("transformers", str(row.transformers))
        for kind in row.types
    }
    recipes = {}
    for kind, method, checkpointing, eager in product(ARCHITECTURES, METHODS, (True, False), (False, True)):
        # bitsandbytes trains on a CPU only in the newest stack.
        if kind not in known or (method == "qlora" and not versions.reach("transformers", "5")):
            continue
        gemma = kind.startswith("gemma")
        vision = VISION if kind == "gemma3" else None
        shape = replace(SMALL, model_type=kind, tie_word_embeddings=gemma, vision_config=vision)
        job = Job(seq_len=64, rank=RANK, checkpointing=checkpointing)
        recipe = make_recipe(shape, versions, CARD, job, method)
        variants = [replace(recipe, attention="eager", keeps_scores=True) if eager else recipe]
        if kind == "gemma3_text":
            variants.append(replace(variants[0], precision="fp32"))
        if kind == "llama" and method == "lora":  # where attention's square outweighs the rest
            variants.append(replace(variants[0], seq_len=256))
        for recipe in variants:
            words = (kind, method, recipe.attention, recipe.precision, recipe.seq_len)
            recipes[" ".join(map(str, words)) + (" checkpointed" if checkpointing else "")] = recipe
    return recipes


def measure(stack: str, python: str | Path) -> dict[str, Any]:
    versions = STACKS[stack]
    counts = {}
    for row in counted_rows(versions):
        settings = make_settings(make_recipe(row.shape, versions, CARD, Job(rank=RANK), "lora"), 1, 1)
        counts[row.id] = {"config": config_from_shape(row.shape), "lora": settings["LoraConfig"]}
    steps = {
        name: {
            "config": config_from_shape(recipe.shape),
            "script": render_script(recipe, make_settings(recipe, BATCH, 2), None),
            "seq_len": recipe.seq_len,
            "vocab_size": recipe.shape.vocab_size,
            "precision": recipe.precision,
        }
        for name, recipe in trained_recipes(versions).items()
    }
    answer = subprocess.run(
        [python, TESTS / "advice" / "measure.py"],
        input=json.dumps({"counts": counts, "steps": steps}),
        stdout=subprocess.PIPE,
        env=os.environ | {"HF_HUB_OFFLINE": "1"},
        text=True,
        check=True,
    )
    measured: dict[str, Any] = json.loads(answer.stdout.splitlines()[-1])
    if measured["versions"] != to_plain(versions):
        raise SystemExit(f"{python} has {measured['versions']}, and {stack} is {to_plain(versions)}")
    return measured


def errors(stack: str, measured: dict[str, Any]) -> dict[str, tuple[float, float]]:
    """By case: how far the activations, and all tensors at their peak, are estimated above the truth."""
    found = {}
    for name, recipe in trained_recipes(STACKS[stack]).items():
        real, step = measured["steps"][name], estimate(recipe, BATCH)
        found[name] = (
            step.activations / BATCH / real["activations"] - 1,
            (step.total - step.reserve) / real["peak"] - 1,
        )
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--record", nargs=2, metavar=("STACK", "PYTHON"), help=", ".join(STACKS))
    parser.add_argument("--each", action="store_true", help="print every case")
    options = parser.parse_args()
    if options.record:
        stack, python = options.record
        recording_path(stack).write_text(json.dumps(measure(stack, python), indent=1) + "\n")
    worst = 0.0
    for stack in options.record[:1] if options.record else STACKS:
        measured = json.loads(recording_path(stack).read_text())
        found = errors(stack, measured)
        for name, (activations, peak) in found.items() if options.each else ():
            print(f"  {name:50} {activations:+7.1%} {peak:+7.1%}")
        spans = [f"{min(column):+.1%} to {max(column):+.1%}" for column in zip(*found.values(), strict=True)]
        print(
            f"{stack}: {len(measured['counts'])} models counted, {len(found)} trained; "
            f"activations {spans[0]}, peak {spans[1]}"
        )
        worst = max(worst, *(abs(activations) for activations, _ in found.values()))
    print(f"worst error of the activations: {worst:.1%} (goal: within {ACTIVATIONS_GOAL:.0%})")
    raise SystemExit(int(worst > ACTIVATIONS_GOAL))


if __name__ == "__main__":
    main()

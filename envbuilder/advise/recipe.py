"""Choose the precision, attention and optimizer that suit a GPU and the locked versions."""

import re
from collections.abc import Mapping
from typing import Literal

from packaging.version import Version

from envbuilder.advise.architecture import architecture_of
from envbuilder.core.errors import BadInput
from envbuilder.core.hardware import Gpu
from envbuilder.core.value import Dotted, Value
from envbuilder.hub.rows import Shape

Method = Literal["qlora", "lora", "full"]
Precision = Literal["bf16", "fp16", "fp32"]
METHODS: dict[Method, str] = {"qlora": "QLoRA", "lora": "LoRA", "full": "Full fine-tuning"}

_AMPERE = Dotted("8.0")
_INLINE_ECC = re.compile(r"\b(T4G?|T10|A2|A10[GM]?|A16|A40|L4|L20|L40S?)\b")  # server cards with GDDR6
_AMD_BF16 = ("gfx908", "gfx90a", "gfx94", "gfx95", "gfx11", "gfx12")


class Versions(Value, frozen=True, kw_only=True):
    torch: str
    transformers: str
    peft: str | None = None
    bitsandbytes: str | None = None
    xformers: str | None = None

    @classmethod
    def from_pins(cls, pins: Mapping[str, str | None], where: str) -> "Versions":
        releases = {name: re.match(r"\d+(\.\d+)*", pins.get(name) or "") for name in cls.__struct_fields__}
        for name in ("torch", "transformers", *({"peft"} & pins.keys())):
            if not releases[name]:
                raise BadInput(
                    f"the advice depends on the version of {name}, and {where} has no released version of it",
                    f"Lock a released version of {name}, or give --gpu and --driver in place of a lock.",
                )
        return cls(**{name: release[0] for name, release in releases.items() if release})

    def reach(self, package: Literal["torch", "transformers", "peft"], floor: str) -> bool:
        version = getattr(self, package)
        return version is not None and Version(version).release >= Version(floor).release


class Card(Value, frozen=True, kw_only=True):
    """The memory and features that every GPU of a target has, which are those of the weakest one."""

    label: str
    memory_mib: int
    bf16: bool
    tf32: bool
    capability: Dotted | None = None  # None for AMD

    @property
    def memory(self) -> int:
        return self.memory_mib * 2**20


class Job(Value, frozen=True, kw_only=True):
    """The training settings that the user asked for. If `method` or `batch` is None, envbuilder chooses it."""

    method: Method | None = None
    seq_len: int = 1024
    rank: int = 16
    batch: int | None = None
    total_batch: int = 16
    checkpointing: bool = True


class Recipe(Value, frozen=True, kw_only=True):
    """Everything that decides the memory of a training step, except the batch size."""

    shape: Shape
    versions: Versions
    method: Method
    seq_len: int
    rank: int
    checkpointing: bool
    precision: Precision
    tf32: bool
    attention: Literal["sdpa", "eager"]
    keeps_scores: bool  # attention may store a seq_len by seq_len matrix for each head
    optimizer: Literal["adamw_torch", "adamw_torch_fused"]


def usable_mib(gpu: Gpu, size_mib: int) -> int:
    """Return the memory that a process can use. ECC takes 1/16 on some cards: a 16 GB T4 reports 15360 MiB."""
    nominal = size_mib % 2048 == 0 and not gpu.mig_profiles
    return size_mib * 15 // 16 if nominal and _INLINE_ECC.search(gpu.name or "") else size_mib


def weakest_card(gpus: tuple[Gpu, ...], memory_mib: int) -> Card:
    capability = min((gpu.capability for gpu in gpus if gpu.capability), default=None)
    ampere = capability is not None and capability >= _AMPERE
    return Card(
        label=" + ".join(dict.fromkeys(gpu.label for gpu in gpus)),
        memory_mib=memory_mib,
        bf16=ampere or all((gpu.gfx or "").startswith(_AMD_BF16) for gpu in gpus),
        tf32=ampere,
        capability=capability,
    )


def make_recipe(shape: Shape, versions: Versions, card: Card, job: Job, method: Method) -> Recipe:
    architecture = architecture_of(shape.model_type)
    sdpa = (
        architecture.sdpa is not None
        and versions.reach("transformers", architecture.sdpa)
        and versions.reach("torch", "2.1.1")
    )
    return Recipe(
        shape=shape,
        versions=versions,
        method=method,
        seq_len=job.seq_len,
        rank=job.rank,
        checkpointing=job.checkpointing,
        precision="bf16" if card.bf16 else "fp16" if architecture.fp16 else "fp32",
        tf32=card.tf32,
        attention="sdpa" if sdpa else "eager",
        keeps_scores=not sdpa or not _has_fused_kernel(shape, versions, card),
        optimizer="adamw_torch_fused" if versions.reach("torch", "2.4") else "adamw_torch",
    )


def _has_fused_kernel(shape: Shape, versions: Versions, card: Card) -> bool:
    """Return whether sdpa is sure to use a fused kernel. If not, it silently uses plain attention and more memory."""
    if card.capability is None or card.capability.major < 5:
        return False
    # From 4.54, transformers passes grouped-query attention to sdpa unexpanded. GPUs before Ampere have no flash
    # kernel, and the memory-efficient kernel is documented to support grouped queries from torch 2.16.
    grouped = shape.num_key_value_heads < shape.num_attention_heads
    left_to_sdpa = grouped and versions.reach("transformers", "4.54") and versions.reach("torch", "2.5")
    return card.capability >= _AMPERE or not left_to_sdpa or versions.reach("torch", "2.16")

"""The row types of the matrix's tables about models: families.yaml, models.yaml and model-types.yaml."""

from typing import Annotated, Literal

from msgspec import Meta

from envbuilder.core.value import Dotted, Value
from envbuilder.matrix.tables import Row

Size = Annotated[int, Meta(gt=0, le=2**24)]
Feature = Literal[
    "grouped-queries", "rope-theta", "own-head-dim", "attention-bias", "mlp-bias",
    "llama3-rope", "long-rope", "partial-rope", "rope-parameters",
]  # fmt: skip


class VisionShape(Value, frozen=True, kw_only=True, rename=None):
    hidden_size: Size
    intermediate_size: Size
    num_hidden_layers: Size
    image_size: Size
    patch_size: Size


class Shape(Value, frozen=True, kw_only=True, rename=None):
    """The keys of a decoder's config.json that decide its memory, spelt as they are there."""

    model_type: str
    vocab_size: Size
    hidden_size: Size
    intermediate_size: Size
    num_hidden_layers: Size
    num_attention_heads: Size
    num_key_value_heads: Size
    head_dim: Size
    tie_word_embeddings: bool = False
    attention_bias: bool = False
    mlp_bias: bool = False
    sliding_window: Size | None = None
    vision_config: VisionShape | None = None


class Family(Row, frozen=True, kw_only=True):
    name: str
    aliases: tuple[str, ...] = ()
    # The Hub accounts that publish it; the same name under another account may be a different model.
    owners: tuple[str, ...]
    transformers: Dotted | None = None
    kind: Literal["language", "diffusion"] = "language"


class ModelRow(Row, frozen=True, kw_only=True):
    family: str
    repos: Annotated[tuple[str, ...], Meta(min_length=1)]  # those with this shape, the default first
    shape: Shape


class ModelTypes(Row, frozen=True, kw_only=True):
    """The first transformers series that loads these model types, or that supports one feature of them."""

    transformers: Dotted
    types: tuple[str, ...] = ()  # if empty, the row's feature applies to every model type
    feature: Feature | None = None

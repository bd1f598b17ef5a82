"""Describe the layers that transformers builds for a model, and count their parameters exactly."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from envbuilder.core.errors import BadInput
from envbuilder.core.files import from_plain, to_plain
from envbuilder.core.value import Value
from envbuilder.hub.rows import Shape, VisionShape


class Architecture(Value, frozen=True, kw_only=True):
    """How a model type differs from Llama. It mirrors transformers' modeling_<type>.py."""

    sdpa: str | None  # the first transformers that trains it with sdpa
    biases: bool = False  # it follows the config's attention_bias
    qkv_bias: bool = False
    qk_norm: bool = False
    fused: bool = False  # one qkv_proj and one gate_up_proj
    norms: int = 2  # in each layer
    float_norm: bool = False  # the norm's weight is applied in float32
    softcap: bool = False  # on attention scores and on logits
    fp16: bool = True  # False: its activations overflow float16
    defaults: Mapping[str, object] = {}  # for keys that the model's config.json may omit


_GEMMA = {"head_dim": 256, "tie_word_embeddings": True}
_GEMMA3 = Architecture(
    sdpa="4.57", biases=True, qk_norm=True, norms=4, float_norm=True, fp16=False,
    defaults=_GEMMA | {"vocab_size": 262208, "num_attention_heads": 8, "num_key_value_heads": 4},
)  # fmt: skip
ARCHITECTURES = {
    "llama": Architecture(sdpa="4.36", biases=True),
    "mistral": Architecture(sdpa="4.37", defaults={"num_key_value_heads": 8}),
    "qwen2": Architecture(sdpa="4.37", qkv_bias=True),
    "qwen3": Architecture(sdpa="4.51", biases=True, qk_norm=True, defaults={"head_dim": 128}),
    "phi3": Architecture(sdpa="4.45", fused=True),
    "gemma": Architecture(sdpa="4.38", biases=True, float_norm=True, defaults=_GEMMA),
    "gemma2": Architecture(sdpa=None, biases=True, norms=4, float_norm=True, softcap=True, defaults=_GEMMA),
    "gemma3_text": _GEMMA3,
    "gemma3": _GEMMA3,
}


class Linear(NamedTuple):
    name: str
    inputs: int
    outputs: int
    bias: bool = False


def architecture_of(model_type: object) -> Architecture:
    if str(model_type) not in ARCHITECTURES:
        raise BadInput(
            f"there is no memory estimate for the model type {model_type!r}",
            f"Estimates exist for these model types: {', '.join(ARCHITECTURES)}.",
            code="model-shape-unknown",
        )
    return ARCHITECTURES[str(model_type)]


def shape_from_config(config: Mapping[str, Any], name: str) -> Shape:
    kind = config.get("model_type")
    architecture = architecture_of(kind)
    text = config.get("text_config") if kind == "gemma3" else config
    stated = text if isinstance(text, dict) else {}
    keys = {**architecture.defaults, **{key: value for key, value in stated.items() if value is not None}}
    heads, hidden = keys.get("num_attention_heads"), keys.get("hidden_size")
    keys = {"num_key_value_heads": heads, **keys, "model_type": kind}
    if isinstance(hidden, int) and isinstance(heads, int) and heads:
        keys.setdefault("head_dim", hidden // heads)
    if kind == "gemma3" and isinstance(vision := config.get("vision_config"), dict):
        keys["vision_config"] = {key: vision[key] for key in VisionShape.__struct_fields__ if key in vision}
    if not keys.get("sliding_window") or keys.get("use_sliding_window") is False:
        keys.pop("sliding_window", None)
    known = {key: keys[key] for key in Shape.__struct_fields__ if keys.get(key) is not None}
    return from_plain(known, Shape, f"the config of {name}", "Give the config.json that came with the model.")


def config_from_shape(shape: Shape) -> dict[str, Any]:
    """Return the keyword arguments for `AutoConfig.for_model` that build a model of this shape."""
    config: dict[str, Any] = to_plain(shape)
    config |= {"tie_word_embeddings": shape.tie_word_embeddings, "pad_token_id": 0}
    if vision := config.pop("vision_config", None):
        return {
            "model_type": config.pop("model_type"),
            "text_config": config,
            "vision_config": vision | {"num_attention_heads": 16, "vision_use_head": False},
        }
    return config


def linears(shape: Shape) -> list[Linear]:
    """List the linear modules of one decoder layer. QLoRA quantizes these, and LoRA adds an adapter to each."""
    architecture = architecture_of(shape.model_type)
    hidden, inner = shape.hidden_size, shape.intermediate_size
    queries, keys = shape.num_attention_heads * shape.head_dim, shape.num_key_value_heads * shape.head_dim
    attention_bias = architecture.biases and shape.attention_bias
    qkv_bias = attention_bias or architecture.qkv_bias
    mlp_bias = shape.model_type == "llama" and shape.mlp_bias
    if architecture.fused:
        attention = [Linear("qkv_proj", hidden, queries + 2 * keys)]
        mlp = [Linear("gate_up_proj", hidden, 2 * inner)]
    else:
        widths = {"q_proj": queries, "k_proj": keys, "v_proj": keys}
        attention = [Linear(name, hidden, width, qkv_bias) for name, width in widths.items()]
        mlp = [Linear(name, hidden, inner, mlp_bias) for name in ("gate_proj", "up_proj")]
    return [
        *attention,
        Linear("o_proj", queries, hidden, attention_bias),
        *mlp,
        Linear("down_proj", inner, hidden, mlp_bias),
    ]


def matrix_parameters(shape: Shape) -> int:
    """Count the parameters that QLoRA quantizes: the layers' weight matrices, without embeddings, norms or biases."""
    count = shape.num_hidden_layers * sum(linear.inputs * linear.outputs for linear in linears(shape))
    if vision := shape.vision_config:
        width = vision.hidden_size
        count += vision.num_hidden_layers * (4 * width + 2 * vision.intermediate_size) * width
    return count


def parameters(shape: Shape) -> int:
    architecture = architecture_of(shape.model_type)
    hidden = shape.hidden_size
    vectors = architecture.norms * hidden + (2 * shape.head_dim if architecture.qk_norm else 0)
    vectors += sum(linear.outputs for linear in linears(shape) if linear.bias)
    embeddings = shape.vocab_size * hidden * (1 if shape.tie_word_embeddings else 2)
    count = matrix_parameters(shape) + shape.num_hidden_layers * vectors + embeddings + hidden
    if vision := shape.vision_config:  # SigLIP, and its projection into the decoder
        width = vision.hidden_size
        count += vision.num_hidden_layers * (9 * width + vision.intermediate_size)
        count += width * (
            3 * vision.patch_size**2 + (vision.image_size // vision.patch_size) ** 2 + 4 + hidden
        )
    return count


def adapter_parameters(shape: Shape, rank: int) -> int:
    return shape.num_hidden_layers * rank * sum(linear.inputs + linear.outputs for linear in linears(shape))

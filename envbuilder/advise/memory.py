"""Estimate the memory of one training step, tensor by tensor. docs/advise.md gives the measured error."""

from bisect import bisect_left

from envbuilder.advise.architecture import (
    adapter_parameters,
    architecture_of,
    linears,
    matrix_parameters,
    parameters,
)
from envbuilder.advise.recipe import Recipe
from envbuilder.core.value import Value

MAX_BATCH = 4096
FLOAT = 4
# Bytes for each weight: 4 bits, plus double quantization's byte for each block and float for each 256 blocks.
NF4 = 0.5 + 1 / 64 + 4 / (64 * 256)
# These are allowances, not measurements: CONTEXT bytes for the CUDA context and libraries, and the fraction SLACK for
# memory that the allocator reserves but does not use.
CONTEXT = 2**30
SLACK = 0.1


class Estimate(Value, frozen=True, kw_only=True):
    weights: int
    adapters: int
    gradients: int
    optimizer: int
    activations: int  # what the decoder's forward pass saves for backward
    logits: int
    workspace: int  # the backward pass's temporary memory, beyond what the freed logits provide
    reserve: int

    @property
    def parts(self) -> dict[str, int]:
        return {name: getattr(self, name) for name in self.__struct_fields__}

    @property
    def total(self) -> int:
        return sum(self.parts.values())


def trainable_parameters(recipe: Recipe) -> int:
    shape = recipe.shape
    return parameters(shape) if recipe.method == "full" else adapter_parameters(shape, recipe.rank)


def estimate(recipe: Recipe, batch: int) -> Estimate:
    shape, tokens = recipe.shape, batch * recipe.seq_len
    trainable = trainable_parameters(recipe)
    layer = _layer_bytes(recipe)
    kept = _stream(recipe) * shape.hidden_size if recipe.checkpointing else layer
    # Before transformers 5, gradient checkpointing also saves the padding mask, once for all layers.
    masked = recipe.checkpointing and not recipe.versions.reach("transformers", "5")
    shared = _last_norm_bytes(recipe) + (recipe.seq_len * _stream(recipe) if masked else 0)
    logits = tokens * shape.vocab_size * _logit_bytes(recipe)
    # From torch 2.0, the unfused AdamW updates all tensors at once, which needs one more copy of them.
    moments = 3 if recipe.optimizer == "adamw_torch" and recipe.versions.reach("torch", "2.0") else 2
    parts = {
        "weights": _weight_bytes(recipe),
        "adapters": 0 if recipe.method == "full" else trainable * (FLOAT + _cast(recipe)),
        "gradients": trainable * FLOAT,
        "optimizer": trainable * FLOAT * moments,
        "activations": tokens * (shape.num_hidden_layers * kept + shared),
        "logits": logits,
        "workspace": max(0, _backward_bytes(recipe, tokens, layer) - logits),
    }
    return Estimate(**parts, reserve=CONTEXT + int(SLACK * sum(parts.values())))


def largest_batch(recipe: Recipe, memory: int) -> int:
    """Return the largest batch size that fits in `memory` bytes, or 0 if not even one sequence fits."""
    return bisect_left(
        range(1, MAX_BATCH + 1), True, key=lambda batch: estimate(recipe, batch).total > memory
    )


def _compute(recipe: Recipe) -> int:
    return FLOAT if recipe.precision == "fp32" else 2


def _cast(recipe: Recipe) -> int:
    """Return the bytes for each value of the half-precision copy that autocast makes of a float32 weight."""
    return 0 if recipe.precision == "fp32" else 2


def _stream(recipe: Recipe) -> int:
    """Return the bytes for each hidden-state value. They have the embedding's type, which is float32 in QLoRA."""
    return _compute(recipe) if recipe.method == "lora" else FLOAT


def _weight_bytes(recipe: Recipe) -> int:
    shape = recipe.shape
    count, matrices, head = parameters(shape), matrix_parameters(shape), shape.vocab_size * shape.hidden_size
    if recipe.method == "lora":
        return count * _compute(recipe)
    if recipe.method == "full":
        return count * FLOAT + (matrices + head) * _cast(recipe)
    return int(matrices * NF4) + (count - matrices) * FLOAT + head * _cast(recipe)


def _norm_bytes(recipe: Recipe, width: int, size: int) -> int:
    """Return the bytes that a norm saves for one token: its float32 input, and its output if its weight trains."""
    saved = FLOAT if recipe.versions.reach("torch", "2.0") else 2 * FLOAT  # torch 1 keeps its square too
    if recipe.method == "full":
        saved += FLOAT if architecture_of(recipe.shape.model_type).float_norm else size
    return width * saved


def _last_norm_bytes(recipe: Recipe) -> int:
    hidden = recipe.shape.hidden_size
    head_input = hidden * _compute(recipe) if recipe.method == "full" else 0
    return _norm_bytes(recipe, hidden, _stream(recipe)) + head_input


def _score_bytes(recipe: Recipe) -> int:
    """Return the bytes for one token's attention scores in all heads, or for its mask row if no scores are kept."""
    if not recipe.keeps_scores:
        return recipe.seq_len * _compute(recipe)
    capped = _compute(recipe) if architecture_of(recipe.shape.model_type).softcap else 0
    return recipe.seq_len * recipe.shape.num_attention_heads * (FLOAT + _cast(recipe) + capped)


def _layer_bytes(recipe: Recipe) -> int:
    """Return the bytes that one decoder layer saves for the backward pass, for one token."""
    shape, compute = recipe.shape, _compute(recipe)
    architecture = architecture_of(shape.model_type)
    queries, keys = shape.num_attention_heads * shape.head_dim, shape.num_key_value_heads * shape.head_dim
    # A 4-bit layer's output has its input's type. Other layers' output has autocast's type.
    product = FLOAT if recipe.method == "qlora" else compute
    norms = architecture.norms * _norm_bytes(recipe, shape.hidden_size, _stream(recipe))
    if architecture.qk_norm:
        norms += _norm_bytes(recipe, queries + keys, product)
    attention = 3 * queries * compute + _score_bytes(recipe)  # keys and values are repeated for each head
    if recipe.attention == "sdpa" and recipe.method == "lora" and _cast(recipe):
        attention += queries * compute  # sdpa's output; in other cases it is counted as o_proj's input
    mlp = 3 * shape.intermediate_size * product
    if _cast(recipe):  # each trained matrix saves its own half-precision copy of its input
        inputs = compute * sum(linear.inputs for linear in linears(shape))
    else:
        inputs = FLOAT * (2 * shape.hidden_size + queries + shape.intermediate_size)
    bottlenecks = 0 if recipe.method == "full" else len(linears(shape)) * recipe.rank * compute
    return norms + attention + mlp + inputs + bottlenecks


def _logit_bytes(recipe: Recipe) -> int:
    """Return the peak bytes for one logit: its log-softmax, two gradients, and any shifted or capped copy."""
    shape, compute = recipe.shape, _compute(recipe)
    shifted = not recipe.versions.reach("transformers", "4.49") or shape.vision_config is not None
    capped = compute if architecture_of(shape.model_type).softcap else 0
    return 3 * FLOAT + (_cast(recipe) if shifted else 0) + capped


def _backward_bytes(recipe: Recipe, tokens: int, layer: int) -> int:
    shape = recipe.shape
    product = FLOAT if recipe.method == "qlora" else _compute(recipe)
    scores = recipe.seq_len * shape.num_attention_heads * 2 * FLOAT if recipe.keeps_scores else 0
    gradients = max(3 * shape.intermediate_size * product, scores)
    widest = max(linear.inputs * linear.outputs for linear in linears(shape))
    matrix = {
        "qlora": widest * _compute(recipe),  # dequantized for each product
        "lora": 0,
        "full": max(widest, shape.vocab_size * shape.hidden_size) * FLOAT,  # a new gradient, not yet summed
    }
    recomputed = layer if recipe.checkpointing else 0
    return tokens * (recomputed + gradients) + matrix[recipe.method]

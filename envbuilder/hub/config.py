"""Read a config.json, and look up the oldest transformers that supports it in the table of model types."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from envbuilder.core.errors import BadInput
from envbuilder.core.files import read_text
from envbuilder.core.value import Dotted, Progress
from envbuilder.hub.rows import Feature, ModelTypes

Config = Mapping[str, Any]
PIPELINE_INDEX = "model_index.json"  # what a diffusers pipeline has in place of a config.json
_MAX_TYPE_LENGTH = 200


def config_file(place: Path) -> Path:
    if not place.is_dir():
        return place
    for name in ("config.json", PIPELINE_INDEX):
        if (place / name).exists():
            return place / name
    raise BadInput(
        f"{place} has no config.json", "Name the model's own folder. For an adapter, name its base model."
    )


def read_config(path: Path) -> Config:
    return parse_settings(read_text(path), path)


def parse_settings(text: str, path: Path) -> Config:
    """Parse one of a model's JSON files, such as config.json or tokenizer.json. `path` is for messages."""
    if text.startswith("version https://git-lfs"):
        raise BadInput(
            f"{path} is a Git LFS pointer, not the file itself", "Run `git lfs pull` in that folder."
        )
    remedy = "Use the file that came with the model, or download it again."
    try:
        settings = json.loads(text)
    except json.JSONDecodeError as error:
        raise BadInput(f"{path}:{error.lineno}: not valid JSON: {error.msg}", remedy) from None
    except (RecursionError, ValueError):
        raise BadInput(f"{path} nests too deep, or holds a number that is too long", remedy) from None
    if not isinstance(settings, dict):
        raise BadInput(f"{path} is not a model's settings: it must hold a JSON object", remedy)
    return settings


def has_own_config_class(config: Config) -> bool:
    """Return whether the model has its own config class, which is loaded with `trust_remote_code=True`."""
    return isinstance(config.get("auto_map"), dict) and "AutoConfig" in config["auto_map"]


def is_model_type(value: Any) -> bool:
    return isinstance(value, str) and 0 < len(value) <= _MAX_TYPE_LENGTH and value.isprintable()


def require_model_type(config: Config, name: str) -> None:
    """Refuse a config from which neither transformers nor diffusers could tell what to load."""
    has_type = is_model_type(config.get("model_type"))
    if not (has_type or "_diffusers_version" in config or has_own_config_class(config)):
        raise BadInput(f"the config of {name} has no model_type", "Name a model in transformers' format.")


def is_listed_type(model_type: str, rows: Sequence[ModelTypes]) -> bool:
    return any(model_type in row.types and not row.feature for row in rows)


def saved_by(config: Config) -> Dotted | None:
    """Return the major and minor version of the transformers that saved a config, or None if it is not recorded."""
    series = re.match(r"[0-9]{1,4}\.[0-9]{1,4}", str(config.get("transformers_version")))
    return Dotted(series[0]) if series else None


def transformers_floor(
    config: Config, name: str, rows: Sequence[ModelTypes], progress: Progress
) -> Dotted | None:
    """Return the oldest transformers that supports a config, from the table of model types in `rows`.

    The search for versions starts there. Return None if the table does not say, and report an unknown type to
    `progress`.
    """
    require_model_type(config, name)
    if "_diffusers_version" in config or has_own_config_class(config):
        return None
    if not is_listed_type(config["model_type"], rows):
        return _unknown_floor(config, name, max(row.transformers for row in rows), progress)
    inner = config.get("text_config")  # a wrapper such as llava needs what its language model needs
    return max(
        row.transformers
        for part in (config, inner)
        if isinstance(part, dict)
        for row in rows
        if (part.get("model_type") in row.types or not row.types)
        and (row.feature is None or row.feature in _features(part))
    )


def _unknown_floor(config: Config, name: str, newest: Dotted, progress: Progress) -> Dotted | None:
    unknown = f"note: {name} has the model_type {config['model_type']!r}, which transformers {newest} lacks."
    if (writer := saved_by(config)) and writer > newest and "auto_map" not in config:
        progress(f"{unknown} Taking transformers {writer}, which saved its config.json.")
        return writer
    own_code = " It brings its own code (trust_remote_code)." if "auto_map" in config else ""
    progress(f"{unknown}{own_code} The oldest transformers that loads it is unknown.")
    return None


def _features(config: Config) -> set[Feature]:
    """Return the settings of a config that an older transformers would reject or silently ignore."""
    heads, hidden = config.get("num_attention_heads"), config.get("hidden_size")
    usual_head_dim = hidden // heads if isinstance(hidden, int) and isinstance(heads, int) and heads else None
    scaling = config.get("rope_scaling")
    rope = scaling.get("rope_type", scaling.get("type")) if isinstance(scaling, dict) else None
    present: dict[Feature, bool] = {
        "grouped-queries": config.get("num_key_value_heads") not in (None, heads),
        "rope-theta": config.get("rope_theta") not in (None, 10000),
        "own-head-dim": config.get("head_dim") not in (None, usual_head_dim),
        "attention-bias": bool(config.get("attention_bias")),
        "mlp-bias": bool(config.get("mlp_bias")),
        "llama3-rope": rope == "llama3",
        "long-rope": rope == "longrope",
        "partial-rope": config.get("partial_rotary_factor") not in (None, 1),
        "rope-parameters": bool(config.get("rope_parameters")) and "rope_theta" not in config,
    }
    return {feature for feature, found in present.items() if found}

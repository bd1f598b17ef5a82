"""Check that a release of transformers supports a model's config.json, by reading that release's source files."""

import ast
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

from envbuilder.hub.config import Config, is_model_type
from envbuilder.verify.effects import dotted_name
from envbuilder.verify.model_loading import BASE_CONFIG, construct_config
from envbuilder.verify.model_wheel import Mismatch, WheelSources, strings_in

_AUTO_CONFIG_FILES = ("configuration_auto.py", "auto_mappings.py")
_ROPE_UTILS = "transformers/modeling_rope_utils.py"
_ROPE_KEYS = ("rope_parameters", "rope_scaling", "rope_theta", "partial_rotary_factor")


def config_classes(wheel: WheelSources) -> dict[str, str]:
    """Return the name of the config class of each model_type, as `AutoConfig` lists them."""
    classes: dict[str, str] = {}
    for file in _AUTO_CONFIG_FILES:
        for statement in wheel.tree(f"transformers/models/auto/{file}").body:
            if isinstance(statement, ast.Assign | ast.AnnAssign | ast.Expr):
                pairs = _string_pairs(statement)
                classes |= {key: value for key, value in pairs if value.endswith("Config")}
    return classes


def _string_pairs(statement: ast.AST) -> Iterator[tuple[str, str]]:
    """Yield each `("a", "b")` and each `"a": "b"` of a statement."""
    for node in ast.walk(statement):
        pairs: list[Sequence[ast.expr | None]] = []
        if isinstance(node, ast.Tuple) and len(node.elts) == 2:
            pairs = [node.elts]
        elif isinstance(node, ast.Dict):
            pairs = list(zip(node.keys, node.values, strict=True))
        for key, value in pairs:
            if isinstance(key, ast.Constant) and isinstance(value, ast.Constant):
                yield str(key.value), str(value.value)


def config_mismatches(config: Config, wheel: WheelSources) -> Iterator[Mismatch]:
    """Yield what this release refuses or ignores in a config, the worst first. The config has a model_type."""
    classes, model_type = config_classes(wheel), config["model_type"]
    if not classes:  # this release lists its config classes in a way that we cannot read
        return
    if model_type not in classes:
        yield Mismatch("model-type", "model_type", f"does not know its model_type {model_type!r}", model_type)
        return
    if not (path := wheel.file_of_class(classes[model_type], "configuration_")):
        return
    architecture = _Architecture(wheel, path, classes[model_type])
    yield from architecture.refusals(config)
    parts = {key: part for key, part in config.items() if isinstance(part, dict)}
    for key, part in parts.items():
        if is_model_type(part.get("model_type")) and architecture.looks_up_type_of(key):
            yield from config_mismatches(part, wheel)
        elif key == "text_config":
            yield from architecture.unknown_settings(part)
    if "text_config" not in parts:
        yield from architecture.unknown_settings(config)


class _Architecture:
    """The files in which one release implements one model_type."""

    def __init__(self, wheel: WheelSources, config_path: str, class_name: str) -> None:
        self.wheel, self.config_path, self.class_name = wheel, config_path, class_name
        folder = config_path.rpartition("/")[0]
        self.config_paths = [path for path in wheel.paths if path.startswith(f"{folder}/configuration_")]
        self.model_paths = [
            path for path in wheel.paths if re.match(rf"{re.escape(folder)}/modeling_(?!tf_|flax_)", path)
        ]

    def refusals(self, config: Config) -> Iterator[Mismatch]:
        """Yield a mismatch if the config class is sure to raise an exception for these settings."""
        paths = [*self.config_paths, BASE_CONFIG, _ROPE_UTILS]
        sources = {path: self.wheel.text(path) for path in paths if path in self.wheel.paths}
        if (said := construct_config(sources, self.config_path, self.class_name, config)) is not None:
            # The exception's message shows which setting is at fault.
            named = [key for key in config if re.search(rf"\b{re.escape(key)}\b", said)]
            key = min(named, key=said.find, default="config")
            reason = f": {said}" if said else ""
            yield Mismatch("model-config", key, f"refuses its config.json in {self.class_name}{reason}", key)

    def looks_up_type_of(self, key: str) -> bool:
        """Return whether the config class builds the nested config `key` with `CONFIG_MAPPING[part["model_type"]]`."""
        return any(
            isinstance(node, ast.Subscript)
            and dotted_name(node.value) == "CONFIG_MAPPING"
            and any(dotted_name(part).removeprefix("self.") == key for part in ast.walk(node.slice))
            for node in ast.walk(self.wheel.tree(self.config_path))
        )

    def unknown_settings(self, config: Config) -> Iterator[Mismatch]:
        """Yield a mismatch for each position-encoding or attention setting that the model's code ignores or lacks."""
        if not any("rotary" in name.lower() for name in self._names_in_models):
            return
        for key in _unusual_settings(config):
            if not (self._reads(key) or self._gets_it_otherwise(key, config)):
                effect = (
                    "the model would use the wrong position encoding, with no error"
                    if key in _ROPE_KEYS
                    else "the saved weights would not fit the model"
                )
                yield Mismatch("model-setting", key, f"ignores its {key}, so {effect}", key, certain=False)
            elif key in ("rope_parameters", "rope_scaling"):
                for rope_type in _rope_types(config[key]):
                    if rope_type not in self._known_strings:
                        # A model that looks the type up in this table fails with a KeyError.
                        fails = "ROPE_INIT_FUNCTIONS" in self._names_in_models
                        detail = f"has no code for the type {rope_type!r} of its {key}"
                        yield Mismatch("model-setting", key, detail, key, certain=fails)

    @cached_property
    def _names_in_models(self) -> set[str]:
        nodes = (node for path in self.model_paths for node in ast.walk(self.wheel.tree(path)))
        return {getattr(node, "id", "") or getattr(node, "attr", "") for node in nodes}

    @cached_property
    def _known_strings(self) -> set[str]:
        paths = (*self.config_paths, *self.model_paths, _ROPE_UTILS)
        return {text for path in paths for text in strings_in(self.wheel.tree(path))}

    def _reads(self, key: str) -> bool:
        """Return whether the model's code reads this key of its config."""
        shares_rope = not self._names_in_models.isdisjoint(("ROPE_INIT_FUNCTIONS", "rope_parameters"))
        shared = [_ROPE_UTILS] if shares_rope and key in _ROPE_KEYS else []
        for path in (*self.config_paths, *self.model_paths, *shared):
            for node in ast.walk(self.wheel.tree(path)):
                if isinstance(node, ast.Constant) and node.value == key:
                    return True
                # In a model's file, `self.head_dim` is the layer's own, and `config.head_dim` is the config's.
                is_attribute = isinstance(node, ast.Attribute) and node.attr == key
                if is_attribute and (path not in self.model_paths or "config" in dotted_name(node)):
                    return True
        return False

    def _gets_it_otherwise(self, key: str, config: Config) -> bool:
        """Return whether ignoring the setting `key` is harmless, because the code reads an older key with the same value."""
        value = config[key]
        if key == "rope_parameters":
            if set(_rope_types(value)) - set(_rope_types(config.get("rope_scaling"))):
                return False
            value = value.get("rope_theta") if isinstance(value, dict) else None
        older_keys = {
            name: setting
            for name, setting in {**self._defaults, **config}.items()
            if key in _ROPE_KEYS and re.search("rope|rotary", name) and name != key
        }
        return any(setting == value and self._reads(name) for name, setting in older_keys.items())

    @cached_property
    def _defaults(self) -> dict[str, Any]:
        """The default of each parameter in the config's file."""
        defaults = {}
        for node in ast.walk(self.wheel.tree(self.config_path)):
            if isinstance(node, ast.arguments):
                for parameter, default in zip(node.args[::-1], node.defaults[::-1], strict=False):
                    with suppress(ValueError):
                        defaults[parameter.arg] = ast.literal_eval(default)
        return defaults


def _unusual_settings(config: Config) -> list[str]:
    """Return the config's keys whose values differ from the defaults, so that ignoring them would change the model."""
    heads, hidden = config.get("num_attention_heads"), config.get("hidden_size")
    usual: dict[str, Any] = {"rope_theta": 10000, "partial_rotary_factor": 1}
    if isinstance(heads, int) and isinstance(hidden, int) and heads > 0:
        usual |= {"num_key_value_heads": heads, "head_dim": hidden // heads}
    keys = [key for key, value in usual.items() if config.get(key) not in (None, value)]
    keys += ["rope_scaling"] if _rope_types(config.get("rope_scaling")) else []
    parameters = config.get("rope_parameters")
    is_plain = isinstance(parameters, dict) and parameters.get("rope_theta") == 10000
    return keys + (["rope_parameters"] if parameters and (_rope_types(parameters) or not is_plain) else [])


def _rope_types(settings: Any) -> list[str]:
    """Return the kinds of scaling in a rope_scaling or a rope_parameters, which may have one entry per kind of layer."""
    if not isinstance(settings, dict):
        return []
    own = settings.get("rope_type", settings.get("type"))
    nested = [name for part in settings.values() for name in _rope_types(part)]
    return list(dict.fromkeys([own, *nested] if isinstance(own, str) and own != "default" else nested))

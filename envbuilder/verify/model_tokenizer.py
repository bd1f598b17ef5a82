"""Check that releases of transformers and tokenizers can load a model's tokenizer, by reading those releases' files."""

import ast
import re
from collections.abc import Iterator

from envbuilder.hub.files import ModelFiles, TokenizerFormat
from envbuilder.verify.effects import dotted_name
from envbuilder.verify.model_wheel import Mismatch, WheelSources, strings_in
from envbuilder.wheels.cache import digest, recall, remember
from envbuilder.wheels.distribution import Distribution

_AUTO_TOKENIZER = "transformers/models/auto/tokenization_auto.py"
_BASE_TOKENIZER = "transformers/tokenization_utils_base.py"
_REFUSES_UNKNOWN_CLASS = (
    "does not exist or is not currently imported"  # later releases fall back on a general class
)
# tokenizers is written in Rust, so we search its compiled library for the parser's error messages. The first message is
# in every release. The second is only in releases that can read merges saved as pairs.
_PARSER_WORDS = "untagged enum ModelWrapper"
_PAIR_WORDS = "untagged enum MergeType"
_MAX_LIBRARY_BYTES = 2**26


def tokenizer_class_mismatches(model: ModelFiles, wheel: WheelSources) -> Iterator[Mismatch]:
    """Yield what this release of transformers refuses in a tokenizer_config.json."""
    name = model.tokenizer_config.get("tokenizer_class")
    if isinstance(name, str) and "AutoTokenizer" not in model.auto_classes and _lacks_class(wheel, name):
        yield Mismatch(
            "tokenizer-format", "tokenizer_class", f"does not have its tokenizer_class {name!r}", name
        )
    key = "extra_special_tokens"
    if isinstance(model.tokenizer_config.get(key), list) and _needs_named_tokens(wheel):
        yield Mismatch(
            "tokenizer-format", key, f"needs a mapping for its {key}, and the file has a list", key
        )


def _lacks_class(wheel: WheelSources, name: str) -> bool:
    known = set(strings_in(wheel.tree(_AUTO_TOKENIZER)))
    names = (name, f"{name}Fast")
    if not known.isdisjoint(names) or not any(_REFUSES_UNKNOWN_CLASS in text for text in known):
        return False
    return not any(wheel.file_of_class(candidate, "tokenization_") for candidate in names)


def _needs_named_tokens(wheel: WheelSources) -> bool:
    """Return whether the base tokenizer calls `.keys()` on extra_special_tokens, which fails for a list."""
    if "extra_special_tokens" not in wheel.text(_BASE_TOKENIZER):
        return False
    nodes = list(ast.walk(wheel.tree(_BASE_TOKENIZER)))
    receivers = {
        (dotted_name(node.func).removeprefix("self."), keyword.arg)
        for node in nodes
        if isinstance(node, ast.Call)
        for keyword in node.keywords
        if dotted_name(keyword.value) == "self.extra_special_tokens"
    }
    return any(
        (method.name, dotted_name(node.value)) in receivers
        for method in nodes
        if isinstance(method, ast.FunctionDef)
        for node in ast.walk(method)
        if isinstance(node, ast.Attribute) and node.attr == "keys"
    )


def may_skip_tokenizer_file(model: ModelFiles, wheel: WheelSources | None) -> bool:
    """Return whether transformers could load this tokenizer without reading its tokenizer.json."""
    name = model.tokenizer_config.get("tokenizer_class")
    if "AutoTokenizer" in model.auto_classes:
        return True
    if wheel is None or not isinstance(name, str) or model.tokenizer_config.get("add_prefix_space") is None:
        return False
    # With that setting, some classes convert the SentencePiece file instead.
    path = wheel.file_of_class(f"{name.removesuffix('Fast')}Fast", "tokenization_")
    return path is not None and "/models/" in path and "from_slow" in strings_in(wheel.tree(path))


def tokenizer_file_mismatches(tokenizer: TokenizerFormat, wheel: WheelSources) -> Iterator[Mismatch]:
    """Yield what this release of tokenizers cannot parse in a tokenizer.json."""
    absent = _absent_words(
        wheel.distribution, [_PARSER_WORDS, _PAIR_WORDS, *(kind for _, kind, _ in tokenizer.steps)]
    )
    if _PARSER_WORDS in absent:  # a source release, or a release whose parser we do not recognize
        return
    if tokenizer.merges_as_pairs and _PAIR_WORDS in absent:
        detail = (
            "cannot read the merges in its tokenizer.json, which are saved as pairs "
            '(the error is "data did not match any variant of untagged enum ModelWrapper")'
        )
        yield Mismatch("tokenizer-format", "merges", detail, "merges")
    for section, kind, keys in tokenizer.steps:
        if kind in absent:
            yield Mismatch(
                "tokenizer-format",
                section,
                f"does not have the {section} {kind!r} of its tokenizer.json",
                kind,
            )
        elif kind == "Metaspace" and "add_prefix_space" not in keys and _metaspace_needs_prefix_key(wheel):
            detail = (
                f"needs add_prefix_space in the Metaspace {section} of its tokenizer.json, which has none"
            )
            yield Mismatch("tokenizer-format", section, detail, kind)


def _absent_words(distribution: Distribution, words: list[str]) -> list[str]:
    """Return the words that are nowhere in the package's compiled library."""
    topic = f"absent-words-{digest(words)[:16]}"
    if (absent := recall(distribution.key, topic, list[str])) is None:
        paths = [path for path in distribution.files() if re.fullmatch(r"tokenizers/[^/]+\.(so|pyd)", path)]
        library = b"".join(distribution.read(path, _MAX_LIBRARY_BYTES) for path in paths)
        absent = [word for word in words if word.encode(errors="replace") not in library]
        remember(distribution.key, topic, absent)
    return absent


def _metaspace_needs_prefix_key(wheel: WheelSources) -> bool:
    """Return whether the stub of Metaspace still has the parameter that `prepend_scheme` later replaced."""
    classes = wheel.tree("tokenizers/pre_tokenizers/__init__.pyi").body
    return any(
        isinstance(node, ast.arg) and node.arg == "add_prefix_space"
        for statement in classes
        if isinstance(statement, ast.ClassDef) and statement.name == "Metaspace"
        for node in ast.walk(statement)
    )

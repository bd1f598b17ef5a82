"""Compare models' names as people type them."""

import re
from typing import NamedTuple

_SIZE = r"(?:\d+x|a)?\d+(?:\.\d+)?[bme](?![a-z])"  # 8b, 0.5b, 135m, 8x7b, a3b, 16e
_RELEASE = r"v\d\.\d|(?<![\d.])2[3-9][01]\d(?!\d)"  # v0.3, 2507
_PART = re.compile(rf"{_SIZE}|{_RELEASE}|\d+(?:\.\d+)?|[^\W\d_]+")
_TUNINGS = {"instruct", "base", "thinking"}
_SYNONYMS = {"chat": "instruct", "it": "instruct", "pt": "base"}
_FILLERS = {"meta", "hf"}


class Name(NamedTuple):
    """The parts of a model's name. Meta-Llama-3.1-8B-Instruct has family (llama, 3.1), size (8b) and tuning (instruct)."""

    family: tuple[str, ...]
    size: tuple[str, ...]
    tuning: tuple[str, ...]


def parse_name(text: str) -> Name:
    found = _PART.findall(text.rpartition("/")[2].lower())
    parts = [_SYNONYMS.get(part, part) for part in found if part not in _FILLERS]
    size = tuple(part for part in parts if re.fullmatch(_SIZE, part))
    tuning = tuple(part for part in parts if part in _TUNINGS or re.fullmatch(_RELEASE, part))
    return Name(tuple(part for part in parts if part not in size + tuning), size, tuning)


def is_repo(text: str) -> bool:
    part = r"[A-Za-z0-9_][A-Za-z0-9._-]{0,95}"
    return bool(re.fullmatch(rf"({part}/)?{part}", text)) and not text.endswith(".json")

"""Read the "name: value" lines of the environment reports that torch, transformers, TRL and vLLM print."""

import re
from collections.abc import Iterator

_FIELD = re.compile(r"[^\w\[]*(?P<key>\w[\w `*/'()?.-]{0,70}?) *[:\uff1a] *(?P<value>\S.*)")
_SIGN = re.compile(
    r"(?im)^\W*(pytorch|python|transformers) version[^:\n]{0,40}:|GPU models and configuration"
)
_GPU_KEYS = ("gpu type", "gpu model", "gpu name", "gpu", "accelerator", "cuda device")
_NO_GPU = re.compile(r"(?i)n/?a\b|none|not |no |false|true|cpu|mps|could not|<")


def is_report(text: str) -> bool:
    return bool(_SIGN.search(text))


def field_of(line: str) -> tuple[str, str] | None:
    """Split a report's line into a key and a value. "- `PyTorch` version (GPU?)" gives the key "pytorch version"."""
    found = _FIELD.fullmatch(line[:1000].rstrip())
    key = re.sub(r"\(.*?\)|[`*]", "", found["key"]).strip().lower() if found else ""
    return (key, found["value"].strip("`* ")) if found else None


def gpu_names(text: str) -> Iterator[str]:
    """Yield the GPU names in a report. diffusers adds the memory after each, and TRL lists all on one line."""
    for key, value in filter(None, map(field_of, text.split("\n"))):
        if key in _GPU_KEYS and not _NO_GPU.match(value):
            yield from (
                name.strip() for name in value.split(",") if not re.fullmatch(r"[\d. ]*([MG]i?B)?", name)
            )

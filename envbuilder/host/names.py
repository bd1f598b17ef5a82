"""Match a GPU's name, as a driver, a scheduler or a person spells it, against the table of GPUs."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from envbuilder.core.errors import BadInput
from envbuilder.core.hardware import Gpu, Machine
from envbuilder.core.value import Dotted
from envbuilder.matrix.tables import Row, Tables

MAX_NAME = 200

_NVIDIA = frozenset(["nvidia", "geforce", "tesla", "quadro", "gtx", "rtx"])
_AMD = frozenset(["amd", "radeon", "instinct", "rx"])
_BRANDS = _NVIDIA | _AMD
_OTHER_MAKERS = frozenset(["intel", "arc", "apple", "ascend", "huawei"])  # Apple has an A16, Intel an A40
_NOISE = frozenset({
    "gpu", "gpus", "graphics", "card", "generation", "gen", "edition", "workstation", "server", "ws", "with",
    "design", "pcie", "sxm", "nvlink", "oam", "shared", "mig", "dgx", "hgx", "oc", "fe", "lhr", "nvgpu",
})  # fmt: skip
_MIG = re.compile(r"(?<![0-9])(?:[0-9]c\.)?[0-9]g\.([0-9]{1,3})gb(?:[+.-]me\b)?")
_SIZE = re.compile(r"(?<![a-z0-9])([0-9]{1,3}) ?g(?:i?b)?(?![a-z0-9])")
_CAPABILITY = re.compile(
    r"(?:(?:sm|compute|cc)[ _-]?)?([0-9]{1,2})\.([0-9])|(?:sm|compute|cc)[ _-]?([0-9]{1,2})([0-9])[af]?"
)
GFX = re.compile(r"gfx[0-9]{1,2}[0-9a-f]{2}")


class GpuRow(Row, frozen=True, kw_only=True):
    capability: Dotted | None = None
    gfx: str | None = None
    family: str = ""
    machine: Machine | None = None  # where the GPU comes with only one kind of CPU
    integrated: bool = False
    models: dict[str, tuple[int, ...]] = {}  # name: the GB of each version  # noqa: RUF012
    aliases: dict[str, str] = {}  # noqa: RUF012

    def __post_init__(self) -> None:
        if (self.capability is None) == (self.gfx is None):
            raise ValueError("a GPU row needs either `capability` or `gfx`")

    @property
    def architecture(self) -> str:
        return self.gfx or str(self.capability)


class GpuModelName(NamedTuple):
    name: str
    sizes: tuple[int, ...]
    tokens: frozenset[str]
    answers_to: frozenset[str]  # the words that may name it: its own, its family's, and the 6000 of A6000
    row: GpuRow


class GpuMatch(NamedTuple):
    """The GPU models that a name may mean. `gpu` has an architecture if all of `models` share one."""

    gpu: Gpu
    models: tuple[GpuModelName, ...] = ()


def _chunks(text: str) -> list[str]:
    text = re.sub(r"max.?q|(?:sxm|hbm)[0-9]e?|\((?:r|tm)\)", " ", text.lower()).replace("mobile", "laptop")
    return re.findall(r"[a-z0-9]+", text)


def mig_profile(text: str) -> str | None:
    found = _MIG.search(text.lower())
    return found[0] if found else None


def slice_mib(profile: str) -> int | None:
    found = _MIG.search(profile)
    return int(found[1]) * 1024 if found else None


class GpuNames:
    def __init__(self, rows: Sequence[GpuRow]) -> None:
        self.rows = rows
        self.models = [self._model(name, sizes, row) for row in rows for name, sizes in row.models.items()]
        self._aliases = {key.lower(): name for row in rows for key, name in row.aliases.items()}
        self._vocabulary = _NOISE.union(_BRANDS, self._aliases, *(model.answers_to for model in self.models))
        self._matches: dict[tuple[str, bool], GpuMatch] = {}

    @staticmethod
    def _model(name: str, sizes: tuple[int, ...], row: GpuRow) -> GpuModelName:
        tokens = frozenset(re.findall(r"[a-z0-9]+", name.lower())) - _NOISE - {"nvidia", "amd"}
        numbers = [name[5:9]] if name.startswith("RTX A") else []
        return GpuModelName(name, sizes, tokens, tokens.union(numbers, row.family.lower().split()), row)

    def match(self, text: str, *, strict: bool = False) -> GpuMatch:
        """Look up a GPU name. With `strict`, an unknown word means no match, for text such as a Slurm feature."""
        if (text, strict) not in self._matches:
            self._matches[text, strict] = self._match(text.strip().lower()[:MAX_NAME], strict)
        return self._matches[text, strict]

    def require(self, text: str) -> Gpu:
        """Return the GPU that a `--gpu` value names, or raise `BadInput` if it is unknown or ambiguous."""
        gpu = self.match(text).gpu
        if gpu.architecture:
            return gpu
        remedy = (
            "Give the full name that `nvidia-smi -L` prints, or the compute capability, such as --gpu 8.6."
        )
        code = "ambiguous-gpu" if gpu.candidates else "unknown-gpu"
        raise BadInput(self.why_unknown(replace(gpu, name=text), suggest=True), remedy, code=code)

    def identify(self, gpu: Gpu) -> Gpu:
        """Fill in a listed GPU's architecture from its name. What the listing itself states is kept."""
        if gpu.name is None:
            return gpu
        named = self.match(gpu.name).gpu
        gpu = replace(gpu, truncated=named.truncated, mig_profiles=gpu.mig_profiles or named.mig_profiles)
        if gpu.architecture:
            return gpu
        return replace(gpu, capability=named.capability, gfx=named.gfx, candidates=named.candidates)

    def why_unknown(self, gpu: Gpu, *, suggest: bool = False) -> str:
        if gpu.name is None:
            return "the GPU's model is not named"
        name = repr(gpu.name[:MAX_NAME])
        if gpu.candidates:
            cut = "is cut short, and " if gpu.truncated else ""
            return f"the GPU name {name} {cut}could be {', '.join(gpu.candidates)}"
        if _CAPABILITY.fullmatch(gpu.name.strip().lower()):
            known = sorted({row.capability for row in self.rows if row.capability})
            return f"no known GPU has the compute capability {name} (known: {', '.join(map(str, known))})"
        near = self._near(gpu.name[:MAX_NAME]) if suggest else []
        return f"unknown GPU {name}" + (f"; similar names: {', '.join(near)}" if near else "")

    def machine(self, gpu: Gpu) -> Machine | None:
        """Return the CPU architecture that this GPU is always sold with, or None if it is not tied to one."""
        named = [model.row for model in self.match(gpu.name).models] if gpu.name else []
        machines = {row.machine for row in named or self.rows if row.architecture == gpu.architecture}
        return machines.pop() if len(machines) == 1 else None

    def integrated(self, gpu: Gpu) -> bool:
        return any(row.integrated and row.architecture == gpu.architecture for row in self.rows)

    def _match(self, text: str, strict: bool) -> GpuMatch:
        if found := _CAPABILITY.fullmatch(text):
            capability = Dotted(".".join(part for part in found.groups() if part))
            models = tuple(model for model in self.models if model.row.capability == capability)
            return GpuMatch(Gpu(capability=models[0].row.capability if models else None), models)
        if GFX.fullmatch(gfx := text.partition(":")[0]):  # gfx90a:sramecc+:xnack-
            return GpuMatch(Gpu(gfx=gfx), tuple(model for model in self.models if model.row.gfx == gfx))
        if text.endswith(("...", "…")):
            return self._match_cut(text.rstrip(".…"))
        profile = mig_profile(text)
        text = _MIG.sub(" ", text)
        sizes = [int(size) for size in _SIZE.findall(text)]
        tokens, unknown = self._split(_SIZE.sub(" ", text))
        bare = [int(word) for word in unknown if word.isdigit() and len(word) < 4]  # a100-80, v100_32
        # Extra words are ignored only beside a name such as A100. "RTX 8000 Next" may not be today's RTX 8000.
        stands_alone = any(word[0].isalpha() and not word.isalpha() for word in tokens)
        doubtful = _OTHER_MAKERS.intersection(unknown) or (
            len(unknown) > len(bare) and (strict or not stands_alone)
        )
        models = () if doubtful else self._having(tokens)
        if bare and not stands_alone and not any(set(bare) <= set(model.sizes) for model in models):
            models = ()
        gpu = shared_gpu(models)
        if gpu.architecture and (model := _meant(models, tokens)):
            sizes += [size for size in bare if size in model.sizes]
            gpu = replace(gpu, name=model.name, memory_mib=_memory(model, sizes, "laptop" in tokens))
        if profile:
            gpu = replace(gpu, mig_profiles=(profile,), memory_mib=slice_mib(profile))
        return GpuMatch(gpu, models)

    def _match_cut(self, start: str) -> GpuMatch:
        start = start.removeprefix("nvidia ")
        models = tuple(model for model in self.models if model.name.lower().startswith(start))
        # The table has "Tesla V100" for "Tesla V100-SXM2...": drop the word that was cut.
        models = models or self._match(re.sub(r"[^ _-]*$", "", start).rstrip(".…"), strict=False).models
        return GpuMatch(replace(shared_gpu(models), truncated=True), models)

    def _split(self, text: str) -> tuple[frozenset[str], list[str]]:
        """Split `text` into the words that the table of GPUs knows, and the remaining words."""
        tokens: set[str] = set()
        unknown = []
        for chunk in _chunks(text):
            pieces = self._unglue(chunk)
            if pieces is None:
                unknown.append(chunk)
            for piece in pieces or ():
                tokens.update(_chunks(self._aliases.get(piece, piece)))
        return frozenset(tokens - _NOISE), unknown

    def _unglue(self, chunk: str, room: int = 6) -> list[str] | None:
        """Split "gtx1080ti" into "gtx", "1080" and "ti".

        Digits are never split, so "a1000" does not contain "a100".
        """
        if chunk in self._vocabulary:
            return [chunk]
        for end in range(min(len(chunk) - 1, 12) if room else 0, 0, -1):
            whole = chunk[:end] in self._vocabulary and not chunk[end - 1 : end + 1].isdigit()
            if whole and (rest := self._unglue(chunk[end:], room - 1)):
                return [chunk[:end], *rest]
        return None

    def _having(self, tokens: frozenset[str]) -> tuple[GpuModelName, ...]:
        models = [model for model in self.models if not tokens & (_NVIDIA if model.row.gfx else _AMD)]
        tokens -= {"nvidia", "amd"}
        whole = [model for model in models if model.tokens == tokens]
        # People write "Tesla A100" and "GTX 3090", and a laptop GPU has the capability of the desktop GPU of that name.
        for sought in (tokens, tokens - _BRANDS, tokens - _BRANDS - {"laptop"}):
            found = [model for model in models if sought and sought <= model.answers_to]
            if found:
                return tuple(whole or found)
        return ()

    def _near(self, text: str) -> list[str]:
        from difflib import get_close_matches

        def key(name: str) -> str:
            return "".join(
                chunk for chunk in _chunks(name) if chunk not in _NOISE | {"nvidia", "geforce", "tesla"}
            )

        names = {key(model.name): model.name for model in self.models}
        return [names[near] for near in get_close_matches(key(text), names, n=4, cutoff=0.55)]


def shared_gpu(models: Iterable[GpuModelName]) -> Gpu:
    """Return a GPU with the architecture that all the models share, or else with one candidate for each architecture."""
    first: dict[str, GpuModelName] = {}
    for model in models:
        first.setdefault(model.row.architecture, model)
    if len(first) == 1:
        (model,) = first.values()
        return Gpu(capability=model.row.capability, gfx=model.row.gfx)
    return Gpu(candidates=tuple(f"{model.name} ({architecture})" for architecture, model in first.items()))


def _meant(models: Sequence[GpuModelName], tokens: frozenset[str]) -> GpuModelName | None:
    """Pick the model that a short name means, or None if that is unclear.

    "3090" is the RTX 3090 and not the Ti. "4050" is the laptop GPU, since there is no other.
    """
    for implied in (_BRANDS, _BRANDS | {"laptop"}):
        exact = [
            model
            for model in models
            if model.tokens - implied - {*model.row.family.lower().split()} <= tokens
            and tokens - implied <= model.answers_to
        ]
        if exact:
            return exact[0] if len(exact) == 1 else None
    return models[0] if len(models) == 1 and not {"ti", "super"} & models[0].tokens else None


def _memory(model: GpuModelName, stated: list[int], laptop: bool) -> int | None:
    # Trust an unlisted size, as for a modified card, except in a Grace name, where it may be the CPU's memory.
    stated = [size for size in stated if size in model.sizes or not model.row.machine]
    listed = model.sizes if "laptop" in model.tokens or not laptop else ()
    sizes = set(stated or listed)
    return sizes.pop() * 1024 or None if len(sizes) == 1 else None


@lru_cache(maxsize=4)
def gpu_names(matrix: Tables) -> GpuNames:
    return GpuNames(matrix.table("gpus", GpuRow))

"""Read `sinfo` and `scontrol show node`."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import pairwise

from msgspec.structs import replace

from envbuilder.core.errors import BadInput
from envbuilder.core.fleet import Node
from envbuilder.core.hardware import Gpu, Host
from envbuilder.fleet.inventory.nodes import NOTHING, Counted, bad_row, node_names, with_gpus
from envbuilder.host.columns import MAX_TITLE_LINES
from envbuilder.host.fields import parse_machine
from envbuilder.host.names import GpuModelName, GpuNames, shared_gpu

SAVE = 'Save `sinfo -N -o "%N %G %f"` or `scontrol show node`.'
_TITLES = {
    "node": ("NODELIST", "HOSTNAMES", "NODE_ADDR"),
    "gres": ("GRES",),
    "features": ("AVAIL_FEATURES", "FEATURES", "ACTIVE_FEATURES"),
    "partitions": ("PARTITION",),
    "state": ("STATE", "STATECOMPACT", "STATELONG"),
}


def slurm_node(
    names: GpuNames, gres: str, features: str, partitions: str, state: str, arch: str = ""
) -> Node:
    """Build a node, with no name yet, from Slurm's fields."""
    offered = _items(features)
    try:
        host = Host(machine=parse_machine(arch) if arch.lower() not in NOTHING else None)
        typed = gres_gpus(gres, names)
    except BadInput as error:
        return replace(bad_row(error), scheduler="slurm")
    hints = {feature: models for feature in offered if (models := hinted(feature, names))} if typed else {}
    counted = [(_narrow(gpu, hints, len(typed) == 1, names), count) for gpu, count in typed]
    return replace(
        with_gpus(host, counted),
        inferred_from=tuple(hints) if counted != typed else (),
        scheduler="slurm",
        gres_types=tuple(gpu.name for gpu, _ in typed if gpu.name),
        features=offered,
        partitions=_items(partitions.replace("*", "")),
        state=state.lower() or None,
    )


def _items(text: str) -> tuple[str, ...]:
    return tuple(item for item in text.split(",") if item.lower() not in NOTHING)


def gres_gpus(gres: str, names: GpuNames) -> Counted:
    """Parse Slurm's gres: "gpu:a100:4(S:0-1),lscratch:3500" is four A100s, and "gpu:8" is eight unnamed GPUs."""
    counted: Counted = []
    for entry in re.sub(r"\([^()]*\)?", "", gres).split(","):
        kind, *rest = entry.strip().replace(":no_consume", "").split(":")
        if kind.lower() != "gpu":
            continue
        if not rest or not re.fullmatch("[0-9]{1,3}", rest[-1]):
            # A narrow column cuts gpu:a100:4 to gpu:a10, which is another card.
            raise BadInput(f"the gres {entry[:80]!r} has no count, so it may be cut short", SAVE)
        name = rest[0] if len(rest) > 1 and rest[0] else None
        if int(rest[-1]):
            counted.append((names.identify(Gpu(name=name)), int(rest[-1])))
    return counted


def hinted(feature: str, names: GpuNames) -> tuple[GpuModelName, ...]:
    """Return the GPU models that a Slurm feature such as v100, volta or GPU_SKU:A100_PCIE could mean."""
    key, _, value = feature.lower().replace("=", ":").rpartition(":")
    if key and "gpu" not in key:
        return ()
    models = names.match(value, strict=True).models
    # A bare 8.6 or 1650 may be an OS or a CPU, and "spark" a program.
    specific = re.search("[0-9]", value) and (key or re.search("[a-z]", value))
    family = models and value.removeprefix("gpu_") in models[0].row.family.lower().split()
    return models if specific or family else ()


def _narrow(gpu: Gpu, hints: dict[str, tuple[GpuModelName, ...]], only: bool, names: GpuNames) -> Gpu:
    """Identify a GPU from the node's Slurm features if its gres type is ambiguous and the features agree on a model.

    `hints` maps each feature to the models that it could mean. `only` is true if the node has a single GPU type.
    """
    possible = names.match(gpu.name).models if gpu.name else ()
    if gpu.architecture or not hints or not (possible or only or gpu.mig_profiles):
        return gpu
    for models in hints.values():
        possible = tuple(model for model in possible or models if model in models)
        if not possible:
            return gpu
    agreed = shared_gpu(possible)
    name = gpu.name or min(hints, key=lambda feature: len(hints[feature]))
    return replace(gpu, name=name, capability=agreed.capability, gfx=agreed.gfx, candidates=agreed.candidates)


def read_scontrol(lines: Sequence[str], source: str, names: GpuNames) -> Iterator[Node]:
    """Yield the nodes of `scontrol show node`. A record starts at `NodeName=`, and with `-o` is one line."""
    node = cache(lambda *fields: slurm_node(names, *fields))
    starts = [index for index, line in enumerate(lines) if line.lstrip()[:9].lower() == "nodename="]
    read = re.compile(r"(?<!\S)(NodeName|Gres|AvailableFeatures|Features?|Partitions|State|Arch)=(\S*)", re.I)
    for start, end in pairwise([*starts, len(lines)]):
        # Use the first value of each key, since the free text of a later Reason= may look like more keys.
        fields = {key.lower(): value for key, value in reversed(read.findall(" ".join(lines[start:end])))}
        if not fields["nodename"]:
            raise BadInput(f"{source}:{start + 1}: the record names no node", SAVE)
        features = fields.get("availablefeatures") or fields.get("features") or fields.get("feature", "")
        rest = (fields.get(key, "") for key in ("partitions", "state", "arch"))
        kind = replace(node(fields.get("gres", ""), features, *rest), gpus_listed="gres" in fields)
        for name in node_names(fields["nodename"], source, start + 1):
            yield replace(kind, name=name, file=source, line=start + 1)


def sinfo_layout(lines: Sequence[str]) -> tuple[int, str | None, list[str]] | None:
    """Recognise sinfo's output, and return the index of its first row, its separator and its column titles."""
    for index, line in enumerate(lines[:MAX_TITLE_LINES]):
        separator = next((mark for mark in "|;" if mark in line), None)
        cells = [cell.strip() for cell in line.upper().split(separator)]
        if set(cells) & set(_TITLES["node"]) and set(cells) & {
            "GRES",
            "PARTITION",
            "AVAIL_FEATURES",
            "STATE",
        }:
            return None if "DRIVER" in line.upper() else (index + 1, separator, cells)
    for index, line in enumerate(lines[:MAX_TITLE_LINES]):
        if line.strip():  # `sinfo -h` has no header, so assume the column order that `SAVE` asks for
            separator = next((mark for mark in "|;" if mark in line), None)
            cells = line.lower().split(separator)
            if len(cells) in (2, 3) and re.match(r"\(null\)$|(\w+:\w+,)*gpu:\S|\w+:[0-9]+[kmgt]?$", cells[1]):
                return index, separator, ["NODELIST", "GRES", "FEATURES"][: len(cells)]
            break
    return None


def read_sinfo(
    lines: Sequence[str], layout: tuple[int, str | None, list[str]], source: str, names: GpuNames
) -> Iterator[Node]:
    start, separator, titles = layout
    columns = {
        field: titles.index(title)
        for field, known in _TITLES.items()
        for title in reversed(known)
        if title in titles
    }
    if "gres" not in columns:
        raise BadInput(f"{source} is sinfo's output without the GRES column, so it shows no GPUs", SAVE)
    at = columns["node"]
    read = [columns.get(field, -1) for field in ("gres", "features", "partitions", "state")]
    node = cache(lambda *fields: slurm_node(names, *(field.strip() for field in fields)))
    # Only the REASON column contains spaces. If it is the last column, limiting the splits keeps it in one cell.
    splits = len(titles) - 1 if titles[-1] == "REASON" else -1
    for number, line in enumerate(lines[start:], start + 1):
        cells = line.split(separator, splits)
        if not line.strip(" \t|;") or line.startswith("#"):
            continue
        if len(cells) != len(titles):
            if "NODES" in titles and cells[titles.index("NODES") :][:1] == ["0"]:
                continue  # an empty partition
            problem = f"the row has {len(cells)} columns where {len(titles)} are expected"
            if at:
                raise BadInput(f"{source}:{number}: {problem}", SAVE)
            kind = bad_row(BadInput(problem, SAVE))
        elif cells[at].strip().upper() in (titles[at], ""):
            continue  # a repeated header, or an empty partition
        else:
            cells.append("")
            kind = node(*[cells[index] for index in read])
        for name in node_names(cells[at].strip(), source, number):
            yield replace(kind, name=name, file=source, line=number)

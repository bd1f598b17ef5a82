"""Tell Slurm and Kubernetes to run a job on one image's nodes and on no other GPU node."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

from envbuilder.core.fleet import Node
from envbuilder.fleet.planfile import SlurmPlacement

PLAIN_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]*")
"""Matches a node's name with no character that is special on a command line or in a host list."""

_FEATURE = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.:=-]*")
_NUMBERED = re.compile(r"([A-Za-z0-9_.-]*[A-Za-z_.-])([0-9]{1,9})")
_LABEL_VALUE = re.compile(r"[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?")
_MODELS = ("nvidia.com/gpu.product", "amd.com/gpu.product-name", "cloud.google.com/gke-accelerator")
_DRIVERS = ("nvidia.com/cuda.driver-version.major", "nvidia.com/cuda.driver.major")

Pairs = tuple[tuple[str, str], ...]


def fold(names: Iterable[str]) -> str:
    """Fold names into a range such as "gpu[01-03,07],login1". ClusterShell would take seconds for 100,000 names."""
    numbers: dict[tuple[str, int], list[str]] = {}
    parts = []
    for name in names:
        if found := _NUMBERED.fullmatch(name):
            numbers.setdefault((found[1], len(found[2])), []).append(found[2])
        else:
            parts.append(name)
    for (stem, _), digits in numbers.items():
        runs: list[list[str]] = []
        last = -2
        for text in sorted(digits):
            number = int(text)
            if number == last + 1:
                runs[-1][1:] = [text]
            else:
                runs.append([text])
            last = number
        parts.append(stem + (f"[{','.join(map('-'.join, runs))}]" if len(digits) > 1 else digits[0]))
    return ",".join(sorted(parts))


def slurm_placements(
    groups: Mapping[str, Sequence[Node]],
    others: Sequence[Node],
    names_a_gpu: Callable[[str], bool],
    *,
    by_exclusion: bool = False,
) -> list[SlurmPlacement]:
    """Work out how to select each image's nodes in Slurm. `others` are the GPU nodes that have no image.

    A node that is added later must not match by accident, so a feature is used only if it names a GPU model or the
    image. `by_exclusion` is for a Slurm that runs a job on every node of --nodelist: --exclude is used instead.
    """
    every = [*groups.values(), others]
    features = [Counter(node.features for node in nodes) for nodes in every]
    # Features can select nodes only if every node's features are known.
    told = all(node.scheduler == "slurm" or node.features for node in chain(*every))
    placements = []
    for index, (image, nodes) in enumerate(groups.items()):
        foreign = set(
            chain(*(feature for at, counts in enumerate(features) if at != index for feature in counts))
        )
        foreign |= {
            feature
            for feature in set(chain(*features[index]))
            if feature != image and not names_a_gpu(feature)
        }
        constraint = _constraint(features[index], foreign) if told else None
        nodelist = fold(node.name for node in nodes if PLAIN_NAME.fullmatch(node.name))
        option: str | None = (
            f"--constraint={constraint}" if constraint else f"--nodelist={nodelist or 'none'}"
        )
        if by_exclusion and not constraint and len(nodes) > 1:  # for a Slurm that takes every listed node
            rest = chain(*(group for at, group in enumerate(every) if at != index))
            excluded = fold(node.name for node in rest if PLAIN_NAME.fullmatch(node.name))
            option = f"--exclude={excluded}" if excluded else None
        placements.append(SlurmPlacement(nodelist=nodelist, constraint=constraint, option=option))
    return placements


def _constraint(left: Counter[tuple[str, ...]], foreign: set[str]) -> str | None:
    chosen = []
    while left:
        reach: Counter[str] = Counter()
        for features, count in left.items():
            reach.update(
                {
                    feature: count
                    for feature in features
                    if feature not in foreign and _FEATURE.fullmatch(feature)
                }
            )
        if not reach:
            return None
        chosen.append(min(reach, key=lambda feature: (-reach[feature], feature)))
        left = Counter({features: count for features, count in left.items() if chosen[-1] not in features})
    return "|".join(sorted(chosen))


def kubernetes_placements(groups: Sequence[Sequence[Node]], others: Sequence[Node]) -> list[dict[str, Any]]:
    """Return the part of a pod's spec that selects each group: by GPU model and driver if possible, else by name."""
    labels = [{node.labels for node in nodes} for nodes in (*groups, others)]
    placements: list[dict[str, Any]] = []
    for index, nodes in enumerate(groups):
        marks = sorted({_marks(pairs) for pairs in labels[index]})
        foreign = [set(pairs) for at, found in enumerate(labels) if at != index for pairs in found]
        if not all(marks) or any(other.issuperset(mark) for mark in marks for other in foreign):
            placements.append({"affinity": affinity(_by_name(nodes))})
        elif len(marks) == 1:
            placements.append({"nodeSelector": dict(marks[0])})
        else:
            terms = [{"matchExpressions": [_among(key, [value]) for key, value in mark]} for mark in marks]
            placements.append({"affinity": affinity(terms)})
    return placements


def affinity(terms: Sequence[object]) -> dict[str, Any]:
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}


def name_term(name: str) -> dict[str, Any]:
    return {"matchFields": [_among("metadata.name", [name])]}


def _marks(labels: Pairs) -> Pairs:
    found = dict(labels)
    model, driver = (next((key for key in keys if key in found), None) for keys in (_MODELS, _DRIVERS))
    keys = (model, driver, "kubernetes.io/arch") if model else ()
    return tuple((key, found[key]) for key in keys if key and key in found)


def _by_name(nodes: Sequence[Node]) -> list[dict[str, Any]]:
    """Return affinity terms that select nodes by name. The hostname label is preferred, as one term can list many."""
    hostnames, terms = [], []
    for node in nodes:
        hostname = node.hostname or ("" if node.scheduler == "kubernetes" else node.name)
        if _LABEL_VALUE.fullmatch(hostname):
            hostnames.append(hostname)
        else:
            terms.append(name_term(node.name))
    return (
        [{"matchExpressions": [_among("kubernetes.io/hostname", hostnames)]}] if hostnames else []
    ) + terms


def _among(key: str, values: list[str]) -> dict[str, object]:
    return {"key": key, "operator": "In", "values": values}

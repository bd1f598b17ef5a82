"""Read and write inventories in YAML and JSON: hand-written ones, and the file that `fleet probe` saves."""

from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

from msgspec.structs import asdict, replace

from envbuilder.core.errors import BadInput, EnvbuilderError, Unavailable
from envbuilder.core.files import from_plain, require_version, to_plain
from envbuilder.core.fleet import Node, Scheduler
from envbuilder.core.hardware import Host
from envbuilder.core.value import Value
from envbuilder.fleet.inventory.nodes import Counted, bad_row, gpus_in, node_names, parse_count, with_gpus
from envbuilder.fleet.inventory.sheets import node_from_cells
from envbuilder.fleet.inventory.titles import columns_of
from envbuilder.host.columns import column_key
from envbuilder.host.document import gpu_from_plain, host_as_json, host_from_plain, scalar, texts
from envbuilder.host.names import GpuNames

INVENTORY_VERSION = 1

_SHAPE = "Write `nodes:` and under it one `- {name: n1, gpu: a100, driver: 535.104.05}` for each node."


class _Scheduling(Value, frozen=True, kw_only=True):
    scheduler: Scheduler | None = None
    features: tuple[str, ...] = ()
    labels: dict[str, str] = {}  # noqa: RUF012 (msgspec copies it)
    hostname: str | None = None


def inventory_as_json(
    answers: Mapping[str, Host | EnvbuilderError], listed: Mapping[str, Node] | None = None
) -> dict[str, object]:
    """Build the inventory file from each node's answer to the probe, which is a `Host` or an error.

    `listed` is the scheduler's description of the nodes. Its features and labels are stored too, since a plan uses
    them to send jobs to the right nodes.
    """
    nodes: list[dict[str, object]] = []
    for name, answer in sorted(answers.items()):
        if isinstance(answer, Host):
            host = {key: value for key, value in host_as_json(answer).items() if key != "host_version"}
            nodes.append({"name": name, "error": None, **host})
        else:
            error = {"code": answer.code, "message": answer.message, "remedy": answer.remedy}
            nodes.append({"name": name, "error": error})
        if node := (listed or {}).get(name):
            nodes[-1]["scheduling"] = to_plain(
                _Scheduling(
                    scheduler=node.scheduler,
                    features=node.features,
                    labels=dict(node.labels),
                    hostname=node.hostname,
                )
            )
    return {"inventory_version": INVENTORY_VERSION, "nodes": nodes}


def unanswered(error: EnvbuilderError) -> Node:
    """Return the node for a failed probe. "No driver" is not a failure: it means a node with no GPU."""
    if error.code == "no-driver":
        return Node(name="")
    return Node(name="", gpus_listed=False, error=error.as_finding())


def read_nodes(document: object, source: str, names: GpuNames) -> Iterator[Node]:
    """Yield the nodes of a YAML or JSON inventory: a list, or a mapping by name, optionally under the key `nodes`."""
    entries = document
    if isinstance(document, dict):
        for key in {"inventory_version", "inventory-version"} & document.keys():
            require_version(document, key, INVENTORY_VERSION, source, "Run `envbuilder fleet probe` again.")
        entries = document.get("nodes", document)
    if isinstance(entries, dict) and all(isinstance(entry, dict) for entry in entries.values()):
        entries = [{**entry, "node": name} for name, entry in entries.items()]
    if not isinstance(entries, list):
        raise BadInput(f"{source} is not an inventory", _SHAPE)
    titles_for = cache(_titles)
    typed = cache(lambda cells: node_from_cells(dict(cells), names))
    for number, entry in enumerate(entries, 1):
        titles = titles_for(tuple(entry)) if isinstance(entry, dict) else {}
        name = entry[titles["node"]] if "node" in titles else None
        if not isinstance(name, str | int) or name == "":
            keys = f": its keys are {', '.join(map(str, entry))[:200]}" if isinstance(entry, dict) else ""
            raise BadInput(f"{source}: node {number} has no name{keys}", _SHAPE)
        try:
            if entry.get("error"):
                kind = unanswered(_error(entry["error"]))
            elif isinstance(entry.get(titles.get("gpu")), list | dict):
                kind = _listed(entry, titles, names)
            else:
                cells = (
                    (field, ",".join(texts(entry, key))) for field, key in titles.items() if field != "node"
                )
                kind = typed(tuple(cells))
            if "scheduling" in entry:
                known = from_plain(entry["scheduling"], _Scheduling, "`scheduling`")
                kind = replace(kind, **{**asdict(known), "labels": tuple(sorted(known.labels.items()))})
        except BadInput as error:
            kind = bad_row(error)
        for member in node_names(str(name), source, None):
            yield replace(kind, name=member, file=source)


def _titles(keys: tuple[object, ...]) -> dict[str, Any]:
    """Map each field of a node to the entry's key for it. The keys are matched like a spreadsheet's column titles."""
    spelled = {column_key(str(key)): key for key in keys}
    return {field: spelled[title] for field, title in columns_of(list(spelled)).items()}


def _error(plain: object) -> Unavailable:
    keys = plain if isinstance(plain, dict) else {"message": plain}
    return Unavailable(
        scalar(keys, "message"), scalar(keys, "remedy"), code=scalar(keys, "code") or "no-answer"
    )


def _listed(entry: dict[str, Any], titles: dict[str, Any], names: GpuNames) -> Node:
    """Read a node whose GPUs are given as a list, as in a host file."""
    gpus = entry[titles["gpu"]]
    counted: Counted = []
    for gpu in gpus if isinstance(gpus, list) else [gpus]:
        if isinstance(gpu, dict):
            named = {"name": gpu.get("model") or gpu.get("type"), **gpu}
            counted.append((gpu_from_plain(named, names), parse_count(scalar({"count": 1, **gpu}, "count"))))
        else:
            counted += gpus_in(scalar({"gpu": gpu}, "gpu"), 1, names)
    cells = {
        field: ",".join(texts(entry, key)) for field, key in titles.items() if field not in ("node", "gpu")
    }
    rest = node_from_cells(cells, names)
    extra = host_from_plain({"cuda": entry.get("cuda")}, names)
    node = with_gpus(
        replace(rest.host, cuda=extra.cuda, wsl=rest.host.wsl or entry.get("wsl") is True), counted
    )
    return replace(rest, host=node.host, counts=node.counts, gpus_listed=True)

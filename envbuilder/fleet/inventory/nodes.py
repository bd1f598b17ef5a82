"""Helpers for every inventory reader: expand ranges of node names, parse GPUs from text, and build nodes from hosts."""

import re
from collections.abc import Iterable
from math import prod

from msgspec.structs import replace

from envbuilder.core.errors import BadInput
from envbuilder.core.fleet import Node
from envbuilder.core.hardware import Gpu, Host
from envbuilder.host.fields import printable
from envbuilder.host.names import GpuNames

MAX_NODES = 500_000
NOTHING = frozenset(
    {"", "-", "--", "\u2013", "\u2014", "/", "n/a", "#n/a", "na", "none", "null", "(null)", "无", "無"}
)

Counted = list[tuple[Gpu, int | None]]

_RANGES = re.compile(r"[\w.-]*(\[[0-9]{1,9}([,-][0-9]{1,9})*\][\w.-]*){1,4}", re.ASCII)
_SEPARATOR = r"[,;\uff0c\u3001\n](?![^\[]*\])"
_SPAN = re.compile(
    r"(?P<stem>[\w.-]*?[^\W\d][._-]?)(?P<first>[0-9]{1,9})"
    r"(?P<sign>-| +- +| *(~|\uff5e|\u2013|\u2014|\.\.\.?|\u81f3|\u5230) *| +to +)(?P<again>(?P=stem))?(?P<last>[0-9]{1,9})"
)
_TIMES = re.compile(
    r"([0-9]{1,3}) ?[x\u00d7*张块卡] ?(?P<name>.+)|(?P<first>.*[0-9].*?) ?\(?[x\u00d7*] ?([0-9]{1,2})\)?",
    re.I,
)


def node_names(text: str, source: str, line: int | None) -> list[str]:
    """Expand a host range into names: "gpu[01-03],login1" is four names, and so is "gpu01-gpu04"."""
    text = ",".join(
        _bracketed(part, f"{source}:{line}" if line else source) for part in re.split(_SEPARATOR, text)
    )
    if "[" not in text and "," not in text:
        return [printable(text)]
    names = []
    for part in re.findall(r"(?:[^,\[]|\[[^\[\]]*\]?)+", text.replace(" ", "")):
        names += _expand(part, f"{source}:{line}" if line else source) if "[" in part else [printable(part)]
        if len(names) > MAX_NODES:
            raise too_many(source)
    return names or [text]


def _bracketed(text: str, where: str) -> str:
    """Rewrite "gpu01-gpu04" as "gpu[01-04]". "gpu01-04" may be a real name, so it is left alone."""
    found = _SPAN.fullmatch(text.strip()) if len(text) < 200 else None
    if not found or (found["sign"] == "-" and not found["again"]):
        return text
    if int(found["first"]) >= int(found["last"]):
        if found["sign"] == "-":
            return text
        raise BadInput(f"{where}: {text!r} is not a range of nodes", "Write it like gpu[01-04,07].")
    return f"{found['stem']}[{found['first']}-{found['last']}]"


def _expand(pattern: str, where: str) -> list[str]:
    from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet, NodeSetException

    bad = BadInput(f"{where}: {pattern[:80]!r} is not a range of nodes", "Write it like gpu[01-04,07].")
    if not _RANGES.fullmatch(pattern):
        raise bad
    spans = [[span.split("-") for span in group.split(",")] for group in re.findall(r"\[(.*?)\]", pattern)]
    if prod(sum(abs(int(ends[-1]) - int(ends[0])) + 1 for ends in group) for group in spans) > MAX_NODES:
        raise too_many(where)
    try:
        return list(NodeSet(pattern, resolver=RESOLVER_NOGROUP))
    except (NodeSetException, ValueError):
        raise bad from None


def too_many(source: str) -> BadInput:
    return BadInput(f"{source}: over the limit of {MAX_NODES:,} nodes", "Check the ranges, or plan in parts.")


def gpus_in(text: str, count: int | None, names: GpuNames) -> Counted:
    """Parse what a person wrote for a node's GPUs: "A100", "4x A100", "2 x V100 + T4", "4" or "none"."""
    if text.lower() in NOTHING or text.lower() in ("no", "cpu", "cpu only", "cpu-only", "no gpu"):
        return [(Gpu(), count)] if count else []
    if re.fullmatch("[0-9]{1,2}", text):
        return [(Gpu(), int(text))]
    parts = [text]
    if not names.match(text, strict=True).models:
        parts = [
            part.strip() for part in re.split(r"[+,;/&\n\u3001]| and ", text[:1000]) if part.strip()
        ] or parts
    counted = []
    for part in parts:
        number = count if len(parts) == 1 else None
        if times := _TIMES.fullmatch(part):
            part, number = times["name"] or times["first"], int(times[1] or times[4])
        counted.append((names.identify(Gpu(name=printable(part))), number))
    return counted


def parse_count(text: str) -> int | None:
    if text.lower() in NOTHING:
        return None
    if found := re.fullmatch(r"x? ?([0-9]{1,6})([.,]0{1,2})? ?[x张块卡个]?", text.lower()):
        return int(found[1])
    raise BadInput(f"{text[:40]!r} is not a number of GPUs", "Give a whole number.")


def with_gpus(host: Host, counted: Iterable[tuple[Gpu, int | None]]) -> Node:
    """Return a node with no name yet, which lists each kind of GPU once with its total count."""
    counts: dict[Gpu, int | None] = {}
    for gpu, count in counted:
        if count != 0:
            before = counts.get(gpu, 0)
            counts[gpu] = None if count is None or before is None else before + count
    return Node(name="", host=replace(host, gpus=tuple(counts)), counts=tuple(counts.values()))


def bad_row(error: BadInput) -> Node:
    return Node(name="", gpus_listed=False, problem=replace(error.as_finding(), code="bad-row"))

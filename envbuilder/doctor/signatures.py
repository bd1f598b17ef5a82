"""Known error messages, and how to choose among the possible causes of each."""

import re
from collections.abc import Iterable, Sequence
from typing import Annotated

from msgspec import Meta

from envbuilder.core.finding import Finding
from envbuilder.core.hardware import Gpu
from envbuilder.core.value import Dotted, Value
from envbuilder.doctor.scan import Match, squash
from envbuilder.matrix.store import Matrix
from envbuilder.matrix.tables import Row
from envbuilder.rules import code

Phrase = Annotated[str, Meta(pattern=r"([A-Za-z0-9].*){5}", max_length=200)]

_ON_CODE = {"gpu-too-new:torch", "gpu-too-old:torch", "torch-covers-gpu", "ptx-only", "jetson"}


class Cause(Value, frozen=True, kw_only=True):
    id: str
    text: str
    remedy: str
    seen: tuple[str, ...] = ()
    clues: tuple[Phrase, ...] = ()
    only_with: Phrase | None = None
    fallback: bool = False
    harmless: bool = False


class Signature(Row, frozen=True, kw_only=True):
    phrases: Annotated[tuple[Phrase, ...], Meta(min_length=1)]
    meaning: str
    causes: Annotated[tuple[Cause, ...], Meta(min_length=1)]


class Message(Value, frozen=True, kw_only=True):
    """A known error message that was found in a log, with the causes that have not been ruled out."""

    signature: Signature
    match: Match
    causes: tuple[Cause, ...]
    confirmed: bool

    @property
    def harmless(self) -> bool:
        return self.confirmed and all(cause.harmless for cause in self.causes)

    def rests_on(self, finding: Finding) -> bool:
        cited = {name for cause in self.causes for name in cause.seen}
        return self.confirmed and not self.harmless and bool(cited & evidence_of(finding))

    def finding(self, file: str | None = None) -> Finding:
        if self.confirmed or len(self.causes) == 1:
            label = "Cause" if self.confirmed else "Usual cause"
            why = f"{label}: {'; and '.join(cause.text for cause in self.causes)}."
            remedy = " ".join(dict.fromkeys(cause.remedy for cause in self.causes))
        else:
            why = "It has several possible causes, and the log does not show which."
            remedy = "\n    ".join(f"- If {cause.text}: {cause.remedy}" for cause in self.causes)
        return Finding(
            code=self.signature.id,
            severity="note" if self.harmless else "error",
            message=f"{self.signature.meaning}. {why}",
            remedy=remedy,
            found=self.match.quote,
            source=self.signature.source,
            file=file,
            line=self.match.line if file else None,
        )


def signatures(matrix: Matrix) -> tuple[Signature, ...]:
    return matrix.table("signatures", Signature)


def phrases(matrix: Matrix) -> list[str]:
    return [phrase for row in signatures(matrix) for phrase in row.phrases]


def evidence_of(finding: Finding) -> set[str]:
    """Return the names by which a signature's cause can cite this finding as evidence."""
    return {finding.code, *(f"{finding.code}:{package}" for package in finding.packages)}


def explain(matches: Iterable[Match], evidence: Iterable[str], matrix: Matrix) -> list[Message]:
    """Choose the causes of each known message in a log. Return one for each signature, in the log's order."""
    rows = {phrase: row for row in signatures(matrix) for phrase in row.phrases}
    grouped: dict[str, list[Match]] = {}
    for match in sorted(matches, key=lambda match: match.line):
        grouped.setdefault(rows[match.phrase].id, []).append(match)
    known = {*evidence, *(f"log:{name}" for name in grouped)}
    # The log may come from another node, so its statement about the GPU overrides the facts of this machine.
    stated = next(filter(None, (_stated_code(found[0].around, matrix) for found in grouped.values())), None)
    if stated:
        known = (known - _ON_CODE) | {stated}
    return [_choose(rows[found[0].phrase], found, known) for found in grouped.values()]


def _choose(signature: Signature, matches: Sequence[Match], evidence: set[str]) -> Message:
    around = squash(" ".join(match.around for match in matches))
    said = squash(" ".join(match.phrase for match in matches))
    possible = [cause for cause in signature.causes if squash(cause.only_with or "") in said]
    shown = [
        cause
        for cause in possible
        if evidence.intersection(cause.seen) or any(squash(clue) in around for clue in cause.clues)
    ]
    chosen = [cause for cause in shown if not cause.fallback] or shown[:1]
    return Message(
        signature=signature, match=matches[0], causes=tuple(chosen or possible), confirmed=bool(chosen)
    )


def _stated_code(text: str, matrix: Matrix) -> str | None:
    """Check torch's "not compatible" warning against the architectures that it lists, and return the evidence name.

    "with CUDA capability sm_89 is not compatible ... supports CUDA capabilities sm_80 sm_86"
    "is of cuda capability 12.1. Minimum and Maximum ... is (8.0) - (12.0)"
    """
    card = re.search(r"(?i)(?:with|of)\s+cuda\s+capability\s+(?:sm_)?([0-9]{1,2})\.?([0-9])\b", text)
    if not card:
        return None
    capability = Dotted(f"{card[1]}.{card[2]}")
    if (row := matrix.architectures.get(capability)) and row.jetson:
        return "jetson"
    if listed := re.search(r"supports\s+CUDA\s+capabilities((?:\s+(?:sm|compute)_[0-9]{2,3}[af]?)+)", text):
        archs = listed[1].split()
    elif ends := re.search(r"\(([0-9]{1,2})\.([0-9])\)\s+-\s+\(([0-9]{1,2})\.([0-9])\)", text):
        archs = [f"sm_{ends[1]}{ends[2]}", f"sm_{ends[3]}{ends[4]}"]
    else:
        return None
    if code.has_native_code(archs, Gpu(capability=capability)):
        return "torch-covers-gpu"
    return "gpu-too-old:torch" if capability < min(map(code.capability_of, archs)) else "gpu-too-new:torch"

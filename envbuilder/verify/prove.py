"""Prove a set of packages from their own files."""

import gc
import sys
from collections import defaultdict
from collections.abc import Sequence
from datetime import date

from msgspec.structs import replace

from envbuilder.core.files import from_plain, to_plain
from envbuilder.core.finding import Finding
from envbuilder.core.hardware import Target
from envbuilder.core.value import Dotted, Progress, Value, silent
from envbuilder.matrix.store import Matrix
from envbuilder.rules.hardware import glibc_of
from envbuilder.wheels.cache import digest, recall, remember
from envbuilder.wheels.distribution import Distribution
from envbuilder.wheels.index import Index

PROOF_VERSION = 27  # of what is cached
_RECURSION = 4000  # a chain of imports is a hundred modules long


class Proof(Value, frozen=True, kw_only=True):
    findings: tuple[Finding, ...] = ()
    not_judged: dict[str, str] = {}  # noqa: RUF012 (msgspec copies it); why, by package
    in_part: dict[str, str] = {}  # noqa: RUF012 (what was left out of the others)

    def beside(self, ruled: Sequence[Finding]) -> "Proof":
        """Without the warnings about two packages that the matrix has spoken of."""
        pairs = {frozenset(finding.packages) for finding in ruled if finding.severity != "note"}
        return replace(
            self,
            findings=tuple(
                finding
                for finding in self.findings
                if finding.severity == "error" or frozenset(finding.packages) not in pairs
            ),
        )

    def omissions(self) -> list[Finding]:
        """One note for each cause."""
        causes = defaultdict(list)
        for name, why in self.not_judged.items():
            causes[f"not read: {why}"].append(name)
        for name, why in self.in_part.items():
            causes[f"read in part: {why}"].append(name)
        return [
            Finding(
                code="not-judged",
                severity="note",
                message=f"{', '.join(names)}: {why}",
                remedy="`envbuilder smoke` tries what is installed.",
                packages=tuple(names),
            )
            for why, names in causes.items()
        ]


class Question(Value, frozen=True, kw_only=True):
    python: Dotted
    target: Target
    asked: tuple[str, ...]  # by the user, so that their lesser features count too
    used: tuple[str, ...] = ()  # these must import as well
    extras: dict[str, tuple[str, ...]] = {}  # noqa: RUF012 (that were asked for, by package)
    fixed: tuple[str, ...] = ()  # pinned by the user
    complete: bool = True  # whether the set is all that is installed
    cuda: Dotted | None = None  # of the torch that is meant, where the set holds another build of it


class Prover:
    """It keeps what it has parsed, for the next set."""

    def __init__(
        self,
        index: Index,
        matrix: Matrix,
        progress: Progress = silent,
        parsed: dict[str, object] | None = None,
    ) -> None:
        self.index, self.matrix, self.progress = index, matrix, progress
        self.parsed = {} if parsed is None else parsed

    def prove(self, distributions: Sequence[Distribution], question: Question) -> Proof:
        target = replace(question.target, glibc=glibc_of(question.target, self.matrix))
        question = replace(question, target=target)
        keys = sorted(found.key or "" for found in distributions)
        # The nearest releases that fit change with the index, and the entries with the matrix.
        parts = (PROOF_VERSION, keys, to_plain(question), date.today(), self.matrix.overlays)
        key = f"proofs/{digest(*parts)}" if all(keys) else None
        if (kept := recall(key, "proof", dict[str, object])) is not None:
            return from_plain(kept, Proof, "the cache")
        from envbuilder.verify.inquiry import Inquiry  # slow to load

        inquiry = Inquiry(self, distributions, question)
        sys.setrecursionlimit(max(sys.getrecursionlimit(), _RECURSION))
        gc.disable()  # syntax trees are many objects and no garbage
        try:
            proof = inquiry.run()
        finally:
            gc.unfreeze()
            gc.enable()
        if inquiry.repeatable:
            remember(key, "proof", to_plain(proof))
        return proof

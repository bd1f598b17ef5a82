"""Work out which stack `lock` chooses for each GPU architecture on each driver branch."""

from itertools import groupby

from envbuilder.core.hardware import Gpu, Target
from envbuilder.core.lock import Evidence
from envbuilder.core.request import Request
from envbuilder.core.value import Dotted, Value
from envbuilder.matrix.store import Matrix
from envbuilder.rules.hardware import target_findings
from envbuilder.rules.select import select

NO_DRIVER = "this driver does not support the GPU"
_FIRST_BRANCH = 450  # the first driver branch that supports CUDA 11


class Cell(Value, frozen=True, kw_only=True):
    supported: bool = True  # False if the driver does not support the GPU
    stack: str | None = None
    evidence: Evidence | None = None

    @property
    def label(self) -> str:
        return self.stack.removeprefix("torch") if self.stack else "none" if self.supported else "-"


class Grid(Value, frozen=True, kw_only=True):
    # Each column's driver branches. Adjacent branches with equal results share a column.
    branches: tuple[tuple[int, ...], ...]
    rows: dict[str, tuple[Cell, ...]]  # keyed by a label such as "Ampere 8.6"

    @property
    def headings(self) -> list[str]:
        return [f"{span[0]}-{span[-1]}" if len(span) > 1 else str(span[0]) for span in self.branches]


def grid(matrix: Matrix) -> Grid:
    """Build the table of stacks by architecture and driver, for the default profile on Linux x86_64."""
    cards = {
        f"{row.id} {capability}": Gpu(capability=capability)
        for capability, row in sorted(matrix.architectures.items())
        if not row.jetson
    }
    branches = sorted({row.branch for row in matrix.cuda_versions.values() if row.branch >= _FIRST_BRANCH})
    columns = {branch: [_cell(gpu, branch, matrix) for gpu in cards.values()] for branch in branches}
    spans = tuple(tuple(span) for _, span in groupby(branches, key=columns.__getitem__))
    rows = {name: tuple(columns[span[0]][index] for span in spans) for index, name in enumerate(cards)}
    return Grid(branches=spans, rows={name: row for name, row in rows.items() if any(c.stack for c in row)})


def _cell(gpu: Gpu, branch: int, matrix: Matrix) -> Cell:
    target = Target(gpus=(gpu,), driver=Dotted(str(branch)), glibc=Dotted("2.28"))
    if any(target_findings(target, matrix)):
        return Cell(supported=False)
    verdict = select(target, Request(), matrix)
    return Cell(stack=verdict.stack.name, evidence=verdict.stack.evidence) if verdict else Cell()

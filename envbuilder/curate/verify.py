"""`matrix verify`: install a built-in stack, run the smoke test, and record its lock and the test's result."""

from datetime import date
from pathlib import Path

from msgspec.structs import replace

from envbuilder.core.errors import Refused, Unavailable
from envbuilder.core.hardware import Gpu, Target
from envbuilder.core.lock import Lock
from envbuilder.core.request import Request
from envbuilder.core.scratch import scratch_folder
from envbuilder.core.sources import Sources
from envbuilder.core.value import Dotted, Progress, silent
from envbuilder.host.detect import detect_host
from envbuilder.install.run import install_lock
from envbuilder.lock.pin import pin
from envbuilder.matrix.derived import read_rows, write_rows
from envbuilder.matrix.evidence import RUNS_FILE, RecordedRun, digest
from envbuilder.matrix.rows import CuratedStack
from envbuilder.matrix.store import Matrix
from envbuilder.rules.select import Selector
from envbuilder.smoke.run import SmokeReport, smoke_interpreter

_MADE_BY = "envbuilder matrix verify"
_GLIBC = Dotted("2.28")  # the default with --gpu, so that shipped locks fit such targets


def stack_lock(
    row: CuratedStack, matrix: Matrix, sources: Sources, *, upgrade: bool = False, progress: Progress = silent
) -> Lock:
    """Return a stack's shipped lock, or resolve a new one if it has none or `upgrade` is set.

    The lock's target has every GPU architecture that the stack supports.
    """
    target, request = Target(glibc=_GLIBC, cpu=row.cpu), Request(stack=row.id)
    selector = Selector(target, request, matrix)
    build = selector.build_of(row)
    if build is None:
        raise Refused(
            f"no build of torch {row.torch}+{row.variant} is known", "Run `envbuilder matrix derive` first."
        )
    verdict = selector.verdict(build, row)
    if upgrade:
        stated = {"torch": row.torch, **row.pins}
        verdict = replace(verdict, stack=replace(verdict.stack, pins=stated, packages=()))
    lock, _ = pin(verdict, target, request, matrix, sources=sources, folder=Path(), progress=progress)
    claimed = [
        Gpu(gfx=name) if build.rocm else Gpu(capability=Dotted(name)) for name in lock.stack.architectures
    ]
    return replace(lock, target=replace(target, gpus=tuple(claimed)))


def verify_stack(
    row: CuratedStack,
    matrix: Matrix,
    folder: Path,
    sources: Sources,
    *,
    upgrade: bool = False,
    progress: Progress = silent,
) -> SmokeReport:
    """Install and smoke-test a stack. If it passes, record it in `folder`/locks."""
    lock = stack_lock(row, matrix, sources, upgrade=upgrade, progress=progress)
    with scratch_folder() as scratch:
        installed = install_lock(lock, scratch, scratch / "venv", sources, progress=progress)
        hidden = {} if _serves_this_host(lock, matrix) else {"CUDA_VISIBLE_DEVICES": ""}
        report = smoke_interpreter(installed.python, lock, progress=progress, env=hidden)
    if report.passed:
        record(lock, report, folder / "locks")
    return report


def _serves_this_host(lock: Lock, matrix: Matrix) -> bool:
    """Return whether the stack suits this machine's GPUs. If not, the caller hides them and tests on the CPU."""
    try:
        host = detect_host(matrix)
    except Unavailable:
        return False
    target = replace(lock.target, gpus=host.gpus, driver=host.driver, wsl=host.wsl)
    verdict = Selector(target, lock.request, matrix).locked(lock)
    return not (lock.target.cpu or verdict is None or verdict.blockers)


def record(lock: Lock, report: SmokeReport, folder: Path) -> None:
    """Store a lock's packages in `folder`, with a record of the smoke test that it passed.

    The stack's earlier records are dropped if they are for another lock, or for the same GPUs and driver.
    """
    run = RecordedRun(
        stack=lock.stack.name,
        lock_sha256=digest(lock.packages),
        date=date.today().isoformat(),
        level="gpu" if report.gpus else "cpu",
        python=lock.stack.python,
        gpus=tuple(sorted({gpu.name for gpu in report.gpus})),
        driver=Dotted(report.driver) if report.gpus and report.driver else None,
        passed=tuple(dict.fromkeys(check.name for check in report.checks if check.status == "passed")),
    )

    def stays(old: RecordedRun) -> bool:
        elsewhere = (old.gpus, old.driver) != (run.gpus, run.driver)
        return old.stack != run.stack or (old.lock_sha256 == run.lock_sha256 and elsewhere)

    path = folder / RUNS_FILE
    runs = [*filter(stays, read_rows(path, RecordedRun) if path.exists() else ()), run]
    write_rows(folder / f"{run.stack}.json", lock.packages, _MADE_BY)
    write_rows(path, sorted(runs, key=lambda row: (row.stack, row.gpus, row.date)), _MADE_BY)

"""Parse the smoke test's output into a report of its checks."""

from typing import Literal

import msgspec

from envbuilder.payloads.smoke.protocol import MARK, parse

NOT_ON_GPU = "not tested on a GPU"
_LOG_LINES = 30


class CheckResult(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    status: Literal["passed", "failed", "skipped"]
    detail: str  # what was seen, or why it was skipped
    remedy: str = ""
    gpu: int | None = None  # its index among the GPUs that the test could see
    seconds: float = 0
    log: str = ""  # the last lines that a failed check printed

    @property
    def label(self) -> str:
        return self.name if self.gpu is None else f"{self.name} (GPU {self.gpu})"


class SeenGpu(msgspec.Struct, frozen=True, kw_only=True):
    index: int
    name: str
    capability: str | None  # "8.6", or "gfx1100"


class SmokeReport(msgspec.Struct, frozen=True, kw_only=True):
    checks: tuple[CheckResult, ...]
    python: str | None = None
    driver: str | None = None
    seen: tuple[SeenGpu, ...] = ()
    quick: bool = False
    require_gpu: bool = False

    @property
    def failures(self) -> tuple[CheckResult, ...]:
        return tuple(check for check in self.checks if check.status == "failed")

    @property
    def gpus(self) -> tuple[SeenGpu, ...]:
        """The GPUs on which some check passed and none failed."""
        ran = {check.gpu for check in self.checks if check.status == "passed"}
        failed = {check.gpu for check in self.failures}
        return tuple(gpu for gpu in self.seen if gpu.index in ran - failed)

    @property
    def lacks_gpu(self) -> bool:
        """Whether nothing failed, but a GPU was required and there was none."""
        return self.require_gpu and not self.failures and not self.gpus

    @property
    def passed(self) -> bool:
        return not self.failures and not self.lacks_gpu

    @property
    def verdict(self) -> str:
        if self.failures:
            on_gpu = any(check.gpu is not None for check in self.checks)
            names = ", ".join(check.label for check in self.failures)
            return f"failed: {names}" + ("" if on_gpu else f"; {NOT_ON_GPU}")
        if self.lacks_gpu:
            return f"failed: a GPU is required, and this was {NOT_ON_GPU}"
        if not self.gpus:
            return f"passed on the CPU; {NOT_ON_GPU}"
        cards = ", ".join(dict.fromkeys(gpu.name for gpu in self.gpus))
        count = f"{len(self.gpus)} GPU" + ("s" if len(self.gpus) > 1 else "")
        return f"passed{' the quick test' if self.quick else ''} on {count} ({cards})"

    def as_json(self) -> dict[str, object]:
        return {
            "passed": self.passed,
            "verdict": self.verdict,
            "tested_on_gpu": bool(self.gpus),
            "quick": self.quick,
            "python": self.python,
            "driver": self.driver,
            "gpus": msgspec.to_builtins(list(self.gpus)),
            "checks": msgspec.to_builtins(list(self.checks)),
        }


class _Start(msgspec.Struct):
    python: str
    quick: bool
    require_gpu: bool


class _End(msgspec.Struct):
    driver: str | None
    gpus: tuple[SeenGpu, ...]


def parse_report(output: str, cut_short: str = "") -> SmokeReport:
    """Parse the output of one smoke test, which may be mixed with other lines. A test that did not finish has failed.

    `cut_short` is the reason to report in that case, such as "the job was cancelled".
    """
    start, end, running, damaged = None, None, None, False
    checks: list[CheckResult] = []
    other: list[str] = []
    for line in output.splitlines():
        event = parse(line)
        try:
            if event is None:
                damaged |= MARK in line
                other += [line] if line.strip() else []
            elif event["event"] == "start":
                start, end = msgspec.convert(event, _Start), None
            elif event["event"] == "running":
                running = event.get("name")
            elif event["event"] == "check":
                checks.append(msgspec.convert(event, CheckResult))
                running = None
            elif event["event"] == "end":
                end = msgspec.convert(event, _End)
        except msgspec.ValidationError:
            damaged = True
    if start is None or end is None or damaged or not checks:
        if end is not None or (checks and start is None):
            detail = "a part of the smoke test's output is lost or damaged"
        elif start is None:
            detail = "the smoke test did not start"
        else:
            detail = f"the smoke test stopped in the check {running}" if running else "the smoke test stopped"
        detail = ": ".join(filter(None, (detail, cut_short, other[-1].strip()[:400] if other else "")))
        checks.append(
            CheckResult(name="run", status="failed", detail=detail, log="\n".join(other[-_LOG_LINES:]))
        )
    return SmokeReport(
        checks=tuple(checks),
        python=start.python if start else None,
        quick=bool(start and start.quick),
        require_gpu=bool(start and start.require_gpu),
        driver=end.driver if end else None,
        seen=end.gpus if end else (),
    )

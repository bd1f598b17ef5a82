"""What proving a lock costs beside installing it, with every cache empty. Exits 1 on a missed goal.

    python -m benchmarks.proof_cost [ROW...]

Each lock of `benchmarks.proof` must meet the goals. It takes over an hour.
The bytes are the whole machine's, so nothing else may use the network.
"""

import os
import re
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple

import psutil

from benchmarks.processes import ENVBUILDER, in_scratch, run
from benchmarks.proof import lock_of
from benchmarks.proof_truth import Case, read_cases

GOAL_TIME, GOAL_BYTES, GOAL_MB = 0.25, 0.03, 500
NEAR, TURNS = 0.22, 3  # times vary, so from this ratio up, the medians of several turns count


class Cost(NamedTuple):
    seconds: float
    peak_mb: float
    fetched: int


def cold(command: str, worst_status: int = 0) -> Cost:
    os.sync()  # so that neither pays for the gigabytes that the last run left to be written
    before = psutil.net_io_counters().bytes_recv
    seconds, peak = run(
        [ENVBUILDER, command], worst_status, ENVBUILDER_CACHE="empty/ours", UV_CACHE_DIR="empty/uv"
    )
    shutil.rmtree("empty")
    return Cost(seconds, peak, psutil.net_io_counters().bytes_recv - before)


def costs(case: Case) -> tuple[Cost, Cost] | None:
    """Of the proof and of the install. None where there is no lock, or where its install would compile."""
    answer = lock_of(case, Path("gpu-env"))
    if answer["status"] or any(finding["code"] == "compiled" for finding in answer["findings"]):
        return None
    lock = Path("gpu-env/envbuilder.lock")
    unproved = re.sub(r"(?m)^proved: .*\n", "", lock.read_text())
    # An install ends by importing, which may fail as the lock warned that it would.
    warned = any(finding["severity"] == "warning" for finding in answer["findings"])

    def turn() -> tuple[Cost, Cost]:
        lock.write_text(unproved)  # so it is proved as it stands
        pair = cold("lock"), cold("install", worst_status=int(warned))
        shutil.rmtree("gpu-env/.venv")
        return pair

    turns = [turn()]
    if turns[0][0].seconds >= NEAR * turns[0][1].seconds:
        turns += [turn() for _ in range(TURNS - 1)]
    proofs, installs = zip(*turns, strict=True)
    return median_of(proofs), median_of(installs)


def median_of(turns: Sequence[Cost]) -> Cost:
    seconds, peaks, fetched = zip(*turns, strict=True)
    return Cost(median(seconds), max(peaks), median(fetched))


def report(label: str, pairs: list[tuple[Cost, Cost]]) -> bool:
    proving, installing = (sum(pair[side].seconds for pair in pairs) for side in (0, 1))
    read, fetched = (sum(pair[side].fetched for pair in pairs) for side in (0, 1))
    peak = max(proof.peak_mb for proof, _ in pairs)
    met = proving / installing <= GOAL_TIME and read / fetched <= GOAL_BYTES and peak < GOAL_MB
    print(
        f"{label}: {proving:.1f} s against {installing:.1f} s, {proving / installing:.2f} (goal {GOAL_TIME}); "
        f"{read / 1e6:.0f} MB, {read / fetched:.1%} (goal {GOAL_BYTES:.0%}); "
        f"{peak:.0f} MB of memory (goal {GOAL_MB}): {'met' if met else 'MISSED'}",
        flush=True,
    )
    return met


def main() -> int:
    cases, pairs, met = read_cases(), [], 0
    with in_scratch():
        for case in [cases[int(row)] for row in sys.argv[1:]] or cases:
            if pair := costs(case):
                pairs.append(pair)
                met += report(case.label, [pair])
            else:
                print(f"{case.label}: left out, since it is refused or compiles", flush=True)
    if pairs:
        report(f"all {len(pairs)} together, of which {met} meet the goals alone", pairs)
    return int(not pairs or met < len(pairs))


if __name__ == "__main__":
    sys.exit(main())

"""Locks of one package from 2023 to today, each really installed and imported, beside plain uv's.

    python -m benchmarks.proof FOLDER [--without-uv] [ROW...]

FOLDER keeps the answers, so a second run repeats only what changed. It takes two hours and 30 GB the first time, and
half of that without plain uv's side.
"""

import argparse
import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.processes import ENVBUILDER
from benchmarks.proof_truth import PYTHON, Case, failure_of, plain_uv, read_cases

TARGET = ("--gpu", "a100", "--driver", "570", "--glibc", "2.36", "--python", PYTHON)


def run(*arguments: object) -> dict:
    done = subprocess.run(
        [ENVBUILDER, *map(str, arguments), *TARGET, "--json"], capture_output=True, text=True, check=False
    )
    return {"status": done.returncode, **json.loads(done.stdout or '{"findings": []}')}


def faults(answer: dict, *severities: str) -> list[str]:
    return [finding["message"] for finding in answer["findings"] if finding["severity"] in severities]


def lock_of(case: Case, folder: Path) -> dict:
    shutil.rmtree(folder, ignore_errors=True)
    asked = [part for line in case.requirements for part in ("--with", line)]
    return run("lock", "--torch", case.torch, *asked, "--prebuilt", "none", "-o", folder)


def locked(case: Case, work: Path) -> tuple[str, str]:
    """What came of our lock, and why."""
    answer = lock_of(case, work / "lock")
    work.mkdir(parents=True, exist_ok=True)
    (work / f"{case.label}.json").write_text(json.dumps(answer, indent=1))
    if answer["status"]:
        return "refused", faults(answer, "error")[0] if answer["findings"] else "a crash"
    failure = failure_of([f"{name}=={pin}" for name, pin in answer["pins"].items()], case, work)
    if not failure:
        return "imports", ", ".join(cap["requirement"] for cap in answer["caps"])
    # A warning counts only if it is of the very name that failed.
    names = [finding["needed"] or "" for finding in answer["findings"] if finding["severity"] == "warning"]
    last = failure.splitlines()[-1]
    return "warned" if any(name.rpartition(".")[2] in last for name in names if name) else "FAILS", last


def checked(pins: list[str], case: Case, work: Path) -> tuple[str, str]:
    """Whether plain uv's answer imports and, if so, whether `check` agrees."""
    if failure := failure_of(pins, case, work):
        return "broken", failure.splitlines()[-1]
    (work / "pins.txt").write_text("\n".join(pins))
    errors = faults(run("check", work / "pins.txt"), "error")
    return "FALSE ALARM" if errors else "sound", "".join(errors[:1])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("rows", type=int, nargs="*")
    parser.add_argument("--without-uv", action="store_true")
    options, cases = parser.parse_intermixed_args(), read_cases()
    work, ours, theirs = options.work.absolute(), [], []
    for number in options.rows or range(len(cases)):
        start, case = time.perf_counter(), cases[number]
        ours.append(locked(case, work))
        theirs.append(("not run", "") if options.without_uv else checked(plain_uv(case, work), case, work))
        took = f"{time.perf_counter() - start:.0f} s"
        print(
            number,
            cases[number].label,
            took,
            *(f"{word} {why[:170]}" for word, why in (ours[-1], theirs[-1])),
            sep=" | ",
            flush=True,
        )
    count = {word: [found for found, _ in ours + theirs].count(word) for word, _ in ours + theirs}
    sound = count.get("sound", 0) + count.get("FALSE ALARM", 0)
    print(f"{len(ours)} requests; plain uv's lock imports in {sound}. {count}")
    made = len(ours) - count.get("refused", 0)
    return int(
        count.get("imports", 0) < 0.95 * made or "FAILS" in count or count.get("FALSE ALARM", 0) * 50 > sound
    )


if __name__ == "__main__":
    sys.exit(main())

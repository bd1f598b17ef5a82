"""Run `check` on other people's locks, and test each finding against real Python.

    python -m benchmarks.primer WORK FOLDER... [--cold] [--only CASE]...

Each FOLDER is one part of the benchmark, with a subfolder for each case. There, `case.json` names the lock and its
Python: {"file": "uv.lock", "python": "3.12"}. WORK receives the caches, each case's JSON, and `faults.txt`.

The cases share one cache. With --cold each starts with empty caches, and a cold install is timed beside it.
Exits 1 on a crash or a false error, or if fewer than 4 of 5 warnings are true.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.primer_truth import Installation, import_package, locked_pins

TARGET = ("--gpu", "a100", "--driver", "570")
MIN_TRUE_WARNINGS = 0.8
# An import on a CPU cannot decide these.
OF_THE_GPU = ("driver-too-old", "gpu-too-old", "gpu-too-new", "no-gpu-code", "cpu-build", "bnb-no-code")
STATES = ("checked", "assumed", "unreadable")


@dataclass(frozen=True)
class Run:
    answer: dict[str, Any]  # empty after a crash
    crash: str
    seconds: float
    cpu_seconds: float
    peak_mb: float


@dataclass
class Result:
    first: Run
    repeated: Run | None = None
    install_seconds: float = 0
    verdicts: Counter[tuple[str, str]] = field(default_factory=Counter)  # by severity and verdict
    untestable: Counter[str] = field(default_factory=Counter)  # findings with no trigger

    @property
    def states(self) -> Counter[str]:
        proof = self.first.answer["files"][0].get("proof") if self.first.answer else None
        return Counter({state: len(proof[state]) for state in STATES} if proof else {})


def check(file: Path, python: str, work: Path) -> Run:
    """Exit statuses 2 and 3, a file or an index that could not be read, count as crashes."""
    command = [sys.executable, "-m", "envbuilder", "check", str(file), *TARGET, "--python", python, "--json"]
    env = os.environ | {"ENVBUILDER_CACHE": str(work / "cache/ours"), "UV_CACHE_DIR": str(work / "cache/uv")}
    output, messages = work / "stdout", work / "stderr"
    start = time.perf_counter()
    with output.open("w") as stdout, messages.open("w") as stderr:
        process = subprocess.Popen(command, env=env, stdout=stdout, stderr=stderr)
        _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    cost = time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
    if process.returncode in (0, 1) and "Traceback (most recent call last)" not in messages.read_text():
        return Run(json.loads(output.read_text()), "", *cost)
    said = f"{output.read_text()[:1500]}\n{messages.read_text()[-3000:]}"
    return Run({}, f"exit status {process.returncode}\n{said}", *cost)


def verdict_of(finding: Mapping[str, Any], installation: Installation) -> tuple[str, str]:
    """true, false or undecided, and the evidence. A statement that fails for another reason decides nothing."""
    missing = installation.missing()
    if absent := {name: missing[name] for name in finding["packages"] if name in missing}:
        return "undecided", f"not installed as locked: {absent}"
    failure = installation.failure(finding["trigger"])
    if not failure:
        return "false", "the statement runs"
    quoted = re.findall(r"'([\w.]+)'", failure.splitlines()[-1])
    if quoted and not any(name.rpartition(".")[2] in finding["message"] for name in quoted):
        return "undecided", f"it fails on a name that the finding does not mention:\n{failure}"
    return "true", failure


def imports_of(finding: Mapping[str, Any], installation: Installation) -> Iterator[str]:
    """What a real import says of each package that a finding with no trigger names."""
    for name in finding["packages"]:
        if name not in installation.pins:
            yield f"{name}: not in the lock"
        elif why := installation.missing().get(name):
            yield f"{name}: not installed as locked: {why}"
        else:
            failure = installation.failure(import_package(name))
            yield f"{name}: {failure.splitlines()[-1] if failure else 'imports'}"


def run_case(case: Path, work: Path, cold: bool) -> Result:
    described = json.loads((case / "case.json").read_text())
    file, python = case / described["file"], described["python"]

    def record(log: str, title: str, *details: object) -> None:
        with (work / log).open("a") as stream:
            print(f"=== {case.name} (Python {python}): {title}", *details, "", sep="\n", file=stream)

    if cold:
        shutil.rmtree(work / "cache", ignore_errors=True)
    result = Result(check(file, python, work))
    if result.first.crash:
        record("faults.txt", "crash", result.first.crash)
        return result
    answer = result.first.answer
    (work / f"{case.name}.json").write_text(json.dumps(answer, indent=1))
    result.repeated = check(file, python, work)
    if result.repeated.answer != answer:
        result.verdicts["repeat", "differs"] += 1
        record("faults.txt", "a repeated check gave another answer", result.repeated.crash)

    # What only the project's extras add is taken from the pins that were judged.
    installation = Installation(answer["files"][0]["pins"] | locked_pins(file, python), python, work)
    if cold:
        shutil.rmtree(installation.cache, ignore_errors=True)
        start = time.perf_counter()
        _ = installation.installed
        result.install_seconds = time.perf_counter() - start
    for finding in answer["findings"]:
        severity, label = finding["severity"], f"{finding['severity']} [{finding['code']}]"
        if severity == "note":
            continue
        if finding.get("trigger"):
            verdict, evidence = verdict_of(finding, installation)
            result.verdicts[severity, verdict] += 1
            log = "confirmed.txt" if verdict == "true" else "faults.txt"
            record(log, f"{verdict} {label}", finding["message"], finding["trigger"], evidence)
        else:
            result.untestable[label] += 1
            testable = severity == "error" and finding["code"] not in OF_THE_GPU
            imports = imports_of(finding, installation) if testable else ()
            record("no-trigger.txt", label, finding["message"], *imports)
    installation.delete()
    return result


def describe(result: Result) -> str:
    run = result.first
    cost = f"{run.seconds:.0f} s, {run.cpu_seconds:.0f} CPU s, {run.peak_mb:.0f} MB"
    if not result.repeated:
        return f"CRASH, {run.crash.splitlines()[0]}; {cost}"
    found = Counter({" ".join(key): count for key, count in result.verdicts.items()}) + result.untestable
    return f"{listed(result.states)}; {cost}; again {result.repeated.cpu_seconds:.1f} CPU s; {listed(found)}"


def listed(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {what}" for what, count in counts.items()) or "none"


def summarize(title: str, results: Sequence[Result]) -> bool:
    """Print one part's figures, and return whether it meets the goals."""
    verdicts = sum((result.verdicts for result in results), Counter())
    crashes = sum(bool(result.first.crash) for result in results)
    print(f"\n{title}: {len(results)} cases, {crashes} crashes, {verdicts['repeat', 'differs']} unrepeatable")
    for severity in ("error", "warning"):
        counts = {verdict: verdicts[severity, verdict] for verdict in ("true", "false", "undecided")}
        print(f"  {severity}s of the proof: {listed(counts)}")
    true, decided = verdicts["warning", "true"], verdicts["warning", "true"] + verdicts["warning", "false"]
    if decided:
        print(f"  true warnings: {true / decided:.0%} of those decided")
    print(f"  with no trigger: {listed(sum((result.untestable for result in results), Counter()))}")
    print(f"  packages: {listed(sum((result.states for result in results), Counter()))}")
    repeats = [result.repeated for result in results if result.repeated]
    for name, runs in (("first", [result.first for result in results]), ("repeated", repeats)):
        if times := [run.cpu_seconds for run in runs]:
            peak = max(run.peak_mb for run in runs)
            print(
                f"  {name} check: median {median(times):.1f} CPU s, most {max(times):.1f}; peak {peak:.0f} MB"
            )
    if installing := sum(result.install_seconds for result in results):
        proving = sum(result.first.seconds for result in results if result.install_seconds)
        print(f"  cold: {proving:.0f} s against {installing:.0f} s to install, {proving / installing:.2f}")
    wrong = crashes + verdicts["error", "false"] + verdicts["repeat", "differs"]
    return not wrong and true >= MIN_TRUE_WARNINGS * decided


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--cold", action="store_true")
    parser.add_argument("--only", action="append", metavar="CASE")
    options = parser.parse_args()
    work = options.work.absolute()
    work.mkdir(parents=True, exist_ok=True)
    parts: dict[str, list[Result]] = {}
    for folder in options.folders:
        for case in sorted(file.parent for file in folder.absolute().glob("*/case.json")):
            if not options.only or case.name in options.only:
                result = run_case(case, work, options.cold)
                parts.setdefault(folder.name, []).append(result)
                print(f"{case.name}: {describe(result)}", flush=True)
    met = [summarize(title, results) for title, results in parts.items()]
    return int(not (met and all(met)))


if __name__ == "__main__":
    sys.exit(main())

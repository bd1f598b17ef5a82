"""Decide which checks run and on which device, and report each result. This process never imports torch."""

from __future__ import annotations

import argparse
import json
import os
import platform
import signal
import sys
from pathlib import Path
from typing import Any

from . import batch, catalog, collective, devices
from .check import Check, Expected, why_absent
from .process import Variables, Worker
from .protocol import emit
from .worker import serve

# The user's own values (None if unset), for the collective checks. All other checks run with both set to 1. An unset
# variable must stay unset here, since nccl.conf may set it.
_NETWORK = {name: os.environ.get(name) for name in ("NCCL_P2P_DISABLE", "NCCL_IB_DISABLE")}


class Run:
    def __init__(self, archive: Path, options: argparse.Namespace, expected: Expected | None) -> None:
        self.archive = archive
        self.options = options
        self.expected = expected
        self.statuses: dict[tuple[str, int | None], str] = {}
        self.facts: dict[str, Any] = {}

    def everything(self) -> None:
        expected, quick = self.expected, self.options.quick
        if self.options.only:
            self.group(self.options.only, _NETWORK)
            return
        profiles = [
            f"profiles.{name}" for name in (expected.checks if expected else catalog.DEFAULT_PROFILES)
        ]
        if not quick:
            for group in ("installed", *profiles):
                self.group(group, devices.only(None))
            self.group("imports", {})
        for_cpu = expected is not None and expected.cpu and not (quick or self.options.require_gpu)
        self.group("devices", {}, skip="the lock is for the CPU" if for_cpu else None)
        groups = ["quick"] if quick else ["gpu", *profiles]
        gpus = self.facts.get("gpus", [])
        for gpu in gpus:
            for group in groups:
                self.group(group, devices.only(gpu["index"], rocm=self.facts["rocm"]), gpu["index"], True)
        if len(gpus) > 1 and not quick:
            self.group("collective", _NETWORK, skip=self._why_no_collective(gpus))
        if gpus and any(Path("/sys/class/infiniband").glob("*")):
            self.group("infiniband", {})
        if not gpus:
            for group in groups:
                self.group(group, {}, on_gpu=True, skip="no GPU")

    def _why_no_collective(self, gpus: list[dict[str, Any]]) -> str | None:
        # From driver 570 a process sees several slices, as in "NVIDIA H100 80GB HBM3 MIG 1g.10gb".
        if any(" MIG " in gpu["name"] for gpu in gpus):
            return "NCCL does not run between MIG slices"
        broken = [gpu["index"] for gpu in gpus if self.statuses.get(("kernel", gpu["index"])) != "passed"]
        return f"it needs the check kernel, which did not pass on GPU {broken[0]}" if broken else None

    def group(
        self,
        name: str,
        visible: Variables,
        gpu: int | None = None,
        on_gpu: bool = False,
        skip: str | None = None,
    ) -> None:
        worker = None
        try:
            for check in catalog.group(name, self.expected):
                if check.on_gpu != on_gpu:
                    continue
                reason = self._why_skipped(check, gpu) if skip is None else skip
                if reason:
                    outcome: dict[str, Any] = {"status": "skipped", "detail": reason}
                else:
                    emit("running", name=check.name, gpu=gpu)
                    shared = bool(worker and worker.alive)
                    worker = worker if worker and shared else self._worker(name, visible)
                    outcome = worker.run(check.name, self.options.timeout)
                    if name == "imports" and shared and outcome["status"] == "failed":
                        worker.stop()  # an earlier import may be the cause, so try this one alone
                        worker = self._worker(name, visible)
                        outcome = worker.run(check.name, self.options.timeout)
                    # Start a new worker: after a CUDA error every later call fails, and a failed import leaves a
                    # partial module.
                    if (on_gpu or name == "imports") and outcome["status"] == "failed":
                        worker.stop()
                self.statuses[check.name, gpu] = outcome["status"]
                self.facts.update(outcome.pop("facts", {}))
                emit("check", name=check.name, gpu=gpu, **outcome)
        finally:
            if worker:
                worker.stop()

    def _worker(self, group: str, visible: Variables) -> Worker:
        arguments = [str(self.archive), "--worker", group, "--expected", self.options.expected]
        return Worker(arguments, self.archive.parent, visible)

    def _why_skipped(self, check: Check, gpu: int | None) -> str | None:
        for package in check.uses:
            reason = why_absent(package, self.expected)
            if reason:
                return reason
        for name in check.after:
            if self.statuses.get((name, gpu), self.statuses.get((name, None))) != "passed":
                return f"it needs the check {name}, which did not pass"
        return None


def main(archive: str) -> int:
    """Run the smoke test and return its exit status. `archive` is this package as a temporary zip file."""
    parser = argparse.ArgumentParser(prog="envbuilder-smoke")
    parser.add_argument("--expected", default="null", help="what the lock says, as JSON")
    parser.add_argument("--timeout", type=float, default=300, help="seconds for each check")
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--require-gpu", action="store_true")
    parser.add_argument("--only", choices=("imports", "nodes"))
    parser.add_argument("--rank", help=argparse.SUPPRESS)
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    parser.add_argument("--batch", help="one order of --find-batch, as JSON")
    options = parser.parse_args()
    if options.batch:
        batch.answer(json.loads(options.batch), Path(archive).parent)
        return 0
    if options.rank:
        print(collective.take_part(*json.loads(options.rank)))
        return 0
    described = json.loads(options.expected)
    expected = Expected(**described) if described else None
    if options.worker:
        serve(options.worker, expected)
        return 0

    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))  # so that workers are stopped
    require_gpu = options.require_gpu or options.quick
    emit("start", python=platform.python_version(), quick=options.quick, require_gpu=require_gpu)
    run = Run(Path(archive), options, expected)
    run.everything()
    emit("end", driver=run.facts.get("driver"), gpus=run.facts.get("gpus", []))
    if "failed" in run.statuses.values():
        return 1
    return 3 if require_gpu and not run.facts.get("gpus") else 0

"""Run jobs on nodes, by any scheduler: a limited number at once, with time limits and cancellation."""

import os
import shutil
import signal
import subprocess
import tempfile
import threading
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from functools import cached_property
from time import monotonic
from typing import ClassVar, NamedTuple

from envbuilder.containers.engine import Vendor
from envbuilder.core.errors import Unavailable
from envbuilder.core.fleet import Node
from envbuilder.fleet.placement import PLAIN_NAME
from envbuilder.host.fields import printable
from envbuilder.host.names import gpu_names
from envbuilder.matrix.store import Matrix

MAX_OUTPUT = 4 * 2**20  # bytes kept from the end of one job's output
_CONTROL_SECONDS = 120
_GRACE = 5


class Limits(NamedTuple):
    jobs: int  # how many jobs run at once
    wait: int  # seconds in the scheduler's queue
    seconds: int  # for a job, once it runs


class NodeJob(NamedTuple):
    node: str
    source: str  # a Python program
    arguments: Sequence[str] = ()
    # Under Slurm and ssh, this is a .sif file, or None to use the node's own Python.
    image: str | None = None
    vendor: Vendor = "nvidia"


class JobResult(NamedTuple):
    started: bool
    cause: str = ""  # how it ended, or why it never began
    output: str = ""


class Ended(NamedTuple):
    status: int | None  # the exit status, or None if the process timed out or was cancelled
    output: str
    errors: str

    @property
    def said(self) -> str:
        lines = (self.errors.strip() or self.output.strip()).splitlines()
        return printable(lines[-1])[:400] if lines else "it gave no reason"


class JobRunner(ABC):
    program: ClassVar[str]
    pulls_images: ClassVar[bool] = False  # True if images come from a registry, False for .sif files

    def __init__(self, matrix: Matrix, limits: Limits, options: Sequence[str]) -> None:
        self.matrix, self.names, self.limits, self.options = matrix, gpu_names(matrix), limits, list(options)
        self.run_id = f"envbuilder-{uuid.uuid4().hex[:10]}"
        self.stopping = threading.Event()

    @cached_property
    def nodes(self) -> dict[str, Node] | None:
        """The nodes that the scheduler lists, by name, or None if there is no scheduler."""
        return self.list_nodes()

    def list_nodes(self) -> dict[str, Node] | None:
        return None

    def listing(self, scheduler: str, ended: Ended, command: str) -> str:
        if ended.status != 0:
            message = f"{scheduler} does not list its nodes: {ended.said}"
            raise Unavailable(message, f"Try `{command}`.", code="no-scheduler")
        return ended.output

    def why_not(self, name: str) -> str | None:
        """Return why no job can run on a node, or None if no reason is known beforehand."""
        return None if PLAIN_NAME.fullmatch(name) else "its name is not a valid host name"

    @abstractmethod
    def show(self, job: NodeJob) -> str:
        """Return the script or manifest that `run` would submit for this job."""

    @abstractmethod
    def run(self, job: NodeJob) -> JobResult: ...

    def clean_up(self) -> None:  # noqa: B027 (ssh leaves nothing behind)
        """Cancel every job that this run still has with the scheduler."""

    def require(self, program: str) -> None:
        if not shutil.which(program):
            raise Unavailable(
                f"{program} is not on PATH",
                "Run this on a machine that has it, or change --via.",
                code="no-scheduler",
            )

    def call(self, command: Sequence[str], text: str = "", seconds: float | None = None) -> Ended:
        """Run a command with `text` as its standard input.

        Give the time limit `seconds` only for a job on a node: such a command is also stopped when the run is
        cancelled. Without it, the command is a short request to the scheduler, with a fixed limit.
        """
        self.require(command[0])
        deadline = monotonic() + (seconds or _CONTROL_SECONDS)
        # Use files, not pipes: if a leftover child process kept a pipe open, reading it would block past the time
        # limit.
        with (
            tempfile.TemporaryFile() as source,
            tempfile.TemporaryFile() as out,
            tempfile.TemporaryFile() as err,
        ):
            source.write(text.encode())
            source.seek(0)
            # A new session keeps Ctrl-C from reaching srun, which would only print its tasks' state. `_stop` ends it.
            process = subprocess.Popen(command, stdin=source, stdout=out, stderr=err, start_new_session=True)
            status = None
            try:
                while status is None and monotonic() < deadline and not (seconds and self.stopping.is_set()):
                    with suppress(subprocess.TimeoutExpired):
                        status = process.wait(0.2)
            finally:
                _stop(process)
            for stream in (out, err):
                stream.seek(max(0, stream.seek(0, os.SEEK_END) - MAX_OUTPUT) if seconds else 0)
            return Ended(status, *(stream.read().decode("utf-8", "replace") for stream in (out, err)))


def _stop(process: "subprocess.Popen[bytes]") -> None:
    for number in (signal.SIGTERM, signal.SIGKILL):
        if process.poll() is None:
            with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(process.pid, number)
                process.wait(_GRACE)


def run_jobs(runner: JobRunner, jobs: Sequence[NodeJob], on_end: Callable[[str, JobResult], None]) -> None:
    """Run the jobs and call `on_end` for each. Ctrl-C and SIGTERM cancel them all before the program ends."""
    runner.require(runner.program)
    runnable = []
    for job in jobs:
        if reason := runner.why_not(job.node):
            on_end(job.node, JobResult(False, reason))
        else:
            runnable.append(job)
    pool = ThreadPoolExecutor(runner.limits.jobs)
    try:
        futures = {pool.submit(runner.run, job): job.node for job in runnable}
        for future in as_completed(futures):
            on_end(futures[future], future.result())
    finally:
        runner.stopping.set()
        try:
            pool.shutdown(cancel_futures=True)
        finally:
            if runnable:
                runner.clean_up()

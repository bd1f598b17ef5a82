"""Run doctor's test program (the payload) in a separate Python or an image, so that a crash or a hang is reported."""

import dataclasses
import json
import re
import signal
from collections import deque
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from envbuilder.core.errors import BadInput
from envbuilder.core.files import from_plain
from envbuilder.core.hardware import Target
from envbuilder.core.value import Progress
from envbuilder.core.versions import requirement_name
from envbuilder.doctor.environment import Environment, TrialResult, pins_of
from envbuilder.doctor.libraries import bnb_library, unshadowed
from envbuilder.host.fields import printable
from envbuilder.matrix.store import Matrix
from envbuilder.payloads import doctor as payload
from envbuilder.payloads.doctor import BNB_LIBRARY, GPU_KERNELS, GPU_START, NUMPY_EXCHANGE
from envbuilder.smoke.runner import Container, Interpreter

PACKAGES = (
    "torchvision", "torchaudio", "xformers", "flash-attn", "bitsandbytes",
    "transformers", "accelerate", "peft", "datasets", "trl", "diffusers",
)  # fmt: skip
_GRACE = 15  # extra seconds for a payload that never starts, and so cannot enforce its own limit
_SURVEY_LIMIT = 60
_KEPT_LINES = 200


def _run(
    runner: Interpreter | Container,
    arguments: Sequence[str],
    variables: Mapping[str, str],
    on_line: Progress,
    limit: float,
) -> int | None:
    source = Path(payload.__file__).read_text(encoding="utf-8")
    env = {"PYTHONDONTWRITEBYTECODE": "1", "PYTHONIOENCODING": "utf-8:replace", **variables}
    return dataclasses.replace(runner, env=env).run(source, arguments, on_line, limit + _GRACE)


class _Transcript:
    """Splits the payload's output into its events and the text that each trial printed."""

    def __init__(self, progress: Progress) -> None:
        self.survey: object = None
        self.outcomes: dict[str, TrialResult] = {}
        self.running: str | None = None
        self.lines: deque[str] = deque(maxlen=_KEPT_LINES)
        self._progress = progress

    def __call__(self, line: str) -> None:
        event = _event(line)
        if "survey" in event:
            self.survey = event["survey"]
        elif "start" in event:
            self.running = str(event["start"])
            self.lines.clear()
            self._progress(f"Trying {self.running}")
        elif "outcome" in event and self.running:
            self.close(from_plain(event["outcome"], TrialResult, "the environment's answer"))
        elif line.strip():
            self.lines.append(line[:1000])

    def close(self, outcome: TrialResult) -> None:
        error = outcome.error and printable(outcome.error)
        self.outcomes[self.running or ""] = replace(outcome, error=error, output="\n".join(self.lines))
        self.running = None

    def death(self, status: int | None, limit: float) -> TrialResult:
        if status is None or any(line.startswith("Timeout (") for line in self.lines):
            return TrialResult(error=f"it did not finish within {limit:g} s", ending="hung")
        # A shell or a container engine reports a signal as 128 more than its number.
        names = {
            code: member.name for member in signal.Signals for code in (-member.value, 128 + member.value)
        }
        how = f"was killed by {names[status]}" if status in names else f"ended with status {status}"
        last = f": {printable(self.lines[-1])[:300]}" if self.lines else ""
        return TrialResult(error=f"the process {how}{last}", ending="crashed")


def _event(line: str) -> dict[str, Any]:
    # A file name that is not valid UTF-8 gives a lone surrogate, which could not be printed.
    text = re.sub(r"(?<!\\)\\udc[89a-f][0-9a-f]", "?", line.partition(payload.MARK)[2])
    try:
        event = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return event if isinstance(event, dict) else {}


def survey(runner: Interpreter | Container, name: str, limit: float, progress: Progress) -> Environment:
    """Ask an environment what is installed in it, without importing any of its packages."""
    transcript, limit = _Transcript(progress), max(limit, _SURVEY_LIMIT)
    status = _run(runner, ["survey", str(limit)], {}, transcript, limit)
    if transcript.survey is None:
        raise BadInput(
            f"{name} could not list its packages: {transcript.death(status, limit).error}",
            "Give a working Python, 3.6 or later, with --python.",
            code="no-python",
        )
    return from_plain(transcript.survey, Environment, f"the answer of {name}", "Give a Python interpreter.")


def with_trials(
    runner: Interpreter | Container,
    environment: Environment,
    target: Target,
    matrix: Matrix,
    *,
    on_gpu: bool,
    own: Mapping[str, str] = {},
    limit: float,
    progress: Progress,
) -> Environment:
    """Run the trials (imports and GPU kernels) in the environment, and return the environment with their results.

    `own` maps each further package to import to its main module. `on_gpu` adds the trials that need a GPU. `limit` is
    the time for each trial, in seconds.
    """
    pins = pins_of(environment, target, matrix)
    trials = {"torch": ""} if environment.has("torch") else {}
    if trials and environment.has("numpy"):
        trials[NUMPY_EXCHANGE] = ""
    if on_gpu and pins.build and pins.build.variant != "cpu":
        trials |= {GPU_START: "", GPU_KERNELS: ""}
    trials |= {name: "" for name in PACKAGES if environment.has(name)}
    if environment.has("torch") and (library := bnb_library(environment, pins, target)):
        trials[BNB_LIBRARY] = library.path
    outcomes = _attempt(runner, trials, {}, limit, progress)
    failed = [name for name in ("torch", GPU_KERNELS) if name in outcomes and outcomes[name].error]
    if failed and outcomes[failed[0]].ending != "hung" and (cleared := unshadowed(environment)):
        progress("Trying again without the system's CUDA libraries")
        second = _attempt(runner, trials, cleared, limit, progress)
        if failed[0] in second and not second[failed[0]].error:
            return replace(environment, trials=second, shadowed=outcomes[failed[0]])
    for name, module in own.items() if "torch" not in failed else ():
        if (
            name not in trials and requirement_name(name) == name
        ):  # a package's metadata may hold an invalid name
            outcomes |= _attempt(runner, {name: module}, {}, limit, progress)
    return replace(environment, trials=outcomes)


def _attempt(
    runner: Interpreter | Container,
    trials: Mapping[str, str],
    variables: Mapping[str, str],
    limit: float,
    progress: Progress,
) -> dict[str, TrialResult]:
    """Run the trials. After a crash a new process continues with the rest, unless torch itself is what fails."""
    transcript, left = _Transcript(progress), dict(trials)
    while left:
        arguments = ["try", str(limit), *(f"{name}={argument}" for name, argument in left.items())]
        status = _run(runner, arguments, variables, transcript, limit)
        if not left.keys() & transcript.outcomes.keys():
            transcript.running = transcript.running or next(iter(left))
        if transcript.running:
            transcript.close(transcript.death(status, limit))
        failed = {name for name, outcome in transcript.outcomes.items() if outcome.error}
        if "torch" in failed:
            break
        done = {*transcript.outcomes, *([GPU_KERNELS] if GPU_START in failed else [])}
        left = {name: argument for name, argument in left.items() if name not in done}
    if transcript.outcomes.get(GPU_START, TrialResult()).error:
        transcript.outcomes.pop(GPU_KERNELS, None)  # with no GPU, it launched none
    return transcript.outcomes

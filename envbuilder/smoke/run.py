"""Run the smoke test in an interpreter or in an image."""

from pathlib import Path

from envbuilder.containers.engine import Engine, Vendor
from envbuilder.core.errors import Refused, Unavailable
from envbuilder.core.lock import Lock
from envbuilder.core.value import Progress, silent
from envbuilder.lock.lockfile import parse_lock
from envbuilder.payloads.smoke.protocol import MARK, parse
from envbuilder.smoke.payload import SmokeOptions, payload_arguments, payload_source
from envbuilder.smoke.report import SmokeReport, parse_report
from envbuilder.smoke.runner import Container, Interpreter, Runner

__all__ = ["SmokeOptions", "SmokeReport", "smoke_image", "smoke_interpreter"]

IMAGE_LOCK = "/opt/envbuilder/envbuilder.lock"

_DEFAULT = SmokeOptions()
_GRACE = 60  # extra seconds; the payload times out each check, so this only catches a hung payload
_PRINT_LOCK = f"""
import json, os
path = {IMAGE_LOCK!r}
text = open(path, encoding="utf-8", errors="replace").read() if os.path.exists(path) else None
print({MARK!r} + json.dumps(dict(event="lock", text=text)))
"""


def run_checks(runner: Runner, arguments: list[str], limit: float, progress: Progress) -> SmokeReport:
    """Run the smoke test and parse its report. `limit` is each check's time limit in seconds, as set in `arguments`."""
    lines: list[str] = []

    def on_line(line: str) -> None:
        lines.append(line)
        if (event := parse(line)) and event["event"] == "running":
            where = "" if event.get("gpu") is None else f" on GPU {event['gpu']}"
            progress(f"Checking {event.get('name')}{where}")

    status = runner.run(payload_source(), arguments, on_line, limit + _GRACE)
    cause = "it gave no answer in time" if status is None else f"exit status {status}"
    return parse_report("\n".join(lines), cause)


def smoke_interpreter(
    python: Path,
    lock: Lock | None,
    options: SmokeOptions = _DEFAULT,
    progress: Progress = silent,
    env: dict[str, str] | None = None,
) -> SmokeReport:
    """Smoke-test the environment of a Python interpreter. `env` overrides the user's environment variables."""
    runner = Interpreter(python, env or {})
    return run_checks(runner, payload_arguments(lock, options), options.check_limit, progress)


def smoke_image(
    engine: Engine,
    image: str,
    lock: Lock | None,
    options: SmokeOptions = _DEFAULT,
    progress: Progress = silent,
) -> SmokeReport:
    runner, lock = open_image(engine, image, lock, options)
    return run_checks(runner, payload_arguments(lock, options), options.check_limit, progress)


def open_image(
    engine: Engine, image: str, lock: Lock | None, options: SmokeOptions
) -> tuple[Container, Lock | None]:
    """Return a runner for an image, and the lock to check the image against: `lock`, or else the lock inside it."""
    engine.require_image(image)
    lock = lock or image_lock(engine, image)
    return Container(engine, image, gpus_to_pass(engine, lock, options)), lock


def image_lock(engine: Engine, image: str) -> Lock | None:
    lines: list[str] = []
    status = Container(engine, image).run(_PRINT_LOCK, [], lines.append, _GRACE)
    event = next(filter(None, map(parse, lines)), None)
    if event is None:
        cause = lines[-1] if lines else "no answer" if status is None else f"exit status {status}"
        raise Refused(f"cannot read the lock in {image} with its python3: {cause}", "Check the image's name.")
    return None if event["text"] is None else parse_lock(event["text"], f"{IMAGE_LOCK} in {image}")


def gpus_to_pass(engine: Engine, lock: Lock | None, options: SmokeOptions) -> Vendor | None:
    """Return the vendor whose GPUs the container gets, or None if only the checks for the CPU can run."""
    if (options.cpu_only or (lock is not None and lock.target.cpu)) and not options.needs_gpu:
        return None
    vendors: tuple[Vendor, ...] = ("nvidia", "amd")
    if lock is not None:
        vendors = ("amd",) if lock.stack.variant.startswith("rocm") else ("nvidia",)
    vendor = next((vendor for vendor in vendors if engine.has_gpu(vendor)), None)
    if vendor is None and options.needs_gpu:
        kinds = " or ".join(vendor.upper() for vendor in vendors)
        raise Unavailable(
            f"a GPU is required, and {engine.name} runs on a host with no {kinds} GPU and driver",
            "Run this on a GPU node, or without --require-gpu and --quick to test on the CPU alone.",
            code="no-gpu",
        )
    return vendor

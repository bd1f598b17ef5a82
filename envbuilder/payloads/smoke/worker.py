"""Run checks in this process, one for each line on standard input."""

from __future__ import annotations

import json
import sys
import tempfile
import traceback
from importlib import import_module
from pathlib import Path

from . import catalog, devices
from .check import Check, Context, Expected, Failed, Skipped, first_line
from .protocol import emit

_DOCTOR = "Run `envbuilder doctor` to find the cause."


def outcome(check: Check, context: Context) -> dict[str, object]:
    try:
        if context.device != "cpu":
            devices.count(import_module("torch"))
        return {"status": "passed", "detail": check.run(context)}
    except Skipped as reason:
        return {"status": "skipped", "detail": str(reason)}
    except Failed as failure:
        return {"status": "failed", "detail": str(failure), "remedy": failure.remedy}
    except (Exception, SystemExit) as error:
        traceback.print_exc()
        cause: BaseException = error
        while cause.__cause__:  # transformers wraps the import error that matters
            cause = cause.__cause__
        return {"status": "failed", "detail": first_line(cause), "remedy": _DOCTOR}


def serve(group: str, expected: Expected | None) -> None:
    checks = {check.name: check for check in catalog.group(group, expected)}
    # Replace stdin, so that a library that prompts for input cannot consume the name of the next check.
    orders, sys.stdin = sys.stdin, tempfile.TemporaryFile("w+")  # noqa: SIM115
    for order in orders:
        check = checks[json.loads(order)]
        folder = Path(tempfile.mkdtemp(dir=Path.cwd()))
        context = Context(expected, folder, "cuda:0" if check.on_gpu else "cpu")
        result = outcome(check, context)
        sys.stderr.flush()
        emit("outcome", facts=context.facts, **result)

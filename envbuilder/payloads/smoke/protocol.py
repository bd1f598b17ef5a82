"""The smoke test's output: marked lines of JSON, which can be found among whatever else is printed."""

from __future__ import annotations

import json
import sys
from typing import Any

MARK = "@envbuilder-smoke-1 "


def emit(event: str, **fields: object) -> None:
    # The leading newline ends any unfinished line of a progress bar.
    sys.stdout.write(f"\n{MARK}{json.dumps({'event': event, **fields})}\n")
    sys.stdout.flush()


def parse(line: str) -> dict[str, Any] | None:
    """Return the event on a line such as `3: @envbuilder-smoke-1 {"event": "end"}`, or None if it has none."""
    try:
        event, _ = json.JSONDecoder().raw_decode(line.partition(MARK)[2])
    except (ValueError, RecursionError):
        return None
    return event if isinstance(event, dict) and "event" in event else None

"""Handle a request whose own pins cannot run on the target: change the pins with --relax, or else list the changes."""

from collections.abc import Callable

from msgspec.structs import replace

from envbuilder.core.errors import EnvbuilderError
from envbuilder.core.finding import Finding
from envbuilder.core.hardware import Target
from envbuilder.core.lock import Lock
from envbuilder.core.request import Request
from envbuilder.core.sources import offline_by_variable
from envbuilder.matrix.store import Matrix
from envbuilder.rules.refusal import refusal
from envbuilder.rules.relax import relaxed

Pin = Callable[..., tuple[Lock, list[Finding]]]


def relaxed_lock(target: Target, request: Request, matrix: Matrix, pin: Pin) -> tuple[Lock, list[Finding]]:
    """Lock the request after changing the fewest of the user's pins, and return that lock if --relax was given.

    Without --relax, the lock is made only to learn which pins would change, and `Refused` is raised with that list.
    """
    offline = not request.relax and offline_by_variable()
    if offline or not (found := relaxed(target, request, matrix)):
        raise refusal(target, request, matrix)
    opened, verdict = found
    if request.relax:
        return pin(verdict, target, request, matrix, opened=opened)
    try:
        _, findings = pin(verdict, target, request, matrix, opened=opened)
    except EnvbuilderError:  # the rules alone can still say what is wrong
        raise refusal(target, request, matrix) from None
    refused = refusal(target, request, matrix, advise_pins=False)
    moves = [replace(finding, severity="note") for finding in findings if finding.code == "relaxed"]
    others = refused.remedy if "envbuilder explain" not in refused.remedy else ""
    refused.findings = (*refused.findings, *moves)
    refused.remedy = (
        f"Add --relax to make those moves in the lock. Your files stay as they are.\n{others}".strip()
    )
    raise refused

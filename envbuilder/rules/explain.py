"""Explain a choice of stack: why each other stack lost, and what another driver or an image would change."""

from collections.abc import Iterator

from msgspec.structs import replace

from envbuilder.core.finding import Finding
from envbuilder.core.hardware import Gpu, Target
from envbuilder.core.lock import EVIDENCE_WORDS
from envbuilder.core.request import Request
from envbuilder.core.stack import Stack, Verdict
from envbuilder.core.value import Dotted, Value
from envbuilder.core.versions import version
from envbuilder.matrix.store import Matrix
from envbuilder.rules.hardware import target_findings
from envbuilder.rules.refusal import newer_drivers
from envbuilder.rules.select import Selector, select


class Loser(Value, frozen=True, kw_only=True):
    stack: Stack
    findings: tuple[Finding, ...]  # the reasons why the stack was not chosen


class Upgrade(Value, frozen=True, kw_only=True):
    driver: Dotted  # the first driver branch that gives this result
    stack: str | None
    drops: tuple[Finding, ...] = ()
    dropped: tuple[Gpu, ...] = ()


def losers(winner: Verdict | None, target: Target, request: Request, matrix: Matrix) -> list[Loser]:
    """List the other built-in stacks, each with the reason why it was not chosen."""
    selector = Selector(target, request, matrix)
    found = []
    for row in selector.curated:
        build = selector.build_of(row)
        if build and (winner is None or winner.stack.name != row.id):
            verdict = selector.verdict(build, row, adapt=bool(request.requirements) or winner is None)
            reasons = verdict.blockers or (_outranked(verdict, winner, request) if winner else [])
            stack = verdict.stack
            # Show that this stack was tested, although it does not fit this target.
            if verdict.blockers and (shipped := matrix.shipped(row)):
                stack = replace(stack, evidence=shipped.evidence)
            found.append(Loser(stack=stack, findings=tuple(reasons)))
    return found


def _outranked(loser: Verdict, winner: Verdict, request: Request) -> list[Finding]:
    ours, theirs = loser.stack, winner.stack
    if request.prefer == "proven" and len(loser.failures) > len(winner.failures):
        return loser.failures
    if request.prefer == "proven" and ours.evidence == "derived" != theirs.evidence:
        name, needed, found = "less-evidence", EVIDENCE_WORDS[theirs.evidence], EVIDENCE_WORDS[ours.evidence]
    elif ours.build.index == "torch" != theirs.build.index and request.prefer == "proven":
        name, needed, found = "needs-torch-index", "the default index", "the official torch index"
    elif version(ours.build.version) != version(theirs.build.version):
        newer = version(ours.build.version) > version(theirs.build.version)
        name, needed, found = "not-the-recipe" if newer else "older", theirs.build.label, ours.build.label
    else:
        name, needed, found = "older", theirs.name, ours.name
    message = f"it would work, and ranks lower: {found}, against {needed}"
    return [Finding(code=name, severity="note", message=message, needed=needed, found=found)]


def upgrades(winner: Verdict | None, target: Target, request: Request, matrix: Matrix) -> Iterator[Upgrade]:
    """Yield each newer driver branch that would change the chosen stack, up to the first that drops one of the GPUs."""
    last = winner.stack.name if winner else None
    for driver in newer_drivers(target, matrix):
        upgraded, branch = replace(target, driver=driver), Dotted(str(matrix.branch(driver)))
        drops = {
            gpu: finding
            for gpu in target.gpus
            for finding in target_findings(replace(upgraded, gpus=(gpu,)), matrix)
            if finding.code == "driver-dropped-gpu"
        }
        if drops:
            yield Upgrade(driver=branch, stack=None, drops=tuple(drops.values()), dropped=tuple(drops))
            return
        verdict = select(upgraded, request, matrix)
        if verdict and verdict.stack.name != last:
            last = verdict.stack.name
            yield Upgrade(driver=branch, stack=last)


def alternatives(winner: Verdict, target: Target, request: Request, matrix: Matrix) -> Iterator[Finding]:
    """Yield notes on a newer torch that one flag would give, and on what that would cost."""
    ours = version(winner.stack.build.version)
    if target.glibc and target.glibc < Dotted("2.28") and not target.container:
        inside = select(replace(target, container=True, glibc=None), request, matrix)
        if inside and (inside.stack.name != winner.stack.name or inside.stack.pins != winner.stack.pins):
            yield Finding(
                code="image-gives-more",
                severity="note",
                message=f"glibc {target.glibc} limits this host to older packages: an image gives it {inside.stack.name}, "
                f"{EVIDENCE_WORDS[inside.stack.evidence]}",
                remedy="Add --container, or run `envbuilder docker build`.",
            )
    if request.prefer == "proven" and ours.major < 2 and not (request.torch or request.stack):
        newest = select(target, replace(request, prefer="newest"), matrix)
        if newest and version(newest.stack.build.version) > ours:
            build = newest.stack.build
            costs = [EVIDENCE_WORDS[newest.stack.evidence], *(failure.message for failure in newest.failures)]
            origin = " from the official torch index" if build.index == "torch" else ""
            yield Finding(
                code="newer-available",
                severity="note",
                message=f"--prefer newest gives {build.label}{origin}: {'; '.join(costs)}",
            )


def reasons(winner: Verdict, target: Target, request: Request, matrix: Matrix) -> str:
    """Say in one sentence why this stack was chosen over the next newer built-in stack."""
    if request.stack:
        return "--stack names it, and it passes every rule"
    selector = Selector(target, request, matrix)
    ours = version(winner.stack.build.version)
    newer = [
        (row, build)
        for row in selector.curated
        if version(row.torch) > ours and (build := selector.build_of(row))
    ]
    if not newer:
        return "the newest stack, and it passes every rule"
    row, build = min(newer, key=lambda pair: (pair[1].index != "default", version(pair[0].torch)))
    verdict = selector.verdict(build, row, adapt=bool(request.requirements))
    reason = (verdict.blockers or _outranked(verdict, winner, request))[0]
    return f"the best stack that fits. The next newer one, {row.id}, was not chosen: {reason.message}"

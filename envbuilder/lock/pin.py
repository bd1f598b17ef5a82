"""Turn the chosen stack into a lock: from its shipped lock if that is enough, or else by resolving with uv."""

import os
from pathlib import Path

from msgspec.structs import replace

from envbuilder.core.errors import BadInput
from envbuilder.core.finding import Finding
from envbuilder.core.hardware import Target
from envbuilder.core.lock import Lock, ProofRecord
from envbuilder.core.request import Request
from envbuilder.core.sources import Sources
from envbuilder.core.stack import Verdict
from envbuilder.core.value import Progress, silent
from envbuilder.core.variables import expanded, name_token
from envbuilder.lock.assemble import assemble, package_notes
from envbuilder.lock.outcome import Outcome, unworkable
from envbuilder.lock.projects import with_projects
from envbuilder.lock.render.local_wheels import still_built
from envbuilder.lock.stored import stored_request
from envbuilder.lock.torch_index import OFFICIAL, root_of
from envbuilder.matrix.evidence import digest
from envbuilder.matrix.store import Matrix
from envbuilder.repair.judge import judged


def pin(
    verdict: Verdict,
    target: Target,
    request: Request,
    matrix: Matrix,
    *,
    sources: Sources,
    folder: Path,
    previous: Lock | None = None,
    progress: Progress = silent,
    opened: Request | None = None,
) -> tuple[Lock, list[Finding]]:
    """Make the lock for the chosen stack, and return it with its findings.

    Versions of a `previous` lock are kept where possible. Paths are stored relative to `folder`. With --relax, `opened`
    is the request without the version ranges that cannot work: `opened` is then resolved, and `request` is stored.
    """
    stated = sources.torch_index_url or request.torch_index_url or (previous and previous.stack.torch_index)
    torch_index = root_of(expanded(stated or OFFICIAL))
    name_token(torch_index, "ENVBUILDER_TORCH_INDEX_TOKEN")
    # Run the proof again if the last lock was made without it, or if some of its packages were unreadable.
    earlier = previous.coverage if previous and previous.proved and previous.proof else None
    # Also run it again for any lock with --code, since the code may have changed.
    unproved = request.proof and (
        bool(request.code)
        or (verdict.stack.evidence == "derived" and (not earlier or bool(earlier.unreadable)))
    )
    waived = judged(verdict.findings, (), request.ignore)
    outcome = Outcome(
        replace(verdict, findings=tuple(waived)), target, previous.caps if previous else (), earlier
    )
    if not verdict.stack.packages or unproved:
        from envbuilder.lock.online import Online

        outcome = Online(
            opened or request, matrix, sources, torch_index, folder, previous, progress, request
        ).settle(verdict, target)
    verdict = outcome.verdict
    if verdict.blockers:
        raise unworkable(verdict, target)
    channel = sources.conda_channel or (previous.conda_channel if previous else None)
    stored = stored_request(request, folder)
    packages = with_projects(verdict.stack.packages, stored)
    stack = replace(
        verdict.stack, packages=packages, evidence=matrix.evidence(packages, verdict.stack.python)
    )
    lock = assemble(
        stack,
        outcome.target,
        stored,
        matrix,
        torch_index=torch_index,
        channel=channel,
    )
    coverage = outcome.coverage if stack.evidence == "derived" else None
    lock = replace(
        lock,
        caps=outcome.caps if stack.evidence == "derived" else (),
        proved=digest(lock.packages) if coverage else None,
        proof=ProofRecord.of(coverage) if coverage else None,
        overlays=overlay_names(matrix, folder),
        built_wheels=still_built(previous, lock),
    )
    if (
        previous
        and previous.packages
        and (previous.base_image, previous.request.base_image) == (lock.base_image, request.base_image)
    ):
        lock = replace(lock, base_pin=previous.base_pin)  # the base image's digest is kept until --upgrade
    return lock, [*verdict.findings, *package_notes(lock)]


def overlay_names(matrix: Matrix, folder: Path) -> tuple[str, ...]:
    """Return the --matrix folders as a lock stores them: relative if they are inside the project, else absolute."""
    paths = [overlay.absolute() for overlay in matrix.overlays]
    inside = Path.cwd()
    return tuple(
        (Path(os.path.relpath(path, folder.absolute())) if path.is_relative_to(inside) else path).as_posix()
        for path in paths
    )


def with_overlays(matrix: Matrix, previous: Lock | None, folder: Path) -> Matrix:
    """Return the matrix with the overlays that the last lock was made with, unless --matrix names others."""
    if matrix.overlays or not (previous and previous.overlays):
        return matrix
    paths = [Path(os.path.normpath(folder / name)) for name in previous.overlays]
    if lost := [path for path in paths if not path.is_dir()]:
        raise BadInput(
            f"the lock in {folder} was made with --matrix {lost[0]}, which is not there",
            "Give --matrix that folder's new path, or give --fresh to lock without it.",
        )
    return Matrix(paths)

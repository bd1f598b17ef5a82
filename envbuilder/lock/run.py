"""`lock`: from flags, the stored request and the last lock, to a folder of outputs."""

from functools import partial
from pathlib import Path

from msgspec.structs import replace

from envbuilder.core.errors import BadInput
from envbuilder.core.files import to_plain
from envbuilder.core.finding import Finding
from envbuilder.core.folder import stale_files, write_folder
from envbuilder.core.hardware import Target
from envbuilder.core.lock import LOCK_NAME, Lock
from envbuilder.core.request import Request
from envbuilder.core.sources import Sources
from envbuilder.core.stack import Verdict
from envbuilder.core.turns import taking_turns
from envbuilder.core.value import Progress, Value, silent
from envbuilder.host.target import TargetFlags
from envbuilder.lock.changes import VersionChange, changed_inputs, losses, moves
from envbuilder.lock.lockfile import read_as_written, read_lock
from envbuilder.lock.pin import pin, with_overlays
from envbuilder.lock.projects import without_projects
from envbuilder.lock.render.local_wheels import wheel_copies
from envbuilder.lock.render.outputs import OPTIONAL, pylock_file, render, site_files
from envbuilder.lock.settings import (
    SETTINGS_NAME,
    Settings,
    dump_settings,
    find_settings,
    site_sources,
)
from envbuilder.lock.settings_edit import edited_settings
from envbuilder.lock.stored import stored_request
from envbuilder.matrix.store import Matrix
from envbuilder.repair.judge import judged
from envbuilder.rules.explain import alternatives, reasons
from envbuilder.rules.select import Selector, select

_SAID_ONCE = (
    "assumed-platform",
    "stored-request",
    "discovered",
    "dated",
    "freeze",
    "left-out",
    "git-to-release",
)


class Locked(Value, frozen=True, kw_only=True):
    lock: Lock
    folder: Path
    files: tuple[str, ...] = ()
    why: str = ""
    findings: tuple[Finding, ...] = ()
    moved: tuple[VersionChange, ...] | None = None  # None where there was no lock before
    is_edit: bool = False  # `add`, `remove` or `run` changed a lock whose findings the user has already seen

    @property
    def news(self) -> list[Finding]:
        """The findings to print. After an edit, findings about packages whose versions did not change are left out."""
        if not self.is_edit or self.moved is None:
            return list(self.findings)
        moved = {move.package for move in self.moved}
        return [
            finding
            for finding in self.findings
            if finding.severity == "error"
            or (moved.intersection(finding.packages) if finding.packages else finding.code not in _SAID_ONCE)
        ]

    def as_json(self) -> dict[str, object]:
        stack = self.lock.stack
        return {
            "stack": stack.name,
            "python": str(stack.python),
            "cuda": to_plain(stack.cuda),
            "variant": stack.variant,
            "evidence": stack.evidence,
            "why": self.why,
            "folder": str(self.folder),
            "files": list(self.files),
            "pins": self.lock.pins,
            "moved": [move.as_json() for move in self.moved or ()],
            "proof": self.lock.coverage.as_json(),
            "caps": [{"requirement": cap.requirement, "reason": cap.reason} for cap in self.lock.caps],
            "findings": [finding.as_json() for finding in self.findings],
        }


class Inputs(Value, frozen=True, kw_only=True):
    """Everything that was read from the flags and the user's files: the target, the request and the mirrors."""

    settings: Settings
    target: Target
    request: Request
    sources: Sources
    findings: tuple[Finding, ...]


def read_inputs(
    flags: Settings,
    folder: Path | None,
    matrix: Matrix,
    *,
    fresh: bool = False,
    anew: bool = False,
    previous: Lock | None = None,
    progress: Progress = silent,
) -> Inputs:
    path = None if fresh else find_settings(folder)
    settings = flags if fresh else flags.over_stored(folder)
    target, findings = settings.target.resolve(matrix, container=bool(settings.container))
    if path and (taken := _taken(flags, settings)):
        message = f"taken from {path}: {', '.join(taken)}"
        findings.append(
            Finding(code="stored-request", severity="note", message=message, remedy="--fresh ignores it.")
        )
    sources = site_sources(settings, matrix)
    known = previous.request.model if previous else None
    request = settings.request.resolve(matrix, folder, sources, progress, known=known, anew=anew)
    findings += request.findings
    return Inputs(
        settings=settings, target=target, request=request, sources=sources, findings=tuple(findings)
    )


def _taken(flags: Settings, merged: Settings) -> list[str]:
    before, after = ({**to_plain(side.target), **to_plain(side.request)} for side in (flags, merged))
    return [key for key in after if key not in before] + (
        ["container"] if flags.container is None and bool(merged.container) else []
    )


class LockOptions(Value, frozen=True, kw_only=True):
    upgrade: bool = False
    upgrade_packages: tuple[str, ...] = ()
    fresh: bool = False
    force: bool = False
    pylock: bool | None = None
    conda_lock: bool | None = None
    preferred: tuple[tuple[str, str], ...] = ()  # the versions of the project's other targets
    merged: bool = False  # the flags are already merged with the stored request
    is_edit: bool = False  # see `Locked.is_edit`
    save: bool = True  # whether to write envbuilder.yaml beside the lock


class Draft(Value, frozen=True, kw_only=True):
    """A lock and its files, none of which is written yet."""

    locked: Locked
    files: dict[str, bytes]
    force: bool = False
    fresh: bool = False

    def ordered_files(self) -> dict[str, bytes]:
        """Return the files in the order to write them, with the lock last, so that `run` notices an
        interrupted write.
        """
        return dict(
            sorted(self.files.items(), key=lambda file: (file[0] != SETTINGS_NAME, file[0] == LOCK_NAME))
        )


def draft_lock(
    folder: Path, flags: Settings, matrix: Matrix, options: LockOptions, progress: Progress = silent
) -> Draft:
    """Make a lock and render its files, but write nothing. Raises `Refused` if no stack fits."""
    previous = _previous(folder, options.force)
    matrix = matrix if options.fresh else with_overlays(matrix, previous, folder)
    inputs = read_inputs(
        flags,
        folder,
        matrix,
        fresh=options.fresh or options.merged,
        anew=options.fresh or options.upgrade,
        previous=previous,
        progress=progress,
    )
    if options.preferred:
        inputs = replace(
            inputs,
            request=replace(
                inputs.request,
                preferred=(*(inputs.request.preferred if inputs.request.code else ()), *options.preferred),
            ),
        )

    def choose(request: Request, kept: Lock | None) -> tuple[Lock, str, list[Finding]]:
        return _chosen(replace(inputs, request=request), kept, folder, matrix, options, progress)

    if options.upgrade_packages and previous and not options.upgrade:
        from envbuilder.lock.upgrade import upgraded

        lock, why, findings = upgraded(
            options.upgrade_packages, inputs.request, previous, inputs.sources, matrix, choose
        )
    else:
        lock, why, findings = choose(inputs.request, previous)
    files = render(lock) | pylock_file(lock, folder, options.pylock, inputs.sources, progress)
    files |= site_files(lock, folder, inputs.sources, options.conda_lock, progress, anew=options.upgrade)
    files |= _settings_file(inputs, folder, options.fresh) if options.save else {}
    locked = Locked(
        lock=lock,
        folder=folder,
        files=tuple(files),
        why=why,
        findings=(
            *findings,
            *(losses(previous, lock) if previous and not (options.merged or options.fresh) else ()),
            *inputs.findings,
        ),
        moved=tuple(moves(previous, lock)) if previous else None,
        is_edit=options.is_edit,
    )
    return Draft(locked=locked, files=files, force=options.force, fresh=options.fresh)


def _chosen(
    inputs: Inputs,
    previous: Lock | None,
    folder: Path,
    matrix: Matrix,
    options: LockOptions,
    progress: Progress,
) -> tuple[Lock, str, list[Finding]]:
    target, request, anew = inputs.target, inputs.request, options.upgrade or options.fresh
    if previous and previous.request.as_of != request.as_of:
        anew = True
    if previous and target.matches(previous.target) and target.glibc != previous.target.glibc and not anew:
        target = previous.target  # its glibc was raised
    verdict = None if anew else _kept(previous, replace(inputs, target=target), folder, matrix)
    why = "the stack that was locked before, which still fits; give --upgrade to choose again"
    chosen = select(target, request, matrix) if verdict is None or not request.requirements else None
    lock_with = partial(pin, sources=inputs.sources, folder=folder, progress=progress)
    kept = previous and (replace(previous, packages=(), caps=(), proved=None) if anew else previous)
    if verdict is None and chosen is None:
        from envbuilder.lock.relax import relaxed_lock

        lock, findings = relaxed_lock(target, request, matrix, partial(lock_with, previous=kept))
        return lock, "the nearest to your own pins that runs on this target", findings
    if chosen and (verdict is None or chosen.stack.packages == verdict.stack.packages != ()):
        nearest = "the nearest that fits to the versions of " + (
            request.as_of[:10] if request.as_of else "the repository" if request.code else "your other lock"
        )
        verdict, why = (
            chosen,
            nearest if "torch" in dict(request.preferred) else reasons(chosen, target, request, matrix),
        )
    assert verdict is not None
    advice = [] if request.dated_by_commit else list(alternatives(verdict, target, request, matrix))
    if options.upgrade:
        stated = {name: number for name, number in verdict.stack.pins.items() if _is_stated(name, matrix)}
        verdict = replace(verdict, stack=replace(verdict.stack, pins=stated, packages=()))
    lock, findings = lock_with(verdict, target, request, matrix, previous=kept)
    if lock.stack.name != verdict.stack.name and not request.as_of:
        why, advice = "it has the torch that your requirements need", []
    return lock, why, [*findings, *advice]


def _is_stated(name: str, matrix: Matrix) -> bool:
    """Return whether the matrix decides this package's version. Other packages upgrade to the index's newest."""
    return name in matrix.tracked and matrix.tracked[name].declares


def _previous(folder: Path, force: bool) -> Lock | None:
    try:
        return read_lock(folder) if (folder / LOCK_NAME).exists() else None
    except BadInput:
        if force:
            return None
        raise


def same_stack_asked(first: Request, second: Request) -> bool:
    """Return whether two requests differ only in the user's own packages, and so may keep the same stack."""
    own = dict.fromkeys(
        ("requirements", "extra_indexes", "find_links", "base_image", "prebuilt", "only_binary", "ignore"), ()
    ) | dict.fromkeys(("code", "imports", "projects", "import_paths", "relax"), ())
    return replace(stored_request(first, Path()), **own) == replace(stored_request(second, Path()), **own)


def _kept(previous: Lock | None, inputs: Inputs, folder: Path, matrix: Matrix) -> Verdict | None:
    """Return the last lock's stack if only the user's own packages have changed and it still fits, or else None."""
    if previous is None or not inputs.target.matches(previous.target):
        return None
    request = stored_request(inputs.request, folder)
    if not same_stack_asked(request, previous.request):
        return None
    selector = Selector(inputs.target, inputs.request, matrix)
    # A local package may have changed its own requirements.
    temporary = any(line.temporary for line in inputs.request.requirements)
    same = replace(request, base_image=None) == replace(previous.request, base_image=None)
    local = any(package.path for package in without_projects(previous.packages, previous.request))
    if same and not (temporary or local or _forbidden_builds(previous)):
        verdict = selector.locked(previous)
        if verdict and not verdict.blockers:
            return verdict
    verdict = selector.kept(previous)
    if verdict and verdict.failures:
        chosen = select(inputs.target, inputs.request, matrix)
        return None if chosen and len(chosen.failures) < len(verdict.failures) else verdict
    return verdict


def _settings_file(inputs: Inputs, folder: Path, fresh: bool) -> dict[str, bytes]:
    """Return envbuilder.yaml's new contents if the request changed. A file that the user wrote is never rewritten."""
    settings, path = inputs.settings, folder / SETTINGS_NAME
    if settings.target.host == "-":  # standard input cannot be read again
        settings = replace(settings, target=_described(inputs.target))
    found = find_settings(folder)
    if found and found != path:
        return {}
    heading = dump_settings(Settings(), folder).encode()[:30]
    if found and folder.resolve() == Path.cwd() and not path.read_bytes().startswith(heading):
        return {}
    data = edited_settings(path, settings, fresh=fresh)
    return {} if found and not fresh and data == path.read_bytes() else {SETTINGS_NAME: data}


def _described(target: Target) -> TargetFlags:
    return TargetFlags(
        gpus=tuple(gpu.architecture or "" for gpu in target.gpus),
        driver=to_plain(target.driver),
        glibc=to_plain(target.glibc),
        os="wsl" if target.wsl else target.os,
        machine=target.machine,
    )


def unmet_flags(
    lock: Lock,
    folder: Path,
    flags: Settings,
    matrix: Matrix,
    progress: Progress = silent,
    *,
    merged: bool = False,
) -> list[str]:
    """List the ways in which the lock differs from what the flags and the stored request ask for.

    `merged` means that `flags` already includes the stored request.
    """
    settings = flags if merged else flags.over_stored(folder)
    # With no target named, the lock's own is meant: CI has no GPU to detect.
    target, request = lock.target, lock.request
    if settings.target.given:
        target, _ = settings.target.resolve(matrix, container=bool(settings.container))
    if find_settings(folder) or flags != Settings():
        asked = settings.request.resolve(
            matrix, folder, site_sources(settings, matrix), progress, known=lock.request.model
        )
        request = stored_request(asked, folder)
    # A lock of 0.1.0 may hold a local wheel's absolute path.
    changes = changed_inputs(
        replace(lock, request=stored_request(lock.request, folder)), target, stored_request(request, folder)
    )
    return changes + [f"{name} may no longer be built from source" for name in _forbidden_builds(lock)]


def _forbidden_builds(lock: Lock) -> list[str]:
    """List the lock's packages that pip's or uv's settings now forbid building from source."""
    if not any(package.needs_build for package in lock.packages):
        return []
    from envbuilder.lock.building import forbidden_builds
    from envbuilder.lock.sources import complete

    return forbidden_builds(lock.packages, complete(Sources()))


def check_folder(
    folder: Path, flags: Settings, matrix: Matrix, progress: Progress = silent, *, merged: bool = False
) -> Locked:
    """Check that a lock and its files are up to date, for `lock --check`.

    Anything stale is an error in the findings.
    """

    def stale(message: str, remedy: str = "Run `envbuilder lock`.") -> Finding:
        return Finding(code="stale-lock", severity="error", message=message, remedy=remedy)

    lock = read_lock(folder)
    matrix = with_overlays(matrix, lock, folder)
    findings = [stale(change) for change in unmet_flags(lock, folder, flags, matrix, progress, merged=merged)]
    if read_as_written(folder) != lock:
        findings.append(stale("the lock's packages were edited after it was tested or proved"))
    for name in stale_files(
        _outputs(lock) | wheel_copies(lock, folder) | pylock_file(lock, folder, None, None), folder
    ):
        state = "differs from the lock" if (folder / name).exists() else "is missing"
        findings.append(stale(f"{folder / name} {state}", "Run `envbuilder render`."))
    verdict = Selector(lock.target, lock.request, matrix).locked(lock)
    return Locked(
        lock=lock,
        folder=folder,
        findings=(*findings, *judged(verdict.blockers if verdict else (), (), lock.request.ignore)),
    )


def render_folder(
    place: Path,
    *,
    output: Path | None = None,
    force: bool = False,
    pylock: bool | None = None,
    sources: Sources | None = None,
    progress: Progress = silent,
) -> list[Path]:
    """Write the output files of the lock at `place` again: beside it, or into `output` with a copy of the lock."""
    folder = place if place.is_dir() else place.parent
    with taking_turns(output or folder, progress):
        lock = read_lock(place)
        files = _outputs(lock) if output is None or output.resolve() == folder.resolve() else render(lock)
        files |= pylock_file(lock, output or folder, pylock, sources or Sources(), progress)
        files |= site_files(lock, output or folder, sources or Sources(), None, progress)
        files |= wheel_copies(lock, folder)
        write_folder(files, output or folder, force, optional=OPTIONAL)
    return [(output or folder) / name for name in files]


def _outputs(lock: Lock) -> dict[str, bytes]:
    return {name: data for name, data in render(lock).items() if name != LOCK_NAME}

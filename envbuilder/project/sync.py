"""Bring a project's lock and environment up to date. Packages that were installed by hand are kept."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from envbuilder.core.errors import EnvbuilderError, Refused
from envbuilder.core.lock import LOCK_NAME, Lock
from envbuilder.core.output import print_findings, progress
from envbuilder.core.request import Request
from envbuilder.core.turns import taking_turns
from envbuilder.core.value import Progress
from envbuilder.core.versions import requirement_name
from envbuilder.host.target import TargetFlags
from envbuilder.install.run import install_lock
from envbuilder.install.stamp import is_current, write_stamp
from envbuilder.lock.lockfile import read_lock
from envbuilder.lock.options import mirror_variables
from envbuilder.lock.pin import with_overlays
from envbuilder.lock.request import RequestFlags
from envbuilder.lock.run import Locked, LockOptions, unmet_flags
from envbuilder.lock.settings import SETTINGS_NAME, Settings, find_settings, site_sources
from envbuilder.lock.targets import draft_locks, settings_by_target
from envbuilder.lock.writing import project_turn, write_drafts
from envbuilder.matrix.store import Matrix
from envbuilder.project.brief import brief_progress, clear_progress, print_briefly
from envbuilder.project.change import added
from envbuilder.project.script import is_covered, launchers_in, script_in


def bring_up_to_date(
    folder: Path, place: Path, words: Sequence[str], given: Mapping[str, Any], *, locked: bool
) -> None:
    """Lock again and install, if that is needed to run the command `words`.

    `place` is the folder of this machine's lock in the project's `folder`. `given` has the options of `run` that `lock`
    also takes. With `locked`, an out-of-date lock raises `Refused` and is not remade.
    """
    progress, script = brief_progress, script_in(words)
    with project_turn(folder, progress), taking_turns(place, progress):
        if not given and is_current(place / ".venv", script):  # another run updated it while this one waited
            return
        has_lock = (place / LOCK_NAME).exists()
        flags = _flags(folder, words, given, has_lock=has_lock, may_add=not locked)
        settings = flags.over_stored(folder)
        own = _own(settings, place)
        if not has_lock and (own is not settings or settings.request.code or find_settings(folder)):
            matrix, changes = Matrix(), [f"{place} has no lock"]
        else:
            lock = read_lock(place)
            matrix = with_overlays(Matrix(), lock, place)
            changes = unmet_flags(
                lock, folder if own is settings else place, own, matrix, progress, merged=True
            )
        if changes and locked:
            raise Refused(
                f"the lock in {place} is not current: {'; '.join(changes)}",
                "Run `envbuilder lock` to update it.",
                code="stale-lock",
            )
        try:
            if changes:
                options = LockOptions(merged=True, save=flags != mirror_variables())
                for result in write_drafts(
                    draft_locks(folder, settings, matrix, options, progress), folder
                ).values():
                    print_briefly(result)
            if changes or not is_current(place / ".venv", script):
                _stamp(place, folder, _install(read_lock(place), place, settings, matrix, progress))
        finally:
            clear_progress()


def _flags(
    folder: Path, words: Sequence[str], given: Mapping[str, Any], *, has_lock: bool, may_add: bool
) -> Settings:
    """Return the flags with which `run` locks.

    With `may_add`, the script in `words` is added to --code, if the project is new or already uses --code.
    """
    stored, script = Settings().over_stored(folder).request, script_in(words)
    target = TargetFlags(
        **{key: value for key, value in given.items() if key in TargetFlags.__struct_fields__}
    )
    request = RequestFlags(
        **{key: value for key, value in given.items() if key in RequestFlags.__struct_fields__}
    )
    packages = list(request.packages)
    is_new = not (has_lock or find_settings(folder))
    if script and may_add and (is_new or stored.code):
        request = (
            request if is_covered(script, stored.code) else replace(request, code=(*stored.code, script))
        )
        packages += [
            name for name in launchers_in(words) if name not in map(requirement_name, stored.packages)
        ]
    if packages:
        request = replace(
            request, packages=tuple(added(packages)(Settings(request=stored), folder / SETTINGS_NAME))
        )
    if request.ignore:
        request = replace(request, ignore=tuple(dict.fromkeys((*stored.ignore, *request.ignore))))
    return replace(mirror_variables(), target=target, request=request)


@contextmanager
def installing(results: Sequence[Locked], folder: Path, settings: Settings, matrix: Matrix) -> Iterator[None]:
    """Install new locks before the `with` block writes them. If either step fails, reinstall the locks on disk."""
    read: dict[Path, Request] = {}
    with ExitStack() as turns:
        try:
            for result in results:
                turns.enter_context(taking_turns(result.folder, progress))
                read[result.folder] = Request()
                read[result.folder] = _install(result.lock, result.folder, settings, matrix)
            yield
        except EnvbuilderError as error:
            for place in read:
                progress(f"Putting {place / '.venv'} back as it was")
                with suppress(EnvbuilderError):  # it has no stamp now, so the next `run` tries again
                    _install(read_lock(place), place, settings, matrix)
            error.remedy = f"{error.remedy} {SETTINGS_NAME} and the lock were not changed.".strip()
            raise
        for place, request in read.items():
            _stamp(place, folder, request)


def _own(settings: Settings, place: Path) -> Settings:
    return settings_by_target(settings).get(place.name, settings)


def _install(
    lock: Lock, place: Path, settings: Settings, matrix: Matrix, progress: Progress = progress
) -> Request:
    """Install the lock, and return the request. Its `files` are those whose change makes the environment out of date."""
    own = _own(settings, place)
    sources = site_sources(own, matrix)
    request = own.request.resolve(matrix, place, sources, known=lock.request.model)
    sources = replace(sources, index_url=sources.index_url or request.index_url)
    installed = install_lock(lock, place, place / ".venv", sources, exact=False, progress=progress)
    clear_progress()
    print_findings(installed.findings, err=True)
    return replace(request, files=(*request.files, *filter(None, [own.target.host])))


def _stamp(place: Path, folder: Path, request: Request) -> None:
    # pyproject.toml and uv.toml are included because uv's `exclude-newer` sets the lock's date.
    settings = (Path(SETTINGS_NAME), folder / SETTINGS_NAME, Path("pyproject.toml"), Path("uv.toml"))
    write_stamp(
        place / ".venv", [place / LOCK_NAME, *settings, *map(Path, request.files)], map(Path, request.code)
    )

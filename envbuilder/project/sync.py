"""Bring a project's lock and environment up to date. What was installed by hand stays."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from msgspec.structs import replace

from envbuilder.core.errors import EnvbuilderError, Refused
from envbuilder.core.lock import LOCK_NAME, Lock
from envbuilder.core.output import print_findings, progress
from envbuilder.core.turns import taking_turns
from envbuilder.install.run import install_lock
from envbuilder.install.stamp import is_current, write_stamp
from envbuilder.lock.command import print_locked
from envbuilder.lock.lockfile import read_lock
from envbuilder.lock.options import mirror_variables
from envbuilder.lock.pin import with_overlays
from envbuilder.lock.run import Locked, LockOptions, unmet_flags
from envbuilder.lock.settings import SETTINGS_NAME, Settings, site_sources
from envbuilder.lock.targets import draft_locks, settings_by_target
from envbuilder.lock.writing import project_turn, write_drafts
from envbuilder.matrix.store import Matrix


def bring_up_to_date(folder: Path, place: Path, *, locked: bool) -> None:
    """`place` is this machine's lock in the project's `folder`."""
    with project_turn(folder, progress), taking_turns(place, progress):
        if is_current(place / ".venv"):  # another run has just seen to it
            return
        settings = mirror_variables().over_stored(folder)
        own = _own(settings, place)
        if own is not settings and not (place / LOCK_NAME).exists():
            matrix, changes = Matrix(), [f"the target {place.name} has no lock"]
        else:
            lock = read_lock(place)
            matrix = with_overlays(Matrix(), lock, place)
            changes = unmet_flags(
                lock, folder if own is settings else place, own, matrix, progress, merged=True
            )
        if changes and locked:
            raise Refused(
                f"the lock in {place} is not current: {'; '.join(changes)}",
                "Run `envbuilder lock`.",
                code="stale-lock",
            )
        if changes:
            drafts = draft_locks(folder, settings, matrix, LockOptions(merged=True, save=False), progress)
            for result in write_drafts(drafts, folder).values():
                print_locked(result, matrix, err=True)
        _stamp(place, folder, _install(read_lock(place), place, settings, matrix))


@contextmanager
def installing(results: Sequence[Locked], folder: Path, settings: Settings, matrix: Matrix) -> Iterator[None]:
    """Install locks that the block then writes. If either step fails, go back to the locks that are on disk."""
    read: dict[Path, tuple[str, ...]] = {}
    with ExitStack() as turns:
        try:
            for result in results:
                turns.enter_context(taking_turns(result.folder, progress))
                read[result.folder] = ()
                read[result.folder] = _install(result.lock, result.folder, settings, matrix)
            yield
        except EnvbuilderError as error:
            for place in read:
                progress(f"Putting {place / '.venv'} back as it was")
                with suppress(EnvbuilderError):  # it has no stamp now, so the next `run` tries again
                    _install(read_lock(place), place, settings, matrix)
            error.remedy = f"{error.remedy} {SETTINGS_NAME} and the lock were not changed.".strip()
            raise
        for place, files in read.items():
            _stamp(place, folder, files)


def _own(settings: Settings, place: Path) -> Settings:
    return settings_by_target(settings).get(place.name, settings)


def _install(lock: Lock, place: Path, settings: Settings, matrix: Matrix) -> tuple[str, ...]:
    """Returns the files that the request is read from."""
    own = _own(settings, place)
    sources = site_sources(own, matrix)
    request = own.request.resolve(matrix, place, sources, known=lock.request.model)
    sources = replace(sources, index_url=sources.index_url or request.index_url)
    installed = install_lock(lock, place, place / ".venv", sources, exact=False, progress=progress)
    print_findings(installed.findings, err=True)
    return (*request.files, *filter(None, [own.target.host]))


def _stamp(place: Path, folder: Path, read: Sequence[str]) -> None:
    # uv's settings may give a date.
    settings = (Path(SETTINGS_NAME), folder / SETTINGS_NAME, Path("pyproject.toml"), Path("uv.toml"))
    write_stamp(place / ".venv", [place / LOCK_NAME, *settings, *map(Path, read)])

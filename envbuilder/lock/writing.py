"""Write all of a project's locks together, and remove the files of targets that it no longer has."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from envbuilder.core.files import read_text
from envbuilder.core.folder import is_ours, write_folder
from envbuilder.core.jinja import MARK
from envbuilder.core.lock import LOCK_NAME
from envbuilder.core.turns import taking_turns
from envbuilder.core.value import Progress
from envbuilder.lock.render.local_wheels import LOCKED_WHEELS
from envbuilder.lock.render.outputs import OUTPUTS
from envbuilder.lock.run import Draft, Locked, LockOptions, draft_lock
from envbuilder.lock.settings import SETTINGS_NAME, Settings
from envbuilder.matrix.store import Matrix

TARGETS_NAME = ".envbuilder-targets"


@contextmanager
def project_turn(folder: Path, progress: Progress) -> Iterator[None]:
    """Make other envbuilder commands wait for the lock's folder, and for the current folder if it has envbuilder.yaml."""
    with (
        taking_turns(Path() if Path(SETTINGS_NAME).is_file() else folder, progress),
        taking_turns(folder, progress),
    ):
        yield


def lock_folder(
    folder: Path, flags: Settings, matrix: Matrix, options: LockOptions, progress: Progress
) -> Locked:
    """Make one lock, and write it."""
    with project_turn(folder, progress):
        return write_drafts({"": draft_lock(folder, flags, matrix, options, progress)}, folder)[""]


def written_targets(folder: Path) -> list[str]:
    """List the targets that were last locked in `folder`. Its other subfolders may belong to the user."""
    path = folder / TARGETS_NAME
    return re.findall(r"(?m)^\w[\w.-]*$", read_text(path)) if is_ours(path) else []


def write_drafts(
    drafts: Mapping[str, Draft], folder: Path, first: Mapping[Path, bytes] = {}
) -> dict[str, Locked]:
    """Write the drafted locks and their files into `folder`. If any write fails, no file is changed.

    `drafts` is keyed by target name, or by "" for a project with one lock. `first` has new contents for the user's own
    files, such as an edited envbuilder.yaml, which are written before the locks.
    """
    files = {str(path.absolute()): data for path, data in first.items()}
    owned = [*files, SETTINGS_NAME, *(str(Path(name, LOCK_NAME)) for name in drafts)]
    for name, draft in drafts.items():
        files |= {str(Path(name, file)): data for file, data in draft.ordered_files().items()}
    owned += [name for name in files if Path(name).parent.name == LOCKED_WHEELS]
    if "" not in drafts:
        files[TARGETS_NAME] = "\n".join(
            [f"# {MARK}: the targets whose locks are here.", *drafts, ""]
        ).encode()
    last = written_targets(folder)
    if last and "" in drafts and (drafts[""].fresh or Settings().over_stored(folder).targets):
        last = []  # flags override the targets for this run only, so keep the targets' files
    places = dict.fromkeys(["", *drafts, *last])
    optional = [str(Path(name, file)) for name in places for file in OUTPUTS]
    force = any(draft.force for draft in drafts.values())
    write_folder(files, folder, force, owned=owned, optional=[*optional, *([TARGETS_NAME] if last else [])])
    return {name: draft.locked for name, draft in drafts.items()}

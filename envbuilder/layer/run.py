"""`envbuilder run` when a site's module is loaded: start a command in the image, with the user's layer added."""

import os
import signal
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from envbuilder.core.errors import Refused
from envbuilder.core.output import progress
from envbuilder.core.turns import taking_turns
from envbuilder.layer.image import image_key, loaded_image_lock, module_scripts
from envbuilder.layer.place import LAYER_VARIABLE, REQUEST_NAME


def run_in_layer(folder: Path, words: Sequence[str], *, locked: bool, no_sync: bool) -> NoReturn:
    """Replace this process with the command `words`. A layer that does not match the loaded image is updated first.

    With `locked`, such a layer is an error instead. With `no_sync`, it is not checked.
    """
    env = dict(os.environ)
    if (folder / REQUEST_NAME).is_file():
        env[LAYER_VARIABLE] = str(folder)
        if not (no_sync or _is_current(folder)):
            if locked:
                raise Refused(
                    f"{folder} was made for another image, or its {REQUEST_NAME} has changed",
                    "Run `envbuilder add` to update it.",
                    code="stale-lock",
                )
            _update(folder)
    if words[0].endswith(".py") and Path(words[0]).is_file():
        words = ("python", *words)
    # Restore the default handlers: Python ignores these signals, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    program = str(module_scripts() / "envbuilder-exec")
    os.execve(program, [program, *words], env)


def _is_current(folder: Path) -> bool:
    installed = folder / image_key(loaded_image_lock()) / REQUEST_NAME
    return installed.is_file() and installed.read_bytes() == (folder / REQUEST_NAME).read_bytes()


def _update(folder: Path) -> None:
    from envbuilder.layer.update import print_layer, update_layer
    from envbuilder.lock.options import mirror_variables
    from envbuilder.matrix.store import Matrix

    with taking_turns(folder, progress):
        if not _is_current(folder):  # another job of an array may have just updated it
            progress(f"Updating {folder}, since the image or its {REQUEST_NAME} has changed")
            print_layer(update_layer(folder, mirror_variables(), Matrix()), err=True)

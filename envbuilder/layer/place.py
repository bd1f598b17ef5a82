"""Find the layer on which `add`, `remove` and `run` operate. templates/fleet/run.sh.j2 searches in the same way."""

import os
from pathlib import Path

from envbuilder.core.errors import BadInput
from envbuilder.core.lock import DEFAULT_FOLDER, LOCK_NAME

LAYER_FOLDER = "gpu-layer"
REQUEST_NAME = "envbuilder.yaml"
LAYER_VARIABLE = "ENVBUILDER_LAYER"
IMAGE_LOCK_VARIABLE = "ENVBUILDER_IMAGE_LOCK"  # a site's module sets it


def find_layer(project: Path) -> Path | None:
    """Return the layer's folder, which may not exist yet, or None if the command is for the project in `project`.

    A project in the current folder takes precedence over a layer in a parent folder.
    """
    if project != DEFAULT_FOLDER:
        return None
    named, loaded = os.environ.get(LAYER_VARIABLE), os.environ.get(IMAGE_LOCK_VARIABLE)
    here = Path.cwd() / LAYER_FOLDER
    in_project = any(
        path.is_file() for path in (Path(REQUEST_NAME), project / REQUEST_NAME, project / LOCK_NAME)
    )
    if named and loaded:
        return Path(named).absolute()
    if in_project and not (loaded and _is_own_layer(here)):
        return None
    found = next(filter(_is_own_layer, (parent / LAYER_FOLDER for parent in here.parents)), None)
    if not loaded:
        if named or found:
            raise BadInput(
                f"{named or found} adds packages to your cluster's shared environment, whose module is not loaded",
                "Run `module load envbuilder` first. For an environment of your own here, run `envbuilder lock`.",
                code="no-image",
            )
        return None
    if found is None and (here / REQUEST_NAME).is_file():
        raise BadInput(f"{here} belongs to another user", f"To use it, set {LAYER_VARIABLE} to that path.")
    return found or here


def _is_own_layer(folder: Path) -> bool:
    """Return whether `folder` is a layer that this user owns.

    Another user's layer, such as one in /tmp, must not be used: it would run their code in this user's jobs.
    """
    request = folder / REQUEST_NAME
    return os.name == "posix" and os.access(request, os.R_OK) and request.stat().st_uid == os.getuid()

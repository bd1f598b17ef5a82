"""The Lmod modules of a plan's images, the scripts that they put on PATH, and which module is the default."""

import os
import re
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path

from envbuilder.containers.apptainer import GPU_FLAGS
from envbuilder.core.folder import is_ours, write_folder
from envbuilder.core.jinja import MARK, fill
from envbuilder.core.lock import Lock
from envbuilder.fleet.planfile import Plan, PlannedImage
from envbuilder.fleet.record import sif_path
from envbuilder.fleet.wording import brief
from envbuilder.layer.image import IMAGE_LOCK_NAME, image_key, image_lock_file
from envbuilder.layer.place import IMAGE_LOCK_VARIABLE, LAYER_FOLDER, LAYER_VARIABLE, REQUEST_NAME
from envbuilder.lock.render.image import LAYER_MOUNT

MODULES_NAME = "modulefiles"

_MODULES = f"{MODULES_NAME}/envbuilder"
_MARK = f"{MARK}. `envbuilder fleet build` overwrites edits here."
_RELEASE = re.compile(r".+-[0-9a-f]{10}")
# These are wrapper scripts: `srun python` would not see a shell function, and would run the node's own Python.
_COMMANDS = {name: name for name in ("python", "python3", "pip", "pip3", "torchrun", "accelerate")}
_COMMANDS["envbuilder-exec"] = ""


def write_module(
    plan: Plan, image: PlannedImage, lock: Lock, folder: Path, release: str, module_name: str
) -> Path:
    """Write the module `module_name` for a release. Its paths are absolute, so it can be copied to a site's own tree."""
    root = folder.absolute()
    sif = str(sif_path(root, release))
    scripts_folder = f"{image.name}/bin" if module_name == image.name else f"{image.name}/{release}/bin"
    scripts = {
        f"{scripts_folder}/{name}": fill(
            "fleet/run.sh",
            mark=_MARK,
            sif=shlex.quote(sif),
            flag=GPU_FLAGS["amd" if lock.target.amd else "nvidia"],
            command=command,
            key=image_key(lock),
            mount=LAYER_MOUNT,
            layer_folder=LAYER_FOLDER,
            layer_variable=LAYER_VARIABLE,
            request=REQUEST_NAME,
        )
        for name, command in _COMMANDS.items()
    }
    # -I keeps out PYTHONPATH and the current folder, where the user's files could hide envbuilder's own modules.
    start = shlex.join([sys.executable, "-I", "-m", "envbuilder"])
    scripts["bin/envbuilder"] = f'#!/bin/sh\n# {_MARK}\nexec {start} "$@"\n'
    module = f"{_MODULES}/{module_name}.lua"
    text = fill(
        "fleet/module.lua",
        mark=_MARK,
        lua=_lua,
        image=image,
        stack=lock.stack,
        nodes=brief(image.nodes, 200),
        sif=sif,
        scripts=str(root / scripts_folder),
        tool=str(root / "bin"),
        lock_variable=IMAGE_LOCK_VARIABLE,
        lock_path=str(root / scripts_folder / IMAGE_LOCK_NAME),
        several=len(plan.images) > 1,
    )
    files = {name: os.fsencode(content) for name, content in scripts.items()}
    files[f"{scripts_folder}/{IMAGE_LOCK_NAME}"] = image_lock_file(lock, root / image.name)
    write_folder(files, folder)
    for name in scripts:
        mode = (folder / name).stat().st_mode
        (folder / name).chmod(mode | (mode & 0o444) >> 2)  # whoever may read it may run it
    write_folder({**_defaults(plan, folder, module_name), module: os.fsencode(text)}, folder)
    return folder / module


def default_module(plan: Plan, folder: Path, new: str = "") -> str | None:
    """Return the image for a bare `module load envbuilder`: among the images with a module, the one with the most nodes.

    `new` names a module that is about to be written, and so counts as existing.
    """
    ready = [
        image
        for image in plan.images
        if image.name == new or (folder / _MODULES / f"{image.name}.lua").is_file()
    ]
    return max(ready, key=lambda image: len(image.nodes)).name if ready else None


def _defaults(plan: Plan, folder: Path, new: str) -> Mapping[str, bytes]:
    """Return the .modulerc.lua that sets Lmod's default module, counting the module `new`, which is about to be written."""
    name = f"{_MODULES}/.modulerc.lua"
    if (folder / name).exists() and not is_ours(folder / name):
        return {}  # the admin has chosen a default by hand
    modules = {new, *(path.stem for path in (folder / _MODULES).glob("*.lua"))}
    default = default_module(plan, folder, new)
    # after a --canary build of a new stack, keep the previous default.
    if default is None and (folder / name).is_file():
        last = re.search(
            r'module_version\("envbuilder/([\w.+-]+)"', (folder / name).read_text(encoding="utf-8")
        )
        default = last[1] if last else None
    releases = sorted(filter(_RELEASE.fullmatch, modules))
    return {name: fill("fleet/modulerc.lua", mark=_MARK, default=default, releases=releases).encode()}


def _lua(text: str) -> str:
    """Return `text` as a Lua string literal."""
    plain = (
        chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:03}" for byte in os.fsencode(text)
    )
    return f'"{"".join(plain)}"'

"""The `envbuilder run` command. It imports very little, so that it starts quickly on an up-to-date environment."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any

import click

from envbuilder.core.errors import BadInput
from envbuilder.core.help import SectionedCommand
from envbuilder.install.stamp import is_current, scripts_folder
from envbuilder.layer.place import find_layer
from envbuilder.lock.place import lock_place, target_option
from envbuilder.project.options import folder_option
from envbuilder.project.script import script_in


@click.command("run", cls=SectionedCommand, context_settings={"allow_interspersed_args": False})
@click.argument("words", metavar="COMMAND...", nargs=-1, required=True)
@click.option(
    "--gpu",
    "gpus",
    multiple=True,
    metavar="NAME",
    help="Lock for this GPU, such as a100, as on a login node.",
)
@click.option("--driver", metavar="VERSION", help="The NVIDIA driver of that machine, such as 535.")
@click.option("--cpu", is_flag=True, help="Lock for a machine with no GPU.")
@click.option(
    "--host", metavar="FILE", help="Lock for the machine in a saved `detect --json` or nvidia-smi listing."
)
@click.option(
    "--with", "packages", multiple=True, metavar="REQ", help="Add a requirement to the lock. Repeatable."
)
@click.option("--python", metavar="VERSION", help="Lock for this Python, such as 3.10.")
@click.option("--as-of", metavar="DATE", help="Take the releases of that day, or of `today`.")
@click.option("--relax", is_flag=True, default=None, help="Change the repository's pins if they cannot work.")
@click.option(
    "--prebuilt", metavar="NAME|URL", help="Where to find wheels of packages such as flash-attn, or none."
)
@click.option(
    "--ignore", multiple=True, metavar="CODE[:PACKAGE]", help="Ignore findings with this code. Repeatable."
)
@folder_option
@target_option
@click.option(
    "--locked",
    is_flag=True,
    help="If the requirements have changed, exit with status 1 and do not lock again.",
)
@click.option("--no-sync", is_flag=True, help="Use the environment as it is, without updating it.")
def command(
    words: tuple[str, ...], folder: Path, target_name: str | None, locked: bool, no_sync: bool, **flags: Any
) -> None:
    """Run a script or a command in the lock's environment, which is locked and installed first if need be.

    With no lock yet, `envbuilder run train.py` makes one for that script and its repository, as `lock --code` does.
    Put these options before the script: what follows it is the script's own. The exit status is the command's.
    """
    if target_name is None and (layer := find_layer(folder)):
        from envbuilder.layer.run import run_in_layer

        run_in_layer(layer, words, locked=locked, no_sync=no_sync)
    place = lock_place(folder, target_name)
    place = place.parent if place.is_file() else place
    venv = (place / ".venv").absolute()
    flags = {name: value for name, value in flags.items() if value}
    if flags and no_sync:
        raise BadInput("--no-sync cannot go with an option that changes the lock", "Leave out one of them.")
    if not no_sync and (flags or not is_current(venv, script_in(words))):
        from envbuilder.project.sync import bring_up_to_date

        bring_up_to_date(folder.parent if folder.is_file() else folder, place, words, flags, locked=locked)
    if not (venv / "pyvenv.cfg").is_file():
        raise BadInput(f"there is no environment in {venv}", "Leave out --no-sync.")
    path = os.pathsep.join([str(scripts_folder(venv)), *os.get_exec_path()])
    env = {name: value for name, value in os.environ.items() if name != "PYTHONHOME"}
    env |= {"VIRTUAL_ENV": str(venv), "PATH": path}
    words = ("python", *words) if words[0].endswith(".py") and Path(words[0]).is_file() else words
    program = shutil.which(words[0], path=path)
    if program is None:
        raise BadInput(
            f"there is no program {words[0][:80]!r} in the environment or on PATH",
            "Check its spelling, or run `envbuilder add` with the package that provides it.",
        )
    if os.name == "nt":  # on Windows, exec does not wait for the program
        sys.exit(subprocess.call([program, *words[1:]], env=env))
    # Python ignores these signals, and the command would inherit that setting.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execve(program, [program, *words[1:]], env)

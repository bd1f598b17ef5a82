"""Apptainer runs a .sif file, and makes one from an image that Docker or Podman built."""

import os
import shlex
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from envbuilder.containers import faults, gpus
from envbuilder.containers.process import Tail, last_reason, stream
from envbuilder.containers.protocol import Builder, Vendor
from envbuilder.core.errors import BadInput
from envbuilder.core.output import heartbeat
from envbuilder.core.scratch import scratch_folder
from envbuilder.core.value import Progress, silent

GPU_FLAGS: dict[Vendor, str] = {"nvidia": "--nv", "amd": "--rocm"}
ISOLATION = ("--cleanenv", "--no-home", "--pwd", "/")
"""Keeps the host's PYTHONPATH and ~/.local, which Apptainer lets in by default, out of the container."""


class Apptainer:
    name = "apptainer"
    local = True

    def __init__(self) -> None:
        program = shutil.which("apptainer") or shutil.which("singularity")
        if program is None:
            raise faults.no_engine(self.name, "it is not on PATH", "Install it, or `module load apptainer`.")
        self._program = program

    def has_gpu(self, vendor: Vendor) -> bool:
        return gpus.host_has_gpu(vendor)

    def require_image(self, image: str) -> None:
        if not Path(image).exists():
            raise BadInput(
                f"there is no file {image}",
                "Give the path of a .sif file. `envbuilder docker build --sif FILE` makes one.",
                code="no-image",
            )

    def run(
        self,
        image: str,
        command: Sequence[str],
        on_line: Progress,
        *,
        gpus: Vendor | None = None,
        silence: float | None = None,
    ) -> int | None:
        output = Tail(on_line)
        options = [*ISOLATION, *([GPU_FLAGS[gpus]] if gpus else [])]
        arguments = [self._program, "exec", *options, str(Path(image).absolute()), *command]
        status = stream(arguments, output, silence=silence, env=self._environment())
        fatal = [line for line in output.lines if line.startswith(("FATAL:", "ERROR  :"))]
        if status and fatal:
            raise faults.cannot_start(self.name, fatal[-1].partition(":")[2].strip())
        return status

    def _environment(self) -> dict[str, str]:
        # Pass these through the environment, since the flag --env would split "0,1" at its comma.
        prefix = "SINGULARITYENV_" if Path(self._program).stem == "singularity" else "APPTAINERENV_"
        return {**os.environ, **{prefix + name: value for name, value in gpus.granted_gpus().items()}}

    def require_building(self, folder: Path) -> None:
        """Raise if Apptainer cannot build here, because mksquashfs is missing or the site forbids it.

        It tries to build an empty image, so that the problem is found before a long build.
        """
        with scratch_folder(staging_folder(folder)) as scratch:
            (scratch / "empty").mkdir()
            output = Tail(silent)
            if stream([self._program, "build", "--disable-cache", "trial.sif", "empty"], output, cwd=scratch):
                reason = last_reason(output.lines)
                remedy = "Install squashfs-tools, or put mksquashfs on PATH."
                raise faults.no_engine(
                    self.name,
                    f"it cannot make a .sif file here: {reason}",
                    remedy if "mksquashfs" in reason else "Fix that, or build on another node.",
                )

    def convert(self, builder: Builder, image: str, sif: Path, progress: Progress = silent) -> None:
        """Convert an engine's image into the Apptainer file `sif`, which is written whole or not at all."""
        with scratch_folder(staging_folder(sif.parent)) as folder, scratch_folder(sif.parent) as beside:
            progress(f"Exporting {image} from {builder.name}")
            builder.save(image, folder / "image.tar")
            self.build(folder, "docker-archive:image.tar", beside / "image.sif", progress)
            (beside / "image.sif").replace(sif)

    def build(self, folder: Path, source: str, sif: Path, progress: Progress) -> None:
        """Run `apptainer build`. `source` is relative to `folder`, since Apptainer reads a colon in a path as a tag."""
        output = Tail(progress)
        # Unpack in `folder` unless the user set a temporary folder, since a login node's /tmp is often too small.
        with (
            scratch_folder(staging_folder(folder)) as scratch,
            heartbeat(f"Apptainer is still making {sif.name}", progress),
        ):
            # Apptainer puts this path into a script without quotes, so avoid a path that needs them.
            place = (
                str(scratch.absolute())
                if shlex.quote(str(scratch.absolute())) == str(scratch.absolute())
                else tempfile.gettempdir()
            )
            env = {**os.environ, "APPTAINER_TMPDIR": place, "SINGULARITY_TMPDIR": place}
            if stream(
                [self._program, "build", "--disable-cache", sif.absolute(), source],
                output,
                env=env,
                cwd=folder,
            ):
                raise faults.engine_failed(
                    f"Apptainer could not convert the image: {last_reason(output.lines)}",
                    "It needs room for about twice the unpacked image: set TMPDIR to a folder with that much.",
                )


def staging_folder(default: Path) -> Path:
    """Return the folder in which to unpack an image for a .sif file: the user's TMPDIR or its like, else `default`."""
    named = next(
        filter(None, map(os.environ.get, ("APPTAINER_TMPDIR", "SINGULARITY_TMPDIR", "TMPDIR"))), None
    )
    if named and not Path(named).is_dir():
        raise BadInput(
            f"the temporary folder {named} does not exist", "Create it, or set TMPDIR to another folder."
        )
    return Path(named) if named else default

"""Build and run images with Podman's command line. Its Docker-like API silently ignores a request for GPUs."""

import json
import os
import platform
import re
import shutil
import signal
import subprocess
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from envbuilder.containers import faults, gpus
from envbuilder.containers.gpus import SHARED_MEMORY
from envbuilder.containers.process import Tail, last_reason, stream
from envbuilder.containers.protocol import Build, Image, Vendor
from envbuilder.containers.secrets import hidden, stage_build
from envbuilder.core.scratch import scratch_folder
from envbuilder.core.urls import without_credentials
from envbuilder.core.value import Progress

_OWN_FAILURES = (125, 126, 127)  # exit statuses that mean that the command never ran
_WIND_DOWN_S = 60


class Podman:
    name = "podman"
    local = True

    def __init__(self) -> None:
        program = shutil.which("podman")
        if program is None:
            raise faults.no_engine(self.name, "it is not on PATH", "Install Podman, or use --engine docker.")
        self._program = program
        if (answer := self._call("images", "--quiet")).returncode:
            raise faults.no_engine(self.name, last_reason(answer.stderr.splitlines()), "See `podman info`.")

    def _call(self, *arguments: str) -> "subprocess.CompletedProcess[str]":
        return subprocess.run(
            [self._program, *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )

    def _do(self, *arguments: str) -> None:
        if (answer := self._call(*arguments)).returncode:
            lines = answer.stderr.splitlines()
            # `podman load` gives one reason for each format that it tried. Ours is an OCI archive.
            of_archive = [line.partition(": ")[2] for line in lines if line.startswith(" * oci-archive: ")]
            reason = last_reason(of_archive or lines)
            raise faults.engine_failed(f"`podman {arguments[0]}` failed: {reason}")

    def has_gpu(self, vendor: Vendor) -> bool:
        return gpus.host_has_gpu(vendor)

    def inspect(self, image: str) -> Image | None:
        answer = self._call("image", "inspect", "--", image)
        if answer.returncode:
            return None
        found = json.loads(answer.stdout)[0]
        return Image(
            id=f"sha256:{found['Id']}",
            size=found["Size"],
            labels=found.get("Labels") or {},
            digests=tuple(found.get("RepoDigests") or ()),
        )

    def require_image(self, image: str) -> None:
        if self.inspect(image) is None:
            raise faults.no_image(self.name, image)

    def run(
        self,
        image: str,
        command: Sequence[str],
        on_line: Progress,
        *,
        gpus: Vendor | None = None,
        silence: float | None = None,
    ) -> int | None:
        name = f"envbuilder-{uuid.uuid4().hex}"
        options = ["--rm", f"--name={name}", "--pull=never", "--network=none", f"--entrypoint={command[0]}"]
        options += ["--ipc=private", f"--shm-size={SHARED_MEMORY}"]
        output = Tail(on_line)
        try:
            arguments = ["run", *options, *_gpu_options(gpus), "--", image, *command[1:]]
            status = stream([self._program, *arguments], output, silence=silence)
        finally:
            self._call("rm", "--force", "--ignore", "--time=0", "--volumes", name)
        if status in _OWN_FAILURES and output.lines and output.lines[-1].startswith("Error: "):
            raise faults.cannot_start(self.name, last_reason(output.lines))
        return status

    def build(self, build: Build, progress: Progress) -> str:
        """Build an image and return its id. Podman passes the proxy variables to each step by itself."""
        steps = faults.Steps()

        def watch(line: str) -> None:
            if line.strip():
                progress(steps.add(hidden(without_credentials(line), build)))

        with scratch_folder() as folder:
            options = ["--layers", "--force-rm", "--format=docker"]
            # Only if needed: --platform makes Podman 4 ask the registry.
            if build.machine != platform.machine():
                options.append(f"--platform={build.platform}")
            command = [self._program, "build", *options, *stage_build(build, folder)]
            if stream(command, watch, wind_down=_fail_the_step):
                raise faults.build_failed(build, last_reason(steps.current), steps.current)
            return (folder / "id").read_text().strip()

    def tag(self, image: str, name: str) -> None:
        self._do("tag", "--", image, name)

    def push(self, name: str, progress: Progress) -> str | None:
        with scratch_folder() as folder:
            if stream(
                [self._program, "push", f"--digestfile={folder / 'digest'}", "--", name],
                output := Tail(progress),
            ):
                raise faults.push_failed(self.name, name, last_reason(output.lines))
            return (folder / "digest").read_text().strip()

    def load(self, archive: Iterator[bytes]) -> None:
        with scratch_folder() as folder:
            with (folder / "image.tar").open("wb") as stream:
                stream.writelines(archive)
            self._do("load", "--quiet", f"--input={folder / 'image.tar'}")

    def save(self, image: str, archive: Path) -> None:
        self.require_image(image)
        self._do("save", "--format=docker-archive", f"--output={archive}", "--", image)


def _fail_the_step(build: "subprocess.Popen[str]") -> None:
    """Cancel a build by killing its current step. Podman cleans up after a failed step, but not after a signal."""
    deadline = time.monotonic() + _WIND_DOWN_S
    while build.poll() is None and time.monotonic() < deadline and Path("/proc/self").exists():
        for step in _containers_under(build.pid):
            with suppress(OSError):
                os.kill(step, signal.SIGKILL)
        time.sleep(0.1)


def _containers_under(ancestor: int) -> list[int]:
    """Find the containers that a process started: its descendants that are process 1 of a PID namespace."""
    children: dict[int, list[tuple[int, bool]]] = {}
    for path in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            status = (path / "status").read_bytes()
            if parent := re.search(rb"(?m)^PPid:\s+(\d+)", status):
                first = bool(re.search(rb"(?m)^NSpid:.*\d\s+1$", status))
                children.setdefault(int(parent.group(1)), []).append((int(path.name), first))
    family = [(ancestor, False)]
    for pid, _ in family:
        family += children.pop(pid, [])
    return [pid for pid, first in family if first]


def _gpu_options(vendor: Vendor | None) -> list[str]:
    if vendor is None:
        return [f"--env={name}={value}" for name, value in gpus.NO_GPUS.items()]
    options = ["--security-opt=label=disable"]  # SELinux would deny the devices
    options += [f"--env={name}={value}" for name, value in gpus.granted_gpus().items()]
    if vendor == "nvidia":
        return [*options, f"--device={gpus.CDI_DEVICE}"]
    # A rootless container cannot take the host's groups by number.
    groups = gpus.amd_groups() if os.geteuid() == 0 else ["keep-groups"]
    options += [f"--device={device}" for device in gpus.AMD_DEVICES]
    return options + [f"--group-add={group}" for group in groups]

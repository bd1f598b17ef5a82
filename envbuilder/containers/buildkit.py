"""Build with the `docker` program when a build needs a secret, since the Docker SDK has no BuildKit."""

import os
import re
import shutil
from collections.abc import Iterable

from envbuilder.containers import faults
from envbuilder.containers.process import stream
from envbuilder.containers.protocol import Build
from envbuilder.containers.secrets import hidden, stage_build
from envbuilder.core.errors import Unavailable
from envbuilder.core.scratch import scratch_folder
from envbuilder.core.urls import without_credentials
from envbuilder.core.value import Progress

_KEPT = 200


def build_with_secrets(build: Build, proxies: Iterable[str], progress: Progress) -> str:
    program = shutil.which("docker")
    if program is None:
        raise _missing("`docker` is not on PATH")
    lines: list[str] = []

    def watch(line: str) -> None:
        if line.strip():
            progress(line := hidden(without_credentials(line), build))
            lines.append(re.sub(r"^(#\d+ )?(\d+\.\d+ )?", "", line))  # "#7 1.52 Collecting torch"
            del lines[:-_KEPT]

    with scratch_folder() as name:
        options = ["--progress=plain", f"--platform={build.platform}"]
        # Pass only the variables' names, so that a proxy's password does not appear on a command line.
        options += [f"--build-arg={variable}" for variable in proxies if variable in os.environ]
        command = [program, "build", *options, *stage_build(build, name)]
        if stream(command, watch, env={**os.environ, "DOCKER_BUILDKIT": "1"}) == 0:
            return (name / "id").read_text().strip()
    if any("buildx component is missing" in line for line in lines):
        raise _missing("its buildx plugin is missing")
    said = [line for line in lines if line.startswith("ERROR")]
    if any(re.search(r"> \[internal\] load metadata for", line) for line in lines):
        raise faults.no_base_image(build, said[-1] if said else lines[-1])
    # After a failed step's output, BuildKit quotes the Dockerfile between lines of dashes. Drop those lines.
    printed = [line for line in lines if not re.match(r"-{6}| ?> \[|\[.*\] RUN | *\d+ \||Dockerfile:", line)]
    raise faults.build_failed(build, lines[-1] if lines else "Docker gave no reason", ["", *printed])


def _missing(cause: str) -> Unavailable:
    return Unavailable(
        f"a mirror's password can reach a build only through Docker's BuildKit, and {cause}",
        "Install Docker's command with buildx, use --engine podman, or build from `envbuilder bundle`.",
        code="no-buildkit",
    )

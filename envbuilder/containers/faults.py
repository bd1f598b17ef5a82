"""Turn a container engine's failures into errors that say what to do."""

import re
import textwrap
from collections.abc import Sequence

from envbuilder.containers.protocol import Build
from envbuilder.core.errors import BadInput, EnvbuilderError, Refused, Unavailable
from envbuilder.core.urls import without_credentials

_NO_TOOLKIT = re.compile(
    r"could not select device driver|unresolvable CDI devices|stat nvidia\.com/gpu|failed to discover GPU vendor from CDI"
)

# The engines' lines for "this step's command failed". They are skipped, since the command's output says more.
_STEP_FAILED = re.compile(
    r"returned a non-zero code|executor failed running|did not complete successfully|building at STEP"
)

# (Pattern in a step's output, code, remedy). The order matters: the first match wins, since a bad certificate also
# prints the errors of a failed download.
_BUILD_FAULTS = (
    (
        r"no space left on device",
        "no-space",
        "Free some disk space where the engine keeps its images: a build needs about twice the image's size.",
    ),
    (
        r"exec format error|does not match the specified platform|but does not provide the specified",
        "other-machine",
        "The lock is for another kind of CPU. Build on such a machine, or set up QEMU for the engine.",
    ),
    (
        r"CERTIFICATE_VERIFY_FAILED|certificate verification failed|invalid peer certificate",
        "no-index",
        "Give your site's certificate authority with --ca-cert FILE.",
    ),
    (
        r"temporary failure (in name resolution|resolving)|name or service not known|could not resolve"
        r"|network is unreachable|connection refused|connection timed out|read timed out|failed to fetch"
        r"|HTTP error [45]\d\d|ProxyError|NewConnectionError|does not have a Release file",
        "no-index",
        "The build could not download. Try --network host or a mirror, or build from `envbuilder bundle`.",
    ),
)


def no_engine(name: str, cause: str, remedy: str) -> Unavailable:
    return Unavailable(f"cannot use {name}: {without_credentials(cause)}", remedy, code="no-engine")


def engine_failed(message: str, remedy: str = "Fix that, and run the command again.") -> Unavailable:
    return Unavailable(message, remedy, code="engine-failed")


def no_image(engine: str, image: str) -> BadInput:
    return BadInput(
        f"{engine} has no image {image}",
        f"Build it with `envbuilder docker build`, or fetch it with `{engine} pull`.",
        code="no-image",
    )


def lacks_toolkit(complaint: str) -> bool:
    return bool(_NO_TOOLKIT.search(complaint))


def cannot_start(engine: str, complaint: str) -> Unavailable:
    if not lacks_toolkit(complaint):
        return engine_failed(f"{engine} could not start a container: {complaint}")
    setup = {
        "docker": "run `nvidia-ctk runtime configure --runtime=docker`, and restart Docker",
        "podman": "and run `nvidia-ctk cdi generate --output=/var/run/cdi/nvidia.yaml`",
    }
    return Unavailable(
        f"this host has an NVIDIA GPU, and {engine} cannot hand it to a container: {complaint}",
        f"Install the NVIDIA Container Toolkit, {setup[engine]}.",
        code="no-container-toolkit",
    )


def no_base_image(build: Build, complaint: str) -> Unavailable:
    return Unavailable(
        f"cannot pull a base image ({build.base_image}): {complaint}",
        "Log in to its registry, load it from an archive, or name a copy with --base-image or --registry.",
        code="no-base-image",
    )


def build_failed(build: Build, complaint: str, step: Sequence[str]) -> EnvbuilderError:
    """Return the error for a failed build. `step` holds the lines of the failed step, from its heading on."""
    complaint = without_credentials(complaint.strip())
    pulling = step and re.match(r"(?i)(\[\d+/\d+\] )?step \d+/\d+ ?: FROM ", step[0])
    if pulling and "no space left" not in complaint:
        return no_base_image(build, complaint)
    printed = without_credentials("\n".join((*step[1:], complaint)))
    for pattern, code, remedy in _BUILD_FAULTS:
        if match := re.search(f"(?m)^.*(?:{pattern}).*$", printed, re.IGNORECASE):
            return Unavailable(f"the build failed: {match.group().strip()[:400]}", remedy, code=code)
    own = [line for line in step[1:] if not _STEP_FAILED.search(line)]
    said = [line for line in own if re.match(r"\s*(ERROR|error|E):", line)]
    said = said or (own if _STEP_FAILED.search(complaint) else [])
    cause = without_credentials(said[-1].strip()) if said else complaint
    return Refused(f"the build failed: {cause[:400]}", "The step's own output is above.", code="build-failed")


def push_failed(engine: str, name: str, complaint: str) -> Unavailable:
    return Unavailable(
        f"{name} is built, and could not be pushed: {without_credentials(complaint)}",
        f"Check the registry in the image's name, and log in with `{engine} login`.",
        code="push-failed",
    )


class Steps:
    """Receives a build's output line by line, and keeps the lines of the current step to explain a failure."""

    _KEPT = 200

    def __init__(self) -> None:
        self.current: list[str] = []

    def add(self, line: str) -> str:
        """Record a line of the build and return it for display. A step's heading, which may be pages long, is cut."""
        if re.match(r"(?i)(\[\d+/\d+\] )?step \d+/\d+ ?:", line):
            self.current = []
            line = textwrap.shorten(line, 110, placeholder=" ...")
        self.current.append(line)
        del self.current[1 : -self._KEPT]
        return line

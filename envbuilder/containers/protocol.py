"""The interface that every container engine implements."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal, Protocol

from envbuilder.core.hardware import Machine
from envbuilder.core.value import Progress, Value

Vendor = Literal["nvidia", "amd"]


class Build(Value, frozen=True, kw_only=True):
    files: Mapping[str, Path]  # the whole build context, Dockerfile included, by name in the context
    base_image: str  # for the message when it cannot be pulled
    arguments: Mapping[str, str] = {}  # build arguments; never secrets, since the history shows them
    secrets: Mapping[str, str] = {}  # variables for each step, stored in no layer or history
    network: str | None = None
    machine: Machine = "x86_64"

    @property
    def platform(self) -> str:
        return "linux/arm64" if self.machine == "aarch64" else "linux/amd64"


class Image(Value, frozen=True, kw_only=True):
    id: str
    size: int  # bytes, unpacked
    labels: Mapping[str, str] = {}
    digests: tuple[str, ...] = ()  # NAME@sha256:…, in each registry that it came from or went to


class Engine(Protocol):
    """A container engine that can run images. Every method raises `Unavailable` if the engine itself fails."""

    name: str
    local: bool  # true if its containers run on this host

    def has_gpu(self, vendor: Vendor) -> bool:
        """Return whether the host that runs the containers has a GPU of this vendor, and its driver."""

    def require_image(self, image: str) -> None:
        """Raise an error unless the engine already has the image. This never pulls it."""

    def run(
        self,
        image: str,
        command: Sequence[str],
        on_line: Progress,
        *,
        gpus: Vendor | None = None,
        silence: float | None = None,
    ) -> int | None:
        """Run `command` in the image. Return its exit status, or None after `silence` seconds with no output.

        `command` replaces the image's entry point. No container is left behind.
        """


class Builder(Engine, Protocol):
    def build(self, build: Build, progress: Progress) -> str:
        """Build an image and return its id. It gets no tag yet, so that a broken image never replaces a good one."""

    def inspect(self, image: str) -> Image | None: ...

    def tag(self, image: str, name: str) -> None: ...

    def push(self, name: str, progress: Progress) -> str | None:
        """Push an image, and return the digest of its manifest."""

    def load(self, archive: Iterator[bytes]) -> None:
        """Load an image from a docker-archive file."""

    def save(self, image: str, archive: Path) -> None:
        """Write the image as a docker-archive."""

"""Build and run images with Docker, through its SDK."""

import codecs
import re
import urllib.request
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import docker
import requests
import urllib3
from docker.errors import APIError, DockerException, NotFound
from docker.types import DeviceRequest, LogConfig
from docker.utils import parse_repository_tag

from envbuilder.containers import faults, gpus
from envbuilder.containers.buildkit import build_with_secrets
from envbuilder.containers.context import tar_stream
from envbuilder.containers.process import Silent, within
from envbuilder.containers.protocol import Build, Image, Vendor
from envbuilder.core.urls import without_credentials
from envbuilder.core.value import Progress

_REQUEST_S = 600  # starting a container from a large image is slow on some storage drivers
_LOST = (DockerException, requests.RequestException, urllib3.exceptions.HTTPError)
_BOOKKEEPING = re.compile(r" ---> (?!Using cache)|Removing intermediate container")
_SEE_ENGINE = "Check that Docker is running."
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


class Docker:
    name = "docker"

    def __init__(self) -> None:
        try:
            self._api: Any = docker.from_env(timeout=20).api
            self._api.timeout = _REQUEST_S
        except (*_LOST, ImportError, ValueError) as error:  # ssh:// needs an optional package
            if "Permission" in str(error):
                remedy = "Join the `docker` group and log in again, or use --engine podman."
                raise faults.no_engine(self.name, "this user may not open its socket", remedy) from None
            absent = "FileNotFoundError" in str(error) or "refused" in str(error)
            raise faults.no_engine(
                self.name,
                "no engine is listening" if absent else str(error),
                "Install or start Docker, check DOCKER_HOST, or use --engine podman.",
            ) from None
        self.local = str(self._api.base_url).startswith("http+docker://local")

    @contextmanager
    def _talking(self) -> Iterator[None]:
        try:
            yield
        except _LOST as error:
            raise faults.engine_failed(f"Docker failed: {_reason(error)}", _SEE_ENGINE) from None

    def has_gpu(self, vendor: Vendor) -> bool:
        if self.local:
            return gpus.host_has_gpu(vendor)
        with self._talking():
            info = self._api.info()
        devices = [device.get("ID", "") for device in info.get("DiscoveredDevices") or ()]
        return any(name.startswith(vendor) for name in (*(info.get("Runtimes") or ()), *devices))

    def inspect(self, image: str) -> Image | None:
        with self._talking():
            try:
                found = self._api.inspect_image(image)
            except APIError as error:
                if error.is_client_error() or "invalid reference" in _reason(error):
                    return None
                raise
        return Image(
            id=found["Id"],
            size=found["Size"],
            labels=(found["Config"] or {}).get("Labels") or {},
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
        # Choose the name first, so that the container can be removed after a Ctrl-C at any point.
        name = f"envbuilder-{uuid.uuid4().hex}"
        with self._talking():
            try:
                with closing(self._start(name, image, command, gpus)) as chunks:
                    for line in _lines(codecs.iterdecode(within(chunks, silence), "utf-8", "replace")):
                        on_line(line)
                return int(self._api.wait(name)["StatusCode"])
            except Silent:
                return None
            finally:
                self._remove(name)

    def _start(self, name: str, image: str, command: Sequence[str], vendor: Vendor | None) -> Any:
        """Create and start a container, trying each way to pass it the GPUs. Return its output as chunks."""
        complaints = []
        granted = gpus.granted_gpus() if self.local else {}
        for devices in self._ways_to_pass(vendor):
            config = self._api.create_host_config(
                network_mode="none", log_config=LogConfig(type="none"), shm_size=gpus.SHARED_MEMORY, **devices
            )
            try:
                self._api.create_container(
                    image,
                    list(command[1:]),
                    entrypoint=list(command[:1]),
                    name=name,
                    environment=granted if vendor else gpus.NO_GPUS,
                    host_config=config,
                )
                # Attach before starting: reading the log afterwards can lose a container's last lines.
                output = self._api.attach(name, stream=True)
                self._api.start(name)
                return output
            except APIError as error:
                complaints.append(_reason(error))
                self._remove(name)
                if not faults.lacks_toolkit(complaints[-1]):
                    break
        raise faults.cannot_start(self.name, complaints[0])

    def _ways_to_pass(self, vendor: Vendor | None) -> list[dict[str, object]]:
        if vendor is None:
            return [{}]
        if vendor == "amd":
            groups = gpus.amd_groups() if self.local else ["video"]
            return [{"devices": list(gpus.AMD_DEVICES), "group_add": groups}]
        if any("Podman" in part["Name"] for part in self._api.version().get("Components") or ()):
            # Podman would accept the request and start the container with no GPU: containers/podman#22645.
            raise faults.no_engine(self.name, "DOCKER_HOST is Podman's socket", "Use --engine podman.")
        return [
            {"device_requests": [DeviceRequest(count=-1, capabilities=[["gpu"]])]},
            {"device_requests": [DeviceRequest(driver="cdi", device_ids=[gpus.CDI_DEVICE])]},
        ]

    def _remove(self, container: str) -> None:
        with suppress(*_LOST):  # the container may be gone; the caller reports a lost engine
            self._api.remove_container(container, force=True, v=True)

    def build(self, build: Build, progress: Progress) -> str:
        if build.secrets:
            return build_with_secrets(build, _proxies(), progress)
        steps, container = faults.Steps(), None
        images: list[str] = []

        def texts(events: Iterable[dict[str, Any]]) -> Iterator[str]:
            """Yield the text of a build's events. One line may be split over several events. Raises if the build fails."""
            for event in events:
                if complaint := _complaint(event):
                    yield "\n"
                    raise faults.build_failed(build, complaint, steps.current)
                if image := (event.get("aux") or {}).get("ID"):
                    images.append(image)
                yield event.get("stream", "") + "".join(f"{line}\n" for line in _layer_news(event))

        with self._talking():
            try:
                events = self._api.build(
                    fileobj=tar_stream(build.files),
                    custom_context=True,
                    buildargs={**_proxies(), **build.arguments},
                    platform=build.platform,
                    network_mode=build.network,
                    rm=True,
                    forcerm=True,
                    decode=True,
                )
                for line in _lines(texts(events)):
                    line = without_credentials(_COLOUR.sub("", line).rstrip())
                    if started := re.match(r" ---> Running in (\w+)", line):
                        container = started.group(1)
                    elif line and not _BOOKKEEPING.match(line):
                        progress(steps.add(line))
            except APIError as error:  # the Dockerfile does not parse
                raise faults.build_failed(build, _reason(error), ()) from None
            finally:
                if container:  # otherwise Docker keeps running this step while we stay connected
                    self._remove(container)
        # An image id does not prove success, since every stage of the build reports one. Check the last line too.
        if not (images and steps.current and steps.current[-1].startswith("Successfully built")):
            raise faults.engine_failed("docker stopped before the end of the build", _SEE_ENGINE)
        return images[-1]

    def tag(self, image: str, name: str) -> None:
        with self._talking():
            self._api.tag(image, *parse_repository_tag(name), force=True)

    def push(self, name: str, progress: Progress) -> str | None:
        repository, tag = parse_repository_tag(name)
        digest = None
        with self._talking():
            try:
                # With no tag, Docker would push every tag of the repository.
                for event in self._api.push(repository, tag or "latest", stream=True, decode=True):
                    if complaint := _complaint(event):
                        raise faults.push_failed(self.name, name, complaint)
                    if stated := re.search(r"digest: (sha256:\w{64})", str(event.get("status"))):
                        digest = stated[1]
                    for line in _layer_news(event):
                        progress(line)
            except APIError as error:
                raise faults.push_failed(self.name, name, _reason(error)) from None
        return digest

    def load(self, archive: Iterator[bytes]) -> None:
        with self._talking():
            for event in self._api.load_image(archive, quiet=True) or ():
                if complaint := _complaint(event):
                    raise faults.engine_failed(f"Docker could not load the image: {complaint}")

    def save(self, image: str, archive: Path) -> None:
        with self._talking(), archive.open("wb") as stream:
            try:
                stream.writelines(self._api.get_image(image))
            except NotFound:
                raise faults.no_image(self.name, image) from None


def _proxies() -> dict[str, str]:
    """Return the proxy variables as build arguments.

    Docker keeps them out of the image's history, unless the Dockerfile declares them with ARG.
    """
    found = urllib.request.getproxies_environment()
    proxies = {f"{scheme}_proxy": found[scheme] for scheme in ("http", "https", "no") if scheme in found}
    return proxies | {name.upper(): value for name, value in proxies.items()}


def _reason(error: Exception) -> str:
    return str(getattr(error, "explanation", None) or error)


def _complaint(event: dict[str, Any]) -> str | None:
    """Return the error in a Docker event, if any. Docker reports such failures inside an HTTP 200 response."""
    complaint: str | None = (event.get("errorDetail") or {}).get("message") or event.get("error")
    return complaint


def _layer_news(event: dict[str, Any]) -> list[str]:
    """Return a progress line when a layer of a pull or push changes state. Byte counts are left out."""
    if "status" in event and not (event.get("progressDetail") or {}).get("current"):
        return [f"{event['id']}: {event['status']}" if event.get("id") else event["status"]]
    return []


def _lines(chunks: Iterable[str]) -> Iterator[str]:
    rest = ""
    for chunk in chunks:
        *lines, rest = (rest + chunk).split("\n")
        yield from lines
    if rest:
        yield rest

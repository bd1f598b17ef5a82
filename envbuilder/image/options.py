"""The options and the result of an image build, with or without an engine."""

from pathlib import Path

from msgspec.structs import replace

from envbuilder.containers.engine import Engine
from envbuilder.containers.gpus import why_not_served
from envbuilder.core.errors import BadInput
from envbuilder.core.finding import Finding
from envbuilder.core.image_names import require_name
from envbuilder.core.lock import Lock
from envbuilder.core.value import Value
from envbuilder.image.site import certificates
from envbuilder.lock.request import require_base
from envbuilder.smoke.run import SmokeOptions, SmokeReport, gpus_to_pass


class ImageOptions(Value, frozen=True, kw_only=True):
    engine: str | None = None  # "docker", "podman" or "none"; by default Docker, if it answers
    oci_dir: Path | None = None
    sif: Path | None = None
    load: bool = False
    tag: str | None = None  # by default envbuilder-PROFILE:STACK
    base_image: str | None = None
    ca_cert: Path | None = None
    network: str | None = None
    push: bool = False
    smoke: SmokeOptions | None = SmokeOptions()  # None leaves the image untested


class BuiltImage(Value, frozen=True, kw_only=True):
    id: str
    tag: str | None  # an image that failed its smoke test has none
    size: int  # bytes, unpacked
    smoke: SmokeReport | None
    pushed: bool = False
    digest: str | None = None  # the manifest's digest; an engine's build has one only after a push
    engine: str | None = None  # the engine whose store has the image
    oci_dir: Path | None = None
    sif: Path | None = None
    sbom: Path | None = None
    findings: tuple[Finding, ...] = ()

    @property
    def passed(self) -> bool:
        return self.smoke is None or self.smoke.passed

    def as_json(self) -> dict[str, object]:
        return {
            "passed": self.passed,
            "id": self.id,
            "tag": self.tag,
            "bytes": self.size,
            "pushed": self.pushed,
            "digest": self.digest,
            "tested": self.smoke is not None,
            **{
                key: path and str(path)
                for key, path in (("oci_dir", self.oci_dir), ("sif", self.sif), ("sbom", self.sbom))
            },
            "smoke": self.smoke.as_json() if self.smoke else None,
            "findings": [finding.as_json() for finding in self.findings],
        }


def check_options(options: ImageOptions) -> None:
    """Refuse invalid options early, before the minutes that locking and building take."""
    if options.tag is not None:
        require_name(options.tag, "--tag")
    elif options.push:
        raise BadInput("--push needs a name to push to", "Add --tag REGISTRY/NAME:TAG.")
    if options.sif and not (options.sif.parent.is_dir() and not options.sif.is_dir()):
        raise BadInput(f"cannot write {options.sif}", "Give --sif a file in a folder that exists.")
    if (options.base_image or "").startswith("oci:"):
        require_base(options.base_image or "")
    elif options.base_image is not None:
        require_name(options.base_image, "--base-image", digest=True)
    if options.ca_cert:
        certificates(options.ca_cert)


def smoke_options(
    engine: Engine, lock: Lock, smoke: SmokeOptions | None
) -> tuple[SmokeOptions | None, list[Finding]]:
    """Return the options for the image's smoke test, and a note if they were changed.

    The test uses only the CPU if this machine's GPUs or driver do not suit the image. Raises if the options require a
    GPU and there is none.
    """
    if smoke is None or gpus_to_pass(engine, lock, smoke) is None or smoke.needs_gpu or not engine.local:
        return smoke, []
    if reason := why_not_served(lock.stack):
        message = f"the image was tested on the CPU alone, since {reason}"
        remedy = "Run `envbuilder smoke --image` on the machine that it is for."
        note = Finding(code="other-target", severity="note", message=message, remedy=remedy)
        return replace(smoke, cpu_only=True), [note]
    return smoke, []

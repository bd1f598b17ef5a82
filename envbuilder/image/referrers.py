"""Attach a pushed image's SBOM and lock to it in the registry."""

from envbuilder.core.errors import EnvbuilderError
from envbuilder.core.finding import Finding
from envbuilder.core.lock import LOCK_NAME, Lock
from envbuilder.core.sources import Sources
from envbuilder.core.value import Progress
from envbuilder.image.oci.registry import RegistryRepository
from envbuilder.image.oci.store import Store
from envbuilder.image.sbom import SBOM_NAME
from envbuilder.lock.lockfile import lock_file

SBOM_TYPE = "application/vnd.cyclonedx+json"
LOCK_TYPE = "application/vnd.envbuilder.lock.v1+yaml"


def attach_sbom_and_lock(
    tag: str, digest: str | None, lock: Lock, sbom: bytes, sources: Sources, progress: Progress
) -> list[Finding]:
    """Attach the SBOM and the lock to a pushed image. A failure is only a warning, since the image is pushed."""
    repository, store = RegistryRepository(tag, sources, progress, push=True), Store()
    try:
        image = repository.fetch_manifest(digest or repository.tag, store)
        repository.attach(image, SBOM_NAME, SBOM_TYPE, sbom, store)
        repository.attach(image, LOCK_NAME, LOCK_TYPE, lock_file(lock), store)
    except EnvbuilderError as error:
        message = f"the image is pushed, but attaching its SBOM and lock failed: {error.message}"
        return [Finding(code="not-attached", severity="warning", message=message, remedy=error.remedy)]
    progress(f"Attached {SBOM_NAME} and {LOCK_NAME} to {tag}")
    return []

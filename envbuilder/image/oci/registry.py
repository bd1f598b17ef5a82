"""Pull from a registry and push to one: https://github.com/opencontainers/distribution-spec"""

import json
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any

import requests
from docker.auth import resolve_repository_name
from docker.utils import parse_repository_tag

from envbuilder.core.download import Download, fetch_all
from envbuilder.core.errors import Refused, Unavailable
from envbuilder.core.files import to_plain
from envbuilder.core.network import cause_of
from envbuilder.core.sources import Sources
from envbuilder.core.turns import taking_turns
from envbuilder.core.value import Progress, silent
from envbuilder.image.oci.login import logins_for
from envbuilder.image.oci.store import (
    INDEX,
    MANIFEST,
    Descriptor,
    Store,
    canonical,
    digest_of,
    parse_document,
)
from envbuilder.image.oci.transport import RegistryError, registry_session
from envbuilder.image.oci.upload import TIMEOUT_S, Upload

_DOCKER_TYPES = (f"application/vnd.docker.distribution.manifest.{kind}+json" for kind in ("v2", "list.v2"))
_ACCEPT = ", ".join((MANIFEST, INDEX, *_DOCKER_TYPES))
_EMPTY = "application/vnd.oci.empty.v1+json"
_TITLE = "org.opencontainers.image.title"
_WORKERS = 3


class RegistryRepository:
    """One repository of an image registry. It can be written to only if it was opened with `push`."""

    def __init__(
        self, reference: str, sources: Sources, progress: Progress = silent, *, push: bool = False
    ) -> None:
        self.name, tag = parse_repository_tag(reference.partition("@")[0])
        self.tag = tag or "latest"
        self.registry, path = resolve_repository_name(self.name)
        hub = self.registry == "docker.io"
        host = "registry-1.docker.io" if hub else self.registry
        self._path = f"library/{path}" if hub and "/" not in path else path
        # Like Docker, use plain HTTP only for a loopback address.
        plain = re.match(r"(localhost|127\.[\d.]+|\[::1\])(:|\Z)", host)
        self._root = f"{'http' if plain else 'https'}://{host}/v2/"
        self._url = self._root + self._path
        self._sources, self._progress, self._push = sources, progress, push

    @cached_property
    def _session(self) -> requests.Session:
        scope = f"repository:{self._path}:{'pull,push' if self._push else 'pull'}"
        logins = logins_for(self.registry, push=self._push)
        session = registry_session(self.registry, self._root, scope, logins, self._sources, self._progress)
        try:
            session.get(self._root, timeout=TIMEOUT_S)  # some registries ask for a login only at /v2/
        except RegistryError as error:
            if error.status not in (401, 403, 404):
                raise
        return session

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        action = f"push {self.name}:{self.tag}" if self._push else f"pull {self.name}"
        code = "push-failed" if self._push else "no-base-image"
        try:
            yield
        except Unavailable as error:
            raise Unavailable(f"cannot {action}: {error.message}", error.remedy, code=code) from None
        except requests.RequestException as error:  # such as a loop of redirects
            raise Unavailable(
                f"cannot {action} ({cause_of(error)})", "Check the image's name and tag.", code=code
            ) from None

    def fetch_manifest(self, reference: str, store: Store) -> Descriptor:
        with self._reporting():
            response = self._get_manifest(reference)
        found = digest_of(response.content)
        if reference.startswith("sha256:") and reference != found:
            raise Refused(
                f"{self.registry} sent a manifest with the digest {found} when asked for {reference}",
                "Try another mirror.",
                code="hash-mismatch",
            )
        return store.put(response.content, response.headers.get("Content-Type", MANIFEST).partition(";")[0])

    def fetch_blobs(self, blobs: Sequence[Descriptor], store: Store) -> None:
        """Download blobs into `store`. A partial download is kept for the next attempt or the next run."""
        with self._reporting(), taking_turns(store.folder, self._progress):
            downloads = {
                blob.digest: Download(
                    path=store.folder / "partial" / blob.short,
                    locate=partial(self._blob_url, blob),
                    sha256=blob.digest.removeprefix("sha256:"),
                    remedy="Name a mirror of the registry with --registry.",
                )
                for blob in blobs
                if not store.has(blob.digest)
            }
            fetch_all(list(downloads.values()), self._session, self._progress)
            for digest, download in downloads.items():
                store.take(download.path, digest)

    def push(self, manifest: Descriptor, blobs: Sequence[Descriptor], store: Store) -> None:
        """Push the blobs that the registry lacks, and then the manifest under this repository's tag."""
        with self._reporting():
            self._send_blobs(blobs, store)
            self._put_manifest(self.tag, store.read(manifest.digest), manifest.media_type)

    def retag(self, source: str) -> None:
        """Give the tag `self.tag` to an image that is already in this repository, under the tag or digest `source`."""
        store = Store()
        self.push(self.fetch_manifest(source, store), (), store)

    def attach(self, subject: Descriptor, name: str, media_type: str, content: bytes, store: Store) -> None:
        """Push a file as a referrer of the image `subject`. Attaching the same file again changes nothing."""
        config, file = store.put(b"{}", _EMPTY), store.put(content, media_type)
        manifest = canonical(
            {
                "schemaVersion": 2,
                "mediaType": MANIFEST,
                "artifactType": media_type,
                "config": config,
                "layers": [{**to_plain(file), "annotations": {_TITLE: name}}],
                "subject": subject,
            }
        )
        entry = {**to_plain(store.put(manifest, MANIFEST)), "artifactType": media_type}
        with self._reporting():
            self._send_blobs((config, file), store)
            if "OCI-Subject" not in self._put_manifest(entry["digest"], manifest, MANIFEST).headers:
                self._list_referrer(subject, entry)

    def _list_referrer(self, subject: Descriptor, entry: dict[str, object]) -> None:
        """Add a referrer to the index tagged sha256-HEX, which is the fallback for a registry with no referrers API."""
        tag = subject.digest.replace(":", "-")
        index: dict[str, Any] = {"schemaVersion": 2, "mediaType": INDEX, "manifests": []}
        try:
            content = self._get_manifest(tag).content
            if parse_document(content, tag).config:
                raise Unavailable(
                    f"the tag {tag} is an image, not a list of referrers (files attached to an image)",
                    "Remove that tag.",
                )
            index = json.loads(content)
        except RegistryError as error:
            if error.status != 404:
                raise
        listed = index.get("manifests") or []
        if all(other["digest"] != entry["digest"] for other in listed):
            self._put_manifest(tag, canonical({**index, "manifests": [*listed, entry]}), INDEX)

    def _send_blobs(self, blobs: Sequence[Descriptor], store: Store) -> None:
        uploads = [
            Upload(self._session, self._url, blob, store.path(blob.digest), self._progress)
            for blob in sorted({blob.digest: blob for blob in blobs}.values(), key=lambda blob: -blob.size)
        ]
        pool = ThreadPoolExecutor(_WORKERS)
        try:
            for done in as_completed([pool.submit(upload.run) for upload in uploads]):
                done.result()
        finally:
            for upload in uploads:
                upload.cancel()
            pool.shutdown(wait=False, cancel_futures=True)

    def _blob_url(self, blob: Descriptor) -> str:
        return f"{self._url}/blobs/{blob.digest}"

    def _get_manifest(self, reference: str) -> requests.Response:
        url = f"{self._url}/manifests/{reference}"
        return self._session.get(url, headers={"Accept": _ACCEPT}, timeout=TIMEOUT_S)

    def _put_manifest(self, reference: str, content: bytes, media_type: str) -> requests.Response:
        url = f"{self._url}/manifests/{reference}"
        return self._session.put(url, content, headers={"Content-Type": media_type}, timeout=TIMEOUT_S)

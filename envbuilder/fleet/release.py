"""Build a release of each image. A release is named by a hash of its inputs, built once, and kept beside later ones."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec.structs import replace

from envbuilder.containers.apptainer import Apptainer
from envbuilder.containers.engine import Builder, open_builder
from envbuilder.core.errors import EnvbuilderError, Refused, Unavailable
from envbuilder.core.finding import Finding
from envbuilder.core.lock import Lock
from envbuilder.core.output import print_findings, progress
from envbuilder.core.scratch import scratch_folder
from envbuilder.core.sources import Sources
from envbuilder.fleet.bases import base_for
from envbuilder.fleet.modules import write_module
from envbuilder.fleet.outputs import image_tag
from envbuilder.fleet.planfile import Plan, PlannedImage
from envbuilder.fleet.record import Made, Record, remember, sif_path
from envbuilder.fleet.staleness import image_inputs
from envbuilder.image.build import assembles, build_image, push_image
from envbuilder.image.daemonless import settle_inputs
from envbuilder.image.options import BuiltImage, ImageOptions
from envbuilder.lock.lockfile import read_lock
from envbuilder.lock.sources import complete
from envbuilder.smoke.report import SmokeReport


class ImageResult(NamedTuple):
    name: str
    status: Literal["built", "current", "failed"]
    tag: str | None = None
    release: str | None = None
    id: str | None = None
    digest: str | None = None
    pushed: bool = False
    sif: Path | None = None
    module: Path | None = None
    smoke: SmokeReport | None = None  # None unless this run tested the image
    error: EnvbuilderError | None = None
    findings: tuple[Finding, ...] = ()

    def as_json(self) -> dict[str, object]:
        failure = [*self.error.findings, self.error.as_finding()] if self.error else []
        return {
            "name": self.name,
            "status": self.status,
            "tag": self.tag,
            "release": self.release,
            "id": self.id,
            "digest": self.digest,
            "pushed": self.pushed,
            "sif": self.sif and str(self.sif),
            "module": self.module and str(self.module),
            "smoke": self.smoke.as_json() if self.smoke else None,
            "findings": [finding.as_json() for finding in (*failure, *self.findings)],
        }


@dataclass
class Maker:
    plan: Plan
    folder: Path
    options: ImageOptions
    sources: Sources
    repository: str | None
    sif: bool
    canary: bool  # the new release does not become the default
    record: Record

    def make_all(self, images: list[PlannedImage], locks: dict[str, Lock]) -> list[ImageResult]:
        """Build each image. A failure is recorded in that image's result, and does not stop the others."""
        results = []
        for number, image in enumerate(images, 1):
            progress(f"[{number}/{len(images)}] {image.name}")
            try:
                results.append(self.make(image, locks[image.name]))
            except EnvbuilderError as error:
                if error.code == "no-engine" and all(result.status == "current" for result in results):
                    raise  # the other images would fail in the same way
                results.append(ImageResult(image.name, "failed", error=error))
            except OSError as error:  # continue, since a smaller image may still fit on a full disk
                message = f"{error.filename or self.folder}: {error.strerror}"
                failure = Unavailable(message, "Fix that, and run again.")
                results.append(ImageResult(image.name, "failed", error=failure))
            if failed := results[-1].error:
                progress(f"{image.name} failed: {failed.message}")
        return results

    @cached_property
    def _engine(self) -> Builder:
        return open_builder(self.options.engine or "docker")

    @cached_property
    def _apptainer(self) -> Apptainer:
        try:
            (apptainer := Apptainer()).require_building(self.folder)
            return apptainer
        except Unavailable as error:
            remedy = f"{error.remedy} For Kubernetes alone, give --no-sif."
            raise Unavailable(error.message, remedy, code=error.code) from None

    def make(self, image: PlannedImage, lock: Lock) -> ImageResult:
        name, options = image.name, self._options(lock)
        made = self.record.releases.get(self._release(name, lock))
        made = made if made and (made.tested or not options.smoke) else None
        tag = image_tag(self._release(name, lock), lock, self.repository)
        sif = sif_path(self.folder, self._release(name, lock))
        convert = self.sif and not (made and sif.is_file() and sif.stat().st_size == made.sif_bytes)
        push = options.push and not (made and made.pushed and made.tag == tag)
        result = ImageResult(name, "built" if convert or push or not made else "current")
        if convert:
            self._apptainer  # noqa: B018 (raises before the long build if Apptainer is missing)
        # Do not require the engine's copy of an image that has its .sif file or was pushed: the user may have deleted
        # it.
        needs_image = convert or push or not (self.sif or options.push or (made and made.assembled))
        if made is None or needs_image:
            way = self._assemble if assembles(options, lock, self.folder / name) else self._build
            made, built = way(name, lock, made, convert, push)
            if built:
                result = result._replace(status="built", smoke=built.smoke, findings=built.findings)
            if built and built.smoke and not built.passed:
                remedy = (
                    f"Look inside with `{built.engine} run --rm -it {built.id.removeprefix('sha256:')[:12]} bash`."
                    if built.engine
                    else ""
                )
                error = Refused(f"the smoke test {built.smoke.verdict}", remedy, code="smoke-failed")
                return result._replace(status="failed", error=error)
        release = str(made.release)
        lock = read_lock(self.folder / name)  # the build may have added the base's digest and built wheels
        made = remember(self.folder, name, replace(made, planned=image_inputs(lock, self.folder / name)))
        result = result._replace(
            tag=made.tag, release=release, id=made.id, digest=made.digest, pushed=made.pushed
        )
        if self.sif:
            module = write_module(self.plan, image, lock, self.folder, release, release)
            result = result._replace(sif=sif_path(self.folder, release), module=module)
        if not self.canary:
            result = self._promote(image, lock, made, result)
            remember(self.folder, name, made, promoted=True)
        return result

    def _assemble(
        self, name: str, lock: Lock, made: Made | None, convert: bool, push: bool
    ) -> tuple[Made, BuiltImage | None]:
        # Pin the base image first, since its digest goes into the hash that names the release.
        lock = settle_inputs(
            lock, self.folder / name, self._options(lock).base_image, complete(self.sources), progress
        )[0]
        release = self._release(name, lock)
        tag, sif = image_tag(release, lock, self.repository), sif_path(self.folder, release)
        options = replace(self._options(lock), tag=tag, push=push, sif=sif if convert else None)
        built = build_image(self.folder / name, options, self.sources, progress)
        pushed = push or bool(made and made.pushed and made.tag == tag)
        return Made(
            inputs=self._inputs(name, lock),
            release=release,
            id=built.id,
            tag=tag,
            tested=bool(options.smoke),
            pushed=pushed,
            digest=built.digest if push else made.digest if made and pushed else None,
            sif_bytes=sif.stat().st_size if sif.is_file() else None,
            assembled=True,
        ), built

    def _build(
        self, name: str, lock: Lock, made: Made | None, convert: bool, push: bool
    ) -> tuple[Made, BuiltImage | None]:
        built = None
        if made is None or self._engine.inspect(made.id) is None:
            tag = image_tag(self._release(name, lock), lock, self.repository)
            built = build_image(
                self.folder / name, replace(self._options(lock), tag=tag, push=False), self.sources, progress
            )
            lock = read_lock(self.folder / name)  # the build may have added the base's digest
            made = Made(
                inputs=self._inputs(name, lock),
                release=self._release(name, lock),
                id=built.id,
                tag=tag,
                tested=built.smoke is not None,
            )
            if not built.passed:
                return made, built
            convert, push = self.sif, self.options.push
        tag, sif = (
            image_tag(str(made.release), lock, self.repository),
            sif_path(self.folder, str(made.release)),
        )
        self._engine.tag(made.id, tag)
        made = remember(self.folder, name, replace(made, tag=tag, pushed=made.pushed and made.tag == tag))
        if convert:
            self._apptainer.convert(self._engine, tag, sif, progress)
            made = remember(self.folder, name, replace(made, sif_bytes=sif.stat().st_size))
        if push:
            digest, warnings = push_image(self._engine, tag, lock, self.sources, progress)
            print_findings(warnings, err=True)
            made = replace(made, pushed=True, digest=digest)
        return made, built

    def _promote(self, image: PlannedImage, lock: Lock, made: Made, result: ImageResult) -> ImageResult:
        """Make this release the default: point the image's plain name (its tag, .sif link and module) at the release."""
        tag, release = image_tag(image.name, lock, self.repository), str(made.release)
        held = False
        with suppress(Unavailable):
            if held := not made.assembled and bool(self._engine.inspect(made.id)):
                self._engine.tag(made.id, tag)
        if self.options.push and held:
            self._engine.push(tag, progress)
        elif self.options.push:
            from envbuilder.image.oci.registry import RegistryRepository

            RegistryRepository(tag, complete(self.sources), progress, push=True).retag(made.digest or release)
        if not self.sif:
            return result._replace(tag=tag)
        plain = sif_path(self.folder, image.name)
        if plain.is_file() and not plain.is_symlink():  # an older envbuilder wrote a real file here
            plain.replace(sif_path(self.folder, f"{image.name}-earlier"))
        with scratch_folder(self.folder) as scratch:
            (scratch / "link").symlink_to(sif_path(Path(), release))
            (scratch / "link").replace(plain)
        return result._replace(
            tag=tag, sif=plain, module=write_module(self.plan, image, lock, self.folder, release, image.name)
        )

    def _release(self, name: str, lock: Lock) -> str:
        return f"{name}-{self._inputs(name, lock)[:10]}"

    def _inputs(self, name: str, lock: Lock) -> str:
        return image_inputs(lock, self.folder / name, self._options(lock).base_image)

    def _options(self, lock: Lock) -> ImageOptions:
        return replace(self.options, base_image=base_for(self.options.base_image, lock.stack.python))

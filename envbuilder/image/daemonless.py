"""`--engine none`: assemble the image, test it with any available engine or Apptainer, and tag it only if it passes."""

import shutil
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from envbuilder.containers.apptainer import Apptainer, staging_folder
from envbuilder.containers.context import tar_stream
from envbuilder.containers.engine import BUILDERS, Builder, open_builder
from envbuilder.containers.faults import engine_failed
from envbuilder.core.errors import BadInput, Refused, Unavailable
from envbuilder.core.finding import Finding
from envbuilder.core.folder import write_folder
from envbuilder.core.image_names import default_name
from envbuilder.core.lock import Lock
from envbuilder.core.output import heartbeat
from envbuilder.core.scratch import scratch_folder
from envbuilder.core.sources import Sources
from envbuilder.core.value import Progress
from envbuilder.image.built_wheels import keep_wheels, needing_an_engine
from envbuilder.image.bundle_manifest import BASE, WHEELS, is_bundle
from envbuilder.image.oci.assemble import Assembled, assemble
from envbuilder.image.oci.base import Base, fetch_base
from envbuilder.image.oci.store import INDEX, Store, canonical, require_layout
from envbuilder.image.options import BuiltImage, ImageOptions, smoke_options
from envbuilder.image.pinning import base_reference, pin_base
from envbuilder.image.room import UNPACKED, SpaceNeeded, require_room, wheel_sizes
from envbuilder.image.sbom import SBOM_NAME
from envbuilder.smoke.run import SmokeReport, smoke_image

DEFAULT_LAYOUT = "image"


def assemble_image(
    lock: Lock, folder: Path, options: ImageOptions, sources: Sources, progress: Progress
) -> BuiltImage:
    if unbuildable := needing_an_engine(lock):
        raise Refused(
            f"{', '.join(unbuildable)} is a folder of source or needs nvcc to install, so the image needs Docker or Podman",
            "Build with --engine docker or podman, or lock a prebuilt wheel of it: see `lock --prebuilt` and --find-links.",
            code="needs-wheel",
        )
    layout = options.oci_dir or (
        None if options.sif or options.push or options.load else folder / DEFAULT_LAYOUT
    )
    if layout:
        require_layout(layout)
    # A .sif file is tested itself, which also saves loading the image into an engine.
    engine = _any_engine() if options.load or (options.smoke and not options.sif) else None
    apptainer = (
        Apptainer()
        if options.sif
        or (options.smoke and not engine and (shutil.which("apptainer") or shutil.which("singularity")))
        else None
    )
    if options.load and not engine:
        raise Unavailable(
            "--load needs Docker or Podman, and neither answers",
            "Start one, or give --oci-dir or --sif.",
            code="no-engine",
        )
    if options.smoke and not (engine or apptainer) and (options.push or options.smoke.needs_gpu):
        raise BadInput(
            "nothing here can run the image, so it cannot be tested",
            "Add --no-smoke to push it untested, or load Apptainer.",
            code="untested",
        )
    store, carried = Store(), is_bundle(folder)
    store.folder.mkdir(parents=True, exist_ok=True)
    if apptainer:
        apptainer.require_building(store.folder)
    with heartbeat("Still assembling", progress, every=15):
        lock, base, findings = settle_inputs(lock, folder, options.base_image, sources, progress)
        progress(f"Assembling {lock.stack.name} on {str(lock.base_pin).partition('@')[0]}")
        require_room(_needs(lock, folder, base, store, sources, options.sif, to_sif=bool(apptainer)))
        image = assemble(lock, folder, base, store, sources, progress, folder / WHEELS if carried else None)
    findings += image.findings
    tag = options.tag or default_name(lock)
    report: SmokeReport | None = None
    with scratch_folder(options.sif.parent if options.sif else staging_folder(store.folder)) as scratch:
        if apptainer:
            with scratch_folder(store.folder) as staging:
                _export(image, store, Store(staging / "layout"), "image")
                apptainer.build(staging, "oci:layout", scratch / "image.sif", progress)
        image_id = _load(engine, image, store, progress) if engine else image.config.digest
        if runner := apptainer or engine:
            smoke, note = smoke_options(runner, lock, options.smoke)
            name = str(scratch / "image.sif") if apptainer else image_id
            report, findings = (
                smoke_image(runner, name, lock, smoke, progress) if smoke else None,
                [*findings, *note],
            )
        built = BuiltImage(
            id=image_id,
            tag=None,
            size=image.unpacked,
            smoke=report,
            digest=image.manifest.digest,
            engine=engine.name if engine else None,
        )
        if not built.passed:
            return replace(built, findings=tuple(findings))
        if options.sif:
            (scratch / "image.sif").replace(options.sif)
    if options.smoke and not report:
        message = "the image is untested: neither Docker, Podman nor Apptainer is here to run it"
        findings.append(
            Finding(
                code="untested",
                severity="warning",
                message=message,
                remedy="Run `envbuilder smoke --image` on a machine that has one of them.",
            )
        )
    if layout:
        short = tag.rpartition("/")[2].partition(":")[2] or "latest"
        _export(image, store, Store(layout), short, {"envbuilder.smoke": "passed" if report else "untested"})
    if engine:
        engine.tag(image_id, tag)
    places = [
        *([layout / SBOM_NAME] if layout else []),
        *([options.sif.with_suffix(".cdx.json")] if options.sif else []),
    ]
    for place in places or [folder / SBOM_NAME]:
        write_folder({place.name: image.sbom}, place.parent, owned=(place.name,))
    if options.push:
        from envbuilder.image.oci.registry import RegistryRepository
        from envbuilder.image.referrers import attach_sbom_and_lock

        RegistryRepository(tag, sources, progress, push=True).push(image.manifest, image.blobs, store)
        findings += attach_sbom_and_lock(tag, image.manifest.digest, lock, image.sbom, sources, progress)
    return replace(
        built,
        tag=tag,
        pushed=options.push,
        oci_dir=layout,
        sif=options.sif,
        sbom=(places or [folder / SBOM_NAME])[0],
        findings=tuple(findings),
    )


def settle_inputs(
    lock: Lock, folder: Path, named: str | None, sources: Sources, progress: Progress
) -> tuple[Lock, Base, list[Finding]]:
    """Fetch the base image, and build wheels from the source releases. `named` is the value of --base-image.

    Return the lock with the base's digest and the wheels' hashes, the base, and any findings.
    """
    reference = base_reference(lock, named, assembled=True)
    near = Store(folder / BASE) if is_bundle(folder) else None
    base = fetch_base(reference, lock.target.machine, Store(), sources, progress, near)
    lock, kept = keep_wheels(lock, folder, sources, progress)
    lock, pinned = pin_base(lock, folder, reference, base.manifest.digest)
    return lock, base, [*kept, *pinned]


def _needs(
    lock: Lock, folder: Path, base: Base, store: Store, sources: Sources, sif: Path | None, *, to_sif: bool
) -> list[SpaceNeeded]:
    """Estimate the disk space that assembling the image needs.

    `to_sif` means that a .sif file is made: at the path `sif`, or a temporary one for the smoke test if that is None.
    """
    wheels, new = wheel_sizes(lock, folder, sources, folder / WHEELS if is_bundle(folder) else None)
    packed = wheels + sum(layer.size for layer in base.layers)
    # A new wheel is in the cache twice for a while: as it was fetched, and as a layer.
    needs = [
        SpaceNeeded(
            store.folder, 2 * new, "for the cache", "set ENVBUILDER_CACHE to a folder on another disk"
        )
    ]
    if to_sif:
        # Apptainer copies the layers, unpacks them, and packs them again.
        staging, elsewhere = staging_folder(store.folder), "set TMPDIR to a folder on another disk"
        needs.append(
            SpaceNeeded(staging, (UNPACKED + 2) * packed, "for Apptainer's temporary files", elsewhere)
        )
        needs.append(
            SpaceNeeded(
                sif.parent if sif else staging, packed, "for the .sif file", "write it to another disk"
            )
        )
    return needs


def _any_engine() -> Builder | None:
    for name in BUILDERS:
        with suppress(Unavailable):
            return open_builder(name)
    return None


def _export(
    image: Assembled, store: Store, layout: Store, tag: str, notes: dict[str, str] | None = None
) -> None:
    for blob in (*image.blobs, image.manifest):
        layout.copy(store, blob.digest)
    layout.name(image.manifest, tag, notes)


def _load(engine: Builder, image: Assembled, store: Store, progress: Progress) -> str:
    """Load an image into the engine and return its id: the manifest's digest under containerd, else the config's."""

    def find() -> str | None:
        known = (digest for digest in (image.manifest.digest, image.config.digest) if engine.inspect(digest))
        return next(known, None)

    if found := find():
        return found
    progress(f"Loading it into {engine.name}")
    names = {blob.digest: f"blobs/{blob.digest.replace(':', '/')}" for blob in (image.manifest, *image.blobs)}
    layers = [names[layer.digest] for layer in image.layers]
    # Write both listings, as `docker save` does. The containerd store reads the OCI layout,
    # and so keeps our manifest and its digest. Docker's older store reads manifest.json.
    listings = {
        "oci-layout": {"imageLayoutVersion": "1.0.0"},
        "index.json": {"schemaVersion": 2, "mediaType": INDEX, "manifests": [image.manifest]},
        "manifest.json": [{"Config": names[image.config.digest], "RepoTags": [], "Layers": layers}],
    }
    files = {name: store.path(digest) for digest, name in names.items()}
    with scratch_folder(store.folder) as scratch:
        for name, listing in listings.items():
            files[name] = scratch / name
            files[name].write_bytes(canonical(listing))
        with heartbeat(f"{engine.name} is still loading it", progress):
            engine.load(tar_stream(files))
    if found := find():
        return found
    raise engine_failed(
        f"{engine.name} loaded the image, and does not find it by its digest {image.manifest.digest}",
        "Give --no-smoke with --oci-dir or --push, which needs no engine.",
    )

"""Build a lock's image and test it. The image is tagged and pushed only if it passes."""

import os
from pathlib import Path

from msgspec.structs import replace

from envbuilder.containers.apptainer import Apptainer
from envbuilder.containers.engine import BUILDERS, Builder, open_builder
from envbuilder.containers.protocol import Build
from envbuilder.core.errors import BadInput, Refused, Unavailable
from envbuilder.core.finding import Finding
from envbuilder.core.folder import stale_files, write_folder
from envbuilder.core.image_names import default_name, mirrored, require_name
from envbuilder.core.lock import LOCK_NAME, Lock
from envbuilder.core.scratch import scratch_folder
from envbuilder.core.sources import Sources
from envbuilder.core.value import Progress, silent
from envbuilder.image.built_wheels import needing_an_engine
from envbuilder.image.bundle_manifest import BASE, build_files, is_bundle, read_manifest
from envbuilder.image.local import local_files
from envbuilder.image.options import BuiltImage, ImageOptions, check_options, smoke_options
from envbuilder.image.pinning import base_reference, pin_base
from envbuilder.image.sbom import SBOM_NAME, image_metadata, sbom
from envbuilder.image.site import certificates, mirror_variables, secret_variables
from envbuilder.lock.changes import changed_inputs
from envbuilder.lock.lockfile import read_lock
from envbuilder.lock.render.image import registry_base
from envbuilder.lock.render.outputs import render
from envbuilder.lock.settings import Settings, find_settings, read_settings, site_sources
from envbuilder.lock.sources import complete
from envbuilder.lock.stored import stored_request
from envbuilder.matrix.store import Matrix
from envbuilder.smoke.run import image_lock, smoke_image

CA_CERT = "ca-cert.pem"


def require_same_request(folder: Path, lock: Lock, flags: Settings, matrix: Matrix) -> None:
    """Refuse flags that ask for something other than the existing lock, so that they are never silently ignored."""
    typed = replace(flags, container=None, mirror=None, sources=Sources())
    if typed == Settings():
        return
    stored = find_settings(folder)
    settings = flags.over(read_settings(stored)) if stored else flags
    target = lock.target
    if flags.target != Settings().target:
        target, _ = settings.target.resolve(matrix, container=lock.target.container)
    request = lock.request
    if flags.request != Settings().request:
        asked = settings.request.resolve(
            matrix, folder, site_sources(settings, matrix), silent, known=lock.request.model
        )
        request = stored_request(asked, folder)
    if changes := changed_inputs(lock, target, request):
        raise Refused(
            f"the lock in {folder} was made for another request: {'; '.join(changes)}",
            "Run `envbuilder lock` with these options first, or name a new folder.",
            code="stale-lock",
        )


def build_image(
    folder: Path, options: ImageOptions, sources: Sources, progress: Progress = silent
) -> BuiltImage:
    """Build the image of the lock or bundle in `folder`.

    A failed smoke test is returned in the result, not raised.
    """
    check_options(options)
    lock = read_lock(folder)
    folder = folder if folder.is_dir() else folder.parent
    if lock.target.os != "linux":
        raise BadInput(
            f"the lock in {folder} is for {lock.target.os}, and images run Linux",
            "Lock again with --os wsl, or use `envbuilder install`.",
        )
    if assembles(options, lock, folder):
        from envbuilder.image.daemonless import assemble_image

        options = replace(options, load=options.load or options.engine in BUILDERS)
        return assemble_image(lock, folder, options, complete(sources), progress)
    findings: list[Finding] = []
    with scratch_folder() as scratch:
        if is_bundle(folder):
            build = _from_bundle(folder, lock, options, sources)
        else:
            build, findings = _from_lock(folder, lock, options, complete(sources), scratch)
        engine = open_builder(options.engine or "docker")
        if options.sif:
            Apptainer().require_building(options.sif.parent)
        smoke, note = smoke_options(engine, lock, options.smoke)
        progress(f"Building {lock.stack.name} on {build.base_image} with {engine.name}")
        had_base = engine.inspect(build.base_image) is not None
        image = engine.build(build, progress)
    found, pulled = engine.inspect(image), engine.inspect(build.base_image)
    # Docker's containerd store reports a digest even for a local base that no registry has. Do not pin such a digest.
    doubtful = had_base and pulled and any(digest.endswith(pulled.id) for digest in pulled.digests)
    unpinned = not (is_bundle(folder) or lock.base_pin)
    if pulled and pulled.digests and unpinned and engine.name == "docker" and not doubtful:
        findings += pin_base(
            lock, folder, options.base_image or lock.base_image, pulled.digests[0].partition("@")[2]
        )[1]
    report = smoke_image(engine, image, lock, smoke, progress) if smoke else None
    built = BuiltImage(
        id=image,
        tag=None,
        size=found.size if found else 0,
        smoke=report,
        engine=engine.name,
        findings=(*findings, *note),
    )
    if not built.passed:
        return built
    tag = options.tag or default_name(lock)
    engine.tag(image, tag)
    place = options.sif.with_suffix(".cdx.json") if options.sif else folder / SBOM_NAME
    if options.sif:
        Apptainer().convert(engine, tag, options.sif, progress)
    bill = sbom(lock, image_metadata(engine, image))
    if os.access(place.parent, os.W_OK):
        write_folder({place.name: bill}, place.parent, owned=(place.name,))
    digest, unattached = push_image(engine, tag, lock, sources, progress) if options.push else (None, [])
    return replace(
        built,
        tag=tag,
        pushed=options.push,
        digest=digest,
        sif=options.sif,
        sbom=place if place.exists() else None,
        findings=(*built.findings, *unattached),
    )


def push_image(
    engine: Builder, tag: str, lock: Lock, sources: Sources, progress: Progress
) -> tuple[str | None, list[Finding]]:
    """Push an image from the engine's store, and attach its SBOM and lock. Return its digest and any warnings."""
    from envbuilder.image.referrers import attach_sbom_and_lock

    # Prefer the lock inside the image: the base's digest may have been added to the folder's lock since the build.
    lock = image_lock(engine, tag) or lock
    bill = sbom(lock, image_metadata(engine, tag))
    digest = engine.push(tag, progress)
    return digest, attach_sbom_and_lock(tag, digest, lock, bill, complete(sources), progress)


def assembles(options: ImageOptions, lock: Lock, folder: Path) -> bool:
    """Return whether to assemble the image without an engine.

    That is so if the options ask for it, if the base is in a local OCI layout, or if no engine was named and Docker
    is not available.
    """
    if (
        options.engine == "none"
        or options.oci_dir
        or (options.engine is None and (folder / BASE / "oci-layout").exists())
        or base_reference(lock, options.base_image, assembled=False).startswith("oci:")
    ):
        return True
    try:
        return options.engine is None and not open_builder("docker")
    except Unavailable:
        if needing_an_engine(lock):
            raise  # this lock needs an engine, so the engine's error is the one to fix
        return True


def _images(base: str, lock: Lock, options: ImageOptions, sources: Sources) -> dict[str, str]:
    named = {"BASE_IMAGE": base, "TOOLKIT_IMAGE": lock.toolkit_image}
    images = {
        name: require_name(mirrored(image, sources.registry), "--registry", digest=True)
        for name, image in named.items()
        if image
    }
    return {
        **images,
        "BASE_IMAGE": base_reference(lock, options.base_image, assembled=False)
        if options.base_image
        else images["BASE_IMAGE"],
    }


def _from_bundle(folder: Path, lock: Lock, options: ImageOptions, sources: Sources) -> Build:
    images = _images(read_manifest(folder).base_image or lock.base_image, lock, options, sources)
    return Build(
        files=build_files(folder),
        base_image=images["BASE_IMAGE"],
        arguments=images,
        network=options.network or "none",
        machine=lock.target.machine,
    )


def _from_lock(
    folder: Path, lock: Lock, options: ImageOptions, sources: Sources, scratch: Path
) -> tuple[Build, list[Finding]]:
    """Prepare a build from freshly rendered files, so that nothing else in the user's folder reaches the engine."""
    outputs = render(lock)
    findings = [
        Finding(
            code="stale-output",
            severity="warning",
            message=f"{folder / name} differs from the lock, and the image was built from the lock",
            remedy="Run `envbuilder render` to write it again. To add to the image, write a Dockerfile FROM it.",
        )
        for name in stale_files(outputs, folder)
        if name != LOCK_NAME and name.startswith(("Dockerfile", "requirements")) and (folder / name).exists()
    ]
    authority = options.ca_cert or (folder / CA_CERT if (folder / CA_CERT).is_file() else None)
    if authority is None and sources.ca_cert and Path(sources.ca_cert).is_file():
        authority = Path(sources.ca_cert)
        message = f"the image trusts the certificates in {authority}, as pip or uv does here"
        findings.append(Finding(code="site-certificates", severity="note", message=message))
    if authority:
        outputs[CA_CERT] = certificates(authority).encode()
    for name, data in outputs.items():
        (scratch / name).write_bytes(data)
    images, variables = _images(registry_base(lock), lock, options, sources), mirror_variables(lock, sources)
    secrets = secret_variables(lock, variables)
    build = Build(
        files={name: scratch / name for name in outputs} | local_files(lock, folder),
        base_image=images["BASE_IMAGE"],
        arguments=images | {name: value for name, value in variables.items() if name not in secrets},
        secrets=secrets,
        network=options.network,
        machine=lock.target.machine,
    )
    return build, findings

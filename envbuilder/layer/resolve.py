"""Resolve a layer's requirements and run the proof on them, with every package of the image fixed at its version."""

from pathlib import Path

from msgspec.structs import replace

from envbuilder.core.errors import Refused
from envbuilder.core.finding import Finding
from envbuilder.core.lock import Lock, Package
from envbuilder.core.request import Request, UserRequirement
from envbuilder.core.sources import Sources
from envbuilder.core.value import Progress
from envbuilder.core.versions import allows, parse_requirement
from envbuilder.lock.pin import pin
from envbuilder.lock.proof import asked_names
from envbuilder.matrix.store import Matrix
from envbuilder.rules.demands import applies, name_of
from envbuilder.rules.select import Selector

_IMAGE = "the image"  # shown in messages as the source of the image's pins
_CANNOT_MOVE = (
    "A layer cannot change the image's packages. Ask for a release that fits them, ask your admin for another "
    "image, or make an environment of your own with `envbuilder lock`."
)


def own_packages(lock: Lock, image: Lock) -> list[Package]:
    """Return the packages of a layer's lock that the image does not have."""
    return [package for package in lock.packages if package.name not in image.pins]


def resolve_layer(
    asked: Request,
    image: Lock,
    previous: Lock | None,
    folder: Path,
    *,
    matrix: Matrix,
    sources: Sources,
    progress: Progress,
) -> tuple[Lock, list[Finding]]:
    """Return a lock of the layer's packages and the image's packages that they use, and findings about the layer.

    The layer's packages keep their versions from the lock `previous` where possible.
    """
    _require_same_versions(asked, image)
    request = _over_image(asked, image)
    selector = Selector(image.target, request, matrix)
    judged = selector.locked(image)
    if judged is None:
        raise Refused(
            f"this envbuilder does not know torch {image.stack.torch}+{image.stack.variant}, which the image has",
            "Upgrade envbuilder, or use the one that the image was built with.",
        )
    verdict = selector.adapted(judged.stack.build, judged.stack.pins, [image.stack.python])
    verdict = replace(verdict, stack=replace(verdict.stack, name=image.stack.name))
    kept = replace(
        image, packages=(*image.packages, *(own_packages(previous, image) if previous else ())), proved=None
    )
    try:
        lock, findings = pin(
            verdict,
            image.target,
            request,
            matrix,
            sources=sources,
            folder=folder,
            previous=kept,
            progress=progress,
        )
    except Refused as error:
        if not any(finding.file == _IMAGE for finding in error.findings) and _IMAGE not in error.remedy:
            raise
        # Drop the findings' remedies, which would tell the user to change the image's pins.
        causes = [replace(finding, remedy="") for finding in error.findings if finding.file != _IMAGE]
        raise Refused(error.message, _CANNOT_MOVE, code=error.code, findings=causes) from None
    own = {package.name for package in own_packages(lock, image)}
    if moved := [
        name for name, number in lock.pins.items() if name not in own and _differ(number, image.pins[name])
    ]:
        raise Refused(
            f"your packages need another version of {', '.join(moved)} than the image has",
            _CANNOT_MOVE,
            code="conflict",
        )
    if compiled := sorted(own.intersection(lock.compiled)):
        raise Refused(
            f"{', '.join(compiled)} needs nvcc, and a compiler cannot be added on top of the cluster's image",
            "Add a prebuilt wheel of it by its path or URL, or ask your admin to add it to the image.",
            code="needs-wheel",
        )
    return lock, [
        finding
        for finding in findings
        if finding.code not in ("source-only", "unhashed")  # these are about requirement files
        if finding.code == "not-judged" or own.intersection(finding.packages)
    ]


def _differ(first: str | None, second: str | None) -> bool:
    return bool(first and second and first.partition("+")[0] != second.partition("+")[0])


def _require_same_versions(asked: Request, image: Lock) -> None:
    """Refuse, before resolving, an editable package or a requirement that excludes the image's version of a package."""
    for line in asked.requirements:
        name, parsed = name_of(line) or "", parse_requirement(line.requirement)
        if line.editable:
            raise Refused(
                "an editable package cannot be added on top of the cluster's image",
                "Put its folder on PYTHONPATH, which the image's Python reads, and add the package's dependencies.",
            )
        if name in image.pins and parsed and applies(line, image.target, image.stack.python):
            if parsed.url or not allows(str(parsed.specifier), image.pins[name] or "0"):
                raise Refused(
                    f"the image has {name} {image.pins[name]}, which is not {line.requirement}",
                    _CANNOT_MOVE,
                    code="conflict",
                )


def _over_image(asked: Request, image: Lock) -> Request:
    """Add the image's pins to the layer's request, as constraints.

    The packages that the admin requested for the image become requirements too, so that the proof checks their
    imports.
    """
    # A package from a URL may need a login, and one from source must be built. Those stay constraints, so they are
    # fetched only if the layer uses them.
    plain = {package.name for package in image.packages if not (package.url or package.needs_build)}
    named = plain.intersection(asked_names(image.request))
    pins = [
        UserRequirement(requirement=text, constraint=package.name not in named, file=_IMAGE)
        for package in image.packages
        if (text := _exactly(package))
    ]
    return replace(
        asked,
        profile=image.request.profile,
        python=image.stack.python,
        requirements=(*pins, *asked.requirements),
        extra_indexes=tuple(dict.fromkeys((*asked.extra_indexes, *image.request.extra_indexes))),
        ignore=(*image.request.ignore, *asked.ignore),
        strict_driver=image.request.strict_driver,
    )


def _exactly(package: Package) -> str | None:
    """Return a requirement for exactly this release, or None if a user other than the admin could not fetch it."""
    if package.path:
        return f"{package.name} @ {Path(package.path).as_uri()}" if package.is_local_wheel else None
    if package.url and not package.from_torch_index:
        return None if "${" in package.url else f"{package.name} @ {package.url}"
    return f"{package.name}=={package.version}"

"""A request, restated as the packages that must be installed and the version range that each must meet."""

from collections.abc import Mapping

from envbuilder.core.hardware import Target
from envbuilder.core.platforms import marker_environment, marker_holds
from envbuilder.core.request import Request, UserRequirement
from envbuilder.core.value import Dotted, Value
from envbuilder.core.versions import allows, exact_version, parse_requirement, requirement_name, version
from envbuilder.matrix.store import Matrix


class Limit(Value, frozen=True, kw_only=True):
    spec: str
    origin: str  # "requirements.txt:3", "--torch"
    line: UserRequirement | None = None


class Demands(Value, frozen=True, kw_only=True):
    packages: tuple[str, ...]
    optional: tuple[str, ...] = ()
    limits: dict[str, tuple[Limit, ...]]
    # Packages from a URL or a folder, whose versions only uv can find out.
    foreign: frozenset[str] = frozenset()
    variant: str | None = None
    anchors: dict[str, str] = {}  # noqa: RUF012 (msgspec copies it); the versions to stay as near to as possible

    def spec(self, package: str) -> str:
        return ",".join(limit.spec for limit in self.limits.get(package, ()))

    def exact(self, package: str) -> str | None:
        return exact_version(self.spec(package))

    def unmet(self, versions: Mapping[str, str]) -> list[tuple[str, Limit]]:
        return [
            (package, limit)
            for package, limits in self.limits.items()
            for limit in limits
            if package in versions and not allows(limit.spec, versions[package])
        ]


def name_of(line: UserRequirement) -> str | None:
    return requirement_name(line.requirement)


def applies(line: UserRequirement, target: Target, python: Dotted) -> bool:
    requirement = parse_requirement(line.requirement)
    if requirement is None or requirement.marker is None:
        return True
    return marker_holds(str(requirement.marker), marker_environment(target.os, target.machine, python))


def demands_of(request: Request, target: Target, python: Dotted, matrix: Matrix) -> Demands:
    profile = matrix.profile(request.profile)
    packages = dict.fromkeys(profile.packages)
    limits: dict[str, tuple[Limit, ...]] = {}
    foreign = set()
    variant = request.variant

    def limit(package: str, spec: str, origin: str, line: UserRequirement | None = None) -> None:
        limits[package] = (*limits.get(package, ()), Limit(spec=spec, origin=origin, line=line))

    if request.torch:
        # "2.7" means the newest 2.7.x, as people say it.
        limit("torch", f"=={request.torch}" + (".*" if request.torch.count(".") < 2 else ""), "--torch")
    if request.model and request.model.transformers:
        limit("transformers", f">={request.model.transformers}", f"--model {request.model.name}")
    for line in request.requirements:
        requirement, name = parse_requirement(line.requirement), name_of(line)
        if not (requirement and name and applies(line, target, python)):
            continue
        if not line.constraint:
            packages[name] = None
        if requirement.url:
            foreign.add(name)
        spec = str(requirement.specifier)
        if (pin := exact_version(spec)) and (local := version(pin).local) and follows_torch(name, matrix):
            spec, variant = f"=={version(pin).public}", variant or local
        if spec:
            limit(name, spec, line.origin, line)
    return Demands(
        packages=tuple(packages),
        optional=tuple(name for name in profile.optional if name not in packages),
        limits=limits,
        foreign=frozenset(foreign),
        variant=variant,
        anchors=request.anchors,
    )


def follows_torch(package: str, matrix: Matrix) -> bool:
    """Return whether a package is torch, or must be built for the same CUDA variant as torch."""
    return package == "torch" or (package in matrix.tracked and matrix.tracked[package].extension)

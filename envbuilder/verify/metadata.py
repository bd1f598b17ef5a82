"""Find the errors and warnings that packages' metadata and file lists show, without reading the packages' code."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from msgspec.structs import replace
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from envbuilder.core.finding import Finding, Fix
from envbuilder.core.platforms import marker_environment, marker_holds
from envbuilder.core.versions import allows
from envbuilder.matrix.store import Matrix
from envbuilder.verify.package import NOT_FOR_IMPORT, PackageFiles
from envbuilder.verify.question import Question
from envbuilder.wheels.distribution import Absent, NoFileFits, NotInstallable
from envbuilder.wheels.elf import is_library


def metadata_findings(
    packages: Mapping[str, PackageFiles], question: Question, matrix: Matrix
) -> Iterator[Finding]:
    yield from _missing_extras(packages, question)
    yield from _outside_extras(packages, question, matrix)
    yield from _shared_paths(packages)
    if question.origin != "record":
        yield from _not_installable(packages, question)
        yield from _unmet_requirements(packages, question, matrix)


def extras_of(package: PackageFiles) -> set[str]:
    stated = package.distribution.metadata().get_all("Provides-Extra", []) if package.files else []
    return {canonicalize_name(str(extra)) for extra in stated}


def _missing_extras(packages: Mapping[str, PackageFiles], question: Question) -> Iterator[Finding]:
    for name, extras in question.extras.items():
        package = packages.get(name)
        for extra in extras if package and package.files and package.distribution.built else ():
            if package and canonicalize_name(extra) not in (known := extras_of(package)):
                yield Finding(
                    code="missing-extra",
                    severity="error",
                    message=f"{package} has no extra {extra}, so nothing would be installed for it",
                    remedy=f"Its extras are: {', '.join(sorted(known)) or 'none'}.",
                    needed=extra,
                    source=f"the metadata of {package}",
                    packages=(package.name,),
                )


def extra_range(package: PackageFiles, name: str) -> str:
    """Return the range that a package's extra gives for the package of the same name, as trl[vllm] does for vllm."""
    lines = (
        line
        for line in package.requirements
        if canonicalize_name(line.name) == name and f'"{name}"' in str(line.marker)
    )
    return next((str(line.specifier) for line in lines), "")


def _outside_extras(
    packages: Mapping[str, PackageFiles], question: Question, matrix: Matrix
) -> Iterator[Finding]:
    """Check engines such as vllm against the version ranges in other packages' extras, as in trl[vllm].

    Other extras are not checked. An engine's interface changes every month, so its range matters even without the
    extra.
    """
    wanted = {*question.named, *question.used}
    roots = [packages[name] for name in sorted(wanted & packages.keys())]
    engines = [
        item for item in roots if item.name in matrix.tracked and matrix.tracked[item.name].default_build_only
    ]
    for package, engine in ((package, engine) for package in roots for engine in engines):
        if engine.version and not allows(spec := extra_range(package, engine.name), engine.version):
            yield Finding(
                code="outside-extra",
                severity="error",
                message=f"{package} works with {engine.name}{spec}, as its extra declares, and not with {engine.version}",
                needed=f"{engine.name}{spec}",
                found=str(engine),
                source=f"the metadata of {package}",
                packages=(engine.name, package.name),
                fixes=(Fix(require=(f"{engine.name}{spec}",)),),
            )


def _shared_paths(packages: Mapping[str, PackageFiles]) -> Iterator[Finding]:
    """Yield a finding for each two wheels that install different files at one path, so that one overwrites the other."""
    holders: dict[str, list[PackageFiles]] = defaultdict(list)
    for package in packages.values():
        for path in package.files if package.distribution.built else ():
            if (path.endswith(".py") or is_library(path)) and NOT_FOR_IMPORT.isdisjoint(
                path[:-3].split("/")[:1]
            ):
                holders[path].append(package)
    clashes: dict[tuple[PackageFiles, PackageFiles], str] = {}
    for path in sorted(path for path, found in holders.items() if len(found) > 1):
        first, second = holders[path][:2]
        # Each wheel of a namespace package has a small __init__.py, and it does not matter which is installed.
        if is_library(path) or (
            first.files[path] != second.files[path] and not _is_stub(path, first, second)
        ):
            clashes.setdefault((first, second), path)
    for (first, second), path in clashes.items():
        yield Finding(
            code="library-overwritten" if second.name.startswith("nvidia-") else "files-overwritten",
            severity="warning",
            message=f"{first} and {second} both install {path}, so the result depends on which is installed last",
            remedy="Keep the one for torch's CUDA version."
            if second.name.startswith("nvidia-")
            else "Keep only one of them.",
            packages=(second.name, first.name),
        )


def _is_stub(path: str, *packages: PackageFiles) -> bool:
    return path.endswith("__init__.py") and all(package.files[path] < 1000 for package in packages)


def _not_installable(packages: Mapping[str, PackageFiles], question: Question) -> Iterator[Finding]:
    for package in packages.values():
        error = package.distribution.error if isinstance(package.distribution, Absent) else None
        if isinstance(error, NotInstallable) and not (
            question.python_assumed and isinstance(error, NoFileFits)
        ):
            yield Finding(
                code="not-installable",
                severity="error",
                message=f"{package} cannot be installed: {package.unreadable}",
                remedy="Check the version, or use another Python.",
                packages=(package.name,),
                fixes=(Fix(require=(f"{package.name}!={package.version}",)),) if package.version else (),
            )


def requirements_for(package: PackageFiles, question: Question) -> list[Requirement]:
    """Return what a package requires on the target, with the extras that were asked for."""
    markers = marker_environment(question.target.os, question.target.machine, question.python)
    extras = ("", *question.extras.get(package.name, ()))
    return [
        line
        for line in package.requirements
        if any(marker_holds(str(line.marker or ""), markers | {"extra": extra}) for extra in extras)
    ]


def dependencies_in(packages: Mapping[str, PackageFiles], question: Question) -> set[str]:
    """Return the packages that some other package of a set requires, also through the extras that it asks for."""
    needs = [need for package in packages.values() for need in requirements_for(package, question)]
    for need in [need for need in needs if need.extras and canonicalize_name(need.name) in packages]:
        package = packages[canonicalize_name(need.name)]
        needs += requirements_for(package, replace(question, extras={package.name: tuple(need.extras)}))
    return {canonicalize_name(need.name) for need in needs}


def _unmet_requirements(
    packages: Mapping[str, PackageFiles], question: Question, matrix: Matrix
) -> Iterator[Finding]:
    stated_by_the_matrix = {row.package for row in matrix.needs if row.requires}
    for package in packages.values():
        usable = package.distribution.built and package.name not in stated_by_the_matrix
        for line in requirements_for(package, question) if usable else ():
            name, spec = canonicalize_name(line.name), str(line.specifier)
            other = packages.get(name)
            if other is None and question.origin == "lock":
                code, lack = "missing-dependency", "the lock does not have it"
            elif other and other.version and question.origin == "request" and not allows(spec, other.version):
                code, lack = "conflict", f"the file has {other}"
            else:
                continue
            yield Finding(
                code=code,
                severity="error",
                message=f"{package} requires {name}{spec}, and {lack}",
                remedy="Run `envbuilder lock`." if other is None else "",
                needed=f"{name}{spec}",
                source=f"the metadata of {package}",
                packages=(name, package.name),
                fixes=(Fix(require=(f"{name}{spec}",)),),
            )

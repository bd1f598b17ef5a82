"""Check that the packages' files include the modules that the user's code imports."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from envbuilder.core.finding import Finding, Severity
from envbuilder.core.lock import Package
from envbuilder.core.request import ImportedModule, Request, UserRequirement
from envbuilder.core.versions import parse_requirement, version
from envbuilder.lock.dates import files_by_release, release_at
from envbuilder.matrix.store import Matrix
from envbuilder.repository.known import KnownPackages
from envbuilder.rules.demands import name_of
from envbuilder.wheels.distribution import Distribution, Unreadable
from envbuilder.wheels.index import Index

_MOST_OFFERS = 40  # the most packages of `Request.offered` whose lists of files are fetched
_MOST_NAMED = 10  # modules in one message


def holds(distribution: Distribution, module: str) -> bool | None:
    """Return whether a release has the module's files. None if they cannot be listed."""
    start = module.replace(".", "/")
    with suppress(Unreadable):
        return any(path.startswith((f"{start}/", f"{start}.")) for path in distribution.files())
    return None


def with_suppliers(request: Request, index: Index, matrix: Matrix) -> Request:
    """Correct the packages that were added for the code's imports, by reading their lists of files.

    An added package is dropped if it lacks the module that it was added for. If no requirement supplies an imported
    module, a package from `request.offered` that contains the module is added.
    """

    def release(line: UserRequirement) -> Distribution | None:
        name, parsed = name_of(line), parse_requirement(line.requirement)
        number = (
            name
            and parsed
            and not parsed.url
            and release_at(index, name, str(parsed.specifier), request.as_of)
        )
        if not (name and number):
            return None
        # Another Python may be chosen yet, and each wheel of a release has the same modules.
        links = sorted(
            files_by_release(index, name)[version(number)],
            key=lambda link: not link.filename.endswith(".whl"),
        )
        return index.at_url(name, number, links[0].url, links[0].hashes.sha256, links[0].filename)

    def is_right(line: UserRequirement) -> bool:
        if not line.module or name_of(line) in matrix.tracked:
            return True
        found = release(line)
        # Building a source release may make the module, or move it.
        return bool(found and (not found.built or holds(found, line.module) is not False))

    with ThreadPoolExecutor(8) as pool:
        lines = [
            line
            for line, right in zip(
                request.requirements, pool.map(is_right, request.requirements), strict=True
            )
            if right
        ]
        known, names = KnownPackages(matrix), [name_of(line) or "" for line in lines]
        unclaimed = [module.name for module in request.modules if not known.supplier(module.name, names)]
        offers = request.offered[:_MOST_OFFERS] if unclaimed else ()
        releases = list(zip(offers, pool.map(release, offers), strict=True))
    for module in unclaimed:
        offered = (line for line, found in releases if found and holds(found, module))
        if (line := next(offered, None)) and name_of(line) not in known.compiled | known.large:
            lines.append(replace(line, added=True, module=module, temporary=True))
    return replace(request, requirements=tuple(lines))


def import_findings(
    request: Request, packages: Sequence[Package], index: Index, folder: Path, said: Sequence[Finding]
) -> Iterator[Finding]:
    """Yield a note on the packages that were added for the code, and findings for imports that no package supplies.

    `said` has the findings that are already reported. A missing module that is among them is not reported again.
    """
    if not request.code:
        return
    added = list(dict.fromkeys(name_of(line) or "" for line in request.requirements if line.added))
    if added:
        message = f"added what the code needs and the requirements lack: {', '.join(added)}"
        yield Finding(code="import-added", severity="note", message=message, packages=tuple(added))
    by_name = {package.name: index.locked(package, folder) for package in packages}
    in_functions = []
    for module in request.modules:
        if any(finding.code == "missing-module" and module.name in finding.message for finding in said):
            continue
        namesake = module.name.lower().replace("_", "-")
        likely_first = sorted(by_name.values(), key=lambda item: namesake not in item.name)
        if namesake in by_name or any(holds(item, module.name) is not False for item in likely_first):
            continue
        if module.certain:
            yield _unsupplied([module], "warning", "")
        else:
            in_functions.append(module)
    if in_functions:
        yield _unsupplied(in_functions, "note", ", which the code imports inside a function")


def _unsupplied(modules: Sequence[ImportedModule], severity: Severity, remark: str) -> Finding:
    names = ", ".join(module.name for module in modules[:_MOST_NAMED])
    more = f" and {len(modules) - _MOST_NAMED} more" if len(modules) > _MOST_NAMED else ""
    return Finding(
        code="missing-module",
        severity=severity,
        message=f"no package of the lock supplies {names}{more}{remark}",
        remedy="If you know which package has it, run `envbuilder add PACKAGE`. "
        "A package that merely has the module's name may be unrelated or unsafe.",
        needed=modules[0].name,
        file=modules[0].file,
        line=modules[0].line,
    )

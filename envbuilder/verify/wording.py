"""Turn the proof's faults into findings. These name no release to use: the repair loop adds one after testing it."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple, get_args

from packaging.utils import canonicalize_name

from envbuilder.core.finding import Finding, Fix
from envbuilder.core.value import Dotted
from envbuilder.verify.entries import Rank
from envbuilder.verify.faults import PYTHON, Fault
from envbuilder.verify.link import Break
from envbuilder.verify.model_code import MODEL_CODE
from envbuilder.verify.package import CodeFiles, PackageFiles
from envbuilder.verify.question import OWN_CODE, SCRIPTS

_MOST_NAMES = 4
_BUILD_REMEDIES = {
    "missing-library": "Use a build of {user} that was made for this {provider}.",
    "undefined-symbol": "Use a build of {user} that was made for this {provider}.",
    "glibc-too-old": "Use an image, which has a glibc of its own, or an older release.",
    "no-gpu-code": "Use a build of {user} for this GPU.",
}


class Problem(NamedTuple):
    """A `Finding` of the proof, together with the evidence that the repair loop needs to test other releases.

    The user sees only `finding`. `breaks` has the failing entry points that the finding covers, each with its `Fault`.
    The finding's message describes the first break.
    """

    finding: Finding
    breaks: tuple[Break, ...] = ()
    # For a problem that `link` does not detect: tests whether a given release of `finding.packages[0]` fixes it.
    fits: Callable[[PackageFiles], bool] | None = None


def _gravity(found: Break) -> tuple[bool, bool, int, bool]:
    """Sort key: errors, then what always fails, then by the entry's rank, then imports before uses."""
    return not found.is_error, not found.always, get_args(Rank).index(found.entry.rank), bool(found.use)


def problems_of(
    breaks: Sequence[Break], packages: Mapping[str, PackageFiles], owners: Mapping[str, str]
) -> Iterator[Problem]:
    """Group failing entry points (`breaks`) by the two packages involved, and yield one `Problem` for each group.

    Only the most severe breaks of a group are kept. A mismatch of compiled libraries gets a group of its own.
    """
    groups: dict[tuple[str, ...], list[Break]] = defaultdict(list)
    for found in sorted(breaks, key=_gravity):
        fault = found.fault
        kind = fault.code if fault.code in _BUILD_REMEDIES else ""
        groups[fault.user, fault.provider or fault.name, kind].append(found)
    for group in groups.values():
        alike = tuple(found for found in group if _gravity(found)[:2] == _gravity(group[0])[:2])
        yield Problem(_finding(alike, packages, owners), alike)


def _finding(
    group: Sequence[Break], packages: Mapping[str, PackageFiles], owners: Mapping[str, str]
) -> Finding:
    first, fault = group[0], group[0].fault
    user, provider = packages[fault.user], packages.get(fault.provider or "")
    place = f"{fault.file}:{fault.line}" if fault.line else fault.file
    broken = first.use or ("it" if first.entry.package == SCRIPTS else f"`{first.entry.statement}`")
    if first.entry.package == MODEL_CODE and not first.use:
        optional = first.entry.rank != "required"
        broken = (
            f"loading {first.entry.name} with trust_remote_code=True" if optional else "loading the model"
        )
    file, line = first.place or (None, None)
    if first.place and isinstance(files := packages[SCRIPTS], CodeFiles):
        own = files.code.place(*first.place)
        place, broken = (own, broken) if fault.user == SCRIPTS else (place, first.use or own)
        line = None if file in files.code.notebooks else line
    others = [name for name in dict.fromkeys(other.fault.name for other in group) if name != fault.name]
    more = ", ".join(others[:_MOST_NAMES]) + (" and more" if len(others) > _MOST_NAMES else "")
    supplier = (
        _supplier(fault, packages, owners) if fault.code == "missing-module" and not fault.provider else None
    )
    waived = fault.provider if fault.user in OWN_CODE else fault.user
    fixes = [Fix(require=(supplier,))] if supplier else []
    fixes += [Fix(glibc=Dotted(fault.name))] if fault.code == "glibc-too-old" else []
    return Finding(
        code=fault.code,
        severity="error" if first.is_error else "warning",
        message=f"{user} {fault.detail} ({place}), so {broken} {'fails' if first.always else 'can fail'}"
        + (f"; likewise {more}" if more else ""),
        remedy=_remedy(fault, supplier)
        or f"If you do not use that feature, add --ignore {fault.code}:{waived}.",
        needed=f"glibc >={fault.name}" if fault.code == "glibc-too-old" else fault.name,
        found=str(provider) if provider else None,
        source=f"{place} in {user}",
        packages=_at_fault(fault, supplier),
        known_failure=not first.is_error and (first.always or fault.code == "numpy-abi" or bool(first.place)),
        file=file,
        line=line,
        fixes=tuple(fixes),
        trigger=fault.probe if first.use or first.entry.package in OWN_CODE else first.entry.statement,
    )


def _at_fault(fault: Fault, supplier: str | None) -> tuple[str, ...]:
    """List the packages at fault, starting with the one that should be changed.

    For a fault in a compiled library, that is the package that contains the library.
    """
    names = (
        (fault.user, fault.provider)
        if fault.code in _BUILD_REMEDIES
        else (fault.provider or supplier, fault.user)
    )
    return tuple(dict.fromkeys(name for name in names if name and name not in OWN_CODE))


def _supplier(fault: Fault, packages: Mapping[str, PackageFiles], owners: Mapping[str, str]) -> str | None:
    """Return the package to add for a missing module, if the matrix or these packages' metadata names one.

    The name is never guessed from the module alone, because an unrelated package on the index could have that name.
    """
    namesake = canonicalize_name(fault.name)
    declared = any(namesake in package.optional | package.required for package in packages.values())
    name = owners.get(fault.name) or (namesake if declared else None)
    return None if name in packages else name


def _remedy(fault: Fault, supplier: str | None) -> str:
    if fault.provider == PYTHON:
        return (
            "Use another Python."
            if fault.user in OWN_CODE
            else f"Use another Python, or another release of {fault.user}."
        )
    if fault.code == "missing-library" and not fault.provider:
        return "Install that library on the system."
    if fault.code == "missing-module" and not fault.provider:
        return f"Add {supplier}." if supplier else f"Add the package that has {fault.name}."
    return _BUILD_REMEDIES.get(fault.code, "").format(user=fault.user, provider=fault.provider)

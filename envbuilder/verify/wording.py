"""Faults as findings, each with the changes that would clear it."""

from collections.abc import Collection

from packaging.utils import canonicalize_name

from envbuilder.core.finding import Finding, Fix, Severity
from envbuilder.verify.nearest import Nearest

_MOST_NAMES = 4


def mismatch(
    nearest: Nearest, broken: str, severity: Severity, fixed: Collection[str], *, certain: bool
) -> Finding:
    """Upgrades come before caps, since a cap ages. A `fixed` user is looked into only if its provider cannot help."""
    fault, packages = nearest.faults[0], nearest.world.packages
    user, provider = packages[fault.user], packages[fault.provider or ""]
    # An override that never fitted is common: its class does not use the part of the base that calls it.
    maybe_meant = severity != "error" and fault.code == "bad-override"
    thorough = severity == "error" or (certain and fault.sure and not maybe_meant)
    older, newer = nearest.bounds(provider.name, user.name, thorough=thorough)
    helped = bool(older or newer) and user.name in fixed and provider.name not in fixed
    final = helped or not certain or (maybe_meant and not (older or newer))
    # Something holds back a user that is left open and is not at its newest, so the way down counts too.
    both = severity == "error" and user.name not in fixed
    older_user, newer_user = (
        (None, None) if final else nearest.bounds(user.name, provider.name, thorough=thorough, both=both)
    )
    ways = [
        *([f"{provider.name}>={newer}"] if newer else []),
        *([f"{user.name}>={newer_user}"] if newer_user else []),
        *([f"{provider.name}<={older}"] if older else []),
        *([f"{user.name}<={older_user}"] if older_user and (both or not newer_user) else []),
    ]
    others = [name for name in dict.fromkeys(other.name for other in nearest.faults) if name != fault.name]
    more = ", ".join(others[:_MOST_NAMES]) + " and more" * (len(others) > _MOST_NAMES)
    # A corner of the newest release that was always dead is no reason to go back in time.
    outdated = bool(newer or newer_user) or nearest.is_behind(user.name)
    return Finding(
        code=fault.code,
        severity=severity,
        message=f"{user} {fault.detail.replace('{provider}', str(provider))} ({fault.file}:{fault.line}), "
        f"so {broken} {'fails' if certain else 'can fail'}" + (f"; likewise {more}" if more else ""),
        remedy=f"Use {', or '.join(ways)}."
        if ways
        else f"No other release of {provider.name} or {user.name} was found to fit.",
        needed=fault.name,
        found=str(provider),
        source=f"{fault.file}:{fault.line} in {user}",
        packages=(provider.name, user.name),
        known_failure=severity == "warning" and certain and outdated,
        fixes=tuple(Fix(require=(way,)) for way in ways),
    )


def absent_module(nearest: Nearest, broken: str) -> Finding:
    """A package is named only if the matrix or these packages' metadata knows it: a guess could be a stranger's."""
    world, fault = nearest.world, nearest.faults[0]
    user, namesake = world.packages[fault.user], canonicalize_name(fault.name)
    declared = any(namesake in package.optional | package.required for package in world.packages.values())
    name = world.setting.known_modules.get(fault.name) or (
        namesake if declared or nearest.once_brought(namesake) else None
    )
    return Finding(
        code="missing-module",
        severity="error",
        message=f"{user} {fault.detail} ({fault.file}:{fault.line}), so {broken} fails",
        remedy=f"Add {name}." if name else f"Add the package that has {fault.name}.",
        needed=fault.name,
        source=f"{fault.file}:{fault.line} in {user}",
        packages=(*([name] if name else []), user.name),
        fixes=(Fix(require=(name,)),) if name else (),
    )

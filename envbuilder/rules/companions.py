"""Choose releases of the packages that the matrix tracks, to go with one torch build.

uv gets the chosen releases as preferences and the allowed ranges as constraints. The rules then check uv's result.
"""

from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from functools import partial

from envbuilder.core.finding import errors
from envbuilder.core.hardware import Target
from envbuilder.core.pins import Pins
from envbuilder.core.value import Dotted, Value
from envbuilder.core.versions import allows, version
from envbuilder.core.wheels import Release, TorchBuild
from envbuilder.matrix.store import Matrix
from envbuilder.rules.demands import Demands
from envbuilder.rules.hardware import wheel_glibc
from envbuilder.rules.pairs import applicable, declared_needs
from envbuilder.rules.rules import package_findings
from envbuilder.rules.search import BROKEN, DISCOURAGED, FITS, StackSearch, cheapest

# Present in nearly every environment without being asked for.
_IMPLIED = ("huggingface-hub", "numpy", "pyarrow", "setuptools")
# Packages that build on transformers, such as peft, work best with a transformers from their own period.
_SAME_PERIOD = timedelta(days=75)


class Companions(Value, frozen=True, kw_only=True):
    picks: dict[str, str]  # versions by package; if none fits, the least bad, so that `judge` can say why
    ranges: dict[str, str]  # the version ranges that uv must stay within


def choose_companions(
    build: TorchBuild,
    python: Dotted,
    demands: Demands,
    preferred: Mapping[str, str],
    target: Target,
    matrix: Matrix,
) -> Companions:
    torch = matrix.release("torch", build.version) or Release(version=build.version)
    options = {
        name: suiting(name, releases, build, target, matrix)
        for name in _companions(torch, build, demands, target, matrix)
        if (releases := _requested(name, demands, matrix))
    }
    search = StackSearch({"torch": torch}, options, python, target.os, matrix, optional=demands.optional)

    def best(name: str, cutoff: str | None = None) -> Release:
        """Pick a package's best release: the preferred one if possible, and of those after `cutoff` the earliest."""

        def preference(release: Release) -> tuple[bool, str]:
            late = _follows(name, matrix) and cutoff is not None and (release.released or "") > cutoff
            return late or release.version != preferred.get(name), (release.released or "") if late else ""

        return search.best(name, preference)

    search.narrow(DISCOURAGED)
    for name in filter(demands.exact, options):
        search.take(name, best(name), DISCOURAGED)
    for name in filter(demands.spec, search.options):
        search.make_room_for(name)
    # Releases differ in ways that no rule sees, so a package leaves its version in `anchors` only to avoid an error.
    for name in [name for name in search.options if name in demands.anchors and name not in demands.optional]:
        wanted = demands.anchors[name] if not _is_kept(name, preferred, demands) else preferred[name]
        search.take(name, search.best(name, partial(_distance, wanted), DISCOURAGED), DISCOURAGED)
    cutoff = _cutoff(search, demands, matrix)
    if cutoff:
        _keep_to_period(search, cutoff)
    search.narrow()
    ranges = {
        name: _range(releases, list(matrix.releases(name))) for name, releases in search.options.items()
    }
    for name in sorted(search.options, key=lambda name: name in demands.optional):
        first = search.options[name][0]
        # The matrix does not know which extensions the torch index has, so optional packages are left out for its
        # builds.
        if name in demands.optional and (
            build.index != "default"
            or _hardware_cost(name, first, build, target, matrix)
            or not search.fits(name, first)
        ):
            del search.options[name], ranges[name]
            continue
        release = best(name, cutoff)
        if name == "transformers" and release.version not in (preferred.get(name), matrix.newest(name)):
            cutoff = _period_end(release)
        search.take(name, release)
    return Companions(
        picks={name: release.version for name, release in search.taken.items()},
        ranges={name: spec for name, spec in ranges.items() if spec},
    )


def _is_kept(name: str, preferred: Mapping[str, str], demands: Demands) -> bool:
    return name in preferred and allows(demands.spec(name), preferred[name])


def _distance(wanted: str, release: Release) -> tuple[bool, list[int]]:
    """Sort key: the wanted release, then the later ones in order, then the earlier ones backwards."""
    number = version(release.version)
    earlier = number < version(version(wanted).public)
    parts = [*(*number.release, 0, 0, 0)[:4], number.post or 0]
    return earlier, [-part for part in parts] if earlier else parts


def suiting(
    name: str, releases: Sequence[Release], build: TorchBuild | None, target: Target, matrix: Matrix
) -> list[Release]:
    """Keep the releases that suit the target and the torch build best, in their order."""
    if name != "bitsandbytes" and all(row.package != name for row in matrix.needs):
        return list(releases)
    return cheapest(releases, [_hardware_cost(name, release, build, target, matrix) for release in releases])


def _companions(
    torch: Release, build: TorchBuild, demands: Demands, target: Target, matrix: Matrix
) -> list[str]:
    names = {*demands.packages, *demands.optional, *_IMPLIED} - demands.foreign - {"torch"}
    if "triton" in declared_needs(torch, target.os) and build.cuda:
        names.add("triton")
    # Of the packages that the matrix does not track, include only those that a rule names.
    ruled = {name for pair in applicable(matrix, target.os) for name in (*pair.when, *pair.needs)}
    ruled |= {row.package for row in matrix.needs}
    listed = dict.fromkeys([*matrix.tracked, *(name for name in demands.limits if name in ruled)])
    return [name for name in listed if name in names]


def _requested(name: str, demands: Demands, matrix: Matrix) -> list[Release]:
    """List a package's releases in the range that the user allows, newest first."""
    spec, exact = demands.spec(name), demands.exact(name)
    found = [release for release in matrix.releases(name).values() if allows(spec, release.version)]
    if (anchor := demands.anchors.get(name)) and allows(spec, anchor) and not matrix.release(name, anchor):
        found.append(Release(version=anchor))  # older than the matrix records
    return found or ([Release(version=exact)] if exact else [])


def _hardware_cost(
    name: str, release: Release, build: TorchBuild | None, target: Target, matrix: Matrix
) -> int:
    findings = list(
        package_findings(name, Pins(versions={name: release.version}, build=build), target, matrix)
    )
    if errors(findings):
        return BROKEN
    # uv resolves for one of a few glibc levels, so it misses a wheel whose tag is above that level.
    wheel = matrix.bnb_wheel(release.version, target.os, target.machine) if name == "bitsandbytes" else None
    unseen = wheel and wheel.glibc and wheel.glibc > wheel_glibc(target, matrix)
    return DISCOURAGED if findings or unseen else FITS


def _follows(name: str, matrix: Matrix) -> bool:
    return name in matrix.tracked and matrix.tracked[name].follows


def _cutoff(search: StackSearch, demands: Demands, matrix: Matrix) -> str | None:
    """Return the latest release date to prefer, if the user capped a package that builds on transformers, or None."""
    newest = {name: releases[0] for name, releases in search.options.items()} | search.taken
    capped = (
        release
        for name, release in newest.items()
        if name != "datasets"
        and _follows(name, matrix)
        and not allows(demands.spec(name), matrix.newest(name))
    )
    return min(filter(None, map(_period_end, capped)), default=None)


def _keep_to_period(search: StackSearch, cutoff: str) -> None:
    """Limit transformers to its releases up to the date `cutoff`, unless none of those can work.

    An old peft then gets a transformers of the same period, even if that needs an older torch.
    """
    period = [
        release for release in search.options.get("transformers", ()) if (release.released or "") <= cutoff
    ]
    if any(BROKEN not in search.costs("transformers", release) for release in period):
        search.options["transformers"] = period


def _period_end(release: Release) -> str | None:
    return (date.fromisoformat(release.released) + _SAME_PERIOD).isoformat() if release.released else None


def _range(options: Sequence[Release], known: Sequence[str]) -> str:
    """Express a list of releases as a version range.

    It has no upper limit if the newest known release is among them.
    """
    kept = {release.version for release in options}
    inside = [index for index, number in enumerate(known) if number in kept]
    if not inside:
        return ""
    newest, oldest = inside[0], inside[-1]
    holes = [f"!={number}" for number in known[newest:oldest] if number not in kept]
    upper = [f"<={known[newest]}"] if newest else []
    lower = [f">={known[oldest]}"] if oldest < len(known) - 1 else []
    return ",".join([*lower, *upper, *holes])

"""Which releases of a package have a module, a name or a keyword?"""

from functools import cache

from packaging.version import Version

from envbuilder.verify.entries import Follower
from envbuilder.verify.nearest import nearest_fit
from envbuilder.verify.package import Package
from envbuilder.verify.signatures import misfit, unknown_field
from envbuilder.verify.units import execute
from envbuilder.verify.values import MISSING, UNLISTED, Class, Function
from envbuilder.verify.world import Setting, World
from envbuilder.wheels.index import Index

_SAMPLES = 10


def has(package: Package, index: Index, module: str, name: str = "", keyword: str = "") -> bool:
    """`name` may be Class.method."""
    world = World(
        [package], Setting(index.python, index.target, complete=False), execute, lambda module: False
    )
    if world.module(module) is None:
        return False
    first, _, member = name.partition(".")
    found = Follower(world).reach(f"{module}.{first}")[0] if name else world.module(module)
    if not keyword:
        return not (found is None or found is MISSING or found is UNLISTED)
    if isinstance(found, Class):
        if (method := found.member(member or "__init__")) is MISSING and member in ("", "__init__"):
            return unknown_field(found, [keyword]) is None
        found = method
    return isinstance(found, Function) and misfit(found, 0, [keyword], whole=False) is None


def releases_with(index: Index, package: str, module: str, name: str = "", keyword: str = "") -> str | None:
    """As a range. It takes them to be one unbroken run, and reads only enough to find its ends."""
    releases = index.final_releases(package)

    @cache
    def fits(number: Version) -> bool:
        return has(Package(index.release(package, str(number))), index, module, name, keyword)

    steps = (
        0,
        *(2**power for power in range(1, 4)),
        *range(12, len(releases), max(len(releases) // _SAMPLES, 1)),
    )
    samples = [releases[-1 - step] for step in steps if step < len(releases)] + releases[:1]
    if (inside := next(filter(fits, samples), None)) is None:
        return None
    at = releases.index(inside)
    first, last = (
        nearest_fit(side, [inside], lambda number, _: fits(number))
        for side in (releases[: at + 1], releases[at:][::-1])
    )
    ends = [f">={first}"] * (first != releases[0]) + [f"<={last}"] * (last != releases[-1])
    return f"{package}{','.join(ends)}"

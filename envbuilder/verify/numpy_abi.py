"""An extension that was compiled against NumPy 1 cannot be imported beside NumPy 2, and few wheels of that time say so.

See "NumPy 2.0-specific advice", in "For downstream package authors" at numpy.org.
"""

from collections.abc import Collection, Iterator
from contextlib import suppress

from packaging.version import Version

from envbuilder.core.finding import Finding, Fix
from envbuilder.core.versions import version
from envbuilder.verify.nearest import nearest_fit
from envbuilder.verify.package import Package
from envbuilder.wheels.cache import digest, recall, remember
from envbuilder.wheels.distribution import Distribution, Unreadable
from envbuilder.wheels.index import Index

# NumPy's headers put these texts into each file that uses its C interface. NumPy 2 renamed `core` to `_core`.
_MARKS = {
    b"numpy.core._multiarray_umath\0": 1,
    b"numpy.core.multiarray failed to import": 1,
    b"numpy._core._multiarray_umath\0": 2,
    b"numpy._core.multiarray failed to import": 2,
}
_NUMPY_2_DAY = "2024-06-16"
# Unpacked bytes to read of one wheel. Later ones are seldom at fault, and many have no such file to end the search.
_OLD_BUDGET, _NEW_BUDGET = 128 * 2**20, 2 * 2**20


def numpy_findings(
    package: Package, numpy: Package, loaded: Collection[str], index: Index
) -> Iterator[Finding]:
    """`loaded` are the files that importing it is known to load."""
    if version(numpy.version).major < 2 or not (path := _made_for_numpy_1(package, loaded, index)):
        return
    newer = [number for number in index.final_releases(package.name) if number > version(package.version)]

    def fits(number: Version, _: object) -> bool:
        other = Package(index.release(package.name, str(number)))
        return other.is_compiled and not (_made_for_numpy_1(other, loaded, index) or other.unread)

    first = nearest_fit(newer, newer[-1:], fits)
    ways = [*([f"{package.name}>={first}"] if first else []), "numpy<2"]
    yield Finding(
        code="numpy-abi",
        severity="error" if path in loaded else "warning",
        message=f"{package} was compiled against NumPy 1 ({path}), so "
        f"{'importing it' if path in loaded else 'what uses that file'} fails beside {numpy}",
        remedy=f"Use {', or '.join(ways)}.",
        needed="numpy<2",
        found=str(numpy),
        source=f"{path} in {package}",
        packages=(numpy.name, package.name),
        known_failure=path not in loaded,
        fixes=tuple(Fix(require=(way,)) for way in ways),
    )


def _made_for_numpy_1(package: Package, loaded: Collection[str], index: Index) -> str | None:
    """Such a file. All of a wheel is compiled against one NumPy, so the first that tells is enough."""
    sizes = package.distribution.files() if package.modules else {}
    budget = _NEW_BUDGET if _upload_time(package, index) > _NUMPY_2_DAY else _OLD_BUDGET
    for path in sorted(package.extensions, key=lambda path: (path not in loaded, sizes[path], path)):
        if sizes[path] > budget:
            continue
        budget -= sizes[path]
        try:
            if major := _numpy_of(package.distribution, path):
                return path if major == 1 else None
        except Unreadable as error:
            package.unread[path] = error
    return None


def _upload_time(package: Package, index: Index) -> str:
    with suppress(Unreadable):
        link = package.distribution.key and index.releases(package.name).get(version(package.version))
        return (link and link.upload_time) or ""
    return ""


def _numpy_of(distribution: Distribution, path: str) -> int:
    """The major version, or 0 for a file that does not use NumPy's C interface."""
    topic = f"numpy-1-{digest(path)[:16]}"
    if (major := recall(distribution.key, topic, int)) is None:
        major, window = 0, b""
        with distribution.open(path) as stream:
            # One for NumPy 2 has both names, since it runs on either.
            while major < 2 and (chunk := stream.read(2**22)):
                window = window[-64:] + chunk
                major = max([major, *(number for mark, number in _MARKS.items() if mark in window)])
        remember(distribution.key, topic, major)
    return major

"""An extension that was compiled against NumPy 1 cannot be imported beside NumPy 2, and few wheels of that time say so.

See "NumPy 2.0-specific advice", in "For downstream package authors" at numpy.org.
"""

from collections.abc import Collection, Iterator

from envbuilder.core.finding import Finding, Fix
from envbuilder.core.versions import version
from envbuilder.verify.nearest import first_newer
from envbuilder.verify.package import Package
from envbuilder.wheels.cache import digest, recall, remember
from envbuilder.wheels.distribution import Distribution, Unreadable
from envbuilder.wheels.index import Index

# NumPy's headers put these texts into each file that uses its C interface. NumPy 2 renamed `core` to `_core`.
_MARKS = {
    b"numpy.core._multiarray_umath\0": "1",
    b"numpy.core.multiarray failed to import": "1",
    b"numpy._core._multiarray_umath\0": "2",  # beside the old name, since such a file runs on either
    b"numpy._core.multiarray failed to import": "2",
    b"pybind11": "pybind11",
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

    def fits(other: Package) -> bool:
        return other.is_compiled and not (_made_for_numpy_1(other, loaded, index) or other.unread)

    first = first_newer(package, index, fits)
    ways = [*([f"{package.name}>={first}"] if first else []), "numpy<2"]
    # With pybind11 an import may print the error and go on, as onnxruntime 1.16's does.
    fatal = path in loaded and "pybind11" not in _marks(package.distribution, path)
    yield Finding(
        code="numpy-abi",
        severity="error" if fatal else "warning",
        message=f"{package} was compiled against NumPy 1 ({path}), so "
        f"{'importing it fails' if fatal else 'what uses that file can fail'} beside {numpy}",
        remedy=f"Use {', or '.join(ways)}.",
        needed="numpy<2",
        found=str(numpy),
        source=f"{path} in {package}",
        packages=(numpy.name, package.name),
        known_failure=not fatal,
        fixes=tuple(Fix(require=(way,)) for way in ways),
    )


def _made_for_numpy_1(package: Package, loaded: Collection[str], index: Index) -> str | None:
    """Such a file. All of a wheel is compiled against one NumPy, so the first that tells is enough."""
    sizes = package.distribution.files() if package.modules else {}
    uploaded = index.upload_time(package.name, version(package.version)) if package.distribution.key else ""
    budget = _NEW_BUDGET if uploaded > _NUMPY_2_DAY else _OLD_BUDGET
    for path in sorted(package.extensions, key=lambda path: (path not in loaded, sizes[path], path)):
        if sizes[path] > budget:
            continue
        budget -= sizes[path]
        try:
            if (marks := _marks(package.distribution, path)) & {"1", "2"}:
                return None if "2" in marks else path
        except Unreadable as error:
            package.unread[path] = error
    return None


def _marks(distribution: Distribution, path: str) -> set[str]:
    topic = f"numpy-1-{digest(path)[:16]}"
    if (found := recall(distribution.key, topic, set[str])) is None:
        found, window = set(), b""
        with distribution.open(path) as stream:
            while "2" not in found and (chunk := stream.read(2**22)):
                window = window[-64:] + chunk
                found |= {meaning for mark, meaning in _MARKS.items() if mark in window}
        remember(distribution.key, topic, found)
    return found

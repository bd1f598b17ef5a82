"""Detect extensions that were compiled against NumPy 1, which cannot be imported with NumPy 2.

Few such wheels declare `numpy<2`. See "NumPy 2.0-specific advice", in "For downstream package authors" at numpy.org.
"""

from collections.abc import Collection

from packaging.utils import canonicalize_name

from envbuilder.core.versions import disjoint, version
from envbuilder.verify.faults import Fault
from envbuilder.verify.package import PackageFiles
from envbuilder.wheels.cache import digest, recall, remember
from envbuilder.wheels.distribution import Distribution

# NumPy's headers put these texts into each file that uses its C interface. NumPy 2 renamed `core` to `_core`.
_MARKS = {
    b"numpy.core._multiarray_umath\0": "1",
    b"numpy.core.multiarray failed to import": "1",
    # Such a file has the old name too, since it runs on both versions.
    b"numpy._core._multiarray_umath\0": "2",
    b"numpy._core.multiarray failed to import": "2",
    b"pybind11": "pybind11",
}
MAX_SEARCHED_BYTES = 128 * 2**20  # of one file


class NumpyAbi:
    """Finds extensions built against NumPy 1. If one file of a wheel was built against NumPy 2, the whole wheel passes."""

    def __init__(self, numpy: PackageFiles | None) -> None:
        self.numpy = numpy if numpy and numpy.version and version(numpy.version).major >= 2 else None
        self._cleared: set[str] = set()

    def load_fault(self, package: PackageFiles, path: str) -> Fault | None:
        """Return a fault if importing this extension fails because it was built against NumPy 1.

        An extension that uses pybind11 gets no fault here, because its import may still succeed.
        """
        marks = self._marks(package, path)
        return self._fault(package, path) if "1" in marks and "pybind11" not in marks else None

    def other_fault(self, package: PackageFiles, loaded: Collection[str]) -> Fault | None:
        """Return a fault for the first extension that was built against NumPy 1, whether or not an import loads it."""
        for path in sorted(
            package.extensions, key=lambda path: (path not in loaded, package.files[path], path)
        ):
            if "1" in self._marks(package, path):
                return self._fault(package, path)
        return None

    def _marks(self, package: PackageFiles, path: str) -> set[str]:
        if not self._may_be_old(package) or package.files[path] > MAX_SEARCHED_BYTES:
            return set()
        if "2" in (marks := _marks_in(package.distribution, path)):
            self._cleared.add(package.name)
            return set()
        return marks

    def _may_be_old(self, package: PackageFiles) -> bool:
        ranges = [
            str(line.specifier) for line in package.requirements if canonicalize_name(line.name) == "numpy"
        ]
        if not self.numpy or package.name in self._cleared or "numpy" not in package.required:
            return False
        return not all(disjoint(spec or ">=0", "<2.0.0a0") for spec in ranges)

    def _fault(self, package: PackageFiles, path: str) -> Fault:
        module = next(name for name, file in package.modules.items() if file == path)
        return Fault(
            code="numpy-abi",
            user=package.name,
            provider="numpy",
            name="numpy<2",
            detail=f"was compiled against NumPy 1, and the packages include {self.numpy}",
            file=path,
            module=module,
        )


def _marks_in(distribution: Distribution, path: str) -> set[str]:
    topic = f"numpy-1-{digest(path)[:16]}"
    if (found := recall(distribution.key, topic, set[str])) is None:
        found, window = set(), b""
        with distribution.open(path) as stream:
            while chunk := stream.read(2**22):
                window = window[-64:] + chunk
                found |= {meaning for mark, meaning in _MARKS.items() if mark in window}
        remember(distribution.key, topic, found)
    return found

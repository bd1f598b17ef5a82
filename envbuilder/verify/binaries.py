"""Check that a package's compiled libraries can be loaded with the other packages, and can run on the target."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from envbuilder.core.hardware import Gpu
from envbuilder.core.value import Dotted
from envbuilder.rules import code
from envbuilder.verify import quirks
from envbuilder.verify.faults import Code, Fault
from envbuilder.verify.numpy_abi import NumpyAbi
from envbuilder.verify.package import PackageFiles
from envbuilder.verify.values import Module
from envbuilder.verify.world import Setting
from envbuilder.wheels.distribution import FilesUnreachable, Unreadable
from envbuilder.wheels.elf import HEAD_BYTES, SYSTEM_LIBRARY, Library, is_library, read_library

_FROM_WHEELS = re.compile(r"lib(cu(?!ps|rl|rses)|nv|nccl|torch|c10)")
_CPP_NAME = re.compile(r"_ZNK?")


def _without_parameters(symbol: str) -> str | None:
    """Return a C++ function's mangled name without the types of its parameters."""
    position = found.end() if (found := _CPP_NAME.match(symbol)) else 0
    while position and (length := re.compile(r"\d+").match(symbol, position)):
        position = length.end() + int(length[0])
    ending = re.compile(r"([CD]\d)?E").match(symbol, position) if position else None
    return symbol[: ending.end()] if ending else None


def _without_digits(path: str) -> str:
    return re.sub(r"\d+", "", path)


def _serves(archs: tuple[str, ...], gpu: Gpu) -> bool:
    return code.has_native_code(archs, gpu) or code.has_ptx(archs, gpu)


class Binaries:
    """Checks the packages' compiled libraries.

    Most manylinux wheels are skipped, because auditwheel checked their libraries when they were built.
    """

    def __init__(self, packages: Iterable[PackageFiles], setting: Setting, *, named: Collection[str]) -> None:
        self.packages = {package.name: package for package in sorted(packages, key=lambda item: item.name)}
        self.setting, self.named = setting, named
        self.complete = setting.complete and not any(item.unreadable for item in self.packages.values())
        self.unreadable: dict[str, str] = {}
        self.in_part: dict[str, str] = {}
        self._numpy = NumpyAbi(self.packages.get("numpy"))
        self._paths: dict[str, list[str]] = defaultdict(list)
        # The packages and paths that supply each library, by the library's file name.
        self._suppliers: dict[str, list[tuple[PackageFiles, str]]] = defaultdict(list)
        self._loaded: set[str] = set()
        for package in self.packages.values():
            for path in sorted(filter(is_library, package.files)):
                self._suppliers[path.rpartition("/")[2]].append((package, path))
                self._paths[package.name].append(path)

    def load_fault(self, module: Module) -> Fault | None:
        """Return the fault that makes the import of a compiled module fail, or None if no such fault can be proved."""
        package, path = module.package, module.path
        self._loaded.add(path)
        if package.name in quirks.CHOOSES_ITS_LIBRARY:
            return None
        try:
            if fault := self._numpy.load_fault(package, path):
                return fault
            library = read_library(package.distribution, path) if self._is_unaudited(package) else None
        except FilesUnreachable:
            raise
        except Unreadable as error:
            self.unreadable.setdefault(package.name, str(error))
            return None
        faults = self._faults_of(package, path, library, loaded=True) if library else ()
        return next((fault for fault in faults if fault.provider or fault.code == "glibc-too-old"), None)

    def other_faults(self, package: PackageFiles) -> list[Fault]:
        """Return the faults of libraries that a package may load after its import, at most one for each finding code."""
        if package.name in quirks.CHOOSES_ITS_LIBRARY or not package.main_modules:
            return []
        try:
            old = self._numpy.other_fault(package, self._loaded)
            return [
                *filter(None, [old]),
                *(self.library_faults(package) if self._is_unaudited(package) else ()),
            ]
        except FilesUnreachable:
            raise
        except Unreadable as error:
            self.unreadable.setdefault(package.name, str(error))
            return []

    def _is_unaudited(self, package: PackageFiles) -> bool:
        """Return whether a package's libraries must be read, because they may link to libraries in other wheels.

        auditwheel does not check such links.
        """
        on_torch = "torch" in package.required or package.name.startswith("torch")
        unaudited = "-linux_" in (package.distribution.file or "")
        named = package.name in self.named and package.name not in quirks.SELF_CONTAINED
        return self.setting.target.os == "linux" and (unaudited or on_torch or named)

    def library_faults(self, package: PackageFiles) -> list[Fault]:
        """Return the faults of all of a package's libraries, at most one for each finding code. Raises `Unreadable`."""
        paths = self._paths[package.name]
        read = {path: library for path in paths if (library := read_library(package.distribution, path))}
        if large := [path for path in paths if path not in read or not read[path].whole]:
            if any(package.files[path] > HEAD_BYTES for path in large):
                self.in_part[package.name] = (
                    "its larger libraries were read for their symbols, not for their GPU code"
                )
        # A package with a library for each CUDA version loads only the one whose needs are met.
        met = {
            name.partition(".so")[0]
            for library in read.values()
            for name in library.needed
            if self._has(name)
        }
        faults = {
            path: [
                fault
                for fault in self._faults_of(package, path, library, loaded=path in self._loaded)
                if not (fault.code == "missing-library" and fault.name.partition(".so")[0] in met)
            ]
            for path, library in read.items()
        }
        # A package loads only one of the libraries whose names differ just in a version number. So a fault counts only
        # if all of those libraries have it.
        common: dict[str, set[str]] = {}
        for path, own in faults.items():
            codes: set[str] = {fault.code for fault in own}
            common[_without_digits(path)] = common.get(_without_digits(path), codes) & codes
        found: dict[str, Fault] = {}
        for path, own in faults.items():
            for fault in own:
                if path in self._loaded or fault.code in common[_without_digits(path)]:
                    found.setdefault(fault.code, fault)
        # A package with a library for each GPU generation loads only the matching library, which may be one that was
        # too large to read.
        coded = [library.code for library in read.values() if library.code]
        served = all(any(_serves(archs, gpu) for archs in coded) for gpu in self.setting.target.gpus)
        if served or (package.name in self.in_part and len(paths) > 1):
            found.pop("no-gpu-code", None)
        return list(found.values())

    def _has(self, name: str) -> bool:
        cuda = self.setting.cuda
        return name in self._suppliers or bool(cuda and name == f"libcudart.so.{cuda.major}")

    def _faults_of(
        self, package: PackageFiles, path: str, library: Library, *, loaded: bool
    ) -> Iterator[Fault]:
        def fault(kind: Code, provider: str | None, name: str, detail: str) -> Fault:
            return Fault(code=kind, user=package.name, provider=provider, name=name, detail=detail, file=path)

        target, cuda = self.setting.target, self.setting.cuda
        on_torch = any(name.startswith(("libtorch", "libc10")) for name in library.needed)
        for name in library.needed:
            if self._has(name) or SYSTEM_LIBRARY.fullmatch(name):
                continue
            stem, from_wheels = name.partition(".so")[0], bool(_FROM_WHEELS.match(name))
            other = next((other for other in self._suppliers if other.partition(".so")[0] == stem), None)
            provider = self._suppliers[other][0][0].name if other else None
            other = other or (f"libcudart.so.{cuda.major}" if cuda and stem == "libcudart" else None)
            if (
                provider == package.name
            ):  # a wheel has no symlinks, so the library may be there under a longer name
                continue
            if other or (
                self.complete and not (from_wheels and cuda) and (loaded or (from_wheels and on_torch))
            ):
                lack = f"the packages supply only {other}" if other else "none of the packages supplies it"
                provider = (
                    "torch" if from_wheels and "torch" in self.packages else provider if from_wheels else None
                )
                yield fault("missing-library", provider, name, f"needs {name}, and {lack}")
        if missing := self._undefined(package, library):
            symbol, owner = missing
            yield fault(
                "undefined-symbol",
                owner.name,
                symbol,
                f"needs the symbol {symbol}, which {owner} does not have",
            )
        floor = max(map(Dotted, library.glibc), default=None)
        if floor and target.glibc and floor > target.glibc:
            yield fault(
                "glibc-too-old",
                None,
                str(floor),
                f"needs GLIBC_{floor}, and the system has glibc {target.glibc}",
            )
        for gpu in target.gpus if library.code and not target.amd else ():
            if not _serves(library.code, gpu):
                detail = f"has no code for {gpu.label}, only for {code.describe(library.code)}"
                yield fault("no-gpu-code", None, f"code for {gpu.architecture}", detail)

    def _supplier(self, package: PackageFiles, name: str) -> tuple[PackageFiles, str] | None:
        """Find the package and file that supply a library. A package's own copy is preferred to another's."""
        return min(self._suppliers.get(name, ()), key=lambda place: place[0] is not package, default=None)

    def _undefined(self, package: PackageFiles, library: Library) -> tuple[str, PackageFiles] | None:
        """Find a symbol that `library` needs and that another package's library lacks. Return the symbol and that package.

        A symbol is reported in two cases only: the other library has the same C++ function with other parameter types,
        or every linked library was read and the other library defines symbols with the same prefix.
        """
        linked = [
            self._supplier(package, name) for name in library.needed if not SYSTEM_LIBRARY.fullmatch(name)
        ]
        if all(place is None or place[0] is package for place in linked):
            return None
        known: list[tuple[PackageFiles, Library]] = []
        for owner, path in filter(None, linked):
            readable = owner.files[path] <= HEAD_BYTES or owner.distribution.file is None
            if readable and (found := read_library(owner.distribution, path)):
                known.append((owner, found))
        left = sorted(library.undefined.difference(*(found.defined for _, found in known)))
        closed = library.whole and len(known) == len(linked)
        closed = closed and all(SYSTEM_LIBRARY.fullmatch(name) for _, found in known for name in found.needed)
        for owner, found in known:
            if owner is package:
                continue
            functions = set(filter(None, map(_without_parameters, found.defined)))
            prefixes = {name[:4] for name in found.defined if name[0] != "_"} if closed else set()
            for symbol in left:
                overloaded = _without_parameters(symbol) in functions and not symbol.startswith(
                    ("_ZNSt", "_ZNKSt")
                )
                if overloaded or symbol[:4] in prefixes:
                    return symbol, owner
        return None

"""Can a package's compiled libraries load beside the others, and run on the target?"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from functools import partial

from envbuilder.core.finding import Finding, Fix
from envbuilder.core.hardware import Gpu, Target
from envbuilder.core.value import Dotted
from envbuilder.rules import code
from envbuilder.verify.package import Package
from envbuilder.wheels.distribution import Unreadable
from envbuilder.wheels.elf import HEAD_BYTES, Library, is_library, read_library

_BUDGET = 48 * 2**20  # unpacked bytes to read of one package
# What the manylinux policy (PEP 599) leaves to the system, and what comes with a GPU's driver.
_SYSTEM = re.compile(
    r"(ld-linux.*|lib(c|m|dl|rt|util|nsl|anl|mvec|resolv|pthread|gcc_s|stdc\+\+|atomic|gomp|z|expat|python3.*|GL|X\w+|ICE|SM"
    r"|g(lib|object|thread)-2\.0|cuda|nvcuvid|nvidia-.*))\.so.*"
)
_FROM_WHEELS = re.compile(r"lib(cu|nv|nccl|torch|c10)")
# A C++ function's name, without the types of its parameters.
_STEM = re.compile(r"_ZNK?")


def _stem(symbol: str) -> str | None:
    position = found.end() if (found := _STEM.match(symbol)) else 0
    while position and (length := re.compile(r"\d+").match(symbol, position)):
        position = length.end() + int(length[0])
    ending = re.compile(r"([CD]\d)?E").match(symbol, position) if position else None
    return symbol[: ending.end()] if ending else None


def _family(path: str) -> str:
    return re.sub(r"\d+", "", path)


def _serves(archs: tuple[str, ...], gpu: Gpu) -> bool:
    return code.has_native_code(archs, gpu) or code.has_ptx(archs, gpu)


def _does_without(package: Package) -> bool:
    """Whether it loads its libraries by hand as it is imported, and goes on where one fails."""
    sources = (package.source(package.modules[name]) for name in package.main_modules)
    return any(source and "load_library(" in source.text and "except " in source.text for source in sources)


class Binaries:
    def __init__(
        self, packages: Mapping[str, Package], target: Target, *, complete: bool, cuda: Dotted | None
    ) -> None:
        """`cuda` is that of the torch which is meant, where the set holds another build of it."""
        self.packages, self.target, self.complete, self.cuda = packages, target, complete, cuda
        self.unjudged: dict[str, str] = {}
        self.supplied: dict[str, tuple[Package, str]] = {}
        self._paths: dict[str, list[str]] = defaultdict(list)
        for package in packages.values():
            for path in filter(is_library, package.distribution.files() if package.modules else ()):
                self.supplied.setdefault(path.rpartition("/")[2], (package, path))
                self._paths[package.name].append(path)

    def overwritten(self) -> Iterator[Finding]:
        """NVIDIA's wheels for two CUDA versions put one library at one path, and the last one installed wins."""
        owners: dict[str, str] = {}
        clashes = {
            (owners[path], name): path
            for name, paths in self._paths.items()
            for path in paths
            if owners.setdefault(path, name) != name and name.startswith("nvidia-")
        }
        for (first, second), path in clashes.items():
            yield Finding(
                code="library-overwritten",
                severity="warning",
                message=f"{self.packages[first]} and {self.packages[second]} both install {path}",
                remedy="Keep the one for torch's CUDA version.",
                packages=(second, first),
            )

    def findings(self, package: Package, loaded: Collection[str]) -> list[Finding]:
        """`loaded` are the files that importing it is known to load."""
        sizes, budget, read = package.distribution.files() if package.modules else {}, _BUDGET, {}
        for path in sorted(
            self._paths[package.name], key=lambda path: (path not in loaded, path.count("/"), path)
        ):
            try:
                budget -= min(sizes[path], HEAD_BYTES)
                library = read_library(package.distribution, path) if budget >= 0 else None
            except Unreadable as error:
                package.unread[path] = error
                continue
            if library:
                read[path] = library
            if not (library and library.whole):
                self.unjudged[package.name] = "its larger libraries were read only in part"
        # One that has a library for each CUDA version loads only the one that suits.
        suited = {
            name.partition(".so")[0]
            for library in read.values()
            for name in library.needed
            if self._has(name)
        }
        faults = {
            path: list(self._of_library(package, path, library, suited, sure=path in loaded))
            for path, library in read.items()
        }
        # Of libraries whose names differ only in a version, one is loaded: a fault counts if it is in them all.
        common: dict[str, set[str]] = {}
        for path, own in faults.items():
            codes = {finding.code for finding in own}
            common[_family(path)] = common.get(_family(path), codes) & codes
        found: dict[str, Finding] = {}
        for path, own in faults.items():
            for finding in own:
                if path in loaded or finding.code in common[_family(path)]:
                    found.setdefault(finding.code, finding)
        # One that has a library for each generation of GPU loads only the one that suits.
        coded = [library.code for library in read.values() if library.code]
        if all(any(_serves(archs, gpu) for archs in coded) for gpu in self.target.gpus):
            found.pop("no-gpu-code", None)
        elif package.name in self.unjudged and len(self._paths[package.name]) > 1:
            found.pop("no-gpu-code", None)  # that may be one which was not read
        return list(found.values())

    def _has(self, name: str) -> bool:
        if self.cuda and name.startswith("libcudart.so."):
            return name.split(".")[2] == str(self.cuda.major) or name in self.supplied
        return name in self.supplied

    def _of_library(
        self, package: Package, path: str, library: Library, suited: set[str], *, sure: bool
    ) -> Iterator[Finding]:
        on_torch = any(name.startswith(("libtorch", "libc10")) for name in library.needed)
        fatal = sure or (on_torch and not _does_without(package))
        about = partial(Finding, source=f"{path} in {package}", severity="error" if fatal else "warning")
        for name in library.needed:
            stem = name.partition(".so")[0]
            if self._has(name) or _SYSTEM.fullmatch(name) or stem in suited:
                continue
            other = next((other for other in self.supplied if other.partition(".so")[0] == stem), None)
            other = other or (
                f"libcudart.so.{self.cuda.major}" if self.cuda and stem == "libcudart" else None
            )
            ours = bool(_FROM_WHEELS.match(name))
            if other or (self.complete and not (ours and self.cuda) and (sure or (ours and on_torch))):
                provider = (
                    "torch" if ours and "torch" in self.packages else other and self.supplied[other][0].name
                )
                yield about(
                    code="missing-library",
                    severity="error" if (ours or other) and fatal else "warning",
                    message=f"{package} needs {name} for {path}, and "
                    + (f"the set has only {other}" if other else "no package here supplies it"),
                    remedy=f"Use a build of {package.name} that was made for this {provider}."
                    if provider
                    else "The system must have it.",
                    needed=name,
                    found=other,
                    packages=(package.name, *([provider] if provider else [])),
                )
        if missing := self._undefined(package, library):
            symbol, provider_package = missing
            yield about(
                code="undefined-symbol",
                message=f"{package} needs the symbol {symbol} for {path}, which {provider_package} does not have",
                remedy=f"Use a build of {package.name} that was made for {provider_package}.",
                needed=symbol,
                found=str(provider_package),
                packages=(package.name, provider_package.name),
            )
        floor, glibc = max(map(Dotted, library.glibc), default=None), self.target.glibc
        if floor and glibc and floor > glibc:
            yield about(
                code="glibc-too-old",
                message=f"{package} needs GLIBC_{floor} for {path}, and the system has glibc {glibc}",
                remedy="Use an image, which has a glibc of its own, or an older release.",
                needed=f"glibc >={floor}",
                found=f"glibc {glibc}",
                packages=(package.name,),
                fixes=(Fix(glibc=floor),),
            )
        for gpu in self.target.gpus if library.code and not self.target.amd else ():
            if not _serves(library.code, gpu):
                yield about(
                    code="no-gpu-code",
                    severity="warning",
                    message=f"{package} has no code for {gpu.label} in {path}, only for {code.describe(library.code)}",
                    remedy=f"Use a build of {package.name} for this GPU.",
                    needed=f"code for {gpu.architecture}",
                    packages=(package.name,),
                )

    def _undefined(self, package: Package, library: Library) -> tuple[str, Package] | None:
        """Missing for sure if all that it links was read, or if one of them has that function with other types."""
        linked = [self.supplied.get(name) for name in library.needed if not _SYSTEM.fullmatch(name)]
        foreign = [place for place in linked if place and place[0] is not package]
        if not foreign or (
            self.cuda and any(place[0].name == "torch" and "+" in place[0].version for place in foreign)
        ):
            return None
        known: list[tuple[Package, Library]] = []
        for owner, path in filter(None, linked):
            try:
                small = owner.distribution.files()[path] <= HEAD_BYTES or owner.distribution.key is None
                known += [
                    (owner, found) for found in [small and read_library(owner.distribution, path)] if found
                ]
            except Unreadable:
                continue
        left = library.undefined.difference(*(found.defined for _, found in known))
        closed = len(known) == len(linked) and not any(
            not _SYSTEM.fullmatch(name) for _, found in known for name in found.needed
        )
        for owner, found in known:
            stems = set(filter(None, map(_stem, found.defined))) if owner is not package else set()
            prefixes = (
                {name[:4] for name in found.defined if name[0] != "_"}
                if closed and owner is not package
                else set()
            )
            for symbol in sorted(left):
                if (_stem(symbol) in stems and not symbol.startswith(("_ZNSt", "_ZNKSt"))) or symbol[
                    :4
                ] in prefixes:
                    return symbol, owner
        return None

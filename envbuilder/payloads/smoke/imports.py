# mypy: disable-error-code="import-not-found"
"""Import one of the user's own packages, and load its compiled modules."""

from __future__ import annotations

import ctypes
import re
from importlib import import_module, metadata

from .check import Context, Failed, Skipped, first_line, installed_version

_NOT_FOR_IMPORT = {"tests", "test", "examples", "docs", "scripts", "benchmarks", "setup", "conftest"}
_NO_GPU = re.compile(
    r"libcuda\.so|libnvidia-ml"
    r"|(no|find any|only works on|needs?( a| an)?|requires? a) .{0,40}(GPU|driver|accelerator)|0 active drivers",
    re.I,
)
_MOST_LIBRARIES = 40


def main_modules(package: str, paths: list[str]) -> list[str]:
    """Choose the modules to import for a package: `yaml` for pyyaml, or `pyannote.audio` in a shared namespace."""
    found = {
        re.sub(r"(/__init__)?\.py\Z", "", path).replace("/", ".") for path in paths if path.endswith(".py")
    }
    public = sorted(
        name for name in found if all(part.isidentifier() and part[0] != "_" for part in name.split("."))
    )
    named = [name for name in public if re.sub(r"[._]", "-", name.lower()) == package]
    tops = [name for name in public if "." not in name and name not in _NOT_FOR_IMPORT]
    return named or [name for name in tops if f"{name}/__init__.py" in paths][:3] or tops[:3]


def import_for_code(module: str, context: Context) -> str:
    try:
        import_module(module)
    except Exception as error:
        if _NO_GPU.search(str(error)) and not ("cannot import name" in str(error) or _has_gpu()):
            raise Skipped(f"it imports only with a GPU: {first_line(error)}") from error
        raise
    return f"{module} imports"


def import_package(package: str, context: Context) -> str:
    distribution = metadata.distribution(package)
    paths = [path.as_posix() for path in distribution.files or ()]
    if any("editable" in path or path.endswith(".pth") for path in paths) and not main_modules(
        package, paths
    ):
        paths = [f"{name}.py" for name in (distribution.read_text("top_level.txt") or "").split()]
    modules = main_modules(package, paths)
    libraries = [path for path in paths if re.search(r"\.(abi3|cpython-[^/]+)\.so\Z", path)]
    libraries = sorted(libraries, key=lambda path: path.count("/"))[:_MOST_LIBRARIES]
    if not (modules or libraries):
        raise Skipped("it has no module to import")
    for name in modules:
        import_for_code(name, context)
    # Load the compiled modules only if the package depends on torch, since they may be built for another torch.
    if not any(re.match(r"torch\b(?!.*extra)", line) for line in distribution.requires or ()):
        libraries = []
    loaded = 0
    for path in libraries:
        import_module("torch")
        try:
            ctypes.CDLL(str(distribution.locate_file(path)))
            loaded += 1
        except OSError as error:
            if re.search(
                r"undefined symbol: _ZN\w*(c10|2at|5torch)|GLIBC|libcudart|libtorch|libc10", str(error)
            ):
                raise Failed(
                    str(error)[-400:], "It was built for another torch or CUDA: lock again."
                ) from error
    return f"{', '.join(modules) or package} imports" + (
        f", and {loaded} compiled modules load" if loaded else ""
    )


def _has_gpu() -> bool:
    return bool(installed_version("torch") and import_module("torch").cuda.is_available())

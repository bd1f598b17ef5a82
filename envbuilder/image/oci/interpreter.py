"""Unpack the base image's own Python, so that it can compile bytecode on this machine with no engine and no root.

That Python is started through the base's dynamic loader, so this machine needs only Linux on the same kind of CPU.
"""

import posixpath
import re
from pathlib import Path
from typing import NamedTuple

from envbuilder.core.hardware import Machine
from envbuilder.core.value import Dotted
from envbuilder.image.oci.base import Base, base_members
from envbuilder.image.oci.store import Store

_LIBRARIES = (
    r"(ld|ld-linux[\w-]*|lib(c|m|dl|rt|util|pthread|crypt|z|expat|gcc_s|python3[\d.]*))(-[\d.]+)?\.so[\d.]*"
)
_NOT_IMPORTED = "site-packages|dist-packages|test|idlelib|turtledemo|config-[^/]*"
_MOST_LINKS = 20


class NoInterpreter(Exception):
    """The base's Python cannot be run on this machine. The message says why."""


class BaseFile(NamedTuple):
    content: bytes
    mtime: int


class BasePython(NamedTuple):
    command: list[str]
    home: Path  # its PYTHONHOME
    uncompiled: dict[str, BaseFile]  # the standard library's modules that the base has no bytecode for


def unpack_python(
    base: Base, store: Store, python: str, version: Dotted, machine: Machine, folder: Path
) -> BasePython:
    """Copy the interpreter at path `python` out of the base into `folder`, with its standard and shared libraries.

    Only regular files are written, so no link in the base can point outside the folder.
    """
    name = re.escape(f"python{version}")
    library = re.compile(rf".*/lib(64)?(/{machine}-linux-gnu)?/{_LIBRARIES}")
    wanted = re.compile(
        rf".*/bin/python[\d.]*|.*/lib(64)?/{name}/(?!({_NOT_IMPORTED})/).*\.(py|pyc|so)|{library.pattern}"
    )
    files, links = _read(base, store, wanted)

    def resolved(path: str) -> str:
        for _ in range(_MOST_LINKS):
            # /lib is often itself a link to /usr/lib.
            path = links.get(path) or (path if path in files or path.startswith("/usr/") else f"/usr{path}")
        return path

    program = resolved(python)
    prefix = posixpath.dirname(posixpath.dirname(program))
    standard = f"{prefix}/lib/python{version}/"
    # The Python's own libraries come last, and so replace the system's of the same name.
    found = sorted(
        filter(library.fullmatch, [*files, *links]),
        key=lambda path: posixpath.dirname(path) == f"{prefix}/lib",
    )
    libraries = {
        f"lib/{posixpath.basename(path)}": resolved(path) for path in found if resolved(path) in files
    }
    loader = next((path for path in libraries if path.startswith("lib/ld-linux")), None)
    if program not in files or loader is None or f"{standard}os.py" not in files:
        raise NoInterpreter(f"the base lacks glibc's loader, or a usual installation of Python {version}")
    modules = [path for path in files if path.startswith(standard) and not path.endswith(".pyc")]
    places = {
        "bin/python": program,
        **libraries,
        **{path.removeprefix(f"{prefix}/"): path for path in modules},
    }
    for place, path in places.items():
        (folder / place).parent.mkdir(parents=True, exist_ok=True)
        (folder / place).write_bytes(files[path].content)
    (folder / loader).chmod(0o700)
    sources = (path for path in sorted(modules) if path.endswith(".py"))
    return BasePython(
        [str(folder / loader), "--library-path", str(folder / "lib"), str(folder / "bin/python")],
        folder,
        {path: files[path] for path in sources if bytecode_path(path, version) not in files},
    )


def bytecode_path(source: str, version: Dotted) -> str:
    folder, name = posixpath.split(source)
    return f"{folder}/__pycache__/{name.removesuffix('.py')}.cpython-{version.major}{version.minor}.pyc"


def _read(base: Base, store: Store, wanted: re.Pattern[str]) -> tuple[dict[str, BaseFile], dict[str, str]]:
    """Return the wanted files and symbolic links as they are after the base's last layer, by absolute path."""
    files: dict[str, BaseFile] = {}
    links: dict[str, str] = {}
    for layer in base.layers:
        below = [*files, *links]
        written = set()
        for path, member, archive in base_members(layer, store):
            folder, name = posixpath.split(path)
            # A whiteout entry deletes a path from the lower layers, or all the contents of its folder.
            if name.startswith(".wh."):
                gone = folder if name == ".wh..wh..opq" else posixpath.join(folder, name.removeprefix(".wh."))
                for old in below:
                    if f"{old}/".startswith(f"{gone}/") and old not in written:
                        files.pop(old, None)
                        links.pop(old, None)
            elif wanted.fullmatch(path):
                written.add(path)
                files.pop(path, None)
                links.pop(path, None)
                if member.issym():
                    links[path] = posixpath.normpath(posixpath.join(folder, member.linkname))
                elif member.islnk() and (
                    same := files.get(posixpath.normpath(f"/{member.linkname.lstrip('/')}"))
                ):
                    files[path] = same
                elif member.isfile() and (stream := archive.extractfile(member)):
                    files[path] = BaseFile(stream.read(), int(member.mtime))
    return files, links

"""Write a bundle's text files (lock, requirements, README, Dockerfile) and its install commands."""

import re
import shlex
from collections.abc import Iterable, Sequence

from envbuilder.core.jinja import fill
from envbuilder.core.lock import LOCK_NAME, Lock, Package
from envbuilder.image.bundle_manifest import BASE, MODELS, SELF, SOURCES, WHEELS
from envbuilder.lock.lockfile import dump_lock
from envbuilder.lock.render.dockerfile import dockerfile
from envbuilder.lock.render.image import describe, registry_base
from envbuilder.lock.render.requirements import COMPILED, HASHED, line_of, title
from envbuilder.matrix.store import Matrix

_PIP_FLAGS = "--no-index --no-deps --require-hashes"


def base_image(lock: Lock, matrix: Matrix) -> str | None:
    """Choose a bundle's base image. An offline build cannot install a compiler, so the base has one if needed."""
    if lock.target.os != "linux":
        return None
    if lock.request.base_image and not lock.request.base_image.startswith("oci:"):
        return registry_base(lock)
    offline = matrix.images["offline"].image.format(python=lock.stack.python)
    return offline if describe(lock).needs_compiler or lock.compiled else lock.base_image


def install_commands(lock: Lock, name: str) -> list[str]:
    """Return the commands that install the bundle `name` from its parent folder. On Windows they are PowerShell."""
    if lock.target.os == "windows":
        path = f"./{name}/{HASHED}".replace("'", "''")
        pip = rf".venv\Scripts\python -m pip install {_PIP_FLAGS} -r '{path}'"
        return [f"py -{lock.stack.python} -m venv .venv", pip]
    folder = shlex.quote(f"./{name}")
    compiling = [f"pip install {_PIP_FLAGS} --no-build-isolation -r {folder}/{COMPILED}"]
    return [
        f"python{lock.stack.python} -m venv .venv && . .venv/bin/activate",
        f"pip install {_PIP_FLAGS} -r {folder}/{HASHED}",
        *(compiling if lock.compiled else []),
    ]


def texts(
    lock: Lock,
    packages: Sequence[Package],
    base: str | None,
    name: str,
    models: Iterable[str],
    itself: bool = False,
) -> dict[str, str]:
    """Return a bundle's text files by name. `packages` are the bundled files, each with a version and a hash.

    `name` is the bundle's folder name, and `itself` means that the bundle includes envbuilder.
    """
    wheels = [package for package in packages if package.name not in lock.compiled]
    compiled = [package for package in packages if package.name in lock.compiled]
    files = {
        LOCK_NAME: dump_lock(lock),
        HASHED: _requirements(lock, WHEELS, wheels),
        "README.txt": fill(
            "bundle/README.txt",
            title=title(lock),
            install=install_commands(lock, name),
            base_image=base,
            python=lock.stack.python,
            itself=itself and shlex.quote(f"./{name}/{SELF}"),
            folder=shlex.quote(f"./{name}"),
            models=[f"{name}/{MODELS}/{model}" for model in models],
        ),
    }
    if compiled:
        files[COMPILED] = _requirements(lock, SOURCES, compiled)
    if base:
        files |= {"Dockerfile": _dockerfile(lock, base), ".dockerignore": f"{MODELS}\n{BASE}\n{SELF}\n"}
    return files


def _requirements(lock: Lock, folder: str, packages: Sequence[Package]) -> str:
    # pip resolves this --find-links folder relative to the requirements file, wherever pip is run.
    lines = [f"# {title(lock)}", "--no-index", f"--find-links {folder}", *map(line_of, packages)]
    return "\n".join(lines) + "\n"


def _dockerfile(lock: Lock, base: str) -> str:
    # Copy the compilers, user, variables and labels from the normal Dockerfile, so that the two always agree.
    online = dockerfile(lock)
    compilers = re.search(r"CC=.*", online)
    return fill(
        "bundle/Dockerfile",
        lock=lock,
        title=title(lock),
        base_image=base,
        pip_flags=_PIP_FLAGS,
        compiled=bool(lock.compiled),
        compiler_settings=compilers and compilers[0],
        ending=online[online.rindex(f"COPY {LOCK_NAME}") :],
    )

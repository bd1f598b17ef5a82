"""Render the requirements files. pip checks all of a file's hashes or none, so unhashed packages get a separate file."""

import re
import shlex
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote

from envbuilder.core.jinja import fill
from envbuilder.core.lock import EVIDENCE_WORDS, Lock, Package
from envbuilder.lock.render.local_wheels import kept_name
from envbuilder.lock.render.preload import preload_package

HASHED = "requirements.txt"
UNHASHED = "requirements-unhashed.txt"
COMPILED = "requirements-compiled.txt"
BESIDE_CONDA = "requirements-conda.txt"

_IN_A_URL = ":/%+~=?&@${}"
_WITH_TORCH = re.compile(r"torch$|nvidia-(?!ml-py)|cuda-|triton$|triton-rocm$|pytorch-triton|rocm")


def comes_with_torch(package: Package) -> bool:
    return package.hashed and (
        package.from_torch_index or (not package.url and bool(_WITH_TORCH.match(package.name)))
    )


def title(lock: Lock) -> str:
    """Return the title line of generated files.

    It uses only validated fields, and not free text such as a GPU's name.
    """
    stack, target = lock.stack, lock.target
    return f"{stack.name} for Python {stack.python} on {target.os} {target.machine}: {EVIDENCE_WORDS[stack.evidence]}."


def line_of(package: Package) -> str:
    extras = f"[{','.join(package.extras)}]" if package.extras else ""
    if package.is_local_wheel:
        # An installer that envbuilder runs itself is given absolute paths.
        wheel = Path(str(package.path))
        place = f"./{kept_name(package.file)}{extras}"
        place = f"{package.name}{extras} @ {wheel.as_uri()}" if wheel.is_absolute() else place
        return f"{place} --hash=sha256:{package.sha256}"
    if package.path:
        path = package.path if package.path.startswith((".", "/")) else f"./{package.path}"
        plain = re.fullmatch(r"[\w./+-]+", path, re.ASCII)
        if package.editable:
            return f"-e {path if plain else shlex.quote(path)}"
        return path if plain else f"file:{quote(path)}"
    named = (
        f"{package.name}{extras} @ {package.url}"
        if package.url
        else f"{package.name}{extras}=={package.version}"
    )
    return f"{named} --hash=sha256:{package.sha256}" if package.hashed else named


def groups(lock: Lock) -> dict[str, list[Package]]:
    """Group the packages by requirements file, in install order. Empty files are left out."""
    found: dict[str, list[Package]] = {HASHED: [], UNHASHED: [], COMPILED: []}
    for package in lock.packages:
        hashed = package.hashed or package.is_local_wheel
        found[COMPILED if package.name in lock.compiled else HASHED if hashed else UNHASHED].append(package)
    if lock.preload:
        found[HASHED].append(preload_package(lock))
    return {name: packages for name, packages in found.items() if packages}


def install_steps(lock: Lock) -> list[str]:
    return [
        f"pip install --no-deps {'--no-build-isolation ' if name == COMPILED else ''}-r {name}"
        for name in groups(lock)
    ]


def beside_conda(lock: Lock) -> list[Package]:
    """List the packages that pip installs into the conda environment."""
    from_conda = {
        re.split("[=<>]", spec)[0].replace("pytorch", "torch").replace("_", "-") for spec in lock.conda
    }
    hashed = groups(lock)[HASHED]
    return [
        package
        for package in hashed
        if not (lock.conda and comes_with_torch(package)) and package.name not in from_conda
    ]


def requirement_files(lock: Lock) -> dict[str, str]:
    grouped = groups(lock)
    if lock.conda:
        grouped[BESIDE_CONDA] = beside_conda(lock)
    steps = install_steps(lock)
    return {
        name: fill(
            "requirements.txt",
            title=title(lock),
            steps=steps if name == HASHED and len(steps) > 1 else (),
            lines=[*_options(lock, packages), *map(line_of, packages)],
        )
        for name, packages in grouped.items()
    }


def _options(lock: Lock, packages: Iterable[Package]) -> list[str]:
    local = any(package.name == "envbuilder-preload" for package in packages)
    return [*(f"--extra-index-url {quote(url, safe=_IN_A_URL)}" for url in lock.request.extra_indexes),
            *(["--find-links ."] if local else [])]  # fmt: skip

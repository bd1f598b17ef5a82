"""An explicit conda lock, with a hash for each package, solved by rattler."""

import asyncio
import re
import shlex
import sys
import zlib

from envbuilder.core.errors import Refused, Unavailable
from envbuilder.core.jinja import MARK
from envbuilder.core.lock import Lock
from envbuilder.core.network import Unreachable
from envbuilder.core.urls import without_credentials
from envbuilder.core.variables import usable
from envbuilder.lock.render.requirements import beside_conda

_SUBDIRS = {
    ("linux", "x86_64"): "linux-64",
    ("linux", "aarch64"): "linux-aarch64",
    ("windows", "x86_64"): "win-64",
    ("macos", "aarch64"): "osx-arm64",
}


def conda_heading(lock: Lock) -> str:
    """Return the conda lock's first line. It lists all of the solver's inputs, to show when a new solve is needed."""
    subdir = _SUBDIRS[lock.target.os, lock.target.machine]
    by_pip = zlib.crc32(" ".join(package.name for package in beside_conda(lock)).encode())
    return f"# {MARK} for {subdir}: {' '.join(_specs(lock))}; pip brings {by_pip:08x}\n"


def _specs(lock: Lock) -> list[str]:
    return [f"python={lock.stack.python}", *lock.conda, "pip"]


def conda_lock(lock: Lock, channel: str | None) -> bytes:
    """Solve and render conda-explicit.txt.

    `channel` is a mirror to solve against; the file names conda-forge itself.
    """
    try:
        import rattler
        from rattler import exceptions
    except ModuleNotFoundError:
        raise Unavailable(
            "writing conda-explicit.txt needs the package py-rattler, which is not installed",
            f"Run `{shlex.quote(sys.executable)} -m pip install py-rattler` (the extra `conda` of envbuilder), "
            "or give --no-conda-lock.",
        ) from None

    target, subdir = lock.target, _SUBDIRS[lock.target.os, lock.target.machine]
    system = {
        "linux": {"__unix": "0", "__linux": "4.18", "__glibc": str(target.glibc or "2.28")},
        "windows": {"__win": "10"},
        "macos": {"__unix": "0", "__osx": "14"},
    }[target.os] | ({"__cuda": str(lock.stack.cuda)} if lock.stack.cuda else {})
    virtual = [
        rattler.GenericVirtualPackage(
            rattler.PackageName(name), rattler.Version(number), rattler.BuildString("0")
        )
        for name, number in system.items()
    ]
    source = usable(channel or "conda-forge")
    try:
        records = asyncio.run(
            rattler.solve(
                [source],
                [rattler.MatchSpec(spec, strict=False) for spec in _specs(lock)],
                platforms=[rattler.Platform(subdir), rattler.Platform("noarch")],
                virtual_packages=virtual,
            )
        )
    except exceptions.SolverError as error:
        raise Refused(
            f"conda's packages have no solution: {without_credentials(str(error))[:1500]}",
            "Use --conda pip, which takes only Python and pip from conda.",
            code="no-resolution",
        ) from None
    except (exceptions.GatewayError, exceptions.InvalidChannelError):
        raise Unreachable(f"cannot read the conda channel {without_credentials(source)}") from None
    home, by_pip = (
        rattler.Channel("conda-forge").base_url.rstrip("/"),
        {package.name for package in beside_conda(lock)},
    )
    # An explicit lock is installed with no solving, so what pip will bring can be left out: each package has one owner.
    order = [record.sha256 for record in rattler.PackageRecord.sort_topologically([*records])]
    lines = [
        f"{home}/{record.subdir}/{record.file_name}#{record.sha256.hex()}\n"
        for record in sorted(records, key=lambda record: order.index(record.sha256))
        if record.sha256 and re.sub(r"[_.]", "-", record.name.normalized) not in by_pip - {"pip", "tzdata"}
    ]
    return f"{conda_heading(lock)}@EXPLICIT\n{''.join(lines)}".encode()

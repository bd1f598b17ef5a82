"""Translate a target platform into wheel tags and environment markers."""

import re
from collections.abc import Mapping
from functools import cache
from itertools import product

from envbuilder.core.hardware import Machine, Os, Target
from envbuilder.core.value import Dotted

MACOS = 14  # the oldest that current torch wheels are tagged for
_NEWEST_GLIBC = 50  # the minor version, for a target whose own is unknown
_NAMED_TAGS = {"manylinux1": "2.5", "manylinux2010": "2.12", "manylinux2014": "2.17"}


def tag_glibc(tags: str) -> Dotted | None:
    """Return the oldest glibc that a wheel's file name or platform tag claims to support."""
    found = re.findall(r"(manylinux\d+)_|manylinux_(\d+)_(\d+)_", tags)
    return min(
        (Dotted(_NAMED_TAGS.get(name) or f"{major}.{minor}") for name, major, minor in found), default=None
    )


@cache
def _tag_ranks(os: Os, machine: Machine, glibc: Dotted | None, python: Dotted) -> dict[str, int]:
    from packaging.tags import compatible_tags, cpython_tags, mac_platforms

    if os == "linux":
        minors = range(glibc.minor if glibc else _NEWEST_GLIBC, 4, -1)
        aliases = {number: name for name, number in _NAMED_TAGS.items()}
        names = [name for minor in minors for name in (f"manylinux_2_{minor}", aliases.get(f"2.{minor}"))]
        platforms = [f"{name}_{machine}" for name in (*names, "linux") if name]
    else:
        platforms = ["win_amd64"] if os == "windows" else list(mac_platforms((MACOS, 0), "arm64"))
    number, interpreter = (python.major, python.minor), f"cp{python.major}{python.minor}"
    tags = (
        *cpython_tags(number, [interpreter + ("m" if number < (3, 8) else "")], platforms),
        *compatible_tags(number, interpreter, platforms),
    )
    return {str(tag): rank for rank, tag in enumerate(tags)}


def wheel_rank(file: str, target: Target, python: Dotted) -> int | None:
    """Rank a wheel as an installer would, with the lowest preferred. Return None if it does not fit the target."""
    ranks = _tag_ranks(target.os, target.machine, target.glibc, python)
    tags = product(*(part.split(".") for part in file.removesuffix(".whl").split("-")[-3:]))
    return min((ranks[tag] for tag in map("-".join, tags) if tag in ranks), default=None)


def marker_environment(os: Os, machine: Machine, python: Dotted) -> dict[str, str]:
    version = f"{python.major}.{python.minor}"
    platform, system, processor = {
        "linux": ("linux", "Linux", machine),
        "windows": ("win32", "Windows", "AMD64"),
        "macos": ("darwin", "Darwin", "arm64"),
    }[os]
    return {
        "os_name": "nt" if os == "windows" else "posix",
        "sys_platform": platform,
        "platform_system": system,
        "platform_machine": processor,
        "platform_python_implementation": "CPython",
        "implementation_name": "cpython",
        "python_version": version,
        "python_full_version": f"{version}.0",
        "extra": "",
    }


def marker_holds(marker: str | None, environment: Mapping[str, str]) -> bool:
    """Evaluate an environment marker. No marker is true, and one that cannot be evaluated is false."""
    from packaging.markers import Marker

    try:
        return not marker or Marker(marker).evaluate(dict(environment))
    except (ValueError, KeyError, RecursionError):
        return False

"""Apply one --base-image to a plan whose images may need different versions of Python."""

import re
from collections.abc import Iterator, Mapping

from envbuilder.core.errors import BadInput
from envbuilder.core.finding import Finding
from envbuilder.core.lock import Lock
from envbuilder.core.value import Dotted

PLACEHOLDER = "{python}"
_REMEDY = (
    f"Put {PLACEHOLDER} in its name, as in --base-image 'python:{PLACEHOLDER}-bookworm', "
    "or give all images one Python with --python."
)


def base_for(base: str | None, python: Dotted) -> str | None:
    """Return the base image's name with {python} filled in. Raises if the name states a Python other than `python`."""
    if base is None:
        return None
    name = base.replace(PLACEHOLDER, str(python))
    stated = re.search(r"(?:^|/)python:(3\.\d+)", name)
    if stated and Dotted(stated[1]) != python:
        raise BadInput(
            f"an image of the plan needs Python {python}, and the base {name} has {stated[1]}",
            _REMEDY,
            code="no-python",
        )
    return name


def shared_base(base: str | None, locks: Mapping[str, Lock]) -> Iterator[Finding]:
    """Yield a warning if one base is named for images with different Pythons."""
    pythons = sorted({lock.stack.python for lock in locks.values()})
    if base and PLACEHOLDER not in base and len(pythons) > 1:
        message = f"the images need Python {' and '.join(map(str, pythons))}, but they all use the base image {base}"
        yield Finding(
            code="shared-base",
            severity="warning",
            message=message,
            remedy=f"Unless that base has all of these Pythons: {_REMEDY}",
        )

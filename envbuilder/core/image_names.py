"""Validate and build container image names, following the grammar of distribution/reference."""

import re

from envbuilder.core.errors import BadInput
from envbuilder.core.lock import Lock
from envbuilder.core.urls import without_credentials

_PART = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_REGISTRY = r"(?:[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)+(?::\d+)?|[A-Za-z0-9-]+:\d+|localhost|\[[0-9a-f:]+\]:\d+)/"
_NAME = re.compile(rf"(?:{_REGISTRY})?{_PART}(?:/{_PART})*(?::\w[\w.-]{{0,127}})?", re.ASCII)
_LONGEST = 400


def require_name(name: str, flag: str, *, digest: bool = False) -> str:
    """Return `name` if it is a valid image name, or raise `BadInput` before a long build is started."""
    bare = re.sub(r"@sha256:[0-9a-f]{64}\Z", "", name) if digest else name
    if len(bare) > _LONGEST or not _NAME.fullmatch(bare):
        shown = re.sub(r"^.*@(?!sha256:)", "", without_credentials(name))[:_LONGEST]
        raise BadInput(
            f"{flag} {shown!r} is not an image's name",
            "Write it as [REGISTRY/]NAME[:TAG], in lower case, with no scheme and no password.",
        )
    return name


def default_name(lock: Lock) -> str:
    profile = re.sub(r"[^a-z0-9]+", "-", lock.request.profile.lower())
    tag = re.sub(r"[^\w.-]", "-", lock.stack.name)[:128]
    return f"envbuilder-{profile}".rstrip("-") + f":{tag}"


def mirrored(image: str, registry: str | None) -> str:
    """Rewrite a Docker Hub image's name for the mirror `registry`, where official images are under `library/`."""
    short = image.removeprefix("docker.io/")
    if not registry or re.match(_REGISTRY, short):
        return image
    prefix = re.sub(r"^https?://", "", without_credentials(registry)).rstrip("/")
    official = "/" not in short and not prefix.endswith("/library")
    return f"{prefix}/{'library/' if official else ''}{short}"

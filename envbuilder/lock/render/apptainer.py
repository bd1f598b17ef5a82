"""Render apptainer.def. The file reads mirrors from the environment, since older Apptainers take no build arguments."""

import re

from envbuilder.core.image_names import default_name, mirrored
from envbuilder.core.jinja import fill
from envbuilder.core.lock import LOCK_NAME, Lock
from envbuilder.core.sources import Sources
from envbuilder.core.urls import without_credentials
from envbuilder.core.variables import holds_token
from envbuilder.lock.render.image import describe, registry_base, shell_value
from envbuilder.lock.render.local_wheels import kept_name
from envbuilder.lock.render.preload import PRELOAD_WHEEL
from envbuilder.lock.render.requirements import HASHED, groups, title

DEFINITION_NAME = "apptainer.def"


def definition(lock: Lock, sources: Sources, name: str | None = None, tag: str | None = None) -> bytes:
    """Render the Apptainer definition. It starts from the Docker image only if a package is built from source."""
    plain = list(groups(lock)) == [HASHED] and not any(package.source_only for package in lock.packages)
    image, index = describe(lock), sources.index_url or lock.request.index_url
    wheels = [kept_name(package.file) for package in lock.packages if package.is_local_wheel]
    repository, _, digest = mirrored(registry_base(lock), sources.registry).partition("@")
    return fill(
        "apptainer.def",
        title=title(lock),
        name=name or lock.stack.name,
        lock=lock,
        image=image,
        # Apptainer takes a tag or a digest, and not both.
        base=f"{repository.rpartition(':')[0] if ':' in repository.rpartition('/')[2] else repository}@{digest}"
        if digest
        else repository,
        index=index and _setting("PIP_INDEX_URL", index),
        debian=sources.debian_mirror and _setting("DEBIAN_MIRROR", sources.debian_mirror),
        variables={key: shell_value(key, value) for key, value in image.variables.items()},
        tag=None if plain else tag or default_name(lock),
        files=[LOCK_NAME, HASHED, *wheels, *([PRELOAD_WHEEL] if lock.preload else [])],
    ).encode()


def _setting(name: str, url: str) -> str:
    """Return the shell expression for a mirror's variable.

    The site's URL is the default, unless it holds a secret.
    """
    shown = without_credentials(url)
    if holds_token(url) or not re.fullmatch(r"[\w.:/%+~=?&,-]+", shown, re.ASCII):
        return f'"${{{name}:?set APPTAINERENV_{name}}}"'
    return f'"${{{name}:-{shown}}}"'

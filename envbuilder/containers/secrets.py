"""Pass passwords to a build's steps as a mounted secret, so that they are in no layer and not in the image's history."""

import re
import shlex
from pathlib import Path
from urllib.parse import unquote

from envbuilder.containers.context import stage
from envbuilder.containers.protocol import Build

_ID = "envbuilder"
_LOGIN = re.compile(r"://([^/\s:@]*)(?::([^/\s]*))?@")
_SHORTEST = 4  # a shorter password is not masked, since masking it inside ordinary words would reveal it


def stage_build(build: Build, folder: Path) -> list[str]:
    """Copy a build's files and secrets into `folder`, and return the arguments for `docker` or `podman build`."""
    context, secret = folder / "context", folder / "secret"
    stage(build.files, context)
    options = [f"--build-arg={name}={value}" for name, value in build.arguments.items()]
    options += [f"--network={build.network}"] if build.network else []
    if build.secrets:
        exports = [f"export {name}={shlex.quote(value)}\n" for name, value in build.secrets.items()]
        secret.write_text("".join(exports), encoding="utf-8", newline="\n")
        # Add the mount only to this copy of the Dockerfile, since Docker's classic builder cannot parse `RUN --mount`.
        mounted = f"RUN --mount=type=secret,id={_ID},required=true . /run/secrets/{_ID} && "
        dockerfile = context / "Dockerfile"
        dockerfile.write_bytes(re.sub(rb"(?m)^RUN ", mounted.encode(), dockerfile.read_bytes()))
        options.append(f"--secret=id={_ID},src={secret}")
    return [*options, f"--iidfile={folder / 'id'}", str(context)]


def hidden(line: str, build: Build) -> str:
    """Mask the build's passwords in a line of its output, where they may appear outside any URL."""
    logins = _LOGIN.findall(" ".join(build.secrets.values()))
    for secret in {
        form for user, password in logins for form in (password or user, unquote(password or user))
    }:
        if len(secret) >= _SHORTEST:
            line = line.replace(secret, "****")
    return line

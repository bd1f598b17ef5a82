"""Find the release of a package, or the commit of a git repository, that was the newest on a date."""

import re
import subprocess
from collections import defaultdict
from contextlib import suppress
from functools import lru_cache

from msgspec.structs import replace
from packaging.version import Version

from envbuilder.core.request import UserRequirement
from envbuilder.core.urls import split_git_url
from envbuilder.core.versions import allows, exact_version
from envbuilder.lock.uv import Uv
from envbuilder.wheels.distribution import Unreadable
from envbuilder.wheels.index import Index, Link, version_of_file


@lru_cache(1024)
def files_by_release(index: Index, name: str) -> dict[Version, list[Link]]:
    """Return a package's files for every platform, oldest release first. Empty if the index cannot be read."""
    found = defaultdict(list)
    with suppress(Unreadable):
        for link in index.links(name):
            if (number := version_of_file(link.filename, name)) and not number.local:
                found[number].append(link)
    return dict(sorted(found.items()))


def releases_of(index: Index, name: str, spec: str) -> dict[str, str]:
    """Map each release in the range `spec`, oldest first, to the time of its first upload, or to "" if unknown."""
    return {
        str(number): min(link.upload_time or "" for link in links)
        for number, links in files_by_release(index, name).items()
        if allows(spec, str(number))
        and (exact_version(spec) or not (links[0].yanked or number.is_prerelease))
    }


def release_at(index: Index, name: str, spec: str, date: str | None) -> str | None:
    """Return the newest release in the range `spec` on `date`. If none existed yet, return the first later one."""
    releases = releases_of(index, name, spec)
    then = [number for number, uploaded in releases.items() if not date or uploaded <= date]
    return then[-1] if then else next(iter(releases), None)


def at_commit_of(date: str, line: UserRequirement, uv: Uv) -> UserRequirement:
    """Pin a git requirement that names no branch or commit to the last commit before `date`."""
    url = re.search(r"git\+(\S+)", line.requirement)
    repository, ref, fragment = split_git_url(url[1]) if url else ("", "", "")
    if not url or ref:
        return line
    command = ["git", "rev-list", "-1", "--first-parent", f"--before={date}", "HEAD"]
    found = subprocess.run(command, cwd=uv.copy_of(repository), capture_output=True, text=True, check=False)
    if not (commit := found.stdout.strip()):
        return line
    return replace(line, requirement=line.requirement.replace(url[0], f"git+{repository}@{commit}{fragment}"))

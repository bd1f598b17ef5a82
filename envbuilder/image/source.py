"""Build a pure Python wheel from a package that the lock has only as source."""

import os
import shutil
import subprocess
from pathlib import Path
from urllib.parse import parse_qs

from envbuilder.core.errors import Refused, Unavailable
from envbuilder.core.lock import Package
from envbuilder.core.scratch import scratch_folder
from envbuilder.core.sources import Sources
from envbuilder.core.urls import split_git_url, without_credentials, without_login
from envbuilder.core.value import Dotted, Progress
from envbuilder.core.variables import usable
from envbuilder.lock.building import require_wheels
from envbuilder.lock.git import with_git_logins
from envbuilder.lock.uv import open_uv

PREBUILT = (
    "Get or build its wheel on a machine like the target (`pip wheel`), and lock that with "
    "`--with ./NAME.whl` or `--find-links FOLDER`. Or build the image with --engine docker or podman, which can compile."
)
_EPOCH = "315532800"  # 1980, the earliest date in a zip file; a fixed date makes the wheel reproducible


def build_wheel(
    package: Package, source: Path | None, folder: Path, python: Dotted, sources: Sources, progress: Progress
) -> Path:
    """Build a wheel into `folder` from `source`, an archive or a folder. If that is None, use the package's git commit."""
    require_wheels([package], sources)
    progress(f"Running the build script of {package.name}, to make its wheel")
    with scratch_folder() as scratch, open_uv(sources) as uv:
        source = source or _checkout(str(package.url), scratch / "source")
        fragment = (package.url or package.path or "").partition("#")[2]
        if inner := parse_qs(fragment).get("subdirectory"):
            if source.is_file():
                raise Refused(
                    f"{package.name} is in a subdirectory of an archive", PREBUILT, code="needs-wheel"
                )
            source /= inner[0]
        built = scratch / "built"
        arguments = ("build", "--wheel", "--no-sources", "--out-dir", built, source.absolute())
        uv.run_for(python, *arguments, env={"SOURCE_DATE_EPOCH": _EPOCH})
        wheel = next(built.glob("*.whl"))
        if not wheel.name.endswith("py3-none-any.whl"):
            raise Refused(
                f"{package.name} builds to {wheel.name}, which depends on this machine's libraries",
                PREBUILT,
                code="needs-wheel",
            )
        return Path(shutil.copyfile(wheel, folder / wheel.name))


def _checkout(url: str, folder: Path) -> Path:
    signed, commit, _ = split_git_url(usable(url).removeprefix("git+"))
    repository = without_login(signed)  # keep the login out of .git/config, which the build script can read
    folder.mkdir()
    for arguments in (
        ("clone", "--quiet", "--no-checkout", "--filter=blob:none", "--", repository, "."),
        ("fetch", "--quiet", "--", "origin", commit),  # a pull request's commit is on no branch
        ("checkout", "--quiet", "--detach", commit.lstrip("-")),
        ("submodule", "update", "--quiet", "--init", "--recursive"),
    ):
        env = with_git_logins(os.environ, [signed])
        done = subprocess.run(
            ["git", *arguments],
            cwd=folder,
            env=env,
            capture_output=True,
            text=True,
            errors="replace",
            check=False,
        )
        if done.returncode and arguments[0] != "fetch":
            raise Unavailable(
                without_credentials(f"git cannot get {commit} of {repository}: {done.stderr.strip()}"),
                "Check the network, and git's credentials for that server.",
                code="download-failed",
            )
    return folder

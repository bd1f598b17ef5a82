"""Find what is wrong with the installation itself: no torch, two copies, conda and pip mixed, or damaged files."""

from collections.abc import Iterator

from envbuilder.core.finding import Finding, Severity
from envbuilder.doctor.environment import FAMILY, Copy, Environment, InstalledPackage, release_of
from envbuilder.payloads.doctor import BNB_LIBRARY, GPU_KERNELS


def install_findings(environment: Environment, *, torch_broken: bool) -> Iterator[Finding]:
    """Yield findings about the installation itself. Duplicate or mixed installs are errors only if `torch_broken`."""
    severity: Severity = "error" if torch_broken else "warning"
    if not environment.has("torch"):
        yield Finding(
            code="no-torch",
            severity="error",
            message=f"{environment.executable} has no torch",
            remedy="Activate your environment, or name it with --python. To make a new environment, run `envbuilder lock`.",
            packages=("torch",),
        )
    yield from _two_torches(environment, severity)
    yield from _mixed(environment, severity)
    for distribution in damaged(environment):
        name, files = distribution.name, distribution.damaged
        yield Finding(
            code="damaged-install",
            severity="error",
            message=f"{name} has {len(files)} of its libraries missing or changed, such as {files[0]}",
            remedy=f"Install {name} again.",
            found=files[0],
            packages=(name,),
        )


def damaged(environment: Environment) -> list[InstalledPackage]:
    """List the packages that fail and whose libraries are missing or changed.

    A package that works is not listed, since its libraries may only have been stripped of debug symbols.
    """

    def fails(name: str) -> bool:
        if name.startswith("nvidia-"):
            return any(map(environment.failed, ("torch", GPU_KERNELS, BNB_LIBRARY)))
        return environment.failed(name) or (name == "bitsandbytes" and environment.failed(BNB_LIBRARY))

    imported = {distribution.name: distribution for distribution in reversed(environment.distributions)}
    return [
        distribution
        for name, distribution in imported.items()
        if distribution.damaged
        and fails(name)
        and not environment.conda_package(name)
        and not overlaid(environment, name)
    ]


def overlaid(environment: Environment, name: str) -> list[str]:
    """List the releases of a package that were installed over each other in one folder.

    Empty if there is only one.
    """
    imported = environment.copy(name) or environment.distribution(name)
    places: tuple[InstalledPackage | Copy, ...] = (*environment.distributions, *environment.copies)
    numbers = [
        place.version
        for place in places
        if imported and (place.name, place.folder) == (name, imported.folder)
    ]
    releases = list(dict.fromkeys(map(release_of, numbers)))
    return releases if len(releases) > 1 else []


def foreign_folder(environment: Environment) -> str | None:
    """Return the folder outside the environment whose torch hides the environment's own, if there is one."""
    folders = [copy.folder for copy in environment.copies if copy.name == "torch"]
    return folders[0] if environment.site in folders[1:] else None


def _two_torches(environment: Environment, severity: Severity) -> Iterator[Finding]:
    copies = [copy for copy in environment.copies if copy.name == "torch"]
    if releases := overlaid(environment, "torch"):
        message = f"torch {' and '.join(releases)} were installed over each other"
        remedy = "Repeat `pip uninstall torch` until none is left, then install torch once."
    elif foreign_folder(environment):
        own = next(copy for copy in copies if copy.folder == environment.site)
        message = f"torch {copies[0].version} in {copies[0].folder} hides the environment's own {own.version}"
        user = copies[0].folder == environment.user_site
        remedy = (
            "Set PYTHONNOUSERSITE=1, or uninstall the torch in that folder."
            if user
            else "Take that folder off PYTHONPATH."
        )
    elif len(copies) > 1:
        # A virtual environment with system site packages normally hides the system's torch, so this is less severe.
        message = f"torch {copies[0].version} is imported, and {copies[1].version} is in {copies[1].folder}"
        remedy = "Packages in that folder were installed for the other torch: install them again in this environment."
        severity = "warning" if severity == "error" else "note"
    else:
        return
    yield Finding(
        code="two-torches",
        severity=severity,
        message=message,
        remedy=remedy,
        source="pytorch/vision#9174",
        packages=("torch",),
    )


def _mixed(environment: Environment, severity: Severity) -> Iterator[Finding]:
    recorded = [name for name in FAMILY if environment.conda_package(name)]
    by_pip = [name for name in FAMILY if environment.has(name) and not environment.from_conda(name)]
    if recorded and by_pip:
        yield Finding(
            code="conda-pip-mix",
            severity=severity,
            message=f"conda installed {', '.join(recorded)}, and the {', '.join(by_pip)} in use came from "
            "pip: the two installers do not keep their versions matched",
            remedy="Install torch and the packages compiled against it with the same installer.",
            source="pytorch/vision#9174; oobabooga/textgen#347",
            packages=tuple(dict.fromkeys([*by_pip, *recorded])),
        )

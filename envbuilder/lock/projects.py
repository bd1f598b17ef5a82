"""Add the repository's own installable projects to a lock's packages, or remove them."""

from collections.abc import Sequence

from envbuilder.core.lock import Package
from envbuilder.core.request import Request


def with_projects(packages: Sequence[Package], stored: Request) -> tuple[Package, ...]:
    """Add the projects of a stored request. uv never sees them while locking, so their setup.py is not run."""
    own = [
        Package(name=item.name, path=item.path.removeprefix("./"), editable=True) for item in stored.projects
    ]
    others = without_projects(packages, stored)
    return tuple(sorted([*others, *own], key=lambda package: package.name)) if own else others


def without_projects(packages: Sequence[Package], request: Request) -> tuple[Package, ...]:
    names = {project.name for project in request.projects}
    return tuple(package for package in packages if package.name not in names)

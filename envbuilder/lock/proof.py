"""Build the `Question` that tells the proof what to check in a lock's packages."""

from collections.abc import Sequence

from envbuilder.core.hardware import Target
from envbuilder.core.lock import Package
from envbuilder.core.request import Request
from envbuilder.core.value import Dotted
from envbuilder.core.versions import parse_requirement
from envbuilder.matrix.store import Matrix
from envbuilder.rules.demands import name_of
from envbuilder.verify.question import Question


def asked_names(request: Request) -> list[str]:
    return list(
        dict.fromkeys(
            name for line in request.requirements if not line.constraint and (name := name_of(line))
        )
    )


def wanted_names(request: Request, matrix: Matrix) -> list[str]:
    """List the packages that the user asked for, followed by the profile's."""
    return list(dict.fromkeys([*asked_names(request), *matrix.profile(request.profile).packages]))


def question_of(
    request: Request, packages: Sequence[Package], target: Target, python: Dotted, matrix: Matrix
) -> Question:
    parsed = {name_of(line) or "": parse_requirement(line.requirement) for line in request.requirements}
    # A bare URL or path has no name until it is resolved.
    direct = [
        package.name
        for package in packages
        if not package.from_torch_index and (package.path or package.url) and None in parsed.values()
    ]
    profile = matrix.profile(request.profile)
    return Question(
        python=python,
        target=target,
        named=tuple(dict.fromkeys([*asked_names(request), *direct])),
        used=profile.packages,
        classes=profile.classes,
        extras={name: tuple(sorted(line.extras)) for name, line in parsed.items() if line and line.extras},
        code=request.code,
        origin="lock",
    )

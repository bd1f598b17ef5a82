"""Put a lock's packages to the proof."""

from collections.abc import Sequence
from pathlib import Path

from envbuilder.core.hardware import Target
from envbuilder.core.lock import Package
from envbuilder.core.request import Request
from envbuilder.core.value import Dotted
from envbuilder.core.versions import exact_version, parse_requirement
from envbuilder.matrix.store import Matrix
from envbuilder.rules.demands import name_of
from envbuilder.verify.prove import Proof, Prover, Question


def asked_names(request: Request) -> list[str]:
    return list(
        dict.fromkeys(
            name for line in request.requirements if not line.constraint and (name := name_of(line))
        )
    )


def wanted_names(request: Request, matrix: Matrix) -> list[str]:
    """Those that were asked for, and the profile's."""
    return list(dict.fromkeys([*asked_names(request), *matrix.profile(request.profile).packages]))


def prove_packages(
    prover: Prover,
    packages: Sequence[Package],
    request: Request,
    target: Target,
    python: Dotted,
    folder: Path,
) -> Proof:
    parsed = {name_of(line) or "": parse_requirement(line.requirement) for line in request.requirements}
    # A bare URL or path has no name until it is resolved.
    direct = [
        package.name for package in packages if package.path or (package.url and None in parsed.values())
    ]
    question = Question(
        python=python,
        target=target,
        asked=tuple(dict.fromkeys([*asked_names(request), *direct])),
        used=prover.matrix.profile(request.profile).packages,
        fixed=tuple(name for name, line in parsed.items() if line and exact_version(str(line.specifier))),
        extras={name: tuple(sorted(line.extras)) for name, line in parsed.items() if line and line.extras},
    )
    return prover.prove([prover.index.locked(package, folder) for package in packages], question)

"""Resolve a request as it would have resolved on its --as-of date, ignoring the GPU."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from envbuilder.core.errors import BadInput, Refused
from envbuilder.core.finding import Finding
from envbuilder.core.hardware import Target
from envbuilder.core.lock import Package
from envbuilder.core.request import Request
from envbuilder.core.stack import Stack
from envbuilder.core.value import Dotted
from envbuilder.lock.resolution import Resolution
from envbuilder.lock.resolve import Resolver
from envbuilder.lock.uv import NoSolution
from envbuilder.matrix.store import Matrix
from envbuilder.rules.dates import releases_at
from envbuilder.rules.select import OLDEST_PYTHON, Selector
from envbuilder.wheels.distribution import Unreadable
from envbuilder.wheels.index import Index


class Period(NamedTuple):
    """The Python and the packages that a request resolved to on its date.

    It is empty if the request has no date, or had no solution on that date.
    """

    python: Dotted | None = None
    packages: tuple[Package, ...] = ()
    # Versions from the repository's files, which override those of the date.
    stated: tuple[tuple[str, str], ...] = ()
    findings: tuple[Finding, ...] = ()

    @property
    def pins(self) -> dict[str, str]:
        pins = {package.name: package.version for package in self.packages if package.version}
        return pins | {name: pin for name, pin in self.stated if name in pins}


def period_of(
    request: Request,
    stack: Stack,
    target: Target,
    matrix: Matrix,
    resolver_for: Callable[[Stack, Target], Resolver],
) -> Period:
    """Resolve the request as of its date.

    Raise if the date came from the user and cannot be honoured. If it came from the code's last commit, return a
    `Period` with no packages instead.
    """
    if not request.as_of:
        return Period()
    resolver = resolver_for(stack, target)
    if not _has_upload_times(resolver.index):
        if not request.dated_by_commit:
            raise BadInput(
                "--as-of needs the time at which each file was uploaded, and this index does not give it",
                "Name another index with --index-url, or leave out --as-of and UV_EXCLUDE_NEWER.",
                code="no-upload-times",
            )
        message = "this index gives no upload times, so only the packages that the matrix tracks use the code's date"
        return Period(findings=(Finding(code="no-upload-times", severity="warning", message=message),))
    resolver.progress(f"Resolving the request as of {request.as_of}")
    dated, failures = dict(releases_at(request.as_of, matrix)), []
    stated = {name: pin for name, pin in request.preferred if request.code and pin != dated.get(name)}
    stated.pop("python", None)
    # The GPU may need a torch whose Python did not exist on that date.
    for python in dict.fromkeys(
        min(stack.python, older) for older in (stack.python, Dotted("3.10"), OLDEST_PYTHON)
    ):
        then = replace(stack, python=python)
        resolution = Resolution(then, Selector(target, request, matrix), resolver_for(then, target), stated)
        try:
            packages = tuple(resolution.of_the_period().packages)
        except NoSolution as failure:
            failures.append(failure)
        else:
            return Period(python, packages, tuple(pin for pin in stated.items() if pin[0] in matrix.tracked))
    if request.dated_by_commit or request.relax:
        return Period()  # each package then starts from its own release of that day
    raise Refused(
        f"this request had no solution on {request.as_of[:10]}: {failures[0].message}",
        "Give --as-of a later date, or remove the requirements that were released after it.",
        code=failures[0].code,
    )


def _has_upload_times(index: Index) -> bool:
    with suppress(Unreadable):  # uv reports the cause when it runs next
        links = index.releases("transformers").values()
        return not links or any(link.upload_time for link in links)
    return True

"""Complete a request from the code that --code names, and from its repository."""

from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from envbuilder.core.errors import BadInput
from envbuilder.core.finding import Finding
from envbuilder.core.lock import LOCK_NAME
from envbuilder.core.request import Request
from envbuilder.core.sources import only_binary
from envbuilder.lock.lockfile import read_lock
from envbuilder.matrix.store import Matrix
from envbuilder.repository.discover import Repository


def with_code(request: Request, matrix: Matrix, folder: Path | None, *, take: bool, dated: bool) -> Request:
    """Add to the request the requirements, settings and date that come from the code's repository.

    With `take`, the repository's own requirements files are used. With `dated`, code that has not changed for a long
    time is resolved as of the day of its last commit.
    """
    repository = Repository(request.code, matrix, take)
    files = repository.files.values()
    if dated and not request.as_of and (day := _locked_day(folder, repository)):
        note = Finding(
            code="dated",
            severity="note",
            message=f"the code last changed on {day}, so unpinned packages get the versions of that day where possible",
            remedy="Give `--as-of today` to get the newest compatible versions.",
        )
        request = replace(
            request, as_of=f"{day}T23:59:59Z", dated_by_commit=True, findings=(*request.findings, note)
        )
    # A file's default index and torch build are ignored: they suit only its authors' site and GPU.
    ranges = filter(None, (request.python_range, *(file.python for file in files)))
    warnings = (finding for file in files for finding in file.findings if finding.severity != "note")
    request = replace(
        request,
        python_range=",".join(ranges) or None,
        extra_indexes=(
            *request.extra_indexes,
            *dict.fromkeys(url for file in files for url in file.extra_indexes),
        ),
        find_links=(*request.find_links, *dict.fromkeys(url for file in files for url in file.find_links)),
        only_binary=only_binary(
            [*request.only_binary, *(name for file in files for name in file.only_binary)]
        ),
        preferred=(*request.preferred, *(pin for file in files for pin in file.preferred.items())),
        files=(*request.files, *(str(path) for file in files for path in file.files)),
        findings=(*request.findings, *warnings),
    )
    return repository.complete(request)


def _locked_day(folder: Path | None, repository: Repository) -> str | None:
    """Return the day as of which to resolve the code's packages, or None for today.

    The last lock's choice is kept, so that a new commit or the passing of time does not change every pin.
    """
    with suppress(BadInput):
        last = read_lock(folder).request if folder and (folder / LOCK_NAME).exists() else None
        if last and last.code and (last.dated_by_commit or not last.as_of):
            return last.as_of and last.as_of[:10]
    return repository.last_commit()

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
    """With `take`, the repository's own files are taken. With `dated`, code that has lain still gets a date."""
    repository = Repository(request.code, matrix, take)
    files = repository.files.values()
    if dated and not request.as_of and (day := _locked_day(folder, repository)):
        note = Finding(
            code="dated",
            severity="note",
            message=f"the code last changed on {day}, so open versions start from that day",
            remedy="`--as-of today` takes the newest that fit.",
        )
        request = replace(
            request, as_of=f"{day}T23:59:59Z", dated_by_commit=True, findings=(*request.findings, note)
        )
    # A file's main index and its build of torch suit its authors' site and GPU, and are not taken.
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
    """Return the day of the code. A lock keeps its first answer, so that neither a commit nor time moves every pin."""
    with suppress(BadInput):
        last = read_lock(folder).request if folder and (folder / LOCK_NAME).exists() else None
        if last and last.code and (last.dated_by_commit or not last.as_of):
            return last.as_of and last.as_of[:10]
    return repository.last_commit()

"""A request in the form that a lock stores."""

import os
import re
from pathlib import Path

from msgspec.structs import replace

from envbuilder.core.request import Request, UserRequirement
from envbuilder.core.urls import path_of, without_credentials


def stored_request(request: Request, folder: Path) -> Request:
    """Return the request without what varies by user or machine, such as credentials, absolute paths and line numbers."""

    def relative(path: str | Path) -> str:
        return f"./{Path(os.path.relpath(path, folder.absolute())).as_posix()}"

    def portable(text: str) -> str:
        if Path(text).is_absolute():
            return relative(text)
        return without_credentials(re.sub(r"file://[^\s#]+", lambda url: relative(path_of(url[0])), text))

    return replace(
        request,
        requirements=tuple(
            UserRequirement(
                requirement=portable(line.requirement), constraint=line.constraint, editable=line.editable
            )
            for line in request.requirements
            if not line.temporary
        ),
        extra_indexes=tuple(map(portable, request.extra_indexes)),
        find_links=tuple(map(portable, request.find_links)),
        code=tuple(map(portable, request.code)),
        projects=tuple(replace(project, path=portable(project.path)) for project in request.projects),
        import_paths=tuple(map(portable, request.import_paths)),
        model_source=None,
        index_url=None,
        torch_index_url=None,
        preferred=(),
        modules=(),
        offered=(),
        proof=True,
        findings=(),
        files=(),
    )

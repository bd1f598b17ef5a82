"""Recognise the kind of a file by its contents, and read it."""

import re
from pathlib import Path

from envbuilder.check.contents import Contents
from envbuilder.check.listings import read_json
from envbuilder.check.pasted import notebook_lines, read_pasted
from envbuilder.core.files import plain_spaces
from envbuilder.core.hardware import Target
from envbuilder.core.value import Dotted
from envbuilder.matrix.store import Matrix
from envbuilder.requirements.read import is_toml_lock, parse_requirements


def read_contents(text: str, path: Path, target: Target, python: Dotted | None, matrix: Matrix) -> Contents:
    """Read a file of any supported kind. For a lock that covers many platforms, `target` and `python` choose one."""
    file, name = str(path), path.name.lower()
    if re.search(r"(?m)^lock-version:", text) or name == "envbuilder.lock":
        from envbuilder.check.locks import read_own_lock

        return read_own_lock(text, file)
    if is_toml_lock(text, path):
        from envbuilder.requirements.locks import read_toml_lock

        kind, listed = read_toml_lock(text, file, target, python, matrix.stacks[0].python)
        return Contents(kind=kind, steps=(listed,), nature="record", python=listed.python)
    if re.match(r"(docker|container)file\b", name) or name.endswith(".dockerfile") or _starts_an_image(text):
        from envbuilder.check.dockerfile import read_dockerfile

        return read_dockerfile(text, path)
    if name.endswith(".ipynb") or (text.lstrip().startswith("{") and '"cells"' in text):
        return read_pasted(notebook_lines(text, file), path, matrix, code=True) or Contents(kind="notebook")
    if re.match(r"\s*\[\s*[{\]]", text):
        return read_json(text, file)
    structured = path.suffix.lower() in (".toml", ".yml", ".yaml") or re.search(
        r"(?m)^(dependencies:|\[(project|workspace|tool\.[\w.-]+)\])", text
    )
    if not structured and (
        pasted := read_pasted(list(enumerate(plain_spaces(text).split("\n"), 1)), path, matrix)
    ):
        return pasted
    steps = parse_requirements(text, path, lenient=True)
    kind = "pyproject.toml" if path.suffix.lower() == ".toml" else "requirements"
    return Contents(
        kind="environment.yml" if steps[0].conda else kind, steps=tuple(steps), python=steps[0].python
    )


def _starts_an_image(text: str) -> bool:
    return bool(re.search(r"(?m)^FROM +\S+( +\S+){0,3} *$", text))

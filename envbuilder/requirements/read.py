"""Recognise the format of a file of requirements, and read it."""

import re
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from envbuilder.core.errors import BadInput
from envbuilder.core.files import plain_spaces, read_text
from envbuilder.core.request import UserRequirement
from envbuilder.core.variables import expanded
from envbuilder.requirements.entry import add_entry
from envbuilder.requirements.listed import Listed, Place
from envbuilder.requirements.pip import EDITABLE, read_text_of


def read_requirements(
    path: Path, extras: Sequence[str] = (), groups: Sequence[str] = (), *, lenient: bool = False
) -> Listed:
    """Read a requirements file with its includes, a project file, an environment.yml, a pixi.toml or a lock."""
    text = read_text(path)
    if is_toml_lock(text, path):
        from envbuilder.requirements.locks import request_of_lock

        return request_of_lock(text, path)
    *before, listed = parse_requirements(text, path, lenient=lenient, optional=(*extras, *groups))
    if path.name == "pyproject.toml" and (path.parent / "uv.lock").is_file():
        from envbuilder.requirements.locks import request_of_lock

        listed.preferred = request_of_lock(
            read_text(path.parent / "uv.lock"), path.parent / "uv.lock"
        ).preferred
    for conda in before:
        listed = replace(
            listed,
            requirements=conda.requirements + listed.requirements,
            findings=listed.findings + conda.findings,
            python=conda.python or listed.python,
            variant=conda.variant or listed.variant,
            variant_optional=listed.variant_optional and not conda.variant,
        )
    return listed


def is_toml_lock(text: str, path: Path) -> bool:
    return bool(re.search(r"(?m)^\[\[packages?\]\]", text)) or path.name.lower() in ("uv.lock", "pylock.toml")


def parse_requirements(
    text: str, path: Path, *, lenient: bool = False, optional: Sequence[str] = ()
) -> list[Listed]:
    """Parse a file into one list for each installer: conda's first, if the file has a part for it, and then pip's."""
    listed, suffix, text = Listed(lenient=lenient), path.suffix.lower(), plain_spaces(text)
    if suffix == ".toml" or re.search(
        r"^\[(project|workspace|(pypi-)?dependencies|tool\.(poetry|pixi)[\w.-]*)\]", text, re.MULTILINE
    ):
        from envbuilder.requirements.pixi import pixi_table, read_pixi
        from envbuilder.requirements.pyproject import read_pyproject
        from envbuilder.requirements.toml import Toml

        toml = Toml(text, str(path))
        if pixi := pixi_table(toml):
            if "pixi" in toml.document.get("tool", {}) and "dependencies" in toml.document.get("project", {}):
                read_pyproject(
                    listed, toml, [name for name in optional if name not in pixi.get("feature", {})]
                )
            return [read_pixi(listed, pixi, toml, optional), listed]
        read_pyproject(listed, toml, optional)
    elif suffix in (".yml", ".yaml") or re.search(r"^dependencies:", text, re.MULTILINE):
        from envbuilder.requirements.conda import read_environment

        return read_environment(text, str(path), lenient=lenient)
    elif path.name in ("setup.py", "setup.cfg"):
        from envbuilder.requirements.setup_script import read_setup

        read_setup(listed, path, optional)
    elif suffix in (".py", ".cfg"):
        raise BadInput(
            f"{path} is not a list of requirements",
            "If it belongs to a project that you want installed, put `-e .` in a requirements file in the project's folder.",
        )
    else:
        read_text_of(listed, text, path)
    return [listed]


def parse_with(text: str, *, lenient: bool = False) -> UserRequirement:
    """Parse one `--with` value: a requirement, a URL or a path, perhaps after `-e`.

    With `lenient`, a path need not exist.
    """
    text = expanded(text)
    listed, editable = Listed(lenient=lenient), EDITABLE.match(text)
    add_entry(listed, editable[1] if editable else text, Place(), editable=bool(editable))
    if not listed.requirements:
        raise BadInput("--with names no package", "Example: --with einops")
    return listed.requirements[0]

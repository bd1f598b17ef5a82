"""Poetry's table in pyproject.toml: https://python-poetry.org/docs/dependency-specification/"""

import re
from typing import Any

from msgspec import Struct, field

from envbuilder.core.platforms import marker_environment, marker_holds
from envbuilder.core.value import Dotted
from envbuilder.core.versions import parse_requirement
from envbuilder.requirements.entry import add_entry
from envbuilder.requirements.listed import Listed, shown
from envbuilder.requirements.toml import Toml


class Source(Struct, frozen=True):
    """Where a package comes from. Poetry and uv share these keys."""

    git: str | None = None
    rev: str | None = None
    tag: str | None = None
    branch: str | None = None
    subdirectory: str | None = None
    url: str | None = None
    path: str | None = None
    editable: bool = False
    index: str | None = None
    workspace: bool = False
    marker: str | None = None
    extra: str | None = None

    @property
    def location(self) -> str | None:
        fragment = f"#subdirectory={self.subdirectory}" if self.subdirectory else ""
        if self.git:
            url = re.sub(r"^(git@[^:/]+):", r"ssh://\1/", self.git.removeprefix("git+"))
            revision = self.rev or self.tag or self.branch
            return f"git+{url}" + (f"@{revision}" if revision else "") + fragment
        if self.path:
            return self.path if self.path.startswith(("/", ".")) else f"./{self.path}"
        return self.url + fragment if self.url else None

    @property
    def on_linux(self) -> bool:
        return not self.extra and marker_holds(
            self.marker, marker_environment("linux", "x86_64", Dotted("3.12"))
        )


class Dependency(Source, frozen=True):
    version: str = "*"
    extras: tuple[str, ...] = ()
    python: str | None = None
    platform: str | None = None
    markers: str | None = None
    source: str | None = None
    optional: bool = False
    develop: bool = False


class _Repository(Struct, frozen=True):
    name: str
    url: str | None = None
    priority: str = "primary"
    secondary: bool = False


class Poetry(Struct, frozen=True):
    dependencies: dict[str, str | Dependency | tuple[Dependency, ...]] = field(default_factory=dict)
    source: tuple[_Repository, ...] = ()
    group: dict[str, Any] = field(default_factory=dict)


def read_poetry(listed: Listed, poetry: Poetry, toml: Toml, *, constraints: bool) -> None:
    """Read Poetry's table into `listed`. With `constraints`, its entries only limit what [project] already lists."""
    urls = {repository.name: repository.url for repository in poetry.source if repository.url}
    for name, stated in poetry.dependencies.items():
        place = toml.place(name, "tool.poetry.dependencies")
        for option in stated if isinstance(stated, tuple) else [stated]:
            entry = Dependency(version=option) if isinstance(option, str) else option
            spec = specifier(entry.version)
            if spec is None:
                listed.refuse(f"{shown(entry.version)} is not a valid version range for {name}", place)
            elif name == "python":
                listed.python = listed.python or spec or None
            elif entry.optional:
                listed.note("optional-left-out", f"left out {name}, which is optional", place)
            else:
                marker = marker_of(entry)
                if entry.source in urls and Source(marker=marker).on_linux:
                    listed.add_index(urls[entry.source], binding=True)
                    listed.routed += (name.lower(),)
                text = name + (f"[{','.join(entry.extras)}]" if entry.extras and not constraints else "")
                text += f" @ {entry.location}" if entry.location else spec
                text += f" ; {marker}" if marker else ""
                add_entry(listed, text, place, constraint=constraints, editable=entry.develop)
    for repository in poetry.source:
        if repository.url and repository.priority != "explicit":
            listed.add_index(repository.url)


def specifier(text: str) -> str | None:
    """Convert Poetry's "^1.2", "~1.2" or "1.2.*" to PEP 440. Of alternatives joined by `||`, the last is taken."""
    clauses = []
    for operator, number in re.findall(r"([\^~<>=!]*)\s*([^\s,\^~<>=]+)", text.rpartition("|")[2]):
        if number == "*":
            continue
        release = re.match(r"\d{1,9}(\.\d{1,9})*", number)
        if operator in ("^", "~") and release:
            parts = [int(part) for part in release[0].split(".")]
            first_set = next((index for index, part in enumerate(parts) if part), len(parts) - 1)
            raised = first_set if operator == "^" else min(1, len(parts) - 1)
            cap = ".".join(map(str, [*parts[:raised], parts[raised] + 1]))
            # A local version names one build, and no range can hold it.
            clauses += [f"=={number}"] if "+" in number else [f">={number}", f"<{cap}"]
        else:
            clauses.append(("==" if operator in ("", "=") else operator) + number)
    return ",".join(clauses) if parse_requirement("x" + ",".join(clauses)) else None


def marker_of(dependency: Dependency) -> str | None:
    parts = [f"({dependency.markers})"] if dependency.markers else []
    if dependency.platform:
        parts.append(f"sys_platform == '{dependency.platform}'")
    for operator, number in re.findall(r"([<>=!~]+)([^,]+)", specifier(dependency.python or "") or ""):
        variable = "python_full_version" if number.count(".") > 1 else "python_version"
        parts.append(f"{variable} {operator} '{number}'")
    return " and ".join(parts) or None

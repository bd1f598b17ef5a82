"""pixi's tables, in pixi.toml or in pyproject.toml: https://pixi.sh/latest/reference/pixi_manifest/"""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct, field

from envbuilder.core.files import from_plain
from envbuilder.requirements.conda import conda_listed, conda_spec
from envbuilder.requirements.entry import add_entry
from envbuilder.requirements.listed import Listed
from envbuilder.requirements.toml import Toml


class _Dependency(Struct, frozen=True):
    version: str = "*"
    build: str = ""
    channel: str = ""
    extras: tuple[str, ...] = ()
    index: str = ""
    git: str = ""
    rev: str = ""
    tag: str = ""
    branch: str = ""
    url: str = ""
    path: str = ""
    editable: bool = False


class _Feature(Struct, frozen=True, rename="kebab"):
    dependencies: dict[str, str | _Dependency] = field(default_factory=dict)
    pypi_dependencies: dict[str, str | _Dependency] = field(default_factory=dict)
    target: "dict[str, _Feature]" = field(default_factory=dict)
    feature: "dict[str, _Feature]" = field(default_factory=dict)
    workspace: dict[str, Any] = field(default_factory=dict)
    project: dict[str, Any] = field(default_factory=dict)


def pixi_table(toml: Toml) -> dict[str, Any] | None:
    tools = toml.document.get("tool")
    table = tools.get("pixi") if isinstance(tools, dict) else None
    table = table if isinstance(table, dict) else toml.document
    return (
        table
        if any(isinstance(table.get(key), dict) for key in ("dependencies", "pypi-dependencies", "feature"))
        else None
    )


def read_pixi(listed: Listed, table: dict[str, Any], toml: Toml, features: Sequence[str]) -> Listed:
    """Read pixi's tables. The packages for pip are added to `listed`, and those for conda are returned."""
    root = from_plain(table, _Feature, toml.file)
    chosen = [root, *(feature for name, feature in root.feature.items() if name in features)]
    chosen += [
        part
        for feature in chosen
        for name, part in feature.target.items()
        if name in ("linux", "linux-64", "unix")
    ]
    specs = []
    for feature in chosen:
        for name, stated in feature.dependencies.items():
            found = _Dependency(version=stated) if isinstance(stated, str) else stated
            channel = f"{found.channel}::" if found.channel else ""
            specs.append(
                conda_spec(
                    f"{channel}{name} {found.version.replace(' ', '')} {found.build}".strip(),
                    toml.place(name),
                )
            )
        for name, stated in feature.pypi_dependencies.items():
            found = _Dependency(version=stated) if isinstance(stated, str) else stated
            if found.index:
                listed.add_index(found.index, binding=True)
            add_entry(listed, _requirement(name, found), toml.place(name), editable=found.editable)
    if others := [name for name in root.feature if name not in features]:
        listed.note(
            "optional-left-out",
            f"left out the features: {', '.join(others)}",
            toml.place(others[0]),
            "Take one with --group.",
        )
    channels = (root.workspace or root.project).get("channels")
    return conda_listed(
        list(filter(None, specs)), [str(name) for name in channels] if isinstance(channels, list) else []
    )


def _requirement(name: str, found: _Dependency) -> str:
    name += f"[{','.join(found.extras)}]" if found.extras else ""
    if found.git:
        ref = found.rev or found.tag or found.branch
        return f"{name} @ git+{found.git.removeprefix('git+')}" + (f"@{ref}" if ref else "")
    if found.path:
        return found.path if found.path.startswith((".", "/")) else f"./{found.path}"
    return f"{name} @ {found.url}" if found.url else name + (found.version if found.version != "*" else "")

"""Write a lock's versions into a uv project. Each added line ends in a comment, so that the next export can find it."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs

import tomlkit
from packaging.utils import canonicalize_name

from envbuilder.core.errors import BadInput, Refused
from envbuilder.core.files import from_plain, parse_toml, read_bytes
from envbuilder.core.finding import Finding
from envbuilder.core.lock import Lock, Package
from envbuilder.core.pins import Pins
from envbuilder.core.platforms import marker_environment
from envbuilder.core.urls import split_git_url, without_any_login
from envbuilder.core.versions import allows, requirement_name
from envbuilder.lock.torch_index import is_torch_index
from envbuilder.matrix.store import Matrix
from envbuilder.requirements.pyproject import EXPORT_MARK, exported_entries
from envbuilder.rules.additions import additions_for
from envbuilder.smoke.payload import own_packages

GROUP, INDEX = "envbuilder", "envbuilder-torch"


def exported(path: Path, lock: Lock, folder: Path, matrix: Matrix) -> tuple[bytes, list[Finding]]:
    """Return the contents of the pyproject.toml at `path` with the lock exported into it. `folder` holds the lock."""
    data = read_bytes(path)
    try:
        text = data.decode()
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not UTF-8, so uv cannot read it either", "Save it as UTF-8.") from None
    mark, crlf = "\ufeff" if text.startswith("\ufeff") else "", text.count("\r\n") == text.count("\n") > 0
    text = text.removeprefix(mark).replace("\r\n", "\n") if crlf else text.removeprefix(mark)
    project = from_plain(parse_toml(text, path).get("project"), dict[str, Any] | None, path)  # type: ignore[arg-type]
    if not project:
        raise BadInput(f"{path} has no [project] table", "Start one with `uv init`.")
    export = _Export(text, lock, Path(os.path.relpath(folder, path.parent)), path)
    try:
        findings = [*export.write(project, matrix), *_left_out(lock)]
    except (TypeError, AttributeError, ValueError) as error:
        raise BadInput(
            f"{path} is not laid out as uv expects: {error}", "Run `uv lock` to see which key is wrong."
        ) from None
    text = tomlkit.dumps(export.document)
    parse_toml(text, f"what the export makes of {path}")
    return (mark + (text.replace("\n", "\r\n") if crlf else text)).encode(), findings


class _Export:
    def __init__(self, text: str, lock: Lock, folder: Path, path: Path) -> None:
        if not lock.stack.torch_index:  # tomlkit would remove the comments after that table with it
            text = re.sub(
                rf'\[\[tool\.uv\.index\]\]\nname = "{INDEX}"\nurl = ".*"\nexplicit = true\n', "", text
            )
        self.document: Any = tomlkit.parse(text)
        self.ours = exported_entries(text)
        self.lock, self.folder, self.path = lock, folder, path

    def write(self, project: Mapping[str, Any], matrix: Matrix) -> Iterator[Finding]:
        lock, python = self.lock, self.lock.stack.python
        if not any(allows(project.get("requires-python", ""), f"{python}.{patch}") for patch in (0, 99)):
            raise Refused(
                f"the lock is for Python {python}, and {self.path} requires {project['requires-python']}",
                f"Lock for the project: `envbuilder lock -r {self.path}`.",
                code="no-python",
            )
        uv = self._table("tool", "uv")
        markers = marker_environment(lock.target.os, lock.target.machine, python)
        keys = ("sys_platform", "platform_machine", "python_version")
        here = " and ".join(f"{key} == '{markers[key]}'" for key in keys)
        # Pins for one platform have no solution on others, so limit uv to this platform, unless the user set
        # `environments`.
        theirs = [text for text in uv.get("environments", ()) if text not in self.ours]
        self._set(uv, "environments", [] if theirs else [here])
        pins = [f"{package.name}=={package.version}" for package in lock.packages if package.version]
        self._set(uv, "constraint-dependencies", [f"{pin}; {here}" for pin in pins] if theirs else pins)
        self._set(uv, "no-build-isolation-package", lock.compiled)
        declared = {requirement_name(text) for text in project.get("dependencies", ())}
        lacking = [
            name
            for name in _roots(lock, matrix)
            if name not in {*declared, canonicalize_name(project.get("name", ""))}
        ]
        groups = self.document.get("dependency-groups", {})
        if lacking or GROUP in groups:
            # Setting `default-groups` replaces uv's default, which is "dev", so that group must be listed too.
            listed = [text for text in uv.get("default-groups", ()) if text not in self.ours]
            if uv.get("default-groups") != "all":
                self._set(uv, "default-groups", [GROUP, *(["dev"] if "dev" in groups and not listed else [])])
            self._set(self._table("dependency-groups"), GROUP, lacking, keep=True)
        yield from self._sources(canonicalize_name(project.get("name", "")))
        yield from self._indexes()

    def _table(self, *names: str) -> Any:
        table = self.document
        for name in names:
            if name not in table:
                table[name] = tomlkit.table(is_super_table=name == "tool")
            table = table[name]
        return table

    def _set(self, table: Any, key: str, values: Sequence[str], *, keep: bool = False) -> None:
        """Replace the exported entries of a TOML list with `values`, and keep the user's own entries."""
        present = list(table.get(key, ()))
        theirs = [text for text in present if not isinstance(text, str) or text not in self.ours]
        values = [text for text in values if text not in theirs]
        if [text for text in present if text not in theirs] == values:
            return
        lines = "".join(f"    {tomlkit.string(text).as_string()}, # {EXPORT_MARK}\n" for text in values)
        old = table[key].as_string().strip() if key in table else "[\n]"
        # Only our own lines are cut, so the user's comments stay wherever they are.
        body = re.sub(rf'(?m)^[ \t]*".*",? *# {EXPORT_MARK}[ \t\r]*\n', "", old[1:-1])
        if not (values or keep or body.strip()):
            del table[key]
            return
        if lines:
            body = _with_last_comma(body).rstrip(" \t")
            body += lines if body.endswith("\n") else f"\n{lines}"
        table[key] = tomlkit.array(f"[{body}]")

    def _sources(self, project: str) -> Iterator[Finding]:
        wanted = {
            package.name: source
            for package in self.lock.packages
            if package.name != project and (source := self._source(package))
        }
        if not wanted and "sources" not in self._table("tool", "uv"):
            return
        sources = self._table("tool", "uv", "sources")
        remarks = []
        for key in list(sources):
            name, ours = str(canonicalize_name(key)), key in self.ours
            if sources[key] == wanted.get(name) or not (
                ours or name in ("torch", "torchvision", "torchaudio")
            ):
                wanted.pop(name, None)
                continue
            if not ours:
                message = f"replaced your source of {key}, which was {sources[key].as_string().strip()}"
                yield Finding(
                    code="source-replaced", severity="warning", message=message, file=str(self.path)
                )
                if remark := sources.item(key).trivia.comment:
                    remarks.append(remark.lstrip("# "))
            del sources[key]
        for remark in remarks:
            sources.add(tomlkit.comment(remark))
        for name, source in wanted.items():
            entry = tomlkit.inline_table()
            entry.update(source)
            sources[name] = entry.comment(EXPORT_MARK)

    def _source(self, package: Package) -> dict[str, object] | None:
        place, _, fragment = (package.path or without_any_login(package.url or "")).partition("#")
        inner = {key: values[0] for key, values in parse_qs(fragment).items() if key == "subdirectory"}
        if package.from_torch_index:
            return {"index": INDEX}
        if package.path:
            path = Path(os.path.normpath(self.folder / place)).as_posix()
            return {"path": path, **({"editable": True} if package.editable else {})}
        if place.startswith("git+"):
            repository, commit, _ = split_git_url(place.removeprefix("git+"))
            return {"git": repository, "rev": commit, **inner}
        return {"url": place, **inner} if place else None

    def _indexes(self) -> Iterator[Finding]:
        uv, stack = self._table("tool", "uv"), self.lock.stack
        url = stack.torch_index and without_any_login(f"{stack.torch_index}/{stack.variant}")
        indexes = uv.get("index", ())
        ours = next((index for index in indexes if index.get("name") == INDEX), None)
        if ours is not None and not url:
            indexes.remove(ours)
        elif ours is not None:
            ours["url"] = url
        elif url:
            if "index" not in uv:
                uv["index"] = tomlkit.aot()
            uv["index"].append({"name": INDEX, "url": url, "explicit": True})
        for index in indexes:
            if is_torch_index(index.get("url", "")) and not index.get("explicit"):
                yield Finding(
                    code="index-shadows",
                    severity="warning",
                    message=f"uv takes every package that it can from {index['url']}, even if the lock chose another index",
                    remedy="Give that index `explicit = true`.",
                    file=str(self.path),
                )


def _with_last_comma(items: str) -> str:
    """Add a comma after the last item in the body of a TOML array, so that more items can follow."""
    tokens = re.finditer(r"""#.*|"(?:[^"\\]|\\.)*"|'[^']*'|\S""", items)
    last = next((token for token in reversed(list(tokens)) if not token[0].startswith("#")), None)
    return items if last is None or last[0] == "," else f"{items[: last.end()]},{items[last.end() :]}"


def _roots(lock: Lock, matrix: Matrix) -> list[str]:
    """List the packages that the project must name as dependencies.

    A constraint alone installs nothing, and uv applies a source only to a package that the project names.
    """
    stack = lock.stack
    build = matrix.find_build(stack.torch, lock.target.os, lock.target.machine, stack.variant)
    pins = Pins(versions={name: pin for name, pin in lock.pins.items() if pin}, build=build)
    added = [
        requirement_name(line) for row in additions_for(pins, lock.target.os, matrix) for line in row.add
    ]
    names = {"torch", *matrix.profile(lock.request.profile).packages, *own_packages(lock), *added}
    return [package.name for package in lock.packages if package.name in names or package.url]


def _left_out(lock: Lock) -> Iterator[Finding]:
    if lock.preload:
        folders = dict.fromkeys(path.rpartition("/")[0] for path in lock.preload)
        yield Finding(
            code="preload-left-out",
            severity="warning",
            message="on this stack bitsandbytes finds CUDA through a start-up hook, which a uv project does not install",
            remedy=f"With uv, put these folders of site-packages on LD_LIBRARY_PATH: {', '.join(folders)}.",
        )

"""Read a project's requirements from setup.py or setup.cfg. setup.py is parsed, and never run."""

import ast
import configparser
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_name

from envbuilder.core.errors import BadInput
from envbuilder.core.files import read_text
from envbuilder.core.versions import parse_requirement
from envbuilder.requirements.listed import Listed, Place, shown
from envbuilder.requirements.pip import include, read_lines

_REQUIREMENTS_FILE = re.compile(r"[\w./-]*(require|dependenc)[\w./-]*\.(txt|in)", re.IGNORECASE)

Line = tuple[int, str]  # a line's number, and a requirement or "-r FILE"


class Setup(NamedTuple):
    """The arguments that a project gives to setuptools, as far as they can be read."""

    name: str | None
    python: str | None
    requirements: list[Line]
    extras: dict[str, list[Line]]
    has_extensions: bool = False


def parse_setup(path: Path) -> Setup:
    """Read the arguments of setuptools from a setup.py or setup.cfg. Raises `BadInput` if the file is not valid."""
    text = read_text(path)
    try:
        return _SetupScript(text).setup() if path.suffix == ".py" else _from_config(text)
    except (SyntaxError, ValueError, RecursionError, configparser.Error) as error:
        raise BadInput(f"{path} cannot be read: {shown(str(error))}", "Fix that file.") from None


def read_setup(listed: Listed, path: Path, extras: Sequence[str] = ()) -> None:
    setup = parse_setup(path)
    if unknown := [name for name in extras if name not in setup.extras]:
        known = ", ".join(setup.extras) or "none"
        raise BadInput(f"{path} has no extra {shown(unknown[0])}", f"It has: {known}.")
    if setup.python and parse_requirement(f"python{setup.python}"):
        listed.python = setup.python
    for number, text in dict.fromkeys(
        [*setup.requirements, *(line for name in extras for line in setup.extras[name])]
    ):
        if text.startswith("-r "):
            include(listed, path.parent / text[3:], Place(file=str(path), line=number))
        else:
            read_lines(listed, [(number, line) for line in text.splitlines()], str(path))


def _from_config(text: str) -> Setup:
    config = configparser.RawConfigParser(strict=False)
    config.read_string(text)

    def lines(value: str) -> list[Line]:
        entries = filter(None, map(str.strip, value.splitlines()))
        return [
            (text.count("\n", 0, text.find(entry)) + 1, re.sub(r"\Afile:\s*", "-r ", entry))
            for entry in entries
        ]

    section = "options.extras_require"
    return Setup(
        name=config.get("metadata", "name", fallback=None),
        python=config.get("options", "python_requires", fallback=None),
        requirements=lines(config.get("options", "install_requires", fallback="")),
        extras={name: lines(value) for name, value in config.items(section)} if section in config else {},
    )


class _SetupScript:
    """Follows each argument of `setup()` back through the script's assignments to the strings that it is made of."""

    def __init__(self, text: str) -> None:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # old scripts have escapes that Python now warns of
            self.nodes = list(ast.walk(ast.parse(text)))
        # The assigned values, keyed by the source text of the assignment's target: "deps", or "extras['train']".
        self.values: dict[str, list[ast.AST]] = defaultdict(list)
        for node in self.nodes:
            if isinstance(node, ast.Assign):
                for target in node.targets:
                    self.values[ast.unparse(target)].append(node.value)
            elif isinstance(node, ast.AugAssign | ast.AnnAssign) and node.value:
                self.values[ast.unparse(node.target)].append(node.value)
            elif isinstance(node, ast.withitem) and node.optional_vars:
                self.values[ast.unparse(node.optional_vars)].append(node.context_expr)
            elif isinstance(node, ast.For):
                self.values[ast.unparse(node.target)].append(node.iter)
            elif isinstance(node, ast.FunctionDef):
                self.values[node.name].append(node)
            elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
                if node.func.attr in ("append", "extend"):
                    self.values[ast.unparse(node.func.value)] += node.args

    def setup(self) -> Setup:
        calls = (node for node in self.nodes if isinstance(node, ast.Call))
        given = {
            keyword.arg: keyword.value
            for call in calls
            if ast.unparse(call.func).rpartition(".")[2] == "setup"
            for keyword in call.keywords
        }

        def lines(key: str) -> list[Line]:
            return list(self._lines(given[key], set())) if key in given else []

        extras = self._entries(given["extras_require"]) if "extras_require" in given else ()
        return Setup(
            name=next((text for _, text in lines("name") if parse_requirement(text)), None),
            python=next((text for _, text in lines("python_requires")), None),
            requirements=lines("install_requires"),
            extras={name: list(self._lines(value, set())) for name, value in extras},
            has_extensions="ext_modules" in given,
        )

    def _entries(self, table: ast.AST) -> Iterator[tuple[str, ast.AST]]:
        """Yield the keys and values of a dict, whether it is written out or filled in key by key."""
        name = ast.unparse(table)
        for node in self.values.get(name, [table]):
            if isinstance(node, ast.Dict):
                pairs = zip(map(_string, node.keys), node.values, strict=True)
                yield from ((key, value) for key, value in pairs if key)
        for target, values in self.values.items():
            if found := re.fullmatch(rf"{re.escape(name)}\['(.+)'\]", target):
                yield from ((found[1], value) for value in values)

    def _lines(self, node: ast.AST, seen: set[ast.AST]) -> Iterator[Line]:
        if node in seen:
            return
        seen.add(node)
        parts: Sequence[ast.AST] = ()
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.lineno, node.value
        elif isinstance(node, ast.List | ast.Tuple | ast.Set | ast.BinOp | ast.Starred):
            parts = [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]
        elif isinstance(node, ast.Name):
            parts = self.values.get(node.id, ())
        elif isinstance(node, ast.Subscript) and (key := _string(node.slice)):
            parts = [value for name, value in self._entries(node.value) if name == key]
            yield from () if parts else self._named([key])
        elif files := list(self._files(node, set())):
            yield files[0]
        elif isinstance(node, ast.Call) and ast.unparse(node.func) in self.values:
            yield from self._named(list(filter(None, map(_string, node.args))))
        for part in parts:
            yield from self._lines(part, seen)

    def _files(self, node: ast.AST, seen: set[str]) -> Iterator[Line]:
        """Yield the requirements files that an expression may read, as in `open("requirements.txt").readlines()`."""
        inner = list(ast.walk(node))
        for part in inner:
            if isinstance(part, ast.Constant) and _REQUIREMENTS_FILE.fullmatch(str(part.value)):
                yield part.lineno, f"-r {part.value!s}"
        for part in inner:
            if isinstance(part, ast.Name) and part.id not in seen:
                seen.add(part.id)
                for value in self.values.get(part.id, ()):
                    yield from self._files(value, seen)

    def _named(self, names: Sequence[str]) -> Iterator[Line]:
        """Yield the script's requirement for each name. Many scripts look these up in a table, as in `deps["trl"]`."""
        stated = [
            (canonicalize_name(requirement.name), item.lineno, text)
            for node in self.nodes
            if isinstance(node, ast.List)
            for item in node.elts
            if (text := _string(item)) and len(text) < 1000 and (requirement := parse_requirement(text))
        ]
        for name in map(canonicalize_name, names):
            yield from [(number, text) for other, number, text in stated if other == name][:1]


def _string(node: ast.AST | None) -> str | None:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None

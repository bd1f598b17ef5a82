"""Read single source files of a wheel, such as transformers, to check whether that release supports a model."""

import ast
import re
import warnings
from collections.abc import Iterator
from importlib.util import decode_source
from typing import Literal, NamedTuple

from envbuilder.wheels.distribution import Distribution, Unreadable


class Mismatch(NamedTuple):
    """One thing in a model's files that a release does not understand."""

    code: Literal[
        "model-type", "model-config", "model-setting", "tokenizer-format", "model-code", "model-too-new"
    ]
    key: str  # the JSON key at fault
    detail: str  # the part of the message after the release's name: "does not know its model_type 'x'"
    needed: str  # what the release lacks
    certain: bool = True  # True if loading the model is sure to fail, False if it may only misbehave


class WheelSources:
    """The Python files of one wheel, each fetched and parsed on first use. Every method may raise `Unreadable`."""

    def __init__(self, distribution: Distribution) -> None:
        self.distribution, self.paths = distribution, distribution.files()
        self._trees: dict[str, ast.Module] = {}

    def text(self, path: str) -> str:
        """Return a Python file's text, or "" if this release has no such file."""
        try:
            return decode_source(self.distribution.read(path)) if path in self.paths else ""
        except (SyntaxError, ValueError):
            raise Unreadable(f"{path} is not Python source") from None

    def tree(self, path: str) -> ast.Module:
        if path not in self._trees:
            try:
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")  # about escapes in strings
                    self._trees[path] = ast.parse(self.text(path))
            except (SyntaxError, ValueError, RecursionError):
                raise Unreadable(f"{path} cannot be parsed") from None
        return self._trees[path]

    def file_of_class(self, name: str, prefix: str) -> str | None:
        """Return the file that defines a class, among those whose names start with `prefix`."""
        paths = [path for path in self.paths if re.search(rf"/{prefix}\w+\.py$", path)]
        # Qwen2MoeConfig is in the folder qwen2_moe, so search first in folders that are named like the class.
        namesakes = [path for path in paths if name.lower().startswith(path.split("/")[-2].replace("_", ""))]
        definition = re.compile(rf"(?m)^class {re.escape(name)}\b")
        for group in (sorted(namesakes, key=len, reverse=True), paths):
            self.distribution.prefetch(group)
            if found := next((path for path in group if definition.search(self.text(path))), None):
                return found
        return None


def strings_in(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.value

"""List the imports in one of the user's Python files, including those inside functions and branches."""

import ast
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import resolve_name
from typing import NamedTuple

_CATCHES_IMPORTS = {"ImportError", "ModuleNotFoundError", "Exception", "BaseException"}


class Import(NamedTuple):
    module: str  # dotted, with a leading dot for each level of a relative import
    names: tuple[str, ...]  # what `from module import` lists
    file: str
    line: int
    optional: bool  # under an `if`, or in a `try` that handles an ImportError
    in_function: bool

    @property
    def top(self) -> str:
        return self.module.partition(".")[0]

    def reached(self, package: str, optional: bool, in_function: bool) -> "Import":
        """Return this import with its relative name resolved against `package`.

        `optional` and `in_function` describe the import that loads this import's file, and are inherited: if a file is
        imported only optionally, so is everything that the file imports.
        """
        module = self.module
        with suppress(ImportError):  # a relative import that leaves its package
            module = resolve_name(module, package)
        optional, in_function = optional or self.optional, in_function or self.in_function
        return Import(module, self.names, self.file, self.line, optional, in_function)


def imports_in(
    node: ast.AST, file: str, optional: bool = False, in_function: bool = False
) -> Iterator[Import]:
    if isinstance(node, ast.Import):
        yield from (Import(alias.name, (), file, node.lineno, optional, in_function) for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        names = tuple(alias.name for alias in node.names)
        yield Import("." * node.level + (node.module or ""), names, file, node.lineno, optional, in_function)
    elif isinstance(node, ast.Call) and _last_name(node.func) in ("import_module", "__import__"):
        if node.args and isinstance(name := getattr(node.args[0], "value", None), str) and name:
            yield Import(name, (), file, node.lineno, True, in_function)
    in_function = in_function or isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
    never = node.body if isinstance(node, ast.If) and _last_name(node.test) == "TYPE_CHECKING" else []
    guarded = _is_guard(node)
    for child in ast.iter_child_nodes(node):
        if child not in never:
            yield from imports_in(child, file, optional or guarded, in_function)


def is_main_test(node: ast.AST) -> bool:
    """Return whether a statement is `if __name__ == "__main__":`."""
    return isinstance(node, ast.If) and any(_last_name(part) == "__name__" for part in ast.walk(node.test))


def path_words(tree: ast.Module) -> frozenset[str]:
    """Return the folder names that a file may add to sys.path: all path parts in its strings, if it uses sys.path."""
    nodes = list(ast.walk(tree))
    if not any(
        _last_name(node) == "path" and _last_name(getattr(node, "value", node)) == "sys" for node in nodes
    ):
        return frozenset()
    texts = (node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str))
    return frozenset({".", *(part for text in texts for part in text.split("/") if part)})


def _is_guard(node: ast.AST) -> bool:
    if isinstance(node, ast.Try):
        return any(
            (not handler.type or _CATCHES_IMPORTS & set(map(_last_name, ast.walk(handler.type))))
            and not isinstance(handler.body[-1], ast.Raise)
            for handler in node.handlers
        )
    if isinstance(node, ast.With):
        return any(_last_name(getattr(item.context_expr, "func", node)) == "suppress" for item in node.items)
    return isinstance(node, ast.If | ast.Match | ast.ExceptHandler) and not is_main_test(node)


def _last_name(node: ast.AST) -> str:
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""

"""Find the variables and attributes that the functions of a file may change when they run.

The proof does not interpret every call, so it treats as unknown whatever such a function could write to.
"""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef

MUTATING_METHODS = frozenset({
    "append", "extend", "add", "update", "insert", "remove", "pop", "popitem", "clear", "setdefault", "discard",
    "sort", "reverse", "__setitem__",
})  # fmt: skip
_IMPORT_STATE = ("sys.modules", "sys.meta_path", "sys.path")
_BLOCKS = ("body", "orelse", "finalbody", "handlers", "cases")


@dataclass
class Effects:
    rebound: set[str] = field(default_factory=set)  # names that a function declares global or nonlocal
    mutated: set[str] = field(default_factory=set)  # names and attributes whose contents a function changes
    stored: set[str] = field(default_factory=set)  # attributes that are set outside an __init__
    # Names that a function sets on an imported object: "numpy.float", "numpy.*".
    patched: set[str] = field(default_factory=set)
    # The lines that change sys.path, sys.modules or sys.meta_path, each with the name of what it changes.
    import_state: list[tuple[int, str]] = field(default_factory=list)
    adds_globals: bool = False  # a function may add global names dynamically, as through globals()
    aliases: dict[str, str] = field(default_factory=dict)  # the dotted name behind each imported name

    def note_import(self, node: ast.Import | ast.ImportFrom) -> None:
        for alias in node.names:
            if isinstance(node, ast.ImportFrom):
                self.aliases[alias.asname or alias.name] = (
                    f"{'.' * node.level}{node.module or ''}.{alias.name}"
                )
            else:
                top = alias.name.partition(".")[0]
                self.aliases[alias.asname or top] = alias.name if alias.asname else top

    def note_function(self, function: FunctionNode) -> None:
        for node in statements_in(function.body):
            if isinstance(node, ast.Global | ast.Nonlocal):
                self.rebound.update(node.names)
            elif isinstance(node, ast.Import | ast.ImportFrom):
                self.note_import(node)
            elif isinstance(node, ast.Assign | ast.Delete):
                for target in node.targets:
                    self._note_store(target, function)
            elif isinstance(node, ast.AugAssign | ast.AnnAssign):
                self._note_store(node.target, function)
            if isinstance(call := getattr(node, "value", None), ast.Call):
                self._note_call(call)

    def _note_store(self, target: ast.expr, function: FunctionNode) -> None:
        if isinstance(target, ast.Tuple | ast.List):
            for part in target.elts:
                self._note_store(part, function)
        elif isinstance(target, ast.Subscript):
            self._note_mutation(target.value)
            if isinstance(target.slice, ast.Constant) and self._resolved(target.value) == "sys.modules":
                self.patched.add(str(target.slice.value))
        elif isinstance(target, ast.Attribute):
            if function.name != "__init__" or dotted_name(target.value) != "self":
                self.stored.add(target.attr)
            if patched := self._resolved(target):
                self.patched.add(patched)

    def _note_call(self, call: ast.Call) -> None:
        if isinstance(call.func, ast.Attribute) and call.func.attr in MUTATING_METHODS:
            self._note_mutation(call.func.value)
        elif isinstance(call.func, ast.Name) and call.func.id == "setattr" and len(call.args) == 3:
            name = str(call.args[1].value) if isinstance(call.args[1], ast.Constant) else "*"
            self.stored.add(name)
            if owner := self._resolved(call.args[0]):
                self.patched.add(f"{owner}.{name}")

    def _note_mutation(self, node: ast.expr) -> None:
        if (owner := self._resolved(node)) in _IMPORT_STATE:
            self.import_state.append((node.lineno, owner))
        while isinstance(node, ast.Attribute | ast.Subscript):
            if isinstance(node, ast.Attribute):
                self.mutated.add(node.attr)
            node = node.value
        if isinstance(node, ast.Name):
            self.mutated.add(node.id)

    def _resolved(self, node: ast.expr) -> str:
        """Expand an import alias: return "numpy.float" for `np.float`, or "" if the first name was not imported."""
        first, dot, rest = dotted_name(node).partition(".")
        return self.aliases[first] + dot + rest if first in self.aliases else ""


def dotted_name(node: ast.AST) -> str:
    """Return "a.b.c" for the expression `a.b.c`, and "" for any other kind of expression."""
    if isinstance(node, ast.Attribute):
        owner = dotted_name(node.value)
        return owner and f"{owner}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def statements_in(block: Sequence[ast.AST], *, nested: bool = True) -> Iterator[ast.AST]:
    """Yield a block's statements at every depth. Without `nested`, the bodies of functions and classes are left out."""
    for node in block:
        yield node
        if hasattr(node, "body") or hasattr(node, "cases"):
            if nested or not isinstance(node, FunctionNode | ast.ClassDef):
                for name in _BLOCKS:
                    yield from statements_in(getattr(node, name, ()), nested=nested)


def assigned_names(block: Sequence[ast.AST]) -> set[str]:
    """Return the variables that a block may bind."""
    nodes = (node for statement in block for node in ast.walk(statement))
    names = {node.id for node in nodes if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load)}
    for node in statements_in(block, nested=False):
        if isinstance(node, ast.Import | ast.ImportFrom):
            names |= {alias.asname or alias.name.partition(".")[0] for alias in node.names}
        elif isinstance(node, FunctionNode | ast.ClassDef):
            names.add(node.name)
    return names


def writes_own_globals(function: FunctionNode) -> bool:
    """Return whether a function may add global names to its own module, as with `globals()[name] = …`."""
    reads: set[ast.AST] = set()
    for node in ast.walk(function):  # parents come before their children
        if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Load):
            reads.add(node.value)
        if isinstance(node, ast.Attribute) and node.attr in ("get", "items", "keys", "values", "copy"):
            reads.add(node.value)
        elif isinstance(node, ast.Compare):
            reads.update(node.comparators)
        elif isinstance(node, ast.Call) and dotted_name(node.func) in ("getattr", "hasattr", "dir", "eval"):
            reads.update(node.args)
        elif node not in reads and _is_own_namespace(node):
            return True
    return False


def _is_own_namespace(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return dotted_name(node.func) == "globals"
    if isinstance(node, ast.Subscript):
        return dotted_name(node.value).endswith("sys.modules") and dotted_name(node.slice) == "__name__"
    return False

"""Do a call's arguments fit a function, and does an override fit its base's calls?"""

import ast
from collections.abc import Iterator, Sequence

from envbuilder.verify.values import MISSING, Class, Fault, Function, Unit, force

_TRANSPARENT = {
    "staticmethod", "classmethod", "lru_cache", "cache", "no_grad", "inference_mode", "abstractmethod", "override",
    "contextmanager", "final", "property", "cached_property", "torch_compiler_disable",
}  # fmt: skip


MAIN_METHODS = ("__init__", "__post_init__", "train", "fit", "forward", "__call__")


def is_wrapped(function: Function) -> bool:
    """A decorator may change what a function takes and does."""
    scope = function.module.scope
    return not all(
        name in _TRANSPARENT or (type(node) is ast.Name and _only_marks(force(scope.get(name))))
        for name, node in zip(function.decorators, function.node.decorator_list, strict=True)
    )


def _only_marks(decorator: object) -> bool:
    """Whether it hands back the very function that it is given."""
    return isinstance(decorator, Function) and decorator.returns_its_argument


def misfit(
    function: Function, positional: int, keywords: Sequence[str], *, whole: bool
) -> tuple[str, str] | None:
    """The name at fault, and what the call does wrong. `whole` says that no * or ** adds to its arguments."""
    spec = function.signature
    names = [argument.arg for argument in (*spec.posonlyargs, *spec.args)]
    accepted = {*names, *(argument.arg for argument in spec.kwonlyargs)}
    renamed = " ".join(map(ast.unparse, function.node.decorator_list))
    for keyword in () if spec.kwarg else keywords:
        if keyword not in accepted and repr(keyword) not in renamed:
            return keyword, f"with the keyword {keyword}"
    if positional > len(names) and not spec.vararg:
        return function.node.name, f"with {positional} positional arguments"
    required = names[positional : len(names) - len(spec.defaults)]
    required += [
        argument.arg
        for argument, default in zip(spec.kwonlyargs, spec.kw_defaults, strict=True)
        if not default
    ]
    lacking = (
        [name for name in required if name not in keywords] if whole and not is_wrapped(function) else []
    )
    return (lacking[0], f"without the argument {lacking[0]}") if lacking else None


def unknown_field(kind: Class, keywords: Sequence[str]) -> str | None:
    """Of a dataclass, whose __init__ is made from its own and its bases' annotations."""
    lineage = kind.lineage()
    if not all(isinstance(base, Class) and not base.node.keywords for base in lineage):
        return None
    if [ast.unparse(node).partition("(")[0].rpartition(".")[2] for node in kind.node.decorator_list] != [
        "dataclass"
    ]:
        return None
    fields = {
        getattr(node.target, "id", "")
        for base in lineage
        for node in ast.walk(base.node)
        if isinstance(node, ast.AnnAssign)
    }
    return next((keyword for keyword in keywords if keyword not in fields), None)


def override_faults(kind: Class) -> Iterator[Fault]:
    """Where a base from another package calls a method in a way that its own takes and the override does not."""
    package = kind.module.package
    bases = [
        base for base in kind.lineage() if isinstance(base, Class) and base.module.package is not package
    ]
    for name, method in kind.scope.items() if bases else ():
        if not isinstance(method, Function) or name.startswith("__") or method.node.decorator_list:
            continue
        inherited = kind.member(name, after=kind)
        if inherited is MISSING or not isinstance(inherited, Function) or inherited.owner not in bases:
            continue
        for call in _calls_on_self(inherited.owner, name) if not inherited.node.decorator_list else ():
            keywords = [keyword.arg for keyword in call.keywords if keyword.arg]
            count = sum(not isinstance(argument, ast.Starred) for argument in call.args) + 1
            whole = len(keywords) == len(call.keywords) and count == len(call.args) + 1
            wrong = (
                None
                if misfit(inherited, count, keywords, whole=whole)
                else misfit(method, count, keywords, whole=whole)
            )
            ours, theirs = (
                {argument.arg for argument in side.signature.args[1:count]} for side in (method, inherited)
            )
            if wrong or (len(ours) > 1 and ours.isdisjoint(theirs)):
                how = (
                    wrong[1]
                    if wrong
                    else f"with {', '.join(sorted(theirs))} in place of {', '.join(sorted(ours))}"
                )
                yield Fault(
                    code="bad-override",
                    user=package.name,
                    provider=inherited.module.package.name,
                    name=name,
                    detail=f"overrides {inherited.label}() in {kind.node.name}, and {{provider}} calls it {how}",
                    file=kind.module.path,
                    line=method.node.lineno,
                    unit=Unit(kind.module.name, kind.node.name, name),
                    sure=bool(wrong),
                )
                break


def _calls_on_self(kind: Class | None, name: str) -> Iterator[ast.Call]:
    """In the methods that the class itself goes through. One such as `to_empty` runs only for who asks for it."""
    methods = {
        key: method for key, method in (kind.scope if kind else {}).items() if isinstance(method, Function)
    }
    for key, method in methods.items():
        # One that inspects a signature chooses its call by what it finds.
        if (
            f"self.{name}(" in method.text
            and f"(self.{name})" not in method.text
            and (key in MAIN_METHODS or any(f"self.{key}" in other.text for other in methods.values()))
        ):
            yield from method.calls_on_self.get(name, ())


def parameters(function: Function) -> list[str]:
    spec = function.signature
    return [
        item.arg
        for item in (*spec.posonlyargs, *spec.args, spec.vararg, *spec.kwonlyargs, spec.kwarg)
        if item
    ]

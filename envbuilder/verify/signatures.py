"""Check that a call's arguments fit a function's parameters."""

import ast
from collections.abc import Collection, Mapping
from typing import NamedTuple

from envbuilder.verify.effects import dotted_name
from envbuilder.verify.values import Class, Standard

# These bases add no attribute or parameter that matters.
PLAIN_BASES = frozenset(map(Standard, ("object", "abc.ABC", "typing.Generic")))


class Misfit(NamedTuple):
    name: str  # the keyword or the parameter at fault, or "" for too many positional arguments
    how: str  # the words that follow "calls f()"
    verb: str  # the words that follow "which lib 2.0"


def misfit(spec: ast.arguments, positional: int, keywords: Collection[str], *, whole: bool) -> Misfit | None:
    """Return why a call would raise TypeError, or None. `whole` is false if the call has further, unknown arguments."""
    names = [argument.arg for argument in (*spec.posonlyargs, *spec.args)]
    accepted = {argument.arg for argument in (*spec.args, *spec.kwonlyargs)}
    for keyword in keywords:
        if keyword not in accepted and not spec.kwarg:
            return Misfit(keyword, f"with the keyword {keyword}", "does not accept")
        if keyword in accepted and keyword in names[:positional]:
            return Misfit(keyword, f"with two values for {keyword}", "does not accept")
    if positional > len(names) and not spec.vararg:
        return Misfit("", f"with {positional} positional arguments", "does not accept")
    required = names[positional : len(names) - len(spec.defaults)]
    required += [
        item.arg for item, default in zip(spec.kwonlyargs, spec.kw_defaults, strict=True) if not default
    ]
    lacking = next((name for name in required if whole and name not in keywords), None)
    return Misfit(lacking, f"without the argument {lacking}", "requires") if lacking else None


def field_misfit(fields: Mapping[str, bool], keywords: Collection[str]) -> Misfit | None:
    """Return the first keyword that is no field of a dataclass."""
    unknown = next((keyword for keyword in keywords if keyword not in fields), None)
    return Misfit(unknown, f"with the keyword {unknown}", "does not accept") if unknown else None


def dataclass_fields(kind: Class) -> dict[str, bool] | None:
    """Return each field and whether it has a default, or None if a base's fields are not known."""
    fields: dict[str, bool] = {}
    for base in reversed(kind.lineage):
        if type(base) is not Class:
            return None
        # Count the fields of bases that are not dataclasses too. Accepting too many fields cannot cause a false error.
        for node in ast.walk(base.node):
            if isinstance(node, ast.AnnAssign):
                fields[dotted_name(node.target)] = node.value is not None
    return fields

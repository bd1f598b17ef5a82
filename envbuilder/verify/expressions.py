"""Work out an expression as far as it depends only on what is installed."""

import ast
import operator
from collections.abc import Callable, Iterator
from typing import Any

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envbuilder.verify.frame import Frame
from envbuilder.verify.standard import as_data, distributions_of
from envbuilder.verify.values import (
    CONTAINERS,
    INPUT,
    MAX_LENGTH,
    UNKNOWN,
    Bound,
    Class,
    Doubt,
    Function,
    Module,
    Opaque,
    Raised,
    Standard,
    blend,
    is_plain,
)

MAX_ITERATIONS = 5000
_ORDER: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}  # fmt: skip
_METHODS = {kind: f"on_{name}" for name, kind in vars(ast).items() if isinstance(kind, type)}
_Comprehension = ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp


def doubt_of(condition: Any) -> Doubt:
    return Doubt.INPUT if condition is INPUT else Doubt.UNKNOWN


def is_key(value: Any) -> bool:
    return type(value) is str or (is_plain(value) and isinstance(value, int | frozenset | type(None)))


class Expressions(Frame):
    """`on_X` gives the value of a node of the class X."""

    def value(self, node: ast.AST) -> Any:
        method = getattr(self, _METHODS[type(node)], None)
        return method(node) if method else UNKNOWN

    def assign(self, target: ast.AST, value: Any) -> None:
        raise NotImplementedError

    def mention(self, node: ast.AST | None) -> None:
        raise NotImplementedError

    def failed_in_doubt(self, error: Raised) -> None:
        self.world.unsure += 1
        if self.reach is Doubt.INPUT and not self.guarded:
            self.record.optional.update(dict.fromkeys(error.faults))

    def perhaps(self, node: ast.AST, doubt: Doubt) -> Any:
        """The value of what may never be evaluated."""
        before, self.doubt = self.doubt, max(self.doubt, doubt)
        try:
            return self.value(node)
        except Raised as error:
            self.failed_in_doubt(error)
            return UNKNOWN
        finally:
            self.doubt = before

    def truth(self, value: Any) -> bool | Opaque:
        kind = type(value)
        if kind is bool or kind is Opaque:
            return value  # type: ignore[no-any-return]
        if kind in (Module, Function, Class, Bound) or value == Standard("importlib.spec"):
            return True
        if isinstance(value, CONTAINERS):
            return UNKNOWN if id(value) in self.world.changed else bool(value)
        return bool(value) if is_plain(value) else blend(value)

    def items(self, value: Any) -> list[Any] | None:
        known = isinstance(value, CONTAINERS) and id(value) not in self.world.changed
        if not known or len(value) > MAX_ITERATIONS:
            return None
        return sorted(value, key=repr) if isinstance(value, set | frozenset) else list(value)

    def on_Constant(self, node: ast.Constant) -> Any:
        return node.value

    def on_JoinedStr(self, node: ast.JoinedStr) -> Any:
        parts = [self.value(part) for part in node.values]
        known = all(type(part) is str for part in parts) and sum(map(len, parts)) < MAX_LENGTH
        return "".join(parts) if known else blend(*parts)

    def on_FormattedValue(self, node: ast.FormattedValue) -> Any:
        value = self.value(node.value)
        return (
            str(value)
            if isinstance(value, str | Version | SpecifierSet) and not node.format_spec
            else blend(value)
        )

    def on_NamedExpr(self, node: ast.NamedExpr) -> Any:
        self.assign(node.target, value := self.value(node.value))
        return value

    def on_Await(self, node: ast.Await) -> Any:
        return blend(self.value(node.value))

    def on_List(self, node: ast.List | ast.Tuple | ast.Set) -> Any:
        found: list[Any] = []
        whole = True
        for element in node.elts:
            if type(element) is ast.Starred:
                more = self.items(self.value(element.value))
                found, whole = found + (more or []), whole and more is not None
            else:
                found.append(self.value(element))
        return self._gathered(type(node), found, whole)

    on_Tuple = on_Set = on_List

    def on_Dict(self, node: ast.Dict) -> Any:
        pairs, whole = [], True
        for key, item in zip(node.keys, node.values, strict=True):
            value = self.value(item)
            if key:
                pairs.append((self.value(key), value))
            elif type(value) is dict and id(value) not in self.world.changed:
                pairs += value.items()
            else:
                whole = False
        return self._gathered(ast.Dict, pairs, whole)

    def _gathered(self, kind: type, found: list[Any], whole: bool) -> Any:
        result: Any = found
        if len(found) > MAX_LENGTH:
            return UNKNOWN
        if kind in (ast.Dict, ast.DictComp):
            result = {key: value for key, value in found if is_key(key)}
            whole = whole and all(is_key(key) for key, _ in found)
        elif kind in (ast.Set, ast.SetComp):
            result, whole = set(filter(is_key, found)), whole and all(map(is_key, found))
        elif kind is ast.Tuple:
            return tuple(found) if whole else UNKNOWN
        if not whole:
            self.world.changed[id(result)] = result
        return result

    def on_ListComp(self, node: _Comprehension) -> Any:
        scopes, self.scopes = self.scopes, ({}, *self.scopes)
        found: list[Any] = []
        gaps: list[Any] = []
        try:
            for _ in self._turns(node.generators, gaps):
                if isinstance(node, ast.DictComp):
                    found.append((self.value(node.key), self.value(node.value)))
                else:
                    found.append(self.value(node.elt))
        finally:
            self.scopes = scopes
        return blend(*gaps) if gaps and not found else self._gathered(type(node), found, not gaps)

    on_SetComp = on_GeneratorExp = on_DictComp = on_ListComp

    def _turns(self, generators: list[ast.comprehension], gaps: list[Any]) -> Iterator[None]:
        first, *rest = generators
        source = self.value(first.iter)
        if (items := self.items(source)) is None:
            gaps.append(source)
        for item in items or ():
            self.world.steps += 1
            if self.world.steps > self.deadline:
                gaps.append(UNKNOWN)
            if gaps:  # so the rest would not make it known
                return
            doubt, self.doubt = self.doubt, Doubt.NONE  # the names are the comprehension's own
            self.assign(first.target, item)
            self.doubt = doubt
            passed = [self.truth(self.value(condition)) for condition in first.ifs]
            gaps += [verdict for verdict in passed if type(verdict) is Opaque]
            if all(verdict is True for verdict in passed):
                yield from self._turns(rest, gaps) if rest else (None,)

    def on_BoolOp(self, node: ast.BoolOp) -> Any:
        decisive = isinstance(node.op, ast.Or)
        undecided: list[Any] = []
        for operand in node.values:
            value = self.perhaps(operand, doubt_of(blend(*undecided))) if undecided else self.value(operand)
            verdict = self.truth(value)
            if verdict is decisive:
                # Only its truth is known, where something before it may have been the answer.
                return value if not undecided or type(value) is bool else blend(*undecided)
            if type(verdict) is Opaque:
                undecided.append(verdict)
        return blend(*undecided) if undecided else value

    def on_UnaryOp(self, node: ast.UnaryOp) -> Any:
        value = self.value(node.operand)
        if isinstance(node.op, ast.Not):
            verdict = self.truth(value)
            return verdict if type(verdict) is Opaque else not verdict
        return -value if isinstance(node.op, ast.USub) and type(value) is int else blend(value)

    def on_IfExp(self, node: ast.IfExp) -> Any:
        verdict = self.truth(self.value(node.test))
        if type(verdict) is not Opaque:
            return self.value(node.body if verdict else node.orelse)
        return blend(verdict, *(self.perhaps(side, doubt_of(verdict)) for side in (node.body, node.orelse)))

    def on_BinOp(self, node: ast.BinOp) -> Any:
        return self.combine(self.value(node.left), node.op, self.value(node.right))

    def combine(self, left: Any, sign: ast.operator, right: Any) -> Any:
        if isinstance(sign, ast.Add) and type(left) is type(right) and isinstance(left, str | list | tuple):
            if len(left) + len(right) <= MAX_LENGTH:
                result = left + right
                if self.world.changed.keys() & {id(left), id(right)}:
                    self.world.changed[id(result)] = result
                return result
        if isinstance(sign, ast.Sub) and type(left) is type(right) is bool:
            return left - right  # (a > b) - (a < b) is how versions are compared by hand
        return blend(left, right)

    def on_Compare(self, node: ast.Compare) -> Any:
        left, verdicts = self.value(node.left), []
        for sign, operand in zip(node.ops, node.comparators, strict=True):
            right = self.value(operand)
            verdicts.append(self._compare(as_data(self.world, left), sign, as_data(self.world, right)))
            left = right
        return False if False in verdicts else True if set(verdicts) == {True} else blend(*verdicts)

    def _compare(self, left: Any, sign: ast.cmpop, right: Any) -> bool | Opaque:
        world = self.world
        for side in (left, right):
            if isinstance(side, str | Version) and (package := world.versions.get(str(side))):
                world.consulted.append(package)
        if type(left) is Opaque or type(right) is Opaque:
            return blend(left, right)
        if isinstance(sign, ast.Is | ast.IsNot):
            if not any(side is None or type(side) is bool for side in (left, right)):
                return blend(left, right)
            standard = next((side for side in (left, right) if type(side) is Standard), None)
            if standard and standard.path != "importlib.spec":
                return UNKNOWN
            return (left is right) == isinstance(sign, ast.Is)
        try:
            if isinstance(sign, ast.In | ast.NotIn):
                found = self._contains(right, left)
                return found if type(found) is Opaque else found == isinstance(sign, ast.In)
            # torch's version is a text that compares as a version.
            texts = type(left) is str and type(right) is str and not isinstance(sign, ast.Eq | ast.NotEq)
            if texts and "torch" in (world.versions.get(left), world.versions.get(right)):
                left, right = Version(left), Version(right)
            if is_plain([left, right]) and not world.changed.keys() & {id(left), id(right)}:
                return bool(_ORDER[type(sign)](left, right))
        except (TypeError, ValueError):
            pass
        return blend(left, right)

    def _contains(self, holder: Any, item: Any) -> bool | Opaque:
        if holder == Standard("os.environ"):
            return False
        if not is_plain(item) or not isinstance(holder, (str, SpecifierSet, *CONTAINERS)):
            return blend(holder, item)
        if id(holder) in self.world.changed:
            return UNKNOWN
        if isinstance(holder, list | tuple) and not is_plain(holder):
            return UNKNOWN
        return item in holder

    def on_Subscript(self, node: ast.Subscript) -> Any:
        holder = as_data(self.world, self.value(node.value))
        if type(holder) is Class or (type(holder) is Standard and holder.path.startswith("typing.")):
            self.mention(node.slice)
            return holder if type(holder) is Class or holder == Standard("typing.Generic") else UNKNOWN
        key = self.value(node.slice)
        if (
            holder == Standard("sys.modules")
            and type(key) is str
            and key.partition(".")[0] not in self.package.modules
        ):
            # A lazy importer's first try. What it does otherwise ends in the same module.
            return self.world.module(key) or UNKNOWN
        if type(holder) is Standard:
            return distributions_of(self.world, key) if holder.path == "importlib.distributions" else UNKNOWN
        if type(holder) is dict and is_key(key):
            if key not in holder and id(holder) not in self.world.changed and self.function:
                self.world.unsure += 1
            return holder.get(key, UNKNOWN)
        if isinstance(holder, str | list | tuple) and isinstance(key, int | slice):
            if id(holder) not in self.world.changed and (
                type(key) is slice or -len(holder) <= key < len(holder)
            ):
                return holder[key]
        return blend(holder, key)

    def on_Slice(self, node: ast.Slice) -> Any:
        ends = [end and self.value(end) for end in (node.lower, node.upper)]
        return (
            slice(*ends)
            if not node.step and all(end is None or type(end) is int for end in ends)
            else blend(*ends)
        )

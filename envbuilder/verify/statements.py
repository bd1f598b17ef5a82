"""Follow a module or a function, statement by statement. Both sides of what cannot be decided are taken, in doubt."""

import ast
import re
from collections.abc import Sequence
from enum import Enum
from functools import partial
from typing import Any

from envbuilder.verify.expressions import doubt_of, is_key
from envbuilder.verify.frame import TooLong
from envbuilder.verify.imports import Imports
from envbuilder.verify.raising import catches, explain_raise
from envbuilder.verify.signatures import parameters
from envbuilder.verify.source import FunctionNode
from envbuilder.verify.standard import CHANGES
from envbuilder.verify.values import (
    MISSING,
    UNKNOWN,
    Class,
    Deferred,
    Doubt,
    Function,
    Instance,
    Module,
    Opaque,
    Raised,
    Standard,
    blend,
    raised,
)

MAX_CALL_DEPTH = 10
MAX_CALL_STEPS = 4000
MAX_UNIT_STEPS = 200_000
_METHODS = {kind: f"do_{kind.__name__}" for kind in ast.stmt.__subclasses__()}
_OF_EVERY_MODULE = {"__file__", "__path__", "__spec__", "__loader__", "__doc__", "__builtins__", "__debug__"}


def _is_literal(node: ast.expr | None) -> bool:
    """Or a table whose keys lead to lists, as a lazy module's do."""
    if type(node) is ast.Dict:
        return all(map(_is_literal, node.keys)) and all(
            type(value) is ast.List or _is_literal(value) for value in node.values
        )
    if isinstance(node, ast.List | ast.Tuple | ast.Set):
        return all(map(_is_literal, node.elts))
    return type(node) is ast.Constant


class Exit(Enum):
    RETURN, BREAK, CONTINUE = range(3)


class Statements(Imports):
    """`do_X` follows a statement of the class X, and says if it leaves its block."""

    lingering = Doubt.NONE  # of all that follows, once a branch may have left

    def block(self, statements: Sequence[ast.stmt]) -> Exit | None:
        world = self.world
        for statement in statements:
            world.steps += 1
            if world.steps > self.deadline:
                raise TooLong
            if not self.depth:
                self.record.line = statement.lineno
                if lines := self.record.focus:
                    self.walked = any(
                        statement.lineno <= line <= (statement.end_lineno or 0) for line in lines
                    )
            step = getattr(self, _METHODS[type(statement)], None)
            if step and (exit := step(statement)):
                return exit  # type: ignore[no-any-return]
            if self.lingering:
                self.doubt = max(self.doubt, self.lingering)
        return None

    def branch(self, statements: Sequence[ast.stmt], doubt: Doubt) -> Exit | None:
        """What may not be reached. An exception or a return in it leaves only that branch."""
        before, self.doubt = self.doubt, max(self.doubt, doubt)
        try:
            exit = self.block(statements)
        except Raised as error:
            self.failed_in_doubt(error)
            return None
        finally:
            self.doubt = before
        # A function under study is judged for the arguments that get past its early returns.
        if exit and (doubt is Doubt.UNKNOWN or self.depth):
            self.lingering = max(self.lingering, doubt)
        return exit

    def enter(self, function: Function, scope: dict[str, Any]) -> None:
        self.function, self.scopes = function, (scope, *function.scopes)

    def run(self, function: Function, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        world = self.world
        if self.depth >= MAX_CALL_DEPTH or function.suspends:
            world.unsure += 1
            return UNKNOWN
        frame = Statements(world, function.module, self.record, walked=self.walked)
        frame.outer_doubt, frame.guarded, frame.depth = self.reach, self.guarded, self.depth + 1
        frame.deadline = self.deadline if self.depth else min(self.deadline, world.steps + MAX_CALL_STEPS)
        scope: dict[str, Any] = {}
        frame.enter(function, scope)
        spec = function.signature
        names = [argument.arg for argument in (*spec.posonlyargs, *spec.args)]
        defaults = [*zip(reversed(names), reversed(spec.defaults), strict=False)]
        defaults += [
            (name.arg, node) for name, node in zip(spec.kwonlyargs, spec.kw_defaults, strict=True) if node
        ]
        values = {name: frame.perhaps(node, Doubt.UNKNOWN) for name, node in defaults}
        scope |= (
            dict.fromkeys(parameters(function), UNKNOWN)
            | values
            | dict(zip(names, arguments, strict=False))
            | keywords
        )
        if spec.vararg:
            scope[spec.vararg.arg] = tuple(arguments[len(names) :])
        try:
            results = frame.results if frame.block(function.body) else [*frame.results, None]
        except TooLong:
            if self.depth:
                raise
            results = [UNKNOWN]
        except Raised as error:
            if not frame.lingering:
                raise
            frame.doubt = frame.lingering
            frame.failed_in_doubt(error)
            results = [UNKNOWN]
        # "The module, or None" is how an optional import is written, and this module is there.
        if any(type(result) is Module for result in results):
            results = [result for result in results if result is not None]
        world.unsure += results[0] is UNKNOWN
        return results[0] if all(result is results[0] for result in results) else UNKNOWN

    def assign(self, target: ast.AST, value: Any) -> None:
        if isinstance(target, ast.Name):
            self.bind(target.id, value)
        elif isinstance(target, ast.Tuple | ast.List):
            items = self.items(value)
            fits = items and len(items) == len(target.elts) and ast.Starred not in map(type, target.elts)
            for index, element in enumerate(target.elts):
                inner = element.value if isinstance(element, ast.Starred) else element
                self.assign(inner, items[index] if items and fits else blend(value))
        elif isinstance(target, ast.Attribute):
            owner = self.value(target.value)
            if type(owner) is Module or type(owner) is Class:
                owner.scope[target.attr] = UNKNOWN
            elif type(owner) is Instance and owner.default is UNKNOWN:
                owner.attributes[target.attr] = UNKNOWN if self.reach else value
        elif isinstance(target, ast.Subscript):
            holder, key = self.value(target.value), self.value(target.slice)
            if holder == Standard("sys.modules") and key == self.module.name:
                self.module.replaced = True
                self.module.scope["__class__"] = value.kind if type(value) is Instance else UNKNOWN
            elif isinstance(holder, dict | list):
                if type(holder) is dict and is_key(key):
                    holder[key] = value
                if self.reach or type(holder) is list or not is_key(key):
                    self.world.changed[id(holder)] = holder

    def later(self, node: ast.expr) -> Any:
        """A module that only lends its names works out only those that are asked for."""
        if not self.lending or _is_literal(node):
            return self.value(node)
        frame = Statements(self.world, self.module, self.record, walked=False)
        self.put_off.append({})
        frame.function, frame.scopes = self.function, (self.put_off[-1], *self.scopes)
        return Deferred(partial(frame.afresh, node))

    def afresh(self, node: ast.expr) -> Any:
        self.deadline = self.world.steps + MAX_UNIT_STEPS
        return self.value(node)

    def do_Expr(self, node: ast.Expr) -> None:
        call = node.value
        if type(call) is ast.Name and self.guarded and self._is_unbound(call.id):
            raise raised(NameError)  # a test for it, as scikit-learn's for its own build
        if not self.lending or (isinstance(call, ast.Call) and self._changes_a_table(call.func)):
            self.value(call)

    def _is_unbound(self, name: str) -> bool:
        module = self.module
        unseen = self.function or module.stars or module.opaque or name in _OF_EVERY_MODULE
        return not unseen and self.named(name) is MISSING

    def _changes_a_table(self, node: ast.expr) -> bool:
        method = getattr(node, "attr", "")
        while isinstance(node, ast.Attribute | ast.Subscript):
            node = node.value
        if not isinstance(node, ast.Name):
            return False
        held = self.scopes[0].get(node.id)
        table = isinstance(held, list | dict | set) or (type(held) is Deferred and method in CHANGES)
        return table or node.id == "setattr"

    def do_Assign(self, node: ast.Assign) -> None:
        if self.lending and type(target := node.targets[0]) is ast.Attribute and len(node.targets) == 1:
            if target.attr not in ("__doc__", "__module__"):
                self.assign(target, UNKNOWN)
            return
        simple = all(isinstance(target, ast.Name) for target in node.targets)
        value = self.later(node.value) if simple else self.value(node.value)
        for target in node.targets:
            self.assign(target, value)

    def do_AnnAssign(self, node: ast.AnnAssign) -> None:
        if self.annotated and self.walked and not self.function:
            self.mention(node.annotation)
        if node.value:
            self.assign(
                node.target,
                self.later(node.value) if type(node.target) is ast.Name else self.value(node.value),
            )
        elif not self.function:
            self.assign(node.target, UNKNOWN)  # something else will set it

    def do_AugAssign(self, node: ast.AugAssign) -> None:
        if self.lending and not (self.function or _is_literal(node.value)):
            self.assign(node.target, UNKNOWN)
        else:
            self.assign(node.target, self.combine(self.value(node.target), node.op, self.value(node.value)))

    def do_Delete(self, node: ast.Delete) -> None:
        for target in node.targets:
            if isinstance(target, ast.Subscript) and isinstance(
                holder := self.value(target.value), dict | list
            ):
                self.world.changed[id(holder)] = holder

    def do_FunctionDef(self, node: FunctionNode) -> None:
        if self.walked:
            spec = node.args
            notes = (
                [item.annotation for item in (*spec.args, *spec.kwonlyargs)] + [node.returns]
                if self.annotated
                else []
            )
            for part in (*node.decorator_list, *spec.defaults, *spec.kw_defaults, *notes):
                self.mention(part)
        owner = self.scopes[0].get("__class__") if len(self.scopes) > 1 else None
        self.bind(node.name, Function(node, self.module, self.scopes[bool(owner) :], owner))

    do_AsyncFunctionDef = do_FunctionDef

    def do_ClassDef(self, node: ast.ClassDef) -> None:
        for decorator in node.decorator_list if self.walked else ():
            self.mention(decorator)
        kind = Class(node, self.module, {}, [self.later(base) for base in node.bases])
        kind.scope["__class__"] = kind
        scopes, doubt, outer = self.scopes, self.doubt, self.outer_doubt
        self.scopes, self.doubt, self.outer_doubt = (kind.scope, *scopes), Doubt.NONE, self.reach
        try:
            self.block(node.body)
        finally:
            self.scopes, self.doubt, self.outer_doubt = scopes, doubt, outer
        self.bind(node.name, kind)

    def do_TypeAlias(self, node: Any) -> None:
        self.assign(node.name, UNKNOWN)

    def do_If(self, node: ast.If) -> Exit | None:
        verdict = self.truth(self.value(node.test))
        if type(verdict) is Opaque:
            exits = [self.branch(side, doubt_of(verdict)) for side in (node.body, node.orelse)]
            return exits[0] if exits[0] is exits[1] else None
        checked, self.checked = self.checked, True
        try:
            return self.block(node.body if verdict else node.orelse)
        finally:
            self.checked = checked

    def do_Match(self, node: ast.Match) -> None:
        for case in node.cases:
            self.branch(case.body, Doubt.UNKNOWN)

    def do_For(self, node: ast.For) -> Exit | None:
        source = self.value(node.iter)
        if (items := self.items(source)) is None or len(items) > 100:
            doubt, self.doubt = self.doubt, max(self.doubt, doubt_of(blend(source)))
            self.assign(node.target, blend(source))
            self.doubt = doubt
            self.branch([*node.body, *node.orelse], doubt_of(blend(source)))
            return None
        for item in items:
            self.assign(node.target, item)
            if (exit := self.block(node.body)) in (Exit.RETURN, Exit.BREAK):
                return exit if exit is Exit.RETURN else None
        return self.block(node.orelse)

    do_AsyncFor = do_For

    def do_While(self, node: ast.While) -> None:
        self.branch([*node.body, *node.orelse], doubt_of(blend(self.value(node.test))))

    def do_With(self, node: ast.With) -> Exit | None:
        for item in node.items:
            value = self.value(item.context_expr)
            if item.optional_vars:
                self.assign(item.optional_vars, blend(value))
        text = " ".join(ast.unparse(item.context_expr) for item in node.items)
        # Which managers swallow an exception cannot be told, but those are named for it.
        swallows = re.search(r"suppress|optional|import|ignore|raises|guard|try|except|depend", text, re.I)
        if not swallows:
            return self.block(node.body)
        self.branch(node.body, Doubt.UNKNOWN)
        return None

    do_AsyncWith = do_With

    def do_Try(self, node: ast.Try) -> Exit | None:
        guarded, unsure = self.guarded, self.world.unsure
        self.guarded = guarded or bool(node.handlers)
        try:
            try:
                exit = self.block(node.body)
            finally:
                self.guarded = guarded
        except Raised as error:
            handler = next(
                (item for item in node.handlers if not item.type or catches(self.value(item.type), error)),
                None,
            )
            if handler is None:
                raise
            exit = self._handle(handler, error, sure=self.world.unsure == unsure or len(node.handlers) == 1)
        else:
            if self.world.unsure != unsure and node.handlers:
                exits = [self._handle(handler, None, sure=False) for handler in node.handlers]
                leaves = all(isinstance(handler.body[-1], ast.Raise) for handler in node.handlers)
                if not exit:
                    exit = (
                        self.block(node.orelse)
                        if leaves
                        else self.branch(node.orelse, Doubt.UNKNOWN) and None
                    )
                elif not (leaves or all(exits)):
                    exit, self.lingering = None, Doubt.UNKNOWN
            elif not exit:
                exit = self.block(node.orelse)
        return self.block(node.finalbody) or exit

    do_TryStar = do_Try

    def _handle(self, handler: ast.ExceptHandler, error: Raised | None, *, sure: bool) -> Exit | None:
        if handler.name:
            self.scopes[0][handler.name] = UNKNOWN
        handling, self.handling = self.handling, error
        try:
            exit = self.block(handler.body) if sure else self.branch(handler.body, Doubt.UNKNOWN)
        finally:
            self.handling = handling
        return exit if sure or not error else None

    def do_Raise(self, node: ast.Raise) -> None:
        if node.exc is None and self.handling:
            raise Raised(self.handling.kinds, self.handling.faults)
        call = node.exc if isinstance(node.exc, ast.Call) else None
        kind = self.perhaps(call.func if call else node.exc or node, Doubt.UNKNOWN)
        error = explain_raise(self, node, kind, call.args[0] if call and call.args else None)
        error.line = node.lineno
        raise error

    def do_Assert(self, node: ast.Assert) -> None:
        verdict = self.truth(self.value(node.test))
        if verdict is False:
            raise explain_raise(self, node, AssertionError, node.msg)
        self.world.unsure += verdict is not True

    def do_Return(self, node: ast.Return) -> Exit:
        self.results.append(self.value(node.value) if node.value else None)
        return Exit.RETURN

    def do_Break(self, node: ast.Break) -> Exit:
        return Exit.BREAK

    def do_Continue(self, node: ast.Continue) -> Exit:
        return Exit.CONTINUE

"""Follow `import` and `from ... import`."""

import ast
from functools import partial
from typing import Any

from envbuilder.verify.calls import Calls, absolute
from envbuilder.verify.frame import Record
from envbuilder.verify.values import MISSING, UNKNOWN, UNLISTED, Deferred, Doubt, Module, Raised, raised


class Imports(Calls):
    def do_Import(self, node: ast.Import) -> None:
        for alias in node.names:
            top = alias.name.partition(".")[0]
            found = self.imported(alias.name, node)
            self.bind(
                alias.asname or top, found if alias.asname or top == alias.name else self.imported(top, node)
            )

    def do_ImportFrom(self, node: ast.ImportFrom) -> None:
        module = self.module
        name = absolute(
            node.module or "", node.level, module.name if module.is_folder else module.name.rpartition(".")[0]
        )
        source = self.imported(name, node) if name else UNKNOWN
        self.annotated = self.annotated and name != "__future__"
        if source is module and self.walked:  # `from . import a, b, c` may name hundreds of submodules
            self.package.expect(f"{name}.{alias.name}" for alias in node.names)
        failures, lender = [], None
        for alias in node.names:
            if alias.name == "*":
                module.stars += [source] if isinstance(source, Module) else []
                module.opaque = module.opaque or type(source) is not Module
            elif type(source) is not Module:
                self.bind(alias.asname or alias.name, self.attribute(source, alias.name))
            elif self._may_fail(source, alias.name):
                try:
                    self.bind(alias.asname or alias.name, self._import_name(node, source, alias.name))
                except Raised as error:
                    failures.append(error)
            elif source is module and (inner := self.world.module(f"{name}.{alias.name}")):
                self.bind(alias.asname or alias.name, module.scope.get(alias.name, inner))
            else:
                lender = lender or self._lender()
                self.bind(alias.asname or alias.name, Deferred(partial(lender.attribute, source, alias.name)))
        if failures:
            raise Raised(failures[0].kinds, (fault for error in failures for fault in error.faults))

    def _lender(self) -> "Imports":
        """Where an imported name is traced, if it comes to be used."""
        lender = type(self)(self.world, self.module, Record(self.record.unit, self.module), walked=False)
        lender.deadline = self.world.steps + 10**9
        return lender

    def _may_fail(self, source: Module, name: str) -> bool:
        """Any other name is traced to its home only when it is used."""
        if self.reach is Doubt.UNKNOWN:
            return False
        return self.guarded or (self.walked and not self.world.lends(source, name))

    def _import_name(self, node: ast.ImportFrom, source: Module, name: str) -> Any:
        inner = self.world.module(f"{source.name}.{name}")
        if inner and name not in source.scope and self.world.walked(source):
            return self.imported(inner.name, node)
        try:
            found = self.attribute(source, name)
        except Raised as error:
            # Python turns the AttributeError of a module's __getattr__ into an ImportError.
            raise (raised(ImportError, *error.faults) if "AttributeError" in error.kinds else error) from None
        if found is MISSING or found is UNLISTED:
            aliased = self.world.find(f"{source.name}.{name}", self.package) is UNLISTED
            return self.lacks("missing-name", node, source, name, UNLISTED if aliased else found)
        return self.imported(inner.name, node) if inner and found is inner else found

"""Python's import system: find a module, run it once, and take names from it."""

import ast
from abc import abstractmethod
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from envbuilder.verify import quirks
from envbuilder.verify.containers import items_of
from envbuilder.verify.faults import PYTHON, Consulted, Fault, Raised, raised
from envbuilder.verify.frame import Frame
from envbuilder.verify.package import PackageFiles, parents_of
from envbuilder.verify.standard import absolute_name, is_known_name
from envbuilder.verify.values import (
    MISSING,
    UNKNOWN,
    Decorated,
    Doubt,
    Extent,
    Instance,
    Maybe,
    Module,
    Standard,
    unwrapped,
)


class Imports(Frame):
    @abstractmethod
    def declared_binding(self, module: Module, name: str) -> Any:
        """Return a name's binding in a module or from its `__getattr__`, or MISSING."""

    @abstractmethod
    def may_have_unseen(self, module: Module, name: str) -> bool:
        """Return whether a module could have a name that `declared_binding` does not find, such as one set dynamically."""

    def find_module(self, name: str) -> Any:
        world = self.world
        above, _, last = name.rpartition(".")
        parent = self.import_module(above) if above else None
        if name in world.aliases:
            return world.aliases[name]
        if type(parent) is Standard or (not above and world.is_standard(name)):
            return Standard(name)
        if module := world.module(f"{parent.name}.{last}" if type(parent) is Module else name):
            return module
        # `pkg.__init__` runs the package's own file again, as a second module.
        if name in world.patched or last == "__init__":
            return UNKNOWN
        if not above:  # the private modules of the standard library differ between versions
            return UNKNOWN if name.startswith("_") or world.may_be_supplied(name) else MISSING
        return UNKNOWN if type(parent) is not Module or self._may_have_submodule(parent, name) else MISSING

    def _may_have_submodule(self, parent: Module, name: str) -> bool:
        world, package = self.world, parent.package
        if not parent.path:  # any wheel may add to a folder that has no __init__.py
            return world.may_be_supplied(name.rpartition(".")[2]) or not package.distribution.built
        if not (parent.source and package.distribution.built):
            return True
        if not parent.source.statements and world.may_be_supplied(name.rpartition(".")[2]):
            return True  # several wheels of one namespace package may each have an empty __init__.py
        ancestors = filter(None, map(world.module, parents_of(name)))
        if quirks.is_file_only(name):
            return False
        if any(module.open_path for module in ancestors):
            return True
        return any(self._may_find(finder, name) for finder in world.finders.get(package.name, ()))

    def _may_find(self, finder: Any, name: str) -> bool:
        """Return whether an import hook on sys.meta_path may find the module `name`."""
        with suppress(Raised):
            find_spec = self.attribute(finder, "find_spec") if type(finder) is Instance else UNKNOWN
            return self.call(find_spec, [name, UNKNOWN, None], {}) is not None
        return True

    def import_module(self, name: str) -> Any:
        world = self.world
        if (found := world.imported.get(name)) is not None:
            return found
        found = self.find_module(name)
        if found is MISSING:
            world.causes.append(Consulted("absent", name))
            raise raised("ModuleNotFoundError", self._missing_module(name))
        if type(found) is Module:
            self._load(found)
            above = name.rpartition(".")[0]
            if found.state == "done" and not found.may_fail and (not above or above in world.imported):
                world.imported[name] = found
        elif type(found) is not Standard or (not is_known_name(name) and "." in name):
            self.risk("ImportError", "ModuleNotFoundError")
        return found

    def _missing_module(self, name: str) -> Fault:
        parent = self.world.module(name.rpartition(".")[0])
        if parent and any(filter(None, map(self._has_file, parents_of(name)))):
            provider, lack = parent.package.name, f"which {parent.package} does not have"
        elif owner := self.world.packages.get(self.world.setting.owners.get(name, "")):
            provider, lack = owner.name, f"which {owner} does not have"
        elif tester := self._misleading_tester(name):
            provider, lack = (
                tester.name,
                f"which is not installed, though its test for that passes with {tester}",
            )
        elif self.world.was_standard(name):
            provider, lack = PYTHON, f"which Python {self.world.setting.python} does not have"
        else:
            provider, lack = None, "which none of the packages has"
        return self.fault("missing-module", provider, name, f"imports {name}, {lack}", f"import {name}")

    def _misleading_tester(self, name: str) -> PackageFiles | None:
        """Find another package whose availability check found this module absent, yet let the guarded import run."""
        testers = {
            cause.by for cause in self.world.causes[self.first_cause :] if cause.name == name and cause.by
        }
        others = sorted(testers - {self.module.package.name})
        return self.world.packages[others[0]] if others and self.guard_depth else None

    def _has_file(self, name: str) -> bool:
        return bool((module := self.world.module(name)) and module.path)

    def _load(self, module: Module) -> None:
        if module.state == "new":
            if self.function and self.doubt is Doubt.UNKNOWN:
                self.risk("ImportError", "ModuleNotFoundError")
                return
            self._execute(module)
        if module.failure:
            raise module.failure.copy(map(self._seen_from_here, module.failure.faults))
        if module.may_fail:
            self.risk()

    def _seen_from_here(self, fault: Fault) -> Fault:
        """If another package's submodule raises on import, return a fault that points to our own `import` line.

        "Our" package is the one being interpreted. The new fault names that package as the one that fails, and the
        submodule's package as the cause. Any other fault is returned unchanged.
        """
        if fault.code != "import-raises" or fault.provider or fault.user == self.module.package.name:
            return fault
        if "." not in fault.module:
            return fault
        detail = f"imports {fault.module}, where {self.world.packages[fault.user]} {fault.detail}"
        return self.fault("import-raises", fault.user, fault.module, detail, f"import {fault.module}")

    def _execute(self, module: Module) -> None:
        world, package = self.world, module.package
        module.state, module.born = "running", world.tick()
        world.loaded.append(module)
        followed = not module.path and package.name not in world.skipped
        with world.or_unreadable(package, module.path):
            if package.name in world.skipped:
                pass
            elif module.path.endswith(".py"):
                module.source = package.source(module.path)
                self.run_module(module)
                quirks.adjust_module(self, module)
                followed = True
            elif module.path and (fault := world.load_fault(module)):
                module.failure = raised("ImportError", replace(fault, module=module.name))
        module.state, module.open = "done", module.open or not followed
        above, _, last = module.name.rpartition(".")
        if above and not module.failure and (parent := world.module(above)):
            parent.attributes[last] = module

    def do_Import(self, node: ast.Import) -> None:
        for alias in node.names:
            found, top = self.import_module(alias.name), alias.name.partition(".")[0]
            above, _, last = alias.name.rpartition(".")
            if above and not alias.asname:
                found = self.import_module(top)
            elif above and type(parent := self.import_module(above)) is Module:
                found = parent.attributes.get(last, found)  # the package may have rebound the name
            self.bind(alias.asname or top, found)

    def do_ImportFrom(self, node: ast.ImportFrom) -> None:
        folder = self.module.name if self.module.is_folder else self.module.name.rpartition(".")[0]
        name = absolute_name(node.module or "", node.level, folder)
        source = self.import_module(name) if name else UNKNOWN
        errors = []
        for alias in node.names:
            try:
                if alias.name == "*":
                    self._import_all(source)
                else:
                    self.bind(alias.asname or alias.name, self.import_name(source, alias.name))
            except Raised as error:
                errors.append(error.copy())
                if self.world.open_tries:
                    break
        if errors:
            raise errors[0].copy(fault for error in errors for fault in error.faults)

    def import_name(self, source: Any, name: str) -> Any:
        """Return the binding that `from source import name` makes."""
        if name == "TYPE_CHECKING":
            return False
        if type(source) is Standard:
            return self._import_standard_name(source, name)
        if type(source) is not Module or source.state == "new":
            self.risk("ImportError")
            return UNKNOWN
        try:
            stored = self.declared_binding(source, name)
        except (
            Raised
        ) as error:  # Python turns the AttributeError of a module's __getattr__ into an ImportError
            raise (raised("ImportError", *error.faults) if error.is_a(AttributeError) else error) from None
        if stored is MISSING:
            inner = f"{source.name}.{name}"
            if self.world.module(inner) or inner in self.world.aliases:
                return self.import_module(inner)
            if not self.may_have_unseen(source, name) and not (
                source.is_folder and self._may_have_submodule(source, inner)
            ):
                raise self._missing_name(source.name, name, source.package.name, str(source.package))
            stored = Maybe(UNKNOWN)
        if name == "__version__":
            return self.attribute(source, name)
        if type(stored) is Maybe:
            self.risk("ImportError")
            return stored.value
        return stored

    def _import_standard_name(self, source: Standard, name: str) -> Any:
        risks = set(self.world.risks)
        if (found := self.attribute(source, name)) is MISSING:
            raise self._missing_name(source.path, name, PYTHON, f"Python {self.world.setting.python}")
        self.world.risks.intersection_update(risks)
        if not is_known_name(f"{source.path}.{name}"):
            self.risk("ImportError")
        return found

    def _missing_name(self, module: str, name: str, provider: str, label: str) -> Raised:
        self.world.causes.append(Consulted("version", provider))
        detail = f"imports {name} from {module}, which {label} does not have"
        fault = self.fault(
            "missing-name", provider, name, detail, f"from {module} import {name}", self.world.module(module)
        )
        return raised("ImportError", fault)

    def _import_all(self, source: Any) -> None:
        if type(source) is not Module or source.lazy or source.attributes is not source.scope:
            self.module.open = True
            return
        listed = unwrapped(source.scope.get("__all__", MISSING))
        names, extent = items_of(listed)
        if not all(type(name) is str for name in names) or source.state != "done":
            names, extent = [name for name in names if type(name) is str], Extent.OPEN
        for name in names:
            self._import_listed(source, name, certain=not extent)
        exact = listed is not MISSING and extent is not Extent.OPEN
        for name, stored in list(source.scope.items()):
            if name.startswith("__") or (listed is MISSING and name.startswith("_")):
                continue
            if listed is MISSING and type(stored) is not Maybe:
                self.bind(name, stored)
            elif name not in self.scope and (not exact or type(stored) is Decorated):
                # A decorator such as @export adds to __all__.
                self.bind(name, self.join([MISSING, stored]))
            elif not exact and name not in names:
                self.bind(name, self.join([self.scope[name], stored]))
        if not exact:
            self.module.star_sources.append(source)
            self.module.open |= source.state != "done"

    def _import_listed(self, source: Module, name: str, *, certain: bool) -> None:
        stored = source.scope.get(name, MISSING)
        if stored is MISSING:
            try:
                stored = self.import_name(source, name) if certain else UNKNOWN
            except Raised as error:
                if any(fault.name != name for fault in error.faults):
                    raise
                stored = UNKNOWN
        self.bind(name, stored if certain else self.join([self.scope.get(name, MISSING), stored]))

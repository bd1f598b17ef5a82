"""Reading and writing the attributes of modules, classes and instances."""

import re
from typing import Any

from envbuilder.verify import quirks
from envbuilder.verify.containers import FIELDS
from envbuilder.verify.faults import PYTHON, Consulted, Raised, raised
from envbuilder.verify.imports import Imports
from envbuilder.verify.signatures import PLAIN_BASES
from envbuilder.verify.standard import REGEX_METHODS, set_standard_item, standard_attribute
from envbuilder.verify.values import (
    INPUT,
    MISSING,
    SCALARS,
    UNKNOWN,
    Class,
    Doubt,
    Function,
    Instance,
    Maybe,
    Method,
    MethodDescriptor,
    Module,
    Mutable,
    Namespace,
    Opaque,
    Partial,
    Standard,
    Super,
    unwrapped,
)

_UNHEARD_OF = "name_that_no_module_has"
_ABC_META = Standard("abc.ABCMeta")


def class_binding(kind: Class, name: str, after: Class | None = None) -> Any:
    """Return the binding of a name in a class or its bases. With `after`, search only the bases that come after it.

    MISSING means only that no class body binds the name. Other code may still set the attribute.
    """
    lineage = kind.lineage
    if after:
        lineage = lineage[lineage.index(after) + 1 :] if after in lineage else [UNKNOWN]
    for base in lineage:
        if type(base) is not Class:
            return Maybe(UNKNOWN)
        if name in base.scope:
            return base.scope[name]
        if name == "__init__" and (base.node.decorator_list or base.metaclass not in (None, _ABC_META)):
            return UNKNOWN  # a decorator or a metaclass may have generated an __init__
    return MISSING


def is_ordinary(kind: Class) -> bool:
    """Return whether every base of a class was analysed, and no metaclass other than ABCMeta is involved."""
    return all(type(base) is Class and base.metaclass in (None, _ABC_META) for base in kind.lineage)


def _is_stored_later(kind: Class, name: str) -> bool:
    """Return whether a function in the files of a class or its bases may change this attribute."""
    sources = (base.module.source for base in kind.lineage if type(base) is Class)
    return any(
        source and ({name, "*"} & source.effects.stored or name in source.effects.mutated)
        for source in sources
    )


class Attributes(Imports):
    def required_attribute(self, value: Any, name: str) -> Any:
        if type(value) is Instance and self.world.on_absent_field and self._is_absent_field(value, name):
            kind = value.kind
            detail = f"reads {name} from a {kind.name}, which has no such field in {kind.module.package}"
            self.world.on_absent_field(
                self.fault("missing-attribute", kind.module.package.name, name, detail)
            )
        if (found := self.attribute(value, name)) is not MISSING:
            return found
        if type(value) is Standard:
            owner, provider, label = value.path, PYTHON, f"Python {self.world.setting.python}"
            probe = f"import {owner}; {owner}.{name}"
        else:
            module = value if type(value) is Module else value.module
            provider, label = module.package.name, str(module.package)
            owner = module.name if value is module else f"{module.name}.{value.name}"
            probe = f"from {module.name} import {value.name}; {value.name}.{name}"
            probe = f"import {owner} as module; module.{name}" if value is module else probe
        self.world.causes.append(Consulted("version", provider))
        detail = f"uses {owner}.{name}, which {label} does not have"
        raise raised(
            "AttributeError",
            self.fault("missing-attribute", provider, name, detail, probe, self.world.module(owner)),
        )

    def _is_absent_field(self, instance: Instance, name: str) -> bool:
        """Return whether another package's dataclass neither declares an attribute nor sets it in any method."""
        kind = instance.kind
        if kind.fields is None or kind.module.package is self.module.package or not is_ordinary(kind):
            return False
        if name in kind.fields or name in instance.scope or name.startswith("_"):
            return False
        sources = (base.module.source for base in kind.lineage)
        return (
            not (self.world.open_tries or self.doubt is Doubt.UNKNOWN)
            and all(class_binding(kind, other) is MISSING for other in (name, "__getattr__"))
            and not any("__init__" in base.scope for base in kind.lineage)
            and not any(source and name in source.effects.stored for source in sources)
        )

    def attribute(self, value: Any, name: str) -> Any:
        kind = type(value)
        if name == "TYPE_CHECKING":
            return False
        if kind is Module:
            return self._module_attribute(value, name)
        if kind is Standard:
            return standard_attribute(self, value, name)
        if kind is Class:
            return self._class_attribute(value, name)
        if kind is Instance:
            return self._instance_attribute(value, name)
        if kind is Super:
            owner = value.receiver.kind if type(value.receiver) is Instance else value.receiver
            stored = class_binding(owner, name, after=value.after)
            if stored is MISSING or type(unwrapped(stored)) is Opaque:
                self.escape(value.receiver if stored is not MISSING else None)
                return Standard("print") if stored is MISSING and name == "__init__" else UNKNOWN
            return self._bound(self.read(stored, "AttributeError"), value.receiver, owner)
        if kind is Function:
            return self._function_attribute(value, name)
        if kind is MethodDescriptor and name in ("setter", "deleter"):
            return Partial(Standard("typing.final"), (value,))
        if kind is re.Pattern and name in REGEX_METHODS:
            return Partial(Standard(f"re.{name}"), (value,))
        if name in FIELDS.get(kind, ()):
            return getattr(value, name)
        if name == "f_globals":  # the code is about to reach into its caller's module
            self.world.running[-1].open = True
        if kind is Namespace or ((kind in SCALARS or isinstance(value, Mutable)) and hasattr(value, name)):
            if callable(getattr(value, name, dict)) and not name.startswith("__"):
                return Method(value, name)
        self.risk("AttributeError")
        return INPUT if value is INPUT else UNKNOWN

    # Modules

    def _module_attribute(self, module: Module, name: str) -> Any:
        if module.state == "new":  # the code assumes that this submodule is imported already
            try:
                self.import_module(module.name)
            except Raised:
                return self.read(Maybe(UNKNOWN), "AttributeError")
        if name == "__dict__":
            return Namespace(module)
        stored = self.declared_binding(module, name)
        if stored is MISSING:
            inner = self.world.module(f"{module.name}.{name}")
            if not (inner or self.may_have_unseen(module, name)):
                return MISSING
            stored = Maybe(inner or UNKNOWN)
        if name == "__version__":
            self.world.causes.append(Consulted("version", module.package.name))
            if unwrapped(stored) is UNKNOWN and module.name.replace("_", "-") == module.package.name:
                return module.package.version or UNKNOWN
        return self.read(stored, "AttributeError")

    def declared_binding(self, module: Module, name: str) -> Any:
        if (stored := module.attributes.get(name, MISSING)) is not MISSING:
            return stored
        if not (module.lazy or "__getattr__" in module.attributes) or name in ("__path__", "__all__"):
            return MISSING
        if name not in module.computed:
            if self.doubt is Doubt.UNKNOWN:
                return Maybe(UNKNOWN)
            found = module.lazy.lookup(self, name) if module.lazy else self._ask_hook(module, name)
            if module.state != "done" or found is MISSING:
                return found
            module.computed[name] = found
        return module.computed[name]

    def _ask_hook(self, module: Module, name: str) -> Any:
        """Return what a module's `__getattr__` returns for a name, or MISSING if it raises AttributeError."""
        answer, unseen = self._call_hook(module, name), self._is_open(module, name)
        if not isinstance(answer, Raised):
            return Maybe(UNKNOWN) if answer is UNKNOWN or (unseen and type(answer) is not Module) else answer
        if unseen:
            # Python calls `__getattr__` only for a name that the module lacks, and this module may have unseen names.
            # We trust the exception only if it is specific to this name, as numpy's are for its removed names.
            usual = self._call_hook(module, _UNHEARD_OF)
            if not isinstance(usual, Raised) or usual.site == answer.site:
                return MISSING if self.world.module(f"{module.name}.{name}") else Maybe(UNKNOWN)
        own = all(fault.name == f"{module.name}.{name}" for fault in answer.faults)
        if not (answer.site or own):
            raise answer
        if answer.is_a(AttributeError):
            module.refused.add(name)
            return MISSING
        if answer.kinds is None or not (answer.is_a(ImportError) or answer.faults):
            return Maybe(UNKNOWN)
        said = f" ({answer.text})" if answer.text else ""
        detail = f"needs {name} from {module.name}, which {module.package} refuses{said}"
        probe = f"from {module.name} import {name}"
        raise answer.copy([self.fault("missing-name", module.package.name, name, detail, probe)])

    def _call_hook(self, module: Module, name: str) -> Any:
        """Return the result of a module's `__getattr__`, or the exception that it raises."""
        world = self.world
        outer, world.risks, tries, world.open_tries = world.risks, set(), world.open_tries, 0
        try:
            return self.call(self.read(module.attributes["__getattr__"]), [name], {})
        except Raised as error:
            return error.with_traceback(None)
        finally:
            world.risks, world.open_tries = outer, tries

    def may_have_unseen(self, module: Module, name: str) -> bool:
        if self.world.is_patched(f"{module.name}.{name}") or module.state != "done":
            return True
        return name not in module.refused and self._is_open(module, name)

    def _is_open(self, module: Module, name: str, seen: tuple[Module, ...] = ()) -> bool:
        if (known := quirks.has_compiled_name(module, name)) is not None:
            return known
        if module.open or (name.startswith("__") and name != "__version__") or module.state != "done":
            return True
        if not module.path:
            return self.world.may_be_supplied(name)
        if module.source and module.source.effects.adds_globals and not module.lazy:
            return True
        return any(
            name in source.scope or self._is_open(source, name, (*seen, module))
            for source in module.star_sources
            if (source not in seen and not name.startswith("_"))
            or ("__all__" in source.scope and source not in seen)
        )

    # Classes and instances

    def _class_attribute(self, kind: Class, name: str) -> Any:
        if name in ("__name__", "__module__"):
            return kind.name if name == "__name__" else kind.module.name
        stored = class_binding(kind, name)
        if stored is MISSING:
            return (
                self.read(Maybe(UNKNOWN), "AttributeError") if self._class_may_have(kind, name) else MISSING
            )
        return self._bound(self.read(stored, "AttributeError"), kind, kind, name)

    def _class_may_have(self, kind: Class, name: str) -> bool:
        if name.startswith("_") or name in ("mro", "register") or not is_ordinary(kind):
            return True
        endings = tuple(f".{base.name}.{last}" for base in kind.lineage for last in (name, "*"))
        return (
            _is_stored_later(kind, name)
            or any(
                base.open or {"__slots__", "__init_subclass__"} & base.scope.keys() for base in kind.lineage
            )
            or any(base.node.decorator_list and base.fields is None for base in kind.lineage)
            or any(patched.endswith(endings) for patched in self.world.patched)
        )

    def _instance_attribute(self, instance: Instance, name: str) -> Any:
        kind = instance.kind
        if name == "__class__":
            return kind
        stored = class_binding(kind, name)
        if type(unwrapped(stored)) is not MethodDescriptor and name in instance.scope:
            value = self.read(instance.scope[name], "AttributeError")
            if instance.default is INPUT or not (instance.open or _is_stored_later(kind, name)):
                return value
            self.escape(value)
            return UNKNOWN
        if name == "__dict__":
            self.escape(instance)
        if stored is MISSING or type(unwrapped(stored)) is Opaque:
            self.risk("AttributeError")
            return instance.default
        value = self.read(stored, "AttributeError")
        if type(value) not in (Function, MethodDescriptor) and instance.open:
            return instance.default
        return self._bound(value, instance, kind, name)

    def _bound(self, value: Any, receiver: Any, kind: Class, name: str = "") -> Any:
        """Return the value of a class attribute as read through `receiver`: bind a method, or evaluate a property."""
        on_instance = type(receiver) is Instance
        if type(value) is Function:
            return Partial(value, (receiver,)) if on_instance else value
        if type(value) is MethodDescriptor:
            if value.kind == "property":
                return self.call(value.function, [receiver], {}) if on_instance else UNKNOWN
            return Partial(value.function, (kind,)) if value.kind == "classmethod" else value.function
        if type(value) is Class:
            return value
        # An enum's members are not the values that its body shows, and an instance may be a descriptor.
        if type(value) in (Instance, Partial) or not is_ordinary(kind) or _is_stored_later(kind, name):
            self.escape(value)
            return UNKNOWN
        return value

    def _function_attribute(self, function: Function, name: str) -> Any:
        if (
            name in ("__name__", "__module__") and not function.closure
        ):  # functools.wraps renames inner functions
            return function.name if name == "__name__" else function.module.name
        if name == "__globals__":
            return Namespace(function.module)
        if not name.startswith("__"):
            self.risk("AttributeError")
        return UNKNOWN

    def set_attribute(self, owner: Any, name: Any, value: Any) -> None:
        """Simulate `owner.name = value`. A value of MISSING deletes the attribute."""
        if type(owner) is Standard:
            if type(name) is str and not self.world.read_only_before:
                self.world.patched.add(f"{owner.path}.{name}".removeprefix("builtins."))
                set_standard_item(self, Standard(f"{owner.path}.{name}"), UNKNOWN, value)
            return
        if type(owner) not in (Module, Class, Instance):
            self.escape(value)
            return
        if self.is_read_only(owner):
            return
        if type(name) is not str or name in ("__class__", "__dict__", "__bases__"):
            self.escape((Namespace(owner) if type(owner) is Module else owner, value))
            return
        if type(owner) is Instance and (
            type(unwrapped(class_binding(owner.kind, name))) is MethodDescriptor
            or class_binding(owner.kind, "__setattr__") is not MISSING
        ):
            self.escape((owner, value) if owner.default is not INPUT else value)
            return
        if type(owner) is Module and owner is self.module and self.scope is owner.attributes:
            self.bind(name, value)
            return
        scope = owner.attributes if type(owner) is Module else owner.scope
        if not self.is_certain_for(owner):
            value = self.join([scope.get(name, MISSING), value])
        if value is MISSING:
            scope.pop(name, None)
        else:
            scope[name] = value
        if type(owner) is Instance and owner.open:
            self.escape(value)


def lineage_of(kind: Class, bases: list[Any]) -> list[Any]:
    """Return a class and its bases in the order of attribute lookup. A base that occurs twice keeps its later position."""
    chain: list[Any] = [kind]
    for base in bases:
        if type(base) is Class:
            chain += base.lineage
        elif not (type(base) is Standard and base in PLAIN_BASES):
            chain.append(base if type(base) is Standard else UNKNOWN)
    later: dict[int, Any] = {}
    for at, base in enumerate(reversed(chain)):
        later.setdefault(id(base) if type(base) is Class else -at - 1, base)
    lineage = list(reversed(later.values()))
    return lineage if len(lineage) <= 100 else [*lineage[:100], UNKNOWN]

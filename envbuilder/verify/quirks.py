"""Special cases for single packages, whose behaviour the interpreter cannot work out from their code."""

import ast
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement

from envbuilder.core.versions import allows, version
from envbuilder.verify.containers import KNOWN_OBJECT, items_of
from envbuilder.verify.effects import FunctionNode, dotted_name
from envbuilder.verify.faults import Consulted, Raised, raised
from envbuilder.verify.frame import Frame
from envbuilder.verify.package import PackageFiles
from envbuilder.verify.values import (
    MISSING,
    UNKNOWN,
    Class,
    Dict,
    Doubt,
    Extent,
    Function,
    Maybe,
    Module,
    Standard,
    VersionText,
    unwrapped,
)
from envbuilder.wheels.cache import digest, recall, remember
from envbuilder.wheels.distribution import Distribution

# These names behave like names of the standard library or of `packaging`, so the same models are used for them.
_SAME_AS = {
    "importlib_metadata": {
        name: f"importlib.metadata.{name}"
        for name in ("version", "metadata", "distribution", "packages_distributions", "PackageNotFoundError")
    },
    "packaging.version": dict.fromkeys(("parse", "Version"), "packaging.version.Version"),
    "packaging.specifiers": {"SpecifierSet": "packaging.specifiers.SpecifierSet"},
    "packaging.requirements": {"Requirement": "packaging.requirements.Requirement"},
    "pkg_resources": {"parse_version": "packaging.version.Version"},
    "typing_extensions": {name: f"typing.{name}" for name in ("Generic", "final", "override", "cast")},
}
# These subpackages have thousands of models. One is loaded only if an entry point names it.
CATALOGUES = ("transformers.models.", "diffusers.pipelines.", "diffusers.modular_pipelines.")
# The matrix's rules cover the features and the compiled libraries of these packages, so the proof skips them.
JUDGED_BY_THE_MATRIX = ("torch", "triton")
# Their libraries are chosen at run time by the CUDA version, which the matrix's rules judge.
CHOOSES_ITS_LIBRARY = (*JUDGED_BY_THE_MATRIX, "bitsandbytes")
# Other packages ship a generated file for each major version of these packages, and import only the matching one.
GENERATES_CODE = ("protobuf",)
# These wheels bundle every library that they link. The libraries are large, so they are not read.
SELF_CONTAINED = ("numpy", "scipy", "pandas", "pyarrow")


def adjust_module(frame: Frame, module: Module) -> None:
    """Correct a module of a special package after it was interpreted, by filling in values that were left unknown."""
    name = module.name.rpartition("_vendor.")[2]
    for attribute, path in _SAME_AS.get(name, {}).items():
        if attribute in module.scope:
            module.scope[attribute] = Standard(path)
    if module.name == "cv2" and frame.world.module("cv2.cv2") and not module.failure:
        try:  # cv2's __init__.py loads this extension without an import statement
            frame.import_module("cv2.cv2")
        except Raised as error:
            module.failure = error.copy()
    if module.name == "torch.torch_version" and "__version__" in module.scope:
        inner = frame.world.module("torch.version")
        if type(text := unwrapped(inner.scope.get("__version__")) if inner else None) is str:
            module.scope["__version__"] = VersionText(text)


def answer_call(frame: Frame, function: Function, arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
    """Return the result of a call that has a special case here, or MISSING for any other call."""
    module, name, first = function.module, function.name, arguments[0] if arguments else None
    if name == "is_available" and module.name == "torch.distributed":
        # The function's docstring says that the Linux wheels support it. A build from source may not.
        return (
            frame.world.setting.target.os == "linux" and bool(module.package.distribution.file)
        ) or UNKNOWN
    if name == "define_import_structure" and module.package.name == "transformers":
        prefix = keywords.get("prefix", "")
        return frame.new(Dict, {frozenset(): frame.new(Dict), _GATHERED: prefix})
    if name == "get_module" and module.name == "wandb.util" and type(first) is str and len(arguments) == 1:
        found = frame.find_module(first) if "." not in first and not keywords else UNKNOWN
        return None if found is MISSING else found
    return MISSING


def answer_construction(frame: Frame, kind: Class, arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
    """Return the result of calling a class that has a special case here, or MISSING for any other class."""
    if kind.name == "_LazyModule" and len(arguments) >= 3 and type(arguments[2]) is Dict:
        module = frame.world.module(arguments[0]) if type(arguments[0]) is str else None
        if module:
            return LazyTable(module, kind, arguments[2], keywords.get("extra_objects"))
    if kind.name == "RequirementCache" and kind.module.package.name == "lightning-utilities":
        if len(arguments) == 1 and not keywords and type(arguments[0]) is str:
            return _is_met(frame, arguments[0])
    if kind.module.name == "google.protobuf.descriptor":
        _refuse_old_generated_code(frame, kind)
    return MISSING


# Lightning


def _is_met(frame: Frame, text: str) -> Any:
    """Model `RequirementCache("torch>=2.1")`, which is true if that requirement is met."""
    with suppress(InvalidRequirement):
        requirement = Requirement(text)
        package = frame.world.installed(requirement.name)
        if isinstance(package, PackageFiles) and package.version and not requirement.extras:
            frame.world.causes.append(Consulted("version", package.name))
            return KNOWN_OBJECT if allows(str(requirement.specifier), package.version) else False
    return UNKNOWN


# protobuf


def _refuse_old_generated_code(frame: Frame, kind: Class) -> None:
    """Raise as protobuf 4 and later do for code that protoc generated before 3.19.

    See developers.google.com/protocol-buffers/docs/news/2022-05-06.
    """
    protobuf, world = kind.module.package, frame.world
    if kind.name not in ("FieldDescriptor", "EnumValueDescriptor") or frame.module.package is protobuf:
        return
    pure_python = world.environment.keys() & {"PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION", ""}
    if protobuf.extensions and version(protobuf.version).major >= 4 and not pure_python:
        detail = f"has generated code that is too old for {protobuf}"
        raise raised("TypeError", frame.fault("bad-call", protobuf.name, kind.name, detail))


# torch

_TORCH_STUBS = ("torch/_C/__init__.pyi", "torch/_C/_VariableFunctions.pyi")
_TORCH_LIBRARIES = ("torch/lib/libc10.so", "torch/lib/libtorch_python.so")


def has_compiled_name(module: Module, name: str) -> bool | None:
    """Return whether `torch` may get this name from its compiled extension. Return None if this check does not apply.

    Each such name is in one of the `_TORCH_STUBS`, or is a string in one of the `_TORCH_LIBRARIES`.
    """
    files = module.package.files
    if module.name in ("torch.cuda", "torch.sparse", "torch.cuda.sparse") and name.endswith("Tensor"):
        return True
    if module.name != "torch" or not module.source or module.failure or module.state != "done":
        return None
    if not all(path in files for path in (*_TORCH_STUBS, *_TORCH_LIBRARIES)):
        return None
    if name.startswith("_") or name in _stub_names(module.package):
        return True
    distribution = module.package.distribution
    topic = f"string-{digest(name)[:16]}"
    if (found := recall(distribution.key, topic, bool)) is None:
        found = any(f"{name}\0".encode() in library for library in _torch_libraries(distribution))
        remember(distribution.key, topic, found)
    return found


@lru_cache(maxsize=2)
def _stub_names(torch: PackageFiles) -> frozenset[str]:
    nodes = (node for path in _TORCH_STUBS for node in torch.source(path).statements)
    return frozenset(
        dotted_name(node.target) if isinstance(node, ast.AnnAssign) else getattr(node, "name", "")
        for node in nodes
    )


@lru_cache(maxsize=1)
def _torch_libraries(torch: Distribution) -> list[bytes]:
    return [torch.read(path, 2**27) for path in _TORCH_LIBRARIES]


def is_file_only(module: str) -> bool:
    """Return whether this module can only come from a file, although its package creates other modules at run time."""
    if module.startswith("transformers."):  # from version 5, old tokenizer modules are aliases with no file
        return not (module.endswith("_fast") or ".tokenization_" in module)
    return module.startswith("torch.") and not module.startswith(("torch._C", "torch.ops", "torch.classes"))


# Hugging Face's lazy modules

_GATHERED = "<the folder whose files are gathered>"


@dataclass(eq=False)
class LazyTable:
    """The lazy module of transformers, diffusers and trl: a table from a package's submodules to their names.

    Newer releases of transformers fill the table from the `__all__` of each file in a folder.
    """

    module: Module
    kind: Class
    structure: Dict
    extra: Any

    @cached_property
    def _table(self) -> tuple[dict[str, list[str]], bool]:
        """Map each name of the lazy module to its submodules, and say whether the table is known to be complete."""
        homes: dict[str, list[str]] = {}
        tables = [self.structure, *(part for part in self.structure.values() if type(part) is Dict)]
        whole = all(table.extent is not Extent.OPEN for table in tables)
        for place, listed in (pair for table in tables for pair in table.items()):
            if type(place) is str and place != _GATHERED:
                names, extent = items_of(unwrapped(listed))
                whole = whole and extent is not Extent.OPEN and all(type(name) is str for name in names)
                for name in names:
                    homes.setdefault(name if type(name) is str else "", []).append(place)
        return homes, whole

    def names(self) -> Iterator[str]:
        """Yield the names that the table lists, except those from `CATALOGUES` and from dummy placeholder modules."""
        for name, places in self._table[0].items():
            home = f"{self.module.name}.{places[0]}."
            if len(set(places)) == 1 and not home.startswith(CATALOGUES) and ".dummy_" not in home:
                yield name

    def lookup(self, frame: Frame, name: str) -> Any:
        if type(self.extra) is Dict and name in self.extra:
            return self.extra[name]
        homes, whole = self._table
        if places := set(homes.get(name, ())):
            return self._load(frame, places.pop(), name) if len(places) == 1 else Maybe(UNKNOWN)
        if frame.world.module(f"{self.module.name}.{name}"):
            return MISSING  # it is found as any other submodule is
        if place := self._gathered_home(name):
            return self._load_gathered(frame, place, name)
        known = whole and (self.extra is None or (type(self.extra) is Dict and not self.extra.extent))
        listed = name in self.structure or name in self.structure.get(frozenset(), ())
        return (
            MISSING if known and not listed and not name.endswith(self._derived_endings) else Maybe(UNKNOWN)
        )

    def _load(self, frame: Frame, place: str, name: str) -> Any:
        try:
            inner = frame.import_module(f"{self.module.name}.{place}")
        except Raised as error:
            # In older releases, `_get_module` turns whatever an import raises into a RuntimeError.
            wraps = any(dotted_name(node) == "RuntimeError" for node in self._nodes_of("_get_module"))
            raise (raised("RuntimeError", *error.faults) if wraps else error) from None
        found = frame.attribute(inner, name)
        return Maybe(UNKNOWN) if found is MISSING else found

    def _load_gathered(self, frame: Frame, place: str, name: str) -> Any:
        """Load a name that transformers found in the `__all__` of a submodule.

        If a library that the name needs is missing, transformers gives a placeholder and does not raise.
        """
        imports = frame.world.module("transformers.utils.import_utils")
        has_torch = imports and frame.call(frame.attribute(imports, "is_torch_available"), [], {})
        if has_torch is not True or frame.doubt is Doubt.UNKNOWN:
            return UNKNOWN
        try:
            return self._load(frame, place, name)
        except Raised as error:
            inner = frame.world.module(f"{self.module.name}.{place}")
            if all(fault.provider for fault in error.faults) and not _states_back_ends(inner):
                raise
            return UNKNOWN

    def _gathered_home(self, name: str) -> str | None:
        """Return the submodule whose `__all__` has the name."""
        if type(folder := self.structure.get(_GATHERED)) is not str:
            return None
        package, start = self.module.package, f"{self.module.name}."
        places = [
            place.removeprefix(start)
            for place, path in package.modules.items()
            if place.startswith(start + folder) and path.endswith(".py") and not path.endswith("/__init__.py")
            if not place.rpartition(".")[2].startswith(("modular_", "convert_"))
        ]
        # T5Model is in the folder t5, so search first in folders that are named like the class.
        places.sort(key=lambda place: (not name.lower().startswith(_folder_word(place)), place))
        for place in places:
            path = package.modules[start + place]
            if name.encode() in package.read(path) and name in _exported(package, path):
                return place
        return None

    @cached_property
    def _derived_endings(self) -> tuple[str, ...]:
        """The suffixes, such as "TokenizerFast", for which the lazy module's `__getattr__` falls back to another name."""
        calls = (node for node in self._nodes_of("__getattr__") if isinstance(node, ast.Call))
        tested = (
            call.args[0] for call in calls if dotted_name(call.func).endswith(".endswith") and call.args
        )
        return tuple(str(node.value) for node in tested if isinstance(node, ast.Constant))

    def _nodes_of(self, method: str) -> Iterator[ast.AST]:
        function = unwrapped(self.kind.scope.get(method))
        if (
            type(function) is Function
            and function.module.source
            and not isinstance(function.node, ast.Lambda)
        ):
            yield from ast.walk(function.module.source.whole(function.node))


def _folder_word(place: str) -> str:
    return place.rpartition(".")[0].rpartition(".")[2].replace("_", "")


def _exported(package: PackageFiles, path: str) -> set[object]:
    names: set[object] = set()
    for node in package.source(path).statements:
        if isinstance(node, ast.Assign) and dotted_name(node.targets[0]) == "__all__":
            names |= {part.value for part in ast.walk(node.value) if isinstance(part, ast.Constant)}
        elif isinstance(node, FunctionNode | ast.ClassDef) and _has_requires(node):
            names.add(node.name)
    return names


def _has_requires(node: FunctionNode | ast.ClassDef) -> bool:
    return any(dotted_name(getattr(call, "func", call)) == "requires" for call in node.decorator_list)


def _states_back_ends(module: Module | None) -> bool:
    statements = module.source.statements if module and module.source else ()
    return any(isinstance(node, FunctionNode | ast.ClassDef) and _has_requires(node) for node in statements)

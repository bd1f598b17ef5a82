"""Models of the standard library functions with which packages import each other and test what is installed."""

import json
import operator
import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from envbuilder.core.platforms import marker_environment
from envbuilder.core.versions import allows_python
from envbuilder.verify.builtin import BUILTINS, Model, pure
from envbuilder.verify.containers import KNOWN_OBJECT, compute, pairs_of
from envbuilder.verify.faults import Consulted, Raised, builtin_kinds, raised
from envbuilder.verify.frame import Frame
from envbuilder.verify.package import PackageFiles
from envbuilder.verify.signatures import dataclass_fields
from envbuilder.verify.values import (
    MISSING,
    UNKNOWN,
    Class,
    Dict,
    Extent,
    Function,
    List,
    MethodDescriptor,
    Module,
    Opaque,
    Partial,
    Standard,
    opaque_of,
)
from envbuilder.wheels.code import YOUR_CODE

# The names that each range of Python versions lacks. Source: each release's "What's new", at docs.python.org.
_LACKING_BY_RANGE = {
    ">=3.9": "fractions.gcd",
    ">=3.10": "collections.Mapping collections.MutableMapping collections.Sequence collections.MutableSequence "
    "collections.Iterable collections.Iterator collections.Callable collections.MutableSet collections.Set "
    "collections.Sized collections.Container collections.Hashable",
    ">=3.11": "inspect.getargspec inspect.formatargspec inspect.ArgSpec asyncio.coroutine",
    ">=3.12": "pkgutil.ImpImporter configparser.SafeConfigParser ssl.wrap_socket",
    "<3.9": "functools.cache typing.Annotated",
    "<3.10": "typing.ParamSpec typing.TypeAlias typing.TypeGuard typing.Concatenate itertools.pairwise",
    "<3.11": "typing.Self typing.Never typing.Required typing.NotRequired typing.Unpack enum.StrEnum datetime.UTC",
    "<3.12": "typing.override itertools.batched",
}
_LACKING_IN = {name: spec for spec, names in _LACKING_BY_RANGE.items() for name in names.split()}
# Functions under these names change none of their arguments, and raise nothing that a test for a package would catch.
_HARMLESS = ("logging", "warnings", "print", "os.path", "textwrap", "threading", "atexit", "time")
# These return objects of the standard library. Used in a `with` statement, such an object suppresses no exception.
_STANDARD_RESULTS = (*_HARMLESS, "open", "pathlib", "tempfile", "io", "contextlib.nullcontext")
_USUALLY_SET = re.compile(
    r"PATH|HOME|USER|LOGNAME|SHELL|PWD|LANG|TERM|LD_LIBRARY_PATH|CUDA_.*|CONDA_.*|VIRTUAL_ENV"
)
_MAX_QUANTIFIERS, _MAX_MATCHED = 5, 80


def standard_attribute(frame: Frame, owner: Standard, name: str) -> Any:
    path = f"{owner.path}.{name}".removeprefix("builtins.")
    setting = frame.world.setting
    if path in ("sys.version_info.major", "sys.version_info.minor"):
        return getattr(setting.python, name)
    if path in ("sys.platform", "os.name"):
        markers = marker_environment(setting.target.os, setting.target.machine, setting.python)
        return markers[path.replace(".", "_")]
    if spec := _LACKING_IN.get(path):
        lacking = allows_python(spec, setting.python) and not frame.world.is_patched(path)
        return MISSING if lacking else Standard(path)
    if name == "f_globals":  # the code is about to reach into its caller's module
        frame.world.running[-1].open = True
    if not is_known_name(path):
        frame.risk("AttributeError")
    return Standard(path) if len(path) < 200 else UNKNOWN


def is_known_name(path: str) -> bool:
    """Return whether this module lists a dotted name of the standard library, so that we know if it exists."""
    return (
        path in _KNOWN or path in _LACKING_IN or _is_below(path, _HARMLESS) or builtin_kinds(path) is not None
    )


@lru_cache(maxsize=4096)
def _is_below(path: str, names: tuple[str, ...]) -> bool:
    return any(path.startswith(name) and path[len(name) : len(name) + 1] in ("", ".", "(") for name in names)


def as_data(frame: Frame, value: Any) -> Any:
    """Return `sys.version_info` as a tuple with a recent patch release, and any other value as it is."""
    if type(value) is Standard and value.path == "sys.version_info":
        return (frame.world.setting.python.major, frame.world.setting.python.minor, 99, "final", 0)
    return value


def call_standard(frame: Frame, path: str, arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
    if model := MODELS.get(path):
        try:
            return model(frame, *(as_data(frame, value) for value in arguments), **keywords)
        except TypeError as error:
            if error.__traceback__ and error.__traceback__.tb_next:
                raise  # a bug inside the model function, and not a call with wrong arguments
    elif (kinds := builtin_kinds(path)) is not None:
        return Raised(kinds, text=arguments[0] if arguments and type(arguments[0]) is str else "")
    return unknown_standard_call(frame, path, (*arguments, *keywords.values()))


def unknown_standard_call(frame: Frame, path: str, given: tuple[Any, ...]) -> Any:
    if not _is_below(path, _HARMLESS):
        frame.risk()
        frame.escape(given)
    if path == "enum.global_enum" or path.endswith("._convert_"):
        frame.module.open = True
    if (result := opaque_of(*given)) is UNKNOWN and _is_below(path, _STANDARD_RESULTS):
        return Standard(f"{path}()")
    return result


# Imports


def _import_module(frame: Frame, name: Any, package: Any = None) -> Any:
    if type(name) is str and name.startswith("."):
        level = len(name) - len(name.lstrip("."))
        name = absolute_name(name[level:], level, package) if type(package) is str else UNKNOWN
    if type(name) is str and name:
        return frame.import_module(name)
    frame.risk()
    return opaque_of(name)


def absolute_name(name: str, level: int, package: str) -> str:
    """Return the module that `from ..name` means inside a package, or "" if that lies above the top."""
    parts = package.split(".") if package else []
    if level > len(parts):
        return ""
    return ".".join(filter(None, [*parts[: len(parts) - level + 1], name])) if level else name


def _dunder_import(frame: Frame, name: Any, *others: Any, **keywords: Any) -> Any:
    if others or keywords or type(name) is not str:
        frame.risk()
        return UNKNOWN
    frame.import_module(name)
    return frame.import_module(name.partition(".")[0])


def _find_spec(frame: Frame, name: Any, package: Any = None) -> Any:
    if type(name) is not str or not name or name.startswith("."):
        frame.risk()
        return opaque_of(name)
    found = frame.find_module(name)
    if found is MISSING:
        frame.world.causes.append(Consulted("absent", name, frame.module.package.name))
        return None
    return UNKNOWN if type(found) is Opaque else KNOWN_OBJECT


def installed_version(frame: Frame, name: Any) -> Any:
    package = frame.world.installed(name) if type(name) is str else UNKNOWN
    if package is MISSING:
        frame.world.causes.append(Consulted("absent", name))
        detail = f"asks for the version of {name}, which is not installed"
        raise raised(
            "PackageNotFoundError", frame.fault("missing-module", None, canonicalize_name(name), detail)
        )
    if not isinstance(package, PackageFiles):
        frame.risk("PackageNotFoundError")
        return opaque_of(name)
    frame.world.causes.append(Consulted("version", package.name))
    return package.version or UNKNOWN


def _metadata(frame: Frame, name: Any) -> Any:
    number = installed_version(frame, name)
    return frame.new(Dict, {"Version": number}, Extent.OPEN) if type(number) is str else number


def _packages_distributions(frame: Frame) -> Any:
    found: dict[str, list[str]] = {}
    for package in frame.world.packages.values():
        for name in package.modules or [package.name.replace("-", "_")]:
            if "." not in name:
                found.setdefault(name, []).append(package.name)
    mapping = {name: frame.new(List, owners) for name, owners in found.items()}
    return frame.new(Dict, mapping) if frame.world.setting.complete else Standard("importlib.distributions")


def get_standard_item(frame: Frame, owner: Standard, key: Any) -> Any:
    """Return `owner[key]`."""
    if owner.path == "sys.modules" and type(key) is str:
        found = frame.world.aliases.get(key) or frame.world.module(key) or UNKNOWN
        if type(found) is not Module or found.state != "running":
            frame.risk("KeyError")
        return found
    if owner.path == "importlib.distributions" and type(key) is str and (module := frame.world.module(key)):
        return frame.new(List, [module.package.name])
    if owner.path in ("os.environ", "sys.modules", "importlib.distributions"):
        frame.risk("KeyError")
        return UNKNOWN
    return owner if owner.path in ("typing.Generic", "typing.Protocol") else UNKNOWN


def standard_contains(frame: Frame, owner: Standard, item: Any) -> bool | Opaque:
    if owner.path == "os.environ":
        return False if _getenv(frame, item) is None else UNKNOWN
    return opaque_of(item) if owner.path != "sys.modules" else UNKNOWN


def set_standard_item(frame: Frame, owner: Standard, key: Any, value: Any) -> None:
    """Do `owner[key] = value`."""
    world = frame.world
    if world.read_only_before:
        return
    if owner.path == "os.environ":
        world.environment[key if type(key) is str else ""] = UNKNOWN
    elif owner.path == "sys.path":
        _extend_path(frame)
    elif owner.path == "sys.meta_path":
        _add_finder(frame, UNKNOWN)
    elif owner.path == "sys.modules" and value is not MISSING:
        _set_module(frame, key, value)
    else:
        frame.escape(value)


def _set_module(frame: Frame, name: Any, value: Any) -> Any:
    world = frame.world
    world.writes += 1
    if type(name) is not str:
        open_paths(frame)
    elif (module := world.module(name)) and module.state != "new":
        if value is not module:  # a module has put another object in its own place
            certain = frame.is_certain_for(module)
            module.lazy = value if certain and hasattr(value, "lookup") else None
            module.attributes, module.open = {}, module.open or module.lazy is None
    elif frame.is_certain_for(world.running[-1]) or not module:
        world.aliases[name] = value if type(value) is Module else UNKNOWN
    return UNKNOWN


def open_paths(frame: Frame) -> None:
    """Record that the running package may have created modules with unknown names, so that none is reported missing."""
    for module in (frame.module, frame.world.running[-1]):
        if top := frame.world.module(module.name.partition(".")[0]):
            top.open_path = True


def _extend_path(frame: Frame, *arguments: Any) -> None:
    frame.world.extends_path.add(frame.world.running[-1].package.name)


def _add_finder(frame: Frame, *arguments: Any) -> None:
    for module in (frame.module, frame.world.running[-1]):
        frame.world.finders[module.package.name].append(arguments[-1] if arguments else UNKNOWN)


def _loaded_module(frame: Frame, name: Any, default: Any = None) -> Any:
    """Model `sys.modules.get`. The result is known only for a module whose import is in progress, which must be there."""
    module = frame.world.module(name) if type(name) is str else None
    return module if module and module.state == "running" else UNKNOWN


def _update_modules(frame: Frame, other: Any = ()) -> None:
    pairs, extent = pairs_of(other)
    for name, value in [*pairs, *([(UNKNOWN, UNKNOWN)] if extent is Extent.OPEN else [])]:
        _set_module(frame, name, value)


# The machine


def _getenv(frame: Frame, key: Any, default: Any = None) -> Any:
    """Model `os.getenv`. A package's own variables are assumed to be unset, since they turn on optional features."""
    frame.world.causes.append(Consulted("state"))
    set_by_code = frame.world.environment.keys() & {key, ""} if type(key) is str else True
    of_the_user = frame.module.package.name == YOUR_CODE
    return UNKNOWN if set_by_code or of_the_user or _USUALLY_SET.fullmatch(key) else default


def _setenv(frame: Frame, key: Any = UNKNOWN, value: Any = None) -> Any:
    set_standard_item(frame, Standard("os.environ"), key, value)
    return UNKNOWN


def _platform(name: str) -> Model:
    def model(frame: Frame) -> Any:
        setting = frame.world.setting
        return marker_environment(setting.target.os, setting.target.machine, setting.python)[name]

    return model


def _exit(frame: Frame, status: Any = None) -> Any:
    raise raised("SystemExit")


# Decorators


def _unchanged(frame: Frame, value: Any, *others: Any, **keywords: Any) -> Any:
    return value


def _cache(frame: Frame, *arguments: Any, **keywords: Any) -> Any:
    decorates = arguments and type(arguments[0]) not in (int, type(None))
    return arguments[0] if decorates else Standard("typing.final")


def _dataclass(frame: Frame, kind: Any = MISSING, **options: Any) -> Any:
    if kind is MISSING:
        return Partial(Standard("dataclasses.dataclass"), (), options)
    if type(kind) is Class:
        kind.fields = dataclass_fields(kind) if options.get("init", True) is True else None
    return kind


def _context_manager(frame: Frame, function: Any) -> Any:
    return Partial(Standard("contextlib.manager"), (function,)) if type(function) is Function else UNKNOWN


def _regex(function: Callable[..., Any]) -> Model:
    """Model a function of `re`. It is really run only on patterns and texts that are too small to take long."""

    def model(frame: Frame, pattern: Any, *arguments: Any) -> Any:
        text = pattern.pattern if type(pattern) is re.Pattern else pattern
        simple = type(text) is str and len(text) < 200 and not re.search(r"\)[*+{]", text)
        simple = simple and len(re.findall(r"[*+{]|(?<![(*+])\?", text)) <= _MAX_QUANTIFIERS
        if simple and all(not isinstance(value, str) or len(value) <= _MAX_MATCHED for value in arguments):
            return compute(frame, function, (pattern, *arguments), {})
        return opaque_of(pattern, *arguments)

    return model


def _version(frame: Frame, text: Any) -> Any:
    return compute(frame, lambda value: Version(str(value)), (text,), {})


REGEX_METHODS = ("match", "search", "fullmatch", "findall", "split", "sub")
MODELS: dict[str, Model] = {
    **BUILTINS,
    "__import__": _dunder_import,
    "importlib.import_module": _import_module,
    "importlib.util.find_spec": _find_spec,
    "pkgutil.find_loader": _find_spec,
    "importlib.metadata.version": installed_version,
    "importlib.metadata.metadata": _metadata,
    "importlib.metadata.distribution": lambda frame, name: (installed_version(frame, name), UNKNOWN)[1],
    "importlib.metadata.packages_distributions": _packages_distributions,
    "sys.modules.get": _loaded_module,
    "sys.modules.setdefault": _set_module,
    "sys.modules.update": _update_modules,
    **{f"sys.path.{name}": _extend_path for name in ("append", "insert", "extend")},
    "site.addsitedir": _extend_path,
    **{f"sys.meta_path.{name}": _add_finder for name in ("append", "insert", "extend")},
    "sys.exit": _exit,
    "os.getenv": _getenv,
    "os.environ.get": _getenv,
    "os.environ.setdefault": _setenv,
    "os.environ.update": _setenv,
    "platform.system": _platform("platform_system"),
    "platform.machine": _platform("platform_machine"),
    "platform.python_implementation": _platform("platform_python_implementation"),
    "platform.python_version": lambda frame: f"{frame.world.setting.python}.99",
    **dict.fromkeys(
        (
            "typing.final", "typing.override", "typing.no_type_check", "typing.runtime_checkable",
            "abc.abstractmethod", "functools.total_ordering", "functools.update_wrapper",
        ),
        _unchanged,
    ),
    "typing.cast": lambda frame, kind, value: value,
    "functools.wraps": lambda frame, *arguments, **keywords: Standard("typing.final"),
    "functools.lru_cache": _cache,
    "functools.cache": _cache,
    "functools.cached_property": lambda frame, function: MethodDescriptor("property", function),
    "functools.partial": lambda frame, callee, /, *arguments, **keywords: Partial(callee, arguments, keywords),
    "dataclasses.dataclass": _dataclass,
    "contextlib.contextmanager": _context_manager,
    "contextlib.suppress": lambda frame, *kinds: Partial(Standard("contextlib.suppress"), kinds),
    "collections.OrderedDict": BUILTINS["dict"],
    **{f"operator.{name}": pure(getattr(operator, name)) for name in ("lt", "le", "eq", "ne", "ge", "gt")},
    **{f"re.{name}": _regex(getattr(re, name)) for name in ("compile", *REGEX_METHODS)},
    "json.loads": pure(json.loads),
    "re.escape": pure(re.escape),
    # These are not in the standard library, but their behaviour is as stable. quirks.py maps the names.
    "packaging.version.Version": _version,
    "packaging.specifiers.SpecifierSet": pure(SpecifierSet),
    "packaging.requirements.Requirement": pure(Requirement),
}  # fmt: skip
_KNOWN = {
    ".".join(parts[:end])
    for parts in (path.split(".") for path in MODELS)
    for end in range(1, len(parts) + 1)
} | {"sys.version_info"}

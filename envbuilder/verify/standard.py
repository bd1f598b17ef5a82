"""The parts of the standard library, and of `packaging`, with which packages test what is installed."""

import builtins
import json
import operator
import re
from collections.abc import Callable
from functools import cache
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envbuilder.core.platforms import marker_environment
from envbuilder.verify.package import Package
from envbuilder.verify.values import (
    CONTAINERS,
    MAX_LENGTH,
    MISSING,
    UNKNOWN,
    Method,
    Module,
    Opaque,
    Raised,
    Standard,
    blend,
    is_plain,
)
from envbuilder.verify.world import World

_SAME_AS = {"importlib_metadata": "importlib.metadata", "typing_extensions": "typing", "builtins": ""}
_MAX_TEXT = 1000


def _pattern(function: Callable[..., Any]) -> Callable[..., Any]:
    """Only patterns and texts so small that no match can take long."""

    def bounded(pattern: str, text: str) -> Any:
        simple = not re.search(r"\)[*+{]", pattern) and len(re.findall(r"[*+{?]", pattern)) <= 5
        return function(pattern, text) if simple and len(text) <= 60 else UNKNOWN

    return bounded


# Each takes and gives plain data.
_PURE: dict[str, Callable[..., Any]] = {
    **{
        name: getattr(builtins, name)
        for name in ("int", "str", "float", "len", "min", "max", "sorted", "set", "frozenset")
    },
    **{f"operator.{name}": getattr(operator, name) for name in ("lt", "le", "eq", "ne", "ge", "gt")},
    **{
        f"re.{name}": _pattern(getattr(re, name))
        for name in ("match", "search", "fullmatch", "findall", "split")
    },
    "json.loads": json.loads,
    "packaging.version.parse": Version,
    "packaging.version.Version": Version,
    "packaging.specifiers.SpecifierSet": SpecifierSet,
    "packaging.requirements.Requirement": Requirement,
    "pkg_resources.parse_version": Version,
    # Nothing is set: what a variable turns on is a feature that the user chose.
    "os.getenv": lambda key, default=None: default,
    "os.environ.get": lambda key, default=None: default,
}
_METHODS: dict[type, str] = {
    str: "lower upper strip lstrip rstrip split rsplit partition rpartition startswith endswith replace join "
    "isdigit isnumeric count find removeprefix removesuffix",
    re.Match: "group groups groupdict",
    SpecifierSet: "contains",
    dict: "get items keys values copy",
    list: "copy",
    set: "copy union",
}
_FIELDS: dict[type, str] = {
    Version: "major minor micro release base_version public local is_devrelease is_prerelease dev pre post",
    Requirement: "name specifier extras",
}
CHANGES = (
    "append",
    "extend",
    "add",
    "update",
    "insert",
    "remove",
    "pop",
    "clear",
    "setdefault",
    "discard",
    "sort",
)
_TYPES = {
    name: getattr(builtins, name) for name in ("str", "int", "bool", "float", "tuple", "list", "dict", "set")
}
TYPES: dict[str, type] = {**_TYPES, "packaging.version.Version": Version}


@cache
def stand_in(module: str) -> Standard | None:
    """The modules that are taken for what they are known to do, wherever a copy of them lies."""
    if found := re.search(
        r"(?:\A|[._]vendor\.|\.extern\.)(packaging\.(version|specifiers|requirements))\Z", module
    ):
        return Standard(found[1])
    return Standard(_SAME_AS[module]) if module == "importlib_metadata" else None


def standard_attribute(world: World, owner: Standard, name: str) -> Any:
    path = f"{_SAME_AS.get(owner.path, owner.path)}.{name}".removeprefix(".")
    python, target = world.setting.python, world.setting.target
    if name == "TYPE_CHECKING":
        return False
    if path.startswith("sys.version_info."):
        return {"major": python.major, "minor": python.minor}.get(name, UNKNOWN)
    if path in ("sys.platform", "os.name"):
        return marker_environment(target.os, target.machine, python)[path.replace(".", "_")]
    return Standard(path)


def as_data(world: World, value: Any) -> Any:
    """`sys.version_info` where it is used as a tuple, with a recent patch release."""
    if type(value) is Standard and value.path == "sys.version_info":
        return (world.setting.python.major, world.setting.python.minor, 99)
    return value


def data_attribute(value: Any, name: str) -> Any:
    if name in _FIELDS.get(type(value), "").split():
        return getattr(value, name)
    return Method(value, name)


def call_standard(
    world: World, user: Package, path: str, arguments: list[Any], keywords: dict[str, Any]
) -> Any:
    first = arguments[0] if arguments else None
    if path in _PURE:
        return _pure(world, _PURE[path], arguments, keywords)
    if path in ("list", "tuple", "dict") and not keywords and id(first) not in world.changed:
        if not arguments or type(first) is dict or (path != "dict" and isinstance(first, CONTAINERS)):
            return TYPES[path](*arguments[:1])
    if path in ("collections.OrderedDict", "dict") and not arguments:
        return dict(keywords)
    if path.startswith("platform.") and not arguments:
        target = world.setting.target
        return marker_environment(target.os, target.machine, world.setting.python).get(
            path.replace(".", "_"), UNKNOWN
        )
    if path == "importlib.util.find_spec" and type(first) is str:
        found = world.find(first, user)
        if found is MISSING:
            world.last_absence = len(world.consulted)
            return None
        return UNKNOWN if type(found) is Opaque else Standard("importlib.spec")
    if path == "importlib.metadata.packages_distributions":
        return Standard("importlib.distributions")
    if (
        path.startswith("importlib.metadata.")
        and type(first) is str
        and path.endswith(("version", "metadata", "distribution"))
    ):
        package = world.installed(first)
        if package is MISSING:
            world.last_absence = len(world.consulted)
            raise Raised(
                ("PackageNotFoundError", "ModuleNotFoundError", "ImportError", "Exception", "BaseException")
            )
        if isinstance(package, Package):
            return version_of(world, package) if path.endswith("version") else Standard("importlib.spec")
    world.unsure += 1
    return blend(*arguments, *keywords.values())


def distributions_of(world: World, module: Any) -> Any:
    """An entry of `importlib.metadata.packages_distributions()`."""
    found = world.module(module) if type(module) is str else None
    return [found.package.name] if isinstance(found, Module) else UNKNOWN


def version_of(world: World, package: Package) -> Any:
    if not package.version:
        return UNKNOWN
    world.versions[package.version] = package.name
    world.consulted.append(package.name)
    return package.version


def call_method(
    world: World, method: Method, arguments: list[Any], keywords: dict[str, Any], sure: bool
) -> Any:
    value, name = method.value, method.name
    if isinstance(value, list | dict | set) and name in CHANGES:
        return _change(world, value, name, arguments, sure and not keywords)
    if name not in _METHODS.get(type(value), "").split():
        return blend(*arguments)
    if type(value) is dict and name != "copy":
        if name != "get":
            return UNKNOWN if id(value) in world.changed else list(getattr(value, name)())
        if not (arguments and is_plain(arguments[0])) or isinstance(arguments[0], list | dict | set):
            return blend(*arguments[:1])
        return UNKNOWN if id(value) in world.changed else value.get(*arguments[:2])
    if id(value) in world.changed or (type(value) is str and len(value) > _MAX_TEXT):
        return UNKNOWN
    return _pure(world, getattr(value, name), arguments, keywords)


def _change(world: World, value: Any, name: str, arguments: list[Any], sure: bool) -> Any:
    """What is added is kept even where it is not sure, since a table is asked what it holds."""
    many = name in ("extend", "update")
    added = arguments[0] if len(arguments) == 1 else UNKNOWN
    fits = type(added) is dict if type(value) is dict else type(value) is list or is_plain(added)
    adds = fits and (isinstance(added, CONTAINERS) if many else name in ("append", "add"))
    if adds and len(value) < MAX_LENGTH:
        try:
            getattr(value, name)(added)
        except (TypeError, AttributeError):
            sure = False
    if not (adds and sure) or id(added) in world.changed:
        world.changed[id(value)] = value
    return UNKNOWN


def _pure(world: World, function: Callable[..., Any], arguments: list[Any], keywords: dict[str, Any]) -> Any:
    given = [as_data(world, value) for value in (*arguments, *keywords.values())]
    short = all(type(value) is not str or len(value) <= _MAX_TEXT for value in given)
    if short and is_plain(given) and not any(id(value) in world.changed for value in given):
        try:
            result = function(*given[: len(arguments)], **keywords)
            return UNKNOWN if type(result) is str and len(result) > MAX_LENGTH else result
        except Exception:  # whatever the code makes of it, it is not about what is installed
            pass
    world.unsure += 1
    return blend(*given)

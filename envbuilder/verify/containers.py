"""Operations on strings, tuples, lists, sets and dicts, of which some items may be unknown."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envbuilder.verify.effects import MUTATING_METHODS
from envbuilder.verify.faults import Raised, raised
from envbuilder.verify.frame import Frame
from envbuilder.verify.values import (
    MAX_LENGTH,
    MISSING,
    SCALARS,
    UNKNOWN,
    Class,
    Dict,
    Extent,
    Function,
    Instance,
    List,
    Maybe,
    Module,
    Mutable,
    Opaque,
    Partial,
    Set,
    Standard,
    VersionText,
    is_plain,
    opaque_of,
)

_MAX_TEXT = 1000  # Python itself computes only with strings that are this short
_STRING_METHODS = (
    "lower upper strip lstrip rstrip split rsplit splitlines partition rpartition startswith endswith replace join "
    "isdigit isnumeric isdecimal isalpha isupper islower isidentifier count find removeprefix removesuffix format "
    "title capitalize"
)
_PURE_METHODS: dict[type, frozenset[str]] = {
    kind: frozenset(names.split())
    for kind, names in {
        str: _STRING_METHODS,
        VersionText: _STRING_METHODS,
        re.Match: "group groups groupdict",
        SpecifierSet: "contains",
        frozenset: "union intersection difference",
        Set: "union intersection difference",
    }.items()
}
FIELDS: dict[type, list[str]] = {
    Version: "major minor micro release base_version public local is_devrelease is_prerelease dev pre post".split(),  # noqa: SIM905
    Requirement: ["name", "specifier"],
}
_WIDE_FORMAT = re.compile(r"[%:][^a-z}]*(\d{4}|[*{])")  # "%99999999d" would fill the memory
_NEVER_FALSE = (Module, Function, Partial, Raised)
KNOWN_OBJECT = Standard("object()")  # an object that is known to exist, though its value is unknown


def truth(value: Any) -> bool | Opaque:
    kind = type(value)
    if kind is bool or kind is Opaque:
        return value  # type: ignore[no-any-return]
    if kind in SCALARS or kind is tuple:
        return bool(value)
    if isinstance(value, Mutable):
        return UNKNOWN if value.extent else bool(value)
    if kind is Instance:
        classes = value.kind.lineage
        plain = all(
            type(base) is Class and not {"__bool__", "__len__"} & base.scope.keys() for base in classes
        )
        return True if plain else value.default
    certain = kind in _NEVER_FALSE or (kind is Class and not value.metaclass) or is_known_object(value)
    return True if certain else UNKNOWN


def is_known_object(value: Any) -> bool:
    """Return whether a value of the standard library is certainly neither None nor false: a module or a built-in."""
    return type(value) is Standard and (value is KNOWN_OBJECT or value.path.isidentifier())


def items_of(value: Any) -> tuple[list[Any], Extent]:
    """Return the known items that a loop over the value would give, and how complete that list is."""
    kind = type(value)
    if kind is tuple or kind is str:
        return list(value), Extent.EXACT
    if kind is frozenset or kind is Set:
        return sorted(value, key=repr), getattr(value, "extent", Extent.EXACT)
    if kind is List or kind is Dict:
        return list(value), value.extent
    return [], Extent.OPEN


def contains(container: Any, item: Any) -> bool | Opaque:
    kind = type(container)
    if kind in (str, VersionText, SpecifierSet):
        try:
            return item in container if type(item) in SCALARS else opaque_of(item)
        except (TypeError, ValueError):
            return UNKNOWN
    if type(item) not in SCALARS and not (type(item) is tuple and is_plain(item)):
        return opaque_of(container, item)
    extent = getattr(container, "extent", Extent.EXACT)
    if kind not in (tuple, frozenset, List, Set, Dict) or extent is Extent.OPEN:
        return opaque_of(container)
    if _holds(container, item):
        certain = type(container[item]) is not Maybe if kind is Dict else not extent
        return True if certain else UNKNOWN
    # The keys of a Dict and the members of a Set are always fully known values.
    return False if kind in (Dict, Set) or all(map(is_plain, container)) else opaque_of(*container)


def _holds(container: Any, item: Any) -> bool:
    try:
        return item in container
    except (TypeError, ValueError):
        return False


def is_key(value: Any) -> bool:
    return type(value) in SCALARS or (type(value) is tuple and all(map(is_key, value)))


def get_item(frame: Frame, container: Any, key: Any) -> Any:
    kind = type(container)
    if kind is Dict and is_key(key) and container.extent is not Extent.OPEN:
        if key not in container:
            raise raised("KeyError")
        return frame.read(container[key], "KeyError")
    indexed = kind in (tuple, str, VersionText, re.Match) or (kind is List and not container.extent)
    if indexed and type(key) in (int, slice):
        try:
            found = container[key]
            return frame.new(List, found) if type(found) is list else found
        except (IndexError, TypeError, ValueError):
            pass
    if isinstance(container, Mutable) or kind is tuple:  # the caller may change whichever item it got
        for part in container.values() if kind is Dict else container:
            if isinstance(part, Mutable):
                frame.escape(part)
    frame.risk("KeyError", "IndexError", "LookupError", "TypeError")
    return opaque_of(container, key)


def set_item(frame: Frame, container: Any, key: Any, value: Any, *, certain: bool = True) -> None:
    """Simulate `container[key] = value`. A value of MISSING deletes the item.

    With `certain` false, the assignment may not happen, so the old item remains possible too.
    """
    if not isinstance(container, Mutable):
        frame.escape(container)
        frame.escape(value)
        return
    if frame.is_read_only(container):
        return
    if type(container) is not Dict or not is_key(key) or len(container) > MAX_LENGTH:
        frame.escape(container)
    elif certain and frame.is_certain_for(container):
        container.pop(key, None) if value is MISSING else container.update({key: value})
    elif (joined := frame.join([container.get(key, MISSING), value])) is not MISSING:
        container[key], container.extent = joined, max(container.extent, Extent.AT_MOST)
    if container.extent is Extent.OPEN:
        frame.escape(value)


def add_items(frame: Frame, container: List | Set, items: Sequence[Any], extent: Extent) -> None:
    if frame.is_read_only(container):
        return
    if len(container) + len(items) > MAX_LENGTH:
        items, extent = (), Extent.OPEN
    if isinstance(container, Set):
        container.update(filter(is_key, items))
        extent = extent if all(map(is_key, items)) else Extent.OPEN
    else:
        container.extend(items)
    if extent is Extent.OPEN or container.extent is Extent.OPEN:
        frame.escape(container)
        frame.escape(tuple(items))
    elif extent or not frame.is_certain_for(container):
        container.extent = Extent.AT_MOST


def pairs_of(value: Any) -> tuple[list[tuple[Any, Any]], Extent]:
    """Return the keys and values that `dict.update` would take from a value."""
    if type(value) is Dict:
        return list(value.items()), value.extent
    items, extent = items_of(value)
    pairs = [item for item in items if type(item) is tuple and len(item) == 2]
    return pairs, extent if len(pairs) == len(items) else Extent.OPEN


def update_dict(frame: Frame, container: Dict, other: Any) -> None:
    pairs, extent = pairs_of(other)
    for key, value in pairs:
        certain = type(value) is not Maybe and (type(other) is Dict or not extent)
        set_item(frame, container, key, value, certain=certain)
    if extent is Extent.OPEN:
        frame.escape(container)


def call_method(
    frame: Frame, value: Any, name: str, arguments: Sequence[Any], keywords: dict[str, Any]
) -> Any:
    kind, first = type(value), arguments[0] if arguments else MISSING
    if name in _PURE_METHODS.get(kind, ()):
        if name == "format" and is_wide_format(value):
            return UNKNOWN
        return compute(frame, getattr(value, name), arguments, keywords, value)
    if kind is Dict:
        return _call_dict_method(frame, value, name, arguments, keywords)
    if kind in (List, Set):
        if name == "copy":
            return frame.new(kind, value, value.extent)
        if name in ("append", "add", "extend", "update") and len(arguments) == 1:
            add_items(
                frame, value, *(([first], Extent.EXACT) if name in ("append", "add") else items_of(first))
            )
            return None
        if name in ("sort", "reverse", "remove", "discard"):
            add_items(frame, value, (), Extent.AT_MOST)
            return None
        if name in MUTATING_METHODS or name.endswith("_update"):
            frame.escape((value, *arguments))
    frame.risk()
    return opaque_of(value, *arguments)


def _call_dict_method(
    frame: Frame, value: Dict, name: str, arguments: Sequence[Any], keywords: dict[str, Any]
) -> Any:
    first, default = (*arguments, MISSING)[0], (*arguments[1:], None)[0]
    if name == "copy":
        return frame.new(Dict, value, value.extent)
    if name in ("keys", "values", "items"):
        pairs = [
            (key, UNKNOWN if value.extent is Extent.OPEN else item.value if type(item) is Maybe else item)
            for key, item in value.items()
        ]
        at = {"keys": 0, "values": 1, "items": slice(None)}[name]
        return frame.new(List, [pair[at] for pair in pairs], value.extent)  # type: ignore[call-overload]
    if name == "update":
        for other in (*arguments, frame.new(Dict, keywords)):
            update_dict(frame, value, other)
        return None
    if name in ("get", "pop", "setdefault") and type(found := contains(value, first)) is bool:
        if name == "pop" and not found and len(arguments) < 2:
            raise raised("KeyError")
        result = value[first] if found else default
        if name == ("pop" if found else "setdefault"):
            set_item(frame, value, first, MISSING if found else default)
        return result
    if name == "setdefault" and is_key(first) and value.extent is Extent.AT_MOST:
        set_item(frame, value, first, default, certain=False)
    elif name == "get":
        get_item(frame, value, UNKNOWN)
    else:
        frame.escape((value, *arguments))
        frame.risk()
    return opaque_of(value, *arguments)


def is_wide_format(text: str) -> bool:
    return len(text) > _MAX_TEXT or bool(_WIDE_FORMAT.search(text))


def compute(
    frame: Frame, function: Callable[..., Any], arguments: Sequence[Any], keywords: dict[str, Any], *also: Any
) -> Any:
    """Call one of Python's own pure functions, if its arguments and the values in `also` are all known."""
    given = (*arguments, *keywords.values(), *also)
    if all(is_plain(value) and not (type(value) is str and len(value) > _MAX_TEXT) for value in given):
        try:
            return _adopted(frame, function(*arguments, **keywords))
        except Exception:  # our Python or our `packaging` may be stricter than the target's
            pass
    frame.risk()
    return opaque_of(*given)


def _adopted(frame: Frame, value: Any) -> Any:
    """Convert a real Python result to the interpreter's own kind of value, or to UNKNOWN if it is too large."""
    kind = type(value)
    if kind in (str, bytes, tuple, list, set, dict) and len(value) > MAX_LENGTH:
        return UNKNOWN
    if kind is int and value.bit_length() > 128:
        return UNKNOWN
    if kind is dict:
        return frame.new(Dict, {key: _adopted(frame, item) for key, item in value.items()})
    if kind in (list, set):
        return frame.new(List if kind is list else Set, [_adopted(frame, item) for item in value])
    return value if kind in SCALARS or kind is tuple or isinstance(value, Mutable) else UNKNOWN

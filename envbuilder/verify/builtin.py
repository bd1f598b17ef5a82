"""Simulate Python's built-in functions on values that may be unknown."""

from collections.abc import Callable
from typing import Any

from packaging.version import Version

from envbuilder.verify.containers import add_items, compute, items_of, truth, update_dict
from envbuilder.verify.faults import Raised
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
    MethodDescriptor,
    Module,
    Mutable,
    Namespace,
    Opaque,
    Set,
    Standard,
    Super,
    opaque_of,
    unwrapped,
)

Model = Callable[..., Any]  # takes the frame, and then the call's own arguments

_TYPES: dict[str, type] = {
    **{kind.__name__: kind for kind in (str, bytes, int, bool, float, tuple, list, set, frozenset, dict)},
    "packaging.version.Version": Version,
}


def pure(function: Callable[..., Any]) -> Model:
    """Return the model of a function without side effects, which is really called if all of its arguments are known."""
    return lambda frame, /, *arguments, **keywords: compute(frame, function, arguments, keywords)


def _collection(kind: type[List] | type[Set]) -> Model:
    def model(frame: Frame, value: Any = ()) -> Any:
        if type(value) is Opaque:
            return value
        made = frame.new(kind)
        add_items(frame, made, *items_of(value))
        return made

    return model


def _tuple(frame: Frame, value: Any = ()) -> Any:
    items, extent = items_of(value)
    if extent:
        frame.escape(value)
    return opaque_of(value) if extent else tuple(items)


def _dict(frame: Frame, value: Any = (), /, **keywords: Any) -> Any:
    made = frame.new(Dict)
    for other in (value, frame.new(Dict, keywords)):
        update_dict(frame, made, other)
    return made


def _from_keys(frame: Frame, keys: Any, value: Any = None) -> Any:
    items, extent = items_of(keys)
    return _dict(frame, frame.new(List, [(key, value) for key in items], extent))


def _len(frame: Frame, value: Any) -> Any:
    items, extent = items_of(value)
    return opaque_of(value) if extent else len(items)


def _over_items(function: Callable[..., Any]) -> Model:
    """Return the model of `zip`, `enumerate` or `reversed`. These also work when the items' values are unknown."""

    def model(frame: Frame, *values: Any) -> Any:
        listed = [(value, Extent.EXACT) if type(value) is int else items_of(value) for value in values]
        if any(extent for _, extent in listed) or sum(type(value) is int for value in values) > (
            function is enumerate
        ):
            frame.escape(values)
            return opaque_of(*values)
        return compute_list(frame, lambda: function(*(items for items, _ in listed)))

    return model


def compute_list(frame: Frame, make: Callable[[], Any]) -> Any:
    try:
        return frame.new(List, make())
    except (TypeError, ValueError):
        return UNKNOWN


def _range(frame: Frame, *bounds: Any) -> Any:
    if all(type(bound) is int and abs(bound) <= MAX_LENGTH // 100 for bound in bounds):
        return compute_list(frame, lambda: range(*bounds))
    return opaque_of(*bounds)


def _sorted(frame: Frame, value: Any, **options: Any) -> Any:
    items, extent = items_of(value)
    if not (extent or options) and type(result := compute(frame, sorted, (tuple(items),), {})) is List:
        return result
    return value if type(value) is Opaque else frame.new(List, items, max(extent, Extent.AT_MOST))


def _map(frame: Frame, function: Any, value: Any) -> Any:
    """Model `map`. It is lazy, so only built-in types, which have no side effects, are applied at once."""
    items, extent = items_of(value)
    if type(function) is Standard and function.path in _TYPES and not extent:
        return frame.new(List, [frame.call(function, [item], {}) for item in items])
    frame.escape(value)
    return opaque_of(value)


def _quantifier(decisive: bool) -> Model:
    """Return the model of `any` or `all`. `decisive` is the truth value that ends the search: True for `any`."""

    def model(frame: Frame, value: Any) -> Any:
        items, extent = items_of(value)
        truths = list(map(truth, items))
        if decisive in truths and not extent:
            return decisive
        if extent is Extent.OPEN or any(found is not (not decisive) for found in truths):
            return opaque_of(value, *truths)
        return not decisive

    return model


def _isinstance(frame: Frame, value: Any, kinds: Any) -> Any:
    answers = [_is_instance_of(value, kind) for kind in (kinds if type(kinds) is tuple else (kinds,))]
    return True in answers or (opaque_of(value) if None in answers else False)


def _is_instance_of(value: Any, kind: Any) -> bool | None:
    builtin = _TYPES.get(kind.path) if type(kind) is Standard else None
    plain_class = (
        type(kind) is Class and not kind.metaclass and all(type(base) is Class for base in kind.lineage)
    )
    if type(value) in SCALARS or type(value) is tuple or isinstance(value, Mutable):
        return isinstance(value, builtin) if builtin else False if plain_class else None
    if type(value) is Instance and type(kind) is Class and kind in value.kind.lineage:
        return True
    if type(value) in (Function, Class, Module):
        if type(kind) is Standard and kind.path == "type":
            return type(value) is Class
        return False if builtin else None
    return None


def _callable(frame: Frame, value: Any) -> Any:
    if type(value) in (Function, Class):
        return True
    return False if type(value) in SCALARS else opaque_of(value)


def _getattr(frame: Frame, value: Any, name: Any, default: Any = MISSING) -> Any:
    if type(name) is not str:
        frame.risk("AttributeError")
        return opaque_of(value, name)
    if default is MISSING:
        return frame.required_attribute(value, name)
    found, certain = _probe(frame, value, name)
    return default if found is MISSING else found if certain else opaque_of(value, found)


def _hasattr(frame: Frame, value: Any, name: Any) -> Any:
    if type(name) is not str:
        return opaque_of(value, name)
    found, certain = _probe(frame, value, name)
    return found is not MISSING and (certain or opaque_of(value, found))


def _probe(frame: Frame, value: Any, name: str) -> tuple[Any, bool]:
    """Look up an attribute. Return its value or MISSING, and whether the lookup is sure not to raise instead."""
    world = frame.world
    outer, world.risks, tries, world.open_tries = world.risks, set(), world.open_tries, 0
    try:
        found = frame.attribute(value, name)
        return found, not world.risks
    except Raised as error:
        if error.is_a(AttributeError):
            return MISSING, True
        raise
    finally:
        world.risks, world.open_tries = outer, tries


def _dir(frame: Frame, value: Any = MISSING) -> Any:
    module = frame.module if value is MISSING and frame.scope is frame.module.scope else value
    if type(module) is not Module or module.state == "new":
        return opaque_of(value)
    unseen = module.open or module.lazy or module.star_sources or "__dir__" in module.attributes
    unseen = unseen or bool(module.source and module.source.effects.adds_globals)
    doubtful = module.is_folder or any(type(stored) is Maybe for stored in module.attributes.values())
    extent = Extent.OPEN if unseen else Extent.AT_MOST if doubtful else Extent.EXACT
    return frame.new(List, sorted(module.attributes), extent)


def _vars(frame: Frame, value: Any = MISSING) -> Any:
    if value is not MISSING:
        frame.escape(value)
        return Namespace(value) if type(value) is Module else opaque_of(value)
    if frame.building:
        frame.building.open = True
    if frame.scope is frame.module.scope:
        return Namespace(frame.module)
    frame.escape(tuple(map(unwrapped, frame.scope.values())))
    return UNKNOWN


def _exec(frame: Frame, *arguments: Any, **keywords: Any) -> Any:
    frame.risk()
    frame.escape((*arguments, *keywords.values()) if arguments[1:] or keywords else _vars(frame))
    return UNKNOWN


def _super(frame: Frame, kind: Any = MISSING, receiver: Any = MISSING) -> Any:
    function = frame.function
    if (
        kind is MISSING
        and function
        and (parameters := [*function.node.args.posonlyargs, *function.node.args.args])
    ):
        kind, receiver = function.owner, unwrapped(frame.scope.get(parameters[0].arg, UNKNOWN))
    if type(kind) is Class and type(receiver) in (Instance, Class):
        return Super(kind, receiver)
    frame.escape(receiver)
    return opaque_of(receiver)


def _type(frame: Frame, value: Any) -> Any:
    return value.kind if type(value) is Instance and not value.open else opaque_of(value)


def _next(frame: Frame, value: Any, default: Any = MISSING) -> Any:
    """Model `next` as returning an unknown value. Iterators are stored as lists, which do not track a position."""
    frame.escape(value)
    frame.risk("StopIteration")
    return opaque_of(value)


BUILTINS: dict[str, Model] = {
    **{kind.__name__: pure(kind) for kind in (int, float, str, repr, min, max, abs, sum)},
    "frozenset": pure(frozenset),
    "bool": lambda frame, value=False: truth(value),
    "list": _collection(List),
    "set": _collection(Set),
    "tuple": _tuple,
    "dict": _dict,
    "dict.fromkeys": _from_keys,
    "len": _len,
    "zip": _over_items(zip),
    "enumerate": _over_items(enumerate),
    "reversed": _over_items(reversed),
    "range": _range,
    "sorted": _sorted,
    "map": _map,
    "next": _next,
    "any": _quantifier(True),
    "all": _quantifier(False),
    "isinstance": _isinstance,
    "issubclass": lambda frame, kind, base: opaque_of(kind),
    "callable": _callable,
    "getattr": _getattr,
    "hasattr": _hasattr,
    "setattr": lambda frame, owner, name, value: frame.set_attribute(owner, name, value),
    "delattr": lambda frame, owner, name: frame.set_attribute(owner, name, MISSING),
    "dir": _dir,
    "vars": _vars,
    "locals": _vars,
    "globals": lambda frame: Namespace(frame.module),
    "exec": _exec,
    "super": _super,
    "type": _type,
    **{
        name: lambda frame, function, kind=name: MethodDescriptor(kind, function)
        for name in ("staticmethod", "classmethod")
    },
    "property": lambda frame, function=UNKNOWN, *others, **keywords: MethodDescriptor("property", function),
}

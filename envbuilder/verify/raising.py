"""What a `raise` that is sure to be reached says about the packages."""

import ast
import re
from typing import Any

from msgspec.structs import replace

from envbuilder.verify.expressions import Expressions
from envbuilder.verify.values import Class, Doubt, Raised, Standard

_ANY = ("Exception", "BaseException")
_RECENT = 40


def _kinds(kind: Any) -> list[str]:
    if isinstance(kind, Class):
        return [kind.node.name, *(name for base in kind.lineage()[1:] for name in _kinds(base)[:6])]
    if isinstance(kind, type):
        return [base.__name__ for base in kind.__mro__]
    return [kind.path.rpartition(".")[2]] if isinstance(kind, Standard) else []


def catches(handler: Any, error: Raised) -> bool:
    """A class that is not known is taken to."""
    kinds = [_kinds(kind) for kind in (handler if type(handler) is tuple else (handler,))]
    return any(not names or names[0] in error.kinds for names in kinds)


def explain_raise(frame: Expressions, node: ast.stmt, kind: Any, message: ast.expr | None) -> Raised:
    kinds = [*_kinds(kind), *_ANY]
    if frame.reach is Doubt.UNKNOWN:
        return Raised(kinds)
    if frame.handling:
        return Raised(kinds, frame.handling.faults)
    if frame.function and frame.function.node.name == "__getattr__":
        return Raised(kinds)
    if not (frame.checked or isinstance(node, ast.Assert) or frame.depth) or frame.doubt:
        return Raised(kinds)
    world, record, user = frame.world, frame.record, frame.record.module.package.name
    recent = [name for name in reversed(world.consulted[record.consulted :]) if name != user]
    earlier = (
        [] if record.unit.name else [name for name in reversed(world.consulted[-_RECENT:]) if name != user]
    )
    text = _text(frame, message)
    words = re.sub(r"[-_.]+", "-", text.lower()).replace("pytorch", "torch")
    spelled = (name for name in (*recent, *earlier) if name in words)
    named = next((name for name in spelled if re.search(rf"(?<![a-z]){name}(?![a-z])", words)), None)
    said = ": " + text.replace("{", "(").replace("}", ")") if text else ""
    if provider := named or next(iter(recent), None):
        sure = (bool(named) and named in recent[:1]) or bool(named and re.search(r"\d\.\d|version", text))
        # A feature may just be asking for a package that is absent.
        sure = sure and not (record.unit.name and world.last_absence == len(world.consulted))
        fault = frame.fault(
            "version-gate", node, provider, provider, f"refuses {{provider}}{said}", sure=sure
        )
    elif frame.package.name != user and frame.function and not record.unit.name:
        label = frame.function.label.removesuffix(".__init__")
        detail = f"calls {label}() in a way that {{provider}} refuses{said}"
        fault = frame.fault("bad-call", node, frame.package.name, label, detail, sure=False)
    else:
        return Raised(kinds)
    if fault.user != user:
        fault = replace(fault, user=user, file=record.module.path, line=record.line)
    return Raised(kinds, [fault])


def _text(frame: Expressions, message: ast.expr | None) -> str:
    """With … for the parts that are not known."""
    parts = message.values if isinstance(message, ast.JoinedStr) else [message] if message else []
    values = (frame.perhaps(part, Doubt.UNKNOWN) for part in parts)
    text = " ".join("".join(value if type(value) is str else "…" for value in values).split())
    text = "".join(filter(str.isprintable, text[:200])) + "…" * (len(text) > 200)
    return text if text != "…" else ""

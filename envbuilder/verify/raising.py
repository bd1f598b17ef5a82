"""Model `raise` and `except`: which package an exception is blamed on, and which handler catches it."""

from typing import Any

from envbuilder.verify.calls import exception_kinds
from envbuilder.verify.faults import Consulted, Fault, Raised
from envbuilder.verify.frame import ANY_EXCEPTION, Frame, decisive_cause
from envbuilder.verify.values import Class, Doubt, Standard

_MAX_SAID = 200


def catches(handler: Any, error: Raised) -> bool | None:
    """Return whether `except handler` catches the error, or None if that is not known."""
    answers = {_matches(kind, error) for kind in (handler if type(handler) is tuple else (handler,))}
    return True if True in answers else None if None in answers else False


def _matches(kind: Any, error: Raised) -> bool | None:
    if kind == Standard("BaseException") or (kind == Standard(ANY_EXCEPTION) and error.kinds is None):
        return True
    if (own := exception_kinds(kind)) is None or error.kinds is None:
        return None
    return own <= error.kinds


def may_catch(handler: Any, risks: set[str]) -> bool:
    """Return whether `except handler` could catch any of these exceptions, which are named by their classes."""
    for kind in handler if type(handler) is tuple else (handler,):
        name = (
            kind.name
            if type(kind) is Class
            else kind.path.rpartition(".")[2]
            if type(kind) is Standard
            else None
        )
        if name in ("KeyboardInterrupt", "SystemExit"):
            continue
        general = name in (ANY_EXCEPTION, "BaseException") or exception_kinds(kind) is None
        if risks and (general or ANY_EXCEPTION in risks or name in risks):
            return True
        if (name == "ImportError" and "PackageNotFoundError" in risks) or (
            name == "LookupError" and "KeyError" in risks
        ):
            return True
    return False


def explain(frame: Frame, error: Raised) -> Raised:
    """Return the exception that a `raise` statement raises, with the fault that has led to it."""
    if frame.handling and frame.handling.faults:
        return error.copy(frame.handling.faults)
    explained = error.copy(
        [fault] if frame.doubt is not Doubt.UNKNOWN and (fault := _blame(frame, error)) else []
    )
    explained.site = frame.module.path, frame.line
    return explained


def _bearing_on(frame: Frame, outermost: Frame) -> list[Consulted]:
    """Return the facts about the environment that the code read before a `raise`, and that may have caused it.

    If a function raises, the facts read before the outermost calling statement count only when that statement is under
    an `if`.
    """
    causes = frame.world.causes
    if frame is outermost:
        return causes[frame.first_cause :]
    earlier = causes[outermost.first_cause : outermost.statement_cause] if outermost.guard_depth else []
    return [*(cause for cause in earlier if cause.kind != "state"), *causes[outermost.statement_cause :]]


def _blame(frame: Frame, error: Raised) -> Fault | None:
    """Return the fault for a `raise`, blamed on the package version or absence that the statement last looked at."""
    frames = [frame]
    while frames[-1].caller:
        frames.append(frames[-1].caller)
    raiser, user = frame.module.package, frames[-1].module.package
    text = " ".join(error.text.split())
    text = "".join(filter(str.isprintable, text[:_MAX_SAID])) + ("…" if len(text) > _MAX_SAID else "")
    said = f": {text}" if text.strip("…") else ""
    causes = [cause for cause in _bearing_on(frame, frames[-1]) if cause.name != user.name]
    cause = decisive_cause(causes) if causes else None
    outer = next(item for item in frames if item.module.package is user)
    if cause and cause.kind == "version" and (provider := frame.world.packages.get(cause.name)):
        return outer.fault("version-gate", provider.name, provider.name, f"refuses {provider}{said}")
    if cause and cause.kind == "absent":
        return outer.fault(
            "missing-module", None, cause.name, f"requires {cause.name}, which is not installed{said}"
        )
    if cause and cause.kind == "state" and frame.function:
        return None
    if not frame.function and not raiser.distribution.built:
        # SWIG's output, for example, is shipped as a placeholder that raises.
        reason = f"{frame.module.path} raises in its source release, and the build may replace that file"
        frame.world.unreadable.setdefault(raiser.name, reason)
        return None
    if not frame.function:
        return (
            None
            if cause and cause.kind == "state"
            else frame.fault("import-raises", None, frame.module.name, f"raises an exception{said}")
        )
    if raiser is user:
        return None
    called = frames[frames.index(outer) - 1].function
    label = called.label.removesuffix(".__init__").removesuffix(".__post_init__") if called else "a function"
    return outer.fault(
        "bad-call", raiser.name, label, f"calls {label}() in a way that {raiser} refuses{said}"
    )

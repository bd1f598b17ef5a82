"""Compare two locks, or a lock with the current request and target."""

from collections.abc import Mapping

from msgspec.structs import replace

from envbuilder.core.files import to_plain
from envbuilder.core.finding import Finding
from envbuilder.core.hardware import Target
from envbuilder.core.lock import Lock, Package
from envbuilder.core.request import Request
from envbuilder.core.value import Value
from envbuilder.core.versions import requirement_name


class VersionChange(Value, frozen=True, kw_only=True):
    package: str
    before: str | None
    after: str | None

    def __str__(self) -> str:
        return f"{self.package}: {self.before or 'new'} -> {self.after or 'removed'}"

    def as_json(self) -> dict[str, str | None]:
        return {"package": self.package, "before": self.before, "after": self.after}


def moves(before: Lock, after: Lock) -> list[VersionChange]:
    old, new = (
        {package.name: _state(package, lock) for package in lock.packages} for lock in (before, after)
    )
    return moves_between(old, new)


def moves_between(old: Mapping[str, str], new: Mapping[str, str]) -> list[VersionChange]:
    return [
        VersionChange(package=name, before=old.get(name), after=new.get(name))
        for name in sorted(old.keys() | new.keys())
        if old.get(name) != new.get(name)
    ]


def _state(package: Package, lock: Lock) -> str:
    if package.name == "torch":
        return f"{lock.stack.torch}+{lock.stack.variant}"
    if package.url and package.url.startswith("git+"):
        return f"{package.version or 'git'} at {package.url.rpartition('@')[2][:12]}"
    return package.version or package.path or "unversioned"


def changed_inputs(lock: Lock, target: Target, request: Request) -> list[str]:
    """Describe each way in which the target and request differ from the lock's. `request` must be in stored form."""
    changes = []
    target = lock.target if target.matches(lock.target) else replace(target, glibc_assumed=False)
    for stored, given in ((lock.target, target), (lock.request, request)):
        for key in stored.__struct_fields__:
            old, new = getattr(stored, key), getattr(given, key)
            if old != new and key == "requirements":
                changes += [f"{line.requirement} is no longer asked for" for line in old if line not in new]
                changes += [f"{line.requirement} is newly asked for" for line in new if line not in old]
            elif old != new and key == "gpus":
                changes.append(f"the lock is for {lock.target.label}, not {target.label}")
            elif old != new:
                changes.append(f"the lock has {key.replace('_', '-')} {_shown(old)}, not {_shown(new)}")
    return changes


def losses(before: Lock, after: Lock) -> list[Finding]:
    """Warn about each package or setting that the last lock asked for and the new one does not.

    A flag replaces the stored value and does not add to it, so users can drop something by accident.
    """
    kept = {requirement_name(line.requirement) or line.requirement for line in after.request.requirements}
    lines = (line.requirement for line in before.request.requirements)
    dropped = [text for text in lines if (requirement_name(text) or text) not in kept]
    findings = []
    if dropped:
        message = f"no longer asked for: {', '.join(dropped)}"
        remedy = "--with and -r replace the stored packages. To add a package to them, use `envbuilder add`."
        findings.append(Finding(code="request-dropped", severity="warning", message=message, remedy=remedy))
    changed: dict[str, tuple[object, object]] = {
        "base image": (before.base_image, after.base_image),
        "--matrix": (before.overlays, after.overlays),
    }
    for key in ("profile", "torch", "variant", "model", "as_of", "strict_driver"):
        if getattr(before.request, key) and not getattr(after.request, key):
            changed[key.replace("_", "-")] = getattr(before.request, key), None
    for what, (old, new) in changed.items():
        if old and old != new and not (what == "base image" and before.stack.python != after.stack.python):
            message = f"the last lock had the {what} {_shown(old)}, and this one has {_shown(new)}"
            findings.append(Finding(code="request-dropped", severity="warning", message=message))
    return findings


def _shown(value: object) -> str:
    return "unset" if value in (None, (), False) else str(to_plain(value))

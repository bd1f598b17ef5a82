"""What `add` and `remove` do to the list of requirements. They follow `uv add` and `uv remove`."""

from collections.abc import Callable, Sequence
from pathlib import Path

from packaging.requirements import Requirement

from envbuilder.core.errors import BadInput
from envbuilder.core.request import UserRequirement
from envbuilder.core.versions import parse_requirement
from envbuilder.lock.settings import Settings
from envbuilder.requirements import parse_with
from envbuilder.rules.demands import name_of

Change = Callable[[Settings, Path], Sequence[str]]
"""From the stored request and its file, to the new list of `with`."""


def added(texts: Sequence[str]) -> Change:
    """Return the change for `add`: it updates a line with the same name and marker, or else appends one."""

    def change(settings: Settings, path: Path) -> list[str]:
        packages = list(settings.request.packages)
        for text in texts:
            key = _key(parse_with(text))
            same = [at for at, line in enumerate(packages) if _key(parse_with(line, lenient=True)) == key]
            updates = {at: _merged(packages[at], text) for at in same}
            if not same:
                packages.append(text.strip())
            elif len(same) == 1:
                packages[same[0]] = updates[same[0]]
            elif all(line != packages[at] for at, line in updates.items()):
                raise BadInput(
                    f"{path} has several lines for {key[0]}: {', '.join(packages[at] for at in same)}",
                    f"Change the right one by hand, or run `envbuilder remove {key[0]}` first.",
                )
        return packages

    return change


def removed(names: Sequence[str]) -> Change:
    """Return the change for `remove`: it deletes every line for each name, whatever its marker."""

    def change(settings: Settings, path: Path) -> list[str]:
        packages = [(_key(parse_with(text, lenient=True))[0], text) for text in settings.request.packages]
        present = dict(packages)
        unwanted = {_key(parse_with(name, lenient=True))[0] for name in names}
        if unknown := sorted(unwanted - present.keys()):
            files = " or ".join(settings.request.requirements)
            raise BadInput(
                f"{unknown[0]} is not under `with` in {path}, which has: {', '.join(present) or 'nothing'}",
                f"If {files} names it, take it out there and run `envbuilder lock`."
                if files
                else "To remove one of the profile's own packages, lock with another --profile.",
            )
        return [text for name, text in packages if name not in unwanted]

    return change


def _key(line: UserRequirement) -> tuple[str, str]:
    """Identify a requirement by its package name (or its URL or path, if it has no name) and its marker."""
    parsed = parse_requirement(line.requirement)
    return name_of(line) or line.requirement, str(parsed.marker) if parsed and parsed.marker else ""


def _merged(old_text: str, new_text: str) -> str:
    """Merge two requirements on a package: the extras of both, and the new range or URL if there is one."""
    old, new = (
        parse_requirement(text.strip()) or parse_requirement(parse_with(text, lenient=True).requirement)
        for text in (old_text, new_text)
    )
    if not (old and new):
        return new_text.strip()
    replaces = bool(new.url or new.specifier)
    kept, text = (new, new_text.strip()) if replaces else (old, old_text)
    if kept.extras == old.extras | new.extras:
        return text
    merged = Requirement(str(kept))  # a copy, since `parse_requirement` caches its results
    merged.extras = old.extras | new.extras
    return str(merged)

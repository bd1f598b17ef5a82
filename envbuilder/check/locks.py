"""Read envbuilder.lock as a file for `check` to judge."""

from pathlib import Path

from envbuilder.check.contents import Contents
from envbuilder.lock.lockfile import parse_lock, vouched
from envbuilder.requirements.listed import Listed, Place


def read_own_lock(text: str, file: str) -> Contents:
    lock = vouched(parse_lock(text, file), Path(file).parent)
    lines = {line.strip(): at for at, line in enumerate(text.split("\n"), 1)}
    listed = Listed(origins={package.name: package for package in lock.packages})
    for name, number in lock.pins.items():
        listed.pin(name, number, Place(file=file, line=lines.get(f"- name: {name}")))
    return Contents(
        kind="envbuilder.lock",
        steps=(listed,),
        nature="record",
        python=f"=={lock.stack.python}.*",
        machine=lock.target,
        lock=lock,
    )

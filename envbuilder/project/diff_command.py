"""The `envbuilder diff` command."""

import re
from collections.abc import Iterator
from pathlib import Path

import click
from rich.filesize import decimal

from envbuilder.core.output import json_option, print_json
from envbuilder.core.sources import Sources
from envbuilder.fleet.wording import brief
from envbuilder.lock.options import offline_option, source_options
from envbuilder.project.diff import Difference, compare


@click.command("diff")
@click.argument("old", type=click.Path(path_type=Path))
@click.argument("new", type=click.Path(path_type=Path))
@click.option("--markdown", is_flag=True, help="Print Markdown, as for a pull request.")
@offline_option
@source_options
@json_option
def command(old: Path, new: Path, markdown: bool, offline: bool, sources: Sources, as_json: bool) -> None:
    """Show what moved between two locks or two fleet plans, and what that means.

    OLD and NEW are files or their folders, and `-` is standard input. The index is asked for the sizes of new files.
    """
    parts = compare(old, new, None if offline else sources)
    if not as_json:
        click.echo("\n\n".join("\n".join(_markdown(part) if markdown else _text(part)) for part in parts))
    elif len(parts) == 1 and not (parts[0].nodes or parts[0].target):
        print_json(parts[0].as_json())
    else:
        key = "image" if parts[0].nodes else "target"
        moved = [
            {**move.as_json(), key: part.target or part.stack[1]} for part in parts for move in part.moved
        ]
        print_json({"moved": moved, f"{key}s": [part.as_json() for part in parts]})


def _change(pair: tuple[str | None, str | None]) -> str:
    return " -> ".join(side or "none" for side in dict.fromkeys(pair))


def _title(part: Difference) -> str:
    return ": ".join(filter(None, (part.target or brief(part.nodes), _change(part.stack))))


def _meaning(part: Difference) -> Iterator[str]:
    if all(part.stack):
        if not part.moved:
            yield "No pin moved."
        for what, pair in (("Python", part.python), ("Driver floor", part.min_driver)):
            if pair[0] != pair[1]:
                yield f"{what}: {_change(pair)}"
        for what, names in (("gained", part.gained), ("lost", part.lost)):
            if names:
                yield f"GPUs {what}: {', '.join(names)}"
        if part.gained is None:
            yield "GPUs gained and lost: not known without the plans' locks"
    if part.download != 0:
        yield f"To download: {decimal(part.download) if part.download else 'not known, since no index gave the sizes'}"


def _text(part: Difference) -> Iterator[str]:
    yield click.style(_title(part), bold=True)
    yield from (f"  {move}" for move in part.moved)
    yield from _meaning(part)


def _markdown(part: Difference) -> Iterator[str]:
    def plain(text: str | None) -> str:
        return re.sub(r"([\\`*_\[\]<|&@])", r"\\\1", text or "")

    yield f"### {plain(_title(part))}\n"
    yield from (f"- {plain(line)}" for line in _meaning(part))
    if part.moved:
        yield "\n| Package | Before | After |\n|---|---|---|"
    yield from (
        f"| {plain(move.package)} | {plain(move.before)} | {plain(move.after)} |" for move in part.moved
    )

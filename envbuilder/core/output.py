"""Print results to stdout, and progress and errors to stderr. Credentials are removed from every URL."""

import re
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import click

from envbuilder.core.errors import EnvbuilderError
from envbuilder.core.finding import Finding
from envbuilder.core.urls import without_credentials
from envbuilder.core.value import Progress

_COLOURS = {"error": "red", "warning": "yellow", "note": "cyan"}


def _remember_json(ctx: click.Context, param: click.Parameter, value: bool) -> bool:
    ctx.meta["json"] = value  # so that a failure is reported as JSON too
    return value


json_option = click.option(
    "--json", "as_json", is_flag=True, is_eager=True, callback=_remember_json, help="Print JSON."
)


def progress(line: str) -> None:
    click.echo(without_credentials(line), err=True)


@contextmanager
def heartbeat(what: str, say: Progress, every: float = 10) -> Iterator[None]:
    """Report every few seconds that `what` is still running, for a step that prints nothing itself."""
    done, start = threading.Event(), time.monotonic()

    def beat() -> None:
        while not done.wait(every):
            say(f"{what}, after {time.monotonic() - start:.0f} s")

    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        done.set()


def print_json(document: object) -> None:
    import json

    def masked(string: re.Match[str]) -> str:
        return json.dumps(without_credentials(json.loads(string[0]))) if "://" in string[0] else string[0]

    text = json.dumps(document, indent=2, default=str)
    click.echo(re.sub(r'"[^"\\]*(?:\\.[^"\\]*)*"', masked, text) if "://" in text else text)


def print_findings(findings: Iterable[Finding], *, err: bool = False) -> None:
    for finding in findings:
        place = "".join(f"{part}:" for part in (finding.file, finding.line) if part)
        severity = click.style(finding.severity, fg=_COLOURS[finding.severity])
        click.echo(
            without_credentials(f"{place} {severity} [{finding.code}] {finding.message}".lstrip()), err=err
        )
        if finding.remedy:
            click.echo(f"    {without_credentials(finding.remedy)}", err=err)


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    from rich.console import Console
    from rich.table import Table

    table = Table(*header, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*row)
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 400  # a pipe has no width to fold to
    with console.capture() as captured:
        console.print(table)
    click.echo("\n".join(line.rstrip() for line in captured.get().splitlines()))


def report_error(error: EnvbuilderError, *, as_json: bool) -> None:
    click.echo(f"{click.style('error', fg='red')}: {without_credentials(error.message)}", err=True)
    print_findings(error.findings, err=True)
    if error.remedy:
        click.echo(without_credentials(error.remedy), err=True)
    if as_json:
        findings = [finding.as_json() for finding in (*error.findings, error.as_finding())]
        print_json({"error": error.code, "findings": findings})

"""The `envbuilder matrix` commands."""

import sys
from pathlib import Path

import click

from envbuilder.core.errors import BadInput, EnvbuilderError, Refused
from envbuilder.core.files import to_plain
from envbuilder.core.lock import EVIDENCE_WORDS, Evidence
from envbuilder.core.output import json_option, print_json, print_table, progress, report_error
from envbuilder.core.sources import Sources
from envbuilder.curate.grid import NO_DRIVER, grid
from envbuilder.host.options import matrix_option
from envbuilder.lock.options import source_options
from envbuilder.matrix.evidence import RecordedRun
from envbuilder.matrix.rows import CuratedStack
from envbuilder.matrix.store import Matrix

_MARKS = {"gpu": " (GPU)", "derived": " (not run)"}

output_option = click.option(
    "-o",
    "--output",
    "folder",
    type=click.Path(path_type=Path, file_okay=False),
    default="matrices",
    show_default=True,
    metavar="DIR",
    help="The matrix folder to write into. A site can use a folder of its own, and then give it as --matrix.",
)


@click.group("matrix")
def command() -> None:
    """Show, update and verify the matrix: the facts about GPUs, drivers and packages that decide a stack."""


@command.command("list")
@matrix_option
@click.option(
    "--svg", type=click.Path(path_type=Path, dir_okay=False), help="Also draw the table into this SVG file."
)
@json_option
def list_command(matrix: Matrix, svg: Path | None, as_json: bool) -> None:
    """List the built-in stacks, and show which one each GPU architecture gets on each driver."""
    table = grid(matrix)
    if svg:
        from envbuilder.core.folder import write_folder
        from envbuilder.curate.picture import grid_svg

        write_folder({svg.name: grid_svg(table).encode()}, svg.parent)
    if as_json:
        cells = [
            {"architecture": name.rpartition(" ")[0], "capability": name.rpartition(" ")[2],
             "drivers": list(map(str, span)), "supported": cell.supported, "stack": cell.stack,
             "evidence": cell.evidence}
            for name, row in table.rows.items()
            for span, cell in zip(table.branches, row, strict=True)
        ]  # fmt: skip
        print_json({"stacks": [_stack_json(row, matrix) for row in matrix.stacks], "grid": cells})
        return
    shown = ("bitsandbytes", "transformers", "peft")
    print_table(
        ("Stack", "Python", *shown, "Evidence"),
        (
            (row.id, str(row.python), *(row.pins.get(name, "") for name in shown), _evidence(row, matrix))
            for row in matrix.stacks
        ),
    )
    click.echo()
    print_table(
        ("Driver", *table.headings),
        (
            (name, *(cell.label + _MARKS.get(cell.evidence or "", "") for cell in row))
            for name, row in table.rows.items()
        ),
    )
    click.echo(f"\nFor the qlora profile on Linux x86_64. Unmarked stacks were run on a CPU; -: {NO_DRIVER}.")


def _runs(row: CuratedStack, matrix: Matrix) -> tuple[Evidence, tuple[RecordedRun, ...]]:
    shipped = matrix.shipped(row)
    return (shipped.evidence, shipped.runs) if shipped else ("derived", ())


def _evidence(row: CuratedStack, matrix: Matrix) -> str:
    level, runs = _runs(row, matrix)
    best = [
        f"{' + '.join(run.gpus)}, driver {run.driver}, {run.date}" if run.gpus else run.date
        for run in runs
        if run.level == level
    ]
    return EVIDENCE_WORDS[level] + (f" ({'; '.join(best)})" if best else "")


def _stack_json(row: CuratedStack, matrix: Matrix) -> dict[str, object]:
    level, runs = _runs(row, matrix)
    return {
        "name": row.id,
        "python": str(row.python),
        "variant": row.variant,
        "pins": {"torch": row.torch, **row.pins},
        "purpose": row.purpose,
        "evidence": level,
        "runs": [
            {name: to_plain(getattr(run, name)) for name in RecordedRun.__struct_fields__} for run in runs
        ],
    }


@command.command("derive")
@click.argument("packages", metavar="[PACKAGE]...", nargs=-1)
@click.option("--index-url", metavar="URL", help="A mirror of the default package index.")
@click.option(
    "--torch-index-url",
    "torch_indexes",
    multiple=True,
    metavar="URL",
    help="Read torch from this variant's index instead, such as .../whl/cu126. Repeatable.",
)
@output_option
@matrix_option
@json_option
def derive_command(
    packages: tuple[str, ...],
    index_url: str | None,
    torch_indexes: tuple[str, ...],
    folder: Path,
    matrix: Matrix,
    as_json: bool,
) -> None:
    """Read facts from published wheels into DIR/derived. Wheels that were read before are skipped.

    Each new release of Triton is installed and run, to compile test kernels for each GPU architecture.
    """
    from envbuilder.curate.derive import Derivation
    from envbuilder.curate.triton import FILE, derive_triton
    from envbuilder.lock.sources import checked, complete

    if unknown := [name for name in packages if name not in matrix.tracked]:
        raise BadInput(
            f"{unknown[0]} is not in the matrix, envbuilder's table of packages",
            f"Choose from: {', '.join(matrix.tracked)}.",
        )
    if torch_indexes and packages and "torch" not in packages:
        raise BadInput(
            "--torch-index-url applies only to torch", "Leave out that option, or the package names."
        )
    for url in torch_indexes:
        checked(Sources(torch_index_url=url))
    sources = complete(checked(Sources(index_url=index_url)))
    tracked = list(matrix.tracked.values())
    added = Derivation(folder / "derived", tracked, progress, sources, torch_indexes, packages).run()
    if "releases/triton.json" in added:
        added[FILE] = derive_triton(folder / "derived", matrix, sources, progress)
    if as_json:
        print_json({"folder": str(folder / "derived"), "added": added})
    else:
        gained = ", ".join(f"{name} gained {count}" for name, count in added.items() if count)
        click.echo(f"{folder / 'derived'}: {gained or 'nothing is new'}.")


@command.command("verify")
@click.argument("names", metavar="[STACK]...", nargs=-1)
@click.option("--upgrade", is_flag=True, help="Resolve again, rather than run the shipped lock.")
@output_option
@matrix_option
@source_options
@json_option
def verify_command(
    names: tuple[str, ...], upgrade: bool, folder: Path, matrix: Matrix, sources: Sources, as_json: bool
) -> None:
    """Install each stack, smoke-test it on this machine, and record its lock and the result in DIR/locks.

    With no name, every stack of the default index is verified. Each needs up to 7 GB of disk while it runs.
    """
    from envbuilder.curate.verify import verify_stack
    from envbuilder.smoke.command import print_report

    rows = [matrix.stack(name) for name in names] or [
        row
        for row in matrix.stacks
        if (build := matrix.find_build(row.torch, "linux", "x86_64")) and build.variant == row.variant
    ]
    results, status = [], 0
    for number, row in enumerate(rows, 1):
        progress(f"[{number}/{len(rows)}] {row.id}")
        try:
            report = verify_stack(row, matrix, folder, sources, upgrade=upgrade, progress=progress)
        except EnvbuilderError as error:
            report_error(error, as_json=False)
            results.append({"stack": row.id, "passed": False, "verdict": f"not run: {error.message}"})
            status = max(status, error.exit_status)
            continue
        results.append({"stack": row.id, **report.as_json()})
        status = max(status, 0 if report.passed else Refused.exit_status)
        if not as_json:
            print_report(report)
    if as_json:
        print_json({"stacks": results})
    else:
        passed = sum(bool(result["passed"]) for result in results)
        click.echo(f"{passed} of {len(rows)} stacks passed, and are recorded in {folder / 'locks'}.")
    sys.exit(status)

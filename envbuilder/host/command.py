"""The `envbuilder detect` command."""

from pathlib import Path

import click

from envbuilder.core.hardware import Gpu, Host
from envbuilder.core.output import json_option, print_json, print_table
from envbuilder.host.detect import detect_host, host_as_json, read_host
from envbuilder.host.names import GpuNames, gpu_names
from envbuilder.host.options import host_option, matrix_option
from envbuilder.matrix.store import Matrix


@click.command("detect")
@host_option
@matrix_option
@json_option
def command(host: str | None, matrix: Matrix, as_json: bool) -> None:
    """Show the GPUs, driver and system of this machine, or of a saved listing.

    `envbuilder detect --json > node.json` saves a machine for `--host` and `fleet plan`.
    """
    found = detect_host(matrix) if host is None else read_host(Path(host), matrix)
    if as_json:
        print_json(host_as_json(found))
        return
    if not any(gpu.gfx for gpu in found.gpus):
        click.echo(f"Driver: {found.driver or 'unknown'}" + (f" (CUDA {found.cuda})" if found.cuda else ""))
    click.echo(f"System: {_system(found)}")
    if not found.gpus:
        click.echo("No GPU is listed.")
        return
    rows = [(str(index), *_cells(gpu, gpu_names(matrix))) for index, gpu in enumerate(found.gpus)]
    print_table(("GPU", "Name", "Architecture", "Memory", ""), rows)


def _system(host: Host) -> str:
    parts = (
        host.os,
        "WSL" if host.wsl else None,
        host.machine,
        f"glibc {host.glibc}" if host.glibc else None,
    )
    return ", ".join(filter(None, parts)) or "unknown"


def _cells(gpu: Gpu, names: GpuNames) -> tuple[str, ...]:
    remarks = [f"MIG {', '.join(gpu.mig_profiles)}"] if gpu.mig_profiles else []
    if gpu.faulty:
        remarks.append("reports errors: reset it or reboot")
    elif not gpu.architecture:
        remarks.append(f"{names.why_unknown(gpu)}; give --gpu when locking")
    memory = f"{gpu.memory_mib} MiB" if gpu.memory_mib else "unknown"
    return gpu.name or "unknown", gpu.architecture or "unknown", memory, "; ".join(remarks)

"""Ask the driver through the nvidia-smi program."""

import shutil
import subprocess

from envbuilder.core.hardware import Host
from envbuilder.host.faults import fault, fault_in
from envbuilder.host.listings import parse_listing
from envbuilder.host.names import GpuNames

TIME_LIMIT_S = 30
_WSL_FOLDER = "/usr/lib/wsl/lib"  # not on PATH under ssh and sudo


def ask_smi(names: GpuNames) -> Host | None:
    """Detect the GPUs by running nvidia-smi. Return None if it is not installed."""
    program = shutil.which("nvidia-smi") or shutil.which("nvidia-smi", path=_WSL_FOLDER)
    if program is None:
        return None
    text = _query(program, "index,name,driver_version,compute_cap,memory.total")
    if fault_in(text) == "compute-cap-unsupported":  # 470 and older
        text = _query(program, "index,name,driver_version,memory.total")
    # Only -L shows MIG slices, and only -L continues after a lost GPU.
    listed = _run(program, "-L").splitlines()
    text += "".join(
        f"\n{line}" if line.lstrip().startswith(("GPU ", "MIG ")) else f"\n# {line}"
        for line in listed
        if line
    )
    if host := parse_listing(text, "nvidia-smi", names):
        return host
    said = " ".join(text.partition("\n")[2].replace("# ", "").split())[:200]
    code = fault_in(text) or "driver-failed"
    raise fault(code, f"nvidia-smi said: {said or 'nothing'}" if code == "driver-failed" else "")


def _query(program: str, fields: str) -> str:
    said = _run(program, f"--query-gpu={fields}", "--format=csv,noheader,nounits")
    # A row has one cell for each queried field. Any other line is a message, even if it has commas.
    lines = [
        line if line.count(",") == fields.count(",") else f"# {line}" for line in said.splitlines() if line
    ]
    return "\n".join([fields, *lines])


def _run(program: str, *arguments: str) -> str:
    """Run nvidia-smi and return all its output, even on failure: with one GPU lost it still lists the others."""
    try:
        done = subprocess.run(
            [program, *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=TIME_LIMIT_S,
        )
    except subprocess.TimeoutExpired:
        raise fault("gpu-unreachable", f"nvidia-smi gave no answer in {TIME_LIMIT_S} s") from None
    except OSError as error:
        raise fault("driver-failed", f"cannot run {program}: {error.strerror}") from None
    return f"{done.stdout}\n{done.stderr}"

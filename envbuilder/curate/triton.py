"""Update matrices/derived/triton.json, by compiling test kernels with each Triton release that it lacks."""

import os
import platform
import subprocess
from collections.abc import Sequence
from pathlib import Path

import msgspec

from envbuilder.core.errors import Unavailable
from envbuilder.core.files import from_plain
from envbuilder.core.output import heartbeat
from envbuilder.core.sources import Sources
from envbuilder.core.value import Dotted, Progress
from envbuilder.core.versions import allows_python, version
from envbuilder.core.wheels import Release
from envbuilder.lock.building import without_secret_variables
from envbuilder.lock.uv import open_uv
from envbuilder.matrix.derived import read_rows, write_rows
from envbuilder.matrix.rows import TritonProbe
from envbuilder.matrix.store import Matrix

FILE = "triton.json"
_PROBE = Path(__file__).parents[1] / "payloads" / "triton_probe.py"
_IMPORTED = ("setuptools", "filelock", "numpy")  # some releases import these without declaring them
_OLDEST = Dotted("7.0")  # no release of Triton claims an older GPU
_CONTROL = Dotted("8.0")  # every release compiles for the A100, so a failure there is a bug in the probe


def derive_triton(folder: Path, matrix: Matrix, sources: Sources, progress: Progress) -> int:
    """Test the Triton releases that the matrix lacks, and return how many rows were added in `folder`."""
    path = folder / FILE
    rows = list(read_rows(path, TritonProbe)) if path.exists() else []
    before = len(rows)
    shipped = [row for release in matrix.triton_probes.values() for row in release.values()]
    known = {(row.version, row.capability) for row in (*rows, *shipped)}
    capabilities = [each for each, row in matrix.architectures.items() if each >= _OLDEST and not row.jetson]
    for release in read_rows(folder / "releases/triton.json", Release):
        missing = [each for each in capabilities if (release.version, each) not in known]
        if not missing:
            continue
        if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
            progress(f"Triton {release.version} is left out of {FILE}: compiling needs Linux on x86_64")
            continue
        progress(f"{FILE}: compiling with Triton {release.version} for {len(missing)} architectures")
        found = probe_release(release, sorted({*missing, _CONTROL}), sources, progress)
        rows += [row for row in found if row.capability in missing]
        rows.sort(key=lambda row: (version(row.version), row.capability))
        write_rows(path, rows, "envbuilder matrix derive")
    return len(rows) - before


def probe_release(
    release: Release, capabilities: Sequence[Dotted], sources: Sources, progress: Progress
) -> list[TritonProbe]:
    running = Dotted(".".join(platform.python_version_tuple()[:2]))
    python = str(running) if allows_python(release.python, running) else release.python
    with open_uv(sources) as uv:
        venv = uv.folder / "venv"
        uv.run("venv", "--no-project", "--python", python, venv)
        # Use no cache, since it would keep almost 1 GB for each release.
        install = ("pip", "install", "--no-cache", "--no-deps", "--no-build", "--python", venv)
        uv.run(*install, f"triton=={release.version}", *_IMPORTED, progress=progress)
        # Drop variables such as TRITON_PTXAS_PATH, or their effect would be recorded as the wheel's behaviour.
        env = without_secret_variables(os.environ)
        env = {name: value for name, value in env.items() if not name.startswith("TRITON_")}
        with heartbeat(f"Triton {release.version} is still compiling", progress):
            done = subprocess.run(
                [venv / "bin/python", "-I", _PROBE, *map(str, capabilities)],
                capture_output=True,
                text=True,
                errors="replace",
                env=env | {"TRITON_HOME": str(uv.folder)},
            )
    rows = [
        from_plain({"version": release.version, **msgspec.json.decode(line)}, TritonProbe, _PROBE.name)
        for line in done.stdout.splitlines()
        if line.startswith("{")
    ]
    broken = [cause for row in rows if row.capability == _CONTROL for cause in row.fails.values()]
    if done.returncode or broken:
        cause = broken[0] if broken else done.stderr.strip().rpartition("\n")[2]
        raise Unavailable(
            f"the probe kernels do not work with Triton {release.version}: {cause}",
            f"If Triton's interface has changed, update {_PROBE.name}. Nothing was recorded for this release.",
        )
    return rows

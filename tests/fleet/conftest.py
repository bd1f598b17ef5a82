import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.rig.index import serve
from tests.rig.services import program

TESTS = Path(__file__).parents[1]
# Two stacks with shipped locks: no driver runs both CUDA 13 and a Pascal card's code.
SHEET = """\
node,gpu,driver,features
p[1-2],P40,470.182.03,p40
v1,V100,470.182.03,v100
b[1-2],B200,580.65.06,b200
login,none,,
"""
OLD, NEW = "torch1.13.1-cu117", "torch2.16.0-cu132"


@pytest.fixture(autouse=True)
def no_local_slurm(request, monkeypatch):
    """Only the tests of a real cluster see this machine's Slurm, whose version decides a plan's options."""
    if not request.node.get_closest_marker("cluster"):
        monkeypatch.setattr("envbuilder.fleet.plan.slurm_version", lambda: None)


@pytest.fixture
def plan(cli):
    """Plans a sheet in the current folder, with an empty index, and returns the exit status and the JSON."""
    with serve() as index:

        def run(*flags, sheet=SHEET):
            Path("nodes.csv").write_text(sheet, encoding="utf-8")
            mirrors = ("--index-url", index.url, "--torch-index-url", index.torch_url)
            result = cli("fleet", "plan", "nodes.csv", *mirrors, "--json", *flags)
            return result.exit_code, json.loads(result.stdout)

        run.index = index
        yield run


@pytest.fixture(scope="session")
def gpu_node(tmp_path_factory):
    """The variables that give a process one GPU, through a stand-in NVML."""
    folder, source = tmp_path_factory.mktemp("nvml"), TESTS / "host" / "nvml_stand_in.c"
    compiler = program("cc", "a C compiler")
    subprocess.run([compiler, "-shared", "-fPIC", "-o", folder / "libnvidia-ml.so.1", source], check=True)

    def variables(name, capability, driver):
        gpu = f"0 {capability.replace('.', ' ')} 16384 {name}"
        return {"LD_LIBRARY_PATH": str(folder), "NVML_DRIVER": driver, "NVML_CUDA": "11040", "NVML_GPU0": gpu}

    return variables


@pytest.fixture
def scripts(tmp_path, monkeypatch):
    """Puts shell scripts first on PATH, in place of a scheduler's programs."""
    folder = tmp_path / "bin"
    folder.mkdir()
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")

    def add(**bodies):
        for name, body in bodies.items():
            (folder / name).write_text(f"#!/bin/sh\n{body}\n")
            (folder / name).chmod(0o755)

    return add

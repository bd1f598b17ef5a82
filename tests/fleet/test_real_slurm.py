"""Real Slurm, Podman, Apptainer, Lmod and sshd. NVML and the base image are stand-ins, and no job has a GPU."""

import csv
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

import pytest

from envbuilder.fleet.jobs.run import Limits, NodeJob
from envbuilder.fleet.jobs.slurm import Slurm
from tests.fleet.conftest import OLD
from tests.rig.fixtures import base, podman_engine  # noqa: F401
from tests.rig.lmod import with_modules
from tests.rig.services import apptainer_for_root, state_folder
from tests.rig.slurm import SlurmNode, slurm, sshd

pytestmark = pytest.mark.cluster


@pytest.fixture
def shared(cli, monkeypatch):
    """The current folder, which anyone can read, as on a cluster's shared file system."""
    with state_folder() as folder:
        monkeypatch.chdir(folder)
        yield folder, f"{apptainer_for_root(folder)}{os.pathsep}{os.environ['PATH']}"


@contextmanager
def cluster(nodes, monkeypatch):
    with slurm(nodes) as (variables, daemons):
        monkeypatch.setenv("SLURM_CONF", variables["SLURM_CONF"])
        yield daemons


def output(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def reply(result, status):
    assert result.exit_code == status, result.output[-6000:]
    return json.loads(result.stdout)


@pytest.mark.engine
@pytest.mark.stack
@pytest.mark.network
def test_probe_plan_build_and_smoke_in_a_row(cli, shared, gpu_node, podman_engine, monkeypatch):  # noqa: F811
    folder, path = shared
    nodes = [
        SlurmNode("p1", "p40", "pascal", {"PATH": path, **gpu_node("Tesla P40", "6.1", "470.182.03")}),
        SlurmNode(
            "v1", "v100", "volta", {"PATH": path, **gpu_node("Tesla V100-SXM2-16GB", "7.0", "510.47.03")}
        ),
        SlurmNode("t1", "t4", "turing", up=False),
        SlurmNode("cpu1"),
    ]
    with cluster(nodes, monkeypatch):
        probed = {node["name"]: node for node in reply(cli("fleet", "probe", "--json"), 1)["nodes"]}
        assert [probed[name]["driver"] for name in ("p1", "v1")] == ["470.182.03", "510.47.03"]
        assert "Slurm has it as down" in probed["t1"]["error"]["message"]

        Path("down.csv").write_text("node,gpu,driver\nt1,T4,470.182.03\n")
        plan = reply(cli("fleet", "plan", "inventory.json", "down.csv", "--json"), 0)
        assert [(image["name"], image["nodes"]) for image in plan["images"]] == [(OLD, ["p1", "t1", "v1"])]
        assert plan["no_gpu"] == ["cpu1"]

        build = ("fleet", "build", "--engine", "podman", "--network", "host", "--timeout", "1200", "--json")
        (built,) = reply(cli(*build), 0)["images"]
        assert (built["status"], built["smoke"]["verdict"]) == (
            "built",
            "passed on the CPU; not tested on a GPU",
        )
        assert reply(cli(*build), 0)["images"][0]["status"] == "current"

        smoked = reply(cli("fleet", "smoke", "--junit", "fleet.xml", "--jobs", "1", "--json"), 1)
        rows = {row["node"]: row for row in smoked["nodes"]}
        print({name: (row["status"], row["detail"]) for name, row in rows.items()})
        assert (rows["t1"]["status"], rows["t1"]["smoke"]) == ("not-run", None)
        here = [(check["name"], check["status"]) for check in built["smoke"]["checks"]]
        for name in ("p1", "v1"):
            assert rows[name]["status"] == "failed"
            assert rows[name]["detail"].startswith("the job saw no GPU; ")
            assert [(check["name"], check["status"]) for check in rows[name]["smoke"]["checks"]] == here
        suites = ElementTree.parse("fleet.xml").getroot()
        assert {suite.get("name"): suite.get("failures") for suite in suites} == dict.fromkeys(rows, "1")
        assert output("squeue", "--noheader") == ""
        (collective,) = smoked["collectives"]
        assert (collective["nodes"], collective["status"]) == (["p1", "v1"], "passed"), collective
        assert collective["detail"].endswith("agree over 2 ranks, by gloo")

    script = f"module load envbuilder/{OLD} && python -c 'import torch; print(torch.__version__)'"
    loaded = with_modules(folder / "gpu-fleet" / "modulefiles", script, PATH=path)
    assert loaded.stdout.strip() == "1.13.1+cu117", loaded.stderr


@pytest.mark.stack
@pytest.mark.network
def test_two_nodes_pass_a_collective_and_one_that_dies_fails_it(cli, plan, scripts, monkeypatch):
    """With the lock's environment in place of its image, which saves making a SIF."""
    plan()
    assert cli("install", f"gpu-fleet/{OLD}").exit_code == 0
    Path(f"gpu-fleet/{OLD}.sif").touch()
    python = Path(f"gpu-fleet/{OLD}/.venv/bin/python").absolute()
    collective = 'case "$*" in *"--only nodes"*) ;; *) exit 1 ;; esac; while [ "$1" != python3 ]; do shift; done; shift'
    with cluster([SlurmNode("p1", "p40"), SlurmNode("v1", "v100")], monkeypatch):
        for fault, status in (("", "passed"), ('[ "$ENVBUILDER_RANK" = 0 ] || exit 9', "failed")):
            scripts(apptainer=f'{collective}\n{fault}\nexec {python} "$@"')
            (found,) = reply(cli("fleet", "smoke", "--node", "p1,v1", "--json"), 1)["collectives"]
            print(found)
            assert (found["status"], "2 ranks, by gloo" in found["detail"]) == (status, not fault)
    shutil.rmtree("gpu-fleet")


def test_slurm_keeps_to_the_plans_placements_and_a_silent_node_times_out(cli, gpu_node, monkeypatch):
    old, new = gpu_node("Tesla P40", "6.1", "470.182.03"), gpu_node("NVIDIA B200", "10.0", "580.65.06")
    nodes = [SlurmNode("p1", "p40", "ib,pascal", old), SlurmNode("b1", "b200", "ib,blackwell", new)]
    with cluster([*nodes, SlurmNode("hung", "p40", "ib", old)], monkeypatch) as daemons:
        daemons["hung"].send_signal(signal.SIGSTOP)
        try:
            probed = reply(cli("fleet", "probe", "--wait", "10", "--timeout", "10", "--json"), 1)
        finally:
            daemons["hung"].send_signal(signal.SIGCONT)
        errors = {node["name"]: node["error"] and node["error"]["code"] for node in probed["nodes"]}
        assert errors == {"b1": None, "hung": "no-answer", "p1": None}

        Path("plain.csv").write_text("node,gpu,driver\np1,P40,470.182.03\nb1,B200,580.65.06\nhung,Z9,470\n")
        for inventory, kind in (("inventory.json", "--constraint="), ("plain.csv", "--nodelist=")):
            plan = reply(cli("fleet", "plan", inventory, "--json"), 1)
            assert len(plan["images"]) == 2
            for image in plan["images"]:
                option = image["slurm"]["option"]
                assert option.startswith(kind)
                ran = output("srun", "--partition=gpu", "--gres=gpu:1", option, "printenv", "SLURMD_NODENAME")
                assert ran.split() == image["nodes"]
        with Path("gpu-fleet/node-images.csv").open() as stream:
            assert [row["status"] for row in csv.DictReader(stream)] == ["placed", "unplaced", "placed"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_cancels_the_running_and_the_queued_job(plan, scripts, monkeypatch, number):
    plan()
    scripts(apptainer="exec sleep 600")
    Path(f"gpu-fleet/{OLD}.sif").touch()
    with cluster([SlurmNode("p1", "p40"), SlurmNode("v1", "v100")], monkeypatch):
        output("sbatch", "--partition=gpu", "--nodelist=v1", "--job-name=other", "--wrap=sleep 600")
        command = [sys.executable, "-m", "envbuilder", "fleet", "smoke", "--node", "p1,v1"]
        with subprocess.Popen(
            command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
        ) as smoke:
            try:
                until(
                    lambda: sorted(output("squeue", "--noheader", "--format=%t").split()) == ["PD", "R", "R"]
                )
            finally:
                smoke.send_signal(number)
        assert smoke.returncode == 130
        until(lambda: output("squeue", "--noheader", "--format=%j") == "other\n")


def until(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline, output("squeue")
        time.sleep(0.3)


def test_a_probe_over_real_ssh(cli, gpu_node):
    hosts = {"a1": gpu_node("NVIDIA A100-SXM4-40GB", "8.0", "535.104.05"), "cpu1": {}}
    with sshd(hosts) as config:
        result = cli("fleet", "probe", "--via", "ssh", f"--option=-F{config}", "a1,cpu1", "dead", "--json")
    alive, bare, dead = reply(result, 1)["nodes"]
    assert (alive["driver"], alive["gpus"][0]["capability"]) == ("535.104.05", "8.0")
    assert bare["error"]["code"] == "no-driver"
    assert "Connection refused" in dead["error"]["message"]


def test_a_job_that_runs_an_image_asks_for_memory_that_its_node_has(matrix, monkeypatch):
    nodes = [
        SlurmNode("large", "a100", memory_mib=512000),
        SlurmNode("small", "t4", memory_mib=8000),
        SlurmNode("unset", "t4"),
    ]

    def granted(node, *options):
        command = Slurm(matrix, Limits(1, 60, 60), options).launcher(NodeJob(node, "", image="lora.sif"))
        script = "scontrol show job $SLURM_JOB_ID | grep -o 'MinMemory[A-Za-z]*=[0-9A-Z]*'"
        return subprocess.run(
            command, input=script, capture_output=True, text=True, check=True
        ).stdout.strip()

    with cluster(nodes, monkeypatch):
        assert [granted(node.name) for node in nodes] == [
            f"MinMemoryNode={size}" for size in ("16G", "4000M", "0")
        ]
        assert granted("large", "--mem-per-cpu=2G") == "MinMemoryCPU=2G"

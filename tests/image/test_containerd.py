"""Docker with the containerd image store, and containerd itself, as Kubernetes nodes run it."""

import json
import subprocess
from pathlib import Path

import docker
import pytest

from envbuilder.lock.lockfile import read_lock
from tests.image.test_assemble import BIG, TOOL
from tests.rig import services
from tests.rig.base import base_layout
from tests.rig.index import serve, wheel

pytestmark = pytest.mark.engine


@pytest.fixture
def assemble(cli, tiny_lock, base):
    def run(*flags):
        with serve() as index:
            tiny_lock(
                index, BIG, TOOL, wheel("deflated", "1.0", files={"a.py": "x = 1\n" * 9999}, deflate=True)
            )
            common = ("--engine", "none", "--base-image", base_layout(base, Path("base")), "--json")
            result = cli("docker", "build", *common, "--index-url", index.url, *flags)
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)

    return run


def test_an_assembled_image_is_loaded_tested_and_tagged_and_keeps_its_digest(
    assemble, containerd_docker, registry
):
    assert ["driver-type", "io.containerd.snapshotter.v1"] in docker.from_env().info()["DriverStatus"]
    built = assemble("-t", name := f"{registry}/lora:1")
    assert built["smoke"]["verdict"] == "passed on the CPU; not tested on a GPU"
    assert containerd_docker.inspect(name).id == built["id"] == built["digest"]
    assert containerd_docker.push(name, print) == built["digest"]


def test_a_built_image_is_tested_and_pushed_and_a_base_from_an_archive_is_not_pinned(
    cli, tiny_lock, containerd_docker, registry
):
    with serve() as index:
        tiny_lock(index, wheel("user", "1.0", ["torch"]))
        flags = (
            "--network",
            "host",
            "--index-url",
            index.url,
            "--push",
            "-t",
            f"{registry}/lora:1",
            "--json",
        )
        result = cli("docker", "build", *flags)
    assert result.exit_code == 0, result.output
    built = json.loads(result.stdout)
    assert (built["tested"], services.pushed(registry)) == (True, ["lora:1"])
    assert "not-attached" not in result.stdout
    graph = json.loads(Path(built["sbom"]).read_text())["dependencies"]
    assert {"ref": "package:user", "dependsOn": ["package:torch"]} in graph
    assert read_lock(Path("gpu-env")).base_pin is None


def test_containerd_pulls_unpacks_and_runs_layers_of_many_gzip_members(assemble, registry):
    assemble("--no-smoke", "--push", "-t", name := f"{registry}/lora:1")
    with services.containerd() as ctr:
        subprocess.run([*ctr, "images", "pull", "--plain-http", name], check=True, stdout=subprocess.DEVNULL)
        script = "tool && python -c 'import a, torch; print(a.x, torch.__version__)'"
        said = subprocess.check_output([*ctr, "run", "--rm", name, "once", "sh", "-c", script], text=True)
    assert said == "1 1.13.1+cu117\n"

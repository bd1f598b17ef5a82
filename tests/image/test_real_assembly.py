"""Images made with no engine by an ordinary user, in a real registry and under real runtimes."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import docker
import pytest
from uv import find_uv_bin

from envbuilder.core.request import Request
from tests.examples import ROOT
from tests.image.test_assemble import BIG, TOOL
from tests.rig import services
from tests.rig.base import base_archive, base_layout
from tests.rig.index import serve

pytestmark = pytest.mark.engine

LOGIN = ("admin", "p@ss of the registry")
ENVBUILDER = (sys.executable, "-m", "envbuilder")


def reply(*command, **options):
    done = subprocess.run([*map(str, command), "--json"], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return json.loads(done.stdout)


@pytest.fixture
def shared():
    with services.state_folder() as folder:
        folder.chmod(0o777)
        yield folder


@pytest.fixture(scope="module")
def public():
    """envbuilder where any user can run it, on another build of Python."""
    with services.state_folder() as folder:
        folder.chmod(0o755)
        subprocess.run(
            [find_uv_bin(), "venv", "--quiet", "--python", "/usr/bin/python3", folder / "venv"], check=True
        )
        install = [
            find_uv_bin(),
            "pip",
            "install",
            "--quiet",
            "--link-mode=copy",
            "--python",
            folder / "venv",
        ]
        subprocess.run([*install, "--refresh-package", "gpu-envbuilder", ROOT], check=True)
        yield folder / "venv/bin/envbuilder"


def test_two_users_folders_clocks_and_caches_give_one_digest_that_docker_pulls_and_runs(
    tiny_lock, tmp_path, shared, base, docker_engine, public
):
    with serve() as index, services.registry(LOGIN) as registry:
        tiny_lock(index, BIG, TOOL)
        shutil.copytree(tmp_path / "gpu-env", shared / "elsewhere")
        subprocess.run(["chown", "-R", "nobody", shared / "elsewhere"], check=True)
        flags = ("--engine", "none", "--no-smoke", "--index-url", index.url)
        flags += ("--base-image", base_layout(base, shared / "base"))
        first = reply(*ENVBUILDER, "docker", "build", *flags, cwd=tmp_path)
        time.sleep(2)
        name = f"{registry}/lora:1"
        nobody = services.as_nobody(shared / "home", TZ="Asia/Tokyo", ORAS_USER=LOGIN[0], ORAS_PASS="wrong")
        push = ("taskset", "1", public, "docker", "build", "elsewhere", *flags, "--push", "-t", name)
        refused = subprocess.run([*nobody, *push], cwd=shared, umask=0o077, capture_output=True, text=True)
        assert (refused.returncode, services.pushed(registry, LOGIN)) == (3, []), refused.stderr
        second = reply(*nobody, f"ORAS_PASS={LOGIN[1]}", *push, cwd=shared, umask=0o077)
        assert second["digest"] == first["digest"]
        assert services.pushed(registry, LOGIN) == ["lora:1"]
        client, login = docker.from_env(), {"username": LOGIN[0], "password": LOGIN[1]}
        image = client.images.pull(f"{registry}/lora@{first['digest']}", auth_config=login)
        script = "tool && python -c 'import getpass, torch; print(getpass.getuser(), torch.__version__)'"
        said = client.containers.run(image, ["sh", "-c", script], remove=True, network_mode="none")
        assert said == b"trainer 1.13.1+cu117\n"


@pytest.mark.network
def test_a_bundle_with_the_base_and_envbuilder_gives_the_same_digest_with_no_network(
    tiny_lock, tmp_path, base
):
    reference = base_layout(base, tmp_path / "base")
    with serve() as index:
        tiny_lock(index, TOOL, request=Request(base_image=reference))
        near = {"cwd": tmp_path, "env": os.environ | {"UV_EXTRA_INDEX_URL": index.url}}
        first = reply(*ENVBUILDER, "docker", "build", "--engine", "none", "--no-smoke", **near)
        reply(*ENVBUILDER, "bundle", "--base", "--self", **near)
    (far := tmp_path / "far").mkdir()
    (tmp_path / "gpu-bundle").rename(far / "gpu-bundle")
    for name in ("base", "gpu-env"):
        shutil.rmtree(tmp_path / name)
    steps = re.findall(r"(?m)^    (.*tool/bin/.*)", (far / "gpu-bundle/README.txt").read_text())
    python = subprocess.check_output(
        [find_uv_bin(), "python", "find", "3.10"], env=os.environ | {"PYENV_VERSION": "3.10"}, text=True
    )
    there = {"PATH": f"{Path(python).parent}:/usr/bin:/bin", "HOME": str(far)}
    subprocess.run(["unshare", "--net", "sh", "-ec", steps[0]], cwd=far, env=there, check=True)
    second = reply("unshare", "--net", *steps[1].split(), "--no-smoke", cwd=far, env=there)
    assert second["digest"] == first["digest"]


def test_a_base_in_a_registry_is_pulled_and_pinned(
    tiny_lock, cli, base, docker_engine, registry, monkeypatch
):
    docker_engine.tag("python:3.10-slim-bookworm", name := f"{registry}/python:3.10")
    digest = docker_engine.push(name, print)
    with serve() as index:
        tiny_lock(index)
        flags = ("--engine", "none", "--no-smoke", "--load", "--base-image", name, "--index-url", index.url)
        built = json.loads(cli("docker", "build", *flags, "--json").stdout)
    assert f"ARG BASE_IMAGE={name}@{digest}" in Path("gpu-env/Dockerfile").read_text()
    assert docker_engine.run(built["tag"], ["python", "-c", "import torch"], print) == 0


@pytest.mark.stack
@pytest.mark.network
@pytest.mark.cluster
@pytest.mark.parametrize(
    ("gpu", "driver", "python"), [("3090", "515.65.01", "3.10"), ("H100", "595", "3.12")]
)
def test_a_whole_stack_passes_under_every_runtime(
    shared, base, docker_engine, podman_engine, public, gpu, driver, python
):
    reference = base_layout(base_archive(python, base.parent, ("gcc", "libc6-dev")), shared / "base")
    (tools := shared / "bin").mkdir()
    (tools / "apptainer").symlink_to(services.program("apptainer", "apptainer"))
    nobody = services.as_nobody(shared / "home", ORAS_USER=LOGIN[0], ORAS_PASS=LOGIN[1], APPTAINER_UNSQUASH=1)
    nobody += [f"PATH={tools}:{os.environ['PATH']}", "CONTAINERS_CONF=/none"]
    with services.registry(LOGIN) as registry:
        name = f"{registry}/lora:1"
        build = [
            *nobody,
            public,
            "docker",
            "build",
            "--gpu",
            gpu,
            "--driver",
            driver,
            "--base-image",
            reference,
        ]
        build += ["--engine", "none", "--push", "-t", name, "--oci-dir", "layout", "--timeout", "900"]
        for sign in ("Made a layer", "Pushed "):
            with subprocess.Popen(
                [*build, "--no-smoke"], cwd=shared, stderr=subprocess.PIPE, text=True
            ) as process:
                assert any(line.startswith(sign) for line in process.stderr)
                process.send_signal(signal.SIGKILL)
            assert services.pushed(registry, LOGIN) == []
        built = reply(*build, "--sif", "lora.sif", cwd=shared)
        assert built["smoke"]["verdict"] == "passed on the CPU; not tested on a GPU"
        pinned = f"{registry}/lora@{built['digest']}"
        docker.from_env(timeout=900).images.pull(
            pinned, auth_config={"username": LOGIN[0], "password": LOGIN[1]}
        )
        subprocess.run(["podman", "pull", "--quiet", "--creds", ":".join(LOGIN), pinned], check=True)
    for engine in ("docker", "podman"):
        checks = reply(*ENVBUILDER, "smoke", "--image", pinned, "--engine", engine, "--timeout", 900)[
            "checks"
        ]
        print(
            gpu,
            engine,
            [(check["name"], check["seconds"]) for check in checks if check["status"] == "passed"],
        )
        assert {"versions", "lora"} <= {check["name"] for check in checks if check["status"] == "passed"}

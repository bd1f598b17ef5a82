"""`docker build` on real engines, with tiny wheels from an index on loopback."""

import io
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tarfile
from pathlib import Path

import docker
import pytest
from msgspec.structs import replace

from envbuilder.containers import gpus
from envbuilder.core.hardware import Gpu, Host
from envbuilder.core.lock import Package
from envbuilder.core.request import Request
from envbuilder.core.value import Dotted
from tests.rig import services
from tests.rig.base import base_layout
from tests.rig.fixtures import BASE
from tests.rig.index import File, sdist, serve, source_tree, wheel
from tests.rig.site import PASSWORD, bare_site, leaks  # noqa: F401

pytestmark = [pytest.mark.engine, pytest.mark.usefixtures("bare_site")]

NAME = "envbuilder-qlora:small"
BUILD = ("docker", "build", "--network", "host")


@pytest.fixture(params=["docker", "podman"])
def engine(request):
    return request.getfixturevalue(f"{request.param}_engine")


@pytest.fixture
def index():
    with serve() as running:
        yield running


def printed(engine, image, code):
    lines = []
    assert engine.run(image, ["python", "-c", code], lines.append) == 0, lines
    return lines


def test_an_image_is_built_tested_named_and_pushed(engine, registry, index, tiny_lock, cli):
    tiny_lock(index)
    tag = f"{registry}/lab/qlora:1"
    result = cli(*BUILD, "--engine", engine.name, "--index-url", index.url, "--tag", tag, "--push")
    assert result.exit_code == 0, result.output
    assert "passed on the CPU; not tested on a GPU" in result.stdout
    assert f"Built and pushed {tag}" in result.stdout
    assert services.pushed(registry) == ["lab/qlora:1"]
    assert printed(engine, tag, "import os; print(os.getuid(), os.access('.', os.W_OK))") == ["1000 True"]
    assert cli("smoke", "--image", tag, "--engine", engine.name).exit_code == 0


def test_an_image_that_fails_is_not_pushed_and_does_not_take_the_name(
    engine, registry, index, tiny_lock, cli
):
    tag = f"{registry}/lab/qlora:1"
    command = (*BUILD, "--engine", engine.name, "--index-url", index.url, "--tag", tag, "--json")
    tiny_lock(index)
    sound = json.loads(cli(*command).stdout)
    tiny_lock(index, torch="raise ImportError('libcudnn.so.8: cannot open shared object file')")
    result = cli(*command, "--push")
    built = json.loads(result.stdout)
    assert (result.exit_code, built["passed"], built["tag"], built["pushed"]) == (1, False, None, False)
    assert services.pushed(registry) == []
    assert engine.inspect(tag).id == sound["id"]


def test_adding_a_package_downloads_nothing_large_again(engine, index, tiny_lock, cli, tmp_path):
    command = (*BUILD, "--engine", engine.name, "--index-url", index.url, "--no-smoke")
    tiny_lock(index, wheel("transformers", "4.47.1"))
    assert cli(*command).exit_code == 0
    index.requests.clear()
    tiny_lock(index, wheel("transformers", "4.47.1"), wheel("einops", "0.8.0"))
    assert cli(*command).exit_code == 0
    assert index.downloads() == ["einops-0.8.0-py3-none-any.whl"]


def test_passwords_reach_the_mirrors_and_no_output_history_or_layer(
    engine, tiny_lock, cli, tmp_path, monkeypatch
):
    if engine.name == "docker":
        monkeypatch.setenv("PATH", f"{services.buildkit_folder()}{os.pathsep}{os.environ['PATH']}")
    with serve(PASSWORD) as mirror, serve(PASSWORD) as private:
        routed, own = wheel("torchvision", "0.14.1+cu117"), wheel("labtools", "1.0")
        mirror.add(routed, folder="cu117")
        private.add(own, folder="files")
        official = "https://torch.invalid/whl"
        more = (
            Package(
                name="torchvision",
                version="0.14.1+cu117",
                file=routed.name,
                sha256=routed.sha256,
                url=f"{official}/cu117/{routed.name}",
                from_torch_index=True,
            ),
            Package(name="labtools", url=f"http://{private.address}/files/{own.name}", sha256=own.sha256),
        )
        stack = replace(tiny_lock().stack, torch_index=official)
        request = Request(extra_indexes=(f"http://{private.address}/simple",))
        tiny_lock(mirror, wheel("einops", "0.8.0"), more=more, stack=stack, request=request)
        monkeypatch.setenv("PIP_EXTRA_INDEX_URL", private.url)
        flags = ("--index-url", mirror.url, "--torch-index-url", mirror.torch_url)
        result = cli(*BUILD, "--engine", engine.name, *flags)
        assert result.exit_code == 0, result.output
        refused = tiny_lock(
            mirror, more=(Package(name="absent", version="1", file="a.whl", sha256="0" * 64),)
        )
        failure = cli(*BUILD, "--engine", engine.name, *flags)
    assert f"distribution found for {refused.packages[-1].name}==1" in failure.stderr.splitlines()[-2]
    assert printed(engine, NAME, "import einops, labtools, torchvision; print(torchvision.__version__)") == [
        "0.14.1+cu117"
    ]
    engine.save(NAME, tmp_path / "image.tar")
    with tarfile.open(tmp_path / "image.tar") as archive:
        parts = [archive.extractfile(member).read() for member in archive if member.isfile()]
    assert any(b"einops/__init__.py" in part for part in parts)  # so the layers are not compressed
    assert leaks(result.output, failure.output, tmp_path / "gpu-env", *parts) == []


def test_a_registry_prefix_supplies_the_base(docker_engine, registry, index, tiny_lock, cli):
    copy = f"{registry}/hub/library/{BASE}"
    tiny_lock(index)
    command = (*BUILD, "--index-url", index.url, "--registry", f"{registry}/hub", "--no-smoke")
    result = cli(*command)
    assert result.exit_code == 3
    assert f"cannot pull a base image ({copy})" in result.stderr
    docker_engine.tag(BASE, copy)
    docker_engine.push(copy, print)
    docker.from_env().api.remove_image(copy)
    assert cli(*command).exit_code == 0


def test_a_debian_mirror_is_asked_with_its_password(podman_engine, index, tiny_lock, cli):
    tiny_lock(index, wheel("triton", "3.0.0"))
    with serve(PASSWORD) as mirror:
        flags = ("--index-url", index.url, "--debian-mirror", f"{mirror.root}/debian/")
        result = cli(*BUILD, "--engine", "podman", *flags)
    assert {"/debian/dists/bookworm/InRelease", "/debian-security/dists/bookworm-security/InRelease"} <= {
        path for _, path, _ in mirror.requests
    }
    assert "404" in result.stderr  # it got past the login, to a mirror that is empty
    assert result.exit_code == 3, result.stderr
    assert leaks(result.output) == []


@pytest.mark.network
def test_local_and_compiled_packages_are_built_in_a_stage_of_their_own(
    docker_engine, index, tiny_lock, cli, tmp_path
):
    """The toolkit is a stand-in whose nvcc only answers. Debian's compilers are real."""
    project = tmp_path / "my project"
    project.mkdir()
    for name, text in {**source_tree("mine", "1.0"), ".env": PASSWORD}.items():
        (project / name).write_text(text)
    tree = source_tree("flash-attn", "2.0")
    tree["backend.py"] += (
        "import os, subprocess, torch\n"
        "assert subprocess.check_output('nvcc') == b'11.7\\n' and os.environ['TORCH_CUDA_ARCH_LIST'] == '8.6'\n"
        "assert subprocess.check_output([os.environ['CXX'], '-dumpversion']) == b'11\\n'\n"
    )
    for name, text in tree.items():
        (tmp_path / "flash_attn-2.0").mkdir(exist_ok=True)
        (tmp_path / "flash_attn-2.0" / name).write_text(text)
    source = Path(shutil.make_archive("flash_attn-2.0", "gztar", tmp_path, "flash_attn-2.0"))
    nvcc = "/usr/local/cuda-11.7/bin/nvcc"
    recipe = f"FROM {BASE}\nRUN install -D /dev/null {nvcc} && printf '#!/bin/sh\\necho 11.7' > {nvcc}"
    docker.from_env().images.build(
        fileobj=io.BytesIO(recipe.encode()), tag="toolkit:1", network_mode="none", rm=True
    )
    tiny_lock(
        index,
        File("flash-attn", source.name, source.read_bytes()),
        more=(Package(name="mine", version="1.0", path="../my project", editable=True),),
        stack=replace(tiny_lock().stack, cuda=Dotted("11.7")),
        compiled=("flash-attn",),
        toolkit_image="toolkit:1",
    )
    result = cli(*BUILD, "--index-url", index.url)
    assert result.exit_code == 0, result.output
    code = "import flash_attn, mine, os, shutil; print(*map(shutil.which, ('nvcc', 'g++')))"
    assert printed(docker_engine, NAME, code) == ["None None"]
    assert docker_engine.run(NAME, ["test", "-e", "/opt/envbuilder/local"], print) == 1


def test_a_bundle_builds_with_no_network(engine, index, tiny_lock, cli):
    tiny_lock(index, wheel("einops", "0.8.0"))
    assert cli("bundle", "--index-url", index.url, "-o", "carried").exit_code == 0
    index.requests.clear()
    result = cli("docker", "build", "carried", "--engine", engine.name)
    assert result.exit_code == 0, result.output
    assert index.requests == []


def test_a_gpu_without_the_toolkit_is_exit_3(docker_engine, index, tiny_lock, cli, monkeypatch):
    if shutil.which("nvidia-ctk"):
        pytest.skip("this host has the toolkit")
    host = Host(driver=Dotted("515.65.01"), gpus=(Gpu(capability=Dotted("8.6")),))
    monkeypatch.setattr(gpus, "_this_host", lambda: host)
    tiny_lock(index)
    result = cli(*BUILD, "--index-url", index.url)
    assert result.exit_code == 3
    assert "Install the NVIDIA Container Toolkit" in result.stderr

    # An image for other machines is not held to this one's GPU.
    tiny_lock(index, stack=replace(tiny_lock().stack, min_driver=Dotted("580")))
    result = cli(*BUILD, "--index-url", index.url)
    assert result.exit_code == 0
    assert "on the CPU alone, since it needs driver 580" in result.stdout


def test_a_required_gpu_is_missed_before_anything_is_built(docker_engine, index, tiny_lock, cli, monkeypatch):
    monkeypatch.setattr(gpus, "_this_host", Host)
    tiny_lock(index)
    assert cli(*BUILD, "--index-url", index.url, "--require-gpu").exit_code == 3
    assert index.requests == []


@pytest.mark.parametrize("moment", ["Looking in indexes", "Checking torch"])
def test_ctrl_c_leaves_no_container_and_no_name(docker_engine, index, tiny_lock, moment):
    tiny_lock(index, torch="import time; time.sleep(100)")
    with socket.create_server(("127.0.0.1", 0)) as mute:
        url = index.url if moment.startswith("Checking") else f"http://127.0.0.1:{mute.getsockname()[1]}"
        with subprocess.Popen(
            [sys.executable, "-m", "envbuilder", *BUILD, "--index-url", url, "--tag", "interrupted"],
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
        ) as process:
            assert any(line.startswith(moment) for line in process.stderr)
            assert docker.from_env().api.containers()
            process.send_signal(signal.SIGINT)
            assert "Traceback" not in process.stderr.read()
    assert process.returncode == 130
    assert docker.from_env().api.containers(all=True) == []
    assert docker_engine.inspect("interrupted") is None


@pytest.mark.network
def test_build_scripts_and_layers_get_no_password_token_or_variable(
    docker_engine, tiny_lock, cli, monkeypatch
):
    monkeypatch.setenv("PATH", f"{services.buildkit_folder()}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("TOKEN", token := PASSWORD.partition("/")[0])
    script = "import os; assert 's3cr3t' not in str(os.environ), 'a credential was handed over'"
    Path("mine").mkdir()
    for name, text in source_tree("mine", "1.0", script=script).items():
        Path("mine", name).write_text(text)
    with serve(PASSWORD) as mirror, serve() as private:
        mirror.prefix = private.prefix = f"/{token}"
        private.add(own := wheel("labtools", "1.0"))
        more = (
            Package(name="labtools", url=f"{private.root}/${{TOKEN}}/simple/{own.name}", sha256=own.sha256),
            Package(name="mine", version="1.0", path="../mine"),
        )
        tiny_lock(mirror, sdist("stranger", "1.0", script=script), more=more)
        result = cli(*BUILD, "--no-smoke", "--index-url", f"{mirror.root}/{token}/simple")
    assert result.exit_code == 0, result.output
    assert printed(docker_engine, NAME, "import labtools, mine, stranger; print('all there')") == [
        "all there"
    ]
    saved = b"".join(docker.from_env().images.get(NAME).save())
    assert (token in result.output, token.encode() in saved) == (False, False)


def test_podman_loads_tests_and_tags_an_assembled_image(
    tiny_lock, cli, base, podman_engine, monkeypatch, tmp_path
):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none")
    with serve() as index:
        tiny_lock(index)
        flags = (
            "--engine",
            "none",
            "--base-image",
            base_layout(base, Path("base")),
            "--index-url",
            index.url,
        )
        result = cli("docker", "build", *flags, "-t", "lora:1", "--json")
    assert result.exit_code == 0, result.output
    built = json.loads(result.stdout)
    assert (built["tested"], podman_engine.inspect("lora:1").id) == (True, built["id"])
    names = subprocess.check_output(
        ["podman", "image", "inspect", "--format={{.RepoTags}}", "lora:1"], text=True
    )
    assert names == "[localhost/lora:1]\n"

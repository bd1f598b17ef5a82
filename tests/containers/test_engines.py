"""Docker, Podman and Apptainer themselves."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import docker
import pytest

from envbuilder.containers import gpus
from envbuilder.containers.apptainer import Apptainer
from envbuilder.containers.protocol import Build
from envbuilder.core.errors import BadInput, EnvbuilderError, Unavailable
from envbuilder.core.value import silent
from envbuilder.smoke.run import SmokeOptions, smoke_image
from tests.rig import services
from tests.rig.fixtures import BASE
from tests.rig.locks import small_lock

pytestmark = pytest.mark.engine

PACKAGES = "/usr/local/lib/python3.10/site-packages"
STAND_IN = Path(__file__).parents[1] / "smoke" / "stand_in"


@pytest.fixture(params=["docker", "podman"])
def engine(request):
    engine = request.getfixturevalue(f"{request.param}_engine")
    yield engine
    assert containers(engine) == []


def containers(engine):
    if engine.name == "docker":
        return docker.from_env().api.containers(all=True, quiet=True)
    return subprocess.check_output(["podman", "ps", "--all", "--external", "--quiet"], text=True).split()


def build(engine, folder, text, base=BASE, files=None):
    (folder / "Dockerfile").write_text(f"FROM {base}\n{text}\n")
    files = {"Dockerfile": folder / "Dockerfile", **(files or {})}
    return engine.build(Build(files=files, base_image=base, network="host"), silent)


def test_podman_says_why_it_could_not_load_an_archive(podman_engine):
    with pytest.raises(Unavailable, match="unexpected EOF"):
        podman_engine.load(iter([b"cut short"]))


def stand_in_image(engine, folder):
    files = {f"site/{path.relative_to(STAND_IN)}": path for path in STAND_IN.rglob("*") if path.is_file()}
    return build(engine, folder, f'COPY site {PACKAGES}\nUSER 1000\nENTRYPOINT ["false"]', files=files)


def test_an_image_builds_and_the_smoke_test_runs_in_it(engine, tmp_path):
    image = stand_in_image(engine, tmp_path)
    assert engine.inspect(image).size > engine.inspect(BASE).size
    report = smoke_image(engine, image, small_lock(python="3.10"))
    assert report.verdict == "passed on the CPU; not tested on a GPU"
    assert smoke_image(engine, image, None).checks[0].detail == "there is no lock to compare with"


def test_a_file_that_only_its_owner_could_read_is_readable_in_the_image(engine, tmp_path):
    (tmp_path / "private").write_text("seen")
    (tmp_path / "private").chmod(0o600)
    image = build(engine, tmp_path, "COPY a /a\nUSER 1000", files={"a/b/c": tmp_path / "private"})
    lines = []
    assert engine.run(image, ["cat", "/a/b/c"], lines.append) == 0
    assert lines == ["seen"]


def test_no_line_of_a_short_lived_container_is_lost(engine):
    lines = []
    assert {engine.run(BASE, ["sh", "-c", "echo seen; exit 7"], lines.append) for _ in range(15)} == {7}
    assert lines == ["seen"] * 15


def test_nccl_gets_more_shared_memory_than_an_engines_64_mb(engine):
    lines = []
    assert engine.run(BASE, ["df", "--output=size", "--block-size=1G", "/dev/shm"], lines.append) == 0
    assert int(lines[-1]) == 8


def test_a_silent_container_is_stopped(engine):
    assert engine.run(BASE, ["sleep", "100"], silent, silence=1) is None


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("work", ["run", "build"])
def test_an_interruption_leaves_no_container(engine, tmp_path, work, number):
    (tmp_path / "Dockerfile").write_text(f"FROM {BASE}\nRUN echo under''way && sleep 100\n")
    call = {
        "run": f"run({BASE!r}, ['sh', '-c', 'echo underway; sleep 100'], print)",
        "build": "build(Build(files={'Dockerfile': Path('Dockerfile')}, base_image='', "
        "network='host'), print)",
    }[work]
    imports = (
        "from envbuilder.containers.engine import *; from envbuilder.containers.protocol import *; "
        "from envbuilder.core.signals import interruptible; signal.signal(2, signal.default_int_handler)"
    )
    script = f"import signal; {imports}\nwith interruptible(): open_builder({engine.name!r}).{call}"
    with subprocess.Popen(
        [sys.executable, "-u", "-c", script],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        assert "underway\n" in process.stdout
        assert containers(engine)
        # A terminal signals the whole group, and a scheduler may signal us alone.
        (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)
        assert process.wait(30) != 0


def test_a_gpu_without_the_container_toolkit_is_named(engine, monkeypatch):
    if shutil.which("nvidia-ctk"):
        pytest.skip("this host has the toolkit")
    monkeypatch.setattr(gpus, "host_has_gpu", lambda vendor: vendor == "nvidia")
    with pytest.raises(Unavailable) as caught:
        smoke_image(engine, BASE, small_lock())
    assert caught.value.code == "no-container-toolkit"


def test_a_required_gpu_on_a_login_node_is_unavailable(engine, monkeypatch):
    monkeypatch.setattr(gpus, "host_has_gpu", lambda vendor: False)
    with pytest.raises(Unavailable, match="no NVIDIA GPU"):
        smoke_image(engine, BASE, small_lock(), SmokeOptions(require_gpu=True))


def test_amd_devices_their_group_and_the_granted_gpus_reach_the_container(engine, tmp_path, monkeypatch):
    kfd, dri = tmp_path / "kfd", tmp_path / "dri"
    dri.mkdir()
    for device in (kfd, dri / "renderD128"):
        os.mknod(device, 0o020660, os.stat("/dev/null").st_rdev)  # noqa: PTH116
        os.chown(device, 0, 4321)
    monkeypatch.setattr(gpus, "AMD_DEVICES", (str(kfd), str(dri)))
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "1,2")
    lines = []
    script = f"test -c {kfd} -a -c {dri}/renderD128 && id -G && echo $HIP_VISIBLE_DEVICES"
    assert engine.run(BASE, ["sh", "-c", script], lines.append, gpus="amd") == 0
    assert "4321" in lines[0].split()
    assert lines[1] == "1,2"


def test_a_base_that_cannot_be_pulled_is_named(engine, registry, tmp_path):
    with pytest.raises(Unavailable, match=f"{registry}/absent:1") as caught:
        build(engine, tmp_path, "", base=f"{registry}/absent:1")
    assert caught.value.code == "no-base-image"


@pytest.mark.parametrize(
    ("text", "status", "words"),
    [
        ("RUN echo 'ERROR: hashes differ' && false", 1, "failed: ERROR: hashes differ"),
        ("NONSENSE", 1, "NONSENSE"),
        (f"RUN pip download --retries 1 -i http://127.0.0.1:{services.free_port()} six", 3, "refused"),
    ],
)
def test_a_failed_build_gives_its_cause(engine, tmp_path, text, status, words):
    with pytest.raises(EnvbuilderError, match=words) as caught:
        build(engine, tmp_path, text)
    assert caught.value.exit_status == status


@pytest.mark.parametrize("name", ["absent", "Not A Name", "--help"])
def test_a_missing_image_is_not_pulled(engine, name):
    with pytest.raises(BadInput, match="has no image"):
        smoke_image(engine, name, None)


def test_apptainer_converts_an_image_and_runs_the_smoke_test_as_an_ordinary_user(engine, tmp_path):
    services.program("apptainer", "conda-forge's apptainer")
    image = stand_in_image(engine, tmp_path)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        Apptainer().convert(engine, image, folder / "tiny.sif")
        assert [path.name for path in folder.iterdir()] == ["tiny.sif"]
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("PATH", f"{services.apptainer_for_root(folder)}{os.pathsep}{os.environ['PATH']}")
            patch.setenv("PRETEND_GPUS", "must-not-get-in")
            report = smoke_image(Apptainer(), str(folder / "tiny.sif"), small_lock(python="3.10"))
            assert report.verdict == "passed on the CPU; not tested on a GPU"
            (folder / "bad.sif").write_text("not an image")
            with pytest.raises(Unavailable, match="format not recognized"):
                smoke_image(Apptainer(), str(folder / "bad.sif"), None)

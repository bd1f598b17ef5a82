"""What `docker build` hands to an engine, and what it refuses before it needs one."""

import json
import ssl
import subprocess
from pathlib import Path
from urllib.parse import quote

import certifi
import pytest
from msgspec.structs import replace

from envbuilder.containers.protocol import Build
from envbuilder.containers.secrets import hidden
from envbuilder.core.errors import BadInput, EnvbuilderError, Refused
from envbuilder.core.image_names import mirrored
from envbuilder.core.lock import Package
from envbuilder.image import local
from envbuilder.image.site import certificates
from tests.rig.site import LOCK_FLAGS, PASSWORD, add_stack, bare_site, leaks, mirror, mirror_flags  # noqa: F401

pytestmark = pytest.mark.usefixtures("bare_site")

BEGIN, END = "-----BEGIN CERTIFICATE-----", "-----END CERTIFICATE-----"
PEM = BEGIN + certifi.contents().split(BEGIN)[1].split(END)[0] + END + "\n"


@pytest.fixture(autouse=True)
def no_engine(tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none")


@pytest.fixture
def handed(cli, monkeypatch):
    """Runs the command up to the engine. Returns the build, and the text of each of its files."""

    class Reached(BaseException):
        pass

    class Engine:
        name = "docker"

        def inspect(self, image):
            return None

        def build(self, build, progress):
            raise Reached(build, {name: path.read_bytes() for name, path in build.files.items()})

    def run(*flags):
        monkeypatch.setattr("envbuilder.image.build.open_builder", lambda name: Engine())
        with pytest.raises(Reached) as caught:
            pytest.fail(cli("docker", "build", "--no-smoke", *flags).output)
        return caught.value.args

    return run


@pytest.mark.parametrize("engine", ["docker", "podman"])
def test_no_engine_is_exit_3(tiny_lock, cli, monkeypatch, engine):
    tiny_lock()
    monkeypatch.setenv("PATH", "")
    result = cli("docker", "build", "--engine", engine, "--json")
    assert result.exit_code == 3
    assert json.loads(result.stdout)["error"] == "no-engine"


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--push"], "Add --tag"),
        (["--tag", "Capitals"], "not an image's name"),
        (["--tag", ""], "not an image's name"),
        (["--base-image", f"me:{PASSWORD}@host/python"], "not an image's name"),
        (["--registry", "two words"], "--registry"),
        (["--no-smoke", "--require-gpu"], "Give one of them"),
        (["--ca-cert", "absent.pem"], "cannot read"),
        (["--ca-cert", "gpu-env/Dockerfile"], "holds no certificate"),
        (["--index-url", "file:///wheels"], "envbuilder bundle"),
    ],
)
def test_bad_usage(tiny_lock, cli, flags, words):
    tiny_lock()
    result = cli("docker", "build", "--engine", "docker", *flags)
    assert result.exit_code == 2
    assert words in result.stderr
    assert leaks(result.output) == []


def test_a_lock_for_windows_has_no_image(tiny_lock, cli):
    tiny_lock(target=replace(tiny_lock().target, os="windows"))
    assert "--os wsl" in cli("docker", "build").stderr


def test_it_locks_for_a_container_first_and_later_refuses_another_request(handed, cli, mirror, matrix):  # noqa: F811
    add_stack(mirror, matrix)
    build, files = handed(*LOCK_FLAGS, *mirror_flags(mirror))
    assert b"container: true" in files["envbuilder.lock"]
    assert build.secrets == {"PIP_INDEX_URL": mirror.url, "TORCH_INDEX": mirror.torch_url}
    assert leaks(repr(build.arguments), *files.values()) == []
    assert handed(*LOCK_FLAGS)[1] == files
    result = cli("docker", "build", "--with", "sentencepiece", "--with", "einops")
    assert result.exit_code == 1
    assert "einops is newly asked for" in result.stderr
    assert "not Tesla T4" in cli("docker", "build", "--gpu", "Tesla T4", "--driver", "470").stderr


def test_only_what_the_lock_renders_reaches_the_engine(tiny_lock, handed):
    tiny_lock()
    rendered = Path("gpu-env/Dockerfile").read_bytes()
    Path("gpu-env/Dockerfile").write_text("FROM scratch")
    Path("gpu-env/token.txt").write_text(PASSWORD)
    _, files = handed()
    assert files["Dockerfile"] == rendered
    assert leaks(*files.values()) == []


def test_the_users_own_pip_settings_reach_the_build(tiny_lock, handed, monkeypatch, tmp_path):
    tiny_lock()
    (tmp_path / "home" / ".netrc").write_text(f"machine index.invalid login me password {PASSWORD}\n")
    (tmp_path / "home" / ".netrc").chmod(0o600)
    (tmp_path / "site.pem").write_text(PEM)
    for name, value in {"INDEX_URL": "https://index.invalid/simple", "TRUSTED_HOST": "index.invalid"}.items():
        monkeypatch.setenv(f"PIP_{name}", value)
    monkeypatch.setenv("PIP_CERT", "site.pem")
    build, files = handed("--debian-mirror", "https://apt.invalid/", "--registry", "hub.invalid")
    assert build.secrets == {"PIP_INDEX_URL": f"https://me:{quote(PASSWORD, safe='')}@index.invalid/simple"}
    assert build.arguments == {
        "BASE_IMAGE": "hub.invalid/library/python:3.10-slim-bookworm",
        "DEBIAN_MIRROR": "https://apt.invalid",
        "PIP_TRUSTED_HOST": "index.invalid",
    }
    assert files["ca-cert.pem"].decode() == PEM


@pytest.mark.parametrize(
    "saved",
    [
        ssl.PEM_cert_to_DER_cert(PEM),
        PEM.replace("\n", "\r\n").encode("utf-16"),
        f"Bag Attributes\n-----BEGIN PRIVATE KEY-----\nAAAA\n-----END PRIVATE KEY-----\n{PEM}".encode(),
    ],
    ids=["der", "powershell", "with-key"],
)
def test_a_certificate_as_people_save_it_gives_the_certificate_alone(saved, tmp_path):
    (tmp_path / "ca").write_bytes(saved)
    assert certificates(tmp_path / "ca") == PEM


def test_a_password_that_a_step_prints_is_hidden():
    build = Build(files={}, base_image="", secrets={"A": "https://me:p%40ssw@a https://t0ken@b"})
    assert hidden("me p@ssw p%40ssw t0ken", build) == "me **** **** ****"


@pytest.mark.parametrize(
    ("image", "prefix", "wanted"),
    [
        ("python:3.10", "https://hub.invalid/library/", "hub.invalid/library/python:3.10"),
        ("nvidia/cuda:12", "hub.invalid:5000/hub", "hub.invalid:5000/hub/nvidia/cuda:12"),
        ("site.invalid/python:3", "hub.invalid", "site.invalid/python:3"),
    ],
)
def test_a_registry_prefix(image, prefix, wanted):
    assert mirrored(image, prefix) == wanted


def test_a_local_package_brings_its_sources_and_nothing_else(tiny_lock, tmp_path, monkeypatch):
    project = tmp_path / "project"
    left_out = (".env", "runs/model.bin", "venv/pyvenv.cfg", "venv/lib/a.py", "mine/__pycache__/a.pyc")
    for name in ("setup.py", "mine/not yet added.py", *left_out):
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(name)
    (project / ".gitignore").write_text("runs/\n")
    (project / "elsewhere").symlink_to(tmp_path / "gpu-env" / "Dockerfile")
    subprocess.run(["git", "init", "--quiet", project], check=True)
    lock = tiny_lock(more=[Package(name="mine", path="../project")])
    found = local.local_files(lock, tmp_path / "gpu-env")
    assert set(found) == {"local/mine/setup.py", "local/mine/mine/not yet added.py"}
    monkeypatch.setattr(local, "MAX_BYTES", 10)
    with pytest.raises(BadInput, match=r"the largest is .*not yet added"):
        local.local_files(lock, tmp_path / "gpu-env")


@pytest.mark.parametrize(("name", "kind"), [("Dockerfile", Refused), ("gone.whl", BadInput)])
def test_a_local_file_that_changed_or_went_is_named(tiny_lock, tmp_path, name, kind):
    lock = tiny_lock(more=[Package(name="mine", path=name, file=name, sha256="0" * 64)])
    with pytest.raises(EnvbuilderError, match=name) as caught:
        local.local_files(lock, tmp_path / "gpu-env")
    assert type(caught.value) is kind

import json
import os
import shutil
import signal
import socket
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from envbuilder.core import folder as writing
from envbuilder.lock.lockfile import read_lock
from envbuilder.lock.settings import dump_settings, read_settings

LEGACY = ("--gpu", "RTX 3090", "--driver", "515.65.01")
NEWEST = ("--gpu", "H100", "--driver", "595")

FORMATS = Path(__file__).parents[1] / "data" / "formats"


@pytest.fixture(autouse=True)
def no_network_and_no_uv(monkeypatch):
    def refuse(*args, **kwargs):
        raise AssertionError("a built-in lock must need neither")

    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.setattr("subprocess.Popen", refuse)


def contents(folder="gpu-env"):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def test_the_legacy_host_gets_the_same_bytes_twice(cli):
    locked = json.loads(cli("lock", *LEGACY, "--json").stdout)
    assert (locked["pins"]["torch"], locked["cuda"], locked["python"]) == ("1.13.1", "11.7", "3.10")
    assert locked["pins"]["numpy"].startswith("1.")
    assert "nvidia-cusparse-cu11" in locked["pins"]
    assert {"torch-cve", "newer-available"} <= {each["code"] for each in locked["findings"]}
    first = contents()
    assert {"envbuilder.lock", "requirements.txt", "environment.yml", "Dockerfile"} <= first.keys()
    cli("lock", *LEGACY, "-o", "other")
    cli("lock")
    assert contents("other") == contents() == first


def test_every_requirement_has_its_hash(cli):
    cli("lock", *NEWEST)
    lines = [line for line in Path("gpu-env/requirements.txt").read_text().splitlines() if line[0] != "#"]
    packages = read_lock(Path("gpu-env")).packages
    assert [line.split("--hash=sha256:")[1] for line in lines] == [each.sha256 for each in packages]


@pytest.mark.parametrize("flags", [LEGACY, NEWEST, ("--cpu",), ("--gpu", "V100", "--driver", "580")])
def test_explain_agrees_with_lock(cli, flags):
    explained, locked = (json.loads(cli(name, *flags, "--json").stdout) for name in ("explain", "lock"))
    keys = ("stack", "python", "cuda", "evidence", "pins")
    assert [explained[key] for key in keys] == [locked[key] for key in keys]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])  # each example clears the folder
@given(
    gpus=st.lists(
        st.sampled_from(("5.2", "6.1", "7.0", "7.5", "8.6", "8.9", "9.0", "12.0")), min_size=1, max_size=2
    ),
    driver=st.sampled_from(("470.82.01", "515", "525.60.13", "535.104.05", "570.86.15", "580.65.06", "595")),
    container=st.sampled_from(("--container", "--no-container")),
)
def test_explain_agrees_with_lock_on_drawn_hosts_and_on_refusals(cli, gpus, driver, container):
    shutil.rmtree("gpu-env", ignore_errors=True)
    platform = (
        "--os=linux",
        "--machine=x86_64",
        "--glibc=2.28",
    )  # or `explain` adds a note that it assumed one
    flags = [*(f"--gpu={gpu}" for gpu in gpus), "--driver", driver, *platform, container, "--json"]
    runs = [cli(name, *flags) for name in ("explain", "lock")]
    explained, locked = (json.loads(run.stdout) for run in runs)
    assert runs[0].exit_code == runs[1].exit_code
    keys = ("stack", "python", "cuda", "evidence", "pins") if explained["stack"] else ("findings",)
    assert [explained[key] for key in keys] == [locked[key] for key in keys]


def test_explain_says_what_a_newer_driver_gains_and_when_it_drops_the_card(cli):
    explained = json.loads(cli("explain", "--gpu", "1080 Ti", "--driver", "470", "--json").stdout)
    steps = [(step["driver"], step["stack"]) for step in explained["upgrades"]]
    assert steps == [("525", "torch2.7.1-cu126"), ("590", None)]
    newest = explained["losers"][0]["findings"][-1]
    assert (newest["code"], newest["needed"], newest["found"]) == (
        "driver-too-old",
        "driver >=580",
        "driver 470",
    )


def test_centos_7_is_told_that_an_image_gives_it_more(cli):
    said = cli("explain", "--gpu", "A100", "--driver", "535", "--glibc", "2.17").stdout
    assert "an image gives it torch2.10.0-cu128" in said


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        (("--gpu", "RTX 3099", "--driver", "535"), 2, "RTX 3090"),
        (("--gpu", "3090", "--driver", "five"), 2, "five"),
        (("--gpu", "3090"), 2, "--driver"),
        ((*NEWEST, "--profile", "dora"), 2, "qlora"),
        (("--gpu", "H100", "--driver", "470"), 1, "needs driver 520"),
        (("--gpu", "K80", "--driver", "470"), 1, "--profile lora"),
        ((*NEWEST, "--torch", "1.13.1"), 1, "Drop --torch 1.13.1"),
        (("--gpu", "8.7", "--driver", "540", "--machine", "aarch64"), 1, "jetson"),
    ],
)
def test_a_refusal_has_its_status_and_way_out_and_writes_nothing(cli, flags, status, words):
    result = cli("lock", *flags, "--json")
    assert (result.exit_code, words in result.stderr) == (status, True), result.stderr
    assert json.loads(result.stdout)["findings"][-1]["severity"] == "error"
    assert not Path("gpu-env").exists()


def test_check_and_render(cli):
    cli("lock", *LEGACY)
    before = contents()
    assert cli("lock", "--check").exit_code == 0
    other = cli("lock", "--check", "--driver", "535")
    assert (other.exit_code, "driver 515.65.01, not 535" in other.stdout) == (1, True)
    Path("gpu-env/environment.yml").unlink()
    with Path("gpu-env/Dockerfile").open("a") as stream:
        stream.write("RUN true\n")
    stale = json.loads(cli("lock", "--check", "--json").stdout)
    assert (stale["current"], len(stale["findings"])) == (False, 2)
    assert cli("render").exit_code == 0
    assert contents() == before


def test_another_host_shows_what_moved_and_leaves_no_old_file(cli):
    cli("lock", *LEGACY)
    assert "torch: 1.13.1+cu117 -> 2.16.0+cu132" in cli("lock", *NEWEST).stdout
    assert not list(Path("gpu-env").glob("*.whl"))


def test_the_users_own_dockerfile_stays_without_force(cli):
    Path("gpu-env").mkdir()
    Path("gpu-env/Dockerfile").write_text("FROM mine\n")
    result = cli("lock", *LEGACY)
    assert (result.exit_code, "--force" in result.stderr) == (2, True)
    assert contents() == {"Dockerfile": b"FROM mine\n"}
    assert cli("lock", *LEGACY, "--force").exit_code == 0


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda text: text.replace("lock-version: 2", "lock-version: 3"), "upgrade envbuilder"),
        (lambda text: text[: len(text) // 2], "Restore it"),
        (lambda text: text.replace("version: 1.13.1", "version: 1.13.1; rm"), "packages["),
        (lambda text: "[" * 100_000, "nest"),
        (lambda text: "", "damaged"),
    ],
)
def test_a_damaged_or_newer_lock_is_refused_by_name(cli, damage, words):
    cli("lock", *LEGACY)
    path = Path("gpu-env/envbuilder.lock")
    path.write_text(damage(path.read_text()))
    for command in ("render", "lock", "install"):
        result = cli(command)
        assert result.exit_code == 2
        assert str(path) in result.stderr
        assert words in result.stderr


@pytest.mark.parametrize("fault", ["full disk", "Ctrl-C"])
def test_outputs_change_together_or_not_at_all(cli, monkeypatch, fault):
    cli("lock", *NEWEST, "-o", "new")
    cli("lock", *LEGACY)
    before, moves, move = contents(), [], Path.replace

    def failing(source, destination):
        moves.append(source)
        if len(moves) == 4 and fault == "full disk":
            raise OSError(28, "No space left on device")
        if len(moves) == 4:
            os.kill(os.getpid(), signal.SIGINT)
        return move(source, destination)

    monkeypatch.setattr(writing.Path, "replace", failing)
    result = cli("lock", *NEWEST)
    assert (result.exit_code, contents()) == ((3, before) if fault == "full disk" else (130, contents("new")))


@pytest.mark.parametrize("number", [1, 2])
def test_each_lock_format_opens_whole(cli, number):
    sample = FORMATS / f"lock-{number}.yaml"
    assert cli("render", sample, "-o", "out").exit_code == 0
    assert Path("out/envbuilder.lock").read_text() == sample.read_text()


@pytest.mark.parametrize("number", [1, 2])
def test_each_settings_format_opens_whole(number):
    sample = FORMATS / f"envbuilder-{number}.yaml"
    written = sample.read_text().replace("version: 1", "version: 2")
    assert dump_settings(read_settings(sample), FORMATS) == written

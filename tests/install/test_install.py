"""The real uv, against tiny wheels on a loopback index."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

from tests.rig.index import serve, source_tree, wheel
from tests.rig.locks import STACK_INTERPRETER, STACK_PYTHON, require_stack_python
from tests.rig.stacks import stock

HOST = ("--gpu", "A100", "--driver", "570", "--python", STACK_PYTHON, "--profile", "lora")


@pytest.fixture
def index(cli):
    require_stack_python()
    with serve(password="s3cret") as index:
        stock(index, cli, *HOST)
        index.add(wheel("extra", "1.0"))
        assert cli("lock", *HOST, "--with", "extra", "--index-url", index.url).exit_code == 0
        yield index


def install(cli, index, *flags):
    return cli("install", "--index-url", index.url, "--python", STACK_INTERPRETER, *flags)


def installed(venv="gpu-env/.venv"):
    code = "import importlib.metadata as m, json; print(json.dumps({d.name: d.version for d in m.distributions()}))"
    return json.loads(subprocess.check_output([f"{venv}/bin/python", "-c", code]))


def test_the_environment_equals_the_lock_also_after_a_change(cli, index):
    result = install(cli, index, "--json")
    assert installed() == json.loads(result.stdout)["pins"]
    Path("my tool").mkdir()
    for name, text in source_tree("mine", "2.0").items():
        Path("my tool", name).write_text(text)
    assert cli("lock", "--with", "./my tool", "--index-url", index.url).exit_code == 0
    assert install(cli, index).exit_code == 0
    assert (installed()["mine"], "extra" in installed()) == ("2.0", False)


def test_a_changed_file_is_refused(cli, index):
    index.add(wheel("extra", "1.0", files={"extra.py": "changed = True\n"}))
    result = install(cli, index)
    assert (result.exit_code, "not the one that was locked" in result.stderr) == (1, True)
    assert "s3cret" not in result.output


def test_other_peoples_folders_are_left_alone(cli, index):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "theirs"], check=True)
    assert "--force" in install(cli, index, "--venv", "theirs").stderr
    assert "not a virtual environment" in install(cli, index, "--venv", "gpu-env", "--force").stderr
    assert installed("theirs") == {}
    assert install(cli, index, "--venv", "theirs", "--force").exit_code == 0


def test_a_python_that_cannot_be_had_says_what_to_do(cli, monkeypatch):
    cli("lock", "--gpu", "3090", "--driver", "515")
    lock = Path("gpu-env/envbuilder.lock")
    lock.write_text(lock.read_text().replace("python: '3.10'", "python: '3.99'"))
    monkeypatch.setenv("UV_PYTHON_DOWNLOADS", "never")
    monkeypatch.setenv("PATH", "")
    result = cli("install")
    assert (result.exit_code, "--python PATH" in result.stderr) == (3, True)
    assert f"is Python {STACK_PYTHON}" in cli("install", "--python", STACK_INTERPRETER).stderr


def test_uv_installs_the_pylock_which_then_stays_current(cli, index):
    assert cli("lock", "--pylock", "--index-url", index.url).exit_code == 0
    pylock = Path("gpu-env/pylock.toml")
    assert "s3cret" not in pylock.read_text()
    index.add(wheel("more", "3.0"))
    locked = json.loads(cli("lock", "--with", "more", "--index-url", index.url, "--json").stdout)
    index.password = None
    uv = [find_uv_bin(), "--no-config", "-q"]
    subprocess.run([*uv, "venv", "--python", STACK_INTERPRETER, "plain"], check=True)
    subprocess.run([*uv, "pip", "sync", "--python", "plain", pylock], check=True)
    assert installed("plain") == locked["pins"]
    assert cli("lock", "--check").exit_code == 0
    pylock.write_text(pylock.read_text().replace("more-3.0", "more-2.0"))
    assert cli("lock", "--check").exit_code == 1
    cli("lock", "--no-pylock")
    assert not pylock.exists()


def test_pins_stay_until_upgrade(cli, index):
    index.add(wheel("extra", "1.1"))
    assert "No pin moved" in cli("lock", "--index-url", index.url).stdout
    assert "extra: 1.0 -> 1.1" in cli("lock", "--upgrade", "--index-url", index.url).stdout


def test_an_index_that_refuses_is_status_3_and_the_old_lock_stays(cli, index):
    before = Path("gpu-env/envbuilder.lock").read_bytes()
    index.password = "another"
    result = cli("lock", "--upgrade", "--index-url", index.url)
    assert (result.exit_code, Path("gpu-env/envbuilder.lock").read_bytes()) == (3, before), result.stderr


@pytest.fixture
def full_cache(cli, index, monkeypatch):
    """uv keeps each file, and left to itself would ask the index about it again."""
    monkeypatch.setenv("UV_CACHE_DIR", str(Path("cache").absolute()))
    index.cache_control = "max-age=0"
    assert install(cli, index).exit_code == 0
    assert index.downloads()
    index.requests.clear()


def test_a_full_cache_installs_without_the_index_and_still_checks_hashes(cli, index, full_cache):
    assert install(cli, index, "--venv", "second").exit_code == 0
    assert (installed("second"), index.requests) == (installed(), [])
    lock, sha256 = Path("gpu-env/envbuilder.lock"), wheel("extra", "1.0").sha256
    lock.write_text(lock.read_text().replace(sha256, "a" * 64))
    result = install(cli, index, "--venv", "third")
    assert (result.exit_code, "not the one that was locked" in result.stderr) == (1, True)


def test_a_release_newer_than_the_cached_index_page_is_fetched(cli, index, full_cache, monkeypatch):
    index.add(wheel("extra", "1.1"))
    with monkeypatch.context() as elsewhere:
        elsewhere.setenv("UV_CACHE_DIR", str(Path("other-cache").absolute()))
        assert cli("lock", "--upgrade", "--index-url", index.url).exit_code == 0
    assert install(cli, index).exit_code == 0
    assert installed()["extra"] == "1.1"


def test_a_copy_from_the_cache_that_fails_midway_is_reported(cli, index, full_cache):
    subprocess.run([STACK_INTERPRETER, "-m", "venv", "--without-pip", "second"], check=True)
    (next(Path("second").glob("lib/*/site-packages")) / "extra").write_text("where a folder must go")
    result = install(cli, index, "--venv", "second", "--force")
    assert (result.exit_code, "Failed to install" in result.stderr, index.requests) == (1, True, [])

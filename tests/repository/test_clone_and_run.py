"""`lock --code`, `--as-of`, `--relax` and `run SCRIPT`, against a loopback index."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from envbuilder.lock.lockfile import read_lock
from tests.repository.test_discovery import commit, write
from tests.rig.index import sdist, source_tree, wheel
from tests.rig.locks import STACK_PYTHON, require_stack_python

A100 = ("--gpu", "a100", "--driver", "570")
RTX_5090 = ("--gpu", "5090", "--driver", "580")


@pytest.fixture
def publish(mirror, monkeypatch):
    require_stack_python()
    monkeypatch.setenv("ENVBUILDER_INDEX_URL", mirror.url)
    monkeypatch.setenv("ENVBUILDER_TORCH_INDEX_URL", mirror.torch_url)

    def add(name, number, day="2020-01-01", *requires, **rest):
        mirror.add(wheel(name, number, requires, **rest)._replace(uploaded=day))

    for number, day in (
        ("2.2.2", "2024-03-27"),
        ("2.7.0", "2025-04-23"),
        ("2.8.0", "2025-08-06"),
        ("2.10.0", "2026-01-21"),
    ):
        add("torch", number, day)
    add("setuptools", "69.0.0")
    return add


@pytest.fixture
def lock(cli, publish):
    def run(*flags, status=0, target=A100):
        result = cli("lock", "--code", "train.py", *target, *flags, "--json")
        assert result.exit_code == status, result.output
        return json.loads(result.stdout)

    return run


def said(reply, code):
    return [finding["message"] for finding in reply["findings"] if finding["code"] == code]


def run(*words):
    return subprocess.run([sys.executable, "-m", "envbuilder", "run", *words], capture_output=True, text=True)


def test_run_locks_installs_and_runs_a_repository_in_a_few_lines(publish):
    publish("helper", "1.0")
    publish("other", "1.0")
    publish("pyyaml", "6.0", files={"yaml/__init__.py": ""})
    write({
        "requirements.txt": "helper",
        "README.md": "`pip install other`",
        "lib/__init__.py": "import yaml",
        "scripts/train.py": "import sys, helper, lib\nprint(sys.argv[1:])",
        "scripts/test.py": "import other",
    })  # fmt: skip
    first = run(*A100, "--python", STACK_PYTHON, "scripts/train.py", "--gpu", "1")
    assert (first.returncode, first.stdout) == (0, "['--gpu', '1']\n"), first.stderr
    assert len(first.stderr.splitlines()) < 8 and "Resolving" not in first.stderr
    assert read_lock(Path("gpu-env")).pins.keys() == {"torch", "helper", "pyyaml"}
    assert run("scripts/train.py").stderr == run(*A100, "scripts/train.py").stderr == ""
    assert run("scripts/test.py").returncode == 0
    assert run("--locked", "scripts/train.py").returncode == 0


def test_the_repositorys_own_project_is_installed_and_is_not_built_to_lock_it(cli, publish):
    tree = source_tree("mine", "1.0", script="pathlib.Path('built').touch()")
    tree["pyproject.toml"] += '[project]\nname = "mine"\nversion = "1.0"\ndependencies = []'
    write(tree | {"mine/__init__.py": "", "scripts/train.py": "import mine"})
    assert cli("lock", "--code", "scripts/train.py", *A100, "--python", STACK_PYTHON).exit_code == 0
    assert not Path("built").exists()
    assert cli("lock", "--check").exit_code == 0
    assert (installed := cli("install")).exit_code == 0, installed.output
    assert Path("built").exists()


def test_a_package_is_added_for_a_module_that_it_really_holds(lock, publish):
    publish("odd-name", "1.0", files={"splitter.py": ""})
    publish("stranger", "1.0")
    publish("pyyaml", "6.0", files={"unrelated.py": ""})
    write({"requirements.txt": "torch", "README.md": "pip install odd-name", "train.py": "import splitter"})
    assert lock()["pins"].keys() == {"torch", "odd-name"}
    write({"train.py": "import stranger, yaml"})
    reply = lock("--no-proof")
    assert reply["pins"].keys() == {"torch"}
    assert [text.split()[-1] for text in said(reply, "missing-module")] == ["stranger", "yaml"]
    assert "stranger" in " ".join(said(lock(status=1), "missing-module"))


@pytest.fixture
def old_repository(publish):
    for number, day in (("1.0", "2024-01-01"), ("2.0", "2025-01-01"), ("3.0", "2026-01-01")):
        publish("helper", number, day, "base")
        publish("base", number, day)
    write({"requirements.txt": "helper", "train.py": "import helper, torch"})
    commit("2024-04-01")


def test_the_date_holds_for_every_package_and_outlasts_a_new_commit(lock, old_repository):
    then = {"torch": "2.2.2", "helper": "1.0", "base": "1.0"}
    assert lock()["pins"].items() >= then.items()
    write({"train.py": "import helper, torch  # mine"})
    commit("2099-01-01", "train.py")
    assert lock("--check")["current"] and lock()["pins"].items() >= then.items()
    assert lock("--upgrade")["pins"]["helper"] == "3.0"


def test_what_must_be_newer_than_the_date_moves_least_and_says_why(lock, publish, old_repository):
    publish("torch", "2.8.0", "2025-08-06", "base>=1.5")
    reply = lock(target=RTX_5090)
    assert reply["pins"].items() >= {"torch": "2.8.0", "helper": "1.0", "base": "2.0"}.items()
    torch, base = said(reply, "newer-than-date")
    assert "RTX 5090" in torch and "torch 2.8.0 needs base>=1.5" in base


def test_a_git_requirement_with_no_commit_takes_the_commit_of_the_date(lock, monkeypatch, tmp_path):
    for number, day in (("1.0", "2024-01-01"), ("2.0", "2025-01-01")):
        with monkeypatch.context() as patch:
            (tmp_path / "upstream").mkdir(exist_ok=True)
            patch.chdir(tmp_path / "upstream")
            write(source_tree("tool", number))
            commit(day)
    write({"requirements.txt": f"git+{(tmp_path / 'upstream').as_uri()}", "train.py": ""})
    assert lock("--as-of", "2024-04-01")["pins"]["tool"] == "1.0"


@pytest.mark.parametrize(("python", "torch"), [("3.8", "2.2.2"), ("3.9", "2.2.2")])
def test_python_is_one_for_which_the_pins_have_wheels(lock, publish, mirror, python, torch):
    tag = f"cp{python.replace('.', '')}"
    publish("fast", "1.0", tag=f"{tag}-{tag}-manylinux2014_x86_64")
    publish("fast", "2.0")
    mirror.add(sdist("fast", "1.0"))
    write({"requirements.txt": f"fast==1.0\ntorch=={torch}", "train.py": ""})
    reply = lock()
    assert (reply["python"], said(reply, "source-only")) == (python, [])
    assert "fast 1.0" in said(reply, "python-steered")[0]


def test_relax_moves_the_fewest_pins_least_and_the_refusal_lists_the_same(cli, lock, publish, old_repository):
    publish("torch", "2.8.0", "2025-08-06", "base>=1.5")
    publish("torch", "2.10.0", "2026-01-21", "base>=3")
    write({"requirements.txt": "torch==2.2.2\nhelper==1.0\nbase==1.0"})
    refused = lock(target=RTX_5090, status=1)
    assert not Path("gpu-env").exists()
    reply = lock("--relax", target=RTX_5090)
    assert reply["pins"].items() >= {"torch": "2.8.0", "helper": "1.0", "base": "2.0"}.items()
    torch, base = said(reply, "relaxed")
    assert torch.startswith("torch==2.2.2 -> torch==2.8.0") and "RTX 5090" in torch
    assert base == "base==1.0 -> base==2.0: torch 2.8.0 needs base>=1.5"
    assert said(refused, "relaxed") == [torch, base]
    assert cli("lock", "--check").exit_code == 0
    assert lock(target=())["moved"] == []


def test_relax_holds_the_result_to_the_code(lock, publish):
    for number in (1, 2, 3):
        publish("helper", f"{number}.0", files={"helper.py": "new = 1" if number > 1 else ""})
    write({"requirements.txt": "helper==1.0", "train.py": "from helper import new"})
    assert "--relax" in lock(status=1)["findings"][-1]["remedy"]
    assert lock("--relax")["pins"]["helper"] == "2.0"


def test_a_compiled_package_that_is_only_named_is_not_compiled(lock, publish, mirror):
    mirror.add(sdist("flash-attn", "2.5.8"))
    write({"requirements.txt": "flash-attn", "train.py": "attention = 'flash_attention_2'"})
    reply = lock()
    assert "flash-attn" not in reply["pins"] and "no prebuilt wheel" in said(reply, "left-out")[0]


def test_add_repeats_no_warning(cli, lock, old_repository):
    assert said(lock(), "torch-cve")
    assert "torch-cve" not in cli("add", "base").output

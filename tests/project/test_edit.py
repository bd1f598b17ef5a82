import shutil
import subprocess
import sys
from pathlib import Path

from tests.project.conftest import codes, moved, snapshot
from tests.rig.index import LINUX, wheel
from tests.rig.locks import STACK_PYTHON


def run(*words):
    return subprocess.run([sys.executable, "-m", "envbuilder", "run", *words], capture_output=True, text=True)


def test_add_and_remove_move_nothing_else_and_keep_comments(project, mirror):
    settings = Path("gpu-env/envbuilder.yaml")
    settings.write_text(settings.read_text().replace("- sentencepiece", "- sentencepiece  # for T5"))
    before = snapshot()
    mirror.add(wheel("filelock", "3.99"))
    assert moved(project("add", "einops")) == {"einops": (None, "0.7.0"), "helper": (None, "1.0")}
    assert "# for T5" in settings.read_text()
    assert project("lock", "--check")["current"]
    assert moved(project("remove", "Einops")) == {"einops": ("0.7.0", None), "helper": ("1.0", None)}
    assert snapshot() == before


def test_a_refusal_and_a_dry_run_change_no_file(project):
    before = snapshot()
    project("add", "einops==9", status=1)
    project("add", "not a requirement", status=2)
    project("remove", "peft", status=2)
    assert "einops" in moved(project("add", "einops", "--dry-run"))
    assert snapshot() == before


def test_a_second_with_warns_of_what_it_drops(project):
    assert "request-dropped" in codes(project("lock", "--with", "einops"))


def test_one_upgrade_moves_only_what_it_must_and_diff_tells(project, mirror, cli):
    project("add", "einops")
    shutil.copytree("gpu-env", "old")
    newer = wheel("einops", "0.8.0", ["helper>=2"]), wheel("helper", "2.0")
    mirror.add(*newer, wheel("filelock", "3.99"))
    expected = {"einops": ("0.7.0", "0.8.0"), "helper": ("1.0", "2.0")}
    upgraded = project("lock", "-P", "einops")
    assert moved(upgraded) == expected
    assert any("einops 0.8.0 needs helper>=2" in finding["message"] for finding in upgraded["findings"])
    compared = project("diff", "old", "gpu-env/envbuilder.lock")
    assert (moved(compared), compared["download_bytes"]) == (
        expected,
        sum(len(file.content) for file in newer),
    )
    assert "| einops | 0.7.0 | 0.8.0 |" in cli("diff", "old", "gpu-env", "--markdown").stdout


def test_diff_tells_of_gpus_and_drivers(cli):
    cli("lock", "--gpu", "3090", "--driver", "515", "-o", "old")
    cli("lock", "--gpu", "3090", "--driver", "595", "-o", "new")
    said = cli("diff", "old", "new", "--offline").stdout
    assert "Driver floor: 450.80.02 -> 580" in said
    assert "12.0" in said.partition("GPUs gained:")[2].splitlines()[0]
    assert "7.0" in said.partition("GPUs lost:")[2].splitlines()[0]
    assert "To download: not known" in said


def test_run_installs_only_when_stale_and_keeps_what_was_installed_by_hand(project, mirror, tmp_path):
    first = run("python", "-c", "import sentencepiece, sys; sys.exit(7)")
    assert (first.returncode, "Installing" in first.stderr) == (7, True), first.stderr
    assert run("python", "-c", "pass").stderr == ""
    assert run("pip", "install", "--no-index", wheel("mine", "1.0").save(tmp_path)).returncode == 0
    settings = Path("gpu-env/envbuilder.yaml")
    settings.write_text(settings.read_text().replace("- sentencepiece", "- einops"))
    assert run("--locked", "python", "-V").returncode == 1
    assert run("python", "-c", "import einops, mine").returncode == 0
    assert "No module named 'sentencepiece'" in run("python", "-c", "import sentencepiece").stderr
    installed = project("install")
    assert (installed["removed"], codes(installed)) == (["mine==1.0"], ["packages-removed"])


def test_install_imports_the_users_own_packages(project, mirror):
    mirror.add(wheel("faulty", "1.0", files={"faulty/__init__.py": "import os\nos.abort()"}))
    project("add", "faulty")
    assert "import-failed" in codes(project("install", status=1))


def test_targets_share_versions_and_run_takes_the_one_that_fits(project, mirror):
    mirror.add(wheel("torch", "2.7.1", ["filelock"]))
    shutil.rmtree("gpu-env")
    Path("envbuilder.yaml").write_text(
        f"profile: lora\npython: '{STACK_PYTHON}'\ntorch: 2.7.1\ntargets:\n"
        "  cluster: {gpu: '3090', driver: '470', stack: torch2.7.1-cu118}\n  laptop: {cpu: true, cuda: cu126}\n"
    )
    assert project("lock")["differences"].keys() == {"torch"}
    assert set(project("add", "einops")["targets"]) == {"cluster", "laptop"}
    ran = run("python", "-c", "import einops, sys; print(sys.prefix)")
    assert ran.stdout.strip().endswith("gpu-env/laptop/.venv"), ran.stderr


def test_an_index_with_no_upload_times_refuses_a_date(project, monkeypatch):
    monkeypatch.setenv("UV_EXCLUDE_NEWER", "2025-07-01")
    assert project("lock", status=2)["error"] == "no-upload-times"


def test_a_relock_keeps_the_very_file(project, mirror):
    mirror.add(wheel("filelock", "3.16.1", tag=LINUX))
    project("add", "einops")
    assert "filelock-3.16.1-py3-none-any.whl" in Path("gpu-env/envbuilder.lock").read_text()

"""What was asked for survives other commands, other processes, failures and a copy of the project."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.project.conftest import codes, moved, snapshot
from tests.project.test_edit import run
from tests.rig.index import wheel
from tests.rig.locks import STACK_PYTHON

PROGRAM = [sys.executable, "-m", "envbuilder"]
SETTINGS = Path("gpu-env/envbuilder.yaml")
KILLED_AT_A_RENAME = """
import os, sys
from envbuilder.__main__ import run
left = int(sys.argv.pop(1))
def count(event, arguments):
    global left
    if event == "os.rename" and os.path.dirname(arguments[1]).endswith("gpu-env") and not (left := left - 1):
        os.kill(os.getpid(), 9)
sys.addaudithook(count)
run()
"""


def together(*commands):
    started = [
        subprocess.Popen([*PROGRAM, *words], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
        for words in commands
    ]
    said = [process.communicate()[1] for process in started]
    assert [process.returncode for process in started] == [0] * len(commands), said
    return "".join(said)


@pytest.fixture
def dated(project, mirror):
    """Everything so far came out in January."""
    mirror.add(wheel("torch", "2.7.1", ["filelock"]))
    for files in mirror.folders.values():
        files.update({name: file._replace(uploaded="2025-01-01") for name, file in files.items()})
    for number, day in (("0.9", "2025-01-01"), ("1.0", "2025-02-01"), ("2.0", "2025-09-01")):
        mirror.add(wheel("late", number, ["under"])._replace(uploaded=day))
        mirror.add(wheel("under", number)._replace(uploaded=day))
    return project


def test_commands_at_once_take_turns(project, mirror):
    mirror.add(wheel("other", "1.0"))
    together(["add", "einops"], ["add", "other"])
    assert {"einops", "other"} <= project("lock", "--check")["pins"].keys()
    assert together(*[["run", "python", "-c", "import einops, other"]] * 3).count("Installing ") == 1


@pytest.mark.parametrize("renames", [1, 2, 5])
def test_a_kill_between_renames_loses_nothing(project, renames):
    names = snapshot().keys()
    assert (
        subprocess.run([sys.executable, "-c", KILLED_AT_A_RENAME, str(renames), "add", "einops"]).returncode
        == -9
    )
    assert names <= snapshot().keys()
    assert run("python", "-c", "import sentencepiece").returncode == 0
    assert ("einops" in project("lock", "--check")["pins"]) == (renames > 1)
    assert snapshot().keys() == names


def test_an_add_whose_install_fails_is_undone(project, mirror):
    assert run("python", "-V").returncode == 0
    mirror.add(broken := wheel("broken", "1.0"))
    mirror.served[broken.name] = wheel("broken", "1.0", description="tampered").content
    before = snapshot()
    assert project("add", "einops", "broken", "--no-proof", status=1)["error"] == "hash-mismatch"
    assert snapshot() == before
    assert run("--locked", "python", "-c", "import sentencepiece").returncode == 0
    assert "No module named 'einops'" in run("python", "-c", "import einops").stderr


def test_add_and_upgrade_keep_to_the_stored_date(dated):
    dated("lock", "--as-of", "2025-07-01")
    reply = dated("add", "late")
    assert moved(reply) == {"late": (None, "1.0"), "under": (None, "1.0")}
    assert "newer-than-date" not in codes(reply)
    assert moved(dated("lock", "-P", "late")) == {}


@pytest.mark.parametrize(
    ("name", "text", "flags"),
    [
        ("pyproject.toml", '[tool.uv]\nexclude-newer = "2025-07-01T00:00:00Z"', ()),
        ("uv.toml", 'exclude-newer = "2025-07-01"', ()),
        (
            "a/pyproject.toml",
            "[project]\ndependencies = []\n[tool.uv]\nexclude-newer = 2025-07-01",
            ("-r", "a/pyproject.toml"),
        ),
    ],
)
def test_uvs_date_is_obeyed(dated, name, text, flags):
    Path("a").mkdir()
    Path(name).write_text(text)
    assert dated("lock", "--with", "late", *flags)["pins"]["late"] == "1.0"
    assert dated("lock", "--check")["current"]


def test_a_moving_date_is_not_ignored_in_silence(project):
    Path("uv.toml").write_text('exclude-newer = "7 days"')
    assert "option-ignored" in codes(project("lock"))


@pytest.mark.parametrize(
    "form",
    ["{name}", "mine @ file://{path}", "mine @ ./{name}", "-r", "-f"],
)
def test_a_copy_of_a_project_with_a_local_wheel_is_current(
    project, tmp_path, tmp_path_factory, monkeypatch, form
):
    path = wheel("mine", "1.0").save(tmp_path)
    Path("in.txt").write_text(f"./{path.name}\n")
    flags = {"-r": ("-r", tmp_path / "in.txt"), "-f": ("-f", tmp_path, "--with", "mine")}
    project("lock", *flags.get(form, ("--with", form.format(name=path.name, path=path))))
    assert [name for name, data in snapshot().items() if os.fsencode(tmp_path.name) in data] == []
    copy = tmp_path_factory.mktemp("copy") / "deeper"
    shutil.copytree(tmp_path, copy, ignore=shutil.ignore_patterns("home"))
    path.unlink()
    monkeypatch.chdir(copy)
    assert project("lock", "--check")["pins"]["mine"] == "1.0"


def test_run_sees_an_edit_to_an_included_file_that_was_empty(project):
    Path("in.txt").write_text("-r empty.txt\n")
    Path("empty.txt").write_text("# nothing yet\n")
    project("lock", "-r", "in.txt")
    assert run("--locked", "python", "-V").returncode == 0
    Path("empty.txt").write_text("einops\n")
    assert "einops is newly asked for" in run("--locked", "python", "-V").stderr


def test_a_change_of_targets_keeps_the_pins_and_leaves_no_stale_output(project, mirror):
    def outputs():
        return {str(path.parent) for path in Path("gpu-env").rglob("*.txt")}

    shared = f"profile: lora\npython: '{STACK_PYTHON}'\nstack: torch2.7.1-cu118\n"
    shutil.copytree("gpu-env", "gpu-env/mine")
    mirror.add(wheel("filelock", "3.99"))
    for name in ("old", "new"):
        Path("envbuilder.yaml").write_text(f"{shared}targets:\n  {name}: {{gpu: '3090', driver: '470'}}\n")
        assert project("lock")["targets"][name]["pins"]["filelock"] == "3.16.1"
        assert outputs() == {"gpu-env/mine", f"gpu-env/{name}"}
    assert not Path("gpu-env/Dockerfile").exists()
    Path("envbuilder.yaml").write_text(f"{shared}gpu: '3090'\ndriver: '470'\n")
    assert project("lock")["pins"]["filelock"] == "3.16.1"
    assert outputs() == {"gpu-env/mine", "gpu-env"}

"""The whole process."""

import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

from envbuilder.cli import main

PROGRAM = [sys.executable, "-m", "envbuilder"]


@pytest.fixture(autouse=True)
def buffered(monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)


@pytest.mark.parametrize(("gpu", "status"), [("3090", 0), ("5090", 1), ("no such card", 2)])
def test_the_status_and_all_output_reach_a_pipe(tmp_path, gpu, status):
    command = [*PROGRAM, "lock", "--gpu", gpu, "--driver", "535", "--json"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, "findings" in json.loads(result.stdout)) == (status, True)


def test_what_a_library_leaves_for_the_exit_is_done():
    code = (
        "import atexit, click, envbuilder.__main__, envbuilder.cli as cli\n"
        "cli.main = click.command()(lambda: atexit.register(print, 'cleaned up'))\n"
        "envbuilder.__main__.run()"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "cleaned up\n"


@pytest.mark.parametrize(("redirect", "status"), [(">&-", 0), (">/dev/full", 3), ("--json >/dev/full", 3)])
def test_a_closed_or_full_output_gives_no_traceback(redirect, status):
    command = ["sh", "-c", f'"$@" explain --gpu 3090 --driver 535 {redirect}', "-", *PROGRAM]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, "Traceback" in result.stderr) == (status, False), result.stderr


def test_a_bug_has_a_status_of_its_own_and_json(monkeypatch):
    def fail(*arguments, **options):
        raise KeyError("https://me:hunter2@mirror.example/simple")

    monkeypatch.setattr("envbuilder.check.command.check_files", fail)
    result = CliRunner().invoke(main, ["check", "requirements.txt", "--json"])
    assert (result.exit_code, json.loads(result.stdout)["error"]) == (70, "internal-error")
    assert "in fail" in result.stderr
    assert "hunter2" not in result.output

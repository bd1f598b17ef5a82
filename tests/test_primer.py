"""The benchmark on other people's locks can tell a true finding from a false one."""

import json
import sys

import pytest

from benchmarks.primer import run_case, summarize, verdict_of
from benchmarks.primer_truth import Installation
from tests.rig.index import serve, wheel

PYTHON = "{}.{}".format(*sys.version_info)


@pytest.fixture
def index(monkeypatch):
    with serve() as index:
        index.add(
            wheel("lib", "2.0", files={"lib.py": "Kept = 1"}),
            wheel("app", "1.0", requires=["lib"], files={"app.py": "from lib import Gone"}),
        )
        monkeypatch.delenv("ENVBUILDER_OFFLINE")
        monkeypatch.setenv("ENVBUILDER_INDEX_URL", index.url)
        monkeypatch.setenv("UV_DEFAULT_INDEX", index.url)
        yield index


def test_python_decides_each_finding(index, tmp_path):
    installation = Installation({"app": "1.0", "lib": "2.0", "absent": "1.0"}, PYTHON, tmp_path)

    def verdict(trigger, package="lib"):
        finding = {"trigger": trigger, "packages": [package], "message": "app needs lib.Gone"}
        return verdict_of(finding, installation)[0]

    assert verdict("import app") == "true"
    assert verdict("from lib import Kept") == "false"
    assert verdict("import unrelated") == "undecided"
    assert verdict("import app", "absent") == "undecided"


def test_a_case_is_checked_twice_and_its_environment_is_deleted(index, tmp_path, capsys):
    case = tmp_path / "case"
    case.mkdir()
    (case / "pins.txt").write_text("app==1.0\nlib==2.0\n")
    (case / "case.json").write_text(json.dumps({"file": "pins.txt", "python": PYTHON}))
    result = run_case(case, tmp_path, cold=True)
    assert result.repeated.answer == result.first.answer
    assert "Gone" in str(result.first.answer["findings"])
    assert not (tmp_path / "venv").exists()
    assert summarize("part", [result])

    (case / "pins.txt").unlink()
    assert not summarize("part", [run_case(case, tmp_path, cold=False)])
    assert "1 crashes" in capsys.readouterr().out

"""Sets from public bug reports, read from the real index in about five minutes. The cases are model-labelled.

A broken one's `severity` and `words` are what `check` must say. A note stands for a cause that no wheel tells.
"""

import json
from pathlib import Path

import pytest

CASES = json.loads(Path("tests/data/package-pairs.json").read_text())

pytestmark = pytest.mark.network


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_a_report_is_explained_or_not_judged_and_a_working_set_gets_no_error(cli, monkeypatch, case):
    monkeypatch.delenv("ENVBUILDER_OFFLINE")
    Path("pins.txt").write_text("\n".join(case["pins"]))
    flags = [f"--{key}={value}" for key, value in case["target"].items()]
    result = cli("check", "pins.txt", *flags, "--json")
    said = [(finding["severity"], finding["message"]) for finding in json.loads(result.stdout)["findings"]]
    if case["verdict"] == "works":
        assert result.exit_code == 0, said
    else:
        assert any(severity == case["severity"] and case["words"] in text for severity, text in said), said

"""Scripts and models from public bug reports, judged against the real index. The cases are model-labelled.

With a report's `pins`, `check` must give the `name` at fault. With its `fixed_pins`, it must find no fault in the
script or the model. `untold` marks a report whose cause no file tells.
"""

import json
from pathlib import Path

import pytest

from tests.rig.index import serve

CASES = json.loads(Path("tests/data/scripts-and-models.json").read_text())

pytestmark = [pytest.mark.network, pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])]


@pytest.fixture
def check(cli, monkeypatch, case):
    """Return the exit status for some pins, and the findings that are placed in the script or in the model."""
    monkeypatch.delenv("ENVBUILDER_OFFLINE")
    monkeypatch.setattr("envbuilder.check.proof.advise", lambda start: None)  # it takes most of the time
    with serve() as closed:  # the official torch index is not used
        pass
    Path("train.py").write_text(case["script"])
    flags = ["--code", "train.py", "--python", case["python"], "--torch-index-url", closed.torch_url]
    if "model" in case:
        Path("model").mkdir()
        flags += ["--model", "model"]
        for name, document in case["model"].items():
            Path("model", name).write_text(json.dumps(document))

    def run(pins):
        Path("pins.txt").write_text("\n".join(pins))
        result = cli("check", "pins.txt", "--gpu", "a100", "--driver", "570", *flags, "--json")
        findings = json.loads(result.stdout)["findings"]
        own = [found for found in findings if found["severity"] != "note" and found["file"] != "pins.txt"]
        return result.exit_code, [found["message"] for found in own], findings

    return run


def test_the_cause_is_named(check, case):
    if "untold" in case:
        pytest.skip(case["untold"])
    _, messages, findings = check(case["pins"])
    assert any(case["name"] in message for message in messages), findings


def test_the_fixed_pins_pass(check, case):
    status, messages, findings = check(case["fixed_pins"])
    assert (status, messages) == (0, []), [found["message"] for found in findings]

"""Sets from public bug reports and from working projects, read from the real index. The cases are model-labelled.

A broken set's `severity` and `words` are what `check` must say. `untold` marks a report whose cause no file tells.
"""

import json
from pathlib import Path

import pytest

from tests.rig.index import serve

CASES = json.loads(Path("tests/data/package-pairs.json").read_text())
# Each of these imports, and each once got an error.
SOUND = [
    "ipython==9.10.0 pygments==2.19.2",
    "onnxruntime==1.19.2",
    "scipy==1.11.4 opencv-python-headless==4.8.1.78 numpy==1.26.4",
    "grpcio-status==1.70.0 googleapis-common-protos==1.66.0 protobuf==5.29.3",
    "diffusers==0.24.0 accelerate==0.21.0 huggingface-hub==0.19.4 torch==2.1.2+cu121 numpy==1.26.4",
    "pyparsing==3.2.3",
]

pytestmark = pytest.mark.network


@pytest.fixture
def check(cli, monkeypatch):
    monkeypatch.delenv("ENVBUILDER_OFFLINE")
    monkeypatch.setattr("envbuilder.check.proof.advise", lambda start: None)  # it takes most of the time
    with serve() as closed:  # the official torch index is not used, so a +cuNNN build is unreadable
        pass

    def run(pins, *flags):
        Path("pins.txt").write_text("\n".join(pins))
        result = cli("check", "pins.txt", *flags, "--torch-index-url", closed.torch_url, "--json")
        reply = json.loads(result.stdout)
        said = [
            (found["severity"], found["message"])
            for found in reply["findings"]
            if found["severity"] != "note"
        ]
        return result.exit_code, said, reply["files"][0]["proof"]

    return run


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_a_report_is_explained_and_a_working_set_gets_no_error(check, case):
    if "untold" in case:
        pytest.skip(case["untold"])
    status, said, _ = check(case["pins"], *(f"--{key}={value}" for key, value in case["target"].items()))
    if case["verdict"] == "works":
        assert status == 0, said
    else:
        assert any(severity == case["severity"] and case["words"] in text for severity, text in said), said


@pytest.mark.parametrize("pins", SOUND, ids=lambda pins: pins.partition("=")[0])
def test_a_sound_set_gets_no_error_and_is_read(check, pins):
    status, said, proof = check(pins.split(), "--gpu=a100", "--driver=570", "--python=3.11")
    assert (status, set(proof["unreadable"]) - {"torch"}) == (0, set()), said


def test_a_pin_that_needs_a_newer_python_is_an_error(check):
    status, said, _ = check(["math-verify==0.7.0"], "--cpu", "--python=3.9")
    assert (status, "cannot be installed" in said[0][1]) == (1, True)

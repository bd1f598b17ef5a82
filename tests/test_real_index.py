"""The main job against the real index, in a minute or two. tests/test_projects.py has the long list."""

import json
import re
import shlex

import pytest

from tests.examples import ROOT
from tests.test_docs import blocks

pytestmark = pytest.mark.network


@pytest.fixture(autouse=True)
def online(monkeypatch):
    monkeypatch.delenv("ENVBUILDER_OFFLINE")


def test_the_manuals_example_of_the_proof_is_real(cli):
    command, *shown = blocks(ROOT / "docs/proof.md", "proof")[0].splitlines()
    said = cli(*shlex.split(command)[2:]).stdout
    assert [
        line for line in shown if not re.search(".*".join(map(re.escape, line.split("…"))), said)
    ] == [], said


def test_a_package_is_added_to_the_legacy_stack_and_no_other_pin_moves(cli):
    cli("lock", "--gpu", "3090", "--driver", "515.65.01")
    added = json.loads(cli("add", "sentencepiece", "--json").stdout)
    assert [move["package"] for move in added["moved"]] == ["sentencepiece"]


def test_a_package_that_needs_another_torch_gets_it(cli):
    flags = ("--gpu", "a100", "--driver", "570", "--with", "facenet-pytorch==2.6.0", "--no-proof", "--json")
    assert json.loads(cli("lock", *flags).stdout)["pins"]["torch"].startswith("2.2.")

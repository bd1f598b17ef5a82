"""Evidence belongs to the exact files."""

import re
from pathlib import Path

import pytest

from envbuilder.lock.lockfile import read_lock

LOCK = Path("gpu-env/envbuilder.lock")


@pytest.fixture
def edit(cli):
    cli("lock", "--gpu", "3090", "--driver", "515")

    def change(pattern, replacement):
        text, count = re.subn(pattern, replacement, LOCK.read_text())
        assert count
        LOCK.write_text(text)

    return change


@pytest.mark.parametrize(
    ("pattern", "replacement"),
    [
        ("version: 0.14.0", "version: 0.15.0"),
        ("torch: 1.13.1", "torch: 2.0.1"),
        ("- name: peft", "- name: numpy"),
    ],
)
def test_a_lock_that_contradicts_itself_is_refused(cli, edit, pattern, replacement):
    edit(pattern, replacement)
    for command in (("lock", "--check"), ("render",), ("install",)):
        result = cli(*command)
        assert (result.exit_code, "contradicts itself" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("pattern", "replacement", "evidence"),
    [
        (r"- name: numpy\n(  .*\n)+", "", "derived"),
        (r"(peft-0.14.0.*\n  sha256: ).*", r"\g<1>" + "a" * 64, "derived"),
        ("evidence: cpu", "evidence: gpu", "cpu"),
    ],
)
def test_an_edit_loses_the_claim_and_is_never_current(cli, edit, pattern, replacement, evidence):
    edit(pattern, replacement)
    assert read_lock(LOCK).stack.evidence == evidence
    cli("render")
    checked = cli("lock", "--check")
    assert (checked.exit_code, "edited after it was tested" in checked.stdout) == (1, True)

"""The manual's commands run and print what it shows, and its links and codes are current."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.examples import ROOT

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def blocks(page, kind):
    return re.findall(rf"^```{kind}\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


def pages_with(kind):
    return pytest.mark.parametrize(
        "page", [page for page in sorted(PAGES) if blocks(page, kind)], ids=lambda page: page.name
    )


def shell(command, folder):
    env = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    return subprocess.run(command, shell=True, cwd=folder, env=env, capture_output=True, text=True)


@pages_with("console")
def test_a_pages_commands_print_what_it_shows(page, tmp_path):
    follow(blocks(page, "console"), tmp_path)


@pytest.mark.network
@pytest.mark.stack
@pages_with("online")
def test_so_do_those_that_need_the_index(page, tmp_path, monkeypatch):
    monkeypatch.delenv("ENVBUILDER_OFFLINE")
    monkeypatch.delenv("ENVBUILDER_CACHE")  # the user's own saves minutes
    for name, text in re.findall(
        r'(?ms)^```python title="(.*?)"\n(.*?)^```', page.read_text(encoding="utf-8")
    ):
        (tmp_path / name).write_text(text, encoding="utf-8")
    follow(blocks(page, "online"), tmp_path)
    shutil.rmtree(tmp_path)


def follow(texts, tmp_path):
    for step in re.split(r"^\$ ", "".join(texts), flags=re.M)[1:]:
        command, *shown = step.splitlines()
        done = shell(command, tmp_path)
        assert done.returncode == int(command.partition("# exit ")[2] or 0), done.stderr
        for line in shown:
            assert re.search(".*".join(map(re.escape, line.split("…"))), done.stdout), done.stdout


@pages_with("python")
def test_a_pages_python_runs(page, tmp_path):
    assert (
        subprocess.run([sys.executable, "-c", "".join(blocks(page, "python"))], cwd=tmp_path).returncode == 0
    )


def test_the_readme_shows_its_commands_real_output(tmp_path):
    main, tests = blocks(ROOT / "README.md", "sh")
    assert shell(main.rpartition(".venv/bin/")[2], tmp_path).stdout == blocks(ROOT / "README.md", "text")[0]
    assert tests in (ROOT / ".ci/run").read_text()


def test_every_link_and_every_page_that_the_source_names_exists():
    for page in PAGES:
        for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / link).exists(), (page.name, link)
    for source in [*ROOT.glob("envbuilder/**/*.py"), ROOT / "matrices/curated/signatures.yaml"]:
        for name in re.findall(r"(?<![\w/])docs/[\w-]+\.md", source.read_text(encoding="utf-8")):
            assert (ROOT / name).exists(), source


def test_each_code_of_a_rule_is_listed(matrix):
    listed = set(re.findall(r"`([a-z0-9-]+)`", (ROOT / "docs/codes.md").read_text(encoding="utf-8")))
    sources = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("envbuilder/**/*.py"))
    used = {*re.findall(r'Finding\(\s*code="([\w-]+)"', sources), *(pair.code for pair in matrix.pairs)}
    assert used and not used - listed


def test_the_limits_in_the_reference_are_those_of_the_code():
    from envbuilder.check import dockerfile, proof
    from envbuilder.core import files
    from envbuilder.fleet.inventory import nodes, read
    from envbuilder.host import detect, listings
    from envbuilder.image import local
    from envbuilder.requirements import entry, pip
    from envbuilder.wheels import archives, distribution, remote, syntax

    limits = [
        *(files.MAX_BYTES, files.MAX_DEPTH, detect.MAX_HOST_BYTES, listings.MAX_GPUS),
        *(read.MAX_INVENTORY_BYTES, nodes.MAX_NODES, pip.MAX_LINES, pip.MAX_FILES, pip.MAX_DEPTH),
        *(entry.MAX_LENGTH, entry.MAX_BRACKETS, dockerfile.MAX_LINES, local.MAX_BYTES, proof.MAX_PACKAGES),
        *(
            distribution.MAX_FILES,
            distribution.MAX_MEMBER_BYTES,
            syntax.MAX_TOKENS,
            remote.MAX_DOWNLOAD_BYTES,
        ),
        *(archives.MAX_SDIST_BYTES, archives.MAX_UNPACKED_BYTES),
    ]
    tables = (ROOT / "docs/reference.md").read_text(encoding="utf-8").partition("| Input | Limit |")[2]
    stated = re.findall(r"(\d[\d,]*) (MiB|GiB)?", tables)
    units = {"": 1, "MiB": 2**20, "GiB": 2**30}
    assert [int(number.replace(",", "")) * units[unit] for number, unit in stated] == limits


def test_the_map_names_every_package():
    named = set(re.findall(r"`(\w+)/`", (ROOT / "CONTRIBUTING.md").read_text(encoding="utf-8")))
    assert {path.parent.name for path in ROOT.glob("envbuilder/*/__init__.py")} <= named

import difflib
import os
import subprocess
from pathlib import Path

import pytest
import tomli
from uv import find_uv_bin

from tests.project.conftest import codes, moved
from tests.rig.index import USER, wheel
from tests.rig.locks import STACK_INTERPRETER
from tests.rig.site import PASSWORD, leaks

PLAIN = """\
# Ours.
[project]
name   = 'tuner'   # aligned by hand
version = "0.1"
requires-python = ">=3.9"
dependencies = ["torch", "sentencepiece"]

[dependency-groups]
dev = ["einops"]

[tool.ruff]
line-length = 99
"""
WITH_UV = f"""{PLAIN}
[tool.uv]
package = false  # no build

[[tool.uv.index]]
name = "other"
url = "https://wheels.example.org/simple"
explicit = true
"""


@pytest.mark.parametrize(
    "text",
    [PLAIN, WITH_UV, PLAIN.replace("\n", "\r\n"), "\ufeff" + PLAIN],
    ids=["plain", "uv", "crlf", "bom"],
)
def test_plain_uv_then_locks_the_same_stack_and_the_rest_stays(project, mirror, text):
    (path := Path("pyproject.toml")).write_bytes(text.encode())
    pins = project("lock")["pins"]
    assert project("export", path)["changed"]
    once = path.read_bytes()
    lines = difflib.ndiff(text.splitlines(True), once.decode().splitlines(True))
    assert [line for line in lines if line.startswith("- ")] == []
    assert (project("export")["changed"], path.read_bytes(), leaks(once)) == (False, once, [])
    mirror.add(wheel("filelock", "3.99"), wheel("transformers", "99"))
    login = {"UV_INDEX_ENVBUILDER_TORCH_USERNAME": USER, "UV_INDEX_ENVBUILDER_TORCH_PASSWORD": PASSWORD}
    env = {**os.environ, **login, "UV_DEFAULT_INDEX": mirror.url}
    subprocess.run([find_uv_bin(), "lock", "--python", STACK_INTERPRETER], env=env, check=True)
    locked = {
        entry["name"]: entry["version"] for entry in tomli.loads(Path("uv.lock").read_text())["package"]
    }
    assert locked == pins | {"tuner": "0.1", "einops": "0.7.0", "helper": "1.0"}


def test_a_later_export_replaces_ours_and_keeps_the_users(project, mirror):
    own = '[tool.uv]\nconstraint-dependencies = [\n    "helper<2", # see the tracker\n]\n'
    (path := Path("pyproject.toml")).write_text(
        f'{PLAIN}\n{own}\n[tool.uv.sources]\ntorch = {{ path = "x" }}  # patched\n'
    )
    assert codes(project("export")) == ["source-replaced"]
    assert "# patched" in path.read_text()
    mirror.add(wheel("filelock", "3.99"))
    assert moved(project("lock", "-r", path, "-P", "filelock")) == {"filelock": ("3.16.1", "3.99")}
    project("export")
    text = path.read_text()
    assert ('"helper<2", # see the tracker' in text, "filelock==3.99" in text, "3.16.1" in text) == (
        True,
        True,
        False,
    )


@pytest.mark.parametrize(
    ("text", "status"), [("[tool.x]", 2), ("[project", 2), (PLAIN.replace(">=3.9", "<3.9"), 1)]
)
def test_a_refused_export_changes_nothing(project, text, status):
    Path("pyproject.toml").write_text(text)
    project("export", status=status)
    assert Path("pyproject.toml").read_text() == text


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_every_line_and_comment_stays_through_two_exports(project, newline):
    text = (Path(__file__).parents[1] / "data/files/export-comments.pyproject.toml").read_text()
    text += '\n[tool.uv.sources]\n# our fork\ntinyalfa = { path = "alfa" }  # for now\n'
    (path := Path("pyproject.toml")).write_text(text, newline=newline)
    for package in ("einops", "helper"):
        project("lock", "--with", package)
        assert project("export")["changed"]
        lines = iter(path.read_bytes().decode().splitlines(True))
        assert [line for line in text.replace("\n", newline).splitlines(True) if line not in lines] == []
    limits = tomli.loads(path.read_text())["tool"]["uv"]["constraint-dependencies"]
    assert ("tinydelta<2" in limits, "helper==1.0" in limits, "einops==0.7.0" in limits) == (
        True,
        True,
        False,
    )


def test_a_comment_after_an_index_that_is_no_longer_needed_stays(project):
    (path := Path("pyproject.toml")).write_text(PLAIN)
    project("export")
    path.write_text(path.read_text().replace("explicit = true\n", "explicit = true\n\n# ours\n"))
    project("lock", "--fresh", "--gpu", "a100", "--driver", "570")
    project("export")
    assert ("# ours" in path.read_text(), "envbuilder-torch" in path.read_text()) == (True, False)

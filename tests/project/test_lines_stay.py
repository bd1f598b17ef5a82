"""`add`, `remove` and a new flag change only their own lines of envbuilder.yaml."""

import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from packaging.requirements import Requirement

from envbuilder.core.errors import BadInput
from envbuilder.lock.settings import read_settings
from envbuilder.lock.settings_edit import edited_settings
from envbuilder.project.change import added, removed
from tests.rig.index import wheel

CASE = Path(__file__).parents[1] / "data/files/add-markers-comments.envbuilder.yaml"
NAMES = st.sampled_from(["alfa", "bravo", "charlie-x", "delta"])
REQUIREMENTS = st.builds(
    "{}{}{}{}".format,
    NAMES,
    st.sampled_from(["", "", "[x]", "[x,y]"]),
    st.sampled_from(["", "==1.0", "<2", ">=1,<3"]),
    st.sampled_from(["", "", '; sys_platform == "linux"', ';sys_platform=="darwin"']),
)
COMMENTS = st.lists(st.sampled_from(["", "# plain", "      # - alfa==9, 注释", "  #]"]), max_size=2)
ITEMS = st.lists(st.tuples(COMMENTS, REQUIREMENTS, st.sampled_from(["", "   # why", " #x"])), max_size=6)
STEPS = st.lists(st.tuples(st.just(added), REQUIREMENTS) | st.tuples(st.just(removed), NAMES), max_size=6)
LAYOUTS = st.sampled_from(
    [
        ("with:", "- {}", ""),
        ("With:   # ours", "    -   '{}'", ""),
        ("with:", "\xa0\xa0-\xa0{}", ""),
        ("with: [", "  '{}',", "]"),
    ]
)


def edit(path, change):
    stored = read_settings(path)
    request = replace(stored.request, packages=tuple(change(stored, path)))
    path.write_bytes(edited_settings(path, replace(stored, request=request)))
    return list(read_settings(path).request.packages)


@settings(max_examples=300)
@given(
    ITEMS,
    STEPS,
    LAYOUTS,
    COMMENTS,
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_every_line_that_was_not_named_stays(items, steps, layout, closing, newline, encoding):
    head, form, tail = layout
    lines = ["# Ours.", "gpu:    a100   # the cluster", head]
    for comments, requirement, remark in items:
        lines += [*comments, form.format(requirement) + remark]
    lines += [*closing, tail, "index-url: 'https://mirror.example/simple'", "driver: 570.10"]
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "envbuilder.yaml")).write_bytes(newline.join(lines).encode(encoding))
        for make, text in steps:
            name, before = Requirement(text).name, path.read_bytes()
            try:
                now = [Requirement(line) for line in edit(path, make([text]))]
            except BadInput as error:
                assert "several lines" in error.message or "is not under" in error.message
                assert path.read_bytes() == before
                continue
            assert (name in {line.name for line in now}) == (make is added)

            def others(data, name=name):
                kept = data.decode(encoding).splitlines(keepends=True)
                return [line for line in kept if name not in line.partition("#")[0]]

            assert others(path.read_bytes()) == others(before)
            assert path.read_bytes()[:4] == before[:4]


@pytest.mark.parametrize(
    ("lines", "text", "expected"),
    [  # as `uv add` has them
        (["a==1.0"], "a[x]", ["a[x]==1.0"]),
        (["a[x]==1.0"], "a==2.0", ["a[x]==2.0"]),
        (["a[x]"], "A[y]", ["a[x,y]"]),
        (["a==1.0"], "a", ["a==1.0"]),
        (["a<2", "a>=1"], "b", ["a<2", "a>=1", "b"]),
        (["a==1; os_name=='nt'"], "a==2", ["a==1; os_name=='nt'", "a==2"]),
        (["a==1; os_name=='nt'", "a==3"], 'a==2; os_name == "nt"', ['a==2; os_name == "nt"', "a==3"]),
        (["a @ https://example.org/a.zip"], "a[x]", ["a[x] @ https://example.org/a.zip"]),
    ],
)
def test_add_merges_as_uv_does(tmp_path, lines, text, expected):
    (path := tmp_path / "envbuilder.yaml").write_text("with:\n" + "".join(f"- {line}\n" for line in lines))
    assert edit(path, added([text])) == expected


@pytest.mark.parametrize(
    ("before", "change", "after"),
    [
        ("", added(["b"]), "with:\n- b\n"),
        ("gpu: a100 # ours", added(["b"]), "gpu: a100 # ours\nwith:\n- b\n"),
        ("---\ngpu: a100\n...\n", added(["b"]), "---\ngpu: a100\nwith:\n- b\n...\n"),
        ("with: a  # why\n", added(["b[x,y]"]), "with: [a, 'b[x,y]']  # why\n"),
        ("with: a\ncpu: true\n", removed(["a"]), "cpu: true\n"),
        ("with: [a, b, c]  # why\n", removed(["b", "c"]), "with: [a]  # why\n"),
        ("with: [\n  a  # why\n]\n", added(["b"]), "with: [\n  a  # why\n  , b\n]\n"),
        ("with: ~\n", added(["b"]), "with: [b]\n"),
        ('{"gpu": "a100"}\n', added(["b"]), '{"gpu": "a100", "with": ["b"]}\n'),
        ('with:\n  - "a==1"  # why\n', added(["a==2"]), 'with:\n  - "a==2"  # why\n'),
        ("with:\n- ./gone.whl\n- a\n", removed(["a"]), "with:\n- ./gone.whl\n"),
    ],
)
def test_other_layouts(tmp_path, before, change, after):
    (path := tmp_path / "envbuilder.yaml").write_text(before)
    edit(path, change)
    assert path.read_text() == after


def test_an_edit_that_an_alias_would_spread_is_refused(tmp_path):
    text = "with: &all [a]\ntargets:\n  desk: {cpu: true, with: *all}\n"
    (path := tmp_path / "envbuilder.yaml").write_text(text)
    with pytest.raises(BadInput, match="line by line"):
        edit(path, added(["b"]))


def test_a_teams_file_through_the_commands(project, mirror):
    mirror.add(*(wheel(f"tiny{name}", "1.0") for name in ("alfa", "bravo", "charlie")))
    text = CASE.read_text().replace('"570"', '"470"') + "stack: torch2.7.1-cu118\n"
    shutil.rmtree("gpu-env")
    Path("gpu-env").mkdir()
    (real := Path("team.yaml")).write_text(text)
    real.chmod(0o600)
    (path := Path("gpu-env/envbuilder.yaml")).symlink_to("../team.yaml")
    assert project("add", "einops")["pins"]["tinycharlie"] == "1.0"
    project("remove", "tinyalfa")
    project("lock", "--gpu", "3090", "--driver", "470", "--strict-driver", "--no-strict-driver")
    expected = text.replace('"darwin"\n', '"darwin"\n  - einops\n').replace("gpu: a100", "gpu: '3090'")
    expected = expected.replace("  - tinyalfa==1.0   # pinned: 2.0 breaks our loader\n", "")
    assert real.read_text() == f"{expected}strict-driver: false\n"
    assert (path.is_symlink(), real.stat().st_mode & 0o777) == (True, 0o600)

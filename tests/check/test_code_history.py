import json
from pathlib import Path

import pytest

from tests.rig.index import serve, wheel

WARNS = 'import warnings\ndef old():\n    warnings.warn("`old` is deprecated. Use `new` instead.")\n'
RENAMES = 'def deprecate_kwarg(*a, **k):\n    return lambda f: f\n@deprecate_kwarg("a", new_name="b")\ndef f(**k): ...\n'


@pytest.mark.parametrize(
    ("script", "earlier", "remedy"),
    [
        (
            "from lib import old",
            WARNS,
            'old went in lib 3.0. Release 2.0 says: "`old` is deprecated. Use `new` instead."',
        ),
        ("import lib\nlib.f(a=1)", RENAMES, 'a went in lib 3.0. Release 2.0 says: "a is deprecated: use b"'),
        ("from lib import old", "old = 1\nNOTE = 'older is deprecated'", "old went in lib 3.0."),
    ],
)
def test_check_says_when_a_name_went_and_what_replaced_it(cli, bare_site, script, earlier, remedy):
    Path("train.py").write_text(script)
    Path("pins.txt").write_text("lib==4.0")
    with serve() as index:
        for number, source in {
            "1.0": earlier,
            "2.0": earlier,
            "3.0": "def f(b=0): ...",
            "4.0": "def f(b=0): ...",
        }.items():
            index.add(wheel("lib", number, files={"lib/__init__.py": source}))
        result = cli("check", "pins.txt", "--code", "train.py", "--cpu", "--index-url", index.url, "--json")
    (error,) = (found for found in json.loads(result.stdout)["findings"] if found["severity"] == "error")
    assert (error["file"], error["line"]) == ("train.py", script.count("\n") + 1)
    assert error["remedy"] == f"{remedy} Use lib<=2.0."

"""Which other releases a warning names, and which faults are no matter of versions."""

import pytest

from tests.rig.index import wheel

TRAINER = """
class Trainer:
    def train(self):
        self.loss(1%s)
        self.resume(1, 2)
    def loss(self, batch%s): ...
    def resume(self, folder, model): ...
"""


def test_a_name_that_no_release_has_does_not_hide_one_that_is_gone(prove):
    user = {"user/__init__.py": "", "user/a.py": "from lib import Never", "user/b.py": "from lib import Gone"}
    (finding,) = prove(user, "", "Gone = 1")
    assert (finding["needed"], finding["remedy"]) == ("Never", "Use lib<=1.0.")
    assert "likewise Gone" in finding["message"]


@pytest.mark.parametrize(
    ("needs", "checks"),
    [
        (
            "third>=2",
            "from importlib.metadata import version\nif version('third') < '2':\n    raise ImportError",
        ),
        ("fourth", "import fourth"),
    ],
)
def test_a_release_that_stops_on_its_own_dependency_is_not_taken_for_a_fix(prove, index, needs, checks):
    for name, number in (("third", "1.0"), ("third", "2.0"), ("fourth", "1.0")):
        index.add(wheel(name, number, files={f"{name}/__init__.py": ""}))
    index.add(wheel("lib", "3.0", [needs], files={"lib/__init__.py": checks}))
    (finding,) = prove("from lib import Gone", "", "Gone = 1", pins="user==1.0\nlib==2.0\nthird==1.0")
    assert finding["remedy"] == "Use lib<=1.0."
    resolved_with_it = [path for _, path, _ in index.requests if "third-2.0" in path or "fourth" in path]
    assert not resolved_with_it


def test_an_override_in_a_class_that_the_top_offers_fails_and_the_provider_can_mend_it(prove, index):
    index.add(wheel("user", "2.0", ["lib"], files={"user/__init__.py": "class Mine: ..."}))
    user = "from lib import Trainer\nclass Mine(Trainer):\n    def loss(self, batch): ...\n    def resume(self, folder): ..."
    (finding,) = prove(user, TRAINER % (", count=1", ", count"), TRAINER % ("", ""))
    assert (finding["needed"], finding["remedy"]) == ("loss", "Use user>=2.0.")
    assert finding["message"].endswith("so Mine fails; likewise resume")


def test_an_override_that_never_fitted_is_not_mended_by_dropping_its_class(prove, index):
    index.add(wheel("user", "2.0", ["lib"], files={"user/__init__.py": ""}))
    user = "from lib import Trainer\nclass Mine(Trainer):\n    def resume(self): ..."
    (finding,) = prove(user, TRAINER % ("", ""), TRAINER % ("", ""))
    assert (finding["severity"], prove.reply["files"][0]["advice"]) == ("warning", [])


@pytest.mark.parametrize(
    ("home", "remedy"),
    [
        ("user", "Use lib<=1.0."),
        ("lib", "Use lib<=1.0."),
        ("third", "Use lib<=1.0."),
    ],
)
def test_an_error_that_its_module_alone_does_not_show_is_not_mended_by_any_neighbour(
    prove, index, home, remedy
):
    """The switch is set by a call, which only a walk of its module follows."""
    files = {name: {f"{name}/__init__.py": ""} for name in ("user", "lib", "third")}
    files[home][f"{home}/switch.py"] = "ON = []\ndef turn(on):\n    on.append(1)\nturn(ON)"
    files["user"]["user/__init__.py"] = f"import lib\nfrom {home}.switch import ON\nif ON:\n    lib.Gone"
    index.add(wheel("lib", "1.5", files=files["lib"]), wheel("third", "1.0", files=files["third"]))
    earlier = files["lib"] | {"lib/__init__.py": "Gone = 1"}
    (finding,) = prove(files["user"], files["lib"], earlier, pins="user==1.0\nlib==2.0\nthird==1.0")
    assert (finding["severity"], finding["remedy"]) == ("error", remedy)


@pytest.mark.parametrize(("others", "advice"), [(0, ["lib<=1.0"]), (8, [])])
def test_a_large_project_gets_a_lesser_warning_with_no_search_for_releases(prove, index, others, advice):
    index.add(*(wheel(f"other{number}", "1.0") for number in range(others)))
    pins = "user==1.0\nlib==2.0\n" + "".join(f"other{number}==1.0\n" for number in range(others))
    (finding,) = prove("import lib\ndef f():\n    lib.gone()", "", "def gone(): ...", pins=pins)
    assert (finding["severity"], prove.reply["files"][0]["advice"]) == ("warning", advice)
    (finding,) = prove("from lib import gone", "", "def gone(): ...", pins=pins)
    assert (finding["severity"], prove.reply["files"][0]["advice"]) == ("error", ["lib<=1.0"])

"""Each kind of fault that a wheel can tell, and each way of writing code that only looks like one."""

import pytest

from tests.rig.index import File, sdist, wheel

# Only in a whole environment is an absent package a fault.
WHOLE = "Package Version\n------- -------\nlib 2.0\nsetuptools 80.0\nuser 1.0\n"
LAZY = """
import sys
from lib.tools import _LazyModule
_import_structure = {"models": [%s]}
sys.modules[__name__] = _LazyModule(__name__, __file__, _import_structure)
"""
TOOLS = {
    "lib/tools.py": "class _LazyModule:\n    def __getattr__(self, name): ...",
    "lib/models.py": "class Gone: ...\nclass Kept: ...",
}
REFUSING = """
def _refuse(name):
    raise AttributeError(f"lib has no {name}, since its version 2.0")
def __getattr__(name):
    return _refuse(name)
"""
BELOW = {"lib/__init__.py": "from lib import inner"}


@pytest.mark.parametrize(
    ("code", "user", "lib", "earlier"),
    [
        ("missing-name", "from lib import Gone", "", "class Gone: ..."),
        (
            "missing-name",
            "from lib import Gone",
            {**TOOLS, "lib/__init__.py": LAZY % '"Kept"'},
            {**TOOLS, "lib/__init__.py": LAZY % '"Gone"'},
        ),
        (
            "missing-name",
            {"space/user/__init__.py": "from lib import Gone", "user.py": "import space.user"},
            "",
            "Gone = 1",
        ),
        ("missing-module", "import lib.Gone", "", {"lib/__init__.py": "", "lib/Gone.py": ""}),
        ("missing-attribute", "import lib\ndef f() -> lib.Gone: ...", "", "Gone = 1"),
        *(
            ("missing-attribute", f"{before}\ndef g(x={{'#': 1}}, y=lib.Gone):\n    pass", "", "Gone = 1")
            for before in (
                "import lib\ndef f(x: 'lib.Gone'):  # lib.Gone\n    pass",
                "import lib\nif False:\n    def f(x: lib.Gone):\n        pass",
                "from __future__ import annotations\nimport lib\ndef f(x: lib.Gone):\n    pass",
            )
        ),
        (
            "missing-attribute",
            "import lib\n@lib.inner.Gone\ndef f(): ...",
            {**BELOW, "lib/inner.py": ""},
            {**BELOW, "lib/inner.py": "Gone = 1"},
        ),
        (
            "missing-attribute",
            "import lib\nT = {\n" + "    1: lib.Gone,  # 'a'\n" * 200 + "}\n",
            "",
            "Gone = 1",
        ),
        ("missing-attribute", "import lib\nisinstance(input(), (int, lib.Gone))", "", "Gone = 1"),
        ("missing-attribute", "import lib, typing\nT = typing.Callable[[lib.Gone], int]", "", "Gone = 1"),
        (
            "missing-name",
            "from lib import Gone",
            "number = 2\nold = number < 2\nnumber = 0\nif old:\n    Gone = 1",
            "number = 1\nold = number < 2\nnumber = 3\nif not old:\n    pass\nelse:\n    Gone = 1",
        ),
        ("missing-attribute", "import lib\ndef f():\n    return lib.Gone\nx = 1\nf()", "", "Gone = 1"),
        ("bad-call", "import lib\nlib.f(Gone=1)", "def f(): ...", "def f(Gone=0): ..."),
        (
            "bad-call",
            "import lib\nlib.f(Gone=1)",
            "def f(\n    x=0,\n):\n    pass",
            "def f(Gone=0):\n    pass",
        ),
        (
            "missing-name",
            "import lib\nif lib.__version__ >= '1':\n    from lib import Gone",
            "__version__ = '2.0'",
            "__version__ = Gone = '1.0'",
        ),
    ],
)
def test_a_fault_names_both_packages_the_place_and_the_release_that_fits(prove, code, user, lib, earlier):
    (finding,) = prove(user, lib, earlier)
    assert (prove.status, finding["code"], finding["severity"]) == (1, code, "error")
    assert all(part in finding["message"] for part in ("user 1.0", "lib 2.0", "Gone", "__init__.py:"))
    assert "lib<=1.0" in finding["remedy"]


@pytest.mark.parametrize(
    ("then", "faults"),
    [
        ("logging.getLogger(__name__).debug(f'found {number}')", 1),
        ("warnings.warn('found', stacklevel=2)", 1),
        ("print('found', number)", 1),
        ("print(input())", 0),
        ("input()", 0),
    ],
)
def test_a_message_leaves_no_doubt_that_a_package_was_found(prove, then, faults):
    user = f"""
import importlib.metadata, logging, warnings
found = True
try:
    number = importlib.metadata.version("lib")
    {then}
except ImportError:
    found = False
if found:
    from lib import Gone
"""
    assert len(prove(user, "", "Gone = 1")) == faults


@pytest.mark.parametrize(
    ("decorator", "faults"),
    [
        ("setattr(f, 'constant', True)\n    return f", 1),
        ("return lambda: False", 0),
        ("f = lambda: False\n    return f", 0),
        ("if input():\n        return bool\n    return f", 0),
    ],
)
def test_a_test_for_a_package_is_followed_through_a_decorator_that_only_marks_it(prove, decorator, faults):
    user = f"""
import importlib.util
def mark(f):
    {decorator}
@mark
def available():
    return importlib.util.find_spec("lib") is not None
if available():
    from lib import Gone
"""
    assert len(prove(user, "", "Gone = 1")) == faults


@pytest.mark.parametrize(("floor", "faults"), [(1, 1), (3, 0)])
def test_versions_that_are_compared_by_hand_decide(prove, floor, faults):
    user = f"""
import importlib.metadata
has, wants = [int(part) for part in importlib.metadata.version("lib").split(".")], [{floor}, 0]
if (has > wants) - (has < wants) >= 0:
    from lib import Gone
"""
    assert len(prove(user, "", "Gone = 1")) == faults


def test_a_release_without_the_method_does_not_mend_its_call(prove, index):
    lib = "class Model:\n    def tie(%s):\n        pass"
    index.add(wheel("lib", "3.0", files={"lib/__init__.py": "class Model: ..."}))
    (finding,) = prove("from lib import Model\nModel.tie(1)", lib % "a, b", lib % "a")
    assert finding["remedy"] == "Use lib<=1.0."


def test_a_release_whose_class_cannot_be_seen_does_not_mend_its_override(prove, index):
    lib = "class Base:\n    def train(self):\n        self.step(%s)\n    def step(self, %s):\n        pass"
    index.add(wheel("lib", "3.0", files={"lib/__init__.py": "Base = input()"}))
    user = "from lib import Base\nclass Own(Base):\n    def step(self):\n        pass"
    (finding,) = prove(user, lib % ("1", "x"), lib % ("", ""), description="from user import Own")
    assert finding["remedy"] == "Use lib<=1.0."


def test_the_source_of_a_compiled_package_is_not_offered(prove, index):
    index.add(sdist("lib", "1.5"))
    (finding,) = prove("from lib import Gone", {"lib/__init__.py": "", "lib/fast.abi3.so": ""}, "Gone = 1")
    assert finding["remedy"] == "Use lib<=1.0."
    assert not [name for name in index.downloads() if name.endswith(".tar.gz")]


@pytest.mark.parametrize(("top", "way"), [("from user import part", "user<=0.9"), ("", "--ignore")])
def test_an_older_release_without_the_failing_module_fits_only_a_failing_import(prove, index, top, way):
    index.add(wheel("user", "0.9", ["lib"], files={"user/__init__.py": ""}))
    user = {"user/__init__.py": top, "user/part.py": "from lib import Gone"}
    (finding,) = prove(user, description="import user.part", pins="user\nlib==2.0")
    assert way in finding["remedy"]


def test_a_registry_that_is_filled_on_first_use_is_not_empty(prove):
    lib = """
devices, ready = {}, False
def start():
    global ready
    devices["cuda"] = 1
    ready = True
def get(name):
    if not ready:
        start()
    if name in devices:
        return devices[name]
    raise NotImplementedError("no such device")
"""
    assert prove("import lib\nlib.get('cuda')", lib, "def get(name): ...") == []


@pytest.mark.parametrize("last", [1, 6, 11, 12])
def test_the_nearest_of_many_releases_is_found(prove, index, last):
    for minor in range(1, 13):
        source = "Gone = 1" * (minor <= last)
        index.add(wheel("lib", f"0.{minor}", files={"lib/__init__.py": source}))
    (finding,) = prove("from lib import Gone")
    assert finding["remedy"] == f"Use lib<=0.{last}."


def test_a_version_gate_that_is_not_declared(prove):
    gate = "from importlib.metadata import version\nif version('lib') != '1.0':\n    raise ImportError('needs lib 1')"
    assert [(found["code"], found["remedy"]) for found in prove(gate, "", "")] == [
        ("version-gate", "Use lib<=1.0.")
    ]


@pytest.mark.parametrize(
    ("test", "codes"), [("find_spec('addon')", []), ("number == '1.0'", ["version-gate"])]
)
def test_a_feature_that_wants_an_absent_package_refuses_no_version(prove, index, test, codes):
    user = f"""
from importlib.metadata import version
from importlib.util import find_spec
def available():
    number = version('lib')
    return {test}
def feature(x):
    if not available():
        raise ImportError("addon is not installed, or its version is not that of lib")
"""
    index.add(wheel("user", "2.0", ["lib"], files={"user/__init__.py": ""}))
    found = prove(user, "", "", description="from user import feature", pins=WHOLE)
    assert [finding["code"] for finding in found] == codes


@pytest.mark.parametrize(("caller", "faults"), [("train", ["bad-override"]), ("to_empty", [])])
def test_an_override_must_take_what_its_base_always_passes(prove, caller, faults):
    base = "class Base:\n    def log(self, logs%s): ...\n    def %s(self):\n        self.log(1%s)"
    user = "from lib import Base\nclass Mine(Base):\n    def log(self, logs): ..."
    found = prove(user, base % (", start=0", caller, ", 2"), base % ("", caller, ""))
    assert [finding["code"] for finding in found] == faults


def test_what_breaks_one_feature_is_a_warning_that_names_it(prove):
    (finding,) = prove({"user/__init__.py": "", "user/plots.py": "from lib import Gone"}, "", "Gone = 1")
    assert (prove.status, finding["severity"], "user.plots" in finding["message"]) == (0, "warning", True)


@pytest.mark.parametrize(
    ("example", "severities"),
    [
        ("from user import Layer", []),
        ("from user.backend import Layer", []),
        ("import user.backend", []),
    ],
)
def test_an_example_of_a_back_end_does_not_need_its_package(prove, example, severities):
    user = {
        "user/__init__.py": "def __getattr__(name):\n    from user.backend import Layer\n    return Layer",
        "user/backend.py": "import tensorflow\nclass Layer: ...",
    }
    assert [finding["severity"] for finding in prove(user, description=example, pins=WHOLE)] == severities


@pytest.mark.parametrize(
    ("user", "lib"),
    [
        ("try:\n    from lib import Gone\nexcept ImportError:\n    Gone = None", ""),
        ("try:\n    from lib import Gone\nexcept ImportError:\n    Gone = None", REFUSING),
        ("from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    from lib import Gone", ""),
        ("from __future__ import annotations\nimport lib\ndef f() -> lib.Gone: ...", ""),
        ("import lib\nif hasattr(lib, 'Gone'):\n    x = lib.Gone", ""),
        ("import importlib.util\nif importlib.util.find_spec('other'):\n    import other", ""),
        ("import lib\nif lib.__version__ < '2':\n    from lib import Gone", "__version__ = '2.0'"),
        ("from lib import Gone", "def __getattr__(name):\n    return name"),
        ("from lib import Gone", "globals().update(Gone=1)"),
        ("from lib import Gone", {"lib/__init__.py": "from .inner import *", "lib/inner.py": "Gone = 1"}),
        (
            "from lib import Gone",
            {
                "lib/__init__.py": "from . import inner\nglobals().update((n, getattr(inner, n)) for n in dir(inner))",
                "lib/inner.py": "Gone = 1",
            },
        ),
        ("import lib\nlib.f(Gone=1)", "def f(**options): ..."),
        ("import lib.fast", {"lib/__init__.py": "", "lib/fast.py": "import cython", "lib/fast.abi3.so": ""}),
    ],
)
def test_what_only_looks_like_a_fault(prove, user, lib):
    assert prove(user, lib, "Gone = 1") == []


@pytest.mark.parametrize(
    "source",
    [
        "def (",
        "x = " + "(" * 100_000,
        "x = " + "1 + " * 200_000 + "1",
        "#" * 9 * 2**20,
        "\0",
        "import lib\nx = lib" + ".a" * 50_000,
    ],
    ids=["syntax", "deep", "long", "huge", "binary", "chain"],
)
def test_source_that_cannot_be_read_is_not_judged(prove, source):
    assert prove(source) == []
    assert "user" in prove.reply["files"][0]["unjudged"]


@pytest.mark.parametrize(
    "damage", [lambda data: data[: len(data) // 2], lambda data: b"", lambda data: b"\xff" * 200 + data[200:]]
)
def test_a_damaged_wheel_is_not_judged(prove, index, damage):
    whole = wheel("user", "1.0", files={"user/__init__.py": "import lib\n" * 50})
    index.add(File("user", whole.name, damage(whole.content)), wheel("lib", "2.0"))
    prove.again()
    assert (prove.status, prove.reply["files"][0]["unjudged"]) == (0, ["user"])


def test_a_long_chain_of_classes_is_no_crash(prove):
    chain = "class C0: ...\n" + "".join(f"class C{n + 1}(C{n}): ...\n" for n in range(5000))
    assert prove(chain, description="from user import C5000") == []


def test_no_code_is_run_and_ranges_are_not_needed(prove, index, tmp_path):
    index.ranges = False
    assert [
        found["code"] for found in prove(f"open({str(tmp_path / 'ran')!r}, 'w')\nfrom lib import Gone")
    ] == ["missing-name"]
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("slow", "codes"), [(["lib"], ["missing-name"]), (["lib", "user"], ["index-unreachable"])]
)
def test_only_an_index_that_answers_something_is_waited_for(prove, index, monkeypatch, slow, codes):
    monkeypatch.setattr("envbuilder.wheels.remote.FIRST_TIMEOUT_S", (2, 2))
    index.delays = {f"/simple/{name}/": 4 for name in slow}
    assert [found["code"] for found in prove("from lib import Gone")] == codes
    if "user" in slow:
        assert [path for _, path, _ in index.requests].count("/simple/user/") == 1


def test_the_last_line_counts_a_package_with_an_unreadable_file(prove, cli, index):
    prove({"user/__init__.py": "from . import deep", "user/deep.py": "def ("})
    said = cli("check", "pins.txt", "--cpu", "--index-url", index.url).stdout
    assert "packages: 1 checked, 0 assumed, 1 unreadable" in said


def test_a_feature_that_only_a_release_in_the_middle_fits_is_a_warning(prove, index):
    index.add(wheel("lib", "0.1"))
    (finding,) = prove({"user/__init__.py": "", "user/plots.py": "from lib import Gone"}, "", "Gone = 1")
    assert (finding["severity"], finding["remedy"]) == ("warning", "Use lib<=1.0.")


def test_what_a_tool_of_torch_imports_must_be_there(prove, index):
    tools = {"torch/__init__.py": "", "torch/utils/__init__.py": "", "torch/utils/board.py": "import board"}
    index.add(wheel("torch", "2.10.0", files=tools))
    findings = prove("import torch.utils.board", pins=f"{WHOLE}torch 2.10.0\n")
    assert any("imports board" in finding["message"] for finding in findings)


def test_a_linux_wheel_of_torch_is_taken_to_have_distributed(prove, index):
    probe = "import torch\ndef is_available():\n    return hasattr(torch._C, '_c10d_init')"
    files = {"torch/__init__.py": "", "torch/_C.abi3.so": "", "torch/distributed/__init__.py": probe}
    index.add(wheel("torch", "2.10.0", files=files))
    user = "import torch.distributed\nif torch.distributed.is_available():\n    from lib import Gone"
    findings = prove(user, "", "Gone = 1", pins=f"{WHOLE}torch 2.10.0\n")
    assert "missing-name" in [finding["code"] for finding in findings]

"""Modules and names that no package of a set has."""

import pytest

from tests.rig.index import sdist, wheel

IMPORTS_IT = {"user/__init__.py": "import helper"}


def test_a_file_to_which_an_installer_adds_nothing_is_whole(prove):
    (found,) = prove("import helper")
    assert (found["code"], found["needed"], found["severity"]) == ("missing-module", "helper", "error")


def test_a_dependency_with_no_wheel_leaves_the_file_whole(prove, index):
    index.add(wheel("user", "1.0", ["lib"], files=IMPORTS_IT), sdist("lib", "2.0"))
    assert [found["needed"] for found in prove.again()] == ["helper"]


@pytest.mark.parametrize(
    ("then", "remedy"), [(["helper"], "Add helper."), ([], "Add the package that has helper.")]
)
def test_a_package_is_named_if_a_dependency_once_brought_it(prove, index, then, remedy):
    days = {
        "2023-01-01": wheel("lib", "1.0", then),
        "2023-06-01": wheel("user", "1.0", ["lib"], files=IMPORTS_IT),
        "2025-01-01": wheel("lib", "2.0"),
    }
    index.add(wheel("helper", "1.0"), *(file._replace(uploaded=day) for day, file in days.items()))
    assert [found["remedy"] for found in prove.again()] == [remedy]


@pytest.mark.parametrize(("line", "needed"), [("user[fast-train]", ["helper"]), ("user", [])])
def test_the_submodule_that_an_extra_names_must_import(prove, index, line, needed):
    files = {"user/__init__.py": "", "user/fast_train.py": "import helper"}
    index.add(wheel("user", "1.0", ['lib; extra == "fast-train"'], files=files), wheel("lib", "2.0"))
    assert [found["needed"] for found in prove.again(f"{line}==1.0\n")] == needed


@pytest.mark.parametrize(
    ("before", "name", "needed"),
    [("", "__SETUP__", ["helper"]), ("__SETUP__ = True", "__SETUP__", []), ("", "__file__", [])],
)
def test_a_name_that_nothing_binds_decides_a_try(prove, before, name, needed):
    user = f"{before}\ntry:\n    {name}\nexcept NameError:\n    import helper"
    assert [found["needed"] for found in prove(user)] == needed


EXPIRING = """
globals().update(made_in_c())
_EXPIRED = {"old": "use new"}
def __getattr__(name):
    if name in _EXPIRED:
        raise AttributeError("it was removed")
    raise AttributeError(name)
"""


@pytest.mark.parametrize(("name", "needed"), [("old", ["old"]), ("made", [])])
def test_a_name_with_a_refusal_of_its_own_is_gone_though_a_stub_spells_it(prove, name, needed):
    lib = {"lib/__init__.py": EXPIRING, "lib/_core/names.pyi": "old: int\nmade: int"}
    assert [found["needed"] for found in prove(f"import lib\nlib.{name}", lib)] == needed

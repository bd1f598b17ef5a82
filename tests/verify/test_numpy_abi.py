"""Extensions that were compiled against NumPy 1. Each is a stand-in that has only the texts of NumPy's headers."""

import pytest

from tests.rig.index import LINUX, wheel

# As in the wheels of scikit-learn 1.2.2 and 1.4.2, and of thinc 8.2.5 and 8.3.4.
OLD, NEW = b"numpy.core._multiarray_umath\0", b"numpy._core._multiarray_umath\0"
OLD_CYTHON, NEW_CYTHON = (
    b"numpy.core.multiarray failed to import\0",
    b"numpy._core.multiarray failed to import\0",
)
LOADS = "from . import fast"


@pytest.fixture
def judge(prove, index):
    def compiled(number, content, start=LOADS, module="fast", day=None):
        files = {"lib/__init__.py": start, "lib/plain.abi3.so": b"", f"lib/{module}.abi3.so": content}
        return wheel("lib", number, ["numpy"], LINUX, files)._replace(uploaded=day)

    def run(content, *, numpy="2.2.6", pins="lib==1.0", **layout):
        index.add(
            wheel("numpy", numpy), wheel("user", "1.0", ["lib"], files={"user/__init__.py": "import lib"})
        )
        index.add(compiled("1.0", content, **layout), compiled("1.1", OLD))
        index.add(compiled("2.0", OLD + NEW), compiled("3.0", NEW))
        return prove.again(f"{pins}\nnumpy=={numpy}\n")

    return run


@pytest.mark.parametrize("content", [OLD, OLD_CYTHON])
def test_one_that_is_loaded_is_an_error_with_a_way_out(judge, content):
    (found,) = judge(content)
    assert (found["code"], found["severity"]) == ("numpy-abi", "error")
    assert "lib 1.0" in found["message"] and "lib/fast.abi3.so" in found["message"]
    assert found["remedy"] == "Use lib>=2.0."


@pytest.mark.parametrize(
    "content", [OLD + NEW, NEW_CYTHON, b"no use of NumPy", OLD + bytes(2**23) + NEW], ids=len
)
def test_others_pass(judge, content):
    assert judge(content) == []


def test_it_passes_beside_numpy_1(judge):
    assert judge(OLD, numpy="1.26.4") == []


@pytest.mark.parametrize(
    ("layout", "severity"),
    [
        ({"start": ""}, "warning"),
        ({"start": "try:\n    from . import fast\nexcept Exception:\n    pass"}, "warning"),
    ],
)
def test_only_what_an_import_loads_is_an_error(judge, layout, severity):
    assert [found["severity"] for found in judge(OLD, **layout)] == [severity]


def test_a_dependency_that_is_loaded_counts(judge):
    assert [found["packages"] for found in judge(OLD, pins="user==1.0\nlib==1.0")] == [["numpy", "lib"]]


@pytest.mark.parametrize("day", ["2023-10-01", None, "2025-01-01"])
def test_a_large_file_is_read_whatever_its_date(judge, day):
    across_two_reads = bytes(2**22 - 5) + OLD
    assert len(judge(across_two_reads, day=day)) == 1


def test_one_made_with_pybind11_may_still_import(judge):
    assert [found["severity"] for found in judge(OLD + b"pybind11")] == ["warning"]

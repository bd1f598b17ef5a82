"""Compiled libraries that cannot load beside the others."""

import subprocess

import pytest

from envbuilder.wheels.archives import local_archive
from envbuilder.wheels.elf import read_library
from tests.rig.index import LINUX, wheel
from tests.rig.services import program


@pytest.fixture
def library(tmp_path):
    def build(name, source, *flags):
        (tmp_path / "a.c").write_text(source)
        command = [
            program("cc", "a C compiler"),
            "-shared",
            "-fPIC",
            "a.c",
            "-o",
            name,
            f"-Wl,-soname,{name}",
        ]
        subprocess.run([*command, "-L.", "-Wl,--no-as-needed", *flags], cwd=tmp_path, check=True)
        return (tmp_path / name).read_bytes()

    return build


def test_an_extension_built_for_another_torch_cuda_and_glibc(prove, index, library):
    library("libcudart.so.13", "int cudaFree;")
    supplied = {
        "lib/__init__.py": "",
        "lib/libc10.so": library("libc10.so", "void _ZN3c104cuda9SetDeviceEa() {}"),
    }
    supplied["lib/libcudart.so.12"] = library("libcudart.so.12", "int cudaFree;")
    calls = "#include <sys/random.h>\nvoid _ZN3c104cuda9SetDeviceEi();"
    calls += "void f() { getrandom(0, 0, 0); _ZN3c104cuda9SetDeviceEi(); }"
    extension = library("_C.abi3.so", calls, "-lc10", "-l:libcudart.so.13")
    index.add(wheel("lib", "2.0", tag=LINUX, files=supplied))
    index.add(
        wheel(
            "user",
            "1.0",
            ["lib"],
            LINUX,
            {"user/__init__.py": "from . import _C", "user/_C.abi3.so": extension},
        )
    )
    assert {found["code"] for found in prove.again()} == {
        "missing-library",
        "undefined-symbol",
        "glibc-too-old",
    }


@pytest.mark.parametrize(("second", "codes"), [("a", []), ("l", ["undefined-symbol"])])
def test_of_a_library_for_each_torch_one_must_fit(prove, index, library, second, codes):
    def calling(kind):
        symbol = f"_ZN3c104cuda9SetDeviceE{kind}"
        return library("addon.so", f"void {symbol}(); void f() {{ {symbol}(); }}", "-lc10")

    supplied = {"lib/libc10.so": library("libc10.so", "void _ZN3c104cuda9SetDeviceEa() {}")}
    addons = {"user/addon_torch24.so": calling("i"), "user/addon_torch210.so": calling(second)}
    index.add(wheel("lib", "2.0", tag=LINUX, files={"lib/__init__.py": "", **supplied}))
    index.add(wheel("user", "1.0", ["lib"], LINUX, {"user/__init__.py": "", **addons}))
    assert [found["code"] for found in prove.again()] == codes


@pytest.mark.parametrize("linker", ["bfd", "gold"])
def test_a_large_library_is_read_by_its_start(tmp_path, library, linker):
    """gold puts the names of thread-local variables first, as in ray's library."""
    name = "long" * 200
    source = f"char large[13 << 20] = {{1}}; __thread int {name}; int f() {{ return {name}; }}"
    library("libcudart.so.13", "int cudaFree;")
    content = library("_C.so", source, f"-fuse-ld={linker}", "-l:libcudart.so.13")
    archive = local_archive(wheel("user", "1.0", tag=LINUX, files={"user/_C.so": content}).save(tmp_path))
    found = read_library(archive, "user/_C.so")
    assert not found.whole and "libcudart.so.13" in found.needed and {name, "f"} <= found.defined

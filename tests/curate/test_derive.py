"""`matrix derive` against a loopback index, on wheels whose libraries gcc really builds."""

import json
import random
import struct
import subprocess
from pathlib import Path

import pytest

from envbuilder.core.sources import Sources
from envbuilder.core.value import Dotted
from envbuilder.curate.triton import probe_release
from envbuilder.lock.sources import complete
from tests.rig.index import serve, wheel

TAG = "manylinux_2_28_x86_64"


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    """It has torch's list of architectures, and a fat binary with native code for 7.5 and PTX for 9.0."""
    entries = b"".join(struct.pack("<H2xIQ12xI", kind, 32, 0, arch) for kind, arch in ((2, 75), (1, 90)))
    fatbin = struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(entries)) + entries
    source = (
        '#include <stdio.h>\nint say(void) { return puts("sm_50 sm_86 compute_86"); }\n'
        f'__attribute__((section(".nv_fatbin"))) const char code[] = {{{",".join(map(str, fatbin))}}};'
    )
    path = tmp_path_factory.mktemp("library") / "library.so"
    subprocess.run(["gcc", "-shared", "-fPIC", "-x", "c", "-o", path, "-"], input=source.encode(), check=True)
    return path.read_bytes()


def torch(version, library, python="cp312"):
    files = {
        "torch/lib/libtorch_cuda.so": random.Random(0).randbytes(2**20),
        "torch/version.py": "cuda: Optional[str] = '12.6'\nhip = None\n",
        "torch/lib/libtorch_python.so": library,
    }
    return wheel("torch", version, tag=f"{python}-{python}-{TAG}", files=files)


def rows(name):
    return json.loads(Path("site/derived", name).read_text())["rows"]


def test_the_torch_index_is_read_by_range_and_only_once(cli, library):
    with serve(password="s3cret") as index:
        index.add(*(torch("2.99.0+cu126", library, each) for each in ("cp311", "cp312")), folder="cu126")
        command = ("matrix", "derive", "--torch-index-url", f"{index.torch_url}/cu126", "-o", "site")
        assert "torch.json gained 1" in cli(*command).stdout
        reads = [asked for method, path, asked in index.requests if method == "GET" and path.endswith(".whl")]
        assert reads
        assert all(asked and not asked.startswith("bytes=0-") for asked in reads)
        index.requests.clear()
        assert "nothing is new" in cli(*command).stdout
        assert index.downloads() == []
    (row,) = rows("torch.json")
    assert (row["variant"], row["index"], row["glibc"]) == ("cu126", "torch", "2.28")
    assert (row["archs"], row["pythons"]) == (["sm_50", "sm_86", "compute_86"], ["3.11", "3.12"])
    flags = ("--gpu", "3090", "--driver", "570", "--torch", "2.99", "--profile", "lora", "--matrix", "site")
    assert json.loads(cli("explain", *flags, "--json").stdout)["stack"] == "torch2.99.0-cu126"


def test_bitsandbytes_and_a_suspiciously_small_index(cli, library):
    files = {"bitsandbytes/libbitsandbytes_cuda126.so": library}
    wheels = [wheel("bitsandbytes", f"0.6{n}.0", ["torch>=2.4"], f"py3-none-{TAG}", files) for n in (2, 0, 1)]
    with serve() as index:
        index.add(*wheels)
        command = ("matrix", "derive", "bitsandbytes", "--index-url", index.url, "-o", "site")
        assert cli(*command).exit_code == 0
        before = rows("bitsandbytes.json")
        index.folders["simple"] = {wheels[0].name: wheels[0]}
        result = cli(*command)
    assert [row["version"] for row in before] == ["0.60.0", "0.61.0", "0.62.0"]
    assert before[0]["libraries"]["cuda126"]["archs"] == ["sm_75"]
    assert rows("releases/bitsandbytes.json")[0]["requires"] == {"torch": ">=2.4"}
    assert (result.exit_code, "too few to trust" in result.stderr, rows("bitsandbytes.json")) == (
        1,
        True,
        before,
    )


def test_an_index_without_ranges_is_named_as_the_cause(cli, library):
    with serve() as index:
        index.ranges = False
        index.add(torch("2.9.0", library))
        result = cli("matrix", "derive", "torch", "--index-url", index.url, "-o", "site")
    assert (result.exit_code, "range requests" in result.stderr) == (3, True)


def test_a_triton_that_the_probe_cannot_drive_is_not_recorded_as_failing(cli, mirror):
    source = "__version__ = '3.99.0'\ndef jit(function): return function"
    mirror.add(wheel("triton", "3.99.0", files={"triton/__init__.py": source, "triton/language.py": ""}))
    mirror.add(*(wheel(name, "1.0") for name in ("setuptools", "filelock", "numpy")))
    result = cli("matrix", "derive", "triton", "--index-url", mirror.url, "-o", "site")
    assert (result.exit_code, "do not work with Triton 3.99.0" in result.stderr) == (3, True), result.output
    assert not Path("site/derived/triton.json").exists()


@pytest.mark.network
def test_the_real_triton_compiles_as_the_matrix_says(tmp_path, matrix):
    (release,) = (row for row in matrix.releases("triton").values() if row.version == "3.3.1")
    capabilities = [Dotted(each) for each in ("7.5", "8.0", "12.1")]
    found = probe_release(release, capabilities, complete(Sources()), print)
    assert found == [matrix.triton_probes[3, 3, 1][each] for each in capabilities]
    assert [sorted(row.fails) for row in found] == [
        ["dot-bf16", "dot-fp16"],
        [],
        ["dot-bf16", "dot-fp16", "norm"],
    ]

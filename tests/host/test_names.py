import pytest

from envbuilder.core.errors import BadInput
from envbuilder.host.names import gpu_names
from envbuilder.matrix.store import Matrix

SPELLINGS = {
    "3.5": "Tesla K40m|GeForce GTX TITAN",
    "5.2": "980gtx|GTX TITAN X|m40",
    "6.0": "p100|Tesla P100-PCIE...",
    "6.1": "1080ti|gtx_1080_ti|titanxp|TITAN X (Pascal)|p4|GeForce GTX 108...",
    "7.0": "v100s|v100l|v100-32|volta|titanv|Tesla V100-SXM2-32GB-LS",
    "7.5": "t4|t400|Tesla-T4-SHARED|turing|Quadro RTX 6000|rtx8000|GeForce RTX 2080 with Max-Q Design",
    "8.0": "a100|a100l|Tesla A100|a100_3g.20gb|A100-SXM4-40GB-MIG-1g.5gb|a30",
    "8.6": "3090|rtx 3090|RTX3090|sm_86|8.6|compute_86|a10|a1000|a40|a4000|rtxa6000|RTX 2050",
    "8.9": "l4|l40|l40s|6000ada|ada6000|4090d|NVIDIA RTX 4000 Ada Generation Laptop GPU",
    "9.0": "NVIDIA-H100-80GB-HBM3|h100nvl|h20|H20-3e|h200|sm_90a|NVIDIA GH200 480GB",
    "10.3": "NVIDIA B300 SXM6 AC",
    "12.0": "sm_120|rtxpro6000|NVIDIA RTX PRO 6000 Blackwell Max-Q Workstation Edition|NVIDIA RTX PRO ...",
    "12.1": "DGX Spark",
    "gfx1100": "gfx1100|RX 7900 XTX|7900xtx",
    "gfx90a": "mi250x|MI200|gfx90a:sramecc+:xnack-",
}


@pytest.mark.parametrize("architecture", SPELLINGS)
def test_spellings(matrix, architecture):
    spellings = SPELLINGS[architecture].split("|")
    found = {name: gpu_names(matrix).require(name).architecture for name in spellings}
    assert found == dict.fromkeys(spellings, architecture)


def test_each_model_finds_itself_by_the_drivers_name_and_by_slurms(matrix):
    names = gpu_names(matrix)
    for model in names.models:
        full = f"{'AMD' if model.row.gfx else 'NVIDIA'} {model.name}"
        for spelling in (full, full.lower().replace(" ", "_")):
            gpu = names.require(spelling)
            assert (gpu.name, gpu.architecture) == (model.name, model.row.architecture)


@pytest.mark.parametrize(
    ("name", "gb"),
    [
        ("3090", 24),
        ("a100", None),
        ("a100 80gb", 80),
        ("a100-40", 40),
        ("rtx 3060", None),
        ("RTX 4090 Laptop GPU", 16),
        ("RTX 2080 Ti mobile", None),
        ("2080ti 22GB", 22),
        ("h100_1g.10gb", 10),
        ("GH200 480GB", None),
        ("8.6", None),
    ],
)
def test_memory_only_where_the_name_fixes_it(matrix, name, gb):
    assert gpu_names(matrix).require(name).memory_mib == (gb and gb * 1024)


@pytest.mark.parametrize("name", ["rtx6000", "rtx4000", "rtx5000", "titanx", "ampere", "rtx", "GeForce ..."])
def test_ambiguous_names_list_candidates(matrix, name):
    with pytest.raises(BadInput, match=r"could be .*\), ") as raised:
        gpu_names(matrix).require(name)
    assert raised.value.code == "ambiguous-gpu"


@pytest.mark.parametrize(
    "name",
    [
        "",
        "11.7",
        "a10000",
        "Apple A16",
        "Intel Arc Pro A40",
        "RX 5070",
        "RTX 3200",
        "RTX 8000 Next",
        "a100 v100",
    ],
)
def test_a_near_miss_is_not_guessed(matrix, name):
    with pytest.raises(BadInput) as raised:
        gpu_names(matrix).require(name)
    assert raised.value.code == "unknown-gpu"


def test_an_unknown_name_suggests_near_ones(matrix):
    with pytest.raises(BadInput, match="similar names: GeForce RTX 3090"):
        gpu_names(matrix).require("RTX 3095")


def test_a_site_adds_a_gpu(tmp_path):
    row = '{id: next, capability: "13.0", source: here, models: {Z100: [64]}}'
    (tmp_path / "gpus.yaml").write_text(f"matrix-version: 1\nrows: [{row}]")
    assert gpu_names(Matrix([tmp_path])).require("nvidia_z100").label == "Z100 (13.0)"

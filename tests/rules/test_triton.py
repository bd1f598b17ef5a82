import json
from pathlib import Path

import pytest

from envbuilder.core.hardware import Gpu, Target
from envbuilder.core.value import Dotted
from envbuilder.matrix.store import Matrix
from envbuilder.rules.triton import triton_findings


def judged(matrix, triton, capabilities, driver="580.65.06"):
    gpus = tuple(Gpu(capability=Dotted(each)) for each in capabilities.split())
    found = triton_findings(triton, "unsloth", Target(gpus=gpus, driver=Dotted(driver)), matrix)
    return [f"{finding.severity} {finding.code}" for finding in found]


@pytest.mark.parametrize(
    ("triton", "capabilities", "driver", "expected"),
    [
        ("3.2.0", "12.0", "580.65.06", ["error triton-gpu"]),
        ("3.3.0", "12.0", "570.133.07", ["warning triton-gpu"]),  # only tl.dot fails
        ("3.3.1", "12.0", "570.133.07", []),
        ("3.3.1", "7.5", "570.133.07", ["warning triton-gpu"]),  # triton#6698
        ("3.3.1", "7.5 12.1", "580.65.06", ["error triton-gpu"]),
        ("3.2.0", "7.5", "570.133.07", []),  # only bfloat16 fails, which a T4 does not have
        ("3.5.1", "12.1", "580.65.06", ["error triton-gpu"]),
        ("3.5.0", "10.3", "580.65.06", ["error triton-gpu"]),
        ("3.6.0", "12.1", "580.65.06", []),
        ("3.6.0", "10.0", "570.133.07", []),
        ("3.7.0", "10.0", "570.133.07", ["error triton-driver"]),
        ("3.7.0", "9.0", "570.133.07", []),
        ("3.9.0", "8.0 9.0", "570.133.07", ["error triton-driver"]),
        # What was not probed: another build, a later series, an older GPU, and no GPU.
        ("3.5+git0a1b2c", "12.1", "580.65.06", ["error triton-gpu"]),
        ("3.99.0", "10.0", "570.133.07", ["error triton-driver"]),
        ("3.3.1", "6.1", "470.82.01", ["error triton-driver"]),
        ("3.3.1", "", "470.82.01", ["error triton-driver"]),
        ("1.1.1", "8.0", "470.82.01", []),
    ],
)
def test_triton_must_compile_for_the_gpu_and_assemble_for_the_driver(
    matrix, triton, capabilities, driver, expected
):
    assert judged(matrix, triton, capabilities, driver) == expected


def test_a_t4_is_warned_of_the_triton_that_torch_2_7_brings(cli):
    Path("requirements.txt").write_text("torch==2.7.1\ntriton==3.3.1\nliger-kernel\n")
    reply = json.loads(cli("check", "requirements.txt", "--gpu", "t4", "--driver", "570", "--json").stdout)
    (finding,) = (finding for finding in reply["findings"] if finding["code"] == "triton-gpu")
    assert "does not compile tl.dot in fp16" in finding["message"]
    assert finding["source"].endswith("compiled, not run")


def test_every_release_was_probed_for_every_architecture_from_volta(matrix):
    wanted = {each for each, row in matrix.architectures.items() if each.major >= 7 and not row.jetson}
    probed = {".".join(map(str, number)): set(rows) for number, rows in matrix.triton_probes.items()}
    assert probed == dict.fromkeys(matrix.releases("triton"), wanted)


def test_a_sites_own_row_replaces_the_probes(tmp_path):
    row = '{id: ours, triton: "==3.5.*", from-capability: "10.0", ptxas: "13.0", lacks: ["10.0"], source: our build}'
    (tmp_path / "triton.yaml").write_text(f"matrix-version: 1\nrows:\n  - {row}\n")
    site = Matrix([tmp_path])
    assert judged(site, "3.5.1", "12.1", "570.133.07") == ["error triton-driver"]
    assert (judged(site, "3.5.1", "10.0"), judged(site, "3.5.1", "9.0", "570.133.07")) == (
        ["error triton-gpu"],
        [],
    )

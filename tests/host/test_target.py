from pathlib import Path

import pytest

from envbuilder.core.errors import BadInput
from tests.host.conftest import describe_target

HOSTS = Path(__file__).parents[1] / "data/hosts"


def codes(findings):
    return [finding.code for finding in findings]


def test_a_described_target_says_what_it_assumed(matrix):
    target, (note,) = describe_target(matrix, gpus=["3090"], driver="515.65.01")
    assert (target.os, target.machine, str(target.glibc)) == ("linux", "x86_64", "2.28")
    assert note.message == "assumed Linux x86_64 with glibc 2.28"
    assert (
        describe_target(matrix, gpus=["t4"], driver="535", os="Linux", machine="amd64", glibc="2.17")[1] == []
    )


def test_order_spelling_and_repeats_do_not_change_the_target(matrix):
    one, _ = describe_target(matrix, gpus=["RTX3090", "p40", "3090"], driver="R535")
    other, _ = describe_target(matrix, gpus=["Tesla P40", "NVIDIA GeForce RTX 3090"], driver="535")
    assert one == other
    assert [gpu.architecture for gpu in one.gpus] == ["6.1", "8.6"]


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ({"driver": "12.2"}, "is a CUDA version"),
        ({"driver": "535,104"}, "not a driver version"),
        ({"driver": ""}, "not a driver version"),
        ({"driver": "31.0.15.5222"}, "552.22"),
        ({}, "--driver"),
        ({"driver": "535", "glibc": "28"}, "ldd --version"),
        ({"driver": "535", "machine": "ppc64le"}, "x86_64 or aarch64"),
        ({"driver": "535", "os": "windows", "glibc": "2.28"}, "cannot be used with"),
        ({"cpu": True}, "cannot be used with"),
        ({"driver": "535", "gpus": ["a100", "mi250"]}, "both NVIDIA and AMD"),
    ],
)
def test_bad_flags(matrix, flags, said):
    with pytest.raises(BadInput) as raised:
        describe_target(matrix, **{"gpus": ["a100"], **flags})
    assert said in f"{raised.value.message} {raised.value.remedy}"


def test_amd_jetson_and_cpu_need_no_driver(matrix):
    assert describe_target(matrix, gpus=["mi300x"])[0].amd
    assert describe_target(matrix, gpus=["jetson orin"])[0].machine == "aarch64"
    target, _ = describe_target(matrix, cpu=True, os="windows")
    assert (target.cpu, target.driver, target.glibc) == (True, None, None)


def test_grace_implies_aarch64_unless_told(matrix):
    target, findings = describe_target(matrix, gpus=["gh200"], driver="580")
    assert (target.machine, codes(findings)[0]) == ("aarch64", "machine-implied")
    assert describe_target(matrix, gpus=["gh200"], driver="580", machine="x86_64")[0].machine == "x86_64"
    assert describe_target(matrix, gpus=["9.0"], driver="580")[0].machine == "x86_64"


def test_a_windows_driver_without_an_os(matrix):
    target, findings = describe_target(matrix, gpus=["4090"], driver="552.22")
    assert (target.os, target.wsl, findings[0].severity) == ("linux", True, "warning")
    assert not describe_target(matrix, gpus=["4090"], driver="550.67")[0].wsl
    assert describe_target(matrix, gpus=["4090"], driver="560.94", os="wsl")[0].driver_os == "windows"


def test_flags_complete_a_listing(matrix):
    target, _ = describe_target(matrix, host=HOSTS / "smi-L-mig.txt", driver="535")
    assert [(gpu.architecture, gpu.memory_mib) for gpu in target.gpus] == [("7.5", 8192), ("8.0", 10240)]
    cut = HOSTS / "smi-470-geforce-truncated.txt"
    with pytest.raises(BadInput, match="cut short"):
        describe_target(matrix, host=cut)
    target, _ = describe_target(matrix, host=cut, gpus=["3070"])
    assert (target.label, target.gpus[0].memory_mib) == ("GeForce RTX 3070 (8.6) on driver 470.103.01", 7982)


def test_a_lost_gpu_is_left_out_with_a_warning(matrix):
    target, findings = describe_target(matrix, host=HOSTS / "smi-525-err-row.txt")
    assert len(target.gpus) == 1
    assert findings[0].message == "GPU 1 is lost and was left out"


def test_a_partial_target_keeps_its_unknowns(matrix):
    target, _ = describe_target(matrix, gpus=["a100"], partial=True)
    assert (target.driver, target.glibc) == (None, None)
    target, findings = describe_target(matrix, host=HOSTS / "smi-470-geforce-truncated.txt", partial=True)
    assert (target.gpus, str(target.driver), codes(findings)[0]) == ((), "470.103.01", "ambiguous-gpu")


def test_a_container_has_none_of_the_hosts_glibc(matrix):
    target, _ = describe_target(matrix, host=HOSTS / "collect-env-linux.txt", container=True)
    assert (target.container, target.glibc) == (True, None)

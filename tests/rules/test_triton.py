import pytest

from envbuilder.core.hardware import Gpu, Target
from envbuilder.core.value import Dotted
from envbuilder.rules.hardware import triton_findings


@pytest.mark.parametrize(
    ("triton", "capability", "driver", "codes"),
    [
        ("3.2.0", "12.0", "580.65.06", ["triton-gpu"]),
        ("3.3.0", "12.0", "570.133.07", []),
        ("3.5.1", "12.1", "580.65.06", ["triton-gpu"]),
        ("3.5.0", "10.3", "580.65.06", ["triton-gpu"]),
        ("3.6.0", "12.1", "580.65.06", []),
        ("3.6.0", "10.0", "570.133.07", []),
        ("3.7.0", "10.0", "570.133.07", ["triton-driver"]),
        ("3.7.0", "9.0", "570.133.07", []),
    ],
)
def test_tritons_own_ptxas_must_suit_the_gpu_and_the_driver(matrix, triton, capability, driver, codes):
    target = Target(gpus=(Gpu(capability=Dotted(capability)),), driver=Dotted(driver))
    assert [finding.code for finding in triton_findings(triton, None, target, matrix)] == codes

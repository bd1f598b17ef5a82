import json
from pathlib import Path

import pytest

from envbuilder.host.names import gpu_names


@pytest.mark.parametrize(
    ("gpu", "pins", "warned"),
    [
        ("NVIDIA H20", "torch==2.2.1", True),
        ("h20", "torch==2.5.1+cu121", True),
        ("h20", "nvidia-cublas-cu12==12.1.3.1", True),
        ("h20", "torch==2.2.1 nvidia-cublas-cu12==12.3.4.1", False),
        ("h20", "torch==2.5.1", False),
        ("h20", "torch==2.4.1+cu118 nvidia-cublas-cu12==12.1.3.1", False),
        ("h200", "torch==2.2.1", False),
        ("NVIDIA RTX PRO 6000 Blackwell Workstation Edition", "torch==2.7.0+cu128", True),
        ("RTX PRO 6000 Blackwell", "torch==2.8.0+cu128", False),
        ("5090", "torch==2.7.0+cu128", False),
    ],
)
def test_a_fault_is_said_of_its_model_and_its_versions_alone(cli, gpu, pins, warned):
    Path("pins.txt").write_text("\n".join(pins.split()))
    result = cli("check", "pins.txt", "--offline", "--gpu", gpu, "--driver", "580", "--json")
    assert ("gpu-fault" in [finding["code"] for finding in json.loads(result.stdout)["findings"]]) is warned


def test_each_row_names_a_model_as_the_table_does(matrix):
    models = {model.name for model in gpu_names(matrix).models}
    assert {gpu for row in matrix.gpu_faults for gpu in row.gpus} <= models


def test_a_shipped_lock_is_still_made_and_warns(cli):
    result = cli("lock", "--gpu", "h20", "--driver", "535", "--torch", "2.4.1", "--json")
    assert result.exit_code == 0
    assert "gpu-fault" in [finding["code"] for finding in json.loads(result.stdout)["findings"]]

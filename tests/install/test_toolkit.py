import pytest
from msgspec.structs import replace

from envbuilder.core.errors import Unavailable
from envbuilder.core.value import Dotted
from envbuilder.install.toolkit import require_toolkit
from tests.rig.locks import small_lock


@pytest.fixture
def with_nvcc(tmp_path, monkeypatch):
    def check(release, package):
        (tmp_path / "bin").mkdir()
        nvcc = tmp_path / "bin/nvcc"
        nvcc.write_text(f"#!/bin/sh\necho 'Cuda compilation tools, release {release}, V{release}.88'")
        nvcc.chmod(0o755)
        monkeypatch.setenv("CUDA_HOME", str(tmp_path))
        lock = small_lock({"torch": "2.1.2", package: "1.0"}, variant="cu121", compiled=(package,))
        return require_toolkit(replace(lock, stack=replace(lock.stack, cuda=Dotted("12.1"))))

    return check


def test_another_major_version_is_refused_with_the_way_to_the_right_one(with_nvcc):
    with pytest.raises(Unavailable, match=r"of CUDA 13\.0.*built with CUDA 12\.1") as refused:
        with_nvcc("13.0", "flash-attn")
    assert "cuda-toolkit=12.1" in refused.value.remedy


def test_another_minor_version_serves(with_nvcc):
    assert with_nvcc("12.4", "flash-attn") == []


def test_a_package_that_compiles_on_first_use_gets_a_warning(with_nvcc):
    assert [(item.code, item.severity) for item in with_nvcc("13.0", "deepspeed")] == [
        ("wrong-toolkit", "warning")
    ]

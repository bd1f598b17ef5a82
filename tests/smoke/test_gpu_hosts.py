"""What the payload meets only on a host with GPUs, as far as that can be shown without one."""

import json
import os
import site
import subprocess
import sys

import pytest

from envbuilder.payloads.smoke import collective, devices
from envbuilder.payloads.smoke.check import Context, Expected, Failed, Skipped
from envbuilder.payloads.smoke.installed import versions
from envbuilder.payloads.smoke.process import environment
from envbuilder.payloads.smoke.profiles.grpo import vllm_settings
from tests.rig.locks import THIS_PYTHON

LABEL = "cu12torch2.8cxx11abiTRUE"


@pytest.mark.parametrize(
    ("pin", "installed_from", "passes"),
    [
        (f"2.8.3+{LABEL.lower()}", None, True),
        (f"2.8.3+{LABEL.lower()}", f"2.8.3%2B{LABEL}", True),
        (f"2.8.3+{LABEL.lower()}", "2.8.3+cu12torch2.7cxx11abiTRUE", False),
        (f"2.8.2+{LABEL.lower()}", None, False),
        ("2.8.3+cu126", None, False),  # the default index's wheel, in place of the torch index's
    ],
)
def test_a_wheel_that_was_renamed_after_its_build_equals_its_pin(
    tmp_path, monkeypatch, pin, installed_from, passes
):
    (info := tmp_path / "flash_attn-2.8.3.dist-info").mkdir()
    (info / "METADATA").write_text("Name: flash_attn\nVersion: 2.8.3\n")
    if installed_from:
        url = f"https://example.org/flash_attn-{installed_from}-cp312-cp312-linux_x86_64.whl"
        (info / "direct_url.json").write_text(json.dumps({"url": url}))
    monkeypatch.syspath_prepend(tmp_path)
    context = Context(
        Expected(THIS_PYTHON, {"flash-attn": pin}, "cu128", [], False, False, []), tmp_path, "cpu"
    )
    if passes:
        assert "equal the lock" in versions(context)
    else:
        with pytest.raises(Failed, match=r"flash-attn is 2\.8\.3"):
            versions(context)


@pytest.mark.parametrize(
    ("gpus", "reason"),
    [
        (["NVIDIA H100 80GB HBM3 MIG 1g.10gb"] * 2, "NCCL does not run between MIG slices"),
        (["sound", "miscounts"], "it needs the check kernel, which did not pass on GPU 1"),
    ],
)
def test_a_collective_that_cannot_work_is_skipped_with_its_reason(pretend, gpus, reason):
    (check,) = (check for check in pretend(*gpus).checks if check.name == "collective")
    assert (check.status, check.detail) == ("skipped", reason)


def test_the_rank_that_failed_is_blamed_and_not_those_that_wait_for_it(tmp_path, monkeypatch):
    script = "import sys, time\nsys.exit('a bad card') if sys.argv[2].startswith('[2,') else time.sleep(100)"
    (tmp_path / "payload.py").write_text(script)
    monkeypatch.setattr(sys, "argv", [str(tmp_path / "payload.py")])
    with pytest.raises(Failed, match="rank 2 ended with status 1: a bad card"):
        collective.run_ranks([0, 1, 2], tmp_path)


def test_a_check_has_a_home_to_write_in_and_still_sees_the_users_packages(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", "/proc/read-only")
    code = "import os, site; print(os.getenv('XDG_CACHE_HOME') or os.path.expanduser('~/.cache'), site.getuserbase())"
    said = subprocess.check_output([sys.executable, "-c", code], env=environment(tmp_path, {}), text=True)
    assert said.split() == [f"{tmp_path}/.cache", site.getuserbase()]


def test_a_collective_leaves_to_nccl_conf_what_the_user_did_not_set(tmp_path):
    code = (
        "from pathlib import Path; from envbuilder.payloads.smoke import main, process; "
        "print([pair for pair in process.environment(Path(), main._NETWORK).items() if 'NCCL' in pair[0]])"
    )
    env = {name: value for name, value in os.environ.items() if "NCCL" not in name} | {"NCCL_IB_DISABLE": "0"}
    said = subprocess.check_output([sys.executable, "-c", code], env=env, text=True)
    assert said == "[('NCCL_IB_DISABLE', '0')]\n"


def test_gpus_are_hidden_by_a_value_that_vllm_does_not_hand_to_nvml():
    assert devices.only(None)["CUDA_VISIBLE_DEVICES"] == ""


def test_vllm_gets_room_on_a_small_slice_and_an_old_trl_is_skipped():
    def share(gib):
        return vllm_settings(["vllm_mode"], gib * 2**30)["vllm_gpu_memory_utilization"]

    assert (share(80), share(5)) == (0.2, 0.6)
    assert vllm_settings(["vllm_mode", "max_prompt_length"], 2**34)["max_prompt_length"] * 4 >= 4096
    with pytest.raises(Skipped, match="second GPU"):
        vllm_settings(["use_vllm", "vllm_device"], 2**34)

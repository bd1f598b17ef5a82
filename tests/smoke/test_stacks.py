"""The smoke test in real stacks: sound, and broken in the ways that people meet."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

from envbuilder.payloads import smoke
from tests.host.conftest import nvml_folder  # noqa: F401

pytestmark = pytest.mark.stack

TARGETS = {"legacy": ("RTX 3090", "515.65.01"), "newest": ("H100", "595")}


def envbuilder(*arguments):
    command = [sys.executable, "-m", "envbuilder", *map(str, arguments)]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)


def install(name, folder, *flags):
    gpu, driver = TARGETS[name]
    assert envbuilder("lock", "--gpu", gpu, "--driver", driver, "-o", folder, *flags).returncode == 0
    assert envbuilder("install", folder).returncode == 0
    return folder / ".venv" / "bin" / "python"


@pytest.fixture(autouse=True)
def removed_afterwards(tmp_path):
    yield
    shutil.rmtree(tmp_path)


def passed_checks(*flags):
    done = envbuilder("smoke", *flags, "--json")
    checks = json.loads(done.stdout)["checks"]
    assert done.returncode == 0, [entry for entry in checks if entry["status"] == "failed"]
    return {entry["name"] for entry in checks if entry["status"] == "passed"}


@pytest.mark.parametrize("name", TARGETS)
@pytest.mark.parametrize(
    ("profile", "own"),
    [
        ("llamafactory", {"llamafactory"}),
        ("trl", {"trl-sft", "trl-dpo"}),
        ("diffusion", {"diffusion", "torchvision"}),
    ],
    ids=["llamafactory", "trl", "diffusion"],
)
def test_a_profile_does_its_own_work(tmp_path, name, profile, own):
    install(name, tmp_path, "--profile", profile)
    assert own <= passed_checks(tmp_path)


@pytest.mark.parametrize("name", TARGETS)
@pytest.mark.parametrize("tool", ["pip", "micromamba"])
def test_other_installers_give_the_same_working_environment(tmp_path, name, tool):
    gpu, driver = TARGETS[name]
    locked = json.loads(envbuilder("lock", "--gpu", gpu, "--driver", driver, "-o", tmp_path, "--json").stdout)
    steps = {
        "pip": f"python{locked['python']} -m venv env && env/bin/pip install -q --no-compile -r requirements.txt",
        "micromamba": f"micromamba create -q -y -p {tmp_path}/env -f environment.yml",
    }
    own = {key: value for key, value in os.environ.items() if key not in ("PIP_FIND_LINKS", "PIP_CONSTRAINT")}
    env = {**own, "PIP_CONFIG_FILE": os.devnull, "PIP_NO_CACHE_DIR": "1"}
    subprocess.run(steps[tool], shell=True, cwd=tmp_path, env=env, check=True)
    assert {"versions", "bitsandbytes-library", "lora"} <= passed_checks(tmp_path, "--venv", tmp_path / "env")


@pytest.mark.parametrize("conda", ["pip", "native"])
def test_a_conda_lock_installs_with_no_solving_and_trains(tmp_path, conda):
    flags = ("--gpu", "a100", "--driver", "570", "--conda", conda, "--conda-lock", "-o", tmp_path)
    assert envbuilder("lock", *flags).returncode == 0
    lines = (tmp_path / "conda-explicit.txt").read_text().splitlines()[2:]
    assert lines and all(re.search(r"#[0-9a-f]{64}$", line) for line in lines)
    listed = "requirements-conda.txt" if conda == "native" else "requirements.txt"
    steps = f"micromamba create -q -y -p {tmp_path}/env -f conda-explicit.txt"
    steps += f" && env/bin/pip install --no-deps --no-compile -r {listed}"
    env = {**os.environ, "PIP_NO_CACHE_DIR": "1", "CONDA_PKGS_DIRS": str(tmp_path / "packages")}
    done = subprocess.run(
        steps, shell=True, cwd=tmp_path, env=env, check=True, stdout=subprocess.PIPE, text=True
    )
    assert "Attempting uninstall" not in done.stdout
    assert {"versions", "lora"} <= passed_checks(tmp_path, "--venv", tmp_path / "env")


def test_a_uv_project_trains_after_an_export_with_uv_alone(tmp_path):
    project = '[project]\nname = "tuner"\nversion = "1"\nrequires-python = ">=3.10"\ndependencies = ["torch", "peft"]\n'
    (tmp_path / "pyproject.toml").write_text(project)
    folder, target = tmp_path / "gpu-env", ("--gpu", "a100", "--driver", "570")
    locked = json.loads(
        envbuilder("lock", *target, "-r", tmp_path / "pyproject.toml", "-o", folder, "--json").stdout
    )
    assert envbuilder("export", tmp_path, "-o", folder).returncode == 0
    env = {**os.environ, "PYENV_VERSION": f"{locked['python']}:system"}
    subprocess.run([find_uv_bin(), "sync", "--python", locked["python"]], cwd=tmp_path, env=env, check=True)
    assert {"versions", "lora"} <= passed_checks(folder, "--venv", tmp_path / ".venv")


def failures_after(folder, *change):
    python = install("legacy", folder)
    subprocess.run([find_uv_bin(), "pip", *change, "--python", python], check=True)
    done = envbuilder("smoke", folder, "--json")
    assert done.returncode == 1
    return {
        entry["name"]: entry for entry in json.loads(done.stdout)["checks"] if entry["status"] == "failed"
    }


def test_numpy_2_beside_torch_1_13_fails(tmp_path):
    failed = failures_after(tmp_path, "install", "--no-deps", "numpy==2.0.2")
    assert "numpy is 2.0.2, not 1." in failed["versions"]["detail"]
    assert "cannot exchange arrays with NumPy 2.0.2" in failed["numpy"]["detail"]
    assert "numpy<2" in failed["numpy"]["remedy"]


def test_bitsandbytes_without_cusparse_fails_though_it_imports(tmp_path):
    failed = failures_after(tmp_path, "uninstall", "nvidia-cusparse-cu11")
    assert set(failed) == {"versions", "bitsandbytes-library"}
    assert "libcusparse.so.11" in failed["bitsandbytes-library"]["detail"]


@pytest.mark.parametrize("name", TARGETS)
def test_the_code_of_the_gpu_checks_runs_on_the_cpu(name, tmp_path):
    (tmp_path / "smoke").symlink_to(Path(smoke.__file__).parent)
    done = subprocess.run(
        [install(name, tmp_path / "env"), "-B", Path(__file__).with_name("on_the_cpu.py")],
        env={**os.environ, "PYTHONPATH": str(tmp_path), "CUDA_VISIBLE_DEVICES": "-1", "HF_HUB_OFFLINE": "1"},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    outcomes = json.loads(done.stdout.splitlines()[-1])
    assert {entry["status"] for entry in outcomes.values()} == {"passed"}, outcomes


# Prints why the check grpo-steps would be skipped on the first card, and the tokens that one of its batches holds.
_ASK_VLLM = """
import json, pathlib
from smoke import tiny
from smoke.check import Skipped
from smoke.profiles import grpo
try:
    print(grpo.require_device_that_vllm_knows("NVIDIA H100 80GB HBM3"))
except Skipped as reason:
    print(reason)
config = pathlib.Path(tiny.save_llama(pathlib.Path(), grpo._CONTEXT_LENGTH), "config.json")
print(len(tiny.TEXTS) * json.loads(config.read_text())["max_position_embeddings"])
"""


def test_the_real_vllm_imports_beside_the_stand_in_nvml(tmp_path, nvml_folder, monkeypatch):  # noqa: F811
    """NVML shows eight H100s, and every call to CUDA's driver answers that there is no device."""
    python = install("newest", tmp_path / "env", "--profile", "grpo")
    libraries = list(python.parents[1].glob("lib/*/site-packages/vllm/**/*.so"))
    needed = subprocess.check_output(["nm", "--dynamic", "--undefined-only", *libraries], text=True)
    calls = {"cuInit", *re.findall(r"\bcu[A-Z]\w+", needed)}
    source = "".join(f"int {name}(void) {{ return 100; }}\n" for name in calls).encode()
    subprocess.run(["cc", "-shared", "-xc", "-", "-o", tmp_path / "libcuda.so.1"], input=source, check=True)
    host = {f"NVML_GPU{index}": "0 9 0 81559 NVIDIA H100 80GB HBM3" for index in range(8)}
    host |= {"NVML_GPU100": "0 0 0 9728 NVIDIA H100 80GB HBM3 MIG 1g.10gb", "HOME": "/proc/read-only"}
    host |= {"NVML_DRIVER": "595.45.04", "NVML_CUDA": "13020", "LD_LIBRARY_PATH": f"{nvml_folder}:{tmp_path}"}
    for name, value in host.items():
        monkeypatch.setenv(name, value)
    assert {"grpo", "vllm"} <= passed_checks(tmp_path / "env", "--timeout", 900)

    (tmp_path / "smoke").symlink_to(Path(smoke.__file__).parent)
    env = os.environ | {"CUDA_VISIBLE_DEVICES": "MIG-100", "HOME": str(tmp_path), "DO_NOT_TRACK": "1"}
    said = subprocess.check_output([python, "-B", "-c", _ASK_VLLM], cwd=tmp_path, env=env, text=True)
    reason, tokens = said.splitlines()[-2:]
    assert "cannot find its GPU from CUDA_VISIBLE_DEVICES=MIG-100" in reason
    assert int(tokens) >= 4096


def test_uv_installs_the_pylock(tmp_path):
    gpu, driver = TARGETS["legacy"]
    assert envbuilder("lock", "--gpu", gpu, "--driver", driver, "-o", tmp_path, "--pylock").returncode == 0
    for step in (["venv", "--python=3.10", "env"], ["pip", "sync", "--python=env", "pylock.toml"]):
        subprocess.run([find_uv_bin(), *step], cwd=tmp_path, check=True)
    assert {"versions", "bitsandbytes-library", "lora"} <= passed_checks(tmp_path, "--venv", tmp_path / "env")


def test_micromamba_solves_the_native_file_to_a_cuda_build_on_a_login_node(tmp_path):
    assert (
        envbuilder("lock", "--gpu", "a100", "--driver", "575", "--conda", "native", "-o", tmp_path).returncode
        == 0
    )
    solve = "micromamba create -y --dry-run --json -p ./env -f environment.yml"
    done = subprocess.run(
        solve,
        shell=True,
        cwd=tmp_path,
        env={**os.environ, "CONDA_OVERRIDE_CUDA": "12.9"},
        stdout=subprocess.PIPE,
        check=True,
    )
    (torch,) = (entry for entry in json.loads(done.stdout)["actions"]["LINK"] if entry["name"] == "pytorch")
    assert torch["build"].startswith("cuda12")

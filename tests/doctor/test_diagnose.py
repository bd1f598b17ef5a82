"""Each fault that doctor looks for, beside the nearest sound environment."""

import json
import subprocess
import sys

import pytest

from envbuilder.core.finding import Finding
from envbuilder.doctor.environment import LoadedLibrary, TrialResult
from envbuilder.doctor.redact import redactor
from tests.check.test_reports import CASES
from tests.doctor.cases import SITE, changes, codes, described, diagnosed, installed, machine, recording

SOUND = "torch==2.7.1+cu126 triton==3.3.1 numpy==2.2.6"
WITH_BNB = f"{SOUND} bitsandbytes==0.46.1"


def library(origin, path, real=None):
    return LoadedLibrary(origin=origin, path=path, real=real or path)


BNB = (library("bitsandbytes", f"{SITE}/bitsandbytes/libbitsandbytes_cuda126.so"),)


@pytest.mark.parametrize(
    ("name", "code", "link"),
    [
        ("numpy-2", "numpy2-old-torch", "torch"),
        ("torchvision", "torchvision-mismatch", "torch"),
        ("torch-disabled", "hf-mismatch", "huggingface"),
        ("peft", "hf-mismatch", "huggingface"),
        ("shadowed", "library-shadowing", "toolkit"),
        ("cusparse", "bnb-unloadable", "bitsandbytes"),
    ],
)
def test_a_recording_of_a_broken_environment_is_fixed_without_touching_torch(matrix, name, code, link):
    found = diagnosed(matrix, recording(name), machine(driver="535.161.07"))
    assert code in codes(found)
    assert found.first_broken == link
    assert found.command
    assert "torch" not in changes(found)


@pytest.mark.parametrize(
    "target", [machine("8.9"), machine(driver="535.161.07")], ids=["4090 without sm_89", "cu126 on 535"]
)
def test_no_false_alarm(matrix, target):
    found = diagnosed(matrix, described(WITH_BNB, libraries=BNB), target)
    assert (codes(found), codes(found, "warning"), found.command) == (set(), set(), None)


def test_the_report_that_only_doctor_can_decide(matrix):
    case = CASES["a6000-torch251-system-cuda122"]
    found = diagnosed(matrix, recording("shadowed"), machine(case["cc"], case["driver"] or "535"))
    assert codes(found) == {case["kind"]}
    assert "LD_LIBRARY_PATH" in found.command


def test_the_remedy_keeps_code_for_an_old_card(matrix):
    found = diagnosed(matrix, described("torch==2.10.0+cu128 numpy==2.2.6"), machine("6.1"))
    assert codes(found) == {"gpu-too-old"}
    assert changes(found) == {"torch": "==2.10.0"}
    assert "/cu126" in found.command


def test_a_cpu_torch(matrix):
    found = diagnosed(matrix, described("torch==2.7.1+cpu"))
    assert (codes(found), found.first_broken) == ({"cpu-build"}, "torch")
    assert "torch" in changes(found)


def test_a_torch_in_the_users_folder_hides_the_environments(matrix):
    user, own = installed("torch==2.1.2+cu121", "/user"), installed(f"{SOUND} torchvision==0.22.1+cu126")
    environment = described(SOUND, user_site="/user", **{key: user[key] + own[key] for key in own})
    found = diagnosed(matrix, environment)
    assert "two-torches" in codes(found)
    assert "PYTHONNOUSERSITE=1" in found.command


def test_pips_torchvision_beside_condas_torch(matrix):
    conda, pip = installed("torch==2.5.1+cu124", installer="conda"), installed("torchvision==0.22.1+cu126")
    environment = described(SOUND, conda="pytorch==2.5.1", **{key: conda[key] + pip[key] for key in pip})
    assert "conda-pip-mix" in codes(diagnosed(matrix, environment))


@pytest.mark.parametrize(
    ("variable", "wrong", "right", "code"),
    [
        ("BNB_CUDA_VERSION", "117", "126", "stale-bnb-cuda-version"),
        ("CUDA_VISIBLE_DEVICES", "", "0", "gpus-hidden"),
        ("CUDA_VISIBLE_DEVICES", "1", "0,1", "gpus-hidden"),
    ],
)
def test_a_variable_is_unset_and_nothing_is_installed(matrix, variable, wrong, right, code):
    def under(value):
        environment = described(WITH_BNB, libraries=BNB, variables={variable: value})
        return diagnosed(matrix, environment, cards=machine().gpus)

    assert codes(under(wrong)) == {code}
    assert under(wrong).command == f"unset {variable}"
    assert not codes(under(right))


@pytest.mark.parametrize(("real", "found"), [("12.6.77", {"symlinked-library"}), ("11.7.99", set())])
def test_a_link_to_another_major_version(matrix, real, found):
    link = library("system", "/usr/lib/libcudart.so.11.0", f"/usr/lib/libcudart.so.{real}")
    assert codes(diagnosed(matrix, described(SOUND, libraries=(link,))), "warning") == found


def test_triton_without_a_compiler(matrix):
    assert codes(diagnosed(matrix, described(SOUND, compiler=False)), "warning") == {"no-c-compiler"}


def test_a_driver_that_needs_a_reboot(cli, tmp_path):
    (tmp_path / "smi").write_text("Failed to initialize NVML: Driver/library version mismatch\n")
    result = cli("doctor", "--python", sys.executable, "--host", "smi", "--json")
    (fault,) = (finding for finding in json.loads(result.stdout)["findings"] if "mismatch" in finding["code"])
    assert "reboot" in fault["remedy"].lower()


def test_wsl_is_never_told_to_install_a_driver_inside(matrix):
    fault = Finding(code="driver-not-loaded", severity="warning", message="no driver", remedy="Install one.")
    inside = library("system", "/usr/lib/x86_64-linux-gnu/libcuda.so.535.161.07")
    environment = described(SOUND, wsl=True, libraries=(inside,))
    found = diagnosed(matrix, environment, machine(wsl=True), host_findings=(fault,))
    assert codes(found) == {"driver-not-loaded", "driver-inside-wsl"}
    assert all("Never install a driver inside WSL" in finding.remedy for finding in found.findings[:2])


def test_what_was_seen_to_run_outranks_the_rules(matrix):
    environment = described(
        "torch==2.10.0+cu128", trials={"torch": TrialResult(), "torch:kernels": TrialResult()}
    )
    assert not codes(diagnosed(matrix, environment, machine("6.1")))


@pytest.mark.parametrize(
    ("body", "code"), [("import os; os.abort()", "crash"), ("import time; time.sleep(60)", "hang")]
)
def test_a_torch_that_crashes_or_hangs_is_a_finding(cli, tmp_path, body, code):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    torch = next(tmp_path.glob("env/lib/*/site-packages")) / "torch"
    torch.mkdir()
    (torch / "__init__.py").write_text(body)
    (torch / "version.py").write_text("__version__ = '2.7.1+cu126'\ncuda = '12.6'\n")
    limit = "2" if code == "hang" else "60"
    result = cli("doctor", "--python", "env", "--cpu", "--timeout", limit, "--json", "--report", "bug.md")
    assert result.exit_code == 1
    assert code in {finding["code"] for finding in json.loads(result.stdout)["findings"]}
    report = (tmp_path / "bug.md").read_text()
    assert code in report
    assert tmp_path.name not in report


@pytest.mark.parametrize(
    ("text", "private"),
    [
        ('File "/scratch/alice/train.py", line 3', "alice"),
        (r"C:\Users\Alice Smith\train.py", "Smith"),
        ("failed on gpu17:29500", "gpu17"),
        ("cannot reach login2.example.edu", "login2"),
        ("https://bob:hunter2@mirror.example/simple", "hunter2"),
        ("token hf_" + "aB3" * 11, "aB3"),
        ("my key is open-sesame-42", "sesame"),
        ("job of carol", "carol"),
    ],
)
def test_a_report_names_nobody(monkeypatch, text, private):
    monkeypatch.setenv("WANDB_API_KEY", "open-sesame-42")
    monkeypatch.setenv("USER", "carol")
    redacted = redactor("/env")(f"torch 2.7.1+cu126 cudnn 9.1.0.70 {text}")
    assert private not in redacted
    assert redacted.startswith("torch 2.7.1+cu126 cudnn 9.1.0.70 ")


@pytest.mark.parametrize(
    ("triton", "target", "code", "is_cured"),
    [
        ("3.4.0", machine("10.3"), "triton-gpu", True),  # only its ptxas does not know the GPU
        ("3.3.0", machine("10.3"), "triton-gpu", False),  # its compiler fails on one kernel too
        ("3.1.0", machine("12.0"), "triton-gpu", False),
        ("2.2.0", machine(driver="470.57.02"), "triton-driver", True),
    ],
)
def test_another_ptxas_clears_only_the_faults_of_ptxas(matrix, triton, target, code, is_cured):
    def is_found(**variables):
        diagnosis = diagnosed(matrix, described(f"triton=={triton}", variables=variables), target)
        return code in {finding.code for finding in diagnosis.findings}

    assert is_found()
    assert is_found(TRITON_PTXAS_PATH="/usr/local/cuda/bin/ptxas") != is_cured

"""Messages are worded as the libraries print them. Their expected causes are model-labelled."""

import gzip
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envbuilder.doctor import scan as scanning
from envbuilder.doctor.log import log_findings, read_log
from envbuilder.doctor.origins import Origins
from envbuilder.doctor.scan import scan, scan_text
from envbuilder.doctor.signatures import phrases, signatures
from tests.doctor.cases import changes, described, diagnosed, machine, recording

NO_KERNEL = "RuntimeError: CUDA error: no kernel image is available for execution on the device"
CUBLAS = "RuntimeError: CUDA error: CUBLAS_STATUS_NOT_INITIALIZED when calling `cublasCreate(handle)`"
ASSERTION = "Indexing.cu:1289: indexSelectLargeIndex: Assertion `srcIndex < srcSelectDimSize` failed."
OOM = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB."
DEFERRED = (
    "torch.cuda.DeferredCudaCallError: CUDA call failed lazily at initialization with error: "
    "device >= 0 && device < num_gpus INTERNAL ASSERT FAILED"
)
NO_BINARY = "Could not find the bitsandbytes CUDA binary at PosixPath('libbitsandbytes_cuda129.so')"
DISPATCH = "TypeError: Accelerator.__init__() got an unexpected keyword argument 'dispatch_batches'"
TRITON = "RuntimeError: Triton Error [CUDA]: device kernel image is invalid"
BF16 = "ValueError: Your setup doesn't support bf16/gpu. You need torch>=1.10, using Ampere GPU"
NMS = "RuntimeError: operator torchvision::nms does not exist"
NO_DRIVER = "RuntimeError: Found no NVIDIA driver on your system. Please check that you have an NVIDIA GPU"

MESSAGES = {
    NO_KERNEL: "no-kernel-image",
    "H100 with CUDA capability sm_90 is not compatible with the current PyTorch installation.": (
        "capability-not-compatible"
    ),
    "    Minimum and Maximum cuda capability supported by this version of PyTorch is": "capability-out-of-range",
    "    PyTorch no longer supports this GPU because it is too old.": "capability-out-of-range",
    "AssertionError: Torch not compiled with CUDA enabled": "torch-without-cuda",
    BF16: "no-bf16",
    "ptxas line 80; error   : Feature '.bf16' requires .target sm_80 or higher": "no-bf16",
    "RuntimeError: The NVIDIA driver on your system is too old (found version 11040).": "old-driver",
    "CUDA error: CUDA driver version is insufficient for CUDA runtime version": "insufficient-driver",
    "Failed to initialize NVML: Driver/library version mismatch": "driver-version-mismatch",
    "Error 804: forward compatibility was attempted on non supported HW": "driver-version-mismatch",
    "NVIDIA-SMI has failed because it couldn\u2019t communicate with the NVIDIA driver.": "no-driver-reached",
    NO_DRIVER: "no-driver-reached",
    "Unable to determine the device handle for GPU0000:01:00.0: Unknown Error": "gpu-lost",
    "RuntimeError: No CUDA GPUs are available": "no-gpu-visible",
    NO_BINARY: "bnb-binary-not-found",
    "CUDA SETUP: Required library version not found: libbitsandbytes_cuda124.so.": "bnb-binary-not-found",
    "The installed version of bitsandbytes was compiled without GPU support.": "bnb-binary-not-found",
    "RuntimeError: \n        CUDA Setup failed despite GPU being available.": "bnb-setup-failed",
    "NameError: name 'str2optimizer8bit_blockwise' is not defined": "bnb-on-cpu",
    "AttributeError: 'NoneType' object has no attribute 'cint8_vector_quant'": "bnb-on-cpu",
    "AttributeError: libbitsandbytes_cpu.so: undefined symbol: cquantize_blockwise_fp16_nf4": "bnb-on-cpu",
    "OSError: /lib64/libc.so.6: version `GLIBC_2.34' not found": "glibc-too-old",
    "ModuleNotFoundError: No module named 'triton.ops'": "triton-ops-missing",
    TRITON: "triton-image-invalid",
    "LLVM ERROR: Cannot select: intrinsic %llvm.nvvm.shfl.sync.bfly.i32": "triton-cannot-compile",
    "RuntimeError: Failed to find C compiler. Please specify via CC": "compiler-not-found",
    "A module that was compiled using NumPy 1.x cannot be run in\nNumPy 2.0.1": "numpy-mismatch",
    "RuntimeError: Numpy is not available": "numpy-mismatch",
    NMS: "torchvision-operators",
    "NotImplementedError: Could not run 'torchvision::nms' with arguments": "torchvision-operators",
    "ImportError: libcusparse.so.12: undefined symbol: __nvJitLinkAddData_12_1": "shadowed-library",
    "RuntimeError: cuDNN version incompatibility: PyTorch was compiled  against (9, 1, 0)": "shadowed-library",
    "ImportError: libtorch_cpu.so: undefined symbol: iJIT_NotifyEvent": "mkl-symbol",
    "Disabling PyTorch because PyTorch >= 2.6 is required but found 2.4.1": "torch-disabled",
    "ImportError: cannot import name 'EncoderDecoderCache' from 'transformers'": "transformers-cache-missing",
    "ImportError: cannot import name 'HybridCache' from 'transformers'": "transformers-cache-missing",
    "ImportError: cannot import name 'clear_device_cache' from 'accelerate.utils.memory'": "accelerate-too-old",
    DISPATCH: "dispatch-batches",
    "AttributeError: 'AdamW' object has no attribute 'train'": "optimizer-train",
    "ImportError: cannot import name 'cached_download' from 'huggingface_hub'": "cached-download",
    "ValueError: `.to` is not supported for `4-bit` or `8-bit` bitsandbytes models.": "quantized-model-moved",
    DEFERRED: "device-out-of-range",
    CUBLAS: "cublas-not-initialized",
    ASSERTION: "index-out-of-range",
    "RuntimeError: CUDA error: device-side assert triggered": "device-side-assert",
    OOM: "out-of-memory",
    "OSError: [Errno 28] No space left on device": "disk-full",
    "error: externally-managed-environment": "externally-managed",
    "ERROR: THESE PACKAGES DO NOT MATCH THE HASHES FROM THE REQUIREMENTS FILE.": "hash-mismatch",
    "ERROR: a-1-cp310-cp310-win_amd64.whl is not a supported wheel on this platform.": "unsupported-wheel",
    "Installed CUDA version 12.2 does not match the version torch was compiled with 11.7": "other-toolkit",
}


@pytest.fixture
def read(cli, monkeypatch, matrix):
    """The findings of `doctor --log` in a shell that has no Python."""
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr("envbuilder.host.options.Matrix", lambda overlays: matrix)

    def run(log, *target):
        result = cli("doctor", "--json", *(target or ["--cpu"]), "--log", input=log)
        findings = json.loads(result.stdout)["findings"]
        assert result.exit_code == any(finding["severity"] == "error" for finding in findings)
        return findings

    return run


def test_every_message_is_recognised_and_only_as_itself(read, matrix):
    for message, code in MESSAGES.items():
        assert [finding["code"] for finding in read(f"step 1\n[rank0]: {message}\n")] == [code], message
    assert set(MESSAGES.values()) == {row.id for row in signatures(matrix)}


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),  # PowerShell's >
        lambda text: text.encode("utf-8-sig"),
        lambda text: ("训练 " + text).encode("gbk"),
        lambda text: text.replace("kernel image", "\x1b[1;31mkernel\x1b[0m image").encode(),
        lambda text: text.replace("available for", "avail │\n│ able for").encode(),  # a box that wraps
    ],
)
def test_a_log_as_it_is_really_saved(read, saved):
    (finding,) = read(saved(f"one\ntwo\n{NO_KERNEL}\nlast"))
    assert (finding["code"], finding["line"]) == ("no-kernel-image", 3)


@pytest.mark.parametrize(
    ("log", "target", "cause"),
    [
        (f"{ASSERTION}\n{CUBLAS}", (), "Cause: a token id is outside the embedding table"),
        (f"{OOM}\n{CUBLAS}", (), "Cause: the GPU's memory is full"),
        (CUBLAS, (), "It has several possible causes"),
        (DEFERRED, (), "It has several possible causes"),
        (f"Cell In[3], line 2\n{DEFERRED}", (), "Cause: the notebook's kernel"),
        (f"from_pretrained(name, device_map={{'': 1}})\n{DEFERRED}", (), "Cause: a fixed device_map"),
        (BF16, ("--gpu", "t4"), "Cause: the GPU is below compute capability 8.0"),
        (BF16, ("--gpu", "a100"), "It has several possible causes"),
        (
            "Error no kernel image is available for execution on the device in file ops.cu",
            (),
            "bitsandbytes'",
        ),
    ],
)
def test_the_log_and_the_target_choose_the_cause(read, log, target, cause):
    assert cause in read(log, *target)[-1]["message"]


@pytest.mark.parametrize(
    ("log", "pins", "target", "cause"),
    [
        (NO_KERNEL, "torch==1.13.1+cu117", machine("9.0"), "the GPU is newer"),
        (NO_KERNEL, "torch==2.8.0+cu128", machine("6.1"), "the GPU is older"),
        (NO_KERNEL, "torch==2.5.1+cu124", machine("8.9"), "another library lacks the code"),
        (NO_BINARY, "torch==2.8.0+cu129 bitsandbytes==0.45.5", machine(), "this release has no library"),
        (NO_BINARY, "torch==2.8.0+cpu bitsandbytes==0.47.0", machine(), "torch sees no GPU"),
        (
            DISPATCH,
            "torch==2.1.0+cu121 transformers==4.32.0 accelerate==1.0.1",
            machine(),
            "transformers before",
        ),
        (DISPATCH, "torch==2.4.1+cu121 transformers==4.47.1 accelerate==1.2.1", machine(), "the project has"),
        (TRITON, "torch==2.2.0+cu118 triton==2.2.0", machine(driver="470.57.02"), "Triton has a ptxas"),
        (TRITON, "torch==2.2.0+cu121 triton==2.2.0", machine(), "its cache is shared"),
        (NMS, "torch==2.4.1+cu121 torchvision==0.21.0+cu121", machine(), "torch was changed alone"),
        (NMS, "torch==2.9.0+cu130 torchvision==0.24.0+cu128", machine(), "the versions pair up"),
        (NO_DRIVER, "torch==2.6.0+cu124", machine(None, None, wsl=True), "WSL does not reach"),
    ],
)
def test_the_environment_chooses_the_cause(matrix, log, pins, target, cause):
    (finding,) = diagnosed(matrix, described(pins), target, log).log
    assert f"Cause: {cause}" in finding.message


@pytest.mark.parametrize(
    ("name", "trial", "cause"),
    [
        ("numpy-2", "numpy:exchange", "torch before 2.3"),
        ("peft", "peft", "peft 0.14 and later"),
        ("torch-disabled", "transformers", "this transformers is too new"),
        ("torchvision", "torchvision", "torch was changed alone"),
    ],
)
def test_real_tracebacks(matrix, name, trial, cause):
    environment = recording(name)
    (finding,) = diagnosed(matrix, environment, log=environment.trials[trial].output).log
    assert f"Cause: {cause}" in finding.message


def test_a_warning_that_the_log_bears_out_is_fixed(matrix):
    environment = described(
        "torch==2.4.1+cu121 transformers==4.46.3 bitsandbytes==0.43.1 numpy==1.26.4 setuptools==69.5.1"
    )
    log = "ValueError: `.to` is not supported for `4-bit` or `8-bit` models."
    assert not diagnosed(matrix, environment).broken
    diagnosis = diagnosed(matrix, environment, log=log)
    assert (diagnosis.first_broken, changes(diagnosis)) == ("bitsandbytes", {"bitsandbytes": "==0.43.3"})


@pytest.mark.parametrize(("card", "severity"), [("sm_89", "note"), ("sm_90", "error"), ("sm_87", "error")])
def test_torchs_own_warning_is_judged_by_the_rule(read, card, severity):
    (finding,) = read(
        f"NVIDIA with CUDA capability {card} is not compatible with the current PyTorch installation.\n"
        "The current PyTorch install supports CUDA capabilities sm_37 sm_50 sm_60 sm_70 sm_75 sm_80 sm_86.\n"
    )
    assert finding["severity"] == severity


def test_a_gb10_beyond_the_maximum_is_a_false_alarm(read):
    (finding,) = read(
        "Found GPU0 NVIDIA GB10 which is of cuda capability 12.1.\n"
        "Minimum and Maximum cuda capability supported by this version of PyTorch is\n(8.0) - (12.0)\n"
    )
    assert (finding["severity"], finding["remedy"]) == ("note", "Change nothing.")


def test_an_unknown_error_is_called_unknown_and_not_the_launchers_echo(read):
    (finding,) = read("KeyError: 0\ntorch.distributed.elastic.multiprocessing.errors.ChildFailedError:\n")
    assert (finding["code"], finding["found"], finding["line"]) == ("unknown-error", "KeyError: 0", 1)


def test_a_known_warning_does_not_hide_the_unknown_error_after_it(read):
    found = read(f"{NO_BINARY}\nstep 1\nZeroDivisionError: division by zero\n")
    assert [finding["code"] for finding in found] == ["bnb-binary-not-found", "unknown-error"]


@pytest.mark.parametrize(
    "log",
    [
        "Mean Absolute Error: 0.12\nword error: 4.1%\n{'loss': 1.2}",
        '    raise AssertionError("Torch not compiled with CUDA enabled")',
        "    except torch.cuda.OutOfMemoryError:",
    ],
)
def test_results_and_quoted_source_are_no_errors(read, log):
    assert [finding["code"] for finding in read(log)] == ["no-error-found"]


@pytest.mark.parametrize(
    ("data", "words"),
    [(b" \n", "is empty"), (gzip.compress(OOM.encode(), mtime=0), "zcat"), (None, "cannot read")],
)
def test_what_is_no_log_is_refused(cli, tmp_path, data, words):
    if data is not None:
        (tmp_path / "train.log").write_bytes(data)
    result = cli("doctor", "--log", "train.log")
    assert (result.exit_code, words in result.stderr) == (2, True)


def test_a_message_is_found_on_every_side_of_a_blocks_edge(monkeypatch):
    monkeypatch.setattr(scanning, "_BLOCK", 2**15)
    for edge in (2**15, 2**15 - scanning._MARGIN, 2**16 - scanning._MARGIN):
        for lines in range((edge - 100) // 4, edge // 4 + 2):
            found = scan_text("abc\n" * lines + NO_KERNEL + "\nabc" * 9000, ["no kernel image"])
            assert ([finding.line for finding in found.matches], found.unknown) == ([lines + 1], None)


PIECES = st.one_of(
    st.binary(max_size=20),
    st.sampled_from([*MESSAGES, "\r", "\n", "\x1b[", "Error", ":", "Killed", "\0"]).map(str.encode),
    st.from_regex(rb"with cuda capability (sm_)?[0-9.]{1,4} supports CUDA capabilities( sm_[0-9]{1,4}){0,2}"),
)


@given(st.lists(PIECES, max_size=8))
def test_no_bytes_make_a_traceback(matrix, pieces):
    scanned = scan(io.BytesIO(b"log " + b"".join(pieces)), phrases(matrix))
    findings = log_findings(read_log("log", scanned, Origins(matrix)), (), matrix)
    assert findings
    assert all((finding.found or "").isprintable() for finding in findings)


@pytest.mark.parametrize(
    ("line", "code", "named"),
    [
        (
            "ImportError: cannot import name 'Gone' from 'some_hub.utils' (/x/some_hub/utils.py)",
            "missing-name",
            "Gone",
        ),
        ("ModuleNotFoundError: No module named 'mergekit'", "missing-module", "mergekit"),
        (
            "AttributeError: module 'torchaudio' has no attribute 'AudioMetaData'",
            "missing-attribute",
            "AudioMetaData",
        ),
        ("TypeError: Tuner.fit() got an unexpected keyword argument 'gone'", "bad-call", "gone"),
        (
            "ImportError: /x/site-packages/ext/_C.so: undefined symbol: ncclCommRegister",
            "undefined-symbol",
            "ncclCommRegister",
        ),
        (
            "ImportError: libsome.so.3: cannot open shared object file: No such file",
            "missing-library",
            "libsome.so.3",
        ),
        ("ptxas fatal   : Value 'sm_121a' is not defined for option 'gpu-name'", "ptxas", "sm_121a"),
        ("Caught signal 8 (Floating point exception: integer divide by zero)", "fatal-signal", "signal"),
        ("SomeError: nobody has seen this before", "unknown-error", "nobody"),
    ],
)
def test_a_failure_is_read_by_its_form_and_never_exits_0(cli, line, code, named):
    result = cli("doctor", "--cpu", "--log", "--json", input=f"step 1\n{line}\n")
    said = {finding["code"]: str(finding) for finding in json.loads(result.stdout)["findings"]}
    assert (result.exit_code, named in said.get(code, "")) == (1, True), said

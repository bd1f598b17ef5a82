"""A log's last error: who uses a name, who provides it, and what pip and uv mean.

The logs of tests/data/logs.json are model-labelled, and rebuilt from the public reports that they link.
"""

import io
import json
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from uv import find_uv_bin

from envbuilder.core.hardware import Target
from envbuilder.core.sources import Sources
from envbuilder.core.value import Dotted
from envbuilder.doctor.log import log_findings, read_log
from envbuilder.doctor.origins import Origins, known_packages
from envbuilder.doctor.scan import scan_text
from envbuilder.doctor.signatures import phrases
from envbuilder.wheels.index import Index
from tests.rig.index import File, serve, wheel

LOGS = json.loads((Path(__file__).parents[1] / "data/logs.json").read_text())
SITE = "/env/lib/python3.10/site-packages"
FSDP = "from torch.distributed.fsdp.fully_sharded_data_parallel import FullyShardedDataParallel as FSDP"


@pytest.fixture(scope="module")
def index():
    """The lines of the real wheels that say where a name comes from."""
    exports = "_import_structure = {'training_args': ['TrainingArguments']}"
    with serve() as served:
        served.add(
            wheel("transformers", "4.27.4", files={"transformers/trainer.py": f"def wrap():\n    {FSDP}"}),
            wheel("transformers", "4.52.3", files={"transformers/__init__.py": exports}),
            wheel("trl", "0.14.0", files={"trl/trainer/grpo_trainer.py": "from transformers import Trainer"}),
            wheel("math-verify", "0.7.0", requires_python=">=3.10"),
        )
        yield Index(Sources(index_url=served.url), Dotted("3.10"), Target())


@pytest.fixture
def read(matrix, index):
    def run(text):
        scanned = scan_text(text, phrases(matrix), known_packages(matrix))
        log = read_log("log", scanned, Origins(matrix, scanned.versions, index=index, python=scanned.python))
        return log_findings(log, (), matrix)[-1], log.reading

    return run


def with_pins(case):
    return "\n".join([f"Python version: {case['python']}", *case["pins"], case["error"]])


def traceback(*frames, error):
    """Each frame is "path function source"; a relative path is in site-packages."""
    lines = ["Traceback (most recent call last):"]
    for path, function, source in (frame.split(" ", 2) for frame in frames):
        lines += [f'  File "{Path(SITE, path)}", line 1, in {function}', f"    {source}"]
    return "\n".join([*lines, error, ""])


@pytest.mark.parametrize(
    ("name", "packages", "words"),
    [
        (
            "transformers4274-torch1121-forwardprefetch",
            "torch transformers",
            "which torch 1.12.1 does not accept",
        ),
        ("script-trl093-trainingarguments-packing", "trl", "trl 0.9.3 reads .packing"),
        ("remote-transformers4340-spmodel", "transformers", "the program reads .sp_model"),
        ("remote-transformers4350-gradckpt-enable", "transformers", "transformers 4.35.0 calls ToyModel."),
        ("llmfoundry-transformers4362-expandmask", "transformers llm-foundry", "llm-foundry 0.2.0 uses"),
        (
            "diffusers0310-transformers4260-sdxl",
            "transformers diffusers",
            "transformers 4.26.0 does not have",
        ),
        (
            "trl0140-transformers4452-processingclass",
            "transformers trl",
            "trl 0.14.0 calls transformers.Trainer",
        ),
        (
            "script-transformers4523-evaluationstrategy",
            "transformers",
            "the program calls transformers.Train",
        ),
        ("script-diffusers0240-textencoderlora", "diffusers", "which diffusers 0.24.0 does not have"),
        ("transformers4310-deepspeed083-gate", "deepspeed transformers", "needs deepspeed>=0.9.3, not 0.8.3"),
        ("config-transformers4423-ropescaling", "transformers", "raised in transformers 4.42.3"),
        ("flashattn258-torch260-build", "flash-attn", "building flash-attn 2.5.8 from source failed"),
        ("flashattn255-no-wheel-module", "flash-attn wheel", "the build imports wheel"),
        ("mathverify-python39", "math-verify python", "needs Python >=3.10"),
    ],
)
def test_a_public_report_names_its_provider_and_then_its_user(read, name, packages, words):
    finding, _ = read(with_pins(LOGS[name]))
    assert finding.packages == tuple(packages.split())
    assert words in finding.message


def test_no_public_report_blames_a_package_that_is_not_at_fault(read):
    for name, case in LOGS.items():
        finding, _ = read(with_pins(case))
        assert finding.severity == "error", name
        # unsloth-zoo patches its function into unsloth's own loop.
        assert set(finding.packages) <= {*case["culprits"], "unsloth"}, name


CALL = "TypeError: Tuner.fit() got an unexpected keyword argument 'gone'"


@pytest.mark.parametrize(
    "log",
    [
        traceback(
            "app/run.py main tuner.fit(gone=1)", "wraps/deco.py inner return f(*args, **kwargs)", error=CALL
        ),
        traceback("app/run.py main tuner.fit(gone=1)", error=CALL).replace("\n", "\n[rank3]: "),
        traceback("app/run.py main tuner.fit(gone=1)", error=CALL).replace("/", "\\"),
        f"Cell In[3], line 1\n----> 1 main()\n\nFile {SITE}/app/run.py:9, in main()\n----> 9 tuner.fit(gone=1)\n{CALL}",
        f"│ {SITE}/app/run.py:9 in main   │\n│ ❱ 9 │   tuner.fit(gone=1)  │\n╰──╯\n{CALL}",
    ],
    ids=["a decorator", "a rank's prefix", "Windows", "IPython", "rich"],
)
def test_the_user_is_the_frame_that_wrote_the_call(read, log):
    assert read(log)[0].packages == ("app",)


def test_a_lazy_module_does_not_use_the_name_that_it_lacks(read):
    error = "AttributeError: module transformers has no attribute AdamW"
    frames = "/train.py <module> transformers.AdamW", "transformers/utils/import_utils.py __getattr__ pass"
    assert read(traceback(*frames, error=error))[0].message.startswith("the program uses transformers.AdamW")


def test_the_error_that_transformers_wraps_is_read(read):
    log = "RuntimeError: Failed to import transformers.trainer because of the following error (look up):\n"
    assert read(f"{log}No module named 'torch._six'")[1].scripts == ("import torch._six",)


def test_a_package_that_pip_tried_in_several_releases_was_left_open(read):
    _, reading = read(
        "ERROR: Cannot install -r requirements.txt (line 2) and lib==2.0 because these package versions have\n"
        "  The user requested lib==2.0\n  app 1.1 depends on lib<2\n  app 1.0 depends on lib<2\n"
        "ERROR: ResolutionImpossible: for help visit"
    )
    assert (reading.versions, reading.requirements) == ({"lib": "2.0"}, ("app",))


def test_a_missing_argument_is_required(read):
    finding, _ = read("TypeError: fit() missing 1 required positional argument: 'data'")
    assert finding.message == "some code calls fit() without 'data', which that function requires"


@pytest.mark.parametrize(
    "error",
    [
        "ImportError: cannot import name 'load' from 'utils' (/srv/project/utils.py)",
        "ModuleNotFoundError: No module named 'train'",
        "ModuleNotFoundError: No module named 'models.llama'",
        "ValueError: this kernel requires CUDA >= 11.6",
    ],
)
def test_a_name_that_may_be_the_users_own_is_not_taken_for_a_package(read, error):
    finding, reading = read(error)
    assert (finding.packages, reading.scripts, reading.requirements) == ((), (), ())


@pytest.mark.parametrize(
    ("error", "requirement"),
    [
        (
            "Using the `Trainer` with `PyTorch` requires `accelerate>=0.26.0`: Please run",
            "accelerate>=0.26.0",
        ),
        (
            "tokenizers>=0.21,<0.22 is required for a normal functioning of this module",
            "tokenizers>=0.21,<0.22",
        ),
        (
            "Found an incompatible version of auto-gptq. Found version 0.3.0, but only versions above 0.4.99 are",
            "auto-gptq>0.4.99",
        ),
        (
            "Pandas requires version '2.8.4' or newer of 'numexpr' (version '2.7.3' currently",
            "numexpr>=2.8.4",
        ),
        ("Numba needs NumPy 2.0 or less. Got NumPy 2.1.", "numpy<2.1"),
        (
            "we now require users to upgrade torch to at least v2.6 in order to use the function.",
            "torch>=2.6",
        ),
    ],
)
def test_a_version_gate_gives_its_range(read, error, requirement):
    finding, reading = read(f"ImportError: {error}")
    assert (finding.code, reading.requirements) == ("version-gate", (requirement,))


@pytest.mark.parametrize(
    "shown",
    [
        "peft==0.10.0",
        "torch\rpeft==0.10.0\rtrl",
        "PEFT\N{NO-BREAK SPACE}version: 0.10.0",
        "[rank0]: peft==0.10.0\r",
        " - peft==0.9.0\n + peft==0.10.0",
        "#8 12.3 Successfully installed huggingface-hub-0.22.0 peft-0.10.0",
        "Requirement already satisfied: peft>=0.4 in ./lib (from trl==0.8.0) (0.10.0)",
        "Package    Version\n---------- -------\nnumpy      1.26.4\npeft       0.10.0\nstep 1",
        "- PEFT version: 0.10.0\n- CUDA version: 12.1",
        "peft==0.9.0\nSuccessfully installed peft-0.10.0\nCollecting peft==0.11.0",
    ],
)
def test_the_versions_that_a_log_shows(matrix, shown):
    versions = scan_text(f"start\n{shown}\nend", (), known_packages(matrix)).versions
    assert versions["peft"] == "0.10.0"
    assert versions.keys() <= {"peft", "numpy", "huggingface-hub"}


def unbuildable():
    """Its build imports torch without declaring it, as flash-attn's does."""
    files = {
        "pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n',
        "backend.py": "def get_requires_for_build_wheel(config_settings=None):\n    import torch\n",
    }
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        for path, text in files.items():
            member = tarfile.TarInfo(f"ext-1.0/{path}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return File("ext", "ext-1.0.tar.gz", buffer.getvalue())


@pytest.mark.parametrize("installer", ["pip", "uv"])
@pytest.mark.parametrize(
    ("arguments", "code", "packages"),
    [
        ("app==1.0 lib==2.0", "conflict", {"app", "lib"}),
        ("future", "python-unsupported", {"future", "python"}),
        ("lib==3", "no-distribution", {"lib"}),
        ("absent", "no-distribution", {"absent"}),
        ("windows", "no-distribution", {"windows"}),
        ("ext", "build-failed", {"ext", "torch"}),
    ],
)
def test_the_real_installers_failures(read, tmp_path, installer, arguments, code, packages):
    if installer == "pip":
        pytest.importorskip("pip")
    commands = {
        "pip": [sys.executable, "-m", "pip", "--isolated", "install", "--no-cache-dir"],
        "uv": [find_uv_bin(), "pip", "install", "--no-config", "--no-cache", "--python", sys.executable],
    }
    with serve() as served:
        served.add(
            wheel("lib", "1.0"),
            wheel("lib", "2.0"),
            wheel("app", "1.0", ["lib<2"]),
            wheel("future", "1.0", requires_python=">=3.99"),
            wheel("windows", "1.0", tag="py3-none-win_amd64"),
            unbuildable(),
        )
        command = [*commands[installer], "--target", tmp_path, "--index-url", served.url, *arguments.split()]
        done = subprocess.run(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False
        )
    finding, _ = read(done.stdout)
    assert (finding.code, set(finding.packages)) == (code, packages), done.stdout


@pytest.mark.parametrize(
    ("log", "code"),
    [
        (
            "WARNING: Retrying (Retry(total=0, connect=None)) after connection broken by 'NewConnectionError'\n"
            "ERROR: No matching distribution found for lib",
            "index-unreachable",
        ),
        (
            "error: Request failed after 3 retries in 8.1s\n  cause: Failed to fetch: http://127.0.0.1:9/lib/",
            "index-unreachable",
        ),
        (
            "  \u00d7 No solution found when resolving dependencies:\n  ╰─▶ Because app==1.0 depends on lib<2 and you\n"
            "      require lib==2.0, we can conclude that your requirements are unsatisfiable.",
            "conflict",
        ),
        (
            "ERROR: pip's dependency resolver does not currently take into account all the packages.\n"
            "app 1.0 requires lib<2, but you have lib 2.0 which is incompatible.",
            "conflict",
        ),
        ("75.31 ERROR: No matching distribution found for lib", "no-distribution"),
        ("ERROR: No matching distribution found for lib\nstep 1\nKeyError: 0", "unknown-error"),
    ],
    ids=["pip offline", "uv offline", "an older uv", "what pip left unmet", "docker build", "a later error"],
)
def test_other_failures_of_installers(read, log, code):
    assert read(log)[0].code == code


@pytest.fixture
def environment(tmp_path, monkeypatch):
    """The active one. Its torch leaves a file behind when it is imported."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    torch = next(tmp_path.glob("env/lib/*/site-packages")) / "torch"
    torch.mkdir()
    (torch / "__init__.py").write_text(f"open({str(tmp_path / 'imported')!r}, 'w')")
    (torch / "version.py").write_text("__version__ = '2.7.1+cpu'\ncuda = None\n")
    monkeypatch.setenv("PATH", str(tmp_path / "env/bin"))
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)


@pytest.mark.parametrize(
    ("error", "imported"), [("ModuleNotFoundError: No module named 'train'", False), ("KeyError: 0", True)]
)
def test_nothing_is_imported_where_the_log_says_enough(cli, environment, tmp_path, error, imported):
    assert cli("doctor", "--cpu", "--log", input=error).exit_code == 1
    assert (tmp_path / "imported").exists() == imported


def test_an_environment_that_did_not_write_the_log_is_left_out(cli, environment, tmp_path):
    result = cli("doctor", "--cpu", "--log", input="Python version: 3.7.1\nKeyError: 0")
    assert "the log is from Python 3.7" in result.stdout
    assert not (tmp_path / "imported").exists()

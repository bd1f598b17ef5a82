"""What doctor advises has been through the repair loop. Each command is run, and Python says whether it helped."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

from tests.doctor.test_failures import LOGS, with_pins
from tests.rig.index import sdist, serve, wheel
from tests.rig.locks import STACK_INTERPRETER, require_stack_python

USES = "from huggingface_hub import cached_download"


def hub(number, has):
    text = "def cached_download(url): ...\n" if has else "def hf_hub_download(repo): ...\n"
    return wheel("huggingface-hub", number, files={"huggingface_hub/__init__.py": text})


@pytest.fixture
def index(monkeypatch, bare_site):
    with serve() as served:
        served.add(hub("0.24.0", True), hub("0.25.2", True), hub("0.26.0", False), hub("0.36.0", False))
        monkeypatch.setenv("UV_DEFAULT_INDEX", served.url)
        monkeypatch.setenv("PATH", str(Path(find_uv_bin()).parent))
        yield served


@pytest.fixture
def venv(index, tmp_path):
    """Installs into a new environment, and returns its Python."""

    def install(*requirements, python=sys.executable):
        subprocess.run(["uv", "venv", "--quiet", "--python", python, tmp_path / "env"], check=True)
        subprocess.run(
            ["uv", "pip", "install", "--quiet", "--python", tmp_path / "env", *requirements], check=True
        )
        return tmp_path / "env/bin/python"

    return install


@pytest.fixture
def doctor(cli, index):
    def run(*arguments, log=None):
        options = ("--cpu", "--json", "--index-url", index.url, *(["--log"] if log else []))
        return json.loads(cli("doctor", *arguments, *options, input=log).stdout)

    return run


def output_of(python, program, tmp_path):
    (tmp_path / "train.py").write_text(program)
    return subprocess.run([python, tmp_path / "train.py"], capture_output=True, text=True, check=False).stderr


def changes(answer):
    return {change["package"]: change["spec"] for change in answer["remedy"]["changes"]}


def with_a_stack_that_needs_a_new_hub(index, *apps):
    index.add(wheel("transformers", "4.57.1", ["huggingface-hub>=0.34.0,<1.0"]))
    for number, text in apps:
        index.add(wheel("app", number, ["transformers", "huggingface-hub"], files={"app/__init__.py": text}))


@pytest.mark.parametrize("with_log", [False, True])
def test_a_provider_that_others_hold_stays_and_its_user_moves(index, venv, doctor, tmp_path, with_log):
    with_a_stack_that_needs_a_new_hub(index, ("1.0", USES), ("2.0", "import huggingface_hub"))
    python = venv("app==1.0")
    answer = doctor("--python", python, log=output_of(python, "import app", tmp_path) if with_log else None)
    assert changes(answer) == {"app": "==2.0"}
    subprocess.run(answer["remedy"]["command"], shell=True, check=True)
    assert output_of(python, "import app", tmp_path) == ""


@pytest.mark.parametrize("with_log", [False, True])
def test_a_release_that_breaks_another_package_is_not_advised(index, venv, doctor, tmp_path, with_log):
    with_a_stack_that_needs_a_new_hub(index, ("1.0", USES))
    python = venv("app==1.0")
    answer = doctor("--python", python, log=output_of(python, "import app", tmp_path) if with_log else None)
    assert answer["remedy"]["command"] is None
    assert "missing-name" in answer["remedy"]["unmended"] or with_log
    assert not any(
        "0.25" in finding["remedy"] or "0.26" in finding["remedy"] for finding in answer["findings"]
    )


@pytest.mark.parametrize(
    ("program", "releases"),
    [
        ("from lib import Gone", ["Gone = 1", ""]),
        ("import lib\nlib.Gone", ["Gone = 1", ""]),
        (
            "from lib import Tuner\nTuner(1, gone=2)",
            [f"class Tuner:\n    def __init__(self, model{more}): ..." for more in (", gone=0", "")],
        ),
    ],
    ids=["a name", "an attribute", "a keyword"],
)
def test_the_programs_own_failure_ends_in_a_command_that_fixes_it(
    index, venv, doctor, tmp_path, program, releases
):
    for number, text in zip(("1.0", "1.1", "2.0"), (releases[0], *releases), strict=True):
        index.add(wheel("lib", number, files={"lib/__init__.py": text}))
    python = venv("lib==2.0")
    answer = doctor("--python", python, log=output_of(python, program, tmp_path))
    assert changes(answer) == {"lib": "==1.1"}
    subprocess.run(answer["remedy"]["command"], shell=True, check=True)
    assert output_of(python, program, tmp_path) == ""


def torch(number, cuda):
    facts = f"__version__ = {number!r}\ncuda = {cuda!r}\n"
    return wheel(
        "torch", number, files={"torch/__init__.py": "from torch import version", "torch/version.py": facts}
    )


@pytest.mark.parametrize(
    ("installed", "cuda", "gpu", "ending"),
    [
        ("2.7.1+cpu", None, "a100", " torch==2.7.1"),
        ("2.10.0+cu128", "12.8", "1080ti", " torch==2.10.0+cu126"),
    ],
)
def test_another_build_of_torch_goes_through_the_loop(
    cli, index, venv, tmp_path, installed, cuda, gpu, ending
):
    index.add(torch("2.7.1", "12.6"), torch("2.10.0", "12.8"))
    index.add(torch("2.10.0+cu126", "12.6"), folder="cu126")
    require_stack_python()
    python = venv(torch(installed, cuda).save(tmp_path), python=STACK_INTERPRETER)
    sources = ("--index-url", index.url, "--torch-index-url", index.torch_url)
    result = cli("doctor", "--python", python, "--gpu", gpu, "--driver", "570", *sources, "--json")
    remedy = json.loads(result.stdout)["remedy"]
    assert remedy["unchecked"] is None
    assert not {"cpu-build", "gpu-too-old"} & set(remedy["unmended"])
    assert remedy["command"].endswith(ending)


GONE = "ImportError: cannot import name 'Gone' from 'lib' (/x/site-packages/lib.py)"


@pytest.mark.parametrize(
    ("shown", "having", "advised"),
    [
        ("lib==0.8", range(3, 6), "0.5"),
        ("lib==0.1", range(3, 6), "0.3"),
        ("", range(3, 6), "0.5"),
        ("", range(6, 9), "0.8"),
        ("lib==0.4", range(3, 6), None),
    ],
    ids=[
        "too new",
        "too old",
        "not shown, and removed",
        "not shown, and added",
        "the files disagree with the log",
    ],
)
def test_the_command_names_a_release_that_has_the_name(index, doctor, shown, having, advised):
    index.add(
        *(wheel("lib", f"0.{n}", files={"lib.py": "Gone = 1" if n in having else ""}) for n in range(1, 9))
    )
    command = doctor(log=f"{shown}\n{GONE}")["remedy"]["command"]
    assert command == (advised and f"python -m pip install lib=={advised}")


def test_a_project_gets_envbuilder_add(index, doctor, tmp_path):
    (tmp_path / "envbuilder.yaml").write_text("cpu: true\n")
    log = "huggingface-hub==0.26.0\nImportError: cannot import name 'cached_download' from 'huggingface_hub'"
    assert doctor(log=log)["remedy"]["command"] == "envbuilder add huggingface-hub==0.25.2"


@pytest.mark.parametrize("archive", [wheel, sdist])
def test_a_version_gate_gets_the_nearest_release_in_its_range(index, doctor, archive):
    index.add(*(archive("engine", number) for number in ("0.8.3", "0.9.3", "0.10.0")))
    log = "ImportError: engine>=0.9.3 is required for a normal functioning of this module, but found engine==0.8.3."
    assert changes(doctor(log=log)) == {"engine": "==0.9.3"}


def test_an_installers_conflict_gets_pins_that_resolve(index, doctor, tmp_path):
    index.add(wheel("lib", "1.0"), wheel("lib", "2.0"), wheel("app", "1.0", ["lib<2"]))
    install = ["uv", "pip", "install", "--python", sys.executable, "--target", tmp_path / "site"]
    log = subprocess.run(
        [*install, "app==1.0", "lib==2.0"], capture_output=True, text=True, check=False
    ).stderr
    assert doctor(log=log)["remedy"]["command"] == "python -m pip install lib==1.0"


def test_with_the_index_out_of_reach_the_log_is_still_explained(cli, index):
    result = cli(
        "doctor", "--cpu", "--index-url", "http://127.0.0.1:9/simple", "--log", input=f"lib==0.8\n{GONE}"
    )
    assert result.exit_code == 1
    assert "lib 0.8 does not have" in result.stdout
    assert "No other release was looked for" in result.stdout


@pytest.mark.network
@pytest.mark.parametrize(
    ("name", "moved"),
    [
        ("script-diffusers0240-textencoderlora", {"diffusers": "==0.23.1"}),
        ("script-transformers4523-evaluationstrategy", {"transformers": "==4.50.3"}),
    ],
)
def test_a_public_report_gets_the_release_that_fixed_it(cli, monkeypatch, name, moved):
    monkeypatch.delenv("ENVBUILDER_OFFLINE")
    monkeypatch.setenv("PATH", os.devnull)
    answer = json.loads(cli("doctor", "--cpu", "--json", "--log", input=with_pins(LOGS[name])).stdout)
    assert moved.items() <= changes(answer).items()

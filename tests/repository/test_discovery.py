"""What `--code` makes of a repository, before any index is asked."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from envbuilder.core.errors import BadInput
from envbuilder.lock.request import RequestFlags
from envbuilder.requirements import read_requirements

pytestmark = pytest.mark.usefixtures("bare_site")


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())


def commit(day, *paths):
    env = os.environ | dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), f"{day}T12:00:00Z")
    for words in (["init", "-q"], ["add", *(paths or ["."])], ["commit", "-qm", "change"]):
        subprocess.run(
            ["git", "-c", "user.name=a", "-c", "user.email=a@example.org", *words], env=env, check=True
        )


@pytest.fixture
def discover(matrix):
    def run(files, script="train.py", **flags):
        write({script: "", **files})
        return RequestFlags(code=(script,), **flags).resolve(matrix)

    return run


def asked(request):
    return [line.requirement for line in request.requirements if not line.constraint]


def said(request, code):
    return " ".join(finding.message for finding in request.findings if finding.code == code)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("requirements.txt", "einops==0.7\n"),
        ("Requirements.txt", b"\xff\xfe" + "einops==0.7\r\n".encode("utf-16le")),
        ("requirement.txt", "einops==0.7"),
        ("train_requirements.txt", "einops==0.7"),
        ("pyproject.toml", '[project]\nname = "x"\ndependencies = ["einops==0.7"]'),
        ("setup.py", "raise SystemExit\nsetup(name='x', install_requires=['einops==0.7'])"),
        ("setup.cfg", "[options]\ninstall_requires =\n  einops==0.7"),
        ("environment.yml", "dependencies:\n- pip:\n  - einops==0.7"),
        (
            "README.md",
            "Run\n```\n$ pip install -U \\\n  'einops==0.7'  # quick\n```\nDo not pip install anything else.",
        ),
        ("readme.rst", "First ``python -m pip install einops==0.7`` and go."),
    ],
)
def test_each_kind_of_declaration_is_taken_and_named(discover, name, text):
    request = discover({name: text})
    assert (asked(request), request.profile) == (["einops==0.7"], "code")
    assert name in said(request, "discovered")


@pytest.mark.parametrize(
    "text",
    [
        "base = ['a==1']\nbase += ['b']\nsetup(install_requires=base)",
        "base = ['a==1']\nsetuptools.setup(install_requires=[*base] + ['b'])",
        "with open('requirements/base.txt') as f:\n    lines = f.read().split()\nsetup(install_requires=lines)",
        "def read():\n    return open('requirements/base.txt').readlines()\nsetup(install_requires=read())",
        "_d = ['c', 'a==1', 'b']\nd = {x[0]: x for x in _d}\nsetup(install_requires=[d['a'], d['b']])",
        "_d = ['c', 'a==1', 'b']\ndef pick(*n): ...\nsetup(install_requires=pick('a', 'b'))",
    ],
)
def test_setup_py_is_read_in_its_usual_forms(text):
    write({"setup.py": text, "requirements/base.txt": "a==1\nb"})
    assert asked(read_requirements(Path("setup.py"))) == ["a==1", "b"]


def test_the_nearest_folder_that_declares_counts_and_the_others_only_offer(discover):
    files = {"requirements.txt": "far\nrare==2", "ex/requirements.txt": "near", "ex/train.py": "import rare"}
    assert asked(discover(files, "ex/train.py")) == ["near", "rare==2"]


def test_an_import_is_added_only_if_the_repository_or_the_table_names_its_package(discover):
    code = "import yaml, cv2, stranger, word_splitter\nfrom google import protobuf\n"
    code += "try:\n import wandb\nexcept ImportError: pass"
    readme = "`pip install word-splitter unused`"
    request = discover({"train.py": code, "requirements.txt": "opencv-python", "README.md": readme})
    assert asked(request) == ["opencv-python", "pyyaml", "word-splitter", "protobuf"]
    assert "stranger" in request.imports and "wandb" not in request.imports


@pytest.mark.parametrize(
    ("code", "added"),
    [
        ("model(load_in_4bit=False)  # BitsAndBytesConfig(", []),
        ("model(load_in_4bit=True)", ["bitsandbytes"]),
        ("transformers.Trainer()", ["accelerate"]),
        ("def rare():\n    import vllm, scipy", ["scipy"]),
    ],
)
def test_nothing_is_added_that_the_code_does_not_use(discover, code, added):
    assert asked(discover({"train.py": f"import transformers\n{code}"})) == ["transformers", *added]


def test_a_package_that_must_be_compiled_stays_only_if_it_is_used(discover):
    files = {"requirements.txt": "flash-attn==2.5.8"}
    assert asked(discover(files)) == []
    assert asked(discover(files | {"train.py": "x = 'flash_attention_2'"})) == ["flash-attn==2.5.8"]
    assert [line.requirement for line in discover(files, packages=("flash-attn",)).requirements] == [
        "flash-attn",
        "flash-attn==2.5.8",
    ]


def test_a_conda_freeze_gives_what_the_code_needs_and_versions_for_the_rest(discover):
    lines = [f"pkg{number}==1.{number}" for number in range(30)]
    lines += ["certifi @ file:///croot/certifi_1/work", "idna==3.4", "mine @ file:///home/someone/mine"]
    lines += [
        "PyYAML @ file:///tmp/build/80754af9/pyyaml_1/work",
        "torch==2.0.1+cu118",
        "sentencepiece==0.1.99",
    ]
    request = discover({"requirements.txt": "\n".join(lines), "train.py": "import yaml, torch, pkg3"})
    assert asked(request) == ["pkg3==1.3", "PyYAML", "torch==2.0.1", "sentencepiece"]
    assert (request.anchors["idna"], request.anchors["sentencepiece"], request.variant) == (
        "3.4",
        "0.1.99",
        None,
    )


def test_with_replaces_the_repositorys_version_and_r_replaces_its_files(discover):
    files = {"requirements.txt": "einops==0.7\nfire", "mine.txt": "rich"}
    assert asked(discover(files, packages=("einops==0.8",))) == ["einops==0.8", "fire"]
    assert asked(discover(files, requirements=("mine.txt",))) == ["rich"]


def test_python_version_binds_and_a_readme_only_suggests(discover):
    hinted = discover({"README.md": "conda create -n x python=3.9 -y"})
    assert (hinted.python_range, hinted.anchors["python"]) == (None, "3.9")
    assert discover({".python-version": "3.11.4\r\n"}).python_range == "==3.11.*"


def test_a_notebook_brings_its_own_install_lines(discover):
    cells = [{"cell_type": "code", "source": ["%pip install -q einops==0.7\n", "import yaml"]}]
    request = discover({"a.ipynb": json.dumps({"cells": cells})}, "a.ipynb")
    assert asked(request) == ["einops==0.7", "pyyaml"]


def test_the_repository_is_installed_only_if_its_code_needs_that(discover):
    files = {"setup.py": "setup(name='My_Lib', install_requires=['fire'])", "src/lib/__init__.py": ""}
    assert discover(files, "scripts/train.py").projects == ()
    request = discover(files | {"scripts/train.py": "import lib"}, "scripts/train.py")
    assert ([project.name for project in request.projects], asked(request)) == (["my-lib"], ["fire"])


def test_the_date_is_the_last_commit_to_the_code_and_its_requirements(discover):
    write({"train.py": "import peft", "requirements.txt": "git+https://github.com/huggingface/peft.git"})
    commit("2023-04-17")
    write({"README.md": "news", "other.py": ""})
    commit("2025-01-01")
    request = discover({"train.py": "import peft"})
    assert (request.as_of, asked(request)) == ("2023-04-17T23:59:59Z", ["peft"])
    assert request.anchors["peft"] == "0.3.0"
    assert "2023-04-17" in said(request, "dated")
    assert discover({}, as_of="today").as_of is None


def test_the_users_own_version_replaces_a_git_line(discover):
    files = {
        "train.py": "import peft",
        "requirements.txt": "git+https://github.com/huggingface/PEFT.git@v0.3.0",
    }
    assert asked(discover(files, packages=("peft==0.4.0",))) == ["peft==0.4.0"]


def test_a_repository_in_active_use_has_no_date(discover):
    write({"train.py": ""})
    commit("2099-01-01")
    assert discover({}).as_of is None


def test_a_missing_script_is_named(matrix):
    with pytest.raises(BadInput, match=r"absent\.py"):
        RequestFlags(code=("absent.py",)).resolve(matrix)


def test_a_module_that_some_python_has_built_in_needs_no_package(discover):
    request = discover({"train.py": "import distutils.util, imp, tomllib, annotationlib"})
    assert not request.modules


def test_a_large_package_that_only_a_function_imports_is_not_added(discover):
    script = "def shard():\n    import deepspeed, einops"
    request = discover(
        {"train.py": script, "requirements.txt": "tqdm", "README.md": "pip install deepspeed einops"}
    )
    assert asked(request) == ["tqdm", "einops"]


def test_code_from_several_checkouts_takes_the_latest_of_their_dates(matrix, monkeypatch):
    for folder, day in (("new", "2024-05-01"), ("old", "2023-01-01")):
        write({f"{folder}/train.py": ""})
        with monkeypatch.context() as inside:
            inside.chdir(folder)
            commit(day)
    assert RequestFlags(code=("new/train.py", "old/train.py")).resolve(matrix).as_of.startswith("2024-05-01")

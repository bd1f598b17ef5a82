"""Real releases of transformers are the oracle: each loads the same configs and tokenizers that are judged.

No torch is installed, so a fault that shows only when the model is built is outside the comparison.
"""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

from envbuilder.core.hardware import Target
from envbuilder.core.value import Dotted
from envbuilder.hub.files import read_model
from envbuilder.verify.model import ModelJudge
from envbuilder.verify.package import PackageFiles
from envbuilder.verify.world import Setting
from envbuilder.wheels.installed import installed_in

DATA = Path(__file__).parents[1] / "data/models"
CONFIGS = json.loads((DATA / "configs.json").read_text())
TOKENIZERS = json.loads((DATA / "tokenizers.json").read_text())
# By release: what fails to load, though the files that are read do not show it.
UNSEEN = {
    "4.37.2": {"byte-level-normalizer"},
    "4.44.2": {"byte-level-normalizer", "cohere-class"},
    "4.51.3": set(),
    "5.1.0": {"llama-llama3-incomplete", "phi3-su"},
}
LOAD = """
import pathlib, transformers
for folder in pathlib.Path("models").iterdir():
    loader = transformers.AutoConfig if (folder / "config.json").exists() else transformers.AutoTokenizer
    try:
        loader.from_pretrained(str(folder))
    except Exception:
        print("fails", folder.name)
"""

pytestmark = pytest.mark.network


@pytest.mark.parametrize("release", UNSEEN)
def test_an_error_means_that_loading_fails(release, matrix, tmp_path, monkeypatch):
    if sys.version_info >= (3, 13):
        pytest.skip("the older releases of tokenizers have no wheel for this Python")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    models = {name: {"config.json": config} for name, config in CONFIGS.items()} | TOKENIZERS
    for name, files in models.items():
        Path("models", name).mkdir(parents=True)
        for file, document in files.items():
            Path("models", name, file).write_text(json.dumps(document))
    install = [
        "pip",
        "install",
        "-q",
        "--only-binary",
        ":all:",
        "--python",
        sys.executable,
        "--target",
        "site",
    ]
    subprocess.run([find_uv_bin(), *install, f"transformers=={release}"], check=True)
    monkeypatch.setenv("PYTHONPATH", "site")
    loaded = subprocess.run([sys.executable, "-S", "-c", LOAD], capture_output=True, text=True, check=True)
    failed = {line.split()[1] for line in loaded.stdout.splitlines() if line.startswith("fails ")}

    packages = {item.name: PackageFiles(item) for item in installed_in([tmp_path / "site"])}
    setting = Setting(Dotted("3.11"), Target())
    refused = {
        name
        for name in models
        for problem in ModelJudge(
            read_model(f"./models/{name}", matrix), packages, setting, matrix
        ).problems()
        if problem.finding.severity == "error" and problem.finding.trigger
    }
    assert failed
    assert (refused - failed, failed - refused) == (set(), UNSEEN[release])

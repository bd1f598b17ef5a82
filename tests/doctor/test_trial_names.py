"""Importing a package never counts as the trial that shares its name."""

import json
import subprocess
import sys
import zipfile

from tests.rig.index import wheel

NAMES = ("kernels", "gpus", "library")
TORCH = """
from unittest.mock import MagicMock
version, ones, _C = MagicMock(cuda=None), MagicMock(), None
"""


def test_packages_named_as_trials_are_only_imported(cli, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "env"], check=True)
    files = {"torch/__init__.py": TORCH, "torch/version.py": "__version__ = '2.10.0+cu128'\ncuda = '12.8'\n"}
    for file in (
        wheel("torch", "2.10.0+cu128", files=files),
        *(wheel(name, "1.0", ["torch"]) for name in NAMES),
    ):
        with zipfile.ZipFile(file.save(tmp_path)) as archive:
            archive.extractall(next(tmp_path.glob("env/lib/*/site-packages")))
    result = cli("doctor", "--python", "env", "--gpu", "GTX 1080", "--driver", "570", "--json")
    reply = json.loads(result.stdout)
    assert {name: trial["error"] for name, trial in reply["trials"].items()} == dict.fromkeys(
        ("torch", *NAMES)
    )
    assert reply["chain"][1]["detail"].endswith("no kernel ran")
    severities = {finding["code"]: finding["severity"] for finding in reply["findings"]}
    assert (severities["gpu-too-old"], result.exit_code) == ("error", 1)

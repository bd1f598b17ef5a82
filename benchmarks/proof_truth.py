"""The truth about a set of pins: install it, and import it."""

import hashlib
import json
import os
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from uv import find_uv_bin

PYTHON = "3.11"
PROFILE = ("bitsandbytes", "transformers", "peft", "accelerate", "datasets")
# transformers imports beside a torch that it will not use, so a model is made too.
PROFILE_IMPORTS = (
    "import bitsandbytes, datasets, peft; "
    "from transformers import AutoModelForCausalLM, AutoTokenizer, GPT2Config, Trainer; "
    "AutoModelForCausalLM.from_config(GPT2Config(n_layer=1, n_embd=12))"
)


@dataclass(frozen=True)
class Case:
    torch: str
    requirements: tuple[str, ...]
    statement: str

    @property
    def label(self) -> str:
        return f"{' '.join(self.requirements)} (torch {self.torch})"


def read_cases() -> list[Case]:
    lines = Path(__file__).with_name("proof_requests.txt").read_text().splitlines()
    rows = [[cell.strip() for cell in line.split("|")] for line in lines if not line.startswith("#")]
    return [Case(torch, tuple(requirements.split()), statement) for torch, requirements, statement in rows]


def uv(*arguments: object, text: str = "") -> subprocess.CompletedProcess[str]:
    command = [find_uv_bin(), "--no-config", *map(str, arguments)]
    return subprocess.run(command, input=text, capture_output=True, text=True, check=False)


def remembered(folder: Path, key: object, compute: Callable[[], Any]) -> Any:
    path = folder / f"{hashlib.sha256(repr(key).encode()).hexdigest()[:20]}.json"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(compute()))
    return json.loads(path.read_text())


def plain_uv(case: Case, work: Path) -> list[str]:
    """What uv alone resolves with the same torch. Empty where it finds no solution."""

    def compile_pins() -> list[str]:
        lines = "\n".join([f"torch=={case.torch}", *PROFILE, *case.requirements])
        options = ("--python-version", PYTHON, "--no-header", "--no-annotate")
        return uv("pip", "compile", "-", *options, text=lines).stdout.split()

    return remembered(work / "resolved", (case.torch, case.requirements), compile_pins)


def failure_of(pins: list[str], case: Case, work: Path) -> str:
    """The last line of the error, or "" where the set installs and imports."""

    def install_and_import() -> str:
        # One path for every set, so that bytecode is compiled once for each version of a file.
        python = work / "venv" / "bin" / "python"
        if not python.exists():
            uv("venv", "--python", PYTHON, work / "venv").check_returncode()
        done = uv("pip", "sync", "-", "--python", python, text="\n".join(pins))
        if done.returncode:
            return f"does not install: {' '.join(done.stderr.split())[-300:]}"
        env = {**os.environ, "PYTHONPYCACHEPREFIX": str(work / "bytecode"), "HF_HUB_OFFLINE": "1"}
        env.pop("PYTHONDONTWRITEBYTECODE", None)
        program = f"{case.statement}\n{PROFILE_IMPORTS}\nimport os; os._exit(0)"
        done = subprocess.run([python, "-c", program], env=env, cwd=work, capture_output=True, text=True)
        return (done.stderr[-4000:].strip() or f"exit status {done.returncode}") if done.returncode else ""

    return remembered(work / "truth", (sorted(pins), case.statement, PROFILE_IMPORTS), install_and_import)

"""Describe how a lock's CUDA extensions are compiled, for both `install` and the image."""

import pprint
from pathlib import Path
from typing import Any

from envbuilder.core.jinja import MARK
from envbuilder.core.lock import Lock, Package
from envbuilder.lock.render.requirements import line_of
from envbuilder.payloads import compile_extensions
from envbuilder.payloads.smoke.architectures import level, runs_natively

COMPILE_SCRIPT = "compile-extensions.py"


def compile_step(lock: Lock, package: Package) -> dict[str, Any]:
    """Describe one package's build, with the compiled code that each of the target's GPUs can run, best first."""
    codes = {}
    for gpu in map(str, lock.target.capabilities):
        older = (f"sm_{number}" for number in range(level(gpu), level(gpu) - 10, -1))
        codes[gpu] = [f"sm_{level(gpu)}a", *(code for code in older if runs_natively(code, gpu, None))]
    return {"package": package.name, "line": line_of(package), "codes": codes}


def compile_script(lock: Lock) -> str:
    steps = [compile_step(lock, package) for package in lock.packages if package.name in lock.compiled]
    source = Path(compile_extensions.__file__).read_text(encoding="utf-8")
    return f"# {MARK}\n" + source.replace(
        "steps=[]", f"steps={pprint.pformat(steps, compact=True, width=110)}"
    )

"""The real Lmod, in a shell of its own."""

import os
import subprocess
from pathlib import Path

INIT = Path("/usr/share/lmod/lmod/init/bash")


def with_modules(folder, script, **variables):
    """Runs the bash `script` with `folder` as the module path."""
    if not INIT.exists():
        raise RuntimeError("this test needs Lmod: install Debian's lmod")
    env = {**os.environ, "MODULEPATH": str(folder), "LMOD_IGNORE_CACHE": "1", **variables}
    return subprocess.run(["bash", "-c", f". {INIT}\n{script}"], env=env, capture_output=True, text=True)

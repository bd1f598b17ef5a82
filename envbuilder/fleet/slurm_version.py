"""Ask the Slurm on this machine for its version, since --nodelist changed its meaning in 23.02."""

import os
import re
import shutil
import subprocess
from contextlib import suppress

from envbuilder.core.scratch import scratch_folder
from envbuilder.core.value import Dotted

# Before this version, a job runs on every node of --nodelist. From this version on, Slurm picks from the list as many
# nodes as the job asks for.
NODELIST_IS_A_CHOICE = Dotted("23.02")


def slurm_version() -> Dotted | None:
    """Return the version of the local Slurm, or None if there is none. The controller is not contacted."""
    program = shutil.which("sinfo")
    if program is None:
        return None
    with scratch_folder() as scratch, suppress(OSError, subprocess.TimeoutExpired):
        # sinfo reads its configuration first, and with none it would look for a controller in DNS.
        (scratch / "slurm.conf").write_text("ClusterName=none\nSlurmctldHost=localhost\n", encoding="ascii")
        env = {**os.environ, "SLURM_CONF": str(scratch / "slurm.conf")}
        said = subprocess.run(
            [program, "--version"], env=env, capture_output=True, timeout=10, check=False
        ).stdout
        if found := re.search(rb"\d+\.\d+", said):
            return Dotted(found[0].decode())
    return None

"""From the legacy lock to a pushed image: with no engine, against a Dockerfile with uv. It needs root.

    python -m benchmarks.assembly

Both sides start with empty caches, from the tests' stand-in base, and push to a registry on loopback.
"""

import os
import shutil
import sys
from pathlib import Path

from uv import find_uv_bin

from benchmarks.processes import ENVBUILDER, in_scratch, run
from tests.rig import services
from tests.rig.base import base_archive, base_folder, base_layout, import_base
from tests.rig.layout import read_manifest

DOCKERFILE = """\
FROM base
COPY uv ca.crt requirements.txt envbuilder_preload-1-py3-none-any.whl ./
RUN ./uv venv /opt/venv && SSL_CERT_FILE=/ca.crt ./uv pip install --no-cache --python /opt/venv -r requirements.txt
"""


def layers(reference: str, *requirements: str) -> dict[str, int]:
    if requirements:
        run([ENVBUILDER, "add", *requirements])
    run([ENVBUILDER, "docker", "build", "--no-smoke", "--base-image", reference, "--oci-dir", "layout"])
    return {layer["digest"]: layer["size"] for layer in read_manifest(Path("layout"))[1]["layers"]}


def measure(registry: str) -> bool:
    archive = base_archive("3.10", base_folder(Path("bases").absolute()), ("gcc", "libc6-dev"))
    reference = base_layout(archive, Path("base"))
    run([ENVBUILDER, "lock", "--gpu", "3090", "--driver", "515.65.01", "--container"])
    shutil.copytree("gpu-env", "context")
    build = [ENVBUILDER, "docker", "build", "--engine", "none", "--no-smoke", "--base-image", reference]
    ours, peak = run([*build, "--push", "-t", f"{registry}/ours:1"])

    import_base("docker", archive, "base:latest")
    shutil.copy(find_uv_bin(), "context")
    shutil.copy("/etc/ssl/certs/ca-certificates.crt", "context/ca.crt")
    Path("context/Dockerfile").write_text(DOCKERFILE)
    docker, name = str(services.buildkit_folder() / "docker"), f"{registry}/theirs:1"
    built, pushed = (
        run([docker, "build", "--network", "host", "-t", name, "context"])[0],
        run([docker, "push", name])[0],
    )
    share = ours / (built + pushed)
    print(
        f"{ours:.0f} s against {built:.0f} s and {pushed:.0f} s to push, {share:.2f} (goal 0.5); {peak:.0f} MB (goal 500)"
    )

    met, before = share <= 1 / 2 and peak < 500, layers(reference)
    for requirement, goal in (("einops", 0.01), ("transformers==4.46.3", 0.03)):
        after = layers(reference, requirement)
        share = sum(size for digest, size in after.items() if digest not in before) / sum(after.values())
        print(
            f"after {requirement}, a node pulls {share:.2%} of {sum(after.values()) / 1e6:.0f} MB (goal {goal:.0%})"
        )
        met, before = met and share <= goal, after
    return met


if __name__ == "__main__":
    with in_scratch(), services.docker_engine() as variables, services.registry() as address:
        os.environ.update(variables, ENVBUILDER_CACHE=str(Path("cache").absolute()))
        sys.exit(not measure(address))

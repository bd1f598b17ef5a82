"""The one description of a lock's image. The Dockerfile, the Apptainer file and the OCI image are made from it."""

import hashlib

from envbuilder.core.lock import Lock
from envbuilder.core.value import Value
from envbuilder.lock.lockfile import lock_file

LOCK_LABEL = "envbuilder.lock-sha256"
VENV, HOME, WORKSPACE = "/opt/venv", "/opt/envbuilder", "/workspace"
LAYER_MOUNT = f"{HOME}/layer"  # where a module mounts the user's own packages
USER_NAME, USER_ID = "trainer", 1000
# https://cloud.google.com/kubernetes-engine/docs/how-to/gpus#cuda
GKE_DRIVER = "/usr/local/nvidia"


class ImageRecipe(Value, frozen=True, kw_only=True):
    base: str
    variables: dict[str, str]  # a value may contain $NAME, for the value that the base image set
    labels: dict[str, str]
    links: dict[str, str]
    needs_compiler: bool


def describe(lock: Lock) -> ImageRecipe:
    stack = lock.stack
    variables, links = {"PATH": f"{VENV}/bin:$PATH"}, {}
    if stack.cuda:
        # The cuDNN of CUDA 11 builds opens libcuda.so, which not every container runtime provides
        # (pytorch/pytorch#85773).
        if stack.cuda.major < 12:
            links[f"{HOME}/lib/libcuda.so"] = f"/usr/lib/{lock.target.machine}-linux-gnu/libcuda.so.1"
        variables |= {
            "PATH": f"{VENV}/bin:$PATH:{GKE_DRIVER}/bin",
            "LD_LIBRARY_PATH": ":".join(
                [f"{GKE_DRIVER}/lib64", *([f"{HOME}/lib"] if links else []), "$LD_LIBRARY_PATH"]
            ),
            "NVIDIA_VISIBLE_DEVICES": "all",
            "NVIDIA_DRIVER_CAPABILITIES": "compute,utility",
        }
    labels = {
        "org.opencontainers.image.title": stack.name,
        "org.opencontainers.image.description": f"torch {stack.torch}+{stack.variant} on Python {stack.python}",
        "envbuilder.stack": stack.name,
        "envbuilder.python": stack.python,
        "envbuilder.torch": stack.torch,
        "envbuilder.cuda": stack.cuda,
        "envbuilder.min-driver": stack.min_driver,
        "envbuilder.architectures": " ".join(stack.architectures),
        "envbuilder.evidence": stack.evidence,
        LOCK_LABEL: hashlib.sha256(lock_file(lock)).hexdigest(),
    }
    return ImageRecipe(
        base=lock.base_pin or lock.base_image,
        variables=variables,
        labels={key: str(value) for key, value in labels.items() if value},
        links=links,
        needs_compiler=any("triton" in package.name for package in lock.packages) and not lock.target.cpu,
    )


def shell_value(name: str, value: str) -> str:
    """Write a search path for the shell so that it gets no empty entry, which would mean the working folder."""
    return (
        value.replace(f":${name}", f"${{{name}:+:${name}}}")
        if value.endswith(f":${name}") and name != "PATH"
        else value
    )


def registry_base(lock: Lock) -> str:
    """Return the base image's name in a registry, since an engine cannot build from an OCI layout on disk."""
    base = describe(lock).base
    return lock.base_image if base.startswith("oci:") else base

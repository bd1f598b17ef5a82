"""Locks written out by hand, for tests that need no resolver."""

import subprocess
import sys

import pytest
from uv import find_uv_bin

from envbuilder.core.hardware import Gpu, Target
from envbuilder.core.lock import LOCK_VERSION, Lock, LockedStack, Package
from envbuilder.core.request import Request
from envbuilder.core.value import Dotted

THIS_PYTHON = "{}.{}".format(*sys.version_info)


def _for_the_stacks():
    """The stacks that the tests lock have no build for Python 3.14 or later, so there they take an older one."""
    if sys.version_info < (3, 14):
        return THIS_PYTHON, sys.executable
    find = [find_uv_bin(), "python", "find", "--no-project", "--no-python-downloads", ">=3.10,<3.14"]
    if not (path := subprocess.run(find, capture_output=True, text=True).stdout.strip()):
        return "3.13", None
    ask = "import sys; print('%d.%d' % sys.version_info[:2], sys.executable)"
    return subprocess.check_output([path, "-c", ask], text=True).strip().split(" ", 1)


STACK_PYTHON, STACK_INTERPRETER = _for_the_stacks()


def require_stack_python():
    if STACK_INTERPRETER is None:
        pytest.skip("it needs a Python from 3.10 to 3.13 on PATH")


def small_lock(pins=None, *, gpu="8.6", variant="cu117", python=THIS_PYTHON, checks=(), **fields):
    pins = pins or {"torch": "1.13.1"}
    card = Gpu(gfx=gpu) if gpu and gpu.startswith("gfx") else gpu and Gpu(capability=Dotted(gpu))
    return Lock(
        lock_version=LOCK_VERSION,
        request=Request(),
        target=Target(gpus=(card,)) if card else Target(cpu=True),
        stack=LockedStack(
            name="small", python=Dotted(python), torch=pins["torch"], variant=variant, evidence="derived"
        ),
        checks=tuple(checks),
        packages=tuple(
            Package(name=name, version=version, file=f"{name}.whl", sha256="0" * 64)
            for name, version in pins.items()
        ),
        **{"base_image": "python:3.10-slim", **fields},
    )

"""Which module the real Lmod gives for a bare `module load envbuilder`."""

from pathlib import Path

import pytest

from envbuilder.fleet.modules import write_module
from envbuilder.fleet.planfile import read_locks, read_plan
from tests.fleet.conftest import NEW, OLD
from tests.rig.lmod import with_modules

pytestmark = pytest.mark.cluster


def test_the_default_is_the_plain_name_for_most_nodes_and_never_a_release(plan):
    plan()
    folder = Path("gpu-fleet")
    stored = read_plan(folder)
    images, locks = {image.name: image for image in stored.images}, read_locks(stored, folder)

    def write(name, digits, *, promote):
        for module in (f"{name}-{digits}", *([name] if promote else [])):
            write_module(stored, images[name], locks[name], folder, f"{name}-{digits}", module)

    def load(name="envbuilder"):
        return with_modules(
            (folder / "modulefiles").absolute(), f'module load {name} && basename "$ENVBUILDER_SIF"'
        )

    write(OLD, "9" * 10, promote=False)
    assert load().stdout == ""  # a canary alone is not given
    write(OLD, "9" * 10, promote=True)
    write(NEW, "9" * 10, promote=True)
    write(OLD, "1" * 10, promote=True)
    write(OLD, "f" * 10, promote=False)
    assert load().stdout == f"{OLD}-1111111111.sif\n"
    assert "is for the nodes p[1-2],v1" in " ".join(load().stderr.split())
    named = load(f"envbuilder/{OLD}-ffffffffff")
    assert (named.stdout, named.stderr) == (f"{OLD}-ffffffffff.sif\n", "")

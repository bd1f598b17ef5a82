from pathlib import Path

import pytest
from msgspec.structs import replace

from envbuilder.core.folder import write_folder
from envbuilder.core.lock import Package
from envbuilder.lock.render.outputs import render
from tests.rig.fixtures import BASE, base, containerd_docker, docker_engine, podman_engine, registry  # noqa: F401
from tests.rig.index import wheel
from tests.rig.locks import small_lock

STAND_IN = (Path(__file__).parents[1] / "smoke" / "stand_in" / "torch.py").read_text()


@pytest.fixture
def tiny_lock(tmp_path):
    """Writes gpu-env for a stand-in torch and other tiny files, which it puts on `index` if there is one."""

    def write(index=None, *files, torch=STAND_IN, more=(), **fields):
        files = (wheel("torch", "1.13.1", files={"torch.py": torch}), *files)
        if index:
            index.add(*files)
        packages = tuple(
            Package(
                name=file.project,
                version=file.name.removesuffix(".tar.gz").split("-")[1],
                file=file.name,
                sha256=file.sha256,
            )
            for file in files
        )
        lock = replace(small_lock(python="3.10", base_image=BASE), packages=(*packages, *more), **fields)
        write_folder(render(lock), tmp_path / "gpu-env", force=True)
        return lock

    return write

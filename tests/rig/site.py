"""A site with no settings of its own, and a mirror that holds a whole stack of tiny wheels."""

import os
from base64 import b64encode

import pytest

from tests.rig.index import LINUX, USER, serve, wheel
from tests.rig.locks import STACK_PYTHON, require_stack_python

PASSWORD = "s3cr3t-of-the-site/p@ss"
SPELLINGS = (PASSWORD.partition("/")[0], b64encode(f"{USER}:{PASSWORD}".encode()).decode())
# The last stack for CUDA 11, whose torch comes from the torch index.
LOCK_FLAGS = (
    *("--gpu", "3090", "--driver", "470", "--profile", "lora", "--stack", "torch2.7.1-cu118"),
    *("--python", STACK_PYTHON, "--with", "sentencepiece"),
)


@pytest.fixture
def bare_site(tmp_path, monkeypatch):
    """Neither pip nor uv finds a setting of this machine. Returns the home folder."""
    home = tmp_path / "home"
    home.mkdir()
    for name in list(os.environ):
        if name.startswith(("PIP_", "UV_", "XDG_", "ENVBUILDER_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "NETRC"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setattr("envbuilder.lock.sources._config_folders", lambda: [home / ".config"])
    monkeypatch.chdir(tmp_path)
    return home


@pytest.fixture
def mirror(bare_site):
    with serve(PASSWORD) as index:
        yield index


def add_stack(index, matrix):
    """What LOCK_FLAGS resolve to."""
    require_stack_python()
    (row,) = (row for row in matrix.stacks if row.id == "torch2.7.1-cu118")
    index.add(wheel("torch", "2.7.1+cu118", ["filelock"], LINUX), folder="cu118")
    index.add(*(wheel(name, version) for name, version in row.pins.items()))
    index.add(wheel("filelock", "3.16.1"), wheel("sentencepiece", "0.2.0"), wheel("numpy", "2.2.0"))


def mirror_flags(index):
    return ("--index-url", index.url, "--torch-index-url", index.torch_url)


def leaks(*places):
    """Those of the texts, bytes and folders' files that hold the password, in any of its spellings."""
    found = []
    for place in places:
        if isinstance(place, os.PathLike):
            contents = {path: path.read_bytes() for path in place.rglob("*") if path.is_file()}
            assert contents, f"{place} is empty"
        else:
            contents = {place[:200]: place.encode() if isinstance(place, str) else place}
        found += [name for name, data in contents.items() if any(each.encode() in data for each in SPELLINGS)]
    return found

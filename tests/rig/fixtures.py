"""Fixtures for tests marked `engine`. A test module imports those that it uses."""

import pytest

from envbuilder.containers.engine import open_builder
from tests.rig import services
from tests.rig.base import base_archive, base_folder, import_base

BASE = "python:3.10-slim-bookworm"


@pytest.fixture(scope="session")
def base(tmp_path_factory):
    return base_archive("3.10", base_folder(tmp_path_factory.getbasetemp() / "bases"))


def _with_base(name, service, archive):
    with service as variables, pytest.MonkeyPatch.context() as patch:
        for variable, value in variables.items():
            patch.setenv(variable, value)
        import_base(name, archive, BASE)
        yield open_builder(name)


@pytest.fixture(scope="module")
def docker_engine(base):
    """A private Docker engine that holds the stand-in base image, and that DOCKER_HOST points at."""
    yield from _with_base("docker", services.docker_engine(), base)


@pytest.fixture(scope="module")
def containerd_docker(base):
    """The same with the containerd image store, which is the default from Docker 29."""
    yield from _with_base("docker", services.docker_engine(containerd_store=True), base)


@pytest.fixture(scope="module")
def podman_engine(base):
    yield from _with_base("podman", services.podman_storage(), base)


@pytest.fixture
def registry():
    with services.registry() as address:
        yield address

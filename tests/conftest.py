import os
import signal
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import settings

from envbuilder.cli import main
from envbuilder.core.errors import InternalError
from envbuilder.matrix.store import Matrix
from tests.rig.locks import STACK_INTERPRETER
from tests.rig.site import bare_site, mirror  # noqa: F401

OPT_IN = ("network", "stack", "engine", "cluster")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--run", default="", help=f"also run these kinds of test: {','.join(OPT_IN)}")


def pytest_collection_modifyitems(config, items):
    left_out = set(OPT_IN) - set(config.getoption("--run").split(","))
    dropped = [item for item in items if left_out & {mark.name for mark in item.iter_markers()}]
    config.hook.pytest_deselected(items=dropped)
    items[:] = [item for item in items if item not in dropped]


@pytest.fixture(scope="session", autouse=True)
def ctrl_c_works():
    """A shell starts a background job with it ignored."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ENVBUILDER_CACHE", str(tmp_path_factory.mktemp("cache")))
        for python in filter(None, (STACK_INTERPRETER, sys.executable)):  # for uv to find
            patch.setenv("PATH", str(Path(python).resolve().parent), prepend=os.pathsep)
        patch.setenv("ENVBUILDER_OFFLINE", "1")  # a test that wants `check` to read wheels names its index
        yield


@pytest.fixture(scope="session")
def matrix():
    return Matrix()


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Runs the command line in an empty folder. A traceback fails the test."""
    monkeypatch.chdir(tmp_path)

    def run(*args, input=None):
        result = CliRunner().invoke(main, [str(arg) for arg in args], input=input, catch_exceptions=False)
        assert result.exit_code != InternalError.exit_status, result.output
        return result

    return run

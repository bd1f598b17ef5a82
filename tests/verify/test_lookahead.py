"""How much of a wheel is fetched before it is read."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from envbuilder.core.hardware import Target
from envbuilder.core.sources import Sources
from envbuilder.core.value import Dotted
from envbuilder.verify import lookahead
from envbuilder.verify.package import Package
from envbuilder.verify.units import execute
from envbuilder.verify.world import Setting, World
from envbuilder.wheels.index import Index
from tests.rig.index import wheel

PART = 2**17


def noisy(pattern, count):
    """Files that are too far apart for one block to hold two."""
    return {pattern.format(number): f"# {os.urandom(PART // 2).hex()}" for number in range(count)}


class Served:
    def __init__(self, index, files):
        index.add(wheel("lib", "1.0", files={"lib/__init__.py": "", **files}))
        reader = Index(Sources(index_url=index.url), Dotted("3.11"), Target())
        self.index, self.client, self.package = index, reader.client, Package(reader.release("lib", "1.0"))
        self.package.fetch_listing()

    def requests_for(self, *paths):
        before = len(self.index.requests)
        assert all(map(self.package.source, paths))
        return len(self.index.requests) - before


def test_a_large_folder_is_fetched_whole_only_once_it_is_much_used(index, monkeypatch):
    monkeypatch.setattr(lookahead, "LARGE_PACKAGE", lookahead.LARGE_FOLDER)
    parts = noisy("lib/compiler/part{}.py", 60)
    served = Served(index, {"lib/small/a.py": "a = 1", **parts})
    served.package.prefetch()
    assert served.requests_for("lib/__init__.py", "lib/small/a.py") == 0
    assert served.requests_for(*list(parts)[:2]) > 0
    assert served.client.fetched_bytes < 6 * PART
    assert served.requests_for(*list(parts)[2:8]) > 0
    assert served.requests_for(*parts) == 0


def test_the_first_read_of_a_small_package_fetches_all_but_its_tests(index):
    parts, tests = noisy("lib/part{}.py", 5), noisy("lib/tests/test_{}.py", 20)
    served = Served(index, parts | tests)
    assert served.requests_for(*parts) == 1
    assert served.client.fetched_bytes < 6 * PART


def test_a_small_folder_of_a_large_package_is_fetched_by_itself(index):
    small, rest = noisy("lib/pool/part{}.py", 4), noisy("lib/sql/part{}.py", 20)
    served = Served(index, small | rest)
    assert served.requests_for(*small) == 1
    assert served.client.fetched_bytes < 6 * PART


def test_stubs_are_fetched_with_the_sources(index):
    stubs = noisy("lib/_libs/part{}.pyi", 4)
    served = Served(index, stubs)
    served.package.prefetch()
    assert served.requests_for(*stubs) == 0


@pytest.mark.parametrize(("count", "fetched"), [(5, True), (20, False)])
def test_only_a_small_package_is_fetched_on_a_guess(index, count, fetched):
    served = Served(index, noisy("lib/part{}.py", count))
    served.package.prefetch_if_small()
    assert (served.client.fetched_bytes > 4 * PART) is fetched


def test_a_file_that_is_read_while_it_is_fetched_ahead_is_fetched_once(index):
    parts = noisy("lib/part{}.py", 5)
    served = Served(index, parts)
    before = len(index.requests)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(served.package.prefetch)
        served.requests_for(*parts)
    assert len(index.requests) - before == 1


def test_submodules_that_one_line_imports_are_fetched_together(index):
    parts = noisy("lib/models/part{}.py", 24)
    names = ", ".join(f"part{number}" for number in range(len(parts)))
    served = Served(index, {"lib/models/__init__.py": f"from . import {names}", **parts})
    assert served.package.source("lib/models/__init__.py")
    world = World([served.package], Setting(Dotted("3.11"), Target()), execute, lambda module: True)
    before = len(index.requests)
    world.execute(world.module("lib.models"))
    assert len(world.executed()) > len(parts)
    assert len(index.requests) - before <= 5  # 3 MiB in runs of under one, and the top module

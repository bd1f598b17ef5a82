"""The table of import names, against the real wheels."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from envbuilder.core.hardware import Target
from envbuilder.core.sources import Sources
from envbuilder.core.value import Dotted
from envbuilder.lock.code_imports import holds
from envbuilder.lock.sources import complete
from envbuilder.repository.known import KnownPackages
from envbuilder.wheels.index import Index


@pytest.mark.network
def test_each_package_holds_its_module(matrix):
    index = Index(complete(Sources()), Dotted("3.12"), Target(cpu=True))
    owners = KnownPackages(matrix).owners
    owners = {module: name for module, name in owners.items() if name != "setuptools"}  # it has dropped those

    def held(module):
        releases = index.final_releases(owners[module])
        return bool(releases) and holds(index.release(owners[module], str(releases[-1])), module)

    with ThreadPoolExecutor(8) as pool:
        assert [
            module for module, found in zip(owners, pool.map(held, owners), strict=True) if not found
        ] == []

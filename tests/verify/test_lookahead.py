"""How much of a wheel is fetched before it is read."""

import os

from envbuilder.core.hardware import Target
from envbuilder.core.sources import Sources
from envbuilder.core.value import Dotted
from envbuilder.verify import lookahead
from envbuilder.verify.package import Package
from envbuilder.wheels.index import Index
from tests.rig.index import wheel

NOISE = 2**16


def test_a_large_folder_is_fetched_whole_only_once_it_is_much_used(index, monkeypatch):
    monkeypatch.setattr(lookahead, "LARGE_PACKAGE", lookahead.LARGE_FOLDER)
    monkeypatch.setattr(lookahead, "MISSES", 3)
    parts = {f"lib/compiler/part{number}.py": f"# {os.urandom(NOISE).hex()}" for number in range(60)}
    index.add(wheel("lib", "1.0", files={"lib/__init__.py": "", "lib/small/a.py": "a = 1", **parts}))
    reader = Index(Sources(index_url=index.url), Dotted("3.11"), Target())
    package = Package(reader.release("lib", "1.0"))

    def requests_for(*paths):
        before = len(index.requests)
        assert all(map(package.source, paths))
        return len(index.requests) - before

    package.prefetch()
    assert reader.client.fetched_bytes < NOISE
    assert requests_for("lib/__init__.py", "lib/small/a.py") == 0
    assert requests_for(*list(parts)[:3]) > 0
    assert requests_for(*parts) == 0

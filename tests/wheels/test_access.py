import json
import os
import zipfile

import pytest

from envbuilder.core.hardware import Target
from envbuilder.core.lock import Package
from envbuilder.core.sources import Sources
from envbuilder.core.value import Dotted
from envbuilder.wheels.archives import archives_in, local_archive
from envbuilder.wheels.distribution import FilesUnreachable, Unreadable
from envbuilder.wheels.index import Index
from envbuilder.wheels.installed import installed_in
from tests.rig.index import sdist, serve, wheel

FILES = {"big/__init__.py": "a = 1\n", "big/lib.so": os.urandom(3 * 2**20), "big/z.py": "z = 2\n"}


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("ENVBUILDER_CACHE", str(tmp_path / "cache"))
    with serve(password="s3cret") as running:
        yield running


def index_of(server, **options):
    return Index(Sources(index_url=server.url), Dotted("3.11"), Target(glibc=Dotted("2.28")), **options)


@pytest.mark.parametrize("ranges", [True, False])
def test_a_wheel_is_fetched_once_and_only_in_part_where_the_server_allows(server, tmp_path, ranges):
    server.ranges = ranges
    server.add(file := wheel("big", "1.0", ["numpy<2"], files=FILES))
    package = Package(name="big", version="1.0", file=file.name, sha256=file.sha256)
    for offline in (False, True):
        index = index_of(server, offline=offline)
        big = index.locked(package, tmp_path)
        big.prefetch(["big/__init__.py", "big/z.py"])
        assert (big.read("big/__init__.py"), big.requirements()) == (b"a = 1\n", ["numpy<2"])
        assert (index.client.fetched_bytes > 2**18) == (not ranges and not offline)
    with index_of(server).release("big", "1.0").open("big/lib.so") as stream:
        stream.seek(2**21)
        assert stream.read(9) == FILES["big/lib.so"][2**21 : 2**21 + 9]


def test_releases_are_those_that_fit_the_target(server):
    server.add(
        wheel("a", "1.0", tag="cp311-cp311-manylinux_2_17_x86_64.manylinux2014_x86_64"),
        sdist("a", "1.0"),
        wheel("a", "2.0", tag="cp311-cp311-manylinux_2_34_x86_64"),
        wheel("a", "3.0", requires_python=">=3.12"),
        sdist("a", "4.0"),
    )
    index = index_of(server)
    found = {str(version): link.filename[-4:] for version, link in index.releases("A").items()}
    assert found == {"1.0": ".whl", "4.0": "r.gz"}
    assert index.release("a", "4.0").metadata()["Version"] == "4.0"
    with pytest.raises(Unreadable, match=r"its build \+cu121"):
        index.release("a", "1.0+cu121").files()
    with pytest.raises(Unreadable, match=r"no file of it for Python 3\.11"):
        index.release("a", "2.0").files()


def test_a_wrong_password_is_named_and_not_shown(server):
    sources = Sources(index_url=server.url.replace("s3cret", "wr0ng"))
    with pytest.raises(FilesUnreachable, match="401") as raised:
        Index(sources, Dotted("3.11"), Target()).release("a", "1").files()
    assert "wr0ng" not in str(raised.value)


def test_a_damaged_copy_does_not_stay_in_the_cache(server):
    server.add(file := wheel("a", "1.0"))
    server.served[file.name] = file.content[:-30]
    with pytest.raises(Unreadable, match="damaged"):
        index_of(server).release("a", "1.0").files()
    server.served.clear()
    assert "a/__init__.py" in index_of(server).release("a", "1.0").files()


def test_local_and_installed_files_read_alike(tmp_path):
    path = wheel("Big.One", "1.0", files=FILES).save(tmp_path)
    with zipfile.ZipFile(path) as archive:
        archive.extractall(tmp_path / "site")
    for found in (local_archive(path), *archives_in(tmp_path), *installed_in([tmp_path / "site"])):
        assert (str(found), found.read("big/z.py")) == ("big-one 1.0", b"z = 2\n")
        with pytest.raises(Unreadable, match="larger than 1 MiB"):
            found.read("big/lib.so", 2**20)


def test_a_relative_link_may_start_with_http(server):
    name = "httpx-1.0-py3-none-any.whl"
    server.portal = json.dumps({"files": [{"filename": name, "url": name}]}).encode()
    server.portal_type = "application/vnd.pypi.simple.v1+json"
    (link,) = index_of(server).releases("httpx").values()
    assert link.url.endswith(f"/simple/httpx/{name}")

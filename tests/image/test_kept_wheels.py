"""Wheels from a folder and wheels built from source are kept beside the lock, and work in every output."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

from envbuilder.lock.lockfile import read_lock
from tests.rig.index import LINUX, sdist, wheel
from tests.rig.layout import paper_base, read_files
from tests.rig.locks import STACK_INTERPRETER, STACK_PYTHON
from tests.rig.site import LOCK_FLAGS, add_stack, mirror_flags

SITE_TOOL = wheel("sitetool", "1.0")
SITE = f"opt/venv/lib/python{STACK_PYTHON}/site-packages"
# Each build gives other bytes, as a build with a time stamp does.
UNSTEADY = """
import atexit, glob, os, zipfile
original = pathlib.Path.write_bytes
def write_bytes(path, content):
    original(path, content)
    with zipfile.ZipFile(path, "a") as archive:
        archive.comment = os.urandom(8).hex().encode()
pathlib.Path.write_bytes = write_bytes
"""


@pytest.fixture
def site(cli, mirror, matrix):
    add_stack(mirror, matrix)
    Path("site wheels").mkdir()
    SITE_TOOL.save("site wheels")
    base = paper_base(Path("base"))

    def run(*arguments, status=0):
        result = cli(*arguments, *mirror_flags(mirror), "--json")
        assert result.exit_code == status, result.output
        return json.loads(result.stdout)

    run.lock = lambda *flags: run("lock", *LOCK_FLAGS, "-f", "site wheels", "--with", "sitetool", *flags)
    run.build = lambda *flags, status=0: run(
        "docker", "build", *flags, "--engine", "none", "--no-smoke", "--base-image", base, status=status
    )
    return run


def test_a_wheel_from_a_folder_is_hashed_in_every_output_and_moves_with_the_lock(site, tmp_path):
    assert "unhashed" not in json.dumps(site.lock("--pylock"))
    shutil.rmtree("site wheels")
    kept = f"locked-wheels/{SITE_TOOL.name}"
    for name in ("Dockerfile", "apptainer.def", "pylock.toml"):
        assert kept in Path("gpu-env", name).read_text()
    (line,) = (line for line in Path("gpu-env/requirements.txt").read_text().splitlines() if kept in line)
    assert line == f"./{kept} --hash=sha256:{SITE_TOOL.sha256}"
    Path("gpu-env/one.txt").write_text(line)
    installers = [
        [sys.executable, "-m", "pip", "install"],
        [find_uv_bin(), "pip", "install", "-p", STACK_INTERPRETER],
    ]
    for number, installer in enumerate(installers):
        flags = ["--no-index", "--require-hashes", "-r", "one.txt", "--target", tmp_path / str(number)]
        subprocess.run([*installer, *flags], cwd="gpu-env", check=True)
        assert (tmp_path / str(number) / "sitetool").is_dir()
    subprocess.run([site("install")["python"], "-c", "import sitetool"], check=True)
    assert f"{SITE}/sitetool/__init__.py" in read_files(Path(site.build()["oci_dir"]))


def test_a_source_release_is_built_once_and_the_image_then_has_one_digest(
    site, mirror, monkeypatch, tmp_path
):
    mirror.add(sdist("scorer", "1.0", script=UNSTEADY), wheel("einops", "0.8.0"))
    site.lock("--with", "scorer")
    first = site.build()
    assert "wheel-kept" in [finding["code"] for finding in first["findings"]]
    assert f"{SITE}/scorer/__init__.py" in read_files(Path(first["oci_dir"]))
    shutil.copytree("gpu-env", "clone", ignore=shutil.ignore_patterns("image"))
    monkeypatch.setenv("ENVBUILDER_CACHE", str(tmp_path / "another"))
    assert site.build("clone")["digest"] == first["digest"]
    site("bundle", "--base")
    assert site.build("gpu-bundle")["digest"] == first["digest"]

    (recorded,) = read_lock(Path("gpu-env")).built_wheels
    site("add", "einops")
    assert read_lock(Path("gpu-env")).built_wheels == (recorded,)
    Path("gpu-env/locked-wheels", recorded.file).unlink()
    assert site.build(status=1)["error"] == "hash-mismatch"
    site("lock", "-P", "scorer")
    assert site.build()["digest"] != first["digest"]


def test_source_that_builds_to_a_platform_wheel_is_refused_and_nothing_is_kept(site, mirror):
    mirror.add(sdist("native", "1.0", tag=LINUX))
    site.lock("--with", "native")
    assert site.build(status=1)["error"] == "needs-wheel"
    assert not read_lock(Path("gpu-env")).built_wheels

"""`--engine none`, on a base that is only a few names in a tar. tests/image/test_real_assembly.py runs the results."""

import gzip
import hashlib
import io
import json
import os
import random
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator

from envbuilder.image.oci.assemble import LARGE_BYTES
from envbuilder.lock.lockfile import read_lock
from tests.rig.index import sdist, serve, wheel
from tests.rig.layout import paper_base, read_files, read_image

BIG = wheel("big", "1.0", files={"big/data.bin": random.Random(0).randbytes(LARGE_BYTES)})
TOOL = wheel(
    "tool",
    "1.0",
    files={
        "tool.py": "def main(): pass",
        "tool-1.0.dist-info/entry_points.txt": "[console_scripts]\ntool = tool:main",
    },
)


@pytest.fixture
def build(cli, bare_site, monkeypatch):
    base = paper_base(Path("base"))
    with serve() as index:

        def run(*flags, status=0, folder="gpu-env"):
            common = (
                "--engine",
                "none",
                "--no-smoke",
                "--base-image",
                base,
                "--index-url",
                index.url,
                "--json",
            )
            result = cli("docker", "build", folder, *common, *flags)
            assert result.exit_code == status, result.output
            return json.loads(result.stdout)

        run.index = index
        yield run


def test_the_layers_hold_an_environment_and_match_their_digests(build, tiny_lock):
    tiny_lock(build.index, BIG, TOOL)
    built = build("--oci-dir", "out")
    manifest, config, layers = read_image(Path("out"))
    assert manifest == built["digest"]
    tars = [gzip.decompress(layer) for layer in layers]
    assert [f"sha256:{hashlib.sha256(tar).hexdigest()}" for tar in tars] == config["rootfs"]["diff_ids"]
    files = {}
    for tar in tars:
        with tarfile.open(fileobj=io.BytesIO(tar)) as archive:
            files |= {
                member.name: archive.extractfile(member).read() for member in archive if member.isfile()
            }
    assert files["opt/venv/bin/tool"].startswith(b"#!/opt/venv/bin/python")
    assert (
        b"../../../bin/tool,sha256="
        in files["opt/venv/lib/python3.10/site-packages/tool-1.0.dist-info/RECORD"]
    )
    stored = hashlib.sha256(files["opt/envbuilder/envbuilder.lock"]).hexdigest()
    assert config["config"]["Labels"]["envbuilder.lock-sha256"] == stored
    assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(Path(built["sbom"]).read_text()) is None


def test_the_first_use_pins_the_base_and_a_moved_tag_changes_nothing(build, tiny_lock, monkeypatch, tmp_path):
    tiny_lock(build.index, TOOL)
    first = build()["digest"]
    pin = read_lock(Path("gpu-env")).base_pin
    assert pin == f"oci:base:base@{read_image(Path('base'))[0]}"
    paper_base(Path("base"), "usr/bin/newer")
    monkeypatch.setenv("ENVBUILDER_CACHE", str(tmp_path / "another"))
    before = os.umask(0o077)
    try:
        assert build()["digest"] == first
    finally:
        os.umask(before)


def test_a_large_wheel_has_one_layer_in_every_image(build, tiny_lock):
    tiny_lock(build.index, BIG)
    build("--oci-dir", "one")
    tiny_lock(build.index, BIG, TOOL)
    build("--oci-dir", "two")
    old, new = (read_image(Path(name))[2] for name in ("one", "two"))
    assert max(map(len, old)) > LARGE_BYTES
    assert sum(len(layer) for layer in new if layer not in old) < 50_000


def test_two_cold_assemblies_at_once_fetch_each_wheel_once_and_keep_both_tags(build, tiny_lock, monkeypatch):
    tiny_lock(build.index, BIG, TOOL)
    shutil.copytree("gpu-env", "other")
    monkeypatch.setenv("ENVBUILDER_CACHE", str(Path("cold").absolute()))
    build.index.delays[f"/simple/{BIG.name}"] = 1
    command = [
        sys.executable,
        "-m",
        "envbuilder",
        "docker",
        "build",
        "--no-smoke",
        "--json",
        "--oci-dir",
        "out",
    ]
    command += ["--base-image", "oci:base:base", "--index-url", build.index.url]
    runs = [
        subprocess.Popen([*command, folder, "-t", f"lora:{folder}"], stdout=subprocess.PIPE)
        for folder in ("gpu-env", "other")
    ]
    first, second = (json.loads(run.communicate()[0]) for run in runs)
    assert first["digest"] == second["digest"] == read_image(Path("out"))[0]
    assert build.index.downloads().count(BIG.name) == 1
    assert len(json.loads(Path("out/index.json").read_text())["manifests"]) == 2


def test_a_changed_wheel_or_a_broken_download_leaves_no_name(build, tiny_lock):
    tiny_lock(build.index, TOOL)
    build.index.served[TOOL.name] = TOOL.content[::-1]
    assert "hash-mismatch" in json.dumps(build("--oci-dir", "out", status=1))
    assert not Path("out/index.json").exists()
    build.index.served.clear()
    assert build("--oci-dir", "out")["passed"]


def test_source_that_needs_nvcc_needs_an_engine_and_a_wheel_cannot_leave_the_environment(build, tiny_lock):
    tiny_lock(build.index, sdist("ext", "1.0"), compiled=("ext",))
    assert build(status=1)["error"] == "needs-wheel"
    tiny_lock(build.index, wheel("evil", "1.0", files={"../../../../../etc/passwd": "x"}))
    assert build(status=1)["error"] == "bad-wheel"


def test_what_nothing_can_run_is_untested_and_is_not_pushed(cli, bare_site, tiny_lock, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("DOCKER_HOST", f"unix://{bare_site}/none")
    with serve() as index:
        tiny_lock(index)
        flags = (
            "docker",
            "build",
            "--base-image",
            paper_base(Path("base")),
            "--index-url",
            index.url,
            "--json",
        )
        built = json.loads(cli(*flags).stdout)
        assert (built["tested"], "untested" in [finding["code"] for finding in built["findings"]]) == (
            False,
            True,
        )
        refused = cli(*flags, "--push", "-t", f"{index.address}/lora:1")
    assert (refused.exit_code, "--no-smoke" in refused.stderr) == (2, True)


def test_a_bundle_with_its_base_gives_the_same_digest_with_nothing_else(
    build, tiny_lock, cli, monkeypatch, tmp_path
):
    tiny_lock(build.index, BIG, TOOL)
    here = build()["digest"]
    assert cli("bundle", "--base", "--index-url", build.index.url).exit_code == 0
    Path("base").rename("gone")
    build.index.folders.clear()
    monkeypatch.setenv("ENVBUILDER_CACHE", str(tmp_path / "far"))
    result = cli("docker", "build", "gpu-bundle", "--no-smoke", "--json")
    assert json.loads(result.stdout)["digest"] == here


def test_stray_bytecode_in_a_wheel_is_left_out_quietly(build, tiny_lock, recwarn):
    tiny_lock(build.index, wheel("stray", "1.0", files={"stray/__pycache__/old.cpython-310.pyc": "stale"}))
    assert not [path for path in read_files(Path(build()["oci_dir"])) if "old.cpython" in path]
    assert not [warning for warning in recwarn if warning.category is RuntimeWarning]

"""Debian's docker-registry, with the real oras and cosign as witnesses."""

import json
import os
import random
import re
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.examples import ROOT
from tests.rig import services
from tests.rig.index import serve, wheel
from tests.rig.layout import paper_base, read_manifest
from tests.rig.registries import Cutter

pytestmark = pytest.mark.engine

MB = 10**6
_MEASURED = (
    "import atexit, re, sys; from envbuilder.__main__ import run; "
    "atexit.register(lambda: print(re.search(r'VmHWM.*', open('/proc/self/status').read())[0], file=sys.stderr)); run()"
)


def build(*flags, **variables):
    """The reply, the progress, and the peak of memory in bytes."""
    command = [sys.executable, "-c", _MEASURED, "docker", "build", "--engine", "none", "--no-smoke", "--json"]
    done = subprocess.run([*command, *flags], capture_output=True, text=True, env=os.environ | variables)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout), done.stderr, int(done.stderr.split()[-2]) * 1024


def test_a_push_and_a_pull_that_are_each_cut_twice(tiny_lock, registry, bare_site, tmp_path):
    noise = random.Random(0).randbytes(10 * MB)
    large = [wheel(name, "1.0", files={name: noise * tens}) for name, tens in (("huge", 60), ("large", 3))]
    with serve() as index, closing(Cutter(registry)) as cutter:
        tiny_lock(index, *large)
        name, cutter.cuts = f"{cutter.address}/lora:1", [150 * MB, 300 * MB]
        flags = ("--index-url", index.url, "--base-image")
        built, said, peak = build(*flags, paper_base(Path("base")), "--push", "-t", name, "--oci-dir", "out")
        print(f"push: {cutter.passed / MB:.0f} MB passed, peak {peak / MB:.0f} MB")
        assert (cutter.cuts, said.count("trying again"), peak < 500 * MB) == ([], 2, True)
        # This registry keeps nothing of a broken upload: the cuts cost what had been sent of the one large blob.
        assert cutter.passed < (630 + 300 - 30 + 25) * MB
        finished = re.findall(r"Pushed (\w+)", said)
        assert len(finished) == len(set(finished))

        tiny_lock(index)
        cutter.passed, cutter.cuts = 0, [150 * MB, 300 * MB]
        _, said, peak = build(*flags, name, "--oci-dir", "again", ENVBUILDER_CACHE=str(tmp_path / "cold"))
        print(f"pull: {cutter.passed / MB:.0f} MB passed, peak {peak / MB:.0f} MB")
        assert (cutter.cuts, said.count("Resuming"), peak < 500 * MB) == ([], 2, True)
        assert cutter.passed < (630 + 25) * MB
    layers = [read_manifest(Path(folder))[1]["layers"] for folder in ("out", "again")]
    assert (layers[1][: len(layers[0])], read_manifest(Path("out"))[0]) == (layers[0], built["digest"])


def test_the_docs_commands_fetch_what_is_attached_and_sign_the_image(tiny_lock, registry, bare_site):
    for name in ("oras", "cosign"):
        services.program(name, f"conda-forge's {name}")
    with serve() as index:
        tiny_lock(index)
        flags = ("--index-url", index.url, "--base-image", paper_base(Path("base")))
        built, _, _ = build(*flags, "--push", "-t", f"{registry}/lora:1")
    blocks = re.findall(r"(?s)```sh\n(.*?)```", (ROOT / "docs/images.md").read_text())
    script = "".join(block for block in blocks if re.search(r"(?m)^(oras|cosign) ", block))
    assert "cosign verify" in script
    # oras takes plain HTTP from localhost alone. The dead proxy shows that no public service is needed.
    variables = {"IMAGE": f"{registry.replace('127.0.0.1', 'localhost')}/lora@{built['digest']}"}
    variables |= {"COSIGN_PASSWORD": "", "HTTPS_PROXY": f"http://127.0.0.1:{services.free_port()}"}
    subprocess.run(["bash", "-exc", script], check=True, env=os.environ | variables)
    assert Path("attached/sbom.cdx.json").read_bytes() == Path(built["sbom"]).read_bytes()
    assert Path("attached/envbuilder.lock").read_bytes() == Path("gpu-env/envbuilder.lock").read_bytes()

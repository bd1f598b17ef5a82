"""A secret in every kind of URL and log line is in no output and no file."""

import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.rig.index import serve, wheel
from tests.rig.layout import paper_base
from tests.rig.site import LOCK_FLAGS, add_stack, leaks, mirror_flags

SECRET = "s3cr3t-of-the-site"
SHAPES = (
    "http://me:{0}@{1}/x",
    "http://{0}@{1}/x",
    "http://{1}/t/{0}/x",
    "http://{1}/x?token={0}",
    "http://{1}/x?a=1&X-Amz-Signature={0}",
)
LINES = (
    f"Authorization: Bearer {SECRET}",
    f"HF_TOKEN={SECRET}",
    f"login --token {SECRET}",
    f'"password": "{SECRET}"',
)


def nothing_leaks(results, inputs=()):
    files = [path for path in Path().rglob("*") if path.is_file() and path.name not in inputs]
    assert [path for path in files if leaks(path.read_bytes())] == []
    assert [result.output for result in results if leaks(result.output)] == []


def test_commands_that_succeed(cli, mirror, matrix):
    add_stack(mirror, matrix)
    mirror.add(extra := wheel("extra", "1.0"), folder="files")
    site = (*mirror_flags(mirror), "--conda-channel", f"https://conda.example.org/t/{SECRET}/main")
    Path("nodes.csv").write_text("node,gpu,driver\nn1,3090,470\n")
    Path("pyproject.toml").write_text('[project]\nname = "a"\nversion = "1"\ndependencies = []\n')
    commands = [
        ("lock", *LOCK_FLAGS, "--pylock", *site),
        ("add", f"extra @ {mirror.root}/files/{extra.name}", *site),
        ("explain", *site),
        ("render", *site),
        ("install", *site),
        ("check", "gpu-env/envbuilder.lock", *site),
        ("diff", "gpu-env", "gpu-env", *site),
        ("export",),
        ("bundle", *site),
        ("docker", "build", "--no-smoke", "--base-image", paper_base(Path("base")), *site),
        ("fleet", "plan", "nodes.csv", *LOCK_FLAGS[4:], *site),
        ("fleet", "build", "--no-sif", "--no-smoke", "--base-image", "oci:base:base", *site),
    ]
    results = [cli(*command, *flags) for command in commands for flags in ((), ("--json",))]
    assert [result.output for result in results if result.exit_code > 1] == []
    nothing_leaks(results)


@pytest.mark.parametrize("shape", SHAPES)
def test_commands_that_fail(cli, bare_site, shape):
    with serve() as index:
        url, target = shape.format(SECRET, index.address), ("--gpu", "a100", "--driver", "570")
        file = url.replace("/x", "/x/a-1-py3-none-any.whl")
        Path("in.txt").write_text(
            f"--extra-index-url {url}\n-f {url}\ntorch==2.4.1\na @ {file}\n{url} what\n"
        )
        Path("in.yml").write_text(f"channels: ['{url}']\ndependencies: [pytorch=2.1.2, '{url}::numpy']\n")
        Path("in.log").write_text(f"RuntimeError: {url} {' '.join(LINES)}\n")
        site = ("--index-url", url, "--torch-index-url", url, "--hf-endpoint", url)
        commands = [
            ("lock", *target, "--with", "einops", *site),
            ("lock", *target, "--with", f"a @ {file}", "--index-url", index.url),
            ("lock", *target, "-r", "in.txt", *site),
            ("lock", *target, "--model", "some/model", *site),
            ("lock", *target, "--conda-channel", url, "--debian-mirror", url),
            ("bundle", *site),
            ("check", "in.txt", "in.yml", *target, *site),
            ("doctor", "--cpu", "--log", "in.log", *site),
        ]
        results = [cli(*command, *flags) for command in commands for flags in ((), ("--json",))]
        results.append(cli("check", "in.txt", "--format", "github", "--offline"))
    nothing_leaks(results, ("in.txt", "in.yml", "in.log"))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_uv_gets_its_login_from_no_file_and_a_killed_runs_files_go(bare_site, cli, number):
    (scratch := Path("tmp").absolute()).mkdir()
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://me:{SECRET}@127.0.0.1:{silent.getsockname()[1]}"
        # With the Python named, and a package of the default profile, uv is the first to ask the index.
        request = ("--gpu", "h100", "--driver", "595", "--python", "3.12", "--with", "peft<0.22")
        command = [sys.executable, "-m", "envbuilder", "lock", *request]
        env = {**os.environ, "TMPDIR": str(scratch)}
        with subprocess.Popen([*command, "--index-url", url], env=env, start_new_session=True) as process:
            connection, _ = silent.accept()
            try:
                found = leaks(scratch)
            finally:
                (os.kill if number == signal.SIGTERM else os.killpg)(process.pid, number)
        assert found == []
        with connection:
            connection.settimeout(20)
            while connection.recv(4096):  # it ends when uv does
                pass
    with serve() as index:
        assert subprocess.run([*command, "--index-url", index.url], env=env).returncode == 3
    assert list(scratch.glob("*envbuilder-*")) == []


def test_a_login_page_or_a_wrong_path_is_not_a_verdict(cli, bare_site):
    with serve() as index:
        for page in (None, b"<!DOCTYPE html><html><body><a href='/login'>Sign in</a></body></html>"):
            index.portal = page
            result = cli(
                "lock",
                "--gpu",
                "h100",
                "--driver",
                "595",
                "--with",
                "einops",
                "--index-url",
                index.url,
                "--json",
            )
            assert (result.exit_code, index.url in result.stderr) == (3, True), result.output
            assert json.loads(result.stdout)["error"] == "index-unreachable"


def test_a_full_disk_is_exit_3(tmp_path):
    with open("/dev/full", "w") as full:  # noqa: PTH123
        command = [sys.executable, "-m", "envbuilder", "lock", "--gpu", "h100", "--driver", "595", "--json"]
        done = subprocess.run(command, cwd=tmp_path, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, "Traceback" in done.stderr, "No space" in done.stderr) == (3, False, True)

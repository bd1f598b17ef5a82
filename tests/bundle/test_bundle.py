import json
import shutil
import signal
import subprocess
import sys
import time
from base64 import b64encode
from pathlib import Path

import pytest
from msgspec.structs import replace

from envbuilder.core.errors import BadInput
from envbuilder.core.files import dump_yaml
from envbuilder.core.lock import Package
from envbuilder.image.bundle_manifest import build_files, read_manifest
from tests.rig.index import LINUX, USER, sdist, source_tree, wheel
from tests.rig.locks import small_lock
from tests.rig.site import leaks

DATA = Path(__file__).parents[1] / "data"
OUT = Path("gpu-bundle")
TORCH = wheel("torch", "1.13.1+cu117", tag=LINUX, files={"torch/__init__.py": "#" * 400_000})
PEFT = wheel("peft", "0.4.0")


def package(file, **fields):
    version = file.name.removesuffix(".tar.gz").split("-")[1].partition("+")[0]
    return Package(name=file.project, version=version, file=file.name, sha256=file.sha256, **fields)


def lock(*packages, **fields):
    url = f"https://elsewhere.invalid/cu117/{TORCH.name}"
    packages = (package(TORCH, url=url, from_torch_index=True), *packages)
    Path("gpu-env").mkdir(exist_ok=True)
    Path("gpu-env/envbuilder.lock").write_text(dump_yaml(replace(small_lock(**fields), packages=packages)))


def save_project(folder, name, **options):
    folder.mkdir()
    for path, text in source_tree(name, "1.0", **options).items():
        (folder / path).write_text(text)


@pytest.fixture
def bundle(cli, mirror):
    mirror.add(TORCH, folder="cu117")
    mirror.add(PEFT)
    lock(package(PEFT))

    def run(*words, status=0):
        mirror.requests.clear()
        result = cli("bundle", "--json", "--index-url", mirror.url, "--torch-index-url", mirror.root, *words)
        assert result.exit_code == status, result.output
        assert not leaks(result.output)
        return json.loads(result.stdout)

    return run


def names(folder):
    return sorted(path.name for path in Path(folder).iterdir())


def messages(report, code):
    return " ".join(finding["message"] for finding in report["findings"] if finding["code"] == code)


def test_every_kind_of_package_installs_with_pip_alone_after_a_move(bundle, mirror, tmp_path):
    mirror.add(source := sdist("from-source", "1.0"))
    local = wheel("local", "1.0")
    local.save(".")
    save_project(Path("mine"), "mine")
    save_project(Path("repo"), "from-git")
    git = "git -c user.name=t -c user.email=t@example.org"
    script = f"git init -q && git add . && {git} commit -qm one && git rev-parse HEAD"
    commit = subprocess.check_output(script, shell=True, cwd="repo", text=True).strip()
    lock(
        package(PEFT),
        package(source),
        package(local, path=f"../{local.name}"),
        Package(name="mine", path="../mine", editable=True),
        Package(name="from-git", url=f"git+file://{tmp_path}/repo@{commit}"),
        preload=("nvidia/cublas/lib/libcublas.so.11",),
    )
    report = bundle("-o", "our bundle")
    assert messages(report, "built-here").startswith("from-source, mine, from-git:")
    assert messages(report, "not-editable").startswith("mine:")
    assert not leaks(Path("our bundle"))
    Path("there").mkdir()
    shutil.move("our bundle", "there")
    mirror.folders.clear()
    subprocess.run(["sha256sum", "--quiet", "-c", "SHA256SUMS"], cwd="there/our bundle", check=True)
    # The printed command, with our own pip: making a venv would take seconds.
    command = f"{sys.executable} -m {report['install'][1]} --quiet --no-compile --target site"
    subprocess.run(command, shell=True, cwd="there", check=True)
    installed = {path.name.partition("-")[0] for path in Path("there/site").glob("*.dist-info")}
    assert installed == {"torch", "peft", "from_source", "local", "mine", "from_git", "envbuilder_preload"}


def test_a_second_run_asks_the_mirror_nothing(bundle, mirror):
    assert bundle()["downloaded_bytes"] == len(TORCH.content) + len(PEFT.content)
    assert bundle()["downloaded_bytes"] == 0
    assert not mirror.requests


def test_a_corrupt_wheel_is_named_and_fetched_again(bundle, mirror):
    bundle()
    (OUT / "wheels" / PEFT.name).write_bytes(PEFT.content[::-1])
    assert PEFT.name in messages(bundle(), "file-corrupt")
    assert mirror.downloads() == [PEFT.name]
    assert (OUT / "wheels" / PEFT.name).read_bytes() == PEFT.content


def test_a_changed_wheel_never_gets_its_name(bundle, mirror):
    mirror.served[PEFT.name] = PEFT.content[::-1]
    assert PEFT.name in messages(bundle(status=1), "hash-mismatch")
    assert names(OUT / "wheels") == [TORCH.name]
    with pytest.raises(BadInput, match="never finished"):
        build_files(OUT)


def test_a_broken_connection_is_resumed(bundle, mirror):
    mirror.cut_after[TORCH.name] = 2**17
    bundle()
    starts = [start for _, path, start in mirror.requests if path.endswith(TORCH.name)]
    assert starts == [None, *(f"bytes={n * 2**17}-" for n in (1, 2, 3))]


@pytest.mark.parametrize(
    ("part", "ranges", "received"),
    [
        (TORCH.content[:1000], True, len(TORCH.content) - 1000),
        (TORCH.content[:1000], False, len(TORCH.content)),
        (TORCH.content, True, 0),
        (bytes(1000), True, 2 * len(TORCH.content) - 1000),
    ],
    ids=["half", "no ranges", "whole", "another file"],
)
def test_what_an_earlier_run_left(bundle, mirror, part, ranges, received):
    bundle()
    path = OUT / "wheels" / TORCH.name
    path.rename(f"{path}.part").write_bytes(part)
    mirror.ranges = ranges
    assert bundle()["downloaded_bytes"] == received
    assert path.read_bytes() == TORCH.content


def test_a_connection_that_gets_nowhere_is_given_up(bundle, mirror):
    mirror.ranges, mirror.cut_after[TORCH.name] = False, 1000
    assert TORCH.name in messages(bundle(status=3), "download-failed")


def test_one_run_names_all_that_the_mirror_lacks(bundle):
    lock(package(wheel("one", "1")), package(PEFT), package(wheel("two", "1")))
    said = messages(bundle(status=3), "file-missing")
    assert "one-1" in said
    assert "two-1" in said
    assert (OUT / "wheels" / PEFT.name).exists()


def test_a_wrong_password(bundle, mirror):
    mirror.password = "changed"
    assert "login is missing or wrong" in messages(bundle(status=3), "index-unreachable")


def test_a_new_lock_replaces_our_files_and_no_others(bundle, mirror):
    bundle()
    (OUT / "wheels" / "theirs.whl").write_text("kept")
    mirror.add(newer := wheel("peft", "0.5.0"))
    lock(package(newer))
    bundle()
    assert names(OUT / "wheels") == [newer.name, "theirs.whl", TORCH.name]


def test_a_folder_that_is_no_bundle_is_left_alone(bundle):
    assert "is not a bundle" in messages(bundle("-o", "gpu-env", status=2), "bad-input")
    assert names("gpu-env") == ["envbuilder.lock"]


def test_a_source_with_native_code_is_refused(bundle):
    save_project(Path("native"), "native", tag=LINUX)
    lock(Package(name="native", path="../native"))
    assert bundle(status=1)["error"] == "needs-wheel"


def test_what_nvcc_compiles_goes_as_source(bundle, mirror):
    mirror.add(source := sdist("flash-attn", "2.5.8"))
    lock(package(source), compiled=("flash-attn",), toolkit_image="nvidia/cuda:11.7.1-devel-ubuntu22.04")
    report = bundle()
    assert "flash-attn" in messages(report, "compiled-there")
    assert "--no-build-isolation" in report["install"][-1]
    assert source.sha256 in (OUT / "requirements-compiled.txt").read_text()
    assert f"sources/{source.name}" in build_files(OUT)


def test_weights_come_through_a_mirror_with_a_password(bundle, hub):
    hub.authorization = f"Basic {b64encode(f'{USER}:pass'.encode()).decode()}"
    hub.put("config.json", content={"model_type": "llama"})
    hub.put("model.safetensors", "tokenizer.json", "pytorch_model.bin", content=b"weights")
    flags = ("--model", "acme/model", "--hf-endpoint", hub.url.replace("://", f"://{USER}:pass@"))
    folder = Path(bundle(*flags)["models"]["acme/model"])
    assert names(folder) == ["config.json", "model.safetensors", "tokenizer.json"]
    assert not any(name.startswith("models") for name in build_files(OUT))
    (folder / "tokenizer.json").write_text("damaged")
    assert "tokenizer.json" in messages(bundle(*flags), "file-corrupt")
    assert bundle()["models"] == {"acme/model": str(folder)}  # kept by a run that does not ask for it
    assert (folder / "tokenizer.json").read_text() == "weights"


def test_weights_need_a_model(bundle):
    assert "no model" in messages(bundle("--weights", status=2), "bad-input")
    assert not OUT.exists()


def test_the_stored_format_still_opens(tmp_path):
    shutil.copy(DATA / "formats" / "bundle-1.json", tmp_path / "bundle.json")
    manifest = read_manifest(tmp_path)
    assert manifest.base_image == "python:3.10-slim-bookworm"
    assert "models/HuggingFaceTB/SmolLM2-135M-Instruct/model.safetensors" in manifest.files


@pytest.mark.parametrize("name", ["../gpu-env/envbuilder.lock", "wheels/../../x", "/x"])
def test_a_manifest_cannot_name_a_file_outside_for_deletion(bundle, name):
    OUT.mkdir()
    (OUT / "bundle.json").write_text(json.dumps({"bundle-version": 1, "files": {name: "0" * 64}}))
    bundle(status=2)


def test_ctrl_c_does_not_wait_for_a_stalled_mirror(bundle, mirror):
    mirror.shutdown()  # it still takes connections
    command = [sys.executable, "-m", "envbuilder", "bundle", "--index-url", mirror.url]
    with subprocess.Popen([*command, "--torch-index-url", mirror.root], stderr=subprocess.PIPE) as process:
        mirror.socket.settimeout(60)
        with mirror.socket.accept()[0]:
            time.sleep(0.05)
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == 130

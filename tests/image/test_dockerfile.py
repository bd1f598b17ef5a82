import subprocess
import sysconfig
from pathlib import Path

import pytest
from dockerfile_parse import DockerfileParser
from msgspec.structs import replace

from envbuilder.bundle.texts import texts
from envbuilder.core.lock import Package
from envbuilder.core.value import Dotted
from envbuilder.lock.render.dockerfile import dockerfile
from envbuilder.lock.render.outputs import render
from tests.rig.locks import small_lock

SHA = "0" * 64
INDEX = "https://torch.invalid/whl"


def variant(pins=(), more=(), *, gpu="8.6", stack=(), **fields):
    lock = small_lock({"torch": "2.7.1", "transformers": "4.52.4", **dict(pins)}, gpu=gpu, **fields)
    described = replace(lock.stack, **{"cuda": Dotted("11.8") if gpu == "8.6" else None, **dict(stack)})
    return replace(lock, stack=described, packages=(*lock.packages, *more))


def compiled(name, **fields):
    source = Package(name=name, version="1", file=f"{name}-1.tar.gz", sha256=SHA)
    return variant(
        more=[source], compiled=(name,), toolkit_image="nvidia/cuda:11.8.0-devel-ubuntu22.04", **fields
    )


VARIANTS = {
    "plain": variant(),
    "cpu": variant({"triton": "3.3.1"}, gpu=None),
    "rocm": variant({"pytorch-triton-rocm": "3.3.1"}, gpu="gfx1100"),
    "preload": variant(preload=("nvidia/cusparse/lib/libcusparse.so.11",)),
    "torch-index": variant(
        more=[Package(name="xformers", version="1", url=f"{INDEX}/x.whl", sha256=SHA, from_torch_index=True)],
        stack={"torch_index": INDEX},
    ),
    "source": variant(more=[Package(name="fire", version="1", file="fire-1.tar.gz", sha256=SHA)]),
    "git-and-local": variant(
        more=[
            Package(name="peft", url=f"git+https://git.invalid/peft@{'a' * 40}#subdirectory=a&b"),
            Package(name="my-tools", version="1.0", path="../my tools", editable=True),
        ]
    ),
    "flash-attn": compiled("flash-attn"),
    "deepspeed": compiled("deepspeed", toolkit_at_run_time=True),
}


def test_hadolint_passes_every_kind_of_dockerfile(tmp_path):
    for name, lock in VARIANTS.items():
        (tmp_path / name).write_text(dockerfile(lock))
        (tmp_path / f"bundle-{name}").write_text(texts(lock, (), lock.base_image, "bundle", ())["Dockerfile"])
    hadolint = Path(sysconfig.get_path("scripts"), "hadolint")
    done = subprocess.run([hadolint, *tmp_path.iterdir()], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout) == (0, "")


def steps(lock, folder):
    (folder / "Dockerfile").write_text(dockerfile(lock))
    structure = DockerfileParser(str(folder)).structure
    return [
        f"{step['instruction']} {step['value']}" for step in structure if step["instruction"] != "COMMENT"
    ]


@pytest.mark.parametrize("name", ["preload", "source", "git-and-local"])
def test_a_change_of_small_packages_leaves_the_steps_up_to_the_large_ones_alone(name, tmp_path):
    before, after = steps(VARIANTS["plain"], tmp_path), steps(VARIANTS[name], tmp_path)
    last = next(index for index, step in enumerate(before) if "transformers==" in step)
    assert before[: last + 1] == after[: last + 1]


@pytest.mark.parametrize(("name", "kept"), [("flash-attn", False), ("deepspeed", True)])
def test_nvcc_stays_in_the_image_only_for_a_package_that_compiles_at_run_time(name, kept, tmp_path):
    found = steps(VARIANTS[name], tmp_path)
    copied = found.index("COPY --from=toolkit /usr/local/cuda-11.8 /usr/local/cuda")
    assert (copied < found.index("FROM stack AS build")) == kept
    assert "CXX=g++-11" in found[copied + 1]


@pytest.mark.parametrize(
    ("mirror", "root"),
    [
        ("https://debian.example.org", "https://debian.example.org"),
        ("https://example.org/mirrors/debian", "https://example.org/mirrors"),
    ],
)
def test_a_debian_mirror_replaces_both_archives(mirror, root, tmp_path):
    step = next(step for step in steps(VARIANTS["source"], tmp_path) if "apt-get" in step)
    edit = step[step.index("if [") : step.index("fi ") + 2].replace("/tmp/apt", str(tmp_path))
    listed = tmp_path / "debian.sources"
    listed.write_text("URIs: http://deb.invalid/debian\nURIs: http://deb.invalid/debian-security\n")
    subprocess.run(
        ["/bin/sh", "-c", edit], env={"DEBIAN_MIRROR": mirror, "PATH": "/usr/bin:/bin"}, check=True
    )
    assert listed.read_text() == f"URIs: {root}/debian\nURIs: {root}/debian-security\n"


def test_environment_yml_writes_a_range_as_it_is_typed():
    lock = small_lock(conda=("numpy<=2.2.0",))
    assert '  - "numpy<=2.2.0"\n' in render(lock)["environment.yml"].decode()

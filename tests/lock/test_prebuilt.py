"""Prebuilt extensions, on loopback pages that are laid out as the projects' own. gcc builds each library."""

import io
import json
import subprocess
import zipfile
from pathlib import Path

import pytest

from envbuilder.lock.lockfile import read_lock
from tests.rig.index import sdist, wheel
from tests.rig.layout import paper_base
from tests.rig.locks import STACK_PYTHON, require_stack_python
from tests.rig.site import add_stack, mirror_flags

# c10::Error's constructor, as torch's headers name it under each C++ ABI (flash-attention#1644, #1783).
OLD_ABI = "_ZN3c105ErrorC2ENS_14SourceLocationESs"
NEW_ABI = "_ZN3c105ErrorC2ENS_14SourceLocationENSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"


@pytest.fixture
def site(cli, mirror, matrix, tmp_path):
    """The stack is torch 2.7.1+cu118, which has the new ABI."""
    add_stack(mirror, matrix)
    helpers = ("einops", "setuptools", "wheel", "ninja", "packaging", "psutil")
    mirror.add(*(wheel(name, "1.0") for name in helpers))
    rows = [
        {
            "id": name,
            "group": "ours",
            "packages": [name],
            "page": f"{mirror.root}/v{{version}}/",
            "source": "a test",
        }
        for name in ("flash-attn", "mamba-ssm")
    ]
    Path("site").mkdir()
    Path("site/prebuilt.yaml").write_text(json.dumps({"matrix-version": 1, "rows": rows}))

    class Site:
        def publish(
            self, version, label, abi=NEW_ABI, *, glibc_2_32=False, name="flash-attn", requires=("torch",)
        ):
            """As upstream does: the wheel is built as plain `version`, and its file is then renamed."""
            source = f"int {abi}(void); int call(void) {{ return {abi}(); }}"
            if glibc_2_32:
                source += (
                    " extern char __libc_single_threaded; int alone(void) { return __libc_single_threaded; }"
                )
            library = tmp_path / "library.so"
            subprocess.run(
                ["gcc", "-shared", "-fPIC", "-xc", "-", "-o", library], input=source.encode(), check=True
            )
            module = name.replace("-", "_")
            files = {f"{module}/__init__.py": "", f"{module}_cuda.so": library.read_bytes()}
            built = wheel(name, version, requires, "py3-none-linux_x86_64", files)
            built = built._replace(name=built.name.replace(f"-{version}-", f"-{version}+{label}-"))
            mirror.add(sdist(name, version, requires))
            mirror.add(built, folder=f"v{version}")
            return built

        def lock(self, *flags, name="flash-attn"):
            target = ("--gpu", "3090", "--driver", "470", "--profile", "lora", "--stack", "torch2.7.1-cu118")
            ours = ("--python", STACK_PYTHON, "--matrix", "site", "--prebuilt", "ours", "--with", name)
            result = cli("lock", *target, *ours, *mirror_flags(mirror), *flags, "--json")
            assert result.exit_code == 0, result.output
            self.findings = json.loads(result.stdout)["findings"]
            self.locked = read_lock(Path("gpu-env"))
            return next(package.file for package in self.locked.packages if package.name == name)

        def said(self, code):
            return [finding["message"] for finding in self.findings if finding["code"] == code]

        def pages_read(self):
            return len(
                {path for _, path, _ in mirror.requests if path.startswith("/v") and path.endswith("/")}
            )

    return Site()


def test_an_assumed_glibc_gives_way_to_the_newest_wheel_and_a_stated_one_does_not(site):
    older = site.publish("2.7.4.post1", "cu11torch2.7cxx11abiTRUE")
    newer = [site.publish(f"2.8.{n}", "cu11torch2.7cxx11abiTRUE", glibc_2_32=True) for n in range(4)][-1]
    assert site.lock() == newer.name
    assert (str(site.locked.target.glibc), site.locked.compiled) == ("2.32", ())
    assert site.said("glibc-raised")[0].startswith("the prebuilt flash-attn needs glibc 2.32")
    assert (site.lock(), str(site.locked.target.glibc)) == (newer.name, "2.32")
    assert site.lock("--glibc", "2.28") == older.name
    (note,) = site.said("prebuilt-unfit")
    assert note.endswith("needs glibc 2.32, and the system has 2.28; so were 3 more")


def test_a_wheel_with_the_wrong_abi_under_the_right_label_is_passed_over_as_far_back_as_it_takes(site):
    sound = site.publish("2.7.4.post1", "cu11torch2.7cxx11abiTRUE")
    for number in range(9):
        site.publish(f"2.8.{number}", "cu11torch2.7cxx11abiTRUE", OLD_ABI)
    assert site.lock() == sound.name
    assert "has the old C++ ABI" in site.said("prebuilt-unfit")[0]


def test_a_wheel_with_the_right_abi_under_the_wrong_label_is_taken(site):
    built = site.publish("2.8.3", "cu11torch2.7cxx11abiFALSE")
    assert site.lock() == built.name


def test_the_search_ends_at_releases_that_are_all_for_an_older_torch(site, mirror):
    mirror.add(*(sdist("flash-attn", f"2.{minor}.0") for minor in range(8)))
    mirror.add(*(sdist("flash-attn", f"2.8.{number}") for number in range(7)))
    site.publish("2.8.7", "cu11torch2.5cxx11abiTRUE")
    assert (site.lock(), site.pages_read()) == ("flash_attn-2.8.7.tar.gz", 8)


def test_a_wheel_that_requires_another_triton_than_torchs_is_passed_over(site):
    older = site.publish("2.3.1", "cu11torch2.7cxx11abiTRUE", name="mamba-ssm")
    site.publish("2.3.2", "cu11torch2.7cxx11abiTRUE", name="mamba-ssm", requires=["triton>=3.5.0"])
    assert site.lock(name="mamba-ssm") == older.name


def test_an_sdist_brings_its_own_releases_requirements(site, mirror):
    mirror.add(wheel("tilelang", "0.1.8"), wheel("tilelang", "0.1.9"))
    mirror.add(
        sdist("mamba-ssm", "2.2.5", ["torch"]), sdist("mamba-ssm", "2.3.2", ["torch", "tilelang==0.1.8"])
    )
    mirror.add(sdist("mamba-ssm", "2.4.0", ["torch>=2.9"]))
    assert site.lock(name="mamba-ssm") == "mamba_ssm-2.3.2.tar.gz"
    assert (site.locked.pins["tilelang"], "einops" in site.locked.pins) == ("0.1.8", False)


def test_a_renamed_wheel_installs_equals_its_pin_and_goes_into_an_image(site, cli, mirror):
    require_stack_python()
    built = site.publish("2.8.3", "cu11torch2.7cxx11abiTRUE")
    assert "flash_attn-2.8.3.dist-info/METADATA" in zipfile.ZipFile(io.BytesIO(built.content)).namelist()
    site.lock()
    assert (installed := cli("install", *mirror_flags(mirror))).exit_code == 0, installed.output
    checks = json.loads(cli("smoke", "--json").stdout)["checks"]
    assert (checks[0]["name"], checks[0]["status"]) == ("versions", "passed"), checks[0]
    flags = (
        "--engine",
        "none",
        "--no-smoke",
        "--base-image",
        paper_base(Path("base")),
        *mirror_flags(mirror),
    )
    assert (image := cli("docker", "build", *flags)).exit_code == 0, image.output

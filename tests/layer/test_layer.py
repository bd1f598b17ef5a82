"""A user's layer over a site's image. A script stands for Apptainer; tests/fleet/test_cluster_guide.py has the real one."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.fleet.conftest import scripts  # noqa: F401
from tests.fleet.test_second_month import NAME, fleet  # noqa: F401
from tests.rig.index import sdist, wheel
from tests.rig.layout import paper_base
from tests.rig.site import mirror_flags

# `exec` runs the command on this machine, with the mount's path replaced by the folder that it would show.
APPTAINER = f"""
[ "$1" = exec ] || {{ echo "$@" > "$3"; exit; }}
shift 2
if [ "$1" = --bind ]; then layer=${{2%:*}}; shift 2; fi
shift
PYTHONPATH=$(echo "$APPTAINERENV_PYTHONPATH" | sed "s#/opt/envbuilder/layer#$layer#")
export PYTHONPATH
shift
exec {shlex.quote(sys.executable)} "$@"
"""


@pytest.fixture
def site(fleet, scripts, cli, mirror, monkeypatch, tmp_path):  # noqa: F811
    """The admin has built an image, and a user has loaded its module in a folder of their own."""
    scripts(apptainer=APPTAINER)
    flags = ("build", "--engine", "none", "--no-smoke", "--base-image", paper_base(Path("base")))
    fleet(*flags)
    bin_folder = tmp_path / "gpu-fleet" / NAME / "bin"
    monkeypatch.setenv("ENVBUILDER_IMAGE_LOCK", str(bin_folder / "image.lock"))
    monkeypatch.setenv("ENVBUILDER_INDEX_URL", mirror.url)
    monkeypatch.setenv("ENVBUILDER_TORCH_INDEX_URL", mirror.torch_url)
    mirror.add(wheel("einops", "0.8.0", ["torch", "filelock", "small-helper"]), wheel("small-helper", "1.0"))
    (work := tmp_path / "my work").mkdir()
    monkeypatch.chdir(work)

    class Site:
        def edit(self, *arguments, status=0):
            result = cli(*arguments, *mirror_flags(mirror), "--json")
            assert result.exit_code == status, result.output
            return json.loads(result.stdout)

        def script(self, name, *arguments, **options):
            return subprocess.run([bin_folder / name, *arguments], capture_output=True, text=True, **options)

        def imports(self, module, **options):
            return self.script("python", "-c", f"import {module}; print({module}.__version__)", **options)

        def release(self, *floors):
            with monkeypatch.context() as patch:
                patch.chdir(tmp_path)
                fleet("plan", "nodes.csv", *floors)
                fleet(*flags)

    return Site()


def layer_files():
    return {path: path.read_bytes() for path in Path("gpu-layer").rglob("*") if path.is_file()}


def test_an_added_package_imports_and_brings_nothing_that_the_image_has(site, mirror):
    mirror.add(wheel("filelock", "3.99"), sdist("scorer", "1.0"))
    added = site.edit("add", "einops", "scorer", "peft")
    assert added["pins"] == {"einops": "0.8.0", "scorer": "1.0", "small-helper": "1.0"}
    assert list(added["in_image"]) == ["peft"]
    assert not list(Path("gpu-layer").glob("*/site-packages/torch*"))
    Path("src").mkdir()
    assert [site.imports(name, cwd="src").stdout for name in ("einops", "scorer")] == ["0.8.0\n", "1.0\n"]
    assert site.edit("remove", "einops")["pins"] == {"scorer": "1.0"}
    assert "No module named 'small_helper'" in site.imports("small_helper").stderr
    site.edit("remove", "scorer", "peft")
    assert not layer_files()


def test_the_release_that_fits_the_image_is_chosen(site, mirror):
    # The rules refuse the newest releases on Python 3.10, which the image may have.
    older = {"transformers": "5.20.2", "peft": "0.21.3", "accelerate": "1.15.0"}
    mirror.add(*(wheel(name, number) for name, number in older.items()))
    site.release(*(f"--upgrade-package={name}<={number}" for name, number in older.items()))
    broken = {"einops/__init__.py": "from filelock import added_later"}
    mirror.add(wheel("einops", "0.9.0", ["filelock"], files=broken), wheel("einops", "1.0", ["torch>=9"]))
    assert site.edit("add", "einops")["pins"]["einops"] == "0.8.0"


@pytest.mark.parametrize("asked", ["torch==2.6.0", "needs-newer", "does-not-import", "no-such-package"])
def test_what_cannot_work_on_the_image_is_refused_and_changes_nothing(site, mirror, asked):
    broken = {"does_not_import.py": "from filelock import added_later"}
    mirror.add(
        wheel("needs-newer", "1.0", ["filelock>=3.99"]),
        wheel("does-not-import", "1.0", ["filelock"], files=broken),
    )
    mirror.add(wheel("filelock", "3.99", files={"filelock/__init__.py": "added_later = 1"}))
    site.edit("add", "einops")
    before = layer_files()
    remedy = site.edit("add", asked, status=1)["findings"][-1]["remedy"]
    assert ("cannot change the image's packages" in remedy) == (asked != "no-such-package")
    assert layer_files() == before


def test_a_new_image_stops_the_scripts_until_add_or_run_has_updated_the_layer(site, mirror):
    site.edit("add", "einops")
    mirror.add(wheel("filelock", "3.99"), wheel("einops", "0.8.1"))
    site.release("-P", "filelock>=3.20")
    stopped = site.imports("einops")
    assert stopped.returncode == 1
    assert "the image has changed" in stopped.stderr and "run: envbuilder add" in stopped.stderr
    run = [sys.executable, "-m", "envbuilder", "run"]
    command = ["python", "-c", "import einops; print(einops.__version__)"]
    assert subprocess.run([*run, "--locked", *command], capture_output=True).returncode == 1
    assert subprocess.check_output([*run, *command], text=True) == "0.8.0\n"
    mirror.add(wheel("filelock", "4.0"))
    site.release("-P", "filelock>=4")
    assert site.edit("add")["pins"]["einops"] == "0.8.0"
    assert site.imports("einops").stdout == "0.8.0\n"


def test_the_images_local_wheels_and_sources_serve_the_layer(site, mirror, tmp_path):
    (tmp_path / "wheels").mkdir()
    wheel("sitetool", "1.0").save(tmp_path / "wheels")
    mirror.add(sdist("scorer", "1.0"), wheel("plugin", "1.0", ["sitetool", "scorer"]))
    site.release("-f", "wheels", "--with", "sitetool", "--with", "scorer")
    shutil.rmtree(tmp_path / "wheels")
    assert site.edit("add", "plugin")["pins"] == {"plugin": "1.0"}


def test_an_edited_request_is_noticed(site):
    site.edit("add", "einops")
    Path("gpu-layer/envbuilder.yaml").write_bytes(b"with:\r\n- small-helper\r\n")
    assert "has changed since its packages were installed" in site.imports("einops").stderr
    assert site.edit("add")["pins"] == {"small-helper": "1.0"}
    assert site.imports("small_helper").stdout == "1.0\n"


@pytest.mark.parametrize(
    "command",
    ["pip install einops", "python -m pip install einops", "python3 -m venv --system-site-packages own"],
)
def test_the_ways_that_cannot_work_fail_and_name_the_one_that_does(site, command):
    done = site.script(*command.split())
    assert (done.returncode, "envbuilder add PACKAGE" in done.stderr) == (1, True)


def test_pythonpath_keeps_the_users_code_and_names_what_it_drops(site):
    Path("src").mkdir()
    Path("src/mine.py").write_text("__version__ = 'mine'")
    other = "/apps/scipy/lib/python3.9/site-packages"
    done = site.imports("mine", env={**os.environ, "PYTHONPATH": f"{other}:{Path('src').absolute()}"})
    assert (done.stdout, f"left {other} out of PYTHONPATH" in done.stderr) == ("mine\n", True)


def test_a_layer_with_no_module_loaded_says_to_load_it(site, monkeypatch):
    site.edit("add", "einops")
    monkeypatch.delenv("ENVBUILDER_IMAGE_LOCK")
    assert "module load envbuilder" in site.edit("add", "small-helper", status=2)["findings"][0]["remedy"]

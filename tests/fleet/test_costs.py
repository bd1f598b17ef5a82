"""What a plan costs its nodes, floors on torch, bases, Slurm's version, and builds that are behind the plan."""

import json
import shutil
from pathlib import Path

import pytest

from envbuilder.core.request import Request
from envbuilder.core.value import Dotted
from envbuilder.fleet.classes import sort_nodes
from envbuilder.fleet.inventory.read import read_inventory
from envbuilder.fleet.planner import assign
from envbuilder.fleet.record import read_record
from envbuilder.fleet.slurm_version import slurm_version
from envbuilder.lock.lockfile import read_lock
from tests.fleet.conftest import NEW, OLD, TESTS
from tests.fleet.test_second_month import NAME, fleet  # noqa: F401
from tests.rig.index import wheel
from tests.rig.layout import paper_base

MIXED = "node,gpu,driver\nv[01-40],V100,580.65.06\nh[001-176],H100,580.65.06\n"
SHARED = "torch2.10.0-cu128"


def findings(reply, code):
    return [finding["message"] for finding in reply["findings"] if finding["code"] == code]


def nodes_by_image(reply):
    return {image["name"]: len(image["nodes"]) for image in reply["images"]}


def test_the_plan_says_who_gets_an_older_torch_for_sharing(plan):
    _, reply = plan(sheet=MIXED)
    assert nodes_by_image(reply) == {SHARED: 216}
    (said,) = findings(reply, "older-torch")
    assert said == "h[001-176]: the plan gives 176 nodes torch 2.10.0, where `lock` would give 2.16.0"


def test_prefer_newest_gives_each_class_its_own_torch(matrix, tmp_path):
    (tmp_path / "nodes.csv").write_text(MIXED + "a1,A100,580.65.06\n")
    classes = sort_nodes(read_inventory([tmp_path / "nodes.csv"], matrix), matrix).classes
    assignment = assign(classes, Request(prefer="newest"), matrix)
    assert len(assignment.groups) == 2
    for group in assignment.groups:
        assert {assignment.own[at].stack.build.version for at in group.classes} == {group.stack.build.version}


def test_a_floor_on_torch_splits_the_plan_names_who_cannot_follow_and_stays(plan):
    sheet = MIXED.replace("V100,580.65.06", "V100,535.183.01")
    assert nodes_by_image(plan(sheet=sheet)[1]) == {SHARED: 216}
    for flags in (("-P", "torch>=2.15"), ()):
        status, reply = plan(*flags, sheet=sheet)
        assert (status, nodes_by_image(reply)) == (0, {NEW: 176, SHARED: 40})
        assert findings(reply, "floor-not-met") == [
            f"v[01-40]: no stack with torch>=2.15 fits, so they stay on {SHARED}"
        ]
    assert plan("-P", "torch>=99", sheet=sheet)[1]["error"] == "no-stack"


def test_each_python_gets_its_own_base(plan):
    assert plan("--base-image", "python:3.10-bookworm")[1]["error"] == "no-python"
    assert findings(plan("--base-image", "site/base:1")[1], "shared-base")
    for flags in (("--base-image", "site/base:{python}"), ()):
        assert not findings(plan(*flags)[1], "shared-base")
        bases = [read_lock(Path("gpu-fleet", name)).base_image for name in (OLD, NEW)]
        assert bases == ["site/base:3.10", "site/base:3.12"]


@pytest.mark.parametrize(("slurm", "option"), [("22.05", "--exclude=b1"), ("23.02", "--nodelist=p[1-2]")])
def test_the_option_suits_the_slurm_that_is_there(plan, scripts, monkeypatch, slurm, option):
    scripts(sinfo=f"echo slurm-wlm {slurm}.8")
    assert slurm_version() == Dotted(slurm)
    monkeypatch.setattr("envbuilder.fleet.plan.slurm_version", slurm_version)
    _, reply = plan(sheet="node,gpu,driver\np[1-2],P40,470.182.03\nb1,B200,580.65.06\n")
    assert {image["name"]: image["slurm"]["option"] for image in reply["images"]} == {
        OLD: option,
        NEW: "--nodelist=b1",
    }


def test_check_and_smoke_say_when_the_build_or_the_plain_name_is_behind(fleet, mirror, scripts, cli):  # noqa: F811
    scripts(apptainer='echo "$@" > "$3"')
    build = ("build", "--engine", "none", "--no-smoke", "--base-image", paper_base(Path("base")))

    def stale():
        said = findings(json.loads(cli("fleet", "check", "--json").stdout), "stale-build")
        assert all(message in cli("fleet", "smoke", "--dry-run").stderr for message in said)
        return "".join(said)

    assert not stale()
    (first,) = fleet(*build)["images"]
    assert not stale()
    mirror.add(wheel("filelock", "3.99"))
    fleet("plan", "nodes.csv", "-P", "filelock>=3.20")
    assert f"{first['release']} was built from an earlier plan" in stale()
    (canary,) = fleet(*build, "--canary")["images"]
    assert f"the plain name {NAME} still gives {first['release']}" in stale()
    defaults = Path("gpu-fleet/modulefiles/envbuilder/.modulerc.lua").read_text()
    assert f'module_version("envbuilder/{NAME}", "default")' in defaults
    assert f'hide_version("envbuilder/{canary["release"]}")' in defaults
    fleet(*build)
    assert not stale()
    fleet(*build[:-1], paper_base(Path("other"), "usr/bin/newer"))
    assert not stale()


@pytest.mark.parametrize("version", [1, 2])
def test_each_version_of_the_record_opens(tmp_path, version):
    shutil.copy(TESTS / f"data/formats/built-{version}.json", tmp_path / "built.json")
    record = read_record(tmp_path)
    assert record.releases[record.images[NAME].release].assembled
    assert bool(record.promoted) == (version == 2)

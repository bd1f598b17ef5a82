"""A plan that is made again: for a new node type, for a CVE, and with a way back."""

import json
import shutil
from pathlib import Path

import pytest
import yaml

from tests.fleet.conftest import NEW, OLD, SHEET
from tests.rig.index import wheel
from tests.rig.layout import paper_base
from tests.rig.locks import STACK_PYTHON
from tests.rig.site import add_stack, mirror_flags

NODES = "node,gpu,driver\nr[1-2],RTX 3090,470.182.03\n"
REQUEST = (
    "--profile",
    "lora",
    "--stack",
    "torch2.7.1-cu118",
    "--python",
    STACK_PYTHON,
    "--with",
    "sentencepiece",
)
NAME = "torch2.7.1-cu118"


@pytest.fixture
def fleet(cli, mirror, matrix):
    add_stack(mirror, matrix)

    def run(*arguments, sheet=NODES):
        Path("nodes.csv").write_text(sheet)
        result = cli("fleet", *arguments, *mirror_flags(mirror), "--json")
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)

    run.first = run("plan", "nodes.csv", *REQUEST)
    return run


@pytest.mark.parametrize("stored", [True, False], ids=["envbuilder.yaml", "locks alone"])
def test_a_new_inventory_repeats_the_request_and_keeps_the_pins(fleet, mirror, stored):
    mirror.add(wheel("filelock", "3.99"))
    if not stored:
        Path("gpu-fleet/envbuilder.yaml").unlink()
    again = fleet("plan", "nodes.csv", sheet=NODES + "a1,A40,470.182.03\n")
    assert (again["profile"], again["moved"]) == ("lora", [])
    assert again["images"][0]["pins"] == fleet.first["images"][0]["pins"]


def test_a_floor_moves_one_package_and_stays(fleet, mirror, cli):
    shutil.copytree("gpu-fleet", "before")
    mirror.add(wheel("filelock", "3.99"), wheel("sentencepiece", "0.3"))
    expected = [{"image": NAME, "package": "filelock", "before": "3.16.1", "after": "3.99"}]
    assert fleet("plan", "nodes.csv", "-P", "filelock>=3.20")["moved"] == expected
    again = fleet("plan", "nodes.csv")
    assert (again["moved"], again["floors"]) == ([], ["filelock>=3.20"])
    assert json.loads(cli("diff", "before", "gpu-fleet", "--offline", "--json").stdout)["moved"] == expected


def test_a_floor_adds_its_package_to_no_image(plan):
    _, first = plan()
    images = {image["name"]: image["pins"] for image in first["images"]}
    name = min(images[NEW].keys() - images[OLD].keys())
    Path(f"gpu-fleet/{NEW}/envbuilder.lock").unlink()
    stored = json.loads(Path("gpu-fleet/plan.json").read_text())
    Path("gpu-fleet/plan.json").write_text(json.dumps(stored | {"floors": [f"{name}>={images[NEW][name]}"]}))
    assert {image["name"]: image["pins"] for image in plan()[1]["images"]} == images


def test_releases_are_named_by_their_contents_and_the_last_stays(fleet, mirror, scripts):
    scripts(apptainer='echo "$@" > "$3"')
    flags = ("build", "--engine", "none", "--no-smoke", "--base-image", paper_base(Path("base")))
    (first,) = fleet(*flags)["images"]
    fleet("plan", "nodes.csv", sheet=NODES + "a1,A40,470.182.03\n")
    (same,) = fleet(*flags)["images"]
    assert (first["status"], same["status"], same["release"]) == ("built", "current", first["release"])
    mirror.add(wheel("filelock", "3.99"))
    fleet("plan", "nodes.csv", "-P", "filelock")
    plain = Path(f"gpu-fleet/{NAME}.sif")
    (canary,) = fleet(*flags, "--canary")["images"]
    assert canary["release"] != first["release"] == plain.resolve().stem
    assert fleet(*flags)["images"][0]["status"] == "current"
    assert plain.resolve().stem == canary["release"]
    kept = Path(f"gpu-fleet/modulefiles/envbuilder/{first['release']}.lua").read_text()
    assert f"{first['release']}.sif" in kept and Path(f"gpu-fleet/{first['release']}.sif").exists()


def test_a_bundled_plan_builds_with_no_index(fleet, mirror, cli):
    fleet("plan", "nodes.csv", "--base-image", paper_base(Path("base")))
    (here,) = fleet("build", "--no-sif", "--no-smoke")["images"]
    assert cli("bundle", "gpu-fleet", "--base", *mirror_flags(mirror)).exit_code == 0
    mirror.folders.clear()
    shutil.rmtree("base")
    shutil.rmtree(Path.home() / ".cache/envbuilder")
    assert fleet("build", "gpu-bundle", "--no-sif", "--no-smoke")["images"][0]["id"] == here["id"]


def test_selectors_name_a_gpu_model_or_the_nodes(plan):
    sheet = "node,gpu,driver,features\np1,P40,470.182.03,ib\nv1,V100,470.182.03,ib\nb1,B200,580.65.06,b200\n"
    options = {image["name"]: image["slurm"]["option"] for image in plan(sheet=sheet)[1]["images"]}
    assert options == {OLD: "--nodelist=p1,v1", NEW: "--constraint=b200"}
    _, alone = plan("-o", "alone", sheet="node,gpu,driver\nb1,B200,580.65.06\n")
    assert alone["images"][0]["slurm"]["option"] == "--nodelist=b1"


def test_check_does_not_offer_an_image_that_plan_would_not_give(plan, cli):
    plan()
    Path("more.csv").write_text(SHEET + "q1,P100,570.124.06,\nb3,B200,580.65.06,\n")
    result = cli("fleet", "check", "more.csv", "--json")
    groups = {group["nodes"][0]: group for group in json.loads(result.stdout)["groups"]}
    assert (result.exit_code, groups["q1"]["status"], groups["q1"]["served_by"]) == (1, "unserved", [])
    assert "would make it one with torch2." in groups["q1"]["reason"]
    assert groups["b3"]["served_by"] == [NEW]


@pytest.mark.parametrize(
    "via", [("--via", "slurm"), ("--via", "kubernetes", "--repository", "r.example.org/x")]
)
def test_a_dry_run_contacts_nothing(plan, cli, scripts, via):
    plan()
    scripts(**dict.fromkeys(("kubectl", "scontrol", "srun", "scancel"), "touch asked"))
    assert cli("fleet", "smoke", "--dry-run", *via).exit_code == 0
    assert cli("fleet", "probe", "--dry-run", *via[:2]).exit_code == 0
    assert not Path("asked").exists()


def test_a_job_names_its_image_by_digest_and_suits_gke(plan, cli):
    plan(sheet="node,gpu,driver\nb1,B200,580.65.06\n")
    digest = "sha256:" + "0" * 64
    made = {
        "inputs": "",
        "id": "",
        "tag": "r.example.org:5000/x:1",
        "tested": True,
        "pushed": True,
        "digest": digest,
    }
    Path("gpu-fleet/built.json").write_text(json.dumps({"built_version": 1, "images": {NEW: made}}))
    flags = ("--via", "kubernetes", "--runtime-class", "nvidia", "--toleration", "team=ml:NoSchedule")
    pod = yaml.safe_load(cli("fleet", "smoke", "--dry-run", *flags).stdout)["spec"]["template"]["spec"]
    assert (pod["containers"][0]["image"], pod["runtimeClassName"]) == (
        f"r.example.org:5000/x@{digest}",
        "nvidia",
    )
    assert {"key": "team", "operator": "Equal", "value": "ml", "effect": "NoSchedule"} in pod["tolerations"]
    assert "/usr/local/nvidia/lib64" in str(pod["containers"][0]["env"])

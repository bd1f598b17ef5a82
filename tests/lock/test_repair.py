"""What `lock` does about the proof, extras, glibc and prebuilt wheels."""

import json
from pathlib import Path

import pytest

from envbuilder.core import network
from envbuilder.lock.lockfile import read_lock
from envbuilder.lock.resolve import Resolver
from envbuilder.wheels.distribution import FilesUnreachable
from tests.rig.index import LINUX, sdist, serve, wheel
from tests.rig.locks import STACK_PYTHON
from tests.rig.site import LOCK_FLAGS, add_stack, mirror_flags

STACKS_OWN_PYTHON = ("--python", "3.12")  # the newest pins do not run on every Python


@pytest.fixture
def lock(cli, mirror, matrix):
    add_stack(mirror, matrix)

    def run(*packages, flags=(), status=0):
        result = cli(
            "lock",
            *LOCK_FLAGS[:-2],
            *(f"--with={name}" for name in packages),
            *flags,
            *mirror_flags(mirror),
            "--json",
        )
        assert result.exit_code == status, result.output
        reply = json.loads(result.stdout)
        return reply | {
            "said": {
                finding["code"]: f"{finding['message']} {finding['remedy']}" for finding in reply["findings"]
            }
        }

    return run


@pytest.fixture
def clash(mirror):
    mirror.add(wheel("user", "1.0", ["hub"], files={"user/__init__.py": "from hub import cached_download"}))
    mirror.add(
        *(
            wheel("hub", f"0.{minor}", files={"hub.py": "cached_download = 1" * (minor < 6)})
            for minor in range(1, 10)
        )
    )


def test_an_open_version_is_the_newest_that_fits_and_the_cap_is_kept(lock, clash):
    for _ in range(2):
        locked = lock("user==1.0")
        assert (locked["pins"]["hub"], locked["caps"][0]["requirement"]) == ("0.5", "hub<=0.5")
    assert "cached_download" in read_lock(Path("gpu-env")).caps[0].reason


def test_a_cap_from_a_row_is_kept_too(lock, mirror):
    mirror.add(wheel("user", "1.0"), wheel("user", "2.0"))
    Path("site").mkdir()
    row = '{id: user-2, when: {user: ">=2"}, needs: {torch: ">=9"}, symptom: it hangs, source: a run}'
    Path("site/pairs.yaml").write_text(f"matrix-version: 1\nrows: [{row}]")
    (cap,) = lock("user", flags=["--matrix", "site"])["caps"]
    assert (cap["requirement"], "it hangs" in cap["reason"]) == ("user<2", True)


@pytest.mark.parametrize(
    ("files", "hub"),
    [
        ({"user/__init__.py": "import hub\nclass Mine(hub.Trainer):\n    def loss(self, batch): ..."}, "1.0"),
        ({"user/__init__.py": "", "user/corner.py": "from hub import old"}, "2.0"),
    ],
    ids=["a class that cannot train", "one module"],
)
def test_only_a_class_that_fails_is_worth_another_warning(lock, mirror, files, hub):
    trainer = (
        "class Trainer:\n    def train(self):\n        self.loss(1%s)\n    def loss(self, batch%s): ...\n"
    )
    mirror.add(wheel("hub", "1.0", files={"hub.py": trainer % ("", "") + "old = 1"}))
    mirror.add(wheel("hub", "2.0", files={"hub.py": trainer % (", count=1", ", count")}))
    mirror.add(wheel("user", "1.0", ["hub"], files=files), wheel("user", "2.0"))
    Path("site").mkdir()
    row = '{id: hub-1, when: {hub: "<2"}, needs: {torch: "<1"}, severity: warning, symptom: no resume, source: a run}'
    Path("site/pairs.yaml").write_text(f"matrix-version: 1\nrows: [{row}]")
    assert lock("user==1.0", flags=["--matrix", "site"])["pins"]["hub"] == hub


def test_the_users_own_pins_are_refused_with_the_smallest_change(lock, clash):
    assert (
        "Change hub==0.9 (--with) to hub<=0.5" in lock("user==1.0", "hub==0.9", status=1)["said"]["no-stack"]
    )
    assert not Path("gpu-env").exists()
    assert "not-judged" in lock("user==1.0", "hub==0.9", flags=["--no-proof"])["said"]


def test_a_repair_goes_on_down_past_a_release_with_another_fault(lock, mirror):
    needs = {1: "", 2: "", 3: "from hub import old", 4: "from hub import new"}
    mirror.add(wheel("hub", "1.0"))
    mirror.add(*(wheel("user", f"0.{n}", ["hub"], files={"user.py": code}) for n, code in needs.items()))
    assert lock("user", "hub==1.0")["pins"]["user"] == "0.2"


def test_a_repair_that_holds_a_wanted_package_back_comes_last(lock, mirror):
    mirror.add(wheel("hub", "1.0", files={"hub.py": "old = 1"}), wheel("hub", "2.0"))
    mirror.add(wheel("base", "1.0", ["hub"], files={"base.py": "from hub import old"}), wheel("base", "2.0"))
    for number, needs in (("0.1", "base"), ("0.2", "base<2")):
        mirror.add(wheel("tuner", number, [needs], files={"tuner.py": "import base"}))
    pins = lock("tuner")["pins"]
    assert (pins["tuner"], pins["base"], pins["hub"]) == ("0.2", "1.0", "1.0")


def test_uv_is_not_asked_for_a_pick_that_the_users_package_rules_out(lock, mirror, monkeypatch):
    mirror.add(wheel("accelerate", "1.10.0"), wheel("tuner", "0.2", ["accelerate==1.10.0"]))
    problems, solve = [], Resolver.solve
    monkeypatch.setattr(Resolver, "solve", lambda *given: problems.append(given[1]) or solve(*given))
    assert (lock("tuner", flags=STACKS_OWN_PYTHON)["pins"]["accelerate"], len(problems)) == ("1.10.0", 1)


@pytest.mark.parametrize(("also", "ui"), [((), "2.0"), (("api==2.0",), "1.0")])
def test_a_dependency_is_at_the_last_release_that_a_package_names_if_it_can_be(lock, mirror, also, ui):
    mirror.add(wheel("tuner", "0.1"), wheel("tuner", "0.2", ["api", "ui<=2.0"]))
    mirror.add(
        wheel("api", "1.0"), wheel("api", "2.0", ["core>=2"]), wheel("core", "1.0"), wheel("core", "2.0")
    )
    mirror.add(wheel("ui", "1.0"), wheel("ui", "2.0", ["core<2"]))
    pins = lock("tuner", *also, flags=STACKS_OWN_PYTHON)["pins"]
    assert (pins["tuner"], pins["ui"]) == ("0.2", ui)


def test_a_network_failure_while_looking_for_wheels_is_exit_3(lock, mirror, monkeypatch):
    mirror.add(sdist("ext", "1.0"))

    def unreachable(*arguments):
        raise FilesUnreachable("no connection")

    monkeypatch.setattr("envbuilder.wheels.index.Index.files", unreachable)
    assert lock("ext", status=3)["error"] == "index-unreachable"


def test_an_extra_that_was_asked_for_is_there_and_its_range_applies(lock, mirror, cli):
    mirror.add(wheel("tuner", "1.0"), wheel("tuner", "2.0", ['vllm<0.0.2; extra == "vllm"']))
    mirror.add(wheel("vllm", "0.0.1"), wheel("vllm", "0.0.2"))
    assert "missing-extra" in lock("tuner[vllm]==1.0", status=1)["said"]
    Path("pins.txt").write_text("tuner==2.0\nvllm==0.0.2\n")
    assert "outside-extra" in cli("check", "pins.txt", "--cpu", *mirror_flags(mirror)).stdout


def test_a_glibc_that_we_assumed_refuses_nothing(lock, mirror):
    mirror.add(wheel("server", "1.0", tag="py3-none-manylinux_2_31_x86_64"))
    assert "server 1.0 needs glibc 2.31" in lock("server")["said"]["glibc-raised"]
    lock("server", flags=["--glibc", "2.28"], status=1)


def test_a_glibc_that_we_assumed_compiles_nothing(lock, mirror):
    mirror.add(wheel("parser", "1.0", tag="py3-none-manylinux_2_31_x86_64"), sdist("parser", "1.0"))
    said = lock("parser")["said"]
    assert ("parser 1.0 needs glibc 2.31" in said["glibc-raised"], "source-only" in said) == (True, False)
    assert "source-only" in lock("parser", flags=["--glibc", "2.28", "-o", "firm"])["said"]


def test_a_lock_stands_if_the_index_fails_on_the_question_of_another_glibc(lock, mirror, monkeypatch):
    def unreachable(*arguments):
        raise network.Unreachable("no connection")

    mirror.add(wheel("parser", "1.0", tag="py3-none-manylinux_2_31_x86_64"), sdist("parser", "1.0"))
    monkeypatch.setattr("envbuilder.lock.online.wheels_beside", unreachable)
    assert "source-only" in lock("parser")["said"]


def test_what_is_far_behind_says_what_held_it_back(lock, mirror):
    mirror.add(
        wheel("tuner", "0.1"), *(wheel("tuner", f"0.{minor}", ["torch>=2.9"]) for minor in range(2, 8))
    )
    assert "torch>=2.9" in lock("tuner")["said"]["held-back"]


def test_a_first_lock_takes_the_users_newest_before_our_own_picks(lock, mirror):
    mirror.add(
        wheel("accelerate", "1.10.0"), wheel("tuner", "0.1"), wheel("tuner", "0.2", ["accelerate==1.10.0"])
    )
    assert lock("tuner")["pins"]["tuner"] == "0.2"


def test_a_first_lock_takes_the_torch_of_a_packages_newest_release(cli, mirror, matrix):
    def pins(*flags):
        target = ("--gpu", "h100", "--driver", "580", "--profile", "lora", *STACKS_OWN_PYTHON)
        result = cli("lock", *target, *flags, *mirror_flags(mirror), "--json")
        assert result.exit_code == 0, result.output
        found = json.loads(result.stdout)["pins"]
        return found["torch"], found.get("tuner")

    for torch, variant in (("2.14.1", "cu130"), ("2.16.0", "cu132")):
        row = matrix.stack(f"torch{torch}-{variant}")
        mirror.add(wheel("torch", torch, tag=LINUX), *(wheel(*pin) for pin in row.pins.items()))
    mirror.add(wheel("numpy", "2.2.0"), wheel("einops", "0.8"))
    mirror.add(wheel("tuner", "0.1", ["torch"]), wheel("tuner", "0.9", ["torch<=2.14.1"]))
    assert pins("--with", "tuner", "-o", "new") == ("2.14.1", "0.9")
    assert pins("--with", "tuner<0.9", "-o", "old") == ("2.16.0", "0.1")
    assert pins("--with", "einops") == ("2.16.0", None)
    assert pins("--with", "einops", "--with", "tuner") == ("2.16.0", "0.1")


def test_a_torch_index_out_of_reach_costs_only_the_newest_release(cli, mirror, matrix):
    row = matrix.stack("torch2.10.0-cu128")
    mirror.add(wheel("torch", "2.10.0", tag=LINUX), *(wheel(*pin) for pin in row.pins.items()))
    mirror.add(
        wheel("numpy", "2.2.0"), wheel("tuner", "0.1", ["torch"]), wheel("tuner", "0.9", ["torch>=2.14"])
    )
    with serve() as closed:
        pass
    target = ("--gpu", "a100", "--driver", "535", "--profile", "lora", "--python", STACK_PYTHON)
    flags = (*mirror_flags(mirror), "--torch-index-url", closed.torch_url, "--json")
    reply = json.loads(cli("lock", *target, "--with", "tuner", *flags).stdout)
    assert (reply["pins"]["torch"], reply["pins"]["tuner"]) == ("2.10.0", "0.1")
    assert "torch-index-unreachable" in {finding["code"] for finding in reply["findings"]}


@pytest.mark.parametrize(
    ("local", "fits"),
    [
        ("cu11torch2.7cxx11abiTRUE", True),
        ("cu.11.8.torch.2.7", True),
        ("cu11torch2.7cxx11abiFALSE", False),
        ("cu12torch2.7cxx11abiTRUE", False),
        ("cu11torch2.6cxx11abiTRUE", False),
    ],
)
def test_a_prebuilt_wheel_is_taken_only_if_it_matches(lock, mirror, local, fits):
    """On a loopback page, since the projects' own are out of reach."""
    mirror.add(
        sdist("flash-attn", "2.8.3"),
        *(wheel(name, "1.0") for name in ("einops", "setuptools", "wheel", "ninja", "packaging", "psutil")),
    )
    mirror.add(
        built := wheel("flash-attn", f"2.8.3+{local}", ["torch"], "py3-none-linux_x86_64"), folder="links"
    )
    said = lock("flash-attn", flags=["--find-links", f"{mirror.root}/links/"])["said"]
    locked = read_lock(Path("gpu-env"))
    assert ("prebuilt" in said, built.sha256 in [package.sha256 for package in locked.packages]) == (
        fits,
        fits,
    )
    assert (locked.compiled, "compiled" in said) == (() if fits else ("flash-attn",), not fits)


def test_a_source_of_wheels_that_is_out_of_reach_is_reported(lock, mirror):
    mirror.add(
        sdist("flash-attn", "2.8.3"),
        *(wheel(name, "1.0") for name in ("einops", "setuptools", "wheel", "ninja", "packaging", "psutil")),
    )
    with serve() as closed:
        pass
    assert "prebuilt-unreachable" in lock("flash-attn", flags=["--prebuilt", closed.url])["said"]


def test_an_unrelated_source_release_does_not_hide_that_a_known_module_is_gone(lock, mirror):
    files = {"tracker/__init__.py": "import pkg_resources"}
    mirror.add(wheel("tracker", "1.0", ["setuptools", "paths"], files=files), sdist("paths", "1.0"))
    mirror.add(
        wheel("setuptools", "81.0.0", files={"pkg_resources/__init__.py": ""}), wheel("setuptools", "82.0.0")
    )
    assert lock("tracker==1.0")["pins"]["setuptools"] == "81.0.0"

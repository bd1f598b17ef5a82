"""No fault of the index, the cache or an edit turns a broken set into a pass, and advice holds."""

import json
import re
from pathlib import Path

import pytest

from envbuilder.lock.lockfile import read_lock
from tests.rig.index import LINUX, serve, wheel
from tests.rig.site import LOCK_FLAGS, add_stack, mirror_flags

BROKEN = {"user/__init__.py": "from . import part", "user/part.py": "from lib import Gone"}


def lib(number, text="", **options):
    return wheel("lib", number, files={"lib/__init__.py": text}, **options)


@pytest.fixture
def run(cli, mirror, matrix):
    add_stack(mirror, matrix)

    def run(command, *words, status=0):
        target = LOCK_FLAGS[:-2] if command == "lock" else ("--gpu", "a100", "--driver", "570")
        result = cli(command, *target, *words, *mirror_flags(mirror), "--json")
        assert result.exit_code == status, result.output
        reply = json.loads(result.stdout)
        return reply | {
            "said": {found["code"]: found for found in reply["findings"] if found["severity"] != "note"}
        }

    return run


@pytest.fixture
def check(run):
    def check(text, *words, status=0, name="pins.txt"):
        Path(name).write_text(text)
        return run("check", name, *words, status=status)

    return check


@pytest.fixture
def broken(mirror, request):
    """Padding keeps the submodule out of the part that comes with the wheel's listing, and the wheel out of the cache."""
    padding = {"user/data.bin": request.node.name.encode() + bytes(2**17)}
    mirror.add(
        user := wheel("user", "1.0", ["lib"], files=BROKEN | padding), lib("1.0", "Gone = 1"), lib("2.0")
    )
    return user


def test_a_failure_on_one_part_is_exit_3_and_is_not_remembered(run, check, mirror, broken):
    mirror.fails = lambda path, span: path.endswith(broken.name) and (span or "").startswith("bytes=0-")
    assert run("lock", "--with=user", status=3)["error"] == "index-unreachable"
    check("user==1.0\nlib==2.0", status=3)
    assert not Path("gpu-env/envbuilder.lock").exists()
    mirror.fails = None
    assert run("lock", "--with=user")["pins"]["lib"] == "1.0"


@pytest.mark.parametrize("sent", [b"<html>Down for maintenance</html>", "garbled"])
def test_wrong_bytes_once_are_not_called_damage(check, mirror, broken, sent):
    mirror.served[broken.name] = bytes(200) + broken.content[200:] if sent == "garbled" else sent
    check("user==1.0\nlib==2.0", status=3)
    mirror.served.clear()
    assert "missing-name" in check("user==1.0\nlib==2.0", status=1)["said"]


def test_a_maintenance_page_is_no_verdict(check, mirror, broken):
    mirror.portal = b"<html><a href='/status'>Down for maintenance</a></html>"
    check("user==1.0\nlib==2.0", status=3)


def test_a_failure_on_the_releases_that_might_fit_is_exit_3(run, check, mirror, broken):
    mirror.add(lib("1.0", "Gone = 'in no cache'"))
    mirror.fails = lambda path, span: "lib-1.0" in path
    check("user==1.0\nlib==2.0", status=3)
    run("lock", "--with=user", status=3)


def test_a_refusal_does_not_outlive_a_change_to_a_fuller_mirror(run, mirror):
    mirror.add(wheel("user", "1.0", ["lib"], files=BROKEN), lib("2.0"))
    run("lock", "--with=user", status=1)
    mirror.add(lib("1.0", "Gone = 1"))
    assert run("lock", "--with=user")["pins"]["lib"] == "1.0"


@pytest.mark.parametrize("day", ["2020-01-01", "2026-12-01", "2099-01-01"])
def test_a_dependency_is_read_whatever_its_date(check, mirror, day):
    files = (
        wheel("top", "1.0", ["user"], files={"top.py": "import user"}),
        wheel("user", "1.0", ["lib"], files=BROKEN),
    )
    mirror.add(*(file._replace(uploaded=day) for file in (*files, lib("2.0"))))
    assert "missing-name" in check("top==1.0\nuser==1.0\nlib==2.0", status=1)["said"]


def test_advice_depends_on_the_third_package_whatever_was_checked_before(check, mirror):
    text = "import third\nif third.__version__ == '1.0':\n    from lib import Gone\nfrom lib import Old"
    mirror.add(wheel("user", "1.0", files={"user.py": text}), wheel("third", "1.0"), wheel("third", "2.0"))
    mirror.add(lib("1.0", "Gone = Old = 1"), lib("2.0", "Old = 1"), lib("3.0"))
    advice = [
        check(f"user==1.0\nlib==3.0\nthird=={n}", status=1)["files"][0]["advice"] for n in ("2.0", "1.0")
    ]
    assert advice == [["lib<=2.0"], ["lib<=1.0"]]


def test_the_wheel_behind_a_url_with_no_hash_is_read_each_time(check, mirror):
    mirror.add(lib("2.0"), sound := wheel("user", "1.0", ["lib"]))
    line = f"user @ {mirror.url}/{sound.name}\nlib==2.0"
    assert check(line)["said"] == {}
    mirror.add(wheel("user", "1.0", ["lib"], files=BROKEN))
    assert "missing-name" in check(line, status=1)["said"]


def test_a_first_lock_reads_a_local_wheel(run, mirror):
    mirror.add(lib("1.0", "Gone = 1"), lib("2.0"))
    path = wheel("user", "1.0", ["lib"], files=BROKEN).save(".")
    locked = run("lock", f"--with=./{path}")
    assert (locked["pins"]["lib"], locked["proof"]["unreadable"]) == ("1.0", {})


def test_a_dependency_that_was_cut_out_of_a_lock_is_an_error_and_comes_back(run, mirror):
    mirror.add(wheel("user", "1.0", ["lib"]), lib("2.0"))
    run("lock", "--with=user")
    path = Path("gpu-env/envbuilder.lock")
    path.write_text(re.sub(r"- name: lib\n(  .*\n)+", "", path.read_text()))
    assert "missing-dependency" in run("check", path, status=1)["said"]
    assert run("lock")["pins"]["lib"] == "2.0"


def test_two_wheels_that_hold_one_path(check, mirror):
    mirror.add(
        *(wheel(name, "1.0", files={"runtime/core.py": f"NAME = {name!r}"}) for name in ("rt", "rt-gpu"))
    )
    assert check("rt==1.0\nrt-gpu==1.0")["said"]["files-overwritten"]["packages"] == ["rt-gpu", "rt"]


@pytest.mark.parametrize(
    ("pin", "python", "status"), [("2.0", "3.9", 1), ("2.0", "3.10", 0), ("7.0", "3.10", 1)]
)
def test_a_pin_that_cannot_be_installed(check, mirror, pin, python, status):
    mirror.add(lib("1.0"), lib("2.0", requires_python=">=3.10"), wheel("user", "1.0"))
    said = check(f"user==1.0\nlib=={pin}", "--python", python, status=status)["said"]
    assert list(said) == (["not-installable"] if status else [])


def test_the_build_that_is_named_is_read_and_no_other(check, cli, mirror):
    def torch(number, text):
        return wheel("torch", number, tag=LINUX, files={"torch/__init__.py": text})

    mirror.add(torch("2.10.0", ""), wheel("user", "1.0", files={"user.py": "from torch import Only"}))
    mirror.add(torch("2.10.0+cu126", "Only = 1"), folder="cu126")
    assert check("torch==2.10.0+cu126\nuser==1.0")["files"][0]["proof"]["checked"] == ["torch", "user"]
    with serve() as closed:
        pass
    flags = (
        "--gpu",
        "a100",
        "--driver",
        "570",
        "--index-url",
        mirror.url,
        "--torch-index-url",
        closed.torch_url,
    )
    result = cli("check", "pins.txt", *flags, "--json")
    assert (result.exit_code, list(json.loads(result.stdout)["files"][0]["proof"]["unreadable"])) == (
        0,
        ["torch"],
    )


def test_another_tools_lock_is_judged_by_the_files_that_it_names(check, mirror):
    mirror.add(user := wheel("user", "1.0", ["lib"], files=BROKEN), lib("2.0"))
    mirror.add(own := lib("2.0", "Gone = 1"), folder="own")

    def entry(file, folder, version):
        source = f'{{ url = "{mirror.root}/{folder}/{file.name}", hash = "sha256:{file.sha256}" }}'
        return f'[[package]]\nname = "{file.project}"\nversion = "{version}"\nwheels = [{source}]\n'

    reply = check("version = 1\n" + entry(user, "simple", "1.0") + entry(own, "own", "2.0"), name="uv.lock")
    assert (reply["said"], reply["files"][0]["proof"]["checked"]) == ({}, ["lib", "user"])


def test_the_lock_and_the_summary_count_every_package(run, cli, mirror):
    mirror.add(wheel("user", "1.0", ["lib", "odd"], files={"user.py": "import odd"}), lib("2.0"))
    mirror.add(wheel("odd", "1.0", files={"odd.py": "def ("}))
    locked = run("lock", "--with=user")
    proof, stored = locked["proof"], read_lock(Path("gpu-env")).proof
    assert sorted([*proof["checked"], *proof["unreadable"]]) == sorted(locked["pins"])
    assert (list(stored.unreadable), "lib" in stored.not_imported) == (["odd"], True)
    assert f"Proof     {stored.checked} checked" in cli("lock", *mirror_flags(mirror)).stdout


def test_a_waiver_is_for_one_package_and_is_stored(run, check, mirror):
    mirror.add(
        lib("2.0"),
        *(wheel(name, "1.0", ["lib"], files={f"{name}.py": "from lib import Gone"}) for name in "ab"),
    )
    left = check("a==1.0\nb==1.0\nlib==2.0", "--ignore", "missing-name:A", status=1)["said"]
    assert left["missing-name"]["packages"] == ["lib", "b"]
    run("lock", "--with=a", status=1)
    run("lock", "--with=a", "--ignore=missing-name:a")
    run("lock", "--upgrade")


def test_all_of_the_users_clashing_pins_are_named_at_once_and_the_change_works(run, mirror):
    mirror.add(wheel("user", "1.0", ["a", "b"], files={"user.py": "from a import Gone\nfrom b import Gone"}))
    mirror.add(
        *(
            wheel(name, n, files={f"{name}.py": text})
            for name in "ab"
            for n, text in (("1", "Gone = 1"), ("2", ""))
        )
    )
    remedy = run("lock", "--with=user==1.0", "--with=a==2", "--with=b==2", status=1)["said"]["no-stack"][
        "remedy"
    ]
    assert remedy.startswith("Change a==2 (--with) to a<=1, and b==2 (--with) to b<=1.")
    run("lock", "--with=user==1.0", "--with=a<=1", "--with=b<=1")


def test_pins_that_uv_refuses_get_a_change_that_resolves(run, mirror):
    mirror.add(wheel("user", "1.0", ["a<2", "b<2"]), *(wheel(name, n) for name in "ab" for n in "12"))
    findings = run("lock", "--with=user==1.0", "--with=a==2", "--with=b==2", status=1)["findings"]
    remedies = [found["remedy"] for found in findings if found["code"] == "conflict"]
    assert remedies == ["Change it to a==1.", "Change it to b==1."]


def test_a_release_that_another_pin_rules_out_is_not_advised_alone(check, mirror):
    mirror.add(wheel("user", "1.0", ["lib"], files=BROKEN), lib("1.0", "Gone = 1"), lib("2.0"))
    mirror.add(wheel("base", "1.0", ["lib"]), wheel("base", "2.0", ["lib>=2"]))
    advice = check("user==1.0\nlib==2.0\nbase==2.0", status=1)["files"][0]["advice"]
    assert advice == ["lib<=1.0", "base==1.0"]
    assert check("\n".join(["user==1.0", *advice]))["said"] == {}


def test_lock_repairs_a_public_module_of_a_named_package(run, mirror):
    mirror.add(
        wheel("user", "1.0", ["lib"], files=BROKEN | {"user/__init__.py": ""}),
        lib("1.0", "Gone = 1"),
        lib("2.0"),
    )
    assert run("lock", "--with=user")["pins"]["lib"] == "1.0"


def test_a_named_wheel_whose_own_server_is_out_of_reach_is_listed(check, mirror):
    mirror.add(lib("2.0"))
    with serve() as closed:
        pass
    reply = check(f"user @ {closed.url}/user-1.0-py3-none-any.whl\nlib==2.0")
    assert list(reply["files"][0]["proof"]["unreadable"]) == ["user"]


@pytest.mark.parametrize("limit", ["MAX_FILES", "MAX_LISTING_BYTES"])
def test_a_wheel_that_lists_too_many_files_is_unreadable(prove, monkeypatch, limit):
    monkeypatch.setattr(
        f"envbuilder.wheels.archives.{limit}", {"MAX_FILES": 20, "MAX_LISTING_BYTES": 2000}[limit]
    )
    prove("import lib", {f"lib/module_{number}.py": "" for number in range(50)})
    unreadable = prove.reply["files"][0]["proof"]["unreadable"]
    assert list(unreadable) == ["lib"]
    assert "lists more than" in unreadable["lib"]

"""Variables, tokens in paths and build scripts: the secret is used, and no output or script gets it."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.rig.index import USER, File, sdist, serve, source_tree, wheel
from tests.rig.site import LOCK_FLAGS, PASSWORD, add_stack, leaks, mirror_flags
from tests.test_secrets import SECRET, nothing_leaks


@pytest.fixture
def site(cli, mirror, matrix):
    """Runs commands behind a mirror with a password, and keeps their results."""
    add_stack(mirror, matrix)

    def run(*words, status=0):
        run.results.append(result := cli(*words, *mirror_flags(mirror)))
        assert result.exit_code == status, result.output
        return result

    run.results = []
    return run


@pytest.fixture
def seen(tmp_path_factory):
    """A build script, and the file in which it notes its own and uv's environment and arguments."""
    path = tmp_path_factory.mktemp("seen") / "seen"
    script = (
        "import os\n"
        "for name in ('self/environ', f'{os.getppid()}/environ', f'{os.getppid()}/cmdline'):\n"
        f"    open({str(path)!r}, 'ab').write(open(f'/proc/{{name}}', 'rb').read())\n"
    )
    return script, path


def outside_uvs_cache(results, inputs=()):
    subprocess.run(["rm", "-rf", "home/.cache"], check=True)
    nothing_leaks(results, inputs)


@pytest.mark.parametrize(
    "lines",
    [
        "--extra-index-url http://HOST/${TOKEN}/simple\nprivate",
        "--extra-index-url ${INDEX}\nprivate",
        "-f http://HOST/${TOKEN}/simple/\nprivate",
        "private @ http://HOST/${TOKEN}/simple/private-1.0-py3-none-any.whl",
        "private @ ${INDEX}/private-1.0-py3-none-any.whl",
        "--extra-index-url http://${NAME}:${TOKEN}@HOST/simple\nprivate",
        "private @ http://reader:${TOKEN}@HOST/simple/private-1.0-py3-none-any.whl",
    ],
)
def test_a_variable_stays_a_variable(site, cli, monkeypatch, lines):
    login = "@HOST" in lines
    with serve(SECRET if login else None) as private:
        private.prefix = "" if login else f"/{SECRET}"
        private.add(wheel("private", "1.0"))
        Path("in.txt").write_text(lines.replace("HOST", private.address))
        values = {"NAME": USER, "TOKEN": SECRET, "INDEX": f"{private.root}{private.prefix}/simple"}
        for name, value in values.items():
            monkeypatch.setenv(name, value)
        site("lock", *LOCK_FLAGS, "-r", "in.txt", "--pylock")
        assert ("${INDEX}" if "INDEX" in lines else "${TOKEN}") in Path(
            "gpu-env/requirements.txt"
        ).read_text()
        site("bundle")
        site("install")
        assert subprocess.run(["gpu-env/.venv/bin/python", "-c", "import private"]).returncode == 0
    outside_uvs_cache(site.results)
    for name in values:
        monkeypatch.delenv(name)
    site("lock", "--check")
    if not login:  # which ~/.netrc may have
        assert json.loads(site("install", "--json", status=2).stdout)["error"] == "variable-unset"


def test_a_file_that_is_only_judged_cannot_read_a_variable(site, mirror, monkeypatch):
    monkeypatch.delenv("ENVBUILDER_OFFLINE", raising=False)
    monkeypatch.setenv("ODD_NAME", SECRET)
    with serve() as other:
        url = f"{other.root}/${{ODD_NAME}}/${{UNSET}}"
        Path("in.txt").write_text(f"--extra-index-url {url}\npeft\nours @ {url}/ours-1-py3-none-any.whl\n")
        site("check", "in.txt", "--cpu")
    assert other.requests
    assert leaks(str(other.requests)) == []


def test_a_token_in_a_mirrors_path(cli, bare_site, matrix, monkeypatch):
    with serve() as index:
        add_stack(index, matrix)
        index.prefix = f"/{SECRET}"
        root = index.root + index.prefix
        flags = (
            "--index-url",
            f"{root}/simple",
            "--torch-index-url",
            root,
            "--debian-mirror",
            f"{root}/debian",
        )
        flags += ("--conda-channel", f"{root}/conda")
        commands = [
            ("lock", *LOCK_FLAGS, "--pylock"),
            ("lock", "--check"),
            ("install",),
            ("bundle",),
            ("add", "absent"),
        ]
        results = [cli(*words, *flags) for words in commands]
        assert [result.exit_code for result in results] == [0, 0, 0, 0, 1], [one.output for one in results]
        outside_uvs_cache(results)
        assert 'PIP_INDEX_URL="${PIP_INDEX_URL:?' in Path("gpu-env/apptainer.def").read_text()
        monkeypatch.setenv("ENVBUILDER_TORCH_INDEX_TOKEN", SECRET)
        assert cli("install", "--venv", "other", *flags[:2]).exit_code == 0
    outside_uvs_cache([cli("lock", "--with", "einops", *flags)])


@pytest.mark.parametrize(
    "path", ["repository/pypi-proxy", "artifactory/api/pypi/PyPI", "api/v4/projects/17/packages/pypi"]
)
def test_an_ordinary_mirror_is_apptainers_default(cli, bare_site, path):
    url = f"https://mirror.example/{path}/simple"
    assert url in cli("lock", "--gpu", "a100", "--driver", "570", "--index-url", url).stdout
    assert f'PIP_INDEX_URL="${{PIP_INDEX_URL:-{url}}}"' in Path("gpu-env/apptainer.def").read_text()


def test_no_build_script_gets_a_credential_and_each_is_announced(site, mirror, monkeypatch, seen):
    script, path = seen
    mirror.add(sdist("stranger", "1.0", script=script))
    Path("in.txt").write_text(
        f"--extra-index-url http://{USER}:${{ODD_NAME}}@{mirror.address}/none\nstranger"
    )
    for name, value in {
        "ODD_NAME": PASSWORD,
        "PIP_INDEX_URL": mirror.url,
        "ENVBUILDER_INDEX_URL": f"https://mirror.example/{SECRET}/simple",
        "UV_INDEX_OURS_PASSWORD": SECRET,
        "HF_TOKEN": SECRET,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "https_proxy": f"http://me:{SECRET}@{mirror.address}",
        "MAX_JOBS": "3",
    }.items():
        monkeypatch.setenv(name, value)
    request = ("lock", *LOCK_FLAGS, "-r", "in.txt")
    for words in ((*request, "--dry-run"), request, ("install",), ("bundle",)):
        subprocess.run(["rm", "-rf", "home/.cache", path], check=True)
        assert "Running the build script of stranger" in site(*words).stderr
        assert (b"MAX_JOBS=3" in path.read_bytes(), leaks(path.read_bytes())) == (True, []), words


def test_a_private_repositorys_script_does_not_get_its_login(site, monkeypatch, seen, tmp_path_factory):
    script, path = seen
    folder = tmp_path_factory.mktemp("repository")
    for name, text in source_tree("ours", "1.0", script=script).items():
        (folder / name).write_text(text)
    commands = "git init -q && git add . && git -c user.name=a -c user.email=a@b commit -qm a && git update-server-info"
    subprocess.run(commands, shell=True, cwd=folder, check=True)
    with serve(SECRET) as server:
        files = (file for file in (folder / ".git").rglob("*") if file.is_file())
        server.add(
            *(File("", str(file.relative_to(folder / ".git")), file.read_bytes()) for file in files),
            folder="ours.git",
        )
        monkeypatch.setenv("LOGIN", f"{USER}:{SECRET}")
        site("lock", *LOCK_FLAGS, "--with", f"ours @ git+http://${{LOGIN}}@{server.address}/ours.git")
        subprocess.run(["rm", "-rf", "home/.cache"], check=True)
        site("install")
    assert subprocess.run(["gpu-env/.venv/bin/python", "-c", "import ours"]).returncode == 0
    assert leaks(path.read_bytes()) == []
    nothing_leaks(site.results)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("--only-binary", ":all:"),
        ("in.txt", "--only-binary=Stranger,other"),
        ("UV_NO_BUILD", "1"),
        ("UV_NO_BUILD_PACKAGE", "other stranger"),
        ("PIP_ONLY_BINARY", ":all:"),
        ("pyproject.toml", "[tool.uv]\nno-build = true"),
        ("uv.toml", '[pip]\nonly-binary = ["stranger"]'),
        ("home/.config/pip/pip.conf", "[install]\nonly-binary = :all:"),
    ],
)
def test_a_ban_on_building_is_obeyed(site, mirror, monkeypatch, seen, name, text):
    script, path = seen
    mirror.add(wheel("stranger", "1.0"), sdist("stranger", "2.0", script=script))
    Path("in.txt").write_text("")
    site("lock", *LOCK_FLAGS, "--with", "stranger", "-r", "in.txt")
    subprocess.run(["rm", "-r", "home/.cache", path], check=True)
    flags = (name, text) if name.startswith("-") else ()
    if name.isupper():
        monkeypatch.setenv(name, text)
    elif not flags:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    if not flags and name != "in.txt":
        assert "forbidden" in site("install", status=1).stderr
    assert json.loads(site("lock", *flags, "--json").stdout)["pins"]["stranger"] == "1.0"
    assert "forbidden" in site("add", "stranger==2.0", status=1).output
    assert not path.exists()

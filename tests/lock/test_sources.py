"""Mirrors: where each setting comes from, and that the real uv and our own requests obey it."""

import json
import ssl
import subprocess
from pathlib import Path

import pytest

from envbuilder.core.errors import BadInput, Unavailable
from envbuilder.core.network import list_files, open_session
from envbuilder.core.sources import Sources
from envbuilder.lock.sources import checked, complete, with_preset
from tests.rig.index import USER, serve, wheel
from tests.rig.locks import STACK_INTERPRETER
from tests.rig.site import LOCK_FLAGS, PASSWORD, add_stack, leaks, mirror_flags

pytestmark = pytest.mark.usefixtures("bare_site")

PIP, UV = "home/.config/pip/pip.conf", "home/.config/uv/uv.toml"
ONE, TWO = "https://one.example/simple", "https://two.example/simple"


def write(name, text, encoding="utf-8"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(text.encode(encoding))


def listed(index):
    sources = complete(Sources(index_url=index))
    with open_session(sources=sources) as session:
        return [file.version for file in list_files(session, sources.index_url, "six")]


def test_a_lock_made_through_one_mirror_installs_through_another(cli, mirror, matrix):
    add_stack(mirror, matrix)
    locked = cli("lock", *LOCK_FLAGS, *mirror_flags(mirror))
    assert locked.exit_code == 0, locked.output
    mirror.requests.clear()
    with serve(f"other-{PASSWORD}") as other:
        add_stack(other, matrix)
        other.project_pages = False
        installed = cli("install", "--python", STACK_INTERPRETER, *mirror_flags(other))
    assert installed.exit_code == 0, installed.output
    assert not mirror.requests
    said = subprocess.check_output(
        ["gpu-env/.venv/bin/python", "-c", "import torch; print(torch.__version__)"]
    )
    assert said == b"2.7.1+cu118\n"
    assert not leaks(locked.output, installed.output, Path("gpu-env"))


def test_pips_own_index_and_proxy_serve_lock_and_bundle(cli, mirror, matrix):
    add_stack(mirror, matrix)
    with serve() as behind:  # which has nothing, so only what the proxy answers can succeed
        root = mirror.root.replace(mirror.address, behind.address)
        write(PIP, f"[global]\nindex-url = {root}/simple\nproxy = {mirror.address}\n")
        results = [cli(*words, "--torch-index-url", root) for words in (("lock", *LOCK_FLAGS), ("bundle",))]
    assert [result.exit_code for result in results] == [0, 0], [result.output for result in results]
    assert not behind.requests
    assert not leaks(*(result.output for result in results), Path("gpu-env"), Path("gpu-bundle"))


def test_a_wrong_password_is_named_as_the_cause_and_not_shown(cli, mirror, matrix):
    add_stack(mirror, matrix)
    mirror.password = "changed"
    result = cli("lock", *LOCK_FLAGS, *mirror_flags(mirror), "--json")
    assert (result.exit_code, json.loads(result.stdout)["error"]) == (3, "index-unreachable")
    assert "401" in result.stderr
    assert not leaks(result.output)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (PIP, f"[global]\nindex-url = {ONE}"),
        (PIP, f"; ours\r\n[global]\r\nindex-url = {TWO}\r\n\r\n[install]\r\nINDEX_URL: {ONE}\r\n"),
        ("home/.pip/pip.conf", f"\ufeff[global]\nindex-url={ONE}\n"),
        (UV, f'[[index]]\nurl = "{ONE}"\ndefault = true'),
        (UV, f'index-url = "{TWO}"\n[pip]\nindex-url = "{ONE}"'),
        ("uv.toml", f'index-url = "{ONE}"'),
        ("pyproject.toml", f'[[tool.uv.index]]\nurl = "{ONE}"\ndefault = true'),
    ],
)
def test_the_index_in_a_file(name, text, monkeypatch):
    write(name, text)
    monkeypatch.chdir("home")  # a project's settings hold in its subfolders
    assert complete(Sources()).index_url == ONE
    assert complete(Sources(index_url=TWO)).index_url == TWO


@pytest.mark.parametrize("name", ["PIP_INDEX_URL", "UV_INDEX_URL", "UV_DEFAULT_INDEX"])
def test_a_variable_wins_over_files(name, monkeypatch):
    write(PIP, f"[global]\nindex-url = {TWO}")
    write(UV, f'index-url = "{TWO}"')
    monkeypatch.setenv(name, ONE)
    assert complete(Sources()).index_url == ONE


def test_a_named_index_gets_its_login(monkeypatch):
    write(UV, f'[[index]]\nname = "our-site"\nurl = "{ONE}"\ndefault = true')
    monkeypatch.setenv("UV_INDEX_OUR_SITE_USERNAME", "me")
    monkeypatch.setenv("UV_INDEX_OUR_SITE_PASSWORD", "a/b")
    assert complete(Sources()).index_url == "https://me:a%2Fb@one.example/simple"


def test_extra_indexes_add_up_but_none_may_shadow_torch():
    write(PIP, f"[global]\nextra-index-url =\n  {ONE}\n  https://one.example/whl/cu118\n  /srv/wheels")
    write(UV, f'[[index]]\nurl = "{TWO}"')
    write("uv.toml", '[[index]]\nurl = "https://three.example"\nexplicit = true')
    assert complete(Sources()).extra_indexes == (TWO, ONE)


def test_only_uvs_settings_for_access_are_kept():
    write(UV, 'resolution = "lowest"\nexclude-newer = "2020-01-01"\nlink-mode = "copy"')
    assert complete(Sources()).uv_settings == {"link-mode": "copy"}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (PIP, f"index-url = https://me:{PASSWORD}@one.example"),
        (PIP, f"[global]\nindex-url = https://me:{PASSWORD}@one.example"),
        (PIP, f"[global]\nindex-url = https://me:12#{PASSWORD}@one.example"),
        (UV, f"index-url = https://me:{PASSWORD}@one.example"),
        (UV, f'index = "https://me:{PASSWORD}@one.example"'),
        (UV, "pip = 3"),
    ],
)
def test_broken_settings_are_refused_without_their_password(name, text):
    write(name, text)
    with pytest.raises(BadInput) as refusal:
        complete(Sources())
    assert not leaks(refusal.value.message)


@pytest.mark.parametrize("url", ["one.example/simple", "ftp://one.example", f"https://me:{PASSWORD}@one", ""])
def test_a_flag_needs_a_url(url):
    with pytest.raises(BadInput, match="--index-url needs a URL") as refusal:
        checked(Sources(index_url=url))
    assert not leaks(refusal.value.message)


def test_presets_fill_only_what_is_not_given(matrix):
    sources = checked(with_preset(Sources(index_url=ONE), "Aliyun", matrix))
    assert (sources.index_url, sources.torch_index_url) == (ONE, "https://mirrors.aliyun.com/pytorch-wheels")
    assert "tuna.tsinghua" in checked(with_preset(Sources(), "tsinghua", matrix)).index_url
    with pytest.raises(BadInput) as refusal:
        with_preset(Sources(), "tuna", matrix)
    assert "tsinghua" in refusal.value.remedy


def test_a_login_goes_to_its_own_index_alone(mirror):
    mirror.add(wheel("six", "1.0"))
    plain = f"http://{mirror.address}"
    with open_session(mirror.url, f"http://someone:else@{mirror.address}/private") as session:
        assert session.get(f"{plain}/simple/six/").status_code == 200
        assert session.get(f"{plain}/private/six/").status_code == 401
        with serve(PASSWORD) as other:
            assert session.get(f"http://{other.address}/simple/").status_code == 401


def test_netrc_gives_the_login(mirror):
    mirror.add(wheel("six", "1.0"))
    write("home/.netrc", f"machine 127.0.0.1 login {USER} password {PASSWORD}")
    assert listed(f"http://{mirror.address}/simple") == ["1.0"]


def test_no_proxy_exempts_a_host(mirror, monkeypatch):
    mirror.add(wheel("six", "1.0"))
    with serve() as proxy:
        write(UV, f'http-proxy = "{proxy.root}"')
        assert listed(mirror.url) == []
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        assert listed(mirror.url) == ["1.0"]


def test_a_sites_own_certificate(mirror, monkeypatch):
    subprocess.run(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout key.pem "
        "-out home/site.pem -subj /CN=site -addext subjectAltName=IP:127.0.0.1",
        shell=True, check=True, capture_output=True,
    )  # fmt: skip
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("home/site.pem", "key.pem")
    monkeypatch.setattr(mirror, "finish_request", _with_tls(mirror.finish_request, context))
    monkeypatch.setattr("envbuilder.core.network.RETRIES", 0)
    mirror.add(wheel("six", "1.0"))
    url = mirror.url.replace("http:", "https:")
    with pytest.raises(Unavailable, match="SSL_CERT_FILE"):
        listed(url)
    for setting in ("cert = ~/site.pem", "trusted-host = 127.0.0.1", f"trusted-host = {mirror.address}"):
        write(PIP, f"[global]\n{setting}")
        assert listed(url) == ["1.0"]


def _with_tls(handle, context):
    def secured(connection, address):
        with context.wrap_socket(connection, server_side=True) as wrapped:
            handle(wrapped, address)

    return secured

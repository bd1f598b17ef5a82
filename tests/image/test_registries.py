"""Pushes and pulls against stand-ins for the hosted registries. test_real_registry.py has a real one."""

import base64
import json
import random
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import pytest

from envbuilder.core.errors import Unavailable
from envbuilder.core.sources import Sources
from envbuilder.image.oci import transport
from envbuilder.image.oci.base import fetch_base
from envbuilder.image.oci.login import Login, logins_for
from envbuilder.image.oci.registry import RegistryRepository
from envbuilder.image.oci.store import CONFIG, LAYER, MANIFEST, Store, canonical
from tests.rig import services
from tests.rig.index import serve
from tests.rig.layout import paper_base
from tests.rig.registries import HOSTED, IDENTITY_TOKEN, LOGIN, Habits, complaint, serve_registry

MIB = 2**20
LAYERS = [random.Random(size).randbytes(size * MIB) for size in (17, 1)]
TOTAL = sum(map(len, LAYERS))


class Site:
    """A user who has logged in to one registry, and has an image to push."""

    def __init__(self, registry, home):
        self.registry, self.name, self.said = registry, f"{registry.address}/team/lora:1", []
        self.config = home / ".docker/config.json"
        self.config.parent.mkdir()
        self.log_in(*LOGIN)
        if registry.habits.auth == "refresh":
            self.log_in("00000000-0000-0000-0000-000000000000", "", identitytoken=IDENTITY_TOKEN)

    def log_in(self, user, password, **more):
        entry = {"auth": base64.b64encode(f"{user}:{password}".encode()).decode(), **more}
        self.config.write_text(json.dumps({"auths": {self.registry.address: entry}}))

    def push(self):
        store = Store(Path("ours"))
        config = store.put(canonical({"architecture": "amd64"}), CONFIG)
        layers = [store.put(layer, LAYER) for layer in LAYERS]
        manifest = store.put(canonical({"schemaVersion": 2, "config": config, "layers": layers}), MANIFEST)
        RegistryRepository(self.name, Sources(), self.said.append, push=True).push(
            manifest, [config, *layers], store
        )

    def pull(self):
        store = Store(Path("theirs"))
        base = fetch_base(self.name, "x86_64", store, Sources(), self.said.append)
        return [store.path(layer.digest).read_bytes() for layer in base.layers]

    def build(self, cli, tiny_lock):
        with serve() as index:
            tiny_lock(index)
            flags = ("--engine", "none", "--no-smoke", "--base-image", paper_base(Path("base")), "--json")
            result = cli("docker", "build", *flags, "--index-url", index.url, "--push", "-t", self.name)
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)


@pytest.fixture
def site(bare_site, monkeypatch):
    for name in ("DOCKER_CONFIG", "ORAS_USER"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("REGISTRY_AUTH_FILE", str(bare_site / "auth.json"))
    monkeypatch.setattr(transport, "PAUSES_S", (0.01,) * len(transport.PAUSES_S))
    with ExitStack() as stack:
        yield lambda habits=None: Site(stack.enter_context(serve_registry(habits)), bare_site)


@pytest.mark.parametrize("name", HOSTED)
def test_each_hosted_registry_takes_a_push_and_serves_it_back(site, name):
    user = site(HOSTED[name])
    user.push()
    assert user.pull() == LAYERS
    user.registry.received = 0
    user.push()
    assert user.registry.received == 0


def test_with_basic_auth_each_byte_is_sent_once(site):
    user = site(Habits(auth="basic"))
    user.push()
    assert user.registry.received == sum(map(len, user.registry.blobs.values()))


@pytest.mark.parametrize(
    ("habits", "repeated"),
    [
        (Habits(keeps_cut_uploads=True), 0),
        (Habits(), 5 * MIB),
        # It tells what it kept and refuses the rest, so the blob is sent whole, with no third offer of a chunk.
        (replace(HOSTED["ghcr"], keeps_cut_uploads=True), 17 * MIB),
        (replace(HOSTED["artifact-registry"], keeps_cut_uploads=True), 17 * MIB),
        (replace(HOSTED["ecr"], keeps_cut_uploads=True), 17 * MIB),
    ],
)
def test_a_push_that_is_cut_twice_completes_and_repeats_no_finished_blob(site, habits, repeated):
    user = site(habits)
    user.registry.cuts = [2 * MIB, 3 * MIB]
    user.push()
    assert user.registry.received - sum(map(len, user.registry.blobs.values())) == repeated
    assert sum("trying again" in line for line in user.said) == 2
    assert user.pull() == LAYERS


def test_a_blob_whose_answer_was_lost_is_not_sent_again(site):
    user = site()
    user.push()
    user.registry.received = 0
    user.registry.refusals = [("HEAD", 404), ("PUT .*/uploads/", 504)]
    user.push()
    assert sum(method == "PUT" and "uploads" in path for method, path, _ in user.registry.requests) == 3 + 1


def test_a_pull_that_is_cut_twice_gets_each_byte_once(site):
    user = site(HOSTED["docker-hub"])
    user.push()
    user.registry.cuts = [2 * MIB, 3 * MIB]
    assert user.pull() == LAYERS
    assert (user.registry.cuts, user.registry.sent) == ([], sum(map(len, user.registry.blobs.values())))


def test_the_next_run_goes_on_with_a_pull_that_failed(site):
    user = site()
    user.push()
    user.registry.cuts = [8 * MIB, MIB + 1, *[0] * 9]
    with pytest.raises(Unavailable, match="keeps breaking"):
        user.pull()
    user.registry.cuts, user.registry.sent = [], 0
    assert user.pull() == LAYERS
    assert user.registry.sent <= TOTAL - 8 * MIB


@pytest.mark.parametrize(
    "step", ["GET /v2/$", "/token", "HEAD", "POST", "PUT .*/uploads/", "PUT .*/manifests/"]
)
def test_a_passing_fault_at_any_step_is_told_and_retried(site, step):
    user = site()
    user.registry.refusals = [(step, 503), (step, 429, {"Retry-After": "0"})]
    user.push()
    waits = "\n".join(line for line in user.said if "trying again" in line)
    assert "503 Service Unavailable" in waits
    assert "rate limit" in waits
    assert "1" in user.registry.manifests


@pytest.mark.parametrize(
    ("refusal", "words", "remedy"),
    [
        (
            (503, {}, b"<h1>Down for\nmaintenance</h1>"),
            "503 Service Unavailable: Down for maintenance",
            "later",
        ),
        (
            (404, {}, complaint("NAME_UNKNOWN", "no such repository")),
            "NAME_UNKNOWN: no such repository",
            "made",
        ),
        (
            (403, {}, complaint("DENIED", "over \x1b[2Jquota")),
            "403 Forbidden: DENIED: over [2Jquota",
            "may use it",
        ),
        ((413,), "answered 413", "limits the size"),
        ((429, {"Retry-After": "21600"}, complaint("TOOMANYREQUESTS", "slow")), "rate limit", "in 21600 s"),
    ],
)
def test_a_refusal_shows_the_registrys_own_status_and_words(site, refusal, words, remedy):
    user = site()
    user.registry.refusals = [("POST", *refusal)] * 30
    with pytest.raises(Unavailable) as caught:
        user.push()
    assert words in caught.value.message
    assert (remedy in caught.value.remedy, caught.value.code) == (True, "push-failed")
    assert user.registry.manifests == {}


def test_a_wrong_login_and_a_missing_one_are_told_apart(site):
    user = site()
    user.log_in("admin", "mistyped")
    with pytest.raises(Unavailable, match="incorrect username or password") as wrong:
        user.push()
    user.config.unlink()
    with pytest.raises(Unavailable) as missing:
        user.push()
    assert ("No login" in wrong.value.remedy, "No login" in missing.value.remedy) == (False, True)


def test_a_registry_that_is_down_is_not_blamed_on_the_login(site):
    user = site()
    user.name = f"127.0.0.1:{services.free_port()}/lora:1"
    with pytest.raises(Unavailable, match="no connection") as caught:
        user.pull()
    assert "login" not in caught.value.message + caught.value.remedy


def test_the_login_for_a_push_reaches_the_bases_registry_only_if_that_asks_for_one(site, monkeypatch):
    user = site()
    user.push()
    user.config.unlink()
    monkeypatch.setenv("ORAS_USER", LOGIN[0])
    monkeypatch.setenv("ORAS_PASS", LOGIN[1])
    assert logins_for("docker.io", push=False) == [Login()]
    for public in (True, False):
        user.registry.public, user.registry.requests = public, []
        assert user.pull() == LAYERS
        sent = [headers.get("Authorization", "") for _, _, headers in user.registry.requests]
        assert any(header.startswith("Basic") for header in sent) != public


@pytest.mark.parametrize("referrers", [True, False])
def test_the_sbom_and_the_lock_are_attached_once(site, cli, tiny_lock, referrers):
    user = site(Habits(referrers=referrers))
    user.build(cli, tiny_lock)
    built = user.build(cli, tiny_lock)
    documents = {name: json.loads(content) for name, (_, content) in user.registry.manifests.items()}
    attached = {name: document for name, document in documents.items() if "subject" in document}
    assert {document["subject"]["digest"] for document in attached.values()} == {built["digest"]}
    files = {
        each["artifactType"]: user.registry.blobs[each["layers"][0]["digest"]] for each in attached.values()
    }
    assert files == {
        "application/vnd.cyclonedx+json": Path(built["sbom"]).read_bytes(),
        "application/vnd.envbuilder.lock.v1+yaml": Path("gpu-env/envbuilder.lock").read_bytes(),
    }
    listed = documents.get(built["digest"].replace(":", "-"), {"manifests": []})["manifests"]
    expected = [] if referrers else [(name, each["artifactType"]) for name, each in attached.items()]
    assert [(entry["digest"], entry["artifactType"]) for entry in listed] == expected


def test_a_registry_that_refuses_referrers_still_gets_the_image(site, cli, tiny_lock):
    user = site()
    user.registry.refusals = [
        ("PUT .*/manifests/sha256:", 400, {}, complaint("MANIFEST_INVALID", "not an image"))
    ]
    built = user.build(cli, tiny_lock)
    (warning,) = (finding for finding in built["findings"] if finding["code"] == "not-attached")
    assert (built["pushed"], warning["severity"]) == (True, "warning")
    assert "MANIFEST_INVALID: not an image" in warning["message"]

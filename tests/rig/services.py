"""Real services for tests. Each is private, has a temporary folder for its state, and is stopped by id."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import docker
import requests

_SYSTEM_PATH = os.pathsep.join((os.environ.get("PATH", ""), "/usr/sbin", "/sbin"))

RECENT = Path(os.environ.get("ENVBUILDER_TEST_RECENT_DOCKER", "/opt/envbuilder-recent-docker"))


def program(name, package):
    """A test that was asked for fails without its program: a skip would let CI pass with nothing run."""
    found = shutil.which(name, path=_SYSTEM_PATH)
    if found is None:
        raise RuntimeError(f"this test needs {name}: install {package}")
    return found


def recent(name):
    """dockerd, containerd or ctr from Debian 13, since Debian 12's Docker has no containerd image store."""
    found = shutil.which(name, path=f"{RECENT}/usr/bin:{RECENT}/usr/sbin")
    if found is None:
        raise RuntimeError(f"this test needs a recent {name}: run tests/rig/install all")
    return found


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def state_folder():
    """Its path is short, since a socket's must fit 108 bytes."""
    folder = Path(tempfile.mkdtemp(prefix="rig-"))
    try:
        yield folder
    finally:
        mounts = [line.split()[1] for line in Path("/proc/self/mounts").read_text().splitlines()]
        for mount in sorted((mount for mount in mounts if mount.startswith(f"{folder}/")), reverse=True):
            subprocess.run(["umount", "--lazy", mount], check=False)
        shutil.rmtree(folder)


@contextmanager
def daemon(command, log, ready, env=None, patience=60):
    """Runs `command` for the length of the block, which starts once `ready()` no longer raises."""
    with log.open("w") as output:
        # In a session of its own, so that Ctrl-C reaches the test first and it can clean up.
        process = subprocess.Popen(
            command,
            stdout=output,
            stderr=output,
            env={**os.environ, "PATH": _SYSTEM_PATH, **(env or {})},
            start_new_session=True,
        )
    try:
        deadline = time.monotonic() + patience
        while True:
            try:
                ready()
                break
            except Exception:
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{command[0]} did not start:\n{log.read_text()[-3000:]}") from None
                time.sleep(0.2)
        yield process
    finally:
        process.terminate()
        try:
            process.wait(60)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


@contextmanager
def docker_engine(containerd_store=False):
    """Yields the variables that point a client at a new engine, which leaves the host's networking alone."""
    with state_folder() as folder:
        host = f"unix://{folder}/docker.sock"
        (folder / "config").mkdir()
        (folder / "config" / "config.json").write_text("{}")  # or a build would send the user's logins
        settings, env = {"deprecated-key-path": f"{folder}/key.json"}, {}
        dockerd = program("dockerd", "Debian's docker.io")
        if containerd_store:
            dockerd, settings = recent("dockerd"), {"features": {"containerd-snapshotter": True}}
            env = {"PATH": f"{RECENT}/usr/bin:{RECENT}/usr/sbin:{_SYSTEM_PATH}"}
        (folder / "daemon.json").write_text(json.dumps(settings))
        command = [
            dockerd,
            *("--iptables=false", "--ip6tables=false", "--ip-forward=false", "--ip-masq=false"),
            *("--bridge=none", f"--config-file={folder}/daemon.json", f"--pidfile={folder}/pid"),
            *(f"--data-root={folder}/data", f"--exec-root={folder}/exec", f"--host={host}"),
            *(f"--containerd-namespace={folder.name.replace('_', 'x')}",),
        ]
        with daemon(command, folder / "log", lambda: docker.APIClient(host).close(), env):
            yield {"DOCKER_HOST": host, "DOCKER_CONFIG": str(folder / "config")}


@contextmanager
def containerd():
    """Yields the start of a `ctr` command for a new containerd."""
    with state_folder() as folder:
        (folder / "config.toml").write_text(
            f'version = 2\nroot = "{folder}/root"\nstate = "{folder}/state"\n'
            'disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]\n'
            f'[grpc]\naddress = "{folder}/socket"\n'
        )
        ctr = [recent("ctr"), f"--address={folder}/socket", f"--namespace={folder.name.replace('_', 'x')}"]
        command = [recent("containerd"), f"--config={folder}/config.toml"]

        def ready():
            subprocess.run([*ctr, "version"], check=True, capture_output=True)

        with daemon(command, folder / "log", ready, {"PATH": f"{RECENT}/usr/bin:{_SYSTEM_PATH}"}):
            yield ctr


def buildkit_folder():
    """The folder of the engine's own `docker`. A newer one earlier on PATH may lack its buildx plugin."""
    beside = Path(program("dockerd", "Debian's docker.io")).parent
    return beside if (beside / "docker").exists() else beside.with_name("bin")


@contextmanager
def podman_storage():
    """Yields the variables that give Podman a store of its own, and settings that work without systemd."""
    program("podman", "Debian's podman and runc")
    with state_folder() as folder:
        (folder / "storage.conf").write_text(
            f'[storage]\ndriver = "overlay"\ngraphroot = "{folder}/root"\nrunroot = "{folder}/run"\n'
        )
        (folder / "containers.conf").write_text(
            '[containers]\ndefault_ulimits = ["nofile=1024:1024", "nproc=1024:1024"]\n'
            f'[network]\nnetwork_config_dir = "{folder}/networks"\n'
            '[engine]\ncgroup_manager = "cgroupfs"\nevents_logger = "file"\nruntime = "runc"\n'
            f'tmp_dir = "{folder}/tmp"\n'
        )
        (folder / "registries.conf").write_text('[[registry]]\nlocation = "127.0.0.1"\ninsecure = true\n')
        yield {
            "CONTAINERS_STORAGE_CONF": str(folder / "storage.conf"),
            "CONTAINERS_CONF": str(folder / "containers.conf"),
            "CONTAINERS_REGISTRIES_CONF": str(folder / "registries.conf"),
        }


@contextmanager
def registry(login=None):
    """Yields the address of an empty image registry on loopback. `login` is a user and a password."""
    address = f"127.0.0.1:{free_port()}"
    with state_folder() as folder:
        (folder / "config.yml").write_text(
            f"version: 0.1\nstorage: {{filesystem: {{rootdirectory: {folder}/data}}}}\n"
            f"http: {{addr: '{address}'}}\n"
        )
        if login:
            subprocess.run(
                [program("htpasswd", "apache2-utils"), "-Bbc", folder / "users", *login],
                check=True,
                capture_output=True,
            )
            with (folder / "config.yml").open("a") as config:
                config.write(f"auth: {{htpasswd: {{realm: rig, path: {folder}/users}}}}\n")
        command = [program("docker-registry", "Debian's docker-registry"), "serve", f"{folder}/config.yml"]
        with daemon(command, folder / "log", lambda: pushed(address, login)):
            yield address


def pushed(address, login=None):
    """Every `name:tag` in the registry, less the lists of referrers."""
    with requests.Session() as session:
        session.trust_env, session.auth = False, login  # no proxy
        names = session.get(f"http://{address}/v2/_catalog", timeout=10).json()["repositories"]
        tags = {
            name: session.get(f"http://{address}/v2/{name}/tags/list", timeout=10).json() for name in names
        }
    every = (f"{name}:{tag}" for name in names for tag in tags[name].get("tags") or ())
    return sorted(image for image in every if ":sha256-" not in image)


def apptainer_for_root(folder):
    """Returns a folder for PATH, whose `apptainer` runs the real one as `nobody` and unpacks the image.

    In a container, root lacks a capability that `exec` asks for, and there is no FUSE.
    The image, and the real program, must be in folders that anyone can read.
    """
    home, wrapper = folder / "nobody", folder / "bin" / "apptainer"
    home.mkdir()
    shutil.chown(home, "nobody")
    folder.chmod(0o755)
    wrapper.parent.mkdir()
    wrapper.write_text(
        f"#!/bin/sh\ncd {home} && exec setpriv --reuid=nobody --regid=nogroup --clear-groups "
        f'env HOME={home} TMPDIR={home} APPTAINER_UNSQUASH=1 {program("apptainer", "apptainer")} "$@"\n'
    )
    wrapper.chmod(0o755)
    return wrapper.parent


def as_nobody(home, **variables):
    """The start of a command that runs as an ordinary user, who can reach no engine."""
    home.mkdir(exist_ok=True)
    shutil.chown(home, "nobody")
    own = {
        "HOME": home,
        "TMPDIR": home,
        "ENVBUILDER_CACHE": home / "cache",
        "DOCKER_HOST": f"unix://{home}/none",
    }
    unset = ("DOCKER_CONFIG", "CONTAINERS_STORAGE_CONF", "CONTAINERS_CONF", "XDG_CACHE_HOME")
    settings = [
        *(f"--unset={name}" for name in unset),
        *(f"{name}={value}" for name, value in (own | variables).items()),
    ]
    return ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups", "env", *settings]

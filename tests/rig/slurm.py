"""A real Slurm with several nodes, all on this machine's loopback. It needs root."""

import os
import shlex
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from tests.rig.services import daemon, free_port, program, state_folder

_PACKAGES = "Debian's slurmctld, slurmd, slurm-client and munge"


class SlurmNode(NamedTuple):
    name: str
    gres: str = ""  # the types of its GPUs, such as "v100" or "p40,a100"
    features: str = ""
    variables: dict = {}  # noqa: RUF012 (set in its jobs: a stand-in NVML tells the nodes apart by them)
    up: bool = True
    memory_mib: int = 1  # as when a site does not configure it


def _configure(folder, nodes):
    host = socket.gethostname().partition(".")[0]
    lines = [
        *("ClusterName=rig", f"SlurmctldHost={host}(127.0.0.1)", f"SlurmctldPort={free_port()}"),
        *("SlurmUser=root", f"AuthInfo=socket={folder}/munge.sock", "MpiDefault=none", "MailProg=/bin/true"),
        *("CommunicationParameters=NoCtldInAddrAny,NoInAddrAny", "ProctrackType=proctrack/linuxproc"),
        *("TaskPlugin=task/none", "SelectType=select/cons_tres", "SlurmdParameters=config_overrides"),
        *("GresTypes=gpu", "ReturnToService=2", f"TaskProlog={folder}/prolog", "MessageTimeout=60"),
        *(f"StateSaveLocation={folder}/state", f"SlurmctldPidFile={folder}/ctld.pid"),
        *(f"SlurmdSpoolDir={folder}/spool-%n", f"SlurmdPidFile={folder}/%n.pid"),
    ]
    devices, cases = [], []
    spare = iter(("/dev/null", "/dev/zero", "/dev/full") * len(nodes))  # each stands for a GPU
    for node in nodes:
        types = node.gres.split(",") if node.gres else []
        line = f"NodeName={node.name} NodeHostname={host} NodeAddr=127.0.0.1 Port={free_port()}"
        line += f" RealMemory={node.memory_mib}"
        line += f" Gres={','.join(f'gpu:{kind}:1' for kind in types)}" if types else ""
        line += f" Features={node.features}" if node.features else ""
        lines.append(line if node.up else f"{line} State=DOWN Reason=unplugged")
        devices += [f"NodeName={node.name} Name=gpu Type={kind} File={next(spare)}" for kind in types]
        exports = [shlex.quote(f"export {name}={value}") for name, value in node.variables.items()]
        cases.append(f"{node.name}) printf '%s\\n' {' '.join(exports)} ;;")
    # GPU nodes are outside the default partition, as on most clusters.
    lines += ["PartitionName=none Default=YES State=UP", "PartitionName=gpu Nodes=ALL State=UP"]
    (folder / "slurm.conf").write_text("\n".join(lines) + "\n")
    (folder / "gres.conf").write_text("\n".join(devices) + "\n")
    (folder / "prolog").write_text("\n".join(["#!/bin/sh", "case $SLURMD_NODENAME in", *cases, "esac\n"]))
    (folder / "prolog").chmod(0o755)
    (folder / "state").mkdir()


@contextmanager
def slurm(nodes):
    """Yields the variables that point Slurm's commands at the cluster, and each node's slurmd."""
    with state_folder() as folder, ExitStack() as stack:
        folder.chmod(0o755)
        _configure(folder, nodes)
        variables = {"SLURM_CONF": str(folder / "slurm.conf")}

        def ask(*command):
            env = {**os.environ, **variables}
            return subprocess.run(command, env=env, capture_output=True, text=True, check=True).stdout

        def start(name, log, ready, *options):
            command = [program(name, _PACKAGES), *options]
            return stack.enter_context(daemon(command, folder / f"{log}.log", ready, variables))

        def idle(name):
            assert ask("sinfo", "--noheader", "--partition=gpu", f"--nodes={name}", "--format=%T") == "idle\n"

        ask(program("mungekey", _PACKAGES), "--create", f"--keyfile={folder}/key")
        start(
            *("munged", "munge", (folder / "munge.sock").stat, "--foreground", "--force"),
            *(f"--key-file={folder}/key", f"--socket={folder}/munge.sock"),
            *(f"--pid-file={folder}/munge.pid", f"--seed-file={folder}/seed"),
        )
        start("slurmctld", "ctld", lambda: ask("scontrol", "show", "node"), "-D")
        daemons = {
            node.name: start("slurmd", node.name, lambda name=node.name: idle(name), "-D", "-N", node.name)
            for node in nodes
            if node.up
        }
        try:
            yield variables, daemons
        finally:
            ask("scancel", "--partition=gpu")
            deadline = time.monotonic() + 20
            while ask("squeue", "--noheader") and time.monotonic() < deadline:
                time.sleep(0.5)


@contextmanager
def sshd(hosts):
    """Yields an ssh configuration in which each of `hosts` is a real server, whose sessions get its variables.

    Every other name leads to a closed port on loopback.
    """
    with state_folder() as folder, ExitStack() as stack:
        for key in ("host", "user"):
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
        Path("/run/sshd").mkdir(exist_ok=True)  # sshd insists on it
        client = []
        for name, variables in hosts.items():
            port = free_port()
            settings = " ".join(f'"{key}={value}"' for key, value in variables.items())
            (folder / name).write_text(
                f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\n"
                f"StrictModes no\nPasswordAuthentication no\nPidFile none\nUsePAM yes\nSetEnv RIG=1 {settings}\n"
            )
            command = [program("sshd", "Debian's openssh-server"), "-D", "-e", "-f", str(folder / name)]
            ready = lambda port=port: socket.create_connection(("127.0.0.1", port)).close()  # noqa: E731
            stack.enter_context(daemon(command, folder / f"{name}.log", ready))
            client.append(f"Host {name}\n  Port {port}\n")
        (folder / "known").write_text(f"rig {(folder / 'host.pub').read_text()}")
        (folder / "config").write_text(
            "".join(client) + f"Host *\n  HostName 127.0.0.1\n  Port {free_port()}\n  HostKeyAlias rig\n"
            f"  IdentityFile {folder}/user\n  IdentitiesOnly yes\n  UserKnownHostsFile {folder}/known\n"
        )
        yield folder / "config"

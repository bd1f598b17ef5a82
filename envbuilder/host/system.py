"""Detect this machine's OS, CPU architecture and glibc."""

import platform
import sys

from envbuilder.core.hardware import Host
from envbuilder.host.fields import MACHINES, parse_glibc


def this_system() -> Host:
    """Describe this machine's system. What envbuilder does not support (Intel Macs, POWER, musl) is left unknown."""
    machine = MACHINES.get(platform.machine().lower())
    if sys.platform != "linux":
        apple = sys.platform == "darwin" and machine == "aarch64"
        return Host(os="windows" if sys.platform == "win32" else "macos" if apple else None, machine=machine)
    libc, version = platform.libc_ver()
    glibc = parse_glibc(version) if libc == "glibc" else None
    return Host(os="linux", machine=machine, glibc=glibc, wsl="microsoft" in platform.release().lower())

"""Detect this machine's GPUs and driver, or read another machine's from a saved listing."""

import re
from pathlib import Path

from msgspec.structs import replace

from envbuilder.core.errors import BadInput, Unavailable
from envbuilder.core.files import read_text
from envbuilder.core.hardware import Host
from envbuilder.host import sysfs
from envbuilder.host.document import host_as_json, host_from_plain, parse_json
from envbuilder.host.faults import FAULTS, fault, fault_in
from envbuilder.host.listings import parse_listing
from envbuilder.host.names import GpuNames, gpu_names
from envbuilder.host.system import this_system
from envbuilder.matrix.tables import Tables
from envbuilder.payloads import probe

__all__ = ["detect_host", "host_as_json", "parse_host", "read_host"]

MAX_HOST_BYTES = 4 * 2**20

_SAVE = "Save `envbuilder detect --json` or `nvidia-smi -q` on that machine, or give --gpu and --driver."


def detect_host(matrix: Tables) -> Host:
    """Detect this machine. Without a working GPU, raise `Unavailable` with one of the codes in `FAULTS`."""
    found = _ask_drivers(gpu_names(matrix))
    if not found.gpus:
        raise fault("no-gpu")
    if all(gpu.faulty and not gpu.name for gpu in found.gpus):
        raise fault("gpu-unreachable")
    return replace(this_system(), driver=found.driver, cuda=found.cuda, gpus=found.gpus)


def _ask_drivers(names: GpuNames) -> Host:
    from envbuilder.host.nvml import ask_nvml
    from envbuilder.host.smi import ask_smi

    failure = None
    try:
        if host := ask_nvml() or ask_smi(names):
            return replace(host, gpus=tuple(map(names.identify, host.gpus)))
    except Unavailable as error:
        if error.code != "driver-not-loaded":
            raise
        failure = error
    if jetson := sysfs.jetson_gpu(names):
        return Host(gpus=(jetson,))
    if version := probe.nvidia_module_version(sysfs.ROOT):
        raise failure or fault("driver-library-missing", f"the module is {version}")
    # Stop here, or a laptop with a broken NVIDIA driver would get a lock for its integrated Radeon.
    if probe.has_nvidia_card(sysfs.ROOT):
        raise fault("driver-not-loaded", "an NVIDIA GPU is on the PCI bus")
    if gpus := sysfs.amd_gpus(names):
        return Host(gpus=gpus)
    raise failure or fault("no-driver")


def read_host(path: Path, matrix: Tables) -> Host:
    source = "standard input" if str(path) == "-" else str(path)
    return parse_host(read_text(path, MAX_HOST_BYTES), source, matrix)


def parse_host(text: str, name: str, matrix: Tables) -> Host:
    """Parse any listing of one machine. If it shows a driver's failure, raise the error that detection would."""
    names = gpu_names(matrix)
    if text.lstrip().startswith("{"):
        return host_from_document(parse_json(text, name), name, names)
    if re.search(r"(?m)^(NodeName=|NODELIST\b|Labels: )", text):
        raise _cluster(name)
    if host := parse_listing(text, name, names):
        return host
    if code := fault_in(text):
        raise fault(code, f"as saved in {name}")
    what = "shows no GPU in a form that envbuilder reads" if text.strip() else "is empty"
    raise BadInput(f"{name} {what}", _SAVE, code="unknown-listing")


def host_from_document(plain: object, name: str, names: GpuNames) -> Host:
    keys = plain if isinstance(plain, dict) else {}
    if isinstance(code := keys.get("error"), str) and code in FAULTS:
        raise fault(code, f"as saved in {name}")
    if {"items", "nodes"} & keys.keys():
        raise _cluster(name)
    if not {"gpus", "host_version"} & keys.keys():
        raise BadInput(f"{name} is not a host file: it has no `gpus`", _SAVE)
    try:
        return host_from_plain(keys, names)
    except BadInput as error:
        raise BadInput(f"{name}: {error.message}", error.remedy, code=error.code) from None


def _cluster(name: str) -> BadInput:
    return BadInput(
        f"{name} lists a cluster's nodes, and this command takes one machine",
        "Run `envbuilder fleet plan` on that file.",
    )

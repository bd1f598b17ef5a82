"""Read what people paste: nvidia-smi's table, -L, -q, -q -x and query CSV, and environment reports."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from envbuilder.core.errors import BadInput
from envbuilder.core.hardware import Gpu, Host
from envbuilder.core.value import Dotted
from envbuilder.host.fields import MACHINES, driver_in, memory_in, printable, windows_numbered
from envbuilder.host.names import GFX, GpuNames, mig_profile
from envbuilder.host.query import read_query
from envbuilder.host.report import gpu_names, is_report

MAX_LINE = 2000
MAX_GPUS = 1024

Listed = list[tuple[int, Gpu]]  # each GPU with its index

_DRIVER = re.compile(r"(?:driver|kmd) version ?: ?([0-9.]+)", re.I)
_CUDA = re.compile(r"cuda (?:umd )?version ?: ?([0-9]{1,2}\.[0-9])\b", re.I)
_TABLE_ROW = re.compile(
    r"\| ?([0-9]{1,3}) ([^|]+?) ?(On|Off|WDDM|TCC|MCDM|N/A|ERR!) ?\| ?[0-9A-F]{4,8}:", re.I
)
_SLICE_ROW = re.compile(r"\| ?([0-9]{1,3})(?: (?:[0-9]+|N/A)){3} ?\| ?[0-9]+MiB ?/ ?([0-9]{1,7})MiB", re.I)
_LISTED = re.compile(r"\bGPU ([0-9]{1,3}): (.+?)(?: \(UUID:.*)?$", re.I)
_LOST = re.compile(r"unable to determine the device handle for gpu ?(?:([0-9]{1,3}): )?(\S*)", re.I)


def parse_listing(text: str, source: str, names: GpuNames) -> Host | None:
    """Parse a pasted listing into a `Host`, or return None if it shows no GPU. Names from `nvidia-smi -L` are preferred."""
    if "<nvidia_smi_log" in text:
        return _finish(_xml(text, source), source, names)
    raw = [line[:MAX_LINE] for line in text.split("\n")]
    # Chats and web pages change the spacing, and PowerShell adds colours.
    lines = [printable(" ".join(re.sub(r"\x1b\[[0-9;]*m", "", line).split())) for line in raw]
    text = "\n".join(lines)
    drivers = [driver_in(version) for version in _DRIVER.findall(text)]
    named = _list(lines)
    listed = _table(lines) or _report(lines)
    collect_env = is_report(text)
    if not listed and not collect_env and not drivers:
        rows = read_query(
            [line for line, clean in zip(raw, lines, strict=True) if not _other(clean)], source, names
        )
        listed = [(index, gpu) for index, gpu, _ in rows]
        drivers = [driver for _, _, driver in rows]
    gpus = _by_index(listed, source)
    for index, gpu in _by_index(named, source).items():
        gpus[index] = replace(gpus.get(index, gpu), name=gpu.name, mig_profiles=gpu.mig_profiles)
    if collect_env and not gpus:
        gpus = dict(enumerate(_torch_named(text) or (Gpu(name=name) for name in gpu_names(text))))
    if not gpus and not collect_env:
        return None
    _add_lost(gpus, text, source)
    known = sorted({driver for driver in drivers if driver})
    if len(known) > 1:
        raise _several_machines(source, f"drivers {known[0]} and {known[1]}")
    cuda = _CUDA.search(text)
    host = replace(
        _system(text),
        driver=known[0] if known else None,
        cuda=Dotted(cuda[1]) if cuda else None,
        gpus=tuple(gpus[index] for index in sorted(gpus)),
    )
    return _finish(host, source, names)


def _add_lost(gpus: dict[int, Gpu], text: str, source: str) -> None:
    """Add a faulty GPU for each "Unable to determine the device handle" message, which stands in place of a row."""
    lost = {address: number for number, address in sorted(_LOST.findall(text))}
    for number in sorted(lost.values(), reverse=True):
        index = int(number) if number else min(set(range(len(gpus) + 1)) - set(gpus))
        gpus.setdefault(index, Gpu(faulty=True))
        _limit(gpus, source)


def _other(line: str) -> bool:
    return bool(_LISTED.search(line) or _LOST.search(line) or line.startswith("MIG "))


def _finish(host: Host, source: str, names: GpuNames) -> Host:
    _limit(host.gpus, source)
    wsl = host.wsl or bool(host.os == "linux" and host.driver and windows_numbered(host.driver))
    return replace(host, wsl=wsl, gpus=tuple(names.identify(_tidy(gpu)) for gpu in host.gpus))


def _tidy(gpu: Gpu) -> Gpu:
    name = printable(gpu.name or "")
    failed = name.lower() in ("err!", "unknown error", "gpu is lost", "gpu requires reset")
    return replace(
        gpu,
        name=None if failed or name in ("", "N/A") else name,
        faulty=gpu.faulty or failed,
        memory_mib=gpu.memory_mib or gpu.slice_mib,
    )


def _limit(gpus: Sequence[object] | dict[int, Gpu], source: str) -> None:
    if len(gpus) > MAX_GPUS:
        raise _several_machines(source, f"over {MAX_GPUS} GPUs")


def _several_machines(source: str, sign: str) -> BadInput:
    return BadInput(
        f"{source} describes more than one machine: it has {sign}",
        "Save each machine in its own file, and run `envbuilder fleet plan` on the folder of those files.",
    )


def _by_index(listed: Listed, source: str) -> dict[int, Gpu]:
    """Map the listed GPUs by index, merging the rows that `nvidia-smi -l` repeats."""
    gpus: dict[int, Gpu] = {}
    for index, gpu in listed:
        if (first := gpus.setdefault(index, gpu)).name != gpu.name:
            raise _several_machines(source, f"{first.name} and {gpu.name} as GPU {index}")
    _limit(gpus, source)
    return gpus


def _table(lines: Sequence[str]) -> Listed:
    # |   1  Tesla P40                      Off | 00000000:21:00.0 Off |                  Off |
    # | N/A   34C    P8              10W / 250W |      0MiB / 24576MiB |      0%      Default |
    rows = [line for line in lines if "|" in line]
    slices: dict[int, list[int]] = {}
    for found in filter(None, map(_SLICE_ROW.search, rows)):
        slices.setdefault(int(found[1]), []).append(int(found[2]))
    listed = []
    for line, below in zip(rows, [*rows[1:], ""], strict=False):
        if row := _TABLE_ROW.search(line):
            memory = re.search(r"/ ?([0-9]+MiB)", below, re.I)
            gpu = Gpu(
                name=row[2],
                memory_mib=memory_in(memory[1]) if memory else None,
                slice_mib=min(slices.get(int(row[1]), []), default=None),
                faulty="ERR! ERR! ERR!" in below.upper(),  # ERR! for only the fan or the power is harmless
            )
            listed.append((int(row[1]), gpu))
    return listed


def _list(lines: Sequence[str]) -> Listed:
    # GPU 0: NVIDIA A100-SXM4-80GB (UUID: GPU-...)
    #   MIG 3g.40gb     Device  0: (UUID: MIG-...)
    listed: Listed = []
    for line in lines:
        if (found := _LISTED.search(line)) and not _LOST.search(line):
            listed.append((int(found[1]), Gpu(name=found[2])))
        elif listed and re.search(r"(?i)\bMIG \S+ Device", line) and (profile := mig_profile(line)):
            index, gpu = listed[-1]
            listed[-1] = index, replace(gpu, mig_profiles=(*gpu.mig_profiles[:63], profile))
    return listed


def _report(lines: Sequence[str]) -> Listed:
    # In `nvidia-smi -q`, each MIG slice has an "FB Memory Usage" section, and the whole GPU's comes last.
    found: list[tuple[str, list[int | None]]] = []
    heading = ""
    for line in filter(None, lines):
        key, colon, value = (part.strip() for part in line.lstrip("> ").partition(":"))
        if not colon or key.lower().startswith("gpu 0000"):
            heading = key.lower()
        elif key.lower() == "product name" and heading != "vgpu software licensed product":
            found.append((value, []))
        elif found and key.lower() == "total" and heading == "fb memory usage":
            found[-1][1].append(memory_in(value))
    return list(enumerate(_with_sizes(name, sizes) for name, sizes in found))


def _with_sizes(name: str | None, sizes: list[int | None]) -> Gpu:
    *slices, whole = sizes or [None]
    return Gpu(name=name, memory_mib=whole, slice_mib=min(filter(None, slices), default=None))


def _xml(text: str, source: str) -> Host:
    from defusedxml import ElementTree

    start, end = text.index("<nvidia_smi_log"), text.find("</nvidia_smi_log>")
    try:
        log = ElementTree.fromstring(text[start : max(end, start)] + "</nvidia_smi_log>")
    except (ElementTree.ParseError, ValueError):
        raise BadInput(f"{source} is damaged or cut short", "Save `nvidia-smi -q -x` again.") from None
    if "<nvidia_smi_log" in text[end:]:
        raise _several_machines(source, "two XML reports")
    gpus = []
    for gpu in log.findall("gpu"):
        parts = [*gpu.findall("mig_devices/mig_device"), gpu]
        sizes = [memory_in(part.findtext("fb_memory_usage/total")) for part in parts]
        gpus.append(_with_sizes(gpu.findtext("product_name"), sizes))
    cuda = _CUDA.search(f"cuda version: {log.findtext('cuda_version') or log.findtext('cuda_umd_version')}")
    return Host(
        driver=driver_in(log.findtext("driver_version")) or driver_in(log.findtext("kmd_version")),
        cuda=Dotted(cuda[1]) if cuda else None,
        gpus=tuple(gpus),
    )


def _torch_named(text: str) -> list[Gpu]:
    # With ROCm there is no -L, and collect_env prints "AMD Instinct MI250X (gfx90a:sramecc+:xnack-)".
    found = re.search(r"(?im)^GPU models and configuration ?: (?!Could not collect|N/A)(.+)$", text)
    if not found:
        return []
    gfx = GFX.search(found[1])
    return [Gpu(name=found[1].partition(" (gfx")[0], gfx=gfx[0] if gfx else None)]


def _system(text: str) -> Host:
    """Read the OS, CPU and glibc from a collect_env report. nvidia-smi's table only reveals whether it is Windows."""
    system = " ".join(re.findall(r"(?im)^\W*(?:OS|(?:Python )?platform) ?: (.*)$", text)).lower()
    machine = next((machine for word, machine in MACHINES.items() if word in system), None)
    if "windows" in system or re.search(r"(?i) (WDDM|TCC|MCDM) ?\|", text):
        return Host(os="windows", machine="x86_64" if "(AMD64)" in text else machine)
    glibc = re.search(r"(?i)(?:Libc version ?: glibc-|-with-glibc)(2\.[0-9]{1,2})\b", text)
    return Host(
        os="linux" if "linux" in system or glibc else None,
        machine=machine,
        glibc=Dotted(glibc[1]) if glibc else None,
        wsl="microsoft" in system,
    )

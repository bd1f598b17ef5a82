"""Turn this machine, a saved listing or flags into the `Target` that a stack must fit."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from envbuilder.core.errors import BadInput, Unavailable
from envbuilder.core.finding import Finding, Severity
from envbuilder.core.hardware import Gpu, Host, Target
from envbuilder.core.value import Dotted, Value
from envbuilder.host.fields import parse_driver, parse_glibc, parse_machine, parse_os, windows_numbered
from envbuilder.host.names import GpuNames, gpu_names, slice_mib
from envbuilder.host.system import this_system
from envbuilder.matrix.tables import Tables

DEFAULT_GLIBC = Dotted("2.28")


class TargetFlags(Value, frozen=True, kw_only=True):
    """The command-line flags that describe a target machine, not yet parsed."""

    host: str | None = None
    gpus: tuple[str, ...] = ()
    driver: str | None = None
    glibc: str | None = None
    os: str | None = None
    machine: str | None = None
    cpu: bool = False

    @property
    def given(self) -> bool:
        return self != TargetFlags()

    def resolve(
        self, matrix: Tables, *, container: bool = False, partial: bool = False, listing: Host | None = None
    ) -> tuple[Target, list[Finding]]:
        """Build the target from this machine or from a listing, completed or overridden by the flags.

        A value that stays unknown is an error that names the flag to give, unless `partial` is set.
        """
        if self.cpu and (self.gpus or self.driver is not None):
            raise BadInput("--cpu cannot be used with --gpu or --driver", "Give one or the other.")
        stated = self._stated()
        if stated.os == "macos":
            if self.gpus or self.driver or self.host or stated.machine == "x86_64":
                raise BadInput(
                    "--os macos means Apple silicon, with no NVIDIA GPU",
                    "Leave out --gpu, --driver, --host and --machine.",
                )
            return Target(os="macos", machine="aarch64", cpu=True), []
        named = [gpu_names(matrix).require(name) for name in self.gpus]
        findings: list[Finding] = []
        if self.host is not None:
            from envbuilder.host.detect import read_host

            found = read_host(Path(self.host), matrix)
        elif listing is not None:
            found = listing
        elif self.cpu:
            found = Host() if self.os or self.machine else _cpu_platform()
        elif self.gpus or (partial and self.driver):
            found = Host()  # the flags describe another machine, so detect nothing on this one
        else:
            found = _this_host(matrix, stated, partial, findings)
        found = replace(
            found,
            gpus=_with_named(found.gpus, named),
            driver=stated.driver or found.driver,
            os=stated.os or found.os,
            machine=stated.machine or found.machine,
            glibc=stated.glibc or found.glibc,
            wsl=stated.wsl or (found.wsl and stated.os != "windows" and not stated.driver),
        )
        target, more = target_from_host(found, matrix, cpu=self.cpu, container=container, partial=partial)
        return target, findings + more

    def _stated(self) -> Host:
        system, wsl = (None, False) if self.os is None else parse_os(self.os)
        if system == "windows" and self.glibc is not None:
            raise BadInput("--glibc cannot be used with --os windows", "Leave out --glibc, or give --os wsl.")
        return Host(
            driver=None if self.driver is None else parse_driver(self.driver),
            glibc=None if self.glibc is None else parse_glibc(self.glibc),
            machine=None if self.machine is None else parse_machine(self.machine),
            os=system,
            wsl=wsl,
        )


def target_from_host(
    host: Host, matrix: Tables, *, cpu: bool = False, container: bool = False, partial: bool = False
) -> tuple[Target, list[Finding]]:
    """Return the target for a host, and notes on what was assumed or left out.

    With `cpu`, the host's GPUs are ignored, and with `container` its glibc. With `partial`, an unknown GPU or driver is
    not an error.
    """
    findings: list[Finding] = []
    gpus = () if cpu else _usable_gpus(host.gpus, gpu_names(matrix), partial, findings)
    target = Target(gpus=gpus, os=host.os or "linux", cpu=cpu, container=container)
    if not cpu and not target.amd:
        # A Jetson's driver is part of its system image, and no version of it changes the verdict.
        jetson = any(gpu_names(matrix).integrated(gpu) for gpu in gpus)
        target = _with_driver(target, host, partial or jetson, findings)
    machine = host.machine
    for gpu in gpus:
        if not machine and (machine := gpu_names(matrix).machine(gpu)):
            message = f"{gpu.label} comes only with an {machine} CPU, so the target is {machine}"
            findings.append(say("note", "machine-implied", message, "If that is wrong, give --machine."))
    needs_glibc = target.os == "linux" and not container
    glibc = (host.glibc or (None if partial else DEFAULT_GLIBC)) if needs_glibc else None
    assumed = {
        "--os": "" if host.os else "Linux",
        "--machine": "" if machine else "x86_64",
        "--glibc": "" if host.glibc or not glibc else f"glibc {glibc}",
    }
    if flags := [flag for flag, value in assumed.items() if value]:
        system = f"{assumed['--os']} {assumed['--machine']}".strip()
        message = "assumed " + " with ".join(filter(None, [system, assumed["--glibc"]]))
        findings.append(say("note", "assumed-platform", message, f"To change that, give {', '.join(flags)}."))
    return replace(
        target, machine=machine or "x86_64", glibc=glibc, glibc_assumed=bool(assumed["--glibc"])
    ), findings


def say(severity: Severity, code: str, message: str, remedy: str = "") -> Finding:
    return Finding(code=code, severity=severity, message=message, remedy=remedy)


def _cpu_platform() -> Host:
    """Describe this machine's platform for `--cpu`.

    Only differences from the defaults are kept, so that most machines get the same lock.
    """
    here = this_system()
    return Host(
        os=here.os if here.os != "linux" else None,
        machine="aarch64" if here.machine == "aarch64" else None,
        glibc=here.glibc if here.glibc and here.glibc < DEFAULT_GLIBC else None,
    )


def _this_host(matrix: Tables, stated: Host, partial: bool, findings: list[Finding]) -> Host:
    from envbuilder.host.detect import detect_host

    try:
        host = detect_host(matrix)
    except Unavailable as error:
        if partial:
            severity: Severity = "note" if error.code == "no-driver" else "warning"
            findings.append(say(severity, error.code, error.message, error.remedy))
            return this_system()
        if stated.driver:
            raise BadInput("--driver was given, but no GPU", "Add --gpu NAME.", code="gpu-unknown") from None
        raise
    if not partial and not ((host.os or stated.os) and (host.machine or stated.machine)):
        raise Unavailable(
            "this machine is neither Linux nor Windows on x86_64 or aarch64",
            "Describe a supported machine with --gpu and --driver.",
            code="unsupported-platform",
        )
    if stated.driver:
        message = f"the GPUs are this machine's, with driver {stated.driver} in place of {host.driver}"
        findings.append(say("note", "driver-overridden", message))
    return host


def _with_named(listed: tuple[Gpu, ...], named: list[Gpu]) -> tuple[Gpu, ...]:
    """Apply `--gpu` to a listing: the named GPUs replace the unidentified ones, or all if every one is identified."""
    unclear = [gpu for gpu in listed if not gpu.architecture and not gpu.faulty]
    if not named or not unclear:
        return tuple(named) or listed
    sizes = {gpu.memory_mib for gpu in unclear}
    if len(named) == len(sizes) == 1:
        named = [replace(named[0], memory_mib=sizes.pop() or named[0].memory_mib)]
    return (*(gpu for gpu in listed if gpu not in unclear), *named)


def _usable_gpus(
    listed: Sequence[Gpu], names: GpuNames, partial: bool, findings: list[Finding]
) -> tuple[Gpu, ...]:
    usable = set()
    discrete = any(not gpu.integrated for gpu in listed)
    for index, gpu in enumerate(listed):
        if gpu.faulty:
            state = f"({gpu.label}) reports errors" if gpu.architecture else "is lost and was left out"
            remedy = "Reset the GPU or reboot. Changing packages will not fix this."
            findings.append(say("warning", "gpu-faulty", f"GPU {index} {state}", remedy))
        if gpu.integrated and discrete:
            message = f"GPU {index} ({gpu.architecture}) is integrated graphics and was left out"
            findings.append(say("note", "gpu-integrated", message, "To use it, name it with --gpu."))
        elif gpu.architecture:
            usable.add(_canonical(gpu, names))
        elif not gpu.faulty:
            code = "ambiguous-gpu" if gpu.candidates else "unknown-gpu"
            remedy = "Add --gpu with its compute capability, or the full name that `nvidia-smi -L` prints."
            if not partial:
                raise BadInput(names.why_unknown(gpu, suggest=True), remedy, code=code)
            findings.append(
                say("warning", code, f"GPU {index} was left out: {names.why_unknown(gpu)}", remedy)
            )
    if not usable and not partial:
        if listed:
            raise Unavailable(
                "none of the machine's GPUs responds",
                "Reset the GPUs, or name one with --gpu.",
                code="gpu-unreachable",
            )
        raise BadInput("the target has no GPU", "Add --gpu NAME, or --cpu for none.", code="gpu-unknown")
    if len({gpu.gfx is None for gpu in usable}) > 1:
        raise BadInput(
            "no torch build supports both NVIDIA and AMD GPUs",
            "Make one lock for each vendor, and name its GPUs with --gpu.",
            code="mixed-vendors",
        )
    return tuple(sorted(usable, key=_order))


def _canonical(gpu: Gpu, names: GpuNames) -> Gpu:
    """Give a GPU its standard name, so that all spellings give one lock, and the memory that one process can use."""
    named = names.match(gpu.name).gpu if gpu.name else gpu
    if named.architecture != gpu.architecture:
        named = Gpu()
    slices = [size for profile in gpu.mig_profiles if (size := slice_mib(profile))]
    sizes = [*slices, gpu.slice_mib, gpu.memory_mib or named.memory_mib]
    return Gpu(
        name=named.name or gpu.name,
        capability=gpu.capability,
        gfx=gpu.gfx,
        memory_mib=min(filter(None, sizes), default=None),
        mig_profiles=tuple(sorted(set(gpu.mig_profiles))),
    )


def _order(gpu: Gpu) -> tuple[object, ...]:
    capability = gpu.capability.parts if gpu.capability else ()
    return capability, gpu.gfx or "", gpu.name or "", gpu.memory_mib or 0, gpu.mig_profiles


def _with_driver(target: Target, host: Host, optional: bool, findings: list[Finding]) -> Target:
    driver, wsl = host.driver, host.wsl
    if driver is None:
        if not optional:
            raise BadInput(
                "the target's driver version is not known",
                "Add --driver with the Driver Version that nvidia-smi shows there, such as 535.104.05.",
                code="driver-unknown",
            )
    elif target.os == "linux" and not wsl and windows_numbered(driver):
        wsl = True
        message = f"{driver} is a Windows driver, so the target is taken to be Linux in WSL"
        remedy = "Give --os windows for Windows itself, or --os wsl to confirm."
        findings.append(say("note" if host.os else "warning", "windows-driver", message, remedy))
    elif target.os == "windows" and len(driver.parts) > 2:
        message = f"{driver} is numbered like a Linux driver, but the target is Windows"
        findings.append(say("warning", "linux-driver", message, "Check --driver and --os."))
    return replace(target, driver=driver, wsl=wsl)

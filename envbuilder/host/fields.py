"""Read a driver version, a glibc version, an OS and a machine as people and programs write them."""

import re

from envbuilder.core.errors import BadInput
from envbuilder.core.hardware import Machine, Os
from envbuilder.core.value import Dotted

MACHINES: dict[str, Machine] = {
    "x86_64": "x86_64", "x86-64": "x86_64", "amd64": "x86_64", "x64": "x86_64",
    "aarch64": "aarch64", "arm64": "aarch64",
}  # fmt: skip
_DRIVER = re.compile(r"[1-9][0-9]{2}(\.[0-9]{1,3}){0,2}")
_WHERE = "Give the Driver Version that nvidia-smi shows, such as 535.104.05, or its branch, such as 535."


def parse_driver(text: str) -> Dotted:
    number = re.sub(r"^[rv]|(\.(x+|\*)){1,2}$", "", text.strip().lower())
    if _DRIVER.fullmatch(number):
        return Dotted(number)
    problem, remedy = "is not a driver version", _WHERE
    if re.fullmatch(r"(cuda ?)?([89]|1[0-9])(\.[0-9]){0,2}", number):
        problem = "is a CUDA version, not a driver version"
    elif found := re.fullmatch(r"[0-9]{2}\.[0-9]{1,2}\.1([0-9])\.([0-9]{1,4})", number):
        # Device Manager's 31.0.15.5222 ends with the five digits of 552.22.
        digits = found[1] + found[2].zfill(4)
        problem, remedy = (
            "is Windows' own number for a driver",
            f"Give NVIDIA's number for it: {digits[:3]}.{digits[3:]}.",
        )
    raise BadInput(f"{text[:40]!r} {problem}", remedy, code="bad-driver")


def windows_numbered(driver: Dotted) -> bool:
    """Return whether a driver's number is one for Windows. Linux drivers since 430 start with a multiple of 5."""
    return driver.major > 430 and driver.major % 5 != 0 and len(driver.parts) < 3


def parse_glibc(text: str) -> Dotted:
    found = re.fullmatch(r"(?:glibc[ -]?)?(2\.[0-9]{1,2})(?:[.-][0-9][\w.+-]*)?", text.strip().lower())
    if not found:
        raise BadInput(
            f"{text[:40]!r} is not a glibc version",
            "Give the number that `ldd --version` shows, such as 2.28.",
        )
    return Dotted(found[1])


def parse_os(text: str) -> tuple[Os, bool]:
    """Parse an OS name into the OS that wheels must be built for, and whether it is WSL."""
    name = text.strip().lower()
    if name in ("linux", "wsl", "wsl2"):
        return "linux", name != "linux"
    if name in ("windows", "win32"):
        return "windows", False
    if name in ("macos", "mac", "darwin"):
        return "macos", False
    raise BadInput(f"the OS {text[:40]!r} is not supported", "Give linux, windows, wsl or macos.")


def parse_machine(text: str) -> Machine:
    if machine := MACHINES.get(text.strip().lower()):
        return machine
    raise BadInput(f"the CPU architecture {text[:40]!r} is not supported", "Give x86_64 or aarch64.")


def driver_in(text: str | None) -> Dotted | None:
    """Parse a driver version that a program printed. Return None for anything else, such as "N/A" or "ERR!"."""
    found = _DRIVER.fullmatch((text or "").strip())
    return Dotted(found[0]) if found else None


def parse_capability(text: str) -> Dotted:
    # A spreadsheet writes 8.0 as 8, and 8.6 as 8,6 or 8.60.
    found = re.fullmatch(r"(?:sm_?)?(1[0-9]|[2-9])(?:[.,]?([0-9])0*)?", text.strip().lower())
    if not found:
        raise BadInput(f"{text[:40]!r} is not a compute capability", "Give one such as 8.6.")
    return Dotted(f"{found[1]}.{found[2] or 0}")


def memory_in(text: str | None) -> int | None:
    """Parse "81920 MiB", "81,920" or "80 GB" into MiB. A bare number that is too small for MiB is taken as GB."""
    plain = re.sub(r"(?<=[0-9])[,. ](?=[0-9]{3}\b)", "", (text or "").strip().lower())
    found = re.fullmatch(r"([0-9]{1,7})(?:[.,][0-9]+)? ?(?:([mg])(?:i?b)?)?", plain)
    if not found:
        return None
    size = int(found[1])
    return size * (1024 if found[2] == "g" or (not found[2] and size < 512) else 1) or None


def printable(text: str) -> str:
    """Replace control characters with spaces, since a name from a file is later printed and stored."""
    return (
        text.strip() if text.isprintable() else "".join(c if c.isprintable() else " " for c in text).strip()
    )


def parse_cuda(text: str) -> Dotted:
    if not re.fullmatch(r"[0-9]{1,2}(\.[0-9]{1,2})?", text):
        raise BadInput(f"{text[:40]!r} is not a CUDA version", "Give one such as 12.2.")
    return Dotted(text)

"""Find wrongly loaded shared libraries: a system CUDA ahead of the wheels', false symlinks, or BNB_CUDA_VERSION."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from envbuilder.core.finding import Finding, Severity
from envbuilder.core.hardware import Target
from envbuilder.core.pins import Pins
from envbuilder.core.versions import allows
from envbuilder.core.wheels import BnbLibrary, BnbWheel
from envbuilder.doctor.environment import Environment, LoadedLibrary, TrialResult
from envbuilder.rules.bitsandbytes import loaded_library

OVERRIDE = "BNB_CUDA_VERSION"


def _bnb_libraries(environment: Environment) -> dict[str, LoadedLibrary]:
    """Return the libraries of the imported bitsandbytes, keyed by the matrix's names for them, such as "cuda126"."""
    installed = environment.distribution("bitsandbytes")
    return {
        environment.path(library.name).stem.removeprefix("libbitsandbytes_"): library
        for library in environment.libraries
        if library.origin == "bitsandbytes" and installed and library.path.startswith(installed.folder)
    }


def bnb_library(environment: Environment, pins: Pins, target: Target) -> LoadedLibrary | None:
    """Return the library that bitsandbytes loads for this torch when BNB_CUDA_VERSION is not set."""
    files, number = _bnb_libraries(environment), pins.versions.get("bitsandbytes")
    if not (number and pins.build) or target.cpu:
        return None
    wheel = BnbWheel(
        version=number,
        platform="installed",
        os=target.os,
        machine=target.machine,
        libraries={name: BnbLibrary() for name in files if re.fullmatch(r"(cuda|rocm)\d{2,3}(_\w+)?", name)},
        source="the installed bitsandbytes",
    )
    return files.get(loaded_library(wheel, pins.build, next(iter(target.gpus), None)) or "")


def override_findings(environment: Environment, pins: Pins) -> Iterator[Finding]:
    value, number = environment.variables.get(OVERRIDE), pins.versions.get("bitsandbytes")
    build = pins.build
    if value is None or not (number and build and build.cuda) or allows("<0.40.1.post1", number):
        return
    if f"cu{value}" == build.variant or not (value or allows(">=0.50", number)):
        return
    severity: Severity = "error"
    if f"cuda{value}" not in _bnb_libraries(environment):
        problem = f"names a library that bitsandbytes {number} does not have"
    elif value[:2] == build.variant[2:4]:
        return  # the usual workaround for a missing minor version
    else:
        problem = f"loads a library for another CUDA than that of {build.label}"
        runtime = f"libcudart.so.{value[:2]}"
        if any(library.name.startswith(runtime) for library in environment.libraries):
            severity = "warning"
    yield Finding(
        code="stale-bnb-cuda-version",
        severity=severity,
        message=f"{OVERRIDE}={value!r} {problem}",
        remedy=f"Unset {OVERRIDE}, and remove it from any start-up file or job script that sets it.",
        needed=f"no {OVERRIDE}",
        found=value,
        source="bitsandbytes-foundation/bitsandbytes#1180",
        packages=("bitsandbytes",),
    )


def override_serves(environment: Environment, pins: Pins) -> bool:
    """Return whether BNB_CUDA_VERSION is set to a library that works, in place of one that is missing."""
    value = environment.variables.get(OVERRIDE)
    return f"cuda{value}" in _bnb_libraries(environment) and not any(override_findings(environment, pins))


def shadows(environment: Environment) -> list[LoadedLibrary]:
    """List the libraries on LD_LIBRARY_PATH or LD_PRELOAD that hide a wheel's library of the same name."""
    wheels = [library for library in environment.libraries if library.origin == "wheel"]
    names, files = {library.name for library in wheels}, {library.real for library in wheels}
    stems = {name.partition(".so")[0] for name in names}
    return [
        library
        for library in environment.libraries
        if library.real not in files
        and (
            (library.origin == "LD_LIBRARY_PATH" and library.name in names)
            or (library.origin == "LD_PRELOAD" and library.name.partition(".so")[0] in stems)
        )
    ]


def unshadowed(environment: Environment) -> dict[str, str]:
    """Return new values of LD_LIBRARY_PATH and LD_PRELOAD under which the wheels' own libraries are loaded."""
    found, values = shadows(environment), {}
    if names := {library.name for library in found if library.origin == "LD_LIBRARY_PATH"}:
        # Put the wheels' folders first, and keep the rest: the system's folder may also hold the driver, MPI or libstdc++.
        own = (
            library
            for library in environment.libraries
            if library.origin == "wheel" and library.name in names
        )
        folders = dict.fromkeys(str(PurePosixPath(library.path).parent) for library in own)
        values["LD_LIBRARY_PATH"] = ":".join([*folders, environment.variables.get("LD_LIBRARY_PATH", "")])
    if paths := {library.path for library in found if library.origin == "LD_PRELOAD"}:
        preloaded = re.findall(r"[^: ]+", environment.variables.get("LD_PRELOAD", ""))
        values["LD_PRELOAD"] = ":".join(path for path in preloaded if str(PurePosixPath(path)) not in paths)
    return values


def shadow_findings(environment: Environment) -> Iterator[Finding]:
    wheels = {library.name: library for library in environment.libraries if library.origin == "wheel"}
    loaded = environment.trials.get("torch", TrialResult()).loaded
    # Only the first library of each name on LD_LIBRARY_PATH is loaded, and that may be the wheel's own.
    first = {
        library.name: library
        for library in reversed(environment.libraries)
        if library.origin == "LD_LIBRARY_PATH"
    }
    found = [
        library
        for library in shadows(environment)
        if library.origin == "LD_PRELOAD" or first[library.name] is library
    ]
    if not found or not wheels:
        return
    severity: Severity = "note"
    effect = "no test showed torch loading them"
    if environment.shadowed:
        severity, effect = "error", f"torch works without them, and with them: {environment.shadowed.error}"
    elif used := [library for library in found if library.real in loaded]:
        severity, effect, found = "warning", "torch loads them in place of its own", used
    folders = ", ".join(dict.fromkeys(str(PurePosixPath(library.path).parent) for library in found))
    names = ", ".join(sorted({library.name for library in found})[:4])
    yield Finding(
        code="library-shadowing",
        severity=severity,
        message=f"{found[0].origin} offers CUDA libraries from {folders} ({names}) that torch's wheels "
        f"bring too; {effect}",
        remedy=f"torch needs no system CUDA: take it off {found[0].origin}, or run `module unload` for the CUDA module.",
        found=folders,
        source="pytorch/pytorch#111469",
    )


def false_links(environment: Environment) -> list[LoadedLibrary]:
    """List the symlinks that disguise one major version of a library, or one bitsandbytes library, as another."""

    def identity(name: str) -> str | None:
        found = re.match(r"lib[\w-]+\.so\.\d+|libbitsandbytes_\w+", name)
        return found and found[0]

    def false(library: LoadedLibrary) -> bool:
        claimed, real = identity(library.name), identity(environment.path(library.real).name)
        if not (claimed and real):
            return False
        # A wheel may add a hash to a library's name, so a different name alone does not mean another version.
        return claimed.rpartition(".")[2] != real.rpartition(".")[2]

    return list({library.path: library for library in environment.libraries if false(library)}.values())


def link_findings(environment: Environment) -> Iterator[Finding]:
    failures = "\n".join(
        f"{outcome.error} {outcome.output}" for outcome in environment.trials.values() if outcome.error
    )
    for link in false_links(environment):
        yield Finding(
            code="symlinked-library",
            severity="error" if link.name in failures else "warning",
            message=f"{link.path} is a link to {environment.path(link.real).name}, which is another version: "
            "a program that loads it will miss symbols or crash",
            remedy="Delete the link, and install a build for the library version that you have.",
            needed=link.name,
            found=link.real,
            packages=("bitsandbytes",) if link.origin == "bitsandbytes" else (),
        )

"""Interpret a Python error that is not among the matrix's known messages.

Find which package uses the missing name, which package should provide it, and a script that reproduces the error.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from envbuilder.core.finding import Finding
from envbuilder.core.versions import parse_requirement
from envbuilder.doctor.forms import Failure
from envbuilder.doctor.origins import Origins
from envbuilder.doctor.reading import Reading
from envbuilder.doctor.tracebacks import TracebackFrame

_MEANINGS = {
    "undefined-symbol": (
        "{user} was compiled against another build of {provider}, which lacks the symbol {name}",
        "Install a build of {user} that was made for this {provider}: "
        "`envbuilder lock --with PACKAGE` finds or compiles one.",
    ),
    "missing-library": (
        "{user} needs {name}, which the loader cannot find",
        "For a CUDA library, {user} was built for another CUDA than torch; if it is libcuda, the driver is not visible.",
    ),
    "glibc-too-old": (
        "{user} needs {name}, which this system lacks",
        "Use an image, or an older release of {user}.",
    ),
    "ptxas": (
        "ptxas, the assembler of GPU code, does not know this GPU, or its output is too new for the driver",
        "Use a newer Triton or driver, or point TRITON_PTXAS_PATH at the ptxas of a CUDA that suits both.",
    ),
    "nvml": (
        "the driver's management library did not answer",
        "Run nvidia-smi on the host. If it works there, the container lost its GPU: "
        "restart it, and update the Container Toolkit.",
    ),
    "nccl": (
        "NCCL failed between GPUs; the cause is often an earlier error in one rank",
        "Run again with NCCL_DEBUG=INFO. `envbuilder smoke` and `fleet smoke` test GPU communication without your code.",
    ),
    "fatal-signal": (
        "the process was ended by a signal ({name})",
        "A kill usually means that the memory limit was reached, and a bus error that /dev/shm is too small. "
        "Other signals come from a compiled library: "
        "run again with PYTHONFAULTHANDLER=1.",
    ),
}
_USUAL_PROVIDER = {"undefined-symbol": "torch", "ptxas": "triton", "nccl": "torch"}
# Functions that only look a name up for their caller, and so are not to blame.
_LOOKUPS = ("__getattr__", "__getattribute__", "_get_module")
_IMPORT = re.compile(r"import [\w.]+(?: as \w+)?|from \w[\w.]* import \w+(?:, \w+)*", re.ASCII)
_CALLEE = re.compile(r"(?:^|= |return )([A-Za-z_][\w.]*)\(")
_BUILT_IN = (
    "NoneType",
    "str",
    "int",
    "float",
    "bool",
    "list",
    "dict",
    "tuple",
    "set",
    "bytes",
    "function",
    "generator",
)


def explain_failure(failure: Failure, origins: Origins) -> Reading | None:
    """Interpret a parsed error. Return None if its form is known but it says nothing about packages."""
    reader = _Reader(failure, origins)
    if failure.form in _MEANINGS:
        return reader.of_the_system()
    if failure.form == "version-gate":
        return reader.version_gate()
    if failure.form in ("bad-call", "bad-override"):
        return reader.bad_call()
    return reader.missing_in_module() if failure.module else reader.missing_on_object()


def unknown_error(frames: Sequence[TracebackFrame], origins: Origins) -> Reading:
    """Report an error whose message is not recognized. The proof may still find the cause, if an import failed."""
    package = origins.package_of(frames[-1].module) if frames and frames[-1].file else None
    raised = f"; it was raised in {origins.label(package)}" if package else ""
    finding = Finding(
        code="unknown-error",
        severity="error",
        message=f"this error is unknown to envbuilder{raised}",
        remedy="Start from the last lines of its traceback. For a bug report, add --report.",
        packages=(package,) if package else (),
    )
    return Reading(finding=finding, scripts=failing_import(frames), needs_trials=True)


def failing_import(frames: Sequence[TracebackFrame]) -> tuple[str, ...]:
    """Return the import statement that the traceback went through, or nothing if the error came after the imports."""
    first = next((at for at, frame in enumerate(frames) if frame.file), None)
    if first is None:
        return ()
    source = frames[first - 1].source if first else ""
    if (
        _IMPORT.fullmatch(source)
        and source.split()[1].partition(".")[0] == frames[first].module.partition(".")[0]
    ):
        return (source,)
    importing = (frame for frame in frames if frame.file and frame.function == "<module>")
    # Skip the frames of a launcher: its top-level code runs the user's program, so its import is not what failed.
    own = max((at for at, frame in enumerate(frames) if not frame.file), default=-1)
    module = next((frame.module for frame in importing if frame in frames[own + 1 :]), "")
    return (f"import {module}",) if _IMPORT.fullmatch(f"import {module}") and "__main__" not in module else ()


@dataclass
class _Reader:
    failure: Failure
    origins: Origins

    def of_the_system(self) -> Reading:
        failure = self.failure
        provider = _USUAL_PROVIDER.get(failure.form)
        user = next((name for name in self._packages() if name != provider), None)
        names = {"user": user or "the package", "provider": provider, "name": failure.name}
        message, remedy = (text.format(**names) for text in _MEANINGS[failure.form])
        of_a_library = failure.form in ("undefined-symbol", "missing-library", "glibc-too-old")
        return Reading(
            finding=self._finding(message, remedy, provider, user),
            scripts=failing_import(failure.frames) if of_a_library else (),
            needs_trials=True,
        )

    def version_gate(self) -> Reading | None:
        failure, provider = self.failure, self.failure.name
        requirement = f"{provider}{failure.range}"
        # "requires CUDA >= 11.6" and "needs batch_size >= 1.0" are about no package.
        if not (parse_requirement(requirement) and (failure.found or self.origins.is_known(provider))):
            return None
        user = next(iter(self._packages()), None)
        found = failure.found or self.origins.versions.get(provider)
        message = f"{self.origins.label(user) if user else 'a package'} needs {requirement}"
        remedy = f"Install a {provider} in that range, or use another release of {user or 'that package'}."
        return Reading(
            finding=self._finding(f"{message}, not {found}" if found else message, remedy, provider, user),
            requirements=(requirement,),
            versions={provider: failure.found} if failure.found else {},
        )

    def missing_in_module(self) -> Reading:
        failure, origins = self.failure, self.origins
        frame = self._user_frame()
        what = ".".join(filter(None, (failure.module, failure.name)))
        uses = f"{self._who(frame)} uses {what}"
        provider, user = origins.package_of(failure.module), self._package(frame)
        if failure.path and not TracebackFrame(path=failure.path.replace("\\", "/")).file:
            remedy = "That file is not in an installed package. If it hides a package of the same name, rename the file."
            return Reading(finding=self._finding(f"{uses}, which {failure.path} does not have", remedy, user))
        is_package = bool(failure.path) or origins.is_known(provider) or provider in self._packages()
        if (
            failure.form == "missing-module"
            and "." not in failure.module
            and provider not in origins.versions
        ):
            remedy = f"Install {provider if is_package else f'the package that has {what}'}."
            return Reading(
                finding=self._finding(
                    f"{uses}, which is not installed", remedy, provider if is_package else None, user
                ),
                requirements=(provider,) if is_package else (),
            )
        if not is_package:
            message = f"{uses}, which that module does not have"
            return Reading(finding=self._finding(message, "Give the environment with --python.", user))
        scripts = {
            "missing-module": f"import {failure.module}",
            "missing-name": f"from {failure.module} import {failure.name}",
            "missing-attribute": f"import {failure.module}\n{what}",
        }
        message = f"{uses}, which {origins.label(provider)} does not have"
        return Reading(
            finding=self._finding(message, self._either(provider, "has it", frame), provider, user),
            scripts=(*failing_import(failure.frames), scripts[failure.form]),
            provider=provider,
        )

    def missing_on_object(self) -> Reading:
        """Interpret an error about an attribute that is missing on an object.

        The proof cannot reproduce such an error, because an object's attributes are set at run time.
        """
        failure, frame = self.failure, self._user_frame()
        user = self._package(frame)
        message = f"{self._who(frame)} reads .{failure.name} of a {failure.owner} object, which has none"
        if failure.owner in _BUILT_IN:
            remedy = "Find where that value comes from: the code expects an object of another kind."
            return Reading(finding=self._finding(message, remedy, user))
        if user:
            remedy = (
                f"This {user} expects another class there, or another release of the package of {failure.owner}. "
                f"Pass what it expects, or use the {user} that the program was written for."
            )
            return Reading(
                finding=self._finding(message, remedy, user), scripts=failing_import(failure.frames)
            )
        # A package calls back into the program, as a base class calls an override.
        if caller := next(iter(self._packages()), None):
            message += f"; {self.origins.label(caller)} called that code"
            remedy = f"Update that code for this {caller}, or use the {caller} that it was written for."
            return Reading(finding=self._finding(message, remedy, caller))
        remedy = f"Update that code, or use the release of {failure.owner}'s package that it was written for."
        return Reading(finding=self._finding(message, remedy))

    def bad_call(self) -> Reading:
        failure, frame = self.failure, self._user_frame(of_a_call=True)
        user, callee = self._package(frame), self._callee(frame)
        provider = self.origins.package_of(callee) if callee else None
        whose = self.origins.label(provider) if provider else "that function"
        calls = f"{self._who(frame)} calls {callee or failure.owner}()"
        if failure.required:
            message = f"{calls} without {failure.required.strip()}, which {whose} requires"
        elif failure.name:
            message = f"{calls} with the keyword {failure.name}, which {whose} does not accept"
        else:
            message = f"{calls} with more arguments than {whose} takes"
        scripts = failing_import(failure.frames)
        if callee and failure.name:
            scripts += (_call(callee, f"*sys.argv, {failure.name}=None, **os.environ"),)
        elif callee and failure.given:
            # Python counts self, which a call of the class supplies.
            count = int(failure.given) - failure.owner.endswith("__init__")
            scripts += (_call(callee, f"{'None, ' * count}**os.environ"),)
        if provider:
            remedy = self._either(provider, "fits the call", frame)
        elif user:
            remedy = f"Update the code that defines it, or use the {user} that this code was written for."
        else:
            remedy = "Change the call, or use the release of that function's package that it was written for."
        return Reading(
            finding=self._finding(message, remedy, provider, user), scripts=scripts, provider=provider
        )

    def _callee(self, frame: TracebackFrame | None) -> str | None:
        """Return the full dotted name of the function that rejected the call, or None if it cannot be found.

        The calling line is used too, because before 3.10 Python's message names a method without its class.
        """
        owner = self.failure.owner.removesuffix(".__init__")
        written = _CALLEE.search(frame.source) if frame else None
        names = [] if owner == "__init__" else [owner]
        if written and (owner == "__init__" or written[1].endswith(f".{owner}")):
            names.insert(0, written[1])
        for first, dot, rest in (name.partition(".") for name in names):
            if full := frame and self.origins.imported_as(frame, first):
                return f"{full}{dot}{rest}"
        modules = [frame.module.partition(".")[0] for frame in self.failure.frames if frame.file]
        for first, dot, rest in (name.partition(".") for name in names):
            if first[0].isupper() and (full := self.origins.exported_as(first, modules)):
                return f"{full}{dot}{rest}"
        return None

    def _user_frame(self, *, of_a_call: bool = False) -> TracebackFrame | None:
        """Return the innermost frame that chose the failing name, skipping lookup helpers such as `__getattr__`.

        With `of_a_call`, also skip decorators that only pass their arguments on.
        """
        for frame in reversed(self.failure.frames):
            if not (frame.function.endswith(_LOOKUPS) or (of_a_call and frame.file and frame.forwards)):
                return frame
        return None

    def _package(self, frame: TracebackFrame | None) -> str | None:
        return self.origins.package_of(frame.module) if frame and frame.file else None

    def _packages(self) -> list[str]:
        """List the packages in the traceback, innermost first, skipping frames that only pass their arguments on."""
        frames = (frame for frame in reversed(self.failure.frames) if not frame.forwards)
        return list(dict.fromkeys(filter(None, map(self._package, frames))))

    def _who(self, frame: TracebackFrame | None) -> str:
        if package := self._package(frame):
            return self.origins.label(package)
        if frame is None:
            return "some code"
        return "the model's own code" if "/transformers_modules/" in frame.path else "the program"

    def _either(self, provider: str, fits: str, frame: TracebackFrame | None) -> str:
        user = self._package(frame)
        if user == provider:
            return (
                f"The package's own files do not match each other: reinstall {user}, or use another release."
            )
        other = f"another release of {user}" if user else "change the code that uses it"
        return f"Use a release of {provider} that {fits}, or {other}."

    def _finding(self, message: str, remedy: str, *packages: str | None) -> Finding:
        return Finding(
            code=self.failure.form,
            severity="error",
            message=message,
            remedy=remedy,
            needed=self.failure.name or self.failure.module or None,
            packages=tuple(dict.fromkeys(filter(None, packages))),
        )


def _call(callee: str, arguments: str) -> str:
    """Write a script that repeats a call. In `arguments`, sys.argv and os.environ are placeholders for unknown values."""
    parts = callee.split(".")
    # The module ends before the first class, or else before the function.
    at = next((at for at, part in enumerate(parts) if at and part[0].isupper()), len(parts) - 1)
    imported = f"from {'.'.join(parts[:at])} import {parts[at]}" if at else f"import {callee}"
    return f"import os, sys\n{imported}\n{'.'.join(parts[at:])}({arguments})"

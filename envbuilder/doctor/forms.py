"""Parse the error messages of Python, the dynamic loader and CUDA's tools. No other module parses their text."""

import re

from packaging.utils import canonicalize_name

from envbuilder.core.value import Value
from envbuilder.doctor.tracebacks import TracebackFrame, read_frames

_DOTTED = r"[A-Za-z_][\w.]{0,200}"
# Each form of error with its pattern. The first pattern that matches decides.
_PATTERNS = (
    ("missing-name", rf"cannot import name '?(?P<name>\w+)'? from '?(?!partially )(?P<module>{_DOTTED})'?"
                     r"(?: \((?P<path>[^()]+\.py)\))?"),
    ("missing-module", rf"No module named '?(?P<module>{_DOTTED})"),
    ("missing-attribute", rf"module '?(?P<module>{_DOTTED})'? has no attribute '?(?P<name>\w+)"),
    ("missing-attribute", r"`(?P<module>np)\.(?P<name>\w+)` was removed"),
    ("missing-attribute", r"'?(?P<owner>\w+)'?(?: object)? has no attribute '?(?P<name>\w+)"),
    ("bad-call", rf"(?P<owner>{_DOTTED})\(\) got an unexpected keyword argument '(?P<name>\w+)'"),
    ("bad-call", rf"(?P<owner>{_DOTTED})\(\) missing \d+ required [\w-]+ arguments?: (?P<required>['\w, ]+)"),
    ("bad-override", rf"(?P<owner>{_DOTTED})\(\) takes (?:from \d+ to )?\d+ positional"
                     rf"(?: \w+ but (?P<given>\d{{1,2}}) were)?"),
    ("undefined-symbol", r"undefined symbol: (?P<name>\w+)"),
    ("missing-library", r"(?P<name>[\w.+-]+): cannot open shared object"),
    ("glibc-too-old", r"version [`'](?P<name>(?:GLIBC|GLIBCXX|CXXABI)_[\d.]+)' not found"),
    ("ptxas", r"ptxas (?:fatal|error)(?:.*'(?P<name>sm_\w+)')?|PTXASError|PTX was compiled with an unsupported"),
    ("nvml", r"Failed to initialize NVML|NVMLError|nvmlInit"),
    ("nccl", r"NCCL (?:error|WARN)|nccl[A-Z]\w+Error|DistBackendError|ProcessGroupNCCL"),
    ("fatal-signal", r"(?P<name>SIG(?:SEGV|FPE|ILL|BUS|ABRT|KILL)|Segmentation fault|Floating point exception|Bus error"
                     r"|Illegal instruction|\bKilled\b|\bAborted\b)"),
)  # fmt: skip

_PACKAGE, _NUMBER = r"[`'\"]?(?P<name>[A-Za-z][\w-]{0,80})[`'\"]?", r"['v]?(?P<number>\d+(?:\.\d+)+)'?"
_RANGE = r" ?(?P<range>(?:(?:[<>]=?|[=!~]=) ?\d+(?:\.\d+)+,? ?)+)"
# Messages in which one package rejects the version of another. Each has the operator that its wording implies.
_GATES = (
    (rf"{_PACKAGE}{_RANGE}`? is required", ""),  # transformers' require_version
    (
        rf"(?:requires?|needs?|install|upgrade to)(?: a version of| -U| --upgrade)? {_PACKAGE}(?: version)?{_RANGE}",
        "",
    ),
    (rf"incompatible version of {_PACKAGE}\..{{0,60}} versions? above {_NUMBER}", ">"),  # peft
    (rf"requires version {_NUMBER} or newer of {_PACKAGE}", ">="),  # pandas
    (rf"upgrade {_PACKAGE} to at least (?:version )?{_NUMBER}", ">="),
    (
        rf"(?:requires?|needs?) {_PACKAGE}(?: version)? {_NUMBER} or (?:newer|later|higher|greater|above)",
        ">=",
    ),
    (rf"(?:requires?|needs?) {_PACKAGE}(?: version)? {_NUMBER} or (?:less|older|lower)", "<="),  # numba
)
_FOUND = re.compile(r"(?:found [\w-]+==|Found version |Got \w+ |\(version ')(\d+(?:\.\w+)+)")


class Failure(Value, frozen=True, kw_only=True):
    form: str
    name: str = ""  # what is missing; for a version gate, the package that is refused
    module: str = ""  # where it was looked for
    path: str = ""  # that module's file
    owner: str = ""  # the class or the function
    required: str = ""  # the arguments that a call left out
    given: str = ""  # how many positional arguments a call passed
    range: str = ""  # the versions that a gate accepts
    found: str = ""  # the version that a gate refused
    frames: tuple[TracebackFrame, ...] = ()


def read_failure(text: str, traceback: str = "") -> Failure | None:
    """Parse an error and its traceback, or return None for an unknown form. `text` starts at the error's own line."""
    frames = read_frames(traceback)
    for form, pattern in _PATTERNS:
        if found := re.search(pattern, text):
            parts = {key: value.rstrip(".") for key, value in found.groupdict().items() if value}
            parts |= {"module": "numpy"} if parts.get("module") == "np" else {}
            # The loader names the library that it could not load.
            library = re.search(r"\S*-packages/\w\S*\.so\b", text)
            loaded = (TracebackFrame(path=f"{library[0].partition('.so')[0]}.py"),) if library else ()
            return Failure(form=form, frames=frames + loaded, **parts)
    for pattern, operator in _GATES:
        if found := re.search(pattern, text):
            refused = _FOUND.search(text)
            return Failure(
                form="version-gate",
                name="torch" if found["name"].lower() == "pytorch" else canonicalize_name(found["name"]),
                range=_range(operator, found["number"])
                if operator
                else found["range"].replace(" ", "").strip(","),
                found=refused[1] if refused else "",
                frames=frames,
            )
    return None


def _range(operator: str, number: str) -> str:
    """Build a version range from the operator and the version in an error message.

    An upper bound includes its patch releases: "2.0 or less" allows 2.0.2.
    """
    *start, last = number.split(".")
    return f"<{'.'.join([*start, str(int(last) + 1)])}" if operator == "<=" else f"{operator}{number}"

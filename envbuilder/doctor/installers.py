"""Interpret the failures of pip and uv in a log."""

import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

from packaging.utils import canonicalize_name

from envbuilder.core.finding import Finding
from envbuilder.core.versions import allows, allows_python, exact_version, parse_requirement
from envbuilder.doctor.log_versions import LINE_PREFIX
from envbuilder.doctor.origins import Origins
from envbuilder.doctor.reading import Reading
from envbuilder.doctor.scan import Match
from envbuilder.wheels.distribution import Unreadable

_NAME = r"[A-Za-z0-9][\w.-]{0,80}"
_NUMBER = r"\d[\w.+!*]{0,40}(?<!\.)"
_REQUIREMENT = rf"{_NAME}(?:\[[\w,-]+\])?(?:,?(?:[<>]=?|[=!~]=){_NUMBER})*"
# Matches an installer's own error line, or a line of build output, which installers indent.
_OF_AN_INSTALLER = re.compile(rf"{LINE_PREFIX}(?:ERROR: |error: | {{2,}})")
_BUILD = re.compile(
    rf"Failed (?:building wheel for |to (?:download and )?build:? [`'])({_NAME})|/pip-install-\w+/({_NAME}?)_\w+/"
)
_UNREACHABLE = re.compile(
    r"Retrying \(Retry\(total=0|Could not fetch URL|Failed to fetch:? `?http|Request failed after|HTTP error 40[13]"
)
_OTHER_PYTHON = (
    rf"Package '(?P<name>{_NAME})' requires a different Python: \S+ not in '(?P<range>[^']+)'",
    rf"and (?P<name>{_NAME})\S* depends on Python(?P<range>[<>=!~][\d.,<>=!~*]*[\d*])",
)
_NOT_FOUND = (
    rf"(?:satisfies the requirement|No matching distribution found for|there is no version of) ({_REQUIREMENT})",
    rf"Because ({_NAME}) was not found in the package registry",
    rf"({_REQUIREMENT}) has no (?:usable )?wheels",
)
_CONFLICT = re.compile("ResolutionImpossible|No solution found when resolving|have conflicting dependencies")
_REQUESTED = re.compile(rf"(?:The user requested|you require|your project depends on) ({_REQUIREMENT})")
_DEPENDS = re.compile(rf"({_NAME})(?: |==)({_NUMBER}) depends on ({_NAME})")
_LEFT_UNMET = re.compile(
    rf"({_NAME}) ({_NUMBER}) requires ({_REQUIREMENT}).{{0,200}}?, but you have ({_NAME}) ({_NUMBER}) which is incomp"
)


def explain_installer(error: Match, origins: Origins) -> Reading | None:
    """Interpret a log's last error if it is pip's or uv's, or else return None."""
    if not _OF_AN_INSTALLER.match(error.after):
        return None
    # uv wraps its explanations, and draws a tree beside them.
    text = " ".join(re.sub(f"(?m)^{LINE_PREFIX}|[│├╰─▶]", " ", error.before + error.after).split())
    readers = (_conflict_left, _build_failure, _unreachable, _other_python, _not_found, _conflict)
    return next(filter(None, (read(text, origins) for read in readers)), None)


def _finding(code: str, message: str, remedy: str, packages: Iterable[str] = ()) -> Finding:
    names = tuple(dict.fromkeys(map(canonicalize_name, packages)))
    return Finding(code=code, severity="error", message=message, remedy=remedy, packages=names)


def _build_failure(text: str, origins: Origins) -> Reading | None:
    if not re.search(
        "subprocess-exited-with-error|[Ff]ailed (to|building).{0,14}(build|wheel)|generation-failed", text
    ):
        return None
    names = [first or second for first, second in _BUILD.findall(text)] or re.findall(
        f"Collecting ({_NAME})", text
    )
    if not names:
        return None
    name = canonicalize_name(names[-1])
    failed = f"building {origins.label(name)} from source failed"
    prebuilt = f"`envbuilder lock --with {name}` takes a prebuilt wheel where one fits, and otherwise prepares its build."
    if missing := re.findall(r"No module named '(\w+)'", text):
        message = f"{failed}: the build imports {missing[-1]}, which it did not find"
        remedy = (
            f"Install what provides {missing[-1]} first, then {name} with --no-build-isolation. {prebuilt}"
        )
        return Reading(
            finding=_finding("build-failed", message, remedy, [name, origins.package_of(missing[-1])])
        )
    causes = {
        "CUDA_HOME|nvcc was not found|No such file or directory: '[^']*nvcc'": "there is no CUDA toolkit",
        r"detected CUDA version \(.*?\) mismatches": "the CUDA toolkit is not the one that torch was built with",
        r"Python\.h: No such file": "Python's headers are missing",
        r"Killed|Cannot allocate memory": "the compiler ran out of memory; set MAX_JOBS=2",
    }
    if cause := next((cause for pattern, cause in causes.items() if re.search(pattern, text)), None):
        return Reading(finding=_finding("build-failed", f"{failed}: {cause}", prebuilt, [name]))
    remedy = f"The first error of the build's output says why. {prebuilt}"
    return Reading(finding=_finding("build-failed", failed, remedy, [name]))


def _unreachable(text: str, origins: Origins) -> Reading | None:
    if not _UNREACHABLE.search(text):
        return None
    if re.search("(?i)CERTIFICATE_VERIFY_FAILED|invalid peer certificate", text):
        message = "the installer does not trust the index's certificate"
        remedy = "Point SSL_CERT_FILE (uv) or PIP_CERT (pip) at your site's certificates."
    else:
        message = "the installer could not read the index, so the packages are not at fault"
        remedy = "Check the index's URL, its login and HTTPS_PROXY. A compute node often has no network."
    return Reading(finding=_finding("index-unreachable", message, remedy))


def _other_python(text: str, origins: Origins) -> Reading | None:
    found = next(filter(None, (re.search(pattern, text) for pattern in _OTHER_PYTHON)), None)
    return _needs_python(found["name"], found["range"]) if found else None


def _needs_python(requirement: str, pythons: str) -> Reading:
    message = f"{requirement} needs Python {pythons}, and the installer used another Python"
    remedy = f"Use a Python in that range: `envbuilder lock --with '{requirement}'` picks one."
    name = re.split(r"[^\w.-]", requirement)[0]
    return Reading(finding=_finding("python-unsupported", message, remedy, [name, "python"]))


def _not_found(text: str, origins: Origins) -> Reading | None:
    found = next(filter(None, (re.search(pattern, text) for pattern in _NOT_FOUND)), None)
    if not found or not (wanted := parse_requirement(found[1])):
        return None
    name, spec = canonicalize_name(wanted.name), str(wanted.specifier)
    if pythons := _required_python(name, spec, text, origins):
        return _needs_python(found[1], pythons)
    message = f"the index has no file of {found[1]} for this Python and platform"
    remedy = "Check the name, the version and the index. A release may have wheels only for other Pythons."
    if variant := re.search(r"\+((?:cu|rocm|cpu)[\d.]*)", spec):
        message = (
            f"{found[1]} is on torch's own index, which the installer did not use or which lacks that build"
        )
        remedy = (
            f"Add the {variant[1]} index of download.pytorch.org, or let `envbuilder lock` pick the build."
        )
    return Reading(finding=_finding("no-distribution", message, remedy, [name]))


def _required_python(name: str, spec: str, text: str, origins: Origins) -> str | None:
    """Return the Pythons that a package requires, if the installer found no release because of the Python version."""
    ignored = re.findall(rf"({_NUMBER}) Requires-Python ([<>=!~][\d.,<>=!~* ]*[\d*])", text)
    # pip lists the ignored versions of all packages together, without their names.
    if set(re.findall(f"Collecting ({_NAME})", text)) <= {name}:
        with suppress(ValueError):
            if pythons := [pythons for number, pythons in ignored if allows(spec, number)]:
                return str(pythons[-1])
    index = origins.index
    if not (index and origins.python):
        return None
    with suppress(Unreadable):
        numbers = [str(number) for number in index.all_releases(name) if allows(spec, str(number))]
        ranges = [link.requires_python or "" for number in numbers for link in index.files(name, number)[:1]]
        if ranges and not any(allows_python(pythons, origins.python) for pythons in ranges):
            return ranges[-1]
    return None


def _conflict(text: str, origins: Origins) -> Reading | None:
    if not _CONFLICT.search(text):
        return None
    listed = re.findall(r"Cannot install (.*?) because these package versions", text)
    # Drop uv's "we can conclude that you require": it is a derived requirement, and not one that the user gave.
    stated = re.sub(r"conclude that (?:you require|your project depends on)", "", text)
    lines = [*re.split(r", | and ", listed[-1] if listed else ""), *_REQUESTED.findall(stated)]
    asked = {str(canonicalize_name(line.name)): line for line in map(parse_requirement, lines) if line}
    pins = {name: pin for name, line in asked.items() if (pin := exact_version(str(line.specifier)))}
    tried: dict[str, set[str]] = defaultdict(set)
    for name, number, _ in _DEPENDS.findall(stated):
        tried[canonicalize_name(name)].add(number)
    # If the installer tried only one release of a package, treat that package as pinned.
    versions = {name: min(numbers) for name, numbers in tried.items() if len(numbers) == 1}
    versions = {name: number for name, number in (versions | pins).items() if "*" not in number}
    names = list(dict.fromkeys([*tried, *asked]))
    ranges = {name: str(asked.get(name, name)) for name in names if name not in versions}
    clashing = [ranges.get(name) or f"{name}=={versions[name]}" for name in names]
    message = f"the installer cannot satisfy {', '.join(clashing) or 'the requirements'} together"
    return Reading(
        finding=_finding("conflict", message, "Change or loosen one of those requirements.", names),
        requirements=tuple(ranges.values()),
        versions=versions,
    )


def _conflict_left(text: str, origins: Origins) -> Reading | None:
    """Interpret pip's report, after an install, of the requirements that the install has broken."""
    *_, report = text.split("ERROR: ")
    if not (unmet := _LEFT_UNMET.findall(report)):
        return None
    needs = (f"{user} {number} needs {wanted}, not {found}" for user, number, wanted, _, found in unmet)
    versions: dict[str, str] = {canonicalize_name(row[at]): row[at + 1] for row in unmet for at in (3, 0)}
    message = f"pip left requirements unmet: {'; '.join(needs)}"
    return Reading(
        finding=_finding("conflict", message, "Change the version of one package in each pair.", versions),
        versions=versions,
    )

"""The types that smoke checks are made of: a check, its context, and the ways it can fail or be skipped."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any


class Skipped(Exception):
    """The check does not apply here. The text is the reason."""


class Failed(Exception):
    def __init__(self, detail: str, remedy: str = "") -> None:
        super().__init__(detail)
        self.remedy = remedy


@dataclass(frozen=True)
class Expected:
    """What the lock says about the environment: its Python, its packages and the GPUs that it supports."""

    python: str
    pins: dict[str, str | None]
    variant: str
    architectures: list[str]  # of the target's GPUs: "8.6" or "gfx1100"
    cpu: bool
    native_conda: bool
    checks: list[str]
    own: list[str] = field(default_factory=list)  # the packages that the user asked for
    modules: list[str] = field(default_factory=list)  # the modules that the user's code imports


@dataclass
class Context:
    expected: Expected | None
    folder: Path  # empty, and removed afterwards
    device: str  # "cpu", or "cuda:0": a process sees one GPU at most
    facts: dict[str, Any] = field(default_factory=dict)  # sent to the report with the check's result


@dataclass(frozen=True)
class Check:
    name: str
    run: Callable[[Context], str]  # returns text for the report; any exception but `Skipped` is a failure
    uses: tuple[str, ...] = ()  # it is skipped if `why_absent` finds one of these packages absent
    after: tuple[str, ...] = ()  # it is skipped unless these checks passed
    on_gpu: bool = False  # it runs once on each GPU


def installed_version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def why_absent(package: str, expected: Expected | None) -> str | None:
    """Return why the checks that use `package` are skipped, or None if they should run.

    A package that is in the lock but not installed is not skipped, so that its checks fail.
    """
    if expected is not None:
        return None if package in expected.pins else f"the lock has no {package}"
    return None if installed_version(package) else f"{package} is not installed"


def numbers(version: str) -> tuple[int, int]:
    major, minor = version.split(".")[:2]
    return int(major), int(minor)


def first_line(error: BaseException) -> str:
    return f"{type(error).__name__}: " + str(error).strip().split("\n")[0][:400]

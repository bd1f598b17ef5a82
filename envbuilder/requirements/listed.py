"""Values for what a file of requirements says, with the file and line of each entry."""

import os
import re
from pathlib import Path
from typing import Any

from msgspec import Struct, field

from envbuilder.core.errors import BadInput
from envbuilder.core.finding import Finding, Severity
from envbuilder.core.lock import Package
from envbuilder.core.request import UserRequirement
from envbuilder.core.urls import is_remote, without_credentials
from envbuilder.core.value import Value
from envbuilder.core.versions import parse_requirement

VARIANT = r"cpu|cu\d{2,3}|rocm\d+(?:\.\d+)+"
# https://download.pytorch.org/whl/cu118, the same on a mirror, and either with a page or a wheel after it.
_TORCH_INDEX = re.compile(
    rf"(?P<root>https?://[^/]+(/[^/]+)*?)/(?P<variant>{VARIANT})(/(simple/?|torch[\w.]*/?)?)?\Z"
)
_OTHER_PROJECTS = re.compile(
    r"github\.io|openmmlab|flashinfer|dgl\.ai|paddle|fbaipublicfiles|vllm\.ai|nvidia"
)
_ALL_VARIANTS = re.compile(r"/whl/?\Z|/torch_stable\.html\Z|/whl/torch(vision|audio)?/?\Z")


class Place(Value, frozen=True, kw_only=True):
    file: str | None = None  # None for the command line
    line: int | None = None

    @property
    def folder(self) -> Path:
        return Path(self.file or "").parent

    def finding(self, severity: Severity, code: str, message: str, remedy: str = "", **rest: Any) -> Finding:
        return Finding(
            code=code,
            severity=severity,
            message=message,
            remedy=remedy,
            file=self.file,
            line=self.line,
            **rest,
        )

    def not_judged(self, message: str, remedy: str, *packages: str) -> Finding:
        return self.finding("note", "not-judged", message, remedy, packages=packages)

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.file and self.line else self.file or "--with"


class CondaSpec(Value, frozen=True, kw_only=True):
    """A conda package as it was written, under conda's name."""

    name: str
    spec: str = ""  # PEP 440
    build: str | None = None
    channel: str | None = None
    place: Place = Place()


class Listed(Struct, kw_only=True):
    """The requirements and indexes for one run of an installer. The readers of each file format fill it in.

    An index of torch builds sets `variant` and `torch_index`, and is not listed among the other indexes.
    """

    lenient: bool = False  # report a bad line as a finding and do not raise, for a file that is only checked
    requirements: list[UserRequirement] = field(default_factory=list)
    index_url: str | None = None  # these may hold credentials
    extra_indexes: tuple[str, ...] = ()
    find_links: tuple[str, ...] = ()
    python: str | None = None  # a specifier
    variant: str | None = None
    # `variant` is from an extra index, so pip may still take the default build.
    variant_optional: bool = False
    torch_index: str | None = None  # the torch index's URL, without the variant
    routed: tuple[str, ...] = ()  # if not empty, the only packages that come from `torch_index`
    conda: tuple[CondaSpec, ...] = ()  # if any, conda is the installer, and `requirements` restates these
    channels: tuple[str, ...] = ()
    preferred: dict[str, str] = field(default_factory=dict)  # versions from a lock, to take where they fit
    roots: tuple[str, ...] = ()  # for a lock: the direct requirements of its project
    local: set[str] = field(default_factory=set)  # for a lock: the packages that come from no index
    # For a command in a script: the environment that it installs into, or "" for the one that the script starts in.
    environment: str = ""
    # For a command in a script: the tests around it, each with the result that lets it run.
    conditions: tuple[tuple[str, bool], ...] = ()
    origins: dict[str, Package] = field(default_factory=dict)  # for a lock: the file of each package
    upgrade: bool = False
    no_deps: bool = False
    # The packages come with a third party's image, so one with no pin has an unknown version.
    preinstalled: bool = False
    findings: list[Finding] = field(default_factory=list)
    includes: list[Path] = field(default_factory=list)  # the files being read, the outermost first
    files_read: int = 0
    files: list[Path] = field(default_factory=list)  # the files that were read, such as those included by -r
    only_binary: tuple[str, ...] = ()  # packages that may not be built from source, or ":all:"
    exclude_newer: str | None = None  # as it was written

    def add(
        self, requirement: str, place: Place, *, constraint: bool = False, editable: bool = False
    ) -> None:
        """Add a requirement that was found at `place`."""
        self.requirements.append(
            UserRequirement(
                requirement=requirement,
                constraint=constraint,
                editable=editable,
                file=place.file,
                line=place.line,
            )
        )

    def pin(self, name: str, number: str | None, place: Place) -> None:
        """Add a package at an exact version, or with no version if `number` is not valid."""
        if text := next(filter(parse_requirement, (f"{name}=={number or ''}", name)), None):
            self.add(text, place)

    def note(self, code: str, message: str, place: Place, remedy: str = "") -> None:
        self.findings.append(place.finding("note", code, message, remedy))

    def refuse(self, message: str, place: Place, remedy: str = "Fix that line.") -> None:
        if not self.lenient:
            raise BadInput(f"{place}: {message}", remedy)
        self.findings.append(place.finding("warning", "not-understood", message, remedy))

    def add_links(self, where: str, place: Place) -> None:
        """Add a --find-links location: a page of wheels, or a folder relative to the file."""
        self.add_index(
            where if is_remote(where) else os.path.normpath(place.folder.absolute() / where), links=True
        )

    def add_index(self, url: str, *, main: bool = False, links: bool = False, binding: bool = False) -> None:
        """Add an index. If it is a torch index that is `main` or `binding`, torch must come from it."""
        torch = _TORCH_INDEX.match(url) if len(url) < 2000 and not _OTHER_PROJECTS.search(url) else None
        if torch and not re.search(r"/(nightly|test|lts/[\d.]+)\Z", torch["root"]):
            binding = binding or main
            # Of several extra indexes, pip takes the highest local version.
            if binding or not self.variant or (self.variant_optional and torch["variant"] > self.variant):
                self.variant, self.torch_index = torch["variant"], torch["root"]
                self.variant_optional = not binding
        elif "download.pytorch.org" in url and _ALL_VARIANTS.search(url):
            self.torch_index = self.torch_index or url.partition("/whl")[0] + "/whl"
        elif main:
            self.index_url = url
        elif links:
            self.find_links += (url,)
        else:
            self.extra_indexes += (url,)


def shown(text: str) -> str:
    """Quote a user's text for a message, shortened and without credentials."""
    text = without_credentials(text)
    return repr(text if len(text) <= 100 else f"{text[:100]}...")

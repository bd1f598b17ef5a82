"""The oracle of `benchmarks.primer`: install a lock, and run statements in it.

The lock is read here without envbuilder's readers, so that a misreading cannot confirm itself.
"""

import os
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from uv import find_uv_bin

from benchmarks.proof_truth import remembered
from envbuilder.core.files import parse_toml

TIMEOUT = 900  # seconds, for one run of uv or one statement
_MIN_FREE = 25 * 2**30  # below this, the benchmark's own cache of wheels is emptied
_IMPORT_PACKAGE = """\
import importlib, importlib.metadata as metadata
files = metadata.files({name!r})
tops = {{file.parts[0].removesuffix('.py') for file in files if file.suffix == '.py'}}
for top in sorted(tops - {{'test', 'tests', 'docs', 'examples', 'benchmarks'}}):
    if top.isidentifier() and not top.startswith('_'):
        importlib.import_module(top)"""


def run_uv(*arguments: object) -> subprocess.CompletedProcess[str]:
    command = [find_uv_bin(), *map(str, arguments)]
    try:
        return subprocess.run(command, capture_output=True, text=True, check=False, timeout=TIMEOUT)
    except subprocess.TimeoutExpired:
        return subprocess.CompletedProcess(command, 1, "", f"no result in {TIMEOUT} s")


def locked_pins(file: Path, python: str) -> dict[str, str]:
    """The versions that the lock installs on this machine with no extras. Projects from git or a path are left out."""

    def applies(marker: object) -> bool:
        versions = {"python_version": python, "python_full_version": f"{python}.0", "extra": ""}
        return not marker or Marker(str(marker)).evaluate(versions, context="lock_file")

    if file.name == "poetry.lock" or file.name.startswith("pylock"):
        document = parse_toml(file.read_text(), file.name)
        pins = {}
        for entry in document.get("packages") or document["package"]:
            marker = entry.get("marker") or entry.get("markers")
            by_group = marker.values() if isinstance(marker, dict) else [marker]
            if "version" in entry and not entry.get("optional") and any(map(applies, by_group)):
                pins[canonicalize_name(entry["name"])] = entry["version"]
        return pins
    if file.name == "uv.lock":
        options = ("--frozen", "--no-default-groups", "--no-emit-local", "--no-hashes", "--python", python)
        exported = run_uv("export", "--project", file.parent, *options)
        exported.check_returncode()
        text = exported.stdout
    else:
        text = file.read_text()
    lines = map(Requirement, re.findall(r"(?m)^[\w.\[\],-]+==[^#\\\n]+", text))
    return {
        canonicalize_name(line.name): str(line.specifier).removeprefix("==")
        for line in lines
        if applies(line.marker)
    }


def import_package(name: str) -> str:
    """A program that imports each public top-level module of an installed package."""
    return _IMPORT_PACKAGE.format(name=name)


@dataclass
class Installation:
    """A virtual environment that is made only when an answer is not yet in the work folder."""

    pins: Mapping[str, str]
    python: str
    work: Path

    @property
    def venv(self) -> Path:
        return self.work / "venv"

    @property
    def cache(self) -> Path:
        return self.work / "wheels"

    def missing(self) -> dict[str, str]:
        """Why, for each pin that could not be installed as it is locked."""
        return remembered(
            self.work / "truth", (sorted(self.pins.items()), self.python), lambda: self.installed
        )

    def failure(self, statement: str) -> str:
        """The end of what Python prints when the statement fails, or "" if it runs."""
        key = (sorted(self.pins.items()), self.python, statement)
        return remembered(self.work / "truth", key, lambda: self._run(statement))

    def delete(self) -> None:
        shutil.rmtree(self.venv, ignore_errors=True)
        if shutil.disk_usage(self.work).free < _MIN_FREE:
            shutil.rmtree(self.cache, ignore_errors=True)

    @cached_property
    def installed(self) -> dict[str, str]:
        """Install, and return what `missing` does. The default index's build stands in for one such as +cu128."""
        run_uv("venv", "--clear", "--no-project", "--python", self.python, self.venv).check_returncode()
        replaced = {name: "another build stands in" for name, pin in self.pins.items() if "+" in pin}
        return replaced | self._install(
            [f"{name}=={pin.partition('+')[0]}" for name, pin in self.pins.items()]
        )

    def _install(self, lines: Sequence[str]) -> dict[str, str]:
        """Bisects on a failure, so that one bad pin does not keep the others out."""
        options = ("--no-config", "--no-deps", "--cache-dir", self.cache, "--python", self.venv)
        done = run_uv("pip", "install", *options, *lines)
        if not done.returncode:
            return {}
        if len(lines) == 1:
            return {lines[0].partition("==")[0]: " ".join(done.stderr.split())[-300:]}
        middle = len(lines) // 2
        return self._install(lines[:middle]) | self._install(lines[middle:])

    def _run(self, statement: str) -> str:
        _ = self.installed
        options = ("-I", "-X", f"pycache_prefix={self.work / 'bytecode'}")  # it is shared between the cases
        command = [self.venv / "bin" / "python", *options, "-c", f"{statement}\nimport os; os._exit(0)"]
        # Some packages call home on import. Nothing listens on this port.
        proxies = dict.fromkeys(("http_proxy", "https_proxy"), "http://127.0.0.1:9")
        env = {"PATH": os.defpath, "HOME": str(self.venv), "HF_HUB_OFFLINE": "1", **proxies}
        done = subprocess.run(
            command, env=env, cwd=self.venv, capture_output=True, text=True, errors="replace", timeout=TIMEOUT
        )
        return (done.stderr[-3000:].strip() or f"exit status {done.returncode}") if done.returncode else ""

"""`install`: a virtual environment from a lock."""

import os
import re
import shutil
import subprocess
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from msgspec.structs import replace
from packaging.utils import canonicalize_name

from envbuilder.core.errors import BadInput, Refused
from envbuilder.core.finding import Finding
from envbuilder.core.lock import LOCK_NAME, Lock
from envbuilder.core.platforms import tag_glibc
from envbuilder.core.sources import Sources
from envbuilder.core.turns import taking_turns
from envbuilder.core.value import Dotted, Progress, Value, silent
from envbuilder.host.system import this_system
from envbuilder.install.after import (
    compiler_findings,
    import_findings,
    write_import_paths,
    write_pip_wrappers,
)
from envbuilder.install.stamp import clear_stamp, scripts_folder, site_packages
from envbuilder.install.sync import add, reachable, remove, sync
from envbuilder.install.toolkit import require_toolkit
from envbuilder.lock.building import build_limits, require_wheels
from envbuilder.lock.lockfile import dump_lock, read_lock
from envbuilder.lock.render.compiling import compile_step
from envbuilder.lock.render.preload import PRELOAD_WHEEL, preload_wheel
from envbuilder.lock.render.requirements import COMPILED, HASHED, UNHASHED, groups, line_of
from envbuilder.lock.sources import complete, with_request
from envbuilder.lock.uv import open_uv
from envbuilder.payloads.compile_extensions import prepare


class Installed(Value, frozen=True, kw_only=True):
    lock: Lock
    venv: Path
    removed: tuple[str, ...] = ()  # as NAME==VERSION
    findings: tuple[Finding, ...] = ()

    @property
    def python(self) -> Path:
        return scripts_folder(self.venv) / ("python.exe" if os.name == "nt" else "python")

    def as_json(self) -> dict[str, object]:
        return {
            "stack": self.lock.stack.name,
            "venv": str(self.venv),
            "python": str(self.python),
            "pins": self.lock.pins,
            "removed": list(self.removed),
            "findings": [finding.as_json() for finding in self.findings],
        }


def install_folder(
    place: Path,
    sources: Sources,
    *,
    venv: Path | None = None,
    python: str | None = None,
    force: bool = False,
    progress: Progress = silent,
) -> Installed:
    """Install the lock at `place` (its file or folder) into `venv`, which by default is `.venv` beside the lock."""
    folder = place if place.is_dir() else place.parent
    with taking_turns(folder, progress):
        lock = read_lock(place)
        installed = install_lock(
            lock, folder, venv or folder / ".venv", sources, python=python, force=force, progress=progress
        )
    found = (*compiler_findings(lock, installed.python), *import_findings(lock, installed.python, progress))
    return replace(installed, findings=(*installed.findings, *found))


def install_lock(
    lock: Lock,
    folder: Path,
    venv: Path,
    sources: Sources,
    *,
    python: str | None = None,
    force: bool = False,
    exact: bool = True,
    progress: Progress = silent,
) -> Installed:
    """Install a lock into `venv`. Its paths are relative to `folder`. With `exact`, other packages are removed."""
    _require_platform(lock)
    _require_ours(venv, force)
    version, stack = lock.stack.python, lock.stack
    if python and (found := _version_of(python)) != version:
        raise BadInput(
            f"the lock is for Python {version}, and {python} is {f'Python {found}' if found else 'not a Python that runs'}",
            f"Give --python a Python {version}, or lock for another with `envbuilder lock --python`.",
        )
    toolkit = require_toolkit(lock)
    installed = Installed(lock=lock, venv=venv)
    sources = with_request(complete(sources), lock.request)
    require_wheels(lock.packages, sources)
    extra, by_hand = _beyond(lock, venv)
    with open_uv(sources) as uv:
        if _version_of(installed.python) != version:
            if (venv / "pyvenv.cfg").exists():
                # Delete the old environment only after checking that the new Python is available.
                uv.create_venv(uv.folder / "trial", python or str(version), version, silent)
                progress(f"Replacing {venv}, whose Python is not {version}")
                shutil.rmtree(venv.resolve())
                exact = True
            uv.create_venv(venv.resolve(), python or str(version), version, progress)
        clear_stamp(venv)
        removed = {name: pin for name, pin in extra.items() if exact or name not in by_hand}
        if removed:
            progress(f"Removing {', '.join(removed.values())}")
            remove(uv, venv.absolute(), list(removed))
        if stale := _compiled_for_another(lock, venv):
            remove(uv, venv.absolute(), stale)
        # This copy marks the environment as made by envbuilder, so that an interrupted install can be repeated.
        (venv / LOCK_NAME).write_text(dump_lock(lock), encoding="utf-8")
        if lock.preload:
            (uv.folder / PRELOAD_WHEEL).write_bytes(preload_wheel(lock))
        lines = {
            name: [line_of(package) for package in reachable(packages, lock, uv, folder)]
            for name, packages in groups(lock).items()
        }
        uv.configure(build_constraint_dependencies=build_limits(lock.request.as_of))
        progress(f"Installing {len(lock.packages)} packages of {stack.name} into {venv}")
        sync(uv, venv.absolute(), lines[HASHED], progress)
        if UNHASHED in lines:
            add(uv, venv.absolute(), lines[UNHASHED], progress)
        for package in reachable(groups(lock).get(COMPILED, []), lock, uv, folder):
            step = compile_step(lock, package)
            notice, variables = prepare(step, uv.folder)
            progress(notice)
            against = f"{stack.torch}+{stack.variant},{','.join(step['codes'])}"
            add(uv, venv.absolute(), [step["line"]], progress, against=against, env=variables)
    if "pip" not in lock.pins.keys() | (extra.keys() - removed.keys()):
        write_pip_wrappers(installed.python)
    write_import_paths(venv, [folder / path for path in lock.request.import_paths])
    lost = [pin for name, pin in removed.items() if name in by_hand]
    warning = Finding(
        code="packages-removed",
        severity="warning",
        message=f"removed what was installed by hand, and is not in the lock: {', '.join(lost)}",
        remedy="To keep a package, put it in the lock with `envbuilder add NAME`.",
    )
    return replace(
        installed, removed=tuple(removed.values()), findings=(*toolkit, *([warning] if lost else []))
    )


def _beyond(lock: Lock, venv: Path) -> tuple[dict[str, str], set[str]]:
    """Return the installed packages that are not in the lock, and those among them that were installed by hand."""
    found = metadata.distributions(path=[str(site) for site in site_packages(venv)])
    present = {str(canonicalize_name(one.name)): f"{one.name}=={one.version}" for one in found if one.name}
    ours = {*lock.pins, *(["envbuilder-preload"] if lock.preload else [])}
    extra = {name: pin for name, pin in sorted(present.items()) if name not in ours}
    with suppress(BadInput):
        return extra, extra.keys() - {"envbuilder-preload", *(read_lock(venv).pins if extra else ())}
    return extra, set(extra)


def _compiled_for_another(lock: Lock, venv: Path) -> list[str]:
    """List the packages that were compiled for another torch or GPU. uv would keep them, as their versions match."""
    with suppress(BadInput):
        last = read_lock(venv)
        if (last.stack.torch, last.stack.variant, last.target.capabilities) != (
            lock.stack.torch, lock.stack.variant, lock.target.capabilities,
        ):  # fmt: skip
            return [name for name in last.compiled if name in lock.pins]
    return []


def _require_platform(lock: Lock) -> None:
    here, target = this_system(), lock.target
    if (here.os, here.machine) != (target.os, target.machine):
        found = f"{here.os} {here.machine}" if here.os and here.machine else "another platform"
        raise Refused(
            f"the lock is for {target.os} {target.machine}, and this machine is {found}",
            "Install on a machine of the lock's platform, or run `envbuilder lock --fresh` here.",
            code="wrong-platform",
        )
    needs = [(floor, package.name) for package in lock.packages if (floor := tag_glibc(package.file or ""))]
    if here.glibc and needs and max(needs)[0] > here.glibc:
        floor, name = max(needs)
        raise Refused(
            f"the lock's {name} needs glibc {floor}, and this machine has {here.glibc}",
            f"Use an image (`envbuilder docker build`), or lock again with --no-container --glibc {here.glibc}.",
            code="glibc-too-old",
        )


def _require_ours(venv: Path, force: bool) -> None:
    if not venv.exists() or (venv.is_dir() and not any(venv.iterdir())):
        return
    if not (venv / "pyvenv.cfg").is_file():
        raise BadInput(
            f"{venv} exists, and is not a virtual environment",
            "Name a new folder with --venv. For a conda environment, use environment.yml.",
        )
    if not (force or (venv / LOCK_NAME).is_file()):
        raise BadInput(
            f"{venv} was not made by envbuilder, and installing would remove its other packages",
            "Name a new folder with --venv, or replace its packages with --force.",
            code="foreign-file",
        )


def _version_of(python: str | Path) -> Dotted | None:
    try:
        said = subprocess.run([python, "--version"], capture_output=True, text=True, timeout=60, check=False)
    except (OSError, subprocess.TimeoutExpired):
        return None
    found = re.match(r"Python (\d+\.\d+)", said.stdout + said.stderr)
    return Dotted(found[1]) if found else None

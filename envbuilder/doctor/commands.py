"""Turn a remedy into a command for the environment's own shell and installers."""

import shlex
from collections.abc import Iterator, Sequence

from envbuilder.core.shell import command_line
from envbuilder.core.urls import without_credentials
from envbuilder.doctor.environment import FAMILY, Environment
from envbuilder.doctor.installs import overlaid
from envbuilder.doctor.remedy import Change, Remedy
from envbuilder.lock.torch_index import OFFICIAL, root_of

# conda splits torch into several packages. Any that are not removed would be loaded in place of the wheel's files.
_CONDA_TORCH = ("libtorch", "pytorch-cpu", "pytorch-gpu", "torchtriton")


def remedy_command(
    remedy: Remedy, environment: Environment | None, torch_index: str | None = None, *, by_add: bool = False
) -> str | None:
    """Return the shell command that applies a remedy, or None if there is nothing to do.

    With `by_add`, the command is `envbuilder add`, provided that the remedy only changes versions.
    """
    specs = [f"{change.package}{change.spec}" for change in remedy.changes]
    other_build = (
        remedy.build
        and remedy.build.index == "torch"
        and any(item.package in FAMILY for item in remedy.changes)
    )
    by_add = (
        by_add
        and not other_build
        and all(item.spec is not None and not item.is_reinstall for item in remedy.changes)
    )
    in_one = ["envbuilder", "add", *specs] if by_add else ["python", "-m", "pip", "install", *specs]
    if environment is None:
        return command_line(in_one) if specs else None
    installs = [in_one] if by_add and specs else _installs(remedy, environment, torch_index)
    steps = [_setting(name, value, environment) for name, value in remedy.variables.items()]
    steps += [command_line(argv, environment.os) for argv in installs]
    # Windows PowerShell 5 has no &&.
    return ("; " if environment.windows else " && ").join(steps) or None


def _setting(name: str, value: str | None, environment: Environment) -> str:
    if not environment.windows:
        return f"unset {name}" if value is None else f"export {name}={shlex.quote(value)}"
    if value is None:
        return f"Remove-Item Env:{name}"
    return command_line(["Set-Item", f"Env:{name}", value], "windows")


def _installs(remedy: Remedy, environment: Environment, torch_index: str | None) -> Iterator[list[str]]:
    if not remedy.changes:
        return
    pip = _Pip(environment)
    conda = [environment.conda or "conda"]
    place = ["--yes", "--prefix", environment.prefix]
    by_conda = [change for change in remedy.changes if _stays_with_conda(change, environment)]
    by_pip = [change for change in remedy.changes if change not in by_conda]
    if by_conda:
        records = [environment.conda_package(change.package) for change in by_conda]
        specs = [
            f"{record.name}{change.spec}" for record, change in zip(records, by_conda, strict=True) if record
        ]
        forge = (
            ["--channel", "conda-forge"]
            if any(record and record.channel == "conda-forge" for record in records)
            else []
        )
        yield [*conda, "install", *place, *forge, *specs]
    names = [change.package for change in by_pip]
    owned = [*names, *(_CONDA_TORCH if "torch" in names else ())]
    if leaving := [record.name for record in map(environment.conda_package, owned) if record]:
        yield [*conda, "remove", *place, "--force", *leaving]
    if by_pip and not (environment.pip or pip.uv):
        yield [environment.executable, "-m", "ensurepip"]
    # If several releases were installed over each other, each `pip uninstall` removes only one.
    copies = {name: len(overlaid(environment, name)) for name in names}
    copies |= {change.package: 1 for change in by_pip if change.spec is None and not copies[change.package]}
    for turn in range(max(copies.values(), default=0)):
        yield pip.uninstall([name for name, count in copies.items() if count > turn])
    installing = [change for change in by_pip if change.spec is not None]
    build = remedy.build
    if (
        build
        and build.index == "torch"
        and (family := [change for change in installing if change.package in FAMILY])
    ):
        installing = [change for change in installing if change not in family]
        index = f"{root_of(without_credentials(torch_index or OFFICIAL))}/{build.variant}"
        # A suffix such as +cu126 stops another index from supplying its build. xformers may have none.
        local = f"+{build.variant}" if build.variant != "cpu" else ""
        specs = [
            f"{change.package}{change.spec}{local if change.package != 'xformers' else ''}"
            for change in family
        ]
        yield from pip.install(family, specs, ["--index-url", index])
    if installing:
        yield from pip.install(installing, [f"{change.package}{change.spec}" for change in installing], [])


def _stays_with_conda(change: Change, environment: Environment) -> bool:
    """Return whether conda, and not pip, should make this change.

    torch and its extensions are always replaced by wheels, because the rules know the builds of those.
    """
    return change.package not in FAMILY and change.spec is not None and environment.from_conda(change.package)


class _Pip:
    """Builds pip commands for an environment, or uv commands if uv created it."""

    def __init__(self, environment: Environment) -> None:
        torch = environment.distribution("torch")
        self.uv = bool(environment.uv and (not environment.pip or (torch and torch.installer == "uv")))
        self._python = environment.executable

    def _run(self, verb: str, arguments: Sequence[str]) -> list[str]:
        if self.uv:
            return ["uv", "pip", verb, "--python", self._python, *arguments]
        return [self._python, "-m", "pip", verb, *arguments]

    def uninstall(self, names: Sequence[str]) -> list[str]:
        return self._run("uninstall", [*(["--yes"] if not self.uv else []), *names])

    def install(self, changes: Sequence[Change], specs: list[str], index: list[str]) -> Iterator[list[str]]:
        # An installer considers ==2.4.1 satisfied by 2.4.1+cpu or by a damaged install, so force a reinstall.
        again = {
            change.package: spec for change, spec in zip(changes, specs, strict=True) if change.is_reinstall
        }
        if self.uv:
            index = [*index, *(f"--reinstall-package={name}" for name in again)]
        elif again:  # without --no-deps, pip would also upgrade NumPy to the newest release
            yield self._run("install", [*index, "--force-reinstall", "--no-deps", *again.values()])
        yield self._run("install", [*index, *specs])

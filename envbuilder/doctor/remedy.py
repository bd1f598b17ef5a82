"""Find the smallest change that the rules propose for an environment: to its variables first, then its packages."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from msgspec.structs import replace

from envbuilder.core.finding import Finding, Fix, errors
from envbuilder.core.pins import Pins
from envbuilder.core.value import Value
from envbuilder.core.versions import parse_requirement
from envbuilder.core.wheels import TorchBuild
from envbuilder.doctor import installs, libraries
from envbuilder.doctor.dependencies import Dependencies
from envbuilder.doctor.diagnose import Case, diagnose
from envbuilder.doctor.environment import FAMILY, Environment, pins_of, release_of
from envbuilder.doctor.fixes import range_for
from envbuilder.doctor.machine import hiding_variables
from envbuilder.doctor.moves import Judge, Planner
from envbuilder.matrix.store import Matrix
from envbuilder.payloads.doctor import BNB_LIBRARY
from envbuilder.rules.additions import run_time_additions
from envbuilder.rules.rules import judge

_UNTIDY = ("two-torches", "conda-pip-mix")
# The findings that one added requirement fixes, even if the matrix does not list that package's releases.
_BY_REQUIREMENT = ("missing-dependency", "conflict", "mkl", "datasets-mismatch")

# Whether the changes fix the last error of a log. "unseen" means that the proof could not reproduce the error.
LogOutcome = Literal["", "fixed", "unfixed", "unseen"]


class Change(Value, frozen=True, kw_only=True):
    package: str
    before: str | None = None
    spec: str | None = None  # "==1.26.4", a range, "" for any release, or None to remove it

    @property
    def is_reinstall(self) -> bool:
        return release_of((self.spec or "").removeprefix("==")) == release_of(self.before or "-") != ""


class Remedy(Value, frozen=True, kw_only=True):
    variables: dict[str, str | None] = {}  # noqa: RUF012 (msgspec copies it); None unsets
    changes: tuple[Change, ...] = ()
    build: TorchBuild | None = None  # the torch build after the changes
    displaced: dict[str, str] = {}  # noqa: RUF012 (the user's other packages, and the need left unmet)
    unfixed: tuple[Finding, ...] = ()  # errors that no command of ours fixes
    fixed: tuple[Finding, ...] = ()  # errors that the changes of packages are meant to fix
    unchecked: str = ""  # why the changes were judged by the rules alone, and not resolved
    unreadable: tuple[str, ...] = ()  # changed packages whose files the proof could not read
    log: LogOutcome = ""


def in_order(changes: Iterable[Change]) -> tuple[Change, ...]:
    return tuple(sorted(changes, key=lambda change: (change.package not in FAMILY, change.package)))


def rules_for(case: Case, findings: Sequence[Finding], matrix: Matrix) -> Judge:
    """Return a function that applies the rules to other versions of this environment's packages."""
    return _Packages(case, findings, matrix).to_fix


def prescribe(case: Case, findings: Sequence[Finding], matrix: Matrix) -> Remedy:
    variables, fixed = _variables(case, findings)
    environment = case.environment
    folder = installs.foreign_folder(environment)
    if folder and _has_error(findings, "two-torches") and (hiding := _without_folder(environment, folder)):
        own = replace(case, environment=environment.without(folder))
        remedy = prescribe(own, diagnose(own, matrix), matrix)
        return replace(remedy, variables=variables | hiding | remedy.variables)
    left = [finding for finding in findings if finding.code not in fixed]
    if not environment.has("torch"):
        return Remedy(variables=variables, unfixed=tuple(errors(left)))
    remedy = _Packages(case, left, matrix).remedy()
    if "LD_LIBRARY_PATH" in remedy.variables:
        rest = variables.get("LD_LIBRARY_PATH") or environment.variables.get("LD_LIBRARY_PATH")
        variables["LD_LIBRARY_PATH"] = ":".join(filter(None, [remedy.variables["LD_LIBRARY_PATH"], rest]))
    return replace(remedy, variables=variables)


def _has_error(findings: Sequence[Finding], *codes: str) -> bool:
    return any(finding.code in codes for finding in errors(findings))


def _variables(case: Case, findings: Sequence[Finding]) -> tuple[dict[str, str | None], set[str]]:
    """Return new values for the environment variables that cause errors, and the codes of the findings that they fix."""
    environment = case.environment
    hiding = hiding_variables(environment, case.target, case.cards)
    # In a Slurm job the scheduler sets the variable, and unsetting it could take someone else's GPU.
    options: dict[str, dict[str, str | None]] = {
        "gpus-hidden": {} if "SLURM_JOB_ID" in environment.variables else dict.fromkeys(hiding),
        "stale-bnb-cuda-version": {libraries.OVERRIDE: None},
        "library-shadowing": {name: new or None for name, new in libraries.unshadowed(environment).items()},
    }
    fixed = {code for code, values in options.items() if values and _has_error(findings, code)}
    return {name: value for code in sorted(fixed) for name, value in options[code].items()}, fixed


def _without_folder(environment: Environment, folder: str) -> dict[str, str | None]:
    """Return the variables that take `folder` off `sys.path`. Empty if a .pth file or a link put it there."""
    if folder == environment.user_site:
        return {"PYTHONNOUSERSITE": "1"}
    separator = ";" if environment.windows else ":"
    parts = environment.variables.get("PYTHONPATH", "").split(separator)
    kept = [part for part in parts if environment.python_path.get(part) != folder]
    return {"PYTHONPATH": separator.join(kept) or None} if kept != parts else {}


def _key(finding: Finding) -> tuple[str, tuple[str, ...], tuple[Fix, ...]]:
    return finding.code, finding.packages, finding.fixes


class _Packages:
    def __init__(self, case: Case, findings: Sequence[Finding], matrix: Matrix) -> None:
        self.environment, self.target, self.matrix = case.environment, case.target, matrix
        self.findings, self.proved = findings, case.proved
        # An installer enforces the new versions' metadata, so check them as strictly as a new stack.
        self.start = replace(pins_of(self.environment, self.target, matrix), origin="stack")
        self.dependencies = Dependencies(self.environment, self.start, self.target, matrix)
        self.standing = {_key(finding) for finding in self._ruled(self.start, frozenset())}
        self.diagnosed = {_key(finding): finding for finding in findings}

    def remedy(self) -> Remedy:
        reinstall = frozenset(self._reinstalls())
        tracked = reinstall & self.matrix.tracked.keys()
        planner = Planner(self.start, self._for_planner, self._displaces, self.target, self.matrix)
        _, _, pins, changed, _ = planner.smallest(tracked)
        changes = {name: f"=={pins.versions[name]}" if name in pins.versions else None for name in changed}
        changes |= {name: f"=={self.start.versions[name]}" for name in reinstall - changed - set(FAMILY)}
        remaining = self.to_fix(pins, changed)
        for finding in filter(self._by_requirement, remaining):
            name = finding.packages[0]
            specs = (changes.get(name), range_for(finding, name))
            changes[name] = ",".join(dict.fromkeys(filter(None, specs)))
        folders = []
        for requirement, library in self._preloads(pins, changed):
            if (parsed := parse_requirement(requirement)) and parsed.name not in pins:
                changes[parsed.name] = str(parsed.specifier)
            folders.append(str(self.environment.path(self.environment.site, library).parent))
        unfixed = [finding for finding in errors(remaining) if not self._by_requirement(finding)]
        unfixed += [
            finding for finding in errors(self.findings) if self._outlives(finding, changes, bool(folders))
        ]
        return Remedy(
            variables={"LD_LIBRARY_PATH": ":".join(dict.fromkeys(folders))} if folders else {},
            changes=in_order(
                Change(package=name, before=self.start.versions.get(name), spec=changes[name])
                for name in changes
            ),
            build=pins.build,
            displaced=self.dependencies.displaced(pins, changed),
            unfixed=tuple(dict.fromkeys(unfixed)),
            fixed=tuple(finding for finding in errors(self.findings) if finding not in unfixed),
        )

    def _reinstalls(self) -> Iterator[str]:
        names = [distribution.name for distribution in installs.damaged(self.environment)]
        if _has_error(self.findings, "conda-pip-mix"):
            names += [name for name in FAMILY if name in self.start]
        if _has_error(self.findings, "two-torches") and installs.overlaid(self.environment, "torch"):
            names.append("torch")
        return (name for name in names if name in self.start.versions)

    def _ruled(self, pins: Pins, changed: frozenset[str]) -> list[Finding]:
        return [*judge(pins, self.target, self.matrix), *self.dependencies.findings(pins, changed)]

    def to_fix(self, pins: Pins, changed: frozenset[str]) -> list[Finding]:
        """Return the findings left to fix once the `changed` packages have the versions in `pins`.

        A finding about unchanged packages keeps its severity from the diagnosis, which took the trials into account.
        """
        found = []
        for finding in self._ruled(pins, changed):
            if changed.isdisjoint(finding.packages) and _key(finding) in self.standing:
                known = self.diagnosed.get(_key(finding))
                found += [known] if known else []
            else:
                found.append(replace(finding, severity="error") if finding.code == "conflict" else finding)
        return [finding for finding in found if finding.severity == "error" or finding.known_failure]

    def _by_requirement(self, finding: Finding) -> bool:
        return finding.code in _BY_REQUIREMENT and finding.packages[0] not in self.matrix.tracked

    def _for_planner(self, pins: Pins, changed: frozenset[str]) -> list[Finding]:
        return [finding for finding in self.to_fix(pins, changed) if not self._by_requirement(finding)]

    def _displaces(self, pins: Pins, changed: frozenset[str]) -> int:
        return len(self.dependencies.displaced(pins, changed))

    def _preloads(self, pins: Pins, changed: frozenset[str]) -> Iterator[tuple[str, str]]:
        """Yield the CUDA libraries that bitsandbytes links to and that an old torch does not install."""
        needed = _has_error(self.findings, "bnb-unloadable") or "torch" in changed
        needed = needed or ("bitsandbytes" in changed and not self.environment.passed(BNB_LIBRARY))
        for row in (
            run_time_additions(pins, self.target, self.matrix) if needed and "torch" not in pins.conda else ()
        ):
            yield from zip(row.add, row.preload, strict=False)

    def _outlives(self, finding: Finding, changes: dict[str, str | None], preloads: bool) -> bool:
        """Return whether an error remains after the changes, if it is one that the rules did not predict or plan for."""
        if _key(finding) in self.standing:
            return False
        if finding in self.proved:  # only the repair loop can clear it
            return True
        if finding.code in (*_UNTIDY, "damaged-install"):
            return not changes.keys() & finding.packages
        return not (preloads and finding.code == "bnb-unloadable")

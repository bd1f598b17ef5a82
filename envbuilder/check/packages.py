"""Check the packages of one file with the matrix's rules, and attach each finding to its line."""

from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace
from packaging.utils import canonicalize_name

from envbuilder.check.contents import Contents
from envbuilder.check.installer import Installer, Pick
from envbuilder.check.variants import UNKNOWN, default_variant, installs_on, torch_build
from envbuilder.core.finding import Finding
from envbuilder.core.hardware import Target
from envbuilder.core.pins import Pins
from envbuilder.core.request import UserRequirement
from envbuilder.core.urls import without_credentials
from envbuilder.core.value import Dotted
from envbuilder.core.versions import allows, pythons_in, version
from envbuilder.matrix.store import Matrix
from envbuilder.rules.additions import undeclared_findings
from envbuilder.rules.builds import gpu_builds, published
from envbuilder.rules.demands import applies, follows_torch, name_of
from envbuilder.rules.pairs import applicable, declared_findings, sides
from envbuilder.rules.rules import judge
from envbuilder.wheels.archives import split_file_name


def _subject(finding: Finding) -> object:
    return finding.code, finding.packages, finding.source


class Packages:
    def __init__(self, contents: Contents, target: Target, python: Dotted | None, matrix: Matrix) -> None:
        self.contents, self.target, self.matrix = contents, target, matrix
        allowed = [python] if python else pythons_in(contents.python or "") or pythons_in("")
        self.known = allowed[0] if len(allowed) == 1 else None
        usual = matrix.stacks[0].python
        allowed.sort(key=lambda python: (python > usual, abs(python.minor - usual.minor)))
        installer = self._installed(allowed[0])
        # An old pin has wheels only for old Pythons, so it shows which Python its author used.
        pinned = [
            (name, pick.version)
            for name, pick in installer.picks.items()
            if pick.version and not (pick.estimated or pick.brought_by or pick.channel)
        ]
        fitting = [one for one in allowed if all(installs_on(*pin, one, target, matrix) for pin in pinned)]
        if not fitting and contents.python and contents.nature == "request":
            self.known = self.known or allowed[0]
        self.installer = self._installed(fitting[0]) if fitting and fitting[0] != allowed[0] else installer
        self.picks = self.installer.picks
        self.pins = self._pins()
        self.lines = self._lines()

    def _lines(self) -> dict[str, UserRequirement]:
        """Map each package to the last line that asks for it, preferring a line with a version to a bare name."""
        found: dict[str, UserRequirement] = {}
        for line in (line for step in self.contents.steps for line in step.requirements):
            stated = split_file_name(line.requirement.rpartition("/")[2])
            name = name_of(line) if "/" not in line.requirement or "@" in line.requirement else None
            name = name or (canonicalize_name(stated[0]) if stated else without_credentials(line.requirement))
            if not line.constraint and applies(line, self.target, self.installer.python):
                if name not in found or line.requirement.lower() != name:
                    found[name] = line
        return found

    def _installed(self, python: Dotted) -> Installer:
        installer = Installer(self.target, python, self.matrix, complete=self.contents.nature != "request")
        for number, step in enumerate(self.contents.steps):
            installer.install(step, number)
        return installer

    def _pins(self) -> Pins:
        versions = {name: pick.version for name, pick in self.picks.items() if pick.version}
        variants: dict[str, str] = {}
        for name, number in versions.items():
            if name != "torch" and follows_torch(name, self.matrix):
                variant = self.picks[name].variant or default_variant(name, number, self.target, self.matrix)
                variants |= {name: variant} if variant and variant != UNKNOWN else {}
        torch = self.picks.get("torch")
        return Pins(
            versions=versions,
            python=self.known,
            build=torch_build(torch.version, torch.variant, torch.channel, self.target, self.matrix)
            if torch and torch.version
            else None,
            unversioned=frozenset(self.installer.named | self.picks.keys()) - versions.keys(),
            conda=frozenset(name for name, pick in self.picks.items() if pick.channel),
            channel=torch.channel if torch else None,
            variants=variants,
            origin="file" if self.contents.nature == "request" else "installed",
        )

    def findings(self, *, strict_driver: bool = False) -> list[Finding]:
        pins, target, matrix = self.pins, self.target, self.matrix
        ruled = judge(pins, target, matrix, strict_driver=strict_driver)
        # An installer does not check the requirements of one step against another step. So a conflict between steps is
        # an error only if it is known to cause a failure.
        installed = declared_findings(replace(pins, origin="installed"), target.os, matrix)
        lenient = {_subject(finding): finding for finding in installed}
        ruled = [lenient.get(_subject(found), found) if self._apart(found) else found for found in ruled]
        own = list(self._missing())
        if (torch := self.picks.get("torch")) and torch.version and pins.origin == "file":
            own += self._of_torch(torch, torch.version)
        return [*map(self._placed, (*own, *ruled)), *self._not_judged()]

    def _apart(self, finding: Finding) -> bool:
        steps = {self.picks[name].step for name in finding.packages if name in self.picks}
        return len(steps) > 1 or any(
            self.contents.steps[at].no_deps or self.contents.steps[at].conda for at in steps
        )

    def _placed(self, finding: Finding) -> Finding:
        at_fault = {name: self.picks[name] for name in finding.packages if name in self.picks}
        guessed = {name: pick for name, pick in at_fault.items() if pick.estimated}
        reasons = [
            f"{pick.brought_by} would bring {name} {pick.version} today"
            if pick.brought_by
            else f"{name}{pick.spec} would install {pick.version} today"
            for name, pick in guessed.items()
        ]
        # The user may already have an older release of a package that the file does not name.
        unsure = finding.severity == "error" and any(pick.brought_by for pick in guessed.values())
        first = min(
            at_fault.values() or self.picks.values(), key=lambda pick: bool(pick.brought_by), default=None
        )
        return replace(
            finding,
            severity="warning" if unsure else finding.severity,
            message=finding.message + (f" ({'; '.join(reasons)})" if reasons else ""),
            file=first.place.file if first else None,
            line=first.place.line if first else None,
        )

    def _missing(self) -> Iterator[Finding]:
        """Yield a finding for each missing undeclared dependency.

        Unless the file lists a whole environment, only CUDA libraries are reported.
        """
        for finding in undeclared_findings(self.pins, self.target, self.matrix, libraries=True):
            name = finding.packages[0]
            whole = (
                self.contents.nature == "record" and name != "setuptools"
            )  # pip freeze does not list setuptools
            if name.startswith("nvidia-"):
                if not (self.pins.channel or self.contents.nature == "excerpt" or self.target.cpu):
                    yield finding
            elif whole:
                yield finding

    def _of_torch(self, torch: Pick, number: str) -> Iterator[Finding]:
        """Yield findings about what goes wrong while a file's torch is being installed."""
        about = partial(Finding, packages=("torch",), severity="warning")
        linux, old = Target(), torch.displaced
        # If the matrix lists a release's CPU build, it lists all builds of that release.
        listed = published(number, "cpu", linux, self.matrix)
        cuda = (torch.variant or "").startswith("cu") and not torch.channel
        if listed and cuda and not published(number, torch.variant, linux, self.matrix):
            variants = ", ".join(build.variant for build in gpu_builds(number, linux, self.matrix))
            message = f"torch {version(number).public} has no {torch.variant} build, only {variants}"
            remedy = "Ask for one of those builds."
            yield about(
                code="no-such-build", severity="error", message=message, remedy=remedy, source=listed.source
            )
        if old and old.version:
            cause = f"{torch.brought_by} needs another torch, so " if torch.brought_by else ""
            mixed = old.channel and not torch.channel
            by = "conda" if mixed else "an earlier step"
            yield about(
                code="conda-pip-mix" if mixed else "torch-replaced",
                message=f"{cause}torch {number} replaces the {old.version} that {by} installed",
                remedy="Install torch and the packages that need it in one command.",
            )
        if torch.channel != "pytorch":
            return
        specs = {spec.name: spec for spec in self.contents.steps[torch.step].conda}
        by_toolkit = "cudatoolkit" in specs and "pytorch-cuda" not in specs
        by_build = any("cuda" in (spec.build or "") for spec in specs.values())
        if by_toolkit and not by_build and allows(">=1.13", number):
            yield about(
                code="cpu-build",
                message="cudatoolkit selects no build from torch 1.13 on, so conda may take the CPU build",
                remedy="Replace cudatoolkit with pytorch-cuda.",
                source="pytorch/builder conda/build_pytorch.sh",
            )
        for pair in applicable(self.matrix, self.target.os, self.pins.conda):
            first, when, second, needs = sides(pair)
            has, other = self.pins.versions.get(first), self.picks.get(second)
            uncapped = not other or (not other.version and allows(other.spec, "9999"))
            if pair.conda and has and allows(when, has) and uncapped:
                message = (
                    f"{first} {has} needs {second}{needs}, and conda would take a newer one: {pair.symptom}"
                )
                remedy = f"Add {second}{needs}."
                yield about(
                    code=pair.code, message=message, remedy=remedy, source=pair.source, packages=(first,)
                )

    def _not_judged(self) -> Iterator[Finding]:
        declaring = {name for name, row in self.matrix.tracked.items() if row.declares}
        first = next((pick.place for pick in self.picks.values()), None)
        for name, pick in self.picks.items():
            if not pick.version:
                remedy = "Pin a release, or check the output of `pip freeze`."
                if name in self.matrix.tracked and not pick.brought_by:
                    yield pick.place.not_judged(
                        f"it is not known which release of {name} this installs", remedy
                    )
            elif name == "torch" and not self.pins.build:
                remedy = "Name its build, as in +cu126, or run `envbuilder doctor` where it is installed."
                yield pick.place.not_judged(
                    f"it is not known which build of torch {pick.version} this installs", remedy
                )
            elif name in declaring and not self.matrix.release(name, pick.version):
                message = f"{name} {pick.version} is not in the matrix, so what it requires is not known"
                yield pick.place.not_judged(
                    message, "Check the version. If it is new, upgrade envbuilder.", name
                )
        if first and "torch" not in self.picks and not self.target.cpu:
            yield first.not_judged(
                "the file names no torch, whose build decides which GPUs and drivers work", "Add torch."
            )
        if first and not self.known:
            assumed = any(pick.estimated for pick in self.picks.values())
            message = "the Python version is not known" + (
                f"; open version ranges were resolved for Python {self.installer.python}" if assumed else ""
            )
            yield first.not_judged(message, "Give --python.")

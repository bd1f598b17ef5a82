"""Choose a stack: filter the possible stacks by the rules, then rank them.

The ranking prefers, in this order: the fewest known failures on this target, a stack that was installed and tested, a
torch from the default index, a built-in stack, and the newest torch. `--prefer newest` uses only the last of these.
"""

from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from envbuilder.core.finding import Finding, errors
from envbuilder.core.hardware import Target
from envbuilder.core.lock import Lock
from envbuilder.core.pins import Pins
from envbuilder.core.request import Request
from envbuilder.core.stack import Stack, Verdict
from envbuilder.core.value import Dotted
from envbuilder.core.versions import parse_requirement, pythons_in, version
from envbuilder.core.wheels import TorchBuild
from envbuilder.matrix.rows import CuratedStack
from envbuilder.matrix.store import Matrix
from envbuilder.rules.companions import choose_companions
from envbuilder.rules.conda import conda_builds, conda_findings
from envbuilder.rules.demands import Demands, Limit, demands_of
from envbuilder.rules.hardware import build_findings, target_findings, wheel_glibc
from envbuilder.rules.ranking import BuildCandidate, ranked, triton_of
from envbuilder.rules.rules import judge

ANY_STACK = "any stack"  # the stack's name in a verdict that is true for every torch build
OLDEST_PYTHON = Dotted("3.8")  # the oldest that is chosen without --python; the smoke test needs 3.8


def select(target: Target, request: Request, matrix: Matrix) -> Verdict | None:
    """Return the best stack for the target and request, or None if none fits. `refusal` then explains why."""
    if any(target_findings(target, matrix)):
        return None
    best = None
    selector = Selector(target, request, matrix)
    if dict(request.preferred).keys() - {"python"} and (near := selector.closest(dict(request.preferred))):
        return near
    for verdict in () if selector.with_any_torch() else selector.verdicts():
        if verdict.blockers:
            continue
        if not verdict.failures or request.prefer == "newest":
            return verdict
        if best is None or len(verdict.failures) < len(best.failures):
            best = verdict
    return best


class Selector:
    """Lists the stacks that could serve one target and request, and checks each against the rules."""

    def __init__(self, target: Target, request: Request, matrix: Matrix) -> None:
        self.target, self.request, self.matrix = target, request, matrix
        named = [matrix.stack(request.stack)] if request.stack else None
        self.curated = named or [row for row in matrix.stacks if row.cpu == target.cpu]
        self._demands: dict[Dotted, Demands] = {}

    def demands(self, python: Dotted) -> Demands:
        if python not in self._demands:
            self._demands[python] = demands_of(self.request, self.target, python, self.matrix)
        return self._demands[python]

    def verdicts(self) -> Iterator[Verdict]:
        """Judge the candidate stacks one at a time, in order of rank apart from their known failures."""
        yield from self.proven()
        for build, row in self.candidates():
            yield self.verdict(build, row)

    def proven(self) -> Iterator[Verdict]:
        """Yield verdicts on the tested built-in stacks, with their pins unchanged. These stacks rank first."""
        for row in self.curated if self.request.prefer == "proven" else ():
            build = self.build_of(row, default=True) if self._is_recipe(row) else None
            if (
                build
                and self.matrix.shipped(row)
                and (verdict := self.refused(build, row) or self._intact(build, row))
            ):
                yield verdict

    def candidates(self) -> Iterator[BuildCandidate]:
        """Yield every torch build, best first, without judging any."""
        proven = self.request.prefer == "proven"
        # One of these builds usually fits, so yield them before listing all of the official torch index's builds.
        first = [
            BuildCandidate(build, row)
            for row in self.curated
            if proven and (build := self.build_of(row, default=True))
        ]
        yield from ranked(first, self.target, self.matrix, proven=proven)
        found = [BuildCandidate(build, row) for row in self.curated if (build := self.build_of(row))]
        if not self.request.stack:
            curated = {candidate.build for candidate in found}
            builds = self.matrix.builds(self.target.os, self.target.machine)
            found += [BuildCandidate(build) for build in builds if build not in curated]
        yield from ranked(found, self.target, self.matrix, proven=proven)[len(first) :]

    def closest(self, preferred: Mapping[str, str]) -> Verdict | None:
        """Return a stack with the preferred torch, else the oldest newer torch that fits, else the newest older one."""
        for verdict in self.proven():
            pins = {**verdict.stack.pins, "python": str(verdict.stack.python)}
            if not verdict.blockers and all(preferred.get(name, pin) == pin for name, pin in pins.items()):
                return verdict
        return next(self.nearest_first(preferred), None)

    def nearest_first(self, preferred: Mapping[str, str]) -> Iterator[Verdict]:
        """Yield the stacks that fit, from the preferred torch onwards, and then the older ones."""
        torch = version(preferred.get("torch", "9999").partition("+")[0])
        later = sorted(self.candidates(), key=lambda candidate: version(candidate.build.version))
        earlier = sorted(
            self.candidates(), key=lambda candidate: version(candidate.build.version), reverse=True
        )
        order = [candidate for candidate in later if version(candidate.build.version) >= torch]
        order += [candidate for candidate in earlier if candidate not in order]
        # Prefer the default index even if that means a later release, since every mirror has that index.
        for build, row in sorted(order, key=lambda candidate: candidate.build.index != "default"):
            if not self.refused(build, row):
                pythons = self.pythons(build, row)
                if not (verdict := self.adapted(build, preferred, pythons, row)).blockers:
                    yield verdict

    def with_any_torch(self) -> Verdict | None:
        """Return the errors that the request has with every torch build, or None. This saves trying each build."""
        if not (self.request.requirements or self.target.capabilities):
            return None
        python = self.request.python or self.matrix.stacks[0].python
        unconditional = tuple(line for line in self.request.requirements if ";" not in line.requirement)
        demands = demands_of(
            replace(self.request, requirements=unconditional), self.target, python, self.matrix
        )
        exact = {name: pin for name in demands.packages if (pin := demands.exact(name)) and name != "torch"}
        # A row of `needs` for only some releases cannot be applied to a package whose version is not chosen yet.
        always = {row.package for row in self.matrix.needs if not row.versions} & set(demands.packages)
        pins = Pins(versions=exact, unversioned=frozenset(always - exact.keys()))
        found = errors(judge(pins, self.target, self.matrix, resolved=not exact))
        builds = self.matrix.builds(self.target.os, self.target.machine) if found else []
        if not builds:
            return None
        stack = Stack(name=ANY_STACK, build=builds[-1], python=python, pins=exact)
        return Verdict(stack=stack, findings=tuple(_placed(finding, demands) for finding in found))

    def nearest(self) -> Verdict | None:
        """Return the stack that comes nearest to fitting: as requested if possible, and breaking the fewest rules."""

        def distance(verdict: Verdict) -> tuple[int, bool, int]:
            unasked = sum(finding.code == "not-requested" for finding in verdict.blockers)
            return unasked, len(verdict.stack.pins) == 1, len(verdict.blockers)

        return self.with_any_torch() or min(self.verdicts(), key=distance, default=None)

    def build_of(self, row: CuratedStack, *, default: bool = False) -> TorchBuild | None:
        """Return a built-in stack's torch build on this platform. A CPU stack takes the platform's default build."""
        return self.matrix.find_build(
            row.torch, self.target.os, self.target.machine, None if row.cpu else row.variant, default=default
        )

    def verdict(self, build: TorchBuild, row: CuratedStack | None, *, adapt: bool = True) -> Verdict:
        """Judge a torch build: as the unchanged built-in stack if that fits, or else with packages chosen by
        the rules.
        """
        if refused := self.refused(build, row):
            return refused
        intact = self._intact(build, row) if row else None
        if intact and (not intact.blockers or self.request.stack or not adapt):
            return intact
        return self.adapted(build, row.pins if row else {}, self.pythons(build, row), row)

    def locked(self, lock: Lock) -> Verdict | None:
        """Judge an existing lock by today's rules. Return None if the matrix does not know its torch build."""
        locked = lock.stack
        build = self.matrix.find_build(locked.torch, self.target.os, self.target.machine, locked.variant)
        if build is None:
            return None
        pins = {name: pin for name, pin in lock.pins.items() if pin}
        stack = Stack(
            name=locked.name, build=build, python=locked.python, pins=pins, evidence=locked.evidence
        )
        verdict = self.judged(replace(stack, packages=lock.packages), resolved=True)
        if not (lock.request.relax and self.request.relax):
            return verdict
        return replace(
            verdict, findings=tuple(item for item in verdict.findings if item.code != "not-requested")
        )

    def kept(self, lock: Lock) -> Verdict | None:
        """Return a stack with the lock's torch and Python, and as many of its pins as the request still allows."""
        locked = self.locked(lock)
        if (
            locked is None
            or self.refused(locked.stack.build, None)
            or not self._python_allowed(lock.stack.python)
        ):
            return None
        verdict = self.adapted(locked.stack.build, locked.stack.pins, [lock.stack.python])
        return (
            None if verdict.blockers else replace(verdict, stack=replace(verdict.stack, name=lock.stack.name))
        )

    def adapted(
        self,
        build: TorchBuild,
        preferred: Mapping[str, str],
        pythons: list[Dotted],
        row: CuratedStack | None = None,
    ) -> Verdict:
        tried = []
        for python in pythons:
            picks = choose_companions(
                build, python, self.demands(python), preferred, self.target, self.matrix
            ).picks
            tried.append(
                self.judged(
                    Stack(name=BuildCandidate(build, row).name, build=build, python=python, pins=picks)
                )
            )
            if not tried[-1].blockers:
                break
        return min(tried, key=lambda verdict: len(verdict.blockers))

    def judged(self, stack: Stack, *, resolved: bool = False) -> Verdict:
        demands = self.demands(stack.python)
        pins = Pins(
            versions=stack.pins,
            python=stack.python,
            build=stack.build,
            unversioned=frozenset(demands.packages) - stack.pins.keys(),
        )
        findings = judge(
            pins, self.target, self.matrix, strict_driver=self.request.strict_driver, resolved=resolved
        )
        findings += _default_only(stack, demands, self.matrix)
        findings += self._conda_findings(stack)
        unmet = [_unmet(name, limit, stack.pins[name]) for name, limit in demands.unmet(stack.pins)]
        return Verdict(stack=stack, findings=(*unmet, *(_placed(finding, demands) for finding in findings)))

    def _conda_findings(self, stack: Stack) -> Iterator[Finding]:
        if self.request.conda == "native":
            yield from conda_findings(stack, self.target, self.matrix, self.request.strict_driver)

    def pythons(self, build: TorchBuild, row: CuratedStack | None) -> list[Dotted]:
        """List the Pythons to try for a build: its usual one first, then others in case the user's pins need one."""
        if self.request.python:
            return [self.request.python]
        if self.request.conda == "native" and (rows := conda_builds(build.version, self.target, self.matrix)):
            return [python for conda in rows for python in conda.pythons]
        older = [stack for stack in self.matrix.stacks if version(stack.torch) <= version(build.version)]
        usual = (row or (older or self.matrix.stacks[-1:])[0]).python
        if preferred := dict(self.request.preferred).get("python"):
            usual = max(Dotted(preferred), OLDEST_PYTHON)
        others = sorted(
            map(Dotted, build.pythons),
            key=lambda python: (python < OLDEST_PYTHON, abs(python.minor - usual.minor), python.minor),
        )
        allowed = list(filter(self._python_allowed, others))
        return (allowed or others)[: 5 if self.request.requirements else 3] or [usual]

    def _python_allowed(self, python: Dotted) -> bool:
        return not self.request.python_range or python in pythons_in(self.request.python_range)

    def as_shipped(self, row: CuratedStack, build: TorchBuild) -> Stack:
        """Return a built-in stack unchanged: with its shipped lock if that fits the platform, else with its
        stated pins.
        """
        shipped = self.matrix.shipped(row)
        stack = Stack(name=row.id, build=build, python=row.python, pins={"torch": row.torch, **row.pins})
        if shipped and (self.target.os, self.target.machine) == ("linux", "x86_64"):
            if shipped.glibc <= wheel_glibc(self.target, self.matrix):
                return replace(stack, pins=shipped.pins, evidence=shipped.evidence, packages=shipped.packages)
        elif triton := triton_of(build, self.matrix):
            return replace(stack, pins={**stack.pins, "triton": triton})
        return stack

    def refused(self, build: TorchBuild, row: CuratedStack | None) -> Verdict | None:
        """Check a torch build by the rules that need no other package. Return the failing verdict, or None if all pass.

        These rules are quick, and they reject most builds.
        """
        python = self.pythons(build, row)[0]
        demands, pins = self.demands(python), {"torch": build.version}
        findings = [_unmet(name, limit, build.version) for name, limit in demands.unmet(pins)]
        if demands.variant and demands.variant != build.variant:
            findings.append(
                _unmet("the variant", Limit(spec=f" {demands.variant}", origin="the request"), build.variant)
            )
        if not self.request.python and not self._python_allowed(python):
            limit = Limit(spec=self.request.python_range or "", origin="the requirements' file")
            findings.append(_unmet("python", limit, str(python)))
        findings += build_findings(build, self.target, self.matrix, strict_driver=self.request.strict_driver)
        stack = Stack(name=BuildCandidate(build, row).name, build=build, python=python, pins=pins)
        if self.request.conda == "native" and not conda_builds(build.version, self.target, self.matrix):
            findings += self._conda_findings(stack)
        verdict = Verdict(stack=stack, findings=tuple(_placed(finding, demands) for finding in findings))
        return verdict if verdict.blockers else None

    def _intact(self, build: TorchBuild, row: CuratedStack) -> Verdict | None:
        """Judge a built-in stack unchanged. Return None if the request needs other versions than the stack has."""
        stack, demands = self.as_shipped(row, build), self.demands(row.python)
        asked = {*demands.packages, *demands.optional}
        more = asked - stack.pins.keys()
        if self.pythons(build, row)[0] != row.python or more & self.matrix.tracked.keys():
            return None
        if demands.unmet(stack.pins) and not self.request.stack:
            return None
        if (
            self.target.os == "linux"
            and wheel_glibc(self.target, self.matrix) < Dotted("2.28")
            and not stack.packages
        ):
            return None  # its bitsandbytes wheel may need a newer glibc than uv resolves for
        unasked = row.pins.keys() - asked
        parsed = (parse_requirement(line.requirement) for line in self.request.requirements)
        exact = not (more or unasked or demands.foreign) and all(line and not line.extras for line in parsed)
        pins = {name: pin for name, pin in stack.pins.items() if name not in unasked}
        resolved = bool(stack.packages)
        stack = stack if exact else replace(stack, pins=pins, evidence="derived", packages=())
        return self.judged(stack, resolved=resolved)

    def _is_recipe(self, row: CuratedStack) -> bool:
        """Return whether a built-in stack may be taken with its pins unchanged.

        It may if the user named no packages or code, or pinned at least two of the stack's own versions. Otherwise a
        requirement such as `numpy<2` alone would select the old torch 1.13 stack.
        """
        demands = self.demands(row.python)
        return (
            not (self.request.requirements or self.request.code)
            or sum(demands.exact(name) == pin for name, pin in row.pins.items()) > 1
        )


def _default_only(stack: Stack, demands: Demands, matrix: Matrix) -> Iterator[Finding]:
    build = stack.build
    for name in demands.packages if build.index == "torch" else ():
        if name in matrix.tracked and matrix.tracked[name].default_build_only:
            default = matrix.find_build(build.version, build.os, build.machine)
            if not (default and default.cuda and build.cuda and default.cuda.major == build.cuda.major):
                yield Finding(
                    code=f"{name}-mismatch",
                    severity="error",
                    message=f"{name}'s wheels are compiled for the default index's torch, not for {build.label}",
                    needed=default.label if default else None,
                    found=build.label,
                    packages=(name, "torch"),
                )


def _unmet(package: str, limit: Limit, found: str) -> Finding:
    return Finding(
        code="not-requested",
        severity="error",
        message=f"{limit.origin} needs {package}{limit.spec}, and this stack has {found}",
        needed=f"{package}{limit.spec}",
        found=f"{package} {found}",
        packages=(package,),
    )


def _placed(finding: Finding, demands: Demands) -> Finding:
    """Add to a finding the file and line of the user's requirement, if one of the packages at fault has one."""
    lines = (limit.line for name in finding.packages for limit in demands.limits.get(name, ()))
    line = next((line for line in lines if line and line.file), None)
    return replace(finding, file=line.file, line=line.line) if line else finding

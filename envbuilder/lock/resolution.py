"""Resolve one candidate stack with uv, from its few pinned packages to the full set."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial

import msgspec

from envbuilder.core.errors import Refused
from envbuilder.core.lock import Package
from envbuilder.core.network import Unreachable
from envbuilder.core.pins import Pins
from envbuilder.core.request import UserRequirement
from envbuilder.core.stack import Stack, Verdict
from envbuilder.core.versions import allows, disjoint, parse_requirement, requirement_name, specifier, version
from envbuilder.lock.behind import needs_of
from envbuilder.lock.dates import release_at, releases_of
from envbuilder.lock.proof import wanted_names
from envbuilder.lock.resolve import Resolver, ResolverInput, Solution
from envbuilder.lock.uv import NoSolution
from envbuilder.rules.additions import additions_for
from envbuilder.rules.companions import choose_companions
from envbuilder.rules.demands import applies, follows_torch, name_of
from envbuilder.rules.select import Selector
from envbuilder.wheels.distribution import Unreadable
from envbuilder.wheels.index import Index


class Resolution:
    def __init__(
        self, stack: Stack, selector: Selector, resolver: Resolver, preferences: Mapping[str, str]
    ) -> None:
        self.stack, self.selector, self.resolver = stack, selector, resolver
        self.request, self.matrix, self.target = selector.request, selector.matrix, selector.target
        self.demands = selector.demands(stack.python)
        self.lines = [line for line in self.request.requirements if applies(line, self.target, stack.python)]
        self.kept, self.preferences = preferences, {**preferences, **stack.pins}
        # uv resolves packages in the order given. The user's own go first, except those that are new to an existing
        # lock.
        own = {name_of(line) for line in self.lines} - self.matrix.tracked.keys()
        self.leading = own & preferences.keys() if "torch" in preferences else own

    def run(self) -> Solution:
        """Resolve, and improve the solution for as long as that is possible. Raises `NoSolution` if there is none."""
        solution = self._first_solution()
        tried: set[object] = set()
        while better := self._improved(solution, tried):
            solution = better
        return self._nearest(solution) if self.request.anchors else solution

    def _nearest(self, solution: Solution) -> Solution:
        """Move each package that cannot have its wanted old version to the oldest later release that fits.

        The wanted versions are `Request.anchors` and those of the request's date. uv alone would take the newest
        release.
        """
        index, anchors, date = self.resolver.index, self.request.anchors, self.request.as_of
        floors = {}
        for package in solution.packages:
            name, pin = package.name, package.version
            if not pin or package.url or package.path or pin == self.preferences.get(name):
                continue
            floor = anchors.get(name) or (release_at(index, name, "", date) if date else None)
            if floor and version(pin) > version(floor) and name != "torch" and not name.startswith("nvidia-"):
                floors[name] = floor
        if not floors:
            return solution
        problem, built = (
            solution.problem,
            {package.name for package in solution.packages if package.source_only},
        )
        trial = replace(
            problem,
            lines=[*problem.lines, *(f"{name}>={floor}" for name, floor in floors.items())],
            preferences={name: pin for name, pin in solution.pins.items() if name not in floors},
            only_binary=problem.only_binary | (floors.keys() - built),
            lowest=True,
        ).limited(
            *(
                f"{name}=={pin}"
                for name, pin in solution.pins.items()
                if name not in floors and "+" not in pin
            )
        )
        with suppress(Refused):
            return self.resolver.solve(replace(problem, preferences=self.resolver.solve(trial).pins))
        return solution

    def _first_solution(self) -> Solution:
        for floors in dict.fromkeys((self._ceilings() or self._floors(), ())):
            with suppress(NoSolution):
                return self.solve(self.lines, *floors, ranges=True)
        # The matrix's ranges may be narrower than the rules need, and uv's error message is clearer without them.
        return self.solve(self.lines)

    def _ceilings(self) -> tuple[str, ...]:
        """Return constraints that cap the user's packages at their versions of the request's date.

        Without the caps, uv would take the newest release of each package whose dated version does not fit.
        """
        own = {name_of(line) for line in self.lines} - self.matrix.tracked.keys()
        dated = (name for name, _ in self.request.preferred if name in own and self.request.as_of)
        allowed = (
            name for name in dated if name in self.kept and allows(self.demands.spec(name), self.kept[name])
        )
        return tuple(f"{name}<={self.kept[name].partition('+')[0]}" for name in allowed)

    def _floors(self) -> tuple[str, ...]:
        """Return lower bounds that stop uv from choosing a years-old dependency just to keep another package new.

        If a requested package declares `gradio<=5.50.0`, for example, the bound `gradio>=5.50` is added.
        """
        settled = {*self.matrix.tracked, *self.kept, *map(name_of, self.lines)}
        floors = [
            f"{name}>={version(clause.version).major}.{version(clause.version).minor}"
            for _, needs in self._newest.values()
            for name, spec in needs.items()
            for clause in specifier(spec)
            if clause.operator == "<=" and name not in settled
        ]
        # Also bound the requested packages, so that uv does not downgrade them to meet those lower bounds.
        wanted = [f"{name}>={number}" for name, (number, _) in self._newest.items()]
        return (*floors, *wanted) if floors else ()

    @cached_property
    def _newest(self) -> dict[str, tuple[str, dict[str, str]]]:
        """The newest allowed release of each requested package, with that release's requirements."""
        index, usual = self.resolver.index, self.matrix.profile("qlora").packages
        names = set(wanted_names(self.request, self.matrix))
        names &= {*map(name_of, self.lines), *self.stack.pins}
        names -= {*usual, *self.demands.foreign, *self.kept}

        def newest(name: str) -> tuple[str, dict[str, str]] | None:
            releases = (str(number) for number in reversed(index.final_releases(name)))
            allowed = filter(partial(allows, self.demands.spec(name)), releases)
            number = self.stack.pins.get(name) or next(allowed, None)
            return (number, needs_of(index.release(name, number), index)) if number else None

        with ThreadPoolExecutor(8) as pool:
            found = zip(sorted(names), pool.map(newest, sorted(names)), strict=True)
            return {name: release for name, release in found if release}

    def solve(self, lines: Sequence[UserRequirement], *floors: str, ranges: bool = False) -> Solution:
        build, problem = self.stack.build, self._problem(lines).limited(*floors)
        if ranges:
            chosen = choose_companions(
                build, self.stack.python, self.demands, self.stack.pins, self.target, self.matrix
            )
            problem = problem.limited(*(f"{name}{spec}" for name, spec in chosen.ranges.items()))
        if build.index == "torch":
            # Some aarch64 wheels have no local version (pytorch/builder#1971), and the index is one variant's.
            local = f"+{build.variant}" if build.machine != "aarch64" else ""
            problem = replace(problem, routed={"torch": f"=={build.version}{local}"})
        else:
            # == would also take another index's 1.13.1+cu116.
            problem = replace(problem, lines=[*problem.lines, f"torch==={build.version}"])
        return self.resolver.solve(self._with_needs(problem, self.demands.packages, self.stack.pins))

    def other_torch(self, spec: str = "") -> str | None:
        """Return another torch version in `spec` with which the request resolves, or None.

        One of the user's packages may require a torch other than the stack's.
        """
        with suppress(NoSolution):
            problem = self._problem(self.lines).limited(f"torch{spec}")
            pins, ours = self.resolver.solve(problem).pins, self.stack.build.version
            # uv took the newest.
            if "torch" in self.request.anchors and version(pins["torch"]) > version(ours):
                others = {name: pin for name, pin in pins.items() if name != "torch"}
                next_one = replace(problem.limited(f"torch>={ours}"), preferences=others, lowest=True)
                pins = self.resolver.solve(next_one).pins
            if self.request.relax and version(pins["torch"]) < version(ours):
                return None  # the GPU has already ruled out the older ones
            found = pins["torch"]
            return torch if (torch := found.partition("+")[0]) != self.stack.build.version else None
        return None

    def torch_of_the_newest(self) -> str:
        """Return the torch range that the newest releases of the user's packages need, or "" if this torch is in it."""
        own = (needs for name, (_, needs) in self._newest.items() if name not in self.matrix.tracked)
        spec = ",".join(filter(None, (needs.get("torch") for needs in own)))
        return "" if allows(spec, self.stack.build.version) else spec

    def rules_out(self, solution: Solution, holders: Collection[str], *requirements: str) -> bool:
        """Return whether the metadata of one of the packages named in `holders` excludes one of `requirements`.

        This is a shortcut: uv takes seconds to find the same conflict.
        """
        index, lines = self.resolver.index, list(filter(None, map(parse_requirement, requirements)))
        declared = (
            needs_of(index.locked(package, self.resolver.lock_folder), index)
            for package in solution.packages
            if package.name in holders
        )
        return any(
            disjoint(needs.get(requirement_name(line.name) or "", ""), str(line.specifier))
            for needs in declared
            for line in lines
        )

    def of_the_period(self) -> Solution:
        """Return the versions that the request resolved to on its `as_of` date, whatever the GPU."""
        date, lines = self.request.as_of or "", []
        for line in self.lines:
            parsed, name = parse_requirement(self._text(line)), name_of(line)
            if (
                not (parsed and name)
                or parsed.url
                or _existed(self.resolver.index, name, str(parsed.specifier), date)
            ):
                lines.append(line)
            elif _existed(self.resolver.index, name, "", date):  # it asks for a later release
                lines.append(msgspec.structs.replace(line, requirement=name))
        problem = self._problem(lines)
        model = self.request.model
        return self.resolver.solve(
            replace(
                problem,
                constraints=problem.constraints[:-1] if model and model.transformers else problem.constraints,
                preferences=self.kept,
                before=date,
            )
        )

    def verdict(self, packages: Sequence[Package]) -> Verdict:
        pins = {package.name: package.version for package in packages if package.version}
        stack = msgspec.structs.replace(self.stack, pins=pins, packages=tuple(packages), evidence="derived")
        return self.selector.judged(stack, resolved=True)

    def _problem(self, lines: Sequence[UserRequirement]) -> ResolverInput:
        """Build uv's input from the profile and these requirements, with no pin on torch yet."""
        names = list(self.matrix.profile(self.request.profile).packages)
        names += [name for name in self.demands.optional if name in self.stack.pins]
        constraints = [self._text(line) for line in lines if line.constraint]
        if (model := self.request.model) and model.transformers:
            constraints.append(f"transformers>={model.transformers}")
        asked = [line for line in lines if not line.constraint]
        leading = [self._text(line) for line in asked if name_of(line) in self.leading]
        return ResolverInput(
            lines=list(dict.fromkeys([*leading, *names, *map(self._text, asked)])),
            constraints=constraints,
            preferences=self.preferences,
            only_binary=frozenset(self.matrix.tracked.keys() - self.demands.foreign),
        )

    def _text(self, line: UserRequirement) -> str:
        """Return a requirement as uv gets it, without a local version such as +cu121: the stack supplies
        torch's variant.
        """
        requirement, name = parse_requirement(line.requirement), name_of(line)
        if requirement and name and follows_torch(name, self.matrix) and not requirement.url:
            return re.sub(r"\+[\w.]+", "", line.requirement)
        if name == "torch":
            return "torch"
        return (
            f"-e {line.requirement}" if line.editable and "git+" not in line.requirement else line.requirement
        )

    def _with_needs(
        self, problem: ResolverInput, names: Sequence[str], versions: Mapping[str, str]
    ) -> ResolverInput:
        """Add the packages' undeclared dependencies to uv's input, and route torch's extensions to torch's index."""
        build, present = self.stack.build, dict.fromkeys([*names, *versions])
        pins = Pins(
            versions=dict(versions), build=build, unversioned=frozenset(present.keys() - versions.keys())
        )
        added = [line for row in additions_for(pins, self.target.os, self.matrix) for line in row.add]
        extensions = [
            name for name in present if follows_torch(name, self.matrix) and name not in self.demands.foreign
        ]
        routed = {**dict.fromkeys(extensions, ""), **problem.routed} if build.index == "torch" else {}
        return replace(problem, lines=list(dict.fromkeys([*problem.lines, *added])), routed=routed)

    def _improved(self, solution: Solution, tried: set[object]) -> Solution | None:
        for problem in self._optional_changes(solution, tried):
            with suppress(NoSolution):
                return self.resolver.solve(problem)
        old = solution.problem
        needed = self._with_needs(old, [package.name for package in solution.packages], solution.pins)
        return (
            self.resolver.solve(needed)
            if (set(needed.lines), needed.routed) != (set(old.lines), old.routed)
            else None
        )

    def _optional_changes(self, solution: Solution, tried: set[object]) -> Iterator[ResolverInput]:
        problem, found = solution.problem, solution.pins
        # uv would take a datasets that is years old to keep the newest fsspec. So insist on each version that the rules
        # chose, unless that would downgrade one of the user's own packages.
        own = {name_of(line) or "" for line in self.lines} - self.stack.pins.keys() - self.demands.foreign
        floors = {name: f"{name}>={found[name]}" for name in sorted(own & found.keys())}
        for name, pin in self.stack.pins.items():
            stated = name in self.matrix.tracked and self.matrix.tracked[name].declares
            if (
                stated
                and not follows_torch(name, self.matrix)
                and found.get(name, pin) != pin
                and name not in tried
            ):
                tried.add(name)
                majors = range(version(pin).major, version(found[name]).major, -1)
                for spec in (f"=={pin}", *(f">={major}" for major in majors[:3] if name == "datasets")):
                    if not self.rules_out(solution, floors, f"{name}{spec}"):
                        yield problem.limited(f"{name}{spec}", *floors.values())
        sources = [package for package in solution.packages if package.source_only and package not in tried]
        tried.update(sources)
        # A release with wheels only for other systems means a long compile, so try an older one that has a wheel.
        if unbuilt := {package.name for package in sources if wheels_beside(package, self.resolver.index)}:
            kept = (floor for name, floor in floors.items() if name not in unbuilt)
            lifted = [text for text in self._ceilings() if requirement_name(text) in unbuilt]
            problem = replace(
                problem, constraints=[text for text in problem.constraints if text not in lifted]
            )
            yield replace(problem.limited(*kept), only_binary=problem.only_binary | unbuilt)


def _existed(index: Index, name: str, spec: str, date: str) -> bool:
    return any(uploaded <= date for uploaded in releases_of(index, name, spec).values())


def wheels_beside(package: Package, index: Index) -> list[str]:
    """List the wheels, for other systems, of a release that the lock builds from source."""
    if package.url or package.path or not package.source_only:
        return []
    with suppress(Unreadable):
        files = (link.filename for link in index.files(package.name, package.version or "0"))
        return [file for file in files if file.endswith(".whl")]
    raise Unreachable(f"cannot fetch the index's page for {package.name}")

"""List the stacks that a fleet could use, ranked as `envbuilder lock` ranks them, and estimate which nodes each serves.

Choosing the other packages for one torch build takes milliseconds, and there are hundreds of builds. So `Bounds`
applies the same rules to one GPU or one driver at a time, which gives a quick upper bound: a node outside the bound
cannot use the stack, and a node inside it still needs the full check.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import reduce
from itertools import product
from operator import and_, or_

from msgspec.structs import replace

from envbuilder.core.finding import Finding
from envbuilder.core.hardware import Gpu, Target
from envbuilder.core.pins import Pins
from envbuilder.core.request import Request
from envbuilder.core.stack import Stack, Verdict
from envbuilder.core.versions import allows
from envbuilder.core.wheels import TorchBuild
from envbuilder.matrix.store import Matrix
from envbuilder.rules.demands import Demands
from envbuilder.rules.hardware import build_findings
from envbuilder.rules.pairs import declared_needs
from envbuilder.rules.rules import package_findings
from envbuilder.rules.select import Selector
from envbuilder.rules.triton import triton_findings


def ranked(platform: Target, request: Request, matrix: Matrix) -> Iterator[Stack]:
    """Yield the candidate stacks, best first. A stack with no pins has only a torch build: `completed` adds the rest."""
    selector = Selector(platform, request, matrix)
    yield from (verdict.stack for verdict in selector.proven() if not verdict.blockers)
    for build, row in selector.candidates():
        python = selector.pythons(build, row)[0]
        demands = selector.demands(python)
        if demands.variant in (None, build.variant) and not demands.unmet({"torch": build.version}):
            yield Stack(name=row.id if row else "", build=build, python=python, pins={})


def completed(stack: Stack, target: Target, request: Request, matrix: Matrix) -> Verdict:
    """Choose the other packages of a stack that has only a torch build, to suit all of the target's GPUs."""
    row = matrix.stack(stack.name) if stack.name else None
    return Selector(target, request, matrix).verdict(stack.build, row)


class Bounds:
    """Upper bounds on the targets that a stack can serve, as bit masks with one bit for each of `targets`."""

    def __init__(self, targets: Sequence[Target], request: Request, matrix: Matrix) -> None:
        self._targets, self._request, self._matrix = targets, request, matrix
        self.platform = Target(machine=targets[0].machine, container=True)
        self._selector = Selector(self.platform, request, matrix)
        self._all = (1 << len(targets)) - 1
        self._gpus: dict[Target, int] = {}
        self._drivers: dict[Target, int] = {}
        for index, target in enumerate(targets):
            parts = [(self._drivers, replace(self.platform, driver=target.driver, wsl=target.wsl))]
            for gpu in target.gpus:
                unnamed = Gpu(capability=gpu.capability, gfx=gpu.gfx)
                parts.append((self._gpus, replace(self.platform, gpus=(unnamed,))))
            for masks, part in parts:
                masks[part] = masks.get(part, 0) | 1 << index
        self._sensitive = {"bitsandbytes", *(row.package for row in matrix.needs if row.min_capability)}
        self._known: dict[Hashable, int] = {}

    def possible(self, stack: Stack) -> int:
        """Return the mask of targets that can run the stack's torch build and some release of each GPU-dependent package."""
        build, strict = stack.build, self._request.strict_driver
        mask = self._once(
            (build.variant, build.archs, build.glibc),
            lambda: self._passing(
                self._gpus | self._drivers,
                lambda part: (
                    not _blocks(stack, build_findings(build, part, self._matrix, strict_driver=strict))
                ),
            ),
        )
        demands = self._selector.demands(stack.python)
        for name in self._packages(demands):
            for part, members in self._gpus.items():
                if mask & members and not self._some_release(name, stack, part, demands):
                    mask &= ~members
        return mask

    def triton_fails(self, build: TorchBuild) -> int:
        """Return the mask of targets on which every Triton that this torch accepts is known to fail."""
        torch = self._matrix.release("torch", build.version) if build.cuda else None
        spec = declared_needs(torch, "linux").get("triton") if torch else None
        if spec is None:
            return 0

        def failing() -> int:
            numbers = [number for number in self._matrix.releases("triton") if allows(spec, number)]
            return sum(
                1 << index
                for index, target in enumerate(self._targets)
                if numbers
                and all(any(triton_findings(number, None, target, self._matrix)) for number in numbers)
            )

        return self._once(("triton", spec), failing)

    def alternatives(self, stack: Stack, mask: int) -> set[int]:
        """Return the subsets of the targets in `mask` that some choice of package releases could serve with this torch.

        Use it when no single choice serves all of `mask`.
        """
        demands = self._selector.demands(stack.python)
        parts = {part: members for part, members in self._gpus.items() if members & mask}

        def served(name: str, number: str) -> int:
            return self._passing(parts, lambda part: self._suits(name, number, stack, part))

        choices = [
            {served(name, number) for number in self._releases(name, demands)}
            for name in self._packages(demands)
        ]
        return {reduce(and_, choice, mask) for choice in product(*choices)} - {0, mask}

    def _packages(self, demands: Demands) -> list[str]:
        return [
            name for name in demands.packages if name in self._sensitive and self._releases(name, demands)
        ]

    def _releases(self, name: str, demands: Demands) -> list[str]:
        if name in demands.foreign:
            return []
        spec = demands.spec(name)
        return [number for number in self._matrix.releases(name) if not spec or allows(spec, number)]

    def _some_release(self, name: str, stack: Stack, part: Target, demands: Demands) -> int:
        return self._once(
            (name, stack.build.variant, demands.spec(name), id(part)),
            lambda: any(self._suits(name, number, stack, part) for number in self._releases(name, demands)),
        )

    def _suits(self, name: str, number: str, stack: Stack, part: Target) -> bool:
        pins = Pins(versions={name: number}, build=stack.build)
        return not _blocks(stack, package_findings(name, pins, part, self._matrix))

    def _passing(self, parts: dict[Target, int], passes: Callable[[Target], bool]) -> int:
        return self._all & ~reduce(or_, (members for part, members in parts.items() if not passes(part)), 0)

    def _once(self, key: Hashable, compute: Callable[[], int]) -> int:
        if key not in self._known:
            self._known[key] = compute()
        return self._known[key]


def _blocks(stack: Stack, findings: Iterable[Finding]) -> bool:
    return bool(Verdict(stack=stack, findings=tuple(findings)).blockers)

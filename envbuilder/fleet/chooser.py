"""Find the fewest stacks that serve a set of targets, checking each target separately.

This is a set cover problem. It is first solved with a quick upper bound on the targets that each stack serves. The
chosen stacks then get their other packages and a full check. If one serves fewer targets than its bound, the problem
is solved again. So when every chosen stack passes the full check, no smaller cover exists.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from envbuilder.core.hardware import Target
from envbuilder.core.request import Request
from envbuilder.core.stack import Stack
from envbuilder.core.value import Dotted
from envbuilder.core.versions import allows, version
from envbuilder.fleet.candidates import Bounds, completed, ranked
from envbuilder.fleet.classes import joined
from envbuilder.fleet.cover import bits, smallest_cover
from envbuilder.fleet.soundness import failure_codes, faults
from envbuilder.matrix.store import Matrix
from envbuilder.rules.select import Selector, select
from envbuilder.rules.triton import TRITON_CODES

GENERATION = "2.6"  # the first torch that loads checkpoints safely; current libraries require it


def is_current(torch: str) -> bool:
    return allows(f">={GENERATION}", torch)


@dataclass
class _Option:
    stack: Stack
    mask: int  # the targets that the stack serves; only an upper bound until `settled` is true
    settled: bool = False
    derived: bool = False  # true if it came from `Bounds.alternatives`, and so need not be split again


class Chooser:
    """Chooses the fewest stacks for `targets`, which share a CPU architecture. A mask has one bit for each target."""

    def __init__(self, targets: Sequence[Target], request: Request, matrix: Matrix) -> None:
        self._targets, self._request, self._matrix = targets, request, matrix
        self._selectors = [Selector(target, request, matrix) for target in targets]
        self._bounds = Bounds(targets, request, matrix)
        self._options = [
            _Option(stack, mask)
            for stack in ranked(self._bounds.platform, request, matrix)
            if (mask := self._bounds.possible(stack))
        ]
        # What `envbuilder lock` would choose for each target alone. A shared image is compared with this baseline.
        self.own = [
            select(target, request, matrix)
            if any(option.mask >> index & 1 for option in self._options)
            else None
            for index, target in enumerate(targets)
        ]
        self.accepted = [failure_codes(own.findings if own else ()) for own in self.own]
        self.placeable = sum(1 << index for index, own in enumerate(self.own) if own)
        self.current = sum(
            1 << index for index, own in enumerate(self.own) if own and is_current(own.stack.build.version)
        )
        self._needs_triton = sum(
            1 << index for index, codes in enumerate(self.accepted) if TRITON_CODES.isdisjoint(codes)
        )
        for option in self._options:
            option.mask = self._bound(option.stack)
        # Add each target's own stack with the lowest rank, so that a cover always exists.
        self._options += [_Option(own.stack, 1 << i, settled=True) for i, own in enumerate(self.own) if own]
        self._judged: dict[object, dict[int, bool]] = {}

    def cover(self, needed: int, may_downgrade: int = 0) -> list[tuple[Stack, int]]:
        """Return the fewest stacks that serve the targets in the mask `needed`, best first, each with its mask of targets.

        Targets in `may_downgrade` may get a torch below 2.6.
        """
        while True:
            masks = [option.mask & self._allowed(option.stack, may_downgrade) for option in self._options]
            chosen = smallest_cover(masks, needed)
            doubtful = [position for position in chosen if not self._options[position].settled]
            if not doubtful:
                break
            for position in reversed(doubtful):
                self._settle(position)
        shares = []
        # A tested old stack may outrank an untested new one. Let new stacks take their nodes first, so that no node is
        # downgraded needlessly.
        for position in sorted(
            chosen, key=lambda position: bool(may_downgrade) and self._is_old(self._options[position].stack)
        ):
            shares.append((self._options[position].stack, masks[position] & needed))
            needed &= ~masks[position]
        return shares

    def best_for(self, share: tuple[Stack, int], driver: Dotted | None) -> Stack:
        """Return the best-ranked stack that serves all of one image's targets, whose oldest driver is `driver`.

        `share` is one result of `cover`. Its stack may have older packages than these targets need, because it was
        also made to suit targets that ended up in another image.
        """
        found, mask = share
        may_downgrade = mask & ~self._allowed(found, 0)
        wsl = all(self._targets[index].wsl for index in bits(mask))
        for stack in ranked(
            replace(self._bounds.platform, driver=driver, wsl=wsl), self._request, self._matrix
        ):
            if mask & self._bound(stack) & self._allowed(stack, may_downgrade) == mask:
                stack = self._completed(stack, mask)
                if self._served(stack, mask) == mask:
                    return stack
        return found

    def _bound(self, stack: Stack) -> int:
        failing = self._bounds.triton_fails(stack.build) & self._needs_triton
        return self._bounds.possible(stack) & self.placeable & ~failing

    def _is_old(self, stack: Stack) -> bool:
        return not is_current(stack.build.version)

    def _allowed(self, stack: Stack, may_downgrade: int) -> int:
        """Return the mask of targets for which this stack's torch is not too old, compared with what each would get alone.

        Targets in `may_downgrade` accept any torch.
        """
        denied = self.current & ~may_downgrade if self._is_old(stack) else 0
        if self._request.prefer == "newest":
            torch = version(stack.build.version)
            behind = (
                at for at, own in enumerate(self.own) if own and torch < version(own.stack.build.version)
            )
            denied |= sum(1 << at for at in behind) & ~may_downgrade
        return ~denied

    def _settle(self, position: int) -> None:
        option = self._options[position]
        stack = self._completed(option.stack, option.mask)
        served = self._served(stack, option.mask)
        settled = [_Option(stack, served, settled=True)]
        if (
            served != option.mask
            and not option.stack.pins
            and not option.derived
            and self._viable(option.stack)
        ):
            parts = sorted(self._bounds.alternatives(option.stack, option.mask), reverse=True)
            settled += [_Option(option.stack, part, derived=True) for part in parts if part & ~served]
        self._options[position : position + 1] = settled

    def _viable(self, stack: Stack) -> bool:
        """Return whether the requested packages can be used with this torch build on any GPU."""
        return not completed(stack, self._bounds.platform, self._request, self._matrix).blockers

    def _completed(self, stack: Stack, mask: int) -> Stack:
        if stack.pins:
            return stack
        # Leave the driver out, since the oldest driver and the newest GPU may be on different nodes.
        gpus = joined([self._targets[index] for index in bits(mask)], None)
        return completed(stack, gpus, self._request, self._matrix).stack

    def _served(self, stack: Stack, mask: int) -> int:
        known = self._judged.setdefault((stack.build, stack.python, frozenset(stack.pins.items())), {})
        for index in bits(mask):
            if index not in known:
                verdict = self._selectors[index].judged(stack, resolved=bool(stack.packages))
                known[index] = not faults(verdict, self.accepted[index])
        return sum(1 << index for index in bits(mask) if known[index])

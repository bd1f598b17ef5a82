"""Exact set cover over bit masks."""

from collections.abc import Iterator, Sequence
from functools import cache


def bits(mask: int) -> Iterator[int]:
    return (index for index in range(mask.bit_length()) if mask >> index & 1)


def smallest_cover(sets: Sequence[int], needed: int) -> list[int]:
    """Return the positions of the fewest bit masks in `sets` that together have every bit of `needed`.

    Such a cover must exist. Earlier masks are preferred: among equally small covers, the one whose last mask comes
    earliest is chosen.
    """
    useful: dict[int, int] = {}
    for position, members in enumerate(sets):
        members &= needed
        if members and not any(members | better == better for better in useful):
            useful[members] = position
    holders = {bit: [members for members in useful if members >> bit & 1] for bit in bits(needed)}
    scarcest_first = sorted(holders, key=lambda bit: len(holders[bit]))

    @cache
    def best(left: int) -> tuple[int, int]:
        """Return the best cover of the bits `left`, as its size and a mask of positions. The smaller tuple is better."""
        if not left:
            return 0, 0
        bit = next(bit for bit in scarcest_first if left >> bit & 1)
        rests = ((best(left & ~members), useful[members]) for members in holders[bit])
        return min((size + 1, chosen | 1 << position) for (size, chosen), position in rests)

    return list(bits(best(needed)[1]))

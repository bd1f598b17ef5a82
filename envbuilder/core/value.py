"""The base class of frozen values, and `Dotted`, the type of driver, CUDA and compute capability numbers."""

import re
from collections.abc import Callable
from functools import total_ordering

import msgspec

Progress = Callable[[str], None]
"""Takes one line about work under way."""


def silent(line: str) -> None:
    """Ignore a progress message. This is the default for callers that want no progress output."""


class Value(
    msgspec.Struct, frozen=True, kw_only=True, rename="kebab", omit_defaults=True, forbid_unknown_fields=True
):
    """A frozen struct that is stored with kebab-case keys.

    `kw_only` is not inherited, so each subclass repeats it.
    """


@total_ordering
class Dotted:
    """A number such as 535.104.05, 8.6 or 3.10. It compares as integers and prints as it was written."""

    __slots__ = ("parts", "text")

    def __init__(self, text: str) -> None:
        if not re.fullmatch(r"[0-9]{1,6}(\.[0-9]{1,6}){0,3}", text):
            raise ValueError(f"{text!r} is not a number such as 12.8")
        self.text = text
        self.parts = tuple(int(part) for part in text.split("."))

    @property
    def major(self) -> int:
        return self.parts[0]

    @property
    def minor(self) -> int:
        return self.parts[1] if len(self.parts) > 1 else 0

    def reaches(self, floor: "Dotted") -> bool:
        """Return whether this number is at least `floor`, comparing only the parts that it has: 525 reaches
        525.60.13.
        """
        return self.parts >= floor.parts[: len(self.parts)]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Dotted) and self.parts == other.parts

    def __lt__(self, other: "Dotted") -> bool:
        return self.parts < other.parts

    def __hash__(self) -> int:
        return hash(self.parts)

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"Dotted({self.text!r})"

"""Track the `if` and `case` conditions under which each command of a script runs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

Condition = tuple[str, bool]  # a test as it was written, and whether it is true


@dataclass
class _Block:
    """An open `if` or `case` statement, and the branch of it that is being read."""

    failed: list[str] = field(default_factory=list)  # the tests of the earlier branches
    test: str | None = None  # None in an `else`
    subject: str | None = None  # the word that a `case` statement tests
    indent: int | None = None  # the indentation of a Python `if`

    def next_arm(self, test: str | None) -> None:
        self.failed += [self.test] if self.test else []
        self.test = test


class Branches:
    def __init__(self) -> None:
        self._blocks: list[_Block] = []
        self._opening: tuple[str, str] | None = None  # `if` or `elif` and its test, until the `then`

    @property
    def conditions(self) -> tuple[Condition, ...]:
        found: list[Condition] = []
        for block in self._blocks:
            found += [condition(test, holds=False) for test in block.failed]
            found += [condition(block.test, holds=True)] if block.test else []
        return tuple(found)

    def follow(self, argv: Sequence[str], ending: str) -> list[str]:
        """Track the shell keywords at the start of a command, and return the rest of the command.

        `ending` is the operator that comes after the command.
        """
        word, *rest = argv or [""]
        block = self._blocks[-1] if self._blocks else _Block()
        if word in ("if", "elif"):
            self._opening = word, " ".join(rest)
        elif word == "then" and self._opening:
            keyword, test = self._opening
            if keyword == "if":
                self._blocks.append(block := _Block())
            block.next_arm(test)
            self._opening = None
        elif word == "else":
            block.next_arm(None)
        elif word in ("fi", "esac"):
            del self._blocks[-1:]
        elif word == "case" and rest[1:2] == ["in"]:
            self._blocks.append(_Block(subject=rest[0]))
            rest = rest[2:]
        elif block.subject and len(argv) == 1 and ending.startswith(")"):
            block.next_arm(None if word == "*" else f"[ {block.subject} = {word} ]")
        elif word not in ("do", "done", "{", "}"):
            if self._opening and argv:
                self._opening = self._opening[0], f"{self._opening[1]} ... {' '.join(argv)}"
            return list(argv)
        return rest if word in ("if", "elif") or not rest else self.follow(rest, ending)

    def follow_python(self, line: str, indent: int) -> None:
        """Track Python's `if`, `elif` and `else` in a notebook, since its `!pip` lines may be inside them."""
        found = re.fullmatch(r"(if|elif) (.+):|(else):", line)
        continues = bool(found and found[1] != "if")
        while self._blocks and (own := self._blocks[-1].indent) is not None and own >= indent:
            if continues and found and own == indent:
                return self._blocks[-1].next_arm(found[2])
            self._blocks.pop()
        if found and not continues:
            self._blocks.append(_Block(test=found[2], indent=indent))
        return None


def condition(test: str, *, holds: bool) -> Condition:
    """Normalize a shell test and its outcome, so that `[ a != b ]` and `! test` become their positive forms."""
    test = re.sub(r"\$\{(\w+)\}", r"$\1", test).replace("[[", "[").replace("]]", "]").replace(" == ", " = ")
    if "..." not in test:
        if test.startswith("! "):
            return condition(test[2:], holds=not holds)
        if re.fullmatch(r"\[ \S+ != \S+ \]", test):
            return test.replace("!=", "="), not holds
    return test, holds


def decided(test: str) -> bool | None:
    """Evaluate a shell test that compares two literal words, as happens after a Dockerfile's ARG is substituted.

    Return None for any other kind of test.
    """
    found = re.fullmatch(r"\[ ([\w.+-]+) = ([\w.+-]+) \]", test)
    return found[1] == found[2] if found else None

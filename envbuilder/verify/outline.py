"""A Python file's text without its functions' bodies and signatures, its long tables, and its part for type checkers.

They are most of it, and few are ever needed.
"""

import re
from functools import cache
from typing import NamedTuple

_STRING = (
    r'"""[^"\\]*(?:(?:\\[\s\S]|"(?!""))[^"\\]*)*"""' r"|'''[^'\\]*(?:(?:\\[\s\S]|'(?!''))[^'\\]*)*'''"
    r'|"[^"\\\n]*(?:\\[\s\S][^"\\\n]*)*"' r"|'[^'\\\n]*(?:\\[\s\S][^'\\\n]*)*'"
)  # fmt: skip
_OPENER = r"(?:[ \t]*(?:async )?def |if (?:typing\.)?TYPE_CHECKING:\n)"
_UP_TO_AN_OPENER = re.compile(rf"""(?:[^\n"'#]+|{_STRING}|#.*|\n(?!{_OPENER}))*""")
_NEXT_OPENER = re.compile(rf"\n{_OPENER}")
_HEADER = re.compile(
    r"\n(?P<indent>[ \t]*)(?:(?:async )?def +\w*|(?P<test>if ))"
    rf"""(?P<signature>(?:[^\n"'#:]+|:(?![ \t]*(?:#.*)?\n)|{_STRING}|#.*|\n(?=(?P=indent)[ \t)\]]))*)"""
    r"(?P<colon>:[ \t]*(?:#.*)?\n)?"
)
_TABLE = re.compile(r"(\n\w[^\n=(#]*= ?)([(\[{].*(?:\n[ \t#].*){200,}(?:\n[)\]}].*)?)")
_NUMBER = re.compile(r"[ (\[-]\d")
_NOT_CODE = re.compile(rf"{_STRING}|#.*")
_DOTTED = re.compile(r"\b[^\W\d]\w*(?:\.\w+)+")
_DOTTED_DEFAULT = re.compile(r"=[ \t(\[{-]*([^\W\d]\w*(?:\.\w+)+)")
_MORE_THAN_DATA = re.compile(r"\w(?: +\w|\()")  # a condition, a loop or a call
_CALL = re.compile(r"\w\(")
_METHOD = re.compile(r"\(\s*(?:self|cls)\b")


class Cut(NamedTuple):
    """Where in the file's text a function's parts are. A signature that was left in place has none."""

    body: slice
    signature: slice | None


def outline(source: str) -> tuple[str, dict[int, Cut]]:
    """With every line where it was, and what was cut, by the line of the `pass` that stands for it."""
    text, pieces, cuts = f"\n{source}\n", [], {}
    signatures = _Signatures(text)
    start = position = line = 0
    while found := _HEADER.match(text, _next(text, position, _NEXT_OPENER, _UP_TO_AN_OPENER)):
        body, indent, signature = found.end(), found["indent"], found["signature"]
        position = max(_next(text, body - 1, *_dedent(len(indent))), body) if found["colon"] else body
        if position > body:
            stays = found["test"] or signatures.can_fail(signature, indent)
            left, right = found.span("signature")
            line += text.count("\n", start, body)
            cuts[line] = Cut(slice(body - 1, position - 1), None if stays else slice(left - 1, right - 1))
            head = (
                text[start:body] if stays else text[start:left] + "():" + "\n" * text.count("\n", left, body)
            )
            breaks = text.count("\n", body, position)
            pieces += [head, f"{indent} pass", "\n" * breaks]
            start, line = position, line + breaks
    return _TABLE.sub(_names_alone, "".join([*pieces, text[start:]]))[1:], cuts


def _names_alone(found: re.Match[str]) -> str:
    """An expression of unknown value, which needs the same names. A table of texts may say what a module has."""
    target, table = found.groups()
    if table.count('"') + table.count("'") > 3 * len(_NUMBER.findall(table)) or '"""' in table:
        return found[0]
    code = _NOT_CODE.sub(",", table)
    if _MORE_THAN_DATA.search(code):
        return found[0]
    names = ", ".join(dict.fromkeys(_DOTTED.findall(code)))
    return f"{target}[{names}][lambda: 0" + "\n" * table.count("\n") + "]"


class _Signatures:
    """Defining a function evaluates its defaults and annotations. Most name only what an earlier one did."""

    def __init__(self, text: str) -> None:
        self._stars = "import *" in text  # so that a plain name may be missing too
        self._names = _DOTTED_DEFAULT if "\nfrom __future__ import annotations" in text else _DOTTED
        self._seen: set[str] = set()

    def can_fail(self, signature: str, indent: str) -> bool:
        if self._stars or _CALL.search(signature):
            return True
        names = set(self._names.findall(_NOT_CODE.sub("", signature))) if "." in signature else set()
        new = not names <= self._seen
        if not indent or (len(indent) <= 4 and _METHOD.match(signature)):  # any other may be under an `if`
            self._seen |= names
        return new


def leaves_a_string_open(text: str, start: int, end: int) -> bool:
    return bool(text.count('"""', start, end) % 2 or text.count("'''", start, end) % 2)


def _next(text: str, start: int, line: re.Pattern[str], up_to_it: re.Pattern[str]) -> int:
    """Where such a line is, outside strings. Going through each string is slow, and needed only if one is open."""
    end = found.start() if (found := line.search(text, start)) else len(text) - 1
    if leaves_a_string_open(text, start, end) or text[end - 1] == "\\":
        return found.end() if (found := up_to_it.match(text, start)) else start
    return end


@cache
def _dedent(indent: int) -> tuple[re.Pattern[str], re.Pattern[str]]:
    return (
        re.compile(rf"\n[ \t]{{0,{indent}}}[^ \t\n#]"),
        re.compile(rf"""(?:[^\n"'#\\]+|\\\n|{_STRING}|#.*|\n(?=[ \t]{{{indent + 1}}}|[ \t]*[\n#]))*"""),
    )

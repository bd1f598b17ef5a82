"""Parse a Python file within a memory limit, even if it is written for a newer Python than the running one."""

import ast
import io
import symtable
import sys
import tokenize
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice

from envbuilder.wheels.distribution import Unreadable

MAX_TOKENS = 600_000  # parsing takes up to a kilobyte of memory for each


@contextmanager
def parsing(path: str) -> Iterator[None]:
    """Turn each way in which decoding or parsing a file can fail into `Unreadable`."""
    try:
        yield
    except (SyntaxError, ValueError, RecursionError, MemoryError, tokenize.TokenError) as error:
        raise Unreadable(f"{path} cannot be parsed ({str(error)[:80] or 'it nests too deeply'})") from None


def parse_file(path: str, text: str) -> tuple[list[ast.stmt], str]:
    """Return a file's statements and the text that was parsed, which differs if newer syntax had to be rewritten."""
    if len(text) > MAX_TOKENS and _has_too_many_tokens(text):
        raise Unreadable(f"{path} has more than {MAX_TOKENS:,} tokens")
    try:
        if sys.version_info < (3, 11) and max(map(len, text.split("\n"))) > 10_000:
            symtable.symtable(text, "", "exec")  # raises RecursionError where 3.10's ast.parse would crash
        return parse(text), text
    except SyntaxError:  # the target's Python may have type parameters, and ours may not
        text = without_type_parameters(text)
        return parse(text), text


def parse(text: str) -> list[ast.stmt]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about invalid escapes in strings
        return ast.parse(text).body


def _has_too_many_tokens(text: str) -> bool:
    count = 0
    for token in tokenize.generate_tokens(io.StringIO(text).readline):
        # Before Python 3.12 an f-string is one token, however many expressions it holds.
        formatted = token.type == tokenize.STRING and "f" in token.string[:2].lower()
        count += len(token.string) if formatted else 1
        if count > MAX_TOKENS:
            return True
    return False


def without_type_parameters(text: str) -> str:
    """Rewrite Python 3.12's `def f[T]`, `class C[T]` and `type X = …` for an older parser. Lines keep their numbers."""
    tokens = list(tokenize.generate_tokens(io.StringIO(text).readline))
    lines = [list(line) for line in text.split("\n")]

    def replace(token: tokenize.TokenInfo, new: str) -> None:
        for column in range(token.start[1], token.end[1]):
            lines[token.start[0] - 1][column] = ""
        lines[token.start[0] - 1][token.start[1]] = new

    for at, (keyword, name, after) in enumerate(zip(tokens, tokens[1:], tokens[2:], strict=False)):
        if keyword.string not in ("def", "class", "type") or name.type != tokenize.NAME:
            continue
        if after.string not in ("[", "=") or name.string in ("in", "if", "else", "or", "and", "is"):
            continue
        depth = 0
        for token in islice(tokens, at + 2, None):
            if depth == 0 and token.string != "[":
                if keyword.string == "type":
                    replace(keyword, "")
                    lines[name.start[0] - 1][name.start[1] - 1] = ""
                    replace(token, "= lambda:")
                break
            depth += {"[": 1, "]": -1}.get(token.string, 0)
            if token.type == tokenize.NL:
                lines[token.start[0] - 1].append("\\")
            else:
                replace(token, "")
    return "\n".join(map("".join, lines))

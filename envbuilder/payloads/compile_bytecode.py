"""Compile Python sources to the bytes of .pyc files. The base image's Python runs this when an image is assembled.

Each request on stdin is a line "SIZE MTIME PATH", and then the source. Each reply on stdout is a line with a size,
and then the .pyc file. A source that does not compile gets the size 0. No source is run.
"""

import marshal
import sys
from importlib.util import MAGIC_NUMBER
from types import CodeType


def hashes_by_address(value: object) -> bool:
    if isinstance(value, tuple):
        return any(map(hashes_by_address, value))
    return value is None or value is Ellipsis or value != value


def is_reproducible(code: CodeType) -> bool:
    """Return whether marshal writes the same bytes for `code` in every run.

    Before Python 3.11, marshal writes a set in the order of its hashes, and the hash of None differs between runs.
    """
    return not any(
        (isinstance(constant, CodeType) and not is_reproducible(constant))
        or (isinstance(constant, frozenset) and hashes_by_address(tuple(constant)))
        for constant in code.co_consts
    )


def compiled(source: bytes, path: str, mtime: int) -> bytes:
    try:
        code = compile(source, path, "exec", dont_inherit=True)
        if sys.version_info < (3, 11) and not is_reproducible(code):
            return b""
        body = marshal.dumps(code)
    except (SyntaxError, ValueError, RecursionError, MemoryError, OverflowError):
        return b""
    # PEP 552's header, of the kind that Python checks against the source's time and size.
    header = b"".join((number % 2**32).to_bytes(4, "little") for number in (0, mtime, len(source)))
    return MAGIC_NUMBER + header + body


if __name__ == "__main__":
    while line := sys.stdin.buffer.readline():
        size, mtime, path = line.decode().rstrip("\n").split(" ", 2)
        result = compiled(sys.stdin.buffer.read(int(size)), path, int(mtime))
        sys.stdout.buffer.write(b"%d\n%s" % (len(result), result))

"""The cache of parsed files. A summary is keyed by its file's sha256, so releases share those of unchanged files."""

import hashlib
import sys
from functools import cache, cached_property
from pathlib import Path

import msgspec
import packaging

from envbuilder.verify.source import SourceFile, Summary
from envbuilder.wheels.cache import digest, recall, remember

_MOST_KEPT = 6000  # for one package, over all of its releases


@cache
def analyser_digest() -> str:
    """Return a digest of the analysis code, for cache keys, so that a change to that code invalidates the cache."""
    root = Path(__file__).parent.parent
    files = sorted(
        path for folder in ("verify", "wheels", "core", "rules") for path in (root / folder).glob("*.py")
    )
    return digest(
        sys.version, packaging.__version__, [hashlib.sha256(path.read_bytes()).digest() for path in files]
    )


@cache
def _reader_digest() -> str:
    files = (Path(__file__).parent / name for name in ("source.py", "effects.py", "../wheels/syntax.py"))
    return digest(sys.version, [path.read_bytes() for path in files])


class Summaries:
    """The cached summaries of one package's files. They share one file, since clusters limit the number of files."""

    def __init__(self, package: str) -> None:
        self._topic, self._changed = digest(package)[:32], False

    @cached_property
    def _kept(self) -> dict[bytes, bytes]:
        return recall(f"summaries/{_reader_digest()}", self._topic, dict[bytes, bytes]) or {}

    def parse(self, path: str, content: bytes) -> SourceFile:
        """Parse a Python file, using its cached summary if there is one. Raises `Unreadable`."""
        key = hashlib.sha256(content).digest()
        if kept := self._kept.pop(key, None):
            source = SourceFile(path, content, msgspec.msgpack.decode(kept, type=Summary))
        else:
            source, self._changed = SourceFile(path, content), True
        # Reinsert at the end, because `save` keeps only the most recently used summaries.
        self._kept[key] = kept or msgspec.msgpack.encode(source.summary)
        return source

    def save(self) -> None:
        if self._changed:
            remember(
                f"summaries/{_reader_digest()}", self._topic, dict(list(self._kept.items())[-_MOST_KEPT:])
            )
        self._changed = False

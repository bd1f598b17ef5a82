"""Scan a log of any size, in one pass and constant memory, for known phrases, its last error and package versions.

The log is read in blocks and not in lines, since a progress bar can make a line of a gigabyte. Only letters, digits and
underscores are compared, so wrapping, quotes, colours and UTF-16 do not hide a message.
"""

import io
import re
import string
from collections.abc import Collection, Iterable, Iterator
from typing import BinaryIO

from envbuilder.core.errors import BadInput
from envbuilder.core.urls import without_secrets
from envbuilder.core.value import Dotted, Progress, Value, silent
from envbuilder.doctor.log_versions import LogVersions
from envbuilder.host.fields import printable

_BLOCK = 2**20
_MARGIN = 2**12  # the text on each side of a message that is searched for clues
_QUOTED = 300
_REPORT_EVERY = 256  # blocks

_ARCHIVES = (b"\x1f\x8b", b"PK\x03\x04", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"BZh9")
_KEPT = (string.ascii_letters + string.digits + "_").encode()
_DROPPED = bytes(set(range(256)) - set(_KEPT))
_LOWER = bytes(range(256)).lower()
_COLOUR = re.compile(rb"\x1b\[[0-9;]{0,40}[A-Za-z]")
# Matches source code that a traceback quotes. An error's text in such a line is not a real error, and a notebook even
# quotes nearby lines that never ran.
_SOURCE = re.compile(rb"""\braise\s+[\w.]+\(|^\W*\d+\W+\s[frb]?["']|\bexcept\s""")
_ERROR_MARKS = (
    b"error",
    b"exception",
    b"segmentationfault",
    b"coredumped",
    b"killed",
    b"fatal",
    b"signal",
    b"traceback",
    b"nvml",
    b"illegalinstruction",
    b"undefinedsymbol",
    b"cannotopenshared",
    b"ncclwarn",
    b"nosolutionfound",
    b"failedto",
)
# "Mean absolute error: 0.12" is a result, and "KeyError: 0" is not.
_ERROR = re.compile(
    rb"(?:Error(?<=[A-Za-z]Error)|Exception)[:\r\n]|(?:ERROR|Error|error):(?! {0,9}[-+]?[0-9.])"
    rb"|Segmentation fault|\(core dumped\)|Killed(?= {0,9}[\r\n]| {2})"
    rb"|CUDA error \(|ptxas fatal|Failed to initialize NVML|Caught signal|Signal \d+ \(SIG|Bus error|Illegal instruction"
    rb"|undefined symbol: "
    rb"|cannot open shared object|Floating point exception|Traceback \(most recent"
    rb"|No solution found when resolving|Failed to (?:download and )?(?:build|download|fetch):? `"
)
# A launcher's report that its child process failed, which does not give the cause.
_ECHO = re.compile(
    r"ChildFailedError|CalledProcessError|ProcessRaisedException|elastic|srun: |Failed to import|Traceback \(most"
)


class Match(Value, frozen=True, kw_only=True):
    phrase: str = ""
    line: int
    quote: str
    around: str = ""
    before: str = ""  # the text before its line
    after: str = ""  # its line, and the text that follows


class Scan(Value, frozen=True, kw_only=True):
    matches: tuple[Match, ...]  # the first occurrence of each phrase
    unknown: Match | None  # the last error, if it is not a known phrase
    last: Match | None = None  # the last error, known or not
    versions: dict[str, str] = {}  # noqa: RUF012 (msgspec copies it)
    python: Dotted | None = None  # where a line states it
    echo: Match | None = None  # a sign of failure after the last error
    empty: bool


def squash(text: str) -> bytes:
    return text.encode(errors="ignore").translate(_LOWER, _DROPPED)


def scan_text(text: str, phrases: Iterable[str], packages: Collection[str] = ()) -> Scan:
    return scan(io.BytesIO(text.encode(errors="replace")), phrases, packages)


def scan(
    stream: BinaryIO, phrases: Iterable[str], packages: Collection[str] = (), progress: Progress = silent
) -> Scan:
    """Scan a log for the phrases, its last error, and lines such as "PEFT version: 0.14.0" for the named `packages`."""
    versions = LogVersions(packages)
    needles = {phrase: squash(phrase) for phrase in phrases}
    pending, matches = dict(needles), []
    error, echo, empty = None, None, True
    for block in _blocks(stream, progress):
        squashed = block.data.translate(_LOWER, _DROPPED)
        empty = empty and not squashed
        versions.read(block.data, block.start, block.end)
        for phrase in [phrase for phrase, needle in pending.items() if needle in squashed]:
            if match := block.first(phrase):
                matches.append(match)
                del pending[phrase]
        if any(mark in squashed for mark in _ERROR_MARKS):
            last_error, last_echo = block.last_errors()
            error, echo = last_error or error, last_echo or (None if last_error else echo)
    known = error and any(needle in squash(error.around) for needle in needles.values())
    unknown = None if known else error or (None if matches else echo)
    return Scan(
        matches=tuple(matches),
        unknown=unknown,
        last=error,
        versions=versions.found,
        python=versions.python,
        echo=echo,
        empty=empty,
    )


class _Block:
    """One block of a log. Only matches that start between `start` and `end` count: the rest overlaps other blocks."""

    def __init__(self, data: bytes, start: int, end: int, lines_before: int) -> None:
        self.data, self.start, self.end, self.lines_before = data, start, end, lines_before

    def first(self, phrase: str) -> Match | None:
        spread = b"[^a-z0-9_]{0,200}".join(bytes([letter]) for letter in squash(phrase))
        for found in re.compile(spread).finditer(self.data.lower(), self.start):
            at = found.start()
            if at < self.end and not self._in_source(at):
                return self._match(at, at - _MARGIN, at + _MARGIN, phrase)
        return None

    def last_errors(self) -> tuple[Match | None, Match | None]:
        """Return the block's last real error, and any later line in which a launcher only reports a failed child."""
        echo = None
        places = [found.start() for found in _ERROR.finditer(self.data, self.start)]
        for at in reversed(places):
            if at >= self.end or self._in_source(at):
                continue
            start, end = self._line(at)
            if not _ECHO.search(_text(self.data[start:end])):
                return self._match(at, start, at + _QUOTED), echo
            echo = echo or self._match(at, start, end)
        return None, echo

    def _line(self, at: int) -> tuple[int, int]:
        before, after = self.data[max(at - _QUOTED, 0) : at], self.data[at : at + _QUOTED]
        start = at - len(before) + max(before.rfind(b"\n"), before.rfind(b"\r")) + 1
        return start, at + len(re.split(rb"[\r\n]", after, maxsplit=1)[0])

    def _in_source(self, at: int) -> bool:
        return bool(_SOURCE.search(self.data[self._line(at)[0] : at]))

    def _match(self, at: int, first: int, last: int, phrase: str = "") -> Match:
        start, end = self._line(at)
        return Match(
            phrase=phrase,
            line=self.lines_before + self.data.count(b"\n", 0, at) + 1,
            quote=printable(_text(self.data[start:end])),
            around=_text(self.data[max(first, 0) : last]),
            before=_text(self.data[max(start - _MARGIN, 0) : start]),
            after=_text(self.data[start : at + _MARGIN]),
        )


def _text(data: bytes) -> str:
    return without_secrets(data.decode("utf-8-sig", "ignore").replace("\N{NO-BREAK SPACE}", " "))


def _blocks(stream: BinaryIO, progress: Progress) -> Iterator[_Block]:
    data, start, lines = b"", 0, 0
    for count, piece in enumerate(iter(lambda: stream.read(_BLOCK), b""), 1):
        if count == 1 and piece.startswith(_ARCHIVES):
            raise BadInput(
                "the log is compressed", "Decompress it in a pipe: zcat FILE | envbuilder doctor --log"
            )
        data += piece.replace(b"\0", b"")
        if b"\x1b" in data:
            data = _COLOUR.sub(b"", data)
        if len(data) > 4 * _MARGIN and len(piece) == _BLOCK:
            yield _Block(data, start, len(data) - _MARGIN, lines)
            lines += data.count(b"\n", 0, -2 * _MARGIN)
            data, start = data[-2 * _MARGIN :], _MARGIN
        if count % _REPORT_EVERY == 0:
            progress(f"Read {count * _BLOCK // 2**20} MiB of the log")
    yield _Block(data + b"\n", start, len(data), lines)

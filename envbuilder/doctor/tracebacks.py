"""Read the frames of a traceback, as Python, IPython and rich print them."""

import re

from envbuilder.core.value import Dotted, Value

_HEADERS = (
    re.compile(r'File "(?P<path>[^"]+)", line \d+(?:, in (?P<function>\S+))?'),
    # IPython: "File ~/x.py:12, in f(a)", "/x.py in f(a)", "Cell In[3], line 2". rich: "│ /x.py:12 in f │".
    re.compile(
        r"^(?:File |│ )?(?P<path>(?:[/~]|[A-Z]:\\)[^:]*?\.py)(?::\d+,?)?(?: in (?P<function>[\w.<>]+)|$)"
    ),
    re.compile(r"^(?P<path>Cell In ?\[\d*\]|<ipython-input-[\w-]+>)(?P<function>)"),
)
_MARKED = re.compile(r"(?:-*->|│ ❱) +\d+ (?P<source>.*)")
_INSTALLED = re.compile(r"(?:site|dist)-packages/(?P<file>\w.*\.py)\Z")
_OF_PYTHON = re.compile(r"<frozen |/lib(?:64)?/python3\.\d+/|/Lib/|/lib/importlib/")
_PYTHON = re.compile(r"(?i)[/\\]python(3)\.?(\d{1,2})[/\\]")
# A decorator or a dispatcher: `return f(*args, **kwargs)`, `return f(self, *args, **kwargs)`.
_FORWARDS = re.compile(r"\((?:\w+, )?(?:\*\w+, )?\*\*\w*kw\w*\)")


class TracebackFrame(Value, frozen=True, kw_only=True):
    path: str  # with forward slashes
    function: str = ""
    source: str = ""

    @property
    def file(self) -> str:
        """The frame's path inside site-packages, or "" for the program's own code."""
        found = _INSTALLED.search(self.path)
        return found["file"] if found else ""

    @property
    def module(self) -> str:
        return self.file.removesuffix(".py").removesuffix("/__init__").replace("/", ".")

    @property
    def forwards(self) -> bool:
        """Whether the frame's line only passes on the arguments that it was given, as a decorator does."""
        return bool(_FORWARDS.search(self.source))


def read_frames(text: str) -> tuple[TracebackFrame, ...]:
    """The frames of the last traceback in the text, outermost first, without those of Python's own library."""
    lines = text.rpartition("Traceback (most")[2].splitlines()
    headers = [(at, found) for at, line in enumerate(lines) if (found := _header(line))]
    ends = [at for at, _ in headers[1:]] + [len(lines)]
    frames = (
        TracebackFrame(
            path=header["path"].replace("\\", "/"),
            function=header["function"] or "<module>",
            source=_source(lines[at + 1 : end], indent=header.start()),
        )
        for (at, header), end in zip(headers, ends, strict=False)
    )
    return tuple(frame for frame in frames if frame.file or not _OF_PYTHON.search(frame.path))


def python_of(text: str) -> Dotted | None:
    """Return the Python version in the last path such as lib/python3.10/ in the text."""
    found = _PYTHON.findall(text)
    return Dotted(".".join(found[-1])) if found else None


def _header(line: str) -> re.Match[str] | None:
    return next(filter(None, (pattern.search(line) for pattern in _HEADERS)), None)


def _source(lines: list[str], indent: int) -> str:
    """Return a frame's line of source. `indent` is the width of each line's prefix, such as "[rank0]: "."""
    if marked := next(filter(None, map(_MARKED.match, lines)), None):
        return marked["source"].strip(" │")
    return lines[0][indent:].strip() if lines and lines[0][indent:].startswith(" ") else ""

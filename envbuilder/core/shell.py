"""Quote commands so that users can paste them into their shell."""

import re
import shlex
from collections.abc import Sequence

from envbuilder.core.hardware import Os


def command_line(argv: Sequence[str], system: Os | None = "linux") -> str:
    """Join a command's arguments, quoted for PowerShell on Windows and for a POSIX shell elsewhere."""
    if system != "windows":
        return shlex.join(argv)
    quoted = [word if re.fullmatch(r"[\w.:=+/\\-]+", word) else _literal(word) for word in argv]
    # PowerShell takes a line that starts with a quote for a string.
    return ("& " if quoted[0] != argv[0] else "") + " ".join(quoted)


def _literal(word: str) -> str:
    """Quote a word for PowerShell, which also treats typographic single quotes as the end of a string."""
    return "'" + re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", word) + "'"

"""Track which Python environment each command of a script installs into."""

import posixpath
import re
from collections.abc import Mapping, Sequence

FIRST = ""  # the name of the environment that the script starts in
DRY_RUN = "--dry-run"
_SYSTEM = re.compile(r"base|/|/usr|/usr/local|.*/\.local|.*/\.?(ana|mini)?(conda|forge|mamba|mambaforge)3?")
_OF_VENV = ("-p", "--python", "--prompt")  # options that take a value


class Environments:
    def __init__(self) -> None:
        self.current = FIRST
        self._known: dict[str, str] = {}  # each environment's name or folder
        self._used: set[str] = set()
        self._pythons: dict[str, str] = {}
        self._path: list[str] = []

    def follow(self, argv: Sequence[str]) -> None:
        """Track a command that creates, activates or deactivates an environment."""
        words = [posixpath.basename(word) for word in argv]
        if "deactivate" in words[:2]:
            self.current = FIRST
        elif re.fullmatch(r"(\S+ activate|workon)( -\S+)* \S+", " ".join(words)):
            self.activate(argv[-1])
        elif script := next(
            (word for word in argv[:2] if re.search(r"(?i)/(bin|scripts)/activate", word)), None
        ):
            self.activate(posixpath.dirname(posixpath.dirname(script)))
        elif maker := re.match(
            r"(sudo )?(\S*python\S* -m (venv|virtualenv)|\S*uv venv|virtualenv)\b", " ".join(argv)
        ):
            rest = argv[len(maker[0].split()) :]
            folders = [
                word
                for at, word in enumerate(rest)
                if word[:1] != "-" and not (at and rest[at - 1] in _OF_VENV)
            ]
            name = _name(folders[0] if folders else ".venv")
            self._known[name] = self.current if "--system-site-packages" in rest else name
            if maker[2].endswith("uv venv") and name == ".venv":  # where `uv pip` then installs
                self.current = self._known[name]

    def follow_variables(self, variables: Mapping[str, str]) -> None:
        """Track an environment that a Dockerfile activates by setting PATH or VIRTUAL_ENV."""
        folders = [
            variables.get("VIRTUAL_ENV", ""),
            *map(posixpath.dirname, variables.get("PATH", "").split(":")),
        ]
        names = [_name(folder) for folder in folders if folder]
        if names != self._path:
            self._path = names
            self.current = next((self._known[name] for name in names if name in self._known), self.current)

    def activate(self, place: str) -> None:
        """Switch to the environment that `place` names.

        If the script never created that environment and the current one has no name, the two are assumed to be the
        same.
        """
        name = _name(place)
        unnamed = self.current not in self._known.values()
        self.current = self._known.setdefault(name, self.current if unnamed else name) if name else FIRST

    def create(self, place: str) -> str:
        """Record a new conda environment, and return its name.

        If nothing was installed yet, it is assumed to become active, since instructions often omit `conda activate`.
        """
        name = self._known[_name(place)] = _name(place)
        if not self._used:
            self.current = name
        return self.use(place)

    def use(self, place: str | None, python: str | None = None) -> str:
        """Return the environment that an install goes into.

        `place` and `python` are the environment and the Python version that the install command names, if any.
        """
        if place is None:
            found = self.current
        elif name := _name(place):
            found = self._known.setdefault(name, self.current if name in self._path else name)
        else:
            found = FIRST
        if python and self._pythons.setdefault(found, python) != python:
            found = f"python{python}"
        self._used.add(found)
        return found


def folder_of(program: str) -> str | None:
    """Return the environment that a program belongs to: "/opt/venv" for "/opt/venv/bin/pip"."""
    found = re.fullmatch(r"(?i)(.*)/(bin|scripts)/[^/]+", program)
    return (found[1] or "/") if found else None


def _name(place: str) -> str:
    place = posixpath.normpath(place)
    return FIRST if _SYSTEM.fullmatch(place) else place.rpartition("/envs/")[2]

"""The data that `check` reads from a file, in the same form for every kind of file."""

from typing import Literal

from envbuilder.core.finding import Finding
from envbuilder.core.hardware import Host, Target
from envbuilder.core.lock import Lock
from envbuilder.core.value import Value
from envbuilder.hub.files import ModelFiles
from envbuilder.requirements.listed import Listed, Place


class BaseImageLine(Value, frozen=True, kw_only=True):
    """The image that a Dockerfile's FROM line names."""

    reference: str
    place: Place
    final: bool = False  # it is the base of the last stage, from which containers start

    @property
    def name(self) -> str:
        """The image's name in lower case, without its tag or digest."""
        path = self.reference.partition("@")[0]
        return path.removesuffix(f":{self.tag}").lower()

    @property
    def tag(self) -> str:
        return self.reference.partition("@")[0].rpartition("/")[2].partition(":")[2]

    def is_of(self, repository: str) -> bool:
        return self.name == repository or self.name.endswith(f"/{repository}")


class Contents(Value, frozen=True, kw_only=True):
    kind: str  # the format's usual name, such as "pip list"
    # The install steps in order; a step keeps installed versions that satisfy it.
    steps: tuple[Listed, ...] = ()
    # A "request" is not installed yet. A "record" lists a whole environment, and an "excerpt" a part of one.
    nature: Literal["request", "record", "excerpt"] = "request"
    python: str | None = None  # the range of Python versions that the file allows
    machine: Host | Target | None = None  # the machine that the file describes
    lock: Lock | None = None  # set if the file is an envbuilder.lock
    bases: tuple[BaseImageLine, ...] = ()
    variables: dict[str, tuple[str, Place]] = {}  # noqa: RUF012 (msgspec copies it); the final image's ENV
    findings: tuple[Finding, ...] = ()
    code: tuple[str, ...] = ()  # from --code: the paths of the user's code, which these packages must fit
    model: ModelFiles | None = None  # from --model: what these packages must load

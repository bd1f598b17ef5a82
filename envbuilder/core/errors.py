"""One error class for each exit status."""

from collections.abc import Sequence

from envbuilder.core.finding import Finding


class EnvbuilderError(Exception):
    """The base of all expected errors. `message` says what is wrong, and `remedy` says what to do next."""

    exit_status: int
    default_code: str

    def __init__(
        self, message: str, remedy: str = "", *, code: str | None = None, findings: Sequence[Finding] = ()
    ) -> None:
        super().__init__(message)
        self.message = message
        self.remedy = remedy
        self.code = code or self.default_code
        self.findings = tuple(findings)

    def as_finding(self) -> Finding:
        return Finding(code=self.code, severity="error", message=self.message, remedy=self.remedy)


class Refused(EnvbuilderError):
    """The input was understood, but no environment fits it or a check failed."""

    exit_status = 1
    default_code = "refused"


class BadInput(EnvbuilderError):
    """A flag or a file is wrong."""

    exit_status = 2
    default_code = "bad-input"


class Unavailable(EnvbuilderError):
    """Something outside envbuilder is missing or unreachable: an index, a container engine, a driver or a GPU."""

    exit_status = 3
    default_code = "unavailable"


class InternalError(EnvbuilderError):
    """A bug in envbuilder. It does not mean that the user's environment is broken."""

    exit_status = 70  # EX_SOFTWARE in sysexits.h
    default_code = "internal-error"

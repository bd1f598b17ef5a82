"""What the last error of a log means, and what it asks of a repair."""

from envbuilder.core.finding import Finding
from envbuilder.core.value import Value


class Reading(Value, frozen=True, kw_only=True):
    finding: Finding
    scripts: tuple[str, ...] = ()  # small programs that fail in the same way, the most faithful first
    requirements: tuple[str, ...] = ()  # ranges that the error itself demands
    versions: dict[str, str] = {}  # noqa: RUF012 (msgspec copies it); those that the error itself shows
    needs_trials: bool = (
        False  # the cause may be the machine or the installation, which only a full look shows
    )

    @property
    def is_about_versions(self) -> bool:
        return bool(self.scripts or self.requirements or self.versions)

"""The meaning of a log's last error, with what the repair loop needs to reproduce and fix it."""

from collections.abc import Mapping

from envbuilder.core.finding import Finding
from envbuilder.core.value import Value


class Reading(Value, frozen=True, kw_only=True):
    finding: Finding
    scripts: tuple[str, ...] = ()  # small programs that should fail in the same way, the closest match first
    requirements: tuple[str, ...] = ()  # ranges that the error itself demands
    versions: dict[str, str] = {}  # noqa: RUF012 (msgspec copies it); those that the error itself shows
    provider: str | None = None  # the package that lacks what the last script needs
    needs_trials: bool = (
        # The cause may be the machine or the installation, so the environment must be tested with real imports.
        False
    )

    def is_about(self, name: str) -> bool:
        """Return whether a fault about `name` matches the log's error.

        An error that names nothing matches any fault.
        """
        needed = self.finding.needed
        return (
            not needed
            or not set(name.split(".")).isdisjoint(needed.split(".")[-1:])
            or needed.startswith(f"{name}.")
        )

    def is_of_other_packages(self, installed: Mapping[str, str]) -> bool:
        """Return whether the log is an installer's refusal of versions other than the installed ones."""
        differs = any(
            installed.get(name, "").partition("+")[0] != number for name, number in self.versions.items()
        )
        return self.finding.code == "conflict" and differs

    @property
    def is_about_versions(self) -> bool:
        return bool(self.scripts or self.requirements or self.versions)

"""The settings of uv that limit what may be installed: its date, and its ban on building from source."""

import re
from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from envbuilder.core.files import from_plain
from envbuilder.core.finding import Finding


class UvPolicy(Struct, frozen=True, rename="kebab"):
    exclude_newer: Any = None  # a date, as text or as TOML's own, or a span such as "7 days"
    exclude_newer_package: Any = None
    no_build: bool = False
    no_build_package: tuple[str, ...] = ()
    only_binary: tuple[str, ...] = ()

    @property
    def wheels_only(self) -> tuple[str, ...]:
        """The packages that may not be built from source, written as values of --only-binary."""
        return (":all:",) if self.no_build else (*self.only_binary, *self.no_build_package)

    @property
    def date(self) -> str | None:
        return str(self.exclude_newer) if re.match(r"\d{4}-", str(self.exclude_newer)) else None

    def left_out(self, file: str | None) -> list[Finding]:
        unused = {
            f"exclude-newer = {self.exclude_newer!r}": self.exclude_newer and not self.date,
            "exclude-newer-package": self.exclude_newer_package,
        }
        return [
            Finding(
                code="option-ignored",
                severity="warning",
                message=f"uv's {setting} was left out: a lock has one fixed cut-off date for all packages",
                remedy="Give a date with --as-of.",
                file=file,
            )
            for setting, stated in unused.items()
            if stated
        ]


def uv_policy(table: Mapping[str, Any], name: str) -> UvPolicy:
    """Read these settings from uv.toml or [tool.uv]. Its `pip` table overrides the rest."""
    return from_plain({**table, **from_plain(table.get("pip", {}), dict[str, Any], name)}, UvPolicy, name)

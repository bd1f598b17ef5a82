"""Record which packages the proof checked, assumed to work, or could not read."""

from collections import defaultdict
from collections.abc import Mapping

from envbuilder.core.finding import Finding
from envbuilder.core.value import Value


class Coverage(Value, frozen=True, kw_only=True):
    """Every package is in exactly one of `checked`, `assumed` and `unreadable`."""

    checked: tuple[str, ...] = ()
    # The checked packages that nothing imports, so the proof did not analyse their code.
    not_imported: tuple[str, ...] = ()
    assumed: dict[str, str] = {}  # noqa: RUF012 (msgspec copies it); by package, why it is assumed to work
    unreadable: dict[str, str] = {}  # noqa: RUF012 (by package, why it or a part of it was not read)

    def __str__(self) -> str:
        unused = f" (no entry point imports {len(self.not_imported)} of them)" if self.not_imported else ""
        why = "".join(f" ({reason})" for reason in dict.fromkeys(self.assumed.values()))
        return f"{len(self.checked)} checked{unused}, {len(self.assumed)} assumed{why}, {len(self.unreadable)} unreadable"

    def as_json(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in self.__struct_fields__}


def not_judged(reasons: Mapping[str, str], what: str) -> list[Finding]:
    """Group the packages that were not checked by their reason, and return one note for each group."""
    names = defaultdict(list)
    for name, why in reasons.items():
        names[why].append(name)
    return [
        Finding(
            code="not-judged",
            severity="note",
            message=f"{', '.join(group)}: {what} ({why})",
            remedy="After installing, run `envbuilder smoke` to test the environment.",
            packages=tuple(group),
        )
        for why, group in names.items()
    ]

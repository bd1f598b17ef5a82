"""Merge the findings of the matrix's rules with those of the proof, and apply --ignore."""

from collections.abc import Collection, Iterable, Sequence

from packaging.utils import canonicalize_name

from envbuilder.core.finding import Finding, by_severity


def judged(
    ruled: Sequence[Finding], proved: Iterable[Finding], ignore: Collection[str] = ()
) -> list[Finding]:
    """Merge the rules' findings with the proof's, errors first. Drop duplicates, and those that `ignore` waives."""
    ruled = [finding for finding in ruled if not is_waived(finding, ignore)]
    own = (finding for finding in proved if not (is_waived(finding, ignore) or _repeats(finding, ruled)))
    return by_severity([*ruled, *own])


def _repeats(proved: Finding, ruled: Sequence[Finding]) -> bool:
    """Return whether the proof's finding `proved` only repeats one of the rules' findings, `ruled`.

    For a warning, a rule's finding about the same packages is enough. For an error, the rule must report the same
    mismatch, also as an error.
    """
    for rule in ruled:
        if rule.severity != "note" and set(rule.packages) == set(proved.packages):
            same = proved.code == "conflict" or bool(proved.needed and proved.needed in rule.message)
            if proved.severity != "error" or (rule.severity == "error" and same):
                return True
    return False


def is_waived(finding: Finding, ignore: Collection[str]) -> bool:
    """Return whether --ignore waives a finding. `ignore` holds the values that `parse_waivers` returns."""
    return finding.code in ignore or any(f"{finding.code}:{name}" in ignore for name in finding.packages)


def parse_waivers(values: Iterable[str]) -> tuple[str, ...]:
    """Return each CODE and CODE:PACKAGE of --ignore in its normal spelling. Commas may separate several."""
    parts = (
        part.strip().lower().partition(":") for value in values for part in value.split(",") if part.strip()
    )
    return tuple(
        dict.fromkeys(
            code.strip() + (f":{canonicalize_name(name.strip())}" if name else "") for code, _, name in parts
        )
    )

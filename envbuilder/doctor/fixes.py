"""Read the version requirements in a finding's fixes."""

from packaging.utils import canonicalize_name

from envbuilder.core.finding import Finding
from envbuilder.core.versions import parse_requirement


def range_for(finding: Finding, name: str) -> str | None:
    """Return the version range that a finding's best fix gives for this package, or None."""
    requirements = (parse_requirement(line) for fix in finding.fixes for line in fix.require)
    named = (found for found in requirements if found and canonicalize_name(found.name) == name)
    return next((str(requirement.specifier) for requirement in named), None)


def asks_other_build(finding: Finding) -> bool:
    """Return whether a finding's fix asks for another build and not another release, as in ==0.24.0+cu130."""
    return any("+" in (range_for(finding, name) or "") for name in finding.packages)

import pytest

from envbuilder.core.value import Dotted
from envbuilder.core.versions import allows_python


@pytest.mark.parametrize(
    ("spec", "python", "allowed"),
    [
        (">=3.9.2", "3.9", True),
        (">=3.9.2", "3.9.1", False),
        (">=3.9.2", "3.9.2", True),
        (">=3.10", "3.9", False),
        ("<3.12", "3.12", False),
        ("", "3.9", True),
        (">=3.6.*", "3.11", True),
    ],
)
def test_a_minor_version_stands_for_its_recent_patch_and_an_invalid_range_allows_any(spec, python, allowed):
    assert allows_python(spec, Dotted(python)) is allowed

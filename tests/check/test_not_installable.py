from pathlib import Path

from tests.rig.index import serve, wheel


def test_a_file_whose_only_pin_needs_a_newer_python_fails(cli, bare_site):
    Path("pins.txt").write_text("modern==1.0\n")
    with serve() as index:
        index.add(wheel("modern", "1.0", requires_python=">=3.10"))
        result = cli("check", "pins.txt", "--cpu", "--python", "3.9", "--index-url", index.url)
    assert result.exit_code == 1
    assert "not-installable" in result.output

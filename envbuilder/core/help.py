"""A `--help` page in sections, for the commands that have too many options for one list."""

import click

_OTHER = "Other options"
# In the order of the page, so the most used come first. An option that is not named here goes under `_OTHER`.
_SECTIONS = {
    "Common options": (
        *("--gpu", "--driver", "--cpu", "--code", "--requirements", "--with", "--model", "--profile"),
        *("--log", "--tag", "--push", "--output"),
    ),
    "More about the machine": ("--host", "--os", "--machine", "--glibc", "--container", "--strict-driver"),
    "Choosing versions": (
        *("--python", "--torch", "--cuda", "--stack", "--prefer", "--as-of", "--relax"),
        *("--upgrade", "--upgrade-package", "--fresh"),
    ),
    "More about the packages": (
        "--extra",
        "--group",
        "--find-links",
        "--prebuilt",
        "--only-binary",
        "--conda",
    ),
    "Checks": ("--proof", "--ignore", "--check", "--dry-run", "--no-smoke", "--require-gpu", "--timeout"),
    "Images and output files": (
        *("--engine", "--base-image", "--sif", "--oci-dir", "--load"),
        *("--pylock", "--conda-lock", "--force"),
    ),
    "Mirrors and site settings": (
        *("--mirror", "--index-url", "--torch-index-url", "--conda-channel", "--hf-endpoint", "--registry"),
        *("--debian-mirror", "--ca-cert", "--network", "--offline", "--matrix"),
    ),
}


class SectionedCommand(click.Command):
    """A command whose help groups its options by topic."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        left = {param: row for param in self.get_params(ctx) if (row := param.get_help_record(ctx))}
        for title, flags in _SECTIONS.items():
            rows = [left.pop(param) for flag in flags for param in list(left) if flag in param.opts]
            _write_section(formatter, title, rows)
        _write_section(formatter, _OTHER, list(left.values()))


def _write_section(formatter: click.HelpFormatter, title: str, rows: list[tuple[str, str]]) -> None:
    if rows:
        with formatter.section(title):
            formatter.write_dl(rows)

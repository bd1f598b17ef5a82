"""The options that tell `check` and `doctor` what will run in the environment."""

import click

code_option = click.option(
    "--code",
    multiple=True,
    metavar="PATH",
    type=click.Path(exists=True),
    help="Your script, notebook or folder, which the packages must be able to run. It is read and never run. Repeatable.",
)
model_option = click.option(
    "--model",
    metavar="MODEL",
    help="A model that the packages must load: its folder, its Hub id, its config.json, or a family such as qwen3.",
)

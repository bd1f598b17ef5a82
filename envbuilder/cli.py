"""The entry point: load one command on demand, and turn errors into messages and exit statuses."""

import os
import sys
from typing import Any

import click

from envbuilder import __version__
from envbuilder.core import variables
from envbuilder.core.errors import EnvbuilderError, InternalError, Unavailable
from envbuilder.core.options import LazyGroup
from envbuilder.core.output import report_error
from envbuilder.core.signals import interruptible
from envbuilder.core.urls import without_secrets

# Each command's module and summary, under its heading in `envbuilder --help`.
_SECTIONS = {
    "Make an environment": {
        "run": (
            "project.run_command",
            "Run a script or command, after locking and installing what it needs.",
        ),
        "lock": ("lock.command", "Choose versions that fit a GPU and driver, and write them down."),
        "install": ("install.command", "Make a virtual environment from the lock."),
        "docker": ("image.command", "Build a container image from the lock, and test it."),
        "smoke": ("smoke.command", "Test that an environment or an image can train a model."),
    },
    "Change it": {
        "add": ("project.add_command", "Add packages."),
        "remove": ("project.remove_command", "Remove packages."),
        "diff": ("project.diff_command", "Show what changed between two locks or fleet plans."),
        "export": ("project.export_command", "Write the lock's versions into a uv project."),
        "render": ("lock.render_command", "Write the lock's output files again."),
    },
    "Find problems and answers": {
        "doctor": ("doctor.command", "Say why an environment or a training run fails, and how to fix it."),
        "check": ("check.command", "Check requirements files, locks and Dockerfiles without installing."),
        "detect": ("host.command", "Show this machine's GPUs, driver and system."),
        "explain": ("lock.explain_command", "Show why `lock` chooses one stack and not the others."),
        "advise": ("advise.command", "Estimate whether a model fits in the GPU's memory."),
    },
    "Run a site": {
        "fleet": ("fleet.command", "Plan, build and test the images for a cluster."),
        "bundle": ("bundle.command", "Download everything for a machine with no network."),
        "matrix": ("curate.command", "Show or update the facts about GPUs, drivers and packages."),
    },
}
COMMANDS = {name: f"envbuilder.{module}" for rows in _SECTIONS.values() for name, (module, _) in rows.items()}
INTERRUPTED = 130


class _Commands(LazyGroup):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, rows in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name, summary) for name, (_, summary) in rows.items()])

    def invoke(self, ctx: click.Context) -> Any:
        variables.forget()
        try:
            with interruptible():
                return super().invoke(ctx)
        except KeyboardInterrupt:
            click.echo("\nInterrupted.", err=True)
            sys.exit(INTERRUPTED)
        except BrokenPipeError:
            raise  # click ends quietly on this one
        except OSError as error:
            where = f"{error.filename}: " if error.filename else ""
            failure: EnvbuilderError = Unavailable(
                f"{where}{error.strerror or error}", "Fix that system error, and run the command again."
            )
        except EnvbuilderError as error:
            failure = error
        except (click.ClickException, click.Abort, click.exceptions.Exit):
            raise
        except Exception as error:
            failure = _internal(error)
        try:
            report_error(failure, as_json=ctx.meta.get("json", False))
            click.echo(nl=False)  # flushes
        except OSError:
            # The output itself is what failed, and Python would try it once more at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(failure.exit_status)


def _internal(error: Exception) -> InternalError:
    """Print an unexpected exception's traceback with secrets removed, and return the error to report."""
    import traceback

    click.echo(without_secrets("".join(traceback.format_exception(error))), err=True)
    return InternalError(
        without_secrets(f"envbuilder {__version__} has a bug: {type(error).__name__}: {str(error)[:500]}"),
        "This does not mean that your environment is broken. Please report it, with the command and the lines above.",
    )


@click.group(
    cls=_Commands,
    modules=COMMANDS,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(__version__, prog_name="envbuilder")
def main() -> None:
    """Lock, build and test a fine-tuning environment that fits your GPU and driver.

    Start with `envbuilder run train.py` for your own script, `envbuilder lock` for a standard environment, or
    `envbuilder doctor` for one that is already broken.

    Exit status: 0 success, 1 refused or a check failed, 2 bad usage or input, 3 something outside envbuilder
    is unavailable (such as the index or the driver), 70 a bug in envbuilder.
    """

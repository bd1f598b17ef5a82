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

COMMANDS = {
    "detect": "envbuilder.host.command",
    "lock": "envbuilder.lock.command",
    "add": "envbuilder.project.add_command",
    "remove": "envbuilder.project.remove_command",
    "run": "envbuilder.project.run_command",
    "diff": "envbuilder.project.diff_command",
    "export": "envbuilder.project.export_command",
    "explain": "envbuilder.lock.explain_command",
    "render": "envbuilder.lock.render_command",
    "install": "envbuilder.install.command",
    "bundle": "envbuilder.bundle.command",
    "docker": "envbuilder.image.command",
    "smoke": "envbuilder.smoke.command",
    "check": "envbuilder.check.command",
    "doctor": "envbuilder.doctor.command",
    "advise": "envbuilder.advise.command",
    "fleet": "envbuilder.fleet.command",
    "matrix": "envbuilder.curate.command",
}
INTERRUPTED = 130


class _Commands(LazyGroup):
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
                f"{where}{error.strerror or error}", "Fix that, and run the command again."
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

    Start with `envbuilder lock`. If an environment is already broken, start with `envbuilder doctor`.

    Exit status: 0 success, 1 refused or a check failed, 2 bad usage or input, 3 something outside envbuilder
    is unavailable (such as the index or the driver), 70 a bug in envbuilder.
    """

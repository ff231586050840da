"""The commands, and how their failures reach the user."""

import atexit
import gc
import os
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from bayesbar.cli import estimate, fit, recordings, simulate, studies
from bayesbar.cli.streams import guard_streams
from bayesbar.support.errors import ExecutionError, InputError

_OBJECTS_PER_COLLECTION = 300_000
_ESTIMATE_HELP = """Run a frequentist estimator on a recording.

An estimator checks its model less thoroughly than fit does, or not at all.
"""


def build_app(command: str) -> typer.Typer:
    """The commands. Only `command` gets the options of the registered methods, which take time to read."""
    # Plain help starts in half the time, and square brackets in it stay text.
    app = typer.Typer(
        add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
    )
    app.callback()(_handle_global_options)
    app.command()(studies.demo)
    for name, help_text, build_command in (
        ("estimate", _ESTIMATE_HELP, estimate.build_estimate_command),
        ("fit", "Fit a posterior, check the model, and write a report.", fit.build_fit_command),
        (
            "fit-recordings",
            "Regress the density on covariates, over several recordings.",
            recordings.build_recordings_command,
        ),
    ):
        app.command(name, help=help_text)(build_command() if name == command else lambda: None)
    app.command()(studies.compare)
    app.command()(studies.report)
    app.add_typer(simulate.build_simulate_app(), name="simulate")
    return app


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"bayesbar {version('bayesbar')}")
        raise typer.Exit


def _handle_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Learn a network from a binary time series."""


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command and exit: 2 for bad input, 1 if the system fails it, 130 on Ctrl-C."""
    if arguments is None:
        # Searching the libraries' objects for cycles, as they load and at exit, is 40% of a short command.
        gc.set_threshold(_OBJECTS_PER_COLLECTION)
        atexit.register(gc.freeze)
    try:
        with guard_streams():
            status = _run_command(arguments)
    except OSError as error:  # the command finished, but its standard output was lost
        with guard_streams():
            status = _print_os_error(error)
    sys.exit(status)


def _run_command(arguments: Sequence[str] | None) -> int | str | None:
    """Return the exit status."""
    words = sys.argv[1:] if arguments is None else arguments
    try:
        build_app(next((word for word in words if not word.startswith("-")), ""))(
            arguments, prog_name="bayesbar"
        )
    except SystemExit as stop:
        return stop.code
    except InputError as error:
        return _print_error(str(error), 1 if isinstance(error, ExecutionError) else 2)
    except OSError as error:
        return _print_os_error(error)
    except MemoryError:
        return _print_error("Out of memory. Use fewer nodes, fewer steps or wider bins.", 1)
    return 0


def _print_os_error(error: OSError) -> int:
    cause = os.strerror(error.errno) if error.errno else str(error)
    return _print_error(f"{error.filename}: {cause}." if error.filename else f"{cause}.", 1)


def _print_error(message: str, status: int) -> int:
    print("Error:", " ".join(message.split()), file=sys.stderr)
    return status

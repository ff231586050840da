"""Progress bars for long work, on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Lock

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

_LOG_LINE_COUNT = 10  # lines printed where a bar cannot redraw, as in a log file


class _ProgressConsole(Console):
    def on_broken_pipe(self) -> None:
        """Discard the output. Rich's default exits the program."""
        self.quiet = True


def print_status(message: str, show: bool = True) -> None:
    """Print `message` on standard error, if `show`."""
    if show:
        _ProgressConsole(stderr=True).print(
            message, markup=False, emoji=False, highlight=False, soft_wrap=True
        )


@contextmanager
def track_progress(description: str, total: int, show: bool = True) -> Iterator[Callable[[int], None]]:
    """Yield a thread-safe function that advances a bar by the amount it is given."""
    console = _ProgressConsole(stderr=True)
    can_redraw = console.is_terminal or console.is_jupyter
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
    with Progress(
        *columns, TimeRemainingColumn(), console=console, transient=True, disable=not (show and can_redraw)
    ) as bar:
        task, lock = bar.add_task(description, total=total), Lock()

        def advance(amount: int) -> None:
            with lock:
                bar.advance(task, amount)
                completed = int(bar.tasks[0].completed)
            if (
                not can_redraw
                and total
                and _LOG_LINE_COUNT * completed // total > _LOG_LINE_COUNT * (completed - amount) // total
            ):
                print_status(f"{description}: {completed:,} of {total:,}", show)

        yield advance

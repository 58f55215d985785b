"""Progress bars and signal handling for long-running commands."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress as rich_progress
from rich.console import Console

from ingest.progress import Progress


class ProgressBars(Progress):
    """Progress bars on standard error. If that is not a terminal, each bar is printed once, on completion."""

    def __init__(self) -> None:
        self._console = Console(stderr=True, markup=False, emoji=False, highlight=False)

    def report(self, message: str) -> None:
        self._console.print(message, soft_wrap=True)

    @contextmanager
    def track_stage(
        self, label: str, total: int | None = None, unit: str = "documents"
    ) -> Iterator[Callable[[int], None]]:
        columns = (
            rich_progress.TextColumn("{task.description}"),
            rich_progress.BarColumn(),
            rich_progress.TextColumn("{task.completed:,.0f} " + unit),
            rich_progress.TimeRemainingColumn(elapsed_when_finished=True),
        )
        with rich_progress.Progress(*columns, console=self._console, refresh_per_second=4) as bar:
            task = bar.add_task(label, total=total)
            yield lambda count: bar.advance(task, count)
            bar.update(task, total=bar.tasks[0].completed)
            bar.advance(task, 0)


@contextmanager
def interrupt_on_sigterm() -> Iterator[None]:
    """Raise KeyboardInterrupt on SIGTERM, so that the command's cleanup code runs."""
    # SIGINT is set too, because a shell starts background jobs with it ignored.
    previous_handlers = {
        number: signal.signal(number, signal.default_int_handler)
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)

"""Shows how far the runs are: as a bar on a terminal, and as a line for each tenth in a log."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress


@contextmanager
def progress(*, quiet: bool = False) -> Iterator[dict[str, Any]]:
    """Yield a `Runner`'s `say` and `advance`, which write to standard error."""
    console = Console(
        stderr=True, quiet=quiet, markup=False, emoji=False, highlight=False, soft_wrap=True
    )
    live, tenths = console.is_terminal and not quiet, set[int]()
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=console, disable=not live) as display:
        bar = display.add_task("Runs", total=None)

        def advance(done: int, wanted: int) -> None:
            display.update(bar, completed=done, total=wanted)
            if not live and done and 10 * done // wanted not in tenths:
                tenths.add(10 * done // wanted)
                console.print(f"{done} of {wanted} runs are done.")

        yield {"say": console.print, "advance": advance}

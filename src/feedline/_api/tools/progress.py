"""Progress bars: in a terminal or a notebook, and only once the work has proved long."""

from __future__ import annotations

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from feedline._protocols.recovery import Advance

if TYPE_CHECKING:
    from rich.progress import Progress

_QUIET_SECONDS, _REDRAW_SECONDS = 1.0, 0.2


@contextlib.contextmanager
def progress_bar(activity: str, total: int | None = None, *, shown: bool, in_bytes: bool = False) -> Iterator[Advance]:
    """A function to call, from any thread, with each number of rows or bytes done. The bar is erased at the end."""
    shell = (ipython := sys.modules.get("IPython")) and ipython.get_ipython()
    in_notebook = hasattr(shell, "kernel")
    if not shown or not (in_notebook or (sys.stderr and sys.stderr.isatty())):
        yield lambda amount: None
        return
    done, counting, ended = 0, threading.Lock(), threading.Event()

    def advance(amount: int) -> None:
        nonlocal done
        with counting:
            done += amount

    # A thread of its own keeps the bar alive through steps that report nothing, such as waiting for a cluster.
    def draw() -> None:
        if ended.wait(_QUIET_SECONDS):
            return
        bar = _make_bar(in_bytes, in_notebook)
        task = bar.add_task(activity, total=total or None, completed=done)
        with (_in_notebook if in_notebook else _in_terminal)(bar) as redraw:
            while not ended.wait(_REDRAW_SECONDS):
                bar.update(task, completed=done)
                redraw()

    thread = threading.Thread(target=draw, name="feedline progress", daemon=True)
    thread.start()
    try:
        yield advance
    finally:
        ended.set()
        thread.join()


def _make_bar(in_bytes: bool, in_notebook: bool) -> Progress:
    from rich.console import Console
    from rich.progress import DownloadColumn, MofNCompleteColumn, Progress

    columns = *Progress.get_default_columns(), DownloadColumn() if in_bytes else MofNCompleteColumn()
    console = Console(stderr=True, soft_wrap=True, force_jupyter=in_notebook)
    return Progress(*columns, console=console, transient=True, auto_refresh=False, redirect_stdout=False)


@contextlib.contextmanager
def _in_terminal(bar: Progress) -> Iterator[Callable[[], None]]:
    with bar:
        yield bar.refresh


@contextlib.contextmanager
def _in_notebook(bar: Progress) -> Iterator[Callable[[], None]]:
    """rich's own live display needs ipywidgets there, while every kernel can update an output."""
    display: Any = sys.modules["IPython"].display.display
    output = display(bar.make_tasks_table(bar.tasks), display_id=True)
    try:
        yield lambda: output.update(bar.make_tasks_table(bar.tasks))
    finally:
        output.update({"text/plain": ""}, raw=True)

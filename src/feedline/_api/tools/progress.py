"""Progress bars: in a terminal or a notebook, and only once the work has proved long."""

from __future__ import annotations

import contextlib
import sys
import threading
from collections.abc import Iterator

from feedline._protocols.recovery import Advance

_QUIET_SECONDS, _REDRAW_SECONDS = 1.0, 0.2


@contextlib.contextmanager
def progress_bar(activity: str, total: int | None = None, *, shown: bool, in_bytes: bool = False) -> Iterator[Advance]:
    """A function to call, from any thread, with each number of rows or bytes done. The bar is erased at the end."""
    shell = (ipython := sys.modules.get("IPython")) and ipython.get_ipython()
    in_notebook = hasattr(shell, "kernel")
    if not shown or not (in_notebook or (sys.stderr and sys.stderr.isatty())):
        yield lambda amount: None
        return
    from rich.console import Console
    from rich.progress import DownloadColumn, MofNCompleteColumn, Progress

    columns = *Progress.get_default_columns(), DownloadColumn() if in_bytes else MofNCompleteColumn()
    console = Console(stderr=True, soft_wrap=True, force_jupyter=in_notebook)
    bar = Progress(*columns, console=console, transient=True, auto_refresh=False, redirect_stdout=False)
    task, ended = bar.add_task(activity, total=total or None), threading.Event()

    # A thread of its own keeps the bar alive through steps that report nothing, such as waiting for a cluster.
    def draw() -> None:
        if ended.wait(_QUIET_SECONDS):
            return
        if not in_notebook:
            with bar:
                while not ended.wait(_REDRAW_SECONDS):
                    bar.refresh()
            return
        # rich's own live display needs ipywidgets there, while every kernel can update an output.
        output = sys.modules["IPython"].display.display(bar.make_tasks_table(bar.tasks), display_id=True)
        while not ended.wait(_REDRAW_SECONDS):
            output.update(bar.make_tasks_table(bar.tasks))
        output.update({"text/plain": ""}, raw=True)

    thread = threading.Thread(target=draw, name="feedline progress", daemon=True)
    thread.start()
    try:
        yield lambda amount: bar.advance(task, amount)
    finally:
        ended.set()
        thread.join()

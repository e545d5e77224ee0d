"""How many rows a step is given at once, so that the threads share its work and its cost for each call stays small."""

from feedline._runtime.tasks import task_bytes

_SECONDS = 0.01
_GROWTH = 8
_CALLS_BETWEEN_RECORDS = 7
_WORK_TO_OVERHEAD = 4


class TaskSizer:
    """Fits `overhead + rows * cost` to the calls so far. Threads may record at once, as any recent call will do.

    Give it CPU seconds. Waiting for a core or for the GIL is no reason to take fewer rows.
    """

    def __init__(self, fewest_rows: int = 1) -> None:
        self.rows, self._fewest_rows = 1, fewest_rows
        self._one_row = float("inf")
        """The least that a call with one row has taken."""
        self._overhead: float | None = None
        self._calls_to_skip = 0

    def is_due(self) -> bool:
        """Whether to record the next call. Measuring has a cost, so once the size has settled only some are."""
        self._calls_to_skip -= 1
        return self._calls_to_skip < 0

    def record(self, rows: int, seconds: float, nbytes: int) -> None:
        if rows == 1:
            self._one_row = min(self._one_row, seconds)
        else:
            cost = max(seconds - self._one_row, 0) / (rows - 1)
            self._overhead = min(max(self._one_row - cost, 0), seconds)
        overhead = self._overhead or 0
        wanted = rows * max(_SECONDS, _WORK_TO_OVERHEAD * overhead) / max(seconds - overhead, 1e-9)
        # Only a call with more rows tells the overhead from the cost of a row.
        wanted = max(wanted, self._fewest_rows, 2 if self._overhead is None else 1)
        before = self.rows
        self.rows = max(1, int(min(wanted, _GROWTH * before, rows * task_bytes() / max(nbytes, 1))))
        self._calls_to_skip = _CALLS_BETWEEN_RECORDS if before / 2 < self.rows < before * 2 else 0

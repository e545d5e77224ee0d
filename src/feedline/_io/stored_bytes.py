"""The bytes of a compressed file as they are stored, fetched in whole granules so that each can be checksummed."""

from __future__ import annotations

from collections.abc import Callable

from feedline._core import empty

GRANULE_BYTES = 16 << 10
_MOST_EXPECTED = 8 << 20


class StoredBytes:
    """Holds one stretch of a file. `check` is shown each stretch that is fetched, and its offset, before any use."""

    def __init__(
        self,
        size: int,
        fill: Callable[[int, memoryview], None],
        check: Callable[[int, memoryview], None] | None = None,
        step: int = 0,
    ) -> None:
        """`step` is the least to fetch at once."""
        self.size, self._fill, self._check, self._step = size, fill, check, step
        self._start, self._data = 0, memoryview(b"")
        self.expected = 0
        """How much the next fetch should take, so that no other is needed."""

    def at(self, position: int, most: int, least: int = 1) -> memoryview:
        """Fewer than `least` only at the end."""
        least = min(least, most, self.size - position)
        if least > 0 and not self._start <= position <= self._start + len(self._data) - least:
            start, end = position, position + max(most, self._step, min(self.expected, _MOST_EXPECTED))
            start, end = start - start % GRANULE_BYTES, min(end + -end % GRANULE_BYTES, self.size)
            self._fill(start, data := empty(end - start).data)
            if self._check:
                self._check(start, data)
            self._start, self._data, self.expected = start, data, max(self.expected - (end - position), 0)
        return self._data[position - self._start :][: most if least > 0 else 0]

    def until(self, start: int, stop: int) -> StoredBytes:
        """A stretch that is fetched now, for another thread. To that the file seems to end there."""
        held = StoredBytes(stop, self._fill)
        held._start, held._data = start, self.at(start, stop - start, stop - start)
        return held

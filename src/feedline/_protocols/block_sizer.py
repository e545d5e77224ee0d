"""How many rows go into each block."""

from feedline._settings import settings

_FIRST_BYTES = 256 << 10
_GROWTH = 6
# Up to this many streams side by side each have whole blocks.
FEW_STREAMS = 4
BULK_BYTES = 1 << 20


def rows_in_bulk(record_bytes: float) -> int:
    """How many records to take at once where no consumer waits for them, as when indexing."""
    return int(BULK_BYTES / record_bytes) + 1


class BlockSizer:
    """Sizes blocks by bytes: small at first so that the first row comes soon, then larger to spread Python's cost.

    Blocks end on multiples of `batch_hint`, the rows that the consumer takes at once, so that a batch is decoded
    straight into its final array.
    """

    def __init__(
        self, batch_hint: int, *, rows: int = 0, urgent: bool = True, batch_rows: int = 1, share: int = 1
    ) -> None:
        self.batch_hint, self.batch_rows = batch_hint, batch_rows
        self._largest = min(settings.block_bytes, max(settings.block_bytes * FEW_STREAMS // share, _FIRST_BYTES))
        self._target = min(_FIRST_BYTES, self._largest) if urgent else self._largest
        self.rows = rows
        """How many the consumer has had before the next block."""

    def next_rows(self, row_bytes: float) -> int:
        """Return the most rows for the next block. Fewer are always allowed.

        Args:
            row_bytes: About how many bytes a row takes in memory.
        """
        if settings.block_rows:
            return settings.block_rows
        row_bytes = max(row_bytes, 32)
        rows = max(1, int(self._target / row_bytes))
        if self.batch_hint * row_bytes > 16 * self._largest:
            return rows
        return max(rows // self.batch_hint, 1) * self.batch_hint - self.rows % self.batch_hint

    def advance(self, rows: int) -> None:
        """Note the size of the block that was made."""
        self.rows += rows
        self._target = min(self._target * _GROWTH, self._largest)

"""Files of records that all have one size, as a column of bytes."""

from __future__ import annotations

import numpy as np

from feedline._columns.block import Block
from feedline._columns.column import Array
from feedline._columns.schema import Field
from feedline._columns.text import Text
from feedline._io.limits import LARGEST_RECORD, amount
from feedline._io.paths import Files
from feedline._protocols.fixed_size import FixedSizeSource
from feedline.errors import CorruptRecordError, Hint

# It has no text. Its code tells a front end that the arguments may be wrong, and the file sound.
_CHECK_SIZES = Hint("", "record_sizes")


class FixedLengthSource(FixedSizeSource):
    name = "read_fixed_length"

    def __init__(
        self, files: Files, record_bytes: int, header_bytes: int, footer_bytes: int, compression: str | None
    ) -> None:
        for name, size in ("record_bytes", record_bytes), ("footer_bytes", footer_bytes):
            if size > LARGEST_RECORD:
                raise ValueError(f"{name} must be at most {amount(LARGEST_RECORD)}; got {size}")
        super().__init__(files, record_bytes, header_bytes, footer_bytes, compression)
        self.schema = {"record": Field("bytes")}

    def decode(self, records: Array, row_ids: Array) -> list[Block]:
        sizes = np.full(len(records), self.record_bytes)
        return [Block({"record": Text.within(records.ravel(), sizes.cumsum() - sizes, sizes)}, row_ids)]

    def size_error(self, path: str, size: int) -> CorruptRecordError | None:
        body = size - self.header_bytes - self.footer_bytes
        if body < 0:
            problem = f"its {size} bytes are fewer than header_bytes and footer_bytes"
            return CorruptRecordError(path, 0, 0, problem, _CHECK_SIZES)
        records, extra = divmod(body, self.record_bytes)
        problem = (
            f"the last record has only {extra} of its {self.record_bytes} bytes; "
            "the file is cut short, or record_bytes, header_bytes or footer_bytes is wrong"
        )
        return CorruptRecordError(path, records, self.offset_of(records), problem, _CHECK_SIZES) if extra else None

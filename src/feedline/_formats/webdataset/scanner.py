"""Walking a tar archive from sample to sample.

Nothing in an archive says how many files a sample has. So a sample is given only once the next key or the end marker
has shown it to be whole, and damage costs the sample on each side of it.

A cursor is [record, offset]. After a bad header it has a third item, which says to search for the next good one.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from typing import NamedTuple

import numpy as np

from feedline._columns.block import State
from feedline._columns.column import Array
from feedline._core import tar
from feedline._io.compression import auto_codec
from feedline._io.files import File, store_for
from feedline._io.limits import LARGEST_RECORD, amount
from feedline._io.magic import WRAPPERS, identify
from feedline._io.read_buffer import ReadBuffer
from feedline._protocols.block_sizer import BULK_BYTES
from feedline._protocols.source import RESTORE
from feedline.errors import CorruptRecordError, Hint

SKIP_SAMPLES = Hint('or pass on_corrupt="skip" to read its other samples', "skip_samples")

_SPARE_BYTES = 4096
_FIRST_GUESS, _LARGEST_GUESS = 16 << 10, 16 << 20
# From this size of sample on, a read for each header costs less than reading all that lies between them.
_WORTH_SEEKING = 128 << 10
# tar pads to 10 KiB, or for some tapes to 2 MiB. Downloaders make the whole file of zeros before they fill it.
_MOST_PADDING = 4 << 20
_MOST_HELD = LARGEST_RECORD + tar.LONGEST_HEADERS + 2 * tar.BLOCK


class Samples(NamedTuple):
    """Consecutive whole samples, numbered from `record`. `data` is the archive from `offset` on, if it was wanted."""

    record: int
    starts: Array
    stops: Array
    data: Array
    offset: int


class Damage(NamedTuple):
    """A stretch that cannot be read, and the cursor after it. It counts as one record."""

    error: CorruptRecordError
    after: State


def scan_archive(
    path: str, cursor: State = None, rows_wanted: Callable[[float], int] | None = None
) -> Iterator[Samples | Damage]:
    """Everything from a cursor on. It raises CorruptRecordError at damage that nothing follows.

    `rows_wanted` sizes each run of samples, given about what one takes. Without it, only their places are found.
    """
    with File(path) as file, closing(ReadBuffer(file, auto_codec(file), _MOST_HELD)) as buffer:
        cursor = cursor or [0, 0]
        while cursor:
            record, offset, *is_lost = cursor
            if is_lost and (offset := _next_header(buffer, offset)) is None:
                return
            cursor = yield from _Stretch(file, buffer, rows_wanted, record, offset, bool(is_lost)).scan()


class _Stretch:
    """The walk from a good header to the end of the file, or to the next bad header."""

    def __init__(
        self,
        file: File,
        buffer: ReadBuffer,
        rows_wanted: Callable[[float], int] | None,
        record: int,
        offset: int,
        drops_first: bool,
    ) -> None:
        self._file, self._buffer, self._rows_wanted = file, buffer, rows_wanted
        self._record, self._walker, self._drops_first = record, tar.Walker(offset), drops_first
        self._seeks = not buffer.codec and not store_for(file.path).slow_requests
        self._typical: float = _FIRST_GUESS
        self._set_aside = buffer.data[:0]
        """The open sample, if the buffer has had to move on without it."""

    def scan(self) -> Generator[Samples | Damage, None, State]:
        """Returns the cursor from which to go on, or None at the end."""
        buffer, walker = self._buffer, self._walker
        while True:
            rows = self._read_on()
            if len(ahead := buffer.data[walker.position - buffer.offset :]) < walker.needed:
                raise self._cut_short()
            bounds, status = walker.walk(ahead, rows)
            if ends := status == tar.ZERO_BLOCK and self._is_end_marker():
                bounds = np.append(bounds, [walker.start, walker.stop]) if walker.start < walker.stop else bounds
            yield from self._given(bounds[::2], bounds[1::2])
            if ends:
                damage = self._after_end_marker()
            elif status in (tar.ZERO_BLOCK, tar.BAD_HEADER):
                damage = self._bad_header()
            else:
                continue
            if damage:
                yield damage
            return damage and damage.after

    def _read_on(self) -> int:
        """Bring the next header into the buffer, and more where that saves reads. Gives how many samples to find."""
        buffer, walker, start = self._buffer, self._walker, self._walker.position
        if not self._rows_wanted:
            rows, size = BULK_BYTES, 0 if self._seeks and self._typical > _WORTH_SEEKING else BULK_BYTES
        else:
            rows = self._rows_wanted(self._typical)
            size = int(rows * self._typical * 1.03)
            if buffer.offset <= walker.start < walker.stop <= walker.start + LARGEST_RECORD:
                if walker.position - walker.start <= LARGEST_RECORD:
                    start = walker.start
                else:  # A huge entry that is no part of any sample follows it.
                    buffer.move_to(walker.start)
                    buffer.fill(walker.stop - walker.start)
                    self._set_aside = buffer.data
        buffer.move_to(start)
        if len(buffer.data) < (size := max(size, walker.position - start + walker.needed)):
            buffer.fill(size + _SPARE_BYTES)
        return rows

    def _given(self, starts: Array, stops: Array) -> Iterator[Samples | Damage]:
        if self._drops_first and len(starts):
            starts, stops, self._drops_first = starts[1:], stops[1:], False
        if not len(starts):
            return
        self._typical = min(int(stops[-1] - starts[0]) / len(starts), _LARGEST_GUESS)
        buffer, first = self._buffer, 0
        # Each of these lies outside the buffer, or is refused, and so is given by itself.
        apart = (stops - starts > LARGEST_RECORD) | (starts < buffer.offset * bool(self._rows_wanted))
        for row in [*np.flatnonzero(apart).tolist(), len(starts)]:
            if first < row:
                yield self._samples(starts[first:row], stops[first:row], buffer.data, buffer.offset)
            if row < len(starts):
                start, stop, first = int(starts[row]), int(stops[row]), row + 1
                if stop - start <= LARGEST_RECORD:
                    yield self._samples(starts[row:first], stops[row:first], self._set_aside, start)
                    continue
                problem = f"the sample takes {stop - start} bytes, and the limit is {amount(LARGEST_RECORD)}"
                error = self._error(start, problem, "Store its content as several samples", SKIP_SAMPLES, rows=1)
                self._record += 1
                yield Damage(error, [self._record, stop])

    def _samples(self, starts: Array, stops: Array, data: memoryview, offset: int) -> Samples:
        self._record += len(starts)
        return Samples(self._record - len(starts), starts, stops, np.frombuffer(data, np.uint8), offset)

    def _is_end_marker(self) -> bool:
        """That is two blocks of zeros, or as much of them as the file has."""
        start = self._walker.position - self._buffer.offset
        self._buffer.fill(start + 2 * tar.BLOCK)
        return not any(self._buffer.data[start : start + 2 * tar.BLOCK])

    def _after_end_marker(self) -> Damage | None:
        """Other readers stop at the marker, and so lose whatever follows it without a word."""
        buffer, marker = self._buffer, self._walker.position
        buffer.move_to(marker)
        while buffer.fill(BULK_BYTES) or buffer.data:
            window = np.frombuffer(buffer.data[:BULK_BYTES], np.uint8)
            if not window.any():
                buffer.move_to(buffer.offset + len(window))
                continue
            buffer.move_to(buffer.offset + int((window != 0).argmax()) // tar.BLOCK * tar.BLOCK)
            is_header = buffer.fill(tar.BLOCK) and not tar.find_header(buffer.data[: tar.BLOCK])
            problem = f"the archive ends here, but the file goes on at offset {buffer.offset}"
            hint = Hint("If archives were joined with cat, use `tar --concatenate`; if not, restore the file")
            after = [self._record + 1, buffer.offset, *[True] * (not is_header)]
            return Damage(self._error(marker, problem, hint, SKIP_SAMPLES), after)
        if buffer.broken:
            raise self._error(buffer.offset, buffer.broken, RESTORE, SKIP_SAMPLES)
        if (zeros := buffer.offset - marker) > _MOST_PADDING:
            problem = f"the last {zeros} bytes of the archive are all zeros, as after an unfinished download"
            raise self._error(marker, problem, RESTORE, SKIP_SAMPLES)
        return None

    def _bad_header(self) -> Damage:
        position = self._walker.position
        problem = f"the tar header there is damaged{self._open_sample()}"
        error = self._error(position, problem, RESTORE, SKIP_SAMPLES) if position else self._not_an_archive()
        return Damage(error, [self._record + 1, position + tar.BLOCK, True])

    def _cut_short(self) -> CorruptRecordError:
        buffer, walker = self._buffer, self._walker
        if not walker.position and buffer.data and not buffer.broken and bytes(buffer.data[257:262]) != b"ustar":
            return self._not_an_archive()
        size = buffer.offset + len(buffer.data) if buffer.codec else self._file.size
        problem = f"the archive is cut short after {size} bytes" if size else "the file is empty"
        problem = (buffer.broken or problem) + self._open_sample()
        return self._error(
            walker.start if walker.start < walker.stop else walker.position, problem, RESTORE, SKIP_SAMPLES
        )

    def _not_an_archive(self) -> CorruptRecordError:
        if kind := identify(bytes(self._buffer.data[:_SPARE_BYTES]), WRAPPERS):
            return self._error(0, f"this is {kind[0]}, not a tar archive", kind[1])
        return self._error(0, "this is not a tar archive, or its first header is damaged", RESTORE, SKIP_SAMPLES)

    def _open_sample(self) -> str:
        key = self._walker.key.decode(errors="backslashreplace")
        return f", so the sample {key!r:.200} may be incomplete" if self._walker.start < self._walker.stop else ""

    def _error(self, offset: int, problem: str, *hints: Hint | str, rows: int | None = None) -> CorruptRecordError:
        return CorruptRecordError(self._file.path, self._record, offset, problem, *hints, rows=rows)


def _next_header(buffer: ReadBuffer, offset: int) -> int | None:
    buffer.move_to(offset)
    while buffer.fill(tar.BLOCK):
        window = buffer.data[: len(buffer.data) // tar.BLOCK * tar.BLOCK]
        buffer.move_to(buffer.offset + (found := tar.find_header(window)))
        if found < len(window):
            return buffer.offset
        buffer.fill(BULK_BYTES)
    return None

"""A value's size, an entry's values and an offset, then a start, a length and a slot for each row."""

import struct

import numpy as np
from common import fenced, on_both_paths

from feedline._core import padding

HEAD, ROW = struct.Struct("<BBBBH"), struct.Struct("<hhh")
OWN_FILLS, WRONG_SIZE, LARGE = 1, 2, 4
MOST_BYTES = 4 << 20


def seeds():
    rows = b"".join(ROW.pack(*row) for row in [(0, 3, 5), (7, 0, 1), (2, 900, 2000), (1, 17, 17), (5, 200, 32000)])
    for power in range(5):
        for options in (0, OWN_FILLS, WRONG_SIZE, LARGE, LARGE | OWN_FILLS):
            yield HEAD.pack(power, 1 + power % 2, power, options, 1000) + rows


def check_core(data):
    power, per_entry, offset, options, entries = HEAD.unpack_from(data.ljust(HEAD.size, b"\0"))
    rows = list(ROW.iter_unpack(data[HEAD.size :][: max(len(data) - HEAD.size, 0) // ROW.size * ROW.size]))
    value_size = 1 << power % 5
    entry_size = value_size * (per_entry % 4)
    if options & LARGE and entry_size:  # Only a large output is streamed.
        rows.append((0, 0, (512 << 10) // entry_size))
    size = sum(max(slot, 0) for *_, slot in rows) * entry_size
    if size > MOST_BYTES:
        return
    values = np.arange(entries % 4096 * entry_size).astype(np.uint8).tobytes()
    fills = [bytes((row + at + 1) % 256 for at in range(value_size)) for row in range(len(rows) or 1)]
    fills = fills[: len(rows) if options & OWN_FILLS else 1]
    starts, lengths, slots = np.array(rows, np.int64).reshape(-1, 3).T.copy()

    def padded():
        whole = fenced(b"\xee" * (offset + size + bool(options & WRONG_SIZE)))
        filling = fenced(b"".join(fills))
        try:
            padding.pad(fenced(values), entry_size, starts, lengths, slots, filling, value_size, whole[offset:])
        except ValueError:
            return None
        return whole.tobytes()

    fits = all(start >= 0 and 0 <= length <= min(slot, entries % 4096 - start) for start, length, slot in rows)
    expected = None
    if (fits or not entry_size) and not options & WRONG_SIZE:
        expected = b"\xee" * offset + b"".join(
            values[start * entry_size :][: length * entry_size]
            + fills[row % len(fills)] * ((slot - length) * (per_entry % 4))
            for row, (start, length, slot) in enumerate(rows)
        )
    assert on_both_paths(padded) == expected
    check_places(np.abs(lengths), -offset, entries + 1)
    check_best_fit(lengths, entries)
    check_best_fit(slots % (entries + 1) + 1, entries + 1)


def check_places(lengths, slot, width):
    for start, length in zip(padding.place(lengths, slot, width).tolist(), lengths.tolist(), strict=True):
        crosses = slot > 0 and slot % width and length > -slot % width
        assert start == (slot + -slot % width if crosses else slot)
        slot = start + length


def check_best_fit(lengths, width):
    fits = width > 0 and all(0 < length <= width for length in lengths.tolist())
    try:
        starts = padding.best_fit(lengths, width)
    except ValueError:
        assert not fits
        return
    assert fits
    slot = 0
    for start, length in sorted(zip(starts.tolist(), lengths.tolist(), strict=True)):
        assert start in (slot, slot + -slot % width) and start % width + length <= width
        slot = start + length

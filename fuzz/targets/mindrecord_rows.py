"""A byte of options, then for each row its scalars and the two fields of its blob. Their lengths are filled in."""

import struct

import numpy as np
from common import SEPARATOR, bits, on_both_paths, spans

import feedline as fl
from feedline._core import mindrecord_decode, mindrecord_encode
from feedline._formats.mindrecord.header import read_header
from feedline._formats.mindrecord.scanner import records_in
from feedline._io.files import File

SCALARS = {"i": "int32", "l": "int64", "f": "float32", "d": "float64", "s": "string"}
ARRAYS = ["int32", "int64", "float32", "float64"]
PACKED, MENDED, ONE_BLOB, FIXED, BLOBS_ONLY, UNFRAMED = (4 << bit for bit in range(6))


def seeds():
    schema = {**SCALARS, "s": "str", "array": "int64[?]", "bytes": "bytes"}
    with fl.MindRecordWriter("seed", schema, overwrite=True) as writer:
        for n, array in enumerate([[1, 2], [1, -200, 70_000, 4] * 6, [2**40, 5] * 4 + [3, -400, 5] * 21]):
            writer.write(
                {"i": -(200**n), "l": 2 ** (20 * n), "f": n, "d": 0.1, "s": "类" * 9 * n, "array": array, "bytes": b"b"}
            )
    (group,) = read_header("seed").groups()
    with File("seed") as file:
        raws, blobs = ([bytes(record[8:]) for record in records_in(file, group, at)] for at in (group.raw, group.blob))
    rows = [SEPARATOR.join([raw, blob[8:-9], blob[-1:]]) for raw, blob in zip(raws, blobs)]
    for options in range(0, 256, 3):
        yield bytes([options]) + SEPARATOR.join(rows[: 1 + options // 3 % 3])


def widths_in(piece):
    count = min(int.from_bytes(piece[:4], "big"), 4 * len(piece[4:]))
    return [1 << (piece[4 + i // 4] >> 6 - i % 4 * 2 & 3) for i in range(count)]


def mended(piece):
    """Packed integers, cut or padded to the size that their codes call for."""
    widths = widths_in(piece[:36])
    size = (len(widths) + 3) // 4 + sum(widths)
    return struct.pack(">I", len(widths)) + piece[4:].ljust(size, b"\x81")[:size]


def unpacked(piece):
    widths = widths_in(piece)
    at = 4 + (len(widths) + 3) // 4
    return [int.from_bytes(piece[at : (at := at + width)], "little", signed=True) for width in widths]


def check_packing(values):
    given = [
        ("a", mindrecord_encode.Form.PACKED_BLOB, values.itemsize, values.view(np.uint8), np.array([0, len(values)]))
    ]
    piece = on_both_paths(lambda: bits(mindrecord_encode.blobs(1, given)))[0][8:]
    assert unpacked(piece) == values.tolist()
    fewest = [next(n for n in (1, 2, 4, 8) if -(256**n) <= 2 * value < 256**n) for value in values.tolist()]
    assert widths_in(piece) == fewest


def check_core(data):
    options, parts = sum(data[:1]), data[1:].split(SEPARATOR, 11)
    kind, raws, blobs, arrays = ARRAYS[options % 4], [], [], []
    for raw, array, other in zip(*[iter([*parts, b"", b""])] * 3):
        arrays.append(array := mended(array) if options & MENDED else array)
        blob = array if options & ONE_BLOB else b"".join(struct.pack(">Q", len(p)) + p for p in (array, other))
        raws.append(struct.pack("<Q", len(raw)) + raw)
        blobs.append(other if options & UNFRAMED else struct.pack("<Q", len(blob)) + blob)
    wanted = [("array", kind, 0, 2 if options & FIXED else 1, not options & FIXED)]
    wanted += [] if options & ONE_BLOB else [("bytes", "bytes", 1, 1, False)]
    wanted += [] if options & BLOBS_ONLY else [(name, type, -1, 1, False) for name, type in SCALARS.items()]
    plan = mindrecord_decode.Plan(wanted, 1 if options & ONE_BLOB else 2, bool(options & PACKED))
    raw_records, blob_records = spans(raws), spans(blobs)
    columns, problems = on_both_paths(
        lambda: bits(mindrecord_decode.decode(plan, len(raws), raw_records, blob_records))
    )
    assert mindrecord_decode.walk(blob_records[0], 9)[-1] <= len(blob_records[0])
    if problems or options & UNFRAMED:
        return
    if options & PACKED and "int" in kind:
        assert np.frombuffer(columns[0][0], kind).tolist() == [value for array in arrays for value in unpacked(array)]
        check_packing(np.frombuffer(columns[0][0], kind))
        if any(len(widths_in(array)) >= 64 for array in arrays):  # Long rows are streamed where a block is large.
            times = (600 << 10) // len(columns[0][0]) + 1
            many = [
                (data, np.tile(at, times), np.tile(sizes, times)) for data, at, sizes in (raw_records, blob_records)
            ]
            assert mindrecord_decode.decode(plan, times * len(raws), *many)[0][0][0].tobytes() == columns[0][0] * times
    else:
        assert columns[0][0] == b"".join(arrays)

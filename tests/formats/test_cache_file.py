"""Rows kept on disk come back exactly, and a damaged file never gives a wrong one."""

import pickle
import subprocess
import sys

import numpy as np
import pytest

from feedline._columns.block import Block
from feedline._columns.column import ABSENT, FeatureList, Ragged, object_column
from feedline._columns.row_ids import file_id, make_row_ids
from feedline._formats.cache_file.file import CacheFileTable, CacheFileWriter
from feedline.errors import CorruptRecordError, FeedlineError, SchemaError

DTYPES = [*"?bBhHiIlLefdFD", ">i4", "M8[s]"]
TEXTS = ["", "a\0", "汉字\n", "\ud800", "\ud83d\ude00", "😀", "x" * 300]
ODD = [
    *(None, ABSENT, b"", b"\n\0", *TEXTS, np.float16(-0.0), np.uint64(2**64 - 1), np.True_, np.array(3)),
    *(np.zeros((0, 2), np.int8), np.arange(6.0).reshape(2, 3).T, np.array([[b"a", "b"]], object), np.empty(0, object)),
    *(FeatureList(), FeatureList([np.arange(2), np.arange(0), np.array([b"x\0"], object)])),
]


def block_of(columns, place="made.tfrecord"):
    count = len(next(iter(columns.values()))) if columns else 3
    return Block(columns, make_row_ids(file_id(place), np.arange(count) - 2**62, np.arange(count) + 10))


def write_cache_file(path, blocks, label="plan"):
    with open(path, "wb") as file:
        writer = CacheFileWriter(file, label)
        for block in blocks:
            writer.append(block)
        writer.finish()
    return CacheFileTable(path)


def exact(value):
    """A form in which equal means the same type, shape and bits."""
    if isinstance(value, dict):
        return {name: exact(item) for name, item in value.items()}
    if isinstance(value, list):
        return type(value), list(map(exact, value))
    if isinstance(value, np.ndarray | np.generic):
        content = list(map(exact, value.flat)) if value.dtype.hasobject else value.tobytes()
        return type(value), value.dtype, value.shape, content
    return type(value), value


def rows_of(blocks):
    rows = []
    for block in blocks:
        rows += [block.error] if block.error else zip(map(exact, block.rows()), block.row_ids.tolist())
    return rows


def random_column(rng, count):
    def pick(options):
        return options[rng.integers(len(options))]

    def values(rows):
        size = rows * int(np.prod(shape))
        if element in (bytes, str):
            items = (pick(TEXTS) if element is str else rng.bytes(rng.integers(70)) for _ in range(size))
            return object_column(items).reshape(rows, *shape)
        dtype = np.dtype(element)
        data = rng.integers(2 if dtype.kind == "b" else 256, size=size * dtype.itemsize, dtype=np.uint8)
        return data.view(dtype).reshape(rows, *shape)

    element, shape = pick([*DTYPES, *[bytes, str] * 5]), pick([(), (), (1,), (0,), (3,), (2, 0), (2, 3)])
    lengths = rng.integers(pick([1, 4, 40]), size=count + 1)
    ragged = Ragged.from_lengths(values(int(lengths.sum())), lengths)[1:]
    odd = object_column(pick(ODD) for _ in range(count))
    return pick(
        [values(count), values(2 * count)[::-2], np.asfortranarray(values(count)), ragged, object_column(ragged), odd]
    )


@pytest.mark.parametrize("seed", range(60))
def test_any_rows_come_back_in_any_order(tmp_path, seed):
    rng = np.random.default_rng(seed)
    blocks = [
        block_of({name: random_column(rng, count) for name in ("a", "名", "\udc80") if rng.random() < 0.8}, f"é{count}")
        for count in rng.integers(1, 12, size=rng.integers(1, 6))
    ]
    expected = rows_of(blocks)
    table = write_cache_file(tmp_path / "rows", blocks)
    assert table.length == len(expected)
    for positions in (np.arange(table.length), rng.integers(table.length, size=50), np.array([0]), np.arange(0)):
        assert rows_of(table.read(positions)) == [expected[position] for position in positions]


def test_no_rows_and_any_label(tmp_path):
    table = write_cache_file(
        tmp_path / "rows", [Block.skipped_row(ValueError()), block_of({"x": np.zeros(0)})], "计划\n\udc80"
    )
    assert (table.length, table.label) == (0, "计划\n\udc80")


def test_a_row_read_twice_shares_no_memory(tmp_path):
    columns = {
        "dense": np.ones((2, 2)),
        "ragged": object_column([np.ones(1), np.ones(2)]),
        "odd": object_column([np.ones(1), None]),
    }
    (block,) = write_cache_file(tmp_path / "rows", [block_of(columns)]).read(np.array([0, 0]))
    first, second = block.rows()
    for name in columns:
        first[name][...] = 0
        assert second[name].all()


def test_origins_hold_in_another_process(tmp_path):
    table = write_cache_file(tmp_path / "rows", [block_of({"x": np.arange(2)}, name) for name in ("first", "second")])
    code = "import pickle, sys, numpy; print(pickle.load(sys.stdin.buffer).read(numpy.array([3]))[0].where(0))"
    done = subprocess.run([sys.executable, "-c", code], input=pickle.dumps(table), capture_output=True, check=True)
    assert done.stdout.strip() == b"second: record 11"


@pytest.mark.parametrize("value", [{"a": {1}}, np.array([object()]), FeatureList([{1}]), np.zeros(2, "i4,f4")])
def test_other_objects_are_refused_and_add_nothing(tmp_path, value):
    with open(tmp_path / "rows", "wb") as file:
        writer = CacheFileWriter(file, "")
        with pytest.raises(SchemaError, match=r"made\.tfrecord: record 11: column 'odd' holds a value of type"):
            writer.append(block_of({"x": np.arange(2), "odd": object_column([b"fine", value])}))
        writer.append(good := block_of({"x": np.arange(2)}))
        writer.finish()
    table = CacheFileTable(tmp_path / "rows")
    assert rows_of(table.read(np.arange(table.length))) == rows_of([good])


def test_every_flipped_byte_is_noticed_and_costs_at_most_its_row(tmp_path):
    path = tmp_path / "rows"
    blocks = [block_of({"x": np.arange(2), "text": object_column(["a", "bc"])}), block_of({"x": object_column([None])})]
    write_cache_file(path, blocks)
    sound, expected, hit = path.read_bytes(), rows_of(blocks), set()
    for at in range(len(sound)):
        path.write_bytes(sound[:at] + bytes([sound[at] ^ 1 << at % 8]) + sound[at + 1 :])
        try:
            table = CacheFileTable(path)
        except FeedlineError as error:
            assert str(path) in str(error)
            continue
        rows = rows_of(table.read(np.arange(3)))
        (row,) = [row for row in range(3) if rows[row] != expected[row]]
        assert isinstance(rows[row], CorruptRecordError)
        assert (rows[row].path, rows[row].record) == (str(path), row)
        assert table.read(np.array([row]))[0].error.offset <= at
        hit.add(row)
    assert hit == {0, 1, 2}


def test_a_sound_record_in_the_wrong_place_is_a_fault(tmp_path):
    path = tmp_path / "rows"
    write_cache_file(path, [block_of({"x": np.arange(2)})])
    data, start, size = path.read_bytes(), 20, 16 + 28 + 8
    path.write_bytes(data[:start] + data[start : start + size] * 2 + data[start + 2 * size :])
    first, second = CacheFileTable(path).read(np.arange(2))
    assert list(first.rows()) == [{"x": 0}]
    assert isinstance(second.error, CorruptRecordError)


def test_files_that_cannot_be_read_say_why(tmp_path):
    path = tmp_path / "rows"
    write_cache_file(path, [block_of({"x": np.arange(2)})])
    data = path.read_bytes()
    cases = [(b"", "not a feedline cache"), (b"id,text\n" * 20, "not a feedline cache")]
    cases += [(data[:16] + b"\2" + data[17:], "version 2.*upgrade")]
    cases += [(data[:cut], "never finished") for cut in range(16, len(data))]
    for content, message in cases:
        path.write_bytes(content)
        with pytest.raises(FeedlineError, match=message):
            CacheFileTable(path)


def test_a_replaced_file_is_not_read_through_the_old_index(tmp_path):
    table = write_cache_file(tmp_path / "rows", [block_of({"x": np.arange(2)})])
    write_cache_file(tmp_path / "other", [block_of({"x": np.arange(2) + 5})])
    (tmp_path / "other").replace(tmp_path / "rows")
    with pytest.raises(FeedlineError, match="changed"):
        table.read(np.arange(2))

"""Past each limit of docs/limits.md there is a quick, clear refusal, and no input takes memory without bound."""

import gzip
import importlib
import json
import struct
import sys
import zlib

import numpy as np
import pytest

import feedline as fl
from tests.support import mindrecord_files
from tests.support.capped import capped
from tests.support.command import outcome
from tests.support.example_messages import example, ints
from tests.support.image_files import picture
from tests.support.tfrecord_frames import checksum, framed, header, raw, records, saved

MIB, GIB = 1 << 20, 1 << 30
LITTLE_MIB = 250
"""The interpreter, the libraries, and some blocks."""


def sparse(path, *parts):
    """A file of the given bytes, with a hole for each number."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "wb") as file:
        for part in parts:
            file.seek(part, 1) if isinstance(part, int) else file.write(part)
        file.truncate()
    return path


def bomb(unit, size):
    """gzip members that inflate to `size` bytes of `unit` over and over."""
    return gzip.compress(unit * (4 * MIB // len(unit))) * (size // (4 * MIB))


def assert_says(message, *words):
    assert all(word in message for word in words), message


def test_a_record_past_the_limit_is_refused_unread_and_can_be_skipped(tmp_path):
    sparse(tmp_path / "big", framed([b"a"]), header(GIB + 1), GIB + 1 + 4, framed([b"b"]))
    read = "fl.read_tfrecord('big', payload='raw'"
    (*refusals, in_order, shuffled, verified), peak = capped(
        tmp_path,
        f"list({read}))",
        f"len({read}))",
        f"{read})[1]",
        "fl.infer_schema('big')",
        f"skipping({read}, on_corrupt='skip'))",
        f"skipping({read}, on_corrupt='skip').shuffle(seed=0))",
        "command('verify', 'big')",
    )
    for message in *refusals, verified[1]:
        assert_says(message, "big: record 1 at offset 17", f"{GIB + 1} bytes", "1 GiB", "several records")
    for rows, losses in in_order, shuffled:
        assert (sorted(rows), len(losses)) == (["{'record': b'a'}", "{'record': b'b'}"], 1)
    assert peak < LITTLE_MIB


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_length_that_lies_allocates_nothing(tmp_path, pack):
    lengths = [GIB, 1 << 40, (1 << 62) - 1, (1 << 64) - 1]
    for length in lengths:
        saved(tmp_path / str(length), pack(framed([b"a"]) + header(length) + framed([b"b"])))
    reads = (f"skipping(fl.read_tfrecord('{length}', payload='raw', on_corrupt='skip'))" for length in lengths)
    results, peak = capped(tmp_path, *reads)
    for rows, (loss,) in results:
        assert rows == ["{'record': b'a'}", "{'record': b'b'}"]
        assert "record 1 at offset 17" in loss
    assert peak < LITTLE_MIB


def test_a_bomb_of_zeros(tmp_path):
    saved(tmp_path / "endless", bomb(b"\0", 64 * GIB))
    saved(tmp_path / "long", gzip.compress(framed([b"a"])) + bomb(b"\0", GIB + 8 * MIB) + gzip.compress(framed([b"b"])))
    (refusal, (status, said), (rows, losses)), peak = capped(
        tmp_path,
        "list(fl.read_tfrecord('endless'))",
        "command('inspect', 'endless')",
        "skipping(fl.read_tfrecord('long', payload='raw', on_corrupt='skip'))",
    )
    for message in refusal, said:
        assert_says(message, "endless: record 0 at offset 0", "no record is in the next 1 GiB", "Restore")
    assert (status, rows, len(losses)) == (1, ["{'record': b'a'}", "{'record': b'b'}"], 2)
    assert peak < LITTLE_MIB


def test_a_bomb_that_is_one_huge_record(tmp_path):
    size = GIB + 4 * MIB
    content = gzip.compress(header(size)) + bomb(b"\0", size) + gzip.compress(bytes(4) + framed([b"b"]))
    saved(tmp_path / "bomb", content)
    (*refusals, (_, verified), (rows, losses)), peak = capped(
        tmp_path,
        "list(fl.read_tfrecord('bomb'))",
        "len(fl.read_tfrecord('bomb'))",
        "command('inspect', 'bomb')[1]",
        "command('verify', 'bomb')",
        "skipping(fl.read_tfrecord('bomb', payload='raw', on_corrupt='skip'))",
    )
    for message in *refusals, verified, *losses:
        assert_says(message, "bomb: record 0 at offset 0", "the limit is 1 GiB")
    assert (rows, len(losses)) == (["{'record': b'b'}"], 1)
    assert "1 fault and 1 good row" in verified
    assert peak < LITTLE_MIB


def test_a_bomb_of_empty_records(tmp_path):
    saved(tmp_path / "endless", bomb(framed([b""]), 32 * GIB))
    saved(tmp_path / "long", bomb(framed([b""]), 256 * MIB))
    (batch, count, (status, said)), peak = capped(
        tmp_path,
        "len(next(iter(fl.read_tfrecord('endless', payload='raw').skip(1 << 20).batch(1000)))['record'])",
        "len(fl.read_tfrecord('long'))",
        "command('verify', 'long')",
    )
    assert (batch, count, status) == (1000, 1 << 24, 0)
    assert "16,777,216 rows" in said
    # An index of these records would take 128 MiB, and twice that while it is made.
    assert peak < LITTLE_MIB


@pytest.mark.filterwarnings("ignore:skipped")
def test_endless_damage_is_counted_and_not_kept(tmp_path, monkeypatch):
    for module in "_runtime.skipped_rows", "_protocols.recovery":
        monkeypatch.setattr(f"feedline.{module}.MOST_FAULTS_KEPT", 100)
    path = saved(tmp_path / "bad", gzip.compress((header(0) + checksum(b"x")) * 105 + framed([b"a"])))
    rows = iter(raw(path, on_corrupt="skip"))
    assert records(rows) == [b"a"]
    losses = rows.losses
    assert (len(losses), losses[99].record, len(set(losses[100:]))) == (105, 99, 1)
    listed = json.loads(outcome("verify", path, "--json")[1])["faults"]
    lost = json.loads(outcome("repair", path, tmp_path / "mended", "--json")[1])["lost"]
    for faults in listed, lost:
        assert [(fault["record"], fault["rows"]) for fault in faults[99:]] == [(99, 1), (100, 5)]


@pytest.mark.parametrize(
    ("read", "start", "record"),
    [
        ("command('inspect', 'endless')[1]", b'{"a": 1}\n{"a": "', 1),
        ("list(fl.read_csv('endless', {'a': 'str'}, delimiter=','))", b"a\n" + b"x\n" * 30, 30),
    ],
)
def test_an_endless_line(tmp_path, read, start, record):
    saved(tmp_path / "endless", gzip.compress(start) + bomb(b"x", 8 * GIB))
    (message,), peak = capped(tmp_path, read)
    assert_says(message, f"endless: record {record} at offset", "longer than the limit of 256 MiB")
    assert peak < 1200


def test_the_longest_quoted_cell(tmp_path):
    for name, size in ("fits", 64 * MIB - 2), ("over", 64 * MIB):
        sparse(tmp_path / name, b'a,b\n"', size, b'",1\ny,2\n')
    read = "[len(row['a']) for row in fl.read_csv('{}', {{'a': 'bytes'}}, delimiter=',')]"
    (lengths, message), _ = capped(tmp_path, read.format("fits"), read.format("over"))
    assert lengths == [64 * MIB - 2, 1]
    assert_says(message, "over: line 2", "64 MiB")


def test_blank_lines_that_are_read_ahead_count_as_memory(tmp_path):
    saved(tmp_path / "blank", bomb(b"x" + b"\n" * (MIB - 1), 8 * GIB))
    wait = "__import__('time').sleep(1)"
    (found,), peak = capped(tmp_path, f"[next(rows := iter(fl.read_text(['blank'] * 2))), {wait}][0]")
    assert found == {"text": "x"}
    assert peak < 600


def test_files_that_are_read_whole_are_refused_unread(tmp_path):
    sparse(tmp_path / "huge.json", b"{", 256 * MIB)
    saved(tmp_path / "deep.json", b"[" * 100_000)
    saved(tmp_path / "rows", framed([example(a=ints(1))]))
    sparse(tmp_path / "folder" / "cat" / "huge.jpg", GIB + 1)
    sparse(tmp_path / "cifar" / "data_batch_1.bin", 3073)
    sparse(tmp_path / "cifar" / "batches.meta.txt", GIB)
    expected = {
        "fl.read_tfrecord('rows', 'huge.json')": ["huge.json has 268435457 bytes", "256 MiB", "as a list"],
        "fl.read_tfrecord('rows', 'deep.json')": ["deep.json", "must be JSON"],
        "fl.text.Vocabulary.load('huge.json')": ["huge.json", "256 MiB", "Vocabulary.save"],
        "fl.text.Vocabulary.load('deep.json')": ["deep.json", "cannot load a vocabulary"],
        "list(fl.read_image_folder('folder'))": ["huge.jpg", "1 GiB", "skip_errors"],
        "list(fl.read_text_folder('folder'))": ["huge.jpg", "1 GiB", "skip_errors"],
        "fl.read_cifar('cifar')": ["batches.meta.txt", "256 MiB", "restore"],
    }
    results, peak = capped(tmp_path, *expected)
    for message, words in zip(results, expected.values(), strict=True):
        assert_says(message, *words)
    assert peak < LITTLE_MIB


def test_headers_that_claim_too_much(tmp_path):
    def huge_page(stored):
        stored["page_size"] = stored["page"][1]["page_size"] = 8 * GIB

    sparse(tmp_path / "header.mindrecord", struct.pack("<Q", 8 * GIB), b'{"header_size":', 8 * GIB)
    path = mindrecord_files.write(tmp_path / "page.mindrecord", {"a": {"type": "bytes"}}, [{"a": b""}], edit=huge_page)
    sparse(path, path.read_bytes(), 16 * GIB)
    for name, sizes in {"many": (1 << 30, 28, 28), "wide": (1, 40_000, 40_000)}.items():
        images = gzip.compress(struct.pack(">4I", 0x803, *sizes)) + bomb(b"\0", 8 * GIB)
        saved(tmp_path / name / "train-images-idx3-ubyte.gz", images)
        sparse(tmp_path / name / "train-labels-idx1-ubyte", struct.pack(">2I", 0x801, sizes[0]), sizes[0])
    png = picture("red")
    chunk = png[12:16] + struct.pack(">2I", 50_000, 50_000) + png[24:29]
    saved(tmp_path / "images" / "cat" / "vast.png", png[:12] + chunk + struct.pack(">I", zlib.crc32(chunk)) + png[33:])
    saved(tmp_path / "wide.csv", gzip.compress(b"a," * 5_000_000 + b"\n"))
    expected = {
        "list(fl.read_mindrecord('header.mindrecord'))": ["header.mindrecord: record 0", "128 MiB", "restored"],
        "list(fl.read_mindrecord('page.mindrecord'))": ["page.mindrecord: record 0", "1 GiB", "smaller page_size"],
        "list(fl.read_mnist('many'))": ["ubyte.gz: record 0", "2 GiB", "gunzip"],
        "list(fl.read_mnist('wide'))": ["ubyte.gz: record 0", "40000 x 40000", "1 GiB", "Restore"],
        "list(fl.read_image_folder('images').transform('image', fl.image.Decode()))": ["vast.png", "max_pixels"],
        "fl.read_csv('wide.csv', delimiter=',')": ["wide.csv: line 1", "250,000", "delimiter"],
    }
    results, peak = capped(tmp_path, *expected)
    for message, words in zip(results, expected.values(), strict=True):
        assert_says(message, *words)
    assert peak < LITTLE_MIB


def test_arguments_past_the_limits(tmp_path):
    path = saved(tmp_path / "rows", b"")
    with pytest.raises(ValueError, match="record_bytes must be at most 1 GiB"):
        fl.read_fixed_length(path, GIB + 1)
    with pytest.raises(ValueError, match="footer_bytes must be at most 1 GiB"):
        fl.read_fixed_length(path, 1, footer_bytes=GIB + 1)
    for shape in ",".join("1" * 33), f"{1 << 20},?,{1 << 20}":
        with pytest.raises(fl.SchemaError, match=r"column 'a'.*at most 32 axes, and under 2\*\*40 values"):
            fl.read_tfrecord(path, {"a": f"int64[{shape}]"})


def test_nesting(tmp_path):
    lines = ['{"a":' + "[" * (depth - 1) + '"x"' + ",1]" * (depth - 1) + "}\n" for depth in (256, 257, 100_000)]
    saved(tmp_path / "deep.jsonl", "".join(lines).encode())
    ((rows, losses), shown, (status, said)), _ = capped(
        tmp_path,
        "skipping(fl.read_jsonl('deep.jsonl').map(lambda row: {'n': len(row['a'])}).skip_errors())",
        "command('head', 'deep.jsonl', '-n', '1')[0]",
        "command('head', 'deep.jsonl', '-n', '1', '--json')",
    )
    assert (len(rows), shown, status, json.loads(said)) == (1, 0, 0, json.loads(lines[0]))
    for line, loss in zip((2, 3), losses, strict=True):
        assert_says(loss, f"deep.jsonl: line {line}", "256 levels", "flatten")


def test_nested_groups(tmp_path):
    payloads = [b"\x7b" * depth + b"\x7c" * depth + example(a=ints(depth)) for depth in (100, 101)]
    rows = iter(fl.read_tfrecord(saved(tmp_path / "rows", framed(payloads)), {"a": "int64"}))
    assert next(rows) == {"a": 100}
    with pytest.raises(fl.CorruptRecordError, match="nested too deeply"):
        next(rows)


def test_the_most_indexed_columns(tmp_path):
    names = [f"c{number}" for number in range(997)]
    rows = fl.from_source([dict.fromkeys(names, 1)])
    with pytest.raises(fl.SchemaError, match="at most 996"):
        rows.write_mindrecord(tmp_path / "rows", index=names)
    assert not list(tmp_path.iterdir())
    assert list(fl.read_mindrecord(rows.write_mindrecord(tmp_path / "rows", index=names[:996]))) == list(rows)


def test_the_longest_side_of_a_jpeg():
    encode = fl.image.Encode("jpeg")
    assert fl.image.Decode()(encode(np.zeros((1, 65_500, 3), np.uint8))).shape == (1, 65_500, 3)
    with pytest.raises(fl.SchemaError, match=r"65500.*png"):
        encode(np.zeros((1, 65_501, 3), np.uint8))


def test_the_tfrecord_writer_refuses_what_the_reader_would(tmp_path):
    # Zeros that are never touched take no memory.
    with fl.TFRecordWriter(tmp_path / "rows") as writer:
        writer.write(b"a")
        with pytest.raises(fl.SchemaError, match=r"limit is 1 GiB.*several rows"):
            writer.write(bytes(GIB + 1))
        writer.write(b"b")
    assert records(raw(tmp_path / "rows")) == [b"a", b"b"]


@pytest.fixture
def small_limits(monkeypatch):
    """Makes the limits on bytes 1 MiB, so that both sides of each can be tried in little time."""
    for user in "_formats.csv.sink", "_formats.csv.scanner", "_io.line_scanner", "text._vocabulary":
        importlib.import_module(f"feedline.{user}")
    for name, module in list(sys.modules.items()):
        for limit in "LARGEST_RECORD", "LONGEST_LINE", "LARGEST_LISTING":
            if name.startswith("feedline.") and name != "feedline._io.limits" and limit in vars(module):
                monkeypatch.setattr(module, limit, MIB)


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_the_largest_record_that_is_written_is_read(tmp_path, small_limits, compression):
    def write(size):
        rows = fl.from_source([{"record": b"a"}, {"record": b"x" * size}, {"record": b"b"}])
        return rows.write_tfrecord(tmp_path / str(size), payload="raw", compression=compression)

    assert list(map(len, records(raw(write(MIB))))) == [1, MIB, 1]
    with pytest.raises(fl.SchemaError, match=r"(row|record) 1: the record would take 1048577 bytes"):
        write(MIB + 1)
    assert [path.name for path in tmp_path.iterdir()] == [str(MIB)]


def test_a_row_that_is_too_large_raises_at_its_own_write(tmp_path, small_limits):
    with fl.TFRecordWriter(tmp_path / "rows") as writer:
        writer.write({"a": np.float32([1])})
        with pytest.raises(fl.SchemaError, match="record 1: the record would take"):
            writer.write({"a": np.zeros(MIB // 4, np.float32)})
        writer.write({"a": np.float32([2])})
    assert [row["a"].tolist() for row in fl.read_tfrecord(tmp_path / "rows")] == [[1], [2]]


def test_a_vocabulary_that_could_not_be_loaded_is_not_saved(tmp_path, small_limits):
    with pytest.raises(fl.FeedlineError, match="smaller size="):
        fl.text.Vocabulary(["x" * MIB], unit="words").save(tmp_path / "words.json")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "read", "around"), [("rows.jsonl", fl.read_jsonl, len('{"a":""}\n')), ("rows.csv", fl.read_csv, 1)]
)
def test_the_longest_line_that_is_written_is_read(tmp_path, small_limits, name, read, around):
    texts = ["first", "x" * (MIB - around), "last"]
    for folder, extra in ("fits", ""), ("over", "x"):
        fl.from_source([{"a": text + extra} for text in texts]).write_parquet(tmp_path / folder / "source")
    assert outcome("convert", tmp_path / "fits" / "source", tmp_path / "fits" / name)[0] == 0
    assert [row["a"] for row in read(tmp_path / "fits" / name)] == texts
    status, _, complaint = outcome("convert", tmp_path / "over" / "source", tmp_path / "over" / name)
    assert (status, (tmp_path / "over" / name).exists()) == (1, False)
    assert "its line would be longer than the limit" in complaint
    longer = saved(tmp_path / name, (tmp_path / "fits" / name).read_bytes().replace(b"x", b"xx", 1))
    rows = iter(read(longer))
    assert next(rows)["a"] == "first"
    with pytest.raises(fl.CorruptRecordError, match=r"record 1 .* longer than the limit"):
        next(rows)

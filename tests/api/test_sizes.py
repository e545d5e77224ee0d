"""Large offsets, large records, many shards, many columns, and names that are not ASCII."""

import gzip
import json
import os
import struct

import google_crc32c
import numpy as np
import pytest

import feedline as fl
from tests.support import mindrecord_files
from tests.support.capped import capped
from tests.support.command import outcome, run
from tests.support.example_messages import example, ints
from tests.support.image_files import cifar, colour_images, digits, picture, write_mnist
from tests.support.tfrecord_frames import flipped, framed, header, raw, records, saved


def write_past_4_gib(path, tail):
    """Sound records of zeros, as holes, and then `tail`. Gives their number, and where `tail` starts."""
    size, count = 4 << 20, 1024
    crc = google_crc32c.value(bytes(size))
    checksum = struct.pack("<I", (((crc >> 15) | (crc << 17)) + 0xA282EAD8) % 2**32)
    with open(path, "wb") as file:
        for _ in range(count):
            file.write(header(size))
            file.seek(size, os.SEEK_CUR)
            file.write(checksum)
        start = file.tell()
        file.write(tail)
    assert start > 2**32
    return count, start


def resumed(dataset, state):
    rows = iter(dataset)
    rows.load_state_dict(json.loads(json.dumps(state, ensure_ascii=False).encode()))
    return rows


def test_tfrecord_past_offset_4_gib(tmp_path):
    tail = [b"first", b"second", b"third", b"fourth"]
    path = tmp_path / "large"
    count, start = write_past_4_gib(path, framed(tail) + flipped(framed([b"damaged"]), 12 * 8))
    dataset, place = raw(path), (count + 4, start + len(framed(tail)))

    assert (len(dataset), dataset[count + 2]["record"]) == (count + 5, b"third")
    assert sorted(records(dataset.skip(count).take(4).shuffle(seed=0))) == sorted(tail)
    with pytest.raises(fl.CorruptRecordError) as by_position:
        dataset[count + 4]
    assert (by_position.value.record, by_position.value.offset) == place

    rows = iter(dataset)
    assert sum(len(next(rows)["record"]) for _ in range(count + 1)) == 2**32 + len(b"first")
    later = resumed(dataset, rows.state_dict())
    assert [next(later)["record"] for _ in range(3)] == tail[1:]
    with pytest.raises(fl.CorruptRecordError) as in_order:
        next(later)
    assert (in_order.value.record, in_order.value.offset) == place


def test_mindrecord_past_offset_4_gib(tmp_path):
    # A page takes its whole size in the file, so one row to a page leaves little but holes.
    page, count = 256 << 20, 20
    given = [{"id": number, "data": b"row %d" % number} for number in range(count)]
    schema = {"id": {"type": "int64"}, "data": {"type": "bytes"}}
    path = tmp_path / "large.mindrecord"
    dense = mindrecord_files.write(path, schema, given, group_rows=1, edit=lambda stored: stored.update(page_size=page))
    content, top, small = dense.read_bytes(), mindrecord_files.HEADER, mindrecord_files.PAGE
    with open(path, "wb") as file:
        file.write(content[:top])
        for number in range(count + 1):
            file.seek(top + number * page)
            file.write(content[top + number * small :][:small])
    dataset = fl.read_mindrecord(path)

    assert (list(dataset), len(dataset), dataset[18]) == (given, count, given[18])
    assert sorted(dataset.shuffle(seed=0), key=lambda row: row["id"]) == given
    rows = iter(dataset)
    assert [next(rows) for _ in range(18)] == given[:18]
    assert list(resumed(dataset, rows.state_dict())) == given[18:]

    given.append({"id": count, "data": b"appended"})
    fl.from_source(given[-1:]).write_mindrecord(path, append=True)
    assert list(fl.read_mindrecord(path)) == given
    assert outcome("verify", path)[0] == 0

    with open(path, "r+b") as file:
        file.seek(offset := top + 19 * page)
        file.write(b"\xff" * 8)
    with pytest.raises(fl.CorruptRecordError) as caught:
        list(fl.read_mindrecord(path))
    assert (caught.value.record, caught.value.offset) == (18, offset)


def test_shuffled_epochs_hold_a_few_blocks_and_not_the_data(tmp_path):
    ids = np.random.default_rng(0).integers(7000, size=(1000, 800))
    fl.from_arrays({"input": ids}).repeat(100).write_tfrecord(tmp_path / "text", shards=8)
    epoch = "sum(len(b['input']) for b in fl.read_tfrecord('text-*', {'input': 'int64[800]'}).shuffle().batch(256))"
    counts, peak_mib = capped(tmp_path, *[epoch] * 5)
    assert counts == [100_000] * 5
    assert peak_mib < 130


def test_a_record_of_20_million_floats(tmp_path):
    values = np.random.default_rng(0).random(20_000_000, np.float32)
    dataset = fl.from_source([{"x": values[:3]}, {"x": values}, {"x": values[:1]}])
    with pytest.raises(fl.SchemaError, match="page_size"):
        dataset.write_mindrecord(tmp_path / "small.mindrecord")
    tfrecord = dataset.write_tfrecord(tmp_path / "rows.tfrecord")
    mindrecord = dataset.write_mindrecord(tmp_path / "rows.mindrecord", page_size=128 << 20)
    assert values.tobytes() in (tmp_path / "rows.tfrecord").read_bytes()
    for read in (
        fl.read_tfrecord(tfrecord),
        fl.read_tfrecord(tfrecord, {"x": "float32[?]"}),
        fl.read_mindrecord(mindrecord),
    ):
        first, large, last = (row["x"] for row in read)
        assert (len(first), len(last)) == (3, 1)
        assert np.array_equal(large, values)
        assert np.array_equal(read[1]["x"], values)


@pytest.mark.timeout(600)  # Each shard is synced, which takes long on some disks.
@pytest.mark.parametrize(("compression", "shards"), [(None, 10_000), ("gzip", 600)])
def test_many_shards_with_256_descriptors(tmp_path, compression, shards):
    def ids(dataset):
        return f"np.concatenate([batch['id'] for batch in {dataset}.batch(1000)]).tolist()"

    read = "fl.read_tfrecord('set', {'id': 'int64'})"
    (written, length, state, in_order, shuffled), _ = capped(
        tmp_path,
        f"len(fl.range({2 * shards}).write_tfrecord('set/rows', shards={shards}, compression={compression!r}))",
        f"len({read})",
        f"len(json.dumps(iter({read}).state_dict()))",
        ids(read),
        ids(f"{read}.shuffle(seed=0)"),
    )
    assert (written, len(os.listdir(tmp_path / "set")), length) == (shards, shards, 2 * shards)
    assert state < 4096
    assert in_order == sorted(shuffled) == list(range(2 * shards)) != shuffled


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_interleaving_more_files_than_there_are_descriptors(tmp_path, pack):
    count = 300
    for shard in range(count):
        saved(tmp_path / f"{shard}.tfrecord", pack(framed(b"%d" % (row * count + shard) for row in range(20))))
    each = f"[fl.read_tfrecord(f'{{shard}}.tfrecord', payload='raw') for shard in range({count})]"
    (found,), _ = capped(tmp_path, f"[int(row['record']) for row in fl.interleave({each})]")
    assert found == list(range(20 * count))


def test_the_most_mindrecord_shards_with_256_descriptors(tmp_path):
    read = "fl.read_mindrecord('rows000')"
    (written, length, in_order, shuffled), _ = capped(
        tmp_path,
        "len(fl.range(2000).write_mindrecord('rows', shards=1000))",
        f"len({read})",
        f"[int(row['id']) for row in {read}]",
        f"[int(row['id']) for row in {read}.shuffle(seed=0)]",
    )
    assert (written, length) == (1000, 2000)
    assert in_order == sorted(shuffled) == list(range(2000)) != shuffled
    with pytest.raises(ValueError, match="from 1 to 1000"):
        fl.range(2000).write_mindrecord(tmp_path / "more", shards=1001)


def test_many_columns(tmp_path):
    row = {f"c{number}": number for number in range(20_000)}
    path = saved(tmp_path / "wide.csv", f"{','.join(row)}\n{','.join(map(str, row.values()))}\n".encode())
    assert list(fl.read_csv(path, dict.fromkeys(row, "int64"))) == [row]
    path = saved(tmp_path / "wide.tfrecord", framed([example(**{name: ints(value) for name, value in row.items()})]))
    assert list(fl.read_tfrecord(path)) == [row]


@pytest.fixture(params=["新闻 数据", os.fsdecode(b"caf\xe9 \xd0\xc2\xff")], ids=["chinese", "undecodable"])
def name(request, tmp_path, monkeypatch):
    """A name for files and folders. The working folder and the cache have it too."""
    try:
        (tmp_path / request.param).mkdir()
    except (OSError, UnicodeError):
        pytest.skip("this system does not allow such a name")
    monkeypatch.chdir(tmp_path / request.param)
    monkeypatch.setenv("FEEDLINE_CACHE", str(tmp_path / f"cache {request.param}"))
    return request.param


def check_reading(open_dataset, column, expected):
    def values(rows):
        return [row[column] for row in rows]

    assert values(open_dataset()) == expected
    for dataset in open_dataset(), open_dataset().shuffle(seed=0):
        rows = iter(dataset)
        first = next(rows)
        assert sorted(values([first, *resumed(dataset, rows.state_dict())])) == sorted(expected)
        assert len(dataset) == len(expected)
        assert dataset.explain()


def test_names_through_the_writers_and_their_readers(name, tmp_path):
    rows, schema, ids = fl.range(6), {"id": "int64"}, list(range(6))
    rows.write_tfrecord(f"plain/{name}", shards=2)
    rows.write_tfrecord(os.fsencode(f"gzip/{name}"), compression="gzip")
    rows.write_parquet(f"parquet/{name}.parquet", shards=2)
    rows.take(4).write_mindrecord(f"mind/{name}", shards=2)
    rows.skip(4).write_mindrecord(f"mind/{name}", append=True)
    with fl.TFRecordWriter(f"{name}.tfrecord") as one, fl.MindRecordWriter(f"{name}.mindrecord", schema) as other:
        for row in rows:
            one.write(row)
            other.write(row)
    for files in "plain", f"plain/{name}-*", os.fsencode(f"gzip/{name}"), f"{name}.tfrecord":
        check_reading(lambda files=files: fl.read_tfrecord(files, schema), "id", ids)
    for files in "mind", f"mind/{name}0", f"{name}.mindrecord":
        check_reading(lambda files=files: fl.read_mindrecord(files), "id", ids)
    check_reading(lambda: fl.read_parquet("parquet"), "id", ids)
    assert list(fl.read_mindrecord("mind", where={"id": 4})) == [{"id": 4}]
    assert os.listdir(tmp_path / f"cache {name}" / "index")
    assert [row["id"] for row in rows.cache(f"{name}.cache")] == ids

    vocabulary = fl.text.Vocabulary("ab")
    vocabulary.save(f"{name}.json")
    assert fl.text.Vocabulary.load(f"{name}.json") == vocabulary


def test_names_through_the_other_readers(name, tmp_path):
    folder = tmp_path / name
    saved(folder / f"{name}.txt", b"a\nb\n")
    saved(folder / f"{name}.csv", b"id\n1\n2\n")
    saved(folder / f"{name}.jsonl", b'{"id": 1}\n{"id": 2}\n')
    saved(folder / f"{name}.tfrecord", framed([example(id=ints(1)), example(id=ints(2))]))
    saved(folder / f"{name}.json", b'{"columns": {"id": {"type": "int64", "rank": 0}}}')
    for label in "01":
        saved(folder / "texts" / f"{name}{label}" / f"{name}.txt", b"text")
        saved(folder / "images" / f"{name}{label}" / f"{name}.png", picture("red"))
    write_mnist(folder, digits(2)[0], np.uint8([3, 4]))
    saved(folder / "data_batch_1.bin", cifar(colour_images(2), np.uint8([5, 6])))

    check_reading(lambda: fl.read_text(f"{name}.txt"), "text", ["a", "b"])
    check_reading(lambda: fl.read_fixed_length(f"{name}.txt", 2), "record", [b"a\n", b"b\n"])
    check_reading(lambda: fl.read_csv(f"{name}.csv"), "id", [1, 2])
    check_reading(lambda: fl.read_jsonl(f"{name}.jsonl"), "id", [1, 2])
    check_reading(lambda: fl.read_tfrecord(f"{name}.tfrecord", f"{name}.json"), "id", [1, 2])
    check_reading(lambda: fl.read_text_folder("texts"), "label", [0, 1])
    check_reading(lambda: fl.read_image_folder("images").transform("image", fl.image.Decode()), "label", [0, 1])
    check_reading(lambda: fl.read_mnist(folder), "label", [3, 4])
    check_reading(lambda: fl.read_cifar(folder), "label", [5, 6])
    assert fl.read_image_folder("images").classes == (f"{name}0", f"{name}1")
    assert outcome("show", "images", "-o", f"{name}.png")[0] == 0
    for command in "inspect", "stats", "verify":
        assert outcome(command, "images")[0] == 0


def test_names_in_errors(name, tmp_path):
    path = saved(tmp_path / name / name, framed([b"a", b"b"]))
    rows = iter(raw(name))
    state = rows.state_dict()
    saved(path, framed([b"a", b"b"])[:-1])
    with pytest.raises(fl.FeedlineError, match="changed"):
        resumed(raw(name), state)
    for dataset in raw(name), raw(name).shuffle(seed=0), raw(name).shuffle(seed=1):
        with pytest.raises(fl.CorruptRecordError) as caught:
            list(dataset)
        assert caught.value.path == str(path)
    for read in fl.read_mindrecord, fl.read_parquet, fl.read_jsonl, fl.read_tfrecord:
        with pytest.raises(fl.FeedlineError) as caught:
            list(read(name))
        assert str(path).encode(errors="backslashreplace").decode() in str(caught.value)


def test_names_through_the_command(name):
    source = fl.range(3).write_tfrecord(f"{name}.tfrecord")[0]
    for suffix in "mindrecord", "parquet", "jsonl", "csv", "tfrecord":
        assert outcome("convert", source, f"{name}.new.{suffix}")[0] == 0
        source = f"{name}.new.{suffix}"
        for command in "inspect", "head", "stats", "verify":
            status, said, _ = outcome(command, source)
            assert status == 0
            said.encode()
    assert outcome("index", source)[0] == 0
    for suffix in "mindrecord", "tfrecord":
        assert outcome("repair", f"{name}.new.{suffix}", f"{name}.mended.{suffix}")[0] == 0
        assert json.loads(outcome("verify", f"{name}.mended.{suffix}", "--json")[1])["files"] == [
            os.path.abspath(f"{name}.mended.{suffix}")
        ]
    shown = name.encode(errors="backslashreplace").decode()
    assert f"{shown}.copy" in run("convert", source, f"{name}.copy.jsonl").stdout
    os.truncate(source, 20)
    done = run("head", source, PYTHONIOENCODING="ascii")
    assert (done.returncode, "Traceback" in done.stderr) == (1, False)
    assert name.encode("ascii", "backslashreplace").decode() in done.stderr


def test_mindrecord_shards_are_cut_while_many_files_are_open(tmp_path, tune):
    tune(threads=1, block_rows=1)
    dataset = fl.read_tfrecord(fl.range(9).write_tfrecord(tmp_path / "source"))
    passes = [iter(dataset) for _ in range(70)]
    with fl.MindRecordWriter(tmp_path / "set" / "rows", shards=2) as writer:
        for each in passes:
            writer.write(next(each))
    assert len(list(fl.read_mindrecord(tmp_path / "set"))) == 70

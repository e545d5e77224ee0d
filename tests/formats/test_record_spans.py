"""The record index in each of its forms: held whole or read by range, of plain, compressed and remote files."""

import contextlib
import gzip
import random
import shutil
import tracemalloc

import fsspec
import numpy as np
import pytest

import feedline as fl
from feedline import ext
from feedline._io import contents, index_store
from feedline._protocols import file_index, record_index, record_table
from tests.support import mindrecord_files
from tests.support.image_files import fill
from tests.support.tfrecord_frames import flipped, framed

TEXTS = [f"row {number}" + "é" * (number * 7 % 23) for number in range(45)]


def members(content):
    """A gzip file that can be entered at many points, most of them within a record."""
    return b"".join(gzip.compress(content[at : at + 150]) for at in range(0, len(content), 150))


def tfrecord(texts):
    return framed([text.encode() for text in texts])


FORMATS = {
    "tfrecord": (tfrecord, lambda path: fl.read_tfrecord(path, payload="raw")),
    "text": (lambda texts: "".join(text + "\n" * (1 + len(text) % 3) for text in texts).encode(), fl.read_text),
    "utf-16": (lambda texts: "\r\n".join(texts).encode("utf-16"), lambda path: fl.read_text(path, encoding="utf-16")),
    "cr": (lambda texts: "\r".join(texts).encode("utf-8-sig"), fl.read_text),
    "csv": (
        lambda texts: (
            "text,n\n" + "".join(text + (',"1\n"\n', ",1\n\n", ",1\n")[len(text) % 3] for text in texts)
        ).encode(),
        lambda path: fl.read_csv(path, {"text": "str"}),
    ),
    "fixed": (
        lambda texts: b"head" + b"".join(text.encode().ljust(60) for text in texts),
        lambda path: fl.read_fixed_length(path, 60, header_bytes=4),
    ),
}


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("FEEDLINE_CACHE", str(folder := tmp_path_factory.mktemp("cache")))
    monkeypatch.setattr(file_index, "_PAGE_ENTRIES", 8)
    return folder


def texts_of(dataset):
    values = (row.get("text") or row["record"].decode().rstrip() for row in dataset)
    return list(map(str, values))


def uploaded(folder):
    for path in folder.iterdir():
        fsspec.filesystem("memory").pipe(f"/{folder.name}/{path.name}", path.read_bytes())
    return f"memory://{folder.name}"


@pytest.mark.parametrize(
    ("name", "form"), [*((name, "remote") for name in FORMATS), ("text", "mixed"), ("text", "large"), ("csv", "large")]
)
def test_the_contract_holds(tmp_path, tune, monkeypatch, name, form):
    monkeypatch.setattr(record_table, "_ROWS_AT_ONCE", 11)
    monkeypatch.setattr(record_index, "_LOOKUPS_AT_ONCE", 4)
    monkeypatch.setattr(record_index, "_DENSE", 2)
    tune(span_bytes=100, window_bytes=256)
    encode, read = FORMATS[name]
    pack = bytes if form == "large" else members
    fill(tmp_path, {"a": encode(TEXTS[:12]), "b": encode([]), "c": pack(encode(TEXTS[12:]))})
    path = uploaded(tmp_path) if form == "remote" else tmp_path
    ext.check_source(lambda: read(path))
    assert sorted(texts_of(read(path).shuffle(seed=0))) == sorted(TEXTS)


@pytest.mark.parametrize("name", ["tfrecord", "text", "csv", "fixed"])
def test_a_cut_stream_costs_the_same_rows_in_any_order(tmp_path, tune, name):
    tune(span_bytes=100, window_bytes=1000)
    encode, read = FORMATS[name]
    fill(tmp_path, {"a": members(encode(TEXTS[:30]))[:-40], "b": encode(TEXTS[30:])})
    ext.check_source(lambda: read(tmp_path))
    with pytest.raises(fl.CorruptRecordError, match="cut short"):
        len(read(tmp_path))


@pytest.mark.parametrize("options", [{}, {"on_corrupt": "skip"}, {"where": {"label": [0, 2]}}], ids=str)
def test_remote_mindrecord(tmp_path, tune, options):
    tune(span_bytes=200, window_bytes=1000)
    rows = [{"data": text.encode(), "label": number % 3} for number, text in enumerate(TEXTS)]
    mindrecord_files.write(path := tmp_path / "rows", {"data": {"type": "bytes"}, "label": {"type": "int32"}}, rows)
    path.write_bytes(path.read_bytes()[:-1])
    kept = [row for row in rows[:-1] if "where" not in options or row["label"] != 1]
    ext.check_source(lambda: fl.read_mindrecord(f"{uploaded(tmp_path)}/rows", **options), rows=kept)


@pytest.mark.parametrize("pack", [bytes, members])
def test_skipped_damage_has_no_place_in_a_span(tmp_path, tune, pack):
    tune(span_bytes=100, window_bytes=1000)
    content = tfrecord(TEXTS)
    for row, at in (0, 13), (20, 2), (21, 13), (44, 13):
        content = flipped(content, 8 * (len(tfrecord(TEXTS[:row])) + at))
    url = uploaded(fill(tmp_path, {"a": pack(content)}))
    rows = [{"record": text.encode()} for text in TEXTS[1:20] + TEXTS[22:44]]
    ext.check_source(lambda: fl.read_tfrecord(url, payload="raw", on_corrupt="skip"), rows=rows)


class Listed(ext.RecordSource):
    """Its records are where a list says."""

    def __init__(self, path, ranges):
        self.paths, self.ranges = ext.find_files(path), ranges

    def index_file(self, part, index):
        for offset, size in self.ranges:
            index.add(offset, size)

    def open_table(self):
        def decode(records):
            return ext.blocks_from_rows(lambda record: {"record": record}, records, records.row_ids)

        return ext.RecordTable(self.record_index(), decode)


def test_records_in_any_order_that_overlap_or_are_empty(tmp_path, tune):
    tune(span_bytes=700, window_bytes=2000)
    rng = random.Random(0)
    url = uploaded(fill(tmp_path, {"a": (content := rng.randbytes(1000))}))
    ranges = [(rng.randrange(900), rng.choice([0, 1, 90])) for _ in range(40)]
    ext.check_source(lambda: Listed(url, ranges), rows=[{"record": content[at : at + size]} for at, size in ranges])


def test_offsets_that_are_more_than_four_gigabytes_apart(tmp_path):
    ranges = [(0, 1), (1, 2), (2**32 - 1, 3), (2**32 + 2, 4), (5, 1), (2**33, 2)]
    with open(tmp_path / "sparse", "wb") as file:
        for number, (offset, size) in enumerate(ranges):
            file.seek(offset)
            file.write(bytes([number + 1]) * size)
    found = [row["record"] for row in ext.read(Listed(tmp_path / "sparse", ranges))]
    assert found == [bytes([number + 1]) * size for number, (_, size) in enumerate(ranges)]


def test_a_csv_error_names_its_line_in_a_shuffle(tmp_path, tune):
    tune(span_bytes=50, window_bytes=500)
    rows = [f'{"x" if number == 31 else number},"a\nb"\n' + "\n" * (number % 3) for number in range(40)]
    line = "".join(["n,text\n", *rows[:31]]).count("\n") + 1
    for pack in bytes, members:
        path = fill(tmp_path, {"a.csv": pack("".join(["n,text\n", *rows]).encode())})
        with pytest.raises(fl.FeedlineError, match=f"line {line}:"):
            list(fl.read_csv(path, {"n": "int32", "text": "str"}).shuffle(seed=0))


def test_a_failed_checksum_costs_the_rows_of_that_read(tmp_path, tune, monkeypatch):
    tune(span_bytes=100, window_bytes=1000)
    content = "".join(f"{text}\n" for text in TEXTS).encode()
    dataset, read_into = fl.read_text(fill(tmp_path, {"a": members(content)})), contents.Contents.read_into

    def failing(self, part, offset, out):
        if offset <= content.index(b"row 20") < offset + len(out):
            raise fl.CorruptRecordError("a", 0, 0, "the checksum is wrong")
        read_into(self, part, offset, out)

    monkeypatch.setattr(contents.Contents, "read_into", failing)
    with pytest.raises(fl.CorruptRecordError, match=r"record \d\d .* checksum"):
        list(dataset.shuffle(seed=0))
    with pytest.warns(fl.FeedlineWarning):
        kept = texts_of(dataset.shuffle(seed=0).skip_errors())
    assert 30 < len(kept) == len(set(kept)) and set(kept) <= set(TEXTS) - {TEXTS[20]}


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_an_index_that_is_deleted_in_use_is_built_again(tmp_path, tune, cache, monkeypatch, pack):
    tune(span_bytes=4000, window_bytes=20_000, block_rows=100)
    monkeypatch.setattr(file_index, "_PAGE_ENTRIES", 1000)
    texts = [str(number) for number in range(12_000)]
    fill(tmp_path, {name: pack("\n".join(texts[at : at + 6000]).encode()) for name, at in [("a", 0), ("b", 6000)]})
    dataset = fl.read_text(tmp_path)
    assert len(dataset) == len(texts)
    shutil.rmtree(cache)
    assert sorted(texts_of(dataset.shuffle(seed=0))) == sorted(texts)


@pytest.mark.parametrize("remote", [False, True])
@pytest.mark.parametrize("name", sorted({*FORMATS, "mindrecord"} - {"fixed"}))
def test_the_index_of_another_file_gives_no_wrong_row(tmp_path, monkeypatch, name, remote):
    def made(folder, texts):
        if name != "mindrecord":
            path = fill(folder, {"a": FORMATS[name][0](texts)})
            return FORMATS[name][1](uploaded(path) if remote else path)
        folder.mkdir()
        mindrecord_files.write(folder / "a", {"text": {"type": "string"}}, [{"text": text} for text in texts])
        return fl.read_mindrecord(f"{uploaded(folder) if remote else folder}/a")

    found, find_or_build = [], index_store.find_or_build
    with monkeypatch.context() as patch:
        patch.setattr(index_store, "find_or_build", lambda *given: found.append(find_or_build(*given)) or found[0])
        assert len(made(tmp_path / f"{tmp_path.name}-old", TEXTS)) == len(TEXTS)
        dataset = made(tmp_path / f"{tmp_path.name}-new", texts := TEXTS[:10] + TEXTS[:9:-1])
        assert len(dataset) == len(TEXTS)
    for position in range(len(TEXTS)):
        with contextlib.suppress(fl.FeedlineError):
            assert texts_of([dataset[position]])[0] in texts
    with pytest.raises(fl.FeedlineError, match="is not where the index"):
        list(dataset.shuffle(seed=0).skip_errors())


def test_one_index_serves_every_way_to_ask_for_the_same_records(tmp_path, monkeypatch):
    fl.range(45).write_tfrecord(records := tmp_path / "records", compression="gzip")
    table = fill(tmp_path, {"a.csv": gzip.compress(b"n,m\n" + b"1,2\n" * 45)}) / "a.csv"
    assert len(fl.read_tfrecord(records)) == len(fl.read_csv(table)) == 45
    monkeypatch.delattr(file_index.FileIndex, "extend")
    assert len(fl.read_tfrecord(records, {"id": "int32"}, compression="gzip")) == 45
    assert len(fl.read_csv(table, {"m": "int8"})) == len(fl.read_csv(table, columns=["n"], delimiter=",")) == 45
    with pytest.raises(fl.CorruptRecordError, match="compression=None was given"):
        len(fl.read_tfrecord(records, compression=None))


def test_a_large_index_is_never_in_memory(tmp_path, tune, monkeypatch):
    tune(threads=1, window_bytes=1 << 20, block_bytes=1 << 16)
    monkeypatch.setattr(file_index, "_PAGE_ENTRIES", 1 << 12)
    rows = 4_000_000
    (tmp_path / "a").write_bytes(np.arange(rows).astype(">u4").tobytes().hex("\n", 4).encode())
    assert len(fl.read_text(fill(tmp_path / "warm", {"a": b"a"}))) == 1
    tracemalloc.start()
    try:
        found = texts_of(fl.read_text(tmp_path / "a").shuffle(seed=0).shard(3, 10_000))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert len({int(text, 16) for text in found}) == rows // 10_000 and peak < 2 * rows
